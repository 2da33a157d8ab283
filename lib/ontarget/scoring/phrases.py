"""Find a phrase in a text as whole words, however they are spelled and inflected."""

import math
import unicodedata
from collections.abc import Collection
from functools import lru_cache

import regex
import wordfreq

from ontarget.scoring.numerals import find_numbers
from ontarget.verdicts.lexicon import simplify

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Hangul}"
_SIGN = r"\+\+|(?<=\b\p{Latin}|\P{Latin}\p{Latin})[#♯]|\+(?![\p{Latin}\p{Greek}\d(])"  # of C++, C# and A+
_WORD = regex.compile(
    rf"\d+(?:\.\d+)?|[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+(?:(?<=\p{{Latin}})(?:{_SIGN}))?", regex.V1
)
# In other scripts a mark is a vowel, and no accent.
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}]\p{M}*)\p{M}")
_SAME_LETTERS = str.maketrans("ı♯یک", "i#يك")  # Persian is also typed with the Arabic yeh and kaf
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_CJK = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}]+")
_REACH = 4  # characters by which a longer word may stand out on either side
_UNLISTED = 1e-9  # the frequency of a character that the word list lacks

# "And", "in", "to", "as" and the article, which Arabic and Hebrew join to the next word.
_CLITICS = regex.compile(r"[وف]?(?:[بك]?(?:ال)?|لل?)|ו?(?:כ?ש)?(?:[בכל]|מ?ה?)")
_ARTICLE = regex.compile(r"^(?:ال|ה)(?=...)")
_CASE_ENDING = regex.compile(r"(?<=\p{Cyrillic})(?:[аяуюеыиіїоьй]|[аяоеыи][мйхе]и?|[оеую]ю|[ая]я|[ое](?:го|му|ві))?$")
_NAME_STEM = 3  # letters; shorter stems are shared by words that have nothing to do with each other
_WORD_STEM = 6


class Text:
    """A normalised text, split into words. In a script without spaces, each character is a word."""

    def __init__(self, text: str, language: str) -> None:
        pieces = []
        done = 0
        for number in find_numbers(text, language):
            pieces += [text[done : number.start], f" {number.value.normalize():f} "]
            done = number.end
        self.text = "".join([*pieces, text[done:]])
        self.matches = list(_WORD.finditer(self.text))
        self.words = [fold(match[0]) for match in self.matches]

    def holds(self, phrase: "Text", languages: Collection[str]) -> bool:
        """Return whether the phrase stands in this text, as it is or as one of these languages inflects it."""
        opening = phrase.words[0]
        for first in range(len(self.words) - len(phrase.words) + 1):
            if self.words[first][:2] != opening[:2] and not self.words[first].endswith(opening[-3:]):
                continue  # neither an ending nor a clitic could make the difference
            found = self.matches[first : first + len(phrase.words)]
            if not all(_is_form_of(word[0], gold[0], languages) for word, gold in zip(found, phrase.matches)):
                continue
            if not _is_inside_another_word(self.text, found[0].start(), found[-1].end()):
                return True
        return False


@lru_cache(2**16)
def fold(word: str) -> str:
    """Return a word without case or accents, and in Simplified characters."""
    word = unicodedata.normalize("NFKD", word).casefold()
    word = unicodedata.normalize("NFC", _ACCENT.sub("", word))
    if regex.match(r"\p{Han}", word):
        return simplify(word)
    return word.translate(_SAME_LETTERS)


def _is_form_of(word: str, gold: str, languages: Collection[str]) -> bool:
    folded_word = fold(word)
    folded_gold = fold(gold)
    if folded_word == folded_gold:
        return True
    if min(len(folded_word), len(folded_gold)) < 3 or not _LETTERS.fullmatch(word + gold):
        return False
    stem = _ARTICLE.sub("", folded_gold)
    if folded_word.endswith(stem) and _CLITICS.fullmatch(folded_word.removesuffix(stem)):
        return True
    if folded_word[:2] != folded_gold[:2]:  # so most words need no dictionary
        return False
    is_name = gold[0].isupper()
    shortest = _NAME_STEM if is_name and word[0].isupper() else _WORD_STEM
    if any(len(stem) >= shortest for stem in _stems(word) & _stems(gold)):
        return True
    for language in languages:
        lemma = _lemma(word, language)
        if lemma == folded_gold:
            return True
        if lemma == _lemma(gold, language) and (word[0].isupper() or not is_name):  # Manning is no form of man
            return True
    return False


def _stems(word: str) -> set[str]:
    """Return a Cyrillic word without each case ending that it may have. The dictionaries lack most names and terms."""
    return {fold(word[: ending.start()]) for ending in _CASE_ENDING.finditer(word, overlapped=True)}


@lru_cache(2**16)
def _lemma(word: str, language: str) -> str:
    """Return the word's folded dictionary form. A word that the dictionary lacks is not guessed at."""
    import simplemma
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    language = {"no": "nb", "sr": "hbs", "hr": "hbs", "bs": "hbs", "fil": "tl"}.get(language, language)
    if language in SUPPORTED_LANGUAGES and simplemma.is_known(word, language, low_memory=True):
        word = simplemma.lemmatize(word, language, low_memory=True)
    return fold(word)


def _is_inside_another_word(text: str, start: int, end: int) -> bool:
    """Return whether a Chinese, Japanese or Korean word list reads this span as part of something else.

    Either the likeliest split into words has none that begins there (京都 in 東京都), or a longer word does (印度 in
    印度尼西亚). That is not so with one more character such as "city", except in katakana, nor with a commoner word.
    """
    if not _CJK.fullmatch(text, start, end):
        return False
    before = text[max(0, start - _REACH) : start]
    span = text[start:end]
    after = text[end : end + _REACH]
    if regex.search(r"\p{Hangul}", span):
        language = "ko"
    elif regex.search(r"[\p{Hiragana}\p{Katakana}]", text):
        language = "ja"
    else:
        language = "zh"
        before, span, after = ("".join(map(fold, part)) for part in (before, span, after))
    frequencies = wordfreq.get_frequency_dict(language)

    split_at_start = _likelihood(before, frequencies) * _likelihood(span + after, frequencies)
    if not math.isclose(split_at_start, _likelihood(before + span + after, frequencies)):
        return True
    for length in range(1, len(after) + 1):
        tail = after[:length]
        if regex.match(r"\p{Katakana}", tail) and span + tail in frequencies:
            return True
        if length > 1 and frequencies.get(span + tail, 0) > frequencies.get(tail, 0):
            return True
    return False


def _likelihood(text: str, frequencies: dict[str, float]) -> float:
    """Return the product of the words' frequencies, in the split of the text that makes it largest."""
    best = [1.0]  # for each beginning of the text
    for end in range(1, len(text) + 1):
        splits = [best[start] * frequencies.get(text[start:end], 0) for start in range(end)]
        best.append(max(*splits, best[-1] * _UNLISTED))
    return best[-1]
