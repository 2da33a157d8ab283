"""Text in the right script that is not made of the language's words."""

import unicodedata
from functools import cache

from ontarget.verdicts import forms, lexicon
from ontarget.verdicts.characters import DENSE
from ontarget.verdicts.words import Words

# Shares of known words, or of known character pairs, that over 99.5% of FLORES dev sentences reach.
_LEAST, _LEAST_PAIRS = 0.35, {"zh": 0.25, "ja": 0.3, "ko": 0.35}
_STEM = 6  # letters, so that endings do not matter


def is_gibberish(text: str, language: str) -> bool:
    """Judged on the beginning. Short texts, and languages without a word list, get the benefit of the doubt."""
    if not lexicon.has_list(language):
        return False
    text = unicodedata.normalize("NFKC", " ".join(text[:2000].split())[:240])
    if language in _LEAST_PAIRS:
        runs = " ".join(DENSE.findall(text))
        pieces, least = _pairs((forms.simplify(runs) if language == "zh" else runs).split()), 12
    else:
        words = [word for word in Words(text).tokens[:24] if len(word) > 2 and not word[0].isupper()]
        pieces, least = [lexicon.fold(word)[:_STEM] for word in words], 6
    known = sum(piece in _known(language) for piece in pieces)
    return len(pieces) >= least and known < _LEAST_PAIRS.get(language, _LEAST) * len(pieces)


def _pairs(words: list[str]) -> list[str]:
    return [word[i : i + 2] for word in words for i in range(len(word) - 1)]


@cache
def _known(language: str) -> set[str]:
    words = lexicon.words(language)
    return set(_pairs(words)) if language in _LEAST_PAIRS else {word[:_STEM] for word in words}
