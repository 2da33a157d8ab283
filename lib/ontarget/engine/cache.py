"""A KV cache that is written in place, and in which a row is copied only when it forks or fills a hole."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer


class SlotLayer(DynamicLayer):
    """One layer's keys and values, as views into larger buffers [rows, heads, columns, head size].

    All rows end at one column, `end`. What stands to the left of a row's own tokens is stale, and must be masked.
    """

    keys: Tensor
    values: Tensor

    def __init__(self, keys: Tensor, values: Tensor) -> None:
        """An empty layer for tensors like these."""
        super().__init__()
        self.dtype, self.device, self.is_initialized = keys.dtype, keys.device, True
        self.buffers = [x.new_zeros(0, x.shape[1], 0, x.shape[3]) for x in (keys, values)]
        self.keys, self.values = self.buffers
        self.end = 0

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        rows, _, added, _ = keys.shape
        self.resize(rows, self.keys.shape[2], added)
        self.keys[:, :, -added:], self.values[:, :, -added:] = keys, values
        return self.keys, self.values

    def copy_rows(self, sources: Tensor, targets: Tensor, columns: int) -> None:
        """Copy the last `columns` of some rows onto others."""
        for held in (self.keys[:, :, -columns:], self.values[:, :, -columns:]):
            held.index_copy_(0, targets.to(held.device), held.index_select(0, sources.to(held.device)))

    def drop_last(self, rows: Tensor, columns: int) -> None:
        """Move some rows to the right, over their last `columns`."""
        for held in (self.keys, self.values):
            own = rows.to(held.device)
            held[own, :, columns:] = held[own, :, :-columns]

    def resize(self, rows: int, columns: int, added: int = 0) -> None:
        """Show the first `rows` and the last `columns`, and then `added` new columns."""
        room, _, width, _ = self.buffers[0].shape
        if rows > room or columns > self.end or self.end + added > width:
            room, width = capacity(rows, columns + added)
            self.buffers = [x.new_zeros(room, x.shape[1], width, x.shape[3]) for x in self.buffers]
            for buffer, held in zip(self.buffers, (self.keys, self.values)):
                kept = held[:rows, :, -columns:]
                buffer[: len(kept), :, columns - kept.shape[2] : columns] = kept
            self.end = columns
        start, self.end = self.end - columns, self.end + added
        self.keys, self.values = (buffer[:rows, :, start : self.end] for buffer in self.buffers)


def capacity(rows: int, columns: int) -> tuple[int, int]:
    """The size of a buffer that has room to grow."""
    return rows + rows // 4, columns + max(32, columns // 8)


def assign_slots(parents: Sequence[int]) -> list[int]:
    """A slot in `range(len(parents))` for each child. The first child of a parent inherits its slot where it can."""
    free = set(range(len(parents)))
    inherited: list[int | None] = []
    for parent in parents:
        inherited.append(parent if parent in free else None)
        free.discard(parent)
    spare = iter(sorted(free))
    return [next(spare) if slot is None else slot for slot in inherited]


def indices(values: Sequence[int], device: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.long).to(device, non_blocking=torch.device(device).type == "cuda")
