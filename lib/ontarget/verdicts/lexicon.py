"""What wordfreq's lists say about words, Han characters and gibberish.

A word's frequency is its Zipf: log10 of its uses in a billion words.
"""

import gzip
import math
import statistics
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain, islice

import msgpack
import numpy as np
import opencc
import wordfreq

from ontarget import languages
from ontarget.storage import DATA
from ontarget.verdicts.text import CJK, HAN, WORD, runs_of

UNLISTED = 2.0  # the Zipf of a word that a list lacks
EVERYDAY = 4.5  # the least Zipf of an everyday word
_EVERYDAY_ENGLISH = 3.3
GRAMMAR = 5.8  # and of the small words that hold a sentence together
_LOANWORD = 1.4  # in most languages, a loanword or name is within this of its highest Zipf
USUAL_RIVAL = {"Latn": "en", "Cyrl": "ru"}  # in each script, the language that the others drift into

_LISTED = sorted(set(wordfreq.available_languages("small")) - {"nb", "sh"} | {"no", "hr"})
_WORDFREQ_NAMES = {"no": "nb", "hr": "sh", "bs-Latn": "sh", "sr-Latn": "sh"}
_VOWEL_MARKS = runs_of(r"[\p{Mn}\u0640]&&[\p{scx=Arab}\p{scx=Hebr}]--[\u0300-\u036f]")
_FOLDS = {"’": "'", "ʼ": "'", "ş": "ș", "ţ": "ț", "\u00ad": "", "\u0307": ""}


# Word lists


def fold(word: str) -> str:
    """Return a word, or a text, as the lists spell it."""
    if word.isascii():
        return word.lower()
    folded = unicodedata.normalize("NFKC", word).casefold()
    for character, replacement in _FOLDS.items():
        folded = folded.replace(character, replacement)
    return _VOWEL_MARKS.sub("", folded)


def fold_all(words: list[str]) -> list[str]:
    return fold("\n".join(words)).split("\n")[: len(words)]


def has_list(language: str) -> bool:
    return language in _LISTED or language in _WORDFREQ_NAMES


def list_name(language: str) -> str:
    """Return wordfreq's name for a language's list. Some languages share one."""
    return _WORDFREQ_NAMES.get(language, language)


@cache
def listed_in(script: str) -> list[str]:
    """Return the languages of a script that have a list."""
    return [language for language in _LISTED if script in languages.scripts(language)]


def _bands(language: str, size: str = "small", least: float = UNLISTED) -> list[list[str]]:
    """Return the words of each hundredth of a Zipf, from 9 down. A small list goes down to 3."""
    with gzip.open(wordfreq.available_languages(size)[list_name(language)]) as file:
        stream = msgpack.Unpacker(file, read_size=2**16)  # wordfreq's reader would go on through the rarest words
        stream.read_array_header()
        _header, *bands = islice(stream, 1 + round(100 * (9 - least)))
    if language == "tr":
        return [" ".join(band).replace("ş", "ș").split() for band in bands]
    return bands


def _words(language: str, size: str = "small", least: float = UNLISTED) -> list[str]:
    """Return the listed words, the commonest first."""
    return list(chain.from_iterable(_bands(language, size, least)))


def _keys(words: Iterable[str]) -> np.ndarray:
    """Return each word's hash, with its last 16 bits free."""
    return np.fromiter(map(hash, words), np.int64) & ~0xFFFF


class Lists:
    """The lists of some languages, side by side.

    An entry is one number: a word's key, then 6 bits for its list and 10 for its band. Sorted, these load several
    times faster than dictionaries, and take a tenth of the memory.
    """

    def __init__(self, names: list[str], size: str = "small") -> None:
        self._width = len(names)
        entries = [np.zeros(0, np.int64)]
        for column, name in enumerate(names):
            bands = _bands(name, size)
            band_numbers = np.repeat(np.arange(len(bands)), list(map(len, bands)))
            entries.append(_keys(chain.from_iterable(bands)) | column << 10 | band_numbers)
        self._entries = np.sort(np.concatenate(entries))

    def zipfs(self, words: list[str]) -> np.ndarray:
        """Return each word's Zipf in each list, as [words, languages]."""
        keys = _keys(words)
        firsts = self._entries.searchsorted(keys)
        counts = self._entries.searchsorted(keys | 0xFFFF) - firsts
        rows = np.arange(len(words)).repeat(counts)
        entries = self._entries[np.arange(len(rows)) + (firsts + counts - counts.cumsum())[rows]]
        zipfs = np.full((len(words), self._width), UNLISTED, np.float32)
        zipfs[rows, entries >> 10 & 0x3F] = 9 - (entries & 0x3FF) / 100
        return zipfs


