"""Verdicts on the confusion benchmark's published answers, beside a plain langdetect loop over them.

python benchmarks/scoring.py --data-dir DIR
"""

import argparse
import contextlib
import multiprocessing
import random
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import langdetect
import pandas as pd
import wordfreq

import ontarget as ot


def langdetect_loop(answers: pd.DataFrame) -> None:
    for answer in answers["answer"]:
        with contextlib.suppress(langdetect.LangDetectException):
            langdetect.detect(answer)


def timed(judge: Callable, answers: pd.DataFrame) -> tuple[float, float]:
    """Return the seconds that it took, and the process's peak memory in GB."""
    start = time.perf_counter()
    judge(answers)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def timed_from_cold(judge: Callable, answers: pd.DataFrame) -> tuple[float, float]:
    """Time it in a new process, so that loading the detectors and word lists counts."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed, judge, answers).result()


def long_answer(size: int) -> pd.DataFrame:
    """Return one answer of Chinese with English words in it, under as long a prompt."""
    english = [f" {word} " for word in wordfreq.top_n_list("en", 500)]
    words = wordfreq.top_n_list("zh", 5000) + english + ["。"] * 300
    answer = "".join(random.Random(size).choices(words, k=size))[:size]
    prompt = "".join(random.Random(size + 1).choices(words, k=size))[:size]
    return pd.DataFrame({"answer": [answer], "prompt": prompt, "language": "zh"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    with_prompts = ot.dataset("lcb_answers", data_dir=parser.parse_args().data_dir)
    answers = with_prompts.drop(columns="prompt")
    jobs = {
        "langdetect": (langdetect_loop, answers),
        "ours": (ot.score, answers),
        "with prompts": (ot.score, with_prompts),
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _round in range(3):
        for name, job in jobs.items():
            seconds, _ = timed_from_cold(*job)
            times[name].append(seconds)
    baseline = statistics.median(times["langdetect"])
    for name in jobs:
        seconds = statistics.median(times[name])
        print(f"{len(answers)} answers, {name}: {seconds:.1f} s, {baseline / seconds:.1f}x")

    # Each copy differs, so that no verdict comes from a cache. The loop's time is taken to grow with the rows.
    for copies in (4, 16):
        many = pd.concat(with_prompts.assign(answer=answers["answer"] + " " * n) for n in range(copies))
        seconds, peak = timed_from_cold(ot.score, many)
        speed_up = baseline * copies / seconds
        print(f"{len(many)} answers, with prompts: {seconds:.1f} s, {speed_up:.1f}x, peak {peak:.2f} GB")

    ot.score(long_answer(5_000))  # loads the lists
    for size in (10_000, 100_000):
        print(f"one answer of {size:,} characters: {timed(ot.score, long_answer(size))[0]:.2f} s")


if __name__ == "__main__":
    main()
