"""Read what a data parameter names: a data set, or the user's own file."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ontarget import languages as language_names
from ontarget.data import datasets
from ontarget.data.reading import read_prompts
from ontarget.errors import InputError, check_choice

MODEL_WRITTEN = ("instructions", "sentences", "passages", "training", "probes")


def is_file(data: str) -> bool:
    if not Path(data).suffix:
        check_choice("data set (or give a file)", data, datasets.LOADERS)
    return data not in datasets.LOADERS


def say_read(rows: pd.DataFrame, what: str, data: str) -> None:
    """Print how many rows were read, and from where."""
    if "language" in rows:
        what += f" ({', '.join(rows['language'].dropna().unique())})"
    if is_file(data):
        place = str(Path(data).expanduser().absolute())
    elif data in MODEL_WRITTEN:
        place = f"the data set {data}, which is model-written"
    else:
        place = f"the data set {data}"
    print(f"Read {len(rows)} {what} from {place}.")


def select(rows: pd.DataFrame, is_kept: pd.Series, others: str) -> pd.DataFrame:
    """Return the rows that are kept, and print how many are not. `others` says what those are."""
    if not is_kept.all():
        print(f"Left out: {(~is_kept).sum()} of {len(rows)} rows, {others}.")
    return rows[is_kept]


def in_languages(rows: pd.DataFrame, languages: Iterable[str], column: str = "language") -> pd.DataFrame:
    is_wanted = rows[column].isin(language_names.tags(languages))
    others = ", ".join(rows.loc[~is_wanted, column].fillna("missing").unique())
    return select(rows, is_wanted, f"whose {column} is {others}")


def prompts(
    data: str,
    split: str | None,
    size: int | None,
    languages: Iterable[str],
    data_dir: str | None,
    source_language: str | None = None,
    context_language: str | None = None,
    columns: dict[str, str] | None = None,
) -> pd.DataFrame:
    """Return `size` prompts for each language, from the dev or test part of a data set or a file."""
    if is_file(data):
        if context_language:
            raise InputError(f"context_language is for xquad. Unset it: {data} has its passages in a column.")
        rows = _from_file(data, split, list(languages), source_language, columns)
    elif columns:
        raise InputError(f"The parameter columns is for a file of your own. Empty it: {data} is a data set.")
    else:
        rows = datasets.dataset(
            data,
            languages=languages,
            source_language=source_language or "en",
            context_language=context_language,
            split=split,
            data_dir=data_dir,
        )
    drawn = datasets.sample(rows, size)
    say_read(drawn, f"of {len(rows)} {split} prompts" if split else f"of {len(rows)} prompts", data)
    return drawn


def with_system(rows: pd.DataFrame, system: str | None) -> pd.DataFrame:
    """Give the system prompt to each row that has none."""
    if not system:
        return rows
    given = rows.reindex(columns=["system"])["system"].astype(str).fillna("")
    return rows.assign(system=[text if text.strip() else system for text in given])


def _from_file(
    path: str, split: str | None, languages: list[str], source_language: str | None, columns: dict[str, str] | None
) -> pd.DataFrame:
    rows = in_languages(_read(path, languages, source_language, columns), languages)
    if source_language:
        rows = in_languages(rows, [source_language], "source_language")
    if split and "split" in rows:
        rows = select(rows, rows["split"].astype(str).str.lower() == split, f"whose split is not {split}")
    elif split and len(rows):
        rows = datasets.sample(rows, split=split)
    if rows.empty:
        raise InputError(
            f"{path} has no {split or 'such'} rows in {', '.join(languages)}. Set the languages to those of the file."
        )

    # A row that names no script takes that of the language asked for.
    asked: dict[str, str] = {}
    for variety in language_names.varieties(languages):
        asked.setdefault(language_names.tag(variety), variety)
    return language_names.assign(rows, [asked.get(variety, variety) for variety in language_names.of_rows(rows)])


def _read(path: str, languages: list[str], source_language: str | None, columns: dict[str, str] | None) -> pd.DataFrame:
    """Read a file of prompts. The notebook's languages fill in only if the file does not name its own."""
    with contextlib.suppress(InputError):
        rows = read_prompts(path, columns=columns)
        if not source_language or "source_language" in rows:
            return rows
    language = languages[0] if len(languages) == 1 else None
    return read_prompts(path, columns=columns, language=language, source_language=source_language)
