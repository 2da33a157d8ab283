"""The engine against an uncached oracle and against transformers."""

import math
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import torch

import ontarget as ot
import oracle
import tiny
from ontarget.engine import batching, cpu
from ontarget.onednn import QuickProducts

PARALLEL = ot.dataset("instructions", languages="en,fr,de,zh").groupby("language").tail(3)
STEER = ot.Steer(0, 2.0, PARALLEL)
SUM = ot.PED(0.001) + ot.AntiLM(0.5) + ot.Steer(1, 1.0, PARALLEL)
EITHER = [
    ot.Vanilla(),
    ot.PED(0.01),
    ot.PED(0.1, base_view="same", let_stop=False),
    ot.AntiLM(0.7),
    ot.PMI(0.5),
    ot.LCD(0.9),
    ot.ScriptBoost(3),
    ot.AdaptiveScriptBoost(4, margin=0.05),
    STEER,
    SUM,
]
TRANSLATING = [*EITHER, ot.AntiLM(0.7, "u"), ot.PMI(0.5, "u"), ot.LCD(style="chat")]


class Endless(ot.Method):
    def term(self, step):
        return torch.where(step.mask("stop", lambda: step.model.stop_ids), -math.inf, 0.0)


def run(model, prompts, methods, **options):
    return ot.generate(model, prompts, methods, **{"max_new_tokens": 8, "progress": False} | options)


def expected(model, prompts, methods, limit, **options):
    return [oracle.decode(model, prompts.iloc[[i]], m, limit, **options) for i in range(len(prompts)) for m in methods]


def results(answers):
    return list(zip(answers["answer"], answers["finish"]))


@pytest.mark.parametrize(
    ("kind", "beams"), [*((kind, 1) for kind in tiny.SHAPES), *((kind, 3) for kind in tiny.UNLIKE)]
)
def test_every_method_equals_the_oracle(pair, kind, beams, instructions, sentences):
    model, limit = pair(kind), 8 if beams == 1 else 5
    for prompts, methods in ((instructions.iloc[[0, 2]], EITHER), (sentences.iloc[[0, 3]], TRANSLATING)):
        answers = run(model, prompts, methods, num_beams=beams, max_new_tokens=limit)
        assert results(answers) == expected(model, prompts, methods, limit, beams=beams)
        assert answers["answer"].nunique() > len(methods) / 2  # the methods really differ here


@pytest.mark.parametrize("top_p", [1.0, 0.7])
def test_sampling_equals_the_oracle(model, instructions, sentences, top_p):
    options = {"temperature": 0.8, "top_p": top_p, "seed": 3}
    for prompts, methods in ((instructions[::3], EITHER), (sentences[::3], TRANSLATING)):
        assert results(run(model, prompts, methods, **options)) == expected(model, prompts, methods, 8, **options)
    assert results(run(model, instructions, EITHER[0], **options)) != results(
        run(model, instructions, EITHER[0], temperature=0.8)
    )


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("kind", tiny.SHAPES)
def test_vanilla_equals_transformers(pair, kind, beams, instructions):
    model = pair(kind)
    answers, stops = run(model, instructions, ot.Vanilla(), num_beams=beams, max_new_tokens=30), sorted(model.stop_ids)
    search = {"num_beams": beams, "early_stopping": True} if beams > 1 else {}
    for ids, ours in zip(ot.preview(model, instructions, ot.Vanilla())["token_ids"], answers["token_ids"]):
        inputs = {"input_ids": torch.tensor([ids]), "attention_mask": torch.ones(1, len(ids), dtype=torch.long)}
        theirs = model.network.generate(**inputs, max_new_tokens=30, eos_token_id=stops, pad_token_id=1, **search)
        assert ours == [token for token in theirs[0, len(ids) :].tolist() if token not in stops]


@pytest.mark.parametrize("search", [{}, {"num_beams": 3}, {"temperature": 1.0}])
@pytest.mark.parametrize("kind", tiny.UNLIKE)
def test_a_sweep_equals_its_separate_runs_in_any_order_and_batch(pair, kind, search, sentences):
    methods = [*ot.sweep(ot.AntiLM, gamma=[0, 0.1, 0.5, 0.9]), *ot.sweep(ot.PED, alpha=[0.1, 0.001]), ot.PMI(0.3)]

    def by_key(answers):
        return dict(zip(zip(answers["id"], answers["method"]), answers["token_ids"]))

    together = by_key(run(pair(kind), sentences, methods, **search))
    assert together == by_key(pd.concat(run(pair(kind), sentences, method, **search) for method in methods))
    assert together == by_key(run(pair(kind), sentences[::-1], methods[::-1], batch_size=1, **search))


def test_long_answers_outgrow_the_cache_and_many_prompts_span_packs(model):
    prompts = ot.dataset("instructions", languages="de,ja", limit=6)
    methods = [Endless(style="ICL1"), ot.PMI(0.2), ot.Vanilla(style="ICL1")]
    answers = run(model, prompts, methods, max_new_tokens=45)
    assert results(answers[answers["family"] != "Endless"]) == expected(model, prompts, methods[1:], 45)
    for ids, ours in zip(ot.preview(model, prompts, methods[0])["token_ids"], answers["token_ids"][::3]):
        logits = model.network(torch.tensor([ids + ours])).logits[0, len(ids) - 1 : -1]
        assert len(ours) == 45 and logits.index_fill(1, torch.tensor([1, 3]), -math.inf).argmax(-1).tolist() == ours


