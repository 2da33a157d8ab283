"""The Language Confusion Benchmark's line- and word-level pass rates (Marchisio et al. 2024)."""

import logging
import string
import warnings
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path

import pandas as pd

from ontarget.data import downloads
from ontarget.data.downloads import source
from ontarget.data.frames import tidy_answers
from ontarget.data.text import read_lines
from ontarget.errors import import_extra
from ontarget.verdicts.detectors import BUILT_IN, get_detector, label_variety

WORD_LEVEL = ("ar", "hi", "ja", "ko", "ru", "zh")
Words = str | Path | Iterable[str] | None
_PUNCTUATION = str.maketrans("—", " ", string.punctuation + "،")


def confusion_rates(answers: pd.DataFrame, *, words: Words = None, data_dir: str | Path | None = None) -> pd.DataFrame:
    """`lpr` and `wpr` for each task and language, and for `all`: means over data sets (`source`), then languages.

    `words` is the English word list, or its file; by default the benchmark's. As in the benchmark, an empty denominator
    gives 1, so read the counts: `n` answers, `n_lpr` with a line long enough to judge, `n_wpr` whose lines all pass.
    """
    frame = tidy_answers(answers)
    checks = check(frame, words, data_dir)
    frame = frame.assign(task=frame.get("task", "all"), source=frame.get("source", "all"), n=1)
    frame[["n_lpr", "n_wpr", "clean"]] = checks
    keys, counts = [column for column in ("model", "method") if column in frame] + ["task"], ["n", "n_lpr", "n_wpr"]
    sets = frame.groupby([*keys, "language", "source"], dropna=False, as_index=False)[[*counts, "clean"]].sum()
    sets["lpr"] = (sets["n_wpr"] / sets["n_lpr"]).fillna(1.0)
    sets["wpr"] = (sets["clean"] / sets["n_wpr"]).fillna(1.0).where(sets["language"].isin(WORD_LEVEL))
    how = {"lpr": "mean", "wpr": "mean"} | dict.fromkeys(counts, "sum")
    languages = sets.groupby([*keys, "language"], dropna=False, as_index=False).agg(how)
    overall = languages.groupby(keys, dropna=False, as_index=False).agg(how).assign(language="all")
    return pd.concat([languages, overall]).sort_values(keys, kind="stable").reset_index(drop=True)


def check(answers: pd.DataFrame, words: Words, data_dir: str | Path | None) -> list[tuple[int, int, int]]:
    """For each answer: whether it counts, whether its lines all pass, and whether it then has no English word."""
    get_detector("fasttext", answers["language"])
    if words is None and answers["language"].isin(WORD_LEVEL).any():
        path = downloads.fetch(source("lcb/words"), data_dir).resolve()
        english = _benchmark_english(path, path.stat().st_mtime_ns)
    else:
        english = _english([] if words is None else words)
    lines = map(_lines, answers["answer"], answers["language"])
    return [(int(counts), int(passes), int(passes and english.isdisjoint(tokens))) for counts, passes, tokens in lines]


def _english(words: str | Path | Iterable[str]) -> set[str]:
    listed = read_lines(words) if isinstance(words, str | Path) else words
    return {word for word in map(str.strip, listed) if word.islower() and len(word) > 3}


@lru_cache(1)  # a summary asks again for each system, language and data set
def _benchmark_english(path: Path, _changed: int) -> set[str]:
    return _english(path)


@lru_cache(2**14)  # a summary meets each answer again in its average, and in the other rate
def _lines(answer: str, language: str) -> tuple[bool, bool, tuple[str, ...]]:
    """Whether any line is long enough, whether all such lines pass, and their lower-case tokens if WPR needs them."""
    text = answer.encode(errors="replace").decode().split("\nQ:")[0].strip().translate(_PUNCTUATION)
    lines = [(line, tokens) for line in text.split("\n") if len(tokens := _tokeniser(language)(line)) >= 5]
    passes = bool(lines) and all(_passes(line, language) for line, _ in lines)
    tokens = [token.strip() for _, tokens in lines for token in tokens] if language in WORD_LEVEL else []
    return bool(lines), passes, tuple(filter(str.islower, tokens))


def _passes(line: str, language: str) -> bool:
    """By fastText's raw label, without the care that verdicts take over scripts and dialects."""
    labels, scores = BUILT_IN["fasttext"]().model.predict(line)
    return label_variety(labels[0]) == language and scores[0] > 0.3


@cache
def _tokeniser(language: str) -> Callable[[str], list[str]]:
    if language == "zh":
        with warnings.catch_warnings(action="ignore"):
            jieba = import_extra("jieba", "lcb")
        jieba.setLogLevel(logging.WARNING)
        return jieba.lcut
    if language == "ja":
        folder = import_extra("unidic_lite", "lcb").DICDIR
        tagger = import_extra("fugashi", "lcb").GenericTagger(f'-O wakati -r "{folder}/mecabrc" -d "{folder}"')
        return lambda line: tagger.parse(line).split()
    return str.split
