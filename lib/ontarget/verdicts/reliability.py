"""`ot.reliability`: how much professional text passes in each language, as `benchmarks/ntrex.py` measured it."""

from collections.abc import Iterable
from functools import cache

import pandas as pd

from ontarget.errors import check_choice
from ontarget.languages import UNKNOWN, name, varieties
from ontarget.storage import DATA

FILE = DATA / "reliability.csv"
TRUSTED = 0.9  # a language with a lower pass rate gets no rate that rests on verdicts


def reliability(languages: str | Iterable[str] | None = None, *, detector: str = "auto") -> pd.DataFrame:
    """Return each `language`, its `name`, and the `pass_rate` of `n` professionally translated news sentences (NTREX).

    A right answer is `ok` about this often, so an on-target rate cannot be expected to exceed it. A language under 90%
    gets no such rate. A language that was not measured has no `pass_rate`, and `n` is 0.
    """
    measured = _measurements()
    check_choice("detector with measured rates:", detector, measured["detector"].unique())
    rows = measured[measured["detector"] == detector].set_index("language")
    if languages is not None:
        rows = rows.reindex(varieties(languages)).fillna({"n": 0}).astype({"n": int})
    rows = rows.rename_axis("language").reset_index()
    rows["name"] = rows["language"].map(name)
    return rows[["language", "name", "pass_rate", "n"]]


def pass_rate(detector_name: str, variety: str) -> float | None:
    """Return the share of professional text that passes, or None if it was not measured."""
    return _pass_rates().get((detector_name, variety))


def is_unreliable(detector_name: str, variety: str) -> bool:
    """Return whether the detector was measured on this variety, and fails too much professional text."""
    rate = pass_rate(detector_name, variety)
    return rate is not None and rate < TRUSTED


def doubts(detector: str, varieties: Iterable[str]) -> list[str]:
    """Return a sentence on each variety whose verdicts are unreliable, or were never measured."""
    notes = []
    for variety in sorted(set(varieties) - {UNKNOWN}):
        language = f"{name(variety)} ({variety})"
        rate = pass_rate(detector, variety)
        if rate is None:
            notes.append(f"The reliability of verdicts in {language} is unmeasured with this detector.")
        elif rate < TRUSTED:
            notes.append(
                f"Verdicts in {language} are unreliable: {rate:.1%} of professional text passes, so they give no rate."
            )
    return notes


@cache
def _measurements() -> pd.DataFrame:
    rows = pd.read_csv(FILE, keep_default_na=False)
    return rows.assign(pass_rate=rows["passed"] / rows["n"])


@cache
def _pass_rates() -> dict[tuple[str, str], float]:
    return _measurements().set_index(["detector", "language"])["pass_rate"].to_dict()
