"""The faithful guard: finish other ways too, and keep the answer that best says what the source, or the draft, said."""

import math

from ontarget.engine.search import Candidates
from ontarget.guard.offences import SLIPS, Check
from ontarget.guard.rewinding import Guarding, Procedure, Reader, Rewind, Way, fate
from ontarget.models.tokenising import Tokens
from ontarget.scoring.encoder import Encoder
from ontarget.scoring.similarity import Comparison, Pair, compare

REVISIONS = 2  # the most rounds
RUNNERS_UP = 3  # ways that passed in a rewind and were not taken, which the first round finishes
CLOSE_CALLS = 3  # places where the model nearly took another token, which each round follows
GOOD_ENOUGH = 0.1  # above the threshold of `faithful`: such an answer is not revised
FACT_COST = 0.05  # what a changed number or name takes from `meaning`
_RIVALS = 3  # that are noted at every step


class FaithfulGuarding(Guarding):
    def __init__(
        self,
        reader: Reader,
        check: Check,
        candidates: int,
        lookahead: int,
        max_rewinds: int,
        encoder: Encoder,
        source: str,
    ) -> None:
        """`source` is the text to translate. It is empty for an instruction."""
        super().__init__(reader, check, candidates, lookahead, max_rewinds)
        self.encoder = encoder
        self.original = source
        self.is_original_cut_off = False
        self.rivals = _RIVALS
        self.seen: dict[Tokens, Candidates] = {}  # after each beginning
        self.comparisons: dict[Pair, Comparison] = {}

    def answer(self) -> Procedure[Tokens]:
        """Run the guard and then the revisions, and note the rivals of every token that they decode."""
        procedure = self._revised_answer()
        beginnings = next(procedure)
        while True:
            self.rivals = max(self.rivals, _RIVALS)
            candidates = yield beginnings
            for beginning, its_candidates in zip(beginnings, candidates):
                self.seen[beginning] = its_candidates[: 1 + _RIVALS]
            try:
                beginnings = procedure.send(candidates)
            except StopIteration as end:
                return end.value

    def _revised_answer(self) -> Procedure[Tokens]:
        best = yield from super().answer()
        if not self.original:
            if not self.rewinds or self.rewinds[0].verdict not in SLIPS:
                return best
            yield from self._finish_draft()
        first_free = self.rewinds[-1].kept + 1 if self.rewinds else 0  # earlier places have been tried, or were good
        waiting = sorted(self.runners_up, key=lambda way: -way.mean_logp)[:RUNNERS_UP]
        for _ in range(REVISIONS):
            if self._is_good_enough(best):
                break
            ways = [*waiting, *self._close_calls(best, first_free)]
            waiting = []
            if ways:
                best = yield from self._revise(best, ways)
        return best

    def _finish_draft(self) -> Procedure[None]:
        """Decode the answer that was first abandoned to its end: it is what the model meant to say."""
        draft = self.rewinds[0].abandoned
        is_over = self.reader.is_over(draft)
        while not is_over:
            draft, is_over = yield from self._decode_token(draft)
        self.original = self.text(draft)
        self.is_original_cut_off = self._is_cut_off(draft)

    def _is_cut_off(self, tokens: Tokens) -> bool:
        return self.reader.read(tokens)["finish"] == "length"

    def _close_calls(self, tokens: Tokens, first: int) -> list[Way]:
        """Return the untried ways whose first token came nearest to being chosen in place of one of these."""
        calls = []
        for place in range(first, len(tokens)):
            logps = {token: logp for logp, token in self.seen[tokens[:place]]}
            if not self.text(tokens[: place + 1]) or tokens[place] not in logps:
                continue  # it is reasoning, or was a rare choice of an earlier fork
            for token, logp in logps.items():
                beginning = (*tokens[:place], token)
                is_untried = beginning not in self.seen and beginning not in self.failed_beginnings
                if token != tokens[place] and logp > -math.inf and is_untried:
                    way = Way(beginning, beginning, [logp], self.reader.is_over(beginning))
                    calls.append((logps[tokens[place]] - logp, way))
        calls.sort(key=lambda call: call[0])
        return [way for _, way in calls[:CLOSE_CALLS]]

    def _revise(self, tokens: Tokens, ways: list[Way]) -> Procedure[Tokens]:
        """Finish the ways, and return the most faithful answer that passes. In a tie, `tokens` stay."""
        first_fork = min(len(way.beginning) for way in ways) - 1
        yield from self._look_ahead(ways, math.inf, len(self.text(tokens[:first_fork])))
        self.failed_beginnings.update(way.beginning for way in ways)

        passing = [way for way in ways if not way.offence]
        score, *scores = map(_score, self._compare([tokens, *(way.tokens for way in passing)]))
        if self._offence(tokens, is_over=True):
            score = -math.inf
        best = passing[scores.index(max(scores))] if scores and max(scores) > score else None
        kept = len(best.beginning) - 1 if best else first_fork
        self.rewinds.append(Rewind(tokens, kept, "unfaithful", tuple((way.tokens, fate(way, best)) for way in ways)))
        return best.tokens if best else tokens

    def _is_good_enough(self, tokens: Tokens) -> bool:
        if self._offence(tokens, is_over=True):
            return False
        (comparison,) = self._compare([tokens])
        return comparison.faithful and comparison.meaning >= self.encoder.threshold + GOOD_ENOUGH

    def _compare(self, answers: list[Tokens]) -> list[Comparison]:
        pairs = []
        for tokens in answers:
            pairs.append(Pair(self.original, self.text(tokens), self.is_original_cut_off, self._is_cut_off(tokens)))
        new_pairs = [pair for pair in pairs if pair not in self.comparisons]
        self.comparisons |= compare(self.encoder, new_pairs, self.encoder.threshold)
        return [self.comparisons[pair] for pair in pairs]


def _score(comparison: Comparison) -> float:
    return comparison.meaning - FACT_COST * len(comparison.changed_facts)
