"""Prior Enhanced Decoding."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ontarget.errors import check_choice, check_number
from ontarget.methods.base import Method
from ontarget.methods.protocol import Row, Step, Stream


@dataclass(frozen=True)
class PED(Method):
    """`log p + log p_base`, over tokens with `p_base ≥ alpha · max p_base`.

    `base_view="plain"` shows the base the message texts without chat markup; `"same"` shows it the model's own ids.
    With `let_stop`, the answer ends whenever the tuned model's own first choice is to stop.

    Zhang et al., *Respond in my Language*: https://aclanthology.org/2024.acl-long.229/

        ot.generate(ot.load(tuned, base=untuned), prompts, ot.PED(alpha=0.01))
    """

    alpha: float = 0.01
    base_view: str = "plain"
    let_stop: bool = True
    version = "1"
    reads_t = False

    def check(self) -> None:
        check_number("alpha", self.alpha, 0, 1)
        check_choice("base_view", self.base_view, ("plain", "same"))
        check_choice("let_stop", self.let_stop, (True, False))

    def streams(self, row: Row) -> dict[str, Stream]:
        if self.base_view == "same" or not row.prompt.messages:
            return {"base": Stream(row.main.tokens, base=True)}
        return {"base": row.stream(row.prompt.plain(), base=True)}

    def term(self, step: Step) -> Tensor:
        assert step.model.base
        ours = step.model.stop_ids
        either = ours | step.model.base.stop_ids
        stop, any_stop = step.mask(ours, lambda: ours), step.mask(either, lambda: either)
        # The base may never predict the tuned model's end of turn: its mass on any stop token counts for it.
        stop_mass = torch.stack([step["base"][:, token] for token in sorted(either) if token < len(stop)]).logsumexp(0)
        base = torch.where(stop, stop_mass[:, None], step["base"].masked_fill(any_stop, -math.inf))
        floor = base.amax(-1, keepdim=True) + (math.log(self.alpha) if self.alpha else -math.inf)
        allowed = base >= floor
        if self.let_stop:
            allowed = torch.where(stop[step.logp.argmax(-1)][:, None], stop, allowed)
        return base.masked_fill_(~allowed, -math.inf)
