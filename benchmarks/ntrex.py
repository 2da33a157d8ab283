"""Measure how much professional text passes in each language, and write data/reliability.csv.

python benchmarks/ntrex.py --data-dir DIR
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd

import ontarget as ot
from ontarget import languages
from ontarget.verdicts.detectors import BUILT_IN
from ontarget.verdicts.reliability import FILE, TRUSTED, TRUSTED_PASSAGES

FITTED_LINES = 151  # the rules were fitted on so many lines of each file; the rest were held out
PASSAGE_LINES = 5


def read_sentences(data_dir: Path) -> pd.DataFrame:
    """Return every `line` of every reference `file`, with the `variety` that the file's name asks for."""
    files = []
    for path in sorted((data_dir / "ntrex").glob("*-ref.*.txt")):
        code = path.name.split(".")[1]
        lines = path.read_text("utf-8").removesuffix("\n").split("\n")
        columns = {"file": code, "variety": languages.variety(code), "line": range(len(lines)), "answer": lines}
        files.append(pd.DataFrame(columns))
    return pd.concat(files, ignore_index=True)


def as_passages(sentences: pd.DataFrame) -> pd.DataFrame:
    """Join neighbouring sentences. An answer has several, and one that is misjudged fails it."""
    passages = sentences.groupby(["file", "variety", sentences["line"] // PASSAGE_LINES])
    return passages["answer"].agg(" ".join).reset_index()


def judge(texts: pd.DataFrame, detector: str) -> pd.DataFrame:
    """Return the texts whose variety the detector knows, with whether each `passed`."""
    known = texts[texts["variety"].map(BUILT_IN[detector]().knows)]
    with warnings.catch_warnings(action="ignore"):  # they would quote the figures that are being measured
        scored = ot.score(known.assign(language=known["variety"]), detector=detector)
    return known.assign(passed=scored["verdict"] == "ok")


def count_passes(judged: pd.DataFrame, detector: str) -> pd.DataFrame:
    """Return `passed` and `n` for each variety. A language that is filed only by script is also judged bare."""
    bare_tags = judged["variety"].map(languages.tag)
    only_by_script = judged.assign(variety=bare_tags)[~bare_tags.isin(judged["variety"])]
    judged = pd.concat([judged, judge(only_by_script, detector)])
    return judged.groupby("variety")["passed"].agg(passed="sum", n="size").rename_axis("language")


def report(detector: str, sentences: pd.DataFrame, passages: pd.DataFrame) -> None:
    """Print the rates file by file, since the table pools the files of one variety."""
    rates = sentences.groupby("file")["passed"].mean()
    held_out_rates = sentences[sentences["line"] >= FITTED_LINES].groupby("file")["passed"].mean()
    passage_rates = passages.groupby("file")["passed"].mean()
    print(f"{detector}: knows {len(rates)} files")
    print(f"  {(rates >= 0.97).sum()} reach 97% ({(held_out_rates >= 0.97).sum()} on the held-out lines)")
    print(f"  sentences under {TRUSTED:.0%}: {rates[rates < TRUSTED].round(2).to_dict()}")
    low_passage_rates = passage_rates[passage_rates < TRUSTED_PASSAGES]
    print(f"  passages under {TRUSTED_PASSAGES:.0%}: {low_passage_rates.round(2).to_dict()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    sentences = read_sentences(parser.parse_args().data_dir)
    passages = as_passages(sentences)
    print(f"{sentences['file'].nunique()} files")
    tables = {}
    for detector in BUILT_IN:
        judged_sentences = judge(sentences, detector)
        judged_passages = judge(passages, detector)
        report(detector, judged_sentences, judged_passages)
        passage_counts = count_passes(judged_passages, detector).set_axis(["passages_passed", "passages"], axis=1)
        tables[detector] = count_passes(judged_sentences, detector).join(passage_counts)
    pd.concat(tables, names=["detector"]).to_csv(FILE)


if __name__ == "__main__":
    main()
