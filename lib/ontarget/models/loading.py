"""`ot.load`: a model, its tokenizer and its base, checked before any weights are read."""

import json
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from ontarget.errors import InputError, check_choice, first_line
from ontarget.models.architectures import quantisation
from ontarget.models.devices import check_dtype, choose_device
from ontarget.models.live import Live, WithoutAdapters, check_network, has_own_base
from ontarget.models.servers import Served
from ontarget.models.tokenising import Codec
from ontarget.models.weights import Loading, Weights, cannot_load

ADAPTER_CARD, ADAPTER_FORMAT = "ontarget.json", 1


@dataclass(eq=False, repr=False)
class Model:
    name: str
    weights: Weights
    codec: Codec
    base: "Model | None" = None
    memo: dict[Any, Any] = field(default_factory=dict)  # what methods work out once per model, such as script masks

    @classmethod
    def live(cls, network: Any, codec: Codec) -> "Model":
        return cls(network.config.name_or_path, Live(network), codec)

    @property
    def network(self) -> Any:
        """The torch module. The first use loads it."""
        return self.weights.network

    @property
    def tokenizer(self) -> Any:
        return self.codec.tokenizer

    @property
    def layers(self) -> int:
        return self.weights.config.get_text_config().num_hidden_layers

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        ids = {*self.weights.eos_ids, self.tokenizer.eos_token_id, self.codec.end_of_turn()}
        return frozenset(token for token in ids if token is not None)

    def check_length(self, row_id: Any, tokens: int, more: int = 0) -> None:
        limit = self.weights.context_length
        if limit and tokens + more > limit:
            asked = f" and asks for {more} more" if more else ""
            raise InputError(
                f"Row {row_id!r} is too long: it has {tokens} tokens{asked}, but {self.name} reads at most {limit}. "
                f"Shorten it{' or lower max_new_tokens' if more else ''}."
            )

    def __getstate__(self) -> dict:
        return vars(self) | {"memo": {}}  # its tensors belong to this process's device

    def __repr__(self) -> str:
        base = f", base={self.base.name!r}" if self.base else ""
        return f"Model({self.name!r}{base}, device={self.weights.device!r}, dtype={self.weights.dtype})"


def load(
    name: str | Path | torch.nn.Module,
    *,
    base: str | Path | torch.nn.Module | None = None,
    device: str = "auto",
    dtype: str | torch.dtype = "auto",
    device_map: Any = None,
    frame: str | None = None,
    template_options: dict | None = None,
    revision: str | None = None,
    quantization_config: Any = None,
    trust_remote_code: bool = False,
    tokenizer: Any = None,
    weights_name: str | None = None,
) -> Model:
    """Find a hub model, a model folder or a LoRA folder, whose weights are read when first needed; or take a network.

    `base` is the untuned model that PED consults: an adapter has its own, and "auto" also finds `X` for `X-Instruct`.
    `device_map` spreads a large model over several devices. `frame="alpaca"` sets a chat template aside.
    `template_options` go to the chat template. `revision`, `quantization_config` and `trust_remote_code` are
    transformers'. A network in memory needs its `tokenizer`, and for a run folder a `weights_name`.
    """
    check_dtype(dtype)
    is_live = isinstance(name, torch.nn.Module)
    place = str(getattr(name, "device", "cpu")) if is_live and device == "auto" else choose_device(device)
    loading = Loading(place, dtype, device_map, quantisation(quantization_config), trust_remote_code)
    if weights_name is not None and not (is_live or isinstance(base, torch.nn.Module)):
        raise InputError(f"weights_name is for a network in memory. The weights of {name} name themselves.")
    if isinstance(name, torch.nn.Module):
        asked = {"revision": revision, "quantization_config": quantization_config, "device_map": device_map}
        asked |= {"device": device != "auto", "dtype": dtype != "auto"}
        if given := [setting for setting, value in asked.items() if value]:
            raise InputError(f"A network in memory is used as it is, so {given[0]}= cannot apply. Leave it out.")
        model, card = _in_memory(name, tokenizer, base, loading, weights_name), {}
    else:
        model, card = _found(name, tokenizer, base, loading, revision, weights_name), read_card(_resolve(name))
    if frame:
        frames = ("alpaca", "chat") if model.tokenizer.chat_template else ("alpaca",)
        check_choice(f"frame for {model.name}:", frame, frames)
    model.codec = Codec(model.tokenizer, frame or card.get("frame"), template_options or card.get("template_options"))
    if model.base:
        _check_vocabularies(model, model.base)
    return model


def check_loaded(model: Any, purpose: str) -> None:
    if isinstance(model, Served):
        raise InputError(f"{purpose} needs the weights, which an endpoint does not give. Load them with ot.load.")
    if not isinstance(model, Model):
        raise InputError(
            f"{purpose} needs a model from ot.load(...), not a {type(model).__name__}. For a network in memory, "
            "that is ot.load(network, tokenizer=tokenizer)."
        )
    if any(reader.weights.is_steered for reader in (model, model.base) if reader):
        raise InputError("Inside this `with ot.applied(...)` block, the model is steered. Make the call after it.")
    for reader in filter(None, (model, model.base)):
        reader.weights.forget_edition()


def _in_memory(network: Any, tokenizer: Any, base: Any, loading: Loading, weights_name: str | None) -> Model:
    check_network(network)
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a multimodal model's processor holds one
    if not hasattr(tokenizer, "added_tokens_decoder"):
        raise InputError("A network in memory needs its tokenizer: ot.load(network, tokenizer=tokenizer).")
    weights, codec = Live(network, weights_name), Codec(tokenizer)
    if base in (None, "auto") and has_own_base(network):
        bare = WithoutAdapters(network, weights_name)
        return Model(weights.name, weights, codec, Model(bare.name, bare, codec))
    base = _untuned(network.config.name_or_path) if base == "auto" else base
    return Model(
        weights.name, weights, codec, _base(base, tokenizer, replace(loading, dtype=weights.dtype), weights_name)
    )


