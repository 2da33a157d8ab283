"""What a method sees: a `Row` when it names its streams, and a `Step` when it scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ontarget import prompts
from ontarget.errors import InputError
from ontarget.models.loading import Model
from ontarget.models.tokenising import Tokens
from ontarget.prompts import Phrases

MAIN = "model"  # the name of the stream that gives log p


@dataclass(frozen=True)
class Shift:
    """A vector added to one layer's output at every position. `key` must change whenever the vector does."""

    layer: int
    key: str
    vector: Callable[[Model], Tensor] = field(compare=False, repr=False)


@dataclass(frozen=True)
class Stream:
    """A context that the answer so far is appended to. Equal streams are computed once."""

    tokens: Tokens
    base: bool = False  # read by the base model instead
    once: bool = False  # only the first token's distribution, reused at every step
    shifts: tuple[Shift, ...] = ()


@dataclass(frozen=True)
class Row:
    """One prompt under one style. `row["column"]` gives any of its columns."""

    fields: Mapping[str, Any]
    style: str
    model: Model
    phrases: Phrases

    def __getitem__(self, column: str) -> Any:
        return self.fields[column]

    @cached_property
    def prompt(self) -> prompts.Prompt:
        return prompts.frame(self.fields, self.style, self.phrases)

    @cached_property
    def main(self) -> Stream:
        """The whole framed prompt, as the model reads it."""
        return Stream(self.model.codec.encode(self.prompt))

    @property
    def x(self) -> str:
        """The source sentence, or the user's prompt."""
        if prompts.is_translation(self.fields):
            return self["source_text"]
        if self.style == "raw":
            return prompts.literal(self["prompt"])
        return self["prompt"]

    @property
    def u(self) -> str:
        """The translation instruction alone."""
        if not self.prompt.header:
            raise InputError(
                f"context='u' needs a translation prompt with a header line, which row {self['id']!r} lacks "
                f"under style {self.style!r}. Use context='x'."
            )
        return self.prompt.header

    def stream(self, text: str, *, base: bool = False, once: bool = False) -> Stream:
        """Return a stream over `text` alone: the usual BOS and no chat markup."""
        reader = self.model.base if base and self.model.base else self.model
        key = (reader, text, getattr(text, "spans", ()))
        if key not in self._encoded:  # every setting of a sweep asks for the same
            self._encoded[key] = reader.codec.text(text)
        return Stream(self._encoded[key], base=base, once=once)

    @cached_property
    def _encoded(self) -> dict[tuple, Tokens]:
        return {}

    def but(self, **columns: Any) -> "Row":
        """Return this row with other values, as in `row.but(language="en").main`."""
        if "language" in columns and "script" in self.fields:
            columns.setdefault("script", None)  # it was that of the old language
        return replace(self, fields={**self.fields, **columns})


class Step:
    """Step `t` (from 1) of some hypotheses. `step.logp` and `step[name]` are fp32 [hypotheses, vocabulary].

    Treat the tensors as read-only. `name in step` says whether these rows have that stream. A method that sets
    `reads_t = False` gets hypotheses of any length together, and finds the step of each in `step.steps`.
    """

    def __init__(
        self, steps: Sequence[int], rows: Sequence[Row], sources: Mapping[str, tuple[Any, Tensor]], masks: dict
    ) -> None:
        """`sources` gives for each stream the engine's table, and the indices of these hypotheses in it."""
        self.steps = steps
        self.rows = rows
        self.model = rows[0].model
        self.device = sources[MAIN][1].device
        self._sources = sources
        self._masks = masks
        self._logps: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._logps:
            table, index = self._sources[name]
            self._logps[name] = table.logp.index_select(0, index)
        return self._logps[name]

    def __contains__(self, name: str) -> bool:
        return name in self._sources

    @cached_property
    def t(self) -> int:
        if len(set(self.steps)) > 1:
            raise InputError("A method with reads_t = False has no single step.t. Use step.steps, or remove that line.")
        return self.steps[0]

    @property
    def logp(self) -> Tensor:
        return self[MAIN]

    def spread(self, name: str) -> Tensor:
        """Return max − min of `step[name]` for each hypothesis, without touching the vocabulary again."""
        table, index = self._sources[name]
        return table.spread[index]

    def top_two(self, name: str) -> tuple[Tensor, Tensor]:
        """Return the two best log-probabilities of `step[name]` and their tokens, each [hypotheses, 2]."""
        table, index = self._sources[name]
        return table.top_two.values[index], table.top_two.indices[index]

    def mask(self, key: Any, tokens: Callable[[], Any]) -> Tensor:
        """Return a bool [vocabulary] that is true at `tokens()`. A method makes it once for each key in a call."""
        if key not in self._masks:
            mask = torch.zeros_like(self.logp[0], dtype=torch.bool)
            width = len(mask)
            mask[[token for token in tokens() if token < width]] = True
            self._masks[key] = mask
        return self._masks[key]

    def part(self, prefix: str) -> "Step":
        """Return this step as one part of a sum sees it. That part's streams are stored under a prefix."""
        sources = {MAIN: self._sources[MAIN]}
        for name, source in self._sources.items():
            if name.startswith(prefix):
                sources[name.removeprefix(prefix)] = source
        masks = self._masks.setdefault((Step.part, prefix), {})
        part = Step(self.steps, self.rows, sources, masks)
        part._logps[MAIN] = self.logp
        return part
