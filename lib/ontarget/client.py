"""A client for one model behind an OpenAI-compatible address."""

import json
import os
from dataclasses import dataclass
from typing import Any, Self

from ontarget.errors import InputError, check_number, import_extra

TIMEOUT = 120.0  # seconds without a byte
_OPENAI = "https://api.openai.com/v1"


class RequestError(Exception):
    """One request failed, after its retries. The message never holds the key."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Reply:
    text: str  # without the reasoning that a server gives in a field or part of its own
    finish: str | None = None
    reasoning: str = ""
    reasoning_tokens: int = 0
    has_text: bool = True  # else it was a refusal or a tool call, or all its tokens went to reasoning

    @property
    def cut_off(self) -> bool:
        """By a token limit."""
        return self.finish == "length"


class Endpoint:
    """Threads may share it. Leaving its `with` block ends the retries of requests that are still under way."""

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        *,
        retries: int = 4,
        timeout: float = TIMEOUT,
        key_name: str = "OPENAI_API_KEY",
    ) -> None:
        if not isinstance(model, str) or not model.strip():
            raise InputError(f"model must be the name that the server knows the model by, not {model!r}.")
        check_number("retries", retries, 0, whole=True)
        check_number("timeout", timeout, 0.01, 86_400)
        base_url, key = base_url or os.environ.get("OPENAI_BASE_URL"), os.environ.get(key_name, "").strip()
        if not key and not base_url:
            raise InputError(
                f"{model} needs a key. Set OPENAI_API_KEY, or give a local server as base_url= or OPENAI_BASE_URL."
            )
        if base_url and not str(base_url).lower().startswith(("http://", "https://")):
            raise InputError("base_url or OPENAI_BASE_URL must begin with http:// or https://, and often ends in /v1.")
        if not key.isascii():
            raise InputError(f"{key_name} holds a character that no key has, such as a curly quote. Set it again.")
        self.model, self._key, self._openai = model, key, import_extra("openai", "judge")
        try:
            self._client = self._openai.OpenAI(
                base_url=base_url or _OPENAI, api_key=key or "none", max_retries=retries, timeout=timeout
            )
        except Exception as error:  # the HTTP library's own, and which library that is varies
            raise InputError(f"The server's address cannot be used: {error}. Check it.") from None
        self.address = str(self._client.base_url)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def chat(self, messages: list[dict[str, str]], **settings: Any) -> Reply:
        """The model's reply, or a `RequestError`."""
        return self._send(self._client.chat.completions, messages=messages, **settings)

    def complete(self, prompt: str, **settings: Any) -> Reply:
        """How the model goes on from a bare text, or a `RequestError`."""
        return self._send(self._client.completions, prompt=prompt, **settings)

    def _send(self, route: Any, **request: Any) -> Reply:
        try:
            body = route.with_raw_response.create(model=self.model, **request).text  # its own parsing takes any shape
        except self._openai.APITimeoutError:
            raise RequestError(f"No reply came within the timeout of {self._client.timeout:g} seconds") from None
        except self._openai.OpenAIError as error:
            raise RequestError(self.quote(str(error)), getattr(error, "status_code", None)) from None
        try:
            return _reply(json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise RequestError(f"The reply is no chat completion: {self.quote(body)!r}") from None

    def quote(self, said: str) -> str:
        """A server's words on one short line. Servers quote a wrong key back."""
        if self._key:
            said = said.replace(self._key, "***")
        return " ".join(said.split())[:300].rstrip(".")


def _reply(completion: Any) -> Reply:
    choice = completion["choices"][0]
    message = choice["message"] if "message" in choice else {"content": choice["text"]}
    content, reasoning = message.get("content"), message.get("reasoning_content") or message.get("reasoning")
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text") or None
    if not isinstance(content, str | None):
        raise TypeError
    details = (completion.get("usage") or {}).get("completion_tokens_details") or {}
    reasoning = reasoning if isinstance(reasoning, str) else ""
    has_text = bool(content) or (content == "" and not message.get("tool_calls") and not message.get("refusal"))
    return Reply(content or "", choice.get("finish_reason"), reasoning, details.get("reasoning_tokens") or 0, has_text)
