"""Lay a batch's contexts out as a prefix tree, so that the first pass has no padding and repeats no prefix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ontarget.methods.protocol import Stream


@dataclass
class Pack:
    """Neighbouring contexts as one sequence of tree nodes, after `past` nodes that the previous context computed."""

    past: int
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)  # context -> its nodes, from the root

    def visible(self) -> Tensor:
        """[new nodes, all nodes]: a node sees its ancestors and itself."""
        size = self.past + len(self.tokens)
        seen = torch.zeros(len(self.tokens), size, dtype=torch.bool)
        done = self.past
        for path in self.paths.values():  # each context adds a run of nodes, which ends its path
            seen[done - self.past : path[-1] + 1 - self.past, path] = True
            done = path[-1] + 1
        return seen.tril(self.past)


def order(stream: Stream) -> tuple:
    return [(shift.layer, shift.key) for shift in stream.shifts], stream.tokens


def packs(streams: Sequence[Stream], size: int) -> Iterator[Pack]:
    """`streams` are sorted by `order`, so each shares the most with the one before it."""
    pack: Pack | None = None
    for i, stream in enumerate(streams):
        alike = i > 0 and streams[i - 1].shifts == stream.shifts
        shared = _shared(streams[i - 1].tokens, stream.tokens[:-1]) if alike else 0
        if pack is None or not alike or len(pack.tokens) >= size:
            if pack:
                yield pack
            pack, path = Pack(shared), list(range(shared))
        first = pack.past + len(pack.tokens)
        pack.tokens += stream.tokens[shared:]
        pack.positions += range(shared, len(stream.tokens))
        pack.paths[i] = path = path[:shared] + list(range(first, pack.past + len(pack.tokens)))
    if pack:
        yield pack


def _shared(a: Sequence[int], b: Sequence[int]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b)) if x != y), min(len(a), len(b)))
