"""The Pseudo-Inconsistent Penalty: its loss, and the batches that it needs."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ontarget import prompts
from ontarget.errors import InputError, check_choice, check_number
from ontarget.languages import PAPER_LANGUAGES, varieties
from ontarget.models.hooks import padded, padded_inputs
from ontarget.models.tokenising import Codec, Tokens
from ontarget.prompts import PhraseFiles, Phrases

REDUCTIONS = ("sequence_mean", "token", "sequence")
IGNORED = -100
_TINY = -30.0  # below exp(_TINY), softplus(x) is exp(x) and 1 − exp(−s) is s, to within 1e-13


def pip_loss(logits: Tensor, labels: Tensor, reduction: str = "sequence_mean", *, weight: float = 1.0) -> Tensor:
    """`−log(1 − P(response))` for logits [examples, positions, vocabulary] and labels [examples, positions].

    Labels are shifted as transformers does, and -100 is ignored, as is an example without labels. `P` is the geometric
    mean of the tokens' probabilities (`sequence_mean`), each token's own (`token`), or their product (`sequence`).

    Zhang et al., *Respond in my Language*: https://aclanthology.org/2024.acl-long.229/
    """
    check_choice("reduction", reduction, REDUCTIONS)
    check_number("weight", weight, 0)
    if logits.ndim != 3 or logits.shape[:2] != labels.shape:
        raise InputError(
            f"Logits {tuple(logits.shape)} do not match labels {tuple(labels.shape)}. Pass both unshifted."
        )
    where, targets = labelled(labels)
    terms = penalties(logits[where], targets, where, reduction)
    return weight * terms.sum() / max(1, len(terms))


def labelled(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Which positions predict a label [examples, positions], and those labels in order."""
    shifted = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORED)
    return shifted != IGNORED, shifted[shifted != IGNORED]


def penalties(logits: Tensor, targets: Tensor, where: Tensor, reduction: str) -> Tensor:
    """One penalty for each example, or each token, from the logits [labels, vocabulary] at `where`.

    All of it runs on log-odds, which stay exact where p rounds to 0 or 1, so nothing is clamped.
    """
    logits, targets = logits.to(torch.promote_types(logits.dtype, torch.float32)), targets[:, None].to(logits.device)
    odds = logits.gather(1, targets)[:, 0] - logits.scatter(1, targets, -math.inf).logsumexp(1)
    if reduction == "token":
        return -logsigmoid(-odds)
    where = where[where.any(1)].to(logits.device)
    return _unlikelihood(_per_example(_log_surprise(odds), where, mean=reduction == "sequence_mean"))


def _log_surprise(odds: Tensor) -> Tensor:
    """`log(−log p)` from the log-odds of p."""
    is_certain = odds > -_TINY
    surprise = -logsigmoid(odds.clamp(max=-_TINY))  # the clamp only keeps the unused branch finite
    return torch.where(is_certain, -odds, surprise.log())


def _per_example(log_surprise: Tensor, where: Tensor, *, mean: bool) -> Tensor:
    """`log(−log P)`: the tokens' surprises [labels] summed or averaged over each example, still as a logarithm."""
    by_position = log_surprise.new_full(where.shape, -math.inf).masked_scatter(where, log_surprise)
    total = by_position.logsumexp(1)
    return total - where.sum(1).to(total.dtype).log() if mean else total


def _unlikelihood(log_surprise: Tensor) -> Tensor:
    """`−log(1 − P)` from `log(−log P)`, in the form that is exact for each range of P."""
    surprise = log_surprise.clamp(min=_TINY).exp()  # each clamp only keeps an unused branch finite
    likely = -torch.log(-torch.expm1(-surprise))
    unlikely = -torch.log1p(-torch.exp(-surprise.clamp(min=0.5)))
    return torch.where(log_surprise < _TINY, -log_surprise, torch.where(surprise < 1, likely, unlikely))


class PIPCollator:
    """Collates `{"prompt": ..., "response": ...}` rows, as `ot.read_training(...).to_dict("records")` gives them.

    The twin appends "Answer in <language>", written in that language, to the prompt. The language is drawn from the
    seed and the example, so it does not depend on batching. With no `languages`, there are no twins.
    """

    def __init__(
        self, tokenizer: Any, *, languages: Iterable[str] = PAPER_LANGUAGES, seed: int = 0, phrases: PhraseFiles = None
    ) -> None:
        self.codec = tokenizer if isinstance(tokenizer, Codec) else Codec(tokenizer)
        self.tokenizer = self.codec.tokenizer
        self.languages, self.seed, self.phrases = varieties(languages), seed, Phrases(phrases)
        for language in self.languages:
            self.phrases.get(language, "answer_in")
        if (end := self.codec.end_of_turn()) is None:
            raise InputError("The tokenizer has no EOS token, so a response could not end. Set tokenizer.eos_token.")
        self.end = end

    def encode(self, row: Mapping[str, Any], *, twin: bool = False) -> tuple[Tokens, Tokens]:
        """The framed prompt, and the response with its stop token."""
        if "prompt" not in row or "response" not in row:
            raise InputError("Training rows need 'prompt' and 'response'. Read them with ot.read_training.")
        prompt, response = self.codec.pair(prompts.Prompt(prompts.conversation(row, row["prompt"])), row["response"])
        if twin:
            draw = hashlib.sha256(f"{self.seed}|{row['prompt']}|{row['response']}".encode()).digest()
            language = self.languages[int.from_bytes(draw) % len(self.languages)]
            asked = prompts.frame({**row, "id": "", "language": language}, "TLP", self.phrases)
            prompt, _ = self.codec.pair(asked, "")
        return prompt, (*response, self.end)

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        batch = tensors([self.encode(row) for row in rows])
        if self.languages:
            batch |= {f"pip_{k}": v for k, v in tensors([self.encode(row, twin=True) for row in rows]).items()}
        return batch


def tensors(pairs: Sequence[tuple[Tokens, Tokens]]) -> dict[str, Tensor]:
    """Padding is masked by position, never by token id: the pad token may be the real EOS."""
    labels = padded([(IGNORED,) * len(prompt) + response for prompt, response in pairs], IGNORED)
    return padded_inputs([prompt + response for prompt, response in pairs]) | {"labels": labels}
