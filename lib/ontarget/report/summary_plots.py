"""Plots of figures with intervals: what `ot.summarize` returns, and the probes of `ot.train`."""

import itertools
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ontarget.columns import AVERAGE, OVERALL, SYMBOLS
from ontarget.errors import InputError, check_columns
from ontarget.report import labels
from ontarget.report.canvas import (
    COLOURS,
    MANY,
    Chart,
    canvas,
    facets,
    label_rows,
    legend,
    look,
    mark_missing,
    ranked,
    shade,
    title_panel,
)
from ontarget.scoring.lookup import metric_in
from ontarget.scoring.metrics import Metric
from ontarget.values import several

Metrics = str | Sequence[str]
_LINES = "Lines: 95% intervals"


def _figures(summary: pd.DataFrame, metrics: Metrics | None) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows to draw, and their metrics in the order that was asked for."""
    check_columns(summary, ["metric", "value", "low", "high"], "This plot")
    names = several(summary["metric"].unique() if metrics is None else metrics)
    return labels.figures(summary, names), names


def _errors(rows: pd.DataFrame) -> np.ndarray:
    """Return the intervals as matplotlib takes them: the distances below and above each value."""
    return np.nan_to_num(np.array([rows["value"] - rows["low"], rows["high"] - rows["value"]], dtype=float))


def _label_metric(scale: Any, metric: Metric, *, turn: bool = True, heading: str | None = None) -> None:
    """Label an x or y axis with a metric. With `turn`, better lies to the right. A y axis always rises."""
    turn = turn and scale.axis_name == "x"
    if scale.axis_name == "y":
        line_length = 30
    elif scale.axes.get_gridspec().ncols < 4:
        line_length = 24
    else:
        line_length = 15
    title = textwrap.fill(heading or metric.heading, line_length)
    if metric.higher_is_better is not None:
        if turn:
            scale.set_inverted(metric.sign < 0)
        title += "\nbetter →" if turn or metric.sign > 0 else "\n← better"
    scale.set_label_text(title)


def sweep(summary: pd.DataFrame, x: str, *, metrics: Metrics | None = None, width: str | None = None) -> Chart:
    """Draw each metric over a setting, with its interval. Rows without the setting, as Vanilla's, are dashed levels."""
    data, names = _figures(summary, metrics)
    check_columns(data, [x], "plot.sweep (summarize with the setting in by=)")
    panels, keys = facets(data, labels.keys(data, without=[x, "method"]), most=MANY - 2)
    curves = _curve_labels(data, x, keys)
    looks = {name: look(i) for i, name in enumerate(curves.unique())}
    places = list(itertools.product(panels.unique(), names))
    columns = len(names) if len(places) > len(names) > 1 else 3

    handles = {}
    with canvas(width, 1.8, len(places), columns=columns) as (figure, axes):
        for axis, (panel, metric) in zip(axes, places):
            shown = data[(data["metric"] == metric) & (panels == panel)].sort_values(x)
            for name, rows in shown.groupby(curves, sort=False):
                colour = looks[name]["color"]
                for level in rows.loc[rows[x].isna(), "value"]:
                    handles[name] = axis.axhline(level, color=colour, linestyle="--")
                points = rows[rows[x].notna()]
                if len(points):
                    (handles[name],) = axis.plot(points[x], points["value"], **looks[name])
                    axis.fill_between(points[x], points["low"], points["high"], color=colour, alpha=0.13, lw=0)
            title_panel(axis, panel)
            axis.set_xlabel(SYMBOLS.get(x, x))
            _set_scale(axis, data[x].dropna())
            _label_metric(axis.yaxis, metric_in(data, metric))
        legend(figure, {name: handles[name] for name in looks if name in handles}, "Bands: 95% intervals")
    return Chart(figure, data)


def _curve_labels(data: pd.DataFrame, x: str, keys: list[str]) -> pd.Series:
    """Return the curve or level that each row belongs to."""
    curves = labels.row_labels(data, keys)
    if not keys:
        setting = SYMBOLS.get(x, x)
        curves = data[x].isna().map({True: f"Without {setting}", False: f"With {setting}"})
        curves = curves.mask(labels.selecting(data), curves + " †")

    # A method's label holds its setting, so a curve runs through several methods. Two may not share a point.
    is_shared = data.duplicated([*labels.keys(data, without=["method"]), "metric"], keep=False)
    if (is_shared & data[x].notna()).any():
        raise InputError(
            f"Several methods have the same {x}, so they are not one curve. Summarize by what tells them apart, "
            f"as in by=['family', 'style', {x!r}]."
        )
    if is_shared.any():
        curves = curves.mask(is_shared, labels.row_labels(data, [*keys, "method"]))
    return curves


