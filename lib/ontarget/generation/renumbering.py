"""Row numbers change when prompts are reordered, and stored answers must not depend on them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ontarget.columns import IDENTIFIERS
from ontarget.data.runs import renumber
from ontarget.engine.jobs import Task


class Renumbering:
    """A prompt that a run folder has under another row number goes by that one, for the length of a call."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks, self.own = tasks, dict[int, dict]()
        self.prompts: list[Any] = list({task.prompt: task.row.fields for task in tasks}.values())

    def adopt(self, ids: dict[int, str]) -> None:
        for place, stored in ids.items():
            self.own[place] = {column: self.prompts[place][column] for column in IDENTIFIERS}
            renumber(self.prompts[place], stored)

    def restore(self, answers: pd.DataFrame) -> pd.DataFrame:
        for column in IDENTIFIERS if self.own else ():
            now = zip(self.tasks, answers[column])
            answers[column] = [self.own.get(task.prompt, {}).get(column, value) for task, value in now]
        return answers
