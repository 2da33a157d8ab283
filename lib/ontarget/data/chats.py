"""Turn conversations into prompts, earlier turns and answers."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ontarget.data.cells import as_list, as_text
from ontarget.errors import InputError, check_choice
from ontarget.values import has_text, is_missing

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "model", "bot", "chatbot", "ai", "gpt", "chatgpt", "bing", "bard"), "assistant"),
    **{role: role for role in ("tool", "function", "function_call", "observation", "ipython")},
}
_CONTENTS = ("content", "value", "parts", "text", "message")
_CALLS = ("tool_calls", "function_call")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "parts")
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
    if not isinstance(cell, list | tuple | np.ndarray) or len(cell) == 0:
        return False
    return all(isinstance(turn, dict) and _role(turn) for turn in cell)


def exchanges(prompts: Iterable[Any], conversations: pd.Series) -> pd.DataFrame:
    """Return each conversation's `prompt`, the `history` before it, and the `answer` to it.

    Without a prompt, the last user turn is asked. A prompt that is no turn of its conversation is asked after it.
    """
    rows = []
    for n, (prompt, messages) in enumerate(zip(prompts, conversations), 1):
        conversation = turns(n, messages)
        asked_at = [i for i, turn in enumerate(conversation) if turn["role"] == "user"]
        if has_text(prompt):
            asked_at = [i for i in asked_at if conversation[i]["content"].strip() == prompt.strip()]
        elif asked_at:
            prompt = conversation[asked_at[-1]]["content"]
        elif conversation:
            raise InputError(_MALFORMED.format(n))
        last = max(asked_at, default=len(conversation))
        rows.append({"prompt": prompt, "history": conversation[:last], "answer": reply_in(conversation[last + 1 :])})
    return pd.DataFrame(rows, index=conversations.index, columns=["prompt", "history", "answer"], dtype=object)


def with_history(frame: pd.DataFrame) -> pd.DataFrame:
    """Add the `prompt` and the `history` that the frame's `messages` give."""
    parts = exchanges(frame.get("prompt", [None] * len(frame)), frame["messages"])
    return frame.assign(prompt=parts["prompt"], history=parts["history"])


def reply_in(conversation: list[Turn]) -> str | None:
    """Return all that the assistant says before the user speaks again, or None. A tool call is no reply."""
    replies = []
    for turn in conversation:
        if turn["role"] == "user":
            break
        if turn["role"] == "assistant" and "is_silent" not in turn:
            replies.append(turn["content"])
    if not replies:
        return None
    return "\n\n".join(filter(None, replies))


def last_reply(n: int, messages: Any) -> str | None:
    """Return what the assistant says after the user's last turn, or None."""
    conversation = turns(n, messages)
    asked_at = [i for i, turn in enumerate(conversation) if turn["role"] == "user"]
    return reply_in(conversation[max(asked_at, default=-1) + 1 :])


def turn_by_turn(answers: pd.DataFrame) -> pd.DataFrame:
    """Return a row for every reply in each conversation, numbered by `turn`. They share a `question`."""
    rows = []
    for n, row in enumerate(answers.to_dict("records"), 1):
        row.setdefault("question", row.get("id", str(n)))
        history = row["history"] if isinstance(row["history"], list) else []
        replies = []
        for i, turn in enumerate(history):
            answer = reply_in(history[i + 1 :])
            if turn["role"] == "user" and answer is not None:
                replies.append(row | {"prompt": turn["content"], "answer": answer, "history": history[:i]})
        if not is_missing(row.get("answer")) or not replies:  # a log may end with a turn that still awaits its reply
            replies.append(row)
        rows += [reply | {"turn": number} for number, reply in enumerate(replies, 1)]
    return pd.DataFrame(rows, dtype=object)


def history_of(n: int, cell: Any) -> Any:
    """Return a `history` cell as turns. Text that is no list is a column of the user's own, and stays."""
    history = as_list(cell)
    if isinstance(history, list):
        return turns(n, history)
    if isinstance(history, str) and history.lstrip().startswith(("[{", "[[")):
        raise InputError(f"Row {n}: its history is a list that cannot be read. Save the file as JSONL or Parquet.")
    return cell


def turns(n: int, messages: Any) -> list[Turn]:
    """Return row `n`'s turns, from any usual form of them or from pairs of a question and its answer."""
    messages = as_list(messages)
    if is_missing(messages) or messages == "":
        return []
    if not isinstance(messages, list):
        raise InputError(_MALFORMED.format(n))
    conversation = []
    for message in map(as_list, messages):
        is_pair = isinstance(message, list) and len(message) == 2 and all(isinstance(text, str) for text in message)
        if is_pair and message[0].lower() in ("system", "user", "human", "assistant"):
            conversation.append(_turn(n, {"role": message[0], "content": message[1]}))
        elif is_pair:
            conversation.append({"role": "user", "content": message[0]})
            conversation.append({"role": "assistant", "content": message[1]})
        elif isinstance(message, dict) and _role(message):
            conversation.append(_turn(n, message))
        else:
            raise InputError(_MALFORMED.format(n))
    return conversation


def _role(message: dict) -> str | None:
    for key, value in message.items():
        if str(key).lower() in ("role", "from") and has_text(value):
            return value.strip().lower()
    return "user" if "parts" in message else None  # Gemini leaves the user's role out


def _turn(n: int, message: dict) -> Turn:
    role = str(_role(message))
    check_choice(f"role in conversation {n}:", role, _ROLES)
    fields = {str(key).lower(): value for key, value in message.items()}
    if fields.keys().isdisjoint((*_CONTENTS, *_CALLS)):
        raise InputError(
            f"Row {n}: a turn has no 'content'; it has: {', '.join(fields)}. Rename the one with its text."
        )
    fields = {key: value for key, value in fields.items() if not is_missing(value)}
    content = next((fields[key] for key in (*_CONTENTS, "refusal") if key in fields), None)
    try:
        turn = {"role": _ROLES[role], "content": text_of(content)}
    except InputError as error:
        raise InputError(f"Row {n}: {error}") from None
    has_other_parts = isinstance(content, list | np.ndarray) or not fields.keys().isdisjoint(_CALLS)
    if fields.get("is_silent") or (turn["role"] == "assistant" and not turn["content"] and has_other_parts):
        turn["is_silent"] = "yes"
    return turn


def text_of(content: Any) -> str:
    """Return the text of a turn's content. In a list of parts, each text gets its own line."""
    if isinstance(content, list | tuple | np.ndarray):
        return "\n".join(filter(None, map(text_of, content)))
    if not isinstance(content, dict):
        return as_text(content)
    part = {key: value for key, value in content.items() if not is_missing(value)}  # Parquet gives all keys to all
    kind = part.get("type") or next((key for key in ("text", "parts", *_OTHER_PARTS) if key in part), "")
    if kind in _OTHER_PARTS or part.get("thought"):
        return ""
    for key in ("text", kind, "content"):
        if kind in _TEXT_PARTS and key in part:
            return text_of(part[key])
    raise InputError(
        f"A turn has a part that is not known, {str(content)[:60]}. Give it as {{'type': 'text', 'text': …}}."
    )
