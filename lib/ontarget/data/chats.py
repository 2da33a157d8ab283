"""Turn conversations into prompts, earlier turns and answers."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import takewhile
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
    **dict.fromkeys(("tool", "function", "observation", "ipython", "function_response", "tool_response"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
}
_CONTENTS = ("content", "value", "parts", "text", "message")
_CALLS = ("tool_calls", "function_call")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "parts")
_OTHER_PARTS = (  # they hold no text that was said to the other side
    *("image", "image_url", "input_image", "audio", "audio_url", "input_audio", "video", "video_url"),
    *("file", "input_file", "document", "inline_data", "inlineData", "file_data", "fileData"),
    *("thinking", "redacted_thinking", "reasoning", "reasoningContent", "thoughtSignature"),
)
# The names of parts, or of the Responses API's items, such as `server_tool_use` or `functionResponse`.
_CALL = re.compile(r".*(tool_?use|call)|executable_?code|mcp_(list|approval)_.*|reasoning", re.I)
_RESULT = re.compile(r".*(tool_?result|call_output|function_?response|execution_?result)", re.I)
_CALL_AS_TEXT = re.compile(r"\s*(<tool_call>.*</tool_call>|<functioncall>.*)\s*", re.S)
_MALFORMED = "Row {}: a conversation must list turns with a role and content, one of them the user's."
Turn = dict[str, str]


def passage(row: Mapping[str, Any]) -> str:
    """Return the row's `context` as one text."""
    text = row.get("context")
    if isinstance(text, list | np.ndarray):  # of retrieved passages
        text = "\n\n".join(map(text_of, text))
    return str(text) if has_text(text) else ""


def turns_before(row: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the role and the text of each turn before a tidy row's prompt: its `system`, and then its `history`."""
    earlier = [("system", row["system"])] if has_text(row.get("system")) else []
    if isinstance(row.get("history"), list):
        earlier += [(turn["role"], turn["content"]) for turn in row["history"]]
    return earlier


def is_conversation(cell: Any) -> bool:
    if not isinstance(cell, list | tuple | np.ndarray) or len(cell) == 0:
        return False
    return all(isinstance(turn, dict) and _role(turn) for turn in cell)


def exchanges(prompts: Iterable[Any], conversations: pd.Series) -> pd.DataFrame:
    """Return each conversation's `prompt`, the `history` before it, and the `answer` to it.

    Without a prompt, the last user turn is asked. A prompt that is no turn of its conversation is asked after it.
    The history ends with the results of any tools that were called for the answer.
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
        reaction = list(takewhile(lambda turn: turn["role"] != "user", conversation[last + 1 :]))
        results = [turn for turn in reaction if turn["role"] == "tool"]
        is_open = bool(reaction) and reaction[-1]["role"] == "tool"
        rows.append((prompt, conversation[:last] + results, reply_in(reaction), is_open))
    columns = ["prompt", "history", "answer", "ends_on_tool"]
    return pd.DataFrame(rows, index=conversations.index, columns=columns, dtype=object)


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
            conversation += _turns_in(n, {"role": message[0], "content": message[1]})
        elif is_pair:
            conversation.append({"role": "user", "content": message[0]})
            conversation.append({"role": "assistant", "content": message[1]})
        elif isinstance(message, dict) and _role(message):
            conversation += _turns_in(n, message)
        else:
            raise InputError(_MALFORMED.format(n))
    return conversation


def _role(message: dict) -> str | None:
    for key, value in message.items():
        if str(key).lower() in ("role", "from") and has_text(value):
            return value.strip().lower()
    if _RESULT.fullmatch(str(message.get("type"))):
        return "tool"
    if _CALL.fullmatch(str(message.get("type"))):
        return "tool_call"
    return "user" if "parts" in message else None  # Gemini leaves the user's role out


def _turns_in(n: int, message: dict) -> list[Turn]:
    """Return a message as turns. A tool's result is a turn of its own, though some programs send it as the user's."""
    role = str(_role(message))
    check_choice(f"role in conversation {n}:", role, _ROLES)
    role = _ROLES[role]
    fields = {str(key).lower(): value for key, value in message.items()}
    if role in ("system", "user", "assistant") and fields.keys().isdisjoint((*_CONTENTS, *_CALLS)):
        raise InputError(
            f"Row {n}: a turn has no 'content'; it has: {', '.join(fields)}. Rename the one with its text."
        )
    fields = {key: value for key, value in fields.items() if not is_missing(value)}
    content = next((fields[key] for key in (*_CONTENTS, "refusal", "output") if key in fields), None)
    if role == "tool":
        return [{"role": "tool", "content": _result_text(content)}]
    if role == "call" or (role == "assistant" and isinstance(content, str) and _CALL_AS_TEXT.fullmatch(content)):
        return [{"role": "assistant", "content": "", "is_silent": "yes"}]

    try:
        turn = {"role": role, "content": text_of(content)}
    except InputError as error:
        raise InputError(f"Row {n}: {error}") from None
    parts = list(content) if isinstance(content, list | np.ndarray) else []
    results = [{"role": "tool", "content": _result_text(part)} for part in parts if _RESULT.fullmatch(_kind(part))]
    if results and not turn["content"]:
        return results
    has_calls = any(as_list(fields.get(key)) for key in _CALLS)  # vLLM lists none beside every reply
    has_other_parts = has_calls or isinstance(content, list | np.ndarray)
    if fields.get("is_silent") or (role == "assistant" and not turn["content"] and has_other_parts):
        turn["is_silent"] = "yes"
    return [*results, turn]


def _kind(part: Any) -> str:
    """Return a part's `type`, or else the key that says what it holds."""
    if not isinstance(part, dict):
        return ""
    keys = [str(key) for key, value in part.items() if not is_missing(value)]  # Parquet gives all keys to all
    if "type" in keys:
        return str(part["type"])
    tool_keys = [key for key in keys if _CALL.fullmatch(key) or _RESULT.fullmatch(key)]
    return next((key for key in ("text", "parts", *tool_keys, *_OTHER_PARTS) if key in keys), "")


def _result_text(result: Any) -> str:
    """Return what a tool gave: its text, or its data as JSON."""
    if isinstance(result, list | np.ndarray):
        return "\n".join(filter(None, map(_result_text, result)))
    if not isinstance(result, dict):
        return as_text(result)
    kind = _kind(result)
    if _RESULT.fullmatch(kind):
        return _result_text(result.get(kind, result.get("content")))
    if result.get("type") in ("text", "input_text", "image", "input_image"):
        return as_text(result.get("text"))
    return json.dumps(result, ensure_ascii=False, default=str)


def text_of(content: Any) -> str:
    """Return the text of a turn's content. In a list of parts, each text gets its own line."""
    if isinstance(content, list | tuple | np.ndarray):
        return "\n".join(filter(None, map(text_of, content)))
    if not isinstance(content, dict):
        return as_text(content)
    kind = _kind(content)
    if kind in _OTHER_PARTS or _CALL.fullmatch(kind) or _RESULT.fullmatch(kind) or content.get("thought"):
        return ""
    for key in ("text", kind, "content"):
        if kind in _TEXT_PARTS and not is_missing(content.get(key)):
            return text_of(content[key])
    raise InputError(
        f"A turn has a part that is not known, {str(content)[:60]}. Give it as {{'type': 'text', 'text': …}}."
    )
