"""A training step beside a stock Trainer's on the same batches. Each runs in its own process, for its peak memory.

python benchmarks/training.py --data-dir DIR
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import Trainer, TrainerCallback, TrainingArguments

import ontarget as ot
from ontarget.languages import PAPER_LANGUAGES
from ontarget.training.recipe import usable

STEPS = 6  # the first one warms up and is not counted
BATCH = 6


class Clock(TrainerCallback):
    """Notes when each step ends."""

    def __init__(self) -> None:
        self.step_ends: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.step_ends.append(time.perf_counter())


def peak_bytes() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(kind: str, data_dir: str | None) -> None:
    """Train in this process, and print the seconds of a step and the peak memory in GB."""
    model = ot.load("HuggingFaceTB/SmolLM2-135M")
    collator = ot.PIPCollator(model.tokenizer, languages=PAPER_LANGUAGES if kind == "pip" else ())
    rows, _ = usable(ot.dataset("alpaca", limit=200, data_dir=data_dir), collator, 128)
    rows = rows[: STEPS * BATCH]
    network = get_peft_model(model.network, LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM"))
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH,
            max_steps=STEPS,
            remove_unused_columns=False,
            save_strategy="no",
            disable_tqdm=True,
        )
        shared: dict[str, Any] = {
            "data_collator": collator,
            "train_dataset": rows,
            "callbacks": [clock],
        }
        if kind == "stock":
            Trainer(network, arguments, **shared).train()
        else:
            ot.PIPTrainer(network, arguments, pip_weight=float(kind == "pip"), **shared).train()
    seconds = (clock.step_ends[-1] - clock.step_ends[0]) / (STEPS - 1)
    print(seconds, peak_bytes() / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir")
    parser.add_argument("--kind", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.kind:
        measure(args.kind, args.data_dir)
        return
    seconds = {}
    for kind in ("stock", "vanilla", "pip"):
        output = subprocess.check_output([sys.executable, *sys.argv, "--kind", kind], text=True)
        seconds[kind], peak = map(float, output.split()[-2:])
        ratio = seconds[kind] / seconds["stock"]
        print(f"{kind}: {seconds[kind]:.2f} s a step ({ratio:.2f} of stock), peak {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
