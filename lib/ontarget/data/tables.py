"""One reader for tables as people save them. Cells are never guessed to be numbers or missing."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ontarget.data.text import check_unpacked, json_values, read_bytes, read_text, suffix_of
from ontarget.errors import InputError, first_line

GUARDED = re.compile(r"'*[\s]*[=+\-@]|'*[\t\r]")  # what a spreadsheet might run, under any quotes that guard it
HEADER_SEARCH = 30  # rows
_JSON, _BINARY = (".json", ".jsonl", ".ndjson"), (".parquet", ".pq", ".xlsx", ".xlsm")
_UNREAD = (".xls", ".ods", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".arrow", ".pkl")
TABLES = (".csv", ".tsv", *_JSON, *_BINARY, *_UNREAD)
_FENCE = re.compile(r"\A\s*```\w*\r?\n(.*\n)```\s*\Z", re.S)  # around a table copied from a chat
_OF_ONE_ROW = {*"messages conversations conversation contents content history choices candidates prompt".split()}
_OF_ROWS = {*"data results rows records samples examples items instances outputs predictions responses".split()}
_RULE = re.compile(r"\s*(:?-{3,}:?)?\s*")  # under a Markdown table's header


class Header(NamedTuple):
    """What the reader expects of the columns' names. This finds the header, the separator, and the rows in JSON."""

    knows: Callable[[str], bool] = lambda _: True
    is_main: Callable[[str], bool] = lambda _: False  # whether it may name the text to be read


def read_table(path: str | Path, header: Header, encoding: str | None = None) -> pd.DataFrame:
    path = Path(path).expanduser()
    suffix = suffix_of(path)
    if not path.is_file():
        raise InputError(f"The file {path} was not found. Check the path.")
    if suffix in _UNREAD:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, TSV, JSON, JSONL, Parquet or XLSX.")
    if suffix not in _BINARY:
        return parse_table(path, read_text(path, encoding), header)
    if encoding:
        warnings.warn(f"{path} is no text file, so encoding={encoding!r} was not used for it.", stacklevel=2)
    data = read_bytes(path)
    return _with_rows(path, _parquet(path, data) if suffix in _BINARY[:2] else _workbook(path, data, header))


def parse_table(path: Path, text: str, header: Header) -> pd.DataFrame:
    if not (text := _FENCE.sub(r"\1", text)).strip():
        return _with_rows(path, pd.DataFrame())
    if suffix_of(path) in _JSON or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _with_rows(path, _json(path, text, header))
    return _with_rows(path, _delimited(path, text, header))


def _with_rows(path: Path, frame: pd.DataFrame) -> pd.DataFrame:
    if frame.empty:
        raise InputError(f"{path} has no rows. Give a file with a header and at least one row.")
    return frame


