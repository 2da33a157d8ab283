"""`ot.applied`: a method as arguments for transformers' own `generate`."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from ontarget.engine.engine import Engine, check_finite, scores
from ontarget.engine.jobs import Job, Options, one_method, plan
from ontarget.engine.lane import Table
from ontarget.engine.reader import Reader
from ontarget.engine.search import Search
from ontarget.errors import InputError
from ontarget.generation.intake import Prompts, as_prompts
from ontarget.guard.wrapper import Wrapper
from ontarget.methods.base import Method
from ontarget.methods.protocol import MAIN
from ontarget.models import hooks
from ontarget.models.loading import Model, check_loaded
from ontarget.prompts import PhraseFiles, Phrases


@contextmanager
def applied(
    model: Model, prompts: Prompts, method: Method, *, language: str | None = None, phrases: PhraseFiles = None
) -> Iterator[dict[str, Any]]:
    """The keyword arguments with which `model.network.generate` follows a method, inside the `with` block.

    There the network is steered, if the method steers, and decodes greedily unless the call says otherwise: the
    checkpoint's own sampling settings are set aside. `Guard`, `Retry` and `LiBS` are refused; `ot.reply` runs them.
    """
    check_loaded(model, "ot.applied")
    if isinstance(method := one_method(method), Wrapper):
        raise InputError(f"{method.family} goes back or keeps beams of its own, which generate cannot. Use ot.reply.")
    jobs = plan(model, as_prompts(prompts, language, [method]), [method], 1, Phrases(phrases))
    mains = [job.streams[MAIN] for job in jobs]
    if any(main.base or main.once for main in mains):
        raise InputError(f"{method.family} has a main stream that is not the model's own answer. Use ot.generate.")
    network, stops = model.network, sorted(model.stop_ids)
    inputs = hooks.padded_inputs([main.tokens for main in mains], network.device, left=True)
    scorer, reader = _Scorer(model, jobs, inputs["input_ids"]), Reader(model, model, Counter())
    layers = {shift.layer for main in mains for shift in main.shifts}
    edits = {layer: partial(scorer.steer, reader.shift_matrix(layer, mains)) for layer in layers}
    plain = GenerationConfig(eos_token_id=stops, pad_token_id=min(stops, default=0))
    with ExitStack() as stack:
        stack.callback(scorer.close)
        for owner in {network, hooks.unwrap(network)}:  # peft hands its own, if it has one, to the model inside
            if "generation_config" in vars(owner):
                stack.callback(setattr, owner, "generation_config", owner.generation_config)
                owner.generation_config = plain
        stack.enter_context(hooks.evaluating(network))
        stack.enter_context(hooks.layer_outputs(network, edits))
        if edits:
            model.weights.is_steered = True
            stack.callback(setattr, model.weights, "is_steered", False)
        ending = {"stopping_criteria": StoppingCriteriaList([scorer.ends])} if any(j.stop.texts for j in jobs) else {}
        yield inputs | {"logits_processor": LogitsProcessorList([scorer])} | ending


class _Scorer:
    """`generate` reads the main stream, and an engine reads the others along with it.

    With beams or several samples, each prompt has several neighbouring rows.
    """

    def __init__(self, model: Model, jobs: list[Job], prompts: Tensor) -> None:
        self.jobs = [replace(job, streams={n: s for n, s in job.streams.items() if n != MAIN}) for job in jobs]
        self.engine, self.prompts, self.stops = Engine(model, self.jobs, Counter()), prompts, sorted(model.stop_ids)
        self.is_open, self.is_reading = True, False

    def close(self) -> None:
        self.is_open = False
        self.engine.clear()

    def steer(self, shift: Tensor, states: Tensor) -> Tensor:
        if self.is_reading:  # another stream, through the same network
            return states
        return states + shift.to(states).repeat_interleave(len(states) // len(shift), dim=0)

    def ends(self, input_ids: Tensor, *_: Any, **__: Any) -> Tensor:
        return torch.tensor([job.stop.reached(said) for job, said in self._rows(input_ids)], device=input_ids.device)

    def __call__(self, input_ids: Tensor, logits: Tensor) -> Tensor:
        if not self.is_open:
            raise InputError("These arguments work only inside their `with ot.applied(...)` block. Generate there.")
        searches = [Search(job, Options(1), said) for job, said in self._rows(input_ids)]
        self._read(searches)
        logp, found = logits.float().log_softmax(-1), torch.empty_like(logits, dtype=torch.float32)
        for kind in {search.job.kind for search in searches}:
            rows = [i for i, search in enumerate(searches) if search.job.kind == kind]
            step = self.engine.step([searches[i].live[0] for i in rows], Table(logp[rows]))
            found[rows] = scores(self.jobs[0].method, step)
        best = found.amax(-1)
        for search, value in zip(searches, best.tolist()):
            check_finite(search.job, [value])
        found[(best == -math.inf).nonzero(), self.stops[:1]] = 0.0  # every token is masked: the answer ends
        return found

    def _rows(self, input_ids: Tensor) -> list[tuple[Job, tuple[int, ...]]]:
        width, copies = self.prompts.shape[1], len(input_ids) // len(self.prompts)
        if not torch.equal(input_ids[:, :width], self.prompts.repeat_interleave(copies, dim=0)):
            raise InputError("generate was given other input_ids than ot.applied made. Give ot.applied those prompts.")
        return [(self.jobs[i // copies], tuple(said)) for i, said in enumerate(input_ids[:, width:].tolist())]

    def _read(self, searches: list[Search]) -> None:
        """Bring the other streams up to these answers: by a token, or else afresh."""
        held = {(search.job, search.live[0].tokens): search.live[0] for search in self.engine.searches}
        parents = [held.get((s.job, s.live[0].tokens[:-1])) if s.live[0].tokens else None for s in searches]
        self.is_reading = True
        try:
            with hooks.evaluating(*self.engine.networks):
                if all(parents):
                    for search, parent in zip(searches, filter(None, parents)):
                        search.live[0].slots, search.live[0].read = parent.slots, parent.read
                    self.engine.searches = searches
                    self.engine.advance(self.engine.children())
                else:
                    self.engine.clear()
                    self.engine.admit(searches)
        finally:
            self.is_reading = False
