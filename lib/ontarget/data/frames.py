"""Check prompts, answers and training rows, and put them into their tidy form."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ontarget import languages
from ontarget.columns import (
    FAILED_FINISHES,
    LANGUAGES,
    PROMPT,
    REASONING,
    TEXTS,
    TRAINING,
    UNANSWERED,
    spare_names,
    standard_finish,
)
from ontarget.data import chats, names
from ontarget.data.cells import as_list, as_text, is_prose
from ontarget.data.logs import CONVERSATION_IDS
from ontarget.errors import InputError, check_columns
from ontarget.values import has_text, is_missing

MAX_ANSWER = 100_000  # characters
_USED_IN_PROMPTS = (*PROMPT, "script", "system", "context", "messages", "history", "gold", "split", "task", "set")
_IN_A_LOG = ("turn", "turn_original", "model", "request", "response", "answer", "finish", "error", *CONVERSATION_IDS)
_SURROGATE = re.compile("[\ud800-\udfff]")


def tidy_prompts(frame: pd.DataFrame) -> pd.DataFrame:
    """Return checked prompts, with standard names, an `id` and a `question`. Tidy prompts come back unchanged."""
    check_columns(frame, [], "Reading prompts")
    frame = names.standardise_prompts(frame)
    if "messages" in frame and "history" not in frame:
        frame = chats.with_history(frame)
    text = "source_text" if "source_text" in frame else "prompt"
    frame = _tidy(frame, [text, "language"], "prompts").reset_index(drop=True)
    if "id" not in frame:
        frame.insert(0, "id", [str(n) for n in range(1, len(frame) + 1)])
    if "question" not in frame:
        frame.insert(1, "question", frame["id"])
    if frame["id"].isna().any():
        raise InputError(f"Row {frame['id'].isna().argmax() + 1} has no id. Give every row one, or remove the column.")
    repeated = frame["id"][frame["id"].astype(str).duplicated()]
    if len(repeated):
        raise InputError(
            f"Duplicate id {repeated.iloc[0]!r}. Ids must be unique; translations of one question share "
            "a 'question' value instead."
        )
    for row in frame.to_dict("records"):
        _check_prompt(row)
    return frame


def _check_prompt(row: dict[str, Any]) -> None:
    golds(row.get("gold"))
    name = f"Row {row['id']!r}"
    if not has_text(row.get("source_text")) and not has_text(row.get("prompt")):
        raise InputError(f"{name} has an empty prompt. Fill it in or remove the row.")
    if has_text(row.get("source_text")) and not has_text(row.get("source_language")):
        raise InputError(f"{name} has a source_text but no source_language. Add it, or pass source_language=.")
    if isinstance(row.get("context"), Mapping):
        raise InputError(f"{name} has an object as its context. Give a text, or a list of texts.")
    if _SURROGATE.search(row.get("prompt", "") + row.get("source_text", "")):
        raise InputError(f"{name} holds a broken character (a lone surrogate). Remove it.")


def unused_columns(prompts: pd.DataFrame) -> list[str]:
    """Return the columns that neither a prompt shows nor a metric reads."""
    if names.is_ours(prompts):
        return []
    texts = prompts["prompt"] if "prompt" in prompts else prompts["source_text"]
    is_log = "turn" in prompts or "finish" in prompts
    expected = (*_USED_IN_PROMPTS, *_IN_A_LOG) if is_log else _USED_IN_PROMPTS
    unused = []
    for name in prompts:
        is_used = name in (*expected, "id_original") or ("gold" in prompts and names.is_source_of_gold(prompts, name))
        if name == "question" and any(map(is_prose, prompts[name])):  # as a standard name, it is an identifier
            is_used = False
        if not is_used and not all(as_text(cell) in text for cell, text in zip(prompts[name], texts)):
            unused.append(name)
    return unused


def golds(cell: Any) -> list[str]:
    """Return the right answers in a `gold` cell, which holds one or a list."""
    cell = as_list(cell)
    answers = list(cell) if isinstance(cell, list | set) else [cell]
    if any(isinstance(answer, Mapping | list) for answer in answers):
        raise InputError(f"A gold answer is a text or a number, or a list of them, not {str(cell)[:80]}. Flatten it.")
    return [str(answer) for answer in answers if not is_missing(answer) and str(answer).strip()]


def tidy_answers(frame: pd.DataFrame) -> pd.DataFrame:
    """Return checked answers. Those from elsewhere gain the standard columns that a file of them would have."""
    check_columns(frame, [], "Reading answers")
    if "answer" in frame and not names.is_ours(frame):
        frame = names.with_prompt_parts(frame)
        if "history" not in frame and any(map(chats.is_conversation, frame.get("messages", ()))):
            frame = chats.with_history(frame)
        if "finish" in frame:
            frame = _with_standard_finish(frame)
    frame = _tidy(frame, ["answer", "language"], "answers")
    for n, answer in enumerate(frame["answer"], 1):
        if len(answer) > MAX_ANSWER:
            raise InputError(
                f"Row {n} has an answer of {len(answer):,} characters; the limit is {MAX_ANSWER:,}. "
                "Check for an unclosed quote, or shorten it."
            )
    return frame


def _with_standard_finish(answers: pd.DataFrame) -> pd.DataFrame:
    """Spell `finish` as we do. A reply that was filtered or broken off is unanswered."""
    finishes = answers["finish"].astype(object).map(lambda cell: standard_finish(cell) if has_text(cell) else cell)
    has_failed = finishes.map(lambda cell: as_text(cell).lower() in FAILED_FINISHES)
    if not has_failed.any():
        return answers.assign(finish=finishes)
    reasons = finishes.where(has_failed, answers.get(UNANSWERED))
    return answers.assign(finish=finishes.mask(has_failed, UNANSWERED), unanswered=reasons)


def tidy_training(frame: pd.DataFrame) -> pd.DataFrame:
    check_columns(frame, [], "Reading training rows")
    if set(TRAINING) <= set(frame) and "input" not in frame:
        for role in ("system", "context"):
            frame = names.adopt(frame, role, {})
    else:
        frame, origins = names.standardise(frame, {}, "training")
        frame = as_training(unfolded(frame, "training", origins))
    return _tidy(frame, list(TRAINING), "training rows").reset_index(drop=True)


def as_training(frame: pd.DataFrame) -> pd.DataFrame:
    if "answer" not in frame:
        return frame
    return frame.rename(columns=spare_names(list(frame), ["response"]) | {"answer": "response"})


def check_column(frame: pd.DataFrame, column: str, what: str) -> None:
    if column in frame:
        return
    fix = f"columns={{'{column}': 'its name'}}"
    if column == "language":
        fix = f"language='fr' for all rows ('auto' takes each user's), or {fix}"
    raise InputError(
        f"The {what} have no {column!r} column; they have: {', '.join(map(str, frame.columns))}. "
        f"When reading the file, pass {fix}."
    )


def _tidy(frame: pd.DataFrame, needs: list[str], what: str) -> pd.DataFrame:
    """Return a copy with texts as strings, and languages as bare tags with a `script` where one was asked for."""
    check_columns(frame, [], f"Reading {what}")
    for column in needs:
        check_column(frame, column, what)
    frame = frame.copy()
    for column in (*TEXTS, "response"):
        if column in frame and (column in needs or column not in ("answer", "response")):
            texts = [_one_text(cell, n, what, column) for n, cell in enumerate(frame[column], 1)]
            frame[column] = pd.Series(texts, index=frame.index, dtype=object)  # only object holds lone surrogates
    if "system" in frame and any(isinstance(cell, list | dict | np.ndarray) for cell in frame["system"]):
        frame["system"] = frame["system"].map(chats.text_of)
    if "history" in frame:
        frame["history"] = [chats.history_of(n, cell) for n, cell in enumerate(frame["history"], 1)]
    for column in LANGUAGES:
        if column in frame:
            frame = _with_tags(frame, column, needs, what)
    return frame


def _one_text(cell: Any, n: int, what: str, column: str) -> str:
    if isinstance(cell, list | np.ndarray) and len(cell) == 1:
        cell = cell[0]
    if isinstance(cell, list | dict | np.ndarray):
        raise InputError(f"Row {n} of the {what} has a list or object as its {column}. Give one text per row.")
    text = as_text(cell)
    if isinstance(cell, bytes) and text.encode() != cell:
        raise InputError(f"Row {n} of the {what} has bytes that are not UTF-8 as its {column}. Give text.")
    return text


def _with_tags(frame: pd.DataFrame, column: str, needs: list[str], what: str) -> pd.DataFrame:
    varieties = []
    for n, value in enumerate(frame[column], 1):
        if column not in needs and not as_text(value).strip():
            varieties.append("")
            continue
        try:
            varieties.append(wanted_variety(value, column == "language"))
        except InputError as error:
            raise InputError(f"Row {n} of the {what}, column {column!r}: {error}") from None
    frame[column] = [variety.partition("-")[0] or None for variety in varieties]
    if column == "language" and any("-" in variety for variety in varieties):
        pairs = zip(varieties, languages.of_rows(frame))  # a script in the tag wins over the row's `script`
        frame = languages.assign(frame, [tagged if "-" in tagged else of_row for tagged, of_row in pairs])
    return frame


def wanted_variety(value: Any, may_be_open: bool) -> str:
    """Return a language's variety. A wanted one may also be `auto`, or `und` if scoring could not tell it."""
    word = as_text(value).strip().lower() if may_be_open else None
    if word in (languages.AUTO, languages.UNKNOWN):
        return str(word)
    return languages.variety(value)


