"""Tricks that pay on a CPU only. None changes more than rounding."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ontarget.methods.base import Method
from ontarget.methods.protocol import MAIN, Step

_MOST_COPIED = 8 * 2**30  # weights up to this size are copied into oneDNN's own layout for a call, which is quicker
_ROUNDING = 1e-4  # a lead must exceed a method's reach by more than fp32 arithmetic could lose


def clear_leads(method: Method, step: Step) -> list[int | None]:
    """For each hypothesis, the model's first choice if the method's term cannot overturn it, and else None.

    On a CPU, looking at a result costs nothing and passing over the vocabulary costs much. On a GPU it is the reverse.
    """
    if (reach := method.reach(step)) is None:
        return [None] * len(step.rows)
    values, tokens = step.top_two(MAIN)
    is_clear = values[:, 0] - values[:, 1] > reach + _ROUNDING
    return [None if token < 0 else token for token in tokens[:, 0].where(is_clear, -1).tolist()]


@contextmanager
def quick_products(networks: Iterable[Any]) -> Iterator[None]:
    """Compute the linear layers on a CPU with oneDNN: those in fp32, and in bf16 where the CPU has it. No gradients."""
    modules = {module for network in networks for module in network.modules()}
    plain = [m for m in modules if type(m) is nn.Linear and "forward" not in vars(m)]
    layers = [m for m in plain if m.weight.device.type == "cpu" and m.weight.dtype in _onednn_dtypes()]
    weights = {layer.weight.data_ptr(): layer.weight for layer in layers}  # an adapter shares its base's
    if sum(weight.nbytes for weight in weights.values()) <= min(_MOST_COPIED, psutil.virtual_memory().available / 2.5):
        weights = {place: torch.ops.mkldnn._reorder_linear_weight(weight, 32) for place, weight in weights.items()}
    is_bf16 = any(weight.dtype == torch.bfloat16 for weight in weights.values())
    try:
        for layer in layers:
            vars(layer)["forward"] = partial(_product, weights[layer.weight.data_ptr()], layer.bias)
        with _QueryTwice() if is_bf16 else nullcontext():
            yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


@cache
def _onednn_dtypes() -> tuple[torch.dtype, ...]:
    """oneDNN's operators are private to torch, so a release without them keeps the plain product."""
    operators = ("_linear_pointwise", "_reorder_linear_weight", "_is_mkldnn_bf16_supported")
    if not torch.backends.mkldnn.is_available() or not all(hasattr(torch.ops.mkldnn, name) for name in operators):
        return ()
    return (torch.float32, torch.bfloat16) if torch.ops.mkldnn._is_mkldnn_bf16_supported() else (torch.float32,)


class _QueryTwice(TorchFunctionMode):
    """In bf16, torch attends for a single query by a slow path. Two copies of it take about half the time."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_attention = function is nn.functional.scaled_dot_product_attention and len(args) == 3
        if is_attention and args[0].is_cpu and args[0].shape[-2] == 1 and not kwargs.get("is_causal"):
            return function(torch.cat([args[0], args[0]], -2), *args[1:], **kwargs)[..., :1, :]
        return function(*args, **kwargs)


def _product(weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    if not x.numel():  # an expert that no token chose
        return x.new_empty(*x.shape[:-1], weight.shape[0])
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