def _set_scale(axis: Axes, grid: pd.Series) -> None:
    """Put ticks at a setting's values, on a log scale if they span a wide range."""
    is_wide = len(grid) and grid.min() > 0 and grid.max() / grid.min() >= 50
    axis.set_xscale("log" if is_wide else "linear")
    if grid.nunique() <= 6 or is_wide:
        ticks = sorted(grid.unique())[:: max(1, grid.nunique() // 5)]
        axis.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axis.minorticks_off()


def heatmap(summary: pd.DataFrame, metric: str = "on_target", *, width: str = "page") -> Chart:
    """Draw methods by languages. Lighter is better."""
    data, _ = _figures(summary, metric)
    check_columns(data, ["language"], "plot.heatmap")
    systems = labels.row_labels(data, labels.keys(data, without=["language"]))
    languages = sorted(data["language"].unique(), key=lambda language: (language == AVERAGE, language == OVERALL))
    grid = data.assign(_system=systems).pivot(index="_system", columns="language", values="value")
    shown = metric_in(data, metric)
    grid = grid.reindex(index=ranked(systems, shown.sign * data["value"]), columns=languages)

    scale: dict[str, Any] = {"cmap": "cividis" if shown.sign > 0 else "cividis_r"}
    if shown.rate:
        scale.update(vmin=0, vmax=100)
    is_whole_enough = shown.rate or (shown.number_format == ".1f" and data["value"].abs().max() >= 10)
    digits = ".0f" if is_whole_enough else shown.number_format  # a cell has little room
    with canvas(width, 0.35 + 0.19 * len(grid)) as (figure, (axis,)):
        figure.colorbar(shade(axis, grid, lambda value: f"{value:z{digits}}", **scale), label=shown.heading)
    return Chart(figure, data)


def bars(
    summary: pd.DataFrame,
    metrics: Metrics | None = None,
    *,
    rename: Mapping[str, str] | None = None,
    order: Iterable[str] | None = None,
    width: str = "page",
) -> Chart:
    """Draw a bar with its interval for each row of a summary, and a panel for each metric.

    `rename` and `order` are those of `ot.table`.
    """
    data, names = _figures(summary, metrics)
    first = several(order or [])
    labels.check_values(summary, rename=rename or {}, order=first)
    return _by_rows(data, names, width, as_bars=True, rename=rename, first=first)


def _by_rows(
    data: pd.DataFrame,
    names: list[str],
    width: str,
    *,
    as_bars: bool,
    rename: Mapping[str, str] | None = None,
    first: Sequence[str] = (),
) -> Chart:
    """Draw a bar or a point for each system. Many are sorted by the first metric, unless `first` gives an order."""
    names = sorted(names, key=lambda name: labels.place(name, first))
    metrics = {name: metric_in(data, name) for name in names}
    headings = labels.value_names(data, "metric", rename)
    data = labels.in_order(data, labels.keys(data), first)
    panels, keys = facets(data, labels.keys(data), rename=rename)
    systems = labels.row_labels(data, keys, rename=rename)
    order = list(systems.unique())
    if not first:
        order = ranked(systems, metrics[names[0]].sign * data["value"].where(data["metric"] == names[0]))
    places = list(itertools.product(panels.unique(), names))
    columns = len(names) if 1 < len(names) <= 4 else 3
    has_both_signs = len({metric.sign for metric in metrics.values()}) > 1

    with canvas(width, 0.55 + 0.16 * len(order), len(places), columns=columns, sharey=True) as (figure, axes):
        for i, (axis, (panel, metric)) in enumerate(zip(axes, places)):
            rows = data[(data["metric"] == metric) & (panels == panel) & data["value"].notna()]
            heights = [order.index(system) for system in systems[rows.index]]
            if as_bars:
                axis.barh(heights, rows["value"], xerr=_errors(rows), color=COLOURS[5], error_kw={"lw": 0.7})
            else:
                axis.errorbar(rows["value"], heights, xerr=_errors(rows), linestyle="", elinewidth=0.7, **look(0))
                axis.grid(axis="y", lw=0.3, alpha=0.5)
            if i >= len(names):
                axis.sharex(axes[names.index(metric)])
            title_panel(axis, panel)
            label_rows(axis, order)
            mark_missing(axis, order, set(systems[rows.index]))
        for axis, (_, metric) in zip(axes, places):
            _label_metric(axis.xaxis, metrics[metric], turn=has_both_signs, heading=headings[metric])
        figure.supxlabel(_LINES, fontsize=6)
    return Chart(figure, data)


def gain_against_harm(
    summary: pd.DataFrame, *, gain: str = "on_target", harm: Metrics = "echo", width: str | None = None
) -> Chart:
    """Draw each method as a point with both intervals, in a panel for each harm. Many methods get a row each."""
    harms = several(harm)
    data, names = _figures(summary, [gain, *harms])
    rows = data.set_index(labels.row_labels(data, labels.keys(data)))
    gains = rows[rows["metric"] == gain]
    if len(gains) > MANY:
        return _by_rows(data, names, width or "page", as_bars=False)

    handles = {}
    with canvas(width, 2.0, len(harms), sharey=True) as (figure, axes):
        for axis, metric in zip(axes, harms):
            costs = rows[rows["metric"] == metric].reindex(gains.index)
            for i, system in enumerate(gains.index):
                x = costs.loc[[system]]
                y = gains.loc[[system]]
                marker = {"markersize": 4.5, **look(i)}
                axis.errorbar(x["value"], y["value"], xerr=_errors(x), yerr=_errors(y), elinewidth=0.4, **marker)
                handles[system] = Line2D([], [], linestyle="", **marker)
            _label_metric(axis.xaxis, metric_in(data, metric))
        _label_metric(axes[0].yaxis, metric_in(data, gain))
        legend(figure, handles, _LINES)
    return Chart(figure, data)


def training(probes: pd.DataFrame, metrics: Metrics, *, by_language: bool = False, width: str | None = None) -> Chart:
    """Draw probes over training steps: the mean over languages (English apart), and over a column `training_seed`.

    The band runs from the lowest seed to the highest, or with one seed, from the lowest language to the highest.
    Each value of a column `model` gets a panel.
    """
    data, names = _figures(probes, metrics)
    check_columns(data, ["arm", "step", "language"], "plot.training (after ot.train)")
    if (data["language"] != "en").any():
        data = data[data["language"] != "en"]
    keys = ["metric", *labels.keys(data, without=["model", "arm", "step", "language", "training_seed"]), "arm"]
    if by_language:
        keys.append("language")
    curves = labels.row_labels(data, keys)
    has_seeds = "training_seed" in data and data["training_seed"].nunique() > 1
    unit = "training_seed" if has_seeds else "language"

    models = labels.row_labels(data, data.filter(["model"]))
    looks = {name: look(i) for i, name in enumerate(curves.unique())}

    handles = {}
    with canvas(width, 1.9, models.nunique()) as (figure, axes):
        for axis, (model, shown) in zip(axes, data.groupby(models, sort=False)):
            for name, rows in shown.groupby(curves, sort=False):
                by_unit = rows.groupby(["step", unit])["value"].mean()
                steps = by_unit.groupby("step").agg(["mean", "min", "max"])
                (handles[name],) = axis.plot(steps.index, steps["mean"], **looks[name])
                axis.fill_between(steps.index, steps["min"], steps["max"], color=looks[name]["color"], alpha=0.15, lw=0)
            if names == ["gap"]:
                axis.axhline(0, color="grey", lw=0.5)
            if len(axes) > 1:
                title_panel(axis, model)
            axis.set(xlabel="Training step", ylabel="Mean over tokens")
            if len(names) == 1:
                _label_metric(axis.yaxis, metric_in(data, names[0]))
            axis.locator_params(axis="x", integer=True)

        count = data.groupby(curves)[unit].nunique().max()
        bands = f"Bands: the lowest to the highest of {count} {'seeds' if has_seeds else 'languages'}"
        legend(figure, handles, bands if count > 1 else None)
    return Chart(figure, data)