@cache
def _script_lists(script: str) -> Lists:
    return Lists(listed_in(script))


@cache
def _longest_list(language: str) -> Lists:
    has_large = list_name(language) in wordfreq.available_languages("large")
    return Lists([language], "large" if has_large else "small")


def script_zipfs(words: list[str], script: str) -> np.ndarray:
    """Return the Zipfs of folded words in the small lists of the languages that are `listed_in` a script."""
    return _script_lists(script).zipfs(words)


def wanted_zipfs(words: list[str], language: str) -> np.ndarray:
    """Return their Zipfs in a language's longest list, less the uses that it took in from English or Russian."""
    zipfs = _longest_list(language).zipfs(words)[:, 0]
    script = languages.scripts(language)[0]
    rival = USUAL_RIVAL.get(script, language)
    if rival == language:
        return zipfs
    rival_zipfs = script_zipfs(words, script)[:, listed_in(script).index(rival)]
    uses_left = 10**zipfs - 3 * 10 ** (rival_zipfs + _leak(language, rival))
    return np.where(rival_zipfs > UNLISTED, np.log10(uses_left.clip(min=1)).clip(min=UNLISTED), zipfs)


@cache
def _leak(language: str, rival: str) -> float:
    """Return log10 of the share of a language's sources that is in the rival language.

    Some of the rival's commonest words are this language's too. The rest show how much has leaked in.
    """
    commonest = _commonest_words(rival)
    differences = _longest_list(language).zipfs(commonest) - _longest_list(rival).zipfs(commonest)
    return statistics.quantiles(differences[:, 0].tolist())[0]


@cache
def _commonest_words(language: str) -> list[str]:
    return _words(language, least=5)[:100]


def total_zipfs(words: list[str], names: list[str]) -> dict[str, float]:
    """Return the sum of the words' Zipfs in each of these listed languages."""
    totals: dict[str, float] = {}
    for script in dict.fromkeys(languages.scripts(name)[0] for name in names):
        totals.update(zip(listed_in(script), script_zipfs(words, script).sum(axis=0).tolist()))
    return {name: totals[name] for name in names}


