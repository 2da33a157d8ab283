"""From streams to next-token log-probabilities: the rows of one network's batch, as they join, fork and leave."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ontarget.engine import packing
from ontarget.engine.cache import SlotLayer, assign_slots, indices
from ontarget.engine.reader import Reader
from ontarget.methods.protocol import Stream
from ontarget.models import hooks

Feed = tuple[int, int, int]  # a parent slot, how many of its last tokens to forget, and the token to read next


class Table:
    """Log-probabilities [slots, vocabulary], with statistics that many settings share."""

    def __init__(self, logp: Tensor) -> None:
        self.logp = logp

    @cached_property
    def spread(self) -> Tensor:
        return self.logp.amax(-1) - self.logp.amin(-1)

    @cached_property
    def top_two(self) -> Any:
        return self.logp.topk(2)


class Lane:
    """All streams that one network reads, as one left-padded batch. A slot is a row of that batch."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.device = reader, reader.device
        self.pass_tokens = 192 if self.device.type == "cpu" else 2048  # about as many as a first pass reads at once
        self.clear()

    def clear(self) -> None:
        self.streams: list[Stream] = []  # what each slot begins with
        self.lengths: list[int] = []
        self.columns = 0
        self.cache = self.reader.empty_cache()
        self.table = Table(torch.empty(0, self.reader.width, device=self.reader.out_device))

    def admit(self, streams: Iterable[Stream]) -> dict[Stream, int]:
        """Read these contexts into new slots, and return those."""
        new, first = sorted(set(streams), key=packing.order), len(self.streams)
        self.streams += new
        self.lengths += [len(stream.tokens) for stream in new]
        self._resize(len(self.lengths), max(self.lengths))
        read = self._read_tree if self.reader.takes_tree(max(self.lengths[first:])) else self._read_padded
        self.table = Table(torch.cat([self.table.logp, *read(first)]))
        return {stream: slot for slot, stream in enumerate(new, first)}

    def advance(self, children: Sequence[Feed]) -> list[int]:
        """Make a slot for each distinct feed, and return those. Slots without a child are dropped."""
        if not children:
            self.clear()
            return []
        slots = assign_slots([parent for parent, _, _ in children])
        parents, dropped, tokens = zip(*(child for _, child in sorted(zip(slots, children))))
        self._reorder(parents)
        self.streams = [self.streams[parent] for parent in parents]
        self.lengths = [self.lengths[parent] for parent in parents]
        if any(dropped):
            self._rewind(dropped)
        self.lengths, self.columns = [length + 1 for length in self.lengths], self.columns + 1
        fed, lengths = indices(tokens, self.device)[:, None], indices(self.lengths, self.device)[:, None]
        mask = torch.arange(self.columns, device=self.device) >= self.columns - lengths
        self.table = Table(self.reader.read(fed, mask.long(), lengths - 1, self.cache, self.streams))
        self.reader.counts.update(steps=1, rows=len(parents))
        return slots

    def _rewind(self, dropped: Sequence[int]) -> None:
        """Forget each slot's last tokens. A hybrid's recurrent state cannot."""
        for count in set(dropped) - {0}:
            slots = [slot for slot, own in enumerate(dropped) if own == count]
            rows = indices(slots, self.device)
            for layer in self.cache.layers:
                layer.drop_last(rows, count)
            for slot in slots:
                self.lengths[slot] -= count
                self.streams[slot] = replace(self.streams[slot], tokens=self.streams[slot].tokens[: self.lengths[slot]])
        self._resize(len(self.lengths), max(1, *self.lengths))

    def _resize(self, slots: int, columns: int) -> None:
        self.columns = columns
        if not self.reader.is_hybrid:
            for layer in self.cache.layers:
                layer.resize(slots, columns)

    def _reorder(self, parents: Sequence[int]) -> None:
        moved = [slot for slot, parent in enumerate(parents) if slot != parent]
        if not moved and len(parents) == len(self.lengths):
            return
        if self.reader.is_hybrid:
            self.cache.reorder_cache(indices(parents, self.device))
            return
        columns = max(self.lengths[parent] for parent in parents)
        if moved:
            self._resize(max(len(parents), len(self.lengths)), columns)
            sources, targets = indices([parents[slot] for slot in moved], self.device), indices(moved, self.device)
            longest = max(self.lengths[parents[slot]] for slot in moved)
            for layer in self.cache.layers:
                layer.copy_rows(sources, targets, longest)
        self._resize(len(parents), columns)

    def _read_tree(self, first: int) -> Iterator[Tensor]:
        for pack in packing.packs(self.streams, first, self.pass_tokens):
            scratch, slot = self.reader.empty_cache(), min(pack.paths)
            if pack.borrowed:
                slots = indices([slot for slot, _ in pack.borrowed], "cpu")
                columns = indices([position - self.lengths[slot] for slot, position in pack.borrowed], "cpu")
                for i, (keys, values) in enumerate(_held(self.cache)):  # indexing gives [nodes, heads, head size]
                    scratch.update(*(x[slots, :, columns].transpose(0, 1)[None] for x in (keys, values)), i)
            dtype = self.reader.network.dtype
            mask = torch.zeros((), dtype=dtype).where(pack.visible(), torch.finfo(dtype).min)[None, None]
            tokens, positions = indices(pack.tokens, self.device)[None], indices(pack.positions, self.device)[None]
            ends = indices([path[-1] for path in pack.paths.values()], "cpu")
            yield self.reader.read(tokens, mask.to(self.device), positions, scratch, [self.streams[slot]], ends)
            nodes = hooks.padded(list(pack.paths.values()), left=True).to(self.device) + len(pack.borrowed)
            self._keep(slot, ([x[0][:, nodes.to(x.device)].transpose(0, 1) for x in kv] for kv in _held(scratch)))

    def _read_padded(self, first: int) -> Iterator[Tensor]:
        size = len(self.streams) if self.reader.is_hybrid else max(1, 4 * self.pass_tokens // max(self.lengths[first:]))
        for slot in range(first, len(self.streams), size):
            some, scratch = self.streams[slot : slot + size], self.reader.empty_cache()
            tokens, mask = hooks.padded_inputs([stream.tokens for stream in some], self.device, left=True).values()
            yield self.reader.read(tokens, mask, (mask.cumsum(-1) - 1).clamp(min=0), scratch, some)
            if self.reader.is_hybrid:
                self.cache = scratch
            else:
                self._keep(slot, _held(scratch))

    def _keep(self, first: int, layers: Iterable[Sequence[Tensor]]) -> None:
        """Store each layer's keys and values for the slots from `first` on, aligned at the right."""
        for i, (keys, values) in enumerate(layers):
            if i == len(self.cache.layers):
                self.cache.layers.append(SlotLayer(keys, values))
                self.cache.layers[i].resize(len(self.lengths), self.columns)
            place = (slice(first, first + len(keys)), slice(None), slice(-keys.shape[2], None))
            self.cache.layers[i].keys[place], self.cache.layers[i].values[place] = keys, values


def _held(cache: Any) -> Iterator[tuple[Tensor, Tensor]]:
    return ((layer.keys, layer.values) for layer in cache.layers)
