"""Every metric, as counts for each answer and a formula over their sums, so that one bootstrap serves them all.

To add a metric, add a line to `METRICS`. Most are the mean of one value for each answer:

    "asks_back": mean_of("Asks back", ["answer"], lambda rows: rows["answer"].str.endswith("?")),

Ask `lookup.metric_in` about a name in a summary, since that may also be a column of the user's.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from sacrebleu.metrics import BLEU, CHRF

from ontarget import languages
from ontarget.data import downloads
from ontarget.data.cells import numbers_in
from ontarget.errors import InputError
from ontarget.reasoning import split_reasoning
from ontarget.scoring import confusion, sense
from ontarget.scoring.judge import scores_zero
from ontarget.values import has_text, without_surrogates
from ontarget.verdicts.detectors import BUILT_IN, FUNCTION
from ontarget.verdicts.reliability import is_unreliable
from ontarget.verdicts.score import score

DataDir = str | Path | None
SPM_FILE = "spm/sacrebleu_tokenizer_spm.model"
_TOKENISERS = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
_UNSPACED_SCRIPTS = {"Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Hani"}
_VERDICT_COLUMNS = {"detected", "verdict", "detector"}


def _ratio(sums: np.ndarray) -> np.ndarray:
    return np.divide(sums[:, 0], sums[:, 1], out=np.full(len(sums), np.nan), where=sums[:, 1] > 0)


@dataclass(frozen=True)
class Counts:
    """What a metric counts in the answers of one language."""

    table: np.ndarray  # [answers, k], by default a numerator and a denominator; NaN where the metric does not apply
    formula: Callable[[np.ndarray], np.ndarray] = _ratio  # [draws, k] of sums -> [draws]
    signature: str = ""
    note: str = ""  # what a reader must know of the value
    is_judged: np.ndarray | bool = True  # false for an answer that is paired and resampled, but adds nothing to `n`
    is_lost: bool = False  # the value exists but is unknown, and so is any value over several languages

    @property
    def is_known(self) -> np.ndarray:
        return ~np.isnan(self.table).any(axis=1)

    @property
    def is_in_n(self) -> np.ndarray:
        return self.is_known & self.is_judged


@dataclass(frozen=True)
class Metric:
    title: str
    needs: Sequence[str]  # columns
    count: Callable[[pd.DataFrame, DataDir], Counts]  # takes the answers of one language
    rate: bool = True  # a fraction, shown as a percentage
    higher_is_better: bool | None = True
    stratum: str | None = None  # a column whose values weigh the same within a language
    overall_note: str = ""  # what "over all answers" means, if that needs saying
    number_format: str = ".1f"  # in a table

    @property
    def rests_on_verdicts(self) -> bool:
        return not _VERDICT_COLUMNS.isdisjoint(self.needs)

    @property
    def sign(self) -> int:
        """-1 if lower values are the better, and else 1."""
        return -1 if self.higher_is_better is False else 1

    @property
    def factor(self) -> int:
        """From a summary's value to the one that is shown."""
        return 100 if self.rate else 1

    @property
    def heading(self) -> str:
        return f"{self.title} (%)" if self.rate else self.title


def mean_of(title: str, needs: Sequence[str], values: Callable[[pd.DataFrame], Iterable], **options: Any) -> Metric:
    """Return the metric that is the mean of `values(rows)`. An answer whose value is missing is left out."""

    def count(rows: pd.DataFrame, _data_dir: DataDir) -> Counts:
        if _VERDICT_COLUMNS.isdisjoint(needs):
            signed = {f"{column}_model": f"{column}_model" for column in needs}  # such as comet_model
        else:
            signed = {"detector": "detector", "rules": "rules_version"}
        return _mean(values(rows), _signature(rows, signed))

    return Metric(title, needs, count, **options)


