"""What the searches that check their text have in common, and the two simple ones: retrying, and beams by language."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ontarget.engine.jobs import Job, Options
from ontarget.engine.search import Hypothesis, Search, shared_length
from ontarget.models.tokenising import Tokens


@dataclass(frozen=True)
class Offence:
    """What is wrong with an answer, and the characters within which it went astray."""

    verdict: str
    start: int
    end: int


class Check(Protocol):
    def __call__(self, answer: str, is_whole: bool, since: int | None = None) -> Offence | None:
        """`since` marks a candidate, which stands in for what offended from that character on."""


@dataclass(frozen=True)
class Rewind:
    """The tokens that were given up, how many of them were kept, why, and each text that was tried in their place."""

    abandoned: Tokens
    kept: int
    verdict: str
    tried: tuple[tuple[Tokens, str], ...] = ()  # with what became of it


class CheckedSearch(Search):
    def __init__(self, job: Job, options: Options, check: Check) -> None:
        super().__init__(job, options)
        self.check, self.rewinds = check, list[Rewind]()
        self.decoded = 0  # the tokens that it has chosen, kept or not

    def text(self, tokens: Tokens) -> str:
        return self.job.stop.result(tokens)["answer"]

    def go_to(self, texts: list[Tokens], parents: list[Hypothesis]) -> None:
        """Make these the live hypotheses, each in the slots of the parent that holds the most of it."""
        held = {parent.read: parent for parent in parents}
        nearest = [held.get(y[:-1]) or max(parents, key=lambda h: shared_length(h.read, y)) for y in texts]
        self.live = [Hypothesis(self.job, h.slots, y, read=h.read) for y, h in zip(texts, nearest)]

    def result(self) -> dict[str, Any]:
        result = super().result()
        passed = self.check(result["answer"], True) is None
        return {"rewinds": len(self.rewinds), "check_passed": passed, "decoded_tokens": self.decoded} | result


class RetrySearch(CheckedSearch):
    """The call's own search, and then samples, until an answer passes. If none does, the first stands."""

    def __init__(self, job: Job, options: Options, check: Check, tries: int, temperature: float) -> None:
        super().__init__(job, options, check)
        self.tries, self.sampling = tries, replace(options, num_beams=1, temperature=temperature)

    @property
    def settled(self) -> Tokens:
        return ()

    def extend(self) -> None:
        parents = self.live
        self.decoded += len(parents)
        super().extend()
        if self.live or not (offence := self.check(self.text(self.best()), True, 0 if self.rewinds else None)):
            return
        if len(self.rewinds) + 1 < self.tries:
            self.rewinds.append(Rewind(self.best(), 0, offence.verdict))
            self.options = replace(self.sampling, seed=retry_seed(self.sampling.seed, len(self.rewinds)))
            self.finished = []
            self.go_to([()], parents)
        elif self.rewinds:
            self.finished = [(0.0, self.rewinds[0].abandoned)]


def retry_seed(seed: int, retry: int) -> int:
    """No two calls' seeds share a retry's, for up to a thousand tries."""
    return 1000 * (seed + 1) + retry


class LanguageBeamSearch(CheckedSearch):
    """Beams that are ranked by their score and by `weight · log` of how likely their text is in the wanted language."""

    def __init__(
        self, job: Job, options: Options, check: Check, probability: Callable[[str], float], weight: float
    ) -> None:
        super().__init__(job, options, check)
        self.probability, self.weight = probability, weight

    @property
    def spare(self) -> float:
        return self.options.num_beams - 1

    def extend(self) -> None:
        beams, parents = self.options.num_beams, self.live
        self.decoded += len(parents)
        is_first = parents[0].t == 1
        ranked = [
            (h.score + s, 0.0 if is_first else self._bonus((*h.tokens, token)), h, token)
            for h in parents
            for s, token in (h.candidates or [])[: beams if is_first else 2]
            if s > -math.inf
        ]
        ranked.sort(key=lambda candidate: -candidate[0] - candidate[1])
        self.live = []
        for rank, (score, _, parent, token) in enumerate(ranked):
            tokens = (*parent.tokens, token)
            if not self.is_over(tokens):
                self.live.append(Hypothesis(self.job, parent.slots, tokens, score, parent.read))
            elif rank < beams:
                self.finished.append((score / len(tokens) + self._bonus(tokens), tokens))
        self.live = self.live[:beams] if len(self.finished) < beams else []
        if not self.live and not self.finished:  # every token is masked
            self.finished.append((0.0, self.closed(parents[0].tokens)))

    def _bonus(self, tokens: Tokens) -> float:
        return self.weight * math.log(self.probability(self.text(tokens)) + 1e-6)
