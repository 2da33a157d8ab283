"""Answers from a server: which methods it can run, how it runs them, and what is kept of a call that fails."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget.client import Reply, RequestError, in_parallel
from ontarget.columns import UNANSWERED
from ontarget.data.run_index import stable_ids
from ontarget.data.runs import Result
from ontarget.engine.jobs import Options, Task, style_of
from ontarget.errors import InputError
from ontarget.generation.asking import USAGE, Asker, as_result, connected, request_of, total
from ontarget.generation.call import Call, warn_of_endless_reasoning
from ontarget.generation.restating import restated
from ontarget.guard.methods import Guard, Retry
from ontarget.guard.restate import Restate
from ontarget.guard.served import ServedAnswers
from ontarget.guard.wrapper import Wrapper
from ontarget.launcher import Team
from ontarget.methods.base import Method, Vanilla
from ontarget.methods.choosing import method_for
from ontarget.methods.protocol import Row
from ontarget.models.servers import CONTINUING, Served
from ontarget.prompts import Phrases, is_translation
from ontarget.reasoning import split_reasoning
from ontarget.resuming import Steps
from ontarget.storage import write_json
from ontarget.values import digest

_ONLY_ON = "vLLM, SGLang and llama.cpp can"


def plan(
    model: Any, prompts: pd.DataFrame, methods: Sequence[Method], options: Options, phrases: Phrases
) -> list[Task]:
    """Return a task for each prompt and method. What a server cannot do is refused before any answer is asked for."""
    if options.num_beams > 1:
        raise InputError("An endpoint has no beam search. Set num_beams=1.")
    for method in methods:
        objective = method.over if isinstance(method, Guard | Retry | Restate) else method
        if type(objective) is not Vanilla:
            raise InputError(
                f"{method.family} needs the model's logits, which an endpoint does not give. Use a prompt style, "
                "ot.Guard(), ot.Restate() or ot.Retry(), or load the weights with ot.load."
            )
    tasks = []
    records = prompts.to_dict("records")
    for prompt, (fields, draw_id) in enumerate(zip(records, stable_ids(records))):
        for setting, named in enumerate(methods):
            method = method_for(fields, named, phrases)
            row = Row(fields, style_of(method, fields), model, phrases)
            if isinstance(method, Wrapper):
                method.check_row(row)
            tasks.append(Task(prompt, setting, row, method, named, draw_id))
    _check_can_continue(model, tasks)
    return tasks


def _check_can_continue(model: Served, tasks: list[Task]) -> None:
    """Refuse the guard, and a style that begins the assistant's turn, where the server cannot go on from a text."""
    is_guarded = any(isinstance(task.named, Guard) for task in tasks)
    begun = [task.row for task in tasks if task.row.prompt.messages and task.row.prompt.start]
    if not (is_guarded or begun) or model.card().kind in CONTINUING:
        return
    if is_guarded:
        raise InputError(
            f"Guard needs a server that goes on from a begun answer. {_ONLY_ON}, and that of {model.name} does not say "
            "that it is one of them. Use ot.Restate(), which runs on any endpoint."
        )
    other = "'chat:Translate to {language_name}: {source_text}'" if is_translation(begun[0].fields) else "TLP or ELP"
    raise InputError(
        f"The style {begun[0].style!r} begins the assistant's turn, and only {_ONLY_ON} go on from there. Use {other}."
    )


def answer(
    model: Served,
    tasks: list[Task],
    options: Options,
    own_phrases: dict | None,
    batch_size: int | str,
    run_dir: str | Path | None,
    progress: bool,
) -> pd.DataFrame:
    groups: list[list[int]] = [[] for _ in range(tasks[-1].prompt + 1)]
    for place, task in enumerate(tasks):  # one prompt's tasks go in turn, as they may share a request
        groups[task.prompt].append(place)
    with connected(model, tasks[0], options) as asker:
        call = ServerCall(asker, tasks, options, own_phrases, batch_size, run_dir)
        answers = call.answers(groups, run_dir, "asking" if progress else None)
    is_empty = (answers["answer"] == "") & (answers["finish"] == "length")
    warn_of_endless_reasoning(is_empty.sum(), len(answers), options.max_new_tokens)
    return answers


