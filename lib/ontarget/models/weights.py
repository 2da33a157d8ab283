"""One set of weights: found and checked at once, loaded on first use, and named by a fingerprint."""

import copy
import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import GatedRepoError
from transformers import AutoConfig, GenerationConfig

from ontarget import progress
from ontarget.errors import InputError, first_line
from ontarget.models.architectures import auto_class, check_architecture, quantiser
from ontarget.models.devices import choose_dtype
from ontarget.values import digest


def unreadable(name: str, error: BaseException) -> InputError:
    causes = [error, error.__cause__, error.__context__]
    if any(isinstance(cause, GatedRepoError) for cause in causes) or "gated" in str(error):
        return InputError(f"The model {name!r} is gated. Accept its terms on huggingface.co, then run: hf auth login")
    if "trust_remote_code" in str(error):
        return InputError(
            f"The model {name!r} brings its own code. Read that, and load it with trust_remote_code=True."
        )
    return InputError(
        f"Cannot load the model {name!r}: {first_line(error).rstrip('.')}. Give a hub name such as "
        "'HuggingFaceTB/SmolLM2-360M' or a complete model folder; for a private model, run: hf auth login"
    )


@dataclass(frozen=True)
class Loading:
    """How weights are read, which a model and its base have in common."""

    device: str
    dtype: str | torch.dtype = "auto"
    device_map: Any = None
    quantization_config: Any = None
    trust_remote_code: bool = False


class Weights:
    """A hub model or a model folder."""

    loading = Loading("cpu")
    is_steered = False  # inside an `ot.applied` block

    def __init__(self, name: str, loading: Loading, revision: str | None = None) -> None:
        self.name, self.loading, self.device, self.device_map = name, loading, loading.device, loading.device_map
        self.revision: str | None = None
        if revision and Path(name).is_dir():
            raise InputError(f"revision= chooses among a hub model's commits, but {name} is a folder. Leave it out.")
        self._files = self._stamp()
        try:
            if not Path(name).is_dir():  # the snapshot folder is named after the commit
                self.revision = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
            elif not any(path.suffix in (".safetensors", ".bin") for path in self._files):
                raise OSError("the folder holds no weights")
            self.config = AutoConfig.from_pretrained(name, **self.source)
        except Exception as error:  # the hub client's errors share no base class
            raise unreadable(name, error) from error
        check_architecture(name, self.config)
        self.dtype = choose_dtype(loading.dtype, self.device, self.config)
        self._quantiser()

    @property
    def edition(self) -> Any:
        """Changes when the weights in memory do, so that what was worked out from them is not used again."""
        return 0

    @property
    def source(self) -> dict[str, Any]:
        """For each `from_pretrained`."""
        return {"revision": self.revision, "trust_remote_code": self.loading.trust_remote_code}

    def _quantiser(self) -> Any:
        return quantiser(self.name, self.config, self.device_map or {"": self.device}, self.loading.quantization_config)

    @cached_property
    def trainable(self) -> bool:
        found = self._quantiser()
        return not found or getattr(found.quantization_config, "dequantize", False) or found.is_trainable

    @cached_property
    def network(self) -> Any:
        self._check_unchanged()
        network = self._load().eval()
        places = dict.fromkeys("offloaded" if p.is_meta else str(p.device) for p in network.parameters())
        progress.log(f"{self.name}: {str(self.dtype).removeprefix('torch.')} on {', '.join(places)}")
        return network

    def _load(self) -> Any:
        options = self.source | {"dtype": self.dtype, "device_map": self.device_map or self.device}
        if self.loading.quantization_config:
            options["quantization_config"] = copy.deepcopy(self.loading.quantization_config)
        try:
            network = auto_class(self.config).from_pretrained(self.name, **options)
        except OSError as error:
            raise unreadable(self.name, error) from error
        except torch.OutOfMemoryError as error:
            raise InputError(f"{self.name} does not fit on {self.device}. Load it with device_map='auto'.") from error
        return network

    def fresh(self) -> "Weights":
        """The same source, not yet loaded."""
        return copy.copy(self)

    def __getstate__(self) -> dict:
        return {key: value for key, value in vars(self).items() if key != "network"}

    @cached_property
    def fingerprint(self) -> str:
        """The hub revision, or a hash of the folder's weights and configuration; and how they are to be quantised."""
        asked = self.loading.quantization_config
        quantised = f"+quantised:{digest(asked.to_dict())[:12]}" if asked else ""
        if self.revision:
            return f"{self.name}@{self.revision}{quantised}"
        self._check_unchanged()
        whole = hashlib.sha256()
        for path in self._files:
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return f"sha256:{whole.hexdigest()}{quantised}"

    @cached_property
    def eos_ids(self) -> set[int]:
        try:
            configured = GenerationConfig.from_pretrained(self.name, revision=self.revision).eos_token_id
        except (OSError, ValueError):
            configured = None
        return id_set(configured, self.config)

    @property
    def context_length(self) -> int | None:
        return getattr(self.config.get_text_config(), "max_position_embeddings", None)

    def _stamp(self) -> dict[Path, tuple[int, int]]:
        code = r"|.*\.py" if self.loading.trust_remote_code else ""
        wanted = re.compile(rf"(adapter_)?config\.json|.*\.safetensors|.*model.*\.bin{code}")
        paths = sorted(Path(self.name).iterdir()) if Path(self.name).is_dir() else []
        return {p: (p.stat().st_size, p.stat().st_mtime_ns) for p in paths if wanted.fullmatch(p.name)}

    def _check_unchanged(self) -> None:
        if self._stamp() != self._files:
            raise InputError(f"The weights in {self.name} changed after ot.load. Load the model again.")


def id_set(configured: int | list[int] | None, config: Any) -> set[int]:
    ids = getattr(config.get_text_config(), "eos_token_id", None) if configured is None else configured
    if ids is None:
        return set()
    return {ids} if isinstance(ids, int) else set(ids)
