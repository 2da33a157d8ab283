"""One run of a notebook: its parameters, and the folders that it writes.

Answers are cached in `runs/NAME`, which all runs of a notebook share. Results are saved together by the last cell, and
a card in each of their folders says which run made them. A folder that holds another run's results is left alone: this
run takes `NAME_2`, or `NAME_3`.
"""

import glob
import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
from IPython import get_ipython
from IPython.display import display

from ontarget import launcher
from ontarget.data.writing import write
from ontarget.errors import InputError, check_choice
from ontarget.notebook import parameters, write_up
from ontarget.notebook.scorer import Scorer
from ontarget.report import hypertext
from ontarget.report.latex import latex
from ontarget.report.tables import Table
from ontarget.storage import DATA, NOTEBOOKS, replacing, write_json, writing_to
from ontarget.values import digest

EXAMPLE_ANSWERS = DATA / "examples" / "answers.jsonl"
CARD = "notebook.json"
TRAINING_CARD = "training.json"
_EXAMPLE = "Built-in example"
_LOADING = ("device_map", "revision", "dtype", "quantization_config", "trust_remote_code")
_DECODING = ("max_new_tokens", "temperature", "num_processes", "phrases")
_MACHINE = (  # a run with other values of these is the same run
    *("output_dir", "data_dir", "num_processes", "device_map", "trust_remote_code", "judge_timeout"),
    *("micro_batch_size", "gradient_checkpointing", "label_files", "sheet_size"),
)


