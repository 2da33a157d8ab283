"""The loop that drives the engine, and continuous batching: which prompts are under way, by the memory they use."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass

import psutil
import torch

from ontarget.engine.engine import Engine
from ontarget.engine.jobs import Job, Options
from ontarget.engine.search import Search
from ontarget.errors import InputError
from ontarget.methods.protocol import MAIN, Stream
from ontarget.models.devices import cards_of, free_memory, is_out_of_memory
from ontarget.models.hooks import evaluating
from ontarget.models.loading import Model, check_loaded
from ontarget.onednn import QuickProducts

_CPU_BUDGET = 4 * 2**30  # bytes
_CPU_SLOTS = 192  # more slots than these make a step no more efficient
_GPU_SLOTS = 2048
_VACANCY = 1 / 8  # an admission costs a forward pass, so it waits until this share of the batch is free
_HEADROOM = 0.8  # admit up to this share of the budget, since answers grow
_AFTER_FAILURE = 0.7  # the next budget, as a share of what did not fit

Steps = Generator[tuple[list[Search], list[Search]], None, None]  # the searches just finished, and those under way


def by_prompt(jobs: Iterable[Job]) -> list[list[Job]]:
    """Return each prompt's jobs. The longest prompt is first, so that one that cannot fit fails early."""
    groups = defaultdict(list)
    for job in jobs:
        groups[job.prompt].append(job)
    return sorted(groups.values(), key=lambda group: -len(group[0].streams[MAIN].tokens))


def start_search(job: Job, options: Options) -> Search:
    """Return the search of the job's method, or else the plain one."""
    return job.method.start_search(job, options) or Search(job, options)


def decode(
    model: Model,
    prompts: Sequence[list[Job]],
    options: Options,
    batch_size: int | str,
    counts: Counter,
    *,
    start: Callable[[Job, Options], Search] = start_search,
    copy_weights: bool = True,
) -> Steps:
    """Run all jobs. After each step, yield the searches that it finished and those still under way.

    Between steps, torch and the networks are as the caller left them. To free the memory early, close the generator.
    `counts` collects the tokens and passes computed, and `start` makes a job's search. `copy_weights` makes a batch
    quicker on a CPU, but delays the first step, and gains little for a single slot.
    """
    if not prompts:
        return
    engine = Engine(model, (job for jobs in prompts for job in jobs), counts)
    modules = {module for network in engine.networks for module in network.modules()}
    products = QuickProducts(modules, copy_weights)
    try:
        groups = []
        for jobs in prompts:
            groups.append(Group([start(job, options) for job in jobs]))
        scheduler = Scheduler(engine, groups, batch_size)
        while scheduler.waiting or engine.searches:
            check_loaded(model, "This")  # the caller may have steered it since the last step
            # `evaluating` walks the networks that it is given, which takes too long to do at every step.
            in_training = engine.networks if any(module.training for module in modules) else []
            with evaluating(*in_training), products.installed():
                finished = scheduler.step()
            yield finished, engine.searches
    finally:  # a notebook keeps the last traceback, which must not keep this memory
        engine.clear()
        products.clear()


def decode_one(search: Search, copy_weights: bool) -> Steps:
    """Return the steps of `decode` for one search that the caller has made."""
    job = search.job
    return decode(
        job.row.model, [[job]], search.options, 1, Counter(), start=lambda *_: search, copy_weights=copy_weights
    )


def finish(search: Search, copy_weights: bool = True) -> None:
    """Decode one search to its end."""
    for _ in decode_one(search, copy_weights):
        pass


@dataclass(frozen=True)
class Size:
    """The slots of one lane, and the tokens of its longest."""

    slots: float = 0
    columns: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.slots + other.slots, max(self.columns, other.columns))


Sizes = dict[bool, Size]  # for each lane


