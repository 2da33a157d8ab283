"""What `make gpu-check` tries on the first GPU, with no network. Without one, the same checks run on the CPU."""

import json
import resource
import warnings
from contextlib import contextmanager

import psutil
import pytest
import torch

import ontarget as ot
import oracle
import tiny
from ontarget.engine import batching, cpu
from ontarget.models import processes
from test_batching import Lengths, unequal
from test_decoding import TRANSLATING, expected, results, run

pytestmark = pytest.mark.gpu
ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"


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


def test_a_pip_step_in_bf16_agrees_with_fp32_on_the_cpu(folders, tmp_path):
    recipe = ot.Recipe(max_steps=3, batch_size=4, micro_batch_size=2, rank=4, learning_rate=1e-2, warmup=0, dropout=0)
    losses = {}
    for device, dtype in ((DEVICE, "bfloat16"), ("cpu", "float32")):
        # A process of its own, since Accelerate keeps the first device that it is given.
        model, folder = ot.load(folders()[0], device=device, dtype=dtype), tmp_path / dtype
        processes.launch(1, ot.train, model, ot.dataset("training", limit=4), folder, recipe=recipe)
        losses[dtype] = json.loads((folder / "ontarget.json").read_text())["losses"]
    assert losses["bfloat16"] == pytest.approx(losses["float32"], rel=0.03)
    assert losses["bfloat16"][-1] < losses["bfloat16"][0]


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
    monkeypatch.setattr(cpu, "_onednn_dtypes", lambda: ())
    roomy = run(model, prompts, Lengths(style="raw"), batch_size=2)
    monkeypatch.setattr(batching.Scheduler, "_recover", lambda self: recoveries.append(1) or recover(self))
    with only(200 * 2**20):
        cramped = run(model, prompts, Lengths(style="raw"))
    assert recoveries and results(cramped) == results(roomy)
