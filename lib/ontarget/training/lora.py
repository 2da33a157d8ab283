"""Which layers of a network get a LoRA."""

from typing import Any

from peft import LoraConfig, get_peft_model
from torch import nn
from transformers.pytorch_utils import Conv1D

from ontarget.models.architectures import in_tower
from ontarget.training.recipe import Recipe


def with_lora(network: Any, recipe: Recipe, checkpoint: str | None) -> Any:
    """Return the network as a peft model, with a fresh LoRA."""
    targets: Any = _linear_layers(network)
    if checkpoint:  # a stored run goes on with the layers that it began with, whichever version chose them
        targets = LoraConfig.from_pretrained(checkpoint).target_modules
    settings = LoraConfig(
        r=recipe.rank,
        lora_alpha=recipe.lora_alpha,
        lora_dropout=recipe.dropout,
        target_modules=targets,
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in network.modules()),
        task_type="CAUSAL_LM",
    )
    for module in network.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            # In a probe, bitsandbytes would repack a 4-bit layer for good, for a CPU kernel that has no gradient.
            module.support_avx512bf16_for_cpu = False
    tuned = get_peft_model(network, settings)
    if any(name.endswith(".experts") for name, _ in network.named_modules()):
        # peft shortens the names, and on loading would take a bare `down_proj` to mean the fused experts too.
        tuned.peft_config["default"].target_modules = set(targets)
    return tuned


def _linear_layers(network: Any) -> list[str]:
    """Return the names of peft's `all-linear`, without the layers on which a LoRA crashes or does nothing."""
    head = network.get_output_embeddings()
    names = []
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear | Conv1D) and module is not head and _takes_lora(network, name):
            names.append(name)
    return names


def _takes_lora(network: Any, name: str) -> bool:
    parent, _, leaf = name.rpartition(".")
    owner = type(network.get_submodule(parent)).__name__
    if "Mamba" in owner or "Mixer" in owner:
        return leaf == "in_proj"  # the fused kernels read the others' weights, and never call them
    # Llama 4's router returns two tensors, and in training Gemma 3n reads its corrections' weights without a call.
    return leaf not in ("router", "correction_coefs") and not in_tower(name)
