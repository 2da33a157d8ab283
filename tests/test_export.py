"""Exported files, applied by plain transformers code, against `ot.generate`."""

import json
import math

import gguf
import pytest
import torch
from transformers import AutoModelForCausalLM

import architectures
import ontarget as ot
import tiny
from test_decoding import results, run


def greedy(network, model, prompts, **options):
    ids, stops = ot.preview(model, prompts, ot.Vanilla())["token_ids"].item(), sorted(model.stop_ids)
    found = network.generate(torch.tensor([ids]), max_new_tokens=8, eos_token_id=stops, pad_token_id=1, **options)
    return [token for token in found[0, len(ids) :].tolist() if token not in stops]


def test_a_control_vector_steers_as_the_method_does(model, instructions, tmp_path):
    method, french = ot.Steer(1, 20.0), instructions[:1]
    file = gguf.GGUFReader(ot.export(model, method, tmp_path / "fr.gguf", language="fr"))
    (tensor,) = file.tensors
    assert (tensor.name, file.fields["general.architecture"].contents()) == ("direction.1", "controlvector")
    network = AutoModelForCausalLM.from_pretrained(model.name)
    plain = greedy(network, model, french)
    network.model.layers[1].register_forward_hook(lambda _, __, states: states + torch.tensor(tensor.data))
    assert greedy(network, model, french) == run(model, french, method)["token_ids"].item() != plain


@pytest.mark.parametrize("bonus", [3, math.inf])
@pytest.mark.parametrize("language", ["fr", "zh", "ar"])
def test_a_bias_list_boosts_as_the_method_does(model, language, bonus, tmp_path):
    method, prompts = ot.ScriptBoost(bonus), ot.dataset("instructions", languages=language, limit=1)
    listed = json.loads(ot.export(model, method, tmp_path / "bias.json", language=language).read_bytes())
    biases = {(token,): -math.inf if bias is False else bias for token, bias in listed}
    assert (
        greedy(model.network, model, prompts, sequence_bias=biases) == run(model, prompts, method)["token_ids"].item()
    )


def test_a_merged_adapter_answers_alike_and_its_base_is_unharmed(folders, instructions, tmp_path):
    model = ot.load(tiny.lora(tmp_path / "lora", folders()[0]), device="cpu")
    tuned, base = (results(run(one, instructions, ot.Vanilla())) for one in (model, model.base))
    folder = ot.export(model, ot.Vanilla(), tmp_path / "merged")
    network = AutoModelForCausalLM.from_pretrained(folder)
    assert not any("lora" in name for name in network.state_dict())
    assert results(run(ot.load(folder, device="cpu"), instructions, ot.Vanilla())) == tuned != base
    assert results(run(model.base, instructions, ot.Vanilla())) == base
    with pytest.raises(ot.InputError, match="not an empty folder"):
        ot.export(model, None, folder)


def test_a_merged_multimodal_model_has_its_processor_files(tmp_path, monkeypatch):
    base = architectures.build(tmp_path / "base", "gemma3")
    adapter = tiny.lora(tmp_path / "lora", base)
    tiny.hub(tmp_path, monkeypatch, main=base)
    with pytest.warns(UserWarning, match="was trained on"), pytest.raises(ot.InputError, match="cannot be downloaded"):
        ot.export(ot.load(adapter, base="some/tiny"), None, tmp_path / "merged")
    (base / "preprocessor_config.json").write_text("the base's")
    (base / "processor_config.json").write_text("the base's")
    (adapter / "processor_config.json").write_text("the adapter's")
    model = ot.load(adapter)
    merged = ot.export(model, None, tmp_path / "merged")
    assert (merged / "preprocessor_config.json").read_text() == "the base's"
    assert (merged / "processor_config.json").read_text() == "the adapter's"
    merged = ot.export(ot.load(model.network, tokenizer=model.tokenizer), None, tmp_path / "from memory")
    assert (merged / "preprocessor_config.json").read_text() == "the base's"


def test_a_merged_folder_appears_only_once_it_is_whole(folders, tmp_path, monkeypatch):
    model, target = ot.load(tiny.lora(tmp_path / "lora", folders()[0])), tmp_path / "out" / "merged"

    def stop_halfway(partial):
        assert (partial / "model.safetensors").exists() and not target.exists()  # what kill -9 would leave
        raise KeyboardInterrupt

    monkeypatch.setattr(model.tokenizer, "save_pretrained", stop_halfway)
    with pytest.raises(KeyboardInterrupt):
        ot.export(model, None, target)
    assert not any(target.parent.iterdir())


@pytest.mark.parametrize(
    ("method", "language", "message"),
    [
        (ot.PED(), "fr", "PED cannot be exported: its term is worked out anew"),
        (ot.AdaptiveScriptBoost(), "fr", "cannot be exported"),
        (ot.Guard(), "fr", "Guard cannot be exported.*ot.reply"),
        (ot.ScriptBoost() + ot.Steer(1), "fr", "it is a sum"),
        (ot.ScriptBoost(), None, "language="),
        (ot.Steer(0), "fr", "layer 0"),
        (ot.Steer(7), "fr", "layer"),
        (ot.Steer(1), "en", "nothing to export"),
        (ot.ScriptBoost(style="TLP"), "fr", "its style 'TLP' .* without the style"),
        (None, None, "no peft adapter"),
    ],
)
def test_the_rest_is_refused_with_the_reason(model, method, language, message, tmp_path):
    with pytest.raises(ot.InputError, match=message):
        ot.export(model, method, tmp_path / "file", language=language)
    assert not any(tmp_path.iterdir())
