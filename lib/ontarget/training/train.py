"""`ot.train`: one arm of LoRA instruction tuning, resumable, into a standard peft adapter."""

import os
import shutil
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from transformers import PrinterCallback, TrainingArguments, set_seed

from ontarget import progress, storage
from ontarget.data import runs
from ontarget.errors import InputError
from ontarget.languages import PAPER_LANGUAGES
from ontarget.models import processes
from ontarget.models.adapters import Adapter
from ontarget.models.devices import free_memory
from ontarget.models.live import Live
from ontarget.models.loading import ADAPTER_CARD, ADAPTER_FORMAT, Model, check_loaded, read_card
from ontarget.papers.pip import PIPCollator
from ontarget.prompts import PhraseFiles
from ontarget.training import callbacks, checkpoints
from ontarget.training.lora import with_lora
from ontarget.training.recipe import Recipe, schedule, usable, with_auxiliary
from ontarget.training.trainer import PIPTrainer
from ontarget.values import digest

_FIXED = ("weights", "dtype", "data", "frame", "phrases", "template_options")
_FREE = ("micro_batch_size", "gradient_checkpointing", "save_every")  # these may change between two parts of a run


def train(
    model: Model,
    rows: pd.DataFrame,
    folder: str | Path,
    *,
    arm: str = "pip",
    recipe: Recipe | None = None,
    auxiliary: pd.DataFrame | None = None,
    probes: callbacks.Probe | None = None,
    watch: Callable[[pd.DataFrame], None] | None = None,
    num_processes: int = 1,
    phrases: PhraseFiles = None,
) -> pd.DataFrame:
    """Train an adapter into `folder`, leaving `model` as it was, and return the table of the probes.

    Calling it again resumes from the last checkpoint, or returns at once if the run is complete. `arm` is `pip`,
    `vanilla`, `lr_<rate>` or `alt`, which needs `auxiliary` rows. `watch` gets the table whenever it grows.
    """
    folder, settings = Path(folder).expanduser(), (recipe or Recipe()).for_arm(arm)
    check_loaded(model, "Training")
    if isinstance(model.weights, Adapter):
        raise InputError("Training starts from a whole model given by ot.load. For an adapter, train its .base.")
    if isinstance(model.weights, Live):
        raise InputError("ot.train reads its own copy of the weights. Save the network first, or use ot.PIPTrainer.")
    if not model.weights.trainable:
        raise InputError(f"{model.name} is quantised in a way that cannot be trained. Train the unquantised model.")
    if arm == "alt" and auxiliary is None:
        raise InputError(
            "The alt arm needs auxiliary= rows in another language, such as ot.dataset('training', languages='zh')."
        )
    processes.check_first_gpu(model)
    world = int(os.environ.get("WORLD_SIZE", num_processes))
    launching = processes.must_launch(num_processes, model)
    if settings.batch_size % world:
        raise InputError(f"batch_size {settings.batch_size} cannot be shared among {world} processes. Use a multiple.")
    languages = PAPER_LANGUAGES if settings.pip_weight else ()
    collator = PIPCollator(model.codec, languages=languages, seed=settings.seed, phrases=phrases)
    phrase_room = max((len(model.codec.bare(f" {collator.phrases.get(t, 'answer_in')}")) for t in languages), default=0)
    kept, counts = usable(rows, collator, settings.max_tokens)
    if arm == "alt":
        others, other_counts = usable(auxiliary, collator, settings.max_tokens)
        kept, counts = with_auxiliary(kept, others), counts | {f"auxiliary_{k}": n for k, n in other_counts.items()}
    longest = max(kept, key=lambda row: row["length"])
    model.check_length(longest["prompt"][:40], longest["length"] + phrase_room)

    changed = _watcher(folder, watch)
    if launching:
        passed = {"arm": arm, "recipe": recipe, "auxiliary": auxiliary, "probes": probes, "phrases": phrases}
        return processes.launch(num_processes, train, model, rows, folder, meanwhile=changed, **passed)
    card = {
        "format": ADAPTER_FORMAT,
        "base": model.weights.name,
        "frame": model.codec.frame,
        "arm": arm,
        "rows": counts,
        "weights": model.weights.fingerprint,
        "dtype": str(model.weights.dtype),
        "data": digest(kept),
        "phrases": [collator.phrases.get(language, "answer_in") for language in languages],
        "template_options": model.codec.template_options,
        "probes": digest(vars(probes)) if is_dataclass(probes) else None,
        "recipe": asdict(settings),
        "libraries": runs.library_versions(),
    }
    team = processes.team_for(model)
    with ExitStack() as stack:
        complete, checkpoint = team.from_first(lambda: _claim(folder, card, stack))
        if team.rank == 0:
            progress.log(f"{arm}: " + ", ".join(f"{n} {what.replace('_', ' ')}" for what, n in counts.items()))
        if not complete:
            trainer = _trainer(model, schedule(kept, settings), collator, settings, folder, world, checkpoint)
            trainer.add_callback(callbacks.Progress(arm))
            if probes:
                trainer.add_callback(
                    callbacks.Probing(probes, Model.live(trainer.model, model.codec), folder, arm, changed)
                )
            with storage.writing_to(folder):
                trainer.train(resume_from_checkpoint=checkpoint)
                team.from_first(partial(_finish, trainer, model, folder, card))
            del trainer
            free_memory()  # Accelerate's wrappers are cyclic, and the next arm needs the memory
    changed()
    return callbacks.read_probes(folder) if (folder / callbacks.PROBES).exists() else pd.DataFrame()


