"""`ot.table`: a summary as methods by languages, for a notebook, a terminal, Markdown, LaTeX and CSV."""

import html
import math
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from ontarget.columns import AVERAGE, FIGURES, OVERALL
from ontarget.data.writing import write_in_place
from ontarget.errors import InputError, check_choice, check_columns
from ontarget.report import hypertext, labels, latex
from ontarget.report.latex import WIDTHS, Block, Cell
from ontarget.scoring.lookup import metric_in
from ontarget.scoring.statistics import LEVEL
from ontarget.storage import replacing_all
from ontarget.values import several

_RIVALS = ("method", "family", "arm", "model")  # the first of these that a summary has names the systems that compete
_FEWEST_ANSWERS = 10  # below this, a bootstrap interval is too narrow to prove a lead
_MOST_COLUMNS = 8  # that fit a notebook on a laptop; the others go on beneath them
_SELECTS = "†: selects its answers by a detector, which flatters that detector's rates. Go by an independent measure."
_TESTS = {
    "paired": "paired test",
    "unpaired": "unpaired test where the prompts differ",
    "both": "both a paired and an unpaired test where the prompts differ in part",
}


@dataclass(frozen=True)
class _Markup:
    """How plain text, HTML or Markdown writes a cell."""

    escape: Callable[[str], str]
    bold: str
    star: str
    interval: str

    def cell(self, cell: Cell) -> str:
        text = self.bold.format(cell.value) if cell.is_bold else cell.value
        if cell.is_starred:
            text += self.star
        if cell.interval:
            text += self.interval.format(cell.interval)
        return text


_TEXT = _Markup(labels.printable, "{}", "*", " {}")
_HTML = _Markup(
    html.escape, "<b>{}</b>", "*", ' <i style="font-style:normal;font-size:smaller;white-space:nowrap">{}</i>'
)
_MARKDOWN = _Markup(labels.markdown, "**{}**", "\\*", " {}")


