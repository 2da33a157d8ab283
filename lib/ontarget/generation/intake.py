"""The one door for prompts: any form that a caller may give, tidied once into a frame."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from ontarget import languages
from ontarget.data import names
from ontarget.data.cells import as_text, is_prose
from ontarget.data.frames import tidy_prompts, unused_columns
from ontarget.errors import InputError
from ontarget.guard.wrapper import is_built_in
from ontarget.methods.base import Method
from ontarget.values import has_text

Prompts: TypeAlias = pd.DataFrame | str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]
_TEXT_COLUMNS = {"prompt", "source_text", "messages", "question", "instruction"}  # a Series with one is a row


def as_prompts(prompts: Any, language: str | None) -> pd.DataFrame:
    """Return the prompts as a tidy frame in which every row has a language, or `und` where `auto` cannot tell it.

    `language` is for rows that name none. Outside a frame it is by default `auto`.
    """
    if isinstance(prompts, str | Mapping | pd.Series | list | tuple):
        prompts = _as_frame(prompts)
        language = language or languages.AUTO
    names.check_wanted_language(prompts)
    if isinstance(prompts, pd.DataFrame) and "language" not in prompts:
        prompts = names.adopt(prompts, "language", {})  # from `lang` or the like, which `language=` must not overrule
    if not isinstance(prompts, pd.DataFrame) or not (language or "language" in prompts):
        return tidy_prompts(prompts)  # which says what is missing

    wanted = prompts.get("language", pd.Series(None, index=prompts.index)).astype(object)
    if language:
        wanted = wanted.where(wanted.map(has_text).astype(bool), language)
    tidy = tidy_prompts(prompts.assign(language=wanted))
    is_open = tidy["language"].isin([languages.AUTO, languages.UNKNOWN])
    if not is_open.any():
        return tidy
    if "source_text" in tidy and tidy.loc[is_open, "source_text"].map(has_text).any():
        raise InputError("A translation must name the language to translate into. Pass language=.")

    from ontarget.verdicts import requests  # prompts that name their language need no detector
    from ontarget.verdicts.detectors import get_detector

    return requests.with_languages(tidy, get_detector("auto"))


def warn_of_unread_texts(prompts: pd.DataFrame, methods: Sequence[Method]) -> None:
    """Name the columns of sentences, such as passages under an unusual name, that no prompt shows."""
    if not all(map(is_built_in, methods)):
        return  # a user's method may read any column
    templates = " ".join(method.style_for(None) for method in methods)
    unread = []
    for name in unused_columns(prompts):
        if f"{{{name}}}" not in templates and any(is_prose(as_text(cell)) for cell in prompts[name]):
            unread.append(name)
    if unread:
        warnings.warn(
            f"No prompt shows the texts in the columns {', '.join(map(repr, unread))}. If the model should read one, "
            "rename it 'context' (a passage) or 'system', or add it to 'prompt'.",
            stacklevel=3,
        )


def _as_frame(prompts: Any) -> pd.DataFrame:
    """Make a frame of a text, a dict, a list or column of either, or the turns of one conversation."""
    is_column = isinstance(prompts, pd.Series) and _TEXT_COLUMNS.isdisjoint(prompts.index)
    items = list(prompts) if is_column or isinstance(prompts, list | tuple) else [prompts]
    if not items:
        raise InputError("The list of prompts is empty. Give at least one.")
    rows = []
    for item in items:
        if isinstance(item, str):
            rows.append({"prompt": item})
        elif isinstance(item, Mapping | pd.Series):
            rows.append(dict(item))
        else:
            raise InputError(
                f"A prompt is a text, or a dict such as {{'prompt': ..., 'language': 'fr'}}, not {item!r}."
            )
    if all("role" in row and "content" in row for row in rows):
        last_role = rows[-1]["role"]
        if last_role != "user":
            raise InputError(f"A conversation to answer ends with the user's turn, not with a {last_role!r} one.")
        return pd.DataFrame({"messages": [rows]})
    return pd.DataFrame(rows, dtype=object).infer_objects()