class Workspace:
    """Make one as `work = Workspace(NAME, globals())`, after the parameters cell. It converts them in place."""

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        check_choice("notebook", name, sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb")))
        self.name = name
        self.is_example = False
        self.table_note = ""  # what a reader of the tables that are kept from now on must know, as the chosen settings
        self._namespace = namespace
        self._parameters = parameters.check_cell(NOTEBOOKS / f"{name}.ipynb", namespace)
        self._values = parameters.values_of(self._parameters, namespace)
        self._exhibits: dict[str, Any] = {}
        self._redrawn: dict[int | None, Any] = {}
        self._is_first = launcher.rank() == 0  # under a launcher, the first process shows and saves

        namespace.update(parameters.values_of(self._parameters, namespace))  # a copy, which a cell may edit
        self._forget_other_run()
        with writing_to(self.runs):
            self.runs.mkdir(parents=True, exist_ok=True)
        if "dtype" in self._values:  # this notebook loads models
            from transformers.utils.logging import disable_progress_bar

            disable_progress_bar()  # its bars and the hub's are widgets, which a saved notebook cannot show
        if self._is_first:
            print(f"Answers go to {self.runs.absolute()}")

    def _forget_other_run(self) -> None:
        """Delete the variables that the cells made under other parameters, so that no later cell can use them."""
        earlier = self._namespace.get("work")
        if not isinstance(earlier, Workspace) or not earlier._changes(self._values):
            return
        _, cells = parameters.code_of(NOTEBOOKS / f"{self.name}.ipynb")
        for source in cells:
            for name in parameters.assigned_names(source):
                self._namespace.pop(name, None)
        print("The parameters have changed, so run every cell from here on.")

    def _changes(self, values: Mapping[str, Any]) -> list[str]:
        return [name for name in values if digest(values[name]) != digest(self._values.get(name))]

    def check_parameters(self) -> None:
        """Stop the cell if a parameter has changed since set-up. All that computes or saves calls this."""
        changes = self._changes(parameters.values_of(self._parameters, self._namespace))
        if changes:
            raise InputError(
                f"The parameter {changes[0]} has changed since the set-up cell ran. "
                "Run all cells again. Only what has changed is computed."
            )

    def _folder(self, kind: str) -> Path:
        if self._values["output_dir"]:
            return Path(self._values["output_dir"], kind).expanduser()
        return Path(kind, self.name)

    def _among(self, names: Iterable[str]) -> dict[str, Any]:
        self.check_parameters()
        return {name: self._values[name] for name in names if name in self._values}

    @property
    def runs(self) -> Path:
        """The folder of the caches and adapters."""
        self.check_parameters()
        return self._folder("runs")

    @property
    def loading(self) -> dict[str, Any]:
        """The parameters that `ot.load` takes."""
        return self._among(_LOADING)

    def decoding(self, cache: str) -> dict[str, Any]:
        """Return the parameters that `ot.generate` takes, with the run folder named `cache`."""
        return self._among(_DECODING) | {"run_dir": self.runs / cache}

    def scorer(self, metrics: Iterable[str], languages: Iterable[str], rows: pd.DataFrame | None = None) -> Scorer:
        settings = self._among(["detector", "data_dir", "judge_model", "judge_timeout"])
        return Scorer(metrics, languages=languages, cache_dir=self.runs / "judge", rows=rows, **settings)

    def training_folder(self, settings: Mapping[str, Any]) -> Path:
        """Return the folder for the adapters that `settings` train: `runs`, or else `runs/training_2` and so on."""
        key = digest({name: value for name, value in settings.items() if name not in _MACHINE})
        return launcher.Team().from_first(lambda: _claim_for_training(self.runs, key))

    def nearby(self, *patterns: str) -> list[Path]:
        """Return the matches in the runs of this `output_dir` or, if it has none, in all runs under this folder."""
        if self._values["output_dir"]:
            beside = glob.escape(str(self.runs))
            matches = _matches([beside, f"{beside}_*"], patterns)
            if matches:
                return matches
        parents = ["*", "*/*", "*/*/*"]
        return _matches(
            ["runs/*", *(f"{parent}/{runs}" for parent in parents for runs in ("runs", "runs_*"))], patterns
        )

    def keep(self, name: str, exhibit: Any, title: str) -> None:
        """Show a table or a chart under its title, and keep it for `save`. The title is a table's caption too."""
        self.check_parameters()
        if not self._is_first:
            return
        if self.is_example:
            title = f"{_EXAMPLE}: {title}"
        if isinstance(exhibit, Table):
            label = "".join(c if c.isascii() and c.isalnum() else "-" for c in f"{self.name}-{name}")
            exhibit = replace(exhibit, caption=title, label=exhibit.label or f"tab:{label}").noting(self.table_note)
            formats = ".tex, .md and .csv"
            if os.environ.get("ONTARGET_TERMINAL"):
                print(f"\n{exhibit}\n")
        else:
            display(hypertext.View(hypertext.heading(title)))
            formats = ".pdf, .png and .csv"
            if self.is_example:
                exhibit.figure.suptitle(_EXAMPLE, fontsize=7)
        name = name.replace("/", "_")  # it may be that of a user's metric
        self._exhibits[name] = exhibit
        display(exhibit)
        display(hypertext.View(hypertext.note(f"The last cell saves this as {name}{formats}.")))

    def redraw(self, exhibit: Any) -> None:
        """Show something in place of what this last showed in the running cell."""
        cell = getattr(get_ipython(), "execution_count", None)
        if self._redrawn.get(cell):
            self._redrawn[cell].update(exhibit)
        else:
            self._redrawn = {cell: display(exhibit, display_id=True)}

    def save(
        self,
        sentences: Iterable[str],
        *,
        scored: pd.DataFrame | None = None,
        understanding: pd.DataFrame | None = None,
        tables: Mapping[str, pd.DataFrame] | None = None,
        about: Any = None,
    ) -> None:
        """Save the run's results: what was kept, the methods paragraph from `sentences`, and the frames given.

        They replace those of a run with the same parameters, the same `scored` answers and the same `about`.
        `tables` are saved as CSV files beside the figures.
        """
        values = self._among(name for name in self._values if name not in _MACHINE)
        if not self._is_first:
            return
        if self.is_example:
            sentences = [f"{_EXAMPLE}.", *sentences]
        paragraph = write_up.paragraph(sentences)
        answers = None
        if scored is not None:
            answers = scored.filter(["method", "language", "prompt", "source_text", "answer"])
        card = {"notebook": self.name, "key": digest([self.name, values, answers, about]), "example": self.is_example}

        with writing_to(self.runs), filelock.FileLock(self.runs / ".results.lock"):
            figures = _folder_for(self._folder("figures"), card, _holds_anything)
            self._save_figures(figures, card, paragraph, tables or {})
            results = _folder_for(self.runs, card, _holds_results)
            results.mkdir(exist_ok=True)
            write_json(results / CARD, card | {"figures": str(figures), "parameters": values})
            for name, frame in (("understanding.jsonl", understanding), ("scored.jsonl", scored)):
                if frame is None:
                    (results / name).unlink(missing_ok=True)
                else:
                    print(f"Saved {len(frame)} rows as {write(frame, results / name).absolute()}")
        print(f"Saved the tables and figures in {figures.absolute()}\n")
        write_up.say(paragraph)
        note = "This paragraph is saved there as methods.tex and .md, with its references in methods.bib."
        suffix = results.name.removeprefix(self.runs.name)
        display(hypertext.View(hypertext.note(note)), metadata={parameters.FOLDER_SUFFIX: suffix})

    def _run_name(self, figures: Path) -> str:
        """Return the name of the run whose figures go to this folder, such as `train_pip_2`."""
        if not self._values["output_dir"]:
            return figures.name
        name = f"{self.name} in {figures.resolve().parent.name}{figures.name.removeprefix('figures')}"
        try:
            latex(name)
        except InputError:  # as for a folder in Arabic, which must not cost the tables their LaTeX
            return self.name
        return name

    def _save_figures(self, folder: Path, card: dict, paragraph: str, tables: Mapping[str, pd.DataFrame]) -> None:
        """Replace the folder whole. Files that the user has put there stay."""
        written_before = [CARD, *_read_card(folder / CARD).get("files", [])]
        origin = f"From the run {self._run_name(folder)}."
        with replacing(folder) as partial:
            partial.mkdir()
            for name, exhibit in self._exhibits.items():
                if isinstance(exhibit, Table):
                    exhibit = exhibit.noting(origin)
                exhibit.save(partial / name)
            for name, frame in tables.items():
                write(frame, partial / f"{name}.csv")
            write_up.save(paragraph, partial / "methods")
            write_json(partial / CARD, card | {"files": sorted(os.listdir(partial))})
            for path in folder.glob("*"):
                if path.name in written_before:
                    continue
                if path.is_dir():
                    shutil.copytree(path, partial / path.name, symlinks=True)
                else:
                    shutil.copy2(path, partial / path.name, follow_symlinks=False)


def _matches(folders: Iterable[str], patterns: Iterable[str]) -> list[Path]:
    paths: dict[Path, Path] = {}
    for folder, pattern in itertools.product(folders, patterns):
        for match in sorted(glob.glob(f"{folder}/{pattern}")):
            paths.setdefault(Path(match).resolve(), Path(match))
    return list(paths.values())


def _read_card(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _claim_for_training(runs: Path, key: str) -> Path:
    folder = runs
    for number in itertools.count(2):
        if not any(folder.glob("*/ontarget.json")):
            with writing_to(folder):
                folder.mkdir(exist_ok=True)
                write_json(folder / TRAINING_CARD, {"key": key})
        if _read_card(folder / TRAINING_CARD).get("key", key) == key:  # without a card, `ot.train` checks the adapters
            break
        folder = runs / f"training_{number}"
    print(f"The adapters go to {folder.absolute()}")
    return folder


def _holds_anything(folder: Path) -> bool:
    return any(folder.glob("*"))


def _holds_results(folder: Path) -> bool:
    return any(any(folder.glob(name)) for name in (CARD, "scored.jsonl", "understanding.jsonl", "*.out.ipynb"))


def _folder_for(first: Path, card: Mapping[str, Any], is_taken: Callable[[Path], bool]) -> Path:
    """Return the first of `first`, `first_2` and so on that is free, is this run's, or holds only an example."""
    folder = first
    for number in itertools.count(2):
        earlier = _read_card(folder / CARD)
        if not is_taken(folder) or earlier.get("key") == card["key"] or earlier.get("example"):
            break
        folder = first.with_name(f"{first.name}_{number}")
    return folder
