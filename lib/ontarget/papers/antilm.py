"""Anti-LM decoding, and its PMI baselines."""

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
    reads_t = False

    def check(self) -> None:
        check_number("gamma", self.gamma, 0, 1)
        check_choice("context", self.context, ("x", "u"))

    def streams(self, row: Row) -> dict[str, Stream]:
        return {"context": row.stream(getattr(row, self.context), once=True)}

    def term(self, step: Step) -> Tensor:
        return -self._weights(step)[:, None] * step["context"]

    def reach(self, step: Step) -> Tensor:
        return self._weights(step) * step.spread("context")

    def _weights(self, step: Step) -> Tensor:
        weights = torch.tensor([self.gamma**t for t in step.steps], dtype=torch.float32)
        return weights.to(step.device, non_blocking=step.device.type == "cuda")

    @property
    def family(self) -> str:
        return f"Anti-LM({self.context})"

    @property
    def settings(self) -> dict[str, Any]:
        return {"gamma": self.gamma, "contrast": self.context}


@dataclass(frozen=True)
class PMI(Method):
    """`log p − alpha · log p(· | x or u, y<t)`. Unlike Anti-LM, it reads its context again at every step.

    The baselines of Sia, DeLucia and Duh: https://arxiv.org/abs/2311.08324

        ot.generate(model, sentences, ot.PMI(alpha=0.1, context="u"))
    """

    alpha: float = 0.1
    context: str = "x"
    version = "1"
    reads_t = False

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

    @property
    def settings(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "contrast": self.context}
