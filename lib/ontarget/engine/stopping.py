"""Where an answer ends, and what of it is kept."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from ontarget.methods.protocol import Row
from ontarget.models.tokenising import Tokens
from ontarget.prompts import is_translation


def stop_texts(row: Row) -> tuple[str, ...]:
    """Return the texts that end an answer: for a translation, a line break or one of the prompt's language labels."""
    if is_translation(row.fields):
        return ("\n", "\r", *row.prompt.labels)
    return ()


def before_stop(text: str, stops: Sequence[str]) -> tuple[str, bool]:
    """Return a server's text up to its first stop text, trimmed, and whether it had one."""
    starts = [text.index(stop) for stop in stops if stop in text]
    return text[: min(starts, default=len(text))].strip(), bool(starts)


class StopRule:
    """An answer ends at a stop token or at one of `stop_texts`. A stop text inside reasoning ends nothing."""

    def __init__(self, row: Row) -> None:
        self.codec = row.model.codec
        self.reasoning = self.codec.reasoning
        self.ids = row.model.stop_ids
        self.texts = stop_texts(row)
        self.pattern = re.compile("|".join(map(re.escape, self.texts)))
        self.last_characters = {text[-1] for text in self.texts}
        # A token is a byte or more, so this many tokens hold any stop text.
        self.window = 1 + max((len(text.encode()) for text in self.texts), default=0)
        is_chat = bool(row.prompt.messages)
        # A chat model may leave a blank line after the start of its turn. Only a base model's line can be empty.
        self.skipped_at_start = "\r\n " if is_chat else ""
        self.opener = self.reasoning.opened_by(row.main.tokens, anywhere=not is_chat)  # that the prompt leaves open

    def reached(self, tokens: Tokens) -> bool:
        """Return whether the last token ends the answer. It runs at every step, so the cheap tests come first."""
        if tokens[-1] in self.ids:
            return True
        if not self.texts or self.last_characters.isdisjoint(self.codec.piece(tokens[-1])):
            return False
        recent = tokens[-self.window :]
        stops = self._count_stop_texts(recent)
        if not stops or self.reasoning.left_open(tokens, self.opener):
            return False
        # Reasoning is long and has many lines, so it is read whole only when the last token brings a new stop.
        if self.reasoning.begins(tokens, self.opener) and stops == self._count_stop_texts(recent[:-1]):
            return False
        return bool(self.pattern.search(self._answer_text(tokens)))

    def result(self, tokens: Tokens) -> dict[str, Any]:
        """Return the values of the columns `RESULT`, and of `REASONING` too if the model reasoned."""
        has_stopped = bool(tokens) and self.reached(tokens)
        kept = tokens[:-1] if has_stopped else tokens
        if has_stopped and tokens[-1] in self.ids:
            tokens = kept  # a stop token has no text, but the token of a stop text may begin with some of the answer

        result: dict[str, Any] = {}
        reasoning_tokens = 0
        parts = self.reasoning.split(tokens, self.opener)
        if parts:
            reasoning_tokens = self._count_reasoning_tokens(tokens, parts.reasoning)
            result = {"reasoning": parts.reasoning, "reasoning_tokens": reasoning_tokens}

        text = self._answer_text(tokens)
        stop = self.pattern.search(text) if self.texts else None
        if stop:
            text = text[: stop.start()]
        if stop and stop[0].strip():  # a label may have several tokens, and none of them is kept
            while len(kept) > reasoning_tokens and self._answer_text(kept[:-1]).startswith(text.rstrip()):
                kept = kept[:-1]
        return result | {"answer": text.strip(), "token_ids": list(kept), "finish": "stop" if has_stopped else "length"}

    def sure_text(self, tokens: Tokens) -> str:
        """Return the answer so far, without an end that may be half a character, a label or a reasoning tag."""
        text = self.result(tokens)["answer"].rstrip("\ufffd")
        if any(opener.startswith(text) for opener in self.reasoning.spelt_openers):
            return ""
        unsure = 0
        for stop in self.texts:
            for length in range(1, len(stop)):
                if text.endswith(stop[:length]):
                    unsure = max(unsure, length)
        return text[: len(text) - unsure].rstrip()

    def is_sound(self, stored: dict[str, Any]) -> bool:
        """Return whether a stored result may be reused. Its tokens must still part into the same reasoning."""
        parts = self.reasoning.split(tuple(stored["token_ids"]), self.opener)
        if "reasoning" in stored:
            return parts is not None and parts.reasoning == stored["reasoning"]
        is_opened = stored["answer"].startswith(self.reasoning.spelt_openers)  # `token_ids` may lack the tag's end
        return not parts and not is_opened

    def _count_stop_texts(self, tokens: Tokens) -> int:
        return len(self.pattern.findall(self.codec.decode(tokens)))

    def _answer_text(self, tokens: Tokens) -> str:
        """Return the text of the tokens, without any reasoning."""
        parts = self.reasoning.split(tokens, self.opener)
        if parts:
            return parts.answer.lstrip()
        return self.codec.decode(tokens).lstrip(self.skipped_at_start)

    def _count_reasoning_tokens(self, tokens: Tokens, reasoning: str) -> int:
        """Return how many tokens come before the answer's first word."""

        def answer_has_begun(last: int) -> bool:
            parts = self.reasoning.split(tokens[: last + 1], self.opener)
            return parts is not None and parts.reasoning == reasoning and bool(parts.answer.strip())

        return bisect_left(range(len(tokens)), True, key=answer_has_begun)
