"""A method's setting as plain data that differs whenever the setting does."""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any

import pandas as pd
import torch

from ontarget.values import is_missing

_TOLD_BY_TEXT = Number | bytes | range | PurePath | Enum | date | timedelta | torch.dtype | torch.device


def fingerprint(value: Any) -> Any:
    """Raises `TypeError` for a module, a function or any other object whose text does not tell what it holds."""
    if isinstance(value, str | int | float) or is_missing(value):
        return value
    if isinstance(value, pd.DataFrame):
        is_numbered = value.index.equals(pd.RangeIndex(len(value)))
        return fingerprint(value.to_dict("list" if is_numbered else "split"))
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: fingerprint(item) for key, item in value.items()}
    if isinstance(value, Mapping | pd.Series):
        return fingerprint(list(value.items()))
    if isinstance(value, list | tuple):
        return [fingerprint(item) for item in value]
    if isinstance(value, set | frozenset):
        return [fingerprint(item) for item in sorted(value, key=str)]
    if hasattr(value, "tolist"):  # a tensor or an array
        return fingerprint(value.tolist())
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if isinstance(value, _TOLD_BY_TEXT):
        return str(value)
    if isinstance(getattr(type(value), "identity", None), property):  # another method
        if (identity := value.identity) is not None:
            return identity
    elif is_dataclass(value) and not isinstance(value, type):
        return [type(value).__name__, {field.name: fingerprint(getattr(value, field.name)) for field in fields(value)}]
    raise TypeError(f"a {type(value).__name__}")
