"""From views to the logits at their labels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ontarget.methods.loss import View
from ontarget.models.hooks import logits_at, padded_inputs


def read_views(network: Any, groups: Sequence[Sequence[View]], device: Any) -> list[Tensor]:
    """Return the logits [labels, vocabulary] of every view, in order. The views of a group are alike in length."""
    logits: list[Tensor] = []
    for views in groups:
        logits += _read_padded(network, views, device)
    return logits


def _read_padded(network: Any, views: Sequence[View], device: Any) -> Sequence[Tensor]:
    inputs = padded_inputs([view.tokens for view in views], device)
    where = torch.zeros(inputs["input_ids"].shape, dtype=torch.bool)
    for row, view in enumerate(views):
        where[row, view.positions] = True
    logits = logits_at(network, where, **inputs, use_cache=False)
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return logits.split([len(view.positions) for view in views])
