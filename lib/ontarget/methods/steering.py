"""Language steering by a difference of mean hidden states."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import pandas as pd
from torch import Tensor

from ontarget import languages
from ontarget.data.datasets import INSTRUCTIONS, dataset
from ontarget.errors import InputError, check_columns, check_number
from ontarget.methods.base import Method
from ontarget.methods.fingerprint import joint_edition
from ontarget.methods.protocol import MAIN, Row, Shift, Stream
from ontarget.models.hooks import layer_means
from ontarget.models.loading import Model
from ontarget.values import digest


@dataclass(frozen=True)
class Steer(Method):
    """Add `strength · (mean state of the target language − mean state of English)` to one layer's output.

    Layers count from 0. The means come from `sentences`, a frame of parallel dev text with the columns `language` and
    `text` (or `prompt`), or sentence pairs as `ot.dataset("flores")` gives them; by default, the built-in instructions.

    After ReCoVeR: https://arxiv.org/abs/2509.14814

        ot.generate(model, prompts, ot.Steer(layer=model.layers // 2))
    """

    layer: int
    strength: float = 1.0
    sentences: pd.DataFrame | None = field(default=None, repr=False, compare=False)

    version = "1"
    display_name = "Steering"
    citations = ("sterz2025recover",)

    def check(self) -> None:
        check_number("layer", self.layer, 0, whole=True)
        check_number("strength", self.strength, -1e3, 1e3)
        if self.sentences is not None and not _is_pairs(self.sentences):
            column = "prompt" if "prompt" in self.sentences else "text"
            check_columns(self.sentences, ["language", column], "Steer(sentences=...)")

    def streams(self, row: Row) -> dict[str, Stream]:
        last = row.model.layers - 1
        check_number(f"For {row.model.name}, layer", self.layer, 0, last, whole=True)
        if row["language"] == "en" or not self.strength:
            return {}
        target, english = self._texts(row["language"]), self._texts("en")
        vector = partial(self._vector, target, english)
        return {MAIN: replace(row.main, shifts=(Shift(self.layer, digest([self.strength, target, english]), vector),))}

    @property
    def edition(self) -> str:
        return joint_edition(super().edition, digest(self._by_language))

    def _vector(self, target: tuple[str, ...], english: tuple[str, ...], model: Model) -> Tensor:
        return self.strength * (_means(model, target) - _means(model, english))[self.layer]

    @cached_property
    def _by_language(self) -> dict[str, tuple[str, ...]]:
        frame = dataset("instructions", languages=INSTRUCTIONS) if self.sentences is None else self.sentences
        frame = by_language(frame) if _is_pairs(frame) else frame
        texts = frame["text" if "text" in frame else "prompt"]
        return texts.groupby(frame["language"].map(languages.tag)).agg(tuple).to_dict()

    def _texts(self, language: str) -> tuple[str, ...]:
        if language not in self._by_language:
            raise InputError(
                f"Steer has no {languages.name(language)} sentences. Pass parallel dev text, such as "
                f"sentences=ot.dataset('flores', languages={language!r}, split='dev', limit=200)."
            )
        return self._by_language[language]


def _means(model: Model, texts: tuple[str, ...]) -> Tensor:
    key = "layer means", texts
    if model.memo.get(key, (None,))[0] != (edition := model.weights.edition):
        model.memo[key] = edition, layer_means(model.network, [model.codec.text(text) for text in texts])
    return model.memo[key][1]


def _is_pairs(frame: pd.DataFrame) -> bool:
    columns = set(frame)
    return {"source_language", "source_text", "language", "reference"} <= columns and not {"text", "prompt"} & columns


def by_language(pairs: pd.DataFrame) -> pd.DataFrame:
    """Both sides of sentence pairs, as `language` and `text`."""
    sources = pairs[["source_language", "source_text"]].drop_duplicates()
    sides = (side.set_axis(["language", "text"], axis=1) for side in (sources, pairs[["language", "reference"]]))
    return pd.concat(sides, ignore_index=True)
