"""What the plots share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ontarget.columns import CONDITIONS
from ontarget.errors import check_choice, check_columns
from ontarget.report import labels
from ontarget.report.canvas import COLOURS, MARKERS, drawable
from ontarget.scoring.metrics import METRICS, sign
from ontarget.values import several

MANY = 6  # more systems than these are sorted, and no longer told apart by colour


def look(i: int) -> dict[str, Any]:
    return {"color": COLOURS[i % len(COLOURS)], "marker": MARKERS[(i + i // len(COLOURS)) % len(MARKERS)]}


def chosen(summary: pd.DataFrame, metrics: str | Sequence[str] | None) -> tuple[pd.DataFrame, list[str]]:
    check_columns(summary, ["metric", "value", "low", "high"], "This plot")
    names = several(summary["metric"].unique() if metrics is None else metrics)
    for name in names:
        check_choice("metric in this summary:", name, summary["metric"].unique())
    return labels.figures(summary, names), names


def errors(rows: pd.DataFrame, suffix: str = "") -> np.ndarray:
    value = rows[f"value{suffix}"]
    return np.nan_to_num(np.array([value - rows[f"low{suffix}"], rows[f"high{suffix}"] - value], dtype=float))


def name_rows(axis: Any, names: Sequence[str]) -> None:
    axis.set_yticks(range(len(names)), [drawable(name) for name in names])
    axis.set_ylim(len(names) - 0.5, -0.5)


def name_metric(scale: Any, metric: str, *, turn: bool = True) -> None:
    """Label an x or y axis, and `turn` it if need be, so that better always lies to the right, or up."""
    title = textwrap.fill(labels.title(metric), 24 if scale.axis_name == "x" else 30)
    if metric in METRICS and METRICS[metric].higher_is_better is not None:
        if turn:
            scale.set_inverted(sign(metric) < 0)
        title += "\nbetter →" if turn or sign(metric) > 0 else "\n← better"
    scale.set_label_text(title)


def facets(frame: pd.DataFrame, keys: Sequence[str], *, most: int = MANY) -> tuple[pd.Series, list[str]]:
    """A panel's name for each row, and the keys that are left. More than `most` systems are parted by condition."""
    varying = [key for key in keys if frame[key].nunique(dropna=False) > 1]
    parting = [key for key in varying[:-1] if key in (*CONDITIONS, "direction")]
    if not parting or len(frame[varying].drop_duplicates()) <= most:
        return pd.Series("", index=frame.index), list(keys)
    return labels.row_labels(frame, parting), [key for key in keys if key not in parting]


def ranked(rows: pd.Series, values: pd.Series) -> list[str]:
    """The names of the rows as they came, or if there are many, from the highest mean value down."""
    means = values.groupby(rows, sort=False).mean()
    return list((means.sort_values(ascending=False, kind="stable") if len(means) > MANY else means).index)
