"""Columns that are never taken for the answer, the language or the system, but put the one that is taken in doubt."""

import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget.columns import APART, SEARCH, SYSTEM, TEXTS
from ontarget.data import names
from ontarget.data.cells import as_text, is_prose
from ontarget.values import has_text

_ANSWER = re.compile(
    r"(answer|resp(onse)?|output|completion|generat(ion|ed)|pred(ict(ion|ed)?)?|hyp(othesis)?|reply)s?"
)
_MAYBE_ANSWER = re.compile(
    r"(translation|result|text|content|gen|decoded|candidate|raw|sample|ours|baseline|chosen|rejected|assistant|llm)s?"
    r"|((chat)?gpt|llama|claude|gemini|mistral|qwen|gemma|aya|phi|deepseek)\w*"
)
_GOLD = {"gold", "ref", "reference", "expected", "correct", "true", "truth", "ideal", "human", "english", "source"}
_ABOUT = {  # as a name's last word
    *("id", "at", "time", "date", "lang", "language", "tokens", "length", "type", "format", "score", "rating", "model"),
    *("explanation", "rationale", "reason", "reasoning", "solution", "note", "notes", "comment", "comments", "title"),
    *("original", "prompt", "instruction", "question", "passage", "topic", "category", "path", "file", "url"),
}
_SYSTEMS = (
    *("generator", "system", "system_name", "system_id", "sys", "llm", "engine", "checkpoint", "variant"),
    *("model_name", "modelname", "model_id", "model_path", "checkpoint_name", "run_name"),
)
_OF_ONE_ANSWER = ("id", "doc_id", "question", "history", "finish")
_FEW = 20  # systems in one file


def check_answer(path: Path, frame: pd.DataFrame) -> None:
    """A rival's name, or any prose beside a column that is merely called `text`, needs the user's choice."""
    taken = frame.attrs.get("answer", "answer")
    for name in (name for name in frame if name == "text" or not names.knows({}, name)):
        words = names.normal(name).split("_")
        if _GOLD & set(words) or words[-1] in _ABOUT or (words[0] == "target" and len(words) == 2):
            continue
        texts = frame[name].map(_first_text)
        if not names.differ(frame["answer"], texts, "answer") or (name == "text" and _holds(texts, frame["answer"])):
            continue
        if name == "text" and taken == "translation":  # of that text
            continue
        has_prose = texts.map(is_prose).any()
        is_named = any(map(_ANSWER.fullmatch, words)) and texts.str.contains(r"[^\W\d_]").any()
        if is_named or (has_prose and (taken == "text" or any(map(_MAYBE_ANSWER.fullmatch, words)))):
            raise names.ask(taken, name, "answer")
        if has_prose and taken == "answer" and frame.attrs.get("prompt") == "question":  # a data set's own two columns
            warnings.warn(
                f"{path}: 'answer' is scored. If that is the right answer, and {name!r} the model's, pass "
                f"columns={{'answer': {name!r}, 'gold': 'answer'}}.",
                stacklevel=4,
            )


def _first_text(cell: Any) -> str:
    if isinstance(cell, dict):
        return _first_text(next((cell[key] for key in ("text", "content", "message") if cell.get(key)), ""))
    if isinstance(cell, list):
        return _first_text(cell[-1]) if cell else ""
    return cell if isinstance(cell, str) else ""


def _holds(texts: pd.Series, answers: pd.Series) -> bool:
    """As Alpaca's `text` does, which is the whole example."""
    return all(as_text(answer) in text for text, answer in zip(texts, answers))


def with_systems(path: str | Path, frame: pd.DataFrame) -> pd.DataFrame:
    """Other names of systems become the `model`, or join it where they tell more apart. `system` may be a prompt."""
    for column in frame.filter(["metadata", "meta", "config"]) if "model" not in frame else ():
        inside = frame[column].map(lambda cell: cell.get("model") if isinstance(cell, dict) else None)
        frame = frame.assign(model=inside) if inside.map(has_text).any() else frame
    for column in [name for name in frame if names.normal(name) in _SYSTEMS]:
        labels = frame[column].map(as_text).str.strip()
        distinct = labels.drop_duplicates()
        if distinct.map(is_prose).mean() > 0.5 or (column == "system" and len(distinct) == 1 and " " in labels.iloc[0]):
            if 1 < len(distinct) <= _FEW and "model" not in frame:
                fix = f"If it names systems, pass columns={{'model': {column!r}}}."
                warnings.warn(f"{path}: {column!r} is read as a prompt, and its answers pooled. {fix}", stacklevel=3)
            continue
        known = frame.reindex(columns=SYSTEM).map(as_text)
        if not known["model"].any() and labels.any():
            frame["model"] = labels
        elif (labels.groupby([known[name] for name in SYSTEM]).nunique() > 1).any():
            frame["model"] = [f"{model} ({label})" if label else model for model, label in zip(known["model"], labels)]
    _warn_of_pooling(path, frame)
    return frame


def _warn_of_pooling(path: str | Path, frame: pd.DataFrame) -> None:
    """A column of a few names may name systems if each of them has the same prompts."""
    asked = [column for column in ("prompt", "source_text") if column in frame] or list(frame.filter(["id"]))
    apart = [column for column in (*APART, "method", "language", "script", "context", "turn") if column in frame]
    if not asked or not (keys := frame[asked + apart].map(as_text)).duplicated().any():
        return
    prompts = keys.groupby(list(keys)).ngroup()
    for column in (name for name in frame if name not in (*keys, *TEXTS, *SEARCH, *_OF_ONE_ANSWER)):
        labels = frame[column].map(as_text)
        is_few = 1 < labels.nunique() <= min(_FEW, max(2, len(frame) // 2))
        is_short = column == "system" or labels.str.len().max() < 60
        if is_few and is_short and labels.groupby(prompts).nunique().mean() > 0.9 * labels.nunique():
            warnings.warn(
                f"{path} answers its prompts for each {column!r}, and those are pooled. If it names systems, "
                f"pass columns={{'{'method' if 'model' in frame else 'model'}': '{column}'}}.",
                stacklevel=4,
            )
            return
