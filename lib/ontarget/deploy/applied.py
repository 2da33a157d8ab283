"""`ot.applied`: a method as arguments for transformers' own `generate`.

Here `generate` drives the loop, and reads the main stream. An engine follows it, to read the method's other streams.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from ontarget.engine.engine import Engine, check_finite, scores_of
from ontarget.engine.jobs import Job, Options, one_method, plan
from ontarget.engine.lane import Reader, Table
from ontarget.engine.search import Search
from ontarget.errors import InputError
from ontarget.generation.intake import Prompts, as_prompts
from ontarget.methods.base import Method
from ontarget.methods.protocol import MAIN
from ontarget.models import hooks
from ontarget.models.loading import Model, check_loaded
from ontarget.models.tokenising import Tokens
from ontarget.prompts import PhraseFiles, Phrases

_ONE_STEP = Options(max_new_tokens=1)


@contextmanager
def applied(
    model: Model, prompts: Prompts, method: Method, *, language: str | None = None, phrases: PhraseFiles = None
) -> Iterator[dict[str, Any]]:
    """Give the keyword arguments with which `model.network.generate` follows a method, inside the `with` block.

    There the network is steered, if the method steers. It decodes greedily unless the call says otherwise: the
    checkpoint's own sampling settings are set aside. The guard and its rivals are refused; `ot.reply` runs them.
    """
    check_loaded(model, "ot.applied")
    method = one_method(method)
    jobs = plan(model, as_prompts(prompts, language), [method], 1, Phrases(phrases))
    if any(job.method.start_search(job, _ONE_STEP) for job in jobs):
        raise InputError(f"{method.family} checks its text and acts on that, which generate cannot. Use ot.reply.")
    main_streams = [job.streams[MAIN] for job in jobs]
    if any(stream.base or stream.once for stream in main_streams):
        raise InputError(f"{method.family} has a main stream that is not the model's own answer. Use ot.generate.")

    network = model.network
    arguments: dict[str, Any] = hooks.padded_inputs([main.tokens for main in main_streams], network.device, left=True)
    processor = _MethodProcessor(model, jobs, arguments["input_ids"])
    arguments["logits_processor"] = LogitsProcessorList([processor])
    if any(job.stop.texts for job in jobs):
        arguments["stopping_criteria"] = StoppingCriteriaList([processor.has_ended])
    shifts_by_layer = Reader(model, model, Counter()).shifts(main_streams)
    edits = {layer: partial(processor.steer, shifts) for layer, shifts in shifts_by_layer.items()}

    with ExitStack() as stack:
        stack.callback(processor.close)
        stack.enter_context(_plain_generation_config(model))
        stack.enter_context(hooks.evaluating(network))
        stack.enter_context(hooks.layer_outputs(network, edits))
        if edits:
            stack.callback(setattr, model.weights, "is_steered", False)
            model.weights.is_steered = True
        yield arguments


@contextmanager
def _plain_generation_config(model: Model) -> Iterator[None]:
    """Set the checkpoint's generation settings aside, except for its stop tokens."""
    plain = GenerationConfig(eos_token_id=sorted(model.stop_ids), pad_token_id=min(model.stop_ids, default=0))
    with ExitStack() as stack:
        # peft hands its own settings, if it has any, to the model inside.
        for network in {model.network, hooks.unwrap(model.network)}:
            if "generation_config" in vars(network):
                stack.callback(setattr, network, "generation_config", network.generation_config)
                network.generation_config = plain
        yield


class _MethodProcessor:
    """A logits processor that adds a method's term.

    With beams or several samples, `generate` gives each prompt several neighbouring rows.
    """

    def __init__(self, model: Model, jobs: list[Job], prompt_ids: Tensor) -> None:
        self.model = model
        self.prompt_ids = prompt_ids
        self.longest_id = max(jobs, key=lambda job: len(job.streams[MAIN].tokens)).row["id"]
        self.jobs = []
        for job in jobs:
            other_streams = {name: stream for name, stream in job.streams.items() if name != MAIN}
            self.jobs.append(replace(job, streams=other_streams))
        self.engine = Engine(model, self.jobs, Counter())
        self.is_open = True
        self.is_reading_other_streams = False

    def close(self) -> None:
        self.is_open = False
        self.engine.clear()

    def steer(self, shifts: Tensor, states: Tensor) -> Tensor:
        if self.is_reading_other_streams:  # they pass through the same network
            return states
        return states + shifts.to(states).repeat_interleave(len(states) // len(shifts), dim=0)

    def has_ended(self, input_ids: Tensor, *_: Any, **__: Any) -> Tensor:
        ended = [job.stop.reached(answer) for job, answer in self._answers(input_ids)]
        return torch.tensor(ended, device=input_ids.device)

    def __call__(self, input_ids: Tensor, logits: Tensor) -> Tensor:
        if not self.is_open:
            raise InputError("These arguments work only inside their `with ot.applied(...)` block. Generate there.")
        searches = [Search(job, _ONE_STEP, answer) for job, answer in self._answers(input_ids)]
        # Only `generate` knows how long the answers may get, so the length is checked as they grow.
        self.model.check_length(self.longest_id, self.prompt_ids.shape[1], searches[0].live[0].t)
        self._read_other_streams(searches)

        rows_by_kind = defaultdict(list)
        for row, search in enumerate(searches):
            rows_by_kind[search.job.kind].append(row)
        logp = logits.float().log_softmax(-1)
        scores = torch.empty_like(logp)
        for rows in rows_by_kind.values():
            hypotheses = [searches[row].live[0] for row in rows]
            scores[rows] = scores_of(searches[rows[0]].job.method, self.engine.step(hypotheses, Table(logp[rows])))

        for row, best in enumerate(scores.amax(-1).tolist()):
            check_finite(searches[row].job, [best])
            if best == -math.inf and self.model.stop_ids:  # every token is masked, so the answer ends
                scores[row, min(self.model.stop_ids)] = 0.0
        return scores

    def _answers(self, input_ids: Tensor) -> list[tuple[Job, Tokens]]:
        """Return each row's job, and its answer so far."""
        prompts, width = self.prompt_ids.shape
        copies = len(input_ids) // prompts
        if not torch.equal(input_ids[:, :width], self.prompt_ids.repeat_interleave(copies, dim=0)):
            raise InputError("generate was given other input_ids than ot.applied made. Give ot.applied those prompts.")
        answers = input_ids[:, width:].tolist()
        return [(self.jobs[row // copies], tuple(answer)) for row, answer in enumerate(answers)]

    def _read_other_streams(self, searches: list[Search]) -> None:
        """Bring the engine up to these answers: by one token if each continues an earlier one, and else afresh."""
        earlier = {(search.job, search.live[0].tokens): search.live[0] for search in self.engine.searches}
        hypotheses = [search.live[0] for search in searches]
        parents = []
        for child in hypotheses:
            if child.tokens and (child.job, child.tokens[:-1]) in earlier:
                parents.append(earlier[child.job, child.tokens[:-1]])
        self.is_reading_other_streams = True
        try:
            with hooks.evaluating(*self.engine.networks):
                if len(parents) == len(hypotheses):
                    for child, parent in zip(hypotheses, parents):
                        child.slots = parent.slots
                        child.cached = parent.cached
                    self.engine.searches = searches
                    self.engine.advance(self.engine.feeds())
                else:
                    self.engine.clear()
                    self.engine.admit(searches)
        finally:
            self.is_reading_other_streams = False
