"""`ot.load`: a model, its tokenizer and its base, checked before any weights are read."""

import json
import os
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from ontarget.errors import InputError, check_choice, first_line
from ontarget.models.architectures import as_quantization_config, exact_length, saved_quantisation
from ontarget.models.devices import check_dtype, choose_device
from ontarget.models.live import Live, WithoutAdapters, check_network, has_own_base
from ontarget.models.servers import Served
from ontarget.models.tokenising import Codec
from ontarget.models.weights import Loading, Weights, cannot_load

ADAPTER_CARD = "ontarget.json"  # how an adapter was trained here, and on which weights
ADAPTER_FORMAT = 1


@dataclass(eq=False, repr=False)
class Model:
    name: str
    weights: Weights
    codec: Codec
    base: "Model | None" = None
    memo: dict[Any, Any] = field(default_factory=dict)  # what methods work out once per model, such as script masks

    @classmethod
    def live(cls, network: Any, codec: Codec) -> "Model":
        """Wrap a network of our own, such as one in training, with no checks."""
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

    @property
    def all_weights(self) -> list[Weights]:
        """The model's weights, and its base's if it has one."""
        if self.base:
            return [self.weights, self.base.weights]
        return [self.weights]

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        ids = {*self.weights.eos_ids, self.tokenizer.eos_token_id, self.codec.end_of_turn()}
        return frozenset(token for token in ids if token is not None)

    @cached_property
    def _length_limits(self) -> tuple[int | None, int | None]:
        return self.weights.context_length, exact_length(self.weights.config.get_text_config())

    def check_length(self, row_id: Any, tokens: int, more: int = 0) -> None:
        """Refuse a row that the model cannot read, or cannot read exactly in a batch, once `more` tokens are added."""
        longest, longest_exact = self._length_limits
        if longest_exact and tokens + more > longest_exact:
            reason = f"past {longest_exact} the answers of {self.name} would depend on which rows run together"
        elif longest and tokens + more > longest:
            reason = f"{self.name} reads at most {longest}"
        else:
            return
        if more:
            raise InputError(
                f"Row {row_id!r} is too long: it has {tokens} tokens and asks for {more} more, but {reason}. "
                "Shorten it or lower max_new_tokens."
            )
        raise InputError(f"Row {row_id!r} is too long: it has {tokens} tokens, but {reason}. Shorten it.")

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
    transformers'. A network in memory needs its `tokenizer`, and `weights_name` names it in tables.
    """
    check_dtype(dtype)
    if isinstance(name, torch.nn.Module):
        unusable = {
            "revision": revision,
            "quantization_config": quantization_config,
            "device_map": device_map,
            "device": device != "auto",
            "dtype": dtype != "auto",
        }
        for setting, is_given in unusable.items():
            if is_given:
                raise InputError(f"A network in memory is used as it is, so {setting}= cannot apply. Leave it out.")
        model = _from_network(name, tokenizer, base, weights_name, trust_remote_code)
    else:
        if weights_name is not None and not isinstance(base, torch.nn.Module):
            raise InputError(f"weights_name is for a network in memory. The weights of {name} name themselves.")
        source = _resolve(name)
        label = _label(name)
        card = read_card(source)
        if card and not card.get("complete"):
            raise InputError(f"The training run in {label} has not finished. Run it again, and it resumes.")
        frame = frame or card.get("frame")
        template_options = template_options or card.get("template_options")
        quantization_config = as_quantization_config(quantization_config)
        loading = Loading(choose_device(device), dtype, device_map, quantization_config, trust_remote_code)
        if (Path(source) / "adapter_config.json").is_file():
            model = _from_adapter(label, Path(source), tokenizer, base, loading, revision)
        else:
            weights = Weights(source, loading, revision)
            model = Model(label, weights, Codec(tokenizer or _load_tokenizer(weights)))
            model.base = _load_base(base, model, label, loading, weights_name)
    if frame:
        frames = ("alpaca", "chat") if model.tokenizer.chat_template else ("alpaca",)
        check_choice(f"frame for {model.name}:", frame, frames)
    model.codec = Codec(model.tokenizer, frame, template_options)
    if model.base:
        _check_vocabularies(model, model.base)
    return model


def check_loaded(model: Any, purpose: str) -> None:
    """Begin a call that needs weights. The user may have edited them since the last call."""
    if isinstance(model, Served):
        raise InputError(f"{purpose} needs the weights, which an endpoint does not give. Load them with ot.load.")
    if not isinstance(model, Model):
        raise InputError(
            f"{purpose} needs a model from ot.load(...), not a {type(model).__name__}. For a network in memory, "
            "that is ot.load(network, tokenizer=tokenizer)."
        )
    for weights in model.all_weights:
        if weights.is_steered:
            raise InputError("Inside this `with ot.applied(...)` block, the model is steered. Make the call after it.")
        weights.forget_edition()


def read_card(folder: str | Path) -> dict:
    """Return the card of an adapter that was trained here, or {} for any other model."""
    card = _read_json(Path(folder) / ADAPTER_CARD)
    if card.get("format", ADAPTER_FORMAT) > ADAPTER_FORMAT:
        raise InputError(
            f"{folder} has adapter format {card['format']}, newer than {ADAPTER_FORMAT}. Upgrade ontarget."
        )
    return card


def _from_network(network: Any, tokenizer: Any, base: Any, weights_name: str | None, trust_remote_code: bool) -> Model:
    check_network(network)
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a multimodal model's processor holds one
    if not hasattr(tokenizer, "added_tokens_decoder"):
        raise InputError("A network in memory needs its tokenizer: ot.load(network, tokenizer=tokenizer).")
    weights = Live(network, weights_name)
    model = Model(weights.name, weights, Codec(tokenizer))
    if base in (None, "auto") and has_own_base(network):
        base_weights = WithoutAdapters(network, weights_name)
        model.base = Model(base_weights.name, base_weights, model.codec)
    else:
        loading = Loading(weights.device, weights.dtype, trust_remote_code=trust_remote_code)
        model.base = _load_base(base, model, network.config.name_or_path, loading, weights_name)
    return model


def _load_base(base: Any, model: Model, source: str, loading: Loading, weights_name: str | None) -> Model | None:
    """Return the `base=` of a whole model, which came from the hub name or folder `source`."""
    if isinstance(base, torch.nn.Module):
        check_network(base)
        weights = Live(base, weights_name and f"the base of {weights_name}")
        return Model(weights.name, weights, Codec(model.tokenizer))
    if base == "auto":
        if not source.endswith("-Instruct"):
            return None
        base = source.removesuffix("-Instruct")
        if Path(source).is_dir():
            base = Path(base)  # never a hub name
    if not base:
        return None
    return load(base, **vars(loading))


def _from_adapter(label: str, folder: Path, tokenizer: Any, base: Any, loading: Loading, revision: str | None) -> Model:
    from ontarget.models.adapters import Adapter  # peft takes seconds to import

    base_model = _load_adapters_base(label, folder, base, loading, revision)
    adapter = Adapter(str(folder), base_model.weights)
    if not tokenizer and (folder / "tokenizer_config.json").is_file():
        tokenizer = _load_tokenizer(adapter)
    tokenizer = tokenizer or base_model.tokenizer
    _check_added_tokens(adapter, tokenizer, base_model)
    return Model(label, adapter, Codec(tokenizer), base_model)


def _load_adapters_base(label: str, folder: Path, base: Any, loading: Loading, revision: str | None) -> Model:
    """Return the model that an adapter was trained on, at the commit of that time, or the one given in its place."""
    if isinstance(base, torch.nn.Module):
        raise InputError(f"Put the adapter {label} on your network with peft's from_pretrained, and load the result.")
    settings = _read_json(folder / "adapter_config.json")
    card = read_card(folder)
    recorded_name = settings.get("base_model_name_or_path")
    if not base or base == "auto":
        base = recorded_name
    if not base:
        raise InputError(f"The adapter {label} does not name its base. Give it as base=.")

    recorded_revision = None
    if base == recorded_name and not Path(base).is_dir():
        hub_name, _, commit = _unquantised(card.get("weights", "")).partition("@")
        recorded_revision = commit if hub_name == base else settings.get("revision")
    try:
        model = load(base, **vars(loading), revision=revision or recorded_revision)
    except InputError as error:
        if revision or not recorded_revision:
            raise
        raise InputError(
            f"{label} was trained on {base} at revision {recorded_revision}. If that cannot be had, give a folder with "
            f"the same weights as base=. {error}"
        ) from error

    is_verified = "weights" in card and _verify_base(label, card, model.weights)
    if not is_verified and recorded_name and Path(base).name != Path(recorded_name).name:
        warnings.warn(
            f"{label} was trained on {recorded_name}, and is put on base={base} as you asked. Leave base out to use "
            "its own.",
            stacklevel=4,
        )
    return model


def _verify_base(label: str, card: dict, base: Weights) -> bool:
    """Return True for the weights that the card names, and refuse others. False means that there is no telling.

    A hub model cannot be compared with a folder or another hub name, nor a checkpoint with its quantised form.
    """
    trained_on = _unquantised(card["weights"])
    given = _unquantised(base.saved_fingerprint)
    if given == trained_on:
        return True
    if base.name != card["base"]:
        are_folders = trained_on.startswith("sha256:") and given.startswith("sha256:")
        was_quantised = card.get("quantised") or "quantization_config" in _read_json(Path(card["base"], "config.json"))
        if not are_folders or was_quantised or saved_quantisation(base.config):
            return False
    fix = "Leave revision out" if base.revision else "Give a copy of the folder that it was trained on as base="
    raise InputError(
        f"{label} was trained on other weights than those now in {base.name}. {fix}, or train again. To use other "
        "weights on purpose, put the adapter on them with peft's from_pretrained, and give that network to ot.load."
    )


def _unquantised(fingerprint: str) -> str:
    return fingerprint.partition("+quantised:")[0]


def _read_json(path: Path) -> dict:
    """Return a file's settings, or {} if there is no such file."""
    if not path.is_file():
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {first_line(error)}. Restore it, or train again.") from error


