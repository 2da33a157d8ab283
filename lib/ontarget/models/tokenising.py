"""From framed prompts to token ids, and which tokens end an answer."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from ontarget.models.controls import Controls, added_tokens
from ontarget.models.controls import Tokens as Tokens
from ontarget.models.templates import Template
from ontarget.prompts import Prompt
from ontarget.reasoning import MARKERS, RETURN, Reasoning, without_reasoning


class Codec:
    """A tokenizer with the frame that its model expects: `chat` (its own template) or `alpaca`.

    Control tokens in a text stay text, unless a style owns them (`framing.Styled`). Only `bare` makes them all real.
    """

    def __init__(self, tokenizer: Any, frame: str | None = None, template_options: dict | None = None) -> None:
        self.tokenizer = tokenizer
        self.frame = frame or ("chat" if tokenizer.chat_template else "alpaca")
        self.template_options = template_options or {}
        self._pieces: dict[int, str] = {}
        probe = self.bare("a")
        framed = tokenizer("a").input_ids
        self.bos: Tokens = tuple(framed[: framed.index(probe[0])]) if probe and probe[0] in framed else ()

    @cached_property
    def reasoning(self) -> Reasoning:
        added = {token.content: token_id for token_id, token in added_tokens(self.tokenizer).items()}
        return Reasoning(self.tokenizer, added)

    @cached_property
    def _controls(self) -> Controls:
        return Controls(self.tokenizer, MARKERS)

    @cached_property
    def _template(self) -> Template:
        return Template(self.tokenizer, self.template_options, self._controls.show)

    def bare(self, text: str) -> Tokens:
        return tuple(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def text(self, text: str) -> Tokens:
        """Text alone, after the model's usual BOS and never followed by an EOS."""
        return self.bos + self._controls.encode(self._controls.hide(text))

    def encode(self, prompt: Prompt) -> Tokens:
        return self._bos_of(prompt) + self._controls.encode(self._render(prompt))

    def pair(self, prompt: Prompt, response: str) -> tuple[Tokens, Tokens]:
        """The prompt up to where an answer's words begin, after any empty reasoning, and the response's tokens there.

        These lack the word marker of a text's beginning.
        """
        start, response, lead = self._render(prompt), self._controls.hide(response), self._training_lead(prompt)
        start, gap = (start, lead) if lead.isspace() else (start + lead, "")  # a space belongs to the first word
        head, whole = self._controls.encode(start), self._controls.encode(start + gap + response)
        tail = whole[len(head) :] if whole[: len(head)] == head else self._controls.encode(response)
        return self._bos_of(prompt) + head, tail

    def decode(self, tokens: Tokens | list[int], *, special: bool = False) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=not special, clean_up_tokenization_spaces=False)

    def piece(self, token: int) -> str:
        """One token's text, remembered."""
        if token not in self._pieces:
            self._pieces[token] = self.decode([token])
        return self._pieces[token]

    def end_of_turn(self) -> int | None:
        """The token that closes the assistant's turn, which may differ from the configured EOS."""
        if self.frame == "chat":
            after = RETURN if self.reasoning.is_harmony else self._template.ending  # its <|end|> only ends a message
            added = self.tokenizer.added_tokens_decoder
            closers = [token for token in self.bare(after) if token in added and added[token].content.strip()]
            if closers:
                return closers[0]
        return self.tokenizer.eos_token_id

    def _is_templated(self, prompt: Prompt) -> bool:
        return bool(prompt.messages) and self.frame == "chat"

    def _bos_of(self, prompt: Prompt) -> Tokens:
        return () if self._is_templated(prompt) else self.bos  # a chat template writes its own

    def _training_lead(self, prompt: Prompt) -> str:
        return self._template.lead if self._is_templated(prompt) and not prompt.start else ""

    def _render(self, prompt: Prompt) -> str:
        """The whole text, with placeholders for the control tokens that were typed."""
        start = self._controls.hide(prompt.start)
        said = [(role, without_reasoning(text) if role == "assistant" else text) for role, text in prompt.messages]
        messages = tuple((self._controls.hide(str(role)), self._controls.hide(text)) for role, text in said)
        if not messages:
            return start
        if self.frame == "alpaca":
            return replace(prompt, messages=messages, start=start).alpaca()
        return self._template.asking(messages) + (self._template.lead + start if start else "")
