"""Which records a run folder holds, and which of them belong together. The records themselves stay on disk."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from ontarget.columns import CHECKS, LANGUAGES, PROVENANCE, REASONING, SEARCH, UNANSWERED, spare_names
from ontarget.data.chats import passage
from ontarget.data.frames import with_contrast
from ontarget.storage import read_journal
from ontarget.values import digest, has_text, is_missing, plain, without_surrogates

OWN_FILE = re.compile(r"answers-(\d+)-[0-9a-f]{8}\.jsonl")


def short_fingerprint(fingerprint: str) -> str:
    """Return what the columns `weights` and `base_weights` hold. It names no folder."""
    return digest(fingerprint)[:12]


def _texts(row: Mapping[str, Any], *columns: str) -> tuple[str, ...]:
    return tuple(row[column] if has_text(row.get(column)) else "" for column in columns)


def _scope(row: Mapping[str, Any]) -> tuple[str, ...]:
    return _texts(row, *LANGUAGES, "script", "task", "set")


def _model_input(row: Mapping[str, Any]) -> tuple[str, ...]:
    """Return all that a row gives the model to read."""
    history = row.get("history")
    turns = json.dumps(history, sort_keys=True, default=plain) if isinstance(history, list) and history else ""
    return *_texts(row, "prompt", "source_text", "system"), passage(row), turns


def _is_row_number(row_id: Any) -> bool:
    return isinstance(row_id, str) and row_id.isdecimal()


def _repeats(rows: Sequence[Mapping[str, Any]]) -> list[int]:
    """Return, for each row with a mere row number, how many such rows before it have the same prompt."""
    seen: Counter[tuple] = Counter()
    repeats = []
    for row in rows:
        content = (_scope(row), _model_input(row))
        repeats.append(seen[content] if _is_row_number(row["id"]) else 0)
        seen[content] += _is_row_number(row["id"])
    return repeats


def stable_ids(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return ids that do not depend on the rows' order: a row number gives way to a hash of the row's prompt."""
    ids = []
    for row, repeat in zip(rows, _repeats(rows)):
        if _is_row_number(row["id"]):
            ids.append(digest([_scope(row), _model_input(row), repeat]))
        else:
            ids.append(str(row["id"]))
    return ids


class Prompt(NamedTuple):
    """One prompt, whatever its place in a file. The numbers are Python's hashes, and are never stored."""

    name: str | int  # the user's id, or for a mere row number the text that is asked
    scope: tuple[str, ...]  # its languages, task and set
    model_input: int
    repeat: int  # a call may ask one prompt several times, for several samples
    right_answers: int  # its gold and its reference

    @classmethod
    def of(cls, row: Mapping[str, Any], repeat: int) -> "Prompt":
        name = hash(_texts(row, "prompt", "source_text")) if _is_row_number(row["id"]) else str(row["id"])
        gold = "" if is_missing(row.get("gold")) else json.dumps(row["gold"], default=plain)
        return cls(name, _scope(row), hash(_model_input(row)), repeat, hash((gold, _texts(row, "reference"))))

    @classmethod
    def of_call(cls, rows: Sequence[Mapping[str, Any]]) -> list["Prompt"]:
        return [cls.of(row, repeat) for row, repeat in zip(rows, _repeats(rows))]

    @property
    def is_numbered(self) -> bool:
        return isinstance(self.name, int)

    @property
    def as_asked(self) -> "Prompt":
        """The prompt without its right answers, which decide nothing that the model says."""
        return self._replace(right_answers=0)


class PromptVersions:
    """The sets of prompts that a folder has seen. A call that changes a prompt starts a new one, numbered from 1."""

    def __init__(self) -> None:
        self._versions: dict[int, dict[tuple, set[Prompt]]] = defaultdict(lambda: defaultdict(set))

    def add(self, version: int, prompt: Prompt, row_id: str) -> None:
        for name in (prompt.name, row_id):
            self._versions[version][name, prompt.scope].add(prompt)

    def choose(self, row_ids: Mapping[Prompt, str]) -> int:
        """Return the version that has the most of a call's prompts and contradicts none of them, or else a new one."""
        fitting = []
        for version, by_name in self._versions.items():
            new_prompts = [prompt for prompt in row_ids if prompt not in by_name.get((prompt.name, prompt.scope), ())]
            names = {(prompt.name, prompt.scope) for prompt in new_prompts}
            # A text that is wholly new may be a stored one in other words, if it takes a row that the call drops.
            reworded_scopes = {scope for name, scope in names if isinstance(name, int) and (name, scope) not in by_name}
            names |= {(row_id, prompt.scope) for prompt, row_id in row_ids.items() if prompt.scope in reworded_scopes}
            if all(by_name.get(name, set()) <= row_ids.keys() for name in names):
                fitting.append((-len(new_prompts), version))
        return max(fitting)[1] if fitting else max(self._versions, default=0) + 1


