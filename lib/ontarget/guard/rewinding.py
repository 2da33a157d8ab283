"""The guard's search: decode as usual, and where the text offends, go back and take the best other way."""

import math
from bisect import bisect_left
from collections.abc import Generator
from dataclasses import dataclass

from ontarget.engine.jobs import Job, Options
from ontarget.engine.search import Candidates
from ontarget.guard.searches import Check, CheckedSearch, Offence, Rewind
from ontarget.models.tokenising import Tokens

ROUNDS = 3  # of `candidates` ways each, until one passes
FORKS = 6  # the most tokens of an offence at which another way may begin
_EARLY = 12  # tokens: most rewinds come before this

# The search is written as a plain procedure, which yields some texts whenever it needs the candidates after each.
Asks = list[Tokens]
Told = list[Candidates]


def is_due(length: int) -> bool:
    """Whether a growing answer is checked at this length."""
    return length % (4 if length <= 32 else 16) == 0


@dataclass
class Way:
    """Another beginning. `logps` are those of its tokens from the offence on."""

    first: Tokens  # up to the token at which it parts from the answer
    tokens: Tokens
    logps: list[float]
    is_over: bool
    offence: Offence | None = None

    @property
    def merit(self) -> float:
        return sum(self.logps) / len(self.logps)


class GuardedSearch(CheckedSearch):
    def __init__(
        self, job: Job, options: Options, check: Check, candidates: int, lookahead: int, max_rewinds: int
    ) -> None:
        super().__init__(job, options, check)
        self.candidates, self.lookahead, self.max_rewinds = candidates, lookahead, max_rewinds
        self.spent: set[Tokens] = set()  # beginnings that have led to an offence
        self.held: int | None = None  # for streaming: how far before its last passed check it may go back
        self._settled = Tokens()
        self.procedure = self._answer()
        next(self.procedure)

    @property
    def spare(self) -> float:
        return self.candidates / 2 if self.live[0].t <= _EARLY else 0

    @property
    def settled(self) -> Tokens:
        return self._settled

    def extend(self) -> None:
        self.decoded += len(self.live)
        try:
            self.go_to(self.procedure.send([h.candidates or [] for h in self.live]), self.live)
        except StopIteration as end:
            self.live, self.finished = [], [(0.0, end.value)]

    def _answer(self) -> Generator[Asks, Told, Tokens]:
        tokens, is_over = Tokens(), False
        attempts: list[tuple[int, Tokens, bool]] = []
        while True:
            is_checked = is_over or (tokens and is_due(len(tokens)))
            if is_checked and (offence := self._offence(tokens, is_over)):
                attempts.append((offence.start, tokens, is_over))
                way = (yield from self._rewind(tokens, offence)) if len(self.rewinds) < self.max_rewinds else None
                if way is None:
                    break
                tokens, is_over = way.tokens, way.is_over
            elif is_checked and not is_over and (shown := self._showable(tokens)):
                self._settled = max(self._settled, shown, key=len)
                attempts = [attempt for attempt in attempts if attempt[1][: len(self._settled)] == self._settled]
            if is_over:
                return tokens
            tokens, is_over = self._longer(tokens, (yield [tokens])[0])
        _, tokens, is_over = max(attempts, key=lambda attempt: attempt[0])  # the one that kept to its language longest
        while not is_over:
            self._settled = tokens
            tokens, is_over = self._longer(tokens, (yield [tokens])[0])
        return tokens

    def _showable(self, tokens: Tokens) -> Tokens:
        """What a stream may show. It must pass as a whole answer: the beginning of an echo passes while it grows."""
        if self.held is None or len(tokens) <= self.held or self._offence(tokens, is_over=True):
            return ()
        return tokens[: -self.held]

    def _offence(self, tokens: Tokens, is_over: bool, since: int | None = None) -> Offence | None:
        result = self.job.stop.result(tokens)
        if since is None and "reasoning" in result and not result["answer"] and result["finish"] == "length":
            return None  # it is still reasoning
        return self.check(result["answer"], is_over, since)

    def _longer(self, tokens: Tokens, candidates: Candidates) -> tuple[Tokens, bool]:
        """With the next token, and whether that ends the answer, as it does where every token is masked."""
        score, token = candidates[0]
        if score == -math.inf:
            return self.closed(tokens), True
        return (*tokens, token), self.is_over((*tokens, token))

    def _rewind(self, tokens: Tokens, offence: Offence) -> Generator[Asks, Told, Way | None]:
        first = self._place(tokens, offence.start)
        while first and self._is_blank(tokens, first - 1):
            first -= 1  # in place of the white space before it, the answer may end
        last = min(self._place(tokens, offence.end - 1), first + FORKS - 1)
        first, last = max(first, len(self._settled)), max(last, len(self._settled))
        self.spent.add(tokens[: last + 1])
        self.rivals = ROUNDS * self.candidates + len(self.spent)
        ways = self._ways(tokens, first, (yield [tokens[:place] for place in range(first, last + 1)]))
        tried, best = list[Way](), None
        while best is None and (some := ways[len(tried) : len(tried) + self.candidates]):
            if tried:  # one slot reads the abandoned text again, for all the next ways to fork from
                yield [tokens[:last]]
            self.rivals = 1
            yield from self._look_ahead(some, last + 1 + self.lookahead, offence.start)
            tried += some
            best = max((way for way in some if not way.offence), key=lambda way: way.merit, default=None)
        self.rivals = 0
        self.spent |= {way.first for way in tried if way.offence}
        fates = tuple((w.tokens, w.offence.verdict if w.offence else "taken" if w is best else "passed") for w in tried)
        self.rewinds.append(Rewind(tokens, len(best.first) - 1 if best else first, offence.verdict, fates))
        return best

    def _place(self, tokens: Tokens, character: int) -> int:
        """The token that brings a character of the answer, or else the last."""
        return bisect_left(range(len(tokens) - 1), True, key=lambda i: len(self.text(tokens[: i + 1])) > character)

    def _is_blank(self, tokens: Tokens, place: int) -> bool:
        """Whether a token adds nothing to the answer, and is no part of its reasoning."""
        after = self.job.stop.result(tokens[: place + 1])
        return after["answer"] == self.text(tokens[:place]) and (bool(after["answer"]) or "reasoning" not in after)

    def _ways(self, tokens: Tokens, first: int, told: Told) -> list[Way]:
        """The likeliest beginnings that part from `tokens` at `first` or after, the likeliest first."""
        ways, kept = [], list[float]()
        for place, candidates in enumerate(told, first):
            logps = {token: logp for logp, token in candidates if logp > -math.inf}
            for token, logp in logps.items():
                if token != tokens[place] and (begun := (*tokens[:place], token)) not in self.spent:
                    ways.append(Way(begun, begun, [*kept, logp], self.is_over(begun)))
            if tokens[place] not in logps:  # whatever follows it is less likely than enough ways are
                break
            kept.append(logps[tokens[place]])
        return sorted(ways, key=lambda way: -sum(way.logps))[: ROUNDS * self.candidates]

    def _look_ahead(self, ways: list[Way], length: int, since: int) -> Generator[Asks, Told, None]:
        """Extend each way to this length, unless it offends or ends before."""
        while True:
            for way in ways:
                is_mute = len(way.tokens) >= length and not self.text(way.tokens)
                way.offence = self._offence(way.tokens, way.is_over or is_mute, since)
            if not (ways := [w for w in ways if not (w.offence or w.is_over or len(w.tokens) >= length)]):
                return
            for way, candidates in zip(ways, (yield [way.tokens for way in ways])):
                way.tokens, way.is_over = self._longer(way.tokens, candidates)
                way.logps.append(candidates[0][0])
