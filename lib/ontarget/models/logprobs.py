"""A server's reply as tokens, each with its log-probability and its likeliest rivals."""

from dataclasses import dataclass
from typing import Any

from ontarget.client import Reply
from ontarget.models.tokenising import looks_like_control

_Entry = tuple[str | None, float, dict[str | None, float]]  # a token's text, its log-probability, and its rivals'


@dataclass(frozen=True)
class Token:
    """One token of a reply, or all those of one character. The token that ends an answer has no text."""

    text: str
    logp: float
    rivals: tuple[tuple[str, float], ...] = ()  # the likeliest tokens in its place


def tokens_of(reply: Reply) -> list[Token]:
    """Return tokens that spell exactly the reply's text, and then its end if it stopped.

    Servers show a token that holds part of a character in many ways, so the text decides: the entries that are not
    found in it stand together for whatever lies between those that are.
    """
    text = (reply.text or "").rstrip("\ufffd")
    tokens = []
    done = 0
    unplaced: list[_Entry] = []
    for piece, logp, rivals in _entries(reply.logprobs or {}):
        start = text.find(piece, done) if piece else -1
        if not piece or start < 0:
            unplaced.append((piece, logp, rivals))
            continue
        if start > done:
            tokens.append(_joined(text[done:start], unplaced))
            unplaced = []
        tokens.append(_joined(piece, [*unplaced, (piece, logp, rivals)]))
        unplaced = []
        done = start + len(piece)

    ending = unplaced[-1:] if reply.finish == "stop" else []
    if text[done:]:
        tokens.append(_joined(text[done:], unplaced[: len(unplaced) - len(ending)]))
    if reply.finish == "stop":
        tokens.append(_joined("", ending))
    return tokens


def _joined(text: str, entries: list[_Entry]) -> Token:
    """Make one token of several entries. Its rivals are the first one's, without any part of a character."""
    logps: dict[str, float] = {}
    for piece, logp in entries[0][2].items() if entries else ():
        if piece is not None:
            logps.setdefault("" if looks_like_control(piece) else piece, logp)
    return Token(text, sum(logp for _, logp, _ in entries), tuple(logps.items()))


def _entries(logprobs: dict[str, Any]) -> list[_Entry]:
    """Read the log-probabilities of a chat completion, or those of a plain one."""
    entries: list[_Entry] = []
    for entry in logprobs.get("content") or []:
        rivals: dict[str | None, float] = {}
        for rival in entry.get("top_logprobs") or []:
            rivals.setdefault(_whole_text(rival["token"], rival.get("bytes")), rival["logprob"])
        entries.append((_whole_text(entry["token"], entry.get("bytes")), entry["logprob"], rivals))
    for piece, logp, top in zip(*(logprobs.get(name) or [] for name in ("tokens", "token_logprobs", "top_logprobs"))):
        entries.append((_whole_text(piece), logp, {_whole_text(rival): value for rival, value in (top or {}).items()}))
    return entries


def _whole_text(token: str, utf8: list[int] | None = None) -> str | None:
    """Return a token's text, or None if it holds part of a character."""
    text = bytes(utf8).decode(errors="replace") if utf8 else token
    return None if "\ufffd" in text else text
