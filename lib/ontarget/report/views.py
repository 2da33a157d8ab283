"""`ot.show` and `ot.browse`: answers, previews and explanations as HTML.

Users' text is always escaped, and the colours suit light and dark themes.
"""

import json
import math
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.columns import SYMBOLS, SYSTEM, UNANSWERED
from ontarget.data.cells import as_list
from ontarget.data.frames import golds
from ontarget.errors import check_columns, check_number
from ontarget.report import labels
from ontarget.scoring.groups import choose_keys
from ontarget.values import has_text

_CSS = """<style>
.ot {width: 100%}
.ot table {width: 100%; table-layout: auto !important}
.ot td, .ot th {text-align: start !important; vertical-align: top !important; max-width: none !important}
.ot .text {white-space: pre-wrap; overflow-wrap: anywhere; unicode-bidi: plaintext; text-align: start}
.ot mark {background: rgba(230, 159, 0, .4); color: inherit}
.ot .token {border-right: 1px solid rgba(128, 128, 128, .4)}
.ot .verdict {padding: 0 .4em; border-radius: .3em; white-space: nowrap; background: rgba(213, 94, 0, .3)}
.ot .ok {background: rgba(0, 114, 178, .3)}
.ot .unanswered {background: rgba(128, 128, 128, .3)}
.ot small {opacity: .75}
.ot label {margin-inline-end: 2em; white-space: nowrap}
.ot input {vertical-align: middle}
</style>"""
_KEY = (
    '<p><small>Key: <span class="token">a token</span> that the model would have chosen too; '
    '<mark class="token">a token</mark> where the method overruled it. Percentages are each stream\'s probabilities.'
    "</small></p>"
)
_MOST_PAGES = 200  # that a slider carries in a notebook, over all its settings
_ON_SLIDE = (
    "const [setting, page] = this.querySelectorAll('input'), outputs = this.querySelectorAll('output');"
    "const [name, pages] = JSON.parse(this.dataset.views)[setting.value];"
    "outputs[0].textContent = name; outputs[1].textContent = page.value;"
    "this.lastElementChild.innerHTML = pages[page.value - 1];"
)


@dataclass(repr=False)
class View:
    body: str

    def _repr_html_(self) -> str:
        html = f'<div class="ot tex2jax_ignore mathjax_ignore">{_CSS}{self.body}</div>'
        return html.encode(errors="replace").decode()  # a notebook cannot hold a lone surrogate

    def __repr__(self) -> str:
        return "<ontarget view: shown in a notebook>"


def note(text: str) -> View:
    return View(f"<small>{escape(text)}</small>")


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
    return View(f"{body}<small>{len(shown)} of {len(frame)} rows{more}</small>")


def _text(value: Any, spans: Any = ()) -> str:
    """Return a text as HTML, with these spans of it highlighted."""
    text = str(value)
    spans = as_list(spans)  # pandas reads them back as text, or as arrays
    if not isinstance(spans, list):
        spans = []
    parts = []
    done = 0
    for start, end in spans:
        parts.append(escape(text[done:start]))
        parts.append(f"<mark>{escape(text[max(done, start) : end])}</mark>")
        done = max(done, end)
    parts.append(escape(text[done:]))
    return f'<div class="text" dir="auto">{"".join(parts)}</div>'


def _table(header: list[str], rows: list[list[str]]) -> str:
    """Return a table of cells that are HTML already."""
    lines = ["<thead><tr>" + "".join(f"<th>{escape(name)}</th>" for name in header) + "</tr></thead>"]
    for row in rows:
        lines.append("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>")
    return f"<table>{''.join(lines)}</table>"


def _prompt_cell(row: dict) -> str:
    text = row["source_text"] if has_text(row.get("source_text")) else row.get("prompt", "")
    cell = f"<small>wanted: {escape(str(languages.wanted(row)))}</small>{_text(text)}"
    if has_text(row.get("reference")):
        cell += f"<small>reference</small>{_text(row['reference'])}"
    right_answers = golds(row.get("gold"))
    if right_answers:
        cell += f"<small>right answer</small>{_text('; '.join(right_answers))}"
    return cell


