"""A hash of a network as it is in memory, quick enough to take before every call."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ontarget.values import digest

# Code from these packages is known by its name. Any other code may depend on things that no hash can see.
_LIBRARIES = {
    *("accelerate", "bitsandbytes", "kernels", "ontarget", "peft", "torch", "transformers"),
    "transformers_modules",  # a model's own code
}
_PEFT_SWITCHES = ("_active_adapter", "_disable_adapters", "merged_adapters")
# Attributes and configuration keys with these endings say how a network is run or saved, not what it computes.
_BOOKKEEPING = (
    *("training", "checkpointing", "_cached", "use_cache", "return_dict", "output_attentions", "output_hidden_states"),
    *("_token_id", "name_or_path", "architectures", "dtype", "transformers_version"),
)
_GRID_WIDTH = 1021  # a prime, so that the grid's rows never line up with those of a weight matrix


@dataclass(frozen=True)
class Snapshot:
    digest: str  # of the modules, their settings and their tensors
    unhashable: list[Any]  # what the digest cannot cover: the user's own code, and "offloaded" for tensors on disk


def take_snapshot(network: Any) -> Snapshot:
    contents: list[Any] = [_without_bookkeeping(network.config.get_text_config().to_dict())]
    unhashable: list[Any] = [*nn.modules.module._global_forward_hooks.values()]
    unhashable += nn.modules.module._global_forward_pre_hooks.values()
    checksums: dict[Tensor, str] = {}  # tied weights are read once
    for module_name, module in network.named_modules(remove_duplicate=False):
        contents.append([module_name, type(module).__name__, _settings(module)])
        unhashable += _user_code(module)
        for tensor_name, tensor in _tensors(module):
            if tensor.is_meta:
                unhashable.append("offloaded")
                continue
            if tensor not in checksums:
                checksums[tensor] = _checksum(tensor)
            contents.append([tensor_name, checksums[tensor]])
    return Snapshot(digest(contents), unhashable)


def _checksum(tensor: Tensor) -> str:
    """Return a hash of a tensor's bits, which is the same on every device.

    The bits are laid out as a grid of 64-bit integers. Only the sums of its rows and columns leave the device: together
    they change when a value changes or moves.
    """
    if hasattr(tensor, "__tensor_flatten__"):  # a wrapper around plain tensors, such as torchao's
        names, _ = tensor.__tensor_flatten__()
        return digest([_checksum(getattr(tensor, name)) for name in names])
    data = tensor.detach().contiguous().as_strided([tensor.numel()], [1]).view(torch.uint8)
    if type(tensor).__name__ == "Params4bit" and tensor.is_cpu:
        # bitsandbytes reorders the 4-bit values when a layer first runs on a CPU, so they are only counted.
        pairs = data.bincount(minlength=256).view(16, 16)
        return digest(pairs.sum(0) + pairs.sum(1))
    if data.storage_offset() % 8:
        data = data.clone()
    end = len(data) - len(data) % (8 * _GRID_WIDTH)
    parts = [data[end:]]
    if end:
        grid = data[:end].view(torch.int64).view(-1, _GRID_WIDTH)
        parts += [grid.sum(0).view(torch.uint8), grid.sum(1).view(torch.uint8)]
    checksum = hashlib.sha256(torch.cat(parts).cpu().numpy().tobytes())
    return f"{tensor.dtype} {tuple(tensor.shape)} {checksum.hexdigest()}"


def _tensors(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Yield a module's own parameters and buffers, except the buffers that it rewrites as it runs."""
    yield from module.named_parameters(recurse=False)
    for name, buffer in module.named_buffers(recurse=False):
        is_rewritten = _has_dynamic_rope(module) and "original" not in name
        if not is_rewritten and not name.endswith(_BOOKKEEPING):
            yield name, buffer


def _has_dynamic_rope(module: nn.Module) -> bool:
    rope_type = str(vars(module).get("rope_type"))
    return "dynamic" in rope_type or "longrope" in rope_type


def _settings(module: nn.Module) -> dict[str, Any]:
    """Return the plain attributes that steer a module, such as a LoRA's scale and whether it is switched on."""
    if _has_dynamic_rope(module) or type(module).__module__.startswith("bitsandbytes"):
        return {}  # these keep notes of their last run
    settings = {}
    for name, value in vars(module).items():
        if name in _PEFT_SWITCHES or (not name.startswith("_") and _is_numeric(value)):
            settings[name] = value
    return _without_bookkeeping(settings)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, dict):  # peft keeps a value for each adapter
        return bool(value) and all(map(_is_numeric, value.values()))
    return isinstance(value, int | float)


def _without_bookkeeping(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if not name.endswith(_BOOKKEEPING)}


def _user_code(module: nn.Module) -> list[Any]:
    """Return the hooks of a module, and its `forward`, where they come from no library that we know."""
    functions = []
    candidates: list[Any] = [module.forward, *module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    for function in candidates:
        while isinstance(function, partial):
            function = function.func
        if getattr(function, "__self__", None) is module:
            function = function.__func__
        is_borrowed = isinstance(getattr(function, "__self__", None), nn.Module)  # another module's method
        defined_in = getattr(function, "__globals__", {}).get("__name__", type(function).__module__)
        if is_borrowed or defined_in.partition(".")[0] not in _LIBRARIES:
            functions.append(function)
    return functions
