"""Prompts that join, leave and rejoin a batch under way get the answers that they get alone."""

import math
import random
from collections import Counter
from dataclasses import dataclass

import pandas as pd
import pytest
import torch

import ontarget as ot
import oracle
from ontarget.engine import batching, cache, lane
from ontarget.engine.engine import Engine
from ontarget.engine.jobs import Options, plan
from ontarget.engine.lane import Reader
from ontarget.engine.search import Search
from ontarget.methods.protocol import Stream
from ontarget.prompts import Phrases
from test_decoding import PARALLEL, expected, results, run


@dataclass(frozen=True)
class Lengths(ot.Method):
    """Stops each answer at its row's `length`."""

    def term(self, step):
        assert type(step.t) is int
        stop = step.mask("stop", lambda: step.model.stop_ids)
        ends = torch.tensor([step.t > row["length"] for row in step.rows], device=stop.device)
        return torch.where(stop == ends[:, None], 0.0, -math.inf)


def unequal(count, longest=40, seed=0):
    draw = random.Random(seed)
    prompts = ot.dataset("instructions", languages="fr,de,zh,es").sample(count, random_state=seed)
    return prompts.assign(length=[min(longest, 1 + int(draw.expovariate(4 / longest))) for _ in range(count)])


@pytest.fixture
def held(monkeypatch):
    """The bytes of the buffers after each admission and step, and the rows that a step fed."""
    seen, advance, admit = [], lane.Lane.advance, lane.Lane.admit

    def watched(self, feeds):
        slots = advance(self, feeds)
        seen.append((sum(x.nbytes for layer in self.cache.layers for x in layer.buffers), len(feeds)))
        return slots

    def admitted(self, *arguments):
        slots = admit(self, *arguments)
        seen.append((sum(x.nbytes for layer in self.cache.layers for x in layer.buffers), 0))
        return slots

    monkeypatch.setattr(lane.Lane, "advance", watched)
    monkeypatch.setattr(lane.Lane, "admit", admitted)
    return seen


@pytest.mark.parametrize("search", [{}, {"num_beams": 2}, {"temperature": 1.0}])
@pytest.mark.parametrize("kind", ["llama", "gpt2", "bloom", "gemma3_text", "lfm2"])
def test_joining_a_batch_changes_no_answer(pair, kind, search):
    others = [ot.Vanilla(), ot.AntiLM(0.9), ot.PMI(0.4) + ot.Steer(0, 2.0, PARALLEL)]
    prompts, methods = unequal(7, 12).query("language != 'es'"), [Lengths() + method for method in others]
    joined = run(pair(kind), prompts, methods, max_new_tokens=12, batch_size=2, **search)
    together = run(pair(kind), prompts, methods, max_new_tokens=12, batch_size=7, **search)
    assert joined["token_ids"].tolist() == together["token_ids"].tolist()
    assert joined["token_ids"].map(len).nunique() > 2


def test_joining_prompts_equal_the_oracle(model):
    prompts, methods = ot.dataset("sentences", source_language="fr", limit=8), ot.sweep(ot.AntiLM, gamma=[0.5, 0.95])
    answers = run(model, prompts, methods, max_new_tokens=24, batch_size=3)
    assert results(answers) == expected(model, prompts, methods, 24)
    assert answers.groupby("id")["token_ids"].agg(lambda own: own.map(len).max()).nunique() > 2


def test_the_batch_stays_full_and_within_its_size(model, held):
    prompts, passes = unequal(96), []
    run(model, prompts[:1], Lengths())
    held.clear()
    with model.network.register_forward_hook(lambda *_: passes.append(1)):
        answers = run(model, prompts, Lengths(), max_new_tokens=1024, batch_size=8)
    assert answers["token_ids"].map(len).tolist() == prompts["length"].tolist()
    counts, rows = answers.attrs["tokens"], [rows for _, rows in held if rows]
    assert max(rows) <= 8 and sum(rows) / len(rows) > 0.8 * 8
    assert (counts["passes"], counts["steps"], counts["rows"]) == (len(passes), len(rows), prompts["length"].sum())


