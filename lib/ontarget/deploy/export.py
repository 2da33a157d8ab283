"""`ot.export`: a remedy as a file that other programs load."""

import copy
import json
import math
import shutil
from pathlib import Path
from typing import Any

from transformers.utils import cached_file

from ontarget import languages, storage
from ontarget.engine.jobs import one_method
from ontarget.errors import InputError, import_extra
from ontarget.guard.wrapper import Wrapper
from ontarget.methods.base import Method, Vanilla
from ontarget.methods.protocol import MAIN, Row
from ontarget.methods.script_boost import ScriptBoost, script_tokens
from ontarget.methods.steering import Steer
from ontarget.models.live import Live
from ontarget.models.loading import ADAPTER_CARD, ADAPTER_FORMAT, Model, check_loaded
from ontarget.prompts import Phrases

_PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json", "video_preprocessor_config.json")


def export(model: Model, method: Method | None, path: str | Path, *, language: str | None = None) -> Path:
    """Write a remedy for other programs, and return its path.

    | `method` | gives |
    |---|---|
    | `Steer` | A GGUF control vector toward `language`, for llama.cpp's `--control-vector` |
    | `ScriptBoost` | A JSON list of `[token, bias]` for `language`, to send as `logit_bias` |
    | `Vanilla()` or `None`, with an adapter as `model` | A folder with the merged model |
    """
    check_loaded(model, "ot.export")
    method = one_method(method or Vanilla())
    path = Path(path).expanduser()
    _check_exportable(method)
    if isinstance(method, Vanilla):
        _write_merged(model, path)
    elif language is None:
        raise InputError(f"An exported {method.family} serves one language. Name it, as in language='de'.")
    elif isinstance(method, Steer):
        _write_control_vector(model, method, languages.tag(language), path)
    elif isinstance(method, ScriptBoost):
        biases = _logit_biases(model, method, languages.variety(language))
        with storage.replacing(path) as partial:
            partial.write_text(json.dumps(biases), "utf-8")
    return path


def _check_exportable(method: Method) -> None:
    if isinstance(method, Wrapper):
        reason = "it reads the answer with a detector, which no file can. Use ot.reply"
    elif len(method.parts) > 1:
        reason = "it is a sum. Export each part that can be, or use ot.applied"
    elif type(method) not in (Vanilla, Steer, ScriptBoost):
        reason = "its term is worked out anew at each step, and a file holds only a fixed one. Use ot.applied"
    elif method.style:
        reason = (
            f"its style {method.style!r} is a way to write the prompt, which no file holds. Export it without the "
            "style, and write your prompts as ot.preview shows them"
        )
    else:
        return
    raise InputError(f"{method.family} cannot be exported: {reason}.")


def _write_control_vector(model: Model, method: Steer, language: str, path: Path) -> None:
    gguf = import_extra("gguf", "gguf")
    if method.layer == 0:
        raise InputError("llama.cpp cannot steer layer 0. Choose a later one.")
    any_row = Row({"id": "", "language": language, "prompt": "."}, "raw", model, Phrases())
    stream = method.streams(any_row).get(MAIN)
    if stream is None:
        raise InputError("Steering toward English, or with strength 0, changes nothing. There is nothing to export.")
    vector = stream.shifts[0].vector(model).float().cpu().numpy()
    with storage.replacing(path) as partial:
        writer = gguf.GGUFWriter(partial, "controlvector")
        writer.add_string("controlvector.model_hint", model.weights.config.model_type)
        writer.add_int32("controlvector.layer_count", model.layers - 1)
        writer.add_tensor(f"direction.{method.layer}", vector)
        try:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()


def _logit_biases(model: Model, method: ScriptBoost, language: str) -> list[tuple[int, float | bool]]:
    """Return the shorter of two lists with the same effect: the script's tokens raised, or all others lowered."""
    vocabulary = set(range(model.weights.config.get_text_config().vocab_size))
    in_script = vocabulary & set(script_tokens(model, language))
    others = vocabulary - in_script
    if method.bonus == math.inf:
        return [(token, False) for token in sorted(others)]
    if len(in_script) < len(others):
        return [(token, float(method.bonus)) for token in sorted(in_script)]
    return [(token, -float(method.bonus)) for token in sorted(others)]


def _write_merged(model: Model, folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another place for the merged model.")
    merged = _separate_copy(model).merge_and_unload()
    card = {
        "format": ADAPTER_FORMAT,
        "complete": True,
        "frame": model.codec.frame,
        "template_options": model.codec.template_options,
    }
    with storage.replacing(folder) as partial:
        merged.save_pretrained(partial)
        model.tokenizer.save_pretrained(partial)
        if merged.config.get_text_config() is not merged.config:
            _copy_processor_files(model, partial)
        storage.write_json(partial / ADAPTER_CARD, card)


def _separate_copy(model: Model) -> Any:
    """Return the peft network on tensors of its own. Merging would overwrite those that it shares with its base."""
    from ontarget.models.adapters import Adapter  # peft takes seconds to import

    weights = model.weights
    is_peft_in_memory = isinstance(weights, Live) and hasattr(weights.network, "merge_and_unload")
    if not is_peft_in_memory and not isinstance(weights, Adapter):
        raise InputError(
            f"{model.name} has no peft adapter to merge. Give one, or a Steer or ScriptBoost as the method."
        )
    if weights.is_quantised:
        raise InputError(
            "Merging into quantised weights would round the adapter away. Load it on the unquantised base."
        )
    if isinstance(weights, Adapter):
        weights.check_unedited("ot.export")
        return Adapter(weights.name, weights.base.fresh()).network
    return copy.deepcopy(weights.network)


def _copy_processor_files(model: Model, folder: Path) -> None:
    """Copy the settings for pictures and sound. Other programs do not load a multimodal model without them."""
    for weights in reversed(model.all_weights):  # the adapter's own files overwrite its base's
        source = weights.config.name_or_path if isinstance(weights, Live) else weights.name
        for name in _PROCESSOR_FILES:
            try:
                path = cached_file(source, name, revision=weights.revision)
            except (OSError, ValueError):  # each model has only some of them
                continue
            shutil.copyfile(str(path), folder / name)
    is_from_hub = any(weights.revision for weights in model.all_weights)
    if is_from_hub and not any((folder / name).exists() for name in _PROCESSOR_FILES):
        raise InputError(
            f"The processor files of {model.name}'s base cannot be downloaded. Go online, or put its "
            "preprocessor_config.json into the adapter's folder."
        )
