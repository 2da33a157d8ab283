"""Small helpers for the cells of a frame and for arguments: what they hold, their JSON and their hashes."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import pandas as pd

# Lone surrogates cannot be written as UTF-8, and other tools would break a line at the Unicode separators.
_UNSAFE_IN_A_LINE = re.compile("[\x85\u2028\u2029\ud800-\udfff]")


def has_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def records(frame: pd.DataFrame, columns: list[str]) -> Iterator[dict[str, Any]]:
    """Yield each row as a dict of those of the columns that the frame has. It is far quicker than pandas' own."""
    present = [name for name in columns if name in frame]
    for _, *cells in zip(range(len(frame)), *(frame[name].tolist() for name in present)):
        yield dict(zip(present, cells))


def several(names: str | Iterable[str]) -> list[str]:
    """Return as a list an argument that takes one name or several."""
    return [names] if isinstance(names, str) else list(names)


def without_surrogates(text: str) -> str:
    """Replace each lone surrogate, which is half a character, by U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain(value: Any) -> Any:
    """Convert what `json.dumps` cannot: arrays and their scalars to Python values, and anything else to text."""
    if isinstance(value, pd.DataFrame):
        return value.to_dict("list")
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value)


def json_line(record: dict[str, Any]) -> bytes:
    """Return a record as one line of JSONL, with missing values as null."""
    text = json.dumps(_with_nulls(record), ensure_ascii=False, default=plain)
    escaped = _UNSAFE_IN_A_LINE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return escaped.encode() + b"\n"


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(item) for key, item in value.items()}
    return None if is_missing(value) else value


def digest(value: Any) -> str:
    """Return a hash of a value's JSON. Stored keys rest on it, so it must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=plain).encode()).hexdigest()[:32]
