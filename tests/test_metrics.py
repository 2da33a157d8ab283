"""Metrics against sacrebleu, scipy, published figures and sums done by hand."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
import sacrebleu
import sentencepiece
from scipy import stats

import ontarget as ot
from ontarget.scoring.confusion import WORD_LEVEL
from ontarget.scoring.metrics import METRICS, SPM_FILE, mean_of

GERMAN, ENGLISH = "Die Kinder spielen heute im großen Garten.", "The children are playing in the big garden today."


def verdicts(**methods):
    rows = [(name, i, "fr", "ok" if ok else "echo") for name, oks in methods.items() for i, ok in enumerate(oks)]
    return pd.DataFrame(rows, columns=["method", "question", "language", "verdict"])


def values(scored, metrics, **options):
    return ot.summarize(scored, metrics=metrics, **options)["value"].tolist()


@pytest.mark.parametrize(
    ("language", "tokeniser"), [("de", "13a"), ("zh", "zh"), ("ja", "ja-mecab"), ("ko", "ko-mecab")]
)
def test_bleu_and_chrf_equal_sacrebleu(language, tokeniser):
    references = ot.dataset("instructions", languages=language, limit=20)["prompt"].tolist()
    answers = [text[: len(text) * 3 // 4] if i else "" for i, text in enumerate(references)]
    summary = ot.summarize(
        pd.DataFrame({"answer": answers, "reference": references, "language": language}), metrics=["bleu", "chrf"]
    )
    theirs = [
        sacrebleu.corpus_bleu(answers, [references], tokenize=tokeniser),
        sacrebleu.corpus_chrf(answers, [references]),
    ]
    assert summary["value"].tolist() == pytest.approx([score.score for score in theirs])
    assert f"tok:{tokeniser}" in summary["signature"][0] and (summary["low"] < summary["value"]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "code", "figures"), [("de", "deu", [94.2, 20.38, 49.97]), ("fr", "fra", [97.2, 31.46, 58.28])]
)
def test_published_llama_translations(data_dir, language, code, figures):
    reference = data_dir / "flores" / "flores101_dataset" / "devtest" / f"{code}.devtest"
    answers = ot.read_answers(
        data_dir / "llama2-translations" / f"Llama-2-7b-chat-0shot-baseline.{language}",
        language=language,
        reference=reference,
    )
    lcr, bleu, chrf = values(ot.score(answers, detector="langdetect"), ["lcr", "bleu", "chrf"])
    assert [round(100 * lcr, 1), round(bleu, 2), round(chrf, 2)] == figures


@pytest.mark.slow
def test_lpr_and_wpr_equal_the_benchmarks_own(data_dir):
    answers = pd.concat(map(ot.read_answers, (data_dir / "lcb" / "outputs").glob("*.csv")))
    keys = ["model", "task", "language"]
    expected = pd.read_csv(data_dir.parent / "cases" / "lcb_expected.csv").set_index(keys).sort_index()
    ours = ot.confusion_rates(answers, data_dir=data_dir).set_index(keys).sort_index()
    assert ours.index.equals(expected.index)
    # The benchmark's script counts a data set without a denominator as 100%, where we give no value.
    sets = pd.concat(ot.confusion_rates(rows, data_dir=data_dir) for _, rows in answers.groupby("source"))
    sets = sets[sets["language"] != "all"]
    for rate, applies in (("lpr", sets), ("wpr", sets[sets["language"].isin(WORD_LEVEL)])):
        empty = applies[applies[f"n_{rate}"] == 0]
        differing = ours.index.isin(pd.MultiIndex.from_frame(pd.concat([empty, empty.assign(language="all")])[keys]))
        print(f"\n{rate}: {len(ours) - differing.sum()} of {len(ours)} rows have every denominator")
        assert differing.sum() < len(ours) / 5
        assert ours[rate][~differing].tolist() == pytest.approx(
            expected[rate][~differing].tolist(), abs=1e-3, nan_ok=True
        )
        filled = applies.assign(value=applies[rate].fillna(1)).groupby(keys)["value"].mean()
        assert filled.tolist() == pytest.approx(expected[rate][filled.index].tolist(), abs=1e-3)


def test_lpr_and_wpr_by_hand():
    russian = "Сегодня вечером мы пойдём гулять в парк"
    texts = [russian, f"{russian} today", f"{russian}\n{ENGLISH}", "Да", f"{russian}\nQ: {ENGLISH}"]
    row = ot.confusion_rates(pd.DataFrame({"answer": texts, "language": "ru"}), words=["today"]).iloc[0]
    assert row[["lpr", "wpr", "n", "n_lpr", "n_wpr"]].tolist() == [3 / 4, 2 / 3, 5, 4, 3]


def test_a_pass_rate_of_no_lines_has_no_value():
    rows = pd.DataFrame({"answer": ["Да", ENGLISH, "Ja", GERMAN, ENGLISH, "Ja"], "source": list("abcddc")})
    rows = rows.assign(language=["ru", "ru", "fr", "de", "de", "de"])
    rates = ot.confusion_rates(rows, words=[]).set_index("language")
    assert rates["lpr"].to_dict() == pytest.approx({"ru": 0, "fr": np.nan, "de": 0.5, "all": 0.25}, nan_ok=True)
    assert rates["wpr"].isna().all()
    summary = ot.summarize(rows, metrics="lpr", average=True).set_index("language")
    assert summary["value"].tolist() == pytest.approx([0, np.nan, 0.5, 1 / 3, 0.25], nan_ok=True)
    assert summary["n"].tolist() == [1, 0, 2, 3, 3]


def test_confusion_rates_keep_editions_apart_and_skip_unanswered_rows():
    rows = pd.DataFrame({"answer": [GERMAN, ENGLISH, ""], "dtype": ["a", "b", "b"], "language": "de"})
    rates = ot.confusion_rates(rows.assign(finish=["stop", "stop", "unanswered"])).query("language == 'de'")
    assert rates[["dtype", "lpr", "n"]].to_numpy().tolist() == [["a", 1, 1], ["b", 0, 1]]


def test_bleu_over_all_answers_is_that_of_one_corpus():
    rows = ot.dataset("instructions", languages=["de", "fr", "en"], limit=10).rename(columns={"prompt": "reference"})
    rows["answer"] = [text[: len(text) * (1 + i % 4) // 4] for i, text in enumerate(rows["reference"])]
    corpus = (rows["answer"].tolist(), [rows["reference"].tolist()])
    expected = [sacrebleu.corpus_bleu(*corpus).score, sacrebleu.corpus_chrf(*corpus).score]
    assert values(rows, ["bleu", "chrf"], by=[]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("path", "printed"),
    [
        ("/home/ann/lid.bin", "lid.bin"),
        ("C:\\Users\\ann\\lid.bin", "lid.bin"),
        ("/home/ann/checkpoints/model.ckpt", "model.ckpt"),
        ("cis-lmu/glotlid", "cis-lmu/glotlid"),
    ],
)
def test_a_signature_holds_no_home_folder(path, printed):
    rows = verdicts(a=[1, 0]).assign(detector=path, comet=0.5, comet_model=path, judge=1, judge_model=path)
    signatures = ot.summarize(rows, metrics=["on_target", "comet", "judge"])["signature"]
    assert [signature.partition(":")[2] for signature in signatures] == [printed] * 3


def test_an_answer_whose_ending_is_unknown_does_not_count_as_complete():
    rows = pd.DataFrame({"finish": ["length", "stop", None], "language": "fr"})
    assert ot.summarize(rows, metrics="cut_off")[["value", "n"]].to_numpy().tolist() == [[0.5, 2]]


def test_one_line_adds_a_metric(monkeypatch):
    metric = mean_of("Asks back", ["answer"], lambda rows: rows["answer"].str.endswith("?"))
    monkeypatch.setitem(METRICS, "question_mark", metric)
    rows = pd.DataFrame({"answer": ["Où ?", "Ici.", "Là.", "Oui."], "language": "fr"})
    table = str(ot.table(ot.summarize(rows, metrics="question_mark")))
    assert "Asks back" in table and "25.0" in table


def test_spbleu_is_never_substituted(tmp_path):
    rows = pd.DataFrame({"answer": [GERMAN], "reference": GERMAN, "language": "de"})
    with pytest.raises(ot.InputError, match=f"spBLEU needs.*save it as {tmp_path / SPM_FILE}"):
        values(rows, "spbleu", data_dir=tmp_path)
    (tmp_path / "spm").mkdir()
    (tmp_path / SPM_FILE).write_text("<html>")
    with pytest.raises(ot.InputError, match="cannot read"):
        values(rows, "spbleu", data_dir=tmp_path)


def test_spbleu_is_bleu_over_the_models_pieces(tmp_path, monkeypatch):
    texts, trained = ot.dataset("instructions", languages="de")["prompt"].tolist(), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=trained, vocab_size=200, minloglevel=2
    )
    (tmp_path / "spm").mkdir()
    (tmp_path / SPM_FILE).write_bytes(trained.getvalue())
    rows = pd.DataFrame({"answer": [text[5:-9] for text in texts], "reference": texts, "language": "de"})
    with pytest.raises(ot.InputError, match="256,000 pieces"):
        values(rows, "spbleu", data_dir=tmp_path)
    monkeypatch.setattr(sentencepiece.SentencePieceProcessor, "get_piece_size", lambda _: 256_000)
    split = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    answers, references = ([" ".join(split.encode(t, out_type=str)) for t in rows[c]] for c in ("answer", "reference"))
    assert values(rows, "spbleu", data_dir=tmp_path) == pytest.approx(
        [sacrebleu.corpus_bleu(answers, [references], tokenize="none").score]
    )


def test_failures_and_changes_by_hand():
    worse = "Die Kinder spielen morgen nicht."
    answers = [GERMAN, worse, GERMAN, "", GERMAN, GERMAN, GERMAN, worse, GERMAN, ENGLISH]
    rows = pd.DataFrame({"answer": answers, "method": ["Vanilla"] * 5 + ["New"] * 5, "id": [*range(5)] * 2})
    scored = ot.score(rows.assign(language="de", source_language="en", source_text=ENGLISH, reference=GERMAN))
    assert values(scored, ["failure", "reg", "ceiling"]) == [0.2, 0.2, 0.2, 0, 1, 1]
    changes = ot.summarize(scored, metrics=["better", "equal", "worse"], baseline="Vanilla").query("method == 'New'")
    assert changes["value"].tolist() == [1 / 3] * 3 and set(changes["n"]) == {3}


def test_missing_entities_with_the_default_model_and_a_function():
    source, reference = "Angela Merkel flew from London to Paris.", "Angela Merkel a volé de Londres à Paris."
    rows = pd.DataFrame(
        {"answer": [reference, "Angela Merkel a volé.", "", "Oui."], "language": "fr", "source_language": "en"}
    )
    rows = rows.assign(source_text=[source] * 3 + ["It rains."], reference=[reference] * 3 + ["Il pleut."])
    for options in ({}, {"finder": lambda text: [n for n in ("Angela Merkel", "London", "Paris") if n in text]}):
        assert ot.summarize(ot.entities(rows, **options), metrics="mer")[["value", "n"]].values.tolist() == [[0.5, 3]]


def test_entities_keeps_a_users_column_and_skips_unanswered_rows():
    rows = pd.DataFrame({"answer": ["Oui.", ""], "finish": ["stop", "unanswered"], "entities": ["PER", "LOC"]})
    rows = rows.assign(source_text="Paris", reference="Paris", language="fr")
    twice = ot.entities(ot.entities(rows, finder=str.split), finder=str.split)
    assert twice["entities_missing"].tolist() == pytest.approx([1, np.nan], nan_ok=True)
    assert twice.filter(like="original").to_dict("list") == {"entities_original": ["PER", "LOC"]}


def test_intervals_resample_questions_and_never_claim_certainty():
    one = verdicts(a=np.random.default_rng(0).random(200) < 0.3)
    copies = pd.concat(one.assign(language=language) for language in ("fr", "de", "es", "pt"))
    alone, together = (ot.summarize(rows, metrics="on_target", by="method").iloc[0] for rows in (one, copies))
    exact = stats.binomtest(int((one["verdict"] == "ok").sum()), 200).proportion_ci(method="exact")
    assert [alone.low, alone.high] == [together.low, together.high] == pytest.approx(list(exact), abs=0.012)
    assert ot.summarize(verdicts(a=[1] * 10), metrics="on_target")["low"].item() == pytest.approx(0.025**0.1)


def test_the_paired_test_equals_the_sign_test_and_identical_systems_give_1():
    base = [0] * 9 + [1] * 21
    scored = verdicts(Vanilla=base, same=base, other=[1] * 9 + [0] * 2 + [1] * 19).sample(frac=1, random_state=0)
    p = ot.summarize(scored, metrics="on_target", baseline=ot.Vanilla(), resamples=20_000).set_index("method")["p"]
    assert p["same"] == 1 and p["other"] == pytest.approx(stats.binomtest(9, 11).pvalue, abs=0.006)


def test_comet_keeps_rows_aligned(tmp_path):
    program = tmp_path / "comet-score"
    program.write_text(
        f"#!{sys.executable}\nimport json, sys\narg = lambda flag: sys.argv[sys.argv.index(flag) + 1]\n"
        "json.dump({'t': [{'COMET': len(line.strip()) / 10} for line in open(arg('-t'))]},"
        " open(arg('--to_json'), 'w'))\n"
    )
    program.chmod(0o755)
    rows = pd.DataFrame(
        {"answer": ["a\nb", "", "a\nb", "abcd"], "source_text": "x", "reference": "y", "language": "fr"}
    )
    assert ot.comet(rows, program=program)["comet"].tolist() == [0.3, 0, 0.3, 0.4]
    rows = rows.assign(comet="mine", finish=["stop", "unanswered", "stop", "stop"])
    twice = ot.comet(ot.comet(rows, program=program), program=program)
    assert twice["comet"].tolist() == pytest.approx([0.3, np.nan, 0.3, 0.4], nan_ok=True)
    assert twice.filter(like="original").to_dict("list") == {"comet_original": ["mine"] * 4}
    with pytest.raises(ot.InputError, match="pip install unbabel-comet"):
        ot.comet(rows, program=tmp_path / "missing")


def test_an_id_that_only_numbers_the_rows_does_not_stop_the_pairing():
    scored = verdicts(a=[0] * 12, b=[1] * 12).rename(columns={"question": "prompt"}).assign(id=range(24))
    assert ot.summarize(scored, metrics="on_target", baseline="a")["p"].iloc[1] < 0.01
