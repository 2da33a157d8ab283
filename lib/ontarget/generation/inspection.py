"""See what a method reads (`ot.preview`) and why it chose each token (`ot.explain`)."""

import math
from collections import Counter
from collections.abc import Iterable

import pandas as pd
import torch
from torch import Tensor

from ontarget.data.frames import tidy_prompts
from ontarget.engine import batching
from ontarget.engine.engine import Engine, scores
from ontarget.engine.jobs import Job, Options, as_methods, plan
from ontarget.engine.search import Search
from ontarget.errors import InputError, check_number
from ontarget.guard.searches import CheckedSearch, Rewind
from ontarget.guard.wrapper import Wrapper
from ontarget.methods.base import Method
from ontarget.models.hooks import evaluating
from ontarget.models.loading import Model
from ontarget.prompts import PhraseFiles, Phrases


def preview(
    model: Model,
    prompts: pd.DataFrame,
    method: Method | Iterable[Method],
    *,
    max_new_tokens: int = 64,
    phrases: PhraseFiles = None,
) -> pd.DataFrame:
    """Exactly what each stream reads and where the answer will stop, without loading weights. `ot.show` lays it out."""
    rows = []
    for job in plan(model, tidy_prompts(prompts), as_methods(method), max_new_tokens, Phrases(phrases)):
        stops = [model.codec.decode([token], special=True) for token in sorted(job.stop.ids)]
        for name, stream in job.streams.items():
            reader = model.base if stream.base and model.base else model
            rows.append(
                {
                    "id": job.row["id"],
                    "method": job.method.label,
                    "stream": name,
                    "weights": reader.name + "".join(f", steered at layer {s.layer}" for s in stream.shifts),
                    "steps": "first" if stream.once else "every",
                    "text": reader.codec.decode(stream.tokens, special=True),
                    "token_ids": list(stream.tokens),
                    "stops": [*stops, *dict.fromkeys(job.stop.texts), f"{max_new_tokens} tokens"],
                }
            )
    return pd.DataFrame(rows)


@torch.no_grad()
def explain(
    model: Model,
    prompt: str | dict | pd.Series | pd.DataFrame,
    method: Method,
    *,
    language: str | None = None,
    max_new_tokens: int = 64,
    top: int = 4,
    phrases: PhraseFiles = None,
) -> pd.DataFrame:
    """The greedy answer token by token. `prompt` is a row of prompts, or a text with its `language`.

    Returns a frame, which `ot.show` draws as text. `overruled` marks where the method changed the model's choice,
    `candidates` holds each stream's top (token, probability) pairs, and `removed` the model's best masked ones. For a
    method that checks its text, `rewinds` has what was given up at a step, why, and what was tried in its place.
    """
    check_number("top", top, 1, whole=True)
    given = {"prompt": prompt, "language": language} if isinstance(prompt, str) else prompt
    prompts = tidy_prompts(given if isinstance(given, pd.DataFrame) else pd.DataFrame([dict(given)]))
    jobs = plan(model, prompts, as_methods(method), max_new_tokens, Phrases(phrases))
    if len(jobs) > 1:
        raise InputError("explain takes one prompt and one method. Pass a row such as prompts.iloc[0].")
    # A steered main stream is not the model's own opinion, so the plain one is read beside it.
    job, own = jobs[0], "model"
    if job.streams[own] != job.row.main:
        own = "unchanged model"
        job.streams[own] = job.row.main

    def best(logp: Tensor) -> list[tuple[str, float]]:
        pairs = zip(*(x.tolist() for x in logp.topk(min(top, len(logp)))))
        return [(model.codec.decode([token], special=True), math.exp(v)) for v, token in pairs if v > -math.inf]

    options = Options(max_new_tokens)
    checked = _searched(model, job, options) if isinstance(method, Wrapper) else None
    engine, search = Engine(model, jobs, Counter()), Search(job, options)
    rows, shown = [], ""
    with evaluating(*engine.networks):
        engine.admit([search])
    while search.live:
        step = engine.step(search.live)
        if checked:  # its answer is known, and is read once more for the model's opinion of each token
            is_left = step.t <= len(checked.best())
            search.live[0].candidates = [(0.0, checked.best()[step.t - 1])] if is_left else []
            search.extend()
        else:
            engine.choose()
        tokens = search.live[0].tokens if search.live else search.best()
        final, first_choice = scores(method, step)[0], int(step[own][0].argmax())
        text = model.codec.decode(tokens, special=True).rstrip("\ufffd")  # a character may take several tokens
        rows.append(
            {
                "step": step.t,
                "token_id": tokens[-1],
                "token": text[len(shown) :],
                "model_choice": model.codec.decode([first_choice], special=True),
                "overruled": tokens[-1] != first_choice,
                "candidates": {name: best(step[name][0]) for name in job.streams}
                | {"score": best(final.log_softmax(-1))},
                "removed": best(step.logp[0].where(final == -math.inf, -math.inf)),
                "removed_mass": float(step.logp[0].exp()[final == -math.inf].sum()),
            }
        )
        shown = text
        with evaluating(*engine.networks):
            engine.advance(engine.children())
    if checked:
        for row in rows:
            here = [rewind for rewind in checked.rewinds if min(rewind.kept + 1, len(rows)) == row["step"]]
            row["rewinds"] = [_told(checked, rewind) for rewind in here]
    return pd.DataFrame(rows)


def _searched(model: Model, job: Job, options: Options) -> CheckedSearch:
    found: list = []
    for finished, _ in batching.decode(model, [[job]], options, "auto", Counter()):
        found += finished
    return found[0]


def _told(search: CheckedSearch, rewind: Rewind) -> dict:
    tried = [(search.text(tokens), fate) for tokens, fate in rewind.tried]
    number = next(n for n, other in enumerate(search.rewinds, 1) if other is rewind)
    return {"number": number, "abandoned": search.text(rewind.abandoned), "verdict": rewind.verdict, "tried": tried}
