"""Read tables as people save them. A cell of text is never guessed to be a number or missing."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from decimal import ROUND_HALF_UP, Decimal, localcontext
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ontarget.data.cells import is_prose
from ontarget.data.text import check_unpacked, json_values, read_bytes, read_text, suffix_of
from ontarget.errors import InputError, first_line

JSON = (".json", ".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".ods", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".arrow", ".pkl")
TABLES = (".csv", ".tsv", *JSON, *PARQUET, *_WORKBOOKS, *_UNREAD)

GUARDED = re.compile(r"'*[\s]*[=+\-@]|'*[\t\r]")  # what a spreadsheet might run, under any quotes that guard it
_HEADER_SEARCH = 30  # rows
_ONE_COLUMN = "\x1f"  # a separator that no text holds
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_FENCE = re.compile(r"\A\s*```\w*\r?\n(.*\n)```\s*\Z", re.S)  # around a table copied from a chat
_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')
_RULE = re.compile(r"\s*(:?-{3,}:?)?\s*")  # under a Markdown table's header
_NUMBER_FORMAT = re.compile(r"(?P<commas>#,##)?(?P<digits>0+)(?:\.(?P<decimals>0+))?(?P<percent>%?)")
_DATE_FORMATS = {"yyyy-mm-dd": "%Y-%m-%d", "yyyy-mm-dd hh:mm:ss": "%Y-%m-%d %H:%M:%S"}
# The keys of a JSON object whose list is a part of one row, and those whose list holds the rows.
_LISTS_IN_A_ROW = set("messages conversations conversation contents content history choices candidates prompt".split())
_LISTS_OF_ROWS = set("data results rows records samples examples items instances outputs predictions responses".split())

Rows = dict[int, list[str]]  # the cells of each row, under its line number


class Header(NamedTuple):
    """What the reader expects of column names. This finds the header, the separator, and the rows in JSON."""

    knows: Callable[[str], bool] = lambda _: True
    is_main: Callable[[str], bool] = lambda _: False  # whether the name is one for the text that is to be read


def read_table(path: Path, header: Header, encoding: str | None = None) -> pd.DataFrame:
    suffix = suffix_of(path)
    if suffix in _UNREAD:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, TSV, JSON, JSONL, Parquet or XLSX.")
    if encoding and suffix in (*PARQUET, *_WORKBOOKS):
        warnings.warn(f"{path} is no text file, so encoding={encoding!r} was not used for it.", stacklevel=2)
    if suffix in PARQUET:
        frame = _parquet(path)
    elif suffix in _WORKBOOKS:
        frame = _workbook(path, header)
    else:
        text = _FENCE.sub(r"\1", read_text(path, encoding))
        parse = _json if suffix in JSON or _JSON_START.match(text) else _delimited
        frame = parse(path, text, header)
    if frame.empty:
        raise InputError(f"{path} has no rows. Give a file with a header and at least one row.")
    return frame


def is_table(path: Path, text: str, header: Header) -> bool:
    """Return whether a file without a table's ending holds JSON, or a table of several columns."""
    if _JSON_START.match(text):
        return True
    lines = _top_lines(text)
    for separator in "\t,;|":
        rows = [line.split(separator) for line in lines]
        for n, cells in enumerate(rows[:-1]):
            known = sum(map(header.knows, cells))
            is_main = n == 0 and len(cells) > 1 and any(map(header.is_main, cells))
            if not (known > 1 or is_main) or any(map(is_prose, cells)):
                continue
            is_even = all(len(below) == len(cells) for below in rows[n:])
            is_punctuation = separator in ",;" and cells[1].startswith(" ")
            if is_punctuation and n == 0 and known > 1 and is_even:
                raise InputError(
                    f"{path} could be a table or lines of text. For a table, give it the ending .csv. For lines, "
                    "save them as a column of a workbook, or as JSONL."
                )
            if not is_punctuation and (n == 0 or separator == "\t" or is_even):
                return True
    return False


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    data = read_bytes(path)
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        check_unpacked(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
        size = 0
        for batch in file.iter_batches(64):  # a text that recurs is stored once, so only reading tells the size
            size += batch.nbytes
            check_unpacked(path, size)
        rows = []
        for batch in file.iter_batches(4096):
            rows += batch.to_pylist()
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a Parquet file: {first_line(error)}") from error
    return pd.DataFrame(rows, dtype=object)


def _json(path: Path, text: str, header: Header) -> pd.DataFrame:
    """Read a list of records, records one after another, or an object that holds such a list or whole columns."""
    rows = json_values(path, text)
    if len(rows) == 1 and isinstance(rows[0], list):
        rows = rows[0]
    elif len(rows) == 1 and isinstance(rows[0], dict) and not _is_one_row(path, rows[0], header):
        rows = _rows_inside(rows[0], header)
    if rows and not _is_records(rows):
        raise InputError(f'{path} must hold one JSON object per row, such as {{"prompt": "...", "language": "fr"}}.')
    return pd.DataFrame([row for row in rows if row], dtype=object)


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _is_one_row(path: Path, record: dict[str, Any], header: Header) -> bool:
    lists = {key for key, value in record.items() if _is_records(value)}
    is_mkqa = "queries" in record and "answers" in record
    if lists & _LISTS_IN_A_ROW or is_mkqa:
        return True
    if lists & _LISTS_OF_ROWS and suffix_of(path) not in (".jsonl", ".ndjson"):
        return False
    texts = [value for key, value in record.items() if header.is_main(key) and key not in lists]
    return any(isinstance(text, str) or (lists and isinstance(text, list)) for text in texts)


def _rows_inside(record: dict[str, Any], header: Header) -> list[Any]:
    """Return the rows that an object holds. What stands beside them, such as a model, is added to each."""
    nested = {key: value for key, value in record.items() if isinstance(value, list | dict)}
    is_all_nested = len(nested) == len(record)
    if "columns" in nested and "data" in nested:  # pandas' "split"
        return [dict(zip(record["columns"], row)) for row in record["data"]]
    rows = list(nested.values())
    is_keyed = is_all_nested and _is_records(rows) and not any(map(header.is_main, nested))
    if is_keyed and all(any(map(header.is_main, row)) for row in rows):  # pandas' "index"
        return rows

    shared = {key: value for key, value in record.items() if key not in nested and not header.is_main(key)}
    shared.pop("id", None)
    for settings in nested.values():
        for key in ("model", "model_name", "language", "lang"):
            if isinstance(settings, dict) and isinstance(settings.get(key), str):
                shared.setdefault(key, settings[key])
    lists = [value for value in nested.values() if _is_records(value)]
    if len(lists) == 1:
        return [shared | row for row in lists[0] if row]

    shapes = {(type(column), len(column)) for column in nested.values()}
    has_lists = any(isinstance(column, list) for column in nested.values())
    if len(shapes) == 1 and (is_all_nested or has_lists) and {"translation", "resps"}.isdisjoint(record):
        return [shared | row for row in pd.DataFrame(nested, dtype=object).to_dict("records")]
    return [record]


def _delimited(path: Path, text: str, header: Header) -> pd.DataFrame:
    text = text.rstrip("\x1a")
    ending = re.search(r"\r*\n|\r", text)
    if ending:  # a file with Windows or Mac line ends has them inside its cells too
        text = text.replace(ending[0], "\n")
    lines = _top_lines(text)
    separator = _separator(path, lines, header)
    first_names = lines[0].split(separator) if lines else []
    is_spaced = any(name.startswith(" ") and header.knows(name) for name in first_names)
    try:
        rows = _csv_rows(path, text, delimiter=separator, skipinitialspace=is_spaced)
        is_unquoted = separator == "\t" and _has_stray_quote(rows, text)
    except InputError:
        if separator not in ("\t", _ONE_COLUMN):
            raise
        is_unquoted = True
    if is_unquoted:  # as from "\t".join(cells)
        rows = _csv_rows(path, text, delimiter=separator, quoting=csv.QUOTE_NONE)
    if separator == _ONE_COLUMN:  # a spreadsheet saves the empty cell of a single column as a blank line
        last = max((line for line, cells in rows.items() if cells), default=0)
        rows = {line: cells or [""] for line, cells in rows.items() if line <= last}
    return _under_header(path, rows, header)


def _top_lines(text: str) -> list[str]:
    """Return the first rows, without the separators in quoted cells. Such a cell may hold a whole Markdown table."""
    top = _QUOTED.sub(lambda quoted: re.sub(r'[\t,;|\r\n"]', "", quoted[0]), text[:300_000], count=1000)
    lines = re.split(r"[\r\n]+", top, maxsplit=2 * _HEADER_SEARCH)
    return [line[:10_000] for line in lines if line.strip()][:_HEADER_SEARCH]


def _separator(path: Path, lines: list[str], header: Header) -> str:
    """Return the separator that gives the first row of known names as wide as the next, or else the most names."""
    is_list = bool(lines) and header.is_main(lines[0])  # unless a header follows, and that line is its title
    ranks: dict[str, tuple] = {}
    for separator in "\t,;|" if suffix_of(path) == ".tsv" else ",\t;|":
        ranks[separator] = (False, 0, 0)
        rows = [line.split(separator) for line in lines]
        for n, (cells, below) in enumerate(zip(rows, [*rows[1:], []])):
            known = sum(map(header.knows, cells))
            if known < (2 if is_list else 1):
                continue
            if len(cells) == len(below) > 1:
                ranks[separator] = (True, -n, known, len(cells))
                break
            ranks[separator] = max(ranks[separator], (False, known, len(cells)))
    best = max(ranks, key=ranks.__getitem__)
    width = ranks[best][-1]
    if width == 1 or (is_list and width == 0):
        return _ONE_COLUMN
    if width == 0 and len(lines) > 1:  # no name is known, and the error that follows should list them apart
        for separator in ranks:
            if lines[0].count(separator) == lines[1].count(separator) > 0:
                return separator
    return best


def _has_stray_quote(rows: Rows, text: str) -> bool:
    """Return whether a quote has joined lines of a TSV in which every line has the same number of cells."""
    if not any("\t" in cell and "\n" in cell for cells in rows.values() for cell in cells):
        return False
    return len({line.count("\t") for line in text.split("\n") if line}) == 1


def _csv_rows(path: Path, text: str, **dialect: Any) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=""), strict=True, **dialect)
    old_limit = csv.field_size_limit(2**31 - 1)
    rows = {}
    line = 1
    try:
        for cells in reader:
            rows[line] = [cell[1:] if cell[:1] == "'" and GUARDED.match(cell) else cell for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        message = f"{path}, line {line}: {error}. Close the quote, and double any quote inside a cell."
        raise InputError(message) from error
    finally:
        csv.field_size_limit(old_limit)
    return rows


class _Formatted(str):
    """A workbook's number or date as it is stored. `shown` is what the user saw, or None if that cannot be known."""

    shown: str | None
    place: str


def _workbook(path: Path, header: Header) -> pd.DataFrame:
    sheets = _sheets(path)
    tables = []
    for name, rows in sheets.items():
        top = list(rows.values())[:_HEADER_SEARCH]
        if any(header.knows(cell) for cells in top for cell in cells):
            tables.append(name)
    if len(tables) > 1:
        raise InputError(f"{path} has tables on several sheets ({', '.join(tables)}). Save the one to read on its own.")
    rows = sheets[(tables or list(sheets))[0]]
    width = max(map(len, rows.values()), default=0)
    if width == 1:  # in a single column, an empty cell is a row
        rows = {line: rows.get(line, []) for line in range(1, max(rows) + 1)}
    padded = {line: cells + [""] * (width - len(cells)) for line, cells in rows.items()}
    frame = _under_header(path, padded, header)
    for name in frame:
        cells = [_as_shown(path, name, cell) if header.knows(name) else str(cell) for cell in frame[name]]
        frame[name] = pd.Series(cells, dtype=object)
    return frame


def _as_shown(path: Path, column: str, cell: str) -> str:
    if not isinstance(cell, _Formatted):
        return cell
    if cell.shown is None:
        raise InputError(
            f"{path}, cell {cell.place}: this {column} is stored as {cell}, and its format shows something else. "
            "Format the column as text and type it again, or save the sheet as CSV UTF-8."
        )
    return cell.shown


def _sheets(path: Path) -> dict[str, Rows]:
    data = read_bytes(path)
    try:
        check_unpacked(path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        sheets = _visible_sheets(data, computed=False)
        if any(cell.startswith("=") for rows in sheets.values() for cells in rows.values() for cell in cells):
            # pandas writes a text such as "=1" as a formula. That has no computed value, so its text stays.
            for name, rows in _visible_sheets(data, computed=True).items():
                for line, values in rows.items():
                    pairs = zip_longest(values, sheets[name][line], fillvalue="")
                    sheets[name][line] = [value or formula for value, formula in pairs]
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not an XLSX workbook. Save it again as XLSX or CSV.") from error
    return sheets


def _visible_sheets(data: bytes, *, computed: bool) -> dict[str, Rows]:
    """Return the rows of each visible sheet that hold anything, up to their last such cell."""
    import openpyxl

    sheets: dict[str, Rows] = {}
    with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=computed)) as book:
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # one formatted cell may claim a million rows
            sheets[sheet.title] = {}
            for line, cells in enumerate(sheet.rows, 1):
                width = max((n for n, cell in enumerate(cells, 1) if cell.value is not None), default=0)
                if width:
                    sheets[sheet.title][line] = [_cell_text(cell) for cell in cells[:width]]
    return sheets


