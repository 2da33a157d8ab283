"""What other notebooks have saved, for `paper_tables` and `representations`."""

import glob
import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ontarget.columns import AVERAGE
from ontarget.data.reading import read_answers
from ontarget.data.runs import is_run, read_run
from ontarget.errors import InputError, check_choice
from ontarget.notebook.workspace import SCORED
from ontarget.report import names
from ontarget.scoring.metrics import METRICS
from ontarget.scoring.summary import summarize
from ontarget.storage import DATA

EXAMPLE = DATA / "examples" / "answers.jsonl"
HEADLINE_TABLES = [("respond", 1, "instruction"), ("respond", 2, "instruction"), ("respond", 2, "translation")]
HEADLINE_TABLES += [("antilm", 2, "translation")]


def find(patterns: Sequence[str]) -> list[Path]:
    found: list[str] = []
    for pattern in (str(Path(pattern).expanduser()) for pattern in patterns):
        found += [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern))
    return [Path(name) for name in found]


def nearby(name: str, output_dir: str | None = None) -> list[Path]:
    """What matches `name` where notebooks write: under the current folder, with or without an `output_dir`."""
    own = [f"{glob.escape(output_dir)}/runs/{name}"] if output_dir else []
    return list({path.resolve(): path for path in find([*own, f"runs/*/{name}", f"*/runs/{name}"])}.values())


def read(patterns: Sequence[str], output_dir: str | None = None) -> dict[str, pd.DataFrame]:
    """The answers of each folder or file, under a distinct short name.

    With no patterns it is those of every notebook that has run here, and if none has, the built-in example.
    """
    if not (paths := find(patterns) if patterns else nearby(SCORED, output_dir)) and patterns:
        raise InputError(
            f"No saved run matches {', '.join(patterns)}. Run a sweep first, or correct the parameter sources."
        )
    frames = {path: _answers(path) for path in paths}
    frames = {path: rows for path, rows in frames.items() if not is_example(rows)} or frames
    found: dict[str, pd.DataFrame] = {}
    for path, rows in (frames or {EXAMPLE: read_answers(EXAMPLE)}).items():
        parts = [part for part in path.resolve().with_suffix("").parts if part not in ("runs", "scored", "answers")]
        found[f"{parts[-1]}_{len(found) + 1}" if parts[-1] in found else parts[-1]] = rows
        say_read(rows, path, "sources")
    return found


def _answers(path: Path) -> pd.DataFrame:
    """A notebook's folder stands for the scored answers in it."""
    if path.is_dir() and not is_run(path):
        path = next((file for file in (path / SCORED, path / "runs" / SCORED) if file.is_file()), path)
    return read_run(path) if path.is_dir() else read_answers(path)


def is_example(answers: pd.DataFrame) -> bool:
    return "built_in_example" in answers


def say_read(answers: pd.DataFrame, path: str | Path, parameter: str) -> None:
    if is_example(answers):
        print(f"These {len(answers)} answers are a BUILT-IN EXAMPLE, and not yours. Name yours in {parameter}.")
    else:
        print(f"Read {len(answers)} answers from {Path(path).expanduser().absolute()}")


def trained(output_dir: str | None = None) -> dict[str, str]:
    """The base and the finished arms of the latest `train_pip` run, at its first seed: a title for each, and a name."""
    cards = {path: json.loads(path.read_bytes()) for path in nearby("*/ontarget.json", output_dir)}
    done = [path for path, card in cards.items() if card.get("complete") and card.get("arm") == path.parent.name]
    if not done:
        return {}
    done.sort(key=lambda path: path.stat().st_mtime)
    arms = {path.parent.name: path.parent for path in done if path.parents[1] == done[-1].parents[1]}
    print(f"Found the adapters {', '.join(arms)} in {done[-1].parents[1].absolute()}")
    titles = {f"{names.method(arm)} tuning": str(folder.absolute()) for arm, folder in arms.items()}
    return {"Base": cards[done[-1]]["base"], **titles}


def possible(scored: pd.DataFrame, metrics: Sequence[str]) -> list[str]:
    """Those of the metrics whose columns a run has."""
    for metric in metrics:
        check_choice("metric", metric, METRICS)
    return [metric for metric in metrics if set(METRICS[metric].needs) <= set(scored.dropna(axis=1, how="all"))]


def of_task(scored: pd.DataFrame, task: str) -> pd.DataFrame:
    translated = scored["source_language"].notna() if "source_language" in scored else scored["language"].isna()
    return scored[translated == (task == "translation")]


def beside_published(
    scored: pd.DataFrame, published: pd.DataFrame, metrics: Sequence[str], data_dir: str | None
) -> pd.DataFrame:
    """Our rows and a paper's, for the methods that both have under the same `remedy` name. Lay it out by model."""
    named = scored[scored["remedy"].isin(published["method"])] if "remedy" in scored else scored.iloc[:0]
    metrics = [metric for metric in possible(named, metrics) if metric in set(published["metric"])]
    if not metrics or named["remedy"].nunique() < 2:
        return published.iloc[:0]
    keys = [column for column in ("num_beams", "source_language") if column in published and column in named]
    ours = summarize(
        named.assign(method=named["remedy"]),
        metrics=metrics,
        by=["model", *keys, "method", "language"],
        average=True,
        data_dir=data_dir,
    )
    if set(published["language"]) == {AVERAGE}:
        ours = ours[ours["language"] == (AVERAGE if AVERAGE in set(ours["language"]) else ours["language"].iloc[0])]
        ours = ours.assign(language=AVERAGE)
    rows = [*keys, "method", "language", "metric"]
    theirs = published.merge(ours[rows].drop_duplicates(), on=rows)
    return pd.concat([ours, theirs.filter(ours.columns)], ignore_index=True) if len(theirs) else theirs
