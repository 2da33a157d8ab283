"""A peft folder on a base. It is tried on the base's skeleton at once, so that one which does not fit is never run."""

import copy
import re
import warnings
from collections import defaultdict
from collections.abc import Container, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftConfig, PeftModel
from peft.tuners.tuners_utils import check_target_module_exists
from peft.utils.other import get_pattern_key
from transformers.modeling_utils import load_state_dict

from ontarget.errors import InputError, first_line
from ontarget.models.architectures import in_tower, skeleton
from ontarget.models.snapshots import Snapshot, take_snapshot
from ontarget.models.weights import Weights


class Adapter(Weights):
    """Its network and the base's are two module trees over one copy of the base's tensors."""

    def __init__(self, folder: str, base: Weights) -> None:
        if isinstance(base, Adapter):
            raise InputError(f"The base of {folder}, {base.name}, is an adapter too. Merge it into a whole model.")
        self.name = folder
        self.base = base
        self.loading = base.loading
        self.device = base.device
        self.dtype = base.dtype
        self.config = base.config
        self.eos_ids = base.eos_ids
        self.is_quantised = base.is_quantised
        self._base_edition = ""
        self._files = self._list_files()
        self._settings = self._read_settings()

        network = skeleton(base.config)
        shapes = self._read_shapes()
        renames = _find_renames(shapes, network)
        self._key_mapping = {rf"^{re.escape(old)}\.": f"{new}." for old, new in renames.items()}
        if renames:
            self._settings = _renamed_settings(self._settings, network, renames)
        # Under the base's names, since an adapter may overwrite biases, embeddings and whole modules.
        self._shapes = {_without_peft(_renamed(key, renames)): shape for key, shape in shapes.items()}
        self._resize_for_added_tokens(network)
        self._is_checked = self._check_fit(network)
        if all(map(in_tower, self._shapes)):
            raise InputError(f"The adapter {folder} changes only a vision or audio tower, and no text. Use its base.")

    def _read_settings(self) -> Any:
        try:
            settings: Any = PeftConfig.from_pretrained(self.name)
        except (KeyError, TypeError, ValueError) as error:
            path = Path(self.name) / "adapter_config.json"
            raise InputError(f"peft cannot read {path}: {first_line(error)}. Restore it, or upgrade peft.") from error
        check_kind(self.name, settings)
        settings.task_type = "CAUSAL_LM"
        return settings

    def _read_shapes(self) -> dict[str, torch.Size]:
        files = [path for path in self._files if path.stem == "adapter_model"]
        if not files:
            raise InputError(f"The adapter folder {self.name} holds no adapter_model.safetensors. Finish its training.")
        path = files[-1]  # .safetensors rather than .bin, as peft chooses
        try:
            tensors = load_state_dict(str(path), map_location="meta")
        except Exception as error:  # the two formats' errors share no base class
            raise InputError(f"{path} is damaged: {first_line(error)}. Restore it, or train again.") from error
        for key in tensors:
            if not key.startswith("base_model.") and not _is_unused(key):
                raise self._misfit(f"peft's keys begin with 'base_model.', unlike {key}")
        return {key.removeprefix("base_model.model."): tensor.shape for key, tensor in tensors.items()}

    def _resize_for_added_tokens(self, network: Any) -> None:
        """Give the skeleton and `config` the size of the adapter's own embeddings, if it has any."""
        embeddings = network.get_input_embeddings().weight
        old_parameters = dict(network.named_parameters(remove_duplicate=False))
        old_shapes = {name: parameter.shape for name, parameter in old_parameters.items()}
        embeddings_name = next(name for name, parameter in old_parameters.items() if parameter is embeddings)
        old_size = len(embeddings)
        new_size = self._shapes.get(embeddings_name, embeddings.shape)[0]
        if new_size == old_size:
            return
        network.resize_token_embeddings(new_size, mean_resizing=False)
        self.config = copy.deepcopy(self.config)
        self.config.get_text_config().vocab_size = new_size
        for name, parameter in network.named_parameters(remove_duplicate=False):
            if parameter.shape != old_shapes[name] and name not in self._shapes:
                raise InputError(
                    f"The adapter {self.name} has {new_size} tokens, not its base's {old_size}, but holds no {name}. "
                    "Save it with save_embedding_layers=True, or merge it into a whole model."
                )

    def _check_fit(self, network: Any) -> bool:
        """Refuse an adapter whose tensors do not match the skeleton. Return False if only real weights can tell."""
        # peft saves a resized embedding once more under its wrapper's name, and a tied head's trained tokens too.
        # It reads neither copy.
        spare_copies = {*network.state_dict(), "lm_head.trainable_tokens_delta"}
        settings = copy.deepcopy(self._settings)
        if isinstance(settings, LoraConfig):
            settings.init_lora_weights = False  # PiSSA and its like start from the weights
        try:
            with warnings.catch_warnings(action="ignore"):  # torch warns that a skeleton keeps nothing
                with torch.device("meta"):
                    tuned = PeftModel(network, settings)
                result = tuned.load_adapter(self.name, "default", torch_device="cpu", key_mapping=self._key_mapping)
        except NotImplementedError:  # a pruned AdaLoRA
            return False
        except (KeyError, RuntimeError, ValueError) as error:
            first_lines = " ".join(str(error).splitlines()[:2])
            raise self._misfit(" ".join(first_lines.split())[:400]) from error

        extra = [key for key in result.unexpected_keys if not (_is_unused(key) or _without_peft(key) in spare_copies)]
        if extra:
            raise self._misfit(f"{len(extra)} of its tensors have no place there, such as {extra[0]}")
        missing = [key for key in result.missing_keys if not in_tower(key)]
        if missing:
            raise self._misfit(
                f"it lacks {len(missing)} of the tensors that its settings ask for, such as {missing[0]}"
            )
        return True

    def _misfit(self, reason: str) -> InputError:
        return InputError(
            f"The adapter {self.name} does not fit {self.base.name}: {reason.rstrip('.')}. Give the model it was "
            "trained on as base=, or merge it into that model with peft's merge_and_unload."
        )

    def _load(self) -> Any:
        overwritten = set(self._shapes)
        if str(getattr(self._settings, "init_lora_weights", "")).lower() == "olora":  # it changes the weights in place
            overwritten |= {name.replace(".lora_A.", ".") for name in self._shapes}
        network = copy_modules(self.base.network, overwritten)
        vocab_size = self.config.get_text_config().vocab_size
        if vocab_size != self.base.config.get_text_config().vocab_size:
            network.resize_token_embeddings(vocab_size, mean_resizing=False)
        try:
            return PeftModel.from_pretrained(
                network,
                self.name,
                config=copy.deepcopy(self._settings),
                key_mapping=self._key_mapping,
                torch_device="cpu",
                strict_adapter_check="ignore" if self._is_checked else "error",  # peft would refuse a tower's keys
            )
        except ValueError as error:
            raise InputError(f"peft cannot load the adapter {self.name}: {first_line(error)}") from error

    def _first_snapshot(self, network: Any) -> Snapshot:
        # The network began as a copy of the base's, with any edits and hooks that the base had by then.
        self._base_edition = self.base._find_edition()
        return Snapshot(take_snapshot(network).digest, self.base._as_loaded.unhashable)

    def _find_edition(self) -> str:
        if "network" not in vars(self):
            return self.base._find_edition()
        return self._compare(self.network) or self._base_edition

    @cached_property
    def saved_fingerprint(self) -> str:
        fingerprint = f"{self.base.saved_fingerprint}+{self._hash_files()}"
        if self._key_mapping:  # answers that were stored with unmapped keys are the bare base's
            fingerprint += "+mapped"
        return fingerprint