def test_each_distinct_prefix_is_computed_once(model, sentences):
    methods = ot.sweep(ot.AntiLM, gamma=[0, 0.01, 0.3, 0.9])
    answers = run(model, sentences[:1], methods)
    prompt, context = ot.preview(model, sentences[:1], methods[0])["token_ids"]
    read = [
        context,
        *(prompt + (ids if end == "stop" else ids[:-1]) for ids, end in answers[["token_ids", "finish"]].values),
    ]
    assert answers.attrs["tokens"]["computed"] == len({tuple(ids[: n + 1]) for ids in read for n in range(len(ids))})


@pytest.mark.parametrize("search", [{}, {"num_beams": 2}, {"temperature": 1.0, "top_p": 0.9}])
def test_one_transfer_to_the_host_per_step(model, sentences, monkeypatch, search):
    """Every way in which our code can wait for a tensor counts. Only `cpu.py`, which no GPU runs, may look more."""
    methods, readers = [*ot.sweep(ot.AntiLM, gamma=[0.1, 0.5]), ot.PED(), ot.LCD()], Counter()

    def counted(real):
        def read(tensor, *args, **kwargs):
            caller = Path(sys._getframe(1).f_code.co_filename)
            if caller.is_relative_to(Path(ot.__file__).parent):
                readers[caller.name] += 1
            return real(tensor, *args, **kwargs)

        return read

    for name in ("tolist", "item", "cpu", "numpy", "nonzero", "__bool__", "__int__", "__float__"):
        monkeypatch.setattr(torch.Tensor, name, counted(getattr(torch.Tensor, name)))
    run(model, sentences[:1], ot.PED(), max_new_tokens=1)  # the weights are read once when they load
    decode = batching.decode  # and once before each call, for their fingerprint
    monkeypatch.setattr(batching, "decode", lambda *args: readers.clear() or decode(*args))
    on_a_cpu = results(run(model, sentences, methods, max_new_tokens=6, **search))
    assert readers == ({"engine.py": 6} if search else {"engine.py": 6, "cpu.py": 2 * 6})  # the two Anti-LM settings
    monkeypatch.setattr(cpu, "clear_leads", lambda _, step: [None] * len(step.rows))  # as on an accelerator
    assert results(run(model, sentences, methods, max_new_tokens=6, **search)) == on_a_cpu
    assert readers == {"engine.py": 6}


def test_a_hard_mask_admits_only_the_script(model):
    prompts = ot.dataset("instructions", languages="ar,zh", limit=3)
    plain, masked = (
        run(model, prompts, m, max_new_tokens=20)["answer"] for m in (ot.Vanilla(), ot.ScriptBoost(math.inf))
    )
    assert plain.str.contains("[A-Za-z]").any() and not masked.str.contains("[A-Za-z]").any()


@pytest.mark.slow
def test_a_real_model_equals_transformers_and_the_oracle(sentences):
    model = ot.load("HuggingFaceTB/SmolLM2-135M-Instruct", base="HuggingFaceTB/SmolLM2-135M", device="cpu")
    assert (model.stop_ids, model.base.stop_ids) == ({2}, {0})
    question = pd.DataFrame({"id": ["q"], "prompt": ["What is the capital of France?"], "language": "en"})
    chat = [{"role": "user", "content": question["prompt"][0]}]
    inputs = model.tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    theirs = model.network.generate(**inputs, max_new_tokens=12, do_sample=False)[
        0, inputs.input_ids.shape[1] :
    ].tolist()
    vanilla, ped = run(model, question, [ot.Vanilla(), ot.PED()], max_new_tokens=12).to_dict("records")
    assert [*vanilla["token_ids"], 2] == theirs
    assert "Paris" in ped["answer"] and ped["finish"] == "stop"  # though the base never predicts the end of turn
    assert "SmolLM" not in ot.preview(model, question, ot.PED())["text"][1]
    assert results(run(model.base, sentences[:1], ot.AntiLM(), max_new_tokens=4)) == expected(
        model.base, sentences[:1], [ot.AntiLM()], 4
    )


@pytest.mark.parametrize("queries", [1, 3])
def test_a_cpus_quick_path_in_bf16_changes_only_rounding(queries):
    torch.manual_seed(0)
    layer = torch.nn.Linear(16, 16, dtype=torch.bfloat16)
    x, keys, values = (torch.randn(2, 4, width, 16, dtype=torch.bfloat16) for width in (queries, 9, 9))
    mask = (torch.arange(9) >= torch.tensor([[0], [5]]))[:, None, None].expand(-1, 1, queries, -1)

    def attend():
        return torch.nn.functional.scaled_dot_product_attention(layer(x), keys, values, attn_mask=mask)

    with torch.no_grad():
        plain = attend()
        with QuickProducts([layer]).installed():
            torch.testing.assert_close(attend(), plain, atol=0.02, rtol=0.02)
    assert "forward" not in vars(layer)
