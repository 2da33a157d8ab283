"""Settings and remedies are chosen by sense, where it is measured."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ontarget as ot
from ontarget.notebook import write_up
from ontarget.scoring.advice import deciding_metric, favoured

MILD, STRONG = ot.sweep(ot.LCD, weight=[0.1, 0.9])
GRID = {"LCD": [MILD, STRONG]}


def answers(**counts):
    """Of 60 answers, the first so many are on target, and the last so many are correct."""
    rows = [
        {"method": method, "question": n, "language": "de", "gold": "7"}
        | {"answer": "Es sind 7." if n >= 60 - right else "Es sind 8."}
        | {"verdict": "ok" if n < on_target else "wrong_language"}
        for method, (on_target, right) in counts.items()
        for n in range(60)
    ]
    return pd.DataFrame(rows)


def advice(scored, baselines=("prompt", "Vanilla"), metrics=("on_target", "correct", "useful"), **options):
    parts = [ot.summarize(scored, metrics=metrics, by="method", baseline=baseline) for baseline in baselines]
    return ot.recommend(pd.concat(parts), prompt="prompt", **options)


def test_choose_goes_by_the_best_measure_that_there_is():
    dev = answers(**{MILD.label: (50, 40), STRONG.label: (60, 10)})
    is_mild, plain = dev["method"] == MILD.label, dev.drop(columns="gold")
    assert ot.choose(dev, GRID) == {"LCD": MILD} and ot.choose(plain, GRID) == {"LCD": STRONG}
    assert ot.choose(dev, GRID, metric="on_target") == {"LCD": STRONG}
    assert ot.choose(plain.assign(judge=3 * is_mild), GRID) == {"LCD": MILD}
    assert ot.choose(plain.assign(source_text="seven", reference="Es sind 7."), GRID) == {"LCD": MILD}
    assert ot.choose(dev, GRID, metric="wrong_language") == {"LCD": STRONG}


def test_choose_never_picks_a_missing_value():
    dev = answers(**{MILD.label: (50, 40), STRONG.label: (60, 10)})
    assert ot.choose(dev.assign(comet=dev["method"].map({STRONG.label: 0.1})), GRID, metric="comet") == {"LCD": STRONG}
    with pytest.raises(ot.InputError, match="No setting of LCD has a value"):
        ot.choose(dev.assign(comet=float("nan")), GRID, metric="comet")


def test_a_remedy_that_costs_right_answers_is_not_recommended_for_its_language():
    scored = answers(Vanilla=(40, 45), prompt=(42, 40), loud=(60, 15))
    assert advice(scored).startswith("Do nothing: Vanilla has 42% useful")
    said = advice(scored, gain="on_target")
    assert said.startswith("Do nothing") and "loud has 100% on target" in said
    assert "loses sense: Useful (%) 25.0 against 41.7" in said
    blind = advice(scored, metrics=["on_target"])
    assert blind.startswith("Sense was not measured") and "Use loud" in blind


@pytest.mark.parametrize(
    ("counts", "said"),
    [
        ({"Vanilla": 30, "prompt": 32, "new": 55}, "Use new: 92% useful"),
        ({"Vanilla": 53, "prompt": 20, "new": 55}, "Do nothing"),  # it beats only a prompt that does harm
        ({"Vanilla": 20, "prompt": 53, "new": 55}, "None beats a plain language prompt"),
    ],
)
def test_a_winner_beats_both_the_prompt_and_doing_nothing(counts, said):
    assert advice(answers(**{method: (n, 60) for method, n in counts.items()})).startswith(said)


def test_the_baseline_that_the_summary_has_is_the_one_that_counts():
    scored = answers(Vanilla=(55, 60), prompt=(20, 60), new=(55, 60), other=(10, 60))
    assert advice(scored, ["Vanilla"]).startswith("Do nothing") and advice(scored, ["prompt"]).startswith("Do nothing")
    ahead = answers(Vanilla=(30, 60), prompt=(20, 60), new=(55, 60))
    assert "not tested against no remedy at all" in advice(ahead, ["prompt"])
    assert "not tested against prompt" in advice(ahead, ["Vanilla"]) and "not tested" not in advice(ahead)
    for baseline in ("other", None):
        with pytest.raises(ot.InputError, match="no tests against 'prompt'"):
            advice(scored, [baseline])


def test_lower_may_be_better():
    scored = answers(Vanilla=(30, 60), prompt=(32, 60), new=(55, 60), worst=(0, 60))
    assert "Use new: 8% wrong language" in advice(scored, metrics=["wrong_language"], gain="wrong_language")
    for metric in ("wrong_language", "on_target"):
        summary = ot.summarize(scored, metrics=metric, by="method", baseline="prompt")
        assert favoured(summary, prompt="prompt", gain=metric) == "new"


def test_choose_and_recommend_go_by_the_same_metric():
    scored = answers(Vanilla=(30, 60), prompt=(30, 60), **{MILD.label: (10, 60), STRONG.label: (60, 50)})
    scored = scored.assign(source_text="seven", reference="Es sind 7.")  # chrF prefers the mild one
    assert deciding_metric(scored) == "useful" and ot.choose(scored, GRID) == {"LCD": STRONG}
    assert advice(scored, metrics=["chrf", "useful"]).startswith(f"Use {STRONG.label}: 83% useful")


@pytest.mark.parametrize("column", ["weights", "set", "model"])
def test_a_method_with_several_rows_is_refused(column):
    scored = answers(Vanilla=(30, 60), prompt=(30, 60), **{MILD.label: (10, 60), STRONG.label: (60, 50)})
    both = pd.concat([scored.assign(**{column: "x"}), scored.assign(**{column: "y"})])
    with pytest.raises(ot.InputError, match=f"{column!r} splits them"):
        ot.choose(both, GRID)
    with pytest.raises(ot.InputError, match=f"{column!r} splits them"):
        advice(both)


def test_choose_and_recommend_go_over_all_answers():
    french = answers(Vanilla=(0, 60), prompt=(0, 60), **{MILD.label: (60, 60), STRONG.label: (0, 60)})
    german = answers(Vanilla=(60, 60), prompt=(60, 60), **{MILD.label: (30, 60), STRONG.label: (60, 60)})
    scored = pd.concat([french[french["question"] == 0].assign(language="fr"), german])
    assert ot.choose(scored.assign(task=scored["language"]), GRID) == {"LCD": STRONG}
    summary = ot.summarize(scored, metrics="useful", baseline="prompt", average=True)
    assert ot.recommend(summary, prompt="prompt").startswith("Do nothing: Vanilla has 98% useful")


def test_advice_reads_the_corrected_test_and_names_methods_by_title():
    scored = answers(Vanilla=(30, 60), prompt=(30, 60), new=(36, 60))
    titled = scored.assign(method_label=scored["method"], method_title=scored["method"].str.upper())
    assert advice(titled).startswith("Too few prompts to tell; about 96 are needed. So far: VANILLA has 50%")
    assert "corrected p = 0.0" in advice(titled)
    assert advice(titled[titled["method"] != "Vanilla"], ["prompt"]).startswith("Use NEW: 60%")
    assert advice(titled[titled["method"] != "Vanilla"].replace({"method": {"new": "mine"}}), ["prompt"]).startswith(
        "Use mine"
    )


def test_a_remedy_that_got_the_easy_questions_is_not_recommended():
    scored = answers(prompt=(20, 60), new=(20, 60))
    assert advice(scored[(scored["method"] == "prompt") | (scored["question"] < 20)], ["prompt"]).startswith("None")


def test_a_remedy_that_wins_on_other_questions_is_recommended():
    scored = answers(prompt=(30, 60), new=(54, 60))
    assert advice(scored.assign(question=range(120)), ["prompt"]).startswith("Use new: 90%")


def test_six_prompts_are_too_few_and_the_leader_is_the_best_of_all():
    scored = answers(Vanilla=(2, 60), prompt=(4, 60), Guard=(3, 60))
    few = scored[scored["question"] < 6]
    said = advice(few)
    assert said.startswith("Too few prompts to tell; about 29 are needed") and "Do nothing" not in said
    assert "prompt is ahead, with 67% useful" in said and "Guard" not in said
    assert said.count("about") == 1


@pytest.mark.parametrize(
    ("counts", "size", "opening"),
    [
        ((6, 6, 6), 6, "Too few prompts to tell; about"),  # a tie
        ((1, 1, 5), 6, "Too few prompts to tell; about"),
        ((24, 3, 2), 24, "Do nothing"),  # there is no room for a gain
        ((30, 30, 30), 60, "Do nothing"),
    ],
)
def test_too_few_goes_by_the_intervals_whatever_the_test(counts, size, opening):
    scored = answers(**{method: (count, 60) for method, count in zip(["Vanilla", "prompt", "Guard"], counts)})
    scored = scored[scored["question"] < size]
    unpaired = scored.assign(question=scored["method"] + scored["question"].map(str))
    for said in (advice(scored), advice(scored, ["prompt"]), advice(unpaired)):
        assert said.startswith(opening)


def test_a_finding_says_how_many_prompts_a_gap_needs():
    scored = answers(Vanilla=(0, 60), same=(0, 60), **{f"rival {n}": (60, 60) for n in range(9)})

    def finding(size):
        summary = ot.summarize(scored[scored["question"] < size], by="method", baseline="Vanilla")
        return write_up.against_baseline(summary, "on_target")

    assert "Too few prompts to tell (about 14 are needed for the clearest gap): rival 0 at 100%" in finding(8)
    assert "Better: rival 0 at 100%" in finding(14) and "Too few" not in finding(14)
    assert finding(8).endswith("Too close to tell: same at 0%.")


@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (6, 2)])
def test_the_sample_that_is_said_to_be_needed_passes_an_exact_sign_test_four_times_in_five(wins, losses):
    rival = [True] * wins + [False] * (20 - wins)
    baseline = [False] * (20 - losses) + [True] * losses
    rows = {"method": ["A"] * 20 + ["B"] * 20, "question": [*range(20)] * 2, "won": rival + baseline, "language": "de"}
    needed = ot.summarize(pd.DataFrame(rows), metrics="won", by="method", baseline="B")["n_needed"].max()

    draws = np.random.default_rng(0).multinomial(int(needed), [wins / 20, losses / 20, 1 - (wins + losses) / 20], 4000)
    p = 2 * stats.binom.cdf(draws[:, 1], draws[:, 0] + draws[:, 1], 0.5)
    assert 0.72 < (p < 0.05).mean() < 0.9


@pytest.mark.parametrize(("count", "opening"), [(60, "Use Guard"), (44, "None beats")])
def test_advice_names_a_remedy_that_ties_with_its_leader(count, opening):
    counts = {"Vanilla": (5, 60), "prompt": (40, 60), "Guard": (count, 60)}
    tied = advice(answers(**counts, Steering=(count, 60)))
    assert tied.startswith(opening) and "It ties with: Steering." in tied
    assert "ties" not in advice(answers(**counts, Steering=(count - 1, 60)))
