"""Plots of a model: its probes in training, and its representations."""

from collections.abc import Sequence

import pandas as pd

from ontarget.errors import check_columns
from ontarget.languages import PAPER_LANGUAGES
from ontarget.report import labels
from ontarget.report.canvas import Chart, canvas, legend
from ontarget.report.names import model as model_name
from ontarget.report.plot_parts import chosen, look, name_metric

_LANGUAGES = ("en", *PAPER_LANGUAGES, "ru", "hi", "tr", "it", "id")


def training(
    probes: pd.DataFrame, metrics: str | Sequence[str], *, by_language: bool = False, width: str | None = None
) -> Chart:
    """Probes over training steps, on one panel: the mean over languages, and over a column `training_seed`.

    The band runs from the lowest seed to the highest, or with one seed, from the lowest language to the highest.
    """
    data, names = chosen(probes, metrics)
    if (data["language"] != "en").any():
        data = data[data["language"] != "en"]
    rows = data.reset_index(drop=True)
    keys = ["metric", "arm", "language"] if by_language else ["metric", "arm"]
    series, handles = labels.row_labels(rows, keys), {}
    unit = "training_seed" if rows.reindex(columns=["training_seed"]).nunique().item() > 1 else "language"
    with canvas(width, 1.9) as (figure, (axis,)):
        for i, (name, own) in enumerate(rows.groupby(series, sort=False)):
            steps = own.groupby(["step", unit])["value"].mean().groupby("step").agg(["mean", "min", "max"])
            (handles[name],) = axis.plot(steps.index, steps["mean"], **look(i))
            axis.fill_between(steps.index, steps["min"], steps["max"], color=look(i)["color"], alpha=0.15, lw=0)
        if names == ["gap"]:
            axis.axhline(0, color="grey", lw=0.5)
        axis.set(xlabel="Training step", ylabel="Mean over tokens")
        if len(names) == 1:
            name_metric(axis.yaxis, names[0])
        axis.locator_params(axis="x", integer=True)
        count = rows.groupby(series)[unit].nunique().max()
        band = f"Bands: the lowest to the highest of {count} {unit.removeprefix('training_')}s"
        legend(figure, handles, band if count > 1 else None)
    return Chart(figure, data)


def representations(points: pd.DataFrame, *, width: str | None = None) -> Chart:
    """A t-SNE panel for each model. A language has the same colour and marker in every figure."""
    check_columns(points, ["model", "language", "x", "y", "silhouette", "probe"], "plot.representations")
    order = [*_LANGUAGES, *sorted(set(points["language"]) - set(_LANGUAGES))]
    models, handles = points.groupby("model", sort=False), {}
    with canvas(width, 1.75, len(models), columns=4) as (figure, axes):
        for axis, (name, rows) in zip(axes, models):
            for language, own in rows.groupby("language", sort=False):
                handles[language] = axis.scatter(own["x"], own["y"], s=7, lw=0, **look(order.index(language)))
            numbers = f"silhouette {rows['silhouette'].iloc[0]:.2f}, probe {rows['probe'].mean():.0%}"
            axis.set(title=model_name(str(name)), xticks=[], yticks=[])
            axis.set_xlabel(numbers, fontsize=6)
        legend(figure, handles)
    return Chart(figure, points.drop(columns="state", errors="ignore"))
