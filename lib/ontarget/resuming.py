"""The one resume loop: load the results that are stored, compute the others, and save each as it finishes.

It serves answers from weights and from servers, multiple choice and the judge. A call's items are known by their
*places*, 0 to n - 1.
"""

import uuid
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Protocol

from ontarget.launcher import Team
from ontarget.progress import bar
from ontarget.storage import Journal, read_journal

# A step gives the results that it finished, by place, and how many items' worth of work is still under way.
Steps = Generator[tuple[dict[int, Any], float], None, None]
_BAR = "{desc} {percentage:3.0f}%|{bar}| {n:.0f}/{total} [{elapsed}, {remaining} left]"


class Store(Protocol):
    def open(self, stack: ExitStack, team: Team) -> dict[int, Any]:
        """Return the stored results by place. What must be closed at the end goes onto `stack`."""

    def save(self, results: dict[int, Any]) -> None:
        """Store these results, by place."""


def resume(
    store: Store | None,
    groups: Sequence[Sequence[int]],
    compute: Callable[[list[list[int]]], Steps],
    team: Team,
    title: str | None,
) -> list[Any]:
    """Return the result at every place.

    `groups` holds each place once; the places of one group go to one process. `compute` gets this process's groups,
    less the places that are stored. `title` is that of the progress bar, and None hides it.
    """
    with ExitStack() as stack:
        results = store.open(stack, team) if store else {}
        missing = []
        for group in groups:
            places = [place for place in group if place not in results]
            if places:
                missing.append(places)
        share = missing[team.rank :: team.size]

        is_hidden = not title or not share or team.rank > 0
        progress = stack.enter_context(bar(desc=title, total=sum(map(len, share)), disable=is_hidden, bar_format=_BAR))
        computed: dict[int, Any] = {}
        for finished, under_way in stack.enter_context(closing(compute(share))):
            computed.update(finished)
            if store and finished:
                store.save(finished)
            progress.update(max(0.0, len(computed) + under_way - progress.n))

        for computed_by_one in team.gather(computed):
            results.update(computed_by_one)
    return [results[place] for place in range(len(results))]


class KeyedJournals:
    """A store for plain values. Each line of a file `PREFIX-ID.jsonl` is `{"key": a hash, FIELD: the value}`."""

    def __init__(self, folder: Path, prefix: str, field: str, keys: Sequence[str]) -> None:
        """`keys` has, for each place, a hash of all that decides its value."""
        self.folder = folder
        self.prefix = prefix
        self.field = field
        self.keys = keys
        self.journal = Journal(folder / f"{prefix}-{uuid.uuid4().hex[:8]}.jsonl")

    def open(self, stack: ExitStack, team: Team) -> dict[int, Any]:
        stack.callback(self.journal.close)
        return team.from_first(self.load)

    def load(self) -> dict[int, Any]:
        values: dict[str, Any] = {}
        for path in sorted(self.folder.glob(f"{self.prefix}-*.jsonl")):
            values.update(read_journal(path, lambda record, _: (str(record["key"]), record[self.field])))
        return {place: values[key] for place, key in enumerate(self.keys) if key in values}

    def save(self, results: dict[int, Any]) -> None:
        self.journal.append({"key": self.keys[place], self.field: value} for place, value in results.items())