def _parquet(path: Path, data: bytes) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        rows, size = [], 0
        check_unpacked(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
        for keeping in (False, True):  # a text that recurs is stored once, so only reading tells the size
            for batch in file.iter_batches(4096 if keeping else 64):
                if keeping:
                    rows += batch.to_pylist()
                else:
                    check_unpacked(path, size := size + batch.nbytes)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a Parquet file: {first_line(error)}") from error
    return pd.DataFrame(rows, dtype=object)


def _json(path: Path, text: str, header: Header) -> pd.DataFrame:
    """A list of records, records one after another, or an object that holds one such list or whole columns."""
    values = json_values(path, text)
    if len(values) == 1 and isinstance(only := values[0], dict):
        lists = {key for key, value in only.items() if _is_records(value)}
        texts = [value for key, value in only.items() if header.is_main(key) and key not in lists]
        has_text = any(isinstance(value, str) or (lists and isinstance(value, list)) for value in texts)
        is_row = has_text and (suffix_of(path) in _JSON[1:] or _OF_ROWS.isdisjoint(lists))
        if not is_row and _OF_ONE_ROW.isdisjoint(lists):
            values = _rows_inside(only, header)
    elif len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    if values and not _is_records(values):
        raise InputError(f'{path} must hold one JSON object per row, such as {{"prompt": "...", "language": "fr"}}.')
    return pd.DataFrame([row for row in values if row], dtype=object)


def _rows_inside(whole: dict[str, Any], header: Header) -> list[Any]:
    """What stands beside the rows, such as a model or a language, holds for each that does not say otherwise."""
    shared = {key: value for key, value in whole.items() if not isinstance(value, list | dict)}
    nested = {key: value for key, value in whole.items() if key not in shared}
    if set(nested) >= {"columns", "data"}:  # pandas' "split"
        return [dict(zip(whole["columns"], row)) for row in whole["data"]]
    is_keyed = not shared and _is_records(rows := list(nested.values())) and not any(map(header.is_main, nested))
    if is_keyed and all(any(map(header.is_main, row)) for row in rows):  # pandas' "index"
        return rows
    for settings in (value for value in nested.values() if isinstance(value, dict)):
        labels = ("model", "model_name", "language", "lang")
        shared = {key: value for key, value in settings.items() if key in labels and isinstance(value, str)} | shared
    shared = {key: value for key, value in shared.items() if key != "id" and not header.is_main(key)}
    if len(lists := [value for value in nested.values() if _is_records(value)]) == 1:
        return [row | {key: value for key, value in shared.items() if key not in row} for row in lists[0] if row]
    is_columns = len({(type(column), len(column)) for column in nested.values()}) == 1
    if (
        is_columns
        and {"translation", "resps"}.isdisjoint(whole)
        and (len(nested) == len(whole) or list in map(type, nested.values()))
    ):
        return [shared | row for row in pd.DataFrame(nested, dtype=object).to_dict("records")]
    return [whole]


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _delimited(path: Path, text: str, header: Header) -> pd.DataFrame:
    text = text.rstrip("\x1a")
    if ending := re.search(r"\r*\n|\r", text):  # a file with Windows or Mac line ends has them inside its cells too
        text = text.replace(ending[0], "\n")
    head = text.split("\n", HEADER_SEARCH)[:HEADER_SEARCH]
    separators = ("\t", ",", ";", "|") if suffix_of(path) == ".tsv" else (",", "\t", ";", "|")

    def fit(separator: str) -> tuple[int, int]:
        lines = [[cell.strip().strip('"') for cell in line[:10_000].split(separator)] for line in head]
        return max(
            (sum(map(header.knows, cells)), len(cells) if any(map(header.knows, cells)) else 0) for cells in lines
        )

    separator = max(separators, key=fit)
    if fit(separator)[1] == 1:  # one column, so no character separates
        separator = "\x1f"
    spaced = any(
        re.search(rf"{re.escape(separator)} +\S", line) and any(map(header.knows, line.split(separator)[1:]))
        for line in head[:1]
    )
    try:
        rows = list(_csv_rows(path, text, delimiter=separator, skipinitialspace=spaced))
    except InputError:
        if separator not in "\t\x1f":
            raise
        rows = list(_csv_rows(path, text, delimiter=separator, quoting=csv.QUOTE_NONE))  # joined with no quoting
    joined = separator == "\t" and any("\t" in cell and "\n" in cell for _, cells in rows for cell in cells)
    if joined and len({line.count("\t") for line in text.split("\n") if line}) == 1:  # by a stray quote
        rows = list(_csv_rows(path, text, delimiter=separator, quoting=csv.QUOTE_NONE))
    if separator == "\x1f":  # a spreadsheet saves the empty cell of a single column as a blank line
        last = max((n for n, cells in rows if cells), default=0)
        rows = [(n, cells or [""]) for n, cells in rows if n <= last]
    unguarded = [(n, [c[1:] if c[:1] == "'" and GUARDED.match(c) else c for c in cells]) for n, cells in rows]
    return _under_header(path, unguarded, header)


def _csv_rows(path: Path, text: str, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), strict=True, **dialect)
    limit, line = csv.field_size_limit(2**31 - 1), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Close the quote, and double any quote inside a cell."
        ) from error
    finally:
        csv.field_size_limit(limit)


