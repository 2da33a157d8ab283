"""`ot.endpoint`: a model behind an OpenAI-compatible server."""

import json
import os
from dataclasses import dataclass, field
from typing import Any

from ontarget.client import TIMEOUT, Endpoint
from ontarget.errors import InputError, check_number


@dataclass(eq=False, repr=False)
class Served:
    name: str
    url: str
    workers: int
    retries: int
    timeout: float
    extra_body: dict[str, Any]
    base = None
    replies: dict[str, Any] = field(default_factory=dict)  # of a call that has failed, for when it is made again

    def connect(self) -> Endpoint:
        key_name = "ONTARGET_ENDPOINT_KEY" if "ONTARGET_ENDPOINT_KEY" in os.environ else "OPENAI_API_KEY"
        return Endpoint(self.name, self.url, retries=self.retries, timeout=self.timeout, key_name=key_name)

    def __repr__(self) -> str:
        return f"Served({self.name!r})"  # an address may hold a password


def endpoint(
    url: str,
    *,
    model: str,
    workers: int = 8,
    retries: int = 8,
    timeout: float = TIMEOUT,
    extra_body: dict[str, Any] | None = None,
) -> Served:
    """A model on vLLM, SGLang, Ollama, llama.cpp or a hosted API, to take a model's place in `ot.generate`.

    `workers` requests are under way at once. Each waits `timeout` seconds for a byte, and is sent `retries` more times.
    `extra_body` joins every request. The key is `ONTARGET_ENDPOINT_KEY` or else `OPENAI_API_KEY`, and is never stored.
    """
    check_number("workers", workers, 1, whole=True)
    if not isinstance(url, str) or not url.lower().startswith(("http://", "https://")):
        raise InputError("An endpoint's address begins with http:// or https://, and often ends in /v1.")
    try:
        served = Served(model, url, workers, retries, timeout, json.loads(json.dumps({**(extra_body or {})})))
    except (TypeError, ValueError) as error:
        raise InputError(f"extra_body must be a dict that JSON can hold: {error}.") from error
    with served.connect():  # this checks the settings, and sends nothing
        return served
