"""From streams to next-token log-probabilities. A `Lane` keeps one network's slots, and a `Reader` runs the network.

A model may be spread over several devices. Its inputs go to the device of its first layer, and each layer of the cache
stays with its own layer of the network. So an index is moved to the tensor that it selects from.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from ontarget.engine.cache import Cache, Pack, SlotLayer, assign_slots, capacity, packs, prefix_order, to_device
from ontarget.methods.protocol import Shift, Stream
from ontarget.models import hooks
from ontarget.models.loading import Model

Feed = tuple[int, int, int]  # a parent slot, how many of its last tokens to forget, and the token to read next

_BYTES_PER_WORD = 12  # for each word of the vocabulary, a slot has a logit, a log-probability and a score


class Table:
    """Log-probabilities [slots, vocabulary], with statistics that the settings of a sweep share."""

    def __init__(self, logp: Tensor) -> None:
        self.logp = logp

    @cached_property
    def spread(self) -> Tensor:
        return self.logp.amax(-1) - self.logp.amin(-1)

    @cached_property
    def top_two(self) -> Any:
        return self.logp.topk(2)


class Reader:
    """One network's forward pass, whatever its architecture, and what that architecture allows."""

    def __init__(self, model: Model, main_model: Model, counts: Counter) -> None:
        """Log-probabilities get the device and the vocabulary of `main_model`. `counts` collects the work done."""
        self.model = model
        self.network = model.network
        self.counts = counts
        self.device = self.network.device
        self.output_device = main_model.network.device
        self.vocabulary = main_model.weights.config.get_text_config().vocab_size
        self.takes_positions = "position_ids" in hooks.arguments(self.network)
        self.cache_argument = hooks.cache_argument(self.network)
        # A hybrid has recurrent layers too. Their state has no columns, so no slot can join it later or go back in it.
        self.is_hybrid = hooks.is_hybrid(self.network)
        self._vectors: dict[Shift, Tensor] = {}

    def empty_cache(self) -> Cache:
        if self.is_hybrid:
            return Cache(config=self.network.config)
        return Cache()

    def takes_packs(self, longest: int) -> bool:
        """Return whether contexts of up to this length can be read as a prefix tree."""
        return longest <= hooks.longest_in_tree(self.network)

    def read(
        self,
        streams: Sequence[Stream],
        tokens: Tensor,
        mask: Tensor | None,
        positions: Tensor,
        cache: Cache,
        ends: Tensor | None = None,
    ) -> Tensor:
        """Return the log-probabilities [predictions, vocabulary] after each row, or at the `ends` of a pack."""
        edits = {layer: partial(_add_shifts, shifts) for layer, shifts in self.shifts(streams).items()}
        inputs = self._inputs(tokens, mask, positions, cache)
        with hooks.layer_outputs(self.network, edits):
            if ends is None:
                logits = self.network(**inputs, logits_to_keep=1).logits[:, -1]
            else:  # a tensor in `logits_to_keep` would be sent to the first device, and the head may be on another
                logits = hooks.logits_at(self.network, ends, **inputs)
        logp = logits.float().log_softmax(-1).to(self.output_device)
        self.counts.update(passes=1, computed=tokens.numel(), predictions=len(logp))
        if logp.shape[1] != self.vocabulary:  # two models may share a tokenizer and pad their heads differently
            logp = torch.nn.functional.pad(logp, (0, self.vocabulary - logp.shape[1]), value=-math.inf)
        return logp

    def shifts(self, streams: Sequence[Stream]) -> dict[int, Tensor]:
        """Return, for each steered layer, what to add to its output: [streams, 1, hidden]."""
        distinct = list(dict.fromkeys(stream.shifts for stream in streams))
        if not any(distinct):
            return {}
        sums: dict[int, Tensor] = {}  # [distinct, hidden]
        for row, shifts in enumerate(distinct):
            for shift in shifts:
                vector = self._vector(shift)
                if shift.layer not in sums:
                    sums[shift.layer] = vector.new_zeros(len(distinct), *vector.shape)
                sums[shift.layer][row] += vector
        row_of = {shifts: row for row, shifts in enumerate(distinct)}
        rows = to_device([row_of[stream.shifts] for stream in streams], self.device)
        return {layer: vectors[rows, None] for layer, vectors in sums.items()}

    def bytes_for(self, slots: int, columns: int) -> int:
        """Return about how much memory a lane of this size holds."""
        if "cache bytes" not in self.model.memo:
            self.model.memo["cache bytes"] = self._measure_cache()
        per_token, per_slot = self.model.memo["cache bytes"]
        buffer_slots, buffer_columns = capacity(slots, columns)
        return buffer_slots * (buffer_columns * per_token + per_slot) + slots * _BYTES_PER_WORD * self.vocabulary

    def _measure_cache(self) -> tuple[int, int]:
        """Return the cache's bytes for each token and for each slot. Configurations state these in too many ways."""
        cache = self.empty_cache()
        zero = to_device([[0]], self.device)
        self.network(**self._inputs(zero, torch.ones_like(zero), zero, cache), logits_to_keep=1)
        per_token = per_slot = 0
        for layer in cache.layers:
            for name, value in vars(layer).items():
                size = sum(leaf.nbytes for leaf in tree_leaves(value) if isinstance(leaf, Tensor))
                if name in ("keys", "values"):
                    per_token += size
                else:
                    per_slot += size
        return per_token, per_slot

    def _inputs(self, tokens: Tensor, mask: Tensor | None, positions: Tensor, cache: Cache) -> dict[str, Any]:
        inputs = {"input_ids": tokens, "attention_mask": mask, "use_cache": True, self.cache_argument: cache}
        if self.takes_positions:
            inputs["position_ids"] = positions
        return inputs

    def _vector(self, shift: Shift) -> Tensor:
        if shift not in self._vectors:
            self._vectors[shift] = shift.vector(self.model).to(self.device)
        return self._vectors[shift]


