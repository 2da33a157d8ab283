"""The rows of a call: prompts in any form, and the columns that their answers get."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeAlias

import pandas as pd

from ontarget import languages
from ontarget.columns import CHECKED_BY, CHECKS, DESCRIPTION, PROMPT, REASONING, RESULT, SCORES, SEARCH, TITLES
from ontarget.data import chats
from ontarget.data.frames import answer_frame, tidy_prompts
from ontarget.engine.jobs import Options, Task
from ontarget.errors import InputError
from ontarget.guard.wrapper import Wrapper
from ontarget.methods.base import Method, Vanilla
from ontarget.papers.antilm import PMI, AntiLM
from ontarget.papers.ped import PED
from ontarget.values import has_text

Prompts: TypeAlias = pd.DataFrame | str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


def as_prompts(prompts: Any, language: str | None, methods: Sequence[Method]) -> pd.DataFrame:
    """`language` is for rows that name none. For texts and dicts it is by default `auto`: that of the user's turn.

    Where a turn is too short to tell, the language is `und`, which only some methods can do with.
    """
    if isinstance(prompts, str | Mapping | pd.Series | list | tuple):
        prompts, language = _frame(prompts), language or languages.AUTO
    if not hasattr(prompts, "columns") or not (language or "language" in prompts):
        return tidy_prompts(prompts)
    own = prompts.get("language", [None] * len(prompts))
    prompts = prompts.assign(language=[tag if has_text(tag) or not language else language for tag in own])
    if (is_auto := prompts["language"].isin([languages.AUTO]).to_numpy()).any():
        prompts.loc[is_auto, "language"] = _languages_of(prompts[is_auto])
    is_untold = prompts["language"].isin([languages.UNKNOWN]).to_numpy()
    prompts = tidy_prompts(prompts.assign(language=prompts["language"].mask(is_untold, "en")))
    if is_untold.any() and (any(map(_needs_language, methods)) or "source_text" in prompts):
        row = prompts[is_untold].iloc[0]
        text = row["prompt"] if has_text(row.get("prompt")) else row["source_text"]
        raise InputError(f"Cannot tell the language of {text[:40]!r}. Name it, as in language='fr'.")
    return prompts.assign(language=prompts["language"].mask(is_untold, languages.UNKNOWN))


def _needs_language(method: Method) -> bool:
    is_blind = not isinstance(method, Wrapper) and all(type(p) in (Vanilla, PED, AntiLM, PMI) for p in method.parts)
    return not is_blind or method.style_for(None) not in ("plain", "raw")


def _frame(prompts: Any) -> pd.DataFrame:
    is_column = isinstance(prompts, pd.Series) and not {"prompt", "source_text", "messages"} & set(prompts.index)
    listed = list(prompts) if is_column or isinstance(prompts, list | tuple) else [prompts]
    if not listed:
        raise InputError("The list of prompts is empty. Give at least one.")
    if odd := [one for one in listed if not isinstance(one, str | Mapping | pd.Series)]:
        raise InputError(f"A prompt is a text, or a dict such as {{'prompt': ..., 'language': 'fr'}}, not {odd[0]!r}.")
    rows = [{"prompt": one} if isinstance(one, str) else dict(one) for one in listed]
    is_one_conversation = all({"role", "content"} <= set(row) for row in rows)
    if is_one_conversation and rows[-1]["role"] != "user":
        raise InputError(f"A conversation to answer ends with the user's turn, not with a {rows[-1]['role']!r} one.")
    return pd.DataFrame([{"messages": rows}] if is_one_conversation else rows, dtype=object).infer_objects()


def _languages_of(rows: pd.DataFrame) -> list[str]:
    from ontarget.verdicts import requests  # prompts that name their language need no detector
    from ontarget.verdicts.detectors import get_detector

    turns = chats.with_history(rows) if "messages" in rows and "history" not in rows else rows
    if "source_text" in turns and turns["source_text"].notna().any():
        raise InputError("A translation must name the language to translate into. Pass language=.")
    turns = tidy_prompts(turns.assign(language="en")).assign(language=languages.AUTO)
    return languages.of_rows(requests.with_languages(turns, get_detector("auto")))


def describe(model: str, jobs: Sequence[Task], options: Options) -> Callable[[Task], dict[str, Any]]:
    """A function that gives every column of a job's answer but the answer itself."""
    search = {k: v for k, v in asdict(options).items() if options.temperature or k in ("num_beams", "max_new_tokens")}
    methods = {job.setting: job.method for job in jobs}
    named = {
        i: {
            "method": m.label,
            "family": m.family,
            "style": None,
            **m.settings,
            "method_label": m.label,
            "method_title": m.title,
        }
        for i, m in methods.items()
    }
    wrappers = {i: method for i, method in methods.items() if isinstance(method, Wrapper)}
    for i, wrapper in wrappers.items():
        named[i] |= wrapper.description(options)
    settings = {name for method in methods.values() for name in method.settings}
    if clash := settings & {*PROMPT, *RESULT}:
        raise InputError(f"The setting {min(clash)!r} would overwrite that column of the answers. Rename the field.")
    # A column of the prompts that the answers need for themselves rides along under another name.
    ours = {*DESCRIPTION, *TITLES, *SEARCH, *RESULT, *SCORES, *settings}
    if wrappers or set(CHECKS) <= set(jobs[0].row.fields):  # the prompts may be an earlier call's answers
        ours |= {CHECKED_BY, *CHECKS}

    def description(job: Task) -> dict[str, Any]:
        own = {f"{column}_original" if column in ours else column: value for column, value in job.row.fields.items()}
        return own | {"model": model, **search, **named[job.setting], "style": job.row.style}

    return description


def still_reasoning(empty: int, answers: int, max_new_tokens: int) -> str:
    return (
        f"{empty} of {answers} answers are empty, because the model was still reasoning after {max_new_tokens} "
        "tokens. Raise max_new_tokens: reasoning often takes a thousand or more."
    )


def answers_frame(descriptions: Iterable[dict], results: Sequence[Any]) -> pd.DataFrame:
    given = {column for result in results for column in result}
    answers = answer_frame(zip(descriptions, results), "reasoning" in given)
    last = [column for column in (*CHECKS, *REASONING, *RESULT) if column in given]
    return answers[[*(column for column in answers if column not in last), *last]]
