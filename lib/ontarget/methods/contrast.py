"""Objectives that subtract what the same model says in another context."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ontarget.errors import InputError, check_choice, check_number
from ontarget.methods.base import Method
from ontarget.methods.protocol import Row, Step, Stream


@dataclass(frozen=True)
class AntiLM(Method):
    """`log p − gamma^t · log p(first token after x or u)`. Sia, DeLucia and Duh, arXiv 2311.08324."""

    gamma: float = 0.3
    context: str = "x"
    version = "1"

    def check(self) -> None:
        check_number("gamma", self.gamma, 0, 1)
        check_choice("context", self.context, ("x", "u"))

    def streams(self, row: Row) -> dict[str, Stream]:
        return {"context": row.stream(getattr(row, self.context), once=True)}

    def term(self, step: Step) -> Tensor:
        return -(self.gamma**step.t) * step["context"]

    def reach(self, step: Step) -> Tensor:
        return self.gamma**step.t * step.spread("context")

    @property
    def family(self) -> str:
        return f"Anti-LM({self.context})"


@dataclass(frozen=True)
class PMI(Method):
    """`log p − alpha · log p(· | x or u, y<t)`. The baselines of Sia, DeLucia and Duh, arXiv 2311.08324."""

    alpha: float = 0.1
    context: str = "x"
    version = "1"

    def check(self) -> None:
        check_number("alpha", self.alpha, 0, 1)
        check_choice("context", self.context, ("x", "u"))

    def streams(self, row: Row) -> dict[str, Stream]:
        return {"context": row.stream(getattr(row, self.context))}

    def term(self, step: Step) -> Tensor:
        return -self.alpha * step["context"]

    @property
    def family(self) -> str:
        return f"PMI({self.context})"


@dataclass(frozen=True)
class LCD(Method):
    """`log(p − weight · p_neg)`, where `p_neg` is asked for English. Sennrich, Vamvas and Mohammadshahi 2024."""

    weight: float = 0.5
    version = "1"
    instruction_style = "TLP_out"

    def check(self) -> None:
        check_number("weight", self.weight, 0, 1)

    def streams(self, row: Row) -> dict[str, Stream]:
        if row["language"] == "en":
            return {}
        negative = row.but(language="en").main
        if negative == row.main:
            raise InputError(f"LCD needs a style that names the language, and {row.style!r} does not. Use 'TLP_out'.")
        return {"negative": negative}

    def term(self, step: Step) -> Tensor | float:
        if "negative" not in step or not self.weight:
            return 0.0
        ratio = self.weight * (step["negative"] - step.logp).exp()
        return torch.where(ratio < 1, torch.log1p(-ratio), -math.inf)