def _watcher(folder: Path, watch: Callable[[pd.DataFrame], None] | None) -> Callable[[], None]:
    seen = set()

    def changed() -> None:
        path = folder / callbacks.PROBES
        if watch and path.exists() and (stamp := path.stat().st_mtime_ns) not in seen:
            seen.add(stamp)
            watch(callbacks.read_probes(folder))

    return changed


def _claim(folder: Path, card: dict, stack: ExitStack) -> tuple[bool, str | None]:
    """Lock the folder. Returns whether its run is complete, and its last whole checkpoint."""

    def essentials(card: dict) -> dict:
        recipe = {name: value for name, value in card["recipe"].items() if name not in _FREE}
        return recipe | {name: card[name] for name in _FIXED if name in earlier}

    with storage.writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        stack.callback(storage.lock(folder).release)
        if not (earlier := read_card(folder)):
            if any(folder.glob("*config.json")):
                raise InputError(f"{folder} already holds a model. Choose another folder.")
            storage.write_json(folder / ADAPTER_CARD, card)
        elif changes := [name for name, value in essentials(card).items() if essentials(earlier).get(name) != value]:
            was = [f"{name} ({earlier['recipe'][name]})" if name in earlier["recipe"] else name for name in changes]
            raise InputError(
                f"{folder} holds a run with other {', '.join(was)}. Choose another folder, or delete it. In a "
                "notebook, set the parameter output_dir, as in output_dir = 'second'."
            )
    if card["probes"] and earlier.get("probes", card["probes"]) != card["probes"]:
        warnings.warn(
            f"{folder} was probed with other settings, and those rows stay. For new curves, use another folder.",
            stacklevel=2,
        )
    if earlier.get("complete") and not checkpoints.has_weights(folder):
        warnings.warn(f"The weights in {folder} are missing or damaged, so it is trained again.", stacklevel=2)
        with storage.writing_to(folder):
            storage.write_json(folder / ADAPTER_CARD, earlier := card)
    return bool(earlier.get("complete")), checkpoints.last_whole(folder / "checkpoints")


def _trainer(
    model: Model,
    examples: list,
    collator: PIPCollator,
    recipe: Recipe,
    folder: Path,
    world: int,
    checkpoint: str | None,
) -> PIPTrainer:
    share = recipe.batch_size // world
    micro = max(size for size in range(1, recipe.micro_batch_size + 1) if share % size == 0)
    precision = recipe.mixed_precision
    if precision == "auto":
        precision = {torch.bfloat16: "bf16", torch.float16: "fp16"}.get(model.weights.dtype, "no")
    on_cpu = model.weights.device == "cpu"
    arguments = TrainingArguments(
        output_dir=str(folder / "checkpoints"),
        per_device_train_batch_size=micro,
        gradient_accumulation_steps=share // micro,
        num_train_epochs=1,  # `examples` is the whole run
        train_sampling_strategy="sequential",
        learning_rate=recipe.learning_rate,
        warmup_steps=recipe.warmup,
        seed=recipe.seed,
        bf16=precision == "bf16",
        fp16=precision == "fp16",
        save_steps=recipe.save_every,
        save_total_limit=2,
        logging_steps=1,
        report_to="none",
        disable_tqdm=True,
        use_cpu=on_cpu,
        dataloader_pin_memory=model.weights.device.startswith("cuda"),
        ddp_timeout=24 * 3600,  # the others wait while the first process runs the probes
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # one process uses one GPU, never DataParallel
    network = model.weights.fresh().network
    if recipe.gradient_checkpointing:
        # Newer transformers renamed this. Both default to the non-reentrant kind, which DDP and LoRA need.
        (getattr(network, "activation_checkpointing_enable", None) or network.gradient_checkpointing_enable)()
    set_seed(recipe.seed)
    trainer = PIPTrainer(
        with_lora(network, recipe, checkpoint),
        arguments,
        data_collator=collator,
        train_dataset=examples,
        callbacks=[callbacks.FiniteGradients()],
        pip_weight=recipe.pip_weight,
        reduction=recipe.reduction,
    )
    trainer.remove_callback(PrinterCallback)
    return trainer


def _finish(trainer: Any, model: Model, folder: Path, card: dict) -> None:
    trainer.model.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    storage.write_json(folder / ADAPTER_CARD, card | {"complete": True, "losses": losses})
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
