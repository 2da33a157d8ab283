"""One call's requests to a server: each is sent once, and its reply is read as the columns of an answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from ontarget.client import Reply, RequestError
from ontarget.columns import UNANSWERED
from ontarget.data.runs import Result
from ontarget.engine.jobs import Options, Task
from ontarget.engine.stopping import before_stop, stop_texts
from ontarget.models.servers import Request, Served, Server
from ontarget.reasoning import split_reasoning, without_reasoning
from ontarget.values import digest

_TRIAL = "Say hello"
USAGE = ("prompt_tokens", "decoded_tokens")  # a result has these as the server counts them, if it does


@contextmanager
def connected(model: Served, first_task: Task, options: Options) -> Iterator["Asker"]:
    with model.connect() as client:
        yield Asker(model, Server(model, client), first_task, options)


class Asker:
    """Threads may share it. The first task and the options give the form of an easy request, to try the server."""

    def __init__(self, model: Served, server: Server, first_task: Task, options: Options) -> None:
        self.model = model
        self.server = server
        self._first_request = request_of(first_task, options)
        # A hash, since an address may hold a password. Some servers answer to any model's name.
        card = [server.card.details] if server.card.details else []
        self.source = digest([server.client.address, model.name, model.extra_body, *card])
        self.replies: dict[str, Result] = {}  # of this call, by their request's key
        self.failures: dict[str, RequestError] = {}
        self.spare: dict[str, Result] = {}  # of an earlier call that did not end well

    def key(self, task: Task, options: Options, row_id: str | None = None) -> str:
        prompt = task.row.prompt
        asked = [prompt.messages, prompt.start, stop_texts(task.row), options.identity]
        return digest([self.source, *asked, row_id or task.draw_id])

    def ask(self, task: Task, options: Options) -> Result:
        """Return the result of one request, which is sent only once in a call."""
        key = self.key(task, options)
        if key in self.failures:
            raise self.failures[key]
        if key in self.spare and self.is_current(self.spare[key]):
            self.replies[key] = self.spare[key]
        if key not in self.replies:
            try:
                reply = self.server.answer(request_of(task, options))
                self.replies[key] = self.spare[key] = self.read(reply, stop_texts(task.row))
            except RequestError as error:
                self.failures[key] = error
                raise
        return self.replies[key]

    def is_current(self, result: Result) -> bool:
        """Return whether the server still answers with the weights that a reply named, if it named any."""
        return "weights" not in result or result["weights"] == self._present_weights

    @cached_property
    def _present_weights(self) -> str:
        return self.server.card.weights(self.try_server().model)

    def try_server(self, rivals: int = 0) -> Reply:
        """Send an easy request with this call's settings."""
        if self._first_request.messages:
            request = replace(self._first_request, messages=[{"role": "user", "content": _TRIAL}], text="")
        else:
            request = replace(self._first_request, text=_TRIAL)
        try:
            return self.server.answer(replace(request, rivals=rivals))
        except RequestError as error:
            raise self.model.failure(self.server.client, error) from None

    def check_whole(self, reply: Reply) -> None:
        """Raise a `RequestError` for a refusal, or for a reply that the server broke off."""
        if reply.refusal:
            raise RequestError(f"The model refused: {self.server.client.quote(reply.refusal)}")
        if reply.text:
            is_whole = reply.finish in ("stop", "length", None)
        else:  # an empty answer needs the server's word that the model stopped, or ran out of tokens
            is_whole = reply.finish == "length" or (reply.finish == "stop" and reply.text is not None)
        if not is_whole:
            raise RequestError(f"The reply holds no whole answer, and its finish_reason is {reply.finish!r}")

    def read(self, reply: Reply, stops: Sequence[str]) -> Result:
        """Return the columns `RESULT` and `USAGE`, and `REASONING` if there was any. A server tells no token ids."""
        self.check_whole(reply)
        text, inline_reasoning = split_reasoning(reply.text or "")
        text, has_stop_text = before_stop(text.strip(), stops)
        finish = "stop" if has_stop_text else reply.finish or "stop"
        result: Result = {"answer": text, "token_ids": None, "finish": finish}
        reasoning = (reply.reasoning or inline_reasoning).strip()
        if reasoning:
            result = {"reasoning": reasoning, "reasoning_tokens": reply.reasoning_tokens or None} | result
        if reply.model:
            result["weights"] = self.server.card.weights(reply.model)
        return result | {name: getattr(reply, name) for name in USAGE}


def request_of(task: Task, options: Options) -> Request:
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


def as_result(outcome: Result | RequestError) -> Result:
    """Return a result as it is, and for a failed request that of an unanswered row."""
    if isinstance(outcome, RequestError):
        return {UNANSWERED: str(outcome), "answer": "", "token_ids": None, "finish": UNANSWERED}
    return outcome


def total(counts: Sequence[int | None]) -> int | None:
    """Return the sum of some counts of tokens, or None if a server left one out."""
    known = [count for count in counts if count is not None]
    return sum(known) if len(known) == len(counts) else None
