"""The same values in a cell, whichever format held it."""

import ast
import contextlib
import json
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from ontarget.columns import LABELS, LISTS, NUMBERS, TEXTS
from ontarget.values import is_missing

_UNPARSED = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_TRUTHS = {"true": True, "1": True, "false": False, "0": False, "": None}


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if is_missing(value) else str(value)


def as_list(cell: Any) -> Any:
    """A list from an array, as Parquet gives one, or from its JSON or Python text. Any other cell stays."""
    if isinstance(cell, np.ndarray | tuple):
        return list(cell)
    return parsed(cell) if isinstance(cell, str) and cell.lstrip().startswith("[") else cell


def parsed(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(*_UNPARSED), warnings.catch_warnings(action="ignore"):
            return parse(text.strip())
    return text


def is_prose(cell: Any) -> bool:
    """Whether a cell reads as a sentence, and not as a name, a label or a number."""
    if not isinstance(cell, str):
        return False
    words = re.findall(r"(?<!\S)[^\W\d_]{2}", cell)
    return len(words) > 3 or bool(re.search(r"[^\W\d][.!?。！？]\s*$|[\u0e00-\u0e7f\u3040-\u9fff]{6}", cell))


def typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Labels are text, and our own numbers and lists are restored, as are the settings that the methods name."""
    labels = frame["method"].map(as_text).unique() if "method" in frame else []
    settings = {name for label in labels for name in re.findall(r"(\w+)=", label)}
    for column in frame:
        is_setting = re.sub(r"_\d+$", "", column) in settings and column not in (*LABELS, *TEXTS)
        frame[column] = _typed(column, frame[column], is_setting)
    return frame


def _typed(column: str, cells: pd.Series, is_setting: bool) -> pd.Series:
    with contextlib.suppress(ValueError, TypeError):
        if column in NUMBERS or is_setting:
            return pd.to_numeric(cells.map(lambda cell: None if cell == "" else cell))
    if column in LISTS:
        return cells.map(lambda cell: None if cell == "" else as_list(cell))
    if column == "check_passed" or is_setting:
        words = cells.map(lambda cell: as_text(cell).lower())
        if set(words) <= set(_TRUTHS):
            return words.map(_TRUTHS)
    if column in LABELS:
        return cells.map(lambda cell: as_text(cell).strip() or None)
    return cells if column in TEXTS else cells.infer_objects()