class Group:
    """Searches of one prompt. They come and go together, since they share their work."""

    def __init__(self, searches: list[Search]) -> None:
        self.searches = searches
        contexts = set()
        stream_uses: Counter = Counter()
        for search in searches:
            stream_uses.update(search.job.streams.values())
            for hypothesis in search.live:
                contexts.update(hypothesis.contexts())

        self.arriving: Sizes = defaultdict(Size)  # what their admission adds
        for context in contexts:
            self.arriving[context.base] += Size(1, len(context.tokens))

        # Most settings of a sweep agree, and so share a slot: expect the square root of their number.
        self._forked_slots: dict[bool, float] = defaultdict(float)
        beams = min((search.options.num_beams for search in searches), default=1)
        for stream, uses in stream_uses.items():
            if not stream.once:
                self._forked_slots[stream.base] += math.sqrt(uses) * beams

    @property
    def live(self) -> list[Search]:
        return [search for search in self.searches if search.live]

    @property
    def columns(self) -> int:
        """The tokens of its longest prompt and answer."""
        return max(len(search.job.streams[MAIN].tokens) + len(search.live[0].tokens) for search in self.live)

    def forked_slots(self, base: bool) -> float:
        """Return the slots that it will soon have in a lane. A sweep forks only after it is admitted."""
        return self._forked_slots[base] * len(self.live) / len(self.searches)

    def expected_slots(self, base: bool) -> float:
        """Return those, and the slots that its searches may want for a while. Searches of one stream share them."""
        extras: dict[Stream, float] = defaultdict(float)
        for search in self.live:
            extra = search.extra_hypotheses
            if not extra:
                continue
            for stream in search.job.streams.values():
                if stream.base == base and not stream.once:
                    extras[stream] = max(extras[stream], extra)
        return self.forked_slots(base) + sum(extras.values())

    def halves(self) -> list["Group"]:
        live = self.live
        middle = len(live) // 2
        return [Group(live[:middle]), Group(live[middle:])]


