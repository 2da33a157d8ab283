"""Intervals for rates, by simulation, and the notes that travel with a summary."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ontarget as ot
from ontarget.languages import PAPER_LANGUAGES
from test_metrics import verdicts
from test_verdicts import FRENCH


def intervals(passed):
    """`passed` is [trials, questions, languages]. Each trial is summarised as a method."""
    index = pd.MultiIndex.from_product(
        [*map(range, passed.shape[:2]), ["fr", "de", "es", "pt", "it"][: passed.shape[2]]]
    )
    rows = index.to_frame(index=False, name=["method", "question", "language"])
    return ot.summarize(rows.assign(verdict=np.where(passed.ravel(), "ok", "echo")), metrics="on_target", by="method")


def coverage(summary, rate, weights=None):
    return np.average((summary["low"] <= rate) & (rate <= summary["high"]), weights=weights)


@pytest.mark.parametrize("size", [10, 30, 200])
def test_independent_answers_are_covered_at_every_rate(size):
    counts = np.arange(size + 1)
    summary = intervals((np.arange(size) < counts[:, None])[..., None])
    assert summary["low"].is_monotonic_increasing and summary["high"].is_monotonic_increasing
    assert min(coverage(summary, p, stats.binom.pmf(counts, size, p)) for p in np.arange(0.01, 1, 0.01)) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize(("questions", "languages"), [(5, 2), (4, 5), (10, 5), (40, 5)])
def test_clustered_answers_are_covered(questions, languages):
    """Each question has a rate of its own, so that its answers have the given correlation."""
    rng, found = np.random.default_rng(0), {}
    for rate, correlation in [(0.5, 0.1), (0.5, 0.5), (0.8, 0.3), (0.8, 0.9), (0.95, 0.5)]:
        strength = 1 / correlation - 1
        own = rng.beta(rate * strength, (1 - rate) * strength, (300, questions, 1))
        found[rate, correlation] = coverage(intervals(rng.random((300, questions, languages)) < own), rate)
    print(f"\n{questions} questions in {languages} languages: {min(found.values()):.1%} to {max(found.values()):.1%}")
    assert min(found.values()) >= 0.93


def false_alarms(shapes, rate, correlation, trials):
    """How often two logs of one true rate get a star. Each has (conversations, turns), and each trial is a `set`."""
    rng = np.random.default_rng(0)
    strength = 1 / correlation - 1
    logs = []
    for name, shape in zip("ab", shapes):
        passed = rng.random((trials, *shape)) < rng.beta(rate * strength, (1 - rate) * strength, (trials, shape[0], 1))
        trial, conversation, _ = np.indices(passed.shape).reshape(3, -1)
        log = pd.DataFrame({"set": trial, "question": [f"{name}{n}" for n in conversation], "method": name})
        logs.append(log.assign(language="fr", verdict=np.where(passed.ravel(), "ok", "echo")))
    tests = ot.summarize(pd.concat(logs), metrics="on_target", baseline="a").query("method == 'b'")
    assert (tests["test"] == "unpaired").all()
    return (tests["p"] < 0.05).mean()


def test_the_turns_of_a_conversation_do_not_count_as_independent():
    """Counted as independent, about four in ten of these pairs of logs would get a star."""
    assert false_alarms([(20, 10), (20, 10)], 0.7, 0.5, trials=100) <= 0.08


@pytest.mark.slow
@pytest.mark.parametrize("shapes", [[(30, 1), (30, 1)], [(5, 8), (5, 8)], [(40, 5), (40, 5)], [(20, 1), (100, 10)]])
def test_the_unpaired_test_keeps_its_level(shapes):
    cases = [(0.5, 0.05), (0.5, 0.5), (0.9, 0.3), (0.9, 0.9)]
    found = [false_alarms(shapes, rate, correlation, trials=500) for rate, correlation in cases]
    print(f"\n{shapes}: {min(found):.1%} to {max(found):.1%}")
    assert max(found) <= 0.065


@pytest.mark.parametrize("questions", [2, 14])
def test_a_rare_event_is_bounded_no_lower_than_one_never_seen(questions):
    places = np.arange(5 * questions).reshape(5, questions).T  # passes spread over the questions
    summary = intervals(places < np.arange(5 * questions + 1)[:, None, None])
    assert summary["high"].min() == pytest.approx(summary["high"].iloc[0])
    assert summary["low"].max() == pytest.approx(summary["low"].iloc[-1])


def test_more_languages_narrow_an_interval_only_if_they_bring_news():
    passed = np.random.default_rng(0).random((1, 40, 5)) < 0.5
    apart, copied = (intervals(p).eval("high - low").item() for p in (passed, passed[..., [0] * 5]))
    assert apart < 0.55 * copied


def test_without_prompts_the_echo_rate_is_missing():
    scored = ot.score(pd.DataFrame({"answer": FRENCH, "language": "fr", "model": ["a", "b"], "prompt": ["Où ?", None]}))
    summary = ot.summarize(scored, metrics="echo")
    assert summary["value"].isna().tolist() == [False, True] and summary["n"].tolist() == [1, 0]
    assert ot.summarize(ot.score(scored[["answer", "language"]]), metrics="echo")["value"].isna().all()


def test_notes_follow_the_rows():
    rows = pd.concat(verdicts(a=[1, 0]).assign(language=tag, model=m) for tag in PAPER_LANGUAGES for m in ("m1", "m2"))
    summary = ot.summarize(rows, metrics="on_target", average=True)
    caption = ot.table(summary[summary["model"] == "m1"]).to_markdown()
    assert "m1" in caption and "m2" not in caption and "not the ten" not in caption
    few = ot.summarize(rows[rows["language"].isin(["fr", "de"])], metrics="on_target", average=True)
    assert "not the ten" in ot.table(few).to_markdown()
    assert "not the ten" not in ot.table(ot.published("respond", table=1)).to_markdown()


def test_lpr_and_wpr_are_metrics_with_intervals_and_tests(data_dir):
    answers = ot.dataset("lcb_answers", languages=["ru", "ko"], data_dir=data_dir)
    summary = ot.summarize(answers, metrics=["lpr", "wpr"], baseline="gpt-4-turbo", data_dir=data_dir)
    keys = ["model", "task", "language"]
    expected = pd.read_csv(data_dir.parent / "cases" / "lcb_expected.csv").melt(
        keys, var_name="metric", value_name="theirs"
    )
    both = summary.merge(expected)
    assert len(both) == 16 and both["value"].isna().tolist() == (both["n"] == 0).tolist()
    both = both[both["n"] > 0]
    assert len(both) == 15 and both["value"].tolist() == pytest.approx(both["theirs"].tolist(), abs=1e-3)
    llama = both.query("model != 'gpt-4-turbo' and metric == 'lpr'")
    assert (llama["p"] < 0.01).all() and (llama["high"] - llama["low"]).between(0.001, 0.2).all()
