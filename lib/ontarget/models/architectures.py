"""What a configuration alone tells: whether the model can run here, as which class, and with which modules."""

import copy
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING
from transformers.quantizers import AutoHfQuantizer, AutoQuantizationConfig

from ontarget.errors import InputError, first_line

_ATTENTION = {"full_attention", "sliding_attention", "chunked_attention", "attention", "hybrid"}
_ONLY_MULTIMODAL = {"mistral3"}  # no causal class reads these checkpoints, but their own runs on text alone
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
    return AutoModelForImageTextToText if config.model_type in _ONLY_MULTIMODAL else AutoModelForCausalLM


def skeleton(config: Any) -> Any:
    """The network's modules and shapes, with no weights."""
    with torch.device("meta"):
        return auto_class(config).from_config(copy.deepcopy(config), trust_remote_code=_has_own_code(config))


def _has_own_code(config: Any) -> bool:
    """Such a configuration exists only where the user has trusted its code."""
    return not type(config).__module__.startswith("transformers.")


def in_tower(name: str) -> bool:
    """Whether a module or parameter serves only pictures or sound, so that no text passes through it."""
    return not _TOWERS.isdisjoint(name.split("."))


def longrope_switch(text_config: Any) -> int | None:
    """LongRoPE turns every position differently once a text outgrows this length. None for any other model."""
    rope = getattr(text_config, "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else None


def check_architecture(name: str, config: Any) -> None:
    text = config.get_text_config()
    layers = getattr(text, "layer_types", None)
    attends = getattr(text, "num_attention_heads", None) and (not layers or _ATTENTION & set(layers))
    causal = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or config.model_type in _ONLY_MULTIMODAL
    causal |= _has_own_code(config) and "AutoModelForCausalLM" in getattr(config, "auto_map", {})
    decoder = causal and type(config) not in MODEL_FOR_MASKED_LM_MAPPING
    if config.is_encoder_decoder or not decoder or not attends or config.model_type in ("rwkv", "recurrent_gemma"):
        raise InputError(
            f"{name!r} has the unsupported architecture {config.model_type!r}. Use a decoder-only model with "
            "attention, such as Llama, Qwen, Gemma, GPT-2, BLOOM or XGLM."
        )
    if text is not config:
        try:
            skeleton(config)
        except ImportError as error:  # Gemma 3n's vision tower is timm's
            raise InputError(f"{name!r} needs another package: {' '.join(str(error).split())}") from error


def quantisation(asked: Any) -> Any:
    """One of transformers' quantisation configurations, from itself or from its settings as a dict."""
    if not asked or hasattr(asked, "quant_method"):
        return asked or None
    try:
        return AutoQuantizationConfig.from_dict(dict(asked))
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(
            f"quantization_config cannot be {asked!r}: {first_line(error).rstrip('.')}. Give one of transformers' "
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
