"""Linear layers on a CPU with oneDNN, where torch's own product may be slow. Only the rounding changes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_MOST_COPIED = 8 * 2**30  # weights of up to this many bytes are copied into oneDNN's own layout, which is quicker


class QuickProducts:
    """Computes the linear layers on a CPU with oneDNN: those in fp32, and those in bf16 where the CPU has it.

    The weights are prepared once. The networks are changed only inside `installed()`, where there are no gradients.
    """

    def __init__(self, modules: Iterable[nn.Module], copy_weights: bool = True) -> None:
        layers: list[Any] = list(filter(_suits_onednn, modules))
        weights = {layer.weight.data_ptr(): layer.weight.detach() for layer in layers}  # an adapter shares its base's
        size = sum(weight.nbytes for weight in weights.values())
        if copy_weights and size <= min(_MOST_COPIED, psutil.virtual_memory().available / 2.5):
            for address, weight in weights.items():
                weights[address] = torch.ops.mkldnn._reorder_linear_weight(weight, 32)
        self.has_bf16 = any(weight.dtype == torch.bfloat16 for weight in weights.values())
        self.forwards: dict[nn.Module, Callable] = {}
        for layer in layers:
            self.forwards[layer] = partial(_product, weights[layer.weight.data_ptr()], layer.bias)

    @contextmanager
    def installed(self) -> Iterator[None]:
        try:
            for layer, forward in self.forwards.items():
                vars(layer)["forward"] = forward
            with _QueryTwice() if self.has_bf16 else nullcontext():
                yield
        finally:
            for layer in self.forwards:
                vars(layer).pop("forward", None)

    def clear(self) -> None:
        """Free the copies of the weights."""
        self.forwards = {}


@contextmanager
def quick_frozen_layers(network: nn.Module) -> Iterator[None]:
    """Compute the frozen fp32 linear layers on a CPU with oneDNN, forward and backward, with no copy of the weights."""
    layers: list[Any] = []
    for layer in filter(_suits_onednn, network.modules()):
        is_plain = type(layer.weight) is nn.Parameter and layer.weight.dtype == torch.float32  # and not quantised
        if is_plain and not any(weight.requires_grad for weight in layer.parameters()):
            layers.append(layer)
    try:
        for layer in layers:
            vars(layer)["forward"] = partial(_frozen_forward, layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _frozen_forward(layer: nn.Linear, states: Tensor) -> Tensor:
    if torch.is_autocast_enabled("cpu"):
        return nn.Linear.forward(layer, states)
    rows = states.reshape(-1, layer.in_features)
    n_rows = len(rows)
    # oneDNN keeps about a megabyte for every shape that it has seen, so the number of rows is rounded up.
    multiple = 2 ** max(4, n_rows.bit_length() - 5)
    if n_rows % multiple:
        rows = torch.cat([rows, rows.new_zeros(-n_rows % multiple, layer.in_features)])
    products = _FrozenProduct.apply(rows, layer.weight, layer.bias)
    return products[:n_rows].view(*states.shape[:-1], layer.out_features)


class _FrozenProduct(torch.autograd.Function):
    """A linear layer over [rows, features], in which only the input has a gradient."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return _product(weight, bias, states)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _product(context.weight.T, None, gradient), None, None


def _suits_onednn(module: Any) -> bool:
    if type(module) is not nn.Linear or "forward" in vars(module):  # accelerate's hooks replace `forward` too
        return False
    return module.weight.device.type == "cpu" and module.weight.dtype in _onednn_dtypes()


@cache
def _onednn_dtypes() -> tuple[torch.dtype, ...]:
    """Return the dtypes that oneDNN multiplies here. Its operators are private to torch, so they may be missing."""
    operators = ("_linear_pointwise", "_reorder_linear_weight", "_is_mkldnn_bf16_supported")
    if not torch.backends.mkldnn.is_available() or not all(hasattr(torch.ops.mkldnn, name) for name in operators):
        return ()
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return (torch.float32, torch.bfloat16)
    return (torch.float32,)


def _product(weight: Tensor, bias: Tensor | None, states: Tensor) -> Tensor:
    if not states.numel():  # an expert that no token chose
        return states.new_empty(*states.shape[:-1], weight.shape[0])
    return torch.ops.mkldnn._linear_pointwise.default(states, weight, bias, "none", [], "")


class _QueryTwice(TorchFunctionMode):
    """In bf16, torch takes a slow path to attend for a single query. Two copies of it take about half the time."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is nn.functional.scaled_dot_product_attention and len(args) == 3:
            query, keys, values = args
            if query.is_cpu and query.shape[-2] == 1 and not kwargs.get("is_causal"):
                return function(torch.cat([query, query], -2), keys, values, **kwargs)[..., :1, :]
        return function(*args, **kwargs)
