"""One step of all the searches under way. Each distinct stream and prefix goes through the model once."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from ontarget.engine import cpu
from ontarget.engine.cache import to_device
from ontarget.engine.jobs import Job
from ontarget.engine.lane import Feed, Lane, Reader, Table
from ontarget.engine.search import Hypothesis, Search, propose
from ontarget.errors import InputError
from ontarget.methods.base import Method
from ontarget.methods.protocol import MAIN, Step, Stream
from ontarget.models.loading import Model


class Engine:
    """A step is `choose`, and then `advance(feeds())`. Searches are admitted before `choose`, and withdrawn after it.

    `lanes` is keyed by `Stream.base`: False for the model, and True for its base.
    """

    def __init__(self, model: Model, jobs: Iterable[Job], counts: Counter) -> None:
        """Make the lanes that these jobs need. `counts` collects the tokens and passes computed."""
        self.device = model.network.device
        self.vocabulary = model.weights.config.get_text_config().vocab_size
        # Hypotheses are scored in chunks: a CPU wants one to fit in its cache, and a GPU wants few kernels.
        scores_at_once = 2**20 if self.device.type == "cpu" else 2**26
        self.chunk_size = max(1, scores_at_once // self.vocabulary)
        self.masks: dict[int, dict] = defaultdict(dict)  # what `Step.mask` has made, for each setting

        needed: set[bool] = set()
        for job in jobs:
            needed.update(stream.base for stream in job.streams.values())
        models = {False: model, True: model.base or model}
        self.lanes = {base: Lane(Reader(models[base], model, counts)) for base in sorted(needed)}
        self.networks = [lane.reader.network for lane in self.lanes.values()]
        self.is_hybrid = any(lane.reader.is_hybrid for lane in self.lanes.values())
        self.clear()

    def clear(self) -> None:
        """Drop every search, and free the caches."""
        self.searches: list[Search] = []
        self.once_table = Table(torch.empty(0, self.vocabulary, device=self.device))  # of streams that are read once
        self.once_rows: dict[Stream, int] = {}
        for lane in self.lanes.values():
            lane.clear()

    @property
    def can_admit(self) -> bool:
        return not self.searches or not self.is_hybrid

    def admit(self, searches: Sequence[Search], expected_slots: Mapping[bool, float] | None = None) -> None:
        """Take up searches where they stand. The tokens that a hypothesis has already are read with its prompt."""
        self.searches += searches
        contexts = {hypothesis: hypothesis.contexts() for hypothesis in _hypotheses(searches)}
        by_lane = defaultdict(list)
        for streams in contexts.values():
            for stream in streams:
                by_lane[stream.base].append(stream)
        slots: dict[Stream, int] = {}
        for base, streams in by_lane.items():
            slots |= self.lanes[base].admit(streams, expected_slots[base] if expected_slots else 0)
        for hypothesis, streams in contexts.items():
            hypothesis.slots = tuple(slots[stream] for stream in streams)
            hypothesis.cached = hypothesis.tokens
        self._keep_once_streams(slots)

    def withdraw(self, searches: Iterable[Search]) -> None:
        """Take searches out, so that `advance` frees their slots. They keep their tokens, and can be admitted again."""
        withdrawn = set(searches)
        self.searches = [search for search in self.searches if search not in withdrawn]

    def choose(self) -> list[Search]:
        """Extend every search by a token. Drop those that are then finished, and return them.

        A search that has gone back may want a text that no slot holds. It waits while that is read, a token a step.
        """
        ready = []
        for search in self.searches:
            if all(hypothesis.cached == hypothesis.tokens for hypothesis in search.live):
                ready.append(search)
        self._find_candidates(ready)
        for search in ready:
            search.extend()
        finished = [search for search in self.searches if not search.live]
        self.searches = [search for search in self.searches if search.live]
        return finished

    def feeds(self) -> dict[bool, list[Feed]]:
        """Return the distinct feeds that the hypotheses need next, for each lane."""
        distinct: dict[bool, dict[Feed, None]] = {base: {} for base in self.lanes}
        for hypothesis in _hypotheses(self.searches):
            kept = hypothesis.reusable()
            for stream, slot in zip(hypothesis.job.streams.values(), hypothesis.slots):
                if not stream.once:
                    distinct[stream.base][_feed(hypothesis, kept, stream, slot)] = None
        return {base: list(feeds) for base, feeds in distinct.items()}

    def advance(self, feeds: dict[bool, list[Feed]]) -> None:
        """Run the networks on the feeds, and point each hypothesis at its new slots."""
        new_slots = {}
        for base, lane in self.lanes.items():
            new_slots[base] = dict(zip(feeds[base], lane.advance(feeds[base])))
        for hypothesis in _hypotheses(self.searches):
            kept = hypothesis.reusable()
            slots = []
            for stream, slot in zip(hypothesis.job.streams.values(), hypothesis.slots):
                if stream.once:
                    slots.append(slot)
                else:
                    slots.append(new_slots[stream.base][_feed(hypothesis, kept, stream, slot)])
            hypothesis.slots = tuple(slots)
            hypothesis.cached = hypothesis.tokens[: kept + 1]

    def step(self, hypotheses: Sequence[Hypothesis], main: Table | None = None) -> Step:
        """Return the `Step` that a method sees for some hypotheses, whose jobs must be of one kind.

        Where their main stream is read elsewhere, as under `ot.applied`, `main` has a row for each.
        """
        job = hypotheses[0].job
        slots = to_device([hypothesis.slots for hypothesis in hypotheses], self.device)
        sources = {}
        for column, (name, stream) in enumerate(job.streams.items()):
            table = self.once_table if stream.once else self.lanes[stream.base].table
            sources[name] = (table, slots[:, column])
        if main:
            sources[MAIN] = (main, torch.arange(len(hypotheses), device=self.device))
        steps = [hypothesis.t for hypothesis in hypotheses]
        rows = [hypothesis.job.row for hypothesis in hypotheses]
        return Step(steps, rows, sources, self.masks[job.setting])

    def _keep_once_streams(self, new_slots: dict[Stream, int]) -> None:
        """Move the streams that are read only once into `once_table`, where they stay while a search needs them."""
        logps: dict[Stream, Tensor] = {}
        for search in self.searches:
            for stream in search.job.streams.values():
                if not stream.once or stream in logps:
                    continue
                if stream in self.once_rows:
                    logps[stream] = self.once_table.logp[self.once_rows[stream]]
                else:
                    logps[stream] = self.lanes[stream.base].table.logp[new_slots[replace(stream, once=False)]]
        if not logps:
            return
        self.once_table = Table(torch.stack(list(logps.values())))
        self.once_rows = {stream: row for row, stream in enumerate(logps)}
        for hypothesis in _hypotheses(self.searches):
            slots = list(hypothesis.slots)
            for column, stream in enumerate(hypothesis.job.streams.values()):
                if stream.once:
                    slots[column] = self.once_rows[stream]
            hypothesis.slots = tuple(slots)

    def _find_candidates(self, searches: Sequence[Search]) -> None:
        """Give every hypothesis its candidates. This is the only place where a step waits for the device."""
        groups = defaultdict(list)  # of hypotheses that can be scored together
        for search in searches:
            kind = search.job.kind
            for hypothesis in search.live:
                t = hypothesis.t if search.job.method.reads_t else None
                groups[search.options, search.rivals, search.watcher, kind, t].append(hypothesis)

        proposals = []
        widths: dict[Hypothesis, int] = {}  # how many candidates each hypothesis has in `proposals`
        for (options, rivals, watcher, _, _), hypotheses in groups.items():
            method = hypotheses[0].job.method
            if self.device.type == "cpu" and options.is_greedy and not rivals and not watcher:
                hypotheses = self._take_clear_leads(method, hypotheses)
            for start in range(0, len(hypotheses), self.chunk_size):
                chunk = hypotheses[start : start + self.chunk_size]
                step = self.step(chunk)
                scores = scores_of(method, step)
                if watcher:
                    watcher(step, scores)
                values, tokens = propose(scores, chunk, options, rivals)
                proposals.append(torch.cat([values.float(), tokens.float()], dim=1).ravel())  # exact below 2**24
                widths |= dict.fromkeys(chunk, tokens.shape[1])
        if proposals:
            _hand_out(torch.cat(proposals).tolist(), widths)

    def _take_clear_leads(self, method: Method, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
        """Give a hypothesis the model's first choice where the method cannot change it. Return the others."""
        undecided = []
        for hypothesis, token in zip(hypotheses, cpu.clear_leads(method, self.step(hypotheses))):
            if token is None:
                undecided.append(hypothesis)
            else:
                hypothesis.candidates = [(0.0, token)]
        return undecided


