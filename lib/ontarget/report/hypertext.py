"""HTML that can still be read after sanitising, as in an export, on a code host or in an untrusted notebook.

nbconvert's sanitiser is the strictest. It prints most tags as text, `p`, `th` and `style` among them, and drops every
attribute but `class` and `id`. So we use only `div`, `span`, `b`, `i`, `code`, `table`, `tr` and `td`, and no
meaning rests on a style. The colours suit light and dark themes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from ontarget.values import without_surrogates

_NEW_LINE = "\n<div></div>"  # where the style is dropped, the empty block still ends the line
_TEXT_CLASS = "jp-RenderedText"  # JupyterLab's own, which aligns left in an export
_TEXT_STYLE = (
    "font:inherit;padding:0;white-space:pre-wrap;overflow-wrap:anywhere;unicode-bidi:plaintext;text-align:start"
)


@dataclass(repr=False)
class View:
    """HTML for a notebook to show."""

    body: str

    def _repr_html_(self) -> str:
        html = f'<div class="tex2jax_ignore mathjax_ignore" style="width:100%">{self.body}</div>'
        return without_surrogates(html)  # a notebook cannot hold a lone surrogate

    def __repr__(self) -> str:
        return "<ontarget view: shown in a notebook>"


def small(text: str) -> str:
    return f'<i style="font-style:normal;font-size:smaller;opacity:.75">{escape(text)}</i>'


def note(text: str) -> str:
    """Return a line of small print."""
    return block(small(text))


def heading(text: str | None) -> str:
    return f'<div style="margin:.5em 0"><b>{escape(text)}</b></div>' if text else ""


def highlight(text: str) -> str:
    return f'<b style="font-weight:inherit;background:rgba(230,159,0,.4)">{lines(text)}</b>'


def lines(text: str) -> str:
    """Return a user's text as HTML, with its line breaks."""
    return escape(text).replace("\n", _NEW_LINE)


def block(html: str) -> str:
    """Return HTML as a paragraph, which runs in its script's direction."""
    return f'<div class="{_TEXT_CLASS}" style="{_TEXT_STYLE}" dir="auto">{html}</div>'


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, align: str = "start") -> str:
    """Return a table of cells that are HTML already. A row of one cell is a title, across all columns."""
    cell_style = f'style="text-align:{align};vertical-align:top"'
    head = "".join(f'<td role="columnheader" {cell_style}><b>{cell}</b></td>' for cell in header)
    html_rows = [f'<tr style="border-bottom:1px solid grey">{head}</tr>']
    for first, *others in rows:
        span = 1 if others else len(header)
        cells = [f'<td colspan="{span}" style="text-align:start;vertical-align:top">{first}</td>']
        cells += [f"<td {cell_style}>{cell}</td>" for cell in others]
        html_rows.append(f"<tr>{''.join(cells)}</tr>")
    return f'<table style="margin-left:0;table-layout:auto">{"".join(html_rows)}</table>'
