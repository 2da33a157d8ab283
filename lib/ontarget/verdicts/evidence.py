"""What one word says about its language, wherever it stands.

Evidence is log10 odds against the wanted language: 2 means a hundred times likelier in the rival. A word has a column
of it for each rival: another script, the other Han forms, whatever the detector finds in its sentence, and each listed
language of the wanted script.
"""

import math
from array import array
from functools import lru_cache

import numpy as np

from ontarget import languages
from ontarget.verdicts import lexicon
from ontarget.verdicts.detectors import Detector
from ontarget.verdicts.text import CJK, HAN, LATIN, UNSPACED, runs_of

MOST = 3.0  # the most that frequencies can say
DECISIVE = 7.0  # enough for a word to be a foreign stretch by itself
DOUBT = 0.3  # taken off every word, so that slight leanings never add up
TERM = 2.0  # for a Latin-script word that is no everyday one, in another script: three in a row are no longer terms

# A word's row begins with these traits.
SIZE = 0  # how many words it counts for
HOME = 1  # it is in the wanted script
CAPITAL = 2  # it has a capital letter
KNOWN = 3  # the wanted language has it
EVERYDAY = 4  # it is an everyday word of another language
ENGLISH = 5  # and that language is English
TRAITS = 6

# The columns of its evidence follow, counted from there.
SCRIPT, FORM, SENTENCE = range(3)
LISTS = 3  # the first listed rival

_GREEK = runs_of(r"\p{Greek}")
_LONG_RUNS = runs_of(UNSPACED + r"\p{Tibetan}")
_SYMBOLS = frozenset("sin cos tan log exp sqrt max min lim mod etc vs".split())


class Evidence:
    """Weighs words against one wanted variety, and remembers each word's row."""

    def __init__(self, detector: Detector, wanted: str) -> None:
        self.detector = detector
        self.wanted = wanted
        self.language = wanted.partition("-")[0]
        scripts = languages.scripts(wanted)
        self.script = scripts[0]
        self.is_listed = lexicon.has_list(wanted) and self.script not in ("Hani", "Hang")
        self.usual_rivals = [lexicon.USUAL_RIVAL[script] for script in scripts if script in lexicon.USUAL_RIVAL]
        self.rivals = lexicon.listed_in(self.script) if self.is_listed else self.usual_rivals
        self._home_script = runs_of(languages.script_class(wanted))
        # The wanted language's small list is among those of its script, and is no rival.
        self._wanted_columns = [
            i for i, rival in enumerate(self.rivals) if lexicon.list_name(rival) == lexicon.list_name(wanted)
        ]
        self._cached_row = lru_cache(2**16)(self._row)

    def rows(self, tokens: list[str]) -> np.ndarray:
        """Return a new array, [words, traits + columns of evidence]."""
        rows = bytearray().join(map(self._cached_row, tokens))
        return np.frombuffer(rows, np.float32).reshape(len(tokens), -1)

    def _row(self, token: str) -> bytes:
        word = lexicon.fold(token)
        row = [0.0] * (TRAITS + LISTS + len(self.rivals))
        row[SIZE] = _size(word)
        row[HOME] = bool(self._home_script.match(token))
        if row[SIZE]:
            row[CAPITAL] = token != token.lower()
            if row[HOME]:
                self._weigh_in_home_script(word, row)
            else:
                _weigh_in_other_script(word, row)
        return array("f", row).tobytes()

    def _weigh_in_home_script(self, word: str, row: list[float]) -> None:
        row[TRAITS + SCRIPT] = -MOST
        if CJK.match(word):
            self._weigh_form(word, row)
        elif self.is_listed:
            self._weigh_by_lists(word, row)
        else:
            row[TRAITS + LISTS :] = [self._odds_by_detector(word, rival) for rival in self.rivals]

    def _weigh_form(self, word: str, row: list[float]) -> None:
        sign = lexicon.form_sign(word[0], self.wanted) if HAN.match(word) else -1
        if sign > 0:
            row[TRAITS + FORM] = DECISIVE
        elif sign < 0:
            row[TRAITS + FORM] = -MOST
        row[KNOWN] = self.language != "ja" or sign < 0  # Japanese without kana may be Chinese

    def _weigh_by_lists(self, word: str, row: list[float]) -> None:
        wanted_zipf = lexicon.wanted_list(self.wanted)[word][0]
        zipfs = lexicon.script_lists(self.script)[word]
        row[KNOWN] = wanted_zipf > lexicon.UNLISTED
        if max(zipfs) > wanted_zipf + 1:
            _mark_everyday(row, lexicon.everyday_in(zipfs, self.script))

        lowest = wanted_zipf - MOST
        highest = wanted_zipf + MOST
        level = wanted_zipf + DOUBT
        for i in self._wanted_columns:
            zipfs[i] = lowest
        odds = []
        for zipf in zipfs:  # in this hot loop, min and max would take three times as long
            if zipf < lowest:
                odds.append(lowest - level)
            elif zipf > highest:
                odds.append(highest - level)
            else:
                odds.append(zipf - level)

        if self.script == "Cyrl" and not row[KNOWN]:  # Russian words, unlike English ones, are seldom names or terms
            russian = self.rivals.index("ru")
            if zipfs[russian] >= lexicon.EVERYDAY:
                odds[russian] = DECISIVE
            elif lexicon.is_spelt_as("ru", word, rather_than=self.wanted):
                odds[russian] = MOST - DOUBT
        row[TRAITS + LISTS :] = odds

    def _odds_by_detector(self, word: str, rival: str) -> float:
        """Weigh a word of a language without a list. It is foreign if the rival lists it and the detector agrees."""
        script = languages.scripts(rival)[0]
        rival_zipf = lexicon.script_lists(script)[word][lexicon.listed_in(script).index(rival)]
        if rival_zipf == lexicon.UNLISTED:
            return -MOST / 2
        odds = detector_odds(self.detector.guesses(word), rival, self.language)
        return min(max(odds, -MOST), rival_zipf - lexicon.UNLISTED, MOST) - DOUBT


against = lru_cache(8)(Evidence)


def detector_odds(guesses: dict[str, float], rival: str, wanted: str) -> float:
    return math.log10((guesses.get(rival, 0.0) + 1e-3) / (guesses.get(wanted, 0.0) + 1e-3))


def _weigh_in_other_script(word: str, row: list[float]) -> None:
    if LATIN.match(word):
        _mark_everyday(row, _everyday_in_latin_script(word))
        row[TRAITS + SCRIPT] = DECISIVE if row[EVERYDAY] and len(word) > 3 else TERM
    else:
        row[EVERYDAY] = True
        row[TRAITS + SCRIPT] = DECISIVE if len(word) > 1 else DECISIVE / 2  # a lone character may be mentioned


def _mark_everyday(row: list[float], language: str | None) -> None:
    row[EVERYDAY] = language is not None
    row[ENGLISH] = language == "en"


@lru_cache(2**16)
def _everyday_in_latin_script(word: str) -> str | None:
    return lexicon.everyday_in(lexicon.script_lists("Latn")[word], "Latn")


def _size(word: str) -> float:
    """Return roughly how many words of language a token holds. Lone Latin and Greek letters are symbols, with none."""
    if word.isascii():
        return float(len(word) > 1 and word not in _SYMBOLS)
    if CJK.match(word):
        return len(word) / 2
    if _LONG_RUNS.match(word):
        return len(word) / 5
    return float(len(word) > 1 or not _GREEK.match(word))
