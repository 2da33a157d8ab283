"""Convert cells, so that every file format gives the same values."""

import ast
import contextlib
import json
import math
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from ontarget.columns import LABELS, LISTS, NUMBERS, TEXTS
from ontarget.errors import InputError
from ontarget.values import is_missing, without_surrogates

_TRUTHS = {"true": True, "1": True, "false": False, "0": False, "": None}
_NUMBER_WORDS = {
    **dict.fromkeys(("true", "yes"), 1.0),
    **dict.fromkeys(("false", "no"), 0.0),
    **dict.fromkeys(("", "na", "n/a", "#n/a", "<na>", "none", "null"), math.nan),
}
_ALWAYS_TEXT = (*TEXTS, "reasoning", "gold", "context", "system", "task", "set")
_WORD = re.compile(r"(?<!\S)[^\W\d_]{2}")
_SENTENCE_END = re.compile(r"[^\W\d][.!?。！？]\s*$")
_UNSPACED_WORDS = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{6}")  # Thai, Japanese and Chinese


def as_text(value: Any) -> str:
    if is_missing(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value)


def as_valid_text(value: Any) -> str:
    """Return a cell as text that a column of pandas' own string type can hold: without lone surrogates."""
    return without_surrogates(as_text(value))


def as_list(cell: Any) -> Any:
    """Return a list for an array, a tuple, or a list written as text. Return any other cell as it is."""
    if isinstance(cell, np.ndarray | tuple):
        return list(cell)
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        return parsed(cell)
    return cell


def parsed(text: str) -> Any:
    """Return the value of a JSON or Python literal, or the text itself if it is neither."""
    faults = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(*faults), warnings.catch_warnings(action="ignore"):
            return parse(text.strip())
    return text


def numbers_in(cells: pd.Series) -> pd.Series:
    """Return a metric's column as floats, with 1 and 0 for true and false. The index must count the rows from 0."""
    numbers = []
    for row, cell in zip(cells.index, cells):
        text = as_text(cell).strip().lower()
        try:
            number = float(_NUMBER_WORDS.get(text, text))
        except ValueError:
            raise InputError(
                f"The column {cells.name!r} cannot be a metric: row {row + 1} holds {as_text(cell)[:40]!r}. "
                "Each cell must be a number such as 0.5, true or false, or empty."
            ) from None
        if math.isinf(number):
            raise InputError(
                f"The column {cells.name!r} has no mean: row {row + 1} is infinite. "
                "Cap such values, or empty those cells to leave them out."
            )
        numbers.append(number)
    return pd.Series(numbers, index=cells.index, dtype=float)


def is_prose(cell: Any) -> bool:
    """Return whether a cell reads as a sentence, and not as a name, a label or a number."""
    if not isinstance(cell, str):
        return False
    return len(_WORD.findall(cell)) > 3 or bool(_SENTENCE_END.search(cell) or _UNSPACED_WORDS.search(cell))


def typed(frame: pd.DataFrame, every_column: bool = False) -> pd.DataFrame:
    """Give our own columns their types: labels, numbers, lists and truth values.

    `every_column` is for a CSV or a workbook that we wrote, where the settings of a user's method are text too.
    """
    for name in frame:
        cells = frame[name]
        if name in LABELS:
            frame[name] = cells.map(_as_label)
        elif name in LISTS:
            frame[name] = _without_blanks(cells).map(as_list)
        elif name in NUMBERS or (name == "meaning" and "meaning_model" in frame):
            with contextlib.suppress(ValueError, TypeError):  # a user's column of that name may hold anything
                frame[name] = pd.to_numeric(_without_blanks(cells))
        elif name == "check_passed" or (name == "faithful" and "meaning_model" in frame):
            frame[name] = _as_truths(cells)
        elif every_column and name not in _ALWAYS_TEXT:
            frame[name] = _as_written(cells)
        elif name not in TEXTS:
            with contextlib.suppress(UnicodeEncodeError):  # only an object column holds lone surrogates
                frame[name] = cells.infer_objects()
    return frame


def _as_label(cell: Any) -> Any:
    if isinstance(cell, dict | list):
        return cell
    return as_text(cell).strip() or None


def _without_blanks(cells: pd.Series) -> pd.Series:
    return cells.mask(cells == "", None)


def _as_truths(cells: pd.Series) -> pd.Series:
    words = cells.map(as_valid_text).str.lower()
    if set(words) <= set(_TRUTHS):
        return words.map(_TRUTHS)
    return cells


def _as_written(cells: pd.Series) -> pd.Series:
    """Undo `ot.write` for a column of numbers or truth values. Text such as `007` is not how it writes a number."""
    cells = _without_blanks(cells)
    texts = set(cells.dropna())
    if texts and texts <= {"True", "False"}:
        return _as_truths(cells)
    if texts and all(map(_is_number, texts)):
        return pd.to_numeric(cells)
    return cells.infer_objects()


def _is_number(text: str) -> bool:
    try:
        return str(float(text)) in (text, f"{text}.0") and text != "nan"
    except ValueError:
        return False
