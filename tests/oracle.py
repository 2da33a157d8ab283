"""Decoding as docs/methods.md defines it: a row at a time, each text in one pass, with no KV cache and no batch."""

import math
from functools import lru_cache

import torch

import ontarget as ot
from ontarget.engine.search import uniform
from ontarget.methods.script_boost import script_tokens
from ontarget.models.hooks import blocks


def preview(model, row, method):
    return ot.preview(model, row, method, max_new_tokens=1)  # some tiny models read few tokens


def logp(model, tokens, shifts=()):
    return _whole_pass(model, tuple(tokens), tuple(shifts)).clone()


@lru_cache(4096)  # methods ask for the same texts again; a result is never built from another
@torch.no_grad()
def _whole_pass(model, tokens, shifts):
    def add(vector):
        def hook(_module, _inputs, out):
            _residual(out).add_(vector)

        return hook

    hooks = [blocks(model.network)[layer].register_forward_hook(add(vector)) for layer, vector in shifts]
    logits = model.network(input_ids=torch.tensor([list(tokens)]), use_cache=False).logits[0, -1]
    for hook in hooks:
        hook.remove()
    return logits.double().log_softmax(-1)


def _residual(out):
    """[1, positions, hidden] of a layer's output. Gemma 3n has several, and the first is the active one."""
    states = out[0] if isinstance(out, tuple) else out
    return states[0] if states.ndim == 4 else states


@torch.no_grad()
def steering_vector(model, method, language):
    def mean(tag):
        states = []
        keep = lambda _m, _i, out: states.append(_residual(out)[0, 1:].clone())  # noqa: E731
        with blocks(model.network)[method.layer].register_forward_hook(keep):
            for text in method.sentences.loc[method.sentences["language"] == tag, "prompt"]:
                model.network(**model.tokenizer(text, return_tensors="pt", return_token_type_ids=False))
        return torch.cat(states).mean(0)

    return method.strength * (mean(language) - mean("en"))


@lru_cache(64)
def in_script(model, language):
    return frozenset(script_tokens(model, language))


def scorer(model, row, method):
    """A function from the answer so far to the next token's scores."""
    language, parts = row["language"].item(), method.parts
    contexts = [dict(preview(model, row, part.under(method.style))[["stream", "token_ids"]].values) for part in parts]
    shifts = [(part.layer, steering_vector(model, part, language)) for part in parts if isinstance(part, ot.Steer)]

    def score(y):
        p = logp(model, contexts[0]["model"] + y, shifts)
        total = p.clone()
        for part, context in zip(parts, contexts):
            if isinstance(part, ot.AntiLM):
                total -= part.gamma ** (len(y) + 1) * logp(model, context["context"])
            elif isinstance(part, ot.PMI):
                total -= part.alpha * logp(model, context["context"] + y)
            elif isinstance(part, ot.LCD) and language != "en":
                total += (p.exp() - part.weight * logp(model, context["negative"] + y).exp()).clamp(min=0).log() - p
            elif isinstance(part, ot.ScriptBoost):
                outside = sorted(set(range(len(p))) - in_script(model, language))
                inside = sorted(set(range(len(p))) - set(outside))
                if abs(p[inside].max().exp() - p[outside].max().exp()) <= getattr(part, "margin", 1):
                    total[outside] -= part.bonus
            elif isinstance(part, ot.PED):
                base, ours = logp(model.base, context["base"] + y).exp()[: len(p)], sorted(model.stop_ids)
                stops = sorted(model.stop_ids | model.base.stop_ids)
                mass = base[stops].sum()
                base[stops] = 0
                base[ours] = mass
                if part.let_stop and int(p.argmax()) in ours:
                    base[[token for token in range(len(p)) if token not in ours]] = 0
                else:
                    base[base < part.alpha * base.max()] = 0
                total += base.log()
        return total

    return score


class Ending:
    """Where a row's answers end, and what they then say."""

    def __init__(self, model, row, method):
        self.model, self.is_chat = model, method.style == "chat"
        self.stops = preview(model, row, method)["stops"][0][len(model.stop_ids) : -1]

    def _text(self, y):
        ordinary = [token for token in y if token not in self.model.stop_ids]
        said = self.model.tokenizer.decode(ordinary, skip_special_tokens=True)
        return said.lstrip("\r\n ") if self.is_chat else said

    def stopped(self, y):
        return bool(y) and (y[-1] in self.model.stop_ids or any(stop in self._text(y) for stop in self.stops))

    def answer(self, y):
        answer = self._text(y)
        for stop in self.stops:
            answer = answer.split(stop)[0]
        return answer.strip()

    def result(self, y):
        return self.answer(y), "stop" if self.stopped(y) else "length"


def decode(model, row, method, limit, beams=1, temperature=0.0, top_p=1.0, seed=0):
    """The answer's text, and how it finished."""
    score, ending = scorer(model, row, method), Ending(model, row, method)
    live, finished, width = [(0.0, [])], [], beams * max(2, 1 + len(model.stop_ids)) if beams > 1 else 1
    while live and len(finished) < beams:
        candidates = []
        for total, y in live:
            scores = score(y)
            tokens = (
                [draw(scores, temperature, top_p, uniform(seed, row["id"].item(), len(y) + 1))] if temperature else None
            )
            for token in tokens or scores.topk(width).indices.tolist():
                if scores[token] > -math.inf:
                    candidates.append((total + float(scores[token]), [*y, token]))
        live = []
        for rank, (total, y) in enumerate(sorted(candidates, reverse=True)[:width]):
            if not ending.stopped(y) and len(y) < limit:
                live.append((total, y))
            elif rank < beams:
                finished.append((total / len(y), y))
        live = live[:beams]
    return ending.result(max(finished)[1])


def draw(scores, temperature, top_p, u):
    p, mass = (scores / temperature).softmax(-1).tolist(), 0.0
    for token in sorted(range(len(p)), key=lambda token: -p[token]):
        p[token], mass = (p[token] if mass < top_p else 0.0), mass + p[token]
    wanted, running = u * sum(p), 0.0
    for token, probability in enumerate(p):
        running += probability
        if running >= wanted:
            return token