def scores_of(method: Method, step: Step) -> Tensor:
    """Return `log p` plus the method's term: [hypotheses, vocabulary]."""
    term = method.term(step)
    if isinstance(term, Tensor) or term != 0:
        return step.logp + term
    return step.logp


def check_finite(job: Job, scores: Iterable[float]) -> None:
    """Refuse NaN and +inf. A score of -inf is a masked token."""
    if not all(score < math.inf for score in scores):
        raise InputError(
            f"{job.method.label} gave a NaN or infinite score on row {job.row['id']!r}. If the model overflowed, "
            "load it with dtype='float32'; in a method of your own, mask after subtracting."
        )


def _hypotheses(searches: Iterable[Search]) -> list[Hypothesis]:
    hypotheses = []
    for search in searches:
        hypotheses += search.live
    return hypotheses


def _feed(hypothesis: Hypothesis, kept: int, stream: Stream, slot: int) -> Feed:
    """Return the feed that keeps `kept` tokens of the answer in a slot, and reads the one after them."""
    forgotten = len(hypothesis.cached) - kept
    if hypothesis.tokens:
        return slot, forgotten, hypothesis.tokens[kept]
    return slot, forgotten, stream.tokens[-1]


def _hand_out(numbers: list[float], widths: dict[Hypothesis, int]) -> None:
    """Set the candidates from one flat list, which has each hypothesis's scores and then its tokens."""
    remaining = iter(numbers)
    for hypothesis, width in widths.items():
        scores = list(islice(remaining, width))
        tokens = list(map(int, islice(remaining, width)))
        check_finite(hypothesis.job, scores)
        hypothesis.candidates = list(zip(scores, tokens))
