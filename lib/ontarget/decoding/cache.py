"""A KV cache that is written in place, and in which a row is copied only when it forks or fills a hole."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer

_SPARE_COLUMNS = 32


class SlotLayer(DynamicLayer):
    """One layer's keys and values, as views into larger buffers [rows, heads, columns, head size]."""

    keys: Tensor
    values: Tensor
    rows: int
    length: int

    def __init__(self, keys: Tensor, values: Tensor, rows: int, length: int) -> None:
        super().__init__()
        self.dtype, self.device, self.is_initialized = keys.dtype, keys.device, True
        self.buffers = [x.new_zeros(rows, x.shape[1], length + _SPARE_COLUMNS, x.shape[3]) for x in (keys, values)]
        self._show(rows, length)

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        start = self.length
        self._show(self.rows, start + keys.shape[2])
        self.keys[:, :, start:], self.values[:, :, start:] = keys, values
        return self.keys, self.values

    def move(self, sources: Tensor, targets: Tensor, rows: int) -> None:
        """Copy some rows onto others, and keep the first `rows`."""
        self._show(max(rows, self.rows), self.length)
        if len(sources):
            for held in (self.keys, self.values):
                held.index_copy_(0, targets.to(held.device), held.index_select(0, sources.to(held.device)))
        self._show(rows, self.length)

    def _show(self, rows: int, length: int) -> None:
        room, _, columns, _ = self.buffers[0].shape
        if rows > room or length > columns:
            room, columns = rows + rows // 4, length + max(_SPARE_COLUMNS, length // 8)
            self.buffers = [x.new_empty(room, x.shape[1], columns, x.shape[3]) for x in self.buffers]
            for buffer, held in zip(self.buffers, (self.keys, self.values)):
                buffer[: self.rows, :, : self.length] = held
        self.rows, self.length = rows, length
        self.keys, self.values = (buffer[:rows, :, :length] for buffer in self.buffers)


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