def as_chat_log(frame: pd.DataFrame, kind: names.Kind) -> pd.DataFrame | None:
    """Return the rows with whole conversations in `messages`, or None if the texts to read have their own column."""
    if names.is_ours(frame):
        return None
    if "messages" not in frame:
        for column in frame.filter(["prompt", "answer"]).columns[:1]:
            if any(map(chats.is_conversation, frame[column])):
                frame = frame.rename(columns={column: "messages"})
    own_columns = {"answer"} if kind == "answers" else {"prompt", "answer", *names.ALIASES["answer"]}
    if "messages" in frame and own_columns.isdisjoint(frame):
        return frame
    return None


def unfolded(frame: pd.DataFrame, kind: names.Kind, origins: names.Origins) -> pd.DataFrame:
    """Return the frame with its conversations as `prompt`, `history` and `answer`."""
    if names.is_ours(frame):
        return frame
    frame = _with_messages(frame)
    if "messages" not in frame:
        return frame
    prompts = [cell if has_text(cell) else None for cell in frame.get("prompt", [None] * len(frame))]
    if kind == "training" and "answer" not in frame:  # there, a `prompt` only repeats the first turn
        prompts = [None] * len(frame)
    exchanges = chats.exchanges(prompts, frame["messages"])
    if not any(prompts):
        frame = frame.drop(columns="messages")
    frame["prompt"] = exchanges["prompt"]
    if any(exchanges["history"]) and ("history" not in frame or "messages" not in frame):
        frame["history"] = exchanges["history"]

    replies = exchanges["answer"]
    if replies.isna().all():
        return frame
    if kind == "prompts":  # a reply is no gold answer, so it must not be called `answer`
        return frame.rename(columns=spare_names(list(frame), ["response"])).assign(response=replies)
    if "answer" not in frame:
        return frame.assign(answer=replies)
    final_replies = replies.mask(exchanges["ends_on_tool"].astype(bool), None)  # the others only announce a tool call
    if "answer" in origins and names.differ(frame["answer"], final_replies, "answer"):
        raise names.ask(origins["answer"], origins.get("messages", "messages"), "answer")
    return frame.assign(answer=frame["answer"].where(frame["answer"].notna(), replies))


