"""From training rows to batches: the views that a loss asks for, or padded tensors for a user's own trainer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ontarget.columns import LESSON_TOKENS
from ontarget.errors import InputError
from ontarget.languages import PAPER_LANGUAGES, varieties
from ontarget.methods.loss import IGNORED, Loss, Row, View
from ontarget.methods.protocol import MAIN
from ontarget.models.hooks import padded, padded_inputs
from ontarget.models.tokenising import Codec, Tokens
from ontarget.papers.pip import PIP
from ontarget.prompts import PhraseFiles, Phrases, Prompt, conversation
from ontarget.reasoning import without_reasoning

PREFIXES = {MAIN: "", "twin": "pip_"}  # how the tensors of each view begin, in a `PIPCollator`'s batch


@dataclass(frozen=True)
class Batch:
    """Some rows, and the views of each by name."""

    rows: Sequence[Mapping[str, Any]]
    views: Sequence[dict[str, View]]


def end_of_turn(codec: Codec) -> int:
    end = codec.end_of_turn()
    if end is None:
        raise InputError("The tokenizer has no EOS token, so a response could not end. Set tokenizer.eos_token.")
    return end


class Collator:
    """Frames and tokenises rows, with the views that a loss names."""

    def __init__(self, tokenizer: Any, loss: Loss, *, seed: int = 0, phrases: PhraseFiles = None) -> None:
        self.codec = tokenizer if isinstance(tokenizer, Codec) else Codec(tokenizer)
        self.tokenizer = self.codec.tokenizer
        self.loss = loss
        self.seed = seed
        self.phrases = Phrases(phrases)
        self.twin_phrases = []
        if isinstance(loss, PIP):
            self.twin_phrases = [self.phrases.get(language, "answer_in") for language in varieties(loss.languages)]
        self.end = end_of_turn(self.codec)

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {"batch": Batch(rows, [self.views(row) for row in rows])}

    def views(self, fields: Mapping[str, Any]) -> dict[str, View]:
        """Return a row's main view, and those that the loss asks for."""
        row = Row(fields, self.pair, self.phrases, self.seed)
        main = row.view()
        extra = self.loss.views(row)
        if not isinstance(extra, dict) or not all(isinstance(view, View) for view in extra.values()):
            raise InputError(
                f"{type(self.loss).__name__}.views must return views by name, as in {{'other': row.view(...)}}."
            )
        return {MAIN: main, **extra}

    def pair(self, row: Mapping[str, Any]) -> tuple[Tokens, Tokens]:
        """Return the tokens of the framed prompt, and those of the response with its stop token."""
        if all(column in row for column in LESSON_TOKENS):
            prompt, response = (tuple(row[column]) for column in LESSON_TOKENS)
            return prompt, response
        if "prompt" not in row or "response" not in row:
            raise InputError("Training rows need 'prompt' and 'response'. Read them with ot.read_training.")
        for name in ("prompt", "response"):
            if not isinstance(row[name], str):
                raise InputError(f"A {name} must be text, not {row[name]!r}. Leave out the rows that lack one.")
        if without_reasoning(row["response"]) != row["response"]:
            raise InputError(
                f"The response to {row['prompt'][:40]!r} begins with a reasoning block, whose tags would be learnt as "
                "plain text. Reasoning cannot be trained: keep only the answer in each response."
            )
        prompt, response = self.codec.pair(Prompt(conversation(row, row["prompt"])), row["response"])
        return prompt, (*response, self.end)


class PIPCollator(Collator):
    """Collates `{"prompt": ..., "response": ...}` rows, as `ot.read_training(...).to_dict("records")` gives them.

    A batch has `input_ids`, `attention_mask` and `labels`, padded on the right. Each example gets a twin whose prompt
    ends with "Answer in <language>", written in one of `languages`. The twins' tensors have the prefix `pip_`. With no
    `languages`, there are no twins.
    """

    def __init__(
        self, tokenizer: Any, *, languages: Iterable[str] = PAPER_LANGUAGES, seed: int = 0, phrases: PhraseFiles = None
    ) -> None:
        self.languages = varieties(languages)
        loss = PIP(languages=tuple(self.languages)) if self.languages else Loss()
        super().__init__(tokenizer, loss, seed=seed, phrases=phrases)

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        views = [self.views(row) for row in rows]
        batch = {}
        for name in views[0]:
            # Padding is masked by position, never by token id: the pad token may be the real EOS.
            tensors = padded_inputs([by_name[name].tokens for by_name in views])
            tensors["labels"] = padded([by_name[name].labels for by_name in views], IGNORED)
            for key, tensor in tensors.items():
                batch[PREFIXES[name] + key] = tensor
        return batch

    def encode(self, row: Mapping[str, Any], *, twin: bool = False) -> tuple[Tokens, Tokens]:
        """Return the tokens of the framed prompt, and those of the response with its stop token."""
        view = self.views(row)["twin" if twin else MAIN]
        prompt_length = view.labels.count(IGNORED)
        return view.tokens[:prompt_length], view.tokens[prompt_length:]