def column_mean(title: str, column: str, *, rate: bool = True, **options: Any) -> Metric:
    """Return the metric that is the mean of a column of numbers or truth values, which a file may hold as text."""

    def values(rows: pd.DataFrame) -> pd.Series:
        numbers = numbers_in(rows[column])
        if rate and not numbers.dropna().between(0, 1).all():
            raise InputError(
                f"The built-in metric {column!r} is a rate, but that column has values outside 0 to 1. "
                f"If it is your own, rename it, as to my_{column}."
            )
        return numbers

    return mean_of(title, [column], values, rate=rate, **options)


def _mean(values: Iterable, signature: str = "") -> Counts:
    numbers = np.asarray(pd.to_numeric(pd.Series(list(values), dtype=object)), dtype=float)
    return Counts(np.stack([numbers, np.ones(len(numbers))], axis=1), signature=signature)


def _not_applicable(rows: pd.DataFrame) -> Counts:
    return Counts(np.full((len(rows), 2), np.nan))


def _signature(rows: pd.DataFrame, columns: dict[str, str]) -> str:
    """Return a text such as `detector:auto|rules:2`, from those of the columns that the rows have."""
    fields = []
    for name, column in columns.items():
        if column in rows and rows[column].notna().any():
            fields.append(f"{name}:{'+'.join(map(_printable, rows[column].dropna().unique()))}")
    return "|".join(fields)


def _printable(value: Any) -> str:
    """Return a value for a signature. A signature goes into papers, so it never holds the folders of a full path."""
    if isinstance(value, float):
        return f"{value:g}"
    text = str(value)
    path = PureWindowsPath(text)  # it reads both kinds of slash
    if not path.anchor and not text.startswith(("~", "..")):
        return text
    return path.name


# Language


def _has_verdict(verdict: str, rows: pd.DataFrame) -> pd.Series:
    return rows["verdict"] == verdict


def _verdict_rate(title: str, verdict: str) -> Metric:
    return mean_of(title, ["verdict"], partial(_has_verdict, verdict), higher_is_better=verdict == "ok")


def _is_detected_as_wanted(rows: pd.DataFrame) -> pd.Series:
    return rows["detected"] == rows["language"]


def _is_echo(rows: pd.DataFrame) -> pd.Series:
    """Return whether each answer is an echo. It is missing where there was no prompt to compare with."""
    is_echo = _has_verdict("echo", rows)
    prompts = rows.filter(["prompt", "source_text"])
    if prompts.columns.empty:  # they may have been dropped after scoring, which an echo would prove
        return is_echo.where([is_echo.any()] * len(rows))
    return is_echo.where(prompts.map(has_text).any(axis=1))


def _is_cut_off(rows: pd.DataFrame) -> pd.Series:
    return (rows["finish"] == "length").where(rows["finish"].map(has_text))


def _lcr_by_langdetect(rows: pd.DataFrame, _data_dir: DataDir) -> Counts:
    """Count a second opinion, for methods that select by the scoring detector."""
    detector = BUILT_IN["langdetect"]()
    language = rows["language"].iloc[0]
    variety = languages.of_rows(rows[:1])[0]
    if not detector.knows(variety) or is_unreliable("langdetect", variety):
        note = f"langdetect cannot tell {variety}, which is left out of its LCR."
        return replace(_not_applicable(rows), note=note)
    detected = [detector.raw_language(split_reasoning(answer)[0]) for answer in rows["answer"]]
    return _mean([tag == language for tag in detected], "detector:langdetect")


def _is_reference_detected(rows: pd.DataFrame) -> np.ndarray:
    """Return whether the detector finds the wanted language in each reference."""
    detector = rows["detector"].iloc[0]
    if detector.startswith(FUNCTION):  # only its name was kept
        return np.full(len(rows), np.nan)
    references = rows.filter(["language", "script"]).assign(answer=rows["reference"])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # scoring the answers has warned already
        references = score(references, detector=detector)
    return np.where(_has_reference(rows), _is_detected_as_wanted(references), np.nan)


def _line_pass_rate(rows: pd.DataFrame, data_dir: DataDir) -> Counts:
    checks = confusion.check(rows, [], data_dir)
    return _pass_rate(checks["lines_pass"], checks["has_lines"])


