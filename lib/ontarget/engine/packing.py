"""Lay new contexts out as a prefix tree, so that their first pass has no padding and repeats no prefix."""

from bisect import bisect, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ontarget.engine.search import shared_length
from ontarget.methods.protocol import Stream


@dataclass
class Pack:
    """Neighbouring contexts as one sequence of tree nodes: first those that the cache has, then those to compute.

    The nodes to compute count from 0, and the borrowed ones back from -1.
    """

    borrowed: list[tuple[int, int]] = field(default_factory=list)  # (slot, position)
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)  # slot -> its nodes, from the root

    def borrow(self, slot: int, length: int) -> list[int]:
        self.borrowed[:0] = [(slot, position) for position in range(length)]
        return list(range(-len(self.borrowed), length - len(self.borrowed)))

    def add(self, slot: int, tokens: Sequence[int], start: list[int]) -> None:
        """A context whose first tokens are the nodes `start`."""
        first = len(self.tokens)
        self.tokens += tokens[len(start) :]
        self.positions += range(len(start), len(tokens))
        self.paths[slot] = start + list(range(first, len(self.tokens)))

    def visible(self) -> Tensor:
        """[new nodes, all nodes]: a node sees its ancestors and itself."""
        past, done = len(self.borrowed), 0
        seen = torch.zeros(len(self.tokens), past + len(self.tokens), dtype=torch.bool)
        for path in self.paths.values():  # each context adds a run of nodes, which ends its path
            seen[done : path[-1] + 1, torch.tensor(path) + past] = True
            done = path[-1] + 1
        return seen.tril(past)


def order(stream: Stream) -> tuple:
    return [(shift.layer, shift.key) for shift in stream.shifts], stream.tokens


def packs(streams: Sequence[Stream], first: int, size: int) -> Iterator[Pack]:
    """Packs of about `size` new nodes for the slots from `first` on. The cache must get each before the next is made.

    Those streams are sorted by `order`, so each shares the most with the one before it.
    """

    def key(slot: int) -> tuple:
        return order(streams[slot])

    def best_lender(stream: Stream) -> tuple[int, int]:
        place = bisect(held, order(stream), key=key)
        neighbours = held[max(0, place - 1) : place + 1]
        return max(((_shared(streams[slot], stream), slot) for slot in neighbours), default=(0, 0))

    held, pack = sorted(range(first), key=key), Pack()
    for slot, stream in enumerate(streams[first:], first):
        shared = _shared(streams[slot - 1], stream) if pack.tokens else 0
        lent, lender = best_lender(stream)
        is_full = len(pack.tokens) >= size or (lent > shared and len(pack.borrowed) >= size)
        if is_full or (pack.tokens and streams[slot - 1].shifts != stream.shifts):
            yield pack
            for done in pack.paths:
                insort(held, done, key=key)
            pack, shared, (lent, lender) = Pack(), 0, best_lender(stream)
        if lent > shared:
            pack.add(slot, stream.tokens, pack.borrow(lender, lent))
        else:
            pack.add(slot, stream.tokens, pack.paths[slot - 1][:shared] if shared else [])
    yield pack


def _shared(other: Stream, stream: Stream) -> int:
    """How many of a stream's tokens another has computed. Its last is always computed anew, for its logits."""
    return shared_length(other.tokens, stream.tokens[:-1]) if other.shifts == stream.shifts else 0