def test_a_prompt_that_joins_borrows_the_beginning_that_the_cache_has(model):
    asked = ["Et pourquoi pas ?", "Oui ?", "Non ?", "Quoi ?"]
    prompts = pd.DataFrame({"prompt": asked, "language": "fr", "length": [20, 2, 2, 2]})
    method = Lengths(style="chat:" + "Voici une longue consigne. " * 9 + "{prompt}")
    joined, together = (run(model, prompts, method, batch_size=n) for n in (2, 4))
    assert joined["token_ids"].tolist() == together["token_ids"].tolist()
    assert joined.attrs["tokens"]["computed"] <= together.attrs["tokens"]["computed"] + 10


@pytest.mark.parametrize("kind", ["llama", "bloom", "lfm2"])
def test_a_forced_beginning_is_continued_as_the_oracle_would(pair, kind, instructions):
    model, options, method = pair(kind), Options(9), ot.AntiLM(0.9) + ot.PMI(0.3)
    (job,) = plan(model, instructions[:1], [method], 9, Phrases())
    engine, search = Engine(model, [job], Counter()), Search(job, options, beginning=(70, 80, 90))
    with torch.no_grad():
        engine.admit([search])
        while not (finished := engine.choose()):
            engine.advance(engine.feeds())
    score, tokens = oracle.scorer(model, instructions[:1], method), [70, 80, 90]
    while len(tokens) < 9 and tokens[-1] not in model.stop_ids:
        tokens.append(int(score(tokens).argmax()))
    assert finished == [search] and search.best() == tuple(tokens)


def test_admission_goes_by_the_memory_in_use_and_long_answers_wait(model, monkeypatch, held):
    prompts = unequal(40, 10).assign(
        length=lambda rows: [200 if i % 20 == 3 else n for i, n in enumerate(rows["length"])]
    )
    whole = run(model, prompts, Lengths(), max_new_tokens=1024)["token_ids"].tolist()
    budget = 2 * Reader(model, model, Counter()).bytes_for(1, 1024)  # two rows, if each reserved its limit
    assert max(size for size, _ in held) > budget
    held.clear()
    monkeypatch.setattr(batching, "_budget", lambda _: budget)
    assert run(model, prompts, Lengths(), max_new_tokens=1024)["token_ids"].tolist() == whole
    assert max(size for size, _ in held) <= budget and max(rows for _, rows in held) >= 8


def test_a_sweep_that_forks_past_the_budget_is_split(model, sentences, monkeypatch, held):
    methods, options = ot.sweep(ot.AntiLM, gamma=[n / 12 for n in range(12)]), {"num_beams": 2, "batch_size": 4}
    whole = results(run(model, sentences, methods, **options))
    budget = Reader(model, model, Counter()).bytes_for(6, 100)
    assert max(size for size, _ in held) > budget
    held.clear()
    monkeypatch.setattr(batching, "_budget", lambda _: budget)
    assert results(run(model, sentences, methods, **options)) == whole
    assert max(size for size, _ in held) <= budget


@dataclass(frozen=True)
class Favour(ot.Method):
    """Settings that all part at the first token."""

    token: int = 70

    def term(self, step):
        return 50.0 * step.mask("own", lambda: [self.token])


