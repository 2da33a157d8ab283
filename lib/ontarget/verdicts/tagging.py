"""Find the foreign stretches of some prose.

A word's place may excuse it, as a name or a term, or count against it. A stretch is then foreign if its evidence
exceeds what it costs to switch into the rival language and out again.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np

from ontarget.verdicts import evidence as ev
from ontarget.verdicts import lexicon
from ontarget.verdicts.detectors import is_kin
from ontarget.verdicts.evidence import DECISIVE, Evidence
from ontarget.verdicts.prose import blank_non_prose
from ontarget.verdicts.text import ACRONYM, CJK, GLUED, JOINED, SENTENCE, SPACE, UNSPACED, WORD, Words, runs_of

# What a switch costs, as log10 odds, inside a sentence and at its edge.
_USUAL_COSTS = (2.0, 1.0)  # to another script, to English, or to Russian
_OTHER_COSTS = (2.5, 2.0)
_ROUNDING = 1e-3  # a score must exceed this
_NO_NAME = 1.8  # a word with these log10 odds for the wanted language is no name, which is as common in any language
_PAST_EXCUSES = 20  # more foreign words than these, if they are a third of the text, are not all terms
_LONGEST_TITLE = 9  # words: a longer sentence with a capital on every word is no name
PARTICLES = frozenset(
    "of the and is in on for to at a an as by from with van von der den bin".split()
    + "de la le du des à au aux del da das do dos di della alla el al".split()
)
_BRAND = re.compile("[a-z]+[A-Z][a-z]")  # iPhone
_TAKES_AFFIXES = runs_of(UNSPACED + r"\p{Hangul}")  # in these scripts, words touch whatever stands beside them


@dataclass(frozen=True)
class Stretch:
    first: int
    end: int
    column: int  # of the evidence that found it
    rival: str | None  # the language of that column, if it has one


class Tagged:
    """The foreign `stretches` of a text that has at least one word. `sizes`, `is_home` and `is_name` are by word."""

    def __init__(self, words: Words, evidence: Evidence, prompt: str = "") -> None:
        self.words = words
        self.evidence = evidence
        rows = evidence.rows(words.tokens)
        self.sizes = rows[:, ev.SIZE]
        self._traits = rows[:, : ev.TRAITS] > 0
        self._odds = rows[:, ev.TRAITS :]
        self.is_home = self._traits[:, ev.HOME]

        is_english_heading = self._find_english_headings()
        self.is_name = self._find_names(is_english_heading)
        self._excuse(self.is_name)
        for i in is_english_heading.nonzero()[0]:
            self._odds[i] *= 2  # a heading has only a word or two to pay for both its switches
        if not self.is_home.all():
            self._weigh_other_scripts()
        self._weigh_sentences()

        is_at_edge = (words.edges == SENTENCE).view(np.uint8)
        costs = _switch_costs(evidence)[is_at_edge]
        is_suspect = best_scores(self._odds, costs).max() > _ROUNDING
        if is_suspect or self._possible_leftovers().any():  # most answers need no look at the prompt
            self._weigh_terms(prompt)
            is_suspect = True
        self.stretches = self._find_stretches(costs) if is_suspect else []

    def is_foreign(self) -> np.ndarray:
        """Mark the words of the stretches."""
        is_foreign = np.zeros(len(self.sizes), bool)
        for stretch in self.stretches:
            is_foreign[stretch.first : stretch.end] = True
        return is_foreign

    def foreign_share(self) -> float:
        """Return the stretches' share of the words, names apart."""
        if not self.stretches:
            return 0.0
        sizes = self.sizes * ~self.is_name
        return float(sizes[self.is_foreign()].sum() / max(sizes.sum(), 0.5))

    def excuse(self, stretches: list[Stretch]) -> None:
        """Let these stretches count for nothing, as names do."""
        for stretch in stretches:
            self.is_name[stretch.first : stretch.end] = True
        self.stretches = sorted(set(self.stretches) - set(stretches), key=lambda stretch: stretch.first)

    def speaks_for_wanted(self, chosen: np.ndarray) -> bool:
        """Return whether the chosen words belong to the wanted language, even if they are all capitalised."""
        if not self.is_home[chosen].all() or self.evidence.script != "Latn":
            return bool(self.is_home[chosen].any())
        return bool(chosen.any() and np.median(self._list_odds(chosen).mean(axis=0)) < -_NO_NAME)

    def odds_for(self, rival: str | None, chosen: np.ndarray) -> float | None:
        """Return the log10 odds that the lists give the chosen words for a rival, if both languages have a list."""
        if not self.evidence.is_listed or rival not in self.evidence.rivals:
            return None
        odds = self._list_odds(chosen)[:, self.evidence.rivals.index(rival)]
        return float((odds + ev.DOUBT).sum())

    def share(self, trait: int, first: int = 0, end: int | None = None) -> float:
        """Return the share of a run of words that have a trait."""
        has_trait = self._traits[first:end, trait]
        return np.count_nonzero(has_trait) / len(has_trait)

    def _list_odds(self, chosen: np.ndarray) -> np.ndarray:
        """Return what the lists say of the chosen words, before any is excused."""
        return self.evidence.rows(self.words.tokens)[chosen, ev.TRAITS + ev.LISTS :]

    def _excuse(self, chosen: np.ndarray) -> None:
        """Let the chosen words speak for the wanted language, but never against it."""
        indices = chosen.nonzero()[0]
        if len(indices):
            self._odds[indices] = np.minimum(self._odds.take(indices, axis=0), 0)

    def _find_english_headings(self) -> np.ndarray:
        """Mark the everyday English words of sentences that stand alone."""
        is_marked = self._traits[:, ev.ENGLISH].tolist()
        for first, end in self.words.sentences:
            if any(is_marked[first:end]) and (not self._stands_alone(first, end) or self._is_title(first, end)):
                is_marked[first:end] = [False] * (end - first)
        return np.array(is_marked)

    def _stands_alone(self, first: int, end: int) -> bool:
        """Return whether a sentence is a heading, a cry or the whole text, with no lower-case word that is wanted."""
        words = self.words
        traits = self._traits[first:end]
        is_whole_text = end - first == len(words.tokens) and (end - first > 1 or not traits[0, ev.HOME])
        is_cry = end - first == 1 and words.gaps[end].startswith("!")
        if not (is_whole_text or is_cry or words.is_heading(first, end)):
            return False
        return not (traits[:, ev.HOME] & ~traits[:, ev.CAPITAL] & ~traits[:, ev.ENGLISH]).any()

    def _is_title(self, first: int, end: int) -> bool:
        """Return whether a sentence that stands alone is a name, such as `Empire State Building` in a list."""
        words = self.words
        capitalised = [i for i in range(first, end) if words.tokens[i][0].isupper()]
        heading_words = sum(words.tokens[i].lower() in lexicon.vocabulary("headings") for i in capitalised)
        is_numbered = end - first == 1 and words.gaps[end][1:2].isdigit() and words.tokens[first].istitle()  # Day 2
        if is_numbered or 2 * heading_words >= len(capitalised):
            return False
        if words.is_item(first):
            return True
        english_words = sum(self._traits[i, ev.ENGLISH] and not ACRONYM.fullmatch(words.tokens[i]) for i in capitalised)
        return not heading_words and 3 * english_words < 2 * len(capitalised)

    def _find_names(self, is_english_heading: np.ndarray) -> np.ndarray:
        """Mark the capitalised words, but not the first of a sentence, a sentence in capitals, or a heading."""
        words = self.words
        is_capital = self._traits[:, ev.CAPITAL]
        if not is_capital.any() or (words.text.isupper() and self.is_home.all()):
            return np.zeros_like(is_capital)
        is_name = is_capital.copy()
        may_begin_name = is_capital & ~self._traits[:, ev.EVERYDAY]
        for first, end in words.sentences:
            may_begin_name[first] |= is_capital[first] and words.is_item(first)
            if self._is_shouted(first, end):
                is_name[first:end] = False
            elif end - first > 1 and not is_capital[first + 1] and self.is_home[first] == self.is_home[first + 1]:
                is_name[first] = is_capital[first] and not words.tokens[first].istitle()
        is_name &= ~is_english_heading

        # Small words between two names are part of them: Lord of the Rings, or Jardín de la Unión to open a sentence.
        may_begin_name |= is_name
        for first in np.flatnonzero(may_begin_name[:-2] & ~is_capital[1:-1]).tolist():
            end = first + 1
            while end < len(is_name) - 1 and words.tokens[end] in PARTICLES and words.edges[end] != SENTENCE:
                end += 1
            if is_name[end] and words.edges[end] <= SPACE:
                is_name[first:end] = True
        return is_name

    def _is_shouted(self, first: int, end: int) -> bool:
        """Return whether a sentence is in capitals, or is a long one with a capital even on `The` and `Is`."""
        tokens = self.words.tokens[first:end]
        if len(tokens) <= 3 or any(token == token.lower() for token in tokens if len(token) > 1):
            return False
        if self.words.between(first, end).isupper():
            return True
        return len(tokens) > _LONGEST_TITLE and lexicon.find_grammar(lexicon.fold_all(tokens)).mean() >= 1 / 3

    def _weigh_other_scripts(self) -> None:
        """Take a word in another script for a term if it is alone or hyphenated, and for foreign if it is glued on."""
        tokens = self.words.tokens
        edges = self.words.edges
        odds = self._odds[:, ev.SCRIPT]
        is_other = ~self.is_home
        joins_two_others = np.zeros(len(edges), bool)
        joins_two_others[1:-1] = is_other[:-1] & is_other[1:] & (edges[1:-1] <= SPACE)
        is_alone = ~joins_two_others[:-1] & ~joins_two_others[1:]
        odds[is_other & is_alone & ~self._traits[:, ev.EVERYDAY]] = 0

        is_attached = (edges[:-1] <= JOINED) | (edges[1:] <= JOINED)
        for i in np.flatnonzero(is_other & is_attached).tolist():
            is_word_end = edges[i] == GLUED and self.is_home[i - 1] and _is_half_a_word(tokens[i], tokens[i - 1])
            is_word_start = edges[i + 1] == GLUED and self.is_home[i + 1] and _is_half_a_word(tokens[i], tokens[i + 1])
            if is_word_end or is_word_start:
                odds[i] = DECISIVE
                self.is_name[i] = False
            elif tokens[i].isascii() and JOINED in (edges[i], edges[i + 1]) and len(tokens[i]) < 9:
                odds[i] = min(odds[i], ev.TERM)

    def _weigh_sentences(self) -> None:
        """Ask the detector about each sentence of which the wanted language's list knows few words."""
        words = self.words
        wanted = self.evidence.language
        self._odds[:, ev.SENTENCE] = -ev.MOST
        sizes = self.sizes * (self.is_home & ~self.is_name)
        unknown_sizes = sizes * ~self._traits[:, ev.KNOWN]
        if len(words.sentences) == 1 or unknown_sizes.sum() <= 1:
            return
        lengths = words.sum_by_sentence(sizes)
        known_lengths = words.sum_by_sentence(sizes - unknown_sizes)
        is_doubtful = (lengths > 2 * _OTHER_COSTS[1]) & (known_lengths < 0.6 * lengths)
        for n in np.flatnonzero(is_doubtful).tolist():
            first, end = words.sentences[n]
            if self._odds[first:end].sum(axis=0).max() > ev.MOST / 2 * lengths[n]:
                continue  # a list has claimed it already
            guesses = self.evidence.detector.guesses(words.between(first, end))
            likeliest = max(guesses, key=guesses.__getitem__, default=wanted)
            if not is_kin(likeliest, wanted) and guesses[likeliest] > 0.8:
                odds_per_word = ev.detector_odds(guesses, likeliest, wanted) / ev.MOST - ev.DOUBT
                self._odds[first:end, ev.SENTENCE] = odds_per_word * sizes[first:end]

    def _weigh_terms(self, prompt: str) -> None:
        """Excuse jargon, and the prompt's terms. An everyday word of a foreign source was left untranslated."""
        suspects = np.flatnonzero(self._odds.max(axis=1) > 0).tolist()
        if len(suspects) > max(_PAST_EXCUSES, len(self.sizes) / 3):
            return
        tokens = [self.words.tokens[i] for i in suspects]
        jargon = _find_jargon(tokens)
        terms, foreign_words = _prompt_words(prompt, lexicon.fold_all(tokens), self.evidence)
        may_be_leftover = self._possible_leftovers()
        is_term = np.zeros_like(self.is_name)
        for i, token in zip(suspects, tokens):
            word = lexicon.fold(token)
            if token in jargon or word in terms:
                is_term[i] = True
            elif word in foreign_words and may_be_leftover[i]:
                likeliest_rival = ev.LISTS + self._odds[i, ev.LISTS :].argmax()
                self._odds[i, likeliest_rival] = DECISIVE
        self._excuse(is_term)

    def _possible_leftovers(self) -> np.ndarray:
        """Mark the everyday words of another language that are in the wanted script, and stand free."""
        traits = self._traits
        is_foreign = self.is_home & traits[:, ev.EVERYDAY] & ~(traits[:, ev.KNOWN] | traits[:, ev.CAPITAL])
        is_apart = self.words.edges >= SPACE
        return is_foreign & is_apart[:-1] & is_apart[1:]

    def _find_stretches(self, costs: np.ndarray) -> list[Stretch]:
        """Let the likeliest rival take its stretches, then the next take from what is left, and so on."""
        odds = self._odds
        rivals = [None] * ev.LISTS + self.evidence.rivals
        stretches = []
        columns = np.arange(len(rivals))
        while len(columns):
            scores = best_scores(odds[:, columns], costs[:, columns])
            if scores.max() <= _ROUNDING:
                break
            column = columns[scores.argmax()]
            columns = columns[(scores > _ROUNDING) & (columns != column)]
            for first, end in best_runs(odds[:, column].tolist(), costs[:, column].tolist()):
                if self._is_confirmed(first, end, rivals[column]):
                    stretches.append(Stretch(first, end, column, rivals[column]))
                    odds[first:end] = -2 * DECISIVE
        return sorted(stretches, key=lambda stretch: stretch.first)

    def _is_confirmed(self, first: int, end: int, rival: str | None) -> bool:
        """Return whether a stretch stands. Lists confuse close languages, so the detector may overrule them."""
        evidence = self.evidence
        if rival is None or (rival in evidence.usual_rivals and evidence.is_listed):
            return True
        language = evidence.detector.identify(self.words.between(first, end), evidence.language)
        return language not in (None, evidence.language)


