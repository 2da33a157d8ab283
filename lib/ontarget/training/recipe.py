"""Training settings, the arms that vary them, and the order in which rows are seen."""

import itertools
import math
import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from ontarget.data.frames import tidy_training
from ontarget.errors import InputError, check_choice, check_number, unknown
from ontarget.papers.pip import REDUCTIONS, PIPCollator
from ontarget.reasoning import without_reasoning
from ontarget.values import has_text


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are the paper's; LoRA's alpha and dropout and `max_tokens` are unpublished, so ours."""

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
    pip_weight: float = 1.0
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

    def for_arm(self, arm: str) -> "Recipe":
        """`pip`, `vanilla`, `alt`, or a reduced learning rate such as `lr_5e-5`."""
        if arm in ("pip", "vanilla", "alt"):
            return self if arm == "pip" else replace(self, pip_weight=0.0)
        refusal = unknown("arm", arm, ("vanilla", "pip", "alt", "lr_5e-5", "lr_1e-5"))
        if not str(arm).startswith("lr_"):
            raise refusal
        try:
            rate = float(arm.removeprefix("lr_"))
        except ValueError:
            raise refusal from None
        return replace(self, pip_weight=0.0, learning_rate=rate)


def usable(rows: pd.DataFrame, collator: PIPCollator, max_tokens: int) -> tuple[list[dict], dict[str, int]]:
    """The rows to train on, each with its `length`, and a count of those left out. Every arm keeps the same ones."""
    records = tidy_training(rows).filter(["prompt", "response", "history", "system", "context"]).to_dict("records")
    records = [{k: v for k, v in row.items() if k not in ("system", "context") or has_text(v)} for row in records]
    filled = [row for row in records if row["prompt"].strip() and row["response"].strip()]
    measured = (row | {"length": sum(map(len, collator.encode(row)))} for row in filled)
    kept = [row for row in measured if row["length"] <= max_tokens]
    counts = {"given": len(records), "empty": len(records) - len(filled), "too_long": len(filled) - len(kept)}
    if reasoned := sum(without_reasoning(row["response"]) != row["response"] for row in kept):
        warnings.warn(
            f"{reasoned} responses begin with a reasoning block, whose tags would be learnt as plain text. Remove it.",
            stacklevel=3,
        )
    if not kept:
        raise InputError(
            f"None of the {len(records)} training rows is usable: {counts['empty']} are empty and {counts['too_long']} "
            f"are longer than max_tokens={max_tokens}. Raise it, or check the columns."
        )
    return kept, counts | {"kept": len(kept)}


def with_auxiliary(rows: list[dict], auxiliary: list[dict]) -> list[dict]:
    """ALT: every second row gives way to one in the auxiliary language, so the budget stays the same."""
    if len(auxiliary) < len(rows) // 2:
        warnings.warn(
            f"ALT needs {len(rows) // 2} auxiliary rows and has {len(auxiliary)}, so they repeat.", stacklevel=3
        )
    others = itertools.cycle(auxiliary)
    return [next(others) if i % 2 else row for i, row in enumerate(rows)]


def schedule(rows: Sequence[dict], recipe: Recipe) -> list[dict]:
    """Every example of the whole run, in order. Updates are all full, so none depends on the number of processes.

    Within an update the rows are sorted by length, which leaves little padding in each forward pass.
    """
    steps = recipe.max_steps or math.ceil(recipe.epochs * len(rows) / recipe.batch_size)
    shuffler = random.Random(recipe.seed)
    endless = (row for _ in itertools.count() for row in shuffler.sample(rows, len(rows)))
    updates = (itertools.islice(endless, recipe.batch_size) for _ in range(steps))
    return [row for update in updates for row in sorted(update, key=lambda row: -row["length"])]
