"""Where an answer ends, and what of it is kept."""

import re
from bisect import bisect_left
from typing import Any

from ontarget.methods.protocol import Row
from ontarget.models.tokenising import Tokens
from ontarget.prompts import is_translation
from ontarget.reasoning import Parts


def stop_texts(row: Row) -> tuple[str, ...]:
    return ("\n", "\r", *row.prompt.labels) if is_translation(row.fields) else ()


class StopRule:
    """Where an answer ends: at a stop token, and for a translation also at a line break or a language label.

    Line breaks and labels inside reasoning end nothing.
    """

    def __init__(self, row: Row) -> None:
        self.ids, self.codec, self.reasoning = row.model.stop_ids, row.model.codec, row.model.codec.reasoning
        self.texts = stop_texts(row)
        self.pattern = re.compile("|".join(map(re.escape, self.texts)))
        self.endings = {text[-1] for text in self.texts}
        # A chat model may leave a blank line after the start of its turn; only a base model's line can be empty.
        self.skipped = "\r\n " if row.prompt.messages else ""
        self.window = max((len(text.encode()) for text in self.texts), default=0) + 1  # a token is a byte or more
        self.opened = self.reasoning.opened_by(row.main.tokens, anywhere=not row.prompt.messages)

    def reached(self, tokens: Tokens) -> bool:
        if tokens[-1] in self.ids:
            return True
        if not self.texts or self.endings.isdisjoint(self.codec.piece(tokens[-1])):  # as at nearly every step
            return False
        recent = tokens[-self.window :]
        if not (stops := self._count(recent)) or self.reasoning.left_open(tokens, self.opened):
            return False
        # Reasoning is long and has many lines, so it is read whole only when the last token brings a new stop.
        if self.reasoning.begins(tokens, self.opened) and stops == self._count(recent[:-1]):
            return False
        return bool(self.pattern.search(self._answer(tokens)))

    def result(self, tokens: Tokens) -> dict[str, Any]:
        """The columns `RESULT`, and `REASONING` too if the model reasoned."""
        stopped = bool(tokens) and self.reached(tokens)
        said = tokens[:-1] if stopped and tokens[-1] in self.ids else tokens
        kept = tokens[:-1] if stopped else tokens
        text, parts = self._answer(said), self.reasoning.split(said, self.opened)
        spent = self._spent(said, parts) if parts else 0
        if self.texts and (match := self.pattern.search(text)):
            text = text[: match.start()]
            while match[0].strip() and len(kept) > spent and self._answer(kept[:-1]).startswith(text.rstrip()):
                kept = kept[:-1]  # the label's earlier tokens
        result = {"answer": text.strip(), "token_ids": list(kept), "finish": "stop" if stopped else "length"}
        return {"reasoning": parts.reasoning, "reasoning_tokens": spent} | result if parts else result

    def sure_text(self, tokens: Tokens) -> str:
        """The answer so far, without an end that may turn out to be half a character, a label or a reasoning tag."""
        text = self.result(tokens)["answer"].rstrip("\ufffd")
        if any(opener.startswith(text) for opener in self.reasoning.spelt_openers):
            return ""
        begun = [n for stop in self.texts for n in range(1, len(stop)) if text.endswith(stop[:n])]
        return text[: len(text) - max(begun, default=0)].rstrip()

    def is_sound(self, stored: dict[str, Any]) -> bool:
        """Whether a stored result can stand. Earlier releases took reasoning for the answer, and stopped inside it."""
        if "reasoning" in stored:
            return True
        is_opened = stored["answer"].startswith(self.reasoning.spelt_openers)  # `token_ids` may lack the tag's end
        return not is_opened and not self.reasoning.split(tuple(stored["token_ids"]), self.opened)

    def _count(self, tokens: Tokens) -> int:
        return len(self.pattern.findall(self.codec.decode(tokens)))

    def _answer(self, tokens: Tokens) -> str:
        parts = self.reasoning.split(tokens, self.opened)
        return parts.answer.lstrip() if parts else self.codec.decode(tokens).lstrip(self.skipped)

    def _spent(self, tokens: Tokens, whole: Parts) -> int:
        """How many tokens come before the answer's first word."""

        def has_begun(last: int) -> bool:
            parts = self.reasoning.split(tokens[: last + 1], self.opened)
            return parts is not None and parts.reasoning == whole.reasoning and bool(parts.answer.strip())

        return bisect_left(range(len(tokens)), True, key=has_begun)
