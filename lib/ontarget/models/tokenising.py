"""From framed prompts to token ids: the chat template, typed control tokens, and the token that ends an answer."""

import json
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from ontarget.errors import InputError, first_line
from ontarget.prompts import Message, Prompt, Styled
from ontarget.reasoning import MARKERS, RETURN, Reasoning, closing, has_opener, without_reasoning

Tokens = tuple[int, ...]

_LOOKS_LIKE_CONTROL = re.compile(r"<.*[^\W\d].*>|\[.*[^\W\d].*\]|◁.+▷")
# Gemma's vocabulary adds HTML tags as a way to spell them, and some vocabularies add their bytes.
_ORDINARY_MARKUP = re.compile(
    r"""</?(?: a|b|i|u|s|p|br|em|strong|sub|sup|code|span|div|img|h[1-6]|ul|ol|li|blockquote|html|body|footer|iframe
    |table|caption|thead|tbody|tfoot|tr|th|td )> | <0x[0-9A-F]{2}>""",
    re.X,
)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_FIXED_DAY = date(2024, 7, 26)


class Codec:
    """A tokenizer with the frame that its model expects: `chat` (its own template) or `alpaca`.

    A control token that is typed in a text stays text, unless a style wrote it (see `prompts.Styled`).
    """

    def __init__(self, tokenizer: Any, frame: str | None = None, template_options: dict | None = None) -> None:
        self.tokenizer = tokenizer
        self.frame = frame or ("chat" if tokenizer.chat_template else "alpaca")
        self.template_options = template_options or {}
        self.bos = self._find_bos()
        self._pieces: dict[int, str] = {}

    @cached_property
    def reasoning(self) -> Reasoning:
        added = {token.content: token_id for token_id, token in _added_tokens(self.tokenizer).items()}
        return Reasoning(self.tokenizer, added)

    @cached_property
    def _controls(self) -> "Controls":
        return Controls(self.tokenizer)

    @cached_property
    def _template(self) -> "Template":
        return Template(self.tokenizer, self.template_options, self._controls.show)

    def bare(self, text: str) -> Tokens:
        """Return a text's tokens with no BOS, and with every control token in it real."""
        return tuple(self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids)

    def text(self, text: str) -> Tokens:
        """Return a text's tokens after the model's usual BOS, with no EOS."""
        return self.bos + self._controls.encode(self._controls.hide(text))

    def encode(self, prompt: Prompt) -> Tokens:
        return self._bos_before(prompt) + self._controls.encode(self._render(prompt))

    def pair(self, prompt: Prompt, response: str) -> tuple[Tokens, Tokens]:
        """Return the tokens of a prompt and of its response, for training.

        The prompt includes any empty reasoning block. The response is tokenised as its continuation, so it does not
        get the word marker that some tokenizers put at the beginning of a text.
        """
        prompt_text = self._render(prompt)
        response = self._controls.hide(response)
        lead = ""
        if self._uses_template(prompt) and not prompt.start:
            lead = self._template.lead
        whole_text = prompt_text + lead + response
        if not lead.isspace():  # a space belongs to the first word of the response
            prompt_text += lead

        prompt_tokens = self._controls.encode(prompt_text)
        whole_tokens = self._controls.encode(whole_text)
        if whole_tokens[: len(prompt_tokens)] == prompt_tokens:
            response_tokens = whole_tokens[len(prompt_tokens) :]
        else:  # a token spans the border
            response_tokens = self._controls.encode(response)
        return self._bos_before(prompt) + prompt_tokens, response_tokens

    def decode(self, tokens: Tokens | list[int], *, special: bool = False) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=not special, clean_up_tokenization_spaces=False)

    def piece(self, token: int) -> str:
        """Return one token's text."""
        if token not in self._pieces:
            self._pieces[token] = self.decode([token])
        return self._pieces[token]

    def end_of_turn(self) -> int | None:
        """Return the token that closes the assistant's turn, which may differ from the configured EOS."""
        if self.frame == "chat":
            # In gpt-oss's format, <|end|> only ends one message of a turn.
            ending = RETURN if self.reasoning.is_harmony else self._template.ending
            added = self.tokenizer.added_tokens_decoder
            for token in self.bare(ending):
                if token in added and added[token].content.strip():
                    return token
        return self.tokenizer.eos_token_id

    def _find_bos(self) -> Tokens:
        """Return what the tokenizer puts before a text."""
        alone = self.bare("a")
        framed = self.tokenizer("a").input_ids
        if not alone or alone[0] not in framed:
            return ()
        return tuple(framed[: framed.index(alone[0])])

    def _uses_template(self, prompt: Prompt) -> bool:
        return bool(prompt.messages) and self.frame == "chat"

    def _bos_before(self, prompt: Prompt) -> Tokens:
        if self._uses_template(prompt):
            return ()  # a chat template writes its own
        return self.bos

    def _render(self, prompt: Prompt) -> str:
        """Return a prompt's whole text, with placeholders for the control tokens that were typed."""
        start = self._controls.hide(prompt.start)
        if not prompt.messages:
            return start
        messages = []
        for role, text in prompt.messages:
            if role == "assistant":
                text = without_reasoning(text)
            messages.append((self._controls.hide(str(role)), self._controls.hide(text)))
        if self.frame == "alpaca":
            return replace(prompt, messages=tuple(messages), start=start).alpaca()
        rendered = self._template.render_prompt(messages)
        if start:
            rendered += self._template.lead + start
        return rendered


