"""A bonus for tokens that can be part of the target language's script."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import regex
import torch
from torch import Tensor
from transformers.convert_slow_tokenizer import bytes_to_unicode

from ontarget import languages
from ontarget.errors import check_number
from ontarget.methods.base import Method
from ontarget.methods.protocol import Step
from ontarget.models.loading import Model


@dataclass(frozen=True)
class ScriptBoost(Method):
    """Favour the target's script by `bonus`; an infinite bonus is a hard mask.

    Other tokens lose `bonus`, which ranks them the same and keeps the infinite case finite. It cannot tell French from
    English.

    In effect the language-aware token boosting of Ukarapol et al.: https://arxiv.org/abs/2606.08994

        ot.generate(model, prompts, ot.ScriptBoost(bonus=5))
    """

    bonus: float = 5.0
    version = "1"
    reads_t = False

    def check(self) -> None:
        check_number("bonus", self.bonus, 0, math.inf)

    def term(self, step: Step) -> Tensor:
        return torch.where(_in_script(step), 0.0, -float(self.bonus))


@dataclass(frozen=True)
class AdaptiveScriptBoost(ScriptBoost):
    """The script boost, only where the model wavers, so that a foreign name that it is sure of passes.

    It acts if the likeliest token in the script and the likeliest outside it differ by at most `margin` in probability.

    Ukarapol et al.: https://arxiv.org/abs/2606.08994

        ot.generate(model, prompts, ot.AdaptiveScriptBoost(bonus=5))
    """

    margin: float = 0.8
    version = "1"
    reads_t = False

    def check(self) -> None:
        super().check()
        check_number("margin", self.margin, 0, 1)

    def term(self, step: Step) -> Tensor:
        ours = _in_script(step)
        inside, outside = (step.logp.where(mask, -math.inf).amax(-1, keepdim=True).exp() for mask in (ours, ~ours))
        return torch.where(ours | ((inside - outside).abs() > self.margin), 0.0, -float(self.bonus))


def _in_script(step: Step) -> Tensor:
    wanted = [languages.wanted(row.fields) for row in step.rows]
    return torch.stack([step.mask(languages.scripts(tag), partial(_remembered, step.model, tag)) for tag in wanted])


def _remembered(model: Model, language: str) -> list[int]:
    key = "script tokens", languages.scripts(language)
    if key not in model.memo:
        model.memo[key] = list(script_tokens(model, language))
    return model.memo[key]


def script_tokens(model: Model, language: str) -> Iterator[int]:
    """Stop tokens, and tokens with no letter of another script: digits, punctuation and fitting byte fragments."""
    foreign = regex.compile(rf"[[\p{{L}}\p{{M}}]--[\p{{sc=Zinh}}{languages.script_class(language)}]]", regex.V1)
    ours = regex.findall(
        rf"[{languages.script_class(language)}\p{{P}}\p{{Nd}}\p{{Zs}}]", "".join(map(chr, range(0x80, 0xD800))) + _WIDE
    )
    beginnings = {character.encode()[:n] for character in ours for n in (1, 2, 3)}
    yield from model.stop_ids
    for token, piece in _token_bytes(model).items():
        piece = piece.lstrip(bytes(range(0x80, 0xC0)))  # these may finish any character
        text = piece.decode(errors="surrogateescape")
        unfinished = text[len(text.rstrip(_ESCAPES)) :].encode(errors="surrogateescape")
        if not foreign.search(text) and (not unfinished or unfinished in beginnings):
            yield token


_WIDE = "".join(map(chr, range(0xF900, 0xFFF0)))  # full-width punctuation and presentation forms
_ESCAPES = "".join(map(chr, range(0xDC80, 0xDD00)))  # how undecodable bytes appear in a string


def _token_bytes(model: Model) -> dict[int, bytes]:
    """The bytes of each ordinary token, for byte-level BPE and for SentencePiece with byte fallback."""
    vocabulary, added = model.tokenizer.get_vocab(), model.tokenizer.added_tokens_decoder
    alphabet = {character: byte for byte, character in bytes_to_unicode().items()}
    ordinary = {i: piece for piece, i in vocabulary.items() if i not in added}
    if all(character in alphabet for piece in ordinary.values() for character in piece) and "Ġ" in vocabulary:
        return {i: bytes(alphabet[character] for character in piece) for i, piece in ordinary.items()}
    fallback = re.compile(r"<0x[0-9A-F]{2}>")
    return {i: bytes.fromhex(p[3:5]) if fallback.fullmatch(p) else p.encode() for i, p in ordinary.items()}
