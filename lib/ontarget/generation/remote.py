"""Answers from a server: which methods it can run, the requests that they make, and what becomes of a failed one."""

import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.client import Reply, RequestError, in_parallel
from ontarget.columns import UNANSWERED, is_answered
from ontarget.data.run_index import stable_ids
from ontarget.data.runs import Result
from ontarget.engine.jobs import Options, Task, style_of
from ontarget.engine.stopping import stop_texts
from ontarget.errors import InputError
from ontarget.generation.call import Call, warn_of_endless_reasoning
from ontarget.guard.methods import Retry
from ontarget.launcher import Team
from ontarget.methods.base import Method, Vanilla
from ontarget.methods.choosing import method_for
from ontarget.methods.protocol import Row
from ontarget.models.servers import Request, Served, Server
from ontarget.prompts import Phrases, is_translation
from ontarget.reasoning import split_reasoning, without_reasoning
from ontarget.resuming import Steps
from ontarget.storage import write_json
from ontarget.values import digest
from ontarget.verdicts.detectors import check_knows

_TRIAL = "Say hello"


def plan(
    model: Any, prompts: pd.DataFrame, methods: Sequence[Method], options: Options, phrases: Phrases
) -> list[Task]:
    """Return a task for each prompt and method. What a server cannot do is refused before any request."""
    if options.num_beams > 1:
        raise InputError("An endpoint has no beam search. Set num_beams=1.")
    for method in methods:
        objective = method.over if isinstance(method, Retry) else method
        if type(objective) is not Vanilla:
            raise InputError(
                f"{method.family} needs the model's logits, which an endpoint does not give. Use a prompt style or "
                "ot.Retry(), or load the weights with ot.load."
            )
    tasks = []
    records = prompts.to_dict("records")
    for prompt, (fields, draw_id) in enumerate(zip(records, stable_ids(records))):
        for setting, named in enumerate(methods):
            method = method_for(fields, named, phrases)
            if isinstance(method, Retry):
                check_knows(method.found_detector, [languages.wanted(fields)])
            row = Row(fields, style_of(method, fields), model, phrases)
            if row.prompt.messages and row.prompt.start:
                other = "'chat:Translate to {language_name}: {source_text}'" if is_translation(fields) else "TLP or ELP"
                raise InputError(
                    f"The style {row.style!r} begins the assistant's turn, which an endpoint cannot go on from. "
                    f"Use {other}."
                )
            tasks.append(Task(prompt, setting, row, method, named, draw_id))
    return tasks


def answer(
    model: Served,
    tasks: list[Task],
    options: Options,
    own_phrases: dict | None,
    batch_size: int | str,
    run_dir: str | Path | None,
    progress: bool,
) -> pd.DataFrame:
    workers = model.workers if batch_size == "auto" else int(batch_size)
    groups: list[list[int]] = [[] for _ in range(tasks[-1].prompt + 1)]
    for place, task in enumerate(tasks):  # one prompt's tasks go in turn, as they may share a request
        groups[task.prompt].append(place)
    with model.connect() as client:
        try:
            server = Server(model, client)
        except RequestError as error:
            raise _server_failed(model.name, client.key_variable, error) from None
        call = ServerCall(model, server, tasks, options, own_phrases, workers, run_dir)
        answers = call.answers(groups, run_dir, "asking" if progress else None)

    unanswered = answers[~is_answered(answers)]
    if len(unanswered):
        first = unanswered.iloc[0]
        warnings.warn(
            f"{model.name} gave no answer in {len(unanswered)} of {len(answers)} rows. They count in no rate, and the "
            f"column {UNANSWERED!r} says why; for row {first['id']!r}: {first[UNANSWERED]}. The same call asks again "
            "for these alone.",
            stacklevel=4,
        )
    is_empty = (answers["answer"] == "") & (answers["finish"] == "length")
    warn_of_endless_reasoning(is_empty.sum(), len(answers), options.max_new_tokens)
    return answers