def _cell_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if cell.value is None:
        return ""
    if isinstance(cell.value, str):
        return unescape(cell.value)
    if isinstance(cell.value, bool) or cell.number_format in ("General", "@"):
        return str(cell.value)
    text = _Formatted(cell.value)
    text.shown = _apply_format(cell.value, cell.number_format)
    text.place = cell.coordinate
    return text


def _apply_format(value: Any, number_format: str) -> str | None:
    """Return a number or an ISO date as its format shows it. Other formats depend on the user's locale."""
    date_format = _DATE_FORMATS.get(number_format.lower().replace("\\", "").removesuffix(";@"))
    if isinstance(value, datetime) and date_format:
        return value.strftime(date_format)
    parts = _NUMBER_FORMAT.fullmatch(number_format)
    if not parts or not isinstance(value, int | float):
        return None
    number = Decimal(str(value)) * (100 if parts["percent"] else 1)
    decimals = len(parts["decimals"] or "")
    width = len(parts["digits"]) + (decimals + 1 if decimals else 0)
    commas = "," if parts["commas"] else ""
    with localcontext(rounding=ROUND_HALF_UP):
        return f"{number:0{width}{commas}.{decimals}f}{parts['percent']}"


def _header_line(rows: Rows, header: Header) -> int | None:
    """Return the top line with the most known names, or a full line above it that names the text to be read."""
    widths = {}
    for line, cells in rows.items():
        width = sum(bool(cell.strip()) for cell in cells)
        if width:
            widths[line] = width
        if len(widths) == _HEADER_SEARCH:
            break
    if not widths:
        return None
    best = max(widths, key=lambda line: len(set(filter(header.knows, rows[line]))))
    for line, width in widths.items():
        is_full = width >= widths[best] or width >= max(3, widths[best] - 1)
        if line < best and is_full and any(map(header.is_main, rows[line])):
            return line
    return best


