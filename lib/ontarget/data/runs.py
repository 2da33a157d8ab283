"""Run folders: answers saved as they finish, with what made them. docs/runs.md gives the format."""

import contextlib
import json
import os
import time
import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import pandas as pd

from ontarget.columns import CHECKS, IDENTIFIERS, REASONING, RESULT
from ontarget.data.frames import answer_frame, answer_row
from ontarget.data.run_index import OWN_FILE, Index, Prompt, records
from ontarget.errors import InputError
from ontarget.storage import check_format, lock, write_json, writing_to
from ontarget.values import digest, json_line

FORMAT = 1
_LIBRARIES = ("ontarget", "torch", "transformers", "peft", "tokenizers")
_OPTIONAL = {"reasoned": REASONING, "checked": CHECKS}  # a record's flags, for results that not every answer has


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


class RunFolder:
    """One process's handle on a run folder. Each writes a file of its own, so nothing is ever rewritten."""

    def __init__(self, path: str | Path, provenance: dict[str, Any]) -> None:
        self.path = Path(path).expanduser()
        self.provenance = provenance | {"libraries": library_versions()}
        self._weights = digest([provenance["weights"], provenance["dtype"]])[:12]
        self._lock: filelock.BaseFileLock | None = None
        self._file: BinaryIO | None = None

    def claim(self, prompts: Sequence[Mapping[str, Any]]) -> dict[int, str]:
        """Lock the folder. Returns the ids, by place, of the prompts that it has under another row number."""
        with writing_to(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = lock(self.path)
            if not (self.path / "run.json").exists():
                write_json(self.path / "run.json", {"kind": "ontarget run", "format": FORMAT})
        self._index = _index(self.path)
        original, wanted = self._index.original, list(map(Prompt.of, prompts))
        taken, free = {original.get(prompt) for prompt in wanted}, defaultdict(list)
        for prompt in reversed(dict.fromkeys(original.values())):
            if prompt.is_numbered and prompt not in taken:
                free[prompt.content].append(prompt.id)
        moved = ((i, prompt) for i, prompt in enumerate(wanted) if prompt.is_numbered and prompt not in original)
        return {i: free[prompt.content].pop() for i, prompt in moved if free.get(prompt.content)}

    def results(
        self, keys: Sequence[str], describe: Callable[[int], dict], is_sound: Callable[[int, dict], bool]
    ) -> list[dict | None]:
        """After `claim`, the result that it has for each key. Both functions take a key's place."""
        current = {id(entry) for entry in self._index.current()}
        by_key = {entry.key: entry for entry in self._index.entries}
        entries = [by_key.get(key) for key in keys]
        del self._index, by_key
        found: list[dict | None] = [None] * len(keys)
        for i, record in zip((i for i, entry in enumerate(entries) if entry), records(filter(None, entries))):
            if is_sound(i, result := _parts(record)[1]):
                found[i], description = result, describe(i)
                # It is saved again if its other columns changed, or if another answer has replaced it since.
                if not _is_stored_as(answer_row(description, result), record["row"]) or id(entries[i]) not in current:
                    self.append({keys[i]: (description, result)})
            entries[i] = None
        return found

    def _record(self, key: str, description: dict, result: dict) -> dict:
        record = {"key": key, "weights": self._weights, "row": answer_row(description, result), "placed": True}
        return record | {flag: True for flag, columns in _OPTIONAL.items() if columns[0] in result}

    def append(self, answers: dict[str, tuple[dict, dict]]) -> None:
        """Save each answer's description and result under its key."""
        with writing_to(self.path):
            if self._file is None:
                count = max(
                    (int(own[1]) for p in self.path.iterdir() if (own := OWN_FILE.fullmatch(p.name))), default=0
                )
                stem = self.path / f"answers-{count + 1:06d}-{uuid.uuid4().hex[:8]}"
                started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                write_json(stem.with_suffix(".json"), self.provenance | {"started": started})
                self._file = stem.with_suffix(".jsonl").open("ab")
            self._file.write(b"".join(json_line(self._record(key, *parts)) for key, parts in answers.items()))
            self._file.flush()

    def spare(self) -> dict[str, dict]:
        """A server's replies to a call that did not end. Some are no answer yet, as a retry's earlier samples."""
        with contextlib.suppress(OSError, ValueError):  # without them, they are asked for again
            return json.loads((self.path / "spare.json").read_bytes())
        return {}

    def keep_spare(self, replies: dict[str, dict]) -> None:
        with contextlib.suppress(OSError):
            if replies:
                write_json(self.path / "spare.json", dict(replies))
            else:
                (self.path / "spare.json").unlink()

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError), self._file:  # a full disk has been reported by `append`
                os.fsync(self._file.fileno())
        if self._lock:
            self._lock.release()


def _is_stored_as(row: dict, stored: dict) -> bool:
    """Texts and the results themselves need no trip through JSON, which is slow."""
    others = {name: value for name, value in row.items() if not isinstance(value, str) and name not in RESULT}
    return row | json.loads(json_line(others)) == stored


def is_run(path: Path) -> bool:
    return (path / "run.json").is_file() or any(path.glob("answers-*-*.jsonl"))


def read_run(path: str | Path) -> pd.DataFrame:
    """The answers in a run folder, with no model. Where a prompt and method were run again, the latest counts.

    Where several prompts have had one id, the later ones get `~2` and so on after their `id` and `question`.
    """
    index = _index(Path(path).expanduser())
    if not (latest := index.current()):
        raise InputError(f"The run folder {path} holds no answers yet. Run its notebook first.")
    suffixes = index.suffixes(latest)
    if edited := [prompt.id for prompt in suffixes if not prompt.is_numbered]:
        warnings.warn(
            f"In {path}, {len(edited)} ids have had another prompt before, such as {edited[0]!r}. The answers to both "
            f"are kept, the later as '{edited[0]}~2'. Leave out those that you no longer want.",
            stacklevel=2,
        )

    def parts() -> Iterator[tuple[dict, dict]]:
        for entry, record in zip(latest, records(latest)):
            row, prompt = record["row"], index.original[entry.prompt]
            if prompt != entry.prompt:
                renumber(row, prompt.id)
            for column in (column for column in IDENTIFIERS if suffixes and column in row):
                row[column] = f"{row[column]}{suffixes.get(prompt, {}).get(column, '')}"
            yield _parts(record)

    return answer_frame(parts(), any(entry.has_reasoning for entry in latest))


def renumber(row: dict, number: str) -> None:
    """A `question` that only repeats the id follows it."""
    row |= {column: number for column in IDENTIFIERS if row.get(column) == row["id"]}


def _parts(record: dict) -> tuple[dict, dict]:
    """Its description and its result. Without its flag, a column such as `reasoning` came with the prompt."""
    row = record["row"]
    results = [*(name for flag, columns in _OPTIONAL.items() if record.get(flag) for name in columns), *RESULT]
    return {name: row[name] for name in row if name not in results}, {name: row[name] for name in results}


def _index(folder: Path) -> Index:
    check_format(folder / "run.json", "run", FORMAT)
    return Index(folder)
