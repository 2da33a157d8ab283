"""Answers that repeat themselves."""

import re

from ontarget.verdicts.prose import Span, gram_size, grams, unit_runs, units

_STUTTER = re.compile(r"(\S.{0,19}?)\1{7,}", re.S)  # a short piece, eight times or more in a row
_ROW = re.compile(r"(?:[^\n.;。；]|\.(?=\d))+[.;。；]?")
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")


def loop(answer: str) -> list[Span]:
    """Where the answer repeats itself, if that is half of it, or if it ends going round and round."""
    # A quick way out: if much of a text repeats, so do several of a dozen evenly spaced pieces of it.
    text = " ".join(answer.casefold().split())
    probes = (text[at : at + 8] for at in range(0, len(text) - 7, max(1, len(text) // 12)))
    if sum(text.find(probe, text.find(probe) + 1) > 0 for probe in probes) < 3:
        return []
    whole, answer = len(units(answer)), _without_figures(answer)
    words = units(answer)
    size = gram_size(words, 4)
    again, seen = [False] * len(words), set()
    for i, gram in enumerate(grams(words, size) if len(set(words)) <= len(words) / 2 + size else ()):
        if gram in seen:
            again[i : i + size] = [True] * size
        seen.add(gram)
    if sum(again) >= max(whole / 2, size + 1):
        return unit_runs(answer, again)
    if circling := _circling(words[:-1], size):  # the token limit may have cut the last word
        return unit_runs(answer, [i >= len(words) - 1 - circling for i in range(len(words))])
    if any(text.count(text[at : at + 6]) >= max(2, len(text) / 60) for at in range(0, len(text), len(text) // 5)):
        stutters = [m.span() for m in _STUTTER.finditer(answer) if len(m[0]) >= 16 and not _is_rule(m[1], words)]
        if 2 * sum(end - start for start, end in stutters) >= len(text):
            return stutters
    return []


def _circling(words: list[str], size: int) -> int:
    """The length of a periodic ending that is a quarter of the text with three rounds, or nearly all of it."""
    for period in range(1, min(len(words), 40)):
        repeated = 0
        while repeated + period < len(words) and words[-1 - repeated] == words[-1 - repeated - period]:
            repeated += 1
        length = repeated + period
        thrice = repeated >= 2 * period and length >= max(size, len(words) / 4)
        if (thrice or (repeated > size and length >= 0.75 * len(words))) and not words[-1].isdigit():
            return length
    return 0


def _is_rule(piece: str, words: list[str]) -> bool:
    """Dashes that draw a table or underline a heading, in an answer that has words too."""
    return len(words) > 3 and not piece.strip("-=_|:+─ ")


def _without_figures(answer: str) -> str:
    """Rows that bring new figures, such as a year and its count, are no repeats, however alike their words are."""
    seen = set()

    def row(match: re.Match[str]) -> str:
        figures = tuple(_FIGURE.findall(match[0]))
        is_new = len(figures) >= 2 and 2 * len(set(figures)) > len(figures) and figures not in seen
        seen.add(figures)
        return " " * len(match[0]) if is_new else match[0]

    return _ROW.sub(row, answer)
