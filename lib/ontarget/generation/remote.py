"""Answers from a server: which methods it can run, the requests that they make, and what becomes of a failed one."""

import re
import threading
import uuid
import warnings
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.client import Endpoint, Reply, RequestError
from ontarget.data import runs
from ontarget.engine.jobs import Options, Task, style_of
from ontarget.engine.stopping import stop_texts
from ontarget.errors import InputError
from ontarget.generation.intake import answers_frame, describe, still_reasoning
from ontarget.generation.renumbering import Renumbering
from ontarget.guard.methods import Retry
from ontarget.guard.searches import retry_seed
from ontarget.methods.base import Method, Vanilla
from ontarget.methods.protocol import Row
from ontarget.models.servers import Served
from ontarget.progress import bar as progress_bar
from ontarget.prompts import Phrases, is_translation
from ontarget.reasoning import split_reasoning, without_reasoning
from ontarget.values import digest
from ontarget.verdicts.detectors import check_knows

_PATIENCE = 5  # prompts that fail in a row, after which the fault is taken to be the server's
_ENDINGS = (None, "stop", "length", "eos", "eos_token", "end_turn", "stop_sequence")


def plan(
    model: Any, prompts: pd.DataFrame, methods: Sequence[Method], options: Options, phrases: Phrases
) -> list[Task]:
    if options.num_beams > 1:
        raise InputError("An endpoint has no beam search. Set num_beams=1.")
    for method in methods:
        if type(method.over if isinstance(method, Retry) else method) is not Vanilla:
            raise InputError(
                f"{method.family} needs the model's logits, which an endpoint does not give. Use a prompt style or "
                "ot.Retry(), or load the weights with ot.load."
            )
        if isinstance(method, Retry):
            check_knows(method.found_detector, languages.of_rows(prompts))
    tasks = []
    for i, fields in enumerate(prompts.to_dict("records")):
        for j, method in enumerate(methods):
            row = Row(fields, style_of(method, fields), model, phrases)
            if row.prompt.messages and row.prompt.start:
                other = "'chat:Translate to {language_name}: {source_text}'" if is_translation(fields) else "TLP or ELP"
                raise InputError(
                    f"The style {row.style!r} begins the assistant's turn, which an endpoint cannot go on from. "
                    f"Use {other}."
                )
            tasks.append(Task(i, j, row, method, str(fields["id"])))
    return tasks


def answer(
    model: Served,
    tasks: list[Task],
    options: Options,
    batch_size: int | str,
    run_dir: str | Path | None,
    progress: bool,
) -> pd.DataFrame:
    description, numbers = describe(model.name, tasks, options), Renumbering(tasks)
    results, failures = dict[Task, dict](), {}
    with ExitStack() as stack:
        asker, folder = Asker(model, stack.enter_context(model.connect()), options), None
        if run_dir is not None:
            source = {"model": model.name, "weights": f"endpoint:{asker.source}", "dtype": None}
            folder = runs.RunFolder(run_dir, source | asdict(options) | {"batch_size": batch_size})
            stack.callback(folder.close)
            numbers.adopt(folder.claim(numbers.prompts))
        keys, spare = {task: asker.key(task) for task in tasks}, folder.spare() if folder else model.replies
        if folder:
            saved = folder.results(list(keys.values()), lambda i: description(tasks[i]), lambda *_: True)
            results = {task: result for task, result in zip(tasks, saved) if result}
            stack.callback(folder.keep_spare, spare)
        asker.known = ChainMap(spare, {keys[task]: result for task, result in results.items()})  # for a retry
        missing = [task for task in tasks if task not in results]
        bar = stack.enter_context(progress_bar(total=len(missing), desc="asking", disable=not progress or not missing))
        for task, outcome in asker.outcomes(missing, model.workers if batch_size == "auto" else int(batch_size)):
            if isinstance(outcome, RequestError):
                failures[task] = outcome
                continue
            results[task] = outcome
            if folder:
                folder.append({keys[task]: (description(task), outcome)})
            bar.update()
        for key in () if failures else asker.used:
            spare.pop(key, None)
    if failures:
        task, error = next(iter(failures.items()))
        raise InputError(
            f"{model.name} gave no answer for row {task.row['id']!r}. {error}. {len(results)} of {len(tasks)} answers "
            "are kept. Check the server, the model's name and the key, or mend that row; the same call then "
            "asks only for the rest."
        )
    if cut := sum(not result["answer"] and result["finish"] == "length" for result in results.values()):
        warnings.warn(still_reasoning(cut, len(tasks), options.max_new_tokens), stacklevel=3)
    return numbers.restore(answers_frame(map(description, tasks), [results[task] for task in tasks]))


