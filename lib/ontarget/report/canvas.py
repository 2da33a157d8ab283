"""What all figures share: their style, their panels and legends, and how they are saved."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from ontarget.columns import CONDITIONS
from ontarget.data.writing import write_in_place
from ontarget.errors import check_choice
from ontarget.report import labels
from ontarget.report.latex import WIDTHS
from ontarget.storage import replacing_all

MANY = 6  # more systems than these are sorted, and no longer told apart by colour
# Okabe and Ito's colours, then four of Paul Tol's: all distinct to colour-blind readers.
COLOURS = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #000000 #999999 #882255 #999933 #332288 #44AA99".split()
_MARKERS = "os^DvP*X<>ph"
_FONT = "DejaVu Sans"
_REMARK: dict[str, Any] = {"ha": "center", "va": "center", "color": "dimgrey", "style": "italic", "in_layout": False}
_STYLE: dict[Any, Any] = {
    "font.family": _FONT,
    "font.size": 7,
    "axes.titlesize": 7,
    "legend.fontsize": 6,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "pdf.fonttype": 42,  # TrueType: venues refuse Type 3
    "text.parse_math": False,
    "text.usetex": False,
    "savefig.dpi": 300,
    "savefig.bbox": None,
}


@dataclass(repr=False)
class Chart:
    """A matplotlib `figure` with the `data` that it was drawn from."""

    figure: Figure
    data: pd.DataFrame

    def save(self, stem: str | Path) -> "Chart":
        """Write `stem.pdf`, `stem.png` and `stem.csv`."""
        with replacing_all(stem, ".csv", ".pdf", ".png") as (csv, pdf, png), matplotlib.rc_context(_STYLE):
            write_in_place(labels.without_paths(self.data), csv)
            buffer = io.BytesIO()  # matplotlib's PDF writer hides a failed write behind an error of its own
            self.figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
            pdf.write_bytes(buffer.getvalue())
            self.figure.savefig(png)
        return self

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        with matplotlib.rc_context(_STYLE):
            self.figure.savefig(buffer, format="png", dpi=150, facecolor="white")
        return buffer.getvalue()


@contextlib.contextmanager
def canvas(
    width: str | None, height: float, panels: int = 1, *, columns: int = 3, **sharing: Any
) -> Iterator[tuple[Figure, list]]:
    """Yield a figure and its panels, each `height` inches high. By default one panel takes a column, more the page."""
    if not width:
        width = "column" if panels == 1 else "page"
    check_choice("width", width, WIDTHS)
    if panels == 4 and columns == 3:
        columns = 2
    columns = min(panels, columns)
    rows = math.ceil(panels / columns)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(WIDTHS[width], height * rows + 0.3), layout="constrained")
        axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
        for spare in axes[panels:]:
            spare.remove()
        yield figure, axes[:panels]
        for text in figure.findobj(Text):
            if not text.get_text().isascii():
                text.set_text(_drawable(text.get_text()))
                text.set_fontfamily([_FONT, *sorted(set(map(_font_for, text.get_text())) - {_FONT})])


@cache
def _font_for(character: str) -> str:
    """Return an installed font that has this character, or "". matplotlib does not search, and draws a box."""
    if character.isascii():
        return _FONT
    fonts = [font for font in font_manager.fontManager.ttflist if font.style == "normal" and font.weight == 400]
    for font in sorted(fonts, key=lambda font: (font.name != _FONT, "Sans" not in font.name, font.name)):
        with contextlib.suppress(OSError, RuntimeError):  # such as a colour font
            if "Last Resort" not in font.name and font_manager.get_font(font.fname).get_char_index(ord(character)):
                return font.name
    return ""


def _drawable(text: str) -> str:
    """Return the text with a code point in place of each character that no installed font has."""
    for character in set(text):
        if not _font_for(character):
            message = f"No installed font has {character!r}, so it is drawn as a code point. Install Noto fonts."
            warnings.warn(message, stacklevel=2)
            text = text.replace(character, f"<U+{ord(character):04X}>")
    return text


def look(i: int) -> dict[str, Any]:
    """Return the colour and marker of the i-th line."""
    turn = i // len(COLOURS)
    return {"color": COLOURS[i % len(COLOURS)], "marker": _MARKERS[(i + turn) % len(_MARKERS)]}


def legend(figure: Figure, handles: dict[str, Any], title: str | None = None) -> None:
    """Put a legend below the panels."""
    item_width = 0.45 + 0.05 * max(map(len, handles))  # inches
    columns = max(1, int(figure.get_figwidth() / item_width))
    extra_lines = (len(handles) - 1) // columns + bool(title)
    figure.set_figheight(figure.get_figheight() + 0.13 * extra_lines)
    options: dict[str, Any] = {"loc": "outside lower center", "ncols": columns, "columnspacing": 1, "title_fontsize": 6}
    # The labels are set afterwards, since matplotlib hides one that begins with an underscore.
    box = figure.legend(list(handles.values()), ["label"] * len(handles), title=title, **options)
    for text, label in zip(box.get_texts(), handles):
        text.set_text(label)


def label_rows(axis: Axes, names: Sequence[str]) -> None:
    axis.set_yticks(range(len(names)), [_drawable(name) for name in names])
    axis.set_ylim(len(names) - 0.5, -0.5)


def mark_missing(axis: Axes, names: Sequence[str], drawn: Collection[str]) -> None:
    """Say so in each row that has no value, since a missing bar would look like one of zero."""
    for row, name in enumerate(names):
        if name not in drawn:
            axis.text(0.5, row, "no value", transform=axis.get_yaxis_transform(), **_REMARK)


def mark_empty(axis: Axes, reason: str) -> None:
    """Say why a panel has nothing in it, since it would look like a fault."""
    axis.text(0.5, 0.5, reason, transform=axis.transAxes, **_REMARK)


def title_panel(axis: Axes, title: str) -> None:
    """Set a panel's title, wrapped so that it does not run into the next one."""
    columns = axis.get_subplotspec().get_gridspec().ncols  # type: ignore[union-attr]
    axis.set_title(textwrap.fill(title, int(17 * axis.figure.bbox_inches.width / columns)))  # type: ignore[union-attr]


