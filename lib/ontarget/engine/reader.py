"""One network's forward pass, whatever its architecture, and what that architecture allows."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from transformers import DynamicCache

from ontarget.engine.cache import capacity, indices
from ontarget.methods.protocol import Shift, Stream
from ontarget.models import hooks
from ontarget.models.loading import Model

_PLAIN_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
_BYTES_PER_WORD = 12  # for each word of the vocabulary, a slot has a logit, a log-probability and a score


class Reader:
    def __init__(self, model: Model, lead: Model, counts: Counter) -> None:
        """Log-probabilities take the device and head width of `lead`. `counts` collects the work done."""
        self.model, self.network, self.counts = model, model.network, counts
        self.device = self.network.device
        self.out_device, self.width = lead.network.device, lead.weights.config.get_text_config().vocab_size
        self.arguments, self.cache_argument = hooks.arguments(self.network), hooks.cache_argument(self.network)
        self.config = self.network.config.get_text_config()
        # A hybrid's recurrent state has no columns, so its cache is transformers' own, and no row can join it later.
        has_other_layers = not set(getattr(self.config, "layer_types", None) or ()) <= _PLAIN_LAYERS
        self.is_hybrid = has_other_layers or getattr(hooks.unwrap(self.network), "_is_stateful", False)
        self.vectors: dict[Shift, Tensor] = {}

    def empty_cache(self) -> Any:
        return DynamicCache(config=self.network.config) if self.is_hybrid else DynamicCache()

    def takes_tree(self, longest: int) -> bool:
        """A tree needs explicit positions and a 4D mask, and no window that the mask would override."""
        window = getattr(self.config, "sliding_window", None) or math.inf
        positional = "position_ids" in self.arguments and not getattr(self.config, "alibi", False)
        masked = self.config._attn_implementation in ("sdpa", "eager")
        by_column = any(hasattr(self.config, name) for name in ("window_size", "attention_chunk_size"))
        return positional and masked and longest <= window and not by_column and not self.is_hybrid

    def read(
        self, tokens: Tensor, mask: Tensor, positions: Tensor, cache: Any, streams: Sequence[Stream], keep: Any = 1
    ) -> Tensor:
        """Log-probabilities [predictions, vocabulary] after each row, or after the positions `keep` of a single row."""
        layers = {shift.layer for stream in streams for shift in stream.shifts}
        edits = {layer: partial(_add, self.shift_matrix(layer, streams)) for layer in layers}
        with hooks.layer_outputs(self.network, edits):
            logits = self._forward(tokens, mask, positions, cache, keep)
        logp = (logits[0] if isinstance(keep, Tensor) else logits[:, -1]).float().log_softmax(-1).to(self.out_device)
        self.counts.update(passes=1, computed=tokens.numel(), predictions=len(logp))
        if logp.shape[1] != self.width:  # two models may share a tokenizer and pad their heads differently
            logp = torch.nn.functional.pad(logp, (0, self.width - logp.shape[1]), value=-math.inf)
        return logp

    def bytes_for(self, slots: int, columns: int) -> int:
        """About what a lane of this size holds."""
        if "cache bytes" not in self.model.memo:
            self.model.memo["cache bytes"] = self._measure()
        per_token, per_slot = self.model.memo["cache bytes"]
        room, width = capacity(slots, columns)
        return room * (width * per_token + per_slot) + slots * _BYTES_PER_WORD * self.width

    def _measure(self) -> tuple[int, int]:
        """The cache's bytes for each token and for each slot. Configurations state these in too many ways."""
        cache, zero = self.empty_cache(), indices([0], self.device)[None]
        self._forward(zero, torch.ones_like(zero), zero, cache, 1)
        held = [(name, x) for layer in cache.layers for name, value in vars(layer).items() for x in tree_leaves(value)]
        sizes = [(name, x.nbytes) for name, x in held if isinstance(x, Tensor)]
        per_token = sum(size for name, size in sizes if name in ("keys", "values"))
        return per_token, sum(size for _, size in sizes) - per_token

    def _forward(self, tokens: Tensor, mask: Tensor, positions: Tensor, cache: Any, keep: Any) -> Tensor:
        inputs = {self.cache_argument: cache, "logits_to_keep": keep}
        if "position_ids" in self.arguments:
            inputs["position_ids"] = positions
        return self.network(input_ids=tokens, attention_mask=mask, use_cache=True, **inputs).logits

    def shift_matrix(self, layer: int, streams: Sequence[Stream]) -> Tensor:
        """[rows, 1, hidden]: what to add to this layer's output."""
        kinds = {shifts: i for i, shifts in enumerate(dict.fromkeys(stream.shifts for stream in streams))}
        for shift in {shift for shifts in kinds for shift in shifts} - self.vectors.keys():
            self.vectors[shift] = shift.vector(self.model).to(self.device)
        zero = torch.zeros_like(next(iter(self.vectors.values())))
        sums = torch.stack([sum((self.vectors[s] for s in shifts if s.layer == layer), zero) for shifts in kinds])
        return sums[indices([kinds[stream.shifts] for stream in streams], self.device), None]


def _add(shift: Tensor, states: Tensor) -> Tensor:
    return states + shift.to(states)
