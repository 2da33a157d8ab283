"""Which records a run folder has, where they lie, and which of them count. The records themselves stay on disk."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from ontarget.columns import LANGUAGES, SAME_SYSTEM
from ontarget.data.chats import passage
from ontarget.storage import json_records
from ontarget.values import has_text

OWN_FILE = re.compile(r"answers-(\d+)-[0-9a-f]{8}\.jsonl")


class Prompt(NamedTuple):
    id: str
    languages: tuple[str, ...]  # and its task and set, which are never pooled either
    text: int  # a hash of all that the row gives the model to read
    is_numbered: bool  # its id may be a mere row number

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Prompt":
        def texts(*columns: str) -> tuple[str, ...]:
            return tuple(row[column] if has_text(row.get(column)) else "" for column in columns)

        history = row.get("history")
        turns = str(history) if isinstance(history, list) and history else ""
        text = hash((*texts("prompt", "source_text", "system"), passage(row), turns))
        is_numbered = isinstance(row["id"], str) and row["id"].isdecimal()
        return cls(str(row["id"]), texts(*LANGUAGES, "script", "task", "set"), text, is_numbered)

    @property
    def name(self) -> tuple:
        return self.id, self.languages

    @property
    def content(self) -> tuple:
        return self.text, self.languages


class Entry(NamedTuple):
    path: Path
    offset: int
    key: str
    weights: str
    system: tuple[str, ...]  # begins with the model
    prompt: Prompt
    question: str
    has_reasoning: bool
    is_placed: bool


class Index:
    def __init__(self, folder: Path) -> None:
        """Files that we did not name, such as copies, come first: they add what is missing, and replace nothing."""
        paths = sorted(folder.glob("answers-*.jsonl"), key=lambda path: (bool(OWN_FILE.fullmatch(path.name)), path))
        self._shared: dict[Any, Any] = {}
        self.entries = [
            entry for path in paths if path.is_file() for entry in json_records(path, self._entry_maker(path))
        ]
        self._shared.clear()
        self.original = _originals(self.entries)

    def _entry_maker(self, path: Path) -> Any:
        def one(value: Any) -> Any:
            return self._shared.setdefault(value, value)

        def entry(record: dict, offset: int) -> Entry:
            row, prompt = record["row"], Prompt.of(record["row"])
            if not {"model", "answer", "token_ids", "finish"} <= row.keys():
                raise KeyError
            system = tuple(str(row.get(column)) for column in SAME_SYSTEM)
            prompt = one(prompt._replace(languages=one(prompt.languages)))
            rest = one(str(row.get("question"))), bool(record.get("reasoned")), bool(record.get("placed"))
            return Entry(path, offset, str(record["key"]), one(record["weights"]), one(system), prompt, *rest)

        return entry

    def current(self) -> list[Entry]:
        """The last record of each answer, among those made with the weights and dtype that its model had last."""
        weights = {entry.system[0]: entry.weights for entry in self.entries}
        fitting = (entry for entry in self.entries if entry.weights == weights[entry.system[0]])
        return list({(entry.system, self.original[entry.prompt]): entry for entry in fitting}.values())

    def suffixes(self, entries: list[Entry]) -> dict[Prompt, dict[str, str]]:
        """`~2`, `~3` for the later prompts that have had one `id`, and for their `question` if that recurs too."""
        questions = {self.original[entry.prompt]: entry.question for entry in entries}
        questions |= {entry.prompt: entry.question for entry in self.entries if entry.prompt in questions}
        counts, asked, found = Counter[tuple](), set(), {}
        for prompt in (prompt for prompt in dict.fromkeys(self.original.values()) if prompt in questions):
            counts[prompt.name] += 1
            if (n := counts[prompt.name]) > 1:
                found[prompt] = {"id": f"~{n}"} | (
                    {"question": f"~{n}"} if (prompt.name, questions[prompt]) in asked else {}
                )
            asked.add((prompt.name, questions[prompt]))
        return found


def _originals(entries: list[Entry]) -> dict[Prompt, Prompt]:
    """Each prompt under its first id. Records without `placed` hold a prompt again when its row number has changed."""
    original = {entry.prompt: entry.prompt for entry in entries}
    uses = Counter(prompt.name for prompt in original)
    if max(uses.values(), default=1) == 1:
        return original
    by_file: dict[tuple, dict[Prompt, bool]] = defaultdict(dict)
    for entry in (entry for entry in entries if entry.prompt.is_numbered):
        by_file[entry.path, entry.prompt.content].setdefault(entry.prompt, entry.is_placed)
    known: dict[tuple, list[Prompt]] = defaultdict(list)
    seen: set[Prompt] = set()
    for (_, content), together in by_file.items():
        present = {original[prompt] for prompt in together}  # what one call asked twice is two prompts
        absent = iter([prompt for prompt in known[content] if prompt not in present])
        for prompt in (prompt for prompt in together if prompt not in seen):
            earlier = None if together[prompt] else next(absent, None)
            if earlier and uses[prompt.name] + uses[earlier.name] > 2:
                original[prompt] = earlier
            else:
                known[content].append(prompt)
        seen.update(together)
    return original


def records(entries: Iterable[Entry]) -> Iterator[dict]:
    """Token ids that recur are held once."""
    path, numbers = None, dict[int, int]()
    with ExitStack() as stack:
        for entry in entries:
            if entry.path is not path:
                stack.close()
                path, file = entry.path, stack.enter_context(entry.path.open("rb"))
            file.seek(entry.offset)
            record = json.loads(file.readline())
            if ids := record["row"]["token_ids"]:
                record["row"]["token_ids"] = list(map(numbers.setdefault, ids, ids))[:]  # the copy has no spare room
            yield record


def stable_ids(rows: list[dict[str, Any]]) -> list[str]:
    return [str(row["id"]) for row in rows]
