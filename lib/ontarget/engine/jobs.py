"""Planning: one checked `Job` for each prompt and method, before any weights are read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ontarget.data.run_index import stable_ids
from ontarget.engine.stopping import StopRule
from ontarget.errors import InputError, check_number
from ontarget.methods.base import Method
from ontarget.methods.protocol import MAIN, Row, Stream
from ontarget.models.loading import Model, check_loaded
from ontarget.prompts import Phrases, is_translation


@dataclass(frozen=True)
class Options:
    max_new_tokens: int
    num_beams: int = 1
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("max_new_tokens", self.max_new_tokens, 1, whole=True)
        check_number("num_beams", self.num_beams, 1, whole=True)
        check_number("temperature", self.temperature, 0, 1000)
        check_number("top_p", self.top_p, 1e-9, 1)
        check_number("seed", self.seed, 0, whole=True)
        if self.temperature and self.num_beams > 1:
            raise InputError("Sampling with beams is not defined. Set temperature=0 or num_beams=1.")
        if self.top_p < 1 and not self.temperature:
            raise InputError("top_p only applies to sampling. Set a temperature above 0, or leave top_p at 1.")

    @property
    def identity(self) -> dict[str, float]:
        """What a stored answer must match to be reused."""
        return {name: float(value) for name, value in asdict(self).items() if self.temperature or name != "seed"}


@dataclass(eq=False)
class Task:
    prompt: int  # the row's place in the prompts
    setting: int  # the method's place in the methods
    row: Row
    method: Method
    draw_id: str  # what seeds the row's samples


@dataclass(eq=False)
class Job(Task):
    streams: dict[str, Stream]
    stop: StopRule

    @cached_property
    def kind(self) -> tuple:
        """Jobs of one kind can be scored together."""
        return self.setting, *((name, stream.base, stream.once) for name, stream in self.streams.items())


def as_methods(methods: Method | Iterable[Method]) -> list[Method]:
    listed = list(methods) if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
    if not listed:
        raise InputError("No methods were given. Pass a list such as [ot.Vanilla(), ot.AntiLM()].")
    seen: dict[str, Method] = {}
    for method in listed:
        if not isinstance(method, Method):
            raise InputError(f"{method!r} is not a method. Pass instances such as ot.Vanilla(), and *ot.sweep(...).")
        if method.label in seen:
            raise InputError(f"Two methods are labelled {method.label!r}. Give each setting once.")
        seen[method.label] = method
    return list(seen.values())


def one_method(method: Method | Iterable[Method]) -> Method:
    first, *others = as_methods(method)
    if others:
        raise InputError("This takes one method. To combine two, add them: a + b.")
    return first


def plan(
    model: Model, prompts: pd.DataFrame, methods: Sequence[Method], max_new_tokens: int, phrases: Phrases
) -> list[Job]:
    check_loaded(model, "This")
    jobs = []
    records = prompts.to_dict("records")
    for i, (fields, draw_id) in enumerate(zip(records, stable_ids(records))):
        framed: dict[str, tuple[Row, StopRule]] = {}
        known: dict[Stream, Stream] = {}
        for j, method in enumerate(methods):
            style = style_of(method, fields)
            if style not in framed:
                row = Row(fields, style, model, phrases)
                framed[style] = row, StopRule(row)
            row, stop = framed[style]
            streams = {name: known.setdefault(s, s) for name, s in {MAIN: row.main, **method.streams(row)}.items()}
            for stream in streams.values():
                _check(stream, row, method, max_new_tokens)
            jobs.append(Job(i, j, row, method, draw_id, streams, stop))
    return jobs


def style_of(method: Method, fields: Mapping[str, Any]) -> str:
    return method.style_for("basic" if is_translation(fields) else None)


def _check(stream: Stream, row: Row, method: Method, max_new_tokens: int) -> None:
    reader = row.model.base if stream.base else row.model
    if reader is None:
        raise InputError(
            f"{method.family} needs a base model. Load one with ot.load(name, base=...), or a LoRA folder."
        )
    if not stream.tokens:
        raise InputError(f"{method.label} gives row {row['id']!r} an empty context. Give it some text.")
    reader.check_length(row["id"], len(stream.tokens), 0 if stream.once else max_new_tokens)
    if stream.base and max(stream.tokens) >= reader.weights.config.get_text_config().vocab_size:
        raise InputError(f"The base's vocabulary lacks tokens of row {row['id']!r}. Use base_view='plain'.")
