"""Cells of a frame and arguments: what they hold, and their JSON."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd


def has_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def several(names: str | Iterable[str]) -> list[str]:
    """An argument that takes one name or several."""
    return [names] if isinstance(names, str) else list(names)


def plain(value: Any) -> Any:
    """For `json.dumps(default=...)`: arrays and scalars as Python values, anything else as text."""
    if isinstance(value, pd.DataFrame):
        return value.to_dict("list")
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    return None if is_missing(value) else value


def json_line(record: dict[str, Any]) -> bytes:
    text = json.dumps(_with_nulls(record), ensure_ascii=False, default=plain)
    # Lone surrogates cannot be UTF-8, and other tools would break lines at the separators.
    return re.sub("[\x85\u2028\u2029\ud800-\udfff]", lambda m: f"\\u{ord(m[0]):04x}", text).encode() + b"\n"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=plain).encode()).hexdigest()[:32]
