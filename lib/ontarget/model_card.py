"""What a server says of itself and of its model. Stored answers and grades are reused only while that is the same."""

import time
from typing import Any

from ontarget.client import OPENAI, Client
from ontarget.values import digest

_KNOWN_KINDS = ("vllm", "sglang", "ollama", "llamacpp")
_LASTING_FIELDS = ("id", "root", "parent", "meta", "digest", "revision")


class ModelCard:
    """Making one asks the server, and may raise a `RequestError`."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.root = client.address.rstrip("/").removesuffix("/v1")
        entry = self._listed_model()
        self.kind = self._kind(entry)
        self.details = self._details(entry)

    def _listed_model(self) -> dict[str, Any]:
        """Return the model's entry in the server's list. A server with one model may answer to any name."""
        listed = self.client.get("models").get("data")
        entries = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
        for entry in entries:
            if entry.get("id") in (self.client.model, f"{self.client.model}:latest"):
                return entry
        return entries[0] if len(entries) == 1 else {}

    def _kind(self, entry: dict[str, Any]) -> str:
        if self.client.address.startswith(OPENAI):
            return "openai"
        if entry.get("owned_by") in _KNOWN_KINDS:
            return entry["owned_by"]
        if entry.get("owned_by") == "library" or "version" in self.client.get(f"{self.root}/api/version"):
            return "ollama"
        return "other"

    def _details(self, entry: dict[str, Any]) -> dict[str, Any]:
        """Return what the server says of its weights, without what changes from one request to the next."""
        details = {name: entry[name] for name in _LASTING_FIELDS if entry.get(name)}
        created = entry.get("created")
        is_clock = isinstance(created, int) and abs(created - time.time()) < 10
        if created and (self.kind == "ollama" or (self.kind not in _KNOWN_KINDS and not is_clock)):
            details["created"] = created
        if self.kind == "llamacpp":  # an alias hides the file's name from the list
            properties = self.client.get(f"{self.root}/props")
            details |= {name: properties.get(name) for name in ("model_path", "chat_template")}
        return details

    def weights(self, reply_model: str = "") -> str:
        """Return a hash of all that the server has said of its weights. A reply may name them better than the list."""
        return digest([self.client.address, self.client.model, self.details, reply_model])[:12]
