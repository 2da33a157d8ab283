"""Networks that are already in memory. They are the user's, and are used as they are."""

import copy
from functools import cached_property
from typing import Any

from ontarget.errors import InputError
from ontarget.models.architectures import check_architecture
from ontarget.models.weights import Weights, id_set
from ontarget.values import digest


class Live(Weights):
    """Its weights may change, so they have a fingerprint only if the user gives them a name."""

    def __init__(self, network: Any, given_name: str | None = None) -> None:
        self._network, self._given_name = network, given_name
        self.config, self.revision, self.device_map = network.config, None, None
        self.name = given_name or network.config.name_or_path or type(network).__name__
        self.device, self.dtype, self.trainable = str(network.device), network.dtype, False
        self.eos_ids = id_set(network.generation_config.eos_token_id, self.config)

    @cached_property
    def network(self) -> Any:
        return self._network

    @property
    def edition(self) -> Any:
        """Sums show every way of changing a weight, where torch's counter of writes misses those through `.data`."""
        switches = [(m.active_adapters, m.disable_adapters) for m in _adapter_layers(self.network)]
        return digest([switches, [float(p.detach().sum()) for p in self.network.parameters()]])

    @cached_property
    def fingerprint(self) -> str:
        if not self._given_name:
            raise InputError(
                "A run folder must know which weights made an answer, and those in memory may change. Name them, as in "
                "ot.load(network, tokenizer=tokenizer, weights_name='step-500'), and anew whenever they change."
            )
        return f"named:{self._given_name}"


class WithoutAdapters(Live):
    """The base of a peft model: another module tree over the same tensors, with the adapters off."""

    def __init__(self, network: Any, given_name: str | None) -> None:
        super().__init__(network, given_name and f"{given_name} without its adapter")
        self._places: list[int] = []

    @property
    def network(self) -> Any:  # type: ignore[override]
        from ontarget.models.adapters import shared_tensors

        if not has_own_base(self._network):  # running the copy would take a merged adapter out of the user's weights
            raise InputError("The adapter has been merged since ot.load, so its base is gone. Unmerge it first.")
        if self._places != (places := [p.data_ptr() for p in self._network.parameters()]):  # it may have been moved
            self._copy, self._places = copy.deepcopy(self._network, shared_tensors(self._network, ())).eval(), places
            for layer in _adapter_layers(self._copy):
                layer.enable_adapters(False)
        return self._copy


def has_own_base(network: Any) -> bool:
    """Whether it has adapters that are not merged into its weights."""
    layers = _adapter_layers(network)
    return bool(layers) and not any(getattr(layer, "merged", False) for layer in layers)


def _adapter_layers(network: Any) -> list:
    if not getattr(network, "peft_config", None):
        return []
    from peft.tuners.tuners_utils import BaseTunerLayer  # peft takes seconds to import
    from peft.utils.other import AuxiliaryTrainingWrapper

    return [module for module in network.modules() if isinstance(module, BaseTunerLayer | AuxiliaryTrainingWrapper)]


def check_network(network: Any) -> None:
    if not getattr(network, "generation_config", None) or not hasattr(network, "generate"):
        raise InputError(
            f"A {type(network).__name__} cannot generate text. Give a model from AutoModelForCausalLM, or a peft model "
            "around one, and outside any DistributedDataParallel."
        )
    check_architecture(type(network).__name__, network.config)
    for settings in getattr(network, "peft_config", {}).values():
        from ontarget.models.adapters import check_kind

        check_kind("in memory", settings)
