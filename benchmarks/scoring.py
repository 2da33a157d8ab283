"""Verdicts on the confusion benchmark's published answers, beside a plain langdetect loop over them.

python benchmarks/scoring.py --data-dir DIR
"""

import argparse
import contextlib
import resource
import time
from pathlib import Path

import langdetect
import pandas as pd

import ontarget as ot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    answers = pd.concat(map(ot.read_answers, sorted((parser.parse_args().data_dir / "lcb" / "outputs").glob("*.csv"))))
    # Each copy differs, so that no verdict comes from a cache.
    tenfold = pd.concat(answers.assign(answer=answers["answer"] + " " * n) for n in range(1, 11))
    seconds = []
    for rows in (answers, tenfold):
        start = time.perf_counter()
        ot.score(rows)
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    start = time.perf_counter()
    for answer in answers["answer"]:
        with contextlib.suppress(langdetect.LangDetectException):
            langdetect.detect(answer)
    theirs = time.perf_counter() - start
    print(f"{len(answers)} answers: langdetect {theirs:.1f} s, ours {seconds[0]:.1f} s, {theirs / seconds[0]:.1f}x")
    print(f"ten times the rows: {seconds[1]:.1f} s ({seconds[1] / seconds[0]:.1f} times), peak {peak:.2f} GB")


if __name__ == "__main__":
    main()
