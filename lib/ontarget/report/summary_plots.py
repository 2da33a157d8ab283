"""Plots of what `ot.summarize` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from ontarget.errors import check_columns
from ontarget.report import labels
from ontarget.report.canvas import COLOURS, Chart, canvas, drawable, legend
from ontarget.report.names import SYMBOLS
from ontarget.report.plot_parts import MANY, chosen, errors, facets, look, name_metric, name_rows, ranked
from ontarget.scoring.metrics import sign
from ontarget.values import several

_LINES = "Lines: 95% intervals"


def sweep(
    summary: pd.DataFrame, x: str, *, metrics: str | Sequence[str] | None = None, width: str | None = None
) -> Chart:
    """Each metric over a setting, with its interval. Rows without the setting, such as Vanilla, are dashed levels."""
    data, names = chosen(summary, metrics)
    check_columns(data, [x], "plot.sweep (summarize with the setting in by=)")
    rows, setting = data.reset_index(drop=True), SYMBOLS.get(x, x)
    panels, keys = facets(rows, labels.keys(rows, without=[x, "method"]), most=MANY - 2)
    series = labels.row_labels(rows, keys)
    if not keys:
        marks = np.where(labels.selecting(rows), " †", "")
        series[:] = np.char.add(np.where(rows[x].isna(), f"Without {setting}", f"With {setting}"), marks)
    looks, handles = {name: look(i) for i, name in enumerate(series.unique())}, {}
    places = [(panel, metric) for panel in panels.unique() for metric in names]
    with canvas(width, 1.8, len(places), columns=len(names) if len(places) > len(names) > 1 else 3) as (figure, axes):
        for axis, (panel, metric) in zip(axes, places):
            shown = rows[(rows["metric"] == metric) & (panels == panel)].sort_values(x)
            for name, own in shown.groupby(series, sort=False):
                for level in own.loc[own[x].isna(), "value"]:
                    handles[name] = axis.axhline(level, color=looks[name]["color"], linestyle="--")
                if len(own := own[own[x].notna()]):
                    (handles[name],) = axis.plot(own[x], own["value"], **looks[name])
                    axis.fill_between(own[x], own["low"], own["high"], color=looks[name]["color"], alpha=0.13, lw=0)
            axis.set(xlabel=setting, title=panel)
            _scale(axis, rows[x].dropna())
            name_metric(axis.yaxis, metric)
        legend(figure, {name: handles[name] for name in looks if name in handles}, "Bands: 95% intervals")
    return Chart(figure, data)


def _scale(axis: Any, grid: pd.Series) -> None:
    is_wide = len(grid) and grid.min() > 0 and grid.max() / grid.min() >= 50
    axis.set_xscale("log" if is_wide else "linear")
    if grid.nunique() <= 6 or is_wide:
        ticks = sorted(grid.unique())[:: max(1, grid.nunique() // 5)]
        axis.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axis.minorticks_off()


def heatmap(summary: pd.DataFrame, metric: str = "on_target", *, width: str = "page") -> Chart:
    """Methods by languages. Lighter is better."""
    import seaborn

    data, _ = chosen(summary, metric)
    check_columns(data, ["language"], "plot.heatmap")
    rows = data.reset_index(drop=True)
    rows["_row"] = labels.row_labels(rows, labels.keys(rows, without=["language"])).map(drawable)
    grid = rows.pivot_table("value", "_row", "language", sort=False)
    grid = grid.reindex(ranked(rows["_row"], sign(metric) * rows["value"]))
    shades: dict[str, Any] = {"cmap": "cividis" if sign(metric) > 0 else "cividis_r"}
    if labels.title(metric).endswith("(%)"):
        shades |= {"vmin": 0, "vmax": 100}
    with canvas(width, 0.35 + 0.19 * len(grid)) as (figure, (axis,)):
        bar = {"label": labels.title(metric)}
        seaborn.heatmap(grid, ax=axis, annot=True, fmt=".0f", cbar_kws=bar, yticklabels=True, **shades)
        axis.set(xlabel="", ylabel="")
        axis.tick_params(rotation=0, length=0)
    return Chart(figure, data)


def bars(summary: pd.DataFrame, metrics: str | Sequence[str] | None = None, *, width: str = "page") -> Chart:
    """A bar with its interval for each row of a summary, and a panel for each metric."""
    data, names = chosen(summary, metrics)
    return _by_rows(data, names, width, as_bars=True)


def _by_rows(data: pd.DataFrame, names: list[str], width: str, *, as_bars: bool) -> Chart:
    """A row for each system, in the order of the first metric if there are many."""
    rows = data.reset_index(drop=True)
    panels, keys = facets(rows, labels.keys(rows))
    systems = labels.row_labels(rows, keys)
    order = ranked(systems, sign(names[0]) * rows["value"].where(rows["metric"] == names[0]))
    places = [(panel, metric) for panel in panels.unique() for metric in names]
    columns = len(names) if 1 < len(names) <= 4 else 3
    with canvas(width, 0.55 + 0.16 * len(order), len(places), columns=columns, sharey=True) as (figure, axes):
        for axis, (panel, metric) in zip(axes, places):
            own = rows[(rows["metric"] == metric) & (panels == panel)]
            at = systems[own.index].map(order.index)
            if as_bars:
                axis.barh(at, own["value"], xerr=errors(own), color=COLOURS[5], error_kw={"lw": 0.7})
            else:
                axis.errorbar(own["value"], at, xerr=errors(own), linestyle="", elinewidth=0.7, **look(0))
                axis.grid(axis="y", lw=0.3, alpha=0.5)
            if panel != places[0][0]:
                axis.sharex(axes[names.index(metric)])
            axis.set_title(panel)
            name_rows(axis, order)
        for axis, (_, metric) in zip(axes, places):
            name_metric(axis.xaxis, metric, turn=len(set(map(sign, names))) > 1)
        figure.supxlabel(_LINES, fontsize=6)
    return Chart(figure, data)


def gain_against_harm(
    summary: pd.DataFrame, *, gain: str = "on_target", harm: str | Sequence[str] = "echo", width: str | None = None
) -> Chart:
    """Each method as a point with both intervals, in a panel for each kind of harm. Many methods get a row each."""
    data, names = chosen(summary, [gain, *several(harm)])
    rows = data.assign(_label=labels.row_labels(data, labels.keys(data)))
    gains, handles = rows[rows["metric"] == gain].reset_index(drop=True), {}
    if len(gains) > MANY:
        return _by_rows(data, names, width or "page", as_bars=False)
    with canvas(width, 2.0, len(names) - 1, sharey=True) as (figure, axes):
        for axis, name in zip(axes, names[1:]):
            for i, label in enumerate(gains["_label"]):
                point = gains.loc[[i]].merge(rows[rows["metric"] == name], on="_label", suffixes=("", "_harm"))
                spread = {"xerr": errors(point, "_harm"), "yerr": errors(point), "elinewidth": 0.4}
                axis.errorbar(point["value_harm"], point["value"], markersize=4.5, **spread, **look(i))
                handles[label] = Line2D([], [], linestyle="", markersize=4.5, **look(i))
            name_metric(axis.xaxis, name)
        name_metric(axes[0].yaxis, gain)
        legend(figure, handles, _LINES)
    return Chart(figure, data)
