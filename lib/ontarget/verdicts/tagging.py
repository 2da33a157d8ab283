"""Tag the foreign stretches of some prose. A word's place may excuse it, as a name or a term, or count against it."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ontarget.verdicts import evidence as ev
from ontarget.verdicts import lexicon, prose
from ontarget.verdicts.characters import DENSE, UNSPACED, runs_of
from ontarget.verdicts.evidence import DECISIVE, Witness
from ontarget.verdicts.identify import identify, is_kin
from ontarget.verdicts.stretches import best_scores, stretches
from ontarget.verdicts.words import GLUED, JOINED, SENTENCE, SPACE, Words

# What a switch costs, as log10 odds, inside a sentence and at its edge.
_TO_USUAL = (2.0, 1.0)  # to another script, to English, or to Russian
_TO_OTHER = (2.5, 2.0)
_ANY = 1e-3  # a score above rounding error
_OURS = 1.8  # log10 odds for each word: a name is about as common in any language
_PARTICLES = frozenset("of the and in on for to at a de la le du des van von der den del da di el al bin".split())
_BRAND = re.compile("[a-z]+[A-Z][a-z]")  # iPhone
_TAKES_AFFIXES = runs_of(UNSPACED + r"\p{Hangul}")  # in these scripts, words touch whatever stands beside them


@dataclass(frozen=True)
class Stretch:
    first: int
    end: int
    column: int  # of the evidence that found it
    rival: str | None  # the language of that column, if it has one


class Tagged:
    """The `stretches` of a text, which has at least one word, with the `sizes` of its words and which are `names`."""

    def __init__(self, words: Words, witness: Witness, prompt: str = "") -> None:
        self.words, self.witness = words, witness
        rows = witness.rows(words.tokens)
        self.sizes, self._flags, self._evidence = rows[:, ev.SIZE], rows[:, : ev.FLAGS] > 0, rows[:, ev.FLAGS :]
        self.is_home = self._flags[:, ev.HOME]
        self._is_english_heading = self._english_headings()
        self.names = self._names()
        self._excuse(self.names)
        for i in self._is_english_heading.nonzero()[0]:
            self._evidence[i] *= 2  # a heading has a word or two to pay for both its switches
        if not self.is_home.all():
            self._weigh_neighbours()
        self._weigh_sentences()
        self._costs = _costs(witness)[(words.edges == SENTENCE).view(np.uint8)]
        is_suspect = best_scores(self._evidence, self._costs).max() > _ANY
        if prompt and (is_suspect or self._leftovers().any()):
            self._weigh_prompt(prompt)
            is_suspect = True
        self.stretches = self._stretches() if is_suspect else []

    def speaks_for_wanted(self, chosen: np.ndarray) -> bool:
        """Whether these words, even if they are all capitalised, are ours rather than most rivals'."""
        if not self.is_home[chosen].all() or self.witness.script != "Latn":
            return bool(self.is_home[chosen].any())
        return bool(chosen.any() and np.median(self._listed(chosen).mean(axis=0)) < -_OURS)

    def lean(self, chosen: np.ndarray, rival: str | None) -> float | None:
        """The log10 odds that the word lists give these words for a rival, if both languages have one."""
        if not self.witness.is_listed or rival not in self.witness.rivals:
            return None
        return float((self._listed(chosen)[:, self.witness.rivals.index(rival)] + ev.DOUBT).sum())

    def share(self, flag: int, first: int = 0, end: int | None = None) -> float:
        """Of these words, how many have a flag."""
        flags = self._flags[first:end, flag]
        return np.count_nonzero(flags) / len(flags)

    def _listed(self, chosen: np.ndarray) -> np.ndarray:
        """What the lists say of some words, before any is excused."""
        return self.witness.rows(self.words.tokens)[chosen, ev.FLAGS + ev.LISTS :]

    def _excuse(self, chosen: np.ndarray) -> None:
        """These words may still speak for the wanted language, but never against it."""
        if len(at := chosen.nonzero()[0]):
            self._evidence[at] = np.minimum(self._evidence.take(at, axis=0), 0)

    def _names(self) -> np.ndarray:
        """Capitalised words, but not the first of a sentence, a sentence in capitals, or an English heading."""
        words, capital = self.words, self._flags[:, ev.CAPITAL]
        if not capital.any() or (words.text.isupper() and (self.is_home.all() or len(words.tokens) > 3)):
            return np.zeros_like(capital)
        names, starts = capital.copy(), words.sentence_starts.tolist()
        for first, end in zip(starts, starts[1:]):
            if end - first > 3 and words.tokens[first].isupper() and words.between(first, end).isupper():
                names[first:end] = False
            elif end - first > 1 and not capital[first + 1] and self.is_home[first] == self.is_home[first + 1]:
                names[first] = capital[first] and not words.tokens[first].istitle()
        names &= ~self._is_english_heading
        # Small words between two names are part of them: Lord of the Rings, or Jardín de la Unión to open a sentence.
        may_begin = names | (capital & ~self._flags[:, ev.ORDINARY])
        for i in np.flatnonzero(may_begin[:-2] & ~capital[1:-1]).tolist():
            end = i + 1
            while end < len(names) - 1 and words.tokens[end] in _PARTICLES and words.edges[end] <= SPACE:
                end += 1
            if names[end] and words.edges[end] <= SPACE:
                names[i:end] = True
        return names

    def _english_headings(self) -> np.ndarray:
        """The everyday English words of sentences that stand alone."""
        english, starts = self._flags[:, ev.ENGLISH].tolist(), self.words.sentence_starts.tolist()
        for first, end in zip(starts, starts[1:]):
            if any(english[first:end]) and not self._stands_alone(first, end):
                english[first:end] = [False] * (end - first)
        return np.array(english)

    def _stands_alone(self, first: int, end: int) -> bool:
        """Whether a sentence is a heading, a label, a cry or the whole text, with no lower-case word of ours."""
        words, flags = self.words, self._flags[first:end]
        is_whole = end - first == len(words.tokens) and (end - first > 1 or not flags[0, ev.HOME])
        is_cry = end - first == 1 and words.gaps[end].startswith("!")
        if not (is_whole or is_cry or words.is_heading(first, end)):
            return False
        return not (flags[:, ev.HOME] & ~flags[:, ev.CAPITAL] & ~flags[:, ev.ENGLISH]).any()

    def _weigh_neighbours(self) -> None:
        """A word in another script is a term if set off or hyphenated, and half a word if it touches one of ours."""
        words, edges, script = self.words, self.words.edges, self._evidence[:, ev.SCRIPT]
        foreign, ordinary = ~self.is_home, self._flags[:, ev.ORDINARY]
        has_company = np.zeros(len(edges), bool)
        has_company[1:-1] = foreign[:-1] & foreign[1:] & (edges[1:-1] <= SPACE)
        script[foreign & ~ordinary & ~has_company[:-1] & ~has_company[1:]] = 0
        for i in np.flatnonzero(foreign & ((edges[:-1] <= JOINED) | (edges[1:] <= JOINED))).tolist():
            token = words.tokens[i]
            touched = [j for j, edge in ((i - 1, edges[i]), (i + 1, edges[i + 1])) if edge == GLUED and self.is_home[j]]
            if any(_is_half_a_word(token, words.tokens[j]) for j in touched):
                script[i], self.names[i] = DECISIVE, False
            elif token.isascii() and JOINED in (edges[i], edges[i + 1]) and len(token) < 9:
                script[i] = min(script[i], ev.TERM)

    def _weigh_sentences(self) -> None:
        """Where the list knows few of a sentence's words, the detector says whether it is in some other language."""
        words, witness = self.words, self.witness
        self._evidence[:, ev.SENTENCE] = -ev.MOST
        counted = self.sizes * (self.is_home & ~self.names)
        unknown = counted * ~self._flags[:, ev.KNOWN]
        if len(words.sentence_starts) == 2 or unknown.sum() <= 1:
            return
        sizes, known = words.per_sentence(counted), words.per_sentence(counted - unknown)
        for n in np.flatnonzero((sizes > 2 * _TO_OTHER[1]) & (known < 0.6 * sizes)).tolist():
            first, end = words.sentence_starts[n : n + 2].tolist()
            if self._evidence[first:end].sum(axis=0).max() > ev.MOST / 2 * sizes[n]:
                continue  # a list has claimed it already
            guesses = witness.detector.guesses(words.between(first, end))
            best = max(guesses, key=guesses.__getitem__, default=witness.language)
            if not is_kin(best, witness.language) and guesses[best] > 0.8:
                each = ev.odds(guesses, best, witness.language) / ev.MOST - ev.DOUBT
                self._evidence[first:end, ev.SENTENCE] = each * counted[first:end]

    def _weigh_prompt(self, prompt: str) -> None:
        """The user's own terms are excused. An ordinary word from a foreign source or passage was left untranslated."""
        terms, foreign = _prompt_words(prompt, self.witness)
        excused, leftovers = np.zeros_like(self.names), self._leftovers()
        for i in np.flatnonzero(self._evidence.max(axis=1) > 0).tolist():
            word = lexicon.fold(self.words.tokens[i])
            if word in terms:
                excused[i] = True
            elif word in foreign and leftovers[i]:
                self._evidence[i, ev.LISTS + self._evidence[i, ev.LISTS :].argmax()] = DECISIVE
        self._excuse(excused)

    def _leftovers(self) -> np.ndarray:
        """Everyday words of another language in our script, standing free."""
        flags, is_free = self._flags, self.words.edges >= SPACE
        is_theirs = self.is_home & flags[:, ev.ORDINARY] & ~(flags[:, ev.KNOWN] | flags[:, ev.CAPITAL])
        return is_theirs & is_free[:-1] & is_free[1:]

    def _stretches(self) -> list[Stretch]:
        """The likeliest rival takes its stretches, then the next takes from what is left, and so on."""
        evidence, costs, rivals = self._evidence, self._costs, [None, None, None, *self.witness.rivals]
        found: list[Stretch] = []
        columns = np.arange(len(rivals))
        while (scores := best_scores(evidence[:, columns], costs[:, columns])).max(initial=0) > _ANY:
            column = columns[scores.argmax()]
            columns = columns[(scores > _ANY) & (columns != column)]
            for first, end in stretches(evidence[:, column].tolist(), costs[:, column].tolist()):
                if self._is_confirmed(first, end, rivals[column]):
                    found.append(Stretch(first, end, column, rivals[column]))
                    evidence[first:end] = -2 * DECISIVE
        return sorted(found, key=lambda stretch: stretch.first)

    def _is_confirmed(self, first: int, end: int, rival: str | None) -> bool:
        """Lists confuse close languages, so the detector may overrule them."""
        if rival is None or (rival in self.witness.usual and self.witness.is_listed):
            return True
        found = identify(self.words.between(first, end), self.witness.detector, self.witness.language)
        return found not in (None, self.witness.language)


