"""`ot.Guard`, and its rivals `ot.Retry` and `ot.LiBS`."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ontarget.engine.jobs import Job, Options, Task
from ontarget.engine.search import Search
from ontarget.errors import InputError, check_number
from ontarget.guard import offences
from ontarget.guard.revising import FaithfulGuarding
from ontarget.guard.rewinding import Guarding, Reader
from ontarget.guard.searches import GuardedSearch, LanguageBeamSearch, Retries, RetrySearch
from ontarget.guard.wrapper import Wrapper
from ontarget.methods.fingerprint import joint_edition
from ontarget.methods.protocol import Row
from ontarget.prompts import is_translation
from ontarget.scoring.encoder import LABSE, check_encoder, edition_of, full_name, get_encoder
from ontarget.scoring.similarity import MEANING_RULES


@dataclass(frozen=True)
class Guard(Wrapper):
    """Leave a good answer untouched. Where one leaves its language, go back, and take the best way that stays in it.

    The `candidates` likeliest other beginnings are each extended by `lookahead` tokens. Echoes, loops and empty
    answers are repaired too. `check_passed` is false where no way passed, or `max_rewinds` were not enough.

    With `faithful`, it then finishes other ways too, and keeps the answer that is nearest in meaning to the source of a
    translation, or to the draft that it abandoned. That takes the sentence `encoder` of `ot.meaning`.

    Ours. Its kin is the backtracking of Antislop: https://arxiv.org/abs/2510.15061

        ot.generate(model, prompts, [ot.Guard(), ot.Guard(ot.AntiLM()), ot.Guard(faithful=True)])
    """

    candidates: int = 16
    lookahead: int = 16
    max_rewinds: int = 4
    faithful: bool = field(default=False, kw_only=True, repr=False)
    encoder: str = field(default="LaBSE", kw_only=True, repr=False)
    version = "1"

    def check(self) -> None:
        check_number("candidates", self.candidates, 1, 256, whole=True)
        check_number("lookahead", self.lookahead, 1, whole=True)
        check_number("max_rewinds", self.max_rewinds, 0, whole=True)
        if not isinstance(self.faithful, bool):
            raise InputError(f"faithful must be True or False, not {self.faithful!r}.")
        if full_name(self.encoder) != LABSE and not self.faithful:
            raise InputError("Only a faithful guard reads an encoder. Add faithful=True.")

    def check_row(self, row: Row) -> None:
        super().check_row(row)
        if self.faithful:
            check_encoder(self.encoder)

    def check_options(self, options: Options) -> None:
        if options.num_beams > 1:
            raise InputError("Guard follows one answer, and no beams. Set num_beams=1, or use ot.LiBS or ot.Retry.")

    def start_search(self, job: Job, options: Options) -> Search:
        return GuardedSearch(job, options, partial(self.guarding, job))

    def guarding(self, task: Task, reader: Reader) -> Guarding:
        settings = (reader, self.checker(task), self.candidates, self.lookahead, self.max_rewinds)
        if not self.faithful:
            return Guarding(*settings)
        encoder = get_encoder(self.encoder)
        encoder.load()  # before the engine shares out the memory
        source = task.row["source_text"] if is_translation(task.row.fields) else ""
        return FaithfulGuarding(*settings, encoder, source)

    @property
    def family(self) -> str:
        return self._joined("Faithful guard", self.over.family) if self.faithful else super().family

    def _titled(self, *first_details: str) -> str:
        title = super()._titled(*first_details)
        if self.faithful:
            return title.replace("Guard", "Faithful guard", 1).replace(", faithful True", "")
        return title

    @property
    def edition(self) -> str:
        encoder_edition = edition_of(self.encoder)
        return joint_edition(super().edition, encoder_edition) if encoder_edition else super().edition

    @property
    def identity(self) -> Any:
        identity = super().identity
        if identity and not self.faithful:  # as stored runs have it
            _, _, settings = identity
            del settings["faithful"], settings["encoder"]
        return identity

    def inputs(self, row: Row) -> list:
        return [*super().inputs(row), MEANING_RULES] if self.faithful else super().inputs(row)

    @property
    def citations(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("feng2022labse", *self.over.citations) if self.faithful else self.over.citations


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
