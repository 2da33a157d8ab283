"""`ot.generate`: prompts and methods in, a tidy frame of answers out."""

import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from ontarget import launcher
from ontarget.columns import UNANSWERED, is_answered
from ontarget.engine.jobs import Options, as_methods, plan
from ontarget.errors import InputError, check_number
from ontarget.generation import local, remote
from ontarget.generation.intake import Prompts, as_prompts, warn_of_unread_texts
from ontarget.methods.base import Method
from ontarget.models import processes
from ontarget.models.loading import Model
from ontarget.models.servers import Served
from ontarget.prompts import PhraseFiles, Phrases


def generate(
    model: Model | Served,
    prompts: Prompts,
    methods: Method | Iterable[Method],
    *,
    language: str | None = None,
    max_new_tokens: int = 64,
    num_beams: int = 1,
    temperature: float = 0.0,
    top_p: float = 1.0,
    seed: int = 0,
    batch_size: int | str = "auto",
    run_dir: str | Path | None = None,
    num_processes: int = 1,
    phrases: PhraseFiles = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Return an answer for each prompt and method, in the order of the prompts and then of the methods.

    `prompts` is a frame, a text, or a list of texts or dicts. `language` is for those that name none; outside a frame
    it is by default `"auto"`: the one that was asked for, or else the user's own. If it is unknown, no remedy acts.
    `batch_size` counts prompts under way. With `run_dir`, answers are saved as they finish and only missing ones are
    computed. `num_processes` spreads the prompts over devices. `phrases` are language files of your own.
    `answers.attrs["tokens"]` counts the tokens that this call `computed` and `delivered`, and its forward `passes`.
    What a model thinks before it answers is in `reasoning`, and counts toward `max_new_tokens`.
    Where a server gives no answer, `finish` is "unanswered", and the column `unanswered` says why.
    """
    options = Options(max_new_tokens, num_beams, temperature, top_p, seed)
    if batch_size != "auto":
        check_number("batch_size ('auto' or a number of prompts)", batch_size, 1, whole=True)
    methods = as_methods(methods)
    prompts = as_prompts(prompts, language)
    warn_of_unread_texts(prompts, methods)
    work = partial(answer_prompts, batch_size=batch_size, run_dir=run_dir, phrases=phrases, progress=progress)
    if isinstance(model, Served):
        if num_processes != 1:
            raise InputError("An endpoint needs no processes of ours. For more requests at once, raise its workers=.")
        answers = work(model, prompts, methods, options)
        _warn_of_unanswered(answers)
        return answers

    if isinstance(model, Model) and processes.must_launch(num_processes, model):
        _plan(model, prompts, methods, options, Phrases(phrases))  # bad input is refused before any worker starts
        answers = processes.launch(num_processes, work, model, prompts, methods, options)
    else:
        answers = work(model, prompts, methods, options)
    if not launcher.rank():
        local.warn_of_reasoning(answers, max_new_tokens)
        _warn_of_unanswered(answers)  # a translator on a server may have failed
    return answers


def _warn_of_unanswered(answers: pd.DataFrame) -> None:
    unanswered = answers[~is_answered(answers)]
    if len(unanswered):
        first = unanswered.iloc[0]
        warnings.warn(
            f"{first['model']} gave no answer in {len(unanswered)} of {len(answers)} rows. They count in no rate, and "
            f"the column {UNANSWERED!r} says why; for row {first['id']!r}: {first[UNANSWERED]}. The same call asks "
            "again for these alone.",
            stacklevel=3,
        )


def answer_prompts(
    model: Model | Served,
    prompts: pd.DataFrame,
    methods: Sequence[Method],
    options: Options,
    *,
    batch_size: int | str = "auto",
    run_dir: str | Path | None = None,
    phrases: PhraseFiles = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Answer prompts that are already tidy, in this process."""
    books = Phrases(phrases)
    tasks = _plan(model, prompts, methods, options, books)
    own_phrases = books.books if phrases else None
    if isinstance(model, Served):
        return remote.answer(model, tasks, options, own_phrases, batch_size, run_dir, progress)
    return local.answer(model, tasks, options, own_phrases, batch_size, run_dir, progress)


def check(
    model: Model | Served, prompts: Prompts, methods: Method | Iterable[Method], phrases: PhraseFiles = None
) -> None:
    """Raise the `InputError` that `generate` would raise for these, without loading weights or answering them."""
    methods = as_methods(methods)
    tasks = _plan(model, as_prompts(prompts, None), methods, Options(max_new_tokens=1), Phrases(phrases))
    if isinstance(model, Served):
        remote.try_guard(model, tasks)


def _plan(
    model: Model | Served, prompts: pd.DataFrame, methods: Sequence[Method], options: Options, phrases: Phrases
) -> list:
    if isinstance(model, Served):
        return remote.plan(model, prompts, methods, options, phrases)
    for method in methods:
        method.check_options(options)
    return plan(model, prompts, methods, options.max_new_tokens, phrases)
