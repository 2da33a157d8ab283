"""Prior Enhanced Decoding (PED).

Zhang, Jin, Huang, Zhang and Wei, *Respond in my Language*: https://aclanthology.org/2024.acl-long.229/

Tuning on English teaches a model to answer in English, while its base model still goes on in the language of the
prompt. So add the base's score to the tuned model's, over the tokens that the base finds plausible:

    score(token) = log p(token) + log p_base(token)    if p_base(token) ≥ α · max p_base    (Equations 5 and 6)
                   −∞                                  otherwise

Our choices:
- Equation 5 is printed with the wrong sign. We follow the paper's text.
- The paper does not say what the base reads. `base_view="plain"` gives it the message texts, a line each, without chat
  markup. `"same"` gives it the tuned model's token ids, which invites it to copy the question.
- A base may never predict the tuned model's end of turn, so that no answer would end. Its mass on any stop token
  counts for the tuned model's. With `let_stop`, the answer also ends when the tuned model's first choice is to stop.
"""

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
    reads_t = False  # one call of `term` serves answers of all lengths
    citations = ("zhang2024respond",)

    def serves(self, language: str, is_requested: bool) -> bool:
        """Stand aside for a request: the base model pulls toward the question's language, whatever was asked for."""
        return not is_requested

    def streams(self, row: Row) -> dict[str, Stream]:
        if self.base_view == "same" or not row.prompt.messages:
            return {"base": Stream(row.main.tokens, base=True)}
        return {"base": row.stream(row.prompt.plain(), base=True)}

    def term(self, step: Step) -> Tensor:
        """log p_base where p_base ≥ α · max p_base, and −∞ elsewhere"""
        logp_base = _base_with_tuned_stops(step)
        log_alpha = math.log(self.alpha) if self.alpha else -math.inf
        is_candidate = logp_base >= log_alpha + logp_base.amax(-1, keepdim=True)
        if self.let_stop:
            is_stop = _mask(step, step.model.stop_ids)
            wants_to_stop = is_stop[step.logp.argmax(-1, keepdim=True)]
            is_candidate = torch.where(wants_to_stop, is_stop, is_candidate)
        return logp_base.masked_fill_(~is_candidate, -math.inf)

    def check(self) -> None:
        check_number("alpha", self.alpha, 0, 1)
        check_choice("base_view", self.base_view, ("plain", "same"))
        check_choice("let_stop", self.let_stop, (True, False))


def _base_with_tuned_stops(step: Step) -> Tensor:
    """Return log p_base, with its mass on the stop tokens of either model moved to those of the tuned model."""
    assert step.model.base
    logp_base = step["base"]
    tuned_stops = step.model.stop_ids
    all_stops = tuned_stops | step.model.base.stop_ids
    columns = [logp_base[:, token] for token in sorted(all_stops) if token < logp_base.shape[1]]
    logp_stop = torch.stack(columns).logsumexp(0)
    without_stops = logp_base.masked_fill(_mask(step, all_stops), -math.inf)
    return torch.where(_mask(step, tuned_stops), logp_stop[:, None], without_stops)


def _mask(step: Step, tokens: frozenset[int]) -> Tensor:
    return step.mask(tokens, lambda: tokens)