def best_scores(odds: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the score of each rival's best run of words. `odds` is [words, rivals]; `costs` is [words + 1, rivals]."""
    sums = np.zeros(costs.shape, costs.dtype)
    np.add.accumulate(odds, axis=0, out=sums[1:])
    cheapest_start = np.minimum.accumulate(sums + costs, axis=0)
    return ((sums - costs)[1:] - cheapest_start[:-1]).max(axis=0)


def best_runs(odds: list[float], costs: list[float]) -> list[tuple[int, int]]:
    """Return the runs of words with the highest total score for one rival. This is Viterbi's search with two states."""
    home_score = 0.0
    away_score = -np.inf
    home_path: tuple | None = None  # the finished runs of the best way to each state, as a linked list
    away_path = home_path
    away_since = 0
    for i, cost in enumerate(costs):
        if away_score - cost > home_score + 1e-4:
            home_score = away_score - cost
            home_path = ((away_since, i), away_path)
        if home_score - cost > away_score - 1e-4:
            away_score = home_score - cost
            away_path = home_path
            away_since = i
        if i < len(odds):
            away_score += odds[i]
    runs = []
    while home_path:
        run, home_path = home_path
        runs.append(run)
    return runs[::-1]


@lru_cache(8)
def _switch_costs(evidence: Evidence) -> np.ndarray:
    """Return the costs as [inside a sentence or at its edge, columns of evidence]."""
    costs = [_USUAL_COSTS, _USUAL_COSTS, _OTHER_COSTS]  # SCRIPT, FORM and SENTENCE
    for rival in evidence.rivals:
        costs.append(_USUAL_COSTS if rival in evidence.usual_rivals else _OTHER_COSTS)
    return np.array(costs, np.float32).T


def _is_half_a_word(piece: str, neighbour: str) -> bool:
    """True of `wait` in подоwaitите. A name may take prefixes and endings, and one letter is a slip of the hand."""
    if not piece.isascii():
        return bool(CJK.match(piece)) or (len(piece) > 1 and piece.islower())
    is_name = piece[0].isupper() or bool(_BRAND.match(piece))
    return len(piece) > 1 and not is_name and not _TAKES_AFFIXES.match(neighbour)


def _find_jargon(tokens: list[str]) -> set[str]:
    """Return the foreign words that are jargon of computing or offices. One alone is taken for an ordinary word."""
    listed = lexicon.vocabulary("terms")
    jargon = [token for token in tokens if token in listed or token.removesuffix("s") in listed]
    return set(jargon) if len(jargon) > 1 else set()


def _prompt_words(prompt: str, sought: list[str], evidence: Evidence) -> tuple[set[str], set[str]]:
    """Return the terms that the prompt gives, and its other foreign words, from the lines that have a sought word.

    Terms are the words of its sentences in the wanted language. In the others, they are the names.
    """
    terms: set[str] = set()
    foreign_words: set[str] = set()
    for line, folded_words in _prompt_lines(prompt):
        if not folded_words.isdisjoint(sought):
            line_terms, line_foreign_words = _line_words(line, evidence)
            terms |= line_terms
            foreign_words |= line_foreign_words
    return terms, foreign_words


@lru_cache(256)
def _line_words(line: str, evidence: Evidence) -> tuple[set[str], set[str]]:
    words = Words(line)
    folded = lexicon.fold_all(words.tokens)
    rows = evidence.rows(words.tokens)
    is_foreign_sentence = words.sum_by_sentence(rows[:, ev.TRAITS :].clip(max=ev.MOST)).max(axis=1) > 0
    is_foreign = is_foreign_sentence.repeat(np.diff(words.sentence_starts))
    is_foreign &= (rows[:, ev.CAPITAL] == 0) | (words.edges[:-1] == SENTENCE)
    return set(compress(folded, (~is_foreign).tolist())), set(compress(folded, is_foreign.tolist()))


@lru_cache(256)
def _prompt_lines(prompt: str) -> list[tuple[str, set[str]]]:
    prose = blank_non_prose(prompt)
    return [(line, set(WORD.findall(lexicon.fold(line)))) for line in prose.split("\n")]
