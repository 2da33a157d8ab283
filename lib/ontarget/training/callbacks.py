"""What happens between the steps of `ot.train`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from transformers import TrainerCallback

from ontarget import progress
from ontarget.data.writing import write
from ontarget.models.hooks import evaluating
from ontarget.models.loading import Model
from ontarget.training.trainer import not_finite

Probe = Callable[[Model, int, int, pd.DataFrame], pd.DataFrame | None]  # (model, step, last step, table so far)
PROBES = "probes.csv"


def read_probes(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / PROBES, keep_default_na=False, na_values=[""])


class Probing(TrainerCallback):
    """Runs the probes in the first process, and keeps their table on disk."""

    def __init__(self, probe: Probe, model: Model, folder: Path, arm: str, changed: Callable[[], None]) -> None:
        self.probe, self.model, self.folder, self.arm, self.changed = probe, model, folder, arm, changed
        self.table = pd.DataFrame()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not state.global_step:
            self.on_step_end(args, state, control)
        elif (self.folder / PROBES).exists():
            saved = read_probes(self.folder)
            self.table = saved[saved["step"] <= state.global_step]

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        # A probe must not change which dropout the next step draws.
        with evaluating(self.model.network), torch.random.fork_rng(devices=[]):
            rows = self.probe(self.model, state.global_step, state.max_steps, self.table)
        if rows is not None:
            self.table = pd.concat([self.table, rows.assign(arm=self.arm, step=state.global_step)], ignore_index=True)
            write(self.table, self.folder / PROBES)
            self.changed()


class FiniteGradients(TrainerCallback):
    """Stops before an update could spoil the weights. fp16's scaler skips such steps by itself."""

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        norm = torch.nn.utils.get_total_norm([p.grad for p in model.parameters() if p.grad is not None])
        if not args.fp16 and not norm.isfinite():
            raise not_finite("gradient", state.global_step + 1)


class Progress(TrainerCallback):
    def __init__(self, arm: str) -> None:
        self.arm = arm

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        hidden = not state.is_world_process_zero
        self.bar = progress.bar(desc=self.arm, total=state.max_steps, initial=state.global_step, disable=hidden)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.update()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()
