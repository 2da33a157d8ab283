"""A file as text, and JSON text as values, within the limits that docs/data.md states."""

import gzip
import json
import re
import warnings
import zlib
from pathlib import Path
from typing import Any

import chardet

from ontarget.errors import InputError

MAX_UNPACKED = 2**30  # bytes
MAX_DEPTH = 100


def suffix_of(path: str | Path) -> str:
    """The ending that names the format, under any `.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def check_unpacked(path: str | Path, size: int) -> None:
    if size > MAX_UNPACKED:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED / 2**30:g} GiB. Split it into parts.")


def read_bytes(path: str | Path) -> bytes:
    path = Path(path).expanduser()
    try:
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        with gzip.open(path) as file:
            check_unpacked(path, file.seek(MAX_UNPACKED + 1))  # this keeps nothing in memory
            file.seek(0)
            return file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}. Fetch or pack it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: str | Path, encoding: str | None = None) -> str:
    data = read_bytes(path)
    options: dict[str, Any] = {"encoding_era": chardet.EncodingEra.MODERN_WEB, "prefer_superset": True}
    taken = encoding or chardet.detect(data, max_bytes=len(data) + 1, **options)["encoding"] or "utf-8"
    try:
        text = data.decode(taken)
    except (UnicodeDecodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {taken} text. Save it as UTF-8, or name its encoding with encoding=."
        ) from error
    if not encoding and not taken.lower().startswith("utf") and not text.isascii():
        warnings.warn(f"{path} was read as {taken}. If its letters look wrong, name its encoding=.", stacklevel=2)
    return text.lstrip("\ufeff")


def split_lines(text: str) -> list[str]:
    """Lines end at LF, CRLF or CR, and not at U+2028 as `str.splitlines` has it."""
    lines = re.split(r"\r*\n" if "\n" in text else r"\r", text.rstrip("\x1a"))
    return lines[:-1] if lines[-1] == "" else lines


def read_lines(path: str | Path, encoding: str | None = None) -> list[str]:
    return split_lines(read_text(path, encoding))


def json_values(path: str | Path, text: str) -> list[Any]:
    """The values of a text that holds one or more, one after another."""
    values, at, space = [], 0, re.compile(r"[\s\ufeff\x1a]*")
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)
    while (start := space.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, at = decoder.raw_decode(text, start)
            if text.count("[", start, at) + text.count("{", start, at) > MAX_DEPTH and _is_too_deep(value):
                raise RecursionError
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}, is not valid JSON: {error.msg}. Mend that line.") from error
        except (RecursionError, ValueError) as error:
            fault = error if isinstance(error, ValueError) else f"It nests deeper than the limit of {MAX_DEPTH} levels"
            line = text.count("\n", 0, start) + 1
            raise InputError(f"{path}, from line {line}: {fault}. Mend that record.") from None
        values.append(value)
    return values


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs) and (lost := [key for key, value in pairs if record[key] != value]):
        raise ValueError(f"One object has two values for {lost[0]!r}")
    return record


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inside = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
    return bool(level)
