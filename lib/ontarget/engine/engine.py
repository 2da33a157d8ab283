"""The searches under way, decoded together: each distinct (stream, prefix) goes through the model once."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import torch
from torch import Tensor

from ontarget.engine import cpu
from ontarget.engine.cache import indices
from ontarget.engine.jobs import Job
from ontarget.engine.lane import Feed, Lane, Table
from ontarget.engine.reader import Reader
from ontarget.engine.search import Hypothesis, Search, propose, propose_with_rivals
from ontarget.errors import InputError
from ontarget.methods.base import Method
from ontarget.methods.protocol import MAIN, Step, Stream
from ontarget.models.loading import Model


class Engine:
    """A step is `choose` and then `advance`. Searches may be admitted before `choose`, and withdrawn after it."""

    def __init__(self, model: Model, jobs: Iterable[Job], counts: Counter) -> None:
        """Ready for any of these jobs. `counts` collects the tokens and passes computed."""
        self.device = model.network.device
        models = {False: model, True: model.base or model}
        bases = sorted({stream.base for job in jobs for stream in job.streams.values()})
        self.lanes = {base: Lane(Reader(models[base], model, counts)) for base in bases}
        self.width = model.weights.config.get_text_config().vocab_size
        # Score in chunks: a CPU wants them in its cache, a GPU wants few kernels.
        self.chunk = max(1, (2**20 if self.device.type == "cpu" else 2**26) // self.width)
        self.masks: dict[int, dict] = defaultdict(dict)  # each setting's own
        self.clear()

    def clear(self) -> None:
        """Let go of every search, and of all memory."""
        self.searches: list[Search] = []
        self.once = Table(torch.empty(0, self.width, device=self.device))  # of the streams that are read only once
        self.once_rows: dict[Stream, int] = {}
        for lane in self.lanes.values():
            lane.clear()

    @property
    def networks(self) -> list[torch.nn.Module]:
        return [lane.reader.network for lane in self.lanes.values()]

    @property
    def can_admit(self) -> bool:
        return not self.searches or not self.is_hybrid

    @property
    def is_hybrid(self) -> bool:
        return any(lane.reader.is_hybrid for lane in self.lanes.values())

    def admit(self, searches: Sequence[Search]) -> None:
        """Take up searches where they stand: the tokens that a hypothesis has are read with its prompt."""
        self.searches += searches
        contexts = {h: h.contexts() for search in searches for h in search.live}
        slots: dict[Stream, int] = {}
        for base, lane in self.lanes.items():
            if wanted := [context for own in contexts.values() for context in own if context.base == base]:
                slots |= lane.admit(wanted)
        for hypothesis, own in contexts.items():
            hypothesis.slots, hypothesis.read = tuple(slots[context] for context in own), hypothesis.tokens
        self._keep_once(slots)

    def withdraw(self, searches: Iterable[Search]) -> None:
        """Their slots are freed by `advance`. They lose nothing, and can be admitted again."""
        gone = set(searches)
        self.searches = [search for search in self.searches if search not in gone]

    def choose(self) -> list[Search]:
        """Extend every search by a token, and drop and return those that are over.

        A search that has gone back may want a text that no slot holds. It waits while that is read, a token a step.
        """
        ready = [search for search in self.searches if all(h.read == h.tokens for h in search.live)]
        self._propose(ready)
        for search in ready:
            search.extend()
        finished = [search for search in self.searches if not search.live]
        self.searches = [search for search in self.searches if search.live]
        return finished

    def children(self) -> dict[bool, list[Feed]]:
        """For each lane, the distinct feeds that `advance` has to make."""
        feeds: dict[bool, dict[Feed, None]] = {base: {} for base in self.lanes}
        for search in self.searches:
            for h in search.live:
                kept = h.reusable()
                for stream, slot in zip(h.job.streams.values(), h.slots):
                    if not stream.once:
                        feeds[stream.base][_feed(h, kept, stream, slot)] = None
        return {base: list(own) for base, own in feeds.items()}

    def advance(self, children: dict[bool, list[Feed]]) -> None:
        slots = {base: dict(zip(feeds, self.lanes[base].advance(feeds))) for base, feeds in children.items()}
        for search in self.searches:
            for h in search.live:
                kept, streams = h.reusable(), zip(h.job.streams.values(), h.slots)
                h.slots = tuple(slot if s.once else slots[s.base][_feed(h, kept, s, slot)] for s, slot in streams)
                h.read = h.tokens[: kept + 1]

    def step(self, hypotheses: Sequence[Hypothesis], main: Table | None = None) -> Step:
        """What a method sees of some hypotheses, which must have the same setting and kinds of stream.

        `main` has a row for each, where their main stream is read elsewhere.
        """
        job = hypotheses[0].job
        slots = indices([slot for h in hypotheses for slot in h.slots], self.device)
        slots = slots.view(len(hypotheses), len(job.streams))
        sources = {
            name: (self.once if stream.once else self.lanes[stream.base].table, slots[:, i])
            for i, (name, stream) in enumerate(job.streams.items())
        }
        if main:
            sources[MAIN] = main, torch.arange(len(hypotheses), device=self.device)
        return Step([h.t for h in hypotheses], [h.job.row for h in hypotheses], sources, self.masks[job.setting])

    def _keep_once(self, admitted: dict[Stream, int]) -> None:
        """A stream that is read only once outlives its slot, as a row of `once`, while a search needs it."""
        needed = dict.fromkeys(s for search in self.searches for s in search.job.streams.values() if s.once)
        if not needed:
            return
        rows = [
            self.once.logp[self.once_rows[stream]]
            if stream in self.once_rows
            else self.lanes[stream.base].table.logp[admitted[replace(stream, once=False)]]
            for stream in needed
        ]
        self.once, self.once_rows = Table(torch.stack(rows)), {stream: row for row, stream in enumerate(needed)}
        for search in self.searches:
            for h in search.live:
                h.slots = tuple(self.once_rows[s] if s.once else n for s, n in zip(h.job.streams.values(), h.slots))

    def _propose(self, searches: Sequence[Search]) -> None:
        """Give every hypothesis its candidates, with one transfer to the host."""
        groups: dict[tuple, list[Hypothesis]] = defaultdict(list)
        for search in searches:
            for h in search.live:
                groups[search.options, search.rivals, h.job.kind, h.t if h.job.method.reads_t else None].append(h)
        scored, proposals = [], []
        for (options, rivals, *_), group in groups.items():
            method = group[0].job.method
            if self.device.type == "cpu" and options.num_beams == 1 and not options.temperature and not rivals:
                for h, token in zip(group, cpu.clear_leads(method, self.step(group))):
                    h.candidates = None if token is None else [(0.0, token)]
                group = [h for h in group if h.candidates is None]
            rule = partial(propose_with_rivals, rivals=rivals) if rivals else propose
            for start in range(0, len(group), self.chunk):
                some = group[start : start + self.chunk]
                best, ids = rule(scores(method, self.step(some)), some, options)
                proposals.append(torch.cat([best.float(), ids.float()], dim=1).ravel())  # ids are exact below 2**24
                scored += [(h, ids.shape[1]) for h in some]
        numbers = iter(torch.cat(proposals).tolist() if proposals else [])
        for h, width in scored:
            values, tokens = list(islice(numbers, width)), list(islice(numbers, width))
            check_finite(h.job, values)
            h.candidates = list(zip(values, map(int, tokens)))


def check_finite(job: Job, values: Iterable[float]) -> None:
    if not all(value < math.inf for value in values):
        raise InputError(
            f"{job.method.label} gave a NaN or infinite score on row {job.row['id']!r}. If the model overflowed, "
            "load it with dtype='float32'; in a method of your own, mask after subtracting."
        )


def _feed(h: Hypothesis, kept: int, stream: Stream, slot: int) -> Feed:
    return slot, len(h.read) - kept, h.tokens[kept] if h.tokens else stream.tokens[-1]


def scores(method: Method, step: Step) -> Tensor:
    term = method.term(step)
    return step.logp + term if isinstance(term, Tensor) or term else step.logp