def check_kind(name: str, settings: Any) -> None:
    """Refuse the kinds of adapter that act on some positions only."""
    if settings.is_prompt_learning:
        kind = settings.peft_type.value
    elif getattr(settings, "alora_invocation_tokens", None):
        kind = "activated LoRA"
    else:
        return
    raise InputError(
        f"The adapter {name} is of the unsupported kind {kind}, which depends on a token's place in the prompt. "
        "Use one that changes the weights, such as LoRA."
    )


def copy_modules(network: Any, overwritten: Container[str] = ()) -> Any:
    """Return a copy of a network that shares its tensors, except those whose names are in `overwritten`."""
    copied = {id(p) for name, p in network.named_parameters(remove_duplicate=False) if name in overwritten}
    shared: dict[int, Any] = {}  # `deepcopy` takes these in place of copies
    for module in network.modules():
        parameters = list(module.parameters(recurse=False))
        if all(type(p) is torch.nn.Parameter and p.is_floating_point() for p in parameters):
            for parameter in parameters:
                if id(parameter) not in copied:
                    shared[id(parameter)] = torch.nn.Parameter(parameter.data, requires_grad=False)
        elif copied.isdisjoint(map(id, parameters)):
            shared[id(module)] = module  # a quantised layer repacks its weights and scales as it runs
    return copy.deepcopy(network, shared)