def _word_pass_rate(rows: pd.DataFrame, data_dir: DataDir) -> Counts:
    if rows["language"].iloc[0] not in confusion.WORD_LEVEL:
        return _not_applicable(rows)
    checks = confusion.check(rows, None, data_dir)
    return _pass_rate(checks["words_pass"], checks["lines_pass"])


def _pass_rate(passes: pd.Series, is_judged: pd.Series) -> Counts:
    table = np.stack([passes, is_judged], axis=1).astype(float)
    return Counts(table, signature="lcb|detector:fasttext", is_judged=is_judged.to_numpy(bool))


def _benchmark_metric(title: str, count: Callable[[pd.DataFrame, DataDir], Counts]) -> Metric:
    note = "The benchmark's own LPR and WPR are means over its data sets, and then over languages."
    return Metric(title, ["answer"], count, stratum="source", overall_note=note)


# Translation


def _has_reference(rows: pd.DataFrame) -> np.ndarray:
    return rows["reference"].map(has_text).to_numpy(bool)


def spm_tokeniser(data_dir: DataDir = None) -> Callable[[str], str]:
    """Load FLORES-101's SentencePiece model. sacrebleu's own download has no time-out and trusts any file it finds."""
    import sentencepiece

    try:
        path = downloads.fetch(downloads.source(SPM_FILE), data_dir)
    except InputError as error:
        raise InputError(f"spBLEU needs FLORES-101's SentencePiece model. {error}") from error
    try:
        model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError) as error:
        message = f"spBLEU cannot read {path} as a SentencePiece model. Delete it and fetch it again."
        raise InputError(message) from error
    pieces = model.get_piece_size()
    if pieces < 250_000:
        raise InputError(f"spBLEU needs FLORES-101's model of 256,000 pieces; {path} has {pieces}. Replace it.")
    return lambda line: " ".join(model.encode(line, out_type=str))


def _bleu(rows: pd.DataFrame, _data_dir: DataDir, *, lowercase: bool = False) -> Counts:
    language = rows["language"].iloc[0]
    if language in _TOKENISERS:
        tokeniser = _TOKENISERS[language]
    elif _UNSPACED_SCRIPTS.intersection(languages.scripts(language)):
        tokeniser = "char"
    else:
        tokeniser = "13a"
    return _count_ngrams(BLEU(tokenize=tokeniser, lowercase=lowercase, force=True), rows)


def _spbleu(rows: pd.DataFrame, data_dir: DataDir) -> Counts:
    bleu: Any = BLEU(tokenize="none")
    bleu.tokenizer = spm_tokeniser(data_dir)
    bleu.tokenizer_signature = "flores101"
    return _count_ngrams(bleu, rows)


def _chrf(rows: pd.DataFrame, _data_dir: DataDir) -> Counts:
    return _count_ngrams(CHRF(), rows)


def _count_ngrams(scorer: BLEU | CHRF, rows: pd.DataFrame) -> Counts:
    has_reference = _has_reference(rows)
    if not has_reference.any():
        return _not_applicable(rows)
    # MeCab and SentencePiece refuse lone surrogates.
    answers = [without_surrogates(text) for text in rows["answer"][has_reference]]
    references = [without_surrogates(text) for text in rows["reference"][has_reference]]
    ngrams = np.array(scorer._extract_corpus_statistics(answers, [references]), dtype=float)
    table = np.full((len(rows), ngrams.shape[1]), np.nan)
    table[has_reference] = ngrams

    def formula(sums: np.ndarray) -> np.ndarray:
        return np.array([scorer._compute_score_from_stats(row).score if any(row) else np.nan for row in sums.tolist()])

    return Counts(table, formula, str(scorer.get_signature()))


def _corpus_metric(title: str, count: Callable[[pd.DataFrame, DataDir], Counts]) -> Metric:
    note = "BLEU and chrF over all answers take the languages as one corpus, each with its own tokeniser."
    return Metric(title, ["answer", "reference"], count, rate=False, overall_note=note)


def _is_untranslated(rows: pd.DataFrame) -> pd.Series:
    return (rows["verdict"] == "empty") | (rows["detected"] == rows["source_language"])


