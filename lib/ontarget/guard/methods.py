"""`ot.Guard`, and its rivals `ot.Retry` and `ot.LiBS`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ontarget.engine.jobs import Job, Options, Task
from ontarget.engine.search import Search
from ontarget.errors import InputError, check_number
from ontarget.guard import offences
from ontarget.guard.rewinding import GuardedSearch
from ontarget.guard.searches import LanguageBeamSearch, Retries, RetrySearch
from ontarget.guard.wrapper import Wrapper


@dataclass(frozen=True)
class Guard(Wrapper):
    """Leave a good answer untouched. Where one leaves its language, go back, and take the best way that stays in it.

    The `candidates` likeliest other beginnings are each extended by `lookahead` tokens. Echoes, loops and empty
    answers are repaired too. `check_passed` is false where no way passed, or `max_rewinds` were not enough.

    Ours. Its kin is the backtracking of Antislop: https://arxiv.org/abs/2510.15061

        ot.generate(model, prompts, [ot.Guard(), ot.Guard(ot.AntiLM())])
    """

    candidates: int = 16
    lookahead: int = 16
    max_rewinds: int = 4
    version = "1"

    def check(self) -> None:
        check_number("candidates", self.candidates, 1, 256, whole=True)
        check_number("lookahead", self.lookahead, 1, whole=True)
        check_number("max_rewinds", self.max_rewinds, 0, whole=True)

    def check_options(self, options: Options) -> None:
        if options.num_beams > 1:
            raise InputError("Guard follows one answer, and no beams. Set num_beams=1, or use ot.LiBS or ot.Retry.")

    def start_search(self, job: Job, options: Options) -> Search:
        return GuardedSearch(job, options, self.checker(job), self.candidates, self.lookahead, self.max_rewinds)


@dataclass(frozen=True)
class Retry(Wrapper):
    """Take the wrapped method's answer, and then samples until one passes: `tries` in all.

    If none passes, the first stands. The samples are drawn at `retry_temperature`, with the call's `seed` and `top_p`.

        ot.generate(model, prompts, ot.Retry(tries=4))
    """

    tries: int = 4
    retry_temperature: float = 0.7
    version = "1"

    def check(self) -> None:
        check_number("tries", self.tries, 1, 1000, whole=True)
        check_number("retry_temperature", self.retry_temperature, 0.01, 1000)

    def description(self, options: Options) -> dict[str, Any]:
        return super().description(options) | {"seed": options.seed}

    def retries(self, task: Task, options: Options) -> Retries:
        return Retries(self.checker(task), options, self.tries, self.retry_temperature)

    def start_search(self, job: Job, options: Options) -> Search:
        return RetrySearch(job, options, self.retries(job, options))


@dataclass(frozen=True)
class LiBS(Wrapper):
    """Language-informed beam search: beams are ranked by `log p + weight · log q`, where `q` is the detector's.

    It has `beams` of its own, whatever the call's `num_beams`.

    Yang, Lee and Tadepalli: https://arxiv.org/abs/2408.05738

        ot.generate(model, sentences, ot.LiBS(weight=1.8))
    """

    weight: float = 1.8
    beams: int = 5
    version = "1"

    def check(self) -> None:
        check_number("weight", self.weight, 0, 1000)
        check_number("beams", self.beams, 2, 256, whole=True)

    def check_options(self, options: Options) -> None:
        if options.temperature:
            raise InputError("LiBS is a beam search, and does not sample. Set temperature=0, or use ot.Guard.")

    def start_search(self, job: Job, options: Options) -> Search:
        probability = partial(offences.probability, self.found_detector, job.row)
        with_beams = replace(options, num_beams=self.beams)
        return LanguageBeamSearch(job, with_beams, self.checker(job), probability, self.weight)

    @property
    def citations(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("yang2024libs", *self.over.citations)
