"""`ot.show` and `ot.browse`: answers, previews and explanations as HTML. Users' text is always escaped."""

import json
import math
from html import escape
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.columns import SYMBOLS, SYSTEM, UNANSWERED
from ontarget.data.cells import as_list
from ontarget.data.frames import golds
from ontarget.errors import check_columns, check_number
from ontarget.report import labels
from ontarget.report.hypertext import View, block, highlight, lines, note, small, table
from ontarget.scoring.groups import choose_keys
from ontarget.values import has_text

_VERDICT_COLOURS = {"ok": "rgba(0,114,178,.3)", UNANSWERED: "rgba(128,128,128,.3)"}
_FAILURE_COLOUR = "rgba(213,94,0,.3)"
_MOST_PAGES = 200  # that a slider carries in a notebook, over all its settings
_ON_SLIDE = (
    "const [setting, page] = this.querySelectorAll('input'), outputs = this.querySelectorAll('output');"
    "const [name, pages] = JSON.parse(this.dataset.views)[setting.value];"
    "outputs[0].textContent = name; outputs[1].textContent = page.value;"
    "this.lastElementChild.innerHTML = pages[page.value - 1];"
)
_OPENS_SLIDER = (  # not a link, which JupyterLab would take for a file's
    'role="button" tabindex="0" style="cursor:pointer;text-decoration:underline" data-lm-suppress-shortcuts '
    """onclick="const box = this.closest('[data-slider]'); box.innerHTML = box.dataset.slider" """
    """onkeydown="if (event.key == 'Enter') this.click()\""""
)


def show(frame: pd.DataFrame, *, limit: int = 20) -> View:
    """Show answers with their offending spans highlighted, or what `ot.preview` or `ot.explain` returned."""
    check_number("limit", limit, 1, whole=True)
    if not isinstance(frame, pd.DataFrame) or frame.filter(["overruled", "stream"]).columns.empty:
        check_columns(frame, ["answer", "language"], "show", may_be_empty=True)
    if "overruled" in frame:
        return _explanation(frame)
    shown = frame.head(limit)
    body = _preview_table(shown) if "stream" in frame else _answer_table(frame, len(shown))
    more = "; limit= shows more" if len(shown) < len(frame) else ""
    return View(body + note(f"{len(shown)} of {len(frame)} rows{more}"))


def plain_table(frame: pd.DataFrame) -> View:
    """Show any small frame with its index. pandas' own HTML does not survive sanitising."""
    rows = []
    for name, *cells in frame.itertuples():
        texts = [f"{round(cell, 4):g}" if isinstance(cell, float) else str(cell) for cell in cells]
        rows.append([_text(name), *map(escape, texts)])
    header = [frame.columns.name or frame.index.name or "", *frame.columns]
    return View(_table(list(map(str, header)), rows, align="end"))


def _text(value: Any, spans: Any = ()) -> str:
    """Return a text as HTML, with these spans of it highlighted."""
    text = str(value)
    spans = as_list(spans)  # pandas reads them back as text, or as arrays
    if not isinstance(spans, list):
        spans = []
    parts = []
    done = 0
    for start, end in spans:
        parts.append(lines(text[done:start]))
        parts.append(highlight(text[max(done, start) : end]))
        done = max(done, end)
    parts.append(lines(text[done:]))
    return block("".join(parts))


def _table(header: list[str], rows: list[list[str]], align: str = "start") -> str:
    return table([escape(name) for name in header], rows, align=align)


def _badge(verdict: str) -> str:
    colour = _VERDICT_COLOURS.get(verdict, _FAILURE_COLOUR)
    return f'<code style="font:inherit;padding:0 .4em;white-space:nowrap;background:{colour}">{escape(verdict)}</code>'


def _prompt_cell(row: dict) -> str:
    text = row["source_text"] if has_text(row.get("source_text")) else row.get("prompt", "")
    cell = note(f"wanted: {languages.wanted(row)}") + _text(text)
    if has_text(row.get("reference")):
        cell += note("reference") + _text(row["reference"])
    right_answers = golds(row.get("gold"))
    if right_answers:
        cell += note("right answer") + _text("; ".join(right_answers))
    return cell


