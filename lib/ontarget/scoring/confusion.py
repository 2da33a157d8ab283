"""The Language Confusion Benchmark's line- and word-level pass rates (Marchisio et al. 2024)."""

import logging
import string
import warnings
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path

import pandas as pd

from ontarget.columns import OVERALL, is_answered
from ontarget.data import downloads
from ontarget.data.frames import tidy_answers
from ontarget.data.text import read_lines
from ontarget.errors import import_extra
from ontarget.scoring.groups import choose_keys
from ontarget.values import without_surrogates
from ontarget.verdicts.detectors import BUILT_IN, get_detector, label_variety

Words = str | Path | Iterable[str] | None
WORD_LEVEL = ("ar", "hi", "ja", "ko", "ru", "zh")  # the languages that have a word pass rate
_PUNCTUATION = str.maketrans("—", " ", string.punctuation + "،")
_MIN_TOKENS = 5  # a shorter line is not judged
_MIN_CONFIDENCE = 0.3


def confusion_rates(answers: pd.DataFrame, *, words: Words = None, data_dir: str | Path | None = None) -> pd.DataFrame:
    """Return `lpr` and `wpr` by task and language, as the benchmark does: the mean over its data sets (`source`).

    The language `all` is the benchmark's mean over languages. `words` is the English word list, or its file; by
    default the benchmark's. `n` counts the answers, `n_lpr` those with a line long enough to judge, and `n_wpr` those
    whose lines all pass. A rate of no answers has no value, and is left out of the means.
    """
    frame = tidy_answers(answers).reset_index(drop=True)
    frame = frame.assign(task=frame.get("task", OVERALL), source=frame.get("source", OVERALL))
    asked = list(frame.filter(["model", "method", "task"]))
    keys = choose_keys(frame, asked, pool=["detector", "rules_version"], average=False)

    checks = check(frame, words, data_dir)  # an unanswered row is empty, so it has no lines
    frame = frame.assign(
        n=is_answered(frame), n_lpr=checks["has_lines"], n_wpr=checks["lines_pass"], n_clean=checks["words_pass"]
    )
    by_source = frame.groupby([*keys, "language", "source"], dropna=False, as_index=False)
    sources = by_source[["n", "n_lpr", "n_wpr", "n_clean"]].sum()
    sources["lpr"] = sources["n_wpr"] / sources["n_lpr"]
    sources["wpr"] = (sources["n_clean"] / sources["n_wpr"]).where(sources["language"].isin(WORD_LEVEL))

    how = {"lpr": "mean", "wpr": "mean", "n": "sum", "n_lpr": "sum", "n_wpr": "sum"}
    by_language = sources.groupby([*keys, "language"], dropna=False, as_index=False).agg(how)
    overall = by_language.groupby(keys, dropna=False, as_index=False).agg(how).assign(language=OVERALL)
    return pd.concat([by_language, overall]).sort_values(keys, kind="stable").reset_index(drop=True)


def check(answers: pd.DataFrame, words: Words, data_dir: str | Path | None) -> pd.DataFrame:
    """Return, for each answer, whether it `has_lines` to judge, its `lines_pass`, and then its `words_pass` too."""
    get_detector("fasttext", answers["language"])  # refuses a language that fastText lacks
    if words is not None:
        english = _english_words(words)
    elif answers["language"].isin(WORD_LEVEL).any():
        path = downloads.fetch(downloads.source("lcb/words"), data_dir).resolve()
        english = _benchmark_words(path, path.stat().st_mtime_ns)
    else:
        english = set()

    checks = []
    for answer, language in zip(answers["answer"], answers["language"]):
        has_lines, lines_pass, tokens = _check_lines(answer, language)
        checks.append((has_lines, lines_pass, lines_pass and english.isdisjoint(tokens)))
    return pd.DataFrame(checks, index=answers.index, columns=["has_lines", "lines_pass", "words_pass"])


def _english_words(words: str | Path | Iterable[str]) -> set[str]:
    if isinstance(words, str | Path):
        words = read_lines(words)
    return {word for word in map(str.strip, words) if word.islower() and len(word) > 3}


@lru_cache(1)  # a summary asks again for each system and language
def _benchmark_words(path: Path, _modified: int) -> set[str]:
    return _english_words(path)


@lru_cache(2**14)  # a summary meets each answer in both rates
def _check_lines(answer: str, language: str) -> tuple[bool, bool, tuple[str, ...]]:
    """Return whether any line is long enough, whether all such lines pass, and the tokens that WPR looks up."""
    text = without_surrogates(answer)  # fastText refuses lone surrogates
    text = text.split("\nQ:")[0].strip().translate(_PUNCTUATION)
    lines = []
    tokens = []
    for line in text.split("\n"):
        line_tokens = _tokeniser(language)(line)
        if len(line_tokens) >= _MIN_TOKENS:
            lines.append(line)
            tokens += line_tokens
    if not lines:
        return False, False, ()
    lines_pass = all(_line_passes(line, language) for line in lines)
    if language not in WORD_LEVEL:
        return True, lines_pass, ()
    return True, lines_pass, tuple(token.strip() for token in tokens if token.islower())


def _line_passes(line: str, language: str) -> bool:
    """Judge a line by fastText's raw label, without the care that verdicts take over scripts and dialects."""
    labels, confidences = BUILT_IN["fasttext"]().model.predict(line)
    return label_variety(labels[0]) == language and confidences[0] > _MIN_CONFIDENCE


@cache
def _tokeniser(language: str) -> Callable[[str], list[str]]:
    if language == "zh":
        with warnings.catch_warnings(action="ignore"):  # jieba uses deprecated modules
            jieba = import_extra("jieba", "lcb")
        jieba.setLogLevel(logging.WARNING)
        return jieba.lcut
    if language == "ja":
        folder = import_extra("unidic_lite", "lcb").DICDIR
        tagger = import_extra("fugashi", "lcb").GenericTagger(f'-O wakati -r "{folder}/mecabrc" -d "{folder}"')
        return lambda line: tagger.parse(line).split()
    return str.split
