"""Two GPUs, acted by the CPU: tensors carry a device, mixing devices is an error, and waits for a GPU are recorded."""

import sys
from pathlib import Path

import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ontarget.models.hooks import blocks

CPU, FIRST, SECOND = map(torch.device, ("cpu", "cuda:0", "cuda:1"))
READS = {"tolist", "item", "numpy", "nonzero", "__bool__", "__int__", "__float__", "__index__", "__contains__", "equal"}


def place(tensor):
    return vars(tensor).get("fake_device", CPU)


def tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class FakeGpus(TorchFunctionMode):
    """CUDA's rules: a CPU's scalars and indices go with any device, and only a copy may cross devices.

    `waits` names the caller of each operation that would block until a GPU is idle: a read, or a blocking upload.
    """

    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if getattr(function, "__self__", None) is Tensor.device:
            return place(args[0])
        if name in ("to", "cpu"):
            return self.move(args[0], [*args[1:], *kwargs.values()] if name == "to" else [CPU], kwargs)
        if name in ("__getitem__", "__setitem__"):
            device = self.check_index(*args[:2])
        elif name == "copy_":
            device = place(args[0])
        else:
            devices = {place(x) for x in tensors([args, kwargs]) if x.ndim or place(x) != CPU}
            if len(devices) > 1:
                raise RuntimeError(f"{name}: expected all tensors to be on the same device, not on {devices}")
            device = min(devices, default=CPU)
        if kwargs.get("device") is not None:
            device, kwargs["device"] = torch.device(kwargs["device"]), CPU
        if device != CPU and name in (*READS, "tensor"):
            self.wait()
        result = function(*args, **kwargs)
        for tensor in tensors(result):
            tensor.fake_device = device
        return result

    def move(self, tensor, targets, kwargs):
        device, dtype = place(tensor), tensor.dtype
        for target in targets:
            if isinstance(target, Tensor):
                device, dtype = place(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif isinstance(target, str | torch.device):
                device = torch.device(target)
        if device != place(tensor) and CPU in (device, place(tensor)) and not kwargs.get("non_blocking"):
            self.wait()
        moved = tensor.to(dtype, copy=device != place(tensor))
        moved.fake_device = device
        return moved

    def check_index(self, tensor, index):
        for part in index if isinstance(index, tuple) else [index]:
            if isinstance(part, Tensor) and place(part) not in (CPU, place(tensor)):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor")
            is_slow = isinstance(part, Tensor) and (place(part) == CPU or part.dtype == torch.bool)
            if place(tensor) != CPU and (is_slow or isinstance(part, list | range)):
                self.wait()
        return place(tensor)

    def wait(self):
        frame = sys._getframe()
        while frame.f_code.co_filename == __file__:
            frame = frame.f_back
        self.waits.append(f"{Path(frame.f_code.co_filename).name}:{frame.f_code.co_name}")


class Placed(AlignDevicesHook):
    """The hook with which `device_map` moves a module's inputs. The weights only get their label."""

    def init_hook(self, module):
        for tensor in (*module.parameters(), *module.buffers()):
            tensor.fake_device = self.execution_device
        return module


def spread(network, first=FIRST, second=SECOND):
    """Place a network as `device_map="auto"` does: its last layer, and all that follows it, on the second device."""
    skipped = list(network._skip_keys_device_placement)
    add_hook_to_module(network, Placed(first, io_same_device=True, skip_keys=skipped))
    layers, modules = blocks(network), []
    for child in network.get_decoder().children():
        modules += layers if child is layers else [child]
    device = first
    for module in [*modules, network.get_output_embeddings()]:
        if module is layers[-1]:
            device = second
        add_hook_to_module(module, Placed(device, skip_keys=skipped))
