"""Does a text say what another one said? The comparison behind `ot.meaning` and the faithful guard.

Each sentence is aligned with the run of sentences in the other text that is nearest to it. An encoder hardly notices
a changed number or name, so those are compared apart. One that the other text does not spell may still be there, as
`Germany` is in `德国`. So we delete it: if its sentence then comes nearer to the other text, it was not there.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ontarget.scoring.encoder import Encoder
from ontarget.scoring.facts import Fact, Statement
from ontarget.scoring.numerals import normalize
from ontarget.scoring.sense import SENTENCE_BREAK
from ontarget.verdicts.text import UNIT, Span

MEANING_RULES = 1  # raise it whenever a comparison may change
_LONGEST_RUN = 3  # sentences that one sentence may be aligned with
_STRAY = 0.2  # a sentence this far below the threshold was added or dropped
_SHORTEST_STRAY = 6  # words; a shorter sentence, such as "Sure!", may come or go
# How much nearer its deletion must bring a sentence, for a fact to count as changed. Translators often drop a name.
_MARGINS = {"digits": 0.0, "added": 0.02, "lost": 0.04}
_BATCH = 256  # pairs


@dataclass(frozen=True)
class Pair:
    original: str
    answer: str
    is_original_cut_off: bool = False  # by the token limit, so that the answer may say more
    is_answer_cut_off: bool = False  # if both are, it may also say less


@dataclass(frozen=True)
class Comparison:
    meaning: float
    changed_facts: tuple[str, ...]
    faithful: bool


def compare(encoder: Encoder, pairs: Iterable[Pair], threshold: float) -> dict[Pair, Comparison]:
    """Return the comparison of each pair."""
    comparisons = {}
    open_pairs = []
    for pair in dict.fromkeys(pairs):
        if not UNIT.search(normalize(pair.answer)) or not UNIT.search(normalize(pair.original)):
            comparisons[pair] = Comparison(0.0, (), False)
        elif pair.answer == pair.original:
            comparisons[pair] = Comparison(1.0, (), True)
        else:
            open_pairs.append(pair)

    for start in range(0, len(open_pairs), _BATCH):
        sides = {pair: _sides(pair, encoder.fits) for pair in open_pairs[start : start + _BATCH]}
        texts = list(dict.fromkeys(text for both in sides.values() for side in both for text in side.texts()))
        vectors = dict(zip(texts, encoder.vectors(texts)))
        for pair, (original, answer) in sides.items():
            comparisons[pair] = _comparison(pair, original, answer, vectors, threshold)
    return comparisons


class _Side:
    """One text of a pair: its sentences, and those of its facts that the other text does not spell."""

    def __init__(self, statement: Statement, other: Statement, change: str, fits: Callable[[str], bool]) -> None:
        self.text = statement.text
        self.change = change  # the word for a fact that only this text has
        self.spans = _sentence_spans(self.text, fits)
        self.sentences = [self.text[start:end] for start, end in self.spans]
        self.lengths = np.array([max(1, len(sentence)) for sentence in self.sentences])
        self.numbers = statement.numbers_not_in(other)
        self.names = statement.names_not_in(other)
        self.similarities = np.zeros(len(self.spans))  # of each sentence to its counterpart, once they are aligned
        self.counterparts = np.zeros((0, 0))  # their vectors

    @cached_property
    def _without(self) -> dict[Fact, tuple[int, str]]:
        """For each fact, the number of its sentence, and that sentence without it."""
        without = {}
        for fact in (*self.numbers, *self.names):
            number = next(number for number, (_, end) in enumerate(self.spans) if fact.start < end)
            start, end = self.spans[number]
            without[fact] = number, f"{self.text[start : fact.start].rstrip()} {self.text[fact.end : end].lstrip()}"
        return without

    def texts(self) -> list[str]:
        """Return all that must be encoded."""
        return [*self.sentences, *(text for _, text in self._without.values())]

    def align_with(self, other: "_Side", vectors: dict[str, np.ndarray]) -> None:
        """Find each sentence's counterpart. The sentences of a counterpart share its similarity."""
        weighted = np.stack([vectors[sentence] for sentence in other.sentences]) * other.lengths[:, None]
        runs = []
        for first in range(len(weighted)):
            runs += [slice(first, end) for end in range(first + 1, min(first + _LONGEST_RUN, len(weighted)) + 1)]
        run_vectors = np.stack([weighted[run].sum(axis=0) for run in runs])
        run_vectors /= np.linalg.norm(run_vectors, axis=1, keepdims=True)

        similarities = np.stack([vectors[sentence] for sentence in self.sentences]) @ run_vectors.T
        nearest = similarities.argmax(axis=1)
        self.counterparts = run_vectors[nearest]
        self.similarities = np.maximum(self.similarities, similarities.max(axis=1))
        for run_number, similarity in zip(nearest, similarities.max(axis=1)):
            run = runs[run_number]
            other.similarities[run] = np.maximum(other.similarities[run], similarity)

    @property
    def similarity(self) -> float:
        return float(np.average(self.similarities, weights=self.lengths))

    def has_stray_sentence(self, threshold: float) -> bool:
        for sentence, similarity in zip(self.sentences, self.similarities):
            if similarity < threshold - _STRAY and len(UNIT.findall(sentence)) >= _SHORTEST_STRAY:
                return True
        return False

    def changes(self, facts: Sequence[Fact], vectors: dict[str, np.ndarray]) -> list[str]:
        """Describe those of the facts whose deletion brings their sentence nearer to its counterpart."""
        changes = []
        for fact in facts:
            number, without = self._without[fact]
            gain = (vectors[without] - vectors[self.sentences[number]]) @ self.counterparts[number]
            if gain > _MARGINS["digits" if fact.is_in_digits else self.change]:
                changes.append(f"{self.change} {fact.text}")
        return changes


