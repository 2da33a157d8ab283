"""The sentence encoder behind `meaning`. It is loaded on first use, and the latest three are kept."""

import threading
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ontarget.data.datasets import dataset
from ontarget.errors import InputError, first_line
from ontarget.values import digest

LABSE = "sentence-transformers/LaBSE"
LABSE_THRESHOLD = 0.75  # docs/meaning.md says how it was chosen
_THRESHOLD_PLACE = 0.73  # where that lies between LaBSE's mean for unrelated sentences (0) and for translations (1)
_LEAST_CONTRAST = 0.1  # between those two means


class Encoder:
    """Threads may share it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.RLock()
        self._network: Any = None

    def load(self) -> Any:
        """Return the sentence-transformers model."""
        with self._lock:
            if self._network is None:
                from sentence_transformers import SentenceTransformer

                try:
                    self._network = SentenceTransformer(self.name).requires_grad_(False)
                except (OSError, ValueError) as error:
                    raise _cannot_load(self.name, error) from error
            return self._network

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each text, as [texts, width]. Every text must fit."""
        from ontarget.onednn import quick_frozen_layers

        with self._lock, quick_frozen_layers(self.load()):
            return self.load().encode(list(texts), normalize_embeddings=True, show_progress_bar=False)

    def fits(self, text: str) -> bool:
        """Return whether the encoder reads all of a text."""
        with self._lock:
            network = self.load()
            return len(network.tokenizer(text, verbose=False).input_ids) <= network.max_seq_length

    @cached_property
    def threshold(self) -> float:
        """The least similarity of a faithful answer. Another encoder gets LaBSE's, carried over to its own scale."""
        if self.name == LABSE:
            return LABSE_THRESHOLD
        unrelated, translated = self.scale()
        if translated - unrelated < _LEAST_CONTRAST:
            raise InputError(
                f"The encoder {self.name!r} hardly tells a translation from an unrelated sentence. Use a multilingual "
                f"sentence encoder, such as {LABSE!r}."
            )
        return round(unrelated + _THRESHOLD_PLACE * (translated - unrelated), 2)

    def scale(self) -> tuple[float, float]:
        """Return the mean similarity of unrelated sentences and that of translations, on the built-in sentences."""
        pairs = dataset("sentences", split="dev", limit=16)
        similarities = self.vectors(pairs["source_text"]) @ self.vectors(pairs["reference"]).T
        sources = pairs["source_text"].to_numpy()
        is_translation = sources[:, None] == sources[None, :]
        return float(similarities[~is_translation].mean()), float(similarities[is_translation].mean())


def full_name(name: Any) -> str:
    """Return an encoder's hub name or folder. "LaBSE" is short for its hub name."""
    if not isinstance(name, str | Path) or not str(name).strip():
        raise InputError(f"encoder must be a hub name or a folder, such as 'LaBSE', not {name!r}.")
    return LABSE if str(name).lower() == "labse" else Path(name).expanduser().as_posix()


def edition_of(name: str | Path) -> str:
    """Return a hash that changes with the files of an encoder's folder. It is empty for a hub name."""
    files = sorted(path for path in Path(full_name(name)).rglob("*") if path.is_file())
    return digest([[path.name, path.stat().st_mtime_ns] for path in files]) if files else ""


def get_encoder(name: str | Path) -> Encoder:
    return _kept_encoder(full_name(name), edition_of(name))


@lru_cache(3)
def _kept_encoder(name: str, _edition: str) -> Encoder:
    return Encoder(name)


@cache
def check_encoder(name: str) -> None:
    """Refuse an encoder that cannot be found, without reading its weights."""
    from transformers import AutoConfig

    try:
        AutoConfig.from_pretrained(full_name(name))
    except (OSError, ValueError) as error:
        raise _cannot_load(name, error) from error


def _cannot_load(name: str, error: Exception) -> InputError:
    return InputError(
        f"Cannot load the sentence encoder {name!r}: {first_line(error)} Give a hub name or a folder that "
        "sentence-transformers reads."
    )
