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

STEPS, BATCH = 6, 6  # the first step warms up and is not counted


def measure(kind: str, data_dir: str | None) -> None:
    model, ends = ot.load("HuggingFaceTB/SmolLM2-135M"), []

    class Clock(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            ends.append(time.perf_counter())

    collator = ot.PIPCollator(model.tokenizer, languages=PAPER_LANGUAGES if kind == "pip" else ())
    rows = usable(ot.dataset("alpaca", limit=200, data_dir=data_dir), collator, 128)[0][: STEPS * BATCH]
    network = get_peft_model(model.network, LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM"))
    with tempfile.TemporaryDirectory() as folder:
        settings = {"remove_unused_columns": False, "save_strategy": "no", "disable_tqdm": True}
        arguments = TrainingArguments(folder, per_device_train_batch_size=BATCH, max_steps=STEPS, **settings)
        shared: dict[str, Any] = {"data_collator": collator, "train_dataset": rows, "callbacks": [Clock()]}
        if kind == "stock":
            Trainer(network, arguments, **shared).train()
        else:
            ot.PIPTrainer(network, arguments, pip_weight=float(kind == "pip"), **shared).train()
    on_gpu = torch.cuda.is_available()
    peak = torch.cuda.max_memory_allocated() if on_gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print((ends[-1] - ends[0]) / (STEPS - 1), peak / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir")
    parser.add_argument("--kind", help=argparse.SUPPRESS)
    args, stock = parser.parse_args(), 0.0
    if args.kind:
        return measure(args.kind, args.data_dir)
    for kind in ("stock", "vanilla", "pip"):
        output = subprocess.check_output([sys.executable, *sys.argv, "--kind", kind], text=True)
        seconds, peak = map(float, output.split()[-2:])
        stock = stock or seconds
        print(f"{kind}: {seconds:.2f} s a step ({seconds / stock:.2f} of stock), peak {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
