"""Give a chat log a row for each turn, and the names that say which rows belong together."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ontarget.columns import SYSTEM, spare_names
from ontarget.data import chats
from ontarget.data.cells import as_text, as_valid_text
from ontarget.data.names import normal
from ontarget.values import digest, has_text

CONVERSATION_IDS = ("conversation_id", "conv_id", "chat_id")
_LOOSE_IDS = ("thread_id", "session_id")  # outside a chat, these may name a whole run
_OF_LAST_TURN = ("gold", "reference", "finish", "error")


def with_conversations(frame: pd.DataFrame) -> pd.DataFrame:
    """Copy the conversation's id to `question`, so that its turns count as one unit in intervals and tests."""
    names = {normal(name): name for name in frame}
    is_chat = "messages" in frame or "history" in frame
    for name in (*CONVERSATION_IDS, *_LOOSE_IDS) if is_chat else CONVERSATION_IDS:
        if name in names and "question" not in frame:
            return frame.assign(question=frame[names[name]])
    return frame


def turn_by_turn(log: pd.DataFrame, *, with_open_turns: bool) -> pd.DataFrame:
    """Return a row for every reply, numbered by `turn`, whose `messages` end with that reply.

    A last turn that awaits its reply gets a row only `with_open_turns`, or if its conversation has no other.
    """
    log = log.rename(columns=spare_names(list(log), ["turn"]))  # WildChat's and LMSYS's is the number of turns
    chat_rows = []
    for n, row in enumerate(log.to_dict("records"), 1):
        conversation = chats.turns(n, row["messages"])
        prompt = row.pop("prompt", None)
        if has_text(prompt) and all(turn["content"].strip() != prompt.strip() for turn in conversation):
            conversation.append({"role": "user", "content": prompt})
        if all(turn["role"] != "user" for turn in conversation):  # the user left after a greeting
            conversation = []
        chat_rows.append(row | {"messages": conversation, "question": as_text(row.get("question"))})

    rows = []
    for n, row in _without_earlier_copies(chat_rows):
        row["question"] = row["question"] or as_text(row.get("id")) or str(n)
        conversation = row["messages"]
        ends = _ends_of_replies(conversation)
        if not ends or (with_open_turns and ends[-1] < len(conversation)):
            ends.append(len(conversation))
        for number, end in enumerate(ends, 1):
            blanks = {name: None for name in _OF_LAST_TURN if name in row and end < len(conversation)}
            rows.append(row | blanks | {"messages": conversation[:end], "turn": number})
    return pd.DataFrame(rows, dtype=object)


def _ends_of_replies(conversation: list[chats.Turn]) -> list[int]:
    starts = [i for i, turn in enumerate(conversation) if turn["role"] == "user"]
    ends = [*starts[1:], len(conversation)]
    return [end for start, end in zip(starts, ends) if chats.reply_in(conversation[start + 1 : end]) is not None]


def _without_earlier_copies(rows: list[dict[str, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the numbered rows but those that another continues, as in a log that is saved after each reply.

    Their `id` may differ, since it often names a request. A row stands for only one copy of each of its beginnings,
    since many users may get the same reply to a greeting.
    """
    continuations: Counter[str] = Counter()
    wholes = []
    for row in rows:
        so_far = digest([row["question"], *(as_text(row.get(name)) for name in SYSTEM)])
        for turn in row["messages"]:
            so_far = digest([so_far, turn])
            continuations[so_far] += 1
        continuations[so_far] -= 1
        wholes.append(so_far)
    for n, (row, whole) in enumerate(zip(rows, wholes), 1):
        if continuations[whole] > 0:
            continuations[whole] -= 1
        else:
            yield n, row


def with_unique_ids(prompts: pd.DataFrame) -> pd.DataFrame:
    """Number the ids that repeat, as `a#1` and `a#2`. The log's own stay, as `id_original`."""
    if "id" not in prompts:
        return prompts
    ids = prompts["id"].map(as_valid_text).str.strip()
    if ids.is_unique and ids.all():
        return prompts
    taken = set(ids)
    counts: Counter[str] = Counter()
    unique_ids = []
    for old_id, needs_number in zip(ids, ids.duplicated(keep=False) | (ids == "")):
        new_id = old_id
        while needs_number and new_id in taken:
            counts[old_id] += 1
            new_id = f"{old_id}#{counts[old_id]}"
        unique_ids.append(new_id)
    prompts = prompts.rename(columns=spare_names(list(prompts), ["id"]))
    return prompts.assign(id=unique_ids, question=prompts.get("question", ids))
