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
from ontarget.verdicts import forms, lexicon
from ontarget.verdicts.characters import DENSE, HAN, LATIN, UNSPACED, runs_of
from ontarget.verdicts.detectors import Detector

MOST = 3.0  # the most that frequencies can say
DECISIVE = 7.0  # enough for a word to be a foreign stretch by itself
DOUBT = 0.3  # taken off every word, so that slight leanings never add up
TERM = 2.0  # a Latin-script word that is no everyday one, in another script: three in a row are no longer terms

# A word's row: its size in words, five flags, and then its evidence.
SIZE, HOME, CAPITAL, KNOWN, ORDINARY, ENGLISH = range(6)
FLAGS = 6
SCRIPT, FORM, SENTENCE = range(3)
LISTS = 3  # the column of the first listed rival

_GREEK, _LONG_RUNS = runs_of(r"\p{Greek}"), runs_of(UNSPACED + r"\p{Tibetan}")
_SYMBOLS = frozenset("sin cos tan log exp sqrt max min lim mod etc vs".split())


class Witness:
    """The evidence of words against one wanted variety, remembered word by word."""

    def __init__(self, detector: Detector, wanted: str) -> None:
        self.detector, self.wanted, self.language = detector, wanted, wanted.partition("-")[0]
        scripts = languages.scripts(wanted)
        self.script, self._home = scripts[0], runs_of(languages.script_class(wanted))
        self.is_listed = lexicon.has_list(wanted) and self.script not in ("Hani", "Hang")
        self.usual = [lexicon.USUAL[script] for script in scripts if script in lexicon.USUAL]
        self.rivals = lexicon.written_in(self.script) if self.is_listed else self.usual
        # A language's own common list is among its script's, and is no rival.
        self._itself = next((i for i, rival in enumerate(self.rivals) if lexicon.same_list(rival, wanted)), None)
        self._row = lru_cache(2**16)(self._weigh)

    def rows(self, tokens: list[str]) -> np.ndarray:
        """[words, flags + columns]"""
        return np.frombuffer(bytearray().join(map(self._row, tokens)), np.float32).reshape(len(tokens), -1)

    def _weigh(self, token: str) -> bytes:
        word, is_home = lexicon.fold(token), bool(self._home.match(token))
        row = [_size(word), is_home, token != token.lower(), False, False, False, 0.0, 0.0, 0.0]
        against = [0.0] * len(self.rivals)
        if not row[SIZE]:
            row[CAPITAL] = False
        elif is_home:
            against = self._weigh_home(word, row)
        else:
            self._weigh_foreign(word, row)
        return array("f", row + against).tobytes()

    def _weigh_home(self, word: str, row: list) -> list[float]:
        row[FLAGS + SCRIPT] = -MOST
        if DENSE.match(word):
            side = forms.side(word[0], self.wanted) if HAN.match(word) else -1
            row[FLAGS + FORM] = DECISIVE if side > 0 else side * MOST
            row[KNOWN] = self.language != "ja" or side < 0  # Japanese without kana may be Chinese
            return [0.0] * len(self.rivals)
        if not self.is_listed:
            return [self._by_detector(word, rival) for rival in self.rivals]
        home, found = lexicon.own(self.wanted)[word][0], lexicon.of_script(self.script)[word]
        row[KNOWN] = home > lexicon.UNLISTED
        if max(found) > home + 1:
            ordinary = lexicon.ordinary_in(found, self.script)
            row[ORDINARY], row[ENGLISH] = bool(ordinary), ordinary == "en"
        if self._itself is not None:
            found[self._itself] = home - MOST
        lowest, highest, level = home - MOST, home + MOST, home + DOUBT
        against = [(lowest if zipf < lowest else highest if zipf > highest else zipf) - level for zipf in found]
        if self.script == "Cyrl" and not row[KNOWN]:  # Russian words, unlike English ones, are seldom names or terms
            russian = self.rivals.index("ru")
            if found[russian] >= lexicon.EVERYDAY:
                against[russian] = DECISIVE
            elif lexicon.is_spelt_as("ru", word, rather_than=self.wanted):
                against[russian] = MOST - DOUBT
        return against

    def _by_detector(self, word: str, rival: str) -> float:
        """Without a list of its own, a word is foreign if the rival lists it and the detector agrees."""
        script = languages.scripts(rival)[0]
        listed = lexicon.of_script(script)[word][lexicon.written_in(script).index(rival)] - lexicon.UNLISTED
        if not listed:
            return -MOST / 2
        return min(max(odds(self.detector.guesses(word), rival, self.language), -MOST), listed, MOST) - DOUBT

    def _weigh_foreign(self, word: str, row: list) -> None:
        if LATIN.match(word):
            ordinary = _ordinary_in_latin(word)
            row[ORDINARY], row[ENGLISH] = bool(ordinary), ordinary == "en"
            row[FLAGS + SCRIPT] = DECISIVE if ordinary and len(word) > 3 else TERM
        else:
            row[ORDINARY] = True
            row[FLAGS + SCRIPT] = DECISIVE if len(word) > 1 else DECISIVE / 2  # a lone character may be mentioned


@lru_cache(2**16)
def _ordinary_in_latin(word: str) -> str | None:
    return lexicon.ordinary_in(lexicon.of_script("Latn")[word], "Latn")


def odds(guesses: dict[str, float], rival: str, wanted: str) -> float:
    return math.log10((guesses.get(rival, 0.0) + 1e-3) / (guesses.get(wanted, 0.0) + 1e-3))


def _size(word: str) -> float:
    """Roughly how many words of language a token holds. Lone Latin and Greek letters are symbols."""
    if word.isascii():
        return float(len(word) > 1 and word not in _SYMBOLS)
    if DENSE.match(word):
        return len(word) / 2
    if _LONG_RUNS.match(word):
        return len(word) / 5
    return float(len(word) > 1 or not _GREEK.match(word))


witness = lru_cache(8)(Witness)
