"""What one word says about its language, wherever it stands.

Evidence is log10 odds against the wanted language: 2 means a hundred times likelier in the rival. A word has a column
of it for each rival: another script, the other Han forms, whatever the detector finds in its sentence, and each listed
language of the wanted script.
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from ontarget import languages
from ontarget.verdicts import lexicon
from ontarget.verdicts.detectors import Detector
from ontarget.verdicts.text import ACRONYM, CJK, HAN, LATIN, UNSPACED, runs_of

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

# For a first glance at a text, each word also has a one-letter sign. One with a capital may offend all by itself.
#   w  a word of the wanted language          s  one that a rival shares    n  a name or symbol    u  an unknown word
#   e  an everyday English word, lower-case   f  another word that speaks for a rival

_REMEMBERED = 2**17  # words
_GREEK = runs_of(r"\p{Greek}")
_LONG_RUNS = runs_of(UNSPACED + r"\p{Tibetan}")
_SYMBOLS = frozenset("sin cos tan log exp sqrt max min lim mod etc vs".split())


class Evidence:
    """Weighs words against one wanted variety, and remembers them. Many new words at once cost far less each."""

    def __init__(self, detector: Detector, wanted: str) -> None:
        self.detector = detector
        self.wanted = wanted
        self.language = wanted.partition("-")[0]
        scripts = languages.scripts(wanted)
        self.script = scripts[0]
        self.is_cjk = self.script in ("Hani", "Hang")
        self.is_listed = lexicon.has_list(wanted) and not self.is_cjk
        self.usual_rivals = [lexicon.USUAL_RIVAL[script] for script in scripts if script in lexicon.USUAL_RIVAL]
        self.rivals = lexicon.listed_in(self.script) if self.is_listed else self.usual_rivals
        self._home_script = runs_of(languages.script_class(wanted))
        # The wanted language's small list is among those of its script, and is no rival.
        self._wanted_columns = [
            i for i, rival in enumerate(self.rivals) if lexicon.list_name(rival) == lexicon.list_name(wanted)
        ]
        self._rows: dict[str, bytes] = {}
        self._signs: dict[str, str] = {}

    def rows(self, tokens: list[str]) -> np.ndarray:
        """Return a new array, [words, traits + columns of evidence]."""
        self.learn(tokens)
        rows = bytearray().join(map(self._rows.__getitem__, tokens))
        return np.frombuffer(rows, np.float32).reshape(len(tokens), -1)

    def signs(self, tokens: list[str]) -> str:
        """Return a letter for each word."""
        try:
            return "".join(map(self._signs.__getitem__, tokens))
        except KeyError:
            self.learn(tokens)
            return self.signs(tokens)

    def learn(self, tokens: Iterable[str]) -> None:
        """Weigh those of the words that are new."""
        if len(self._rows) > _REMEMBERED:
            self._rows.clear()
            self._signs.clear()
        new_tokens = list(set(tokens).difference(self._rows))
        if not new_tokens:
            return
        rows = self._weigh(new_tokens)
        self._rows.update(zip(new_tokens, rows.view(f"V{rows[0].nbytes}")[:, 0].tolist()))
        self._signs.update(zip(new_tokens, self._sign(new_tokens, rows).tolist()))

    def _weigh(self, tokens: list[str]) -> np.ndarray:
        words = np.array(lexicon.fold_all(tokens), object)
        rows = np.zeros((len(tokens), TRAITS + LISTS + len(self.rivals)), np.float32)
        rows[:, SIZE] = list(map(_size, words))
        rows[:, HOME] = _mark(self._home_script.match, tokens)
        is_word = rows[:, SIZE] > 0
        rows[:, CAPITAL] = is_word & np.array([token != token.lower() for token in tokens])

        is_home = is_word & (rows[:, HOME] > 0)
        rows[is_home, TRAITS + SCRIPT] = -MOST
        weigh_home = self._weigh_by_lists if self.is_listed else self._weigh_without_list
        for chosen, weigh in [(is_home, weigh_home), (is_word & ~is_home, _weigh_in_other_script)]:
            if chosen.any():
                rows[chosen] = weigh(words[chosen].tolist(), rows[chosen])
        return rows

    def _weigh_by_lists(self, words: list[str], rows: np.ndarray) -> np.ndarray:
        wanted_zipfs = _whole_or_part(lexicon.wanted_zipfs, words, self.wanted)
        zipfs = _whole_or_part(lexicon.script_zipfs, words, self.script)
        rows[:, KNOWN] = wanted_zipfs > lexicon.UNLISTED
        is_commoner_elsewhere = zipfs.max(axis=1) > wanted_zipfs + 1
        is_everyday, is_english = lexicon.find_everyday(zipfs, self.script)
        rows[:, EVERYDAY] = is_everyday & is_commoner_elsewhere
        rows[:, ENGLISH] = is_english & is_commoner_elsewhere

        odds = (zipfs - wanted_zipfs[:, None]).clip(-MOST, MOST) - DOUBT
        odds[:, self._wanted_columns] = -MOST - DOUBT
        if self.script == "Cyrl" and self.language != "ru":  # Russian words are seldom names or terms
            russian = self.rivals.index("ru")
            for i in np.flatnonzero(rows[:, KNOWN] == 0).tolist():
                if zipfs[i, russian] >= lexicon.EVERYDAY:
                    odds[i, russian] = DECISIVE
                elif lexicon.is_spelt_as("ru", words[i], rather_than=self.wanted):
                    odds[i, russian] = MOST - DOUBT
        rows[:, TRAITS + LISTS :] = odds
        return rows

    def _weigh_without_list(self, words: list[str], rows: np.ndarray) -> np.ndarray:
        """Weigh Han characters by their form. Another word is foreign if a rival lists it and the detector agrees."""
        if self.is_cjk:
            signs = np.array([lexicon.form_sign(word[0], self.wanted) if HAN.match(word) else -1 for word in words])
            rows[:, TRAITS + FORM] = np.select([signs > 0, signs < 0], [DECISIVE, -MOST])
            rows[:, KNOWN] = (signs < 0) | (self.language != "ja")  # Japanese without kana may be Chinese
        for column, rival in enumerate(self.rivals, TRAITS + LISTS):
            script = languages.scripts(rival)[0]
            zipfs = _whole_or_part(lexicon.script_zipfs, words, script)[:, lexicon.listed_in(script).index(rival)]
            rows[:, column] = -MOST / 2
            for i in np.flatnonzero(zipfs > lexicon.UNLISTED).tolist():
                odds = detector_odds(self.detector.guesses(words[i]), rival, self.language)
                rows[i, column] = min(max(odds, -MOST), zipfs[i] - lexicon.UNLISTED, MOST) - DOUBT
        return rows

    def _sign(self, tokens: list[str], rows: np.ndarray) -> np.ndarray:
        is_word, is_home, is_capital, is_known, is_everyday, is_english = (rows[:, :TRAITS] > 0).T
        highest_odds = rows[:, TRAITS:].max(axis=1)
        is_shared = rows[:, TRAITS + LISTS :].max(axis=1, initial=-MOST) > -1
        is_acronym = _mark(ACRONYM.fullmatch, tokens)
        may_be_heading = is_english & is_capital & ~is_acronym
        is_slip = is_word & ~is_capital & ((is_everyday & ~is_known) | (highest_odds >= DECISIVE))
        is_slip |= is_word & ~is_home & np.array([not token[0].isupper() for token in tokens])
        signs = {  # the first that applies
            "E": is_slip & is_english & ~is_capital,
            "F": is_slip | may_be_heading | ((highest_odds >= DECISIVE) & ~is_acronym),
            "e": is_english & ~is_capital,
            "f": is_everyday & (highest_odds > 1),
            "s": is_known & is_shared,
            "w": is_known | (is_home & self.is_cjk),
            "n": is_capital | ~is_word,
        }
        return np.select(list(signs.values()), list(signs), "u")


against = lru_cache(8)(Evidence)


def detector_odds(guesses: dict[str, float], rival: str, wanted: str) -> float:
    return math.log10((guesses.get(rival, 0.0) + 1e-3) / (guesses.get(wanted, 0.0) + 1e-3))


def _weigh_in_other_script(words: list[str], rows: np.ndarray) -> np.ndarray:
    lengths = np.array(list(map(len, words)))
    is_latin = _mark(LATIN.match, words)
    is_everyday, is_english = lexicon.find_everyday(_whole_or_part(lexicon.script_zipfs, words, "Latn"), "Latn")
    rows[:, EVERYDAY] = is_everyday | ~is_latin
    rows[:, ENGLISH] = is_english & is_latin
    latin_odds = np.where(is_everyday & (lengths > 3), DECISIVE, TERM)
    other_odds = np.where(lengths > 1, DECISIVE, DECISIVE / 2)  # a lone character may be mentioned
    rows[:, TRAITS + SCRIPT] = np.where(is_latin, latin_odds, other_odds)
    return rows


def _whole_or_part(look_up: Callable[[list[str], str], np.ndarray], words: list[str], lists: str) -> np.ndarray:
    """Look the words up, or else their longest parts. The lists hold `don't` whole, but `l'eau` in two."""
    zipfs = look_up(words, lists)
    split = [i for i, word in enumerate(words) if "'" in word]
    if split:
        part_zipfs = look_up([max(words[i].split("'"), key=len) for i in split], lists)
        zipfs[split] = np.where(zipfs[split] > lexicon.UNLISTED, zipfs[split], part_zipfs)
    return zipfs


def _mark(matches: Callable[[str], object], words: list[str]) -> np.ndarray:
    return np.fromiter(map(bool, map(matches, words)), bool, len(words))


def _size(word: str) -> float:
    """Return roughly how many words of language a token holds. Lone Latin and Greek letters are symbols, with none."""
    if word.isascii():
        return float(len(word) > 1 and word not in _SYMBOLS)
    if CJK.match(word):
        return len(word) / 2
    if _LONG_RUNS.match(word):
        return len(word) / 5
    return float(len(word) > 1 or not _GREEK.match(word))
