"""Run folders: answers saved as they finish, with what made them. docs/runs.md gives the format."""

import json
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from ontarget.columns import IDENTIFIERS, RESULT, UNANSWERED, VERSIONS, spare_names
from ontarget.data.frames import answer_frame, answer_row
from ontarget.data.run_index import OWN_FILE, Entry, Index, Prompt
from ontarget.errors import InputError
from ontarget.launcher import Team
from ontarget.storage import Journal, claimed, stored_format, write_json
from ontarget.values import json_line

FORMAT = 2
_CARD = "run.json"
_LIBRARIES = ("ontarget", "torch", "transformers", "peft", "tokenizers")
Result = dict[str, Any]  # the columns that hold what came of a request: `RESULT`, and perhaps others


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


class Call(Protocol):
    """What a run folder must know of one call of `ot.generate`. Its answers go by prompt, and then by method."""

    prompts: Sequence[Mapping[str, Any]]
    editions: Sequence[str]  # for each method, a hash of what decides its answers and has no column
    provenance: dict[str, Any]

    def key(self, place: int) -> str:
        """Return a hash of all that decides the answer."""

    def old_key(self, place: int, row_number: str) -> str | None:
        """Return its key in format 1 under that row number, or None if such an answer depends on the number."""

    def description(self, place: int) -> dict[str, Any]:
        """Return all its columns but the result's."""

    def is_reusable(self, place: int, result: Result) -> bool:
        """Return whether a result that is stored under its key may stand."""


class RunFolder:
    """One process's store for the answers of one call. It writes a file of its own, so nothing is ever rewritten."""

    def __init__(self, path: str | Path, call: Call) -> None:
        self.path = Path(path).expanduser()
        self.call = call
        self.prompts = Prompt.of_call(call.prompts)
        self.prompt_version = 0
        self.journal: Journal | None = None

    def open(self, stack: ExitStack, team: Team) -> dict[int, Result]:
        def lock_and_load() -> tuple[int, dict[int, Result]]:
            stack.enter_context(claimed(self.path / _CARD, "run", FORMAT))
            index = Index(self.path)
            row_ids = {prompt: str(row["id"]) for prompt, row in zip(self.prompts, self.call.prompts)}
            self.prompt_version = index.prompt_versions.choose(row_ids)
            return self.prompt_version, self._load(index)

        stack.callback(self._close)
        self.prompt_version, results = team.from_first(lock_and_load)
        return results

    def _load(self, index: Index) -> dict[int, Result]:
        entries = self._find(index)
        results = {}
        for (place, entry), record in zip(entries.items(), index.records(entries.values())):
            _, result = _split(record)
            if result["finish"] == UNANSWERED or not self.call.is_reusable(place, result):
                continue
            if entry.old and entry.has_reasoning and result["token_ids"] is None:
                continue  # format 1 may hold a server's answer cut at a tag that it only mentioned
            results[place] = result
            wanted = self._record(place, entry.key, result)
            if not _is_stored_as(wanted, record):  # the same answer, under other columns or in another version
                self._append([wanted])
        return results

    def _find(self, index: Index) -> dict[int, Entry]:
        """Return the latest record of each answer that has one."""
        by_key = {entry.key: entry for entry in index.entries}
        old_row_numbers = index.old_row_numbers()
        methods = len(self.call.editions)
        entries = {}
        for place in range(len(self.prompts) * methods if by_key else 0):
            row_numbers = old_row_numbers.get(self.prompts[place // methods].as_asked, ())
            old_keys = [self.call.old_key(place, number) for number in row_numbers]
            stored = [by_key[key] for key in (self.call.key(place), *old_keys) if key in by_key]
            if stored:
                entries[place] = max(stored, key=lambda entry: (entry.path, entry.offset))
        return entries

    def save(self, results: dict[int, Result]) -> None:
        self._append([self._record(place, self.call.key(place), result) for place, result in results.items()])

    def _record(self, place: int, key: str, result: Result) -> dict[str, Any]:
        prompt, method = divmod(place, len(self.call.editions))
        record = {"key": key, "prompt_version": self.prompt_version}
        where_set = {
            "repeat": self.prompts[prompt].repeat,
            "edition": self.call.editions[method],
            "results": [column for column in result if column not in RESULT],
        }
        record |= {name: value for name, value in where_set.items() if value}
        return record | {"row": answer_row(self.call.description(place), result)}

    def _append(self, records: list[dict[str, Any]]) -> None:
        if self.journal is None:
            numbers = [int(match[1]) for path in self.path.iterdir() if (match := OWN_FILE.fullmatch(path.name))]
            stem = self.path / f"answers-{max(numbers, default=0) + 1:06d}-{uuid.uuid4().hex[:8]}"
            started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            note = self.call.provenance | {"libraries": library_versions(), "started": started}
            write_json(stem.with_suffix(".json"), note)
            self.journal = Journal(stem.with_suffix(".jsonl"))
        self.journal.append(records)

    def _close(self) -> None:
        if self.journal:
            self.journal.close()


def _split(record: dict[str, Any]) -> tuple[dict[str, Any], Result]:
    """Return a record's description and its result."""
    result_columns = [*record.get("results", ()), *RESULT]
    row = record["row"]
    description = {column: row[column] for column in row if column not in result_columns}
    return description, {column: row[column] for column in result_columns}


def _is_stored_as(wanted: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Compare a record with one that was read back. Texts and results need no trip through JSON, which is slow."""
    row = wanted["row"]
    others = {column: cell for column, cell in row.items() if not isinstance(cell, str) and column not in RESULT}
    return wanted | {"row": row | json.loads(json_line(others))} == stored


def is_run(path: Path) -> bool:
    return (path / _CARD).is_file() or any(path.glob("answers-*-*.jsonl"))


def read_run(path: str | Path) -> pd.DataFrame:
    """Read every answer in a run folder, with no model.

    Answers that were made otherwise are told apart by columns, such as `max_new_tokens`, `dtype` and `weights`. If
    the prompts have been changed between calls, there is a column `prompt_version`. If anything else has, such as a
    method's code, there is `method_version`. `ot.summarize` keeps all of these apart.
    """
    folder = Path(path).expanduser()
    stored_format(folder / _CARD, "run", FORMAT)
    index = Index(folder)
    current = index.current()
    if not current:
        raise InputError(f"The run folder {path} holds no answers yet. Run its notebook first.")
    entries = [entry for entry, _ in current]
    identifiers = index.identifiers()

    def answers() -> Iterator[tuple[dict[str, Any], Result]]:
        for entry, record in zip(entries, index.records(entries)):
            description, result = _split(record)
            description["model"] = entry.model
            for column, name in zip(IDENTIFIERS, identifiers[entry.prompt.as_asked]):
                if name != str(description.get(column)):  # one that stays keeps its type
                    description[column] = name
            yield description, result

    frame = answer_frame(answers(), any(entry.has_reasoning for entry in entries))
    prompt_versions = [entry.prompt_version for entry in entries]
    method_versions = [number for _, number in current]
    for column, numbers in zip(VERSIONS, (prompt_versions, method_versions)):
        if len(set(numbers)) > 1:
            frame = frame.rename(columns=spare_names(frame.columns, [column])).assign(**{column: numbers})
    return frame
