"""Requests to a model behind an OpenAI-compatible address: which key goes there, and what a failed request means."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from ontarget.columns import standard_finish
from ontarget.errors import InputError, check_number, import_extra
from ontarget.values import without_surrogates

TIMEOUT = 120.0  # seconds without a byte
OPENAI = "https://api.openai.com/v1"
PATIENCE = 5  # prompts that may fail in a row before the server itself is tried
_BAD_REQUEST = (400, 422)
_PASSING_FAULT = (None, 408, 429, 502, 503, 504)  # None is a request that got no reply


class RequestError(Exception):
    """One request failed, after its retries. The message never holds a key or a password."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status

    @property
    def is_refusal(self) -> bool:
        """Whether the server took the request for a wrong one."""
        return self.status in _BAD_REQUEST

    def names(self, setting: str) -> bool:
        return self.is_refusal and bool(re.search(rf"\b{setting}\b", str(self)))


@dataclass(frozen=True)
class Reply:
    text: str | None  # None after a refusal or a tool call, or where all tokens went to reasoning
    finish: str | None  # "stop", "length", or the server's word for any other ending
    reasoning: str = ""  # what the server gives in a field of its own
    reasoning_tokens: int = 0
    model: str = ""  # the name under which the server answered
    refusal: str = ""
    prompt_tokens: int | None = None
    decoded_tokens: int | None = None
    logprobs: Any = None  # as the server gave them


def check_address(address: str) -> None:
    """Refuse an address with a secret in it, for a place that saves the address, as a notebook does."""
    if re.match(r"\s*https?://(\S*@|\S*\?)", address, re.I):
        raise InputError(
            "An address holds a password or a query, which the saved notebook would show. Give the bare address, and "
            "set the key as ONTARGET_ENDPOINT_KEY."
        )


def _is_openais(address: str) -> bool:
    """Whether `OPENAI_API_KEY` is meant for this address."""
    meant_for = [OPENAI, os.environ.get("OPENAI_BASE_URL", "")]
    return address.rstrip("/") in [other.rstrip("/") for other in meant_for]


def _key_variable(base_url: str | None) -> str:
    """Return the environment variable whose key may go to this address. None is OpenAI, or `OPENAI_BASE_URL`."""
    if base_url is None or (_is_openais(base_url) and os.environ.get("OPENAI_API_KEY")):
        return "OPENAI_API_KEY"
    return "ONTARGET_ENDPOINT_KEY"