class Template:
    """A model's chat template, checked for what it really renders. `show` turns placeholders back into text."""

    def __init__(self, tokenizer: Any, options: dict, show: Callable[[str], str]) -> None:
        self.tokenizer = tokenizer
        self.show = show
        # A reasoning block would use up the token limit, and today's date would change every prompt at midnight.
        template = _TODAY.sub(lambda call: repr(_FIXED_DAY.strftime(call[2])), tokenizer.get_chat_template())
        self.options = {"chat_template": template, "enable_thinking": False} | options
        self._rendered_by_roles: dict[tuple[str, ...], list[bool]] = {}

    def render_prompt(self, messages: Sequence[Message]) -> str:
        """Return a conversation and the generation prompt. System text that would be lost goes into a user's turn."""
        try:
            return self._render_whole(messages)
        except InputError:
            if all(role != "system" for role, _ in messages):
                raise
        return self._render_whole(_fold_system_turns(messages))

    @cached_property
    def lead(self) -> str:
        """What stands between the generation prompt and the words of an answer that has no reasoning.

        It is a space for Llama 2, the final channel's header for gpt-oss, and the end of a block that was left open.
        """
        question = self._render([("user", "a")], add_generation_prompt=True)
        before_answer = self._sample_exchange.rpartition("ANSWER")[0]
        lead = ""
        if before_answer.startswith(question):
            lead = before_answer.removeprefix(question)
        lead += closing(question + lead)
        if has_opener(lead) and not self.options["enable_thinking"]:
            return ""  # the template puts an empty block into every finished reply, even of a model that never thinks
        return lead

    @property
    def ending(self) -> str:
        """What follows the words of an answer."""
        return self._sample_exchange.rpartition("ANSWER")[2]

    @cached_property
    def _sample_exchange(self) -> str:
        return self._render([("user", "a"), ("assistant", "ANSWER")], add_generation_prompt=False)

    def _render_whole(self, messages: Sequence[Message]) -> str:
        """Render a prompt, and refuse it if the template drops any of its text."""
        rendered = self._render(messages, add_generation_prompt=True)
        roles = tuple(role for role, _ in messages)
        for (role, text), is_rendered in zip(messages, self._which_are_rendered(roles)):
            if text.strip() and not (is_rendered and _contains_words(rendered, text)):
                raise InputError(
                    f"The chat template of {self.tokenizer.name_or_path or 'this model'} drops text of the {role!r} "
                    f"message {self.show(text)[:60]!r}. Put that text into a user's turn, or use style='raw'."
                )
        return rendered

    def _which_are_rendered(self, roles: tuple[str, ...]) -> list[bool]:
        """Return whether each message is rendered at all. Its own text cannot tell, since another may repeat it."""
        if roles not in self._rendered_by_roles:
            marked = [(role, f"MESSAGE{number}OF{len(roles)}") for number, role in enumerate(roles)]
            rendered = self._render(marked, add_generation_prompt=True)
            self._rendered_by_roles[roles] = [mark in rendered for _, mark in marked]
        return self._rendered_by_roles[roles]

    def _render(self, messages: Sequence[Message], *, add_generation_prompt: bool) -> str:
        turns = [{"role": role, "content": text} for role, text in messages]
        try:
            return self.tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=add_generation_prompt, **self.options
            )
        except (TemplateError, ValueError, TypeError) as error:
            raise InputError(f"The chat template refuses this prompt: {first_line(error)}. Try style='raw'.") from error


def _contains_words(rendered: str, text: str) -> bool:
    """Return whether a text's words were kept. A template may trim it, respace it or quote it as JSON."""
    return text.strip() in rendered or all(word in rendered for word in re.findall(r"\w+", text))