def _sides(pair: Pair, fits: Callable[[str], bool]) -> tuple[_Side, _Side]:
    original = Statement(pair.original)
    answer = Statement(pair.answer)
    return _Side(original, answer, "lost", fits), _Side(answer, original, "added", fits)


def _comparison(
    pair: Pair, original: _Side, answer: _Side, vectors: dict[str, np.ndarray], threshold: float
) -> Comparison:
    original.align_with(answer, vectors)
    answer.align_with(original, vectors)
    sides = [original, answer]  # those that must be found in the other text
    if pair.is_original_cut_off and pair.is_answer_cut_off:
        sides = [max(sides, key=lambda side: side.similarity)]
    elif pair.is_original_cut_off:
        sides = [original]

    # Where each text has a number that the other lacks, one became the other, whatever the encoder makes of them.
    changes = [f"{old.text} → {new.text}" for old, new in zip(original.numbers, answer.numbers)]
    altered = len(changes)
    for side in sides:
        changes += side.changes([*side.numbers[altered:], *side.names], vectors)

    meaning = min(0.9999, float(np.mean([side.similarity for side in sides])))  # only equal texts have 1
    has_stray_sentence = any(side.has_stray_sentence(threshold) for side in sides)
    is_faithful = meaning >= threshold and not changes and not has_stray_sentence
    return Comparison(round(meaning, 4), tuple(dict.fromkeys(changes)), is_faithful)


def _sentence_spans(text: str, fits: Callable[[str], bool]) -> list[Span]:
    """Return the spans of a text's sentences. One that the encoder would cut off is halved until it fits."""
    breaks = [match.span() for match in SENTENCE_BREAK.finditer(text)]
    starts = [0, *(end for _, end in breaks)]
    ends = [*(start for start, _ in breaks), len(text)]
    waiting = [(start, end) for start, end in zip(starts, ends) if UNIT.search(text, start, end)]
    spans = []
    while waiting:
        start, end = waiting.pop()
        if end - start < 2 or fits(text[start:end]):
            spans.append((start, end))
            continue
        middle = (start + end) // 2
        space = text.find(" ", middle, middle + (end - middle) // 2)
        middle = max(middle, space)
        waiting += [(start, middle), (middle, end)]
    return sorted(spans) or [(0, len(text))]
