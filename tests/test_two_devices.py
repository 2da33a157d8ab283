"""A model that is spread over two GPUs answers as on the CPU, and a step waits for a GPU once. The GPUs are faked."""

from collections import Counter

import pytest
import torch

import ontarget as ot
from fake_gpus import FIRST, SECOND, FakeGpus, spread
from ontarget.analysis.continuations import loglikelihoods
from test_applied import theirs
from test_checked import GUARDS, Retry
from test_decoding import EITHER, PARALLEL, SUM, Endless, results, run


def on_two_devices(folders, kind):
    """The base lies the other way round, so that its lane begins on the second device."""
    model = ot.load(folders(kind)[0], base=folders(kind)[1], device="cpu")
    spread(model.network)
    spread(model.base.network, SECOND, FIRST)
    return model


def test_the_fake_devices_refuse_what_real_ones_do(folders):
    network = on_two_devices(folders, "llama").network
    with FakeGpus() as gpus:
        first, second = torch.ones(2, device=FIRST), torch.ones(2).to(SECOND)
        for other in (second, torch.ones(2)):
            with pytest.raises(RuntimeError, match="same device"):
                first + other
        assert first.sum() == 2 and len(gpus.waits) == 2  # the upload, and this comparison
        with pytest.raises(RuntimeError, match="indices should be"):
            network(torch.tensor([[5, 6]], device=FIRST), logits_to_keep=torch.tensor([0]))


@pytest.mark.parametrize(
    ("kind", "search"),
    [("llama", {}), ("llama", {"num_beams": 2}), ("gpt2", {"temperature": 0.8}), ("bloom", {}), ("lfm2", {})],
)
def test_every_method_answers_as_on_the_cpu(folders, pair, instructions, kind, search):
    methods = [*EITHER, Retry(Endless())] if "num_beams" in search else [*EITHER, Retry(Endless()), GUARDS[2]]
    model, prompts, options = on_two_devices(folders, kind), instructions[:3], {"max_new_tokens": 5, "batch_size": 2}
    with FakeGpus():
        answers = run(model, prompts, methods, **options, **search)
    assert results(answers) == results(run(pair(kind), prompts, methods, **options, **search))
    assert answers["rewinds"].max() > 0


def test_applied_explain_and_reply_work_too(folders, model, instructions):
    def outputs(model):
        method, row = SUM + ot.PMI(0.3), instructions.iloc[0]
        explained = ot.explain(model, row, method, max_new_tokens=4)[["token_id", "model_choice"]].values.tolist()
        pieces = list(ot.reply(model, row, method, stream=True, max_new_tokens=4))
        return theirs(model, instructions[:2], method, 4), explained, pieces

    spread_model = on_two_devices(folders, "llama")
    with FakeGpus():
        on_gpus = outputs(spread_model)
    assert on_gpus == outputs(model)


@pytest.mark.parametrize("kind", ["llama", "gemma3_text", "lfm2"])
def test_options_get_the_likelihoods_of_the_cpu(folders, pair, kind):
    network, prefix, options = on_two_devices(folders, kind).network, tuple(range(10, 40)), [(50, 51, 52), (60,)]
    with FakeGpus():
        on_gpus = loglikelihoods(network, prefix, options)
    assert on_gpus == pytest.approx(loglikelihoods(pair(kind).network, prefix, options), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "prompts", "search"),
    [
        ("llama", 1, {}),  # a lane with no padding
        ("llama", 2, {"num_beams": 2}),
        ("llama", 2, {"temperature": 1.0, "top_p": 0.9}),
        ("gemma3_text", 2, {}),
        ("gpt2", 1, {}),
        ("lfm2", 2, {}),
    ],
)
def test_a_step_waits_for_the_device_once(folders, instructions, kind, prompts, search):
    """Waits inside transformers count too. A longer run has the same first passes, so the difference is its steps'."""
    model, rows = on_two_devices(folders, kind), instructions[:prompts]
    others = [ot.AntiLM() + ot.Steer(1, 1.0, PARALLEL), ot.PED(0, let_stop=False) + ot.AdaptiveScriptBoost()]
    methods = [Endless() + method for method in others]

    def waits(steps):
        with FakeGpus() as gpus:
            run(model, rows, methods, max_new_tokens=steps, **search)
        return Counter(gpus.waits)

    waits(1)  # the steering vector and the cache's size are found once
    assert waits(5) - waits(2) == {"engine.py:_find_candidates": 3}
