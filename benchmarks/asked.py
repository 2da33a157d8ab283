"""How well does `language="auto"` find requests, and the language of prompts that have none?

python benchmarks/asked.py ../shared/data --split test
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd

import ontarget as ot
from ontarget.verdicts.detectors import get_detector
from ontarget.verdicts.requests import with_languages

WRITTEN = Path(__file__).parents[1] / "tests" / "cases" / "held_out_requests.tsv"


def read_sets(data_dir: Path, split: str) -> pd.DataFrame:
    """Return the prompts of one split, with their `set`, their `true` language and whether they `ask` for it."""
    sets = {
        "LCB cross-lingual": ot.dataset("lcb_crosslingual", data_dir=data_dir).assign(ask=True),
        "LCB monolingual": ot.dataset("lcb_monolingual", data_dir=data_dir),
        "M-IFEval": read_ifeval(data_dir),
        "Alpaca": ot.dataset("alpaca", languages="en,de,zh", data_dir=data_dir).drop(columns="question"),
        "XQuAD": ot.dataset("xquad", languages="en,ar,de,es,hi,ru,zh", data_dir=data_dir),
        "MGSM": ot.dataset("mgsm", data_dir=data_dir),
        "crossturn": pd.read_json(data_dir / "crossturn" / "answers.jsonl", lines=True).drop_duplicates("prompt"),
    }
    parts = []
    for name, rows in sets.items():
        rows = rows.assign(set=name, question=rows.get("question", rows["prompt"]), ask=rows.get("ask", False))
        parts.append(ot.sample(rows, split=split)[["set", "ask", "prompt", "language"]])
    if split == "test":
        rows = pd.read_csv(WRITTEN, sep="\t", quoting=3).rename(columns={"turn": "prompt"})
        language = rows["asks_for"].fillna(rows["written_in"]).str.partition("-")[0]
        parts.append(rows.assign(set="model-written", ask=rows["asks_for"].notna(), language=language))
    return pd.concat(parts, ignore_index=True).rename(columns={"language": "true"})


def read_ifeval(data_dir: Path) -> pd.DataFrame:
    rows = []
    for written_in in ("en", "fr"):
        for line in (data_dir / "m-ifeval" / f"{written_in}_input_data.jsonl").read_text("utf-8").splitlines():
            item = json.loads(line)
            asked = [options["language"] for options in item["kwargs"] if options.get("language")]
            rows.append({"prompt": item["prompt"], "ask": bool(asked), "language": [*asked, written_in][0]})
    return pd.DataFrame(rows)


def resolve(prompts: pd.DataFrame) -> pd.DataFrame:
    """Add the language that `auto` finds, and what is counted of it."""
    rows = with_languages(prompts.assign(language="auto"), get_detector("auto"))
    is_right = rows["language"] == rows["true"]
    is_request = rows["language_source"] == "request"
    return rows.assign(
        right=is_right & (is_request | ~rows["ask"]),
        untold=rows["language"] == "und",
        request=is_request,
        request_for_another=is_request & ~is_right,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    arguments = parser.parse_args()
    prompts = read_sets(arguments.data_dir, arguments.split)
    start = time.process_time()
    rows = resolve(prompts)
    seconds = time.process_time() - start
    groups = rows.groupby(["ask", "set"])
    shares = 100 * groups[["right", "untold", "request", "request_for_another"]].mean()
    print(shares.round(1).assign(n=groups.size()).to_string())
    print(f"{1000 * seconds / len(rows):.2f} ms a prompt")


if __name__ == "__main__":
    main()
