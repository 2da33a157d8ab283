"""A training step beside a stock Trainer's on the same batches. Each runs in its own process, for its peak memory.

    OMP_NUM_THREADS=1 python benchmarks/training.py --data-dir DIR

`pip-no-onednn` leaves out the one gain that only a CPU has. The script fails if the vanilla losses differ from stock's.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from peft import LoraConfig, get_peft_model
from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed

import ontarget as ot
from ontarget.languages import PAPER_LANGUAGES
from ontarget.models.devices import without_cudnn_attention
from ontarget.training.recipe import usable

KINDS = ["stock", "vanilla", "pip"]
if not torch.cuda.is_available():
    KINDS.append("pip-no-onednn")


class Clock(TrainerCallback):
    """Notes the wall time and the process's CPU time at the end of each step."""

    def __init__(self) -> None:
        self.wall: list[float] = []
        self.cpu: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.wall.append(time.perf_counter())
        self.cpu.append(time.process_time())


def peak_bytes() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(kind: str, args: argparse.Namespace) -> dict[str, Any]:
    """Train in this process. Return the seconds of a step, the peak memory and the losses."""
    n_steps = args.steps + 1  # the first one warms up and is not counted
    has_twins = kind.startswith("pip")
    model = ot.load(args.model)
    collator = ot.PIPCollator(model.tokenizer, languages=PAPER_LANGUAGES if has_twins else ())
    rows, _ = usable(ot.dataset("alpaca", limit=2000, data_dir=args.data_dir), collator, 128)
    set_seed(0)
    network = get_peft_model(model.network, LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM"))
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        arguments = TrainingArguments(
            folder,
            per_device_train_batch_size=args.batch_size,
            max_steps=n_steps,
            remove_unused_columns=False,
            save_strategy="no",
            logging_steps=1,
            disable_tqdm=True,
        )
        shared: dict[str, Any] = {
            "data_collator": collator,
            "train_dataset": rows[: n_steps * args.batch_size],
            "callbacks": [clock],
        }
        if kind == "stock":
            trainer = Trainer(network, arguments, **shared)
        else:
            trainer = ot.PIPTrainer(network, arguments, pip_weight=float(has_twins), **shared)
        if kind == "pip-no-onednn":
            stack.enter_context(patch("ontarget.training.trainer.quick_frozen_layers", nullcontext))
        with without_cudnn_attention():  # for the baseline too
            trainer.train()
    return {
        "wall": (clock.wall[-1] - clock.wall[0]) / args.steps,
        "cpu": (clock.cpu[-1] - clock.cpu[0]) / args.steps,
        "peak": peak_bytes() / 1e9,
        "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--batch-size", type=int, default=6)
    parser.add_argument("--steps", type=int, default=5, help="timed steps in each round")
    parser.add_argument("--rounds", type=int, default=3, help="the kinds take turns, and the median round counts")
    parser.add_argument("--kind", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.kind:
        print(json.dumps(measure(args.kind, args)))
        return

    results: dict[str, list[dict]] = {kind: [] for kind in KINDS}
    for _ in range(args.rounds):
        for kind in KINDS:
            output = subprocess.check_output([sys.executable, *sys.argv, "--kind", kind], text=True)
            results[kind].append(json.loads(output.splitlines()[-1]))
    tolerance = 1e-2 if torch.cuda.is_available() else 1e-3  # bf16 or fp32
    torch.testing.assert_close(results["vanilla"][0]["losses"], results["stock"][0]["losses"], rtol=tolerance, atol=0)

    def median(kind: str, name: str) -> float:
        return statistics.median(result[name] for result in results[kind])

    print("| | seconds a step | of stock | CPU seconds | of stock | peak memory |\n|---|--:|--:|--:|--:|--:|")
    for kind in KINDS:
        cells = [kind]
        for name in ("wall", "cpu"):
            cells += [f"{median(kind, name):.2f}", f"{median(kind, name) / median('stock', name):.2f}"]
        cells.append(f"{max(result['peak'] for result in results[kind]):.1f} GB")
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
