"""See what a method reads (`ot.preview`), and why it chose each token (`ot.explain`)."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd
from torch import Tensor

from ontarget.engine import batching
from ontarget.engine.jobs import Job, Options, as_methods, plan
from ontarget.engine.search import Search
from ontarget.errors import InputError, check_number
from ontarget.generation.intake import Prompts, as_prompts
from ontarget.guard.restate import Restate
from ontarget.guard.searches import CheckedSearch
from ontarget.methods.base import Method
from ontarget.methods.protocol import MAIN, Step
from ontarget.models.loading import Model
from ontarget.models.tokenising import Tokens
from ontarget.prompts import PhraseFiles, Phrases

_UNCHANGED = "unchanged model"  # the name of the plain prompt's stream, where a method replaces the main one


def preview(
    model: Model,
    prompts: Prompts,
    method: Method | Iterable[Method],
    *,
    language: str | None = None,
    max_new_tokens: int = 64,
    phrases: PhraseFiles = None,
) -> pd.DataFrame:
    """Return exactly what each stream reads and where the answer will stop, without loading weights.

    `prompts` and `language` are as for `ot.generate`. `ot.show` lays the frame out.
    """
    methods = as_methods(method)
    jobs = plan(model, as_prompts(prompts, language), methods, max_new_tokens, Phrases(phrases))
    rows = []
    for job in jobs:
        stop_tokens = [model.codec.decode([token], special=True) for token in sorted(job.stop.ids)]
        for name, stream in job.streams.items():
            reader = model.base if stream.base and model.base else model
            steering = "".join(f", steered at layer {shift.layer}" for shift in stream.shifts)
            rows.append(
                {
                    "id": job.row["id"],
                    "method": job.method.label,
                    "stream": name,
                    "weights": reader.name + steering,
                    "steps": "first" if stream.once else "every",
                    "text": reader.codec.decode(stream.tokens, special=True),
                    "token_ids": list(stream.tokens),
                    "stops": [*stop_tokens, *dict.fromkeys(job.stop.texts), f"{max_new_tokens} tokens"],
                }
            )
    return pd.DataFrame(rows)


def explain(
    model: Model,
    prompt: Prompts | pd.Series,
    method: Method,
    *,
    language: str | None = None,
    max_new_tokens: int = 64,
    top: int = 4,
    phrases: PhraseFiles = None,
) -> pd.DataFrame:
    """Return the greedy answer to one prompt, with a row for each token. `ot.show` draws it as text.

    `prompt` is a text, a list of messages or a row of prompts, and `language` is as for `ot.generate`.
    `overruled` marks where the method changed the model's choice. `candidates` holds each stream's `top` pairs of token
    and probability, and `removed` the model's best masked ones. For a method that checks its text, `rewinds` has what
    was given up at a step, why, and what was tried in its place.
    """
    check_number("top", top, 1, whole=True)
    options = Options(max_new_tokens)
    methods = as_methods(method)
    jobs = plan(model, as_prompts(prompt, language), methods, max_new_tokens, Phrases(phrases))
    if len(jobs) > 1:
        raise InputError("explain takes one prompt and one method. Pass a row such as prompts.iloc[0].")
    job = jobs[0]
    if isinstance(job.method, Restate):
        raise InputError("Restate chooses no tokens of its own. Use ot.generate, and read its column abandoned_draft.")

    # A search of the method's own may go back. So it runs first, and then its answer is read again, token by token.
    method_search = job.method.start_search(job, options)
    answer = None
    if method_search:
        batching.finish(method_search)
        answer = method_search.best()
    if job.streams[MAIN] != job.row.main:  # a steered stream does not give the model's own choice
        job = replace(job, streams={**job.streams, _UNCHANGED: job.row.main})
    explained = _ExplainedSearch(job, options, top, answer)
    batching.finish(explained, copy_weights=False)
    rows = explained.rows()
    if isinstance(method_search, CheckedSearch):
        _add_rewinds(rows, method_search)
    return pd.DataFrame(rows)


class _ExplainedSearch(Search):
    """A greedy search that records each step. If it is given the `answer`, it follows that instead."""

    def __init__(self, job: Job, options: Options, top: int, answer: Tokens | None) -> None:
        super().__init__(job, options)
        self.codec = job.row.model.codec
        self.top = top
        self.answer = answer
        self.records: dict[int, tuple[int, dict[str, Any]]] = {}  # for each step: the model's choice, and some columns
        self.watcher = self._record

    def extend(self) -> None:
        hypothesis = self.live[0]
        if self.answer is not None:
            next_token = self.answer[len(hypothesis.tokens) :][:1]
            hypothesis.candidates = [(0.0, token) for token in next_token]
        super().extend()

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each token of the finished answer."""
        tokens = self.best()
        rows = []
        earlier_text = ""
        for t, token in enumerate(tokens, 1):
            model_choice, columns = self.records[t]
            text = self.codec.decode(tokens[:t], special=True).rstrip("\ufffd")  # a character may take several tokens
            rows.append(
                {
                    "step": t,
                    "token_id": token,
                    "token": text[len(earlier_text) :],
                    "model_choice": self.codec.decode([model_choice], special=True),
                    "overruled": token != model_choice,
                    **columns,
                }
            )
            earlier_text = text
        return rows

    def _record(self, step: Step, scores: Tensor) -> None:
        candidates = {name: self._likeliest(step[name][0]) for name in self.job.streams}
        candidates["score"] = self._likeliest(scores[0].log_softmax(-1))
        removed = step.logp[0].where(scores[0] == -math.inf, -math.inf)
        columns = {
            "candidates": candidates,
            "removed": self._likeliest(removed),
            "removed_mass": float(removed.exp().sum()),
        }
        unchanged = _UNCHANGED if _UNCHANGED in step else MAIN
        self.records[step.t] = (int(step[unchanged][0].argmax()), columns)

    def _likeliest(self, logp: Tensor) -> list[tuple[str, float]]:
        """Return the `top` tokens that are not masked, with their probabilities."""
        values, tokens = logp.topk(min(self.top, len(logp)))
        pairs = []
        for value, token in zip(values.tolist(), tokens.tolist()):
            if value > -math.inf:
                pairs.append((self.codec.decode([token], special=True), math.exp(value)))
        return pairs


def _add_rewinds(rows: list[dict[str, Any]], search: CheckedSearch) -> None:
    """List each rewind in the row of the step to which it went back."""
    for row in rows:
        row["rewinds"] = []
    for number, rewind in enumerate(search.rewinds, 1):
        rows[min(rewind.kept, len(rows) - 1)]["rewinds"].append(
            {
                "number": number,
                "abandoned": search.text(rewind.abandoned),
                "verdict": rewind.verdict,
                "tried": [(search.text(tokens), fate) for tokens, fate in rewind.tried],
            }
        )