class Scheduler:
    """Admits waiting prompts as others finish, and sets running ones aside when they outgrow the memory."""

    def __init__(self, engine: Engine, groups: Iterable[Group], batch_size: int | str) -> None:
        self.engine = engine
        self.waiting = deque(groups)
        self.running: list[Group] = []
        self.most_prompts = None if batch_size == "auto" else int(batch_size)
        self.most_slots = _CPU_SLOTS if engine.device.type == "cpu" else _GPU_SLOTS
        # The bytes that the caches may take. A lack of memory lowers the budget, and time raises it again.
        self.whole_budget = _budget(engine.networks)
        self.budget = self.whole_budget
        self.steps_at_budget = 0
        self.patience = 8  # the steps after which the budget is raised
        self.attempted_bytes = 0.0  # what the engine was last asked to hold
        self.admitted_since_failure = 0

    def step(self) -> list[Search]:
        """Add one token to every search under way, and return those that it finished."""
        self.steps_at_budget += 1
        if self.steps_at_budget > self.patience:
            self.budget = min(self.whole_budget, self.budget / _AFTER_FAILURE)
            self.steps_at_budget = 0
        finished = []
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
        """Admit as many waiting groups as fit. An empty batch always takes one, in halves if need be."""
        if not self.waiting or not self.engine.can_admit:
            return
        sizes: Sizes = {}
        expected: dict[bool, float] = {}  # each lane's slots, once the sweeps have forked
        for base, lane in self.engine.lanes.items():
            sizes[base] = Size(len(lane.lengths), max(lane.lengths, default=0))
            expected[base] = max(len(lane.lengths), sum(group.expected_slots(base) for group in self.running))
        if self.running and self._fullness(sizes, expected, len(self.running)) > 1 - _VACANCY:
            return

        admitted = []
        room = expected
        while self.waiting:
            group = self.waiting[0]
            next_sizes = {base: size + group.arriving[base] for base, size in sizes.items()}
            # The headroom is left to take the newest group's extra slots. Else a large group would always run alone.
            next_room = {base: slots + group.forked_slots(base) for base, slots in expected.items()}
            if self.running and self._fullness(next_sizes, next_room, len(self.running) + 1) > 1:
                break
            self.waiting.popleft()
            if self._expected_bytes(next_sizes, next_room) > self.budget and len(group.searches) > 1:
                self.waiting.extendleft(reversed(group.halves()))
                continue
            self.running.append(group)
            admitted += group.searches
            sizes = next_sizes
            room = next_room
            expected = {base: slots + group.expected_slots(base) for base, slots in expected.items()}
        if admitted:
            self.attempted_bytes = self._expected_bytes(sizes, room)
            self.admitted_since_failure += len(admitted)
            self.engine.admit(admitted, room)

    def _fullness(self, sizes: Sizes, expected: dict[bool, float], prompts: int) -> float:
        """Return how full such a batch would be, by whichever limit is nearest. 1 is full."""
        by_memory = self._expected_bytes(sizes, expected) / (_HEADROOM * self.budget)
        if self.most_prompts:
            return max(by_memory, prompts / self.most_prompts)
        return max(by_memory, sum(expected.values()) / self.most_slots)

    def _expected_bytes(self, sizes: Sizes, expected: dict[bool, float]) -> float:
        return self._bytes({base: Size(max(size.slots, expected[base]), size.columns) for base, size in sizes.items()})

    def _bytes(self, sizes: Sizes) -> float:
        total = 0
        for base, size in sizes.items():
            total += self.engine.lanes[base].reader.bytes_for(math.ceil(size.slots), size.columns)
        return total

    def _advance(self) -> None:
        """Run the networks on the chosen tokens, after setting aside what does not fit."""
        if self.engine.is_hybrid:
            self._set_rewinds_aside()
        while True:
            feeds = self.engine.feeds()
            sizes = {}
            for base, lane in self.engine.lanes.items():
                longest = max((lane.lengths[parent] + 1 for parent, _, _ in feeds[base]), default=0)
                sizes[base] = Size(len(feeds[base]), longest)
            self.attempted_bytes = self._bytes(sizes)
            if self.attempted_bytes <= self.budget or len(self.engine.searches) <= 1:
                break
            self._set_longest_aside()
        self.engine.advance(feeds)

    def _set_longest_aside(self) -> None:
        """Move the longest answers to the end of the queue, since every slot is as wide as the longest."""
        if len(self.running) == 1:
            self.running = self.running[0].halves()
        self.running.sort(key=lambda group: group.columns)
        for _ in range(math.ceil(len(self.running) / 64)):
            self._set_aside(self.running.pop().live)

    def _set_rewinds_aside(self) -> None:
        """Move the searches that have gone back to the end of the queue, since a recurrent state cannot go back."""
        running = []
        for group in self.running:
            rewinding = list(filter(_has_gone_back, group.live))
            if rewinding:
                self._set_aside(rewinding)
                group = Group([search for search in group.live if search not in rewinding])
            if group.searches:
                running.append(group)
        self.running = running

    def _set_aside(self, searches: list[Search]) -> None:
        self.engine.withdraw(searches)
        self.waiting.append(Group(searches))

    def _recover(self) -> None:
        """After a lack of memory, queue all that was under way for a smaller batch. The cache may be half written."""
        self.waiting.extendleft(Group(group.live) for group in reversed(self.running))
        if self.admitted_since_failure <= 1:
            row = self.waiting[0].searches[0].job.row
            raise InputError(
                f"Out of memory on row {row['id']!r} alone. Use fewer beams or tokens, a smaller dtype, "
                "or device_map='auto'."
            )
        self.running = []
        self.admitted_since_failure = 0
        self.budget = _AFTER_FAILURE * min(self.budget, self.attempted_bytes)
        self.steps_at_budget = 0
        self.patience *= 2
        self.engine.clear()
        free_memory()


def _has_gone_back(search: Search) -> bool:
    return any(hypothesis.reusable() < len(hypothesis.cached) for hypothesis in search.live)


def _budget(networks: Sequence[torch.nn.Module]) -> float:
    """Return the bytes that the caches may take. A CPU gets a wide margin: there, a lack of memory kills a process."""
    cards = cards_of(*networks)
    if not cards:
        return min(_CPU_BUDGET, psutil.virtual_memory().available / 3)
    free = 0
    for card in cards:
        free += torch.cuda.mem_get_info(card)[0]
        free += torch.cuda.memory_reserved(card) - torch.cuda.memory_allocated(card)
    return 0.8 * free
