"""From training rows to padded batches of examples and their twins."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import Tensor

from ontarget.errors import InputError
from ontarget.languages import PAPER_LANGUAGES, varieties
from ontarget.models.hooks import padded, padded_inputs
from ontarget.models.tokenising import Codec, Tokens
from ontarget.papers.pip import IGNORED, twin_prompt
from ontarget.prompts import PhraseFiles, Phrases, Prompt, conversation
from ontarget.reasoning import without_reasoning


class PIPCollator:
    """Collates `{"prompt": ..., "response": ...}` rows, as `ot.read_training(...).to_dict("records")` gives them.

    Each example gets a twin whose prompt ends with "Answer in <language>", written in one of `languages`. The twins'
    tensors have the prefix `pip_`. With no `languages`, there are no twins.
    """

    def __init__(
        self, tokenizer: Any, *, languages: Iterable[str] = PAPER_LANGUAGES, seed: int = 0, phrases: PhraseFiles = None
    ) -> None:
        self.codec = tokenizer if isinstance(tokenizer, Codec) else Codec(tokenizer)
        self.tokenizer = self.codec.tokenizer
        self.languages = varieties(languages)
        self.seed = seed
        self.phrases = Phrases(phrases)
        self.twin_phrases = [self.phrases.get(language, "answer_in") for language in self.languages]
        end = self.codec.end_of_turn()
        if end is None:
            raise InputError("The tokenizer has no EOS token, so a response could not end. Set tokenizer.eos_token.")
        self.end = end

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        batch = padded_batch([self.encode(row) for row in rows])
        if self.languages:
            twins = padded_batch([self.encode(row, twin=True) for row in rows])
            for name, tensor in twins.items():
                batch[f"pip_{name}"] = tensor
        return batch

    def encode(self, row: Mapping[str, Any], *, twin: bool = False) -> tuple[Tokens, Tokens]:
        """Return the tokens of the framed prompt, and those of the response with its stop token."""
        if "prompt" not in row or "response" not in row:
            raise InputError("Training rows need 'prompt' and 'response'. Read them with ot.read_training.")
        if without_reasoning(row["response"]) != row["response"]:
            raise InputError(
                f"The response to {row['prompt'][:40]!r} begins with a reasoning block, whose tags would be learnt as "
                "plain text. Reasoning cannot be trained: keep only the answer in each response."
            )
        prompt, response = self.codec.pair(Prompt(conversation(row, row["prompt"])), row["response"])
        if twin:
            prompt, _ = self.codec.pair(twin_prompt(row, self.languages, self.seed, self.phrases), "")
        return prompt, (*response, self.end)


def padded_batch(pairs: Sequence[tuple[Tokens, Tokens]]) -> dict[str, Tensor]:
    """Return the inputs and labels for pairs of prompt and response. Only the responses have labels.

    Padding is masked by position, never by token id: the pad token may be the real EOS.
    """
    batch = padded_inputs([prompt + response for prompt, response in pairs])
    batch["labels"] = padded([(IGNORED,) * len(prompt) + response for prompt, response in pairs], IGNORED)
    return batch
