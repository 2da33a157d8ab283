"""A peft folder on a base: fitted to the base's skeleton at once, so that one which does not fit is never run."""

import copy
import re
import warnings
from collections.abc import Container
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftConfig, PeftModel
from transformers.modeling_utils import load_state_dict

from ontarget.errors import InputError, first_line
from ontarget.models import adapter_keys
from ontarget.models.architectures import in_tower, skeleton
from ontarget.models.snapshots import Snapshot, take_snapshot
from ontarget.models.weights import Weights


class Adapter(Weights):
    """The two networks are separate module trees over one copy of the base's tensors."""

    def __init__(self, folder: str, base: Weights) -> None:
        if isinstance(base, Adapter):
            raise InputError(f"The base of {folder}, {base.name}, is an adapter too. Merge it into a whole model.")
        self.name, self.base, self.revision = folder, base, None
        self.device, self.dtype, self.is_quantised = base.device, base.dtype, base.is_quantised
        self._base_edition = ""
        self.config, self.eos_ids = base.config, base.eos_ids
        self._files = self._list_files()
        self._settings = self._read_settings()
        network, shapes = skeleton(base.config), self._read_shapes()
        places = adapter_keys.moves(shapes, network)
        self._key_mapping = {rf"^{re.escape(old)}\.": f"{new}." for old, new in places.items()}
        if places:
            self._settings = adapter_keys.moved_settings(self._settings, network, places)
        # By the base's own names: the biases, embeddings and whole modules that the adapter overwrites.
        self._saved = {_own_name(adapter_keys.moved(key, places)): shape for key, shape in shapes.items()}
        self._resize_for_added_tokens(network)
        self._strictness = "ignore"  # once all but the towers' keys are known to match
        self._check_fit(network)
        if all(map(in_tower, self._saved)):
            raise InputError(f"The adapter {folder} changes only a vision or audio tower, and no text. Use its base.")

    def _read_shapes(self) -> dict[str, torch.Size]:
        files = [path for path in self._files if path.stem == "adapter_model"]
        if not files:
            raise InputError(f"The adapter folder {self.name} holds no adapter_model.safetensors. Finish its training.")
        try:
            tensors = load_state_dict(str(files[-1]), map_location="meta")  # peft too prefers .safetensors to .bin
        except Exception as error:  # the two formats' errors share no base class
            raise InputError(f"{files[-1]} is damaged: {first_line(error)}. Restore it, or train again.") from error
        if foreign := [key for key in tensors if not key.startswith("base_model.") and not _is_idle(key)]:
            raise self._misfit(f"peft's keys begin with 'base_model.', unlike {foreign[0]}")
        return {key.removeprefix("base_model.model."): tensor.shape for key, tensor in tensors.items()}

    def _read_settings(self) -> Any:
        try:
            settings: Any = PeftConfig.from_pretrained(self.name)
        except (KeyError, TypeError, ValueError) as error:
            path = Path(self.name) / "adapter_config.json"
            raise InputError(f"peft cannot read {path}: {first_line(error)}. Restore it, or upgrade peft.") from error
        check_kind(self.name, settings)
        settings.task_type = "CAUSAL_LM"
        return settings

    def _resize_for_added_tokens(self, network: Any) -> None:
        """Take the width of the saved embeddings, if there are any, for the skeleton and for `config`."""
        before = {name: p.shape for name, p in network.named_parameters(remove_duplicate=False)}
        embeddings = network.get_input_embeddings().weight
        name = next(name for name, p in network.named_parameters(remove_duplicate=False) if p is embeddings)
        rows = self._saved.get(name, embeddings.shape)[0]
        if rows == len(embeddings):
            return
        network.resize_token_embeddings(rows, mean_resizing=False)
        self.config = copy.deepcopy(self.config)
        self.config.get_text_config().vocab_size = rows
        for name, parameter in network.named_parameters(remove_duplicate=False):
            if parameter.shape != before[name] and name not in self._saved:
                raise InputError(
                    f"The adapter {self.name} has {rows} tokens, not its base's {before[name][0]}, but holds no "
                    f"{name}. Save it with save_embedding_layers=True, or merge it into a whole model."
                )

    def _check_fit(self, network: Any) -> None:
        names, settings = {*network.state_dict(), "lm_head.trainable_tokens_delta"}, copy.deepcopy(self._settings)
        if isinstance(settings, LoraConfig):
            settings.init_lora_weights = False  # PiSSA and its like start from the weights
        try:
            with warnings.catch_warnings(action="ignore"):  # torch's, that a skeleton keeps nothing
                with torch.device("meta"):
                    tuned = PeftModel(network, settings)
                result = tuned.load_adapter(self.name, "default", torch_device="cpu", key_mapping=self._key_mapping)
        except NotImplementedError:  # a pruned AdaLoRA needs real tensors, so peft checks it when it loads
            self._strictness = "error"
            return
        except (KeyError, RuntimeError, ValueError) as error:
            raise self._misfit(" ".join(" ".join(str(error).splitlines()[:2]).split())[:400]) from error
        # peft saves a resized embedding once more under the name of its wrapper, and a tied head's trained tokens
        # too. It reads neither copy.
        if strays := [key for key in result.unexpected_keys if not _is_idle(key) and _own_name(key) not in names]:
            raise self._misfit(f"{len(strays)} of its tensors have no place there, such as {strays[0]}")
        if gaps := [key for key in result.missing_keys if not in_tower(key)]:
            raise self._misfit(f"it lacks {len(gaps)} of the tensors that its settings ask for, such as {gaps[0]}")

    def _misfit(self, reason: str) -> InputError:
        return InputError(
            f"The adapter {self.name} does not fit {self.base.name}: {reason.rstrip('.')}. Give the model it was "
            "trained on as base=, or merge it into that model with peft's merge_and_unload."
        )

    def _load(self) -> Any:
        overwritten = set(self._saved)
        if str(getattr(self._settings, "init_lora_weights", "")).lower() == "olora":  # it changes the weights in place
            overwritten |= {name.replace(".lora_A.", ".") for name in self._saved}
        network = copy.deepcopy(self.base.network, shared_tensors(self.base.network, overwritten))
        if (rows := self.config.get_text_config().vocab_size) != self.base.config.get_text_config().vocab_size:
            network.resize_token_embeddings(rows, mean_resizing=False)
        try:
            return PeftModel.from_pretrained(
                network,
                self.name,
                config=copy.deepcopy(self._settings),
                key_mapping=self._key_mapping,
                torch_device="cpu",
                strict_adapter_check=self._strictness,
            )
        except ValueError as error:
            raise InputError(f"peft cannot load the adapter {self.name}: {first_line(error)}") from error

    def _first_snapshot(self, network: Any) -> Snapshot:
        """The network began as a copy of the base's, with any edits and hooks that the base had by then."""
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
    if settings.is_prompt_learning or getattr(settings, "alora_invocation_tokens", None):
        kind = settings.peft_type.value if settings.is_prompt_learning else "activated LoRA"
        raise InputError(
            f"The adapter {name} is of the unsupported kind {kind}, which depends on a token's place in the prompt. "
            "Use one that changes the weights, such as LoRA."
        )


def _is_idle(key: str) -> bool:
    """Whether a tensor has no say in the next token: a tower's, TRL's value head, or a saved copy of fixed numbers."""
    return in_tower(key) or not {"v_head", "inv_freq"}.isdisjoint(key.split("."))


def _own_name(key: str) -> str:
    """A tensor's name without what peft adds to it."""
    return re.sub(r"^base_model\.model\.|\.(base_layer|modules_to_save|original_module|token_adapter)(?=\.)", "", key)


def shared_tensors(network: Any, overwritten: Container[str]) -> dict[int, Any]:
    """A memo with which `deepcopy` copies only the tensors that are about to be overwritten."""
    own = {id(p) for name, p in network.named_parameters(remove_duplicate=False) if name in overwritten}
    memo: dict[int, Any] = {}
    for module in network.modules():
        parameters = list(module.parameters(recurse=False))
        if all(type(p) is torch.nn.Parameter and p.is_floating_point() for p in parameters):
            memo |= {id(p): torch.nn.Parameter(p.data, requires_grad=False) for p in parameters if id(p) not in own}
        elif own.isdisjoint(map(id, parameters)):
            memo[id(module)] = module  # a quantised layer repacks its weights and scales when it runs: share it whole
    return memo
