"""`ot.export`: a remedy as a file that other programs load."""

import copy
import json
import math
import warnings
from pathlib import Path
from typing import Any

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


def export(model: Model, method: Method | None, path: str | Path, *, language: str | None = None) -> Path:
    """Write a remedy for other programs, and return its path.

    | `method` | gives |
    |---|---|
    | `Steer` | A GGUF control vector toward `language`, for llama.cpp's `--control-vector` |
    | `ScriptBoost` | A JSON list of `[token, bias]` for `language`, to send as `logit_bias` |
    | `Vanilla()` or `None`, with an adapter as `model` | A folder with the merged model |
    """
    check_loaded(model, "ot.export")
    method, path = one_method(method or Vanilla()), Path(path).expanduser()
    if type(method) is Vanilla:
        _merge(model, path)
    elif type(method) not in (Steer, ScriptBoost):
        raise InputError(f"{method.family} cannot be exported: {_why_not(method)}.")
    elif language is None:
        raise InputError(f"An exported {method.family} serves one language. Name it, as in language='de'.")
    elif isinstance(method, Steer):
        _control_vector(model, method, languages.tag(language), path)
    elif isinstance(method, ScriptBoost):
        with storage.replacing(path) as partial:
            partial.write_text(json.dumps(_biases(model, method, languages.variety(language))), "utf-8")
    if method.style:
        warnings.warn(
            f"The style {method.style!r} is not part of the export. ot.preview shows its prompt.", stacklevel=2
        )
    return path


def _why_not(method: Method) -> str:
    if isinstance(method, Wrapper):
        return "it reads the answer with a detector, which no file can. Use ot.reply"
    if len(method.parts) > 1:
        return "it is a sum. Export each part that can be, or use ot.applied"
    return "its term is worked out anew at each step, and a file holds only a fixed one. Use ot.applied"


def _control_vector(model: Model, method: Steer, language: str, path: Path) -> None:
    gguf = import_extra("gguf", "gguf")
    if method.layer == 0:
        raise InputError("llama.cpp cannot steer layer 0. Choose a later one.")
    main = method.streams(Row({"id": "", "language": language, "prompt": "."}, "raw", model, Phrases())).get(MAIN)
    if main is None:
        raise InputError("Steering toward English, or with strength 0, changes nothing. There is nothing to export.")
    vector = main.shifts[0].vector(model).float().cpu().numpy()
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


def _biases(model: Model, method: ScriptBoost, language: str) -> list[tuple[int, float | bool]]:
    """Raising the script's tokens or lowering the others comes to the same, so this is the shorter list."""
    every = set(range(model.weights.config.get_text_config().vocab_size))
    ours = every & set(script_tokens(model, language))
    if method.bonus == math.inf:
        return [(token, False) for token in sorted(every - ours)]
    if len(ours) < len(every - ours):
        return [(token, float(method.bonus)) for token in sorted(ours)]
    return [(token, -float(method.bonus)) for token in sorted(every - ours)]


def _merge(model: Model, folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Choose another place for the merged model.")
    merged = _own_copy(model).merge_and_unload()
    card = {"frame": model.codec.frame, "template_options": model.codec.template_options}
    with storage.replacing(folder) as partial:
        merged.save_pretrained(partial)
        model.tokenizer.save_pretrained(partial)
        storage.write_json(partial / ADAPTER_CARD, {"format": ADAPTER_FORMAT, "complete": True} | card)


def _own_copy(model: Model) -> Any:
    """Merging overwrites the weights, which an adapter shares with its base."""
    from ontarget.models.adapters import Adapter  # peft takes seconds to import

    weights = model.weights
    is_live = isinstance(weights, Live) and hasattr(weights.network, "merge_and_unload")
    if not is_live and not isinstance(weights, Adapter):
        raise InputError(
            f"{model.name} has no peft adapter to merge. Give one, or a Steer or ScriptBoost as the method."
        )
    asked = isinstance(weights, Adapter) and weights.base.loading.quantization_config
    if asked or getattr(weights.config, "quantization_config", None):
        raise InputError(
            "Merging into quantised weights would round the adapter away. Load it on the unquantised base."
        )
    if isinstance(weights, Adapter):
        weights.check_unedited("ot.export")
        return Adapter(weights.name, weights.base.fresh()).network
    return copy.deepcopy(weights.network)
