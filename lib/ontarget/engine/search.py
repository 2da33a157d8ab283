"""Greedy search, sampling and beam search. None knows a method by name.

A step has two halves. `propose` finds the candidate tokens of many hypotheses at once, on the device. Then each
`Search` extends its own hypotheses, on the host.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ontarget.engine.cache import shared_length, to_device
from ontarget.engine.jobs import Job, Options
from ontarget.methods.protocol import Step, Stream
from ontarget.models.tokenising import Tokens

Candidates = list[tuple[float, int]]  # (score, token)


@dataclass(slots=True, eq=False)
class Hypothesis:
    """One answer so far."""

    job: Job
    slots: tuple[int, ...] = ()  # one for each of the job's streams, once it is admitted
    tokens: Tokens = ()
    score: float = 0.0
    cached: Tokens = ()  # the answer that its slots hold. It can be scored once that equals `tokens`
    candidates: Candidates | None = None

    @property
    def t(self) -> int:
        """The number of its next token, from 1."""
        return len(self.tokens) + 1

    def contexts(self) -> list[Stream]:
        """Return what each of the job's streams must have read before the next token can be scored."""
        contexts = []
        for stream in self.job.streams.values():
            if stream.once:
                contexts.append(replace(stream, once=False))
            else:
                contexts.append(replace(stream, tokens=(*stream.tokens, *self.tokens)))
        return contexts

    def reusable(self) -> int:
        """Return how many tokens of `cached` can stay in its slots.

        The last token is always read again, for its logits. For an empty answer that is the prompt's, which gives -1.
        """
        if not self.tokens:
            return -1
        return shared_length(self.cached, self.tokens[:-1])


class Search:
    """One job's hypotheses. Greedy search and sampling are a beam of one, with one candidate."""

    rivals = 0  # how many of the likeliest tokens it wants at the next step, beside the one that `options` choose
    watcher: Callable[[Step, Tensor], None] | None = None  # is shown each step and its scores, as for `ot.explain`

    def __init__(self, job: Job, options: Options, beginning: Tokens = ()) -> None:
        """The answer is forced to start with `beginning`, which counts towards its limit."""
        self.job = job
        self.options = options
        self.width = _beam_width(job, options)
        self.live = [Hypothesis(job, tokens=beginning)]
        self.finished: list[tuple[float, Tokens]] = []  # with the score per token

    def extend(self) -> None:
        """Replace `live` by the best continuations, which still point at their parents' slots."""
        beams = self.options.num_beams
        parents = self.live
        ranked = []
        for parent in parents:
            for score, token in parent.candidates or ():
                if score > -math.inf:
                    ranked.append((parent.score + score, parent, token))
        ranked.sort(key=lambda candidate: -candidate[0])

        self.live = []
        for rank, (score, parent, token) in enumerate(ranked[: self.width]):
            tokens = (*parent.tokens, token)
            if not self.is_over(tokens):
                self.live.append(Hypothesis(self.job, parent.slots, tokens, score, parent.cached))
            elif rank < beams:
                self.finished.append((score / len(tokens), tokens))
            if len(self.live) == beams:
                break
        self.end_if_done(parents[0])

    def end_if_done(self, best_parent: Hypothesis) -> None:
        """End the search if each beam has an answer, or if every token was masked."""
        if len(self.finished) >= self.options.num_beams:
            self.live = []  # a method's scores can be positive, so no bound on the live ones would hold
        if not self.live and not self.finished:
            self.finished.append((0.0, self.with_stop_token(best_parent.tokens)))

    def is_over(self, tokens: Tokens) -> bool:
        return len(tokens) == self.options.max_new_tokens or self.job.stop.reached(tokens)

    def with_stop_token(self, tokens: Tokens) -> Tokens:
        """Return the tokens and then a stop token, if the model has one."""
        return (*tokens, *sorted(self.job.stop.ids)[:1])

    @property
    def extra_hypotheses(self) -> float:
        """How many hypotheses it may soon have beyond the call's `num_beams`. The scheduler leaves room for them."""
        return 0

    @property
    def settled(self) -> Tokens:
        """The beginning that its answer is sure to have."""
        answers = [hypothesis.tokens for hypothesis in self.live] + [tokens for _, tokens in self.finished]
        length = min(shared_length(answers[0], other) for other in answers)
        return answers[0][:length]

    def best(self) -> Tokens:
        _, tokens = max(self.finished, key=lambda answer: answer[0])
        return tokens

    def result(self) -> dict[str, Any]:
        """Return the columns of its finished answer."""
        return self.job.stop.result(self.best())


def propose(scores: Tensor, hypotheses: Sequence[Hypothesis], options: Options, rivals: int) -> tuple[Tensor, Tensor]:
    """Return the scores and the tokens of each hypothesis's candidates, both [hypotheses, candidates].

    With `rivals`, that many of the likeliest tokens follow the chosen one, and all scores are log-probabilities.
    """
    vocabulary = scores.shape[1]
    if options.num_beams > 1:
        values, tokens = scores.topk(min(_beam_width(hypotheses[0].job, options), vocabulary))
    elif options.temperature:
        values, tokens = _sample(scores, hypotheses, options)
    else:
        values, tokens = scores.max(-1, keepdim=True)
    if not rivals:
        return values, tokens
    tokens = torch.cat([tokens, scores.topk(min(rivals, vocabulary)).indices], dim=1)
    values = scores.gather(1, tokens)
    logp = values - scores.logsumexp(-1, keepdim=True)
    return logp.masked_fill(values == -math.inf, -math.inf), tokens  # a row that is all masked would give NaN


def uniform(seed: int, row_id: object, t: int) -> float:
    """Return the random number in (0, 1] for step `t` of a row. Every method gets the same one."""
    bits = hashlib.sha256(f"{seed}|{row_id}|{t}".encode()).digest()[:3]
    return (int.from_bytes(bits) + 1) / 2**24


def _sample(scores: Tensor, hypotheses: Sequence[Hypothesis], options: Options) -> tuple[Tensor, Tensor]:
    """Return each hypothesis's best score, which shows whether all is masked, and its sampled token."""
    best = scores.amax(-1, keepdim=True)
    p = ((scores - best) / options.temperature).softmax(-1)
    if options.top_p < 1:
        descending, order = p.sort(descending=True, stable=True)
        in_nucleus = descending.cumsum(-1) - descending < options.top_p
        p = torch.zeros_like(p).scatter_(1, order, descending * in_nucleus)
    cumulative = p.cumsum(-1, dtype=torch.float32 if p.is_mps else torch.float64)
    draws = [[uniform(options.seed, hypothesis.job.draw_id, hypothesis.t)] for hypothesis in hypotheses]
    thresholds = to_device(draws, scores.device, cumulative.dtype) * cumulative[:, -1:]
    return best, torch.searchsorted(cumulative, thresholds).clamp(max=p.shape[1] - 1)


def _beam_width(job: Job, options: Options) -> int:
    """Return enough candidates to fill the beams even if each proposes every stop token, as transformers does."""
    return options.num_beams * max(2, 1 + len(job.stop.ids))
