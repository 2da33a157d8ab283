"""Where a notebook writes, and how it shows what it saves."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from IPython import get_ipython
from IPython.display import display

from ontarget import launcher
from ontarget.data.writing import write
from ontarget.notebook import findings, write_up
from ontarget.report import labels, views
from ontarget.report.tables import Table
from ontarget.storage import writing_to

SCORED = "scored.jsonl"
_EXAMPLE = "Built-in example"


class Workspace:
    """`runs/NAME` and `figures/NAME` under the current folder, or `runs` and `figures` under `output_dir`."""

    def __init__(self, name: str, output_dir: str | None) -> None:
        self.name, self.is_example = name, False
        self.runs, self.figures = (
            Path(output_dir, kind).expanduser() if output_dir else Path(kind, name) for kind in ("runs", "figures")
        )
        for folder in (self.runs, self.figures):
            with writing_to(folder):
                folder.mkdir(parents=True, exist_ok=True)
        self._is_first = not launcher.rank()  # under a launcher, the first process saves
        self._live: dict[int | None, Any] = {}
        if self._is_first:
            print(f"Answers go to {self.runs.absolute()}\nTables and figures go to {self.figures.absolute()}")

    def keep(self, name: str, exhibit: Any, title: str | None = None) -> None:
        """Save a table or chart under `figures`, and show it under its title. That is also a table's caption."""
        if not self._is_first:
            return
        title = title or getattr(exhibit, "caption", None) or name.replace("_", " ").capitalize()
        title = f"{_EXAMPLE}: {title}" if self.is_example else title
        if is_table := isinstance(exhibit, Table):
            label = "".join(c if c.isascii() and c.isalnum() else "-" for c in f"{self.name}-{name}")
            exhibit = replace(exhibit, caption=title, label=exhibit.label or f"tab:{label}")
        else:
            display(views.View(labels.heading(title)))
            if self.is_example:
                exhibit.figure.suptitle(_EXAMPLE, fontsize=7)
        display(exhibit.save(self.figures / name))
        display(views.note(f"Saved as {self.figures / name}{'.tex, .md' if is_table else '.pdf, .png'} and .csv"))
        if os.environ.get("ONTARGET_TERMINAL") and is_table:
            print(f"\n{self.figures / name}\n{exhibit}\n")

    def store(self, scored: pd.DataFrame) -> None:
        """Save the scored answers where `paper_tables` looks for them."""
        if self._is_first:
            print(f"Saved {len(scored)} scored answers as {write(scored, self.runs / SCORED)}")

    def describe(self, *sentences: str) -> None:
        """Save and print the methods paragraph, with its references."""
        if self._is_first:
            said = [f"{_EXAMPLE}.", *sentences] if self.is_example else sentences
            findings.say(write_up.save(said, self.figures / "methods"))
            display(views.note(f"Saved as {self.figures / 'methods'}.tex and .md, with its references in methods.bib"))

    def redraw(self, exhibit: Any) -> None:
        """Show something in place of what this last showed in the running cell."""
        cell = getattr(get_ipython(), "execution_count", None)
        if self._live.get(cell):
            self._live[cell].update(exhibit)
        else:
            self._live = {cell: display(exhibit, display_id=True)}
