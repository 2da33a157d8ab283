"""The log-likelihoods of several continuations of one long prefix, in about the memory of that prefix's cache."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer

from ontarget.models import hooks
from ontarget.models.architectures import longrope_switch
from ontarget.models.tokenising import Tokens

# These cannot read several tokens after a cache. Jamba's and Zamba's scan then starts from an empty state, and the
# others fail, or disagree with their own single pass.
_CANNOT_CONTINUE = ("jamba", "zamba", "bert-generation", "cpmant", "dory", "moshi")


def loglikelihoods(network: Any, prefix: Tokens, options: Sequence[Tokens]) -> list[float]:
    """Return the log-likelihood of each option after the prefix.

    Where the network allows it, all of the prefix but its last token is read once, and each option goes on from there.
    """
    shared = len(prefix) - 1
    with hooks.evaluating(network):
        if not _can_continue(network, shared, shared + max(map(len, options))):
            return [_loglikelihood(network, prefix, option, 0, use_cache=False) for option in options]
        cache_argument = hooks.cache_argument(network)
        output = network(**_inputs(network, prefix[:shared], 0), use_cache=True, logits_to_keep=1)
        scores = []
        for option in options:
            with _borrowed(output[cache_argument]) as cache:
                caching = {"use_cache": True, cache_argument: cache}
                scores.append(_loglikelihood(network, prefix, option, shared, **caching))
        return scores


def _can_continue(network: Any, shared: int, longest: int) -> bool:
    """Return whether going on from a cache of `shared` tokens, up to `longest`, equals reading them all at once."""
    config = network.config.get_text_config()
    if not shared or config.model_type in _CANNOT_CONTINUE:
        return False
    if hooks.cache_argument(network) not in hooks.arguments(network):
        return False
    switch = longrope_switch(config)
    crosses_switch = switch is not None and shared <= switch < longest
    return not crosses_switch


def _loglikelihood(network: Any, prefix: Tokens, option: Tokens, cached: int, **caching: Any) -> float:
    if not option:
        return 0.0
    tokens = (prefix + option)[:-1]
    predicts_option = torch.arange(cached, len(tokens))[None] >= len(prefix) - 1
    logits = hooks.logits_at(network, predicts_option, **_inputs(network, tokens, cached), **caching)
    logp = logits.float().log_softmax(-1)
    return float(logp[range(len(option)), list(option)].sum())


def _inputs(network: Any, tokens: Tokens, cached: int) -> dict[str, Tensor]:
    """Return the network's inputs for `tokens`, of which the first `cached` are in the cache."""
    ids = torch.tensor([tokens], device=network.device)
    inputs = {"input_ids": ids[:, cached:], "attention_mask": torch.ones_like(ids)}
    if "position_ids" in hooks.arguments(network):
        inputs["position_ids"] = torch.arange(cached, len(tokens), device=network.device)[None]
    return inputs


@contextmanager
def _borrowed(cache: Any) -> Iterator[Any]:
    """Give a cache to go on from, and leave `cache` as it was.

    A layer of plain attention only grows, so it is lent, and cut back afterwards. Windows and recurrent states forget,
    so those layers are copied. Their keys and values need no copy: an update replaces them, and never overwrites them.
    """
    lent_lengths = {}
    not_copied = {}  # by id, as `deepcopy` takes them
    for layer in cache.layers:
        if not isinstance(layer, DynamicLayer) or not layer.is_initialized:
            continue
        if type(layer) is DynamicLayer:
            lent_lengths[layer] = layer.keys.shape[-2]
            not_copied[id(layer)] = layer
        else:
            not_copied[id(layer.keys)] = layer.keys
            not_copied[id(layer.values)] = layer.values
    yield copy.deepcopy(cache, not_copied)
    for layer, length in lent_lengths.items():
        layer.keys = layer.keys[..., :length, :]
        layer.values = layer.values[..., :length, :]
