"""The numbers and names of a text, and whether another text spells them too. The two may differ in language."""

from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from functools import cache, cached_property, lru_cache

import babel
import regex
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from ontarget import languages
from ontarget.scoring.numerals import find_numbers, normalize
from ontarget.scoring.phrases import fold
from ontarget.verdicts import lexicon, rules
from ontarget.verdicts.detectors import get_detector
from ontarget.verdicts.text import UNSPACED

_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}\p{{Hangul}}]]"  # of a script whose words stand alone
_WORD = regex.compile(rf"{_LETTER}{{2,}}", regex.V1)
_SENTENCE_START = regex.compile(r"(?:\A|[.!?…:\n。¿¡\"“„«])[\W\d]*\Z", regex.REVERSE)
_LIST_NUMBER = regex.compile(r"(?m)^[ \t#*]*\d\d?(?:[.)](?=\s)|[、.](?=\p{Han}))")
_ROMAN = regex.compile(r"\b(?!I\b)(?=[IVX])(X{0,3})(IX|IV|V?I{0,3})(?:e|ème|º)?\b")
_ROMAN_UNITS = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
_AFTERNOON = regex.compile(r"(?i)\b(\d\d?)(?:[:.]\d\d)? ?p\.?m\b")
_TIME_OR_DATE = regex.compile(r"\d(?::| ?h ?)\d\d|\d[./]\d\d?[./]\d")
_CAPITALISES_NOUNS = ("de", "lb")
_COUNTED_IN_WORDS = [*range(2, 21), *range(30, 100, 10)]  # "one" is an article or a pronoun in many languages
_ALIKE = 0.8  # the share of their letters that two spellings of a name have in common
_LARGEST_SPELT = 10**12


@dataclass(frozen=True)
class Fact:
    """A number or a name, and where it stands."""

    text: str
    start: int
    end: int
    value: Decimal | None = None  # of a number

    @property
    def is_in_digits(self) -> bool:
        return self.text[0].isdigit()


class Statement:
    """A normalised text, without the numbers of its lists, in the language that the detector finds."""

    def __init__(self, text: str) -> None:
        self.text = normalize(text).strip()
        if len(_LIST_NUMBER.findall(self.text)) > 1:  # one alone may be a date: "3. Mai"
            self.text = _LIST_NUMBER.sub("", self.text).strip()
        detected = rules.language_of(get_detector("auto"), self.text) or "en"
        self.language = detected.partition("-")[0]
        self._words = list(_WORD.finditer(self.text))

    @cached_property
    def numbers(self) -> list[Fact]:
        """The numbers in digits, and the small ones in words."""
        numbers = []
        for number in find_numbers(self.text, self.language):
            numbers.append(Fact(self.text[number.start : number.end], number.start, number.end, number.value))
        values = _number_words(self.language)
        for word in self._words:
            if word[0].lower() in values:
                numbers.append(Fact(word[0], word.start(), word.end(), Decimal(values[word[0].lower()])))
        return numbers

    def numbers_not_in(self, other: "Statement") -> list[Fact]:
        """Return the numbers that the other text lacks: as digits, words, a Roman numeral or a month."""
        values: set = {number.value for number in other.numbers}
        values |= {10 * len(tens) + _ROMAN_UNITS.index(units) for tens, units in _ROMAN.findall(other.text)}
        for hour in map(int, _AFTERNOON.findall(f"{self.text}\n{other.text}")):
            if not values.isdisjoint((hour, hour + 12)):
                values |= {hour, hour + 12}
        # A time or a date may be cut into other numbers there, as 3:40 is from 3.40, and 3/5/1990 from 3.5.1990.
        digit_runs = {run.lstrip("0") for run in regex.findall(r"\d+", other.text)}
        is_regrouped = _TIME_OR_DATE.search(f"{self.text}\n{other.text}")
        missing = []
        for number in self.numbers:
            runs = {run.lstrip("0") for run in regex.split(r"[.,]", number.text)}
            if number.value not in values and not (is_regrouped and runs <= digit_runs) and not other._spells(number):
                missing.append(number)
        return missing

    def names_not_in(self, other: "Statement") -> list[Fact]:
        """Return each run of capitalised words that the other text does not spell alike."""
        other_words = {fold(word[0]) for word in other._words}
        names: list[Fact] = []
        for word in filter(self._is_name, self._words):
            if fold(word[0]) in other_words or get_close_matches(fold(word[0]), other_words, 1, _ALIKE):
                continue
            start = word.start()
            if names and self.text[names[-1].end : start] in (" ", "-"):
                start = names.pop().start
            names.append(Fact(self.text[start : word.end()], start, word.end()))
        return names

    def _is_name(self, word: regex.Match) -> bool:
        if not word[0][0].isupper() or _ROMAN.fullmatch(word[0]):
            return False
        if self.language in _CAPITALISES_NOUNS or _SENTENCE_START.search(self.text, 0, word.start()):
            return not _is_everyday(word[0], self.language)
        return True

    def _spells(self, number: Fact) -> bool:
        if number.value is None or number.value > _LARGEST_SPELT or number.value % 1:
            return False
        spellings = _spellings(int(number.value), self.language)
        pattern = rf"(?<!{_LETTER})\L<spellings>(?!{_LETTER})"
        return bool(spellings and regex.search(pattern, self.text.lower(), regex.V1, spellings=spellings))


def _is_everyday(word: str, language: str) -> bool:
    """Return whether a word belongs to some language. A name is about as common in all of them."""
    script = languages.scripts(language)[0]
    if not lexicon.listed_in(script):
        return True
    everyday, _ = lexicon.find_everyday(lexicon.script_zipfs([lexicon.fold(word)], script), script)
    return bool(everyday[0])


@lru_cache(2**12)
def _spellings(number: int, language: str) -> list[str]:
    """Return CLDR's words for a number: as a cardinal, an ordinal and a month."""
    spellings = _spelt(number, language, FormatPurpose.CARDINAL) | _spelt(number, language, FormatPurpose.ORDINAL)
    if 1 <= number <= 12 and babel.localedata.exists(language):
        for by_width in babel.Locale(language).months.values():
            spellings.add(by_width["wide"][number].lower())
    return sorted(spellings)


@cache
def _number_words(language: str) -> dict[str, int]:
    values: dict[str, int] = {}
    for number in _COUNTED_IN_WORDS:
        values |= dict.fromkeys(_spelt(number, language, FormatPurpose.CARDINAL), number)
    return values


def _spelt(number: int, language: str, purpose: FormatPurpose) -> set[str]:
    """Return a number's words in every case and gender, or none if CLDR lacks the language or its ordinals."""
    speller = _speller(language)
    try:
        forms = speller.format_number(number, purpose).text_by_ruleset.values() if speller else []
    except (ValueError, RbnfError):
        return set()
    return {form.lower() for form in forms if form}


@cache
def _speller(language: str) -> RbnfEngine | None:
    return RbnfEngine.for_language(language) if language in RbnfEngine.get_supported_languages() else None
