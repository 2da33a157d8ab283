"""`ot.train`: one arm of LoRA instruction tuning, resumable, into a standard peft adapter."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from transformers import PrinterCallback, TrainerCallback, TrainingArguments, set_seed

from ontarget import progress, storage
from ontarget.data import runs
from ontarget.data.writing import write
from ontarget.errors import InputError
from ontarget.methods.fingerprint import CodeHash
from ontarget.methods.loss import Loss, describe
from ontarget.models import processes
from ontarget.models.adapters import Adapter
from ontarget.models.devices import cards_of, check_overflow, free_memory
from ontarget.models.hooks import evaluating
from ontarget.models.live import Live
from ontarget.models.loading import ADAPTER_FORMAT, Model, check_loaded
from ontarget.prompts import PhraseFiles
from ontarget.training.collator import Collator
from ontarget.training.folder import CHECKPOINTS, GUARD_ANSWERS, PROBES, check_open_to, claim, finish, read_probes
from ontarget.training.lessons import check_repairs_fit, guard_lessons, is_lessons, training_rows
from ontarget.training.lora import with_lora
from ontarget.training.preference import PreferRepairs
from ontarget.training.recipe import LENGTH, Recipe, data_digest, loss_of, schedule, usable, with_auxiliary
from ontarget.training.trainer import FiniteGradients, LossTrainer
from ontarget.values import digest

Probe = Callable[[Model, int, int, pd.DataFrame], pd.DataFrame | None]  # (model, step, last step, table so far)


def train(
    model: Model,
    rows: pd.DataFrame,
    folder: str | Path,
    *,
    arm: str | Loss = "pip",
    recipe: Recipe | None = None,
    auxiliary: pd.DataFrame | None = None,
    probes: Probe | None = None,
    watch: Callable[[pd.DataFrame], None] | None = None,
    num_processes: int = 1,
    phrases: PhraseFiles = None,
) -> pd.DataFrame:
    """Train an adapter into `folder`, leaving `model` as it was, and return the table of the probes.

    Calling it again resumes from the last checkpoint, or returns at once if the run is complete. `arm` is `pip`,
    `vanilla`, `lr_<rate>`, `alt`, which needs `auxiliary` rows, or an `ot.Loss`. `watch` gets the table as it grows.

    `arm="guard"` fine-tunes on the guard's answers. For it and for `ot.PreferRepairs`, `rows` are prompts with a
    language, or what `ot.guard_lessons` made of them, and the default recipe is `ot.Recipe.for_guard()`.
    """
    folder = Path(folder).expanduser()
    is_from_guard = arm == "guard" or isinstance(arm, PreferRepairs) or is_lessons(rows)
    default_recipe = Recipe.for_guard() if is_from_guard else Recipe()
    arm_recipe = (recipe or default_recipe).for_arm(arm)
    _check_trainable(model)
    if arm_recipe.mixed_precision == "fp16":
        check_overflow(torch.float16, model.weights.config)
    must_launch = processes.must_launch(num_processes, model)
    world_size = int(os.environ.get("WORLD_SIZE", num_processes))
    if arm_recipe.batch_size % world_size:
        raise InputError(
            f"batch_size {arm_recipe.batch_size} cannot be shared among {world_size} processes. Use a multiple."
        )
    collator = Collator(model.codec, loss_of(arm, arm_recipe), seed=arm_recipe.seed, phrases=phrases)
    if is_from_guard and not is_lessons(rows):
        check_open_to(folder, _settings_of(model, arm_recipe), describe(arm) if isinstance(arm, Loss) else None)
        rows = guard_lessons(model, rows, run_dir=folder / GUARD_ANSWERS, num_processes=num_processes, phrases=phrases)
    trainable = training_rows(rows, model) if is_from_guard else rows
    examples, counts = _examples(trainable, arm, auxiliary, collator, arm_recipe.max_tokens)
    if is_from_guard:
        check_repairs_fit(examples, arm_recipe.max_tokens)
    loss_record = _check_loss(model, arm, examples, collator)

    show_probes = _watcher(folder, watch)
    if must_launch:
        options = {"arm": arm, "recipe": recipe, "auxiliary": auxiliary, "probes": probes, "phrases": phrases}
        return processes.launch(num_processes, train, model, rows, folder, meanwhile=show_probes, **options)

    label = arm.label if isinstance(arm, Loss) else arm
    card = {
        "format": ADAPTER_FORMAT,
        "base": model.weights.name,
        "arm": label,
        "loss": loss_record,
        "rows": counts,
        "quantised": model.weights.is_quantised and not model.weights.loading.quantization_config,  # as it was saved
        "data": data_digest(examples),
        "phrases": collator.twin_phrases,
        "probes": _edition_of(probes),
        **_settings_of(model, arm_recipe),
        "libraries": runs.library_versions(),
    }
    team = processes.team_for(model)
    with ExitStack() as stack:

        def lock_and_claim() -> tuple[bool, str | None]:
            with storage.writing_to(folder):
                folder.mkdir(parents=True, exist_ok=True)
                stack.callback(storage.lock(folder).release)
                return claim(folder, card, needs_every_step=hasattr(probes, "edition"))

        is_complete, checkpoint = team.from_first(lock_and_claim)
        if team.rank == 0:
            progress.log(f"{label}: " + ", ".join(f"{n} {name.replace('_', ' ')}" for name, n in counts.items()))
        if not is_complete:
            arguments = _arguments(model, arm_recipe, folder, world_size)
            trainer = _trainer(model, examples, collator, arm_recipe, arguments, checkpoint)
            trainer.add_callback(_ProgressBar(label))
            if probes:
                live = Model.live(trainer.model, model.codec)
                trainer.add_callback(_Probing(probes, live, folder, label, show_probes))
            with storage.writing_to(folder):
                trainer.train(resume_from_checkpoint=checkpoint)
                team.from_first(partial(finish, folder, card, trainer, model.tokenizer))
            del trainer
            free_memory()  # Accelerate's wrappers are cyclic, and the next arm needs the memory
    show_probes()
    return read_probes(folder)


def _settings_of(model: Model, recipe: Recipe) -> dict[str, Any]:
    """Return the part of an adapter's card that is known before its data."""
    return {
        "weights": model.weights.fingerprint,
        "dtype": str(model.weights.dtype),
        "frame": model.codec.frame,
        "template_options": model.codec.template_options,
        "recipe": asdict(recipe),
    }