def find_everyday(zipfs: np.ndarray, script: str) -> tuple[np.ndarray, np.ndarray]:
    """Mark the everyday words of any language, and those of English. `numpy` and `einstein` are neither."""
    names = listed_in(script)
    above_loanwords = np.sort(zipfs, axis=1)[:, (len(names) - 1) // 2] + _LOANWORD
    is_english = np.zeros(len(zipfs), bool)
    if "en" in names:
        is_english = zipfs[:, names.index("en")] >= above_loanwords.clip(min=_EVERYDAY_ENGLISH)
    return is_english | (zipfs.max(axis=1) >= above_loanwords.clip(min=EVERYDAY)), is_english


def find_grammar(words: list[str], zipf: float = GRAMMAR) -> np.ndarray:
    """Mark the folded words that an English sentence needs and a term does not: `the`, `have`, `quickly`."""
    is_adverb = np.array([word.endswith("ly") for word in words], bool)
    return is_adverb | (_longest_list("en").zipfs(words)[:, 0] >= zipf)


@cache
def vocabulary(name: str) -> frozenset[str]:
    """Return our own list of English `headings` or `terms`."""
    return frozenset((DATA / "words" / f"{name}.txt").read_text("utf-8").split())


def is_spelt_as(rival: str, word: str, *, rather_than: str) -> bool:
    """Return whether a word fits only the rival's alphabet, as one with ы does among Ukrainian words."""
    return not _alphabet(rather_than).issuperset(word) and _alphabet(rival).issuperset(word)


@cache
def _alphabet(language: str) -> set[str]:
    words = _words(language)
    commonest = np.argsort(-wanted_zipfs(words, language), kind="stable")[:2000]
    return set("".join(words[i] for i in commonest))


# Han characters: Simplified, Traditional and Japanese forms

_RARE = 1e-6  # the share of a character that a list lacks
_converter = cache(opencc.OpenCC)


def form_sign(character: str, wanted: str) -> int:
    """Return 1 if the wanted variety never writes this form, −1 if the form is its own, and 0 if it says nothing."""
    if wanted == "ja":
        return int(_is_simplified(character) and not _is_japanese(character))
    if wanted == "zh-Hant":
        return _is_simplified(character) - _is_traditional(character)
    if wanted == "zh-Hans":
        return _is_traditional(character) - _is_simplified(character)
    return 0


@cache
def chinese_odds(character: str) -> float:
    """Return the log10 odds that a Han character stands in Chinese, of either script, rather than in Japanese."""
    in_chinese = 0.0
    if _encode(character, "gb2312") or _encode(character, "big5"):  # or else it is a Japanese form
        in_chinese = _character_shares("zh").get(simplify(character), 0.0)
    in_japanese = _character_shares("ja").get(character, 0.0)
    return math.log10((_RARE + in_chinese) / (_RARE + in_japanese))


@cache
def _character_shares(language: str) -> dict[str, float]:
    """Return each Han character's share of all Han characters in running text."""
    uses: defaultdict[str, float] = defaultdict(float)
    for centibels, words in enumerate(_bands(language)):
        characters = "".join(HAN.findall("".join(words)))
        for character, count in Counter(characters).items():
            uses[character] += count * 10 ** (-centibels / 100)
    total = sum(uses.values())
    return {character: count / total for character, count in uses.items()}


def _encode(character: str, encoding: str) -> bytes:
    """Return a character's code in a national standard, or b"" if the standard lacks it."""
    return character.encode(encoding, errors="ignore")


def simplify(text: str) -> str:
    """Return the text in Simplified characters."""
    return _converter("t2s").convert(text)


@cache
def _is_simplified(character: str) -> bool:
    """True of 议, but not of 后 or 台, which stand in for other characters and are everyday Traditional ones too."""
    is_everyday_big5 = b"\xa4" <= _encode(character, "big5") < b"\xc7"
    return _converter("s2t").convert(character) != character and not is_everyday_big5


@cache
def _is_traditional(character: str) -> bool:
    return simplify(character) != character and not _encode(character, "gb2312")


def _is_japanese(character: str) -> bool:
    is_first_level = b"" < _encode(character, "cp932") < b"\x98\x9f"  # the standard's second level has 气 too
    return is_first_level or character in _characters_of_japanese_words()


@cache
def _characters_of_japanese_words() -> set[str]:
    return set("".join(word for word in _words("ja", "large") if len(word) > 1))


# Gibberish: text in the right script that is not made of the language's words

# The shares of known stems, or of known character pairs, that over 99.5% of FLORES dev sentences reach.
_LEAST_KNOWN_STEMS = 0.35
_LEAST_KNOWN_PAIRS = {"zh": 0.25, "ja": 0.3, "ko": 0.35}
_STEM = 6  # letters, so that endings do not matter


def is_gibberish(text: str, language: str) -> bool:
    """Judge a text by its beginning. Short texts, and languages without a list, get the benefit of the doubt."""
    if not has_list(language):
        return False
    text = unicodedata.normalize("NFKC", " ".join(text[:2000].split())[:240])
    if language in _LEAST_KNOWN_PAIRS:
        runs = " ".join(CJK.findall(text))
        if language == "zh":
            runs = simplify(runs)
        pairs = _character_pairs(runs.split())
        known_pairs = sum(pair in _listed_pairs(language) for pair in pairs)
        return len(pairs) >= 12 and known_pairs < _LEAST_KNOWN_PAIRS[language] * len(pairs)
    stems = [fold(word)[:_STEM] for word in WORD.findall(text)[:24] if len(word) > 2 and not word[0].isupper()]
    known_stems = sum(stem in _listed_stems(language) for stem in stems)
    return len(stems) >= 6 and known_stems < _LEAST_KNOWN_STEMS * len(stems)


def _character_pairs(words: list[str]) -> list[str]:
    pairs = []
    for word in words:
        for i in range(len(word) - 1):
            pairs.append(word[i : i + 2])
    return pairs


@cache
def _listed_pairs(language: str) -> set[str]:
    return set(_character_pairs(_words(language)))


@cache
def _listed_stems(language: str) -> set[str]:
    return {word[:_STEM] for word in _words(language)}