def _fails_to_translate(rows: pd.DataFrame) -> pd.Series:
    return _is_untranslated(rows).where(rows["source_language"].notna())


def _is_blank(rows: pd.DataFrame) -> list[bool]:
    return [not split_reasoning(answer)[0].strip() for answer in rows["answer"]]


def _missing_entities(rows: pd.DataFrame, _data_dir: DataDir) -> Counts:
    table = rows[["entities_missing", "entities"]].to_numpy(float)
    return Counts(np.where(table[:, 1:] > 0, table, np.nan))


def changes(rows: pd.DataFrame, baseline_rows: pd.DataFrame) -> np.ndarray:
    """Return 1, 0 or -1 for each translation whose chrF is above, at or below the baseline's for the same `_item`."""
    scores = _sentence_chrf(rows)
    return np.sign(scores - _sentence_chrf(baseline_rows).reindex(scores.index)).to_numpy()


def _sentence_chrf(rows: pd.DataFrame) -> pd.Series:
    """Return each translation's chrF by item and repeat. It is missing where it failed or has no reference."""
    chrf = CHRF()
    is_scored = ~_is_untranslated(rows) & _has_reference(rows)
    scores = pd.Series(np.nan, index=rows.index)
    for index, answer, reference in rows.loc[is_scored, ["answer", "reference"]].itertuples():
        scores[index] = chrf.sentence_score(answer, [reference]).score
    return scores.set_axis(pd.MultiIndex.from_arrays([rows["_item"], rows.groupby("_item").cumcount()]))


def _change_rate(title: str, change: int, higher_is_better: bool | None) -> Metric:
    def has_changed_so(rows: pd.DataFrame) -> pd.Series:
        return (rows["change"] == change).where(rows["change"].notna())

    needs = ["reference", "source_language", "verdict", "detected"]
    return mean_of(title, needs, has_changed_so, higher_is_better=higher_is_better)


# Meaning


def _meaning_metric(
    title: str, values: Callable[[pd.DataFrame], pd.Series], needs: list[str], **options: Any
) -> Metric:
    """Return a mean over a column of `ot.meaning`. An untranslated copy would score best of all, and is left out."""

    def count(rows: pd.DataFrame, _data_dir: DataDir) -> Counts:
        cells = rows.reindex(columns=["source_language", "detected", "verdict"])
        is_in_source_language = cells["detected"].eq(cells["source_language"]) & cells["verdict"].ne("ok")
        is_copy = cells["source_language"].map(has_text) & (is_in_source_language | cells["verdict"].eq("echo"))
        counts = _mean(values(rows).mask(is_copy), _signature(rows, {"encoder": "meaning_model"}))
        if is_copy.any():
            return replace(counts, note=f"{title}: answers that were left untranslated do not count.")
        return counts

    return Metric(title, needs, count, **options)


def _is_faithful_change(rows: pd.DataFrame) -> pd.Series:
    return numbers_in(rows["faithful"]).where(numbers_in(rows["meaning"]) < 1)


def _changes_a_fact(rows: pd.DataFrame) -> pd.Series:
    return rows["changed_facts"].map(lambda facts: float(len(facts) > 0), na_action="ignore")


# The judge

_MISSING_GRADES = (
    "Judge: some grades are missing. Each counts as the mean of those that the judge gave in its group and "
    "language, and where it gave none there is no score."
)


def _grades(rows: pd.DataFrame, _data_dir: DataDir) -> Counts:
    """Count the grades. The graded answers stand in for the ungraded, or the unasked zeros would weigh too much."""
    grades = rows["judge"].astype(float).to_numpy()
    is_missing = np.isnan(grades)
    if "judge_model" in rows:  # a frame may also hold rows that no judge saw
        if len(set(filter(has_text, rows["judge_model"]))) > 1:
            raise InputError("The grades are those of several judges. Add 'judge_model' to by=, or keep one judge's.")
        is_missing &= rows["judge_model"].map(has_text).to_numpy(bool)
    weights = np.ones(len(rows))
    note = ""
    if is_missing.any():
        note = _MISSING_GRADES
        is_graded = ~np.isnan(grades)
        if "verdict" in rows:
            is_graded &= ~(np.array([scores_zero(row) for row in rows.to_dict("records")]) & (grades == 0))
        if not is_graded.any():
            return replace(_not_applicable(rows), note=note, is_lost=True)
        weights[is_graded] += is_missing.sum() / is_graded.sum()
    table = np.stack([100 * grades * weights, weights], axis=1)
    return Counts(table, signature=_signature(rows, {"judge_model": "judge_model"}), note=note)


