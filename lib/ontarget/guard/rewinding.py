"""The guard's procedure: decode as usual, and where the text offends, go back and take the best other way.

It is written once, in generators, for local weights and for servers. Whenever it needs the model, it yields a list of
answers so far, and is sent the candidates for the next token of each. docs/guard.md has the steps.
"""

import math
from bisect import bisect_left
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from ontarget.engine.search import Candidates
from ontarget.guard.offences import Check, Offence
from ontarget.models.tokenising import Tokens

ROUNDS = 3  # of `candidates` ways each, until one passes
FORKS = 6  # the most places in an offence at which another way may begin

Result = TypeVar("Result")
Procedure = Generator[list[Tokens], list[Candidates], Result]


def is_due(length: int) -> bool:
    """Return whether a growing answer is checked at this length."""
    interval = 4 if length <= 32 else 16
    return length > 0 and length % interval == 0


class Reader(Protocol):
    """What the procedure must know of a model's tokens."""

    def read(self, tokens: Tokens) -> dict[str, Any]:
        """Return the `answer` and its `finish`, and any `reasoning`."""

    def is_over(self, tokens: Tokens) -> bool: ...

    def with_stop_token(self, tokens: Tokens) -> Tokens: ...


@dataclass(frozen=True)
class Rewind:
    """The record of going back once."""

    abandoned: Tokens
    kept: int  # how many tokens of the abandoned text stayed
    verdict: str  # why it was abandoned
    tried: tuple[tuple[Tokens, str], ...] = ()  # each text that was tried in its place, and what became of it


@dataclass
class Way:
    """A text that may take the place of one that offends."""

    beginning: Tokens  # up to and with the first token in which it differs
    tokens: Tokens
    logps: list[float]  # of its tokens from the first fork on
    is_over: bool
    offence: Offence | None = None

    @property
    def mean_logp(self) -> float:
        return sum(self.logps) / len(self.logps)


class Attempt(NamedTuple):
    """An answer that offended."""

    good_characters: int
    tokens: Tokens
    is_over: bool


