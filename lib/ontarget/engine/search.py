"""Greedy search, sampling and beam search. None knows a method by name."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ontarget.engine.jobs import Job, Options
from ontarget.methods.protocol import Stream
from ontarget.models.tokenising import Tokens

Candidates = list[tuple[float, int]]  # (score, token)


@dataclass(slots=True, eq=False)
class Hypothesis:
    job: Job
    slots: tuple[int, ...] = ()  # its cache row in each of the job's streams, once it is admitted
    tokens: Tokens = ()
    score: float = 0.0
    read: Tokens = ()  # the answer that its slots hold
    candidates: Candidates | None = None

    @property
    def t(self) -> int:
        """The step that it is at, from 1."""
        return len(self.tokens) + 1

    def contexts(self) -> list[Stream]:
        """All that each of the job's streams has read so far."""
        return [
            replace(stream, once=False) if stream.once else replace(stream, tokens=(*stream.tokens, *self.tokens))
            for stream in self.job.streams.values()
        ]

    def reusable(self) -> int:
        """How many tokens of `read` can stay. Its own last token, or else the prompt's (-1), is always read anew."""
        return shared_length(self.read, self.tokens[:-1]) if self.tokens else -1


def shared_length(first: Tokens, second: Tokens) -> int:
    if first == second:
        return len(first)
    return next((i for i, (x, y) in enumerate(zip(first, second)) if x != y), min(len(first), len(second)))


def uniform(seed: int, row_id: object, t: int) -> float:
    """The one draw that every setting shares at step `t` of a row."""
    bits = hashlib.sha256(f"{seed}|{row_id}|{t}".encode()).digest()[:3]
    return (int.from_bytes(bits) + 1) / 2**24


def propose(scores: Tensor, hypotheses: Sequence[Hypothesis], options: Options) -> tuple[Tensor, Tensor]:
    """On the device: each hypothesis's candidate scores and tokens, [hypotheses, candidates]."""
    if options.num_beams > 1:
        return scores.topk(min(_beam_width(hypotheses[0].job, options), scores.shape[1]))
    if not options.temperature:
        return scores.max(-1, keepdim=True)
    best = scores.amax(-1, keepdim=True)
    p = ((scores - best) / options.temperature).softmax(-1)
    if options.top_p < 1:
        ordered, order = p.sort(descending=True, stable=True)
        p = torch.zeros_like(p).scatter_(1, order, ordered * (ordered.cumsum(-1) - ordered < options.top_p))
    cumulative = p.cumsum(-1, dtype=torch.float32 if p.is_mps else torch.float64)
    draws = torch.tensor([[uniform(options.seed, h.job.draw_id, h.t)] for h in hypotheses]).to(cumulative)
    return best, torch.searchsorted(cumulative, draws * cumulative[:, -1:]).clamp(max=p.shape[1] - 1)


def propose_with_rivals(
    scores: Tensor, hypotheses: Sequence[Hypothesis], options: Options, rivals: int
) -> tuple[Tensor, Tensor]:
    """The token that `propose` gives and then the likeliest few, with the scores as log-probabilities."""
    tokens = torch.cat([propose(scores, hypotheses, options)[1], scores.topk(min(rivals, scores.shape[1]))[1]], dim=1)
    own = scores.gather(1, tokens)
    return own.where(own == -math.inf, own - scores.logsumexp(-1, keepdim=True)), tokens


def _beam_width(job: Job, options: Options) -> int:
    """Enough candidates that the beams can be filled even if each proposes every stop token, as in transformers."""
    return options.num_beams * max(2, 1 + len(job.stop.ids))


class Search:
    """One job's hypotheses, on the host. Greedy search and sampling are a beam of one with one candidate."""

    rivals = 0  # if not 0, the next step proposes by `propose_with_rivals`

    def __init__(self, job: Job, options: Options, beginning: Tokens = ()) -> None:
        """The answer is forced to start with `beginning`, which counts towards its limit."""
        self.job, self.options, self.live = job, options, [Hypothesis(job, tokens=beginning)]
        self.width = _beam_width(job, options)
        self.finished: list[tuple[float, Tokens]] = []

    def extend(self) -> None:
        """Replace `live` by the best continuations, which still point at their parents' slots."""
        beams, parents = self.options.num_beams, self.live
        ranked = [(h.score + s, h, token) for h in parents for s, token in h.candidates or () if s > -math.inf]
        ranked.sort(key=lambda candidate: -candidate[0])
        self.live = []
        for rank, (score, parent, token) in enumerate(ranked[: self.width]):
            tokens = (*parent.tokens, token)
            if self.is_over(tokens):
                if rank < beams:
                    self.finished.append((score / len(tokens), tokens))
            else:
                self.live.append(Hypothesis(self.job, parent.slots, tokens, score, parent.read))
                if len(self.live) == beams:
                    break
        if len(self.finished) >= beams:  # contrast scores can be positive, so no bound on the others would hold
            self.live = []
        if not self.live and not self.finished:  # every token is masked: the answer ends where it stands
            self.finished.append((0.0, self.closed(parents[0].tokens)))

    def is_over(self, tokens: Tokens) -> bool:
        return len(tokens) == self.options.max_new_tokens or self.job.stop.reached(tokens)

    def closed(self, tokens: Tokens) -> Tokens:
        return (*tokens, *sorted(self.job.stop.ids)[:1])

    @property
    def spare(self) -> float:
        """The hypotheses that it may soon have beyond the call's `num_beams`."""
        return 0

    @property
    def settled(self) -> Tokens:
        """The beginning that its answer is sure to have."""
        first, *others = [*(h.tokens for h in self.live), *(tokens for _, tokens in self.finished)]
        return first[: min((shared_length(first, other) for other in others), default=len(first))]

    def best(self) -> Tokens:
        return max(self.finished, key=lambda found: found[0])[1]

    def result(self) -> dict[str, Any]:
        return self.job.stop.result(self.best())