def _fold_system_turns(messages: Sequence[Message]) -> list[Message]:
    """Move each system text to the start of the next user's turn."""
    folded = []
    system_texts = []
    for role, text in messages:
        if role == "system":
            system_texts.append(text)
        elif role == "user":
            folded.append((role, "\n\n".join([*system_texts, text])))
            system_texts = []
        else:
            folded.append((role, text))
    return folded


class Controls:
    """Keeps the control tokens that someone typed as text, while those of a template stay real.

    `hide` replaces each typed one by a placeholder before the template runs, and `encode` reads the placeholders as
    text. Reasoning markers are hidden too, even where they are no tokens, since templates cut messages at them.
    """

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.ids: dict[str, int] = {}
        special_ids = set(tokenizer.all_special_ids)
        for token_id, token in _added_tokens(tokenizer).items():
            is_control = token.special or token_id in special_ids or looks_like_control(token.content)
            if is_control and token.content.strip():
                self.ids[token.content] = token_id
        self._counted_ids = frozenset(self.ids.values()) - {tokenizer.unk_token_id}  # any odd letter may give that one
        self._nonce = uuid.uuid4().hex
        self._placeholder = re.compile(f"{self._nonce}([0-9a-f]+)_")
        longest_first = sorted({*self.ids, *MARKERS}, key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, longest_first)))

    def hide(self, text: str) -> str:
        def placeholder(match: re.Match[str]) -> str:
            if isinstance(text, Styled) and text.owns(*match.span()):
                return match[0]
            return f"{self._nonce}{match[0].encode().hex()}_"

        return self._control.sub(placeholder, text)

    def show(self, hidden: str) -> str:
        return self._placeholder.sub(lambda match: bytes.fromhex(match[1]).decode(), hidden)

    def encode(self, hidden: str) -> Tokens:
        typed = {bytes.fromhex(code).decode() for code in self._placeholder.findall(hidden)}
        if typed.isdisjoint(self.ids):
            tokens = tuple(self.tokenizer(self.show(hidden), add_special_tokens=False, verbose=False).input_ids)
            n_meant = sum(control in self.ids for control in self._control.findall(hidden))
            n_made = sum(map(self._counted_ids.__contains__, tokens))
            if n_made <= n_meant:  # a normaliser may make a control token out of full-width letters
                return tokens
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise InputError(
                f"{type(self.tokenizer).__name__} cannot read a control token as text, and one is in "
                f"{self.show(hidden)[-200:]!r}. Remove it, or use style='raw' if it is meant."
            )
        aliased_text = self.show(self._control.sub(lambda match: self._alias(match[0]), hidden))
        aliased_tokenizer, original_ids = self._aliased_tokenizer
        aliased_ids = aliased_tokenizer.encode(aliased_text, add_special_tokens=False).ids
        return tuple(original_ids.get(token_id, token_id) for token_id in aliased_ids)

    def _alias(self, piece: str) -> str:
        if piece in self.ids:
            return f"<{self.ids[piece]} {self._nonce}>"
        return piece

    @cached_property
    def _aliased_tokenizer(self) -> tuple[Any, dict[int, int]]:
        """A copy of the tokenizer whose control tokens have secret names, and the original id of each added token.

        It reads the whole text in one piece, so merges and word markers fall as if the typed tokens did not exist.
        """
        backend = self.tokenizer.backend_tokenizer
        spec = json.loads(backend.to_str())
        for token in spec["added_tokens"]:
            if token["content"] in self.ids:
                token.update(content=self._alias(token["content"]), normalized=False, single_word=False)
        model = spec["model"]
        if model["type"] == "Unigram":
            model["vocab"] = [(self._alias(piece), score) for piece, score in model["vocab"]]
        else:
            model["vocab"] = {self._alias(piece): token_id for piece, token_id in model["vocab"].items()}
            model["unk_token"] = self._alias(model["unk_token"])
        if model["type"] == "BPE":
            model["merges"] = [(a, b) for a, b in model["merges"] if self.ids.keys().isdisjoint((a, b, a + b))]
        spec.update(post_processor=None, truncation=None, padding=None)
        aliased = backend.from_str(json.dumps(spec))
        original_ids = {aliased.token_to_id(token["content"]): token["id"] for token in spec["added_tokens"]}
        return aliased, original_ids


def looks_like_control(content: str) -> bool:
    return bool(_LOOKS_LIKE_CONTROL.fullmatch(content.strip())) and not _ORDINARY_MARKUP.fullmatch(content)


def _added_tokens(tokenizer: Any) -> dict[int, Any]:
    """Return the added tokens by id. mistral-common's tokenizer lists none, and never makes one out of text."""
    added = tokenizer.added_tokens_decoder
    return added if isinstance(added, dict) else {}
