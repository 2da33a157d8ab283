"""`ot.reliability`: how much professional text passes in each language, as `benchmarks/ntrex.py` measured it."""

from collections.abc import Iterable
from functools import cache

import pandas as pd

from ontarget import languages as known
from ontarget.errors import check_choice
from ontarget.storage import DATA
from ontarget.verdicts.detectors import BUILT_IN

FILE = DATA / "reliability.csv"
TRUSTED = 0.9


@cache
def _measured(detector: str) -> pd.DataFrame:
    rows = pd.read_csv(FILE, keep_default_na=False)
    rows = rows[rows["detector"] == detector].set_index("language")
    return rows.assign(pass_rate=rows["passed"] / rows["n"])[["pass_rate", "n"]]


def reliability(languages: str | Iterable[str] | None = None, *, detector: str = "auto") -> pd.DataFrame:
    """For each `language`, its `name`, and the `pass_rate` of `n` professionally translated news sentences (NTREX).

    A right answer is `ok` about this often, so an on-target rate cannot be expected to exceed it. A language that was
    not measured has no rate, and `n` is 0.
    """
    check_choice("detector with measured rates:", detector, BUILT_IN)
    rows = _measured(detector)
    if languages is not None:
        rows = rows.reindex(known.varieties(languages)).fillna({"n": 0}).astype({"n": int})
    rows = rows.rename_axis("language").reset_index()
    return rows.assign(name=rows["language"].map(known.name))[["language", "name", "pass_rate", "n"]]


def doubts(detector: str, varieties: Iterable[str]) -> list[str]:
    """A sentence on each variety whose verdicts cannot be taken on trust."""
    rates, notes = _measured(detector)["pass_rate"], []
    for variety in sorted(set(varieties) - {known.UNKNOWN}):
        name = f"{known.name(variety)} ({variety})"
        if variety not in rates:
            notes.append(f"The reliability of verdicts in {name} is unmeasured with this detector.")
        elif rates[variety] < TRUSTED:
            notes.append(f"Verdicts in {name} are unreliable: {rates[variety]:.1%} of professional text passes.")
    return notes
