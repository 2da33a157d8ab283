"""What a configuration alone tells: whether the model can run here, as which class, and with which modules."""

import copy
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING
from transformers.quantizers import AutoHfQuantizer, AutoQuantizationConfig

from ontarget.errors import InputError, first_line
from ontarget.models.hooks import ATTENTION_LAYERS

_WITH_ATTENTION = {*ATTENTION_LAYERS, "attention", "hybrid"}
_ONLY_MULTIMODAL = {"mistral3"}  # no causal class reads these checkpoints, but their own class runs on text alone
_TOWERS = {
    "audio_tower",
    "embed_audio",
    "embed_vision",
    "multi_modal_projector",
    "vision_model",
    "vision_tower",
    "visual",
}


def auto_class(config: Any) -> Any:
    if config.model_type in _ONLY_MULTIMODAL:
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def skeleton(config: Any) -> Any:
    """Return the network's modules and shapes, with no weights."""
    with torch.device("meta"):
        return auto_class(config).from_config(copy.deepcopy(config), trust_remote_code=_has_remote_code(config))


def _has_remote_code(config: Any) -> bool:
    """Return whether the configuration's class came with the model. If so, the user has already trusted that code."""
    return not type(config).__module__.startswith("transformers.")


def in_tower(name: str) -> bool:
    """Return whether a module or parameter serves only pictures or sound, so that no text passes through it."""
    return not _TOWERS.isdisjoint(name.split("."))


def longrope_switch(text_config: Any) -> int | None:
    """Return the length past which LongRoPE rotates every position differently, or None for any other model."""
    rope = getattr(text_config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    return None


def exact_length(text_config: Any) -> int | None:
    """Return the length up to which the rows of a batch cannot change each other, or None if they never can.

    Past it, transformers rescales every row by the batch's longest: the positions under LongRoPE, and the attention
    of Llama 4, from its `floor_scale`-th token on.
    """
    if getattr(text_config, "attn_temperature_tuning", False):
        return text_config.floor_scale - 1
    return longrope_switch(text_config)


def check_architecture(name: str, config: Any) -> None:
    if not _is_decoder(config) or not _has_attention(config):
        raise InputError(
            f"{name!r} has the unsupported architecture {config.model_type!r}. Use a decoder-only model with "
            "attention, such as Llama, Qwen, Gemma, GPT-2, BLOOM or XGLM."
        )
    if config.get_text_config() is not config:
        try:
            skeleton(config)
        except ImportError as error:  # Gemma 3n's vision tower is timm's
            raise InputError(f"{name!r} needs another package: {' '.join(str(error).split())}") from error


def _is_decoder(config: Any) -> bool:
    if config.is_encoder_decoder or type(config) in MODEL_FOR_MASKED_LM_MAPPING:
        return False
    if _has_remote_code(config) and "AutoModelForCausalLM" in getattr(config, "auto_map", {}):
        return True
    return type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or config.model_type in _ONLY_MULTIMODAL


def _has_attention(config: Any) -> bool:
    text_config = config.get_text_config()
    if config.model_type in ("rwkv", "recurrent_gemma") or not getattr(text_config, "num_attention_heads", None):
        return False
    layer_types = getattr(text_config, "layer_types", None)
    return not layer_types or not _WITH_ATTENTION.isdisjoint(layer_types)


def as_quantization_config(settings: Any) -> Any:
    """Return one of transformers' quantisation configurations, from itself or from its settings as a dict."""
    if not settings:
        return None
    if hasattr(settings, "quant_method"):
        return settings
    try:
        return AutoQuantizationConfig.from_dict(dict(settings))
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(
            f"quantization_config cannot be {settings!r}: {first_line(error).rstrip('.')}. Give one of transformers' "
            "configurations, or its settings, as in {load_in_4bit: true}."
        ) from error


def saved_quantisation(config: Any) -> Any:
    """Return the settings with which a checkpoint was quantised, if it was."""
    text_config = config.get_text_config()
    return getattr(config, "quantization_config", None) or getattr(text_config, "quantization_config", None)


def find_quantiser(name: str, config: Any, device_map: Any, requested: Any = None) -> Any:
    """Return transformers' quantiser once it agrees to run here, or None if the loaded weights will be plain."""
    saved = saved_quantisation(config)
    if not saved and not requested:
        return None
    try:
        settings = copy.deepcopy(saved or requested)
        if saved and requested:  # the request may say how to read the checkpoint, as `dequantize=True` does
            settings = AutoHfQuantizer.merge_quantization_configs(settings, requested)
        quantiser = AutoHfQuantizer.from_config(settings, pre_quantized=bool(saved))
        quantiser.validate_environment(device_map=device_map, weights_only=True)
    except (ImportError, RuntimeError, ValueError) as error:
        reason = first_line(error).rstrip(".")
        if requested:
            raise InputError(f"That quantization_config cannot run here: {reason}. Or leave it out.") from error
        raise InputError(
            f"{name!r} is quantised with {saved.get('quant_method', 'an unknown method')}, which cannot run here: "
            f"{reason}. Or use the unquantised model; for an adapter, give it as base=."
        ) from error
    if getattr(quantiser.quantization_config, "dequantize", False):
        return None
    return quantiser
