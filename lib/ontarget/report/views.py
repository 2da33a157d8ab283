"""Answers, previews and explanations as HTML. Users' text is always escaped, and colours suit light and dark themes."""

from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.columns import SPARE_KIND
from ontarget.data.cells import as_list
from ontarget.data.frames import golds
from ontarget.report import names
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
.ot small {opacity: .75}
.ot label {margin-inline-end: 2em; white-space: nowrap}
.ot input {vertical-align: middle}
</style>"""
_KEY = (
    '<p><small>Key: <span class="token">a token</span> that the model would have chosen too; '
    '<mark class="token">a token</mark> where the method overruled it. Percentages are each stream\'s probabilities.'
    "</small></p>"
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


def _text(value: Any, spans: Any = ()) -> str:
    text, parts, at = str(value), [], 0
    spans = as_list(spans)  # pandas reads them back as text, or as arrays
    for start, end in spans if isinstance(spans, list) else ():
        parts += [escape(text[at:start]), f"<mark>{escape(text[max(at, start) : end])}</mark>"]
        at = max(at, end)
    return f'<div class="text" dir="auto">{"".join(parts)}{escape(text[at:])}</div>'


def table(header: list[str], rows: list[list[str]]) -> str:
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return (
        "<table><thead><tr>" + "".join(f"<th>{escape(name)}</th>" for name in header) + f"</tr></thead>{body}</table>"
    )


def answer(row: dict) -> str:
    verdict = row.get("verdict")
    look = "verdict ok" if verdict == "ok" else "verdict"
    badge = f'<span class="{look}">{escape(verdict)}</span>' if verdict else ""
    if has_text(kind := row.get(SPARE_KIND, row.get("kind"))) and "rules_version" in row:
        badge += f" <small>{escape(str(kind))}</small>"
    return badge + _text(row["answer"], row.get("spans"))


def asked(row: dict) -> str:
    text = row["source_text"] if has_text(row.get("source_text")) else row.get("prompt", "")
    said = f"<small>wanted: {escape(str(languages.wanted(row)))}</small>{_text(text)}"
    if has_text(row.get("reference")):
        said += f"<small>reference</small>{_text(row['reference'])}"
    if right := golds(row.get("gold")):
        said += f"<small>right answer</small>{_text('; '.join(right))}"
    return said


def show(frame: pd.DataFrame, *, limit: int = 20) -> View:
    """Answers with their offending spans highlighted, or what `ot.preview` or `ot.explain` returned."""
    if "overruled" in frame:
        return _explanation(frame)
    called = {c: names.of_column(c, frame[c]) for c in ("model", "method") if c in frame}
    shown = [
        row | {column: known.get(row[column], row[column]) for column, known in called.items()}
        for row in frame.head(limit).to_dict("records")
    ]
    if "stream" in frame:
        header = ["id", "method", "stream", "weights", "steps", "text", "stops"]
        rows = [[_text(row[column]) for column in header] for row in shown]
    else:
        varying = [column for column in called if frame[column].nunique() > 1]
        header = ["prompt", *varying, "answer"]
        rows = [[asked(row), *(_text(row[column]) for column in varying), answer(row)] for row in shown]
    more = "; limit= shows more" if len(shown) < len(frame) else ""
    return View(table(header, rows) + f"<small>{len(shown)} of {len(frame)} rows{more}</small>")


def _explanation(steps: pd.DataFrame) -> View:
    def listed(pairs: list[tuple[str, float]]) -> str:
        return "<br>".join(f"<bdi>{escape(repr(token))}</bdi> <small>{p:.0%}</small>" for token, p in pairs)

    tokens, rows, streams = [], [], list(steps["candidates"].iloc[0])
    for step in steps.to_dict("records"):
        tag = "mark" if step["overruled"] else "span"
        hint = f"step {step['step']}; the model chose {step['model_choice']!r}"
        tokens.append(f'<{tag} class="token" title="{escape(hint)}">{escape(step["token"])}</{tag}>')
        if step["overruled"]:
            removed = listed(step["removed"])
            if removed:
                removed += f"<br><small>{step['removed_mass']:.0%} in all</small>"
            chosen = [_text(repr(step[column])) for column in ("token", "model_choice")]
            rows.append([str(step["step"]), *chosen, *(listed(step["candidates"][name]) for name in streams), removed])
    written = f'<div class="text" dir="auto">{"".join(tokens)}</div>'
    count = f"<p><small>The method overruled the model at {len(rows)} of {len(steps)} tokens.</small></p>"
    overruled = table(["step", "chosen", "instead of", *streams, "masked"], rows) if rows else ""
    return View(written + _KEY + count + overruled + (_rewinds(steps) if "rewinds" in steps else ""))


def _rewinds(steps: pd.DataFrame) -> str:
    rows = {}
    for step, rewinds in zip(steps["step"], steps["rewinds"]):
        for rewind in rewinds:
            tried = "<br>".join(f"<bdi>{escape(text)}</bdi> <small>{fate}</small>" for text, fate in rewind["tried"])
            rows[rewind["number"]] = [str(step), _text(rewind["abandoned"]), rewind["verdict"], tried]
    if not rows:
        return "<p><small>It never went back.</small></p>"
    return table(["back to step", "given up", "why", "tried"], [rows[number] for number in sorted(rows)])
