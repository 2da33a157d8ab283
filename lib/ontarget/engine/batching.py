"""Continuous batching: which prompts are under way, by the memory that they use now."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import psutil
import torch

from ontarget.engine.cpu import quick_products
from ontarget.engine.engine import Engine
from ontarget.engine.jobs import Job, Options
from ontarget.engine.search import Search
from ontarget.errors import InputError
from ontarget.guard.wrapper import Wrapper
from ontarget.methods.protocol import MAIN
from ontarget.models.devices import free_memory, is_out_of_memory
from ontarget.models.hooks import evaluating
from ontarget.models.loading import Model

_CPU_BUDGET = 4 * 2**30
_BUSY_SLOTS = {"cpu": 192, "accelerator": 2048}  # more than these make a step no more efficient
_VACANCY = 1 / 8  # an admission costs a forward pass, so it waits until this share of the batch is free
_HEADROOM = 0.8  # admit up to this share of the budget, since answers grow
_AFTER_FAILURE = 0.7  # the next budget, as a share of what did not fit


def by_prompt(jobs: Iterable[Job]) -> list[list[Job]]:
    """Each prompt's jobs, the longest prompt first, so that one that cannot fit fails early."""
    groups = defaultdict(list)
    for job in jobs:
        groups[job.prompt].append(job)
    return sorted(groups.values(), key=lambda group: -len(group[0].streams[MAIN].tokens))


def decode(
    model: Model, prompts: Sequence[list[Job]], options: Options, batch_size: int | str, counts: Counter
) -> Generator[tuple[list[Search], list[Search]], None, None]:
    """Run all jobs. After each step, yield the searches that it finished and those still under way.

    `counts` collects the tokens and passes computed. Close the generator to end early.
    """
    if not prompts:
        return
    engine = Engine(model, [job for jobs in prompts for job in jobs], counts)
    groups = [Group([start(job, options) for job in jobs]) for jobs in prompts]
    with evaluating(*engine.networks), quick_products(engine.networks), ExitStack() as stack:
        stack.callback(engine.clear)  # a notebook keeps the last traceback, which must not keep the cache
        scheduler = Scheduler(engine, groups, None if batch_size == "auto" else int(batch_size))
        while scheduler.waiting or engine.searches:
            yield scheduler.step(), engine.searches


def start(job: Job, options: Options) -> Search:
    return job.method.search(job, options) if isinstance(job.method, Wrapper) else Search(job, options)


@dataclass(frozen=True)
class Size:
    """The slots of one lane, and the tokens of its longest."""

    slots: float = 0
    columns: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.slots + other.slots, max(self.columns, other.columns))


