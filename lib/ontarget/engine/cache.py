"""The KV cache: how a lane's slots are stored, and how new contexts reuse the prefixes that it holds."""

from bisect import bisect, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache, DynamicLayer

from ontarget.methods.protocol import Stream
from ontarget.models.tokenising import Tokens

_SPARE_COLUMNS = 32


def to_device(values: Sequence, device: Any, dtype: torch.dtype = torch.long) -> Tensor:
    """Return the numbers as a tensor on a device, without waiting for the work that a GPU has queued."""
    return torch.tensor(values, dtype=dtype).to(device, non_blocking=torch.device(device).type == "cuda")


def shared_length(first: Tokens, second: Tokens) -> int:
    """Return the length of the common prefix."""
    if first == second:
        return len(first)
    for place, (one, other) in enumerate(zip(first, second)):
        if one != other:
            return place
    return min(len(first), len(second))


class Cache(DynamicCache):
    """A cache that can spare transformers its search for padding.

    At each step transformers reads the attention mask on the host, to see whether it can do without it. That makes the
    host wait for the GPU. It skips this for a cache that is "compileable", so a lane sets the flag while it is padded.
    """

    is_compileable = False


class SlotLayer(DynamicLayer):
    """One layer's keys and values, as views into larger buffers [slots, heads, columns, head size].

    It is written in place, and a slot is copied only when it forks or fills a hole. All slots end at one column, `end`.
    What stands to the left of a slot's own tokens is stale, and must be masked.
    """

    keys: Tensor
    values: Tensor

    def __init__(self, keys: Tensor, values: Tensor) -> None:
        """Make an empty layer for tensors with the heads, dtype and device of these."""
        super().__init__()
        self.dtype = keys.dtype
        self.device = keys.device
        self.is_initialized = True
        self.buffers = [_new_buffer(keys, 0, 0), _new_buffer(values, 0, 0)]
        self.keys, self.values = self.buffers
        self.end = 0

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        """Append the new tokens' keys and values, and return all of them. The network calls this."""
        slots, _, added, _ = keys.shape
        self.resize(slots, self.keys.shape[2], added)
        self.keys[:, :, -added:] = keys
        self.values[:, :, -added:] = values
        return self.keys, self.values

    def write(self, first_slot: int, keys: Tensor, values: Tensor) -> None:
        """Store whole contexts in the slots from `first_slot` on."""
        slots, _, columns, _ = keys.shape
        self.keys[first_slot : first_slot + slots, :, -columns:] = keys
        self.values[first_slot : first_slot + slots, :, -columns:] = values

    def copy_slots(self, sources: Tensor, targets: Tensor, columns: int) -> None:
        """Copy the last `columns` of some slots onto others."""
        sources = sources.to(self.device)
        targets = targets.to(self.device)
        for states in (self.keys[:, :, -columns:], self.values[:, :, -columns:]):
            states.index_copy_(0, targets, states.index_select(0, sources))

    def drop_last(self, slots: Tensor, columns: int) -> None:
        """Forget the last `columns` of some slots, by moving the rest to the right."""
        slots = slots.to(self.device)
        for states in (self.keys, self.values):
            states[slots, :, columns:] = states[slots, :, :-columns]

    def resize(self, slots: int, columns: int, added: int = 0) -> None:
        """Make the views show the first `slots` and the last `columns`, and then `added` new columns."""
        most_slots, _, most_columns, _ = self.buffers[0].shape
        if slots > most_slots or columns > self.end or self.end + added > most_columns:
            self._make_room(slots, columns, added)
        start = self.end - columns
        self.end += added
        self.keys = self.buffers[0][:slots, :, start : self.end]
        self.values = self.buffers[1][:slots, :, start : self.end]

    def _make_room(self, slots: int, columns: int, added: int) -> None:
        """Move what is kept to the left end: of these buffers if they are large enough, since new memory is slow."""
        most_slots, _, most_columns, _ = self.buffers[0].shape
        fits = slots <= most_slots and columns + added + _SPARE_COLUMNS // 2 <= most_columns
        for number, states in enumerate((self.keys, self.values)):
            kept = states[:slots, :, -columns:]
            if fits:
                kept = kept.clone()  # the old place and the new may overlap
            else:
                self.buffers[number] = _new_buffer(states, *capacity(slots, columns + added))
            self.buffers[number][: len(kept), :, columns - kept.shape[2] : columns] = kept
        self.end = columns


def _new_buffer(like: Tensor, slots: int, columns: int) -> Tensor:
    _, heads, _, head_size = like.shape
    return like.new_zeros(slots, heads, columns, head_size)


def capacity(slots: int, columns: int) -> tuple[int, int]:
    """Return the slots and columns of a buffer that holds this much and has room to grow."""
    return slots + slots // 4, columns + max(_SPARE_COLUMNS, columns // 8)


