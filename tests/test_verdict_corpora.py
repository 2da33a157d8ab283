"""Verdicts on whole public corpora. With `-s`, these print the figures of docs/results.md."""

import re

import pandas as pd
import pytest

import ntrex
import ontarget as ot
from ontarget import languages
from test_framing import ALL

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*ot.reliability")]


@pytest.fixture(scope="module")
def news(data_dir):
    return ntrex.read_sentences(data_dir)


def test_professional_news_passes_or_is_marked_unreliable(news):
    sentences = ntrex.judge(news, "auto")
    rates = sentences.groupby("file")["passed"].mean()
    print(f"\nNTREX: {(rates >= 0.97).sum()} of {len(rates)} known files reach 97%")
    assert news["file"].nunique() == 127 and (rates >= 0.97).sum() >= 90
    for variety in set(news["variety"]) - set(sentences["variety"]):
        with pytest.raises(ot.InputError, match="a fastText file"):
            ot.score(news[news["variety"] == variety].head(1), language=variety)

    passages = ntrex.judge(ntrex.as_passages(news), "auto")
    for column, judged in [("pass_rate", sentences), ("passage_pass_rate", passages)]:
        by_file = judged.groupby(["file", "variety"])["passed"].mean()
        for _, variety in by_file[by_file < 0.85].index:
            with pytest.warns(UserWarning, match="unreliable"):
                ot.score(news[news["variety"] == variety].head(1), language=variety)
        # The shipped rates are those of today's rules: run benchmarks/ntrex.py after changing them.
        measured = judged.groupby("variety")["passed"].mean()
        assert ot.reliability(measured.index)[column].to_numpy() == pytest.approx(measured.to_numpy(), abs=0.004)


@pytest.mark.parametrize(
    ("file", "wanted"), [("zho-CN", "zh-TW"), ("zho-TW", "zho_Hans"), ("srp-Cyrl", "sr-Latn"), ("srp-Latn", "srp_Cyrl")]
)
def test_the_wrong_script_fails(news, file, wanted):
    scored = ot.score(news.loc[news["file"] == file, ["answer"]], language=wanted)
    passed = (scored["verdict"] == "ok").mean()
    print(f"\n{file} as {languages.variety(wanted)}: {passed:.1%} of {len(scored)} pass")
    assert len(scored) > 100 and passed <= 0.05 and scored["kind"].mode()[0] == "script"


def test_flores_references_pass_and_an_english_sentence_is_caught(data_dir):
    pairs = ot.dataset("flores", languages=ALL[1:], data_dir=data_dir)
    english = pd.DataFrame({"language": "en", "answer": pairs["source_text"].unique()})
    clean = ot.score(pd.concat([pairs[["language"]].assign(answer=pairs["reference"]), english]))
    passed = (clean["verdict"] == "ok").groupby(clean["language"]).mean()
    added = pairs["source_text"].sample(frac=1, random_state=0).to_numpy()
    mixed = ot.score(pairs[["language"]].assign(answer=pairs["reference"] + " " + added))
    caught = (mixed["verdict"] != "ok").groupby(mixed["language"]).mean()
    print(f"\nFLORES: {passed.mean():.2%} pass, least {passed.min():.2%}")
    print(f"with English: {caught.mean():.2%} flagged, least {caught.min():.2%}")
    assert len(passed) == 16 and passed.mean() >= 0.995 and passed.min() >= 0.98 and caught.mean() >= 0.98


def test_code_switching_that_people_labelled_is_flagged(data_dir):
    rows = []
    for block in (data_dir / "sagt" / "qtd_sagt-ud-train.conllu").read_text("utf-8").strip().split("\n\n"):
        tags = re.findall(r"^\d+\t.*CSID=(TR|DE)\b", block, re.M)
        wanted = max(("DE", "TR"), key=tags.count)
        text = re.search("^# text = (.*)", block, re.M)[1]
        rows.append({"answer": text, "language": wanted, "foreign": min(3, len(tags) - tags.count(wanted))})
    scored = ot.score(pd.DataFrame(rows))
    flagged = scored["language_verdict"].isin(["mixed", "wrong_language"]).groupby(scored["foreign"])
    print(f"\nSAGT, by foreign words:\n{flagged.agg(['mean', 'size'])}")
    assert flagged.mean()[3] >= 0.8 and flagged.mean()[0] <= 0.03


def test_answers_of_current_models_beside_a_judges_labels(data_dir):
    answers = pd.read_json(data_dir / "crossturn" / "answers.jsonl", lines=True)
    has_failed = ot.score(answers)["verdict"] != "ok"
    failed = has_failed.groupby(answers["judge_language"] == answers["language"])
    print(f"\ncrossturn, by whether the judge passed the answer:\n{failed.agg(['mean', 'sum', 'size'])}")
    assert failed.mean()[True] <= 0.095 and failed.mean()[False] >= 0.9
