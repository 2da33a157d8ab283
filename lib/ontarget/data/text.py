"""Read a file as text, and JSON text as values, within the limits that docs/data.md states."""

import gzip
import json
import re
import zlib
from pathlib import Path
from typing import Any

import chardet

from ontarget.errors import InputError

MAX_UNPACKED = 2**30  # bytes
MAX_DEPTH = 100
# A file's bytes prove these encodings. A code page such as cp1252 could only be guessed, since damaged UTF-8 and
# other code pages fit it too.
_PROVABLE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "iso-2022-jp")
_NOT_BLANK = re.compile(r"[^\s\ufeff\x1a]")


def suffix_of(path: str | Path) -> str:
    """Return the ending that names the format: `.csv` for `a.CSV` and for `a.csv.gz`."""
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
            check_unpacked(path, file.seek(MAX_UNPACKED + 1))  # seeking keeps nothing in memory
            file.seek(0)
            return file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}. Fetch or pack it again.") from error
    except FileNotFoundError:
        raise InputError(f"The file {path} was not found. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: str | Path, encoding: str | None = None) -> str:
    data = read_bytes(path)
    encoding = encoding or chardet.detect(data, include_encodings=_PROVABLE, no_match_encoding="utf-8")["encoding"]
    try:
        return data.decode(encoding or "utf-8").lstrip("\ufeff")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Use a name such as 'utf-8' or 'cp1252'.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} is not {encoding or 'utf-8'} text: see the byte 0x{error.object[error.start]:02x} on line {line}. "
            "If the file is damaged, mend that line. Otherwise save it as UTF-8, or name its encoding: "
            "encoding='cp1252' for Western Windows, 'cp1251' for Cyrillic, 'cp932' for Japanese, 'gbk' for Chinese."
        ) from error


def split_lines(text: str) -> list[str]:
    """Split at LF, CRLF or CR. `str.splitlines` would also split at U+2028."""
    ending = r"\r*\n" if "\n" in text else r"\r"
    lines = re.split(ending, text.rstrip("\x1a"))
    if lines[-1] == "":
        lines.pop()
    return lines


def read_lines(path: str | Path, encoding: str | None = None) -> list[str]:
    return split_lines(read_text(path, encoding))


def json_values(path: str | Path, text: str) -> list[Any]:
    """Return the JSON values of a text that holds one, or several one after another."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)
    values = []
    end = 0
    while next_value := _NOT_BLANK.search(text, end):
        start = next_value.start()
        try:
            value, end = decoder.raw_decode(text, start)
            brackets = text.count("[", start, end) + text.count("{", start, end)
            if brackets > MAX_DEPTH and _is_too_deep(value):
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
    if len(record) < len(pairs):
        for key, value in pairs:
            if record[key] != value:
                raise ValueError(f"One object has two values for {key!r}")
    return record


def _is_too_deep(value: Any, depth: int = 0) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return False
    return depth >= MAX_DEPTH or any(_is_too_deep(item, depth + 1) for item in value)
