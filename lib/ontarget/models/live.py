"""Networks that are already in memory. They are the user's, and are used as they are."""

from typing import Any

from ontarget.errors import InputError
from ontarget.models.architectures import check_architecture, saved_quantisation
from ontarget.models.devices import check_overflow
from ontarget.models.weights import Weights, eos_id_set


class Live(Weights):
    """A network that the user holds. It has no files, so its contents are its fingerprint."""

    trainable = False

    def __init__(self, network: Any, name: str | None = None) -> None:
        self._network = network
        self.name = name or network.config.name_or_path or type(network).__name__
        self.config = network.config
        self.device = str(network.device)
        self.dtype = network.dtype
        self.is_quantised = bool(saved_quantisation(self.config))
        self.eos_ids = eos_id_set(network.generation_config.eos_token_id, self.config)

    @property
    def network(self) -> Any:  # type: ignore[override]
        return self._network

    @property
    def fingerprint(self) -> str:
        self.forget_edition()
        return f"memory:{self.edition}"

    def _find_edition(self) -> str:
        return self._compare(self.network)

    def check_unedited(self, purpose: str) -> None:
        raise InputError(
            f"{purpose} reads the weights from disk, and {self.name} is in memory. Save the network first, and load "
            "that folder."
        )


class WithoutAdapters(Live):
    """The base of a peft model: a second module tree over the same tensors, with the adapters switched off."""

    def __init__(self, network: Any, name: str | None) -> None:
        super().__init__(network, name and f"{name} without its adapter")
        self._addresses: list[int] = []

    @property
    def network(self) -> Any:  # type: ignore[override]
        from ontarget.models.adapters import copy_modules  # peft takes seconds to import

        if not has_own_base(self._network):  # running the copy would take a merged adapter out of the user's weights
            raise InputError("The adapter has been merged since ot.load, so its base is gone. Unmerge it first.")
        addresses = [parameter.data_ptr() for parameter in self._network.parameters()]
        if addresses != self._addresses:  # this is the first use, or the network was moved
            self._copy = copy_modules(self._network).eval()
            for layer in _adapter_layers(self._copy):
                layer.enable_adapters(False)
            self._addresses = addresses
        return self._copy

    def _find_edition(self) -> str:
        if not has_own_base(self._network):  # only a method that reads the base is refused
            return self._compare(self._network)
        return self._compare(self.network)


def has_own_base(network: Any) -> bool:
    """Return whether a network has adapters that are not merged into its weights."""
    layers = _adapter_layers(network)
    return bool(layers) and not any(getattr(layer, "merged", False) for layer in layers)


def _adapter_layers(network: Any) -> list:
    if not getattr(network, "peft_config", None):
        return []
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import AuxiliaryTrainingWrapper

    return [module for module in network.modules() if isinstance(module, BaseTunerLayer | AuxiliaryTrainingWrapper)]


def check_network(network: Any) -> None:
    """Refuse a network in memory that `ot.load` would refuse on disk."""
    if not getattr(network, "generation_config", None) or not hasattr(network, "generate"):
        raise InputError(
            f"A {type(network).__name__} cannot generate text. Give a model from AutoModelForCausalLM, or a peft model "
            "around one, and outside any DistributedDataParallel."
        )
    check_architecture(type(network).__name__, network.config)
    check_overflow(network.dtype, network.config)
    for settings in getattr(network, "peft_config", {}).values():
        from ontarget.models.adapters import check_kind

        check_kind("in memory", settings)
