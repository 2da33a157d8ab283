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

`training/collator.py` puts examples and twins into batches, and `training/trainer.py` minimises `total_loss`.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, logsigmoid, pad

from ontarget.errors import InputError, check_choice, check_number
from ontarget.prompts import Phrases, Prompt, frame

REDUCTIONS = ("sequence_mean", "token", "sequence")
IGNORED = -100  # the label of a position that has no loss
_TINY = -30.0  # below exp(_TINY), softplus(x) is exp(x) and 1 − exp(−s) is s, to within 1e-13


class Predictions(NamedTuple):
    """What a model predicts for the response tokens of a batch."""

    logits: Tensor  # [response tokens, vocabulary]
    targets: Tensor  # [response tokens]
    where: Tensor  # bool [examples, positions]: the positions that predict them


def twin_prompt(row: Mapping[str, Any], languages: Sequence[str], seed: int, phrases: Phrases) -> Prompt:
    """Return X followed by R. The language is drawn from the seed and the example, so batching cannot change it."""
    draw = hashlib.sha256(f"{seed}|{row['prompt']}|{row['response']}".encode()).digest()
    language = languages[int.from_bytes(draw) % len(languages)]
    return frame({**row, "id": "", "language": language}, "TLP", phrases)


def total_loss(
    examples: Predictions, twins: Predictions | None, weight: float, reduction: str, n_tokens: float, n_examples: float
) -> Tensor:
    """Return L_it + weight · L_pip, or L_it alone without twins.

    The means are over `n_tokens` and `n_examples`: those of the whole update, of which this batch may be a part.
    """
    targets = examples.targets.to(examples.logits.device)
    loss_it = cross_entropy(examples.logits.float(), targets, reduction="sum") / n_tokens
    if twins is None:
        return loss_it
    n_penalties = n_tokens if reduction == "token" else n_examples
    loss_pip = penalties(twins, reduction).sum() / n_penalties
    return loss_it + weight * loss_pip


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
    where, targets = labelled(labels.to(logits.device))
    terms = penalties(Predictions(logits[where], targets, where), reduction)
    return weight * terms.sum() / max(1, len(terms))


def labelled(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return which positions predict a label [examples, positions], and those labels in order."""
    next_labels = pad(labels[:, 1:], (0, 1), value=IGNORED)
    where = next_labels != IGNORED
    return where, next_labels[where]


def penalties(twins: Predictions, reduction: str) -> Tensor:
    """Return −log(1 − P) for each example, or for each token.

    Where p rounds to 1, a clamp would zero the gradient just where it matters. So we never compute p: its log-odds,
    and the logarithm of its surprise −log p, are exact over the whole range.
    """
    logits = twins.logits.to(torch.promote_types(twins.logits.dtype, torch.float32))
    targets = twins.targets.to(logits.device)[:, None]
    target_logits = logits.gather(1, targets)[:, 0]
    other_logits = logits.scatter(1, targets, -math.inf)
    log_odds = target_logits - other_logits.logsumexp(1)  # log(p / (1 − p))
    if reduction == "token":
        return -logsigmoid(-log_odds)

    # An example's surprise, −log P, is the sum or the mean of those of its tokens.
    where = twins.where[twins.where.any(1)].to(logits.device)
    by_position = log_odds.new_full(where.shape, -math.inf).masked_scatter(where, _log_surprise(log_odds))
    log_surprise = by_position.logsumexp(1)
    if reduction == "sequence_mean":
        log_surprise = log_surprise - where.sum(1).to(log_surprise.dtype).log()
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
