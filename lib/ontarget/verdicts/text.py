"""Characters, and the words and sentences that they make."""

import re
from functools import cache, cached_property, lru_cache
from itertools import accumulate

import numpy as np
import regex

Span = tuple[int, int]

# Characters. The standard `re` lacks Unicode's properties, but scans several times faster than `regex`.

_BASIC_PLANE = "".join(map(chr, range(0x10000)))


@cache
def ranges(properties: str) -> str:
    """Return the inside of an `re` class for the inside of a `regex` class, within the Basic Multilingual Plane."""
    runs = regex.findall(f"[{properties}]+", _BASIC_PLANE, regex.V1)
    return "".join(f"{re.escape(run[0])}-{re.escape(run[-1])}" for run in runs)


@cache
def runs_of(properties: str) -> re.Pattern[str]:
    """Return a pattern for runs of the characters that have these Unicode properties."""
    return re.compile(f"[{ranges(properties) or ' '}]+")


def count_characters(runs: re.Pattern[str], text: str) -> int:
    return len("".join(runs.findall(text)))


_KANA = r"\p{Hiragana}\p{Katakana}"
_HAN = r"\p{Han}"
UNSPACED = rf"{_HAN}{_KANA}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}"  # scripts without spaces between words
LETTERS = runs_of(r"\p{L}")
LATIN = runs_of(r"\p{Latin}")
NOT_LATIN = runs_of(r"\p{L}--[\p{Latin}\p{Common}]")
HAN = runs_of(_HAN)
KANA = runs_of(_KANA)
HANGUL = runs_of(r"\p{Hangul}")
ACRONYM = re.compile("[A-Z]{2,4}")
CJK = runs_of(rf"{_HAN}{_KANA}\p{{Hangul}}")


# Units: a rough count of words, for lengths and for repeats.

UNIT = re.compile("[{}]+|[{}]".format(ranges(rf"[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]"), ranges(UNSPACED)))


def units(text: str) -> list[str]:
    """Return the words and numbers, or the characters in scripts without spaces, in lower case."""
    return UNIT.findall(text.casefold())


# Words: what the evidence is about. A word has one script, and each Han character is a word.

# What parts two words: nothing; a hyphen, slash or digit; a space; punctuation; the end of a sentence, line or label.
GLUED, JOINED, SPACE, CLAUSE, SENTENCE = range(5)

_SENTENCE_END = re.compile(r"""[\n。！？।؟۔።։།။។:：|]|[.!?…]["'”»)*]*\s""")
_JOINER = re.compile(r"[-‐‑/\d_.'’&+]+| ?\d+")
_BULLET = re.compile(r"[ \t#>*]{0,20}?(?:[-–•|]|\d+[.)、]|(?<!\*)\*\s)")


def _word_pattern() -> re.Pattern[str]:
    scripts = [rf"\p{{{name}}}" for name in ("Latin", "Cyrillic", "Arabic", "Devanagari", "Hangul", "Greek", "Hebrew")]
    other_scripts = rf"\p{{L}}--[{''.join(scripts)}{_KANA}{_HAN}\p{{Common}}]"
    marks = r"\p{M}\u00ad\u200c\u200d[\p{Lm}&&\p{Common}]"
    patterns = []
    for script in [*scripts, _KANA, other_scripts]:
        letter = ranges(rf"\p{{L}}&&[{script}]")
        letter_or_mark = ranges(rf"[\p{{L}}&&[{script}]]{marks}")
        patterns.append(f"[{letter}][{letter_or_mark}]*+(?:['’][{letter}][{letter_or_mark}]*+)*+")
    patterns.insert(1, f"[{ranges(_HAN)}]")  # tried early, as it is the commonest after Latin
    return re.compile(rf"(?=\w)({'|'.join(patterns)})")  # the look ahead spares each space all the scripts


WORD = _word_pattern()


class Words:
    """A text as `tokens`, the `gaps` between them, and the kind of each gap, in `edges`.

    Gap `i` stands before token `i`, and the last gap after them all. A run of words is `first, end`, as in a slice.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._parts = WORD.split(text)
        self.gaps = self._parts[::2]
        self.tokens = self._parts[1::2]
        self.edges = np.frombuffer(bytearray(map(_edge, self.gaps)), np.uint8)
        self.edges[0] = self.edges[-1] = SENTENCE

    def span(self, first: int, end: int) -> Span:
        """Return the character offsets of a run of words."""
        return self._part_ends[2 * first], self._part_ends[2 * end - 1]

    def between(self, first: int, end: int) -> str:
        """Return the text of a run of words."""
        return "".join(self._parts[2 * first + 1 : 2 * end])

    def only(self, kept: np.ndarray) -> str:
        """Return the text with the other words left out."""
        return "".join(gap + (word if keep else " ") for gap, word, keep in zip(self.gaps, self.tokens, kept.tolist()))

    @cached_property
    def sentence_starts(self) -> np.ndarray:
        """The first word of each sentence, and then the number of words."""
        return np.flatnonzero(self.edges == SENTENCE)

    @cached_property
    def sentences(self) -> list[tuple[int, int]]:
        starts = self.sentence_starts.tolist()
        return list(zip(starts, starts[1:]))

    def sum_by_sentence(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.sentence_starts[:-1], dtype=np.float32)

    def is_heading(self, first: int, end: int) -> bool:
        """Return whether a sentence is marked as a heading: by `#`, in bold, or by a colon after a few words."""
        before = self.gaps[first].rpartition("\n")[2]
        after = self.gaps[end].partition("\n")[0]
        is_label = end - first <= 4 and after.lstrip("* 0123456789").startswith((":", "："))
        return is_label or "#" in before or ("**" in before and "**" in after)

    def is_glossed(self, end: int) -> bool:
        """Return whether a bracket opens straight after a run of words."""
        return self.gaps[end].lstrip("* ").startswith(("(", "（"))

    def is_in_list(self, word: int) -> bool:
        """Return whether a word's line is an item of a list, or a row of a table."""
        line_start = self.text.rfind("\n", 0, self.span(word, word + 1)[0]) + 1
        return bool(_BULLET.match(self.text, line_start))

    def is_example(self, first: int, end: int) -> bool:
        """Return whether words stand as a lesson's examples do: in a sentence or list, in bold, or after a colon."""
        is_in_sentence = self.edges[first] != SENTENCE or self.edges[end] != SENTENCE
        is_introduced = any(mark in self.gaps[first] for mark in ":：*")
        return is_introduced or is_in_sentence or self.is_in_list(first)

    def is_item(self, first: int) -> bool:
        """Return whether a sentence is in a list, or follows a label, rather than opening a bare line."""
        return bool(first and "\n" not in self.gaps[first]) or self.is_in_list(first)

    @cached_property
    def _part_ends(self) -> list[int]:
        return list(accumulate(map(len, self._parts)))


@lru_cache(2**14)
def _edge(gap: str) -> int:
    if not gap:
        return GLUED
    if _SENTENCE_END.search(gap):
        return SENTENCE
    if gap.isspace():
        return SPACE
    if _JOINER.fullmatch(gap):
        return JOINED
    return CLAUSE