def _found(
    name: str | Path, tokenizer: Any, base: Any, loading: Loading, revision: str | None, weights_name: str | None
) -> Model:
    label, place = str(name), _resolve(name)
    card = read_card(place)
    if card and not card.get("complete"):
        raise InputError(f"The training run in {label} has not finished. Run it again, and it resumes.")
    if not (Path(place) / "adapter_config.json").is_file():
        weights = Weights(place, loading, revision)
        tokenizer = tokenizer or _tokenizer(weights)
        parent = _base(_untuned(label) if base == "auto" else base, tokenizer, loading, weights_name)
        return Model(label, weights, Codec(tokenizer), parent)
    from ontarget.models.adapters import Adapter  # peft takes seconds to import

    parent = _base(_adapters_base(label, place, base), tokenizer, loading, None, revision)
    assert parent
    adapter = Adapter(place, parent.weights)
    has_tokenizer = (Path(place) / "tokenizer_config.json").is_file()
    tokenizer = tokenizer or (_tokenizer(adapter) if has_tokenizer else parent.tokenizer)
    _check_added_tokens(adapter, tokenizer, parent)
    return Model(label, adapter, Codec(tokenizer), parent)


def _untuned(name: str) -> str | None:
    return name.removesuffix("-Instruct") if name.endswith("-Instruct") else None


def _adapters_base(label: str, place: str, base: Any) -> Any:
    if isinstance(base, torch.nn.Module):
        raise InputError(f"Put the adapter {label} on your network with peft's from_pretrained, and load the result.")
    base = None if base == "auto" else base
    own = _read_json(Path(place) / "adapter_config.json").get("base_model_name_or_path")
    if base and own and Path(base).name != Path(own).name:
        warnings.warn(
            f"{label} was trained on {own}, but is put on base={base}. Leave base out to use its own.", stacklevel=4
        )
    if not base and not own:
        raise InputError(f"The adapter {label} does not name its base. Give it as base=.")
    return base or own


def _base(
    base: Any, tokenizer: Any, loading: Loading, weights_name: str | None, revision: str | None = None
) -> Model | None:
    """A base in memory shares the model's tokenizer."""
    if isinstance(base, torch.nn.Module):
        check_network(base)
        weights = Live(base, weights_name and f"the base of {weights_name}")
        return Model(weights.name, weights, Codec(tokenizer))
    return load(base, **vars(loading), revision=revision) if base else None


def read_card(folder: str | Path) -> dict:
    """What an adapter trained here remembers; empty for any other model."""
    path = Path(folder) / ADAPTER_CARD
    card = _read_json(path) if path.is_file() else {}
    if card.get("format", ADAPTER_FORMAT) > ADAPTER_FORMAT:
        raise InputError(
            f"{folder} has adapter format {card['format']}, newer than {ADAPTER_FORMAT}. Upgrade ontarget."
        )
    return card


def _read_json(path: Path) -> dict:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {first_line(error)}. Restore it, or train again.") from error


def _resolve(name: str | Path) -> str:
    if not isinstance(name, str | Path) or not str(name).strip():
        raise InputError(f"A model is a hub name or a folder, not {name!r}.")
    if str(name).lower().startswith(("http://", "https://")):
        raise InputError(
            "That is an address, and ot.load needs weights. For a server, use ot.endpoint(url, model=...), or the "
            "parameter endpoint of compare_methods."
        )
    path = Path(name).expanduser()
    if path.is_dir():
        return str(path.resolve())
    if isinstance(name, Path) or name.startswith((".", "~")) or path.is_absolute() or name.count("/") > 1:
        raise InputError(f"The model folder {name} was not found. Check the path, or give a hub name.")
    return name


def _tokenizer(weights: Weights) -> Any:
    try:
        # With mistral-common installed, Mistral's models would get a tokenizer that has no chat template.
        tokenizer = AutoTokenizer.from_pretrained(weights.name, **weights.hub_options, mistral_format=False)
        if not tokenizer("a", add_special_tokens=False).input_ids:
            raise OSError("it has no tokenizer files")
    except (OSError, ValueError, TypeError) as error:
        raise cannot_load(weights.name, error) from error
    return tokenizer


def _check_added_tokens(adapter: Weights, tokenizer: Any, base: Model) -> None:
    """Every token that an adapter adds needs an embedding, except for padding, which is never read."""
    known = max(adapter.config.get_text_config().vocab_size, len(base.tokenizer))
    for number, token in tokenizer.added_tokens_decoder.items():
        if number >= known and (number != tokenizer.pad_token_id or number == tokenizer.eos_token_id):
            raise InputError(
                f"The adapter {adapter.name} adds the token {token.content!r}, but holds no embedding for it. "
                "Save it with save_embedding_layers=True, or merge it into a whole model."
            )


def _check_vocabularies(model: Model, base: Model) -> None:
    """Ordinary tokens must have the same ids. Chat models may add or rename special ones."""
    added = {*model.tokenizer.added_tokens_decoder, *base.tokenizer.added_tokens_decoder}
    ours, theirs = ({t: i for t, i in m.tokenizer.get_vocab().items() if i not in added} for m in (model, base))
    if ours != theirs:
        raise InputError(
            f"The base {base.name} has another vocabulary than {model.name}. Give the base it was tuned from."
        )
