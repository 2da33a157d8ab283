"""`ot.read_prompts`, `ot.read_answers` and `ot.read_training`: tidy frames from any file."""

import contextlib
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

from ontarget import languages
from ontarget.columns import ADDED, APART, SCORES, SEARCH, SYSTEM, TEXTS, UNANSWERED, spare_names
from ontarget.data import frames, layouts, logs, names, tables
from ontarget.data.cells import as_text, as_valid_text, is_prose, typed
from ontarget.data.names import Columns, Origins
from ontarget.data.text import read_lines, read_text, split_lines, suffix_of
from ontarget.errors import InputError, check_choice
from ontarget.values import has_text, is_missing, several

File = str | Path
Turns = Literal["all", "last"] | None
_SYSTEM_COLUMNS = (  # other names for the column that says which system answered
    *("generator", "system", "system_name", "system_id", "sys", "llm", "engine", "checkpoint", "variant"),
    *("model_name", "modelname", "model_id", "model_path", "checkpoint_name", "run_name"),
)
_SYSTEM_NAME = re.compile(r"[!-~]*[A-Za-z0-9)+]( +(\S*\d\S*|\(.*\)|[A-Z]+))*")  # GPT-4, org/model, B v2, System A
_NAME_OR_ORDER = re.compile(r"[A-Z][a-z]+( [A-Z]{2,})*")  # Claude, but also Translate, or Use JSON
_PARTS_PROMPTS = (*APART, "method", "language", "script", "context", "turn", "source", "dataset", "category", "split")
_OF_ONE_ANSWER = (
    *TEXTS,
    *SEARCH,
    *SCORES,
    *ADDED["meaning"],
    UNANSWERED,
    "id",
    "doc_id",
    *logs.CONVERSATION_IDS,
    "question",
    "history",
    "gold",
    "finish",
    "error",
)
_REPEAT = re.compile(r"(sample|seed|trial|repeat|repetition|rep|attempt|choice|index|idx|n)(_(id|idx|index|number))?")
_MOST_SYSTEMS = 20  # in one file


@dataclass
class _Request:
    """What the user asked a reader for."""

    path: Path
    kind: names.Kind
    columns: Columns
    encoding: str | None
    language: str | None = None
    source_language: str | None = None
    aligned: dict[str, File | None] = field(default_factory=dict)  # line-aligned files, under the columns they fill

    @property
    def main(self) -> str:
        """The column that a file of plain lines fills."""
        if self.kind == "answers":
            return "answer"
        return "source_text" if self.source_language else "prompt"

    @property
    def is_auto(self) -> bool:
        return as_text(self.language).strip().lower() == languages.AUTO


def read_prompts(
    path: File,
    *,
    columns: Columns | None = None,
    language: str | None = None,
    source_language: str | None = None,
    reference: File | None = None,
    encoding: str | None = None,
    turns: Turns = None,
) -> pd.DataFrame:
    """Read prompts from a table, or from a text file with one on each line. A warning names the unused columns.

    `columns` maps our names to the file's, as in `{"prompt": "Frage"}`. `language` fills in where the file names none.
    With `source_language`, the texts are sentences to translate, and `reference` may name a line-aligned file.
    With `language="auto"` or `turns="all"`, a chat log gives a prompt for every turn, and repeated ids are numbered.
    """
    aligned = {"reference": reference}
    request = _Request(Path(path).expanduser(), "prompts", columns or {}, encoding, language, source_language, aligned)
    frame, origins = _read(request)
    frame = _with_turns(request, frame, origins, turns)
    if "source_text" not in frame:
        frames.check_column(frame, "prompt", "prompts")  # or an id in `question` would be taken for one
    elif "system" in frame and not {"mt", "hyp"}.isdisjoint(frame):  # in WMT's files, it names who translated
        frame = _with_systems(request, frame, origins)
    if turns or request.is_auto:
        frame = logs.with_unique_ids(_without_textless_turns(request.path, frame))
    if source_language and "source_text" not in frame:
        frame = frame.rename(columns={"prompt": "source_text"})
    is_list = request.main in frame and set(frame) <= {request.main, "language", "source_language"}
    if is_list and language:  # in a list, a blank line is no prompt
        frame = frame[frame[request.main].map(has_text)].reset_index(drop=True)
    prompts = frames.tidy_prompts(_typed(request, frame))
    unused = frames.unused_columns(prompts)
    if unused:
        warnings.warn(
            f"{path}: the model and the metrics do not use the columns {', '.join(map(repr, unused))}. If one holds "
            f"the passage, the system prompt or the right answer, name it as 'context', 'system' or 'gold': "
            f"columns={{'context': {unused[0]!r}}}.",
            stacklevel=2,
        )
    return prompts