def shade(axis: Axes, grid: pd.DataFrame, write: Callable[[float], str], **scale: Any) -> Any:
    """Draw a grid of numbers as shaded cells, each with `write(value)` in it. Return what a colour bar needs."""
    values = grid.to_numpy(float)
    rows, columns = values.shape
    mesh = axis.pcolormesh(np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5, values, **scale)
    for row, column in np.argwhere(~np.isnan(values)):
        value = values[row, column]
        colour = "white" if sum(mesh.to_rgba(value)[:3]) < 1.55 else "black"
        axis.text(column, row, write(value), ha="center", va="center", color=colour, in_layout=False)
    label_rows(axis, list(grid.index))
    axis.set_xticks(range(columns), [_drawable(name) for name in grid.columns])
    axis.tick_params(length=0)
    axis.spines[:].set_visible(False)
    return mesh


def facets(
    frame: pd.DataFrame, keys: Sequence[str], *, most: int = MANY, rename: Mapping[str, str] | None = None
) -> tuple[pd.Series, list[str]]:
    """Return each row's panel, and the keys that are left. More than `most` systems are parted by condition."""
    varying = [key for key in keys if frame[key].nunique(dropna=False) > 1]
    conditions = [key for key in varying[:-1] if key in (*CONDITIONS, "direction")]
    if not conditions or len(frame[varying].drop_duplicates()) <= most:
        return pd.Series("", index=frame.index), list(keys)
    return labels.row_labels(frame, conditions, rename=rename), [key for key in keys if key not in conditions]


def ranked(systems: pd.Series, values: pd.Series) -> list[str]:
    """Return the systems as they came, or if there are many, from the highest mean value down."""
    means = values.groupby(systems, sort=False).mean()
    if len(means) > MANY:
        means = means.sort_values(ascending=False, kind="stable")
    return list(means.index)
