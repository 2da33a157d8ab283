"""Where decoding spends its time: how near it comes to a CPU's peak, or how busy it keeps a GPU."""

import time
from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from torch import nn

from ontarget.onednn import QuickProducts

PARTS = {
    "products": ("mkldnn::_linear_pointwise",),
    "attention": ("aten::_scaled_dot_product_flash_attention_for_cpu",),
    "new memory": ("aten::fill_", "mkldnn::_reorder_linear_weight"),  # the cache, and oneDNN's copy of the weights
}


def peak_flops(dtype: torch.dtype, size: int = 1024) -> float:
    """Return the operations per second of a large matrix product, at the best of 50 tries."""
    layer = nn.Linear(size, size, bias=False, dtype=dtype)
    states = torch.randn(size, size, dtype=dtype)
    seconds = []
    with QuickProducts([layer]).installed():
        for _ in range(50):
            start = time.perf_counter()
            layer(states)
            seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def operations(network: Any, counts: dict[str, int]) -> int:
    """Return the operations of the linear layers. The head reads only the positions that predict a token."""
    head = network.get_output_embeddings().weight.numel()
    weights = sum(module.weight.numel() for module in network.modules() if isinstance(module, nn.Linear))
    return 2 * (weights - head) * counts["computed"] + 2 * head * counts["predictions"]


def profile(network: Any, decode: Callable[[], pd.DataFrame], seconds: float) -> dict[str, float]:
    """Return each part's share of the time, and the shares of the peak. `seconds` is the time with no profiler."""
    with torch.profiler.profile() as profiler:
        answers = decode()
    by_operator = {event.key: event.self_cpu_time_total / 1e6 for event in profiler.key_averages()}
    by_part = {part: sum(by_operator.get(name, 0) for name in names) for part, names in PARTS.items()}
    row = {part: part_seconds / sum(by_operator.values()) for part, part_seconds in by_part.items()}

    peak = peak_flops(network.dtype)
    seconds_at_peak = operations(network, answers.attrs["tokens"]) / peak
    row["peak GFLOPS"] = peak / 1e9
    row["products of peak"] = seconds_at_peak / by_part["products"]
    row["all of peak"] = seconds_at_peak / seconds
    return row


def seconds_on_card(decode: Callable[[], pd.DataFrame]) -> float:
    """Return the time for which a GPU runs kernels. For the rest, it waits for Python."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        decode()
    return sum(event.self_device_time_total for event in profiler.key_averages()) / 1e6
