"""What `make gpu-check` tries on the first GPU, with no network. Without one, some of it runs on the CPU."""

import json
import resource
import warnings
from contextlib import chdir, contextmanager
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch

import ontarget as ot
import oracle
import tiny
from notebook_cells import execute
from ontarget import onednn
from ontarget.engine import batching
from test_batching import Lengths, unequal
from test_decoding import TRANSLATING, expected, results, run
from test_multiple_choice import mark, scores
from test_notebooks import WRITES, check_output, tiny_values
from test_training import RECIPE, ROWS, weights

pytestmark = pytest.mark.gpu
ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")


@pytest.fixture
def on_card(folders):
    return ot.load(folders()[0], base=folders()[1], device=DEVICE, dtype="float32")


def test_a_card_that_is_there_can_be_used(folders):
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert ot.load(folders()[0]).weights.device.startswith("cuda") == ON_GPU


@pytest.mark.parametrize("search", [{}, {"beams": 3}, {"temperature": 0.8}])
@pytest.mark.parametrize("kind", tiny.SHAPES if ON_GPU else ["llama"])  # `make test` has the others on a CPU
def test_fp32_equals_the_oracle_on_the_cpu(folders, pair, kind, search, sentences):
    model = ot.load(folders(kind)[0], base=folders(kind)[1], device=DEVICE, dtype="float32")
    options = {"num_beams": search.get("beams", 1), "temperature": search.get("temperature", 0.0)}
    answers = run(model, sentences[:3], TRANSLATING, max_new_tokens=6, batch_size=2, **options)
    assert results(answers) == expected(pair(kind), sentences[:3], TRANSLATING, 6, **search)


@pytest.mark.parametrize(("kind", "dtype"), [("llama", "bfloat16"), ("gemma3_text", "bfloat16"), ("bloom", "float16")])
def test_half_precision_picks_tokens_that_fp32_ranks_at_the_top(folders, pair, kind, dtype):
    model, prompts, exact = ot.load(folders(kind)[0], device=DEVICE, dtype=dtype), unequal(8, 24), pair(kind)
    answers, behind = run(model, prompts, Lengths(), max_new_tokens=24, batch_size=3), []
    for context, tokens in zip(ot.preview(exact, prompts, ot.Vanilla())["token_ids"], answers["token_ids"]):
        for t, token in enumerate(tokens):
            logp = oracle.logp(exact, context + tokens[:t])
            logp[sorted(exact.stop_ids)] = -torch.inf
            behind.append(float(logp.max() - logp[token]))
    assert len(behind) > 30 and max(behind) < 0.5 and behind.count(0) > 0.8 * len(behind)


@needs_gpu
def test_the_remedies_that_check_an_answer_give_the_cpus_answers(on_card, model, instructions):
    methods = [ot.Guard(), ot.Guard(lookahead=4), ot.Retry(), ot.LiBS(), ot.Restate()]
    answers = run(on_card, instructions, methods, max_new_tokens=24)
    assert results(answers) == results(run(model, instructions, methods, max_new_tokens=24))
    assert answers["rewinds"].sum() > 0


@needs_gpu
def test_multiple_choice_and_hidden_states_are_the_cpus(on_card, model):
    assert scores(mark(on_card)) == pytest.approx(scores(mark(model)), abs=1e-3)
    prompts = ot.dataset("instructions", languages=["fr", "zh"], limit=6)
    states, cpu_states = (np.stack(ot.representations(one, prompts)["state"]) for one in (on_card, model))
    assert states == pytest.approx(cpu_states, abs=1e-3)


@needs_gpu
@pytest.mark.parametrize("name", WRITES)
def test_a_notebook_runs_in_the_cards_own_dtype(name, folders, tmp_path, lenient_lessons):
    with chdir(tmp_path):
        execute(name, "smoke", output_dir="out", **tiny_values(name, folders))
    check_output(name, tmp_path)


