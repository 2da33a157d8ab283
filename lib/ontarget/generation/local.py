"""Answers from weights that this process holds, with the run folder's keys for them."""

import uuid
import warnings
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.data import runs
from ontarget.engine import batching
from ontarget.engine.jobs import Job, Options
from ontarget.engine.search import Search
from ontarget.generation.intake import answers_frame, describe, still_reasoning
from ontarget.generation.renumbering import Renumbering
from ontarget.guard.wrapper import Wrapper
from ontarget.methods.base import Method
from ontarget.models import processes
from ontarget.models.loading import Model
from ontarget.progress import bar as progress_bar
from ontarget.values import digest

_BAR = "decoding {percentage:3.0f}%|{bar}| {n:.0f}/{total} answers [{elapsed}, {remaining} left]"


def answer(
    model: Model, jobs: list[Job], options: Options, batch_size: int | str, run_dir: str | Path | None, progress: bool
) -> pd.DataFrame:
    description, numbers = describe(model.name, jobs, options), Renumbering(jobs)
    results: list[Any] = [None] * len(jobs)
    settings = 1 + max(job.setting for job in jobs)
    team = processes.team_for(model)
    with ExitStack() as stack:
        folder, keys = None, []
        if run_dir is not None:
            made_by = team.from_first(lambda: _provenance(model, options))
            folder = runs.RunFolder(run_dir, made_by | {"batch_size": batch_size, "num_processes": team.size})
            stack.callback(folder.close)
            numbers.adopt(team.from_first(lambda: folder.claim(numbers.prompts)))
            keys = team.from_first(lambda: _keys(model, jobs, options))
            results = team.from_first(
                lambda: folder.results(keys, lambda i: description(jobs[i]), lambda i, r: jobs[i].stop.is_sound(r))
            )
        mine = batching.by_prompt(job for job, result in zip(jobs, results) if not result)[team.rank :: team.size]
        hidden = not progress or not mine or team.rank > 0
        bar = stack.enter_context(progress_bar(total=sum(map(len, mine)), disable=hidden, bar_format=_BAR))
        done: dict[int, dict] = {}

        def on_step(finished: list[Search], under_way: float) -> None:
            new = {search.job.prompt * settings + search.job.setting: search.result() for search in finished}
            done.update(new)
            if folder and new:
                folder.append({keys[place]: (description(jobs[place]), result) for place, result in new.items()})
            bar.update(max(0.0, len(done) + under_way - bar.n))

        counts: Counter = Counter()
        for finished, running in stack.enter_context(
            closing(batching.decode(model, mine, options, batch_size, counts))
        ):
            on_step(finished, sum(len(search.live[0].tokens) for search in running) / options.max_new_tokens)
        total: Counter = Counter(computed=0, delivered=0)
        for their_done, their_counts in team.gather((done, counts)):
            total.update(their_counts, delivered=sum(len(result["token_ids"]) for result in their_done.values()))
            for place, result in their_done.items():
                results[place] = result
    answers = numbers.restore(answers_frame(map(description, jobs), results))
    answers.attrs["tokens"] = dict(total)
    if team.rank == 0:
        warn_of_reasoning(model, answers, options.max_new_tokens)
    return answers


def warn_of_reasoning(model: Model, answers: pd.DataFrame, max_new_tokens: int) -> None:
    unknown = model.codec.reasoning.unknown
    if unknown and (written := unknown.keys() & set().union(*answers["token_ids"])):
        warnings.warn(
            f"{model.name} wrote {unknown[min(written)]}, which may mark reasoning in a format that ontarget does not "
            "read. Its answers may hold that reasoning: read them, or turn it off with template_options=.",
            stacklevel=4,
        )
    if "reasoning_tokens" not in answers:
        return
    if cut := ((answers["reasoning_tokens"] == max_new_tokens) & (answers["finish"] == "length")).sum():
        warnings.warn(still_reasoning(cut, len(answers), max_new_tokens), stacklevel=4)


def _keys(model: Model, jobs: list[Job], options: Options) -> list[str]:
    """A hash of everything that a job's answer depends on."""
    identities = {job.setting: job.method for job in jobs}
    identity = {i: method.identity or uuid.uuid4().hex for i, method in identities.items()}
    builtin = {i: _is_built_in(method) for i, method in identities.items()}
    search = options.identity
    keys = []
    for job in jobs:
        readers = [model, model.base] if model.base and any(s.base for s in job.streams.values()) else [model]
        weights = [[m.weights.fingerprint, str(m.weights.dtype), sorted(m.stop_ids)] for m in readers]
        streams = {n: [s.tokens, s.base, s.once, [[x.layer, x.key] for x in s.shifts]] for n, s in job.streams.items()}
        language = languages.wanted(job.row.fields).removesuffix("-Hans")  # no method treats it apart from bare zh
        # A user's method may read any column of its row.
        row = [str(job.row["id"]), language] if builtin[job.setting] else job.row.fields
        key = [weights, streams, identity[job.setting], search, job.stop.texts, row]
        if isinstance(job.method, Wrapper):
            key += [job.method.description(options), job.method.inputs(job.row)]
        keys.append(digest(key))
    return keys


def _is_built_in(method: Method) -> bool:
    parts = [method, *method.over.parts] if isinstance(method, Wrapper) else method.parts
    return all(type(part).__module__.startswith("ontarget.") for part in parts)


def _provenance(model: Model, options: Options) -> dict[str, Any]:
    base = {"base": model.base.name, "base_weights": model.base.weights.fingerprint} if model.base else {}
    weights = {"weights": model.weights.fingerprint, "dtype": str(model.weights.dtype), "device": model.weights.device}
    return {"model": model.name, **weights, **base, **asdict(options)}