@dataclass(repr=False, eq=False)
class Table:
    """`data` holds the figures in tidy form, rates as percentages; `values` holds them as laid out."""

    data: pd.DataFrame
    across: str
    apart: str | None
    intervals: bool | Literal["seeds"]
    caption: str | None
    label: str | None
    rename: Mapping[str, str]
    order: Sequence[str]
    width: str | None
    remarks: tuple[str, ...] = ()

    def noting(self, remark: str) -> "Table":
        """Return this table with one more sentence beneath it."""
        return replace(self, remarks=(*self.remarks, remark)) if remark else self

    @property
    def keys(self) -> list[str]:
        """The columns that name a row."""
        return labels.keys(self.data, without=[self.across, *self.blocks])

    @property
    def blocks(self) -> list[str]:
        """The columns that name a block of rows."""
        return [column for column in ("metric", self.apart) if column and column != self.across]

    @property
    def values(self) -> pd.DataFrame:
        index: list = [*self.blocks, *self.keys] or [0] * len(self.data)
        return self.data.pivot_table("value", index, self.across, sort=False, dropna=False).dropna(how="all")

    @property
    def notes(self) -> list[str]:
        """The sentences beneath the rows."""
        notes = []
        data = labels.without_paths(self.data)
        short_names = zip(labels.items(self.data, "models"), labels.items(data, "models"))
        models = [self.rename.get(model, short_name) for model, short_name in short_names]
        if models:
            notes.append(f"Model: {', '.join(models)}.")
        notes += self.remarks
        notes += self._notes_on_counts()
        notes += self._notes_on_seeds()
        notes += self._notes_on_tests()
        notes += labels.items(data, "notes")
        if labels.selecting(self.data).any():
            notes.append(_SELECTS)
        return notes + labels.signatures(data)

    def _notes_on_counts(self) -> list[str]:
        data = self.data
        cells = data.assign(_label=self._row_labels(), _unanswered=labels.notes_column(data, "n_unanswered"))
        cells = _without_totals(cells)

        notes = []
        if self.intervals == "seeds":
            notes.append("n: answers per cell and seed. ±: standard deviation over the seeds.")
        elif (cells["n"] > 0).any():
            notes.append(f"n = {_span(cells['n'])} per cell." + (" Brackets: 95% intervals." if self.intervals else ""))

        cells = cells[cells["_unanswered"] > 0]
        if len(cells):
            # Each metric counts the same rows again.
            counts = cells.groupby(["_label", "metric"], sort=False)["_unanswered"].sum()
            counts = counts.groupby("_label", sort=False).max()
            listed = "; ".join(f"{count:.0f} ({label})" if label else f"{count:.0f}" for label, count in counts.items())
            notes.append(f"Left out because the server gave no answer: {listed}.")
        return notes

    def _notes_on_seeds(self) -> list[str]:
        seeds = labels.notes_column(self.data, "n_seeds").astype(float)
        notes = []
        if (seeds > 1).any():
            notes.append(f"Means over {_span(seeds)} training seeds; intervals and tests allow for their spread.")
        if (seeds == 1).any():
            notes.append("With one training seed, intervals and tests hold for that seed alone.")
        return notes

    def _notes_on_tests(self) -> list[str]:
        notes = []
        if labels.notes_column(self.data, "p_holm").notna().any():
            baselines = " or ".join(self._baselines()) or "the baseline"
            used = labels.items(self.data, "test") or ["paired"]
            tests = ", or ".join(title for test, title in _TESTS.items() if test in used)
            notes.append(f"*: p < 0.05 against {baselines} ({tests}, with Holm's correction over its rivals).")
        if _clear_leads(self.data, self.across, self.blocks).any():
            place = "row" if self.across == _rival_column(self.data) else "column"
            notes.append(f"Bold: ahead of all others in its {place}, by a test or 95% intervals that do not overlap.")
        return notes

    def _baselines(self) -> list[str]:
        """Return the baselines under the names that their rows have, if the table shows them."""
        baselines = labels.items(self.data, "baseline")
        names = dict(zip(baselines, labels.items(labels.without_paths(self.data), "baseline")))
        for column in labels.keys(self.data):
            names.update(labels.value_names(self.data, column, self.rename))
        return [self.rename.get(baseline, names[baseline]) for baseline in baselines]

    def _row_labels(self) -> pd.Series:
        return labels.row_labels(self.data, self.keys, rename=self.rename)

    def _block_titles(self) -> pd.Series:
        titles = [self.data[column].map(labels.value_names(self.data, column, self.rename)) for column in self.blocks]
        rows = [": ".join(title[i] for title in titles if pd.notna(title[i])) for i in self.data.index]
        return pd.Series(rows, index=self.data.index)

    def _grid(self) -> tuple[list[str], list[Block]]:
        """Return the columns' headings, and the blocks of labelled rows."""
        data = self.data.assign(
            _row=self._row_labels(),
            _column=labels.row_labels(self.data, [self.across], rename=self.rename),
            _block=self._block_titles(),
            _bold=_clear_leads(self.data, self.across, self.blocks),
            _star=_starred(self.data),
        )
        ranks = {}
        for heading, value in zip(data["_column"], data[self.across]):
            place = labels.place(value, self.order)
            ranks[heading] = (value in (OVERALL, AVERAGE), place, value == AVERAGE, value == "en")
        header = sorted(ranks, key=ranks.__getitem__)

        formats = {name: metric_in(self.data, name).number_format for name in self.data["metric"].unique()}
        blocks = []
        for title, block in labels.in_order(data, [*self.blocks, *self.keys], self.order).groupby("_block", sort=False):
            rows = []
            for label, row in block.groupby("_row", sort=False):
                cells = [Cell("-")] * len(header)
                for figures in row.to_dict("records"):
                    cells[header.index(figures["_column"])] = self._cell(figures, formats[figures["metric"]])
                if self.intervals == "seeds":
                    cells += _seed_counts(row)
                rows.append((label, cells))
            blocks.append(Block(title, rows))
        if self.intervals == "seeds":
            header += ["n", "seeds"]
        return header, blocks

    def _cell(self, figures: dict, digits: str) -> Cell:
        if pd.isna(figures["value"]):
            return Cell("-")
        interval = ""
        if self.intervals == "seeds":
            if pd.notna(figures["seed_sd"]):
                interval = f"± {figures['seed_sd']:{digits}}"
        elif self.intervals and pd.notna(figures["low"]):
            interval = f"[{figures['low']:z{digits}}, {figures['high']:z{digits}}]"
        return Cell(f"{figures['value']:z{digits}}", figures["_bold"], figures["_star"], interval)

    def _marked_up(self, markup: _Markup) -> tuple[list[str], list[tuple[str, list[list[str]]]]]:
        """Return the header, and each block's title and rows, as texts in this markup."""
        header, blocks = self._grid()
        marked_blocks = []
        for title, rows in blocks:
            lines = [[markup.escape(label), *map(markup.cell, cells)] for label, cells in rows]
            marked_blocks.append((markup.escape(title), lines))
        return ["", *map(markup.escape, header)], marked_blocks

    def __repr__(self) -> str:
        header, blocks = self._marked_up(_TEXT)
        all_rows = [row for _, rows in blocks for row in rows]
        widths = [max(map(len, column)) for column in zip(header, *all_rows)]
        paragraphs = [labels.printable(self.caption)] if self.caption else []
        for title, rows in blocks:
            lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
            paragraphs.append("\n".join([title, *lines] if title else lines))
        paragraphs.append("\n".join(map(labels.printable, self.notes)))
        return "\n\n".join(paragraphs)

    def to_html(self) -> str:
        (corner, *header), blocks = self._marked_up(_HTML)
        width = math.ceil(len(header) / math.ceil(len(header) / _MOST_COLUMNS))
        parts = [hypertext.heading(self.caption)]
        for start in range(0, len(header), width):
            columns = slice(start, start + width)
            lines = []
            for title, rows in blocks:
                if title:
                    lines.append([f"<b>{title}</b>"])
                lines += [[label, *cells[columns]] for label, *cells in rows]
            parts.append(hypertext.table([corner, *header[columns]], lines, align="end"))
        parts += map(hypertext.note, self.notes)
        return hypertext.View("".join(parts))._repr_html_()

    _repr_html_ = to_html

    def to_markdown(self) -> str:
        header, blocks = self._marked_up(_MARKDOWN)
        columns = len(header) - 1
        lines = [header, [":--"] + ["--:"] * columns]
        for title, rows in blocks:
            if title:
                lines.append([f"*{title}*"] + [""] * columns)
            lines += rows
        caption = f"**{labels.markdown(self.caption)}**\n\n" if self.caption else ""
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        notes = " ".join(map(labels.markdown, self.notes))
        return f"{caption}{body}\n{notes}\n"

    def to_latex(self) -> str:
        """Return floats that need booktabs. A table that is too wide or too long is split, and never shrunk."""
        header, blocks = self._grid()
        caption = self.caption or ", ".join(labels.value_names(self.data, "metric", self.rename).values())
        return latex.floats(header, blocks, caption, self.label, self.notes, self.width)

    def save(self, stem: str | Path) -> "Table":
        """Write `stem.csv`, `stem.md` and `stem.tex`. If LaTeX cannot set the text, warn and leave no `stem.tex`."""
        texts = {".md": self.to_markdown()}
        stem = re.sub(r"\.(csv|md|tex)$", "", str(stem))
        try:
            texts[".tex"] = self.to_latex()
        except InputError as refusal:
            warnings.warn(f"{Path(stem).name}.tex is not written. {refusal}", stacklevel=2)

        with replacing_all(stem, ".csv", *texts) as (csv, *paths):
            write_in_place(labels.without_paths(self.data), csv)
            for path, text in zip(paths, texts.values()):
                path.write_text(text, "utf-8")
        if ".tex" not in texts:
            Path(f"{stem}.tex").expanduser().unlink(missing_ok=True)  # it holds an earlier table's figures
        return self


