"""Plots of single answers and prompts: what `ot.score` and `ot.representations` return."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ontarget import languages
from ontarget.columns import CONDITIONS, KINDS, VERDICTS, is_answered
from ontarget.errors import InputError, check_columns, check_number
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
    mark_empty,
    mark_missing,
    ranked,
    shade,
    title_panel,
)
from ontarget.scoring.groups import choose_keys
from ontarget.values import several

Columns = str | Sequence[str]
_WARM = ("#D55E00", "#E69F00", "#882255", "#CC79A7", "#F0E442", "#333333", "#999999")  # no failure is green or blue
_NOT_GREEN = (0, 1, 3, 4, 6, 8)  # among the looks of lines
_LANGUAGES = ("en", *languages.PAPER_LANGUAGES, "ru", "hi", "tr", "it", "id")  # in the order of their looks


def _answers_and_keys(
    scored: pd.DataFrame, by: Columns | None, pool: Columns, needs: list[str], plot: str, by_language: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that have an answer, and the columns that name their systems, as a summary would group them.

    With `by_language`, the languages are apart too, unless `by` is given or there are several methods.
    """
    check_columns(scored, [*needs, *several(by or [])], f"plot.{plot} (after ot.score)")
    answers = scored[is_answered(scored)].reset_index(drop=True)
    if answers.empty:
        raise InputError(f"plot.{plot} has nothing to draw, as no row has an answer. The column 'unanswered' says why.")
    if not by:
        by = [column for column in (*CONDITIONS, "method") if column in answers and column not in several(pool)]
        has_rivals = "method" in by and answers["method"].nunique() > 1
        if by_language and not has_rivals and "language" in answers:
            by.append("language")
    conditions = [column for column in several(pool) if column != "method"]  # only `by` parts methods
    return answers, choose_keys(answers, by, conditions, average=False)


def _why_empty(answers: pd.DataFrame) -> str:
    """Return why a panel of these answers shows no failure."""
    has_language = ~answers.filter(["verdict"]).isin(["empty", "undetermined"]).any(axis=1)
    return "No answer left its language" if has_language.any() else "No answer could be judged"


def _shares(systems: pd.Series, values: pd.Series, names: Sequence[str]) -> pd.DataFrame:
    """Return the percentage of each system's answers that have each of these values, and their number `n`."""
    counts = pd.crosstab(systems, values.fillna("")).reindex(systems.unique())
    totals = counts.sum(axis=1)
    shares = 100 * counts.reindex(columns=list(names), fill_value=0).div(totals, axis=0)
    return shares.assign(n=totals)


def _stacked(answers: pd.DataFrame, keys: list[str], column: str, colours: dict[str, str], width: str) -> Chart:
    """Draw a stacked bar of a column's values for each system."""
    values = answers[column]
    panels, row_keys = facets(answers, keys)
    systems = labels.row_labels(answers, row_keys)
    order = ranked(systems, values.isna() | (values == "ok"))

    handles = {}
    with canvas(width, 0.45 + 0.17 * len(order), panels.nunique(), sharex=True, sharey=True) as (figure, axes):
        for axis, (panel, shown) in zip(axes, systems.groupby(panels, sort=False)):
            shares = _shares(shown, values[shown.index], list(colours)).reindex(order, fill_value=0)
            starts = shares.cumsum(axis=1) - shares
            for name, colour in colours.items():
                bars = axis.barh(range(len(order)), shares[name], left=starts[name], color=colour)
                handles[name.replace("_", " ")] = bars
            label_rows(axis, order)
            mark_missing(axis, order, set(shown))
            if not shares[list(colours)].any(axis=None):
                mark_empty(axis, _why_empty(answers[panels == panel]))
            title_panel(axis, panel)
            axis.set_xlabel("Share of answers (%)")
        axes[0].set_xlim(0, 100 if "ok" in colours else max(1.0, axes[0].get_xlim()[1]))
        legend(figure, handles)
    data = _shares(labels.row_labels(answers, keys, exact=True), values, list(colours))
    return Chart(figure, data.rename_axis(index="system", columns=None).reset_index())