def assign_slots(parents: Sequence[int]) -> list[int]:
    """Return a slot in `range(len(parents))` for each child. A parent's first child keeps its slot, if that remains."""
    count = len(parents)
    holes = iter(sorted(set(range(count)) - set(parents)))
    inherited = set()
    slots = []
    for parent in parents:
        if parent < count and parent not in inherited:
            inherited.add(parent)
            slots.append(parent)
        else:
            slots.append(next(holes))
    return slots


@dataclass
class Pack:
    """New contexts as a prefix tree, so that their first pass has no padding and repeats no prefix.

    Each token is a node. The nodes to compute are numbered from 0. Those that are borrowed from the cache come before
    them, and are numbered back from -1.
    """

    borrowed: list[tuple[int, int]] = field(default_factory=list)  # the slot and position of each borrowed node
    tokens: list[int] = field(default_factory=list)  # of the nodes to compute
    positions: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)  # for each new slot, its nodes from the root

    def borrow(self, slot: int, length: int) -> list[int]:
        """Take the first tokens of a slot in the cache, and return their nodes."""
        self.borrowed = [(slot, position) for position in range(length)] + self.borrowed
        first = -len(self.borrowed)
        return list(range(first, first + length))

    def add(self, slot: int, tokens: Tokens, prefix_nodes: list[int]) -> None:
        """Add a context whose first tokens are in the tree already."""
        first = len(self.tokens)
        self.tokens += tokens[len(prefix_nodes) :]
        self.positions += range(len(prefix_nodes), len(tokens))
        self.paths[slot] = prefix_nodes + list(range(first, len(self.tokens)))

    def attention_mask(self, dtype: torch.dtype) -> Tensor:
        """Return the additive mask [1, 1, new nodes, all nodes], in which a node sees its ancestors and itself."""
        past = len(self.borrowed)
        is_visible = torch.zeros(len(self.tokens), past + len(self.tokens), dtype=torch.bool)
        first = 0
        for path in self.paths.values():  # each context adds a run of nodes, which ends its path
            is_visible[first : path[-1] + 1, torch.tensor(path) + past] = True
            first = path[-1] + 1
        mask = torch.zeros((), dtype=dtype).where(is_visible.tril(past), torch.finfo(dtype).min)
        return mask[None, None]

    def ends(self) -> Tensor:
        """Return a bool [1, new nodes] that is true at the last node of each context."""
        is_end = torch.zeros(1, len(self.tokens), dtype=torch.bool)
        is_end[0, [path[-1] for path in self.paths.values()]] = True
        return is_end


def prefix_order(stream: Stream) -> tuple:
    """Return a sort key that puts a stream next to those with which it shares the longest prefix."""
    return [(shift.layer, shift.key) for shift in stream.shifts], stream.tokens


def packs(streams: Sequence[Stream], first_new: int, size: int) -> Iterator[Pack]:
    """Yield packs of about `size` new nodes for the slots from `first_new` on, which are sorted by `prefix_order`.

    A pack may borrow from the packs before it, so store each in the cache before you take the next.
    """

    def slot_order(slot: int) -> tuple:
        return prefix_order(streams[slot])

    cached_slots = sorted(range(first_new), key=slot_order)

    def best_lender(stream: Stream) -> tuple[int, int]:
        """Return the longest prefix of the stream that the cache holds, as its length and its slot."""
        place = bisect(cached_slots, prefix_order(stream), key=slot_order)
        neighbours = cached_slots[max(0, place - 1) : place + 1]
        return max(((_reusable(streams[slot], stream), slot) for slot in neighbours), default=(0, 0))

    pack = Pack()
    for slot in range(first_new, len(streams)):
        stream = streams[slot]
        in_cache, lender = best_lender(stream)
        in_pack = 0
        if pack.tokens:
            previous = streams[slot - 1]
            in_pack = _reusable(previous, stream)
            is_full = len(pack.tokens) >= size or (in_cache > in_pack and len(pack.borrowed) >= size)
            if is_full or previous.shifts != stream.shifts:  # a pack is one row, so it is steered as a whole
                yield pack
                for stored in pack.paths:
                    insort(cached_slots, stored, key=slot_order)
                pack = Pack()
                in_pack = 0
                in_cache, lender = best_lender(stream)
        if in_cache > in_pack:
            pack.add(slot, stream.tokens, pack.borrow(lender, in_cache))
        elif in_pack:
            pack.add(slot, stream.tokens, pack.paths[slot - 1][:in_pack])
        else:
            pack.add(slot, stream.tokens, [])
    yield pack


def _reusable(computed: Stream, stream: Stream) -> int:
    """Return how many tokens a stream can take from another. Its last is always computed again, for its logits."""
    if computed.shifts != stream.shifts:
        return 0
    return shared_length(computed.tokens, stream.tokens[:-1])