class Client:
    """Threads may share it. Leaving its `with` block ends the retries of requests that are still under way."""

    def __init__(self, model: str, base_url: str | None = None, *, retries: int = 4, timeout: float = TIMEOUT) -> None:
        if not isinstance(model, str) or not model.strip():
            raise InputError(f"model must be the name that the server knows the model by, not {model!r}.")
        check_number("retries", retries, 0, whole=True)
        check_number("timeout", timeout, 0.01, 86_400)
        address = base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI
        if not isinstance(address, str) or not address.lower().startswith(("http://", "https://")):
            raise InputError("A server's address must begin with http:// or https://, and often ends in /v1.")
        if "?" in address:
            raise InputError(
                "A server's address cannot have a query. Set a key as ONTARGET_ENDPOINT_KEY, and write a ? in a "
                "password as %3F."
            )
        self.key_variable = _key_variable(base_url or None)
        key = os.environ.get(self.key_variable, "").strip()
        if not key and address == OPENAI:
            raise InputError(
                f"{model} needs a key. Set OPENAI_API_KEY, or give a local server as base_url= or OPENAI_BASE_URL."
            )
        if not key.isascii() or not key.isprintable():
            raise InputError(f"{self.key_variable} holds a character that no key has, such as a quote. Set it again.")

        self.model = model
        self._openai = import_extra("openai", "judge")
        headers = {}
        if not _is_openais(address):  # the library would add these, which are meant for OpenAI
            for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
                name = line.partition(":")[0].strip()
                headers[name] = f"Bearer {key or 'none'}" if name.lower() == "authorization" else self._openai.Omit()
        try:
            password = urlsplit(address).password or ""
            self._http = self._openai.OpenAI(
                base_url=address, api_key=key or "none", max_retries=retries, timeout=timeout, default_headers=headers
            )
        except Exception:  # the HTTP library's own error, whose message may quote a password
            raise InputError(
                "The server's address cannot be used. Check its port, and write any / or # in a password as %2F or %23."
            ) from None
        if not _is_openais(address):
            self._http.organization = self._http.project = None  # read from the environment, and meant for OpenAI
        self.address = str(self._http.base_url)
        self._secrets = [secret for secret in (key, password, unquote(password)) if secret]
        self._accepted: set[str] = set()
        self._refused: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def quote(self, text: str) -> str:
        """Return a server's words on one short line, without the key, which servers quote back when it is wrong."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return without_surrogates(" ".join(text.split())[:300].rstrip("."))

    def get(self, path: str) -> dict[str, Any]:
        """Return the JSON object at a path, or an empty one where the server has no such route."""
        for retries in (0, self._http.max_retries):  # a server without the route may say so with a status of 500
            try:
                body = json.loads(self._send(self._http.get, path, options={"max_retries": retries}))
                return body if isinstance(body, dict) else {}
            except ValueError:
                return {}
            except RequestError as error:
                if error.status not in _PASSING_FAULT:
                    return {}
                fault = error
        raise fault

    def post(self, path: str, body: dict[str, Any], parse: Callable[[Any], Reply] | None = None) -> Reply:
        """Send a request, and return its reply. `parse` reads one that is not in OpenAI's form."""
        text = self._send(self._http.post, path, body={"model": self.model, **body})
        try:
            return (parse or parse_completion)(json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise RequestError(f"The reply is no chat completion: {self.quote(text)!r}") from None

    def post_offering(self, path: str, body: dict[str, Any], optional: dict[str, Any]) -> Reply:
        """Send a request with those `optional` settings that the server takes. They are ours, and not the user's."""
        offered = {name: value for name, value in optional.items() if name not in self._refused and name not in body}
        dropped: set[str] = set()
        while True:
            try:
                reply = self.post(path, offered | body)
                break
            except RequestError as error:
                untried = offered.keys() - self._accepted
                if not error.is_refusal or not untried:
                    raise
                suspects = set(filter(error.names, untried)) or untried
            dropped |= suspects
            offered = {name: value for name, value in offered.items() if name not in suspects}
        # Only a request that then succeeds shows that the settings were at fault, and not the prompt.
        self._refused |= dropped
        self._accepted |= offered.keys()
        return reply

    def _send(self, method: Callable[..., Any], path: str, **request: Any) -> str:
        try:
            return method(path, cast_to=bytes, **request).decode(errors="replace")
        except self._openai.APITimeoutError:
            raise RequestError(f"No reply came within the timeout of {self._http.timeout:g} seconds") from None
        except self._openai.APIStatusError as error:
            reason = f"Status {error.status_code}: {self.quote(error.response.text)}"
            raise RequestError(reason, error.status_code) from None
        except self._openai.OpenAIError as error:
            raise RequestError(self.quote(str(error))) from None


def parse_completion(completion: Any) -> Reply:
    """Read the first choice of a chat completion or of a plain one."""
    choice = completion["choices"][0]
    message = choice["message"] if "message" in choice else {"content": choice["text"]}
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text") or None
    if not content and (message.get("tool_calls") or message.get("refusal")):
        content = None
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    usage = completion.get("usage") or {}
    finish = choice.get("finish_reason")
    return Reply(
        text=None if content is None else without_surrogates(content),
        finish=finish and standard_finish(finish),
        reasoning=without_surrogates(reasoning) if isinstance(reasoning, str) else "",
        reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
        model=str(completion.get("model") or ""),
        refusal=str(message.get("refusal") or ""),
        prompt_tokens=usage.get("prompt_tokens"),
        decoded_tokens=usage.get("completion_tokens"),
        logprobs=choice.get("logprobs"),
    )


def in_parallel(
    request: Callable[[int], Any], groups: Sequence[Sequence[int]], workers: int, try_server: Callable[[], Any]
) -> Iterator[dict[int, Any]]:
    """Yield, as each group ends, `request(place)` or its `RequestError` for every place in the group.

    No status tells whose fault a failure is. So where all groups fail, or `PATIENCE` in a row, `try_server` sends an
    easy request. If that works the fault is those rows', and the others go on. If not, it raises an `InputError`.
    """
    trial_lock = threading.Lock()
    failures_in_a_row = 0
    stop: InputError | None = None

    def attempt(group: Sequence[int]) -> dict[int, Any]:
        nonlocal failures_in_a_row, stop
        with trial_lock:
            if failures_in_a_row >= PATIENCE and not stop:
                try:
                    try_server()
                    failures_in_a_row = 0
                except InputError as error:
                    stop = error
        if stop:
            return {}
        outcomes = {}
        for place in group:
            try:
                outcomes[place] = request(place)
            except RequestError as error:
                outcomes[place] = error
        has_failed = any(isinstance(outcome, RequestError) for outcome in outcomes.values())
        failures_in_a_row = failures_in_a_row + 1 if has_failed else 0
        return outcomes

    with ThreadPool(workers) as pool:  # unlike an executor's, its threads hold up neither Ctrl-C nor the exit
        yield from pool.imap_unordered(attempt, groups)
    if stop:
        raise stop
    if groups and failures_in_a_row >= min(PATIENCE, len(groups)):
        try_server()