def _answer_cell(row: dict) -> str:
    if row.get("finish") == UNANSWERED:
        reason = row[UNANSWERED] if has_text(row.get(UNANSWERED)) else ""
        return block(f"{_badge(UNANSWERED)} {small(reason)}")
    marks = []
    if has_text(row.get("verdict")):
        marks.append(_badge(row["verdict"]))
    kind = row.get(labels.kind_column(row), "")
    if has_text(kind) and "rules_version" in row:  # else the column is the user's own
        marks.append(small(kind))
    return block(" ".join(marks)) + _text(row["answer"], row.get("spans"))


def _system_columns(answers: pd.DataFrame, prompt_columns: list[str]) -> list[str]:
    """Return the columns that tell apart the answers which agree in `prompt_columns`."""
    systems = list(answers.filter([*SYSTEM, "training_seed", "seed", "prompt_version"]))
    keys = choose_keys(answers, [*prompt_columns, *systems], pool=(), average=False)
    return systems + [key for key in keys if key not in (*prompt_columns, *systems)]


def _answer_table(answers: pd.DataFrame, count: int) -> str:
    columns = _system_columns(answers, list(answers.filter(["language", "source_language"])))
    columns = [column for column in columns if answers[column].nunique(dropna=False) > 1]
    names = {column: labels.value_names(answers, column) for column in columns}
    rows = []
    for row in answers.head(count).to_dict("records"):
        system = [_text(names[column].get(row[column], "")) for column in columns]
        rows.append([_prompt_cell(row), *system, _answer_cell(row)])
    return _table(["prompt", *columns, "answer"], rows)


def _preview_table(streams: pd.DataFrame) -> str:
    header = ["id", "method", "stream", "weights", "steps", "text", "stops"]
    streams = streams.assign(
        method=streams["method"].map(labels.value_names(streams, "method")),
        weights=streams["weights"].map(labels.short_names(streams["weights"])),
    )
    return _table(header, [list(map(_text, row)) for row in streams[header].to_numpy()])


def _explanation(steps: pd.DataFrame) -> View:
    streams = list(steps["candidates"].iloc[0])
    tokens = []
    rows = []
    for step in steps.to_dict("records"):
        hint = f"step {step['step']}; the model chose {step['model_choice']!r}"
        token = highlight(step["token"]) if step["overruled"] else lines(step["token"])
        tokens.append(f'<span style="border-right:1px solid grey" title="{escape(hint)}">{token}</span>')
        if step["overruled"]:
            choices = [_text(repr(step["token"])), _text(repr(step["model_choice"]))]
            candidates = [_probabilities(step["candidates"][stream]) for stream in streams]
            masked = _probabilities(step["removed"])
            if masked:
                masked += note(f"{step['removed_mass']:.0%} in all")
            rows.append([str(step["step"]), *choices, *candidates, masked])

    body = block("".join(tokens))
    body += note(f"The method overruled the model at {len(rows)} of {len(steps)} tokens, which are highlighted.")
    if rows:
        body += _table(["step", "chosen", "instead of", *streams, "masked"], rows)
        body += note("Percentages are each stream's probabilities.")
    if "rewinds" in steps:
        body += _rewinds(steps)
    return View(body)


def _probabilities(tokens: list[tuple[str, float]]) -> str:
    return "".join(_remarked(repr(token), f"{p:.0%}") for token, p in tokens)


def _remarked(text: str, remark: str) -> str:
    return block(f'<span dir="auto">{lines(text)}</span> {small(remark)}')


def _rewinds(steps: pd.DataFrame) -> str:
    rows = {}
    for step, rewinds in zip(steps["step"], steps["rewinds"]):
        for rewind in rewinds:
            tried = "".join(_remarked(text, fate) for text, fate in rewind["tried"])
            rows[rewind["number"]] = [str(step), _text(rewind["abandoned"]), rewind["verdict"], tried]
    if not rows:
        return note("It never went back.")
    return _table(["back to step", "given up", "why", "tried"], [rows[number] for number in sorted(rows)])


