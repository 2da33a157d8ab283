"""Planning: one checked `Job` for each prompt and method, before any weights are read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ontarget.data.run_index import stable_ids
from ontarget.engine.stopping import StopRule
from ontarget.errors import InputError, check_number
from ontarget.methods.base import Method
from ontarget.methods.choosing import method_for
from ontarget.methods.protocol import MAIN, Row, Stream
from ontarget.models.loading import Model, check_loaded
from ontarget.prompts import Phrases, is_translation


@dataclass(frozen=True)
class Options:
    """How to search. The defaults are greedy search."""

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
    def is_greedy(self) -> bool:
        return self.num_beams == 1 and not self.temperature

    @property
    def identity(self) -> dict[str, float]:
        """The values that a stored answer must match to be reused. The seed counts only for sampling."""
        values = {name: float(value) for name, value in vars(self).items()}
        if not self.temperature:
            del values["seed"]
        return values


@dataclass(eq=False, slots=True)
class Task:
    """One prompt under one method, for local weights or for a server."""

    prompt: int  # the row's place in the prompts
    setting: int  # the method's place in the methods
    row: Row
    method: Method
    named: Method  # the one that the call names. For a row with `auto`, `method` may be another
    draw_id: str  # what seeds the row's samples

    @property
    def stand_in(self) -> list[str]:
        """What sets the answer's key apart if another method gives it than the one that was named."""
        return [] if self.method is self.named else [self.method.label, self.named.label]


@dataclass(eq=False, slots=True)
class Job(Task):
    """A task for local weights, with the tokens to read and the rule that ends its answer."""

    streams: Mapping[str, Stream]
    stop: StopRule

    @property
    def kind(self) -> tuple:
        """A key that is equal for jobs that can be scored together: they have one method and like streams."""
        streams = [(name, stream.base, stream.once) for name, stream in self.streams.items()]
        return self.setting, type(self.method), *streams


def as_methods(methods: Method | Iterable[Method]) -> list[Method]:
    """Return a list of methods, each with a label of its own."""
    if isinstance(methods, str) or not isinstance(methods, Iterable):
        methods = [methods]
    by_label: dict[str, Method] = {}
    for method in methods:
        if not isinstance(method, Method):
            raise InputError(f"{method!r} is not a method. Pass instances such as ot.Vanilla(), and *ot.sweep(...).")
        if method.label in by_label:
            raise InputError(f"Two methods are labelled {method.label!r}. Give each setting once.")
        by_label[method.label] = method
    if not by_label:
        raise InputError("No methods were given. Pass a list such as [ot.Vanilla(), ot.AntiLM()].")
    return list(by_label.values())


def one_method(method: Method | Iterable[Method]) -> Method:
    methods = as_methods(method)
    if len(methods) > 1:
        raise InputError("This takes one method. To combine two, add them: a + b.")
    return methods[0]


def style_of(method: Method, fields: Mapping[str, Any]) -> str:
    """Return the prompt style that a method uses for a row."""
    if is_translation(fields):
        return method.style_for("basic")
    return method.style_for(None)


def plan(
    model: Model, prompts: pd.DataFrame, methods: Sequence[Method], max_new_tokens: int, phrases: Phrases
) -> list[Job]:
    """Return a job for each tidy prompt and method, in the order of the prompts and then of the methods."""
    check_loaded(model, "This")
    records = prompts.to_dict("records")
    draw_ids = stable_ids(records)
    jobs = []
    for place, fields in enumerate(records):
        # The settings of a sweep share what is equal: a prompt is framed once, and its tokens are held once.
        framed: dict[str, tuple[Row, StopRule]] = {}
        shared_streams: dict[tuple, dict[str, Stream]] = {}
        for setting, named in enumerate(methods):
            method = method_for(fields, named, phrases)
            style = style_of(method, fields)
            if style not in framed:
                row = Row(fields, style, model, phrases)
                framed[style] = (row, StopRule(row))
            row, stop = framed[style]
            streams = {MAIN: row.main, **method.streams(row)}
            for stream in streams.values():
                _check_stream(stream, row, method, max_new_tokens)
            streams = shared_streams.setdefault(tuple(streams.items()), streams)
            jobs.append(Job(place, setting, row, method, named, draw_ids[place], streams, stop))
    return jobs


def _check_stream(stream: Stream, row: Row, method: Method, max_new_tokens: int) -> None:
    model = row.model.base if stream.base else row.model
    if model is None:
        raise InputError(
            f"{method.family} needs a base model. Load one with ot.load(name, base=...), or a LoRA folder."
        )
    if not stream.tokens:
        raise InputError(f"{method.label} gives row {row['id']!r} an empty context. Give it some text.")
    model.check_length(row["id"], len(stream.tokens), 0 if stream.once else max_new_tokens)
    if stream.base and max(stream.tokens) >= model.weights.config.get_text_config().vocab_size:
        raise InputError(f"The base's vocabulary lacks tokens of row {row['id']!r}. Use base_view='plain'.")
