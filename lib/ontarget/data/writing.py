"""`ot.write`: save a table so that it reads back unchanged, and never hands a spreadsheet a formula."""

import csv
import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ontarget.data.tables import GUARDED
from ontarget.errors import InputError, check_choice, first_line
from ontarget.storage import replacing
from ontarget.values import is_missing, json_line, plain

_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
_LONGEST_XLSX_CELL = 32_767
_XML_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def check_destination(path: str | Path) -> None:
    check_choice("file type", Path(path).suffix.lower(), _SUFFIXES)


def write(frame: pd.DataFrame, path: str | Path) -> Path:
    """Save as JSONL, JSON, CSV, TSV, XLSX or Parquet, by the file's ending. A failure leaves any old file as it was."""
    check_destination(path)
    path = Path(path).expanduser()
    with replacing(path) as partial:
        try:
            write_in_place(frame, partial)
        except (ValueError, TypeError) as error:
            message = f"Cannot write {path}: {first_line(error)}. Save it as .jsonl, which holds anything."
            raise InputError(message) from error
    return path


def write_in_place(frame: pd.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".jsonl":
        path.write_bytes(b"".join(map(json_line, frame.to_dict("records"))))
    elif suffix == ".json":
        path.write_bytes(b"[\n" + b",".join(map(json_line, frame.to_dict("records"))) + b"]\n")
    elif suffix == ".parquet":
        frame.to_parquet(path, index=False)
    elif suffix == ".xlsx":
        _write_workbook(_rows(frame), path)
    else:
        _write_delimited(_rows(frame), path, "\t" if suffix == ".tsv" else ",")


def _rows(frame: pd.DataFrame) -> list[list[Any]]:
    """Return the header and the rows, as numbers and texts."""
    rows = [frame.columns, *frame.astype(object).itertuples(index=False)]
    return [list(map(_number_or_text, row)) for row in rows]


def _number_or_text(value: Any) -> Any:
    if is_missing(value):
        return ""
    if isinstance(value, list | tuple | dict | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=plain)
    if isinstance(value, int | float):
        return value
    return str(value)


def _write_delimited(rows: list[list[Any]], path: Path, separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        for row in rows:
            writer.writerow(f"'{cell}" if isinstance(cell, str) and GUARDED.match(cell) else cell for cell in row)


def _write_workbook(rows: list[list[Any]], path: Path) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    for line, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            if not isinstance(value, str) and math.isfinite(value):
                sheet.cell(line, column, value)
                continue
            text = _XML_UNSAFE.sub(lambda unsafe: f"_x{ord(unsafe[0]):04X}_", str(value))
            if len(text) > _LONGEST_XLSX_CELL:
                raise ValueError(f"row {line} has a text longer than the {_LONGEST_XLSX_CELL} characters of a cell")
            sheet.cell(line, column, text).data_type = "s"  # text, even if it looks like a formula
    book.save(path)
