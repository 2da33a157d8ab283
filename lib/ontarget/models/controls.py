"""Control tokens that someone typed stay text; those of a template stay real."""

import json
import re
import uuid
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ontarget.errors import InputError
from ontarget.prompts import Styled

Tokens = tuple[int, ...]
_MARKUP = re.compile(r"<.*[^\W\d].*>|\[.*[^\W\d].*\]|◁.+▷")
# Gemma's vocabulary adds HTML tags as a way to spell them, and some vocabularies add their bytes.
_SPELLING = re.compile(
    r"""</?(?: a|b|i|u|s|p|br|em|strong|sub|sup|code|span|div|img|h[1-6]|ul|ol|li|blockquote|html|body|footer|iframe
    |table|caption|thead|tbody|tfoot|tr|th|td )> | <0x[0-9A-F]{2}>""",
    re.X,
)


def added_tokens(tokenizer: Any) -> dict[int, Any]:
    """By id. mistral-common's tokenizer lists none, and never makes one of text."""
    added = tokenizer.added_tokens_decoder
    return added if isinstance(added, dict) else {}


class Controls:
    """`hide` puts a placeholder for each typed control token, and `encode` reads the placeholders as text.

    `markers` are hidden too, though they may be no tokens, since templates cut messages at them.
    """

    def __init__(self, tokenizer: Any, markers: Iterable[str] = ()) -> None:
        self.tokenizer, named = tokenizer, set(tokenizer.all_special_ids)
        self.ids: dict[str, int] = {
            token.content: i
            for i, token in added_tokens(tokenizer).items()
            if token.content.strip() and (token.special or i in named or _is_markup(token.content))
        }
        self._meant = frozenset(self.ids.values()) - {tokenizer.unk_token_id}  # any strange letter may give that one
        self._nonce = uuid.uuid4().hex
        self._placeholder = re.compile(f"{self._nonce}([0-9a-f]+)_")
        longest_first = sorted({*self.ids, *markers}, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def hide(self, text: str) -> str:
        def hidden(match: re.Match[str]) -> str:
            is_own = isinstance(text, Styled) and text.owns(*match.span())
            return match[0] if is_own else f"{self._nonce}{match[0].encode().hex()}_"

        return self._pattern.sub(hidden, text)

    def show(self, hidden: str) -> str:
        return self._placeholder.sub(lambda match: bytes.fromhex(match[1]).decode(), hidden)

    def encode(self, hidden: str) -> Tokens:
        typed = {bytes.fromhex(code).decode() for code in self._placeholder.findall(hidden)}
        if typed.isdisjoint(self.ids):
            tokens = tuple(self.tokenizer(self.show(hidden), add_special_tokens=False, verbose=False).input_ids)
            real = sum(name in self.ids for name in self._pattern.findall(hidden))
            if sum(map(self._meant.__contains__, tokens)) <= real:  # a normaliser may make one, of wide letters
                return tokens
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise InputError(
                f"{type(self.tokenizer).__name__} cannot read a control token as text, and one is in "
                f"{self.show(hidden)[-200:]!r}. Remove it, or use style='raw' if it is meant."
            )
        twin, original_ids = self._twin
        text = self.show(self._pattern.sub(lambda match: self._alias(match[0]), hidden))
        return tuple(original_ids.get(i, i) for i in twin.encode(text, add_special_tokens=False).ids)

    def _alias(self, piece: str) -> str:
        return f"<{self.ids[piece]} {self._nonce}>" if piece in self.ids else piece

    @cached_property
    def _twin(self) -> tuple[Any, dict[int, int]]:
        """The tokenizer with its control tokens under aliases, and our ids for its added tokens.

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
            model["vocab"] = {self._alias(piece): i for piece, i in model["vocab"].items()}
            model["unk_token"] = self._alias(model["unk_token"])
        if model["type"] == "BPE":
            model["merges"] = [(a, b) for a, b in model["merges"] if self.ids.keys().isdisjoint((a, b, a + b))]
        twin = backend.from_str(json.dumps(spec | {"post_processor": None, "truncation": None, "padding": None}))
        return twin, {twin.token_to_id(token["content"]): token["id"] for token in spec["added_tokens"]}


def _is_markup(content: str) -> bool:
    return bool(_MARKUP.fullmatch(content.strip())) and not _SPELLING.fullmatch(content)
