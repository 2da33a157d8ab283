"""Prompts, answers and training rows as checked frames."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ontarget import languages
from ontarget.columns import LANGUAGES, REASONING, TEXTS, TRAINING
from ontarget.data import chats, names
from ontarget.data.cells import as_list, as_text
from ontarget.errors import InputError, check_columns
from ontarget.values import has_text, is_missing

MAX_ANSWER = 100_000  # characters


def wanted_variety(value: Any, is_answer: bool) -> str:
    """An answer's language may be left for scoring to find, and scoring may have found none."""
    word = value.strip().lower() if isinstance(value, str) else None
    return word if is_answer and word in (languages.AUTO, languages.UNKNOWN) else languages.variety(value)


def unfolded(frame: pd.DataFrame, *, asks: bool, whole: bool) -> pd.DataFrame:
    """Conversations as `prompt`, `history` and `answer`.

    With `asks`, a reply that is not the `answer` is refused. With `whole`, a `prompt` that only repeats the first turn
    does not end the conversation there.
    """
    if names.is_ours(frame):
        return frame
    nothing = pd.Series([None] * len(frame), index=frame.index, dtype=object)
    is_chat = {name: frame.get(name, nothing).map(chats.is_conversation) for name in ("prompt", "answer")}
    if "history" in frame:
        frame["history"] = [chats.history_of(n, cell) for n, cell in enumerate(frame["history"], 1)]
    if "messages" not in frame and is_chat["prompt"].any():  # TRL's form
        frame = frame.assign(messages=frame["prompt"].where(is_chat["prompt"], None))
    elif "messages" not in frame and "prompt" not in frame and is_chat["answer"].any():
        frame = frame.assign(messages=frame["answer"].where(is_chat["answer"], None))
    if is_chat["answer"].any():
        replies = [_last_reply(n, cell) for n, cell in enumerate(frame["answer"], 1)]
        frame["answer"] = pd.Series(replies, index=frame.index, dtype=object)
    if "messages" not in frame:
        return frame
    prompts = frame.get("prompt", nothing).mask(is_chat["prompt"], None)
    if whole and "answer" not in frame:
        prompts = nothing
    found = chats.exchanges(prompts, frame["messages"]).set_axis(frame.index)
    frame = frame.assign(prompt=found["prompt"]) if prompts.map(has_text).any() else frame.drop(columns="messages")
    frame["prompt"] = found["prompt"]
    if any(found["history"]) and ("history" not in frame or "messages" not in frame):
        frame["history"] = found["history"]
    if "answer" not in frame:
        return frame.assign(answer=found["answer"]) if found["answer"].notna().any() else frame
    pairs = zip(frame["answer"], found["answer"])
    if asks and any(has_text(own) and has_text(reply) and own.strip() != reply.strip() for own, reply in pairs):
        raise names.ask(frame.attrs.get("answer", "answer"), frame.attrs.get("messages", "messages"), "answer")
    frame["answer"] = frame["answer"].mask(frame["answer"].isna() & found["answer"].notna(), found["answer"])
    return frame


def _last_reply(n: int, cell: Any) -> Any:
    if not chats.is_conversation(cell):
        return cell
    turns = chats.turns(n, cell)
    asking = [i for i, turn in enumerate(turns) if turn["role"] == "user"]
    return chats.reply_in(turns[max(asking, default=-1) + 1 :])


def _tidy(frame: pd.DataFrame, needs: list[str], what: str) -> pd.DataFrame:
    """Texts as strings, and languages as bare tags, with a `script` where one was asked for."""
    for column in needs:
        if hasattr(frame, "columns") and column not in frame and not frame.empty:
            fix = (
                "language='fr' for all rows ('auto', for answers, takes each user's), or "
                if column == "language"
                else ""
            )
            raise InputError(
                f"The {what} have no {column!r} column; they have: {', '.join(map(str, frame.columns))}. "
                f"When reading the file, pass {fix}columns={{'{column}': 'its name'}}."
            )
    check_columns(frame, needs, f"Reading {what}")
    frame = frame.copy()
    for column in (column for column in (*TEXTS, "response") if column in frame):
        cells = [cell[0] if isinstance(cell, list | np.ndarray) and len(cell) == 1 else cell for cell in frame[column]]
        if bad := [n for n, cell in enumerate(cells, 1) if isinstance(cell, list | dict | np.ndarray)]:
            if column == "answer" and column not in needs:  # a data set's right answers, which ride along
                continue
            raise InputError(f"Row {bad[0]} of the {what} has a list or object as its {column}. Give one text per row.")
        frame[column] = pd.Series(map(as_text, cells), index=frame.index, dtype=object)  # object holds lone surrogates
    if "history" in frame:
        frame["history"] = [chats.history_of(n, cell) for n, cell in enumerate(frame["history"], 1)]
    for column in (column for column in LANGUAGES if column in frame):
        found = []
        for n, value in enumerate(frame[column], 1):
            try:
                optional = column not in needs and not as_text(value).strip()
                found.append(None if optional else wanted_variety(value, column == "language" and "answer" in needs))
            except InputError as error:
                raise InputError(f"Row {n} of the {what}, column {column!r}: {error}") from None
        frame[column] = [variety and variety.partition("-")[0] for variety in found]
        if column == "language" and any(variety and "-" in variety for variety in found):
            own = languages.of_rows(frame)
            frame = languages.assign(frame, [new if new and "-" in new else old for new, old in zip(found, own)])
    return frame


