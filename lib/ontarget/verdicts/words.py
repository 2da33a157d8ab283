"""Prose as a row of words, with what stands between them."""

import re
from functools import cached_property, lru_cache
from itertools import accumulate

import numpy as np

from ontarget.verdicts.characters import ranges

# What parts two words: nothing; a hyphen, slash or digit; a space; punctuation; the end of a sentence, line or label.
GLUED, JOINED, SPACE, CLAUSE, SENTENCE = range(5)

_SCRIPTS = [rf"\p{{{name}}}" for name in ("Latin", "Cyrillic", "Arabic", "Devanagari", "Hangul", "Greek", "Hebrew")]
_KANA, _HAN = r"\p{Hiragana}\p{Katakana}", r"\p{Han}"
_INSIDE = r"\p{M}\u00ad\u200c\u200d[\p{Lm}&&\p{Common}]"


def _word(script: str) -> str:
    letter, later = ranges(rf"\p{{L}}&&[{script}]"), ranges(rf"[\p{{L}}&&[{script}]]{_INSIDE}")
    return f"[{letter}][{later}]*+(?:['’][{letter}][{later}]*+)*+"


# A word has one script. Each Han character is a word.
_REST = rf"\p{{L}}--[{''.join(_SCRIPTS)}{_KANA}{_HAN}\p{{Common}}]"
_WORD = re.compile(
    "({})".format("|".join([_word(_SCRIPTS[0]), f"[{ranges(_HAN)}]", *map(_word, [*_SCRIPTS[1:], _KANA, _REST])]))
)
_SENTENCE_END = re.compile(r"""[\n。！？।؟۔።։།။។:：|]|[.!?…]["'”»)*]*\s""")


@lru_cache(2**14)
def _edge(gap: str) -> int:
    if not gap:
        return GLUED
    if _SENTENCE_END.search(gap):
        return SENTENCE
    if gap.isspace():
        return SPACE
    return JOINED if re.fullmatch(r"[-‐‑/\d_.'’&+]+| ?\d+", gap) else CLAUSE


class Words:
    """`edges[i]` says what stands before `tokens[i]`. The last stands after them all."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._parts = _WORD.split(text)
        self.tokens, self.gaps = self._parts[1::2], self._parts[::2]
        self.edges = np.frombuffer(bytearray(map(_edge, self.gaps)), np.uint8)
        self.edges[0] = self.edges[-1] = SENTENCE

    @cached_property
    def _offsets(self) -> list[int]:
        return list(accumulate(map(len, self._parts)))

    def span(self, first: int, end: int) -> tuple[int, int]:
        """The characters of `tokens[first:end]`."""
        return self._offsets[2 * first], self._offsets[2 * end - 1]

    def between(self, first: int, end: int) -> str:
        return "".join(self._parts[2 * first + 1 : 2 * end])

    def only(self, kept: np.ndarray) -> str:
        """The text with the other words left out."""
        return "".join(gap + (word if keep else " ") for gap, word, keep in zip(self.gaps, self.tokens, kept.tolist()))

    @cached_property
    def sentence_starts(self) -> np.ndarray:
        """The first word of each sentence, and then the number of words."""
        return np.flatnonzero(self.edges == SENTENCE)

    def per_sentence(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.sentence_starts[:-1], dtype=np.float32)

    def is_heading(self, first: int, end: int) -> bool:
        """Whether a sentence is marked as a heading or label: by `#`, in bold, or by a colon after a few words."""
        before, after = self.gaps[first].rpartition("\n")[2], self.gaps[end].partition("\n")[0]
        is_label = end - first <= 4 and after.lstrip("* 0123456789").startswith((":", "："))
        return is_label or "#" in before or ("**" in before and "**" in after)
