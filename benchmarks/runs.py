"""Time and peak memory of reading and of resuming a large run folder, beside pandas reading the same lines.

python benchmarks/runs.py [ANSWERS]
"""

import argparse
import multiprocessing
import random
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

import ontarget as ot

MODEL, SETTINGS, TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 20, 34


def sweep(folder: Path, answers: int) -> pd.DataFrame:
    asked = ot.dataset("instructions", languages="fr,de")[["prompt", "language"]].to_dict("records")
    rows = [{**asked[n % len(asked)]} for n in range(answers // SETTINGS)]
    prompts = pd.DataFrame(rows).assign(prompt=lambda rows: rows["prompt"] + " (" + rows.index.astype(str) + ")")
    methods = ot.sweep(ot.AntiLM, gamma=[n / SETTINGS for n in range(SETTINGS)])
    return ot.generate(ot.load(MODEL), prompts, methods, run_dir=folder, progress=False)


def fill(folder: Path, answers: int) -> None:
    """The sweep's own records, with random words in place of decoding."""
    from ontarget.engine import batching

    class Random:
        def __init__(self, job: Any) -> None:
            self.job = job

        def result(self) -> dict[str, Any]:
            tokens = random.choices(range(1000, 49_000), k=TOKENS)
            return {"answer": self.job.row.model.tokenizer.decode(tokens), "token_ids": tokens, "finish": "length"}

    def decode(model: Any, prompts: Any, options: Any, batch_size: Any, counts: Any) -> Any:
        for jobs in prompts:
            yield [Random(job) for job in jobs], []

    random.seed(0)
    batching.decode = decode  # type: ignore[assignment]
    sweep(folder, answers)


def with_pandas(folder: Path, _: int) -> None:
    pd.DataFrame(pd.read_json(next(folder.glob("*.jsonl")), lines=True)["row"].tolist())


def read(folder: Path, answers: int) -> None:
    assert len(ot.read_run(folder)) == answers


def resume(folder: Path, answers: int) -> None:
    assert not sweep(folder, answers).attrs["tokens"]["computed"]


def resume_one_prompt(folder: Path, _: int) -> None:
    resume(folder, SETTINGS)


def load_only(*_: Any) -> None:
    ot.generate, ot.load(MODEL)  # noqa: B018


def measured(job: Callable, folder: Path, answers: int) -> tuple[float, float]:
    start = time.process_time()
    job(folder, answers)
    return time.process_time() - start, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def from_cold(job: Callable, folder: Path, answers: int) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, job, folder, answers).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", nargs="*", type=int, default=[50_000, 200_000])
    print("load_only: {:.1f} CPU seconds, peak {:.2f} GB".format(*from_cold(load_only, Path(), 0)))
    for count in parser.parse_args().answers:
        with tempfile.TemporaryDirectory() as name:
            from_cold(fill, Path(name), count)
            print(f"{count} answers, {sum(path.stat().st_size for path in Path(name).iterdir()) / 1e6:.0f} MB")
            for job in (with_pandas, read, resume, resume_one_prompt):
                seconds, peak = from_cold(job, Path(name), count)
                print(f"  {job.__name__}: {seconds:.1f} CPU seconds, peak {peak:.2f} GB", flush=True)