class Entry(NamedTuple):
    """Where a record lies, and what tells it from the others."""

    path: Path
    offset: int
    key: str
    model: str
    weights: str
    system: tuple[str, ...]  # the method, the search, and the rest of `PROVENANCE`
    edition: str
    prompt: Prompt
    prompt_version: int
    id: str
    question: str
    has_reasoning: bool
    is_answered: bool
    old: "OldRecord | None"


class OldRecord(NamedTuple):
    """What the migration needs to know of a record in format 1."""

    answer: int  # a hash
    is_placed: bool  # if not, its prompt may be stored under other row numbers too


class Index:
    """An entry for each record in a run folder, in the order in which they were written."""

    def __init__(self, folder: Path) -> None:
        # Files that we did not name, such as copies, come first: they add what is missing, and replace nothing.
        paths = sorted(folder.glob("answers-*.jsonl"), key=lambda path: (bool(OWN_FILE.fullmatch(path.name)), path))
        self._old_provenance = _old_provenance(folder)
        self._shared: dict[Any, Any] = {}
        entries: list[Entry] = []
        for path in filter(Path.is_file, paths):
            entries += read_journal(path, partial(self._entry, path))
        self._shared.clear()

        self.prompt_versions = PromptVersions()
        self.entries = []
        for _, of_one_file in groupby(_with_old_repeats(entries), key=lambda entry: entry.path):
            of_one_call = list(of_one_file)
            if of_one_call[0].old:
                version = self.prompt_versions.choose({entry.prompt: entry.id for entry in of_one_call})
                of_one_call = [entry._replace(prompt_version=version) for entry in of_one_call]
            for entry in of_one_call:
                self.prompt_versions.add(entry.prompt_version, entry.prompt, entry.id)
            self.entries += of_one_call

    def _entry(self, path: Path, record: dict[str, Any], offset: int) -> Entry:
        def once(value: Any) -> Any:
            """Hold equal values once: a large run must fit in memory."""
            return self._shared.setdefault(value, value)

        row = self._migrated(record)["row"]
        if not {"answer", "token_ids", "finish"} <= row.keys():
            raise KeyError
        is_old = "prompt_version" not in record
        return Entry(
            path=path,
            offset=offset,
            key=str(record["key"]),
            model=once(row["model"]),
            weights=once(row["weights"]),
            system=once(tuple(str(row.get(column)) for column in ("method", *SEARCH, *PROVENANCE))),
            edition=once(record.get("edition", "")),
            prompt=once(Prompt.of(row, record.get("repeat", 0))),
            prompt_version=record.get("prompt_version", 0),
            id=once(str(row["id"])),
            question=once(str(row.get("question"))),
            has_reasoning="reasoning" in record.get("results", ()),
            is_answered=row["finish"] != UNANSWERED,
            old=OldRecord(hash(row["answer"]), bool(record.get("placed"))) if is_old else None,
        )

    def _migrated(self, record: dict[str, Any]) -> dict[str, Any]:
        return record if "prompt_version" in record else _from_format_1(record, self._old_provenance)

    def records(self, entries: Iterable[Entry]) -> Iterator[dict[str, Any]]:
        """Read the entries' records, in the present format."""
        shared: dict[Any, Any] = {}
        once = shared.setdefault  # to save memory, equal values are held once
        for path, of_one_file in groupby(entries, key=lambda entry: entry.path):
            with path.open("rb") as file:
                for entry in of_one_file:
                    file.seek(entry.offset)
                    record = self._migrated(json.loads(file.readline()))
                    row = record["row"]
                    row["finish"] = once(row["finish"], row["finish"])
                    tokens = row["token_ids"]
                    if tokens:
                        row["token_ids"] = list(map(once, tokens, tokens))[:]  # [:] trims the list's spare capacity
                    yield record

    def current(self) -> list[tuple[Entry, int]]:
        """Return every answer once, with the version of its method, from 1.

        A record replaces an earlier one of the same answer. Two records that agree in every column, but not in their
        key, were decided by something that has no column, such as a chat template. They get different versions.
        """
        names = self._latest_names()
        variants: dict[tuple, list[Entry]] = defaultdict(list)
        for entry in _without_old_twins(_without_repaired(self.entries)):
            entry = entry._replace(model=names[entry.weights, Path(entry.model).name])
            alike = variants[entry.model, entry.system, entry.edition, entry.prompt_version, entry.prompt]
            for place, earlier in enumerate(alike):
                if earlier.key == entry.key:
                    alike[place] = entry
                    break
            else:
                alike.append(entry)

        versions: dict[tuple, dict[tuple, int]] = defaultdict(dict)
        current = []
        for (model, system, edition, prompt_version, _), alike in variants.items():
            known = versions[model, system, prompt_version]
            for place, entry in enumerate(alike):
                current.append((entry, known.setdefault((edition, place), len(known) + 1)))
        return current

    def _latest_names(self) -> dict[tuple[str, str], str]:
        """Return one name for each model, though its folder may have been given as `m`, `./m` or in full."""
        models = dict.fromkeys((entry.weights, entry.model) for entry in reversed(self.entries))
        return {(weights, Path(model).name): model for weights, model in reversed(models)}

    def identifiers(self) -> dict[Prompt, tuple[str, str]]:
        """Return each prompt's first `id` and last `question`. If another had them before, they end in `~2`."""
        first_ids: dict[Prompt, str] = {}
        questions: dict[Prompt, str] = {}
        for entry in self.entries:
            prompt = entry.prompt.as_asked
            first_ids.setdefault(prompt, entry.id)
            questions[prompt] = first_ids[prompt] if entry.question == entry.id else entry.question
        uses: Counter[tuple] = Counter()
        identifiers = {}
        for prompt, row_id in first_ids.items():
            question = questions[prompt]
            uses[prompt.scope, row_id] += 1
            uses[prompt.scope, row_id, question] += 1
            suffix = f"~{uses[prompt.scope, row_id]}" if uses[prompt.scope, row_id] > 1 else ""
            if uses[prompt.scope, row_id, question] > 1:
                question += suffix
            identifiers[prompt] = row_id + suffix, question
        return identifiers

    def old_row_numbers(self) -> dict[Prompt, set[str]]:
        """Return the row numbers under which format 1 has each prompt. Its keys rest on them."""
        numbers = defaultdict(set)
        for entry in self.entries:
            if entry.old and entry.prompt.is_numbered:
                numbers[entry.prompt.as_asked].add(entry.id)
        return numbers


