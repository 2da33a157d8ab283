"""Conversations: lists of turns, as prompts and answers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ontarget.data.cells import as_list, as_text
from ontarget.errors import InputError, check_choice
from ontarget.values import has_text, is_missing

UNANSWERED = np.nan  # as in a JSON row that lacks the key. None is a null, and so an answer that is there but empty
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "model", "bot", "chatbot", "ai", "gpt", "chatgpt", "bing", "bard"), "assistant"),
    **{role: role for role in ("tool", "function", "function_call", "observation", "ipython")},
}
_CONTENTS = ("content", "value", "parts", "text", "message")
_CALLS = ("tool_calls", "function_call")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_OTHER_PARTS = (  # they hold no text that was said to the other side
    *("image", "image_url", "input_image", "audio", "audio_url", "input_audio", "video", "video_url"),
    *("file", "input_file", "document", "inline_data", "inlineData", "file_data", "fileData"),
    *("thinking", "redacted_thinking", "reasoning", "tool_use", "tool_result"),
    *("function_call", "functionCall", "function_response", "functionResponse"),
)
_MALFORMED = "Row {}: a conversation must list turns with a role and content, one of them the user's."
Turn = dict[str, str]


def passage(row: Mapping[str, Any]) -> str:
    """Return the row's `context` as one text."""
    text = row.get("context")
    if isinstance(text, list | np.ndarray):  # of retrieved passages
        text = "\n\n".join(map(text_of, text))
    return str(text) if has_text(text) else ""


def is_conversation(cell: Any) -> bool:
    listed = as_list(cell) if not isinstance(cell, str) else None
    return isinstance(listed, list) and bool(listed) and all(isinstance(t, dict) and _role(t) for t in listed)


def exchanges(prompts: Any, conversations: Any) -> pd.DataFrame:
    """Each conversation's `prompt`, the `history` before it, and the `answer` to it.

    A row without a prompt asks its last user turn. One whose prompt is no turn of its conversation asks it afterwards.
    """
    rows = []
    for n, (prompt, messages) in enumerate(zip(prompts, conversations), 1):
        said = turns(n, messages)
        asking = [i for i, turn in enumerate(said) if turn["role"] == "user"]
        if has_text(prompt):
            asking = [i for i in asking if said[i]["content"].strip() == prompt.strip()]
        elif asking:
            prompt = said[asking[-1]]["content"]
        elif said:
            raise InputError(_MALFORMED.format(n))
        last = asking[-1] if asking else len(said)
        rows.append({"prompt": prompt, "history": said[:last], "answer": reply_in(said[last + 1 :])})
    return pd.DataFrame(rows, columns=["prompt", "history", "answer"], dtype=object)


def with_history(frame: pd.DataFrame) -> pd.DataFrame:
    found = exchanges(frame.get("prompt", [None] * len(frame)), frame["messages"]).set_axis(frame.index)
    return frame.assign(prompt=found["prompt"], history=found["history"])


def reply_in(said: list[Turn]) -> Any:
    """All that the assistant says before the user speaks again. A call of a tool is no reply."""
    end = next((i for i, turn in enumerate(said) if turn["role"] == "user"), len(said))
    replies = [turn["content"] for turn in said[:end] if turn["role"] == "assistant" and "is_silent" not in turn]
    return "\n\n".join(filter(None, replies)) if replies else UNANSWERED


def turn_by_turn(answers: pd.DataFrame) -> pd.DataFrame:
    """A row for every reply in each conversation, numbered by `turn`. They share a `question`."""
    rows = []
    for n, row in enumerate(answers.to_dict("records"), 1):
        history = row["history"] if isinstance(row["history"], list) else []
        row.setdefault("question", row.get("id", str(n)))
        earlier = [
            {"prompt": turn["content"], "answer": answer, "history": history[:i]}
            for i, turn in enumerate(history)
            if turn["role"] == "user" and not is_missing(answer := reply_in(history[i + 1 :]))
        ]
        if not is_missing(row.get("answer")) or not earlier:  # a log may end with a turn that still awaits its reply
            earlier.append({})
        rows += [row | exchange | {"turn": turn} for turn, exchange in enumerate(earlier, 1)]
    return pd.DataFrame(rows, dtype=object)


def history_of(n: int, cell: Any) -> Any:
    """A `history` as turns. Text that is no list is a column of the user's own, and stays."""
    listed = as_list(cell)
    if isinstance(listed, str) and listed.lstrip().startswith(("[{", "[[")):
        raise InputError(f"Row {n}: its history is a list that cannot be read. Save the file as JSONL or Parquet.")
    return turns(n, listed) if isinstance(listed, list) else cell


def turns(n: int, messages: Any) -> list[Turn]:
    """From turns in any usual form, or from pairs of what the user and the assistant said."""
    if is_missing(listed := as_list(messages)) or listed == "":
        return []
    if not isinstance(listed, list):
        raise InputError(_MALFORMED.format(n))
    found = []
    for turn in map(as_list, listed):
        if isinstance(turn, list) and len(turn) == 2 and all(isinstance(text, str) for text in turn):
            is_role = turn[0].lower() in ("system", "user", "human", "assistant")
            pairs = [turn] if is_role else zip(("user", "assistant"), turn)
            found += [_turn(n, {"role": role, "content": text}) for role, text in pairs]
        elif isinstance(turn, dict) and _role(turn):
            found.append(_turn(n, turn))
        else:
            raise InputError(_MALFORMED.format(n))
    return found


def _role(turn: dict) -> str | None:
    roles = (value for key, value in turn.items() if str(key).lower() in ("role", "from") and has_text(value))
    return next((role.strip().lower() for role in roles), "user" if "parts" in turn else None)  # as Gemini has it


def _turn(n: int, turn: dict) -> Turn:
    role, turn = _role(turn), {str(key).lower(): value for key, value in turn.items()}
    check_choice(f"role in conversation {n}:", role, _ROLES)
    if not turn.keys() & {*_CONTENTS, *_CALLS}:
        raise InputError(f"Row {n}: a turn has no 'content'; it has: {', '.join(turn)}. Rename the one with its text.")
    content = next((turn[key] for key in (*_CONTENTS, "refusal") if not is_missing(turn.get(key))), None)
    try:
        found = {"role": _ROLES[str(role)], "content": text_of(content)}
    except InputError as error:
        raise InputError(f"Row {n}: {error}") from None
    does_more = isinstance(content, list | np.ndarray) or any(not is_missing(turn.get(key)) for key in _CALLS)
    is_silent = turn.get("is_silent") or (found["role"] == "assistant" and not found["content"] and does_more)
    return found | {"is_silent": "yes"} if is_silent else found


def text_of(content: Any) -> str:
    """A turn's content, which may be a list of parts. Each text has its own line."""
    if isinstance(content, list | tuple | np.ndarray):
        return "\n".join(filter(None, map(text_of, content)))
    if not isinstance(content, dict):
        return as_text(content)
    part = {key: value for key, value in content.items() if not is_missing(value)}  # Parquet gives all keys to all
    kind = part.get("type") or next((key for key in ("text", "parts", *_OTHER_PARTS) if key in part), None)
    if kind in _OTHER_PARTS or part.get("thought"):
        return ""
    if kind in (*_TEXT_PARTS, "parts") and (keys := [key for key in ("text", kind, "content") if key in part]):
        return text_of(part[keys[0]])
    raise InputError(
        f"A turn has a part that is not known, {str(content)[:60]}. Give it as {{'type': 'text', 'text': …}}."
    )