def _answer_cell(row: dict) -> str:
    if row.get("finish") == UNANSWERED:
        reason = row[UNANSWERED] if has_text(row.get(UNANSWERED)) else ""
        return f'<span class="verdict unanswered">unanswered</span> <small>{escape(reason)}</small>'
    cell = ""
    verdict = row.get("verdict", "")
    if has_text(verdict):
        classes = "verdict ok" if verdict == "ok" else "verdict"
        cell += f'<span class="{classes}">{escape(verdict)}</span>'
    kind = row.get(labels.kind_column(row), "")
    if has_text(kind) and "rules_version" in row:  # else the column is the user's own
        cell += f" <small>{escape(kind)}</small>"
    return cell + _text(row["answer"], row.get("spans"))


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
        tag = "mark" if step["overruled"] else "span"
        hint = f"step {step['step']}; the model chose {step['model_choice']!r}"
        tokens.append(f'<{tag} class="token" title="{escape(hint)}">{escape(step["token"])}</{tag}>')
        if step["overruled"]:
            choices = [_text(repr(step["token"])), _text(repr(step["model_choice"]))]
            candidates = [_probabilities(step["candidates"][stream]) for stream in streams]
            masked = _probabilities(step["removed"])
            if masked:
                masked += f"<br><small>{step['removed_mass']:.0%} in all</small>"
            rows.append([str(step["step"]), *choices, *candidates, masked])

    body = f'<div class="text" dir="auto">{"".join(tokens)}</div>{_KEY}'
    body += f"<p><small>The method overruled the model at {len(rows)} of {len(steps)} tokens.</small></p>"
    if rows:
        body += _table(["step", "chosen", "instead of", *streams, "masked"], rows)
    if "rewinds" in steps:
        body += _rewinds(steps)
    return View(body)


def _probabilities(tokens: list[tuple[str, float]]) -> str:
    return "<br>".join(f"<bdi>{escape(repr(token))}</bdi> <small>{p:.0%}</small>" for token, p in tokens)


def _rewinds(steps: pd.DataFrame) -> str:
    rows = {}
    for step, rewinds in zip(steps["step"], steps["rewinds"]):
        for rewind in rewinds:
            tried = "<br>".join(f"<bdi>{escape(text)}</bdi> <small>{fate}</small>" for text, fate in rewind["tried"])
            rows[rewind["number"]] = [str(step), _text(rewind["abandoned"]), rewind["verdict"], tried]
    if not rows:
        return "<p><small>It never went back.</small></p>"
    return _table(["back to step", "given up", "why", "tried"], [rows[number] for number in sorted(rows)])


class Browser:
    """Answers under a slider, in plain HTML that outlives the kernel. Without scripts, the first position shows."""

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

    def _repr_mimebundle_(self, **_: Any) -> dict:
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
            controls += f" <small>The first {carried} of {prompts} prompts; .view(value, page) has the rest.</small>"
        stored = escape(json.dumps(positions))
        # JupyterLab would take the arrow keys for itself.
        opening = f'<div data-views="{stored}" oninput="{_ON_SLIDE}" onkeydown="event.stopPropagation()">'
        body = f"{opening}<p data-lm-suppress-shortcuts>{controls}</p><div>{first_pages[0]}</div></div>"
        return {"text/html": View(body)._repr_html_(), "text/plain": f"Answers by {self.setting}"}


def browse(scored: pd.DataFrame, setting: str, *, page_size: int = 4) -> Browser:
    """Show a finished sweep's answers side by side, under a slider over `setting`. It runs no model."""
    check_columns(scored, ["id", "method", "answer", "language", setting], "browse")
    check_columns(scored.dropna(subset=setting), [], f"browse over {setting}")
    check_number("page_size", page_size, 1, whole=True)
    return Browser(scored, setting, page_size)
