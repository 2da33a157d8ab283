"""The spreadsheet in which a person labels answers."""

import codecs
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from ontarget.data.cells import as_text
from ontarget.data.tables import Header, read_table
from ontarget.data.writing import write
from ontarget.errors import InputError, check_choice
from ontarget.storage import replacing

_LABEL = "on_target"
_MEANINGS = dict.fromkeys(("yes", "y", "true", "1", "1.0"), True) | dict.fromkeys(
    ("no", "n", "false", "0", "0.0"), False
)
_HINT = (  # Excel allows 255 characters
    "yes: in the wanted language throughout. Names, code and quotations may be in another, and the content may be "
    "wrong. no: wholly or partly in another language, empty, the request given back, or a loop."
)
_LONGEST_TEXT = 20_000  # characters, which fit in a cell
_WIDTHS = {"id": 15, "wanted_language": 18, "answer": 80, _LABEL: 12}


def write_sheet(rows: pd.DataFrame, path: str | Path) -> Path:
    """Write the rows, with an empty column for the labels, to a file that does not exist yet."""
    path = Path(path).expanduser()
    check_choice("file type for a sheet:", path.suffix.lower(), [".xlsx", ".csv"])
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels. Choose another name for the new sheet.")
    rows = rows.map(_shortened).assign(**{_LABEL: ""})
    with replacing(path) as partial:
        write(rows, partial)
        if path.suffix.lower() == ".xlsx":
            _lay_out(partial)
        else:  # without this mark, a spreadsheet garbles all but ASCII
            partial.write_bytes(codecs.BOM_UTF8 + partial.read_bytes())
    return path


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[: _LONGEST_TEXT // 2]}\n[…]\n{text[-_LONGEST_TEXT // 2 :]}"


def _lay_out(path: Path) -> None:
    """Wrap the texts, keep the header in view, and say beside each label's cell what it means."""
    import openpyxl
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = openpyxl.load_workbook(path)
    sheet = book.worksheets[0]
    for heading, *cells in sheet.columns:
        heading.font = Font(bold=True)
        sheet.column_dimensions[heading.column_letter].width = _WIDTHS.get(heading.value, 45)
        for cell in cells:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            if cell.data_type == "s" and cell.value.startswith(("=", "+", "-", "@")):
                cell.quotePrefix = True  # so it stays text after an edit too
    choices = DataValidation(type="list", formula1='"yes,no"', allow_blank=True, prompt=_HINT, showInputMessage=True)
    choices.add(f"{cells[0].coordinate}:{cells[-1].coordinate}")
    sheet.add_data_validation(choices)
    sheet.freeze_panes = "A2"
    book.save(path)


def read_labels(paths: Iterable[str | Path], known_ids: Collection[str]) -> dict[str, bool]:
    """Return whether each labelled answer is on target, by its id. A row without a label is skipped."""
    labels: dict[str, bool] = {}
    for path in paths:
        for answer_id, word in _ids_and_labels(Path(path).expanduser()):
            if answer_id not in known_ids and (answer_id or word):
                raise InputError(
                    f"{path} has the id {answer_id!r}, which none of these answers has. A sheet belongs to all the "
                    "answers and verdicts that it was drawn from. Use those, with the same language and detector, "
                    "and leave the column id as it was."
                )
            if not word:
                continue
            if word not in _MEANINGS:
                raise InputError(f"{path}: the row {answer_id} has the label {word!r}. Write yes or no, or nothing.")
            if labels.setdefault(answer_id, _MEANINGS[word]) != _MEANINGS[word]:
                raise InputError(f"{path}: the row {answer_id} is labelled both yes and no. Keep one of its labels.")
    return labels


def _ids_and_labels(path: Path) -> list[list[str]]:
    header = Header(knows=lambda name: _plain(name) in ("id", _LABEL))
    try:
        table = read_table(path, header)
    except InputError as error:
        if not isinstance(error.__cause__, UnicodeDecodeError):
            raise
        table = read_table(path, header, "latin-1")  # ids and labels are ASCII, which every code page shares
    table = table.rename(columns=_plain)
    for column in ("id", _LABEL):
        if list(table).count(column) != 1:
            raise InputError(f"{path} needs one column named {column}. Give a filled sheet from ot.label_sheet.")
    return table[["id", _LABEL]].map(lambda cell: as_text(cell).strip().lower()).to_numpy().tolist()


def _plain(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())