def _is_unused(key: str) -> bool:
    """Return whether a tensor has no effect on the next token: a tower's, TRL's value head, or saved constants."""
    parts = key.split(".")
    return in_tower(key) or "v_head" in parts or "inv_freq" in parts


def _without_peft(key: str) -> str:
    """Return a tensor's name without what peft adds to it."""
    return re.sub(r"^base_model\.model\.|\.(base_layer|modules_to_save|original_module|token_adapter)(?=\.)", "", key)


# An adapter may have been trained on another class of the same model. Classes differ in how they wrap it:
# `model.layers`, `model.language_model.layers` and `language_model.model.layers` are the same layers.
# So a name is read as a wrapping, a part (`layers`) and the rest.
_NAME = re.compile(r"((?:(?:base_model|model|language_model|transformer|gpt_neox|module|_orig_mod)\.)*)([^.]*)")


def _wrapping_and_part(name: str) -> tuple[str, str]:
    return _NAME.findall(name)[0]


def _wrappings_by_part(names: Iterable[str]) -> dict[str, set[str]]:
    wrappings = defaultdict(set)
    for name in names:
        wrapping, part = _wrapping_and_part(name)
        wrappings[part].add(wrapping)
    return wrappings


def _find_renames(keys: Iterable[str], network: Any) -> dict[str, str]:
    """Return the network's name for each part that the keys wrap otherwise. An ambiguous part is left out."""
    network_wrappings = _wrappings_by_part(network.state_dict())
    renames = {}
    for part, old_wrappings in _wrappings_by_part(keys).items():
        new_wrappings = network_wrappings[part]
        if len(old_wrappings) == len(new_wrappings) == 1 and old_wrappings != new_wrappings:
            renames[old_wrappings.pop() + part] = new_wrappings.pop() + part
    return renames


def _renamed(name: str, renames: dict[str, str]) -> str:
    start = "".join(_wrapping_and_part(name))
    return renames.get(start, start) + name.removeprefix(start)


def _renamed_settings(settings: Any, network: Any, renames: dict[str, str]) -> Any:
    """Return peft settings that pick the same modules under their new names, with the same ranks and scales."""
    undo = {new: old for old, new in renames.items()}
    old_module_names = {name: _renamed(name, undo) for name, _ in network.named_modules() if not in_tower(name)}
    old_parameter_names = {name: _renamed(name, undo) for name, _ in network.named_parameters()}

    renamed = copy.deepcopy(settings)
    renamed.target_modules = {new for new, old in old_module_names.items() if check_target_module_exists(settings, old)}
    renamed.exclude_modules = None
    renamed.layers_to_transform = None
    renamed.layers_pattern = None
    for field in ("rank_pattern", "alpha_pattern"):
        patterns = getattr(settings, field, None)
        if patterns:
            setattr(renamed, field, _values_by_name(patterns, old_module_names | old_parameter_names))
    for field in ("modules_to_save", "target_parameters"):  # peft matches these by their ends
        names = getattr(settings, field, None)
        if names:
            ends = [name.removeprefix(_wrapping_and_part(name)[0]) for name in names if not in_tower(name)]
            setattr(renamed, field, ends)
    return renamed


def _values_by_name(patterns: dict[str, Any], old_names: dict[str, str]) -> dict[str, Any]:
    """Return, under each new name, the value of the pattern that its old name matches."""
    values = {}
    for new_name, old_name in old_names.items():
        pattern = get_pattern_key(patterns, old_name)
        if pattern in patterns:
            values[new_name] = patterns[pattern]
    return values
