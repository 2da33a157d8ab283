"""Multiple-choice results, saved as they finish in a folder of their own inside a run folder.

`marks.json` holds the format. Each process of each call appends to a new `WEIGHTS-ID.jsonl`, where WEIGHTS is a hash
of the weights and dtype. A line is `{"key": a hash of the tokens, "loglikelihoods": [one for each option]}`.
"""

import contextlib
import os
import uuid
from pathlib import Path

import filelock

from ontarget.storage import check_format, json_records, lock, write_json, writing_to
from ontarget.values import json_line

FORMAT = 1


class Marks:
    """One process's handle on the saved results of one set of weights."""

    def __init__(self, run_dir: str | Path, weights: str) -> None:
        self.folder, self.weights = Path(run_dir).expanduser() / "multiple_choice", weights
        self._own = self.folder / f"{weights}-{uuid.uuid4().hex[:8]}.jsonl"
        self._lock: filelock.BaseFileLock | None = None

    def claim(self) -> dict[str, list[float]]:
        """Lock the folder, and return what it has."""
        with writing_to(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = lock(self.folder)
            if not (card := self.folder / "marks.json").exists():
                write_json(card, {"kind": "ontarget multiple choice", "format": FORMAT})
        check_format(card, "multiple-choice", FORMAT)
        saved: dict[str, list[float]] = {}
        for path in sorted(self.folder.glob(f"{self.weights}-*.jsonl")):
            saved.update(json_records(path, lambda record, _: (str(record["key"]), record["loglikelihoods"])))
        return saved

    def append(self, key: str, loglikelihoods: list[float]) -> None:
        with writing_to(self.folder), self._own.open("ab") as file:
            file.write(json_line({"key": key, "loglikelihoods": loglikelihoods}))

    def close(self) -> None:
        with contextlib.suppress(OSError), self._own.open("r+b") as file:  # there may be none, or `append` has failed
            os.fsync(file.fileno())
        if self._lock:
            self._lock.release()