def read_answers(
    path: File,
    *,
    columns: Columns | None = None,
    language: str | None = None,
    source_language: str | None = None,
    source: File | None = None,
    reference: File | None = None,
    encoding: str | None = None,
    turns: Turns = None,
) -> pd.DataFrame:
    """Read answers from a table, or from a text file with one on each line and line-aligned `source` and `reference`.

    `columns={"answer": ["gpt4", "llama"]}` reads a table with a column for each system. With `language="auto"`,
    `ot.score` takes the language that each user asked for, and a chat log gives a row for every reply. With another
    language it gives each conversation's last reply. `turns="all"` or `"last"` chooses.
    """
    aligned = {"source_text": source, "reference": reference}
    request = _Request(Path(path).expanduser(), "answers", columns or {}, encoding, language, source_language, aligned)
    frame, origins = _read(request)
    frame = _with_turns(request, frame, origins, turns)
    if "answer" in frame and not names.is_ours(frame):
        frame = _with_unanswered(request.path, frame)
        frame = _with_systems(request, frame, origins)
        _check_nothing_is_pooled(request, frame)
    return frames.tidy_answers(_typed(request, frame))


def read_training(path: File, *, columns: Columns | None = None, encoding: str | None = None) -> pd.DataFrame:
    """Read rows in Alpaca's or a chat format as `prompt` and `response`. `ot.train` counts the empty ones."""
    request = _Request(Path(path).expanduser(), "training", columns or {}, encoding)
    frame, origins = _read(request)
    frame = frames.unfolded(frame, "training", origins)
    return frames.tidy_training(frames.as_training(_typed(request, frame)))


def _read(request: _Request) -> tuple[pd.DataFrame, Origins]:
    """Return the file's rows with standard names, the aligned files' lines, and the languages that were given."""
    request.columns = {"answer" if role == "response" else role: name for role, name in request.columns.items()}
    main_names = names.names_for(request.main, request.columns)
    header = tables.Header(
        knows=lambda name: names.knows(request.columns, name),
        is_main=lambda name: names.normal(name) in main_names,
    )
    aligned = {column: read_lines(file, request.encoding) for column, file in request.aligned.items() if file}
    lines = _plain_lines(request, header, list(aligned.values()))
    origins: Origins = {}
    if lines is None:
        frame, origins = _standardised(request, tables.read_table(request.path, header, request.encoding))
    else:
        frame = pd.DataFrame({request.main: lines}, dtype=object)

    length = frame.index.nunique()  # a wide table has each line once for each system
    for column, lines in aligned.items():
        if not _filled_length(lines) <= length <= len(lines):
            raise InputError(
                f"{request.path} has {length} lines, but {request.aligned[column]} has {_filled_length(lines)}. "
                "They must be aligned."
            )
        frame[column] = [lines[place] for place in frame.index]
    for column, value in (("language", request.language), ("source_language", request.source_language)):
        if value is not None:
            variety = frames.wanted_variety(value, column == "language")
            frame[column] = _filled_in(request.path, frame, column, variety)
    return frame.reset_index(drop=True), origins


def _with_turns(request: _Request, frame: pd.DataFrame, origins: Origins, turns: Turns) -> pd.DataFrame:
    """Return a row for each turn that is wanted, with its conversation as `prompt`, `history` and the reply."""
    check_choice("turns", turns or "all", ["all", "last"])
    frame = logs.with_conversations(frame)
    log = frames.as_chat_log(frame, request.kind)
    if log is not None and turns != "last":
        if turns == "all" or request.is_auto:
            frame = logs.turn_by_turn(log, with_open_turns=request.kind == "prompts")
        elif request.kind == "answers" and len(logs.turn_by_turn(log, with_open_turns=False)) > len(log):
            warnings.warn(
                f"{request.path}: only the last reply of each conversation is read. For every reply, pass "
                "turns='all' (--turns all). To keep it so, pass turns='last'.",
                stacklevel=3,
            )
    return frames.unfolded(frame, request.kind, origins)


def _without_textless_turns(path: Path, prompts: pd.DataFrame) -> pd.DataFrame:
    if "turn" not in prompts or "source_text" in prompts:
        return prompts
    is_text = prompts["prompt"].map(has_text).astype(bool)
    if not is_text.all():
        message = f"{path}: {(~is_text).sum()} of the users' turns have no text, as with an image, and give no prompt."
        warnings.warn(message, stacklevel=3)
    return prompts[is_text].reset_index(drop=True)