class Group:
    """Searches of one prompt. They come and go together, since they share their work."""

    def __init__(self, searches: list[Search]) -> None:
        self.searches = searches
        self.arriving: dict[bool, Size] = defaultdict(Size)  # what their admission adds to each lane
        for context in {context for search in searches for h in search.live for context in h.contexts()}:
            self.arriving[context.base] += Size(1, len(context.tokens))
        self._shared: dict[bool, float] = defaultdict(float)
        beams = min((search.options.num_beams for search in searches), default=1)
        for stream, settings in Counter(s for search in searches for s in search.job.streams.values()).items():
            if not stream.once:  # most settings agree, and so share a slot
                self._shared[stream.base] += math.sqrt(settings) * beams

    def likely(self, base: bool) -> float:
        """The slots that they will soon have in a lane: a sweep forks after it is admitted."""
        live = self.live
        spare = sum(x.spare for x in live if x.spare for s in x.job.streams.values() if s.base == base and not s.once)
        return self._shared[base] * len(live) / len(self.searches) + spare

    @property
    def live(self) -> list[Search]:
        return [search for search in self.searches if search.live]

    @property
    def columns(self) -> int:
        return max(len(s.job.streams[MAIN].tokens) + len(s.live[0].tokens) for s in self.live)

    def halves(self) -> list["Group"]:
        live = self.live
        return [Group(live[: len(live) // 2]), Group(live[len(live) // 2 :])]


class Scheduler:
    """Admits waiting prompts as others finish, and sets running ones aside when they outgrow the memory."""

    def __init__(self, engine: Engine, groups: Iterable[Group], batch_size: int | None) -> None:
        self.engine, self.batch_size = engine, batch_size
        self.waiting, self.running = deque(groups), list[Group]()
        self.busy = _BUSY_SLOTS["cpu" if engine.device.type == "cpu" else "accelerator"]
        self.budget = self.whole_budget = _budget(engine.networks)
        self.calm, self.patience = 0, 8  # steps since the budget changed, and how many it takes to raise it
        self.attempted = 0.0  # the bytes that the engine was last asked to hold
        self.taken = 0  # the searches admitted since memory last ran out

    def step(self) -> list[Search]:
        """One more token for every search under way. Returns those that it finished."""
        finished, self.calm = [], self.calm + 1
        if self.calm > self.patience:  # the lack of memory may have passed
            self.calm, self.budget = 0, min(self.whole_budget, self.budget / _AFTER_FAILURE)
        try:
            self._admit()
            finished = self.engine.choose()
            self.running = [group for group in self.running if group.live]
            self._advance()
            return finished
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        self._recover()  # only now is the traceback gone, and with it the cache
        return finished

    def _admit(self) -> None:
        if not self.waiting or not self.engine.can_admit:
            return
        lanes = self.engine.lanes
        held = {base: Size(len(lane.lengths), max(lane.lengths, default=0)) for base, lane in lanes.items()}
        likely = {base: max(held[base].slots, sum(group.likely(base) for group in self.running)) for base in lanes}
        if self.running and self._load(held, likely, len(self.running)) > 1 - _VACANCY:
            return
        admitted = []
        while self.waiting:
            group = self.waiting[0]
            grown = {base: held[base] + group.arriving[base] for base in lanes}
            forked = {base: likely[base] + group.likely(base) for base in lanes}
            if self.running and self._load(grown, forked, len(self.running) + 1) > 1:
                break
            if self._bytes(_larger(grown, forked)) > self.budget and len(group.searches) > 1:
                self.waiting.extendleft(reversed(self.waiting.popleft().halves()))
                continue
            self.running.append(self.waiting.popleft())
            admitted += group.searches
            held, likely = grown, forked
        if admitted:
            self.attempted, self.taken = self._bytes(held), self.taken + len(admitted)
            self.engine.admit(admitted)

    def _load(self, held: dict[bool, Size], likely: dict[bool, float], prompts: int) -> float:
        """How full the batch would be, by whichever limit is nearest."""
        filled = prompts / self.batch_size if self.batch_size else sum(likely.values()) / self.busy
        return max(filled, self._bytes(_larger(held, likely)) / (_HEADROOM * self.budget))

    def _bytes(self, sizes: dict[bool, Size]) -> float:
        lanes = self.engine.lanes
        return sum(lanes[base].reader.bytes_for(math.ceil(size.slots), size.columns) for base, size in sizes.items())

    def _advance(self) -> None:
        if self.engine.is_hybrid:
            self._set_rewinds_aside()
        while True:
            children, sizes = self.engine.children(), {}
            for base, feeds in children.items():
                lengths = self.engine.lanes[base].lengths
                sizes[base] = Size(len(feeds), max((lengths[parent] + 1 for parent, _, _ in feeds), default=0))
            self.attempted = self._bytes(sizes)
            if self.attempted <= self.budget or len(self.engine.searches) <= 1:
                return self.engine.advance(children)
            self._set_aside()

    def _set_aside(self) -> None:
        """The longest answers wait till last, among their like: every slot is as wide as the longest."""
        if len(self.running) == 1:
            self.running = self.running[0].halves()
        self.running.sort(key=lambda group: group.columns)
        for _ in range(math.ceil(len(self.running) / 64)):
            longest = self.running.pop()
            self.engine.withdraw(longest.live)
            self.waiting.append(Group(longest.live))

    def _set_rewinds_aside(self) -> None:
        """A recurrent state cannot go back, so a search that does is read again in a later batch."""
        for i, group in enumerate(self.running):
            if back := [search for search in group.live if any(h.reusable() < len(h.read) for h in search.live)]:
                self.engine.withdraw(back)
                self.waiting.append(Group(back))
                self.running[i] = Group([search for search in group.live if search not in back])
        self.running = [group for group in self.running if group.searches]

    def _recover(self) -> None:
        """The cache may be half written, so all that was under way is read again, in a smaller batch."""
        self.waiting.extendleft(Group(group.live) for group in reversed(self.running))
        if self.taken <= 1:
            row = self.waiting[0].searches[0].job.row
            raise InputError(
                f"Out of memory on row {row['id']!r} alone. Use fewer beams or tokens, a smaller dtype, "
                "or device_map='auto'."
            )
        self.running, self.taken = [], 0
        self.budget = _AFTER_FAILURE * min(self.budget, self.attempted)
        self.calm, self.patience = 0, 2 * self.patience
        self.engine.clear()
        free_memory()


def _larger(held: dict[bool, Size], likely: dict[bool, float]) -> dict[bool, Size]:
    return {base: Size(max(size.slots, likely[base]), size.columns) for base, size in held.items()}


def _budget(networks: Sequence[torch.nn.Module]) -> float:
    """Bytes for the caches, which lie beside their layers. A card says when it is full; a CPU process is killed."""
    if cards := {p.device for network in networks for p in network.parameters() if p.is_cuda}:
        unused = sum(torch.cuda.memory_reserved(card) - torch.cuda.memory_allocated(card) for card in cards)
        return 0.8 * (sum(torch.cuda.mem_get_info(card)[0] for card in cards) + unused)
    return min(_CPU_BUDGET, psutil.virtual_memory().available / 3)
