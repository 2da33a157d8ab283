"""`ot.Guard`, and its rivals `ot.Retry` and `ot.LiBS`."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from ontarget import languages
from ontarget.columns import CHECKED_BY
from ontarget.engine.jobs import Job, Options, Task
from ontarget.engine.search import Search
from ontarget.errors import InputError, check_number
from ontarget.guard import offences
from ontarget.guard.rewinding import GuardedSearch
from ontarget.guard.searches import Check, LanguageBeamSearch, RetrySearch
from ontarget.guard.wrapper import Wrapper
from ontarget.methods.protocol import Row, Stream
from ontarget.verdicts.detectors import Choice, Detector, check_knows, check_name, get_detector
from ontarget.verdicts.rules import RULES


@dataclass(frozen=True)
class Checked(Wrapper):
    """A method that selects by a detector, which is any that `ot.score` takes."""

    detector: Choice = field(default="auto", kw_only=True, repr=False)

    def check(self) -> None:
        if not callable(self.detector):
            check_name(str(self.detector))

    @cached_property
    def found_detector(self) -> Detector:
        return get_detector(self.detector)

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "found_detector"}

    def streams(self, row: Row) -> dict[str, Stream]:
        check_knows(self.found_detector, [languages.wanted(row.fields)])
        return super().streams(row)

    def description(self, options: Options) -> dict[str, Any]:
        return {CHECKED_BY: self.found_detector.name}

    def inputs(self, row: Row) -> list:
        return [RULES, languages.wanted(row.fields), offences.asked(row)]

    def checker(self, job: Task) -> Check:
        return partial(offences.offence, self.found_detector, job.row)


@dataclass(frozen=True)
class Guard(Checked):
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
        super().check()
        check_number("candidates", self.candidates, 1, 256, whole=True)
        check_number("lookahead", self.lookahead, 1, whole=True)
        check_number("max_rewinds", self.max_rewinds, 0, whole=True)

    def check_options(self, options: Options) -> None:
        if options.num_beams > 1:
            raise InputError("Guard follows one answer, and no beams. Set num_beams=1, or use ot.LiBS or ot.Retry.")

    def search(self, job: Job, options: Options) -> Search:
        return GuardedSearch(job, options, self.checker(job), self.candidates, self.lookahead, self.max_rewinds)


@dataclass(frozen=True)
class Retry(Checked):
    """The wrapped method's answer, and then samples until one passes: `tries` in all. If none does, the first stands.

    The samples are drawn at `retry_temperature`, with the call's `seed` and `top_p`.

        ot.generate(model, prompts, ot.Retry(tries=4))
    """

    tries: int = 4
    retry_temperature: float = 0.7
    version = "1"

    def check(self) -> None:
        super().check()
        check_number("tries", self.tries, 1, 1000, whole=True)
        check_number("retry_temperature", self.retry_temperature, 0.01, 1000)

    def description(self, options: Options) -> dict[str, Any]:
        return super().description(options) | {"seed": options.seed}

    def search(self, job: Job, options: Options) -> Search:
        return RetrySearch(job, options, self.checker(job), self.tries, self.retry_temperature)


@dataclass(frozen=True)
class LiBS(Checked):
    """Language-informed beam search: beams are ranked by `log p + weight · log q`, where `q` is the detector's.

    It has `beams` of its own, whatever the call's `num_beams`.

    Yang, Lee and Tadepalli: https://arxiv.org/abs/2408.05738

        ot.generate(model, sentences, ot.LiBS(weight=1.8))
    """

    weight: float = 1.8
    beams: int = 5
    version = "1"

    def check(self) -> None:
        super().check()
        check_number("weight", self.weight, 0, 1000)
        check_number("beams", self.beams, 2, 256, whole=True)

    def check_options(self, options: Options) -> None:
        if options.temperature:
            raise InputError("LiBS is a beam search, and does not sample. Set temperature=0, or use ot.Guard.")

    def search(self, job: Job, options: Options) -> Search:
        probability = partial(offences.probability, self.found_detector, job.row)
        own = replace(options, num_beams=self.beams)
        return LanguageBeamSearch(job, own, self.checker(job), probability, self.weight)
