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

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # in UTF-8, all bytes of a character but its first
_ESCAPED_BYTES = "".join(map(chr, range(0xDC80, 0xDD00)))  # how `surrogateescape` writes bytes that it cannot decode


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
    display_name = "Script boost"
    citations = ("ukarapol2026boosting",)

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
    display_name = "Adaptive boost"

    def check(self) -> None:
        super().check()
        check_number("margin", self.margin, 0, 1)

    def term(self, step: Step) -> Tensor:
        in_script = _in_script(step)
        best_inside = step.logp.where(in_script, -math.inf).amax(-1, keepdim=True).exp()
        best_outside = step.logp.where(~in_script, -math.inf).amax(-1, keepdim=True).exp()
        is_sure = (best_inside - best_outside).abs() > self.margin
        return torch.where(in_script | is_sure, 0.0, -float(self.bonus))


def _in_script(step: Step) -> Tensor:
    """Return a bool [hypotheses, vocabulary]: whether a token fits the script of a hypothesis's language."""
    masks = []
    for row in step.rows:
        language = languages.wanted(row.fields)
        masks.append(step.mask(languages.scripts(language), partial(_cached_script_tokens, step.model, language)))
    return torch.stack(masks)


def _cached_script_tokens(model: Model, language: str) -> list[int]:
    key = ("script tokens", languages.scripts(language))
    if key not in model.memo:
        model.memo[key] = list(script_tokens(model, language))
    return model.memo[key]


def script_tokens(model: Model, language: str) -> Iterator[int]:
    """Yield the stop tokens, and the tokens with no letter of another script. Digits and punctuation are among them.

    A token may hold only part of a character. It passes if those bytes can be part of a character that passes.
    """
    script = languages.script_class(language)
    foreign_letter = regex.compile(rf"[[\p{{L}}\p{{M}}]--[\p{{sc=Zinh}}{script}]]", regex.V1)
    fitting_prefixes = _byte_prefixes(script)
    yield from model.stop_ids
    for token, piece in _token_bytes(model).items():
        text = piece.lstrip(_CONTINUATION_BYTES).decode(errors="surrogateescape")
        finished = text.rstrip(_ESCAPED_BYTES)
        unfinished = text[len(finished) :].encode(errors="surrogateescape")
        if foreign_letter.search(text):
            continue
        if not unfinished or unfinished in fitting_prefixes:
            yield token


def _byte_prefixes(script: str) -> set[bytes]:
    """Return the first bytes of the script's letters, and of punctuation, digits and spaces outside ASCII."""
    code_points = [*range(0x80, 0xD800), *range(0xF900, 0xFFF0)]  # the second has the full-width forms
    characters = "".join(map(chr, code_points))
    prefixes = set()
    for character in regex.findall(rf"[{script}\p{{P}}\p{{Nd}}\p{{Zs}}]", characters):
        encoded = character.encode()
        prefixes.update([encoded[:1], encoded[:2], encoded[:3]])
    return prefixes


def _token_bytes(model: Model) -> dict[int, bytes]:
    """Return the bytes of each ordinary token, for byte-level BPE and for SentencePiece with byte fallback."""
    vocabulary = model.tokenizer.get_vocab()
    added = model.tokenizer.added_tokens_decoder
    pieces = {token: piece for piece, token in vocabulary.items() if token not in added}
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    is_byte_level = "Ġ" in vocabulary and set("".join(pieces.values())) <= byte_of.keys()
    token_bytes = {}
    for token, piece in pieces.items():
        if is_byte_level:
            token_bytes[token] = bytes(byte_of[character] for character in piece)
        elif re.fullmatch(r"<0x[0-9A-F]{2}>", piece):
            token_bytes[token] = bytes.fromhex(piece[3:5])
        else:
            token_bytes[token] = piece.encode()
    return token_bytes
