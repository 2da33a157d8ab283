"""Run any transformers network: padded batches, and hooks that always come off again."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ontarget.errors import InputError
from ontarget.models.devices import without_cudnn_attention

ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}


def padded(sequences: Sequence[Sequence[int]], fill: int = 0, *, left: bool = False) -> Tensor:
    rows = [torch.tensor(sequence, dtype=torch.long) for sequence in sequences]
    side = "left" if left else "right"
    return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=fill, padding_side=side)


def padded_inputs(sequences: Sequence[Sequence[int]], device: Any = "cpu", *, left: bool = False) -> dict[str, Tensor]:
    mask = padded([[1] * len(sequence) for sequence in sequences], left=left)
    return {"input_ids": padded(sequences, left=left).to(device), "attention_mask": mask.to(device)}


def by_length(lengths: Sequence[int], size: int) -> list[list[int]]:
    """Return batches of indices, longest first, so that each needs little padding."""
    order = sorted(range(len(lengths)), key=lambda i: -lengths[i])
    return [order[start : start + size] for start in range(0, len(order), size)]


def unwrap(network: Any) -> Any:
    """Return the transformers model under DDP and peft."""
    network = getattr(network, "module", network)
    if hasattr(network, "get_base_model"):
        return network.get_base_model()
    return network


@contextmanager
def evaluating(*networks: Any) -> Iterator[None]:
    """Switch off gradients, dropout and cuDNN attention. Modules that were in training mode return to it."""
    training = []
    for network in networks:
        training += [module for module in network.modules() if module.training]
    try:
        for module in training:
            module.training = False
        with torch.no_grad(), without_cudnn_attention():
            yield
    finally:
        for module in training:
            module.training = True


def arguments(network: Any) -> set[str]:
    """Return the names that `forward` really takes. It ignores any other keyword silently."""
    return set(inspect.signature(type(unwrap(network)).forward).parameters)


def cache_argument(network: Any) -> str:
    """Return the name of `forward`'s cache argument, which depends on the version of transformers."""
    return "cache" if "cache" in arguments(network) else "past_key_values"


def is_hybrid(network: Any) -> bool:
    """Return whether a network has recurrent or convolutional layers too."""
    layer_types = set(getattr(network.config.get_text_config(), "layer_types", None) or ())
    return bool(layer_types - ATTENTION_LAYERS) or getattr(unwrap(network), "_is_stateful", False)


def longest_in_tree(network: Any) -> float:
    """Return the length up to which a network can read texts as a prefix tree in one row, or 0 if it never can.

    That needs explicit positions and a 4D mask, and no attention window, which that mask would override.
    """
    config = network.config.get_text_config()
    if is_hybrid(network) or "position_ids" not in arguments(network) or getattr(config, "alibi", False):
        return 0
    if config._attn_implementation not in ("sdpa", "eager"):
        return 0
    if hasattr(config, "window_size") or hasattr(config, "attention_chunk_size"):
        return 0
    return getattr(config, "sliding_window", None) or math.inf


def residual(network: Any, states: Tensor) -> Tensor:
    """Return the residual stream, [rows, positions, hidden]. Of the several that Gemma 3n stacks, the active one."""
    if states.ndim == 3:
        return states
    return states[network.config.get_text_config().altup_active_idx]


def blocks(network: Any) -> nn.ModuleList:
    """Return the decoder's layers."""
    count = network.config.get_text_config().num_hidden_layers
    for module in unwrap(network).get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise InputError(f"Cannot find the layers of {network.config.model_type!r}, so it cannot be steered.")


@contextmanager
def layer_outputs(network: Any, edits: Mapping[int, Callable[[Tensor], Tensor]]) -> Iterator[None]:
    """Pass the output of some layers, [rows, positions, hidden], through a function each."""

    def apply(edit: Callable[[Tensor], Tensor], states: Tensor) -> Tensor:
        if states.ndim == 3:
            return edit(states)
        stacked = states.clone()
        residual(network, stacked).copy_(edit(residual(network, states)))
        return stacked

    def hook(edit: Callable[[Tensor], Tensor], _module: nn.Module, _inputs: Any, output: Any) -> Any:
        if isinstance(output, tuple):
            return (apply(edit, output[0]), *output[1:])
        return apply(edit, output)

    with ExitStack() as stack:
        for layer, edit in edits.items():
            stack.enter_context(blocks(network)[layer].register_forward_hook(partial(hook, edit)))
        yield


def logits_at(network: Any, where: Tensor, **inputs: Any) -> Tensor:
    """Return the logits [where.sum(), vocabulary] at the positions of a boolean mask, on the device of `input_ids`.

    `where` may also list places in the flattened batch, in any order and with repeats.

    The head sees only those positions, and any scaling after it still applies. A tensor as `logits_to_keep` would not
    do: under a `device_map`, Accelerate moves it to the first device, and it then indexes states on the last.
    """

    def select(_module: nn.Module, head_inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
        states = head_inputs[0]
        return (states.flatten(0, 1)[where.flatten().to(states.device)][None],)

    with unwrap(network).get_output_embeddings().register_forward_pre_hook(select):
        logits = network(**inputs).logits[0]
    return logits.to(inputs["input_ids"].device)


def layer_means(network: Any, sequences: Sequence[Sequence[int]], batch_size: int = 8) -> Tensor:
    """Return each layer's mean output [layers, hidden], over all tokens but the first, whose state is an outlier."""
    sums: list[Any] = [0] * len(blocks(network))

    def add(layer: int, counted: Tensor, states: Tensor) -> Tensor:
        sums[layer] += states[counted.to(states.device)].float().sum(0).cpu()
        return states

    lengths = [len(sequence) for sequence in sequences]
    for batch in by_length(lengths, batch_size):
        inputs = padded_inputs([sequences[i] for i in batch], network.device)
        counted = inputs["attention_mask"].bool()
        counted[:, 0] = False
        one_position = torch.zeros_like(counted)  # no logits are needed
        one_position[0, 0] = True
        edits = {layer: partial(add, layer, counted) for layer in range(len(sums))}
        with evaluating(network), layer_outputs(network, edits):
            logits_at(network, one_position, **inputs, use_cache=False)
    n_counted = sum(lengths) - len(lengths)
    return torch.stack(sums) / max(1, n_counted)
