"""Keep results safely on disk: one atomic write, one journal, and one job at a time in a folder."""

import contextlib
import glob
import json
import os
import re
import shutil
import socket
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import filelock
import psutil

from ontarget.errors import InputError, first_line
from ontarget.values import digest, json_line, plain

# The built-in data and notebooks lie inside a wheel's package, and beside `lib/` in a checkout.
_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]
DATA = _ROOT / "data"
NOTEBOOKS = _ROOT / "notebooks"

# safetensors, tokenizers and torch report a failed write in errors of their own.
_FAILED_WRITE = re.compile(r"\(os error \d+\)|PytorchStreamWriter|unexpected pos \d+ vs|iostream error")
_THIS_MACHINE = digest(socket.gethostname())[:6]
Item = TypeVar("Item")


@contextlib.contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Turn a failed write inside the block into one clear error."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if not isinstance(error, OSError) and not _FAILED_WRITE.search(str(error)):
            raise
        reason = getattr(error, "strerror", None) or f"the disk may be full ({first_line(error)})"
        raise InputError(
            f"Cannot write to {place}: {reason}. What was saved before is intact: "
            "free some space or choose another folder, and run again to go on."
        ) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden place to write a file or a folder, which replaces `path` only once it is whole."""
    partial = _hidden_beside(path)
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_leftovers(path)
        try:
            yield partial
            _put_in_place(partial, path)
        finally:
            _remove(partial)


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".partial-{_THIS_MACHINE}-{os.getpid()}-{uuid.uuid4().hex[:6]}-{path.name}")


def _remove_leftovers(path: Path) -> None:
    """Remove what killed processes of this machine had begun to write in place of `path`."""
    for leftover in path.parent.glob(f".partial-{_THIS_MACHINE}-*-{glob.escape(path.name)}"):
        process_id = int(leftover.name.split("-")[2])
        if not psutil.pid_exists(process_id):
            _remove(leftover)


def _put_in_place(partial: Path, path: Path) -> None:
    if partial.is_file():
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
    if partial.is_dir() and path.is_dir():  # a folder cannot be renamed onto one that holds files
        replaced = path.rename(_hidden_beside(path))
        partial.rename(path)
        _remove(replaced)
    else:
        partial.replace(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing_all(stem: str | Path, *suffixes: str) -> Iterator[list[Path]]:
    """Do as `replacing` for files that belong together: none is replaced until all are written."""
    if Path(stem).suffix in suffixes:
        stem = Path(stem).with_suffix("")
    paths = [Path(f"{stem}{suffix}").expanduser() for suffix in suffixes]
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(replacing(path)) for path in paths]


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=1, default=plain), "utf-8")


def lock(folder: Path) -> filelock.BaseFileLock:
    """Take a folder for this job. The system frees it when the process ends, however that happens."""
    folder_lock = filelock.FileLock(folder / ".lock")
    try:
        folder_lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another job. Wait for it to end, or choose another folder.") from None
    return folder_lock


def stored_format(card: Path, kind: str, newest: int) -> int:
    """Return the format that a folder's card names. A format newer than `newest` is refused."""
    try:
        version = int(json.loads(card.read_bytes())["format"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{card.parent} is not a {kind} folder, or its {card.name} is damaged. Check the path, or restore it."
        ) from None
    if version > newest:
        raise InputError(
            f"{card.parent} has {kind} format {version}, and this version reads up to {newest}. Upgrade ontarget."
        )
    return version


@contextlib.contextmanager
def claimed(card: Path, kind: str, version: int) -> Iterator[None]:
    """Lock the card's folder for the block, and mark it as holding this `version` of its format."""
    with writing_to(card.parent):
        card.parent.mkdir(parents=True, exist_ok=True)
        folder_lock = lock(card.parent)
    try:
        if not card.exists() or stored_format(card, kind, version) < version:
            write_json(card, {"kind": f"ontarget {kind}", "format": version})
        yield
    finally:
        folder_lock.release()


class Journal:
    """A JSONL file that one process appends to. It is made at the first record, and never rewritten."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: BinaryIO | None = None

    def append(self, records: Iterable[dict[str, Any]]) -> None:
        lines = b"".join(map(json_line, records))
        if not lines:
            return
        with writing_to(self.path.parent):
            if self._file is None:
                self._file = self.path.open("ab")
            self._file.write(lines)
            self._file.flush()

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError), self._file:  # `append` has reported a full disk
                os.fsync(self._file.fileno())


def read_journal(path: Path, parse: Callable[[Any, int], Item]) -> Iterator[Item]:
    """Yield `parse(record, offset)` for each line. A last line that a kill has torn is skipped, other damage named."""
    damaged_lines = []
    offset = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield parse(json.loads(line), offset)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                if line.endswith(b"\n") and line.strip():
                    damaged_lines.append(number)
            offset += len(line)
    if damaged_lines:
        warnings.warn(
            f"{path} has {len(damaged_lines)} damaged lines, the first at line {damaged_lines[0]}. What they held is "
            "missing until the run is made again, which computes only that. Then delete those lines.",
            stacklevel=2,
        )
