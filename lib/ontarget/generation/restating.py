"""The second step of `ot.Restate`: have the drafts that are off target translated, by weights or by a server."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.client import RequestError, in_parallel
from ontarget.columns import UNANSWERED
from ontarget.data.runs import Result
from ontarget.engine import batching
from ontarget.engine.jobs import Job, Options, Task, plan
from ontarget.engine.search import Search
from ontarget.errors import InputError
from ontarget.generation.asking import as_result, connected, total
from ontarget.guard.offences import SLIPS
from ontarget.guard.restate import INSTRUCTION, Restate, carries_over
from ontarget.methods.base import Vanilla
from ontarget.methods.protocol import Row
from ontarget.models.loading import Model
from ontarget.models.servers import Served
from ontarget.prompts import Phrases, is_translation
from ontarget.resuming import Steps
from ontarget.values import digest
from ontarget.verdicts import rules

_WAVE = 64  # drafts that are translated together. An interrupt loses no more than these
_REFUSED: Result = {"finish": "length", "decoded_tokens": 0, "prompt_tokens": 0}

Part = tuple[int, int]  # the place of a draft, and the number of one of its parts
Translations = Generator[tuple[Part, Result], None, None]


@dataclass(frozen=True)
class Order:
    """One text to translate: its row of prompts, and how to decode."""

    fields: dict[str, Any]
    options: Options

    @property
    def method(self) -> Vanilla:
        return Vanilla(style="basic_en" if is_translation(self.fields) else "plain")


class Draft:
    """An answer that is off target."""

    def __init__(self, task: Task, method: Restate, result: Result, options: Options) -> None:
        self.task = task
        self.method = method
        self.result = result
        self.translator: Model | Served = method.by or task.row.model
        self.wanted = languages.wanted(task.row.fields)
        if isinstance(self.translator, Served):
            self.is_chat = bool(method.by or task.row.prompt.messages)
        else:
            self.is_chat = self.translator.codec.frame == "chat"

        fields = {name: cell for name, cell in task.row.fields.items() if name in ("id", "language", "script")}
        self.parts: list[str] = []
        self.orders: dict[int, Order] = {}  # by the number of the part
        for number, (part, is_foreign) in enumerate(method.parts_of(result["answer"], self.wanted, not self.is_chat)):
            self.parts.append(part)
            prompt = self._prompt(part) if is_foreign else None
            if prompt:
                # Another language may need many more tokens.
                limit = options.max_new_tokens + 2 * min(len(part), options.max_new_tokens)
                self.orders[number] = Order(fields | prompt, replace(options, max_new_tokens=limit, num_beams=1))

    def _prompt(self, text: str) -> dict[str, str] | None:
        """Return the columns that ask for a translation. A base model must be told the text's language."""
        if self.is_chat:
            return {"prompt": INSTRUCTION.format(language=languages.name(self.wanted), text=text)}
        source = rules.language_of(self.method.found_detector, text)
        if source is None or source == self.wanted:
            return None
        return {"source_text": text, "source_language": source}

    def restated(self, by_part: dict[int, Result]) -> Result:
        """Return the final result, given that of each order."""
        translations = list(by_part.values())
        for translation in translations:
            if translation["finish"] == UNANSWERED:
                failure = {UNANSWERED: f"The translation failed. {translation[UNANSWERED]}", "finish": UNANSWERED}
                return self.result | failure | {"answer": "", "abandoned_draft": self.result["answer"]}
        result = self.result | {
            "rewinds": 1,
            "decoded_tokens": total([part["decoded_tokens"] for part in (self.result, *translations)]),
            "restating_prompt_tokens": total([translation["prompt_tokens"] for translation in translations]),
        }

        parts = list(self.parts)
        for number, translation in by_part.items():
            if translation["finish"] != "stop" or not translation["answer"]:
                return result
            parts[number] = translation["answer"]
        answer = "".join(parts)
        draft = self.result["answer"]
        if self.method.checker(self.task)(answer, True, 0) or not carries_over(draft, answer, self.wanted):
            return result
        result |= {"answer": answer, "abandoned_draft": draft, "check_passed": True}
        if result["token_ids"] is not None:
            codec = self.task.row.model.codec
            result["token_ids"] = list(codec.text(answer)[len(codec.bos) :])
        return result


