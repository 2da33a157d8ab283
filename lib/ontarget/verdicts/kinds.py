"""How an answer left its language."""

from ontarget.verdicts.tagging import Stretch, Tagged
from ontarget.verdicts.words import SENTENCE

_NOTE = 0.5  # a closing remark is less than this share of the answer


def kind_of_mixture(tagged: Tagged, stretch: Stretch) -> str:
    """By where a stretch stands: `heading`, `preamble`, `note`, `drift`, or else `words`."""
    words, first, end = tagged.words, stretch.first, stretch.end
    opens, closes = words.edges[first] == SENTENCE, words.edges[end] == SENTENCE
    is_first, is_last = first == 0, end == len(words.tokens)
    size = tagged.sizes[first:end].sum()
    if not (opens and closes):
        return "drift" if is_last and size >= 5 else "words"
    is_one_sentence = not (words.edges[first + 1 : end] == SENTENCE).any()
    is_marked = "#" in words.gaps[first] or "**" in words.gaps[first]
    if is_one_sentence and words.is_heading(first, end) and (is_marked or not is_first or size <= 2):
        return "heading"
    if is_first:
        return "preamble"
    is_labelled = ":" in words.gaps[first + 1] or (":" in words.gaps[first] and words.edges[first - 1] == SENTENCE)
    is_set_off = is_labelled or any(mark in words.gaps[first] for mark in "\n(（[")
    return "note" if is_last and is_set_off and size < _NOTE * tagged.sizes.sum() else "drift"
