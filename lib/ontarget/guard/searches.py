"""The engine's searches that check their text: those of `Guard`, `Retry` and `LiBS`."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ontarget.engine.cache import shared_length
from ontarget.engine.jobs import Job, Options
from ontarget.engine.search import Hypothesis, Search
from ontarget.guard.offences import Check, Offence
from ontarget.guard.rewinding import Guarding, Reader, Rewind
from ontarget.models.tokenising import Tokens

_EARLY = 12  # tokens: most of the guard's rewinds come before this


class CheckedSearch(Search):
    """A search that checks its text, and reports in its result what came of that."""

    def __init__(self, job: Job, options: Options, check: Check) -> None:
        super().__init__(job, options)
        self.check = check
        self.rewinds: list[Rewind] = []
        self.decoded_tokens = 0  # all that it has chosen, kept or not

    def read(self, tokens: Tokens) -> dict[str, Any]:
        return self.job.stop.result(tokens)

    def text(self, tokens: Tokens) -> str:
        return self.read(tokens)["answer"]

    def extend(self) -> None:
        self.decoded_tokens += len(self.live)
        super().extend()

    def go_to(self, answers: list[Tokens], parents: list[Hypothesis]) -> None:
        """Make these answers the live hypotheses, each in the slots of the parent that holds the most of it."""
        by_cached = {parent.cached: parent for parent in parents}
        self.live = []
        for tokens in answers:
            parent = by_cached.get(tokens[:-1]) or _nearest(parents, tokens)
            self.live.append(Hypothesis(self.job, parent.slots, tokens, cached=parent.cached))

    def result(self) -> dict[str, Any]:
        result = super().result()
        passed = self.check(result["answer"], True) is None
        return {"rewinds": len(self.rewinds), "check_passed": passed, "decoded_tokens": self.decoded_tokens} | result


def _nearest(parents: list[Hypothesis], tokens: Tokens) -> Hypothesis:
    return max(parents, key=lambda parent: shared_length(parent.cached, tokens))


class GuardedSearch(CheckedSearch):
    """Gives the guard's procedure the candidates that it asks for."""

    def __init__(self, job: Job, options: Options, start_guarding: Callable[[Reader], Guarding]) -> None:
        self.guarding = start_guarding(self)
        super().__init__(job, options, self.guarding.check)
        self.rewinds = self.guarding.rewinds
        self._procedure = self.guarding.answer()
        next(self._procedure)

    @property
    def rivals(self) -> int:  # type: ignore[override]
        return self.guarding.rivals

    @property
    def extra_hypotheses(self) -> float:
        if self.live[0].t <= _EARLY:
            return self.guarding.candidates / 2
        return 0

    @property
    def settled(self) -> Tokens:
        return self.guarding.settled

    def extend(self) -> None:
        self.decoded_tokens += len(self.live)
        candidates = [hypothesis.candidates or [] for hypothesis in self.live]
        try:
            self.go_to(self._procedure.send(candidates), self.live)
        except StopIteration as end:
            self.live = []
            self.finished = [(0.0, end.value)]


class Retries:
    """The policy of `Retry` for one prompt, on local weights and on a server alike."""

    def __init__(self, check: Check, options: Options, tries: int, temperature: float) -> None:
        self.check = check
        self.tries = tries
        self.sampling = replace(options, num_beams=1, temperature=temperature)
        self.offences: list[Offence] = []  # of the answers so far
        self.has_passed = False

    def after(self, answer: str) -> Options | None:
        """Check an answer, and return how to sample the next one. None says that it passed, or was the last try."""
        since = 0 if self.offences else None  # a retry replaces the whole answer
        offence = self.check(answer, True, since)
        if not offence:
            self.has_passed = True
            return None
        self.offences.append(offence)
        if len(self.offences) == self.tries:
            return None
        # Calls with different seeds share none, for up to a thousand tries.
        return replace(self.sampling, seed=1000 * (self.sampling.seed + 1) + len(self.offences))


class RetrySearch(CheckedSearch):
    """The call's own search, and then samples, until an answer passes. If none does, the first stands."""

    def __init__(self, job: Job, options: Options, retries: Retries) -> None:
        super().__init__(job, options, retries.check)
        self.retries = retries

    @property
    def settled(self) -> Tokens:
        return ()

    def extend(self) -> None:
        parents = self.live
        super().extend()
        if self.live:
            return
        sampling = self.retries.after(self.text(self.best()))
        if sampling:
            self.rewinds.append(Rewind(self.best(), 0, self.retries.offences[-1].verdict))
            self.options = sampling
            self.finished = []
            self.go_to([()], parents)
        elif self.rewinds and not self.retries.has_passed:
            self.finished = [(0.0, self.rewinds[0].abandoned)]


class LanguageBeamSearch(CheckedSearch):
    """Beam search that ranks by `score + weight · log q`, where `q` is the probability of the wanted language."""

    def __init__(
        self, job: Job, options: Options, check: Check, probability: Callable[[str], float], weight: float
    ) -> None:
        super().__init__(job, options, check)
        self.probability = probability
        self.weight = weight

    @property
    def extra_hypotheses(self) -> float:
        return self.options.num_beams - 1

    def extend(self) -> None:
        beams = self.options.num_beams
        parents = self.live
        self.decoded_tokens += len(parents)
        live = []
        for rank, child in enumerate(self._ranked_children(parents)):
            if not self.is_over(child.tokens):
                live.append(child)
            elif rank < beams:
                score = child.score / len(child.tokens) + self._language_term(child.tokens)
                self.finished.append((score, child.tokens))
        self.live = live[:beams]
        self.end_if_done(parents[0])

    def _ranked_children(self, parents: list[Hypothesis]) -> list[Hypothesis]:
        """Return each beam's two best continuations, the best first. The first step fills the beams by score alone."""
        is_first_step = parents[0].t == 1
        per_beam = self.options.num_beams if is_first_step else 2
        children = []
        for parent in parents:
            for score, token in (parent.candidates or [])[:per_beam]:
                if score > -math.inf:
                    tokens = (*parent.tokens, token)
                    children.append(Hypothesis(self.job, parent.slots, tokens, parent.score + score, parent.cached))
        if is_first_step:
            return sorted(children, key=lambda child: -child.score)
        return sorted(children, key=lambda child: -child.score - self._language_term(child.tokens))

    def _language_term(self, tokens: Tokens) -> float:
        return self.weight * math.log(self.probability(self.text(tokens)) + 1e-6)
