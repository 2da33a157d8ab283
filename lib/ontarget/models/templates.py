"""A model's chat template, and checks of what it really renders."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from ontarget import reasoning
from ontarget.errors import InputError, first_line
from ontarget.prompts import Message

_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_ASKED, _ANSWERED = ("user", "a"), ("assistant", "ANSWER")


class Template:
    """`show` gives back the text that a message's placeholders stand for."""

    def __init__(self, tokenizer: Any, options: dict, show: Callable[[str], str]) -> None:
        self.tokenizer, self.options, self.show = tokenizer, options, show
        self._kept: dict[tuple[str, ...], list[bool]] = {}

    def asking(self, messages: Sequence[Message]) -> str:
        """The conversation and the generation prompt. System text that would be lost goes into the user's turn."""
        try:
            return self._whole(messages)
        except InputError:
            if all(role != "system" for role, _ in messages):
                raise
        return self._whole(_folded(messages))

    @cached_property
    def lead(self) -> str:
        """What stands between the generation prompt and the words of an answer that has no reasoning.

        It is a space for Llama 2, the final channel's header for gpt-oss, and the end of a block that was left open.
        """
        asking, answered = self._render([_ASKED], asks=True), self._answered.rpartition("ANSWER")[0]
        lead = answered[len(asking) :] if answered.startswith(asking) else ""
        lead += reasoning.closing(asking + lead)
        # Some templates put an empty block into every finished reply, which a model that never thinks never sees.
        return "" if reasoning.has_opener(lead) and not self.options.get("enable_thinking") else lead

    @property
    def ending(self) -> str:
        """What follows the words of an answer."""
        return self._answered.rpartition("ANSWER")[2]

    @cached_property
    def _answered(self) -> str:
        return self._render([_ASKED, _ANSWERED], asks=False)

    def _whole(self, messages: Sequence[Message]) -> str:
        rendered = self._render(messages, asks=True)
        for (role, text), is_kept in zip(messages, self._keeps(tuple(role for role, _ in messages))):
            if text.strip() and not (is_kept and _holds(rendered, text)):
                raise InputError(
                    f"The chat template of {self.tokenizer.name_or_path or 'this model'} drops text of the {role!r} "
                    f"message {self.show(text)[:60]!r}. Put that text into a user's turn, or use style='raw'."
                )
        return rendered

    def _keeps(self, roles: tuple[str, ...]) -> list[bool]:
        """Whether each message is rendered at all. Its own text cannot tell, since another message may repeat it."""
        if roles not in self._kept:
            marks = [(role, f"MESSAGE{n}OF{len(roles)}") for n, role in enumerate(roles)]
            rendered = self._render(marks, asks=True)
            self._kept[roles] = [mark in rendered for _, mark in marks]
        return self._kept[roles]

    @cached_property
    def _steady(self) -> dict[str, Any]:
        """A reasoning block would use up the token limit, and today's date would change every prompt at midnight."""
        template = _TODAY.sub(
            lambda call: repr(date(2024, 7, 26).strftime(call[2])), self.tokenizer.get_chat_template()
        )
        return {"chat_template": template, "enable_thinking": False}

    def _render(self, messages: Sequence[Message], *, asks: bool) -> str:
        turns = [{"role": role, "content": text} for role, text in messages]
        try:
            return self.tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=asks, **self._steady | self.options
            )
        except (TemplateError, ValueError, TypeError) as error:
            raise InputError(f"The chat template refuses this prompt: {first_line(error)}. Try style='raw'.") from error


def _holds(rendered: str, text: str) -> bool:
    """A template may trim a text, respace it or quote it as JSON, but must keep its words."""
    return text.strip() in rendered or all(word in rendered for word in re.findall(r"\w+", text))


def _folded(messages: Sequence[Message]) -> list[Message]:
    """Each system text at the start of the next user's turn."""
    folded, waiting = [], []
    for role, text in messages:
        if role == "system":
            waiting.append(text)
        elif role == "user":
            folded.append((role, "\n\n".join([*waiting, text])))
            waiting = []
        else:
            folded.append((role, text))
    return folded
