"""The processes that a launcher such as torchrun has started. Without one, nothing here imports torch."""

import atexit
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from ontarget.errors import InputError


def launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def _close_gloo_at_exit() -> None:
    """See that the process group about to be made is closed, and its threads stopped, before Python shuts down.

    A thread of Gloo's that frees its last tensor during shutdown aborts the process, and so fails a finished job.
    """
    # This module's default arguments hold the process group. Imported later, it would keep the threads alive.
    import torch.distributed.nn

    @atexit.register
    def close() -> None:
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()


class Team:
    """The processes that share a call. Every one of them must make that call."""

    def __init__(self, device: str | None = None, *, alone: bool = False) -> None:
        """`device` is that of the model, if there is one. With `alone`, this process works by itself."""
        self.rank = 0
        self.size = 1
        if alone or not launched():
            return
        import torch
        from accelerate import PartialState

        on_gpu = device.startswith("cuda") if device else torch.cuda.is_available()
        # NCCL is left open: closing it can wait for the other processes, and then one that failed would not end.
        if not on_gpu and not torch.distributed.is_initialized():
            _close_gloo_at_exit()
        # Shares of a sweep may end hours apart, far past the default time-out.
        state = PartialState(cpu=not on_gpu, backend="nccl" if on_gpu else "gloo", timeout=timedelta(days=7))
        self.rank = state.process_index
        self.size = state.num_processes

    def gather(self, value: Any) -> list[Any]:
        """Return each process's value, in the order of their ranks."""
        if self.size == 1:
            return [value]
        from accelerate.utils import gather_object

        return gather_object([value])

    def from_first(self, work: Callable[[], Any]) -> Any:
        """Do `work` in the first process, and give every process its result or its `InputError`."""
        outcome = None
        if self.rank == 0:
            try:
                outcome = work()
            except InputError as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, InputError):
            raise outcome
        return outcome
