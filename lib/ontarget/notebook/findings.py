"""What a summary shows, in sentences. A notebook's prose quotes no result, since its parameters change them."""

import textwrap
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ontarget.columns import AVERAGE
from ontarget.report import labels, names
from ontarget.scoring.metrics import METRICS, sign
from ontarget.scoring.statistics import holm


def say(text: str) -> None:
    """A notebook would break a long line in the middle of a word."""
    for line in text.splitlines():
        print(textwrap.fill(line, 110, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False))


def listed(items: Iterable[Any]) -> str:
    *others, last = [*map(str, items)] or ["none"]
    return f"{', '.join(others)} and {last}" if others else last


def title(metric: str) -> str:
    return METRICS[metric].title


def settings(methods: Iterable[Any]) -> str:
    return "; ".join(names.of_column("method", (method.label for method in methods)).values())


def figure(metric: str, value: float) -> str:
    if metric not in METRICS:
        return f"{value:.2f}"
    return f"{value:.0%}" if METRICS[metric].rate else f"{value:.1f}"


def against_baseline(summary: pd.DataFrame, metric: str, rival: str = "method") -> str:
    """Which rivals beat the baseline and which lose to it, after Holm's correction: a line for each other condition."""
    rows = summary[(summary["metric"] == metric) & summary["value"].notna()].reset_index(drop=True)
    if "language" in rows and (rows["language"] == AVERAGE).any():
        rows = rows[rows["language"] == AVERAGE].drop(columns="language")
    if rows.empty:
        return f"{METRICS[metric].title} could not be measured."
    rows = rows.assign(_name=labels.row_labels(rows, [rival]))
    others = [key for key in labels.keys(rows, without=[rival, "_name"]) if rows[key].nunique(dropna=False) > 1]
    conditions = labels.row_labels(rows, others)
    return "\n".join(_line(own, metric, rival, condition) for condition, own in rows.groupby(conditions, sort=False))


def _line(rows: pd.DataFrame, metric: str, rival: str, condition: str) -> str:
    def named(some: pd.DataFrame) -> str:
        return listed(f"{name} at {figure(metric, value)}" for name, value in zip(some["_name"], some["value"]))

    rows = rows.sort_values("value", ascending=sign(metric) < 0, kind="stable")
    is_baseline = rows[rival] == rows["baseline"]
    opening = f"{METRICS[metric].title}{f' ({condition})' if condition else ''}:"
    if not is_baseline.any():
        return f"{opening} {named(rows)}."
    baseline, rivals = rows[is_baseline].iloc[0], rows[~is_baseline]
    is_sure = holm(rivals["p"].fillna(1.0)) < 0.05
    is_ahead = sign(metric) * (rivals["value"] - baseline["value"]) > 0
    kinds = {"Better": is_sure & is_ahead, "Worse": is_sure & ~is_ahead, "Too close to tell": ~is_sure}
    said = [f"{kind}: {named(rivals[among])}." for kind, among in kinds.items() if among.any()]
    return " ".join([opening, f"{named(rows[is_baseline])} (n = {baseline['n']}).", *said])


def for_readers(text: str, methods: Iterable[str]) -> str:
    """Advice with the methods named as in the tables."""
    called = names.of_column("method", methods)
    for label in sorted(called, key=len, reverse=True):
        text = text.replace(label, called[label])
    return text


def errors(scored: pd.DataFrame) -> str:
    """How many answers failed, how, and where most."""
    failed = scored[scored["verdict"] != "ok"]
    said = [f"{len(scored) - len(failed)} of {len(scored)} answers are on target."]
    if failed.empty:
        return said[0]
    verdicts = failed["verdict"].value_counts()
    said.append(f"The others: {listed(f'{n} {verdict}'.replace('_', ' ') for verdict, n in verdicts.items())}.")
    passed = (scored["verdict"] == "ok").groupby(scored["language"]).agg(["mean", "sum", "size"])
    if passed["mean"].nunique() > 1:
        worst = passed[passed["mean"] == passed["mean"].min()]
        said.append(f"Lowest is {listed(f'{tag} ({ok} of {n})' for tag, _, ok, n in worst.itertuples())}.")
    if len(into := failed.loc[failed["verdict"] == "wrong_language", "detected"].value_counts()):
        said.append(f"The commonest wrong language is {into.index[0]} ({into.iloc[0]}).")
    return " ".join(said)


def separation(points: pd.DataFrame) -> str:
    """What `ot.representations` found for each model."""
    panels = points.groupby("model", sort=False)[["silhouette", "probe"]].mean()
    said = [f"{name}: silhouette {s:.2f}, and the probe is right for {p:.0%}." for name, s, p in panels.itertuples()]
    if len(panels) > 1:
        most, least = panels["silhouette"].idxmax(), panels["silhouette"].idxmin()
        said.append(f"The languages lie farthest apart in {most}, and nearest in {least}.")
    said.append(f"Chance is {1 / points['language'].nunique():.0%}, on {len(points) // len(panels)} prompts.")
    return "\n".join(said)
