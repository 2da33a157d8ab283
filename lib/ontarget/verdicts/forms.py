"""Which of Simplified Chinese, Traditional Chinese and Japanese a Han character can belong to."""

import math
from collections import Counter, defaultdict
from functools import cache

import opencc

from ontarget.verdicts import lexicon
from ontarget.verdicts.characters import HAN

_converter = cache(opencc.OpenCC)
_RARE = 1e-6  # the share of a character that a list lacks


def _encoded(character: str, encoding: str) -> bytes:
    return character.encode(encoding, errors="ignore")


def simplify(text: str) -> str:
    return _converter("t2s").convert(text)


@cache
def is_simplified(character: str) -> bool:
    """True of 议, but not of 后 or 台, which stand in for other characters and are everyday Traditional ones too."""
    is_everyday_big5 = b"\xa4" <= _encoded(character, "big5") < b"\xc7"
    return _converter("s2t").convert(character) != character and not is_everyday_big5


@cache
def is_traditional(character: str) -> bool:
    return simplify(character) != character and not _encoded(character, "gb2312")


@cache
def _frequencies(language: str) -> dict[str, float]:
    """Each Han character's share of those in a language's listed words, as they are used."""
    counts: defaultdict[str, float] = defaultdict(float)
    for centibels, words in enumerate(lexicon.bands(language)):
        for character, n in Counter("".join(HAN.findall("".join(words)))).items():
            counts[character] += n * 10 ** (-centibels / 100)
    total = sum(counts.values())
    return {character: count / total for character, count in counts.items()}


@cache
def chinese_odds(character: str) -> float:
    """The log10 odds that a Han character stands in Chinese, of either script, rather than in Japanese."""
    chinese, japanese = _frequencies("zh").get(simplify(character), 0.0), _frequencies("ja").get(character, 0.0)
    is_japanese_form = not _encoded(character, "gb2312") and not _encoded(character, "big5")
    return math.log10((_RARE + chinese * (not is_japanese_form)) / (_RARE + japanese))


def _is_japanese(character: str) -> bool:
    """In the first level of the Japanese standard, or part of some word. The second level has 气 too."""
    return b"" < _encoded(character, "cp932") < b"\x98\x9f" or character in _in_japanese_words()


@cache
def _in_japanese_words() -> set[str]:
    return set("".join(word for word in lexicon.words("ja", "large") if len(word) > 1))


def side(character: str, wanted: str) -> int:
    """1 if the wanted variety never writes this form, −1 if the form is its own, and 0 if it says nothing."""
    if wanted == "ja":
        return int(is_simplified(character) and not _is_japanese(character))
    lean = is_simplified(character) - is_traditional(character)
    return {"zh-Hant": lean, "zh-Hans": -lean}.get(wanted, 0)
