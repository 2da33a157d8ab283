"""Plots of what `ot.score` returns: what became of the answers, and how and where they left their language."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ontarget import languages
from ontarget.columns import CONDITIONS, KINDS, SPARE_KIND, VERDICTS
from ontarget.errors import check_columns, check_number
from ontarget.report import labels
from ontarget.report.canvas import COLOURS, Chart, canvas, legend
from ontarget.report.plot_parts import MANY, facets, look, name_rows, ranked
from ontarget.values import several

_WARM = ("#D55E00", "#E69F00", "#882255", "#CC79A7", "#F0E442", "#333333", "#999999")  # no failure is green or blue
_LINES = (0, 1, 3, 4, 6, 8)  # the looks of systems, without the green ones


def _keys(scored: pd.DataFrame, by: str | Sequence[str] | None, needs: list[str], plot: str) -> list[str]:
    """The columns that name a row's system."""
    keys = several(by or []) or [column for column in (*CONDITIONS, "method") if column in scored] or ["language"]
    check_columns(scored, [*needs, *keys], f"plot.{plot} (after ot.score)")
    return keys


def _shares(systems: pd.Series, values: pd.Series, names: Sequence[str]) -> pd.DataFrame:
    counts = pd.crosstab(systems, values.fillna("")).reindex(systems.unique())
    shares = 100 * counts.reindex(columns=list(names), fill_value=0).div(counts.sum(axis=1), axis=0)
    return shares.assign(n=counts.sum(axis=1))


def _stacked(scored: pd.DataFrame, keys: list[str], column: str, colours: dict[str, str], width: str) -> Chart:
    scored = scored.reset_index(drop=True)
    values, (panels, left) = scored[column], facets(scored, keys)
    systems, handles = labels.row_labels(scored, left), {}
    order = ranked(systems, values.isna() | (values == "ok"))
    sharing = {"sharex": True, "sharey": True}
    with canvas(width, 0.45 + 0.17 * len(order), panels.nunique(), **sharing) as (figure, axes):
        for axis, (panel, own) in zip(axes, systems.groupby(panels, sort=False)):
            shares = _shares(own, values[own.index], list(colours)).reindex(order, fill_value=0)
            starts = shares.cumsum(axis=1) - shares
            for name, colour in colours.items():
                bars = axis.barh(range(len(order)), shares[name], left=starts[name], color=colour)
                handles[name.replace("_", " ")] = bars
            name_rows(axis, order)
            axis.set(xlabel="Share of answers (%)", title=panel)
        axes[0].set_xlim(0, 100 if "ok" in colours else max(1.0, axes[0].get_xlim()[1]))
        legend(figure, handles)
    data = _shares(labels.row_labels(scored, keys, exact=True), values, list(colours))
    return Chart(figure, data.rename_axis(index="system", columns=None).reset_index())


def verdicts(scored: pd.DataFrame, *, by: str | Sequence[str] | None = None, width: str = "page") -> Chart:
    """What became of each method's answers, as stacked bars."""
    colours = dict(zip(VERDICTS, (COLOURS[0], *_WARM[:4], *_WARM[5:])))
    return _stacked(scored, _keys(scored, by, ["verdict"], "verdicts"), "verdict", colours, width)


def kinds(scored: pd.DataFrame, *, by: str | Sequence[str] | None = None, width: str = "page") -> Chart:
    """How each method's answers left their language, as shares of all its answers."""
    keys = _keys(scored, by, ["kind", "language_verdict"], "kinds")
    return _stacked(scored, keys, SPARE_KIND if SPARE_KIND in scored else "kind", dict(zip(KINDS, _WARM)), width)


def switches(scored: pd.DataFrame, *, by: str | Sequence[str] | None = None, width: str = "column") -> Chart:
    """Where answers switch: the share that have left their language by each point of their length.

    Many systems get a small panel each, across the page.
    """
    keys, scored = _keys(scored, by, ["answer", "first_offence"], "switches"), scored.reset_index(drop=True)
    systems, exact = labels.row_labels(scored, keys), labels.row_labels(scored, keys, exact=True)
    places = 100 * scored["first_offence"].astype(float) / scored["answer"].map(len)
    order, points, curves, handles = ranked(systems, places.isna()), np.arange(101), [], {}
    is_many = len(order) > MANY
    size = ("page", 1.1, len(order)) if is_many else (width, 1.8, 1)
    with canvas(*size, columns=4, sharex=True, sharey=True) as (figure, axes):
        for i, name in enumerate(order):
            own, axis = places[systems == name], axes[i if is_many else 0]
            shares = 100 * np.searchsorted(np.sort(own), points, side="right") / len(own)  # NaN sorts last
            line = {"drawstyle": "steps-post", "markevery": 20, "clip_on": False, **look(1 if is_many else _LINES[i])}
            (handles[name],) = axis.plot(points, shares, **line)
            axis.set_title(textwrap.fill(name, 28) if is_many else "")
            curve = {"system": exact[own.index[0]], "place": points, "switched": shares, "n": len(own)}
            curves.append(pd.DataFrame(curve))
        axes[0].set(xlim=(0, 100), ylim=(0, max(1.0, axes[0].get_ylim()[1])))
        across, up = "Place in the answer (%)", "Switched by then (%)"
        if is_many:
            figure.supxlabel(across, fontsize=7)
            figure.supylabel(up, fontsize=7)
        else:
            axes[0].set(xlabel=across, ylabel=up)
            legend(figure, handles)
    return Chart(figure, pd.concat(curves, ignore_index=True))


def confusion(scored: pd.DataFrame, *, others: int = 4, width: str = "page") -> Chart:
    """Wanted against detected language, as shares of each row. It names the wanted ones and the commonest `others`."""
    import seaborn

    check_columns(scored, ["language", "detected", "kind"], "plot.confusion (after ot.score)")
    check_number("others", others, 0, whole=True)
    wanted, detected = np.array(languages.of_rows(scored)), scored["detected"].replace("", None)
    named = sorted(set(scored["language"]) - {languages.UNKNOWN})
    named += list(detected[~detected.isin(named)].value_counts().index[:others])
    found = detected.where(detected.isin(named), "other").where(detected.notna(), "none").to_numpy()
    is_script = scored.get(SPARE_KIND, scored["kind"]).eq("script").to_numpy()
    found = np.where(is_script, "wrong\nscript", found)
    counts = pd.crosstab(wanted, found).reindex(
        columns=[*named, *(x for x in ("wrong\nscript", "other", "none") if x in found)], fill_value=0
    )
    shares = 100 * counts.div(counts.sum(axis=1), axis=0)
    cells = shares.map(lambda share: f"{share:.0f}" if share >= 1 else "<1")
    with canvas(width, 0.4 + 0.19 * max(len(shares), 4)) as (figure, (axis,)):
        options = {"vmin": 0, "vmax": 100, "cmap": "cividis", "cbar_kws": {"label": "Share of row (%)"}}
        seaborn.heatmap(
            shares, ax=axis, annot=cells, fmt="", mask=counts == 0, xticklabels=True, yticklabels=True, **options
        )
        axis.set(xlabel="Detected", ylabel="Wanted")
        axis.tick_params(rotation=0, length=0)
    data = counts.rename_axis(index="language", columns="detected").stack().rename("n").reset_index()
    data["detected"] = data["detected"].str.replace("\n", " ")
    return Chart(figure, data.assign(share=shares.stack().to_numpy()))