def verdicts(scored: pd.DataFrame, *, by: Columns | None = None, pool: Columns = (), width: str = "page") -> Chart:
    """Draw what became of the answers, as a stacked bar for each method or, with one method, for each language.

    `by` and `pool` are as in `ot.summarize`.
    """
    answers, keys = _answers_and_keys(scored, by, pool, ["verdict"], "verdicts", by_language=True)
    colours = dict(zip(VERDICTS, (COLOURS[0], *_WARM[:4], *_WARM[5:])))
    return _stacked(answers, keys, "verdict", colours, width)


def kinds(scored: pd.DataFrame, *, by: Columns | None = None, pool: Columns = (), width: str = "page") -> Chart:
    """Draw how each system's answers left their language, as shares of all its answers."""
    answers, keys = _answers_and_keys(scored, by, pool, ["kind", "language_verdict"], "kinds", by_language=True)
    return _stacked(answers, keys, labels.kind_column(answers), dict(zip(KINDS, _WARM)), width)


def switches(scored: pd.DataFrame, *, by: Columns | None = None, pool: Columns = (), width: str = "column") -> Chart:
    """Draw the share of answers that have left their language by each point of their length.

    Many systems get a small panel each, across the page.
    """
    answers, keys = _answers_and_keys(scored, by, pool, ["answer", "first_offence"], "switches")
    keys = keys or ["language"]
    systems = labels.row_labels(answers, keys)
    exact_systems = labels.row_labels(answers, keys, exact=True)
    places = 100 * answers["first_offence"].astype(float) / answers["answer"].map(len)
    points = np.arange(101)

    curves = {}
    for system in ranked(systems, places.isna()):
        switched_at = places[systems == system]
        counts = np.searchsorted(np.sort(switched_at), points, side="right")  # NaN sorts last
        curve = {"system": exact_systems[switched_at.index[0]], "place": points}
        curves[system] = pd.DataFrame(curve).assign(switched=100 * counts / len(switched_at), n=len(switched_at))

    line = {"drawstyle": "steps-post", "markevery": 20, "clip_on": False}
    x_label = "Place in the answer (%)"
    y_label = "Switched by then (%)"
    limits = {"xlim": (0, 100), "ylim": (0, max(1.0, *(1.05 * curve["switched"].max() for curve in curves.values())))}
    if len(curves) > MANY:
        with canvas("page", 1.1, len(curves), columns=4, sharex=True, sharey=True) as (figure, axes):
            for axis, (system, curve) in zip(axes, curves.items()):
                axis.plot(points, curve["switched"], **line, **look(1))
                title_panel(axis, system)
                if not curve["switched"].any():
                    mark_empty(axis, _why_empty(answers[systems == system]))
            axes[0].set(**limits)
            figure.supxlabel(x_label, fontsize=7)
            figure.supylabel(y_label, fontsize=7)
    else:
        with canvas(width, 1.8) as (figure, (axis,)):
            handles = {}
            for i, (system, curve) in zip(_NOT_GREEN, curves.items()):
                (handles[system],) = axis.plot(points, curve["switched"], **line, **look(i))
            axis.set(xlabel=x_label, ylabel=y_label, **limits)
            if places.isna().all():
                mark_empty(axis, _why_empty(answers))
            legend(figure, handles)
    return Chart(figure, pd.concat(curves.values(), ignore_index=True))


