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
from ontarget.verdicts.reliability import FILE

DEV = 151  # lines of each file that the rules were fitted on; the rest were held out


def references(data_dir: Path) -> pd.DataFrame:
    """Every line of every reference `file`, with the variety that the file's name asks for."""
    parts = []
    for path in sorted((data_dir / "ntrex").glob("*-ref.*.txt")):
        code = path.name.split(".")[1]
        rows = ot.read_answers(path, language=code)
        parts.append(rows.assign(file=code, variety=languages.variety(code), line=range(len(rows))))
    return pd.concat(parts, ignore_index=True)


def scored(rows: pd.DataFrame, detector: str) -> pd.DataFrame:
    """Those of the rows whose language the detector knows, with `passed`."""
    with warnings.catch_warnings(action="ignore"):  # they would quote the figures that are being measured
        rows = ot.score(rows[rows["variety"].map(BUILT_IN[detector]().knows)], detector=detector)
    return rows.assign(passed=rows["verdict"] == "ok")


def rates(rows: pd.DataFrame, own: pd.DataFrame, detector: str) -> pd.DataFrame:
    """A row for each variety of the scored rows, `own`. A language filed only under its scripts is also scored bare."""
    bare = rows[~rows["language"].isin(rows["variety"])]
    both = pd.concat([own, scored(bare.assign(variety=bare["language"], script=None), detector)])
    table = both.groupby("variety")["passed"].agg(passed="sum", n="size")
    return table.rename_axis("language").reset_index().assign(detector=detector)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    rows = references(parser.parse_args().data_dir)
    judged = {detector: scored(rows, detector) for detector in BUILT_IN}
    table = pd.concat(rates(rows, own, detector) for detector, own in judged.items())
    table[["detector", "language", "passed", "n"]].to_csv(FILE, index=False)
    for detector, own in judged.items():
        whole, held_out = (part.groupby("file")["passed"].mean() for part in (own, own[own["line"] >= DEV]))
        print(
            f"{detector}: knows {len(whole)} of {rows['file'].nunique()} files; {(whole >= 0.97).sum()} reach 97% "
            f"({(held_out >= 0.97).sum()} on the held-out lines); under 90%: {whole[whole < 0.9].round(2).to_dict()}"
        )


if __name__ == "__main__":
    main()
