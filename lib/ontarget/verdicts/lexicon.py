"""How common a word is in each language that wordfreq lists, as log10 of its uses in a billion words (Zipf)."""

import gzip
import statistics
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache
from itertools import chain, islice

import msgpack
import numpy as np
import wordfreq

from ontarget import languages
from ontarget.verdicts.characters import runs_of

UNLISTED = 2.0  # what a word is taken to have in a list that lacks it
USUAL = {"Latn": "en", "Cyrl": "ru"}  # in each script, the language that the others drift into
_NAMES = {"no": "nb", "hr": "sh", "bs-Latn": "sh", "sr-Latn": "sh"}  # ours -> wordfreq's
LISTED = sorted(set(wordfreq.available_languages("small")) - {"nb", "sh"} | {"no", "hr"})
EVERYDAY, _EVERYDAY_ENGLISH = 4.5, 3.3
_LOANWORD = 1.4  # a loanword or name is within this of its best language in most others
_VOWEL_MARKS = runs_of(r"[\p{Mn}\u0640]&&[\p{scx=Arab}\p{scx=Hebr}]--[\u0300-\u036f]")
_FOLDS = str.maketrans("’ʼşţ", "''șț", "\u00ad\u0307")


def fold(word: str) -> str:
    """A word as the lists spell it."""
    if word.isascii():
        return word.lower()
    return _VOWEL_MARKS.sub("", unicodedata.normalize("NFKC", word).casefold().translate(_FOLDS))


def has_list(language: str) -> bool:
    return language in LISTED or language in _NAMES


def same_list(first: str, second: str) -> bool:
    return _NAMES.get(first, first) == _NAMES.get(second, second)


def bands(language: str, size: str = "small") -> list[list[str]]:
    """The words of each hundredth of a Zipf, from 9 down. A small list has those used at least once in a million."""
    with gzip.open(wordfreq.available_languages(size)[_NAMES.get(language, language)]) as file:
        stream = msgpack.Unpacker(file)  # wordfreq's own reader would go on through the rarest words, which are most
        stream.read_array_header()
        _, *found = islice(stream, 1 + round(100 * (9 - UNLISTED)))
    return [" ".join(band).replace("ş", "ș").split() for band in found] if language == "tr" else found


def words(language: str, size: str = "small") -> list[str]:
    """The commonest come first."""
    return list(chain.from_iterable(bands(language, size)))


def _hashes(words: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(hash, words), np.int64)


class Lists:
    """Some languages' lists side by side. Words are kept as hashes, which take far less memory than dictionaries."""

    def __init__(self, names: list[str], size: str = "small") -> None:
        hashes, zipfs = [], []
        for name in names:
            found = bands(name, size)
            hashes.append(_hashes(chain.from_iterable(found)))
            zipfs.append(np.repeat(9 - np.arange(len(found)) / 100, list(map(len, found))))
        self._hashes, rows = np.unique(np.concatenate(hashes), return_inverse=True)
        self._keys = self._hashes.data  # the same as plain numbers, which are quicker one at a time
        self.zipfs = np.full((len(self._hashes) + 1, len(names)), UNLISTED, np.float32)  # the last row is for no word
        self.zipfs[rows, np.repeat(range(len(names)), list(map(len, hashes)))] = np.concatenate(zipfs)

    def rows(self, words: Iterable[str]) -> np.ndarray:
        hashes = _hashes(words)
        rows = self._hashes.searchsorted(hashes)
        return np.where(self._hashes.take(rows, mode="clip") == hashes, rows, -1)

    def __getitem__(self, word: str) -> list[float]:
        """A word's Zipf in each language. The lists hold `don't` whole, but `l'eau` in two parts."""
        row = bisect_left(self._keys, key := hash(word))
        found = self.zipfs[row if row < len(self._keys) and self._keys[row] == key else -1].tolist()
        if "'" in word:
            part = self[max(word.split("'"), key=len)]
            return [whole if whole > UNLISTED else other for whole, other in zip(found, part)]
        return found


@cache
def written_in(script: str) -> list[str]:
    return [language for language in LISTED if script in languages.scripts(language)]


@cache
def of_script(script: str) -> Lists:
    """The small lists of the languages `written_in` a script."""
    return Lists(written_in(script))


def fits(words: list[str], names: list[str]) -> dict[str, float]:
    """For each of these listed languages, the sum of the words' Zipfs."""
    sums: dict[str, float] = {}
    for script in dict.fromkeys(languages.scripts(name)[0] for name in names):
        lists = of_script(script)
        sums.update(zip(written_in(script), lists.zipfs[lists.rows(words)].sum(axis=0).tolist()))
    return {name: sums[name] for name in names}


@cache
def own(language: str) -> Lists:
    """A wanted language's longest list, less what its sources took in from English or Russian."""
    has_large = _NAMES.get(language, language) in wordfreq.available_languages("large")
    ours = Lists([language], "large" if has_large else "small")
    script = languages.scripts(language)[0]
    if (usual := USUAL.get(script, language)) == language:
        return ours
    shared, lists = words(usual), of_script(script)
    rows, theirs = ours.rows(shared), lists.zipfs[lists.rows(shared), written_in(script).index(usual)]
    # Some of the other's commonest words are this language's too. The rest show how much has leaked in.
    leak = statistics.quantiles((ours.zipfs[rows, 0] - theirs)[:100].tolist())[0]
    left = 10 ** ours.zipfs[rows, 0] - 3 * 10 ** (theirs + leak)
    ours.zipfs[rows, 0] = np.log10(left.clip(min=1)).clip(min=UNLISTED)
    return ours


def is_spelt_as(rival: str, word: str, *, rather_than: str) -> bool:
    """Whether a word fits only the rival's alphabet, as one with ы does among Ukrainian words."""
    return not _alphabet(rather_than).issuperset(word) and _alphabet(rival).issuperset(word)


@cache
def _alphabet(language: str) -> set[str]:
    listed, ours = words(language), own(language)
    commonest = np.argsort(-ours.zipfs[ours.rows(listed), 0], kind="stable")[:2000]
    return set("".join(listed[i] for i in commonest))


def ordinary_in(found: list[float], script: str) -> str | None:
    """The language that a word with these Zipfs is an everyday word of: none for `numpy` or `einstein`."""
    listed, best = written_in(script), max(found)
    least = statistics.median_low(found) + _LOANWORD
    if "en" in listed and found[listed.index("en")] >= max(_EVERYDAY_ENGLISH, least):
        return "en"
    return listed[found.index(best)] if best >= max(EVERYDAY, least) else None
