"""Architecture-neutral ways into a transformers network. Every hook comes off, whatever happens."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ontarget.errors import InputError

_NARROW = 160  # below this many rows, a CPU multiplies faster with the weights as the left operand


def unwrap(network: Any) -> Any:
    """The transformers model under DDP and peft."""
    network = getattr(network, "module", network)
    return network.get_base_model() if hasattr(network, "get_base_model") else network


def arguments(network: Any) -> set[str]:
    """What `forward` really takes: it swallows unknown keywords silently."""
    return set(inspect.signature(type(unwrap(network)).forward).parameters)


def blocks(network: Any) -> nn.ModuleList:
    count = network.config.get_text_config().num_hidden_layers
    for module in unwrap(network).get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise InputError(f"Cannot find the layers of {network.config.model_type!r}, so it cannot be steered.")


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


@contextmanager
def layer_outputs(network: Any, edits: Mapping[int, Callable[[Tensor], Tensor]]) -> Iterator[None]:
    """Pass the output of some layers, [rows, positions, hidden], through a function each."""

    def hook(edit: Callable[[Tensor], Tensor], _module: nn.Module, _inputs: Any, output: Any) -> Any:
        return (edit(output[0]), *output[1:]) if isinstance(output, tuple) else edit(output)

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


@torch.no_grad()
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
        with layer_outputs(network, {i: partial(add, i, counted) for i in range(len(blocks(network)))}):
            network(**inputs, use_cache=False, logits_to_keep=1)
    return torch.stack([sums[layer] for layer in sorted(sums)]) / max(1, sum(len(s) - 1 for s in sequences))


@contextmanager
def narrow_matmuls(network: Any) -> Iterator[None]:
    """Compute linear layers as `(W xᵀ)ᵀ` for the few rows of a decoding step, in fp32 on a CPU. No gradients."""
    onednn = getattr(torch.ops.mkldnn, "_linear_pointwise", None) if torch.backends.mkldnn.is_available() else None

    def forward(layer: nn.Linear, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        if len(rows) >= _NARROW:
            return nn.functional.linear(x, layer.weight, layer.bias)
        product = onednn(layer.weight, rows, None, "none", [], "") if onednn else layer.weight @ rows.T
        product = product.T.contiguous().view(*x.shape[:-1], -1)
        return product if layer.bias is None else product.add_(layer.bias)

    plain = [m for m in network.modules() if type(m) is nn.Linear and "forward" not in vars(m)]
    layers = [m for m in plain if m.weight.device.type == "cpu" and m.weight.dtype == torch.float32]
    try:
        for layer in layers:
            vars(layer)["forward"] = partial(forward, layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)
