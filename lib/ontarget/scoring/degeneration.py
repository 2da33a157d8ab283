"""Answers that copy their prompt or repeat themselves."""

import re
import unicodedata
from collections import Counter

from ontarget.scoring.prose import Span, unit_spans, units

_ACCENTS = re.compile("[\u0300-\u036f]")
_STUTTER = re.compile(r"(\S.{0,19}?)\1{7,}", re.S)  # a short piece, eight times or more in a row


def _unaccented(word: str) -> str:
    return (
        word if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", word)) if word[0] < "\u2000" else word
    )


def _weight(unit: str) -> int:
    return 1 if unit.isascii() or len(unit) > 1 else 0


def _gram_size(words: list[str], spaced: int) -> int:
    """Runs of this many units are unlikely to recur by chance; scripts without spaces need longer ones."""
    return spaced if 2 * sum(map(_weight, words)) >= len(words) else 2 * spaced


def _runs(text: str, marked: list[bool]) -> list[Span]:
    spans: list[Span] = []
    for i, (start, end) in enumerate(unit_spans(text)[: len(marked)]):
        if marked[i]:
            spans.append((spans.pop()[0] if i and marked[i - 1] else start, end))
    return spans


def echo(answer: str, prompt: str, *, translation: bool = False) -> list[Span]:
    """Where the answer copies the prompt, if that is most of what it says.

    A short answer may reuse the question's words ("The capital of France is Paris"), or pick from its options. So an
    echo has four fifths of its words in runs from the prompt, and either asks a question, adds no word or covers a
    good part of the prompt.
    """
    if not prompt:
        return []
    said, asked = ([_unaccented(word) for word in units(text)] for text in (answer, prompt))
    if not said or not asked or all(word.isdigit() for word in said):
        return []
    size = min(_gram_size(asked, 2), len(asked))
    grams = set(zip(*(asked[i:] for i in range(size))))
    copied = [False] * len(said)
    for i, gram in enumerate(zip(*(said[i:] for i in range(size)))):
        if gram in grams:
            copied[i : i + size] = [True] * size
    # An answer much longer than the prompt echoes it only by going round it. Going round one phrase is a loop.
    uses = Counter(word for word, is_copy in zip(said, copied) if is_copy)
    variety = sum(n > 1 for n in uses.values()) if len(said) > 2 * len(asked) else len(uses)
    share, covered = sum(copied) / len(said), variety / len(set(asked))
    asks = answer.rstrip()[-1:] in "?？؟" and prompt.rstrip()[-1:] in "?？؟"
    if share < (0.6 if asks else 0.8) or (covered < 0.5 and variety < 4 * size):
        return []
    answers_briefly = not translation and not asks and len(said) < 8 * size and prompt.rstrip()[-1:] in "?？؟"
    if answers_briefly and (set(said) - set(asked) or covered < 0.8) and not re.search("[?？؟]", answer):
        return []
    return _runs(answer, copied)


def loop(answer: str) -> list[Span]:
    """Where the answer repeats itself, if that is half of it or more."""
    # A quick way out: if half of a text repeats, so do several of a dozen evenly spaced pieces of it.
    text = " ".join(answer.casefold().split())
    probes = (text[at : at + 8] for at in range(0, len(text) - 7, max(1, len(text) // 12)))
    if sum(text.count(probe) > 1 for probe in probes) < 3:
        return []
    words = units(answer)
    size = _gram_size(words, 4) if len(set(words)) <= len(words) / 2 + 8 else len(words)
    seen: set[tuple] = set()
    again = [False] * len(words)
    for i in range(len(words) - size + 1):
        if (gram := tuple(words[i : i + size])) in seen:
            again[i : i + size] = [True] * size
        seen.add(gram)
    if sum(again) >= max(len(words) / 2, size + 1):
        return _runs(answer, again)
    if any(
        text.count(text[at : at + 6]) >= max(2, len(text) / 60) for at in range(0, len(text), max(1, len(text) // 5))
    ):
        stutters = [m.span() for m in _STUTTER.finditer(answer) if len(m[0]) >= 16 and not _is_rule(m[1], words)]
        if 2 * sum(end - start for start, end in stutters) >= len(text) > 0:
            return stutters
    return []


def _is_rule(piece: str, words: list[str]) -> bool:
    """Dashes that draw a table or underline a heading, in an answer that has words too."""
    return len(words) > 3 and not piece.strip("-=_|:+─ ")
