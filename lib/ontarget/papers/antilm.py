"""Anti-LM decoding, and the PMI decoding that its paper compares it with.

Sia, DeLucia and Duh, *Anti-LM Decoding for Zero-shot In-context Machine Translation*:
https://arxiv.org/abs/2311.08324

A model that fails to translate often goes on in the source language. So subtract what it would write after the source
sentence `x` alone. With the instruction `u` and the translation so far `y<t`, the score of the next token is

    Anti-LM(x) = log p(y_t | y<t, x, u) − γ^t · log p(y_1 | x)          (Equation 3)
    PMI(u)     = log p(y_t | y<t, x, u) − α · log p(y_t | y<t, u)       (Equation 2)

Anti-LM(u) and PMI(x) are the same, with the other context after the minus sign (Table 1).

Our choices:
- Steps count from t = 1.
- The context is tokenised alone, with the model's usual BOS and no chat markup.
- `u` is the header line of the translation prompt. For an instruction, `x` is the user's prompt and there is no `u`.
- We subtract log-probabilities, as the formula does. The authors' code subtracts raw logits.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ontarget.errors import check_choice, check_number
from ontarget.methods.base import Method
from ontarget.methods.protocol import Row, Step, Stream


@dataclass(frozen=True)
class AntiLM(Method):
    """`log p − gamma^t · log p(first token after x or u)`: `x` is the source sentence, and `u` the instruction alone.

    Sia, DeLucia and Duh, *Anti-LM Decoding for Zero-shot In-context Machine Translation*:
    https://arxiv.org/abs/2311.08324

        ot.generate(model, sentences, ot.sweep(ot.AntiLM, gamma=[0.1, 0.3, 0.5]))
    """

    gamma: float = 0.3
    context: str = "x"

    version = "1"
    reads_t = False  # one call of `term` serves answers of all lengths
    display_name = "Anti-LM"
    citations = ("sia2023antilm",)

    def streams(self, row: Row) -> dict[str, Stream]:
        """The context is read once, for the distribution of y_1. It never sees the translation."""
        context = row.x if self.context == "x" else row.u
        return {"context": row.stream(context, once=True)}

    def term(self, step: Step) -> Tensor:
        """−γ^t · log p(y_1 | context)"""
        return -self._discount(step)[:, None] * step["context"]

    def _discount(self, step: Step) -> Tensor:
        """Return γ^t for each hypothesis."""
        discount = torch.tensor([self.gamma**t for t in step.steps], dtype=torch.float32)
        return discount.to(step.device, non_blocking=step.device.type == "cuda")

    def reach(self, step: Step) -> Tensor:
        """The term fades with t, and greedy search skips it where it can no longer change the choice."""
        return self._discount(step) * step.spread("context")

    def check(self) -> None:
        check_number("gamma", self.gamma, 0, 1)
        check_choice("context", self.context, ("x", "u"))

    @property
    def family(self) -> str:
        return f"Anti-LM({self.context})"

    @property
    def settings(self) -> dict[str, Any]:
        return {"gamma": self.gamma, "contrast": self.context}

    def _bare_title(self) -> str:
        return self._titled() if self.context == "x" else self._titled("instruction")


@dataclass(frozen=True)
class PMI(Method):
    """`log p − alpha · log p(· | x or u, y<t)`. Unlike Anti-LM, it reads its context again at every step.

    The baselines of Sia, DeLucia and Duh: https://arxiv.org/abs/2311.08324

        ot.generate(model, sentences, ot.PMI(alpha=0.1, context="u"))
    """

    alpha: float = 0.1
    context: str = "x"

    version = "1"
    reads_t = False  # one call of `term` serves answers of all lengths
    citations = ("sia2023antilm",)

    def streams(self, row: Row) -> dict[str, Stream]:
        """The translation so far is appended to the context."""
        context = row.x if self.context == "x" else row.u
        return {"context": row.stream(context)}

    def term(self, step: Step) -> Tensor:
        """−α · log p(y_t | y<t, context)"""
        return -self.alpha * step["context"]

    def check(self) -> None:
        check_number("alpha", self.alpha, 0, 1)
        check_choice("context", self.context, ("x", "u"))

    @property
    def family(self) -> str:
        return f"PMI({self.context})"

    @property
    def settings(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "contrast": self.context}

    def _bare_title(self) -> str:
        return self._titled("source" if self.context == "x" else "instruction")
