"""A notebook's data parameters: the name of a data set, or the user's own file."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ontarget import languages as known
from ontarget.data import datasets
from ontarget.data.reading import read_prompts, read_training
from ontarget.errors import InputError, check_choice, check_columns

_BUILT_IN = ("instructions", "sentences", "passages", "training", "probes")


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
    context_language: str | None = None,
) -> pd.DataFrame:
    """`size` prompts for each language from the dev or test part of a data set, or of the user's file."""
    rows = _prompts(data, split, size, list(languages), data_dir, source_language, context_language)
    _say(rows, f"{split} prompts" if split else "prompts", data)
    return rows


def _say(rows: pd.DataFrame, what: str, data: str) -> None:
    place = Path(data).expanduser().absolute() if _is_file(data) else f"the data set {data}"
    spoken = f" ({', '.join(rows['language'].unique())})" if "language" in rows else ""
    print(f"Read {len(rows)} {what}{spoken} from {place}{', which is model-written' if data in _BUILT_IN else ''}.")


def _prompts(
    data: str,
    split: str | None,
    size: int | None,
    languages: list[str],
    data_dir: str | None,
    source_language: str | None,
    context_language: str | None,
) -> pd.DataFrame:
    if not _is_file(data):
        sides: dict = {"source_language": source_language or "en", "context_language": context_language}
        return datasets.sample(
            datasets.dataset(data, languages=languages, split=split, data_dir=data_dir, **sides), size
        )
    if context_language:
        raise InputError(f"context_language is for xquad. The passages of {data} are its column 'context': unset it.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* was not used")  # here, the languages also choose among the rows
        only = languages[0] if len(languages) == 1 else None
        rows = read_prompts(data, language=only, source_language=source_language)
    if others := sorted(set(rows["language"]) - set(known.tags(languages))):
        print(f"{data}: leaving out the rows in {', '.join(others)}, which are not among the languages asked for.")
    rows = known.assign(rows, [_as_asked(variety, languages) for variety in known.of_rows(rows)])
    if "split" in rows and split:
        rows, split = rows[rows["split"].str.lower() == split], None
    wanted = rows["language"].isin(known.tags(languages))
    if source_language and "source_language" in rows:
        wanted &= rows["source_language"] == known.tag(source_language)
    if (rows := datasets.sample(rows[wanted], size, split=split) if wanted.any() else rows[wanted]).empty:
        raise InputError(
            f"{data} has no {split or 'such'} rows in {', '.join(languages)}. Set the languages to those of the file."
        )
    return rows


def _as_asked(variety: str, languages: list[str]) -> str:
    """A row's own script stands. A row without one takes that of the languages asked for."""
    return next((asked for asked in known.varieties(languages) if known.tag(asked) == variety), variety)


def sentences(data: str, split: str, size: int | None, directions: Iterable[str], data_dir: str | None) -> pd.DataFrame:
    pairs = (direction.split("-") for direction in directions)
    return pd.concat((prompts(data, split, size, [to], data_dir, source) for source, to in pairs), ignore_index=True)


def probe_rows(data: str, size: int, languages: Iterable[str], data_dir: str | None) -> pd.DataFrame:
    """`size` parallel rows for each language, with English responses of a sentence or two where there is a choice."""
    rows = read_training(data) if _is_file(data) else datasets.dataset(data, languages=languages, data_dir=data_dir)
    check_columns(rows, ["language", "english_response"], f"Probing with {data}")
    rows = rows[rows["language"].isin(known.tags(languages)) & (rows["response"] != rows["english_response"])]
    handy = rows["english_response"].map(len).between(40, 160) & (rows["prompt"].map(len) < 160)
    rows = pd.concat([rows[handy], rows[~handy]]).groupby("language").head(size)
    _say(rows, "parallel rows", data)
    return rows


def training_rows(data: str, language: str, data_dir: str | None, *, without: pd.DataFrame) -> pd.DataFrame:
    """Training rows, less those whose instruction is among the probes' in either language."""
    rows = read_training(data) if _is_file(data) else datasets.dataset(data, languages=language, data_dir=data_dir)
    _say(rows, "training rows", data)
    held_out = {text.split("\n")[0] for text in without.filter(["prompt", "english_prompt"]).to_numpy().ravel()}
    return rows[[text.split("\n")[0] not in held_out for text in rows["prompt"]]]


def exam(task: str, split: str, size: int | None, languages: list[str], data_dir: str | None) -> list[pd.DataFrame]:
    """The items of M-ARC or M-MMLU, and the examples that their shots come from."""
    check_choice("understanding task", task, ("m_arc", "m_mmlu"))
    parts = {split: size, "train" if task == "m_arc" else "dev": None}
    return [datasets.dataset(task, languages=languages, split=s, limit=n, data_dir=data_dir) for s, n in parts.items()]