def _plain_lines(request: _Request, header: tables.Header, aligned: list[list[str]]) -> list[str] | None:
    """Return the lines of a file that has one text on each, or None for a table."""
    path = request.path
    if suffix_of(path) in tables.TABLES or any(request.columns.values()):
        return None
    text = read_text(path, request.encoding)
    lines = split_lines(text)
    aligned_lengths = [_filled_length(other) for other in aligned]
    length = _filled_length(lines)
    if length and tables.is_table(path, text, header):
        return None
    first = text.lstrip().partition("\n")[0].strip().strip('"')
    may_have_header = suffix_of(path) in (".txt", "") and length not in aligned_lengths
    if may_have_header and first.isalpha() and header.is_main(first):
        if request.kind != "answers" or first.islower():
            return None
        raise InputError(
            f"The first line of {path}, {first!r}, could be a header or an answer. For a header, pass "
            f"columns={{'answer': {first!r}}}. For an answer, give the file another ending, such as .hyp."
        )
    return lines[: max([length, *aligned_lengths])]


def _filled_length(lines: list[str]) -> int:
    """Return the number of lines, without the blank ones at the end."""
    length = len(lines)
    while length and not lines[length - 1].strip():
        length -= 1
    return length


def _standardised(request: _Request, frame: pd.DataFrame) -> tuple[pd.DataFrame, Origins]:
    if names.is_ours(frame):
        frame = _migrated(frame)
    else:
        frame = layouts.with_nested_cells(frame)
        if {"resps", "filtered_resps"}.isdisjoint(several(request.columns.get("answer") or ())):
            frame = layouts.flatten(request.path, frame, request.language, request.source_language)
    source_names = {"source_language", *names.ALIASES["source_language"]}
    if request.source_language and source_names.isdisjoint(map(names.normal, frame)):
        frame["source_language"] = None  # this marks the rows as translations; it is filled in later
    frame, origins = names.standardise(frame, request.columns, request.kind)
    if request.language and "language" not in frame and "language" not in request.columns:
        for name in names.wanted_languages(frame):
            if names.differ(frame[name], pd.Series(request.language, index=frame.index), "language"):
                raise InputError(
                    f"{request.path}: {name!r} names other languages than {request.language!r}. If those are wanted, "
                    f"pass columns={{'language': {name!r}}}. If not, pass columns={{'language': ''}}."
                )
    return frame, origins


def _migrated(frame: pd.DataFrame) -> pd.DataFrame:
    """Return answers that a release wrote, with the setting of Anti-LM or PMI under `contrast`."""
    has_setting = "context" in frame and frame["context"].map(as_valid_text).isin(["x", "u"]).any()
    if not has_setting and "context_original" not in frame:
        return frame
    frame = pd.DataFrame(map(frames.with_contrast, frame.to_dict("records")), dtype=object)
    if "context" in frame and not frame["context"].map(as_valid_text).any():
        del frame["context"]
    return frame


def _typed(request: _Request, frame: pd.DataFrame) -> pd.DataFrame:
    keeps_types = suffix_of(request.path) in (*tables.JSON, *tables.PARQUET)
    return typed(frame, every_column=names.is_ours(frame) and not keeps_types)


def _filled_in(path: Path, frame: pd.DataFrame, column: str, variety: str) -> list[str]:
    """Return each row's own language, or else the given one. Say so if that leaves the given one unused."""
    cells = list(frame.get(column, [None] * len(frame)))
    if all(map(has_text, cells)):
        with contextlib.suppress(InputError):  # an unknown language is reported later, with its row
            named = {frames.wanted_variety(cell, True) for cell in set(cells)}
            others = [other for other in sorted(named) if variety not in (other, other.partition("-")[0])]
            if set(others) - {variety.partition("-")[0]}:
                warnings.warn(
                    f"{path} names the {column} of every row ({', '.join(others[:5])}), so "
                    f"{column}={variety!r} was not used. To use it in all rows, pass columns={{{column!r}: ''}}.",
                    stacklevel=4,
                )
    return [cell if has_text(cell) else variety for cell in cells]


