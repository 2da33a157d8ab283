"""Every metric as statistics for each row and a function of their sums, so that one bootstrap serves them all."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sacrebleu.metrics import BLEU, CHRF

from ontarget import languages
from ontarget.columns import VERDICTS
from ontarget.data import downloads
from ontarget.data.downloads import source
from ontarget.errors import InputError
from ontarget.reasoning import split_reasoning
from ontarget.scoring import confusion, sense
from ontarget.scoring.judge import scores_zero
from ontarget.values import has_text
from ontarget.verdicts.detectors import BUILT_IN, FUNCTION
from ontarget.verdicts.score import score

_TOKENISERS = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
_UNSPACED = {"Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Hani"}
SPM_FILE = "spm/sacrebleu_tokenizer_spm.model"


def _ratio(sums: np.ndarray) -> np.ndarray:
    return np.divide(sums[:, 0], sums[:, 1], out=np.full(len(sums), np.nan), where=sums[:, 1] > 0)


@dataclass(frozen=True)
class Statistics:
    rows: np.ndarray  # [rows, k]; a row that does not count is NaN
    value: Callable[[np.ndarray], np.ndarray] = _ratio  # [samples, k] of sums -> [samples]
    signature: str = ""
    counted: np.ndarray | None = None  # which rows make `n`, if not all that are given
    lost: bool = False  # the rows have a value, but it is not known; nor then is a mean over languages


@dataclass(frozen=True)
class Metric:
    title: str
    needs: tuple[str, ...]
    statistics: Callable[[pd.DataFrame, Any], Statistics]  # of one language's rows, and the data folder
    rate: bool = True  # a fraction, shown as a percentage
    higher_is_better: bool | None = True
    stratum: str | None = None  # a column whose values weigh the same within a language
    caveat: Callable[[pd.DataFrame], str | None] | None = None  # what a reader must know of a group's value

    @property
    def rests_on_verdicts(self) -> bool:
        return bool({"detected", "verdict", "detector"} & set(self.needs))

    @property
    def heading(self) -> str:
        return f"{self.title} (%)" if self.rate else self.title


def _mean(values: Any, signature: str = "") -> Statistics:
    values = np.asarray(pd.to_numeric(pd.Series(list(values), dtype=object)), dtype=float)
    return Statistics(np.stack([values, np.ones(len(values))], axis=1), signature=signature)


def _each(title: str, needs: str, values: Callable[[pd.DataFrame], Any], **kind: Any) -> Metric:
    """The mean of a value for each row."""

    def statistics(rows: pd.DataFrame, _data_dir: Any) -> Statistics:
        if not metric.rests_on_verdicts:
            return _mean(values(rows), _signature(rows, **{f"{needs}_model": f"{needs}_model"}))
        return _mean(values(rows), _signature(rows, detector="detector", rules="rules_version"))

    metric = Metric(title, tuple(needs.split()), statistics, **kind)
    return metric


def _signature(rows: pd.DataFrame, **columns: str) -> str:
    """Such as `detector:auto|rules:2`, from those of the columns that the rows have."""
    parts = []
    for name, column in columns.items():
        if column in rows and len(values := rows[column].dropna().unique()):
            parts.append(f"{name}:{'+'.join(f'{v:g}' if isinstance(v, float) else str(v) for v in values)}")
    return "|".join(parts)


def _has_reference(rows: pd.DataFrame) -> np.ndarray:
    return rows["reference"].map(has_text).to_numpy(bool)


def spm_tokeniser(data_dir: Any = None) -> Callable[[str], str]:
    """FLORES-101's SentencePiece model. sacrebleu's own download has no time-out and trusts any file it finds."""
    import sentencepiece

    try:
        path = downloads.fetch(source(SPM_FILE), data_dir)
    except InputError as error:
        raise InputError(f"spBLEU needs FLORES-101's SentencePiece model. {error}") from error
    try:
        model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"spBLEU cannot read {path} as a SentencePiece model. Delete it and fetch it again."
        ) from error
    if model.get_piece_size() < 250_000:
        raise InputError(
            f"spBLEU needs FLORES-101's model of 256,000 pieces; {path} has {model.get_piece_size()}. Replace it."
        )
    return lambda line: " ".join(model.encode(line, out_type=str))


def _overlap(kind: str, rows: pd.DataFrame, data_dir: Any) -> Statistics:
    language = rows["language"].iloc[0]
    metric: Any = CHRF()
    if kind == "spbleu":
        metric = BLEU(tokenize="none")
        metric.tokenizer, metric.tokenizer_signature = spm_tokeniser(data_dir), "flores101"
    elif kind != "chrf":
        usual = "char" if _UNSPACED & set(languages.scripts(language)) else "13a"
        metric = BLEU(tokenize=_TOKENISERS.get(language, usual), lowercase=kind == "bleu_lc", force=True)
    known = _has_reference(rows)
    if not known.any():
        return _mean([np.nan] * len(rows))
    answers, references = (
        [t.encode(errors="replace").decode() for t in rows[c][known]] for c in ("answer", "reference")
    )
    counted = np.array(metric._extract_corpus_statistics(answers, [references]), dtype=float)
    table = np.full((len(rows), counted.shape[1]), np.nan)
    table[known] = counted

    def value(sums: np.ndarray) -> np.ndarray:
        return np.array([metric._compute_score_from_stats(s).score if any(s) else np.nan for s in sums.tolist()])

    return Statistics(table, value, str(metric.get_signature()))


def _ceiling(rows: pd.DataFrame) -> np.ndarray:
    """Whether the detector finds the wanted language in the reference. A function is no longer at hand to ask."""
    detector = rows["detector"].iloc[0]
    if detector.startswith(FUNCTION):
        return np.full(len(rows), np.nan)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # scoring the answers has warned already
        references = score(rows.filter(["language", "script"]).assign(answer=rows["reference"]), detector=detector)
    return np.where(_has_reference(rows), references["detected"] == references["language"], np.nan)


def _by_langdetect(rows: pd.DataFrame, _data_dir: Any) -> Statistics:
    """A second opinion, for methods that select by the scoring detector. It has none on a language that it lacks."""
    detector = BUILT_IN["langdetect"]()
    found = [
        detector.raw_language(split_reasoning(answer)[0]) == tag if detector.knows(variety) else np.nan
        for answer, tag, variety in zip(rows["answer"], rows["language"], languages.of_rows(rows))
    ]
    return _mean(found, "detector:langdetect")


def failed(rows: pd.DataFrame) -> pd.Series:
    return (rows["verdict"] == "empty") | (rows["detected"] == rows["source_language"])


def _missing_entities(rows: pd.DataFrame, _data_dir: Any) -> Statistics:
    counts = rows[["entities_missing", "entities"]].to_numpy(float)
    return Statistics(np.where(counts[:, 1:] > 0, counts, np.nan))


def _ungraded(rows: pd.DataFrame) -> np.ndarray:
    """The answers that a judge was asked about in vain. A frame may also hold rows that no judge saw."""
    seen = rows["judge_model"].map(has_text).to_numpy(bool) if "judge_model" in rows else True
    return rows["judge"].isna().to_numpy() & seen


def _grades(rows: pd.DataFrame, _data_dir: Any) -> Statistics:
    """The graded answers stand in for the ungraded ones. Leaving those out would overweight the unasked zeros."""
    grades, missing = rows["judge"].astype(float).to_numpy(), _ungraded(rows).sum()
    weights = np.ones(len(rows))
    if missing:
        unasked = np.array(["verdict" in row and scores_zero(row) for row in rows.to_dict("records")]) & (grades == 0)
        graded = ~np.isnan(grades) & ~unasked
        if not graded.any():
            return Statistics(np.full((len(rows), 2), np.nan), lost=True)
        weights[graded] += missing / graded.sum()
    table = np.stack([100 * grades * weights, weights], axis=1)
    return Statistics(table, signature=_signature(rows, judge_model="judge_model"))


def _missing_grades(rows: pd.DataFrame) -> str | None:
    if not _ungraded(rows).any():
        return None
    return (
        "Judge: some grades are missing. Each counts as the mean of those that the judge gave in its group and "
        "language, and where it gave none there is no score."
    )


def _is(verdict: str, rows: pd.DataFrame) -> pd.Series:
    return rows["verdict"] == verdict


def _echoes(rows: pd.DataFrame) -> pd.Series:
    """Missing where there was nothing to compare an answer with."""
    texts = rows.filter(["prompt", "source_text"])
    echoes = _is("echo", rows)
    return echoes.where(texts.map(has_text).any(axis=1) if len(texts.columns) else [echoes.any()] * len(rows))


def _benchmark_rate(level: str, rows: pd.DataFrame, data_dir: Any) -> Statistics:
    """LPR or WPR. As in the benchmark, it is 1 where no answer counts."""
    if level == "word" and rows["language"].iloc[0] not in confusion.WORD_LEVEL:
        return _mean([np.nan] * len(rows))
    counts, lines_pass, words_pass = np.array(confusion.check(rows, None if level == "word" else [], data_dir), float).T
    table = np.stack([words_pass, lines_pass] if level == "word" else [lines_pass, counts], axis=1)
    return Statistics(table, lambda sums: np.nan_to_num(_ratio(sums), nan=1.0), "lcb|detector:fasttext", table[:, 1])


def _changed(sign: int, rows: pd.DataFrame) -> pd.Series:
    return (rows["change"] == sign).where(rows["change"].notna())


_BAD: dict[str, Any] = {"higher_is_better": False}
_TEXTS = ("answer", "reference")
METRICS = {
    "on_target": _each("On target", "verdict", partial(_is, "ok")),
    "correct": _each("Correct", "gold answer", sense.correct),
    "useful": _each("Useful", "gold answer verdict", sense.useful),
    "lcr": _each("LCR", "detected", lambda rows: rows["detected"] == rows["language"]),
    "lcr_langdetect": Metric("LCR by langdetect", ("answer",), _by_langdetect),
    **{
        name: _each(name.replace("_", " ").capitalize(), "verdict", partial(_is, name), **_BAD) for name in VERDICTS[1:]
    },
    "echo": _each("Echo", "verdict", _echoes, **_BAD),
    "lpr": Metric("LPR", ("answer",), partial(_benchmark_rate, "line"), stratum="source"),
    "wpr": Metric("WPR", ("answer",), partial(_benchmark_rate, "word"), stratum="source"),
    "cut_off": _each("Cut off", "finish", lambda rows: rows["finish"] == "length", **_BAD),
    "length": _each("Length", "answer", lambda r: r["answer"].map(len), rate=False, higher_is_better=None),
    "ceiling": _each("Detector on references", "reference detector", _ceiling, higher_is_better=None),
    "bleu": Metric("BLEU", _TEXTS, partial(_overlap, "bleu"), rate=False),
    "bleu_lc": Metric("BLEU (lower-cased)", _TEXTS, partial(_overlap, "bleu_lc"), rate=False),
    "spbleu": Metric("spBLEU", _TEXTS, partial(_overlap, "spbleu"), rate=False),
    "chrf": Metric("chrF", _TEXTS, partial(_overlap, "chrf"), rate=False),
    "failure": _each(
        "Failure to translate",
        "detected source_language",
        lambda r: failed(r).where(r["source_language"].notna()),
        **_BAD,
    ),
    "reg": _each("REG", "answer", lambda rows: [not split_reasoning(a)[0].strip() for a in rows["answer"]], **_BAD),
    "mer": Metric("MER", ("entities", "entities_missing"), _missing_entities, **_BAD),
    "better": _each("Better", "reference source_language", partial(_changed, 1)),
    "equal": _each("Equal", "reference source_language", partial(_changed, 0), higher_is_better=None),
    "worse": _each("Worse", "reference source_language", partial(_changed, -1), **_BAD),
    "comet": _each("COMET", "comet", lambda rows: 100 * rows["comet"].astype(float), rate=False),
    "judge": Metric("Judge", ("judge",), _grades, rate=False, caveat=_missing_grades),
    "english": _each("On target for English prompts", "verdict", partial(_is, "ok")),
    "crosslingual": _each("On target for cross-lingual prompts", "verdict", partial(_is, "ok")),
    "compute": _each("Compute (× Vanilla)", "compute", lambda rows: rows["compute"], rate=False, **_BAD),
    "acc": _each("Accuracy", "acc", lambda rows: rows["acc"]),
    "acc_norm": _each("Accuracy (by length)", "acc_norm", lambda rows: rows["acc_norm"]),
}
COMPARISONS = ("better", "equal", "worse")  # these need a baseline
SENSE = ("useful", "chrf", "judge", "correct", "comet", "spbleu", "bleu", "bleu_lc")  # in the order that advice trusts


def sign(name: str) -> int:
    """-1 for a metric whose lower values are the better, and else 1."""
    return -1 if name in METRICS and METRICS[name].higher_is_better is False else 1


def sentence_scores(rows: pd.DataFrame) -> pd.Series:
    """Sentence-level chrF, missing where the translation failed or has no reference."""
    chrf = CHRF()
    scores = [chrf.sentence_score(a, [str(r)]).score for a, r in zip(rows["answer"], rows["reference"])]
    return pd.Series(scores, index=rows.index).where(~failed(rows) & _has_reference(rows))
