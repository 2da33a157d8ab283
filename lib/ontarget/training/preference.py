"""A loss on the guard's repairs alone. It is ours; its kin are TLPO (Choo et al. 2026) and FTPO (Paech et al. 2025).

A guarded answer follows the model's likeliest token, but for the few places where the guard took a better token g. So
the original model itself shows those places.

    L = Σ −log p(g)                          at the repairs
        + anchor · Σ KL(original ‖ tuned)    at all other tokens

- −log p(g) is −log σ of g's lead over all other tokens together. A lead over the offending token alone would let a
  third token win.
- Both terms are sums, so that a place where the model was right weighs as much as one where it slipped.
"""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import kl_div

from ontarget.errors import check_number
from ontarget.methods.loss import Example, Loss, Row, View


@dataclass(frozen=True)
class PreferRepairs(Loss):
    """Prefer the guard's token where it repaired an answer, and stay close to the original model everywhere else.

    As with `arm="guard"`, `ot.train` then takes prompts, or `ot.guard_lessons`.
    """

    anchor: float = 1.0
    it_weight = 0.0

    def views(self, row: Row) -> dict[str, View]:
        return {"original": row.view(base=True)}

    def term(self, example: Example) -> Tensor:
        original = example["original"].logp
        tuned = example.main
        is_repair = (original.argmax(-1) != tuned.targets) & (example.row["lesson"] == "repaired")
        drifts = kl_div(tuned.logp, original, reduction="none", log_target=True).sum(-1)
        return -tuned.target_logp[is_repair].sum() + self.anchor * drifts[~is_repair].sum()

    def check(self) -> None:
        check_number("anchor", self.anchor, 0)