def tidy_prompts(frame: pd.DataFrame) -> pd.DataFrame:
    translation = "source_text" in getattr(frame, "columns", ())
    if "messages" in getattr(frame, "columns", ()) and "history" not in frame:
        frame = chats.with_history(frame)
    frame = _tidy(frame, ["source_text" if translation else "prompt", "language"], "prompts").reset_index(drop=True)
    if "id" not in frame:
        frame.insert(0, "id", [str(n) for n in range(1, len(frame) + 1)])
    if "question" not in frame:
        frame.insert(1, "question", frame["id"])
    if frame["id"].isna().any():
        raise InputError(f"Row {frame['id'].isna().argmax() + 1} has no id. Give every row one, or remove the column.")
    if (twice := frame["id"].astype(str).duplicated()).any():
        raise InputError(
            f"Duplicate id {frame['id'][twice].iloc[0]!r}. Ids must be unique; translations of one question share "
            "a 'question' value instead."
        )
    for row in frame.to_dict("records"):
        golds(row.get("gold"))
        if not has_text(row.get("source_text")) and not has_text(row.get("prompt")):
            raise InputError(f"Row {row['id']!r} has an empty prompt. Fill it in or remove the row.")
        if has_text(row.get("source_text")) and not has_text(row.get("source_language")):
            raise InputError(
                f"Row {row['id']!r} has a source_text but no source_language. Add it, or pass source_language=."
            )
        if any("\ud800" <= c <= "\udfff" for column in ("prompt", "source_text") for c in row.get(column, "")):
            raise InputError(f"Row {row['id']!r} holds a broken character (a lone surrogate). Remove it.")
    return frame


def golds(cell: Any) -> list[str]:
    """A `gold` cell is one answer or a list of them, which a CSV holds as JSON."""
    cell = as_list(cell)
    listed = list(cell) if isinstance(cell, list | set) else [cell]
    if any(isinstance(one, Mapping | list) for one in listed):
        raise InputError(f"A gold answer is a text or a number, or a list of them, not {str(cell)[:80]}. Flatten it.")
    return [str(one) for one in listed if not is_missing(one) and str(one).strip()]


def tidy_answers(frame: pd.DataFrame) -> pd.DataFrame:
    frame = _tidy(frame, ["answer", "language"], "answers")
    for n, answer in enumerate(frame["answer"], 1):
        if len(answer) > MAX_ANSWER:
            raise InputError(
                f"Row {n} has an answer of {len(answer):,} characters; the limit is {MAX_ANSWER:,}. "
                "Check for an unclosed quote, or shorten it."
            )
    return frame


def answer_row(description: dict, result: dict, with_reasoning: bool = False) -> dict:
    """With reasoning, a row gets its columns, and any of the prompt's own by those names give way."""
    if not with_reasoning and "reasoning" not in result:
        return description | result
    kept = {_displaced(name, description): value for name, value in description.items()}
    return kept | {"reasoning": "", "reasoning_tokens": 0} | result


def answer_frame(answers: Iterable[tuple[dict, dict]], with_reasoning: bool) -> pd.DataFrame:
    """From (description, result) pairs, a column at a time, with equal texts held once: a large run must fit."""
    columns: dict[str, list] = {}
    texts: dict[str, str] = {}
    for n, parts in enumerate(answers):
        row = answer_row(*parts, with_reasoning)
        for name in (name for name in row if name not in columns):
            columns[name] = [np.nan] * n
        for name, cells in columns.items():
            cell = row.get(name, np.nan)
            cells.append(texts.setdefault(cell, cell) if type(cell) is str and name != "answer" else cell)
    texts.clear()
    return pd.DataFrame({name: pd.Series(columns.pop(name)) for name in list(columns)}, copy=False)


def _displaced(name: str, row: Mapping[str, Any]) -> str:
    if name in REASONING:
        while name in row:
            name += "_original"
    return name


def model_reasoning(answers: pd.DataFrame) -> list[str]:
    """Each row's `reasoning`. In a row of `ot.generate` with no `reasoning_tokens`, that column is the prompt's own."""
    cells = answers.reindex(columns=[*REASONING, "token_ids"]).itertuples(index=False)
    return [text if has_text(text) and (is_missing(ids) or pd.notna(count)) else "" for text, count, ids in cells]


def as_training(frame: pd.DataFrame) -> pd.DataFrame:
    if "answer" not in frame:
        return frame
    return frame.rename(columns={"response": "response_original", "answer": "response"})


def tidy_training(frame: pd.DataFrame) -> pd.DataFrame:
    if hasattr(frame, "columns") and not (set(TRAINING) <= set(frame) and "input" not in frame):
        frame = as_training(unfolded(names.standardise(frame, {}, needs=["prompt", "answer"]), asks=True, whole=True))
        frame.attrs = {}
    return _tidy(frame, list(TRAINING), "training rows").reset_index(drop=True)


def with_contrast(row: dict[str, Any]) -> dict[str, Any]:
    """Migrate a stored answer whose `context` is the setting of Anti-LM or PMI. That column is now `contrast`."""
    if row.get("context") in ("x", "u") and "family" in row and "contrast" not in row:
        row["contrast"] = row.pop("context")
    if "context_original" in row and "family" in row and not has_text(row.get("context")):
        row["context"] = row.pop("context_original")
    if "context_2" in row and "family" in row:  # of a sum that has both
        row["contrast_2"] = row.pop("context_2")
    return row
