"""The two papers' own figures, always marked as published."""

import pandas as pd

from ontarget.columns import FIGURES
from ontarget.errors import check_choice
from ontarget.scoring.metrics import METRICS
from ontarget.storage import DATA


def published(paper: str, *, table: str | int | None = None, task: str | None = None) -> pd.DataFrame:
    """The figures of `respond` or `antilm`, in the form and scale of a summary, so that `ot.table` takes them."""
    rows = pd.read_csv(DATA / "published.csv", dtype={"table": str}, keep_default_na=False, na_values=[""])
    check_choice("paper", paper, rows["paper"].unique())
    rows = rows[rows["paper"] == paper]
    if table is not None:
        check_choice("table", str(table), rows["table"].unique())
        rows = rows[rows["table"] == str(table)]
    if task is not None:
        check_choice("task", task, rows["task"].unique())
        rows = rows[rows["task"] == task]
    rate = rows["metric"].map(lambda name: name in METRICS and METRICS[name].rate)
    rows = rows.assign(
        model=rows["model"] + " (published)",
        value=rows["value"].where(~rate, rows["value"] / 100),
        signature=rows["note"].fillna(""),
        **dict.fromkeys(("low", "high", "n", "p"), float("nan")),
    )
    styled = rows.groupby(["table", "task", "method"])["style"].transform("nunique") > 1
    rows["method"] = rows["method"].where(~styled, rows["method"] + " [" + rows["style"] + "]")
    keys = [c for c in ("table", "task", "num_beams", "source_language") if rows[c].nunique(dropna=False) > 1]
    return rows[["model", *keys, "method", "language", *FIGURES]].reset_index(drop=True)


def arm_name(arm: str) -> str:
    """A training arm as the paper's tables name it."""
    return "Vanilla" if arm == "vanilla" else arm.upper().replace("_", " ").replace("E-", "e-")
