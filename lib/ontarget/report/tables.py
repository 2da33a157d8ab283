"""`ot.table`: a summary as methods by languages, for a notebook, a terminal, Markdown, LaTeX and CSV."""

import html
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ontarget.columns import AVERAGE, FIGURES, SEPARATOR
from ontarget.data.writing import write_in_place
from ontarget.errors import InputError, check_choice, check_columns
from ontarget.report import emphasis, labels, latex, names
from ontarget.report.canvas import WIDTHS
from ontarget.report.latex import Block, Cell
from ontarget.scoring.metrics import METRICS
from ontarget.storage import replacing_all
from ontarget.values import several


@dataclass(frozen=True)
class _Markup:
    escape: Callable[[str], str]
    bold: str
    star: str
    interval: str

    def cell(self, cell: Cell) -> str:
        text = (self.bold.format(cell.value) if cell.is_bold else cell.value) + (self.star if cell.is_starred else "")
        return text + self.interval.format(cell.interval) if cell.interval else text


_TEXT = _Markup(lambda text: "".join(c if c.isprintable() else " " for c in text), "{}", "*", " {}")
_HTML = _Markup(html.escape, "<b>{}</b>", "*", ' <small style="opacity:.7">{}</small>')
_MARKDOWN = _Markup(labels.markdown, "**{}**", "\\*", " {}")


@dataclass(repr=False, eq=False)
class Table:
    """`data` holds the figures in tidy form, rates as percentages; `values` holds them as laid out."""

    data: pd.DataFrame
    across: str
    intervals: bool
    caption: str | None
    label: str | None
    rename: Mapping[str, str]
    order: Sequence[str]
    width: str | None

    @property
    def keys(self) -> list[str]:
        return labels.keys(self.data, without=[self.across])

    @property
    def blocks(self) -> list[str]:
        return [] if self.across == "metric" else ["metric"]

    @property
    def values(self) -> pd.DataFrame:
        index: list = [*self.blocks, *self.keys] or [0] * len(self.data)
        return self.data.pivot_table("value", index, self.across, sort=False, dropna=False).dropna(how="all")

    def _place(self, value: str) -> int:
        return list(self.order).index(value) if value in self.order else len(self.order)

    def _in_order(self) -> pd.DataFrame:
        """The rows with each key's values in `order`, and then as they came."""
        ranks = pd.DataFrame(index=self.data.index)
        for key in [*self.blocks, *self.keys]:
            ranks[f"asked {key}"] = self.data[key].map(self._place)
            ranks[f"came {key}"] = pd.factorize(self.data[key], use_na_sentinel=False)[0]
        return self.data.loc[ranks.sort_values(list(ranks), kind="stable").index]

    def _grid(self) -> tuple[list[str], list[Block]]:
        data = self._in_order().assign(
            _row=labels.row_labels(self.data, self.keys, rename=self.rename),
            _bold=emphasis.clear_leads(self.data, self.keys, self.across),
            _star=emphasis.starred(self.data),
        )
        columns = sorted(self.data[self.across].unique(), key=lambda c: (c == AVERAGE, self._place(c), c == "en"))
        titles = dict(zip(data[self.across], labels.row_labels(data, [self.across], rename=self.rename)))
        blocks = []
        for name, block in data.groupby("metric", sort=False) if self.blocks else [("", data)]:
            rows = []
            for label, row in block.groupby("_row", sort=False):
                cells = {found[self.across]: self._cell(found) for found in row.to_dict("records")}
                rows.append((label, [cells.get(column, Cell("-")) for column in columns]))
            blocks.append(Block(self.rename.get(name, labels.title(name)), rows))
        return [titles[column] for column in columns], blocks

    def _cell(self, found: dict) -> Cell:
        if pd.isna(found["value"]):
            return Cell("-")
        form = ("{:.1f}" if found["metric"] in METRICS else "{:.2f}").format
        has_interval = self.intervals and pd.notna(found["low"])
        interval = f"[{form(found['low'])}, {form(found['high'])}]" if has_interval else ""
        return Cell(form(found["value"]), found["_bold"], found["_star"], interval)

    def _marked_up(self, markup: _Markup) -> tuple[list[str], list[tuple[str, list[list[str]]]]]:
        """The header, and each metric's title and rows."""
        header, blocks = self._grid()
        return ["", *map(markup.escape, header)], [
            (markup.escape(title), [[markup.escape(label), *map(markup.cell, cells)] for label, cells in rows])
            for title, rows in blocks
        ]

    def _said(self, column: str) -> list[str]:
        """The distinct items of a column of notes, in the rows that the table shows."""
        cells = self.data[column].dropna() if column in self.data and column not in (*self.keys, self.across) else []
        return list(dict.fromkeys(item for cell in cells for item in str(cell).split(SEPARATOR) if item))

    def _baselines(self) -> list[str]:
        known = names.of_column("method", self.data.get("method", [])) | dict(self.rename)
        return [known.get(baseline, names.method(baseline)) for baseline in self._said("baseline")]

    @property
    def notes(self) -> list[str]:
        data = self.data
        single = data[data["language"] != AVERAGE] if "language" in data else data
        notes = [f"Model: {', '.join(models)}."] if (models := self._said("models")) else []
        if len(sizes := single.loc[single["n"] > 0, "n"].astype(int)):
            span = f"{sizes.min()} to {sizes.max()}" if sizes.max() > sizes.min() else f"{sizes.min()}"
            brackets = " Brackets: 95% intervals." if self.intervals else ""
            notes.append(f"n = {span} per cell.{brackets}")
        if data["p"].notna().any():
            baseline = " or ".join(self._baselines()) or "the baseline"
            notes.append(f"*: p < 0.05 against {baseline} (paired, uncorrected).")
        if emphasis.clear_leads(data, self.keys, self.across).any():
            notes.append("Bold: clearly ahead of all others.")
        return notes + self._said("notes") + labels.signatures(data)

    def __repr__(self) -> str:
        header, blocks = self._marked_up(_TEXT)
        widths = [max(map(len, cells)) for cells in zip(header, *(row for _, rows in blocks for row in rows))]
        parts = [_TEXT.escape(self.caption)] if self.caption else []
        for name, rows in blocks:
            lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
            parts.append("\n".join([name, *lines] if name else lines))
        return "\n\n".join([*parts, "\n".join(map(_TEXT.escape, self.notes))])

    def to_html(self) -> str:
        header, blocks = self._marked_up(_HTML)
        left = 'style="text-align:left"'
        lines = ["<thead><tr>" + "".join(f"<th>{cell}</th>" for cell in header) + "</tr></thead>"]
        for name, rows in blocks:
            if name:
                lines.append(f'<tr><th colspan="{len(header)}" {left}>{name}</th></tr>')
            for label, *row in rows:
                cells = "".join(f'<td style="white-space:nowrap">{cell}</td>' for cell in row)
                lines.append(f"<tr><td {left}>{label}</td>{cells}</tr>")
        table = f'<table style="margin-left:0;table-layout:auto">{"".join(lines)}</table>'
        notes = "<br>".join(map(html.escape, self.notes))
        body = f"{labels.heading(self.caption)}{table}<small>{notes}</small>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    _repr_html_ = to_html

    def to_markdown(self) -> str:
        header, blocks = self._marked_up(_MARKDOWN)
        lines = [header, [":--", *["--:"] * (len(header) - 1)]]
        for name, rows in blocks:
            if name:
                lines.append([f"*{name}*", *[""] * (len(header) - 1)])
            lines += rows
        caption = f"**{labels.markdown(self.caption)}**\n\n" if self.caption else ""
        notes = " ".join(map(labels.markdown, self.notes))
        return caption + "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{notes}\n"

    def to_latex(self) -> str:
        """Floats that need booktabs. A table that is too wide or too long is split, and never shrunk."""
        measured = ", ".join(self.rename.get(name, labels.title(name)) for name in self.data["metric"].unique())
        return latex.floats(*self._grid(), self.caption or measured, self.label, self.notes, self.width)

    def save(self, stem: str | Path) -> "Table":
        """Write `stem.tex`, `stem.md` and `stem.csv`."""
        with replacing_all(stem, ".csv", ".tex", ".md") as (csv, tex, markdown):
            write_in_place(self.data, csv)
            tex.write_text(self.to_latex(), "utf-8")
            markdown.write_text(self.to_markdown(), "utf-8")
        return self


