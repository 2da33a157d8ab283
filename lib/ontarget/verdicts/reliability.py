"""`ot.reliability`: how much professional text passes in each language, as `benchmarks/ntrex.py` measured it."""

from collections.abc import Iterable
from functools import cache

import pandas as pd

from ontarget.errors import check_choice
from ontarget.languages import UNKNOWN, name, varieties
from ontarget.storage import DATA

FILE = DATA / "reliability.csv"
# Verdicts in a language are reliable if these shares of its sentences, and of its passages of five, pass.
TRUSTED = 0.9
TRUSTED_PASSAGES = 0.85


def reliability(languages: str | Iterable[str] | None = None, *, detector: str = "auto") -> pd.DataFrame:
    """Return each `language`, its `name`, and the `pass_rate` of `n` professionally translated news sentences (NTREX).

    `passage_pass_rate` is that of five sentences together. A right answer is `ok` about this often, so an on-target
    rate cannot be expected to exceed it. Under 90% of sentences or 85% of passages, a language is `unreliable`, and
    gets no such rate. A language that was not measured has no pass rates, and `n` is 0.
    """
    measured = _measurements()
    check_choice("detector with measured rates:", detector, measured.index.unique("detector"))
    rows = measured.loc[detector]
    if languages is not None:
        rows = rows.reindex(varieties(languages))
        rows = rows.assign(n=rows["n"].fillna(0).astype(int), unreliable=rows["unreliable"].eq(True))
    rows = rows.rename_axis("language").reset_index()
    rows["name"] = rows["language"].map(name)
    return rows[["language", "name", "pass_rate", "n", "passage_pass_rate", "unreliable"]]


def is_unreliable(detector_name: str, variety: str) -> bool:
    """Return whether the detector was measured on this variety, and fails too much professional text."""
    measured = _by_detector_and_variety().get((detector_name, variety))
    return measured is not None and measured["unreliable"]


def doubts(detector: str, varieties: Iterable[str]) -> list[str]:
    """Return a sentence on each variety whose verdicts are unreliable, or were never measured."""
    notes = []
    for variety in sorted(set(varieties) - {UNKNOWN}):
        measured = _by_detector_and_variety().get((detector, variety))
        if measured is not None and not measured["unreliable"]:
            continue
        language = f"{name(variety)} ({variety})"
        if measured is None:
            notes.append(f"The reliability of verdicts in {language} is unmeasured with this detector.")
        else:
            notes.append(
                f"Verdicts in {language} are unreliable, and give no rate: {measured['pass_rate']:.0%} of "
                f"professional sentences pass, and {measured['passage_pass_rate']:.0%} of passages."
            )
    return notes


@cache
def _measurements() -> pd.DataFrame:
    rows = pd.read_csv(FILE, keep_default_na=False, index_col=["detector", "language"])
    rows["pass_rate"] = rows["passed"] / rows["n"]
    rows["passage_pass_rate"] = rows["passages_passed"] / rows["passages"]
    rows["unreliable"] = (rows["pass_rate"] < TRUSTED) | (rows["passage_pass_rate"] < TRUSTED_PASSAGES)
    return rows


@cache
def _by_detector_and_variety() -> dict:
    return _measurements().to_dict("index")