@pytest.mark.parametrize("methods", [[ot.AntiLM()], ot.sweep(Favour, token=range(70, 110))], ids=["once", "forked"])
def test_an_admission_keeps_to_the_budget(model, monkeypatch, held, methods):
    prompts, reader = (
        ot.dataset("instructions", languages="fr", limit=60 // len(methods) + 3),
        Reader(model, model, Counter()),
    )
    monkeypatch.setattr("ontarget.engine.lane._BYTES_PER_WORD", 0)  # as for a large model, the cache is all
    whole, budget = results(run(model, prompts, methods, max_new_tokens=4)), reader.bytes_for(30, 70)
    assert max(size for size, _ in held) > 2 * budget
    held.clear()
    monkeypatch.setattr(batching, "_budget", lambda _: budget)
    assert results(run(model, prompts, methods, max_new_tokens=4)) == whole
    assert max(size for size, _ in held) <= budget


def test_a_prompt_with_many_guards_does_not_run_alone(model, monkeypatch):
    prompts = ot.dataset("instructions", languages="fr", limit=4)
    guards = ot.sweep(ot.Guard, lookahead=[2, 3, 4, 5], max_rewinds=0)  # which might each want eight more slots
    monkeypatch.setattr(batching, "_CPU_SLOTS", 24)
    work = run(model, prompts, guards).attrs["tokens"]
    assert work["rows"] / work["steps"] > 1.5


def test_a_sweep_that_forks_does_not_move_its_cache(model, sentences, monkeypatch):
    sizes = []
    new_buffer = cache._new_buffer
    monkeypatch.setattr(cache, "_new_buffer", lambda like, *size: sizes.append(size) or new_buffer(like, *size))
    methods = [Favour(token) for token in (70, 71)] + ot.sweep(ot.AntiLM, gamma=[0, 1e-9, 1e-8, 1e-7])
    run(model, sentences, methods, max_new_tokens=4)
    assert len(set(sizes) - {(0, 0)}) == 1


def test_a_pack_borrows_little_more_than_its_size():
    passages = [(n,) * 50 for n in range(20)]
    streams = [Stream((*passage, last)) for last in (98, 99) for passage in passages]
    made = list(cache.packs(streams, 20, size=100))
    assert [len(pack.borrowed) for pack in made] == [100] * 10 and sum(len(pack.tokens) for pack in made) == 20


def test_one_lack_of_memory_does_not_slow_the_rest(model):
    prompts, calls = unequal(32).assign(length=100), []
    calm = run(model, prompts, Lengths(), max_new_tokens=128, batch_size=8)

    def fail(*_):
        calls.append(1)
        if len(calls) == 1:
            raise torch.OutOfMemoryError("CUDA out of memory")

    with model.network.register_forward_hook(fail):
        assert results(run(model, prompts, Lengths(), max_new_tokens=128, batch_size=8)) == results(calm)
    assert len(calls) < 1.3 * calm.attrs["tokens"]["passes"]


@pytest.mark.parametrize("kind", ["llama", "lfm2"])
def test_memory_may_run_out_in_any_pass(pair, kind, sentences):
    model, methods = pair(kind), [*ot.sweep(ot.AntiLM, gamma=[0, 0.6, 1]), ot.PED()]
    whole = run(model, sentences, methods, num_beams=2, batch_size=3)
    for failing in (1, 2, 5):
        calls = []

        def fail(*_, calls=calls, failing=failing):
            calls.append(1)
            if len(calls) in (failing, failing + 4):  # after the first layer has written its cache
                raise torch.OutOfMemoryError("CUDA out of memory")

        with model.network.model.layers[1].register_forward_hook(fail):
            assert results(run(model, sentences, methods, num_beams=2, batch_size=3)) == results(whole)
        assert len(calls) > failing + 4


@pytest.mark.parametrize("slots", [6, 3])
def test_running_out_of_memory_shrinks_the_batch_then_the_sweep(model, sentences, monkeypatch, slots):
    methods = ot.sweep(ot.AntiLM, gamma=[0, 0.3, 0.6, 0.8, 0.9, 1])
    whole, advance, failures = results(run(model, sentences, methods)), lane.Lane.advance, []

    def cramped(lane, feeds):
        if len(feeds) > slots:
            failures.append(1)
            raise RuntimeError("could not create a primitive" if slots == 3 else "MPS backend out of memory")
        return advance(lane, feeds)

    monkeypatch.setattr(lane.Lane, "advance", cramped)
    assert results(run(model, sentences, methods)) == whole and failures
    slots = 0
    with pytest.raises(ot.InputError, match="Out of memory on row"):
        run(model, sentences, methods)


def test_attention_stays_off_cudnn(model, instructions):
    flags = []
    with model.network.register_forward_hook(lambda *_: flags.append(torch.backends.cuda.cudnn_sdp_enabled())):
        run(model, instructions[:1], ot.Steer(0, 0.5, PARALLEL[::2]), max_new_tokens=2)
        for _ in range(2):
            ot.explain(model, instructions.iloc[0], ot.Vanilla(), max_new_tokens=2)
    assert flags and not any(flags) and torch.backends.cuda.cudnn_sdp_enabled()
