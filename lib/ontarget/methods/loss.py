"""`Loss`, the base class of every training loss. It sees a `Row` when it names its views, and then an `Example`."""

import hashlib
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeVar

from torch import Tensor

from ontarget.columns import LESSON_TOKENS
from ontarget.errors import InputError, check_choice, check_number, unknown
from ontarget.methods.fingerprint import CodeHash, attributes_of
from ontarget.methods.protocol import MAIN
from ontarget.models.tokenising import Tokens
from ontarget.prompts import Phrases
from ontarget.values import is_number

IGNORED = -100  # the label of a token that is read and not predicted
_FRAMED = ("prompt", "response", "system", "context", "history")  # the columns that a model reads

Option = TypeVar("Option")


@dataclass(frozen=True)
class View:
    """A text for the model to read. As in transformers, `labels` has each token that is predicted in its own place."""

    tokens: Tokens
    labels: Tokens
    base: bool = False  # read with the adapter switched off, and without gradients

    @classmethod
    def of(cls, prompt: Tokens, response: Tokens, *, base: bool = False) -> "View":
        """Return the view in which only the response is predicted."""
        return cls(prompt + response, (IGNORED,) * len(prompt) + response, base)

    @cached_property
    def positions(self) -> list[int]:
        """The positions whose next token has a label."""
        return [position for position, label in enumerate(self.labels[1:]) if label != IGNORED]

    @property
    def targets(self) -> list[int]:
        return [self.labels[position + 1] for position in self.positions]


@dataclass(frozen=True)
class Row:
    """One training row. `row["column"]` gives any of its columns."""

    fields: Mapping[str, Any]
    encode: Callable[[Mapping[str, Any]], tuple[Tokens, Tokens]]  # gives the framed prompt and the response
    phrases: Phrases
    seed: int

    def __getitem__(self, column: str) -> Any:
        if column not in self.fields:
            raise unknown("column of the training rows:", column, self.fields)
        return self.fields[column]

    def view(self, *, base: bool = False, **columns: Any) -> View:
        """Return the framed prompt and the response, with other values as in `row.view(response="No.")`."""
        for name in columns:
            check_choice("argument of row.view:", name, ("base", *_FRAMED))
        if columns and all(column in self.fields for column in LESSON_TOKENS):
            raise InputError("The guard's lessons are tokens, so no view can change their text. Use rows of text.")
        prompt, response = self.encode({**self.fields, **columns})
        return View.of(prompt, response, base=base)

    def choose(self, options: Sequence[Option]) -> Option:
        """Draw an option from the seed and the row's text, so that neither batching nor resuming can change it."""
        draw = hashlib.sha256(f"{self.seed}|{self['prompt']}|{self['response']}".encode()).digest()
        return options[int.from_bytes(draw) % len(options)]


@dataclass(frozen=True)
class Prediction:
    """What the model predicts for the response of one view, its stop token included."""

    logits: Tensor  # fp32 [tokens, vocabulary]
    targets: Tensor  # [tokens]: the response
    mean_length: float  # over the examples of the whole update. Divide a sum by it, for a mean by tokens

    @cached_property
    def logp(self) -> Tensor:
        """The log-probabilities [tokens, vocabulary]."""
        return self.logits.log_softmax(-1)

    @cached_property
    def target_logp(self) -> Tensor:
        """The log-probabilities [tokens] of the response's own tokens."""
        return self.logp.gather(1, self.targets[:, None])[:, 0]


@dataclass(frozen=True)
class Example:
    """A row's predictions: `example.main` for the row as it is, and `example[name]` for each of its views."""

    row: Mapping[str, Any]
    predictions: Mapping[str, Prediction]

    def __getitem__(self, name: str) -> Prediction:
        if name not in self.predictions:
            raise unknown("view", name, self.predictions)
        return self.predictions[name]

    def __contains__(self, name: str) -> bool:
        return name in self.predictions

    @property
    def main(self) -> Prediction:
        return self[MAIN]


@dataclass(frozen=True)
class Loss:
    """A training loss, for `ot.train(arm=...)`. Subclass it as a frozen dataclass whose fields are its settings.

    Training minimises `it_weight · L_it`, the usual loss on the response, plus the mean of `term` over the examples of
    an update. A folder refuses a loss whose settings or code have changed.
    """

    it_weight = 1.0  # set it to 0 if `term` is the whole loss

    def check(self) -> None:
        """Raise `InputError` for a bad setting."""

    def views(self, row: Row) -> dict[str, View]:
        """Return the extra views that this row needs, by name. The name "model" replaces the main view."""
        return {}

    def term(self, example: Example) -> Tensor | float:
        """Return what this example adds to the loss: one number."""
        return 0.0

    def __post_init__(self) -> None:
        if any(setting.name == "label" for setting in fields(self)):
            raise InputError("Every loss has a 'label', so no setting can have that name. Rename it.")
        check_number("it_weight", self.it_weight, 0)
        self.check()

    @property
    def label(self) -> str:
        """Its name in the probes' column `arm`, such as `PIP(weight=1)`: numbers, and settings off their default."""
        details = []
        for setting in fields(self):
            if not setting.repr or not setting.compare:
                continue
            value = getattr(self, setting.name)
            if is_number(value):
                details.append(f"{setting.name}={value:.12g}")
            elif not _is_plain(value):  # its text may be long, or hold an address
                details.append(f"{setting.name}=#{CodeHash(None, value).text[:7]}")
            elif value != setting.default:
                details.append(f"{setting.name}={value}")
        if not details:
            return type(self).__name__
        return f"{type(self).__name__}({', '.join(details)})"


def describe(loss: Loss) -> dict[str, Any]:
    """Return what an adapter's card keeps of a loss: its class, its settings, and a hash of its code."""
    code = CodeHash(type(loss))
    unhashable = list(code.unhashable)
    settings: dict[str, Any] = {}
    for name, value in attributes_of(loss).items():
        if is_number(value):
            settings[name] = float(value)
        elif _is_plain(value):
            settings[name] = json.loads(json.dumps(value))  # as it is read back from the card
        else:
            hashed = CodeHash(None, value)
            settings[name] = hashed.text
            unhashable += hashed.unhashable
    if unhashable:
        warnings.warn(
            f"{type(loss).__name__} uses {unhashable[0]}, which cannot be told from another. "
            "If you change that, train into a new folder.",
            stacklevel=4,
        )
    return {"class": type(loss).__name__, "settings": settings, "code": code.text}


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | None)