class ServerCall(Call):
    def __init__(
        self,
        asker: Asker,
        tasks: list[Task],
        options: Options,
        own_phrases: dict | None,
        batch_size: int | str,
        run_dir: str | Path | None,
    ) -> None:
        model = asker.model
        super().__init__(model.name, tasks, options, [own_phrases], Team(alone=True))
        self.asker = asker
        self.batch_size = batch_size
        self.workers = model.workers_for(batch_size)
        self.spare_file = None if run_dir is None else Path(run_dir).expanduser() / "spare.json"
        self.provenance = {"model": model.name, "weights": f"endpoint:{asker.source}", "dtype": None, **asdict(options)}
        self.provenance["server"] = asker.server.kind
        self._columns = {"weights": asker.server.card.weights()}
        if model.extra_body:  # its values may be secret
            self._columns["extra_body"] = f"{', '.join(model.extra_body)} ({digest(model.extra_body)[:6]})"
        self._has_failed = False

    def provenance_columns(self, place: int) -> dict[str, str]:
        return self._columns

    def key(self, place: int, row_id: str | None = None) -> str:
        task = self.tasks[place]
        first_request = self.asker.key(task, self.options, row_id)
        if not isinstance(task.method, Wrapper):
            return digest([first_request, *task.stand_in]) if task.stand_in else first_request
        checking = [task.method.description(self.options), task.method.inputs(task.row)]
        edition = self._method_editions[task.setting]
        checking += [*filter(None, [edition]), *task.stand_in]
        return digest([first_request, self.identities[task.setting], *checking])

    def is_reusable(self, place: int, result: Result) -> bool:
        if not self.asker.is_current(result):
            return False
        task = self.tasks[place]
        if not isinstance(task.method, Wrapper):
            self.asker.replies[self.asker.key(task, self.options)] = result  # Retry and Restate begin with it
        return True

    def compute(self, groups: list[list[int]]) -> Steps:
        steps = restated(self._ask_all(groups), self.tasks, self.options, self.batch_size, Counter())
        with self._keeping_spare_replies(), contextlib.closing(steps):
            for results, under_way in steps:
                self._has_failed |= any(result["finish"] == UNANSWERED for result in results.values())
                yield results, under_way

    def _ask_all(self, groups: list[list[int]]) -> Steps:
        for outcomes in in_parallel(self._result, groups, self.workers, self.asker.try_server):
            yield {place: as_result(outcome) for place, outcome in outcomes.items()}, 0.0

    @contextlib.contextmanager
    def _keeping_spare_replies(self) -> Iterator[None]:
        """Keep the replies of a call that does not end well. Some are no answer yet, as a retry's earlier samples."""
        asker = self.asker
        if self.spare_file is None:
            asker.spare = asker.model.replies
        else:
            with contextlib.suppress(OSError, ValueError):  # without them, they are asked for again
                asker.spare = json.loads(self.spare_file.read_bytes())
        try:
            yield
            if not self._has_failed:
                for key in asker.replies:
                    asker.spare.pop(key, None)
        finally:
            if self.spare_file and asker.spare:
                write_json(self.spare_file, dict(asker.spare))
            elif self.spare_file:
                self.spare_file.unlink(missing_ok=True)

    def _result(self, place: int) -> Result:
        task = self.tasks[place]
        if isinstance(task.method, Guard):
            return self._guard(task, task.method)
        first = self.asker.ask(task, self.options)
        if isinstance(task.method, Retry):
            return self._retry(task, task.method, first)
        if isinstance(task.method, Restate):
            has_passed = task.method.checker(task)(first["answer"], True) is None
            return _checks(0, has_passed, [first.get("decoded_tokens")]) | _without_usage(first)
        return _without_usage(first)

    def _retry(self, task: Task, method: Retry, first: Result) -> Result:
        retries = method.retries(task, self.options)
        tries = [first]
        while sampling := retries.after(tries[-1]["answer"]):
            try:
                tries.append(self.asker.ask(task, sampling))
            except RequestError as error:
                # A reasoning model takes one temperature only, which is the call's. One that the user chose stands.
                is_default = sampling.temperature == Retry.retry_temperature
                if not (is_default and self.options.temperature and error.names("temperature")):
                    raise
                retries.sampling = replace(retries.sampling, temperature=self.options.temperature)
                tries.append(self.asker.ask(task, replace(sampling, temperature=self.options.temperature)))
        checks = _checks(len(tries) - 1, retries.has_passed, [result.get("decoded_tokens") for result in tries])
        if retries.sampling.temperature != method.retry_temperature:
            checks["retry_temperature"] = retries.sampling.temperature
        return checks | _without_usage(tries[-1] if retries.has_passed else first)

    def _guard(self, task: Task, method: Guard) -> Result:
        request = request_of(task, self.options)
        replies: list[Reply] = []

        def continue_from(beginning: str, limit: int, rivals: int) -> Reply:
            further = replace(request, text=request.text + beginning, max_new_tokens=limit, rivals=rivals)
            if replies:  # each has its own seed, and no stop texts: a server does not tell how likely they were
                further = replace(further, seed=request.seed + len(replies), stops=())
            reply = self.asker.server.answer(further)
            self.asker.check_whole(reply)
            if not replies:
                _check_can_go_back(reply, self.model_name)
            replies.append(reply)
            return reply

        answers = ServedAnswers(continue_from, request.stops, self.options.max_new_tokens, bool(request.messages))
        guarding = method.guarding(task, answers)
        answer = answers.read(answers.guard(guarding))
        has_passed = guarding.check(answer["answer"], True) is None
        checks = _checks(len(guarding.rewinds), has_passed, [reply.decoded_tokens for reply in replies])
        first = _without_usage(self.asker.read(replies[0], request.stops))
        return checks | {"server_requests": len(replies)} | first | answer


def try_guard(model: Served, tasks: list[Task]) -> None:
    """Learn by one easy request whether the guard could go back into this model's answers."""
    guarded = [task for task in tasks if isinstance(task.method, Guard)]
    if guarded:
        with connected(model, guarded[0], Options(max_new_tokens=16)) as asker:
            _check_can_go_back(asker.try_server(rivals=1), model.name)


def _check_can_go_back(reply: Reply, model_name: str) -> None:
    if reply.reasoning or split_reasoning(reply.text or "")[1]:
        raise InputError(
            f"{model_name} reasons, and a server cannot go on from that. Turn it off with "
            "extra_body={'chat_template_kwargs': {'enable_thinking': False}}, or use ot.Restate()."
        )
    if reply.text and not reply.logprobs:
        raise InputError(f"Guard needs logprobs, and the server of {model_name} gave none. Use ot.Restate().")


def _checks(rewinds: int, has_passed: bool, decoded_tokens: list[int | None]) -> Result:
    return {"rewinds": rewinds, "check_passed": has_passed, "decoded_tokens": total(decoded_tokens)}


def _without_usage(result: Result) -> Result:
    return {column: cell for column, cell in result.items() if column not in USAGE}
