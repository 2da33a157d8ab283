"""Language-contrastive decoding: subtract what the model would say if it were asked for English."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ontarget.errors import InputError, check_number
from ontarget.methods.base import Method
from ontarget.methods.protocol import Row, Step, Stream


@dataclass(frozen=True)
class LCD(Method):
    """`log(p − weight · p_neg)`, where `p_neg` is asked for English.

    Sennrich, Vamvas and Mohammadshahi 2024: https://arxiv.org/abs/2309.07098

        ot.generate(model, prompts, ot.LCD(weight=0.5))
    """

    weight: float = 0.5

    version = "1"
    reads_t = False
    instruction_style = "TLP_out"
    citations = ("sennrich2023contrastive",)

    def streams(self, row: Row) -> dict[str, Stream]:
        if row["language"] == "en":
            return {}
        negative = row.but(language="en").main
        if negative == row.main:
            raise InputError(f"LCD needs a style that names the language, and {row.style!r} does not. Use 'TLP_out'.")
        return {"negative": negative}

    def term(self, step: Step) -> Tensor | float:
        """log(1 − weight · p_neg / p), and −∞ where the difference is not positive"""
        if "negative" not in step or not self.weight:
            return 0.0
        ratio = self.weight * (step["negative"] - step.logp).exp()
        return torch.where(ratio < 1, torch.log1p(-ratio), -math.inf)

    def check(self) -> None:
        check_number("weight", self.weight, 0, 1)
