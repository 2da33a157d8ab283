"""Read numbers as people write them: in any digits, with separators, in LaTeX, and with words of scale."""

import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

import babel
import regex

_SMALL_NUMBER = regex.compile(r"(?!(?<=\p{Lu}\p{Ll}?[₀-₉]?)[₀-₉])\p{No}")  # but for those of a formula, as in CO₂
_OTHER_DIGIT = regex.compile(r"[^\D0-9]")
_LATEX = [
    (regex.compile(r"\\(?:text|math|box|fbox|mbox|[dt]?frac)[a-z]*(?=\{)|\\!"), ""),
    (regex.compile(r"\\(?:[,;: ]|thinspace\s*)|(?<=\d)~(?=\d{3}\b)"), " "),
    (regex.compile(r"(?<=\d)\}\{(?=\d)"), "/"),
    (regex.compile(r"(?<=\d)\{(\D?)\}(?=\d)"), r"\1"),
    (regex.compile(r"(?<=[\p{L}}])\^\{?\d\}?"), " "),  # the power of a unit
    (regex.compile(r"(?<=\d)\}? ?\{ ?(?=\p{L})"), " "),  # before a word of scale
]

_GROUPED_DIGITS = r"[1-9]\d{0,2}(?:[ ,.'’٬]\d{3})+(?!\d)|[1-9]\d?(?:,\d\d)+,\d{3}(?!\d)"  # the second is India's way
_DIGITS = rf"(?<!\d)(?P<whole>{_GROUPED_DIGITS}|\d+)(?:[.,٫](?P<decimals>\d+))?"
_HAN_DIGITS = dict(zip("一二三四五六七八九两兩", [*range(1, 10), 2, 2]))
_HAN_DIGIT = f"[{''.join(_HAN_DIGITS)}]"
_MYRIAD_POWERS = {1: "十십", 2: "百백", 3: "千천", 4: "万萬만", 8: "亿億억", 12: "兆조"}
_MYRIAD_SCALES = {sign: 10**power for power, signs in _MYRIAD_POWERS.items() for sign in signs}
# Not the first sign of "per cent", "kilogram" or "megawatt", nor of Korean's "as much as".
_MYRIAD = rf"(?!百分|[千兆][克米瓦卡焦帕赫伏字]|만큼)[{''.join(_MYRIAD_SCALES)}]"
_HAN_NUMBER = rf"(?:十?{_HAN_DIGIT}|十(?=[万萬亿億]))(?:(?:{_MYRIAD})+[零〇]?{_HAN_DIGIT}?)+|十{_HAN_DIGIT}"
_WORD_END = r"(?:(?<=\p{Thai})|(?![\p{L}\p{M}]))"
_MINUS = regex.compile(r"(?<![\w)])[-−]\Z")  # a sign, and no dash between two things


@dataclass(frozen=True)
class Number:
    value: Decimal  # without its sign
    is_negative: bool
    start: int
    end: int


def normalize(text: str) -> str:
    """Return the text with ASCII digits, plain forms of letters, and no LaTeX inside its numbers."""
    text = _SMALL_NUMBER.sub(" ", text)  # or normalising would make 6½ into 61⁄2
    text = unicodedata.normalize("NFKC", text)
    text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), text)
    if any(sign in text for sign in "\\{~^"):
        for pattern, replacement in _LATEX:
            text = pattern.sub(replacement, text)
    return text


def find_numbers(text: str, language: str) -> list[Number]:
    """Return the numbers of a normalised text. `57 500`, `5万7500` and `57.5 thousand` have one value."""
    numbers = []
    for match in _number_pattern(language).finditer(text):
        is_negative = _MINUS.search(text, max(0, match.start() - 1), match.start()) is not None
        numbers.append(Number(_value(match[0], language), is_negative, *match.span()))
    return numbers


def without_asked_scale(answer: str, question: str, language: str) -> str:
    """Remove the answer's words of scale if the question has one as its unit, as in "How many million?"."""
    if not _asked_scale_pattern(language).search(question):
        return answer
    return regex.sub(rf"(?i)(?<=\d) ?(?:{_scale_word(language)}|{_MYRIAD})", " ", answer)


def _value(written: str, language: str) -> Decimal:
    """Add up a number's terms. A scale multiplies all the smaller terms before it: 1億2千500万 is 10⁸ + 2500 × 10⁴."""
    scales = _scale_words(language) | _MYRIAD_SCALES
    terms: list[Decimal] = []
    for part in _part_pattern(language).finditer(written):
        if part["whole"]:
            whole = regex.sub(r"\D", "", part["whole"])
            terms.append(Decimal(f"{whole}.{part['decimals'] or 0}"))
        elif part[0] in _HAN_DIGITS:
            terms.append(Decimal(_HAN_DIGITS[part[0]]))
        else:
            scale = scales[_lower(part[0])]
            multiplier = terms.pop() if terms else Decimal(1)
            while terms and terms[-1] < scale:
                multiplier += terms.pop()
            terms.append(multiplier * scale)
    return sum(terms, Decimal(0))


def _lower(word: str) -> str:
    return word.replace("İ", "i").casefold()  # as a pattern that ignores case sees it


@cache
def _scale_words(language: str) -> dict[str, int]:
    """Return CLDR's words for thousand, million and so on, in English and in this language."""
    scales = {"lakh": 10**5, "lakhs": 10**5, "crore": 10**7, "crores": 10**7, "millions": 10**6}
    for tag in ("en", language):  # the language has the last word: a German Billion is 10¹²
        if not babel.localedata.exists(tag):
            continue
        for width in ("short", "long"):
            for by_size in babel.Locale(tag).compact_decimal_formats[width].values():
                for size, form in by_size.items():
                    match = regex.fullmatch(r"0\s?([\p{L}\p{M} ]{2,})(?:'\.')?", form.pattern)
                    if match and (width == "long" or len(match[1]) > 2):  # "M" and "mi" are units too
                        scales[_lower(unicodedata.normalize("NFKC", match[1]))] = int(size)
    return scales


@cache
def _scale_word(language: str) -> str:
    longest_first = sorted(_scale_words(language), key=len, reverse=True)
    return f"(?:{'|'.join(longest_first)}){_WORD_END}"


@cache
def _number_pattern(language: str) -> regex.Pattern:
    myriads = rf"(?:{_DIGITS} ?(?:{_MYRIAD})+(?:(?<=\p{{Hangul}}) (?=\d{{3}}|\d,|\d+[천백만]))?)+零?(?:{_DIGITS})?"
    scaled = rf"{_DIGITS} ?{_scale_word(language)}"
    return regex.compile(rf"(?=\d)(?i:{myriads}|{scaled}(?: {scaled})*|{_DIGITS})|{_HAN_NUMBER}")


@cache
def _part_pattern(language: str) -> regex.Pattern:
    return regex.compile(rf"(?i){_DIGITS}|{_scale_word(language)}|{_MYRIAD}|{_HAN_DIGIT}")


@cache
def _asked_scale_pattern(language: str) -> regex.Pattern:
    return regex.compile(rf"\b(?<!\d ?)(?i:{_scale_word(language)})|(?:多少|几|幾|何|몇 ?){_MYRIAD}")