def _workbook(path: Path, data: bytes, header: Header) -> pd.DataFrame:
    try:
        check_unpacked(path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        sheets = _sheets(data, values=False)
        if any(cell.startswith("=") for rows in sheets.values() for cells in rows.values() for cell in cells):
            for name, rows in _sheets(data, values=True).items():  # pandas writes a text such as "=1" as a formula
                for line, cells in rows.items():
                    sheets[name][line] = [v or f for v, f in zip_longest(cells, sheets[name][line], fillvalue="")]
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not an XLSX workbook. Save it again as XLSX or CSV.") from error
    tops = {name: list(rows.values())[:HEADER_SEARCH] for name, rows in sheets.items()}
    fitting = [name for name, rows in tops.items() if any(header.knows(cell) for row in rows for cell in row)]
    if len(fitting) > 1:
        raise InputError(
            f"{path} has tables on several sheets ({', '.join(fitting)}). Save the one to read on its own."
        )
    rows = sheets[fitting[0] if fitting else next(iter(sheets))]
    width = max(map(len, rows.values()), default=0)
    lines = range(1, max(rows) + 1) if width == 1 else rows  # in a single column, an empty cell is a row
    return _under_header(path, [(line, rows.get(line, [""])) for line in lines], header, is_ragged=True)


def _sheets(data: bytes, *, values: bool) -> dict[str, dict[int, list[str]]]:
    """The rows of each visible sheet that hold anything, up to their last such cell."""
    import openpyxl
    from openpyxl.utils.escape import unescape

    def texts(row: Sequence[Any]) -> list[str]:
        last = max((i for i, value in enumerate(row) if value is not None), default=-1)
        return ["" if v is None else unescape(v) if isinstance(v, str) else str(v) for v in row[: last + 1]]

    found = {}
    with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values)) as book:
        for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # one formatted cell may claim a million rows
            found[sheet.title] = {n: cells for n, row in enumerate(sheet.values, 1) if row and (cells := texts(row))}
    return found


def _under_header(
    path: Path, rows: Sequence[tuple[int, list[str]]], expected: Header, is_ragged: bool = False
) -> pd.DataFrame:
    """The header is the top row with the most expected names, or a whole row above it that names the text to be read.

    What stands above the header is a title.
    """
    widths = {i: n for i, (_, cells) in enumerate(rows) if (n := sum(bool(cell.strip()) for cell in cells))}
    if not (filled := list(widths)[:HEADER_SEARCH]):
        return pd.DataFrame()
    best = max(filled, key=lambda i: len({cell for cell in rows[i][1] if expected.knows(cell)}))
    whole = (i for i in filled if i < best and widths[i] >= max(3, widths[best] - 1))
    top = next((i for i in whole if any(map(expected.is_main, rows[i][1]))), best)
    header = [cell.strip() for cell in rows[top][1]]
    if len(header) > 2 and len(rows) > top + 1 and all(map(_RULE.fullmatch, rows[top + 1][1])):
        top += 1
    named = [i for i, name in enumerate(header) if name]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}. Rename one.")
    body = []
    for line, cells in rows[top + 1 :]:
        blank = not any(cell.strip() for cell in cells) and not (len(header) == 1 and cells)  # "" alone is an answer
        if blank or (len(named) > 1 and [cell.strip() for cell in cells] == header):
            continue
        if not is_ragged and (any(cell.strip() for cell in cells[len(header) :]) or len(cells) < named[-1]):
            raise InputError(
                f"{path}, line {line}, has {len(cells)} cells, but the header has {len(header)}. "
                "Quote cells that hold the separator or a line break, and remove notes below the table."
            )
        body.append([cells[i] if i < len(cells) else "" for i in named])
    return pd.DataFrame(body, columns=[header[i] for i in named], dtype=object)