def table(
    summary: pd.DataFrame,
    *,
    metrics: str | Iterable[str] | None = None,
    across: str | None = None,
    intervals: bool = True,
    caption: str | None = None,
    label: str | None = None,
    rename: Mapping[str, str] | None = None,
    order: Iterable[str] | None = None,
    width: str | None = None,
) -> Table:
    """One block for each metric, with languages across; `across="metric"` or another column lays it out otherwise.

    `rename` and `order` take the summary's own values: methods, models, languages or metrics. Those in `order` come
    first. `label` is LaTeX's, and `width` is "column" or "page": by default a column, if the table fits one.
    """
    check_columns(summary, FIGURES, "table (after ot.summarize)")
    across = across or ("language" if "language" in summary else "metric")
    check_choice("column in across=", across, [*labels.keys(summary), "metric"])
    check_choice("width", width or "page", WIDTHS)
    if label is not None and not re.fullmatch(r"[\w:./-]+", label, re.ASCII):
        raise InputError(f"A LaTeX label cannot be {label!r}. Use letters, digits and _:./- as in 'tab:main'.")
    rename, order = dict(rename or {}), several(order or [])
    present = summary[[*labels.keys(summary), "metric"]].melt(value_name="_").dropna()["_"].unique()
    for argument, values in (("rename", rename), ("order", order)):
        for value in values:
            check_choice(f"value in {argument}=", value, present)
    if metrics is not None:
        for name in (wanted := several(metrics)):
            check_choice("metric in this summary:", name, summary["metric"].unique())
        summary = summary[summary["metric"].isin(wanted)]
    data = labels.in_percent(summary).reset_index(drop=True)
    return Table(data, across, intervals, caption, label, rename, order, width)
