"""Write a table so that it reads back unchanged, and never hands a spreadsheet a formula."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget.data.tables import GUARDED
from ontarget.errors import InputError, check_choice, first_line
from ontarget.storage import replacing
from ontarget.values import is_missing, json_line, plain

_XLSX_CELL = 32_767
_XML_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def check_destination(path: str | Path) -> None:
    check_choice("file type", Path(path).suffix.lower(), _WRITERS)


def write(frame: pd.DataFrame, path: str | Path) -> Path:
    """Save as JSONL, JSON, CSV, TSV, XLSX or Parquet, by the file's ending. A failure leaves any old file as it was."""
    check_destination(path)
    with replacing(path := Path(path).expanduser()) as partial:
        try:
            write_in_place(frame, partial)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Cannot write {path}: {first_line(error)}. Save it as .jsonl, which holds anything."
            ) from error
    return path


def write_in_place(frame: pd.DataFrame, path: Path) -> None:
    _WRITERS[path.suffix.lower()](frame, path)


def _jsonl(frame: pd.DataFrame, path: Path) -> None:
    path.write_bytes(b"".join(map(json_line, frame.to_dict("records"))))


def _json(frame: pd.DataFrame, path: Path) -> None:
    path.write_bytes(b"[\n" + b",".join(map(json_line, frame.to_dict("records"))) + b"]\n")


def _cells(frame: pd.DataFrame) -> list[list[Any]]:
    def cell(value: Any) -> Any:
        if is_missing(value):
            return ""
        if isinstance(value, list | tuple | dict):
            return json.dumps(value, ensure_ascii=False, default=plain)
        return value if isinstance(value, int | float) else str(value)

    return [[cell(value) for value in row] for row in (frame.columns, *frame.astype(object).itertuples(index=False))]


def _delimited(frame: pd.DataFrame, path: Path) -> None:
    rows = [["'" + c if isinstance(c, str) and GUARDED.match(c) else c for c in row] for row in _cells(frame)]
    with path.open("w", encoding="utf-8", newline="") as file:
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        csv.writer(file, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)


def _workbook(frame: pd.DataFrame, path: Path) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    for r, row in enumerate(_cells(frame), 1):
        for c, value in enumerate(row, 1):
            if isinstance(value, str) or abs(value) == float("inf"):
                text = _XML_UNSAFE.sub(lambda m: f"_x{ord(m[0]):04X}_", str(value))
                if len(text) > _XLSX_CELL:
                    raise ValueError(f"row {r} has a text longer than the {_XLSX_CELL} characters of an XLSX cell")
                book.worksheets[0].cell(r, c, text).data_type = "s"
            else:
                book.worksheets[0].cell(r, c, value)
    book.save(path)


def _parquet(frame: pd.DataFrame, path: Path) -> None:
    frame.to_parquet(path, index=False)


_WRITERS = {
    ".jsonl": _jsonl,
    ".json": _json,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".xlsx": _workbook,
    ".parquet": _parquet,
}
