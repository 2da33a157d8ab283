"""Where the built-in files are, and how results are kept safely on disk."""

import contextlib
import json
import os
import re
import shutil
import uuid
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import filelock

from ontarget.errors import InputError, first_line
from ontarget.values import plain

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]
DATA = _ROOT / "data"
NOTEBOOKS = _ROOT / "notebooks"


# safetensors, tokenizers and torch report a failed write in errors of their own.
_FAILED_WRITE = re.compile(r"\(os error \d+\)|PytorchStreamWriter|unexpected pos \d+ vs|iostream error")
Item = TypeVar("Item")


def write_json(path: Path, value: Any) -> None:
    """All or nothing."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("w", encoding="utf-8") as file:
            json.dump(value, file, indent=1, default=plain)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError) and (isinstance(error, InputError) or not _FAILED_WRITE.search(str(error))):
            raise
        reason = getattr(error, "strerror", None) or f"the disk may be full ({first_line(error)})"
        raise InputError(
            f"Cannot write to {folder}: {reason}. What was saved before is intact: "
            "free some space or choose another folder, and run again to go on."
        ) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write a file or folder, which becomes `path` only once it is whole."""
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    with writing_to(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            partial.replace(path)
        finally:
            if partial.is_dir():
                shutil.rmtree(partial)
            elif partial.exists():
                partial.unlink()


@contextlib.contextmanager
def replacing_all(stem: str | Path, *suffixes: str) -> Iterator[list[Path]]:
    """The same for files that belong together: none is replaced until all are written."""
    if Path(stem).suffix in suffixes:
        stem = Path(stem).with_suffix("")
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(replacing(Path(f"{stem}{suffix}").expanduser())) for suffix in suffixes]


def json_records(path: Path, take: Callable[[Any, int], Item]) -> Iterator[Item]:
    """`take(record, offset)` for each line of a file that was appended to. Only a torn last line goes unreported."""
    damaged, offset = [], 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield take(json.loads(line), offset)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                damaged += [number] if line.endswith(b"\n") and line.strip() else []
            offset += len(line)
    if damaged:
        warnings.warn(
            f"{path} has {len(damaged)} damaged lines, the first at line {damaged[0]}. What they held is missing until "
            "the run is made again, which computes only that. Then delete those lines.",
            stacklevel=2,
        )


def check_format(card: Path, kind: str, newest: int) -> None:
    try:
        found = int(json.loads(card.read_bytes())["format"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{card.parent} is not a {kind} folder, or its {card.name} is damaged. Check the path, or restore it."
        ) from None
    if found > newest:
        raise InputError(
            f"{card.parent} has {kind} format {found}, and this version reads up to {newest}. Upgrade ontarget."
        )


def lock(folder: Path) -> filelock.BaseFileLock:
    """Take a folder for this job. The system frees it when the process ends, however that happens."""
    held = filelock.FileLock(folder / ".lock")
    try:
        held.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another job. Wait for it to end, or choose another folder.") from None
    return held
