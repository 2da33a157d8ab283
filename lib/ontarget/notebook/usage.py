"""The end of `compare_methods`: its advice as lines of Python that can be pasted elsewhere."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.methods.base import Method, Sum, Vanilla
from ontarget.models.loading import Model
from ontarget.models.servers import Served
from ontarget.scoring import advice

_USUAL = (None, False, "auto")  # settings that need no mention


def favoured(
    summary: pd.DataFrame, prompt: str, gain: str, methods: Iterable[Method], adapters: Iterable[str]
) -> Method | str:
    """The method, or the adapter's folder, that the advice speaks for."""
    named: dict[str, Method | str] = {method.label: method for method in (Vanilla(), *methods)}
    named |= {f"Adapter {folder}": folder for folder in adapters}
    return named[advice.favoured(summary, prompt=prompt, gain=gain)]


def lines(
    model: Model | Served,
    loading: Mapping[str, Any],
    remedy: Method | str,
    row: pd.Series,
    pairs: Mapping[str, Any],
    phrases: str | None,
) -> str:
    """`loading` made the model, `row` is an example prompt, and `pairs` has `ot.dataset` give steering's sentences."""
    if isinstance(remedy, str):
        shared = {name: value for name, value in loading.items() if name not in ("base", "revision", "model")}
        made, remedy = _call("ot.load", repr(remedy), **shared), Vanilla()
    elif isinstance(model, Served):
        made = _call("ot.endpoint", "url", **loading) + "  # url is the server's address"  # which may hold a password
    else:
        made = _call("ot.load", repr(model.name), **{**loading, "base": model.base and model.base.name})
    texts = {name: row[name] for name in ("system", "context", "prompt") if isinstance(row.get(name), str)}
    question = texts if len(texts) > 1 else texts["prompt"]
    asking = _call("ot.reply", "model", "question", "method", language=languages.wanted(row), phrases=phrases)
    method = _source(remedy, _call("ot.dataset", **pairs))
    return f"import ontarget as ot\n\nmodel = {made}\nmethod = {method}\nquestion = {question!r}\nprint({asking})"


def _call(function: str, *sources: str, **values: Any) -> str:
    named = (f"{name}={value!r}" for name, value in values.items() if value not in _USUAL)
    return f"{function}({', '.join([*sources, *named])})"


def _source(value: Any, sentences: str) -> str:
    if isinstance(value, Sum):
        return " + ".join(_source(part, sentences) for part in value.parts)
    if isinstance(value, Method):
        own = {f.name: (getattr(value, f.name), f.default) for f in fields(value) if f.init}
        shown = [name for name, (v, usual) in own.items() if usual is MISSING or _differs(v, usual)]
        prefix = "ot." if type(value).__module__.startswith("ontarget.") else ""
        return f"{prefix}{type(value).__name__}({', '.join(f'{n}={_source(own[n][0], sentences)}' for n in shown)})"
    if isinstance(value, pd.DataFrame):
        return sentences
    return "float('inf')" if isinstance(value, float) and value == math.inf else repr(value)


def _differs(value: Any, usual: Any) -> bool:
    return type(value) is not type(usual) or value != usual
