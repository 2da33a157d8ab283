"""Where a notebook reads its prompts from, and where it writes."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import display

from ontarget.errors import InputError, check_choice, check_columns
from ontarget.reading import datasets
from ontarget.reading.roles import read_prompts, read_training
from ontarget.report.tables import Table
from ontarget.scoring import comet, entities, judge, metrics, verdicts
from ontarget.scoring.detectors import get_detector
from ontarget.store import writing_to


class Workspace:
    """`runs/NAME` and `figures/NAME` under the current folder, or `runs` and `figures` under `output_dir`."""

    def __init__(self, name: str, output_dir: str | None) -> None:
        self.runs, self.figures = (
            Path(output_dir, kind).expanduser() if output_dir else Path(kind, name) for kind in ("runs", "figures")
        )
        for folder in (self.runs, self.figures):
            with writing_to(folder):
                folder.mkdir(parents=True, exist_ok=True)
        self._live: Any = None

    def keep(self, name: str, exhibit: Any) -> None:
        """Save a table or chart under `figures`, and show it."""
        if int(os.environ.get("RANK", 0)):
            return  # under a launcher, the first process does it
        display(exhibit.save(self.figures / name))
        if os.environ.get("ONTARGET_TERMINAL") and isinstance(exhibit, Table):
            print(f"\n{self.figures / name}\n{exhibit}\n")

    def redraw(self, exhibit: Any) -> None:
        """Show something in place of what this last showed."""
        self._live = self._live.update(exhibit) or self._live if self._live else display(exhibit, display_id=True)


def _is_file(data: str) -> bool:
    if data not in datasets.LOADERS and not Path(data).suffix:
        check_choice("data set (or give a file)", data, datasets.LOADERS)
    return data not in datasets.LOADERS


def prompts(
    data: str,
    split: str | None,
    size: int | None,
    languages: Iterable[str],
    data_dir: str | None,
    source_language: str | None = None,
) -> pd.DataFrame:
    """`size` prompts for each language from the dev or test part of a data set, or of the user's file."""
    languages = list(languages)
    if not _is_file(data):
        options = {"source_language": source_language or "en", "split": split, "data_dir": data_dir}
        return datasets.sample(datasets.dataset(data, languages=languages, **options), size)  # type: ignore[arg-type]
    only = {"language": languages[0] if len(languages) == 1 else None}
    rows = read_prompts(data, source_language=source_language, **only)  # type: ignore[arg-type]
    if others := sorted(set(rows["language"]) - set(languages)):
        print(f"{data}: leaving out the rows in {', '.join(others)}, which are not among the languages asked for.")
    if "split" in rows and split:
        rows, split = rows[rows["split"].str.lower() == split], None
    wanted = rows["language"].isin(languages)
    if source_language and "source_language" in rows:
        wanted &= rows["source_language"] == source_language
    if (rows := datasets.sample(rows[wanted], size, split=split) if wanted.any() else rows[wanted]).empty:
        raise InputError(
            f"{data} has no {split or 'such'} rows in {', '.join(languages)}. Set the languages to those of the file."
        )
    return rows


def sentences(data: str, split: str, size: int | None, directions: Iterable[str], data_dir: str | None) -> pd.DataFrame:
    pairs = (direction.split("-") for direction in directions)
    return pd.concat((prompts(data, split, size, [to], data_dir, source) for source, to in pairs), ignore_index=True)


def probe_rows(data: str, size: int, languages: Iterable[str], data_dir: str | None) -> pd.DataFrame:
    """`size` parallel rows for each language, with English responses of a sentence or two where there is a choice."""
    rows = read_training(data) if _is_file(data) else datasets.dataset(data, languages=languages, data_dir=data_dir)
    check_columns(rows, ["language", "english_response"], f"Probing with {data}")
    rows = rows[rows["language"].isin(list(languages)) & (rows["response"] != rows["english_response"])]
    handy = rows["english_response"].map(len).between(40, 160) & (rows["prompt"].map(len) < 160)
    return pd.concat([rows[handy], rows[~handy]]).groupby("language").head(size)


def training_rows(data: str, language: str, data_dir: str | None, *, without: pd.DataFrame) -> pd.DataFrame:
    """Training rows, less those whose instruction is among the probes' in either language."""
    rows = read_training(data) if _is_file(data) else datasets.dataset(data, languages=language, data_dir=data_dir)
    held_out = {text.split("\n")[0] for text in without.filter(["prompt", "english_prompt"]).to_numpy().ravel()}
    return rows[[text.split("\n")[0] not in held_out for text in rows["prompt"]]]


def exam(task: str, split: str, size: int | None, languages: list[str], data_dir: str | None) -> list[pd.DataFrame]:
    """The items of M-ARC or M-MMLU, and the examples that their shots come from."""
    check_choice("understanding task", task, ("m_arc", "m_mmlu"))
    parts = {split: size, "train" if task == "m_arc" else "dev": None}
    return [datasets.dataset(task, languages=languages, split=s, limit=n, data_dir=data_dir) for s, n in parts.items()]


def arm_name(arm: str) -> str:
    """A training arm as the paper's tables name it."""
    return "Vanilla" if arm == "vanilla" else arm.upper().replace("_", " ").replace("E-", "e-")


class Scorer:
    """Verdicts, and whatever else the metrics need. Making one checks at once that all of it can be had."""

    def __init__(
        self,
        names: Iterable[str],
        detector: str,
        languages: Iterable[str],
        data_dir: str | None = None,
        judge_model: str | None = None,
        cache_dir: Path | None = None,
    ) -> None:
        self.names, self.detector = list(names), detector
        self.judging: Mapping[str, Any] = {"model": judge_model, "cache_dir": cache_dir}
        for name in self.names:
            check_choice("metric", name, metrics.METRICS)
        get_detector(detector, languages)
        if "spbleu" in self.names:
            metrics.spm_tokeniser(data_dir)
        if "comet" in self.names:
            comet.find_program()
        if "judge" in self.names:
            if not judge_model:
                raise InputError(
                    "The metric 'judge' needs a chat model. Set judge_model, and OPENAI_BASE_URL for a local one."
                )
            judge.client()

    def __call__(self, answers: pd.DataFrame, only: str | None = None) -> pd.DataFrame:
        """With `only`, the other costly metrics are skipped."""
        names = [only] if only else self.names
        scored = verdicts.score(answers, detector=self.detector).reset_index(drop=True)
        if "judge" in names:
            scored = judge.judge(scored, **self.judging)
        if "comet" in names and "reference" in scored:
            scored = comet.comet(scored)
        if "mer" in names and "source_language" in scored:
            english = scored[scored["source_language"] == "en"]  # as in the paper
            found = entities.entities(english) if len(english) else english
            scored[["entities", "entities_missing"]] = found.reindex(
                scored.index, columns=["entities", "entities_missing"]
            )
        return scored
