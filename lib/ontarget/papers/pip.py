"""Pseudo-Inconsistent Penalization (PIP).

Zhang, Jin, Huang, Zhang and Wei, *Respond in my Language*: https://aclanthology.org/2024.acl-long.229/

Tuning on English teaches a model to answer everything in English. So give each English example (X, Y) a twin: its
instruction also says R, "Answer in French" written in French, and the English response Y is made unlikely there.

    L_it  = −mean log P(Y | X)                 (Equation 1)
    L_pip = −mean log(1 − P(Y | X, R))         (Equation 3)
    L     = L_it + weight · L_pip              (Equation 4, where the weight is 1)

Our choices:
- As printed, P is the probability of the whole response. That is about 0, and gives no gradient. So P is by default
  the geometric mean of the tokens' probabilities, as in the paper's Figure 3: `reduction="sequence_mean"`.
  `"token"` penalises each token apart (Welleck et al. 2020), and `"sequence"` is the formula as printed.
- L_it is a mean over the response tokens, as usual in transformers.
- An example keeps the language of its twin for the whole run.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ontarget.errors import InputError, check_choice, check_number
from ontarget.languages import PAPER_LANGUAGES, varieties
from ontarget.methods.loss import IGNORED, Example, Loss, Row, View

REDUCTIONS = ("sequence_mean", "token", "sequence")
_TINY = -30.0  # below exp(_TINY), softplus(x) is exp(x) and 1 − exp(−s) is s, to within 1e-13


@dataclass(frozen=True)
class PIP(Loss):
    """`L_it − weight · log(1 − P(response))`, where the prompt of `P` asks for one of `languages`.

    `arm="pip"` is this loss, with the recipe's `pip_weight` and `reduction`.

    Zhang et al., *Respond in my Language*: https://aclanthology.org/2024.acl-long.229/
    """

    weight: float = 1.0
    reduction: str = "sequence_mean"
    languages: tuple[str, ...] = PAPER_LANGUAGES

    def views(self, row: Row) -> dict[str, View]:
        """The twin: X followed by R, and then Y"""
        language = row.choose(varieties(self.languages))
        request = row.phrases.get(language, "answer_in")
        return {"twin": row.view(prompt=f"{row['prompt']} {request}")}

    def term(self, example: Example) -> Tensor:
        """−weight · log(1 − P(Y | X, R))"""
        twin = example["twin"]
        loss_pip = penalty(twin.logits, twin.targets, self.reduction)
        if self.reduction == "token":
            loss_pip = loss_pip / twin.mean_length
        return self.weight * loss_pip

    def check(self) -> None:
        check_number("weight", self.weight, 0)
        check_choice("reduction", self.reduction, REDUCTIONS)
        if not varieties(self.languages):
            raise InputError("PIP needs a language for its twins, as in languages=('fr', 'de').")


def pip_loss(logits: Tensor, labels: Tensor, reduction: str = "sequence_mean", *, weight: float = 1.0) -> Tensor:
    """Return `−log(1 − P(response))` for logits [examples, positions, vocabulary] and labels [examples, positions].

    Labels are shifted as transformers does, and -100 is ignored, as is an example without labels. `P` is the geometric
    mean of the tokens' probabilities (`sequence_mean`), each token's own (`token`), or their product (`sequence`).

    Zhang et al., *Respond in my Language*: https://aclanthology.org/2024.acl-long.229/
    """
    check_choice("reduction", reduction, REDUCTIONS)
    check_number("weight", weight, 0)
    if logits.ndim != 3 or logits.shape[:2] != labels.shape:
        raise InputError(
            f"Logits {tuple(logits.shape)} do not match labels {tuple(labels.shape)}. Pass both unshifted."
        )
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    targets = labels[:, 1:].to(logits.device)
    is_labelled = targets != IGNORED
    penalties = []
    for example_logits, example_targets, where in zip(logits[:, :-1], targets, is_labelled):
        penalties.append(penalty(example_logits[where], example_targets[where], reduction))
    count = is_labelled.sum() if reduction == "token" else is_labelled.any(1).sum()
    return weight * torch.stack(penalties).sum() / count.clamp(min=1)


def penalty(logits: Tensor, targets: Tensor, reduction: str) -> Tensor:
    """Return −log(1 − P) of one response, from its logits [tokens, vocabulary]. For `token`, the sum over its tokens.

    Where p rounds to 1, a clamp would zero the gradient just where it matters. So we never compute p: its log-odds,
    and the logarithm of its surprise −log p, are exact over the whole range.
    """
    if not len(targets):
        return logits.sum()  # zero
    target_logits = logits.gather(1, targets[:, None])[:, 0]
    other_logits = logits.scatter(1, targets[:, None], -math.inf)
    log_odds = target_logits - other_logits.logsumexp(1)  # log(p / (1 − p))
    if reduction == "token":
        return -logsigmoid(-log_odds).sum()

    # The response's surprise, −log P, is the sum or the mean of those of its tokens.
    log_surprise = _log_surprise(log_odds).logsumexp(0)
    if reduction == "sequence_mean":
        log_surprise = log_surprise - math.log(len(targets))
    return _unlikelihood(log_surprise)


# Each clamp below only keeps finite the branch that `torch.where` does not take.


def _log_surprise(log_odds: Tensor) -> Tensor:
    """Return log(−log p), given the log-odds of p."""
    is_certain = log_odds > -_TINY
    surprise = -logsigmoid(log_odds.clamp(max=-_TINY))
    return torch.where(is_certain, -log_odds, surprise.log())


def _unlikelihood(log_surprise: Tensor) -> Tensor:
    """Return −log(1 − P), given log(−log P), in the form that is exact for each range of P."""
    surprise = log_surprise.clamp(min=_TINY).exp()
    if_certain = -log_surprise
    if_likely = -torch.log(-torch.expm1(-surprise))
    if_unlikely = -torch.log1p(-torch.exp(-surprise.clamp(min=0.5)))
    return torch.where(log_surprise < _TINY, if_certain, torch.where(surprise < 1, if_likely, if_unlikely))
