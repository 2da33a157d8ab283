"""Training settings, the arms that vary them, and the order in which rows are seen."""

import itertools
import math
import random
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ontarget.columns import LESSON_TOKENS
from ontarget.data.chats import passage
from ontarget.data.frames import tidy_training
from ontarget.errors import InputError, check_choice, check_number, unknown
from ontarget.methods.loss import Loss
from ontarget.papers.pip import PIP, REDUCTIONS
from ontarget.training.collator import Collator
from ontarget.values import digest, has_text

LENGTH = "_length"  # the key of an example's number of tokens, beside the user's columns


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Training settings. The defaults are the paper's, but for `lora_alpha`, `dropout` and `max_tokens`: ours."""

    epochs: float = 5
    max_steps: int | None = None  # overrides epochs
    batch_size: int = 128  # examples in one update, over all processes
    micro_batch_size: int = 8  # the most examples in one forward pass
    learning_rate: float = 1e-4
    warmup: float = 0.03
    rank: int = 64
    lora_alpha: float = 16
    dropout: float = 0.05
    max_tokens: int = 512  # longer rows are left out and counted
    pip_weight: float = 1.0  # this and `reduction` are the settings of arm="pip"
    reduction: str = "sequence_mean"
    seed: int = 0
    mixed_precision: str = "auto"  # bf16 or fp16 if the model's dtype is; or "no", "bf16", "fp16"
    gradient_checkpointing: bool = False
    save_every: int = 100

    def __post_init__(self) -> None:
        for name in ("batch_size", "micro_batch_size", "rank", "max_tokens", "save_every"):
            check_number(name, getattr(self, name), 1, whole=True)
        for name in ("epochs", "learning_rate", "lora_alpha"):
            check_number(name, getattr(self, name), 1e-12)
        for name in ("warmup", "dropout"):
            check_number(name, getattr(self, name), 0, 0.99)
        if self.max_steps is not None:
            check_number("max_steps", self.max_steps, 1, whole=True)
        check_number("pip_weight", self.pip_weight, 0)
        check_number("seed", self.seed, 0, 2**32 - 1, whole=True)
        check_choice("reduction", self.reduction, REDUCTIONS)
        check_choice("mixed_precision", self.mixed_precision, ("auto", "no", "bf16", "fp16"))

    @classmethod
    def for_guard(cls, **changes: Any) -> "Recipe":
        """Return the short recipe that learning from the guard has by default, with any changes such as `seed=1`."""
        short = cls(epochs=1, batch_size=8, learning_rate=1e-3, rank=16, lora_alpha=32, dropout=0, max_tokens=1024)
        return replace(short, **changes)

    def for_arm(self, arm: str | Loss) -> "Recipe":
        """Return the recipe of `pip`, `vanilla`, `alt`, `guard`, a reduced rate such as `lr_5e-5`, or a `Loss`."""
        if isinstance(arm, type) and issubclass(arm, Loss):
            raise InputError(f"arm takes a loss with its settings, not its class. Write {arm.__name__}().")
        if isinstance(arm, PIP):
            return replace(self, pip_weight=float(arm.weight), reduction=arm.reduction)
        if isinstance(arm, Loss):
            return replace(self, pip_weight=0.0)
        if arm == "pip":
            return self
        if arm in ("vanilla", "alt", "guard"):
            return replace(self, pip_weight=0.0)
        if not re.fullmatch(r"lr_(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", str(arm)):
            raise unknown("arm", arm, ("vanilla", "pip", "alt", "guard", "lr_5e-5", "lr_1e-5", "an ot.Loss"))
        return replace(self, pip_weight=0.0, learning_rate=float(arm.removeprefix("lr_")))


def loss_of(arm: str | Loss, recipe: Recipe) -> Loss:
    """Return what an arm minimises, given its own recipe."""
    if isinstance(arm, Loss):
        return arm
    if recipe.pip_weight:
        return PIP(recipe.pip_weight, recipe.reduction)
    return Loss()


def usable(rows: pd.DataFrame, collator: Collator, max_tokens: int) -> tuple[list[dict], dict[str, int]]:
    """Return the rows to train on, each with its length, and a count of those left out. All arms keep the same."""
    records = tidy_training(rows).to_dict("records")
    counts = {"given": len(records), "empty": 0, "too_long": 0, "kept": 0}
    kept = []
    for example in records:
        if not example["prompt"].strip() or not example["response"].strip():
            counts["empty"] += 1
            continue
        prompt, response = collator.pair(example)
        example[LENGTH] = len(prompt) + len(response)
        if example[LENGTH] > max_tokens:
            counts["too_long"] += 1
        else:
            counts["kept"] += 1
            kept.append(example)
    if not kept:
        raise InputError(
            f"None of the {len(records)} training rows is usable: {counts['empty']} are empty and {counts['too_long']} "
            f"are longer than max_tokens={max_tokens}. Raise it, or check the columns."
        )
    return kept, counts


def data_digest(examples: list[dict]) -> str:
    """Return the hash that names the data in an adapter's card. It covers only the columns that the model reads."""
    return digest([_framed_columns(example) | {"length": example[LENGTH]} for example in examples])


def _framed_columns(record: dict) -> dict:
    example = {name: record[name] for name in ("prompt", "response", "history", *LESSON_TOKENS) if name in record}
    if has_text(record.get("system")):
        example["system"] = record["system"]
    if passage(record):
        example["context"] = passage(record)
    return example


def with_auxiliary(rows: list[dict], auxiliary: list[dict]) -> list[dict]:
    """Return ALT's rows: every second one gives way to one in the auxiliary language, so their number is the same."""
    needed = len(rows) // 2
    if len(auxiliary) < needed:
        warnings.warn(f"ALT needs {needed} auxiliary rows and has {len(auxiliary)}, so they repeat.", stacklevel=4)
    mixed = list(rows)
    mixed[1::2] = itertools.islice(itertools.cycle(auxiliary), needed)
    return mixed


def schedule(rows: Sequence[dict], recipe: Recipe) -> list[dict]:
    """Return every example of the whole run, in order.

    Updates are all full, so none depends on the number of processes. Within an update the rows are sorted by length,
    which leaves little padding in each forward pass.
    """
    steps = recipe.max_steps or math.ceil(recipe.epochs * len(rows) / recipe.batch_size)
    shuffler = random.Random(recipe.seed)
    shuffled: list[dict] = []
    while len(shuffled) < steps * recipe.batch_size:
        shuffled += shuffler.sample(rows, len(rows))
    ordered = []
    for step in range(steps):
        update = shuffled[step * recipe.batch_size : (step + 1) * recipe.batch_size]
        ordered += sorted(update, key=lambda row: -row[LENGTH])
    return ordered
