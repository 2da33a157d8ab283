"""Prompts, answers and training rows from any file."""

import contextlib
import warnings
from functools import partial
from pathlib import Path

import pandas as pd

from ontarget import languages
from ontarget.columns import TEXTS
from ontarget.data import chats, doubts, layouts, names
from ontarget.data.cells import as_text, is_prose, typed
from ontarget.data.frames import as_training, tidy_answers, tidy_prompts, tidy_training, unfolded, wanted_variety
from ontarget.data.names import Columns
from ontarget.data.tables import HEADER_SEARCH, TABLES, Header, parse_table, read_table
from ontarget.data.text import read_lines, read_text, split_lines, suffix_of
from ontarget.errors import InputError
from ontarget.values import has_text, is_missing, several

File = str | Path


def read_prompts(
    path: File,
    *,
    columns: Columns | None = None,
    language: str | None = None,
    source_language: str | None = None,
    reference: File | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Prompts from a table, or from a text file with one on each line.

    `columns` maps our names to the file's, as in `{"prompt": "Frage"}`. `language` fills in where the file names none.
    With `source_language`, the texts are sentences to translate, and `reference` may name a line-aligned file.
    """
    main = "source_text" if source_language else "prompt"
    frame = _read(path, [main], columns or {}, language, source_language, encoding, reference=reference)
    if source_language and "source_text" not in frame:
        frame = frame.rename(columns={"prompt": "source_text"})
    if main in frame and set(frame) <= {main, "language", "source_language"} and language:  # a list, with blank lines
        frame = frame[frame[main].map(has_text)].reset_index(drop=True)
    return tidy_prompts(typed(frame))


def read_answers(
    path: File,
    *,
    columns: Columns | None = None,
    language: str | None = None,
    source_language: str | None = None,
    source: File | None = None,
    reference: File | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Answers from a table, or from a text file with one on each line and line-aligned `source` and `reference`.

    `columns={"answer": ["gpt4", "llama"]}` reads a table with a column for each system. With `language="auto"`,
    `ot.score` takes the language of each user's turn, and a chat gives a row for every reply.
    """
    aligned = {"source_text": source, "reference": reference}
    frame = _read(path, ["answer"], columns or {}, language, source_language, encoding, **aligned)
    if language == languages.AUTO and "history" in frame and "turn" not in frame:
        frame = chats.turn_by_turn(frame)
    if "answer" in frame and not names.is_ours(frame):
        frame = doubts.with_systems(path, _answered(path, frame))
    return tidy_answers(typed(frame))


def read_training(path: File, *, columns: Columns | None = None, encoding: str | None = None) -> pd.DataFrame:
    """Alpaca-format or chat-format rows, as `prompt` and `response`. `ot.train` counts the empty ones."""
    return tidy_training(as_training(typed(_read(path, ["prompt", "answer"], columns or {}, None, None, encoding))))


def _read(
    path: File,
    needs: list[str],
    columns: Columns,
    language: str | None,
    source_language: str | None,
    encoding: str | None,
    **aligned: File | None,
) -> pd.DataFrame:
    path, main = Path(path).expanduser(), needs[0]
    others = {column: (file, read_lines(file, encoding)) for column, file in aligned.items() if file is not None}
    knows, own = partial(names.knows, columns), names.names_for(main, columns)
    header = Header(knows, lambda name: names.normal(name) in own)
    text = None if suffix_of(path) in TABLES else read_text(path, encoding)
    if text is not None and not columns and _is_lines(path, lines := split_lines(text), header, others):
        length = max(map(_filled_length, [lines, *(theirs for _, theirs in others.values())]))
        frame = pd.DataFrame({main: lines[:length]}, dtype=object)
    else:
        frame = read_table(path, header, encoding) if text is None else parse_table(path, text, header)
        frame = _standard(path, frame, needs, columns, language, source_language)
    length = frame.index.nunique()
    for column, (file, lines) in others.items():
        if not _filled_length(lines) <= length <= len(lines):
            raise InputError(
                f"{path} has {length} lines, but {file} has {_filled_length(lines)}. They must be aligned."
            )
        frame[column] = [lines[place] for place in frame.index]  # in a wide table, a place recurs
    for column, value in (("language", language), ("source_language", source_language)):
        if value is not None:
            frame[column] = _filled(path, frame, column, wanted_variety(value, main == "answer"))
    frame.attrs = {}
    return frame.reset_index(drop=True)


def _standard(
    path: Path, frame: pd.DataFrame, needs: list[str], columns: Columns, language: str | None, source: str | None
) -> pd.DataFrame:
    if not names.is_ours(frame):
        frame = layouts.with_nested_cells(frame)
        if not {"resps", "filtered_resps"} & set(several(columns.get("answer", ()))):
            frame = layouts.flatten(path, frame, language, source)
    if source and {"source_language", *names.ALIASES["source_language"]}.isdisjoint(map(names.normal, frame)):
        frame["source_language"] = None
    frame = names.standardise(frame, columns, needs=["prompt" if needs[0] == "source_text" else needs[0], *needs[1:]])
    is_chosen = not {"answer", "response"}.isdisjoint(columns)
    if needs == ["answer"] and "answer" in frame and not is_chosen and not names.is_ours(frame):
        doubts.check_answer(path, frame)
    for name in names.wanted_languages(frame) if language and "language" not in frame else ():
        if names.differ(frame[name], pd.Series(language, index=frame.index), "language"):
            said = f"{path}: {language!r} is wanted in all rows. For {name!r}, pass columns={{'language': {name!r}}}."
            warnings.warn(said, stacklevel=4)
    return unfolded(frame, asks="answer" in needs and not is_chosen, whole=len(needs) > 1)


def _filled_length(lines: list[str]) -> int:
    return next((n for n in range(len(lines), 0, -1) if lines[n - 1].strip()), 0)


def _is_lines(path: Path, lines: list[str], header: Header, aligned: dict[str, tuple[File, list[str]]]) -> bool:
    """Whether a file without a table's ending has no header either."""
    top = [line for line in lines[:HEADER_SEARCH] if line.strip()]
    if not top or top[0].lstrip().startswith(('{"', '[{"')) or top[0].strip() in ("[", "{"):
        return not top
    for separator in "\t,;|":
        for n, (line, below) in enumerate(zip(top, top[1:])):
            cells = [cell.strip('" ') for cell in line.split(separator)]
            is_known = sum(map(header.knows, cells)) > 1 or (
                n == 0 and len(cells) > 1 and any(map(header.is_main, cells))
            )
            if is_known and not any(map(is_prose, cells)) and below.count(separator) >= len(cells) - 1:
                return False
    if top[0].strip().strip('"').lower() not in TEXTS or suffix_of(path) not in (".txt", ""):
        return True
    if any(_filled_length(theirs) == _filled_length(lines) for _, theirs in aligned.values()):
        return True
    if top[0].strip() not in TEXTS:
        warnings.warn(f"{path}: the first line, {top[0]!r}, was taken for a header.", stacklevel=4)
    return False


def _filled(path: Path, frame: pd.DataFrame, column: str, variety: str) -> list[str]:
    """A row's own language stands. An option that no row takes, and that some contradict, is not passed over."""
    given = list(frame.get(column, [None] * len(frame)))
    if all(map(has_text, given)):
        with contextlib.suppress(InputError):  # a bad one is reported with its row
            named = dict.fromkeys(wanted_variety(own, True) for own in set(given))
            if differing := [own for own in named if own != variety and own != variety.partition("-")[0]]:
                warnings.warn(
                    f"{path} names the {column} of every row ({', '.join(sorted(differing)[:5])}), so "
                    f"{column}={variety!r} was not used. To want one language in all rows, pass it to ot.score.",
                    stacklevel=4,
                )
    return [own if has_text(own) else variety for own in given]


def _answered(path: File, frame: pd.DataFrame) -> pd.DataFrame:
    """A row that has no answer at all is no empty answer."""
    is_null = frame["answer"].map(lambda cell: cell is None)
    is_absent = frame["answer"].map(is_missing) & ~is_null
    if "error" in frame:
        failed = ~frame["error"].map(as_text).str.lower().isin(["", "false", "0", "none"])
        is_absent |= failed & (frame["answer"].map(as_text) == "")
        is_null &= ~is_absent
    if is_absent.all():
        raise InputError(f"{path} has no answers: every request in it has failed, or awaits its reply.")
    for rows, fate in (
        (is_absent, "no answer, and are left out"),
        (is_null, "null as their answer, and count as empty"),
    ):
        if rows.any():
            said = f"{path}: {rows.sum()} of {len(rows)} rows have {fate}. The first is row {rows.argmax() + 1}."
            warnings.warn(said, stacklevel=3)
    return frame[~is_absent].reset_index(drop=True)