def _server_failed(name: str, key_variable: str, error: RequestError) -> InputError:
    return InputError(
        f"The server of {name} fails even an easy request. {error}. Check the server, the model's name, the settings "
        f"and {key_variable}. The answers so far are kept, and the same call then asks only for the rest."
    )


class ServerCall(Call):
    def __init__(
        self,
        model: Served,
        server: Server,
        tasks: list[Task],
        options: Options,
        own_phrases: dict | None,
        workers: int,
        run_dir: str | Path | None,
    ) -> None:
        super().__init__(model.name, tasks, options, [own_phrases], Team(alone=True))
        self.model = model
        self.server = server
        self.workers = workers
        self.spare_file = None if run_dir is None else Path(run_dir).expanduser() / "spare.json"
        # A hash, since an address may hold a password. Some servers answer to any model's name.
        card = [server.card.details] if server.card.details else []
        self.source = digest([server.client.address, model.name, model.extra_body, *card])
        self.provenance = {"model": model.name, "weights": f"endpoint:{self.source}", "dtype": None, **asdict(options)}
        self.provenance["server"] = server.kind
        self._columns = {"weights": server.card.weights()}
        if model.extra_body:  # its values may be secret
            self._columns["extra_body"] = f"{', '.join(model.extra_body)} ({digest(model.extra_body)[:6]})"
        self._replies: dict[str, Result] = {}  # of this call, by their request's key
        self._failures: dict[str, RequestError] = {}
        self._spare: dict[str, Result] = {}  # of an earlier call that did not end well

    def provenance_columns(self, place: int) -> dict[str, str]:
        return self._columns

    def key(self, place: int, row_id: str | None = None) -> str:
        task = self.tasks[place]
        first_request = self._request_key(task.row, row_id or task.draw_id, self.options)
        if not isinstance(task.method, Retry):
            return digest([first_request, *task.stand_in]) if task.stand_in else first_request
        checking = [task.method.description(self.options), task.method.inputs(task.row)]
        edition = self._method_editions[task.setting]
        checking += [*filter(None, [edition]), *task.stand_in]
        return digest([first_request, self.identities[task.setting], *checking])

    def _request_key(self, row: Row, row_id: str, options: Options) -> str:
        return digest([self.source, row.prompt.messages, row.prompt.start, stop_texts(row), options.identity, row_id])

    def is_reusable(self, place: int, result: Result) -> bool:
        if not self._is_current(result):
            return False
        task = self.tasks[place]
        if not isinstance(task.method, Retry):
            self._replies[self._request_key(task.row, task.draw_id, self.options)] = result  # a retry begins with it
        return True

    def _is_current(self, result: Result) -> bool:
        """Return whether the server still answers with the weights that a reply named, if it named any."""
        return "weights" not in result or result["weights"] == self._present_weights

    @cached_property
    def _present_weights(self) -> str:
        return self.server.card.weights(self._try_server().model)

    def _try_server(self) -> Reply:
        """Send an easy request with this call's settings."""
        request = self._request(self.tasks[0], self.options)
        messages = [{"role": "user", "content": _TRIAL}] if request.messages else []
        try:
            return self.server.answer(replace(request, messages=messages, text=_TRIAL))
        except RequestError as error:
            raise _server_failed(self.model.name, self.server.client.key_variable, error) from None

    def compute(self, groups: list[list[int]]) -> Steps:
        with self._keeping_spare_replies():
            for outcomes in in_parallel(self._result, groups, self.workers, self._try_server):
                results = {}
                for place, outcome in outcomes.items():
                    results[place] = _unanswered(outcome) if isinstance(outcome, RequestError) else outcome
                yield results, 0.0

    @contextlib.contextmanager
    def _keeping_spare_replies(self) -> Iterator[None]:
        """Keep the replies of a call that does not end well. Some are no answer yet, as a retry's earlier samples."""
        if self.spare_file is None:
            self._spare = self.model.replies
        else:
            with contextlib.suppress(OSError, ValueError):  # without them, they are asked for again
                self._spare = json.loads(self.spare_file.read_bytes())
        try:
            yield
            if not self._failures:
                for key in self._replies:
                    self._spare.pop(key, None)
        finally:
            if self.spare_file and self._spare:
                write_json(self.spare_file, dict(self._spare))
            elif self.spare_file:
                self.spare_file.unlink(missing_ok=True)

    def _result(self, place: int) -> Result:
        task = self.tasks[place]
        first = self._ask(task, self.options)
        if isinstance(task.method, Retry):
            return self._retry(task, task.method, first)
        return first

    def _retry(self, task: Task, method: Retry, first: Result) -> Result:
        retries = method.retries(task, self.options)
        latest = first
        rewinds = 0
        while sampling := retries.after(latest["answer"]):
            rewinds += 1
            try:
                latest = self._ask(task, sampling)
            except RequestError as error:
                # A reasoning model takes one temperature only, which is the call's. One that the user chose stands.
                is_default = sampling.temperature == Retry.retry_temperature
                if not (is_default and self.options.temperature and error.names("temperature")):
                    raise
                retries.sampling = replace(retries.sampling, temperature=self.options.temperature)
                latest = self._ask(task, replace(sampling, temperature=self.options.temperature))
        checks: Result = {"rewinds": rewinds, "check_passed": retries.has_passed, "decoded_tokens": None}
        if retries.sampling.temperature != method.retry_temperature:
            checks["retry_temperature"] = retries.sampling.temperature
        return checks | (latest if retries.has_passed else first)

    def _ask(self, task: Task, options: Options) -> Result:
        """Return the result of one request, which is sent only once in a call."""
        key = self._request_key(task.row, task.draw_id, options)
        if key in self._failures:
            raise self._failures[key]
        if key in self._spare and self._is_current(self._spare[key]):
            self._replies[key] = self._spare[key]
        if key not in self._replies:
            try:
                reply = self.server.answer(self._request(task, options))
                self._replies[key] = self._spare[key] = self._read(reply, stop_texts(task.row))
            except RequestError as error:
                self._failures[key] = error
                raise
        return self._replies[key]

    def _request(self, task: Task, options: Options) -> Request:
        messages = []
        for role, text in task.row.prompt.messages:
            messages.append({"role": role, "content": without_reasoning(text) if role == "assistant" else str(text)})
        return Request(
            messages=messages,
            text=str(task.row.prompt.start),
            stops=stop_texts(task.row),
            max_new_tokens=options.max_new_tokens,
            temperature=options.temperature,
            top_p=options.top_p,
            seed=int(digest([options.seed, task.draw_id])[:7], 16),
        )

    def _read(self, reply: Reply, stops: Sequence[str]) -> Result:
        """Return the columns `RESULT`, and `REASONING` if there was any. A server does not tell its token ids."""
        if reply.refusal:
            raise RequestError(f"The model refused: {self.server.client.quote(reply.refusal)}")
        if reply.text:
            is_whole = reply.finish in ("stop", "length", None)
        else:  # an empty answer needs the server's word that the model stopped, or ran out of tokens
            is_whole = reply.finish == "length" or (reply.finish == "stop" and reply.text is not None)
        if not is_whole:
            raise RequestError(f"The reply holds no whole answer, and its finish_reason is {reply.finish!r}")
        text, inline_reasoning = split_reasoning(reply.text or "")
        text = text.strip()
        finish = reply.finish or "stop"
        stop = re.search("|".join(map(re.escape, stops)), text) if stops else None
        if stop:
            text = text[: stop.start()].strip()
            finish = "stop"
        result: Result = {"answer": text, "token_ids": None, "finish": finish}
        reasoning = (reply.reasoning or inline_reasoning).strip()
        if reasoning:
            result = {"reasoning": reasoning, "reasoning_tokens": reply.reasoning_tokens or None} | result
        if reply.model:
            result["weights"] = self.server.card.weights(reply.model)
        return result


def _unanswered(error: RequestError) -> Result:
    return {UNANSWERED: str(error), "answer": "", "token_ids": None, "finish": UNANSWERED}