class Browser:
    """A sweep's answers, in plain HTML that outlives the kernel.

    It shows the first prompts at every value. A sanitiser would print a slider's tags as text, so a button opens that.
    """

    def __init__(self, scored: pd.DataFrame, setting: str, page_size: int) -> None:
        self.setting = setting
        self.page_size = page_size
        self.values = sorted(scored[setting].dropna().unique())
        prompt_columns = list(scored.filter(["id", "language", "source_language", "prompt", "source_text"]))
        self.scored = scored.reset_index(drop=True)
        self.scored["_system"] = labels.row_labels(self.scored, _system_columns(self.scored, prompt_columns))
        self.scored["_prompt"] = self.scored.groupby(prompt_columns, dropna=False, sort=False).ngroup()

    def view(self, value: float, page: int = 1) -> View:
        """Return one page of prompts, with the methods at this value beside those that have no such setting."""
        settings = self.scored[self.setting]
        is_on_page = self.scored["_prompt"] // self.page_size == page - 1
        answers = self.scored[is_on_page & (settings.isna() | (settings == value))]
        systems = list(answers["_system"].unique())
        rows: dict[int, list[str]] = {}
        for answer in answers.to_dict("records"):
            if answer["_prompt"] not in rows:
                rows[answer["_prompt"]] = [_prompt_cell(answer)] + [""] * len(systems)
            rows[answer["_prompt"]][1 + systems.index(answer["_system"])] += _answer_cell(answer)
        return View(_table(["prompt", *systems], [rows[prompt] for prompt in sorted(rows)]))

    def _at_every_value(self) -> str:
        """Return the first page of prompts. Methods that gave the same answer share it."""
        first_page = self.scored[self.scored["_prompt"] < self.page_size]
        rows = []
        for _, answers in first_page.groupby("_prompt"):
            records = answers.sort_values(self.setting, na_position="first", kind="stable").to_dict("records")
            systems: dict[str, list[str]] = {}
            for answer in records:
                systems.setdefault(_answer_cell(answer), []).append(answer["_system"])
            cells = [note("; ".join(names)) + cell for cell, names in systems.items()]
            rows.append([_prompt_cell(records[0]), "".join(cells)])
        return _table(["prompt", "answers"], rows)

    def _slider(self) -> str:
        prompts = self.scored["_prompt"].nunique()
        pages = min(math.ceil(prompts / self.page_size), max(1, _MOST_PAGES // len(self.values)))
        positions = []
        for value in self.values:
            name = f"{value:g}" if isinstance(value, float) else str(value)
            positions.append((name, [self.view(value, page + 1).body for page in range(pages)]))
        first_name, first_pages = positions[0]

        setting = escape(SYMBOLS.get(self.setting, self.setting))
        controls = (
            f'<label>{setting} <input type="range" min="0" max="{len(positions) - 1}" value="0" autocomplete="off"> '
            f"<output>{escape(first_name)}</output></label> "
            f'<label>page <input type="range" min="1" max="{pages}" value="1" autocomplete="off"> '
            f"<output>1</output> of {pages}</label>"
        )
        carried = pages * self.page_size
        if carried < prompts:
            controls += small(f" The first {carried} of {prompts} prompts; .view(value, page) has the rest.")
        stored = escape(json.dumps(positions))
        # JupyterLab would take the arrow keys for itself.
        opening = f'<div data-views="{stored}" oninput="{_ON_SLIDE}" onkeydown="event.stopPropagation()">'
        return f"{opening}<p data-lm-suppress-shortcuts>{controls}</p><div>{first_pages[0]}</div></div>"

    def _repr_mimebundle_(self, **_: Any) -> dict:
        setting = escape(SYMBOLS.get(self.setting, self.setting))
        button = f"<b {_OPENS_SLIDER}>Open the slider over {setting}.</b>"
        offer = block(f"{button} {small('It has the other prompts too, and works in a trusted notebook.')}")
        body = f'<div data-slider="{escape(self._slider())}">{offer}{self._at_every_value()}</div>'
        return {"text/html": View(body)._repr_html_(), "text/plain": f"Answers by {self.setting}"}


def browse(scored: pd.DataFrame, setting: str, *, page_size: int = 4) -> Browser:
    """Show a finished sweep's answers at each value of `setting`, with a slider over it. It runs no model."""
    check_columns(scored, ["id", "method", "answer", "language", setting], "browse")
    check_columns(scored.dropna(subset=setting), [], f"browse over {setting}")
    check_number("page_size", page_size, 1, whole=True)
    return Browser(scored, setting, page_size)
