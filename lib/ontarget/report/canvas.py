"""One style for all figures, and how they are saved."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from ontarget.data.writing import write_in_place
from ontarget.errors import check_choice
from ontarget.storage import replacing_all

WIDTHS = {"column": 3.03, "page": 6.3}  # inches, as in the ACL template
# Okabe and Ito's colours, then four of Paul Tol's: all distinct to colour-blind readers.
COLOURS = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #000000 #999999 #882255 #999933 #332288 #44AA99".split()
MARKERS = "os^DvP*X<>ph"
STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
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
        with replacing_all(stem, ".csv", ".pdf", ".png") as (csv, pdf, png), matplotlib.rc_context(STYLE):
            write_in_place(self.data, csv)
            drawn = io.BytesIO()  # matplotlib's PDF writer hides a failed write behind an error of its own
            self.figure.savefig(drawn, format="pdf", metadata={"CreationDate": None})
            pdf.write_bytes(drawn.getvalue())
            self.figure.savefig(png)
        return self

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        with matplotlib.rc_context(STYLE):
            self.figure.savefig(buffer, format="png", dpi=150, facecolor="white")
        return buffer.getvalue()


@contextlib.contextmanager
def canvas(
    width: str | None, height: float, panels: int = 1, *, columns: int = 3, **sharing: Any
) -> Iterator[tuple[Figure, list]]:
    """A figure with panels of the given height; one panel takes a column by default, and more the page."""
    width = width or ("column" if panels == 1 else "page")
    check_choice("width", width, WIDTHS)
    columns = min(panels, 2 if panels == 4 and columns == 3 else columns)
    rows = -(-panels // columns)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(WIDTHS[width], height * rows + 0.3), layout="constrained")
        axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
        for spare in axes[panels:]:
            spare.remove()
        yield figure, axes[:panels]
        for text in figure.findobj(Text):
            _find_glyphs(text)


def legend(figure: Figure, handles: dict[str, Any], title: str | None = None) -> None:
    """Below the panels. Labels are set afterwards, since matplotlib hides one that begins with an underscore."""
    fit = max(1, int(figure.get_figwidth() / (0.45 + 0.05 * max(map(len, handles)))))
    figure.set_figheight(figure.get_figheight() + 0.13 * ((len(handles) - 1) // fit + bool(title)))
    place: dict[str, Any] = {"loc": "outside lower center", "ncols": fit, "columnspacing": 1}
    box = figure.legend(list(handles.values()), ["label"] * len(handles), title=title, title_fontsize=6, **place)
    for text, label in zip(box.get_texts(), handles):
        text.set_text(label)


def drawable(text: str) -> str:
    """The text, with code points in place of characters that no installed font has."""
    if missing := [c for c in text if ord(c) > 126 and _font_for(c) is None]:
        warnings.warn(
            f"No installed font has {missing[0]!r}, so it is drawn as a code point. Install Noto fonts.", stacklevel=2
        )
    return "".join(f"<U+{ord(c):04X}>" if c in missing else c for c in text)


def _find_glyphs(text: Text) -> None:
    if not text.get_text().isascii():
        text.set_text(drawable(text.get_text()))
        fonts = (_font_for(character) for character in text.get_text() if ord(character) > 126)
        text.set_fontfamily(list(dict.fromkeys(["DejaVu Sans", *filter(None, fonts)])))


@cache
def _font_for(character: str) -> str | None:
    installed = sorted(
        font_manager.fontManager.ttflist, key=lambda f: (f.name != "DejaVu Sans", "Sans" not in f.name, f.name)
    )
    for font in (f for f in installed if f.style == "normal" and f.weight == 400 and "Last Resort" not in f.name):
        with contextlib.suppress(OSError, RuntimeError):
            if font_manager.get_font(font.fname).get_char_index(ord(character)):
                return font.name
    return None
