"""What a call of `ot.generate` is, whoever answers it: its tasks, the columns of their answers, and how it resumes."""

import uuid
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget import columns
from ontarget.data.frames import answer_frame
from ontarget.data.runs import Result, RunFolder
from ontarget.engine.jobs import Options, Task
from ontarget.errors import InputError
from ontarget.guard.wrapper import Wrapper
from ontarget.launcher import Team
from ontarget.methods.base import Method
from ontarget.resuming import Steps, resume
from ontarget.values import digest

_OURS = (
    *(*columns.DESCRIPTION, *columns.TITLES, *columns.SEARCH, *columns.PROVENANCE, *columns.RESULT),
    *(columns.UNANSWERED, *columns.SCORES),
)


def _edition(deciders: list) -> str:
    """Return a hash of what decides an answer and has no column, or "" if there is no such thing."""
    return digest(deciders)[:12] if any(deciders) else ""


class Call:
    """The tasks go by prompt and then by method. A task's *place* is its index among them."""

    provenance: dict[str, Any]  # the note that a run folder keeps beside the answers

    def __init__(self, model_name: str, tasks: Sequence[Task], options: Options, framing: list, team: Team) -> None:
        """`framing` holds what the user has set of how prompts are framed, beyond the methods' styles."""
        self.model_name = model_name
        self.tasks = tasks
        self.options = options
        self.team = team
        self.methods = [task.named for task in tasks if task.prompt == 0]
        self.prompts: Sequence[Mapping[str, Any]] = [task.row.fields for task in tasks if task.setting == 0]
        # A method without an identity is never reused, so it gets one that no other call has.
        self.identities = [method.identity or uuid.uuid4().hex for method in self.methods]
        self._method_editions = [method.edition for method in self.methods]
        self.editions: Sequence[str] = [_edition([edition, *framing]) for edition in self._method_editions]
        self._method_columns = [_method_columns(method, options) for method in self.methods]
        self._renames = self._spare_names()

    def _spare_names(self) -> dict[str, str]:
        """Rename the prompts' columns whose names the answers need. The prompts may be an earlier call's answers."""
        present = self.prompts[0].keys()
        needed = {*_OURS}.union(*self._method_columns)
        if columns.CHECKED_BY in needed or present >= set(columns.CHECKS):
            needed |= {columns.CHECKED_BY, *columns.CHECKS, *columns.CHECK_DETAILS}
        if "meaning_model" in present:
            needed.update(columns.ADDED["meaning"])
        return columns.spare_names(present, sorted(needed))

    def compute(self, groups: list[list[int]]) -> Steps:
        """Answer these places, each prompt's together."""
        raise NotImplementedError

    def key(self, place: int, row_id: str | None = None) -> str:
        """Return a hash of all that decides an answer. `row_id` stands in for the task's `draw_id`."""
        raise NotImplementedError

    def old_key(self, place: int, row_number: str) -> str | None:
        """Return the key of run format 1, in which a row's number seeded its samples. Those are not reused."""
        may_sample = self.options.temperature or "seed" in self._method_columns[self.tasks[place].setting]
        return None if may_sample else self.key(place, row_number)

    def is_reusable(self, place: int, result: Result) -> bool:
        raise NotImplementedError

    def provenance_columns(self, place: int) -> dict[str, str]:
        """Return those of `columns.PROVENANCE` that apply to an answer."""
        raise NotImplementedError

    def description(self, place: int) -> dict[str, Any]:
        """Return every column of an answer but those of its result."""
        task = self.tasks[place]
        description = {self._renames.get(column, column): cell for column, cell in task.row.fields.items()}
        description["model"] = self.model_name
        description |= self.provenance_columns(place)
        description |= self._method_columns[task.setting]
        description["style"] = task.row.style
        return description

    def answers(self, groups: list[list[int]], run_dir: str | Path | None, title: str | None) -> pd.DataFrame:
        """Return the frame of all answers. Those that the run folder lacks are computed, in the order of `groups`."""
        store = None if run_dir is None else RunFolder(run_dir, self)
        results = resume(store, groups, self.compute, self.team, title)
        given = set().union(*results)
        results.reverse()  # each is let go as the frame takes it, so that a large run is not held twice
        rows = ((self.description(place), results.pop()) for place in range(len(results)))
        answers = answer_frame(rows, "reasoning" in given)
        in_order = (*columns.CHECKS, *columns.CHECK_DETAILS, *columns.REASONING, *columns.RESULT)
        last = [column for column in in_order if column in given]
        return answers[[*answers.columns.drop(last), *last]]


def _method_columns(method: Method, options: Options) -> dict[str, Any]:
    """Return the columns that describe a method and its search."""
    for name in method.settings:
        if name in (*columns.PROMPT, *columns.RESULT):
            raise InputError(f"The setting {name!r} would overwrite that column of the answers. Rename the field.")
    search = asdict(options)
    if not options.temperature:
        search = {name: search[name] for name in ("max_new_tokens", "num_beams")}
    renames = columns.spare_names(method.settings, columns.PROVENANCE)
    return {
        **search,
        "method": method.label,
        "family": method.family,
        "style": None,
        **{renames.get(name, name): value for name, value in method.settings.items()},
        **(method.description(options) if isinstance(method, Wrapper) else {}),
        "method_label": method.label,
        "method_title": method.title,
    }


def warn_of_endless_reasoning(empty: int, total: int, max_new_tokens: int) -> None:
    if empty:
        warnings.warn(
            f"{empty} of {total} answers are empty, because the model was still reasoning after {max_new_tokens} "
            "tokens. Raise max_new_tokens: reasoning often takes a thousand or more.",
            stacklevel=5,
        )