@lru_cache(8)
def _costs(witness: Witness) -> np.ndarray:
    """[inside a sentence or at its edge, columns]"""
    listed = [_TO_USUAL if rival in witness.usual else _TO_OTHER for rival in witness.rivals]
    return np.array([_TO_USUAL, _TO_USUAL, _TO_OTHER, *listed], np.float32).T


def _is_half_a_word(piece: str, touched: str) -> bool:
    """As `wait` is in подоwaitите. A name may take our prefixes and endings, and one letter is a slip of the hand."""
    if not piece.isascii():
        return bool(DENSE.match(piece)) or (len(piece) > 1 and piece.islower())
    is_name = piece[0].isupper() or bool(_BRAND.match(piece))
    return len(piece) > 1 and not is_name and not _TAKES_AFFIXES.match(touched)


@lru_cache(8)
def _prompt_words(prompt: str, witness: Witness) -> tuple[set[str], set[str]]:
    """The words of the prompt's sentences in the wanted language, and those of its other sentences."""
    words = Words(prose.prose(prompt))
    if not words.tokens:
        return set(), set()
    evidence = witness.rows(words.tokens)[:, ev.FLAGS :].clip(max=ev.MOST)
    is_foreign = np.repeat(words.per_sentence(evidence).max(axis=1) > 0, np.diff(words.sentence_starts)).tolist()
    folded = list(map(lexicon.fold, words.tokens))
    return {w for w, f in zip(folded, is_foreign) if not f}, {w for w, f in zip(folded, is_foreign) if f}
