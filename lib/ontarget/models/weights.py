"""One set of weights: found and checked at once, loaded on first use, and named by a fingerprint."""

import copy
import hashlib
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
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
from ontarget.models.architectures import auto_class, check_architecture, find_quantiser
from ontarget.models.devices import choose_dtype
from ontarget.models.snapshots import Snapshot, take_snapshot
from ontarget.values import digest


@dataclass(frozen=True)
class Loading:
    """How weights are read. A model and its base have this in common."""

    device: str
    dtype: str | torch.dtype = "auto"
    device_map: Any = None
    quantization_config: Any = None
    trust_remote_code: bool = False


class Weights:
    """A hub model or a model folder."""

    loading = Loading("cpu")
    revision: str | None = None  # a hub model's commit
    is_steered = False  # inside an `ot.applied` block
    _as_loaded = Snapshot("", [])
    _file_pattern = r"(adapter_)?config\.json|.*\.safetensors|.*model.*\.bin"

    def __init__(self, name: str, loading: Loading, revision: str | None = None) -> None:
        is_folder = Path(name).is_dir()
        if revision and is_folder:
            raise InputError(f"revision= chooses among a hub model's commits, but {name} is a folder. Leave it out.")
        self.name = name
        self.loading = loading
        self.device = loading.device
        if loading.trust_remote_code:
            self._file_pattern += r"|.*\.py"
        self._files = self._list_files()
        try:
            if not is_folder:  # the snapshot folder is named after the commit
                self.revision = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
            elif not any(path.suffix in (".safetensors", ".bin") for path in self._files):
                raise OSError("the folder holds no weights")
            self.config = AutoConfig.from_pretrained(name, **self.hub_options)
        except Exception as error:  # the hub client's errors share no base class
            raise cannot_load(name, error) from error
        check_architecture(name, self.config)
        self.dtype = choose_dtype(loading.dtype, self.device, self.config)
        device_map = loading.device_map or {"": self.device}
        quantiser = find_quantiser(name, self.config, device_map, loading.quantization_config)
        self.is_quantised = quantiser is not None
        self.trainable = quantiser is None or quantiser.is_trainable

    @property
    def hub_options(self) -> dict[str, Any]:
        """The arguments for each `from_pretrained`."""
        return {"revision": self.revision, "trust_remote_code": self.loading.trust_remote_code}

    @property
    def context_length(self) -> int | None:
        return getattr(self.config.get_text_config(), "max_position_embeddings", None)

    @cached_property
    def eos_ids(self) -> set[int]:
        try:
            configured = GenerationConfig.from_pretrained(self.name, revision=self.revision).eos_token_id
        except (OSError, ValueError):
            configured = None
        return eos_id_set(configured, self.config)

    @cached_property
    def network(self) -> Any:
        self._check_files_unchanged()
        network = self._load().eval()
        self._as_loaded = self._first_snapshot(network)
        devices = dict.fromkeys("offloaded" if p.is_meta else str(p.device) for p in network.parameters())
        progress.log(f"{self.name}: {str(self.dtype).removeprefix('torch.')} on {', '.join(devices)}")
        return network

    def _load(self) -> Any:
        options = self.hub_options | {"dtype": self.dtype, "device_map": self.loading.device_map or self.device}
        if self.loading.quantization_config:
            options["quantization_config"] = copy.deepcopy(self.loading.quantization_config)
        try:
            return auto_class(self.config).from_pretrained(self.name, **options)
        except OSError as error:
            raise cannot_load(self.name, error) from error
        except torch.OutOfMemoryError as error:
            raise InputError(f"{self.name} does not fit on {self.device}. Load it with device_map='auto'.") from error

    def _first_snapshot(self, network: Any) -> Snapshot:
        if getattr(network, "quantization_method", None) == "compressed-tensors":
            with torch.no_grad():  # it unpacks its weights when it first runs, which is no edit
                network(torch.zeros(1, 1, dtype=torch.long, device=network.device))
        return take_snapshot(network)

    def fresh(self) -> "Weights":
        """Return the same weights, not yet loaded."""
        return copy.copy(self)

    def __getstate__(self) -> dict:
        return {key: value for key, value in vars(self).items() if key not in ("network", "_as_loaded", "edition")}

    @property
    def fingerprint(self) -> str:
        """A name for the weights as they are at this moment. Stored answers are found by it."""
        self.forget_edition()
        if self.edition:
            return f"{self.saved_fingerprint}+edited:{self.edition}"
        return self.saved_fingerprint

    @cached_property
    def saved_fingerprint(self) -> str:
        """The hub commit or a hash of the folder, and how the weights are to be quantised."""
        fingerprint = f"{self.name}@{self.revision}" if self.revision else self._hash_files()
        if self.loading.quantization_config:
            fingerprint += f"+quantised:{digest(self.loading.quantization_config.to_dict())[:12]}"
        return fingerprint

    @cached_property
    def edition(self) -> str:
        """A hash of the network if it was edited in memory, and else "". It holds for one call, such as `ot.reply`."""
        return self._find_edition()

    def forget_edition(self) -> None:
        vars(self).pop("edition", None)

    def _find_edition(self) -> str:
        if "network" not in vars(self):
            return ""
        return self._compare(self.network)

    def _compare(self, network: Any) -> str:
        """Return "" for a network that is as it was loaded, and else a name for what it is now."""
        snapshot = take_snapshot(network)
        if any(part not in self._as_loaded.unhashable for part in snapshot.unhashable):
            return uuid.uuid4().hex  # nothing made with it is ever reused
        if snapshot.digest == self._as_loaded.digest:
            return ""
        return snapshot.digest

    def check_unedited(self, purpose: str) -> None:
        """Refuse an edited network for a `purpose` that would read the weights from disk again."""
        if self._find_edition():
            raise InputError(
                f"{self.name} was edited in memory, or has a hook of yours. {purpose} reads the weights from disk, "
                "which would drop that. Save model.network with save_pretrained and load that folder, or call ot.load "
                "again for the original."
            )

    def _list_files(self) -> dict[Path, tuple[int, int]]:
        """Return the size and the time of each file that decides the answers. A hub model has none."""
        if not Path(self.name).is_dir():
            return {}
        paths = [path for path in sorted(Path(self.name).iterdir()) if re.fullmatch(self._file_pattern, path.name)]
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in paths}

    def _check_files_unchanged(self) -> None:
        if self._list_files() != self._files:
            raise InputError(f"The weights in {self.name} changed after ot.load. Load the model again.")

    def _hash_files(self) -> str:
        self._check_files_unchanged()
        with ThreadPoolExecutor(4) as pool:
            hashes = b"".join(pool.map(_sha256, self._files))
        return f"sha256:{hashlib.sha256(hashes).hexdigest()}"


def _sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def eos_id_set(configured: int | list[int] | None, config: Any) -> set[int]:
    """Return the generation settings' end tokens as a set, or else those of the model's configuration."""
    if configured is None:
        configured = getattr(config.get_text_config(), "eos_token_id", None)
    if isinstance(configured, int):
        return {configured}
    return set(configured or ())


def cannot_load(name: str, error: BaseException) -> InputError:
    """Return the error to raise for one from transformers or the hub."""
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