def test_one_kernel_trains_on_each_device_in_turn_and_bf16_agrees_with_fp32(folders, tmp_path):
    losses = []
    for device, dtype in (("cpu", "float32"), (DEVICE, "bfloat16"), ("cpu", "float32")):
        model = ot.load(folders()[0], device=device, dtype=dtype)
        folder = tmp_path / str(len(losses))
        used = set()

        def note_device(live, *_, used=used):
            used.add(live.network.device.type)

        ot.train(model, ROWS[:4], folder, recipe=replace(RECIPE, micro_batch_size=2), probes=note_device)
        losses.append(json.loads((folder / "ontarget.json").read_text())["losses"])
        assert used == {device}
    before, in_bf16, after = losses
    assert in_bf16 == pytest.approx(before, rel=0.03) and in_bf16[-1] < in_bf16[0]
    assert after == before


def test_neither_a_stop_nor_a_probe_that_draws_random_numbers_changes_the_weights(on_card, tmp_path):
    def draw(*_):
        torch.rand(8, device=DEVICE)

    def stop(_model, step, *_):
        if step == 3:
            raise KeyboardInterrupt

    recipe = replace(RECIPE, dropout=0.2)
    ot.train(on_card, ROWS, tmp_path / "plain", recipe=recipe)
    ot.train(on_card, ROWS, tmp_path / "probed", recipe=recipe, probes=draw)
    with pytest.raises(KeyboardInterrupt):
        ot.train(on_card, ROWS, tmp_path / "stopped", recipe=recipe, probes=stop)
    ot.train(on_card, ROWS, tmp_path / "stopped", recipe=recipe)
    for name in ("stopped", "probed"):  # a GPU may add in another order each time
        assert torch.allclose(weights(tmp_path / name), weights(tmp_path / "plain"), atol=1e-4), name


@needs_gpu
@pytest.mark.parametrize("bits", ["load_in_4bit", "load_in_8bit"])
def test_a_quantised_model_trains_and_its_adapter_runs_ped(tmp_path, instructions, bits):
    pytest.importorskip("bitsandbytes")
    folder = tiny.build(tmp_path / "base", hidden_size=64, intermediate_size=128)
    ot.train(ot.load(folder, quantization_config={bits: True}), ROWS, tmp_path / "lora", recipe=RECIPE)
    tuned = ot.load(tmp_path / "lora", quantization_config={bits: True})
    answers = run(tuned, instructions, [ot.Vanilla(), ot.PED(0.001)])
    assert tuned.network.device.type == "cuda" and answers.groupby("id")["answer"].nunique().max() == 2


@needs_gpu
def test_a_model_that_is_partly_offloaded_gives_the_cpus_answers(folders, model, sentences):
    places = {"model.embed_tokens": 0, "model.layers.0": 0, "model.layers.1": "cpu", "model.rotary_emb": 0}
    places |= {"model.norm": 0, "lm_head": 0}
    for device_map in ("auto", places):
        spread = ot.load(folders()[0], base=folders()[1], device_map=device_map, dtype="float32")
        assert results(run(spread, sentences, TRANSLATING)) == results(run(model, sentences, TRANSLATING))


@contextmanager
def only(spare):
    """The allocator itself refuses more than `spare` further bytes, and the engine's budget knows nothing of it."""
    batching.free_memory()
    if ON_GPU:
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + spare) / total)
    else:
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + spare, limits[1]))
    try:
        yield
    finally:
        if ON_GPU:
            torch.cuda.set_per_process_memory_fraction(1.0)
        else:
            resource.setrlimit(resource.RLIMIT_AS, limits)


def test_really_running_out_of_memory_changes_no_answer(tmp_path, monkeypatch):
    wide = {"head_dim": 256, "num_attention_heads": 32, "num_key_value_heads": 32, "initializer_range": 0.1}
    model = ot.load(tiny.build(tmp_path, **wide), device=DEVICE, dtype="float32")  # 128 KiB of cache for each token
    prompts, recoveries, recover = unequal(48, 8), [], batching.Scheduler._recover
    # On a CPU the refusal should fall on a tensor, and not on the pages into which oneDNN compiles its kernels.
    monkeypatch.setattr(onednn, "_onednn_dtypes", lambda: ())
    roomy = run(model, prompts, Lengths(style="raw"), batch_size=2)
    monkeypatch.setattr(batching.Scheduler, "_recover", lambda self: recoveries.append(1) or recover(self))
    with only(200 * 2**20):
        cramped = run(model, prompts, Lengths(style="raw"))
    assert recoveries and results(cramped) == results(roomy)
