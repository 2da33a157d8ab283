"""The folder of a training run: its card, its checkpoints, the table of its probes and, in the end, the adapter."""

import json
import re
import shutil
import warnings
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors import SafetensorError, safe_open

from ontarget import storage
from ontarget.errors import InputError
from ontarget.models.loading import ADAPTER_CARD, read_card

PROBES = "probes.csv"
CHECKPOINTS = "checkpoints"
GUARD_ANSWERS = "guard"  # a run folder
_MUST_MATCH = ("weights", "dtype", "data", "frame", "phrases", "template_options")  # keys of the card
_MAY_CHANGE = ("micro_batch_size", "gradient_checkpointing", "save_every")  # settings of the recipe
_ADVICE = "Choose another folder, or delete it. In a notebook, set output_dir, as in output_dir = 'second'."


def claim(folder: Path, card: dict, needs_every_step: bool) -> tuple[bool, str | None]:
    """Take a locked folder for the run that `card` describes. Return whether it is complete, and where it resumes.

    `needs_every_step` says that the probes give curves, so that they cannot join a run that is under way.
    """
    earlier = _earlier_run(folder)
    if earlier:
        _check_same_run(folder, earlier, card)
    has_other_probes = earlier.get("probes") != card["probes"]

    if earlier.get("complete") and _has_adapter(folder):
        if card["probes"] and has_other_probes:
            raise _other_probes(folder)
        return True, None
    if earlier.get("complete"):
        warnings.warn(f"The weights in {folder} are missing or damaged, so it is trained again.", stacklevel=2)

    checkpoint = _last_whole_checkpoint(folder)
    if checkpoint is None:
        (folder / PROBES).unlink(missing_ok=True)
    elif has_other_probes and (needs_every_step or (folder / PROBES).exists()):
        raise _other_probes(folder)
    storage.write_json(folder / ADAPTER_CARD, card)
    return False, checkpoint


def check_open_to(folder: Path, settings: dict, loss: dict | None) -> None:
    """Refuse a folder that `claim` would refuse whatever the data, before the work of making that data."""
    earlier = _earlier_run(folder)
    if not earlier:
        return
    if loss:  # the hashes of its views and columns are not known yet
        loss = (earlier.get("loss") or {}) | loss
    _check_same_run(folder, earlier, earlier | settings | {"loss": loss})


def _earlier_run(folder: Path) -> dict:
    """Return the card of the run that the folder holds. One that failed before its first checkpoint does not count."""
    card = read_card(folder)
    has_weights = any(folder.glob("*config.json")) or _checkpoints(folder)
    if has_weights and not card:
        raise InputError(f"{folder} already holds a model. Choose another folder.")
    return card if has_weights or card.get("complete") else {}


def finish(folder: Path, card: dict, trainer: Any, tokenizer: Any) -> None:
    """Save the adapter. Nothing opens it until the card, which is written after it, says `complete`."""
    trainer.model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    storage.write_json(folder / ADAPTER_CARD, card | {"complete": True, "losses": losses})
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)


def read_probes(folder: Path) -> pd.DataFrame:
    if not (folder / PROBES).exists():
        return pd.DataFrame()
    return pd.read_csv(folder / PROBES, keep_default_na=False, na_values=[""])


def _check_same_run(folder: Path, earlier: dict, card: dict) -> None:
    changes = []
    for name, value in card["recipe"].items():
        earlier_value = earlier["recipe"].get(name)
        if name not in _MAY_CHANGE and earlier_value != value:
            changes.append(f"{name} ({earlier_value})")
    for name in _MUST_MATCH:
        if earlier.get(name) != card[name]:
            changes.append(name)
    changes += _changes_of_loss(earlier, card)
    if changes:
        raise InputError(f"{folder} holds a run with other {', '.join(changes)}. {_ADVICE}")


def _changes_of_loss(earlier: dict, card: dict) -> list[str]:
    old = earlier.get("loss") or {}
    new = card["loss"] or {}
    if old.get("class") != new.get("class"):
        return [f"loss ({earlier['arm']})"]
    if old.get("settings") != new.get("settings"):
        return [f"settings of its loss ({earlier['arm']})"]
    return [f"{name} of its loss" for name in ("code", "columns", "views") if old.get(name) != new.get(name)]


def _other_probes(folder: Path) -> InputError:
    return InputError(
        f"{folder} holds a run with other probes, and new curves need training from the first step. {_ADVICE}"
    )


def _has_adapter(folder: Path) -> bool:
    try:
        json.loads((folder / "adapter_config.json").read_bytes())
        with safe_open(folder / "adapter_model.safetensors", "pt"):  # this checks the file's length
            return True
    except (OSError, ValueError, SafetensorError):
        return False


def _checkpoints(folder: Path) -> list[Path]:
    """Return the checkpoints that `Trainer` named, the latest first. A user's copy is not among them."""
    by_step = {}
    for path in folder.glob(f"{CHECKPOINTS}/checkpoint-*"):
        step = path.name.removeprefix("checkpoint-")
        if step.isdecimal() and path.is_dir():
            by_step[int(step)] = path
    return [by_step[step] for step in sorted(by_step, reverse=True)]


def _last_whole_checkpoint(folder: Path) -> str | None:
    """Return the latest whole checkpoint, and remove the torn ones after it."""
    for checkpoint in _checkpoints(folder):
        if _is_whole(checkpoint):
            return str(checkpoint)
        warnings.warn(f"{checkpoint} is torn, so training goes on from the checkpoint before it.", stacklevel=3)
        shutil.rmtree(checkpoint)
    return None


def _is_whole(checkpoint: Path) -> bool:
    try:
        json.loads((checkpoint / "trainer_state.json").read_bytes())
    except (OSError, ValueError):
        return False
    archives = ["optimizer.pt", "scheduler.pt"]
    # Each process writes its own random state, and the first does not wait for the others.
    numbered = [path for path in checkpoint.iterdir() if re.fullmatch(r"rng_state_\d+\.pth", path.name)]
    if numbered:
        archives += [f"rng_state_{rank}.pth" for rank in range(max(2, len(numbered)))]
    else:
        archives.append("rng_state.pth")
    return _has_adapter(checkpoint) and all(zipfile.is_zipfile(checkpoint / name) for name in archives)