def _check_trainable(model: Model) -> None:
    check_loaded(model, "Training")
    if isinstance(model.weights, Adapter):
        raise InputError("Training starts from a whole model given by ot.load. For an adapter, train its .base.")
    if isinstance(model.weights, Live):
        raise InputError("ot.train reads its own copy of the weights. Save the network first, or use ot.PIPTrainer.")
    model.weights.check_unedited("ot.train")
    if not model.weights.trainable:
        raise InputError(f"{model.name} is quantised in a way that cannot be trained. Train the unquantised model.")
    processes.check_first_gpu(model)


def _examples(
    rows: pd.DataFrame, arm: str | Loss, auxiliary: pd.DataFrame | None, collator: Collator, max_tokens: int
) -> tuple[list[dict], dict[str, int]]:
    """Return the examples that this arm trains on, and how many rows were given, left out and kept."""
    examples, counts = usable(rows, collator, max_tokens)
    if arm != "alt":
        return examples, counts
    if auxiliary is None:
        raise InputError(
            "The alt arm needs auxiliary= rows in another language, such as ot.dataset('training', languages='zh')."
        )
    auxiliary_examples, auxiliary_counts = usable(auxiliary, collator, max_tokens)
    for name, count in auxiliary_counts.items():
        counts[f"auxiliary_{name}"] = count
    return with_auxiliary(examples, auxiliary_examples), counts


def _check_loss(model: Model, arm: str | Loss, examples: list[dict], collator: Collator) -> dict | None:
    """Check a loss's views, and return all that decides its values. The recipe says that of a named arm."""
    if not isinstance(arm, Loss):
        longest = sorted(examples, key=lambda example: -example[LENGTH])[:100]  # their twins have every phrase
        _check_views(model, longest, collator)
        return None
    rows = [{str(column): value for column, value in example.items()} for example in examples]  # `term` may read any
    return describe(arm) | {"columns": digest(rows), "views": _check_views(model, examples, collator)}


