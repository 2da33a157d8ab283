"""transformers' own `generate`, under `ot.applied`, against `ot.generate`."""

import math
from dataclasses import dataclass, replace
from threading import Thread

import pytest
import torch
from transformers import TextIteratorStreamer

import architectures
import ontarget as ot
import tiny
from test_decoding import EITHER, PARALLEL, STEER, SUM, TRANSLATING, run
from test_own_methods import Only


@dataclass(frozen=True)
class Shouting(ot.Method):
    """A user's own, with a stream, a mask and a weight that fades."""

    def streams(self, row):
        return {"tail": replace(row.main, tokens=row.main.tokens[-3:])}

    def term(self, step):
        return torch.where(step.mask("even", lambda: range(0, 600, 2)), 1.0, 0.0) - step["tail"] / step.t


def theirs(model, prompts, method, limit=8, **options):
    """Each answer's tokens up to the one that ended it."""
    with ot.applied(model, prompts, method) as arguments:
        found = model.network.generate(**arguments, max_new_tokens=limit, **options)
    rows = found[:, arguments["input_ids"].shape[1] :].tolist()
    return [row[: next((i for i, token in enumerate(row) if token in model.stop_ids), limit)] for row in rows]


def hooks(network):
    return sum(len(module._forward_hooks) + len(module._forward_pre_hooks) for module in network.modules())


@pytest.mark.parametrize("kind", tiny.UNLIKE)
def test_greedy_answers_are_the_same(pair, kind, instructions, sentences):
    model, prompts, methods = (
        pair(kind),
        instructions.iloc[[0, 3, 4]],
        [*EITHER, Shouting(), ot.Vanilla(style="TLP_out")],
    )
    ours = run(model, prompts, methods)
    for method in methods:
        assert theirs(model, prompts, method) == ours["token_ids"][ours["method"] == method.label].tolist(), method
    assert ours["answer"].nunique() > len(methods)
    ours = run(model, sentences[::3], TRANSLATING)
    for method in TRANSLATING:
        said = model.tokenizer.batch_decode(theirs(model, sentences[::3], method), skip_special_tokens=True)
        lines = [text.strip().replace("\r", "\n").partition("\n")[0].strip() for text in said]
        assert lines == ours["answer"][ours["method"] == method.label].tolist(), method


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in architectures.KINDS if kind != "phi3-longrope"])
def test_on_every_family(tmp_path, kind, instructions):
    model = ot.load(architectures.build(tmp_path, kind), device="cpu")
    prompts = instructions[:2].assign(prompt=["Oui ?", "Pourquoi le ciel est-il bleu ?"])
    method = ot.PMI(0.5, style="raw") + ot.Steer(1, 3.0, PARALLEL, style="raw")
    assert theirs(model, prompts, method, 5) == run(model, prompts, method, max_new_tokens=5)["token_ids"].tolist()


@pytest.mark.parametrize("method", [ot.PMI(0.5), SUM])
def test_beams_are_the_same(model, instructions, method):
    ours = run(model, instructions[::2], method, num_beams=3)["token_ids"].tolist()
    assert theirs(model, instructions[::2], method, num_beams=3, early_stopping=True) == ours


def test_samples_obey_the_term(model, instructions):
    assert theirs(model, instructions[:2], Only(70), 3, do_sample=True, num_return_sequences=2) == [[70] * 3] * 4
    assert theirs(model, instructions[:1], Only(70) + Only(80)) == [[]]


def test_an_adapter_and_its_own_base(folders, instructions, tmp_path):
    model, method = ot.load(tiny.lora(tmp_path, folders()[0]), device="cpu"), SUM
    assert theirs(model, instructions, method) == run(model, instructions, method)["token_ids"].tolist()


def test_a_streamer_and_a_second_call_in_one_block(model):
    question, method = "Pourquoi le ciel est-il bleu ?", ot.PMI(0.5)
    with ot.applied(model, question, method) as arguments:
        for _ in range(2):
            pieces = TextIteratorStreamer(model.tokenizer, skip_prompt=True, skip_special_tokens=True, timeout=60)
            Thread(target=model.network.generate, kwargs=arguments | {"streamer": pieces, "max_new_tokens": 8}).start()
            said = "".join(pieces)
            assert said.strip() == run(ot.load(model.name, device="cpu"), question, method)["answer"].item()


def test_the_checkpoints_sampling_is_set_aside_for_the_block(folders, instructions):
    model = ot.load(folders()[0], device="cpu")
    own = model.network.generation_config
    own.update(do_sample=True, temperature=5.0, repetition_penalty=9.0)
    assert theirs(model, instructions, ot.PMI(0.5)) == run(model, instructions, ot.PMI(0.5))["token_ids"].tolist()
    assert model.network.generation_config is own


def test_an_interrupt_leaves_no_hook(model, instructions):
    @dataclass(frozen=True)
    class Interrupted(ot.Method):
        def term(self, step):
            if step.t == 3:
                assert hooks(model.network) > before
                raise KeyboardInterrupt
            return torch.where(step.mask("stop", lambda: model.stop_ids), -math.inf, 0.0)

    plain, before = theirs(model, instructions, ot.Vanilla()), hooks(model.network)
    with pytest.raises(KeyboardInterrupt):
        theirs(model, instructions, Interrupted() + ot.Steer(1, 5.0, PARALLEL) + ot.PED())
    assert hooks(model.network) == before and torch.is_grad_enabled()
    assert theirs(model, instructions, ot.Vanilla()) == plain


@pytest.mark.parametrize("method", [ot.Guard(), ot.Retry(), ot.LiBS()])
def test_what_generate_cannot_do_is_refused_by_name(model, instructions, method):
    with pytest.raises(ot.InputError, match=f"{method.family} checks its text.*ot.reply"):
        theirs(model, instructions, method)


def test_no_other_call_gets_a_steered_model(model, instructions):
    with ot.applied(model, instructions, STEER), pytest.raises(ot.InputError, match="is steered"):
        run(model, instructions, ot.Vanilla())


def test_the_arguments_serve_only_their_block_and_prompts(model, instructions):
    with ot.applied(model, instructions[:1], ot.PMI()) as arguments, pytest.raises(ot.InputError, match="other input"):
        model.network.generate(**arguments | {"input_ids": arguments["input_ids"] + 1}, max_new_tokens=1)
    with pytest.raises(ot.InputError, match="only inside"):
        model.network.generate(**arguments, max_new_tokens=1)