METRICS = {
    "on_target": _verdict_rate("On target", "ok"),
    "correct": mean_of("Correct", ["gold", "answer"], sense.correct),
    "useful": mean_of("Useful", ["gold", "answer", "verdict"], sense.useful),
    "lcr": mean_of("LCR", ["detected"], _is_detected_as_wanted),
    "lcr_langdetect": Metric("LCR by langdetect", ["answer"], _lcr_by_langdetect),
    "wrong_language": _verdict_rate("Wrong language", "wrong_language"),
    "mixed": _verdict_rate("Mixed", "mixed"),
    "echo": mean_of("Echo", ["verdict"], _is_echo, higher_is_better=False),
    "loop": _verdict_rate("Loop", "loop"),
    "empty": _verdict_rate("Empty", "empty"),
    "undetermined": _verdict_rate("Undetermined", "undetermined"),
    "lpr": _benchmark_metric("LPR", _line_pass_rate),
    "wpr": _benchmark_metric("WPR", _word_pass_rate),
    "cut_off": mean_of("Cut off", ["finish"], _is_cut_off, higher_is_better=False),
    "length": mean_of("Length", ["answer"], lambda rows: rows["answer"].map(len), rate=False, higher_is_better=None),
    "ceiling": mean_of(
        "Detector on references", ["reference", "detector"], _is_reference_detected, higher_is_better=None
    ),
    "bleu": _corpus_metric("BLEU", _bleu),
    "bleu_lc": _corpus_metric("BLEU (lower-cased)", partial(_bleu, lowercase=True)),
    "spbleu": _corpus_metric("spBLEU", _spbleu),
    "chrf": _corpus_metric("chrF", _chrf),
    "failure": mean_of(
        "Failure to translate", ["detected", "source_language"], _fails_to_translate, higher_is_better=False
    ),
    "reg": mean_of("REG", ["answer"], _is_blank, higher_is_better=False),
    "mer": Metric("MER", ["entities", "entities_missing"], _missing_entities, higher_is_better=False),
    "better": _change_rate("Better", 1, higher_is_better=True),
    "equal": _change_rate("Equal", 0, higher_is_better=None),
    "worse": _change_rate("Worse", -1, higher_is_better=False),
    "comet": mean_of("COMET", ["comet"], lambda rows: 100 * rows["comet"].astype(float), rate=False),
    "faithful": _meaning_metric("Faithful", lambda rows: numbers_in(rows["faithful"]), ["faithful"]),
    "faithful_changes": _meaning_metric("Faithful where changed", _is_faithful_change, ["faithful", "meaning"]),
    "meaning": _meaning_metric(
        "Meaning", lambda rows: numbers_in(rows["meaning"]), ["meaning"], rate=False, number_format=".2f"
    ),
    "changed_facts": _meaning_metric("Changes a fact", _changes_a_fact, ["changed_facts"], higher_is_better=False),
    "judge": Metric("Judge", ["judge"], _grades, rate=False),
    # The harms that compare_methods measures
    "english": _verdict_rate("On target for English prompts", "ok"),
    "crosslingual": _verdict_rate("On target for cross-lingual prompts", "ok"),
    "compute": column_mean("Compute (× Vanilla)", "compute", rate=False, higher_is_better=False),
    # What ot.multiple_choice marks
    "acc": column_mean("Accuracy", "acc"),
    "acc_norm": column_mean("Accuracy (by length)", "acc_norm"),
}
OF_MEANING = ("faithful", "faithful_changes", "meaning", "changed_facts")
COMPARISONS = ("better", "equal", "worse")  # these need a baseline
