"""`ot.endpoint`: a model behind a server, and how each kind of server is made to decode as it was asked to."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from ontarget.client import TIMEOUT, Client, Reply, RequestError, parse_completion
from ontarget.errors import InputError, check_number
from ontarget.model_card import ModelCard

# Servers have sampling settings of their own, or take them from the checkpoint. These switch them off.
_NO_PENALTY = {"presence_penalty": 0.0, "frequency_penalty": 0.0, "top_p": 1.0, "min_p": 0.0}
_NEUTRAL: dict[str, dict[str, Any]] = {
    "vllm": _NO_PENALTY | {"repetition_penalty": 1.0, "top_k": -1},
    "sglang": _NO_PENALTY | {"repetition_penalty": 1.0, "top_k": -1},
    "ollama": _NO_PENALTY | {"repeat_penalty": 1.0, "top_k": 0},
    "llamacpp": {
        **_NO_PENALTY,
        **{"repeat_penalty": 1.0, "top_k": 0, "typical_p": 1.0, "dry_multiplier": 0.0, "xtc_probability": 0.0},
        "mirostat": 0,
        "samplers": ["penalties", "dry", "temperature", "top_k", "typ_p", "top_p", "min_p", "xtc"],  # top_p comes late
    },
}
_NEUTRAL_ELSEWHERE = {"repetition_penalty": 1.0, "repeat_penalty": 1.0, "top_k": -1, "min_p": 0.0}  # if it takes them
# The servers that can go on from a begun answer, and what tells them to.
CONTINUING: dict[str, dict[str, Any]] = {
    "vllm": {"continue_final_message": True, "add_generation_prompt": False},
    "sglang": {"continue_final_message": True},
    "llamacpp": {},
}
_MOST_RIVALS = 20  # that vLLM lists
_OLLAMA_FIELDS = ("options", "think", "format", "keep_alive")


@dataclass(eq=False, repr=False)
class Served:
    """What `ot.endpoint` returns."""

    name: str
    url: str
    workers: int
    retries: int
    timeout: float
    extra_body: dict[str, Any]
    base = None
    replies: dict[str, Any] = field(default_factory=dict)  # of a call that did not end well, for its repetition

    def connect(self) -> Client:
        return Client(self.name, self.url, retries=self.retries, timeout=self.timeout)

    def card(self) -> ModelCard:
        """Ask the server what it is, and what it serves."""
        with self.connect() as client:
            return self.card_over(client)

    def card_over(self, client: Client) -> ModelCard:
        """The same, over a connection that is open."""
        try:
            return ModelCard(client)
        except RequestError as error:
            raise self.failure(client, error) from None

    def workers_for(self, batch_size: int | str) -> int:
        return self.workers if batch_size == "auto" else int(batch_size)

    def failure(self, client: Client, error: RequestError) -> InputError:
        return InputError(
            f"The server of {self.name} fails even an easy request. {error}. Check the server, the model's name, the "
            f"settings and {client.key_variable}. The answers so far are kept, and the same call then asks only for "
            "the rest."
        )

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
    """Name a model on vLLM, SGLang, Ollama, llama.cpp or a hosted API, to take a model's place in `ot.generate`.

    `workers` requests are under way at once. Each waits `timeout` seconds for a byte, and is sent `retries` more times.
    `extra_body` joins every request. The key is `ONTARGET_ENDPOINT_KEY`. `OPENAI_API_KEY` goes only to OpenAI, or to
    the address in `OPENAI_BASE_URL`. No key is stored.
    """
    check_number("workers", workers, 1, whole=True)
    if not url:
        raise InputError("An endpoint needs an address, such as http://127.0.0.1:8000/v1.")
    try:
        extra_body = json.loads(json.dumps({**(extra_body or {})}))
    except (TypeError, ValueError) as error:
        raise InputError(f"extra_body must be a dict that JSON can hold: {error}.") from error
    served = Served(model, url, workers, retries, timeout, extra_body or {})
    with served.connect():  # this checks the settings, and sends nothing
        return served


@dataclass(frozen=True)
class Request:
    """Chat `messages` and the `text` that begins the answer, or a bare `text` to go on from, and how to decode."""

    messages: list[dict[str, str]]
    text: str
    stops: tuple[str, ...]
    max_new_tokens: int
    temperature: float
    top_p: float
    seed: int
    rivals: int = 0  # with any, each token comes with its log-probability, and with this many of the likeliest


class Server:
    """An open connection to a served model."""

    def __init__(self, served: Served, client: Client) -> None:
        self.client = client
        self.extra_body = served.extra_body
        self._limit_name = "max_tokens"
        self.card = served.card_over(client)
        self.kind = self.card.kind
        if self.kind == "ollama":
            for name in self.extra_body.keys() - _OLLAMA_FIELDS:
                raise InputError(
                    f"Ollama would ignore {name!r} in extra_body. It takes {', '.join(_OLLAMA_FIELDS)}, as in "
                    "{'options': {'num_ctx': 8192}, 'think': False}."
                )

    def answer(self, request: Request) -> Reply:
        """Send a request. What the user asked for is sent or fails; what we add is left out if a server refuses it."""
        sampling: dict[str, Any] = _NEUTRAL.get(self.kind, {}) | {"temperature": request.temperature}
        if request.top_p < 1:
            sampling["top_p"] = request.top_p
        if request.stops and not request.messages:
            sampling["stop"] = request.stops
        optional: dict[str, Any] = dict(_NEUTRAL_ELSEWHERE) if self.kind == "other" else {}
        if request.temperature:
            optional["seed"] = request.seed

        if self.kind == "ollama":
            return self._answer_on_ollama(request, sampling | optional)
        rivals = request.rivals if self.kind == "llamacpp" else min(request.rivals, _MOST_RIVALS)
        if not request.messages:
            if rivals:
                sampling["logprobs"] = rivals
            body = {"prompt": request.text, "max_tokens": request.max_new_tokens, **sampling, **self.extra_body}
            return self.client.post_offering("completions", body, optional)
        if rivals:
            sampling |= {"logprobs": True, "top_logprobs": rivals}
        if request.text:
            return self._continue_chat(request, sampling, optional)
        limit_name = self._limit_name
        body = {"messages": request.messages, limit_name: request.max_new_tokens, **sampling, **self.extra_body}
        try:
            return self.client.post_offering("chat/completions", body, optional)
        except RequestError as error:
            if limit_name != "max_tokens" or not error.names("max_completion_tokens"):
                raise
        self._limit_name = "max_completion_tokens"  # OpenAI's reasoning models take only this, and many servers not
        return self.answer(request)

    def _continue_chat(self, request: Request, sampling: dict[str, Any], optional: dict[str, Any]) -> Reply:
        """Return what follows the beginning of the assistant's turn."""
        messages = [*request.messages, {"role": "assistant", "content": request.text}]
        body = {"messages": messages, "max_tokens": request.max_new_tokens, **CONTINUING[self.kind], **sampling}
        reply = self.client.post_offering("chat/completions", body | self.extra_body, optional)
        if self.kind != "llamacpp" or reply.text is None:
            return reply
        repeated = request.text if reply.text.startswith(request.text) else request.text.strip()
        if not reply.text.startswith(repeated):  # llama.cpp repeats what it goes on from
            raise InputError(
                f"The server of {self.client.model} did not go on from a begun answer. Update llama.cpp, and start it "
                "without --no-prefill-assistant. Or use ot.Restate(), which runs on any server."
            )
        return replace(reply, text=reply.text.removeprefix(repeated))

    def _answer_on_ollama(self, request: Request, sampling: dict[str, Any]) -> Reply:
        """Use Ollama's own routes. Its OpenAI ones keep its repetition penalty, and wrap a bare text in chat markup."""
        options = sampling | {"num_predict": request.max_new_tokens} | self.extra_body.get("options", {})
        # Unless told not to, it cuts a prompt that is too long, without a word.
        body = {"stream": False, "truncate": False, "shift": False, **self.extra_body, "options": options}
        if request.messages:
            return self.client.post(f"{self.card.root}/api/chat", body | {"messages": request.messages}, _parse_ollama)
        body |= {"prompt": request.text, "raw": True}
        return self.client.post(f"{self.card.root}/api/generate", body, _parse_ollama)


def _parse_ollama(reply: dict[str, Any]) -> Reply:
    message = reply.get("message") or {"content": reply["response"], "thinking": reply.get("thinking")}
    choice = {"message": message | {"reasoning": message.get("thinking")}, "finish_reason": reply.get("done_reason")}
    usage = {"prompt_tokens": reply.get("prompt_eval_count"), "completion_tokens": reply.get("eval_count")}
    return parse_completion({"choices": [choice], "usage": usage})
