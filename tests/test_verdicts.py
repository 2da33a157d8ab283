"""Verdicts on model-written cases."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import wordfreq

import ontarget as ot
from conftest import ROOT
from ontarget.columns import ADDED
from ontarget.verdicts import language_verdict, lexicon
from ontarget.verdicts.tagging import best_runs, best_scores

# So short that they may go unnamed. Every other labelled text must get its language, whichever was wanted.
AMBIGUOUS = {"Yes.", "Sure, no problem.", "Bonjour !", "No lo sé.", "Det regnar i dag.", "Да, конечно."}
# A known limit: `but` and `I` are French too, so one word is all the evidence.
MISSED = {"Le plan est solide, but I think que le budget est trop serré."}
FRENCH = "Les enfants jouent dans le grand jardin, parce que le soleil brille depuis ce matin."
ENGLISH = "They will come back into the house when it begins to rain."


def cases(name):
    return [json.loads(line) for line in (ROOT / "tests" / "cases" / name).read_bytes().splitlines()]


def judged(answer, language, detector="auto", **columns):
    return ot.score(pd.DataFrame([{"answer": answer, "language": language, **columns}]), detector=detector).iloc[0]


def name(case):
    return case["answer"][:20]


@pytest.mark.parametrize("detector", ["auto", "fasttext"])
@pytest.mark.parametrize("case", cases("verdicts.jsonl") + cases("more_verdicts.jsonl"), ids=name)
def test_verdicts(case, detector):
    assert judged(case["answer"], case["language"], detector, prompt=case["prompt"])["verdict"] == case["verdict"]


@pytest.mark.parametrize("file", ["verdict_kinds.jsonl", "word_verdicts.jsonl", "traffic.jsonl"])
def test_verdicts_word_by_word(file):
    rows = pd.DataFrame(cases(file)).rename(columns={"verdict": "right"})
    scored = ot.score(rows)
    assert set(scored.loc[scored["verdict"] != scored["right"], "answer"]) <= MISSED
    assert scored["kind"].tolist() == rows["kind"].tolist() and "language_kind" in scored  # the user's column stays


@pytest.mark.parametrize(
    ("answer", "kind", "offence"),
    [
        (ENGLISH, "whole", ENGLISH),
        (f"Sure, here is the answer in French:\n\n{FRENCH}", "preamble", "Sure, here is the answer in French"),
        (f"{FRENCH} {ENGLISH}", "drift", ENGLISH),
        (
            f"{FRENCH} {FRENCH[4:]}\n\n(Note: this is only a rough answer.)",
            "note",
            "this is only a rough answer.",
        ),
        (f"## Summary\n\n{FRENCH}", "heading", "Summary"),
        ("Les enfants jouent with their friends dans le grand jardin de la maison.", "words", "with their friends"),
    ],
)
def test_how_and_where_an_answer_left(answer, kind, offence):
    row = judged(answer, "fr")
    assert [answer[a:b] for a, b in row["spans"]] == [offence] and row["span_languages"] == ["en"]
    assert (row["kind"], row["first_offence"]) == (kind, answer.index(offence))
    assert row["foreign_share"] == pytest.approx(len(offence.split()) / len(answer.split()), abs=0.06)


@pytest.mark.parametrize(
    "frame",
    [
        "<think>{}</think>{}",
        "{}</think>\n{}",
        "[THINK]{}[/THINK]{}",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
        "analysis{}assistantfinal{}",
    ],
)
def test_reasoning_is_judged_apart(frame):
    assert judged(frame.format(ENGLISH, FRENCH), "fr")[["verdict", "reasoning_language"]].tolist() == ["ok", "en"]
    assert judged(frame.format(FRENCH, ENGLISH), "fr")[["verdict", "reasoning_language"]].tolist() == [
        "wrong_language",
        "fr",
    ]


def test_an_echo_has_a_language_too():
    question = "Why do the children play in the garden every day?"
    row = judged(question, "fr", prompt=question)
    assert row[["verdict", "language_verdict"]].tolist() == ["echo", "wrong_language"]


def test_the_stretches_are_the_best_of_all_taggings():
    def total(runs):
        return sum(evidence[first:end].sum() - costs[first] - costs[end] for first, end in runs)

    def runs_of(tags):
        edges = np.flatnonzero(np.diff([0, *tags, 0]))
        return list(zip(edges[::2], edges[1::2]))

    rng = np.random.default_rng(0)
    for size in rng.integers(1, 9, 150):
        evidence, costs = rng.uniform(-3, 3.5, size), rng.choice([1.0, 2.0], size + 1)
        taggings = list(map(runs_of, itertools.product([0, 1], repeat=size)))
        assert total(best_runs(evidence.tolist(), costs.tolist())) == pytest.approx(max(map(total, taggings)))
        one = max(total(runs) for runs in taggings if len(runs) == 1)
        assert best_scores(evidence[:, None], costs[:, None]).item() == pytest.approx(one)


@pytest.mark.parametrize("case", cases("detection.jsonl"), ids=lambda case: case["why"])
def test_no_text_gets_a_wrong_language(case):
    for wanted in (case["language"] or "fr", "en", "es", "ru", "ja"):
        detected = judged(case["text"], wanted)["detected"]
        if pd.isna(detected):
            assert not case["language"] or case["text"] in AMBIGUOUS, wanted
        else:
            assert detected == case["language"], wanted


def test_spans_point_into_the_answer():
    answer = "<think>hm</think>`x = 1` 巴黎是法国的首都，也是最大的城市。 It lies on the Seine and has many museums."
    assert [answer[a:b] for a, b in judged(answer, "zh")["spans"]] == ["It lies on the Seine and has many museums."]


@pytest.mark.parametrize("detector", ["auto", "fasttext", "py3langid", "langdetect"])
def test_awkward_text_keeps_its_row(detector):
    texts = [
        "",
        None,
        "NA",
        "\ud800 broken 气",
        "a\nb\x00",
        "😀",
        "«" * 5000,
        "a" * 99_000,
        "`'(<$" * 19_000,
        "x. " * 30_000,
    ]
    scored = ot.score(pd.DataFrame({"answer": pd.Series(texts, dtype=object), "language": "fr"}), detector=detector)
    assert "ok" not in set(scored["verdict"]) and ot.summarize(scored, metrics="lcr")["n"].item() == len(texts)


def test_an_overlong_answer_is_refused():
    with pytest.raises(ot.InputError, match="the limit is 100,000"):
        judged("a" * 100_001, "fr")


def test_scoring_imports_no_torch_and_decoding_no_detector():
    def imported(code):
        return subprocess.check_output(
            [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
        ).split()

    example = str(ROOT / "data" / "examples" / "answers.jsonl")
    scoring = "import ontarget as ot, ontarget.cli, ontarget.notebook.workspace; ot.plot, ot.show"
    assert not {"torch", "transformers"} & set(imported(f"{scoring}; ontarget.cli.main(['score', {example!r}])"))
    decoding = imported("import ontarget as ot; ot.generate, ot.train, ot.Steer")
    unneeded = ("sacrebleu", "sentence_transformers", "ontarget.report", "fasttext", "papermill")
    assert not [name for name in decoding if name.startswith(unneeded)]


def test_a_row_that_a_server_left_unanswered_gets_no_scores():
    answers = pd.DataFrame({"answer": [FRENCH, "", ""], "language": "fr", "finish": ["stop", "unanswered", None]})
    scored = ot.score(answers)
    assert scored["verdict"].fillna("none").tolist() == ["ok", "none", "empty"]
    assert set(scored.iloc[1].dropna().index) == {*answers, "detector", "rules_version", "language_source"}
    assert ot.score(answers[1:2])["verdict"].isna().all()


@pytest.mark.parametrize("column", [*(name for name in ADDED["score"] if name != "kind"), "language_kind"])
def test_the_users_column_is_kept_and_our_own_is_replaced(column):
    answers = pd.DataFrame({"answer": [ENGLISH], "language": "fr", column: "mine", f"{column}_original": "also mine"})
    scored = ot.score(answers)
    assert scored[[f"{column}_original_original", f"{column}_original"]].values.tolist() == [["mine", "also mine"]]
    assert scored[["verdict", "kind"]].values.tolist() == [["wrong_language", "whole"]]
    again = ot.score(scored.assign(answer=FRENCH))
    assert again.columns.equals(scored.columns) and again["verdict"].item() == "ok"


def test_the_users_verdicts_are_kept_below_scored_rows_and_their_language_every_time():
    answers = pd.DataFrame({"answer": [FRENCH], "language": "fr"})
    scored = ot.score(pd.concat([ot.score(answers), answers.assign(verdict="good")]))
    assert scored["verdict_original"].tolist() == ["ok", "good"] and "detected_original" not in scored
    twice = ot.score(ot.score(answers, language="de"), language="en")
    assert twice.filter(regex="^language(_original)*$").values.tolist() == [["fr", "de", "en"]]


def test_a_glance_gives_the_verdict_of_the_close_look(monkeypatch):
    files = ["verdicts.jsonl", "more_verdicts.jsonl", "verdict_kinds.jsonl", "word_verdicts.jsonl", "traffic.jsonl"]
    rows = pd.DataFrame([case for file in files for case in cases(file)])
    sentences = ot.dataset("instructions", limit=15)[["language", "prompt"]].rename(columns={"prompt": "answer"})
    rows = pd.concat([rows, sentences, sentences.assign(language="es")], ignore_index=True)
    glance = language_verdict._at_a_glance
    glances = []
    monkeypatch.setattr(language_verdict, "_at_a_glance", lambda *args: glances.append(glance(*args)) or glances[-1])
    quick = ot.score(rows)
    monkeypatch.setattr(language_verdict, "_at_a_glance", lambda *args: None)
    columns = ["verdict", "detected", "spans"]
    pd.testing.assert_frame_equal(quick[columns], ot.score(rows)[columns])
    assert {judgement.verdict for judgement in glances if judgement} == {"ok", "wrong_language"}


def test_the_word_lists_give_wordfreqs_frequencies():
    words = ["the", "und", "maison", "zucchero", "być", "qqqqq"]
    expected = [[wordfreq.zipf_frequency(word, language, "small") for language in ("en", "de", "pl")] for word in words]
    assert lexicon.Lists(["en", "de", "pl"]).zipfs(words) == pytest.approx(np.clip(expected, 2, None), abs=0.011)
