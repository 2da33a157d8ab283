"""Unicode properties as character classes for the standard `re`, which scans several times faster than `regex`."""

import re
from functools import cache

import regex

_BASIC_PLANE = "".join(map(chr, range(0x10000)))


@cache
def ranges(properties: str) -> str:
    """The inside of an `re` class for the inside of a `regex` class, within the Basic Multilingual Plane."""
    runs = regex.findall(f"[{properties}]+", _BASIC_PLANE, regex.V1)
    return "".join(f"{re.escape(run[0])}-{re.escape(run[-1])}" for run in runs)


@cache
def runs_of(properties: str) -> re.Pattern[str]:
    return re.compile(f"[{ranges(properties) or ' '}]+")


def count(runs: re.Pattern[str], text: str) -> int:
    return len("".join(runs.findall(text)))


LETTERS, LATIN = runs_of(r"\p{L}"), runs_of(r"\p{Latin}")
HAN, KANA, HANGUL = runs_of(r"\p{Han}"), runs_of(r"\p{Hiragana}\p{Katakana}"), runs_of(r"\p{Hangul}")
DENSE = runs_of(r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}")
NOT_LATIN = runs_of(r"\p{L}--[\p{Latin}\p{Common}]")
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