def _under_header(path: Path, rows: Rows, header: Header) -> pd.DataFrame:
    """Return the rows below the header. What stands above it is a title."""
    top = _header_line(rows, header)
    if top is None:
        return pd.DataFrame()
    names = [cell.strip() for cell in rows[top]]
    named = [i for i, name in enumerate(names) if name]
    for i in named:
        if names.count(names[i]) > 1:
            raise InputError(f"{path} has two columns named {names[i]!r}. Rename one.")
    body = []
    for line, cells in rows.items():
        stripped = [cell.strip() for cell in cells]
        is_blank = not any(stripped) and not (len(names) == 1 and cells)  # in a single column, "" is an answer
        is_rule = line == top + 1 and len(names) > 2 and all(map(_RULE.fullmatch, cells))
        if line <= top or is_blank or is_rule or (len(named) > 1 and stripped == names):
            continue
        if any(stripped[len(names) :]) or len(cells) < named[-1]:
            raise InputError(
                f"{path}, line {line}, has {len(cells)} cells, but the header has {len(names)}. "
                "Quote cells that hold the separator or a line break, and remove notes below the table."
            )
        body.append(cells[: len(names)] + [""] * (len(names) - len(cells)))
    columns = {}
    for i, name in enumerate(names):
        cells = [row[i] for row in body]
        is_index = i == 0 and "".join(cells).isdecimal()  # as pandas writes it
        if name or ("".join(cells).strip() and not is_index):
            columns[name or f"column {i + 1}"] = cells
    return pd.DataFrame(columns, dtype=object)
