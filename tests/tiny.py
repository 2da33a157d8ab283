"""Tiny random models of many architectures, with a tokenizer trained on the built-in data."""

import json
import shutil
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from ontarget.storage import DATA

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<turn>{{ m.role }}\n{{ m.content | trim }}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}" + TEMPLATE
COMMON = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
ROTARY = COMMON | {"intermediate_size": 48, "num_key_value_heads": 2, "max_position_embeddings": 2048}
SHAPES = {
    "llama": ROTARY,
    "qwen2": ROTARY,
    "gemma3_text": ROTARY
    | {"head_dim": 8, "sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]},
    "gpt2": COMMON | {"n_positions": 2048},
    "bloom": COMMON,
    "xglm": {"d_model": 32, "num_layers": 2, "attention_heads": 4, "ffn_dim": 48, "init_std": 0.3},
    "qwen3": ROTARY | {"head_dim": 8},
    "gemma2": ROTARY | {"head_dim": 8, "sliding_window": 72},  # a window that closes while decoding
    "lfm2": ROTARY | {"layer_types": ["conv", "full_attention"]},  # a hybrid
}
SIX = list(SHAPES)[:6]
UNLIKE = ["llama", "bloom", "lfm2"]  # read as a prefix tree, padded, and with a recurrent state
TEMPLATES = {"llama": TEMPLATE, "qwen2": TEMPLATE, "gemma3_text": NO_SYSTEM, "qwen3": TEMPLATE}


@cache
def _trained(size):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special, alphabet = ["<s>", "</s>", "<turn>", "<end>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    core.train([str(path) for path in sorted(DATA.glob("instructions/*.txt"))], trainer)
    return core.to_str()


def tokenizer(template=None, size=600, bos=True):
    core = Tokenizer.from_str(_trained(size))
    if bos:
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template)


def build(folder, kind="llama", *, seed=0, template=None, size=600, spare=0, **changes):
    """Save a model with no pad token, whose answers often end early. `spare` widens its head past the tokenizer."""
    words = tokenizer(template, size, bos=kind not in ("gpt2", "bloom"))
    settings = text_settings(len(words) + spare) | {"pad_token_id": 1 if kind == "xglm" else None}
    return save(folder, AutoConfig.for_model(kind, **settings | SHAPES[kind] | changes), words, seed)


def text_settings(width):
    ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    return ids | {"vocab_size": width, "initializer_range": 0.3, "tie_word_embeddings": False}


def save(folder, config, words, seed, auto=AutoModelForCausalLM):
    torch.manual_seed(seed)
    network = auto.from_config(config)
    with torch.no_grad():
        network.get_output_embeddings().weight[[1, 3, *words("\n", add_special_tokens=False).input_ids]] *= 2.2
    network.save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


def lora(folder, base):
    """An adapter that differs from its base, as a fresh one does not."""
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(5)
    config = LoraConfig(r=4, lora_alpha=32, target_modules="all-linear", init_lora_weights=False)
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(folder)
    return folder


def hub(home, monkeypatch, **branches):
    """Make an offline hub cache in which `some/tiny` has a folder on each branch. Its commits are aaa…, bbb…"""
    repository = home / "models--some--tiny"
    (repository / "refs").mkdir(parents=True)
    for letter, (branch, folder) in zip("abc", branches.items()):
        shutil.copytree(folder, repository / "snapshots" / (letter * 40))
        (repository / "refs" / branch).write_text(letter * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(home))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return repository


def change_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