class Guarding:
    """The guard at work on one answer."""

    def __init__(self, reader: Reader, check: Check, candidates: int, lookahead: int, max_rewinds: int) -> None:
        self.reader = reader
        self.check = check
        self.candidates = candidates
        self.lookahead = lookahead
        self.max_rewinds = max_rewinds
        self.rivals = 0  # how many of the likeliest tokens it wants next. With any, the scores are log-probabilities
        self.rewinds: list[Rewind] = []
        self.failed_beginnings: set[Tokens] = set()
        self.runners_up: list[Way] = []  # those that passed, and were not taken
        # For a streamed reply: all but this many tokens of a text that passes are shown, and can then not be changed.
        self.held_back: int | None = None
        self.settled: Tokens = ()

    def text(self, tokens: Tokens) -> str:
        return self.reader.read(tokens)["answer"]

    def answer(self) -> Procedure[Tokens]:
        """Return the whole answer."""
        tokens: Tokens = ()
        is_over = False
        attempts: list[Attempt] = []
        while not is_over:
            tokens, is_over = yield from self._decode_token(tokens)
            if not is_over and not is_due(len(tokens)):
                continue
            offence = self._offence(tokens, is_over)
            if offence:
                attempts.append(Attempt(offence.start, tokens, is_over))
                way = yield from self._rewind(tokens, offence)
                if way is None:
                    return (yield from self._finish_best(attempts))
                tokens, is_over = way.tokens, way.is_over
            elif not is_over:
                self._settle(tokens)
        return tokens

    def _finish_best(self, attempts: list[Attempt]) -> Procedure[Tokens]:
        """Return the attempt that kept to its language longest, decoded to its end without further checks."""
        shown = self.settled
        possible = [attempt for attempt in attempts if attempt.tokens[: len(shown)] == shown]
        _, tokens, is_over = max(possible, key=lambda attempt: attempt.good_characters)
        while not is_over:
            self.settled = tokens
            tokens, is_over = yield from self._decode_token(tokens)
        return tokens

    def _decode_token(self, tokens: Tokens) -> Procedure[tuple[Tokens, bool]]:
        (candidates,) = yield [tokens]
        return self._extended(tokens, candidates)

    def _extended(self, tokens: Tokens, candidates: Candidates) -> tuple[Tokens, bool]:
        """Return the tokens with the chosen next one, and whether the answer ends there."""
        score, token = candidates[0]
        if score == -math.inf:  # every token is masked
            return self.reader.with_stop_token(tokens), True
        tokens = (*tokens, token)
        return tokens, self.reader.is_over(tokens)

    def _settle(self, tokens: Tokens) -> None:
        """Let a stream show more. The text must pass as a whole answer: the start of an echo passes while it grows."""
        if self.held_back is None:
            return
        length = len(tokens) - self.held_back
        if length > len(self.settled) and not self._offence(tokens, is_over=True):
            self.settled = tokens[:length]

    def _offence(self, tokens: Tokens, is_over: bool, since: int | None = None) -> Offence | None:
        result = self.reader.read(tokens)
        is_reasoning = "reasoning" in result and not result["answer"] and result["finish"] == "length"
        if is_reasoning and since is None:
            return None
        return self.check(result["answer"], is_over, since)

    def _rewind(self, tokens: Tokens, offence: Offence) -> Procedure[Way | None]:
        """Return the best way that passes in place of an offence. None if none does, or if no rewind is left."""
        if len(self.rewinds) >= self.max_rewinds:
            return None
        first, last = self._forks(tokens, offence)
        self.failed_beginnings.add(tokens[: last + 1])
        self.rivals = ROUNDS * self.candidates + len(self.failed_beginnings)
        rivals_by_fork = yield [tokens[:place] for place in range(first, last + 1)]
        ways = self._likeliest_ways(tokens, first, rivals_by_fork)

        tried: list[Way] = []
        best = None
        while best is None and len(tried) < len(ways):
            if tried:
                yield [tokens[:last]]  # one slot reads the abandoned text again, for all the next ways to fork from
            batch = ways[len(tried) : len(tried) + self.candidates]
            self.rivals = 1  # so that the scores are log-probabilities
            yield from self._look_ahead(batch, last + 1 + self.lookahead, offence.start)
            tried += batch
            passing = [way for way in batch if not way.offence]
            best = max(passing, key=lambda way: way.mean_logp, default=None)
        self.rivals = 0

        self.failed_beginnings.update(way.beginning for way in tried if way.offence)
        self.runners_up += [way for way in tried if not way.offence and way is not best]
        kept = len(best.beginning) - 1 if best else first
        fates = tuple((way.tokens, fate(way, best)) for way in tried)
        self.rewinds.append(Rewind(tokens, kept, offence.verdict, fates))
        return best

    def _forks(self, tokens: Tokens, offence: Offence) -> tuple[int, int]:
        """Return the indices of the first and the last token that another way may begin by replacing."""
        first = self._token_index(tokens, offence.start)
        while first and self._is_blank(tokens, first - 1):
            first -= 1  # in place of the white space before the offence, the answer may end
        last = min(self._token_index(tokens, offence.end - 1), first + FORKS - 1)
        shown = len(self.settled)
        return max(first, shown), max(last, shown)

    def _token_index(self, tokens: Tokens, character: int) -> int:
        """Return the index of the token that contains this character offset of the answer, or else of the last."""

        def reaches_character(index: int) -> bool:
            return len(self.text(tokens[: index + 1])) > character

        return bisect_left(range(len(tokens) - 1), True, key=reaches_character)

    def _is_blank(self, tokens: Tokens, index: int) -> bool:
        """Return whether a token adds nothing to the answer, and is no part of the reasoning."""
        result = self.reader.read(tokens[: index + 1])
        if "reasoning" in result and not result["answer"]:
            return False
        return result["answer"] == self.text(tokens[:index])

    def _likeliest_ways(self, tokens: Tokens, first: int, rivals_by_fork: list[Candidates]) -> list[Way]:
        """Return the ways that differ from `tokens` at index `first` or later, the likeliest first."""
        ways = []
        kept_logps: list[float] = []  # of the tokens between the first fork and this one
        for place, rivals in enumerate(rivals_by_fork, first):
            logps = {token: logp for logp, token in rivals if logp > -math.inf}
            for token, logp in logps.items():
                beginning = (*tokens[:place], token)
                if token != tokens[place] and beginning not in self.failed_beginnings:
                    ways.append(Way(beginning, beginning, [*kept_logps, logp], self.reader.is_over(beginning)))
            if tokens[place] not in logps:
                break  # there are enough ways that are likelier than any later one
            kept_logps.append(logps[tokens[place]])
        ways.sort(key=lambda way: -sum(way.logps))
        return ways[: ROUNDS * self.candidates]

    def _look_ahead(self, ways: list[Way], length: float, since: int) -> Procedure[None]:
        """Extend each way to this length, unless it offends or ends before."""
        while True:
            growing = []
            for way in ways:
                is_long_enough = len(way.tokens) >= length
                says_nothing = is_long_enough and not self.text(way.tokens)  # it is then judged as an empty answer
                way.offence = self._offence(way.tokens, way.is_over or says_nothing, since)
                if not (way.offence or way.is_over or is_long_enough):
                    growing.append(way)
            if not growing:
                return
            ways = growing
            candidates_by_way = yield [way.tokens for way in ways]
            for way, candidates in zip(ways, candidates_by_way):
                way.tokens, way.is_over = self._extended(way.tokens, candidates)
                logp, _ = candidates[0]
                way.logps.append(logp)


def fate(way: Way, best: Way | None) -> str:
    """Return what became of a way that was tried."""
    if way.offence:
        return way.offence.verdict
    return "taken" if way is best else "passed"
