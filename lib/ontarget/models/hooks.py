"""Run any transformers network: padded batches, and hooks that always come off again."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ontarget.errors import InputError
from ontarget.models.devices import without_cudnn_attention


def padded(sequences: Sequence[Sequence[int]], fill: int = 0, *, left: bool = False) -> Tensor:
    rows = [torch.tensor(sequence, dtype=torch.long) for sequence in sequences]
    return nn.utils.rnn.pad_sequence(
        rows, batch_first=True, padding_value=fill, padding_side="left" if left else "right"
    )


def padded_inputs(sequences: Sequence[Sequence[int]], device: Any = "cpu", *, left: bool = False) -> dict[str, Tensor]:
    mask = padded([[1] * len(sequence) for sequence in sequences], left=left)
    return {"input_ids": padded(sequences, left=left).to(device), "attention_mask": mask.to(device)}


def by_length(lengths: Sequence[int], size: int) -> list[list[int]]:
    """Batches of indices, longest first, so that each needs little padding."""
    order = sorted(range(len(lengths)), key=lambda i: -lengths[i])
    return [order[start : start + size] for start in range(0, len(order), size)]


def unwrap(network: Any) -> Any:
    """The transformers model under DDP and peft."""
    network = getattr(network, "module", network)
    return network.get_base_model() if hasattr(network, "get_base_model") else network


@contextmanager
def evaluating(*networks: Any) -> Iterator[None]:
    """No gradients, no dropout and no cuDNN attention. A module that was in training mode is so again afterwards."""
    training = [module for network in networks for module in network.modules() if module.training]
    try:
        for module in training:
            module.training = False
        with torch.no_grad(), without_cudnn_attention():
            yield
    finally:
        for module in training:
            module.training = True


def arguments(network: Any) -> set[str]:
    """What `forward` really takes: it swallows unknown keywords silently."""
    return set(inspect.signature(type(unwrap(network)).forward).parameters)


def cache_argument(network: Any) -> str:
    """transformers renamed it."""
    return "cache" if "cache" in arguments(network) else "past_key_values"


def residual(network: Any, states: Tensor) -> Tensor:
    """A view [rows, positions, hidden]. Gemma 3n stacks several residual streams, and attends over one of them."""
    return states if states.ndim == 3 else states[network.config.get_text_config().altup_active_idx]


def blocks(network: Any) -> nn.ModuleList:
    count = network.config.get_text_config().num_hidden_layers
    for module in unwrap(network).get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise InputError(f"Cannot find the layers of {network.config.model_type!r}, so it cannot be steered.")


@contextmanager
def layer_outputs(network: Any, edits: Mapping[int, Callable[[Tensor], Tensor]]) -> Iterator[None]:
    """Pass the output of some layers, [rows, positions, hidden], through a function each."""

    def edited(edit: Callable[[Tensor], Tensor], states: Tensor) -> Tensor:
        if states.ndim == 3:
            return edit(states)
        stacked = states.clone()
        residual(network, stacked).copy_(edit(residual(network, states)))
        return stacked

    def hook(edit: Callable[[Tensor], Tensor], _module: nn.Module, _inputs: Any, output: Any) -> Any:
        return (edited(edit, output[0]), *output[1:]) if isinstance(output, tuple) else edited(edit, output)

    with ExitStack() as stack:
        for layer, edit in edits.items():
            stack.enter_context(blocks(network)[layer].register_forward_hook(partial(hook, edit)))
        yield


def logits_at(network: Any, where: Tensor, **inputs: Any) -> Tensor:
    """Logits [where.sum(), vocabulary]. The head sees only those positions; any scaling after it still applies."""

    def select(_module: nn.Module, states: tuple[Tensor, ...]) -> tuple[Tensor]:
        return (states[0][where.to(states[0].device)][None],)

    with unwrap(network).get_output_embeddings().register_forward_pre_hook(select):
        return network(**inputs).logits[0]


def layer_means(network: Any, sequences: Sequence[Sequence[int]], batch_size: int = 8) -> Tensor:
    """Each layer's mean output [layers, hidden] over all tokens but the first, whose state is an outlier."""
    sums: dict[int, Any] = {}

    def add(layer: int, counted: Tensor, states: Tensor) -> Tensor:
        sums[layer] = sums.get(layer, 0) + states[counted.to(states.device)].float().sum(0).cpu()
        return states

    for some in by_length([len(sequence) for sequence in sequences], batch_size):
        inputs = padded_inputs([sequences[i] for i in some], network.device)
        counted = inputs["attention_mask"].bool()
        counted[:, 0] = False
        edits = {i: partial(add, i, counted) for i in range(len(blocks(network)))}
        with evaluating(network), layer_outputs(network, edits):
            # Given a number of logits to keep, Gemma 4 would skip the other positions in its last layers.
            network(**inputs, use_cache=False, logits_to_keep=torch.tensor([0]))
    return torch.stack([sums[layer] for layer in sorted(sums)]) / max(1, sum(len(s) - 1 for s in sequences))