def _check_views(model: Model, examples: list[dict], collator: Collator) -> str:
    """Check that the model can read every view of every example, and return a hash of them all."""
    hashes = []
    for example in examples:
        views = collator.views(example)
        model.check_length(example["prompt"][:40], max(len(view.tokens) for view in views.values()))
        hashes.append(digest({name: [view.tokens, view.labels, view.base] for name, view in views.items()}))
    return digest(hashes)


def _edition_of(probes: Probe | None) -> str | None:
    """Return a hash that changes with the settings of `ot.Probes`, or with the code of a user's own probe."""
    if probes is None:
        return None
    if hasattr(probes, "edition"):
        return probes.edition
    return CodeHash(probes).text


def _arguments(model: Model, recipe: Recipe, folder: Path, world_size: int) -> TrainingArguments:
    per_process = recipe.batch_size // world_size
    micro_batch_size = max(size for size in range(1, recipe.micro_batch_size + 1) if per_process % size == 0)
    precision = recipe.mixed_precision
    if precision == "auto":
        precision = {torch.bfloat16: "bf16", torch.float16: "fp16"}.get(model.weights.dtype, "no")
    arguments = TrainingArguments(
        output_dir=str(folder / CHECKPOINTS),
        per_device_train_batch_size=micro_batch_size,
        gradient_accumulation_steps=per_process // micro_batch_size,
        num_train_epochs=1,  # `schedule` lays out the whole run as one epoch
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
        use_cpu=model.weights.device == "cpu",
        dataloader_pin_memory=model.weights.device.startswith("cuda"),
        ddp_timeout=24 * 3600,  # the others wait while the first process runs the probes
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # one process uses one GPU, never DataParallel
    return arguments


def _trainer(
    model: Model,
    examples: list[dict],
    collator: Collator,
    recipe: Recipe,
    arguments: TrainingArguments,
    checkpoint: str | None,
) -> LossTrainer:
    """Return a trainer for a fresh copy of the model, with a LoRA on it."""
    network = model.weights.fresh().network
    # Newer transformers renamed this. Both default to the non-reentrant kind, which DDP and LoRA need.
    if recipe.gradient_checkpointing and hasattr(network, "activation_checkpointing_enable"):
        network.activation_checkpointing_enable()
    elif recipe.gradient_checkpointing:
        network.gradient_checkpointing_enable()
    set_seed(recipe.seed)
    trainer = LossTrainer(
        with_lora(network, recipe, checkpoint),
        arguments,
        data_collator=collator,
        train_dataset=schedule(examples, recipe),
        callbacks=[FiniteGradients()],
        loss=collator.loss,
    )
    trainer.remove_callback(PrinterCallback)
    return trainer


def _watcher(folder: Path, watch: Callable[[pd.DataFrame], None] | None) -> Callable[[], None]:
    """Return a function that gives `watch` the table of the probes, if its file has changed since the last call."""
    path = folder / PROBES
    last_shown = None

    def show_probes() -> None:
        nonlocal last_shown
        if not watch or not path.exists():
            return
        modified = path.stat().st_mtime_ns
        if modified != last_shown:
            last_shown = modified
            watch(read_probes(folder))

    return show_probes


class _Probing(TrainerCallback):
    """Runs the probes in the first process, and keeps their table on disk."""

    def __init__(self, probe: Probe, model: Model, folder: Path, arm: str, on_change: Callable[[], None]) -> None:
        self.probe = probe
        self.model = model
        self.folder = folder
        self.arm = arm
        self.on_change = on_change
        self.table = pd.DataFrame()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == 0:
            self.on_step_end(args, state, control)
        elif (self.folder / PROBES).exists():
            saved = read_probes(self.folder)
            self.table = saved[saved["step"] <= state.global_step]

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        # A probe must not change which dropout the next step draws.
        with evaluating(self.model.network), torch.random.fork_rng(devices=cards_of(self.model.network)):
            rows = self.probe(self.model, state.global_step, state.max_steps, self.table)
        if rows is not None:
            self.table = pd.concat([self.table, rows.assign(arm=self.arm, step=state.global_step)], ignore_index=True)
            write(self.table, self.folder / PROBES)
            self.on_change()


class _ProgressBar(TrainerCallback):
    def __init__(self, arm: str) -> None:
        self.arm = arm

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_hidden = not state.is_world_process_zero
        self.bar = progress.bar(desc=self.arm, total=state.max_steps, initial=state.global_step, disable=is_hidden)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.update()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()