def _with_unanswered(path: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """Mark the rows without an answer, such as failed requests, so that no metric takes them for empty answers."""
    errors = frame.get("error", pd.Series("", index=frame.index)).map(as_valid_text)
    has_failed = ~errors.str.lower().isin(["", "false", "0", "none"])
    is_unanswered = frame["answer"].map(is_missing) | (has_failed & (frame["answer"].map(as_valid_text) == ""))
    if not is_unanswered.any():
        return frame
    reasons = errors.str[:200].where(has_failed, "the file has no answer in this row")
    first = is_unanswered.argmax()
    if is_unanswered.all():
        raise InputError(f"{path} has no answers: every request has failed or awaits its reply. Row 1: {reasons[0]}.")
    warnings.warn(
        f"{path}: {is_unanswered.sum()} of {len(frame)} rows have no answer. They are marked as unanswered, and count "
        f"in no metric. The first is row {first + 1}: {reasons[first]}.",
        stacklevel=3,
    )
    frame = frame.rename(columns=spare_names(list(frame), [UNANSWERED]))
    if "finish" not in frame:
        frame["finish"] = None
    frame.loc[is_unanswered, "finish"] = UNANSWERED
    frame[UNANSWERED] = reasons.where(is_unanswered, None)
    return frame


def _with_systems(request: _Request, frame: pd.DataFrame, origins: Origins) -> pd.DataFrame:
    """Make another column that names the systems the `model`, or add it to the model if it tells more apart."""
    for column in frame.filter(["metadata", "meta", "config"]):
        models = [cell.get("model") if isinstance(cell, dict) else None for cell in frame[column]]
        if "model" not in frame and any(map(has_text, models)):
            frame["model"] = models
    for column in [name for name in frame if names.normal(name) in _SYSTEM_COLUMNS]:
        labels = frame[column].map(as_valid_text).str.strip()
        if column == "system":
            is_prompt = "system" in origins or "system" in request.columns
            if is_prompt or not _names_systems(request.path, labels, has_model="model" in frame):
                continue
            frame = frame.rename(columns=spare_names(list(frame), ["system"]))  # or it would be read as a prompt
            frame = names.adopt(frame, "system", origins)
        elif labels.drop_duplicates().map(is_prose).mean() > 0.5:
            continue
        systems = frame.reindex(columns=SYSTEM).map(as_valid_text)
        if not systems["model"].any() and labels.any():
            frame["model"] = labels
        elif (labels.groupby([systems["model"], systems["method"]]).nunique() > 1).any():
            pairs = zip(systems["model"], labels)
            frame["model"] = [f"{model} ({label})" if label else model for model, label in pairs]
    return frame


def _names_systems(path: Path, labels: pd.Series, has_model: bool) -> bool:
    """Return whether a column `system` holds the names of systems, and not system prompts."""
    values = set(labels)
    short = sorted(value for value in values if not is_prose(value))
    if len(short) == len(values) and all(map(_SYSTEM_NAME.fullmatch, short)):
        if not all(map(_NAME_OR_ORDER.fullmatch, short)):
            return True
    elif has_model or len(values) == 1 or "" in values or len(short) <= len(values) / 2:
        return False
    raise InputError(
        f"{path}: 'system' could hold names of systems or system prompts, such as {short[0]!r}. For names, pass "
        "columns={'model': 'system'}. For prompts, pass columns={'system': 'system'}."
    )


def _check_nothing_is_pooled(request: _Request, frame: pd.DataFrame) -> None:
    """Ask if each prompt is answered once for each value of some column, which may then name systems."""
    role = "method" if "model" in frame else "model"
    asked = list(frame.filter(["prompt", "source_text"])) or list(frame.filter(["id"]))
    if not asked or role in request.columns:
        return
    keys = frame.filter([*asked, *_PARTS_PROMPTS]).map(as_valid_text)
    if not keys.duplicated().any():
        return
    prompts = keys.groupby(list(keys)).ngroup()
    for column in frame:
        if column in (*keys, *_OF_ONE_ANSWER, *request.columns) or _REPEAT.fullmatch(names.normal(column)):
            continue
        labels = frame[column].map(as_valid_text)
        are_few = 1 < labels.nunique() <= min(_MOST_SYSTEMS, max(2, len(frame) // 2))
        are_short = column == "system" or labels.str.len().max() < 60
        if are_few and are_short and labels.groupby(prompts).nunique().mean() > 0.9 * labels.nunique():
            raise InputError(
                f"{request.path} answers its prompts for each {column!r}. To compare those, pass "
                f"columns={{'{role}': {column!r}}}. To pool them, pass columns={{'{role}': ''}}."
            )