def _with_messages(frame: pd.DataFrame) -> pd.DataFrame:
    """Move conversations out of `prompt` and `answer`, where TRL keeps them."""
    for column in ("prompt", "answer"):
        if column not in frame:
            continue
        is_chat = frame[column].map(chats.is_conversation)
        if not is_chat.any():
            continue
        if "messages" not in frame and (column == "prompt" or "prompt" not in frame):
            frame = frame.assign(messages=frame[column].where(is_chat, None))
        if column == "answer":
            cells = enumerate(frame[column], 1)
            replies = [chats.last_reply(n, cell) if chats.is_conversation(cell) else cell for n, cell in cells]
            frame = frame.assign(answer=pd.Series(replies, index=frame.index, dtype=object))
    return frame


def answer_row(description: dict, result: dict, with_reasoning: bool = False) -> dict:
    """Join an answer's columns. Where there is reasoning, the prompt's columns of those names are renamed."""
    if not with_reasoning and "reasoning" not in result:
        return description | result
    renames = spare_names(description, REASONING)
    renamed = {renames.get(name, name): value for name, value in description.items()}
    return renamed | {"reasoning": "", "reasoning_tokens": 0} | result


def answer_frame(answers: Iterable[tuple[dict, dict]], with_reasoning: bool) -> pd.DataFrame:
    """Build a frame from (description, result) pairs. Equal texts are held once, so that a large run fits in memory."""
    columns: dict[str, list] = {}
    texts: dict[str, str] = {}
    for n, (description, result) in enumerate(answers):
        row = answer_row(description, result, with_reasoning)
        for name in row:
            if name not in columns:
                columns[name] = [np.nan] * n
        for name, cells in columns.items():
            cell = row.get(name, np.nan)
            if type(cell) is str and name != "answer":
                cell = texts.setdefault(cell, cell)
            cells.append(cell)
    texts.clear()
    return pd.DataFrame({name: pd.Series(columns.pop(name)) for name in list(columns)}, copy=False)


def model_reasoning(answers: pd.DataFrame) -> list[str]:
    """Return each row's `reasoning`. In a generated row with no `reasoning_tokens`, that column is the user's."""
    texts = []
    for text, tokens, token_ids in answers.reindex(columns=[*REASONING, "token_ids"]).itertuples(index=False):
        is_models = is_missing(token_ids) or pd.notna(tokens)
        texts.append(text if has_text(text) and is_models else "")
    return texts


def with_contrast(row: dict[str, Any]) -> dict[str, Any]:
    """Migrate a stored answer whose `context` is the setting of Anti-LM or PMI. That column is now `contrast`."""
    if row.get("context") in ("x", "u") and "family" in row and "contrast" not in row:
        row["contrast"] = row.pop("context")
    if "context_original" in row and "family" in row and not has_text(row.get("context")):
        row["context"] = row.pop("context_original")
    if "context_2" in row and "family" in row:  # of a sum that has both
        row["contrast_2"] = row.pop("context_2")
    return row