def _span(counts: pd.Series) -> str:
    """Return the lowest and the highest count, as in "8 to 10", or "-" if there is none."""
    counts = counts[counts > 0].round().astype(int)
    if counts.empty:
        return "-"
    return " to ".join(map(str, sorted({counts.min(), counts.max()})))


def _without_totals(data: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows over several languages, which count the languages' answers again, unless they are all there is."""
    if "language" in data:
        for total in (AVERAGE, OVERALL):
            if (data["language"] != total).any():
                data = data[data["language"] != total]
    return data


def _seed_counts(figures: pd.DataFrame) -> list[Cell]:
    """Return the last two cells of a row: its answers for each seed, and its seeds."""
    figures = _without_totals(figures)
    seeds = labels.notes_column(figures, "n_seeds").astype(float)
    return [Cell(_span(figures["n"] / seeds.fillna(1))), Cell(_span(seeds))]


def _starred(data: pd.DataFrame) -> pd.Series:
    """Return which figures differ from the baseline's. Compute is only counted, so it gets no star."""
    is_significant = labels.notes_column(data, "p_holm").astype(float) < LEVEL
    return is_significant & (data["metric"] != "compute")


def _rival_column(data: pd.DataFrame) -> str | None:
    return next((column for column in _RIVALS if column in labels.keys(data)), None)


def _clear_leads(data: pd.DataFrame, across: str, blocks: list[str]) -> pd.Series:
    """Return which figures clearly lead their column of a block, or their row if the systems run across."""
    keys = labels.keys(data)
    rival = _rival_column(data)
    is_lead = pd.Series(False, index=data.index)
    if rival is None:
        return is_lead

    metrics = {name: metric_in(data, name) for name in data["metric"].unique()}
    ranked = [name for name, metric in metrics.items() if metric.higher_is_better is not None and name != "compute"]
    figures = data.assign(
        _star=_starred(data),
        _p=labels.notes_column(data, "p_holm"),
        _baseline=labels.notes_column(data, "baseline"),
    )
    figures = figures[figures["metric"].isin(ranked) & figures["value"].notna()]
    rows = figures.to_dict("index")
    shared = [key for key in keys if key != rival] if across == rival else [across]
    for _, rivals in figures.groupby(list({"metric", *blocks, *shared}), dropna=False):
        best = (rivals["value"] * metrics[rivals["metric"].iloc[0]].sign).idxmax()
        others = [rows[i] for i in rivals.index if i != best]
        is_lead[best] = bool(others) and all(_differ(rows[best], other, keys) for other in others)
    return is_lead


def _differ(one: dict, other: dict, keys: list[str]) -> bool:
    """Go by the test if one row is the other's baseline, and else by whether their intervals are apart."""
    unlike = [key for key in keys if str(one[key]) != str(other[key])]
    for tested, baseline in ((one, other), (other, one)):
        if len(unlike) == 1 and pd.notna(tested["_p"]) and str(tested["_baseline"]) == str(baseline[unlike[0]]):
            return tested["_star"]
    has_enough = one["n"] >= _FEWEST_ANSWERS and other["n"] >= _FEWEST_ANSWERS
    return has_enough and (one["low"] > other["high"] or one["high"] < other["low"])


def table(
    summary: pd.DataFrame,
    *,
    metrics: str | Iterable[str] | None = None,
    across: str | None = None,
    apart: str | None = None,
    intervals: bool | Literal["seeds"] = True,
    caption: str | None = None,
    label: str | None = None,
    rename: Mapping[str, str] | None = None,
    order: Iterable[str] | None = None,
    width: str | None = None,
) -> Table:
    """Lay out a summary with a block for each metric and the languages across, or the column named in `across`.

    `apart` names a column whose values each get a block too. `intervals="seeds"` shows the standard deviation over
    training seeds, and each row's n. `rename` and `order` take the summary's own values: methods, models, languages or
    metrics. Those in `order` come first. `label` is LaTeX's, and `width` is "column" or "page": by default a column,
    if the table fits one.
    """
    check_columns(summary, FIGURES, "table (after ot.summarize)")
    columns = [*labels.keys(summary), "metric"]
    if not across:
        across = "language" if "language" in summary else "metric"
    check_choice("column in across=", across, columns)
    if apart:
        check_choice("column in apart=", apart, labels.keys(summary, without=[across]))
    check_choice("value of intervals=", intervals, [True, False, "seeds"])
    if intervals == "seeds" and "seed_sd" not in summary:
        raise InputError("intervals='seeds' needs a summary of answers that have the column 'training_seed'.")
    check_choice("width", width or "page", WIDTHS)
    if label is not None and not re.fullmatch(r"[\w:./-]+", label, re.ASCII):
        raise InputError(f"A LaTeX label cannot be {label!r}. Use letters, digits and _:./- as in 'tab:main'.")

    rename = dict(rename or {})
    order = several(order or [])
    labels.check_values(summary, rename=rename, order=order)
    return Table(labels.figures(summary, metrics), across, apart, intervals, caption, label, rename, order, width)