def _without_repaired(entries: list[Entry]) -> list[Entry]:
    """Drop the unanswered rows that were asked again. The later reply may have named other `weights`."""

    def request(entry: Entry) -> tuple:
        method = entry.system[0]
        return entry.key, method, entry.prompt_version

    failed_keys = {entry.key for entry in entries if not entry.is_answered}
    latest = {request(entry): entry for entry in entries if entry.key in failed_keys}
    return [entry for entry in entries if entry.is_answered or latest[request(entry)] is entry]


# The migration from format 1. It changes no file.


def _old_provenance(folder: Path) -> dict[str, dict[str, Any]]:
    """Return the notes that stand beside the journals, by the hash through which a format 1 record refers to them."""
    notes = {}
    for path in sorted(folder.glob("answers-*.json")):
        with suppress(OSError, ValueError, LookupError, TypeError):  # without its note, a record keeps the bare hash
            note = json.loads(path.read_bytes())
            notes[digest([note["weights"], note["dtype"]])[:12]] = note
    return notes


def _from_format_1(record: dict[str, Any], provenance: dict[str, dict[str, Any]]) -> dict[str, Any]:
    row = with_contrast(record["row"])
    for name, spare in spare_names(row, [*PROVENANCE, UNANSWERED]).items():
        row[spare] = row.pop(name)
    note = provenance.get(record["weights"], {})
    row["weights"] = short_fingerprint(note["weights"]) if note else record["weights"]
    if note.get("dtype"):
        row["dtype"] = note["dtype"].removeprefix("torch.")
    for name in ("answer", "reasoning"):
        if row["token_ids"] is None and isinstance(row.get(name), str):  # a server's reply
            row[name] = without_surrogates(row[name])
    results = [*(REASONING if record.get("reasoned") else ()), *(CHECKS if record.get("checked") else ())]
    return record | {"row": row, "results": results}


def _with_old_repeats(entries: list[Entry]) -> Iterator[Entry]:
    """Number the repeats of a prompt in format 1, which knows them only by their row numbers.

    A record with the flag `placed` kept its first row number. Any other was stored again when its row moved, so
    two row numbers of one prompt are sure to be repeats only if they are in the same file.
    """
    numbered = [entry for entry in entries if entry.old and entry.prompt.is_numbered]
    holders = {(entry.id, entry.prompt.scope, entry.prompt.as_asked) for entry in numbered}
    have_moved = len(holders) > len({(row_id, scope) for row_id, scope, _ in holders})
    repeats: dict[tuple, dict[str, int]] = defaultdict(dict)
    for entry in entries:
        if entry.old and entry.prompt.is_numbered:
            within = entry.path if have_moved and not entry.old.is_placed else None
            row_numbers = repeats[within, entry.prompt.as_asked]
            repeat = row_numbers.setdefault(entry.id, len(row_numbers))
            entry = entry._replace(prompt=entry.prompt._replace(repeat=repeat))
        yield entry


def _without_old_twins(entries: list[Entry]) -> list[Entry]:
    """Drop the records of format 1 whose answer is stored again: under another row number, or in the present format."""
    latest = {}
    for entry in entries:
        if entry.old:
            latest[entry.model, entry.system, entry.prompt_version, entry.prompt, entry.old.answer] = entry
    if not latest:
        return entries

    def origin(entry: Entry) -> tuple:
        method = entry.system[0]
        return entry.key, method, entry.prompt_version, entry.prompt

    present = [entry for entry in entries if not entry.old]
    resumed = set(map(origin, present))
    return [entry for entry in latest.values() if origin(entry) not in resumed] + present
