"""Loading, the traps of real checkpoints, memory, and bad input."""

import json
import re
import shutil
import warnings
from dataclasses import dataclass
from unittest.mock import Mock

import huggingface_hub.errors
import pandas as pd
import pytest
import torch
from peft import PeftModel
from transformers import AutoConfig, AutoModelForCausalLM

import ontarget as ot
import tiny
from conftest import ROOT
from ontarget.methods.script_boost import script_tokens
from test_decoding import expected, results, run


@pytest.fixture(scope="module")
def adapter(folders, tmp_path_factory):
    return tiny.lora(tmp_path_factory.mktemp("lora"), folders()[0])


def test_ped_on_a_lora_keeps_one_copy_of_the_weights(adapter, folders, instructions):
    model = ot.load(adapter)
    methods = [ot.Vanilla(), ot.PED()]
    assert results(run(model, instructions, methods)) == expected(model, instructions, methods, 8)
    storage = {p.data_ptr() for name, p in model.network.named_parameters() if "lora" not in name}
    assert storage == {p.data_ptr() for p in model.base.network.parameters()}
    ids, plain = torch.tensor([[5, 6, 7]]), AutoModelForCausalLM.from_pretrained(folders()[0])
    assert torch.equal(model.base.network(ids).logits, plain(ids).logits)
    assert torch.equal(model.network(ids).logits, PeftModel.from_pretrained(plain, adapter)(ids).logits)
    assert not torch.allclose(model.network(ids).logits, model.base.network(ids).logits)


def test_an_interrupt_leaves_the_model_as_it_was(adapter, instructions):
    model, calls = ot.load(adapter), []
    before = results(run(model, instructions, ot.Vanilla()))

    def interrupt(*_):
        calls.append(1)
        if len(calls) == 12:
            raise KeyboardInterrupt

    with model.network.get_output_embeddings().register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
        run(model, instructions, ot.PED() + ot.Steer(0, 5))
    assert not any(
        m._forward_hooks or "forward" in vars(m) for m in model.network.modules() if isinstance(m, torch.nn.Linear)
    )
    assert torch.is_grad_enabled() and results(run(model, instructions, ot.Vanilla())) == before


def test_the_cache_is_passed_by_its_current_name_and_only_needed_logits_are_made(model, instructions):
    made = []
    run(model, instructions, ot.Vanilla(), max_new_tokens=1)  # a model's first call also measures its cache
    head = model.network.get_output_embeddings()
    with (
        warnings.catch_warnings(action="error"),
        head.register_forward_hook(lambda _m, _i, out: made.append(out.shape)),
    ):
        run(model, instructions, ot.Vanilla(), max_new_tokens=1)
    assert sum(shape[0] * shape[1] for shape in made) == len(instructions)


def test_a_checkpoints_own_sampling_settings_are_ignored(folders, model, tmp_path, instructions):
    folder = shutil.copytree(folders()[0], tmp_path / "m")
    settings = {"do_sample": True, "temperature": 5.0, "repetition_penalty": 3.0, "eos_token_id": 1}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    assert results(run(ot.load(folder), instructions, ot.Vanilla())) == results(run(model, instructions, ot.Vanilla()))


def test_one_bos_and_an_end_of_turn_that_is_not_the_eos(model, instructions):
    assert model.tokenizer.pad_token is None and model.stop_ids == {1, 3} and model.base.stop_ids == {1}
    for ids in ot.preview(model, instructions, [ot.PED(), ot.PMI()])["token_ids"]:
        assert ids[0] == 0 and ids.count(0) == 1


def test_a_narrower_base_head_gives_no_nan(tmp_path, folders, instructions):
    model = ot.load(tiny.build(tmp_path, spare=40, seed=2), base=folders()[0])
    answers = run(model, instructions, ot.PED(0.001, style="TLP_out") + ot.LCD())
    assert 0 < max(max(ids, default=0) for ids in answers["token_ids"]) < 600


def test_device_map_can_offload_layers(folders, adapter, model, instructions):
    places = {"model.embed_tokens": "cpu", "model.layers.0": "cpu", "model.layers.1": "disk", "model.norm": "cpu"}
    spread = ot.load(folders()[0], device_map=places | {"model.rotary_emb": "cpu", "lm_head": "cpu"})
    assert results(run(spread, instructions, ot.PMI())) == results(run(model, instructions, ot.PMI()))
    assert results(run(ot.load(adapter, device_map="auto"), instructions, ot.PED())) == results(
        run(ot.load(adapter), instructions, ot.PED())
    )


def test_script_tokens_keep_fragments_digits_and_stops(model):
    allowed = set(script_tokens(model, "zh"))
    assert {*model.codec.bare("鬱鬱蔥蔥，42。"), *model.stop_ids} <= allowed
    assert not {*model.codec.bare("abc"), model.codec.bare("ж")[0]} & allowed


def test_the_method_in_the_docs_gets_everything(model, sentences, tmp_path):
    page = (ROOT / "docs" / "methods.md").read_text()
    source = re.search(r"## Your own method.*?```python\n(.*?)```", page, re.S)[1]
    assert len([line for line in source.splitlines() if line.strip()]) <= 10
    exec(source, space := {"__name__": __name__})
    methods = ot.sweep(space["AntiEnglish"], weight=[0, 0.8])
    answers = run(model, sentences, [ot.Vanilla(), *methods], num_beams=2, run_dir=tmp_path)
    assert results(answers[0::3]) == results(answers[1::3]) != results(answers[2::3])
    assert run(model, sentences, methods, num_beams=2, run_dir=tmp_path).attrs["tokens"]["computed"] == 0
    assert ot.explain(model, sentences.iloc[0], methods[1], max_new_tokens=8)["overruled"].any()
    assert methods[1].title in repr(ot.table(ot.summarize(ot.score(answers))))


