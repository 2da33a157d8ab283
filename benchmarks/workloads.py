"""What the decoding benchmark runs on: real models and data, or random models and built-in data with no network."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

import ontarget as ot
from ontarget.models.devices import choose_dtype
from ontarget.models.loading import Model
from ontarget.models.tokenising import Codec
from ontarget.storage import DATA

SHAPES: dict[str, dict[str, Any]] = {
    "7b": {},  # LlamaConfig's defaults are Llama-2-7B's
    "tiny": {
        "vocab_size": 8000,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "initializer_range": 0.3,
    },
}
# The lengths of Alpaca's first 3,000 answers, in SmolLM2's tokens.
_PERCENTILES = [*range(0, 100, 5), 99, 100]
_ALPACA_LENGTHS = [1, 3, 6, 8, 10, 12, 14, 17, 21, 26, 34, 43, 52, 62, 71, 80, 89, 101, 117, 150, 256, 427]


@dataclass(frozen=True)
class Lengths(ot.Method):
    """Greedy decoding that stops exactly at each row's `length`."""

    reads_t = False

    def term(self, step: Any) -> torch.Tensor:
        is_stop = step.mask("stop", lambda: step.model.stop_ids)
        must_end = torch.tensor([t > row["length"] for t, row in zip(step.steps, step.rows)], device=step.device)
        return torch.where(is_stop == must_end[:, None], 0.0, -math.inf)


class Real:
    """SmolLM2-135M on public data."""

    scale = 1  # multiplies the number of prompts

    def __init__(self, data_dir: str | None, dtype: str) -> None:
        self.data_dir = data_dir
        self.chat = ot.load("HuggingFaceTB/SmolLM2-135M-Instruct", base="HuggingFaceTB/SmolLM2-135M", dtype=dtype)

    def sentences(self, count: int) -> pd.DataFrame:
        return ot.dataset("flores", source_language="fr", split="dev", limit=count, data_dir=self.data_dir)

    def questions(self, count: int) -> pd.DataFrame:
        return ot.sample(ot.dataset("vicuna", languages="fr,de,es,pt", data_dir=self.data_dir), count // 4)

    def unequal(self, count: int) -> pd.DataFrame:
        rows = ot.dataset("alpaca", limit=count, data_dir=self.data_dir)
        lengths = [len(self.chat.codec.bare(text)) for text in rows["response"]]
        return rows[["prompt", "language"]].assign(id=range(count), length=lengths)


class Random:
    """A random model on built-in data: 7B-shaped on a GPU, else tiny. It seldom stops, and a sweep soon forks."""

    def __init__(self, dtype: str) -> None:
        if torch.cuda.is_available():
            self.scale = 2
            self.chat = random_model("7b", "cuda", dtype)
        else:
            self.scale = 1
            self.chat = random_model("tiny", "cpu", dtype)
        self.chat.base = Model.live(self.chat.network, self.chat.codec)  # as much work as another, in half the memory

    def sentences(self, count: int) -> pd.DataFrame:
        return _repeated(ot.dataset("sentences", source_language="fr"), count, "source_text")

    def questions(self, count: int) -> pd.DataFrame:
        return _repeated(ot.dataset("instructions", languages="fr,de,es,pt"), count, "prompt")

    def unequal(self, count: int) -> pd.DataFrame:
        draws = np.random.default_rng(0).uniform(0, 100, count)
        return self.questions(count).assign(length=np.interp(draws, _PERCENTILES, _ALPACA_LENGTHS).astype(int))


def random_model(shape: str, device: str, dtype: str = "auto") -> Model:
    """Return a Llama with random weights, and a tokenizer that is trained on the built-in data."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=8000, special_tokens=["</s>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train(sorted(map(str, DATA.rglob("*.txt"))), trainer)
    torch.manual_seed(0)
    config = LlamaConfig(**SHAPES[shape], eos_token_id=0)
    with torch.device(device):
        network = AutoModelForCausalLM.from_config(config, dtype=choose_dtype(dtype, device, config))
    return Model.live(network.eval(), Codec(PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>")))


def _repeated(rows: pd.DataFrame, count: int, column: str) -> pd.DataFrame:
    """Return `count` rows, numbered so that no two are alike."""
    rows = rows.iloc[np.arange(count) % len(rows)].reset_index(drop=True)
    return rows.assign(id=range(count), **{column: [f"{i}. {text}" for i, text in enumerate(rows[column])]})