def _add_shifts(shifts: Tensor, states: Tensor) -> Tensor:
    return states + shifts.to(states)


class Lane:
    """All streams that one network reads, as one left-padded batch. `table` has each slot's next token."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.device = reader.device
        self.pack_size = 192 if self.device.type == "cpu" else 2048  # about as many tokens as a first pass reads
        self.clear()

    def clear(self) -> None:
        self.streams: list[Stream] = []  # what each slot begins with
        self.lengths: list[int] = []  # the tokens in each slot
        self.slots = 0  # that the cache shows
        self.columns = 0  # the width of the batch, padding included
        self.cache = self.reader.empty_cache()
        self.table = Table(torch.empty(0, self.reader.vocabulary, device=self.reader.output_device))

    def admit(self, streams: Sequence[Stream], expected_slots: float = 0) -> dict[Stream, int]:
        """Read each distinct stream into a new slot, and return the slots.

        The cache gets room for `expected_slots` at once, so that it need not be copied each time that a sweep forks.
        """
        first_new = len(self.streams)
        new_streams = sorted(set(streams), key=prefix_order)
        self.streams += new_streams
        self.lengths += [len(stream.tokens) for stream in new_streams]
        self._resize(max(len(self.lengths), math.ceil(expected_slots)), max(self.lengths))
        if self.reader.takes_packs(max(self.lengths[first_new:])):
            logps = self._read_packs(first_new)
        else:
            logps = self._read_padded(first_new)
        self.table = Table(torch.cat([self.table.logp, *logps]))
        self._resize(len(self.lengths), self.columns)
        return {stream: slot for slot, stream in enumerate(new_streams, first_new)}

    def advance(self, feeds: Sequence[Feed]) -> list[int]:
        """Make a slot for each of the distinct feeds, and return the slots. A slot with no feed is dropped."""
        if not feeds:
            self.clear()
            return []
        slots = assign_slots([parent for parent, _, _ in feeds])
        in_slot_order = [feed for _, feed in sorted(zip(slots, feeds))]
        parents, forgotten, tokens = zip(*in_slot_order)
        self._reorder(parents)
        if any(forgotten):
            self._rewind(forgotten)
        self._read_next(tokens)
        self.reader.counts.update(steps=1, rows=len(feeds))
        return slots

    def _read_next(self, tokens: Sequence[int]) -> None:
        """Append one token to each slot."""
        positions = to_device(self.lengths, self.device)[:, None]
        is_padded = min(self.lengths) < self.columns
        mask = None
        if is_padded:
            columns = torch.arange(self.columns + 1, device=self.device)
            mask = (columns >= self.columns - positions).long()
        self.cache.is_compileable = is_padded
        self.lengths = [length + 1 for length in self.lengths]
        self.columns += 1
        input_ids = to_device(tokens, self.device)[:, None]
        self.table = Table(self.reader.read(self.streams, input_ids, mask, positions, self.cache))

    def _reorder(self, parents: Sequence[int]) -> None:
        """Make slot `i` a copy of slot `parents[i]`, and drop the others."""
        moved = [slot for slot, parent in enumerate(parents) if slot != parent]
        if not moved and len(parents) == len(self.lengths):
            return
        lengths = [self.lengths[parent] for parent in parents]
        if self.reader.is_hybrid:
            self.cache.reorder_cache(to_device(parents, self.device))
        else:
            if moved:
                self._resize(max(len(parents), len(self.lengths)), max(lengths))
                sources = to_device([parents[slot] for slot in moved], self.device)
                targets = to_device(moved, self.device)
                longest = max(lengths[slot] for slot in moved)
                for layer in self.cache.layers:
                    layer.copy_slots(sources, targets, longest)
            self._resize(len(parents), max(lengths))
        self.streams = [self.streams[parent] for parent in parents]
        self.lengths = lengths

    def _rewind(self, forgotten: Sequence[int]) -> None:
        """Forget this many of each slot's last tokens. A hybrid cannot."""
        for count in set(forgotten) - {0}:
            slots = [slot for slot in range(len(forgotten)) if forgotten[slot] == count]
            slots_on_device = to_device(slots, self.device)
            for layer in self.cache.layers:
                layer.drop_last(slots_on_device, count)
            for slot in slots:
                self.lengths[slot] -= count
                stream = self.streams[slot]  # it must not offer a later pack what it has forgotten
                self.streams[slot] = replace(stream, tokens=stream.tokens[: self.lengths[slot]])
        self._resize(len(self.lengths), max(1, *self.lengths))

    def _resize(self, slots: int, columns: int) -> None:
        self.slots = slots
        self.columns = columns
        if not self.reader.is_hybrid:
            for layer in self.cache.layers:
                layer.resize(slots, columns)

    def _read_packs(self, first_new: int) -> Iterator[Tensor]:
        """Fill the new slots, a pack at a time, and yield their log-probabilities."""
        for pack in packs(self.streams, first_new, self.pack_size):
            first_slot = min(pack.paths)
            scratch = self._borrowed_cache(pack)
            tokens = to_device([pack.tokens], self.device)
            positions = to_device([pack.positions], self.device)
            mask = pack.attention_mask(self.reader.network.dtype).to(self.device)
            yield self.reader.read([self.streams[first_slot]], tokens, mask, positions, scratch, pack.ends())

            paths = hooks.padded(list(pack.paths.values()), left=True) + len(pack.borrowed)
            paths = paths.to(self.device)
            for number, layer in enumerate(scratch.layers):
                nodes = paths.to(layer.keys.device)  # indexing by these gives [heads, slots, columns, head size]
                keys = layer.keys[0][:, nodes].transpose(0, 1)
                values = layer.values[0][:, nodes].transpose(0, 1)
                self._store(number, first_slot, keys, values)

    def _borrowed_cache(self, pack: Pack) -> Cache:
        """Return a cache of one row, which holds the nodes that the pack borrows."""
        scratch = self.reader.empty_cache()
        if not pack.borrowed:
            return scratch
        # An index on the CPU works for a layer on any device. The columns count back from the slots' common end.
        slots = torch.tensor([slot for slot, _ in pack.borrowed])
        columns = torch.tensor([position - self.lengths[slot] for slot, position in pack.borrowed])
        for number, layer in enumerate(self.cache.layers):  # indexing gives [nodes, heads, head size]
            keys = layer.keys[slots, :, columns].transpose(0, 1)
            values = layer.values[slots, :, columns].transpose(0, 1)
            scratch.update(keys[None], values[None], number)
        return scratch

    def _read_padded(self, first_new: int) -> Iterator[Tensor]:
        """Fill the new slots in left-padded batches, and yield their log-probabilities."""
        if self.reader.is_hybrid:  # its lane is empty, and takes the cache of one batch as it is
            batch_size = len(self.streams)
        else:
            batch_size = max(1, 4 * self.pack_size // max(self.lengths[first_new:]))
        for first_slot in range(first_new, len(self.streams), batch_size):
            streams = self.streams[first_slot : first_slot + batch_size]
            inputs = hooks.padded_inputs([stream.tokens for stream in streams], self.device, left=True)
            mask = inputs["attention_mask"]
            positions = (mask.cumsum(-1) - 1).clamp(min=0)
            scratch = self.reader.empty_cache()
            yield self.reader.read(streams, inputs["input_ids"], mask, positions, scratch)

            if self.reader.is_hybrid:
                self.cache = scratch
            else:
                for number, layer in enumerate(scratch.layers):
                    self._store(number, first_slot, layer.keys, layer.values)

    def _store(self, layer: int, first_slot: int, keys: Tensor, values: Tensor) -> None:
        if layer == len(self.cache.layers):
            self.cache.layers.append(SlotLayer(keys, values))
            self.cache.layers[layer].resize(self.slots, self.columns)
        self.cache.layers[layer].write(first_slot, keys, values)