@pytest.mark.parametrize("method", [ot.PED(0.3), ot.Steer(0, 4), ot.AntiLM(0.9)])
def test_explain_follows_generate(model, instructions, method):
    steps, answer = (
        ot.explain(model, instructions.iloc[0], method, max_new_tokens=8),
        run(model, instructions[:1], method),
    )
    assert steps["token_id"].tolist()[: len(answer["token_ids"][0])] == answer["token_ids"][0]
    assert steps["overruled"].any() and steps["removed"].map(bool).any() == isinstance(method, ot.PED)
    assert "</b></span>" in ot.show(steps)._repr_html_()


def test_a_subclass_does_not_inherit_the_shortcut_of_another_term(model, sentences):
    @dataclass(frozen=True)
    class Steady(ot.AntiLM):
        def term(self, step):
            return -step["context"]

    assert results(run(model, sentences, Steady(0.0))) == results(run(model, sentences, ot.AntiLM(1.0)))


def test_a_nan_score_is_an_error(model, instructions):
    class Broken(ot.Method):
        def term(self, step):
            return step.logp * float("nan")

    with pytest.raises(ot.InputError, match="NaN"):
        run(model, instructions, Broken())


def one(**columns):
    return pd.DataFrame({"prompt": ["Bonjour ?"], "language": ["fr"]} | columns)


BAD = {
    "Unknown language 'Frnch'": lambda m: run(m, one(language=["Frnch"]), ot.Vanilla()),
    "Did you mean 'TLP_out'": lambda m: ot.Vanilla(style="tlp_out"),
    "Did you mean 'gamma'": lambda m: ot.sweep(ot.AntiLM, gama=[0.1]),
    "alpha must be a number from 0 to 1": lambda m: ot.PED(alpha=2),
    "gamma must be a number from 0 to 1": lambda m: ot.AntiLM(gamma=float("nan")),
    "PED needs a base": lambda m: run(m, one(), ot.PED()),
    "empty prompt": lambda m: run(m, one(prompt=[" "]), ot.Vanilla()),
    "no rows": lambda m: run(m, one()[:0], ot.Vanilla()),
    "Duplicate id 'a'": lambda m: run(m, pd.concat([one(id=["a"])] * 2), ot.Vanilla()),
    "Row 'long' is too long": lambda m: run(m, one(id=["long"], prompt=["x y " * 2000]), ot.Vanilla()),
    "context='u' needs a translation": lambda m: run(m, one(), ot.AntiLM(context="u")),
    "Sampling with beams": lambda m: run(m, one(), ot.Vanilla(), temperature=1, num_beams=2),
    "needs 'source_text'": lambda m: run(m, one(), ot.Vanilla(style="basic")),
    "LCD needs a style that names": lambda m: run(m, one(), ot.LCD(style="plain")),
    "No 'answer_in_out' phrase for Welsh": lambda m: run(m, one(language=["cy"]), ot.LCD()),
    "template field": lambda m: run(m, one(), ot.Vanilla(style="{promt}")),
    "is not a method": lambda m: run(m, one(), [ot.sweep(ot.PMI, alpha=[0.1])]),
    "Two methods are labelled": lambda m: run(m, one(), [ot.PMI(), ot.PMI()]),
    "different styles": lambda m: ot.PED() + ot.AntiLM(style="TLP"),
    "layer must be a whole number from 0 to 1": lambda m: run(m, one(), ot.Steer(9)),
    "batch_size": lambda m: run(m, one(), ot.Vanilla(), batch_size=0),
    "was not found": lambda m: ot.load("./no/such/folder"),
    "Unknown dtype": lambda m: ot.load(m.name, dtype="fp8"),
    "device 'gpu'": lambda m: ot.load(m.name, device="gpu"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_before_weights_are_read(folders, message):
    model = ot.load(folders()[0])
    with pytest.raises(ot.InputError, match=re.escape(message)):
        BAD[message](model)
    assert "network" not in vars(model.weights)


def test_a_base_with_another_vocabulary_is_refused(folders, tmp_path):
    with pytest.raises(ot.InputError, match="another vocabulary"):
        ot.load(folders()[0], base=tiny.build(tmp_path, size=500))


@pytest.mark.parametrize("kind", ["mamba", "t5", "bert"])
def test_unsupported_architectures_are_refused(tmp_path, kind):
    AutoConfig.for_model(kind).save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ot.InputError, match=f"unsupported architecture '{kind}'"):
        ot.load(tmp_path)


@pytest.mark.parametrize(
    ("error", "message"), [("GatedRepoError", "is gated"), ("RepositoryNotFoundError", "Cannot load")]
)
def test_hub_refusals_are_explained(monkeypatch, error, message):
    def refuse(*_, **__):
        response = Mock(headers={})
        raise getattr(huggingface_hub.errors, error)("403", response=response)

    monkeypatch.setattr("ontarget.models.weights.hf_hub_download", refuse)
    with pytest.raises(ot.InputError, match=message):
        ot.load("some/model")