def confusion(scored: pd.DataFrame, *, others: int = 4, pool: Columns = (), width: str = "page") -> Chart:
    """Draw wanted against detected language, as shares of each row, in a panel for each system.

    The columns are the wanted languages and the commonest `others`.
    """
    answers, keys = _answers_and_keys(scored, None, pool, ["language", "detected", "kind"], "confusion")
    check_number("others", others, 0, whole=True)
    keys = [key for key in keys if answers[key].nunique(dropna=False) > 1]
    wanted = pd.Series(languages.of_rows(answers), name="language")
    detected, columns = _detected_languages(answers, others)
    systems = labels.row_labels(answers, keys)
    exact_systems = labels.row_labels(answers, keys, exact=True)
    height = 0.4 + 0.19 * max(wanted.groupby(systems).nunique().max(), 4)
    side_by_side = 2 if width == "page" and len(columns) <= 10 else 1

    tables = []
    with canvas(width, height, systems.nunique(), columns=side_by_side) as (figure, axes):
        for axis, (system, rows) in zip(axes, wanted.groupby(systems, sort=False)):
            counts = pd.crosstab(rows, detected[rows.index]).reindex(columns=columns, fill_value=0)
            shares = 100 * counts.div(counts.sum(axis=1), axis=0)
            drawn = shares.where(counts > 0).rename(columns={"wrong script": "wrong\nscript"})
            mesh = shade(axis, drawn, _share_text, vmin=0, vmax=100, cmap="cividis")
            title_panel(axis, system)
            axis.set(xlabel="Detected", ylabel="Wanted")
            table = pd.DataFrame({"n": counts.stack(), "share": shares.stack()}).reset_index()
            tables.append(table.assign(system=exact_systems[rows.index[0]]))
        figure.colorbar(mesh, ax=axes[:side_by_side], label="Share of row (%)")
    return Chart(figure, pd.concat(tables, ignore_index=True))


def _detected_languages(answers: pd.DataFrame, others: int) -> tuple[pd.Series, list[str]]:
    """Return each answer's column in the confusion plot, and those columns in order."""
    detected = answers["detected"].replace("", None)
    named = sorted(set(answers["language"]) - {languages.UNKNOWN})
    named += list(detected[~detected.isin(named)].value_counts().index[:others])
    column = detected.astype(object).where(detected.isin(named), "other")
    column[detected.isna()] = "none"
    column[answers[labels.kind_column(answers)] == "script"] = "wrong script"
    return column, named + [name for name in ("wrong script", "other", "none") if (column == name).any()]


def _share_text(share: float) -> str:
    return f"{share:.0f}" if share >= 1 else "<1"


def representations(points: pd.DataFrame, *, width: str | None = None) -> Chart:
    """Draw a t-SNE panel for each model, and layer. A language has the same colour and marker in every figure."""
    check_columns(points, ["model", "language", "x", "y", "silhouette", "probe"], "plot.representations")
    points = points.drop(columns="state", errors="ignore").reset_index(drop=True)
    has_layers = "layer" in points and points.groupby("model")["layer"].nunique().max() > 1
    panels = points.groupby(labels.row_labels(points, ["model", "layer"] if has_layers else ["model"]), sort=False)
    if panels["silhouette"].nunique().max() > 1:
        raise InputError(
            "Two results of ot.representations have the same model and layer. Keep one, or name them apart before you "
            "join them, as in points.assign(model='first')."
        )
    order = [*_LANGUAGES, *sorted(set(points["language"]) - set(_LANGUAGES))]

    handles = {}
    with canvas(width, 1.75, len(panels), columns=4) as (figure, axes):
        for axis, (name, rows) in zip(axes, panels):
            for language, dots in rows.groupby("language", sort=False):
                handles[language] = axis.scatter(dots["x"], dots["y"], s=7, lw=0, **look(order.index(language)))
            title_panel(axis, name)
            axis.set(xticks=[], yticks=[])
            scores = f"silhouette {rows['silhouette'].iloc[0]:.2f}, probe {rows['probe'].mean():.0%}"
            axis.set_xlabel(scores, fontsize=6)
        legend(figure, handles)
    return Chart(figure, points)