@dataclass
class Asker:
    model: Served
    client: Endpoint
    options: Options
    known: ChainMap[str, dict[str, Any]] = field(default_factory=ChainMap)  # replies, by their request's key
    used: set[str] = field(default_factory=set)
    limit_name: str = "max_tokens"

    @property
    def source(self) -> str:
        """A hash, since an address may hold a password. Some servers answer to any model's name."""
        return digest([self.client.address, self.model.name, self.model.extra_body])

    def key(self, task: Task) -> str:
        """A hash of everything that a task's answer depends on."""
        first = self._request_key(task.row, self.options)
        if not isinstance(method := task.method, Retry):
            return first
        identity = method.identity or uuid.uuid4().hex
        return digest([first, identity, method.description(self.options), method.inputs(task.row)])

    def _request_key(self, row: Row, options: Options) -> str:
        asked = row.prompt.messages, row.prompt.start, stop_texts(row)
        return digest([self.source, *asked, options.identity, str(row["id"])])

    def outcomes(self, tasks: list[Task], workers: int) -> Iterator[tuple[Task, dict | RequestError]]:
        """As they come. One prompt's tasks go in turn, as they may share a request."""
        by_prompt: dict[int, list[Task]] = defaultdict(list)
        for task in tasks:
            by_prompt[task.prompt].append(task)
        given_up, failed = threading.Event(), 0

        def attempt(own: list[Task]) -> list[tuple[Task, dict | RequestError]]:
            found: list[tuple[Task, dict | RequestError]] = []
            for task in own:
                if given_up.is_set():
                    break
                try:
                    found.append((task, self._result(task)))
                except RequestError as error:
                    return [*found, (task, error)]
            return found

        with ThreadPool(workers) as pool:  # unlike an executor's, its threads hold up neither Ctrl-C nor the exit
            try:
                for found in pool.imap_unordered(attempt, by_prompt.values()):
                    failed = failed + 1 if found and isinstance(found[-1][1], RequestError) else 0
                    if failed >= _PATIENCE:
                        given_up.set()
                    yield from found
            finally:
                given_up.set()

    def _result(self, task: Task) -> dict[str, Any]:
        first = self._ask(task.row, self.options)
        if not isinstance(method := task.method, Retry):
            return first
        check = method.checker(task)
        for retries in range(method.tries):
            seed = retry_seed(self.options.seed, retries)
            sampling = replace(self.options, temperature=method.retry_temperature, seed=seed)
            found = self._ask(task.row, sampling) if retries else first
            if not check(found["answer"], True, 0 if retries else None):
                return {"rewinds": retries, "check_passed": True, "decoded_tokens": None} | found
        return {"rewinds": method.tries - 1, "check_passed": False, "decoded_tokens": None} | first

    def _ask(self, row: Row, options: Options) -> dict[str, Any]:
        self.used.add(key := self._request_key(row, options))
        if key not in self.known:
            self.known[key] = _read(self._send(row, options), stop_texts(row))
        return self.known[key]

    def _send(self, row: Row, options: Options) -> Reply:
        settings: dict[str, Any] = {"temperature": options.temperature}
        if options.temperature:
            settings |= {"top_p": options.top_p, "seed": int(digest([options.seed, str(row["id"])])[:7], 16)}
        if not row.prompt.messages:
            settings |= {"max_tokens": options.max_new_tokens} | ({"stop": stop_texts(row)} if stop_texts(row) else {})
            return self.client.complete(str(row.prompt.start), **settings, extra_body=self.model.extra_body)
        messages = [
            {"role": role, "content": without_reasoning(text) if role == "assistant" else str(text)}
            for role, text in row.prompt.messages
        ]
        name = self.limit_name
        try:
            return self.client.chat(
                messages, **settings, extra_body={name: options.max_new_tokens} | self.model.extra_body
            )
        except RequestError as error:
            if name != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
        self.limit_name = "max_completion_tokens"  # OpenAI's reasoning models take only this, and many servers not
        return self._send(row, options)


def _read(reply: Reply, stops: Sequence[str]) -> dict[str, Any]:
    """The columns `RESULT`, and `REASONING` if there was any. A server does not tell its token ids."""
    if reply.finish not in _ENDINGS or not (reply.text or reply.cut_off or (reply.has_text and reply.finish)):
        raise RequestError(f"The reply holds no whole answer, and its finish_reason is {reply.finish!r}")
    said, thought = split_reasoning(reply.text)
    answer, *rest = re.split("|".join(map(re.escape, stops)), said.strip()) if stops else [said]
    result = {"answer": answer.strip(), "token_ids": None, "finish": "length" if reply.cut_off and not rest else "stop"}
    if reasoning := (reply.reasoning or thought).strip():
        return {"reasoning": reasoning, "reasoning_tokens": reply.reasoning_tokens or None} | result
    return result