def restated(steps: Steps, tasks: Sequence[Task], options: Options, batch_size: int | str, counts: Counter) -> Steps:
    """Pass a call's steps on, but hold each draft back until it is translated. `counts` collects the tokens."""
    drafts: dict[int, Draft] = {}
    with contextlib.closing(steps):
        for results, under_way in steps:
            for place, result in results.items():
                draft = _draft_to_translate(tasks[place], result, options)
                if draft:
                    drafts[place] = draft
            yield {place: results[place] for place in results if place not in drafts}, under_way
            if len(drafts) >= _WAVE:
                yield from _translate(drafts, batch_size, counts, under_way)
                drafts = {}
    yield from _translate(drafts, batch_size, counts, 0.0)


def restate_one(task: Task, result: Result, options: Options) -> Result:
    """Return the final result of one task, given that of its search."""
    draft = _draft_to_translate(task, result, options)
    if draft is None:
        return result
    ((results, _),) = _translate({0: draft}, 1, Counter(), 0.0)
    return results[0]


def _draft_to_translate(task: Task, result: Result, options: Options) -> Draft | None:
    """Return the result as a draft, if it is one of `Restate`'s that a translation could mend."""
    if not isinstance(task.method, Restate) or result["finish"] == UNANSWERED or result["check_passed"]:
        return None
    offence = task.method.checker(task)(result["answer"], True)
    if offence is None:
        return None
    is_copy = offence.verdict == "echo" and is_translation(task.row.fields)
    if not is_copy and offence.verdict not in SLIPS:
        return None
    draft = Draft(task, task.method, result, options)
    return draft if draft.orders else None


def _translate(drafts: dict[int, Draft], batch_size: int | str, counts: Counter, under_way: float) -> Steps:
    """Yield the final result of each draft as soon as all its parts are translated."""
    for translator in dict.fromkeys(draft.translator for draft in drafts.values()):
        orders: dict[Part, Order] = {}
        for place, draft in drafts.items():
            if draft.translator is translator:
                orders |= {(place, number): order for number, order in draft.orders.items()}
        if isinstance(translator, Served):
            translations = _ask(translator, orders, batch_size)
        else:
            translations = _decode(translator, orders, batch_size, counts)
        by_draft: dict[int, dict[int, Result]] = defaultdict(dict)
        with contextlib.closing(translations):
            for (place, number), translation in translations:
                by_draft[place][number] = translation
                if by_draft[place].keys() == drafts[place].orders.keys():
                    yield {place: drafts[place].restated(by_draft[place])}, under_way


def _decode(model: Model, orders: dict[Part, Order], batch_size: int | str, counts: Counter) -> Translations:
    phrases = Phrases()
    parts: dict[Job, Part] = {}
    for part, order in orders.items():
        try:
            (job,) = plan(model, pd.DataFrame([order.fields]), [order.method], order.options.max_new_tokens, phrases)
            parts[job] = part
        except InputError:  # it is too long for the translator
            yield part, _REFUSED

    def start(job: Job, _: Options) -> Search:
        return Search(job, orders[parts[job]].options)

    steps = batching.decode(model, [[job] for job in parts], Options(1), batch_size, counts, start=start)
    with contextlib.closing(steps):
        for finished, _ in steps:
            for search in finished:
                tokens = {"decoded_tokens": len(search.best()), "prompt_tokens": len(search.job.row.main.tokens)}
                yield parts[search.job], search.result() | tokens


def _ask(model: Any, orders: dict[Part, Order], batch_size: int | str) -> Translations:
    """`model` is an endpoint. A request that it takes for a wrong one, as one that is too long, leaves its draft."""
    phrases = Phrases()
    parts = list(orders)
    tasks = []
    for number, order in enumerate(orders.values()):
        row = Row(order.fields, order.method.style_for(None), model, phrases)
        tasks.append(Task(number, 0, row, order.method, order.method, digest(row.prompt.plain())))
    workers = model.workers_for(batch_size)
    with connected(model, tasks[0], replace(orders[parts[0]].options, max_new_tokens=16)) as asker:

        def ask(number: int) -> Result:
            return asker.ask(tasks[number], orders[parts[number]].options)

        refused = []  # held back until it is clear that the server does not refuse everything
        for outcomes in in_parallel(ask, [[number] for number in range(len(parts))], workers, asker.try_server):
            for number, outcome in outcomes.items():
                if isinstance(outcome, RequestError) and outcome.is_refusal:
                    refused.append(parts[number])
                else:
                    yield parts[number], as_result(outcome)
    for part in refused:
        yield part, _REFUSED