def _resolve(name: str | Path) -> str:
    """Return a folder's absolute path, or a hub name as it is."""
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


def _label(name: str | Path) -> str:
    """Return a model's name for tables and run folders. It is the same for `m`, `./m` and `m/`."""
    path = Path(name)
    if path.is_dir() and not path.is_absolute():
        return Path(os.path.relpath(path)).as_posix()
    if path.expanduser().is_dir():
        return str(path)
    return str(name)


def _load_tokenizer(weights: Weights) -> Any:
    try:
        # With mistral-common installed, Mistral's models would get a tokenizer that has no chat template.
        tokenizer = AutoTokenizer.from_pretrained(weights.name, **weights.hub_options, mistral_format=False)
        if not tokenizer("a", add_special_tokens=False).input_ids:
            raise OSError("it has no tokenizer files")
    except (OSError, ValueError, TypeError) as error:
        raise cannot_load(weights.name, error) from error
    return tokenizer


def _check_added_tokens(adapter: Weights, tokenizer: Any, base: Model) -> None:
    """Refuse an adapter that adds a token without its embedding. Padding needs none, since it is never read."""
    first_missing_id = max(adapter.config.get_text_config().vocab_size, len(base.tokenizer))
    for token_id, token in tokenizer.added_tokens_decoder.items():
        only_pads = token_id == tokenizer.pad_token_id and token_id != tokenizer.eos_token_id
        if token_id >= first_missing_id and not only_pads:
            raise InputError(
                f"The adapter {adapter.name} adds the token {token.content!r}, but holds no embedding for it. "
                "Save it with save_embedding_layers=True, or merge it into a whole model."
            )


def _check_vocabularies(model: Model, base: Model) -> None:
    """Refuse a base whose ordinary tokens have other ids. A chat model may add or rename special ones."""
    added_ids = {*model.tokenizer.added_tokens_decoder, *base.tokenizer.added_tokens_decoder}

    def ordinary_tokens(tokenizer: Any) -> dict[str, int]:
        return {token: token_id for token, token_id in tokenizer.get_vocab().items() if token_id not in added_ids}

    if ordinary_tokens(model.tokenizer) != ordinary_tokens(base.tokenizer):
        raise InputError(
            f"The base {base.name} has another vocabulary than {model.name}. Give the base it was tuned from."
        )
