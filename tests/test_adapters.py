"""Adapters trained elsewhere, against peft on the class that they were trained on."""

import json
import shutil
import warnings
from functools import cache

import pytest
import torch
from peft import AdaLoraConfig, LoraConfig, PeftModel, PrefixTuningConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer, BitsAndBytesConfig
from transformers.quantizers.quantizer_fbgemm_fp8 import FbgemmFp8HfQuantizer

import architectures
import ontarget as ot
import tiny

pytestmark = pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`", "ignore:Model has `tie_word")
IDS = torch.tensor([[5, 60, 7, 80, 9]])
ATTENTION = ["q_proj", "v_proj"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return cache(lambda kind: architectures.build(tmp_path_factory.mktemp(kind), kind))


def tune(network, folder, **settings):
    """Save an adapter whose every trained tensor has moved, and return it as peft runs it."""
    torch.manual_seed(0)
    tuned = get_peft_model(network, LoraConfig(**{"r": 2, "target_modules": ATTENTION} | settings)).eval()
    for parameter in tuned.parameters():
        if parameter.requires_grad:
            parameter.data += 0.2 * torch.randn_like(parameter)
    tuned.save_pretrained(folder)
    return tuned


@torch.no_grad()
def assert_runs_as(model, tuned, ids=IDS):
    assert torch.allclose(model.network(input_ids=ids).logits, tuned(input_ids=ids).logits, atol=1e-4)
    ours, base = (m.network(input_ids=IDS).logits[..., :590] for m in (model, model.base))
    assert not torch.allclose(ours, base, atol=1e-2)


def rewrite(folder, change):
    path = folder / "adapter_model.safetensors"
    save_file({key: tensor.clone() for key, tensor in change(load_file(path)).items()}, path)


def renamed(old, new):
    return lambda tensors: {key.replace(old, new): tensor for key, tensor in tensors.items()}


SETTINGS = {
    "names": {},
    "towers": {"target_modules": r".*\.(q_proj|down_proj|linear_fc1|fc1)"},
    "regex": {"target_modules": r".*language_model.*1\.self_attn\.[qk]_proj"},
    "patterns": {"alpha_pattern": {r"language_model.*q_proj": 40}, "rank_pattern": {r"language_model.*v_proj": 3}},
    "one layer": {"target_modules": ["down_proj"], "layers_to_transform": [0], "layers_pattern": "layers"},
    "whole modules": {"modules_to_save": ["lm_head", "embed_tokens"]},
}
QUICK = [("qwen3_5", "patterns"), ("llama4", "regex")]
CASES = [(kind, name) for kind in architectures.MULTIMODAL for name in SETTINGS if kind != "gemma4" or name == "regex"]


@pytest.mark.parametrize(
    ("kind", "name"), [case if case in QUICK else pytest.param(*case, marks=pytest.mark.slow) for case in CASES]
)
def test_a_lora_from_a_multimodal_class(checkpoint, tmp_path, kind, name):
    tuned = tune(AutoModelForImageTextToText.from_pretrained(checkpoint(kind)), tmp_path, **SETTINGS[name])
    model = ot.load(tmp_path)
    assert_runs_as(model, tuned)
    bare = AutoModelForImageTextToText.from_pretrained(checkpoint(kind))
    assert torch.allclose(model.base.network(input_ids=IDS).logits, bare(input_ids=IDS).logits, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*was trained on")
def test_a_lora_from_the_text_class_on_a_multimodal_checkpoint(checkpoint, tmp_path):
    whole = AutoModelForImageTextToText.from_pretrained(checkpoint("gemma3"))
    text = AutoModelForCausalLM.from_config(whole.config.text_config)
    text.model, text.lm_head = whole.model.language_model, whole.lm_head
    tuned = tune(text, tmp_path)
    assert_runs_as(ot.load(tmp_path, base=checkpoint("gemma3")), tuned)


def test_a_lora_from_the_class_without_a_head(folders, tmp_path):
    whole = AutoModelForCausalLM.from_pretrained(folders()[0])
    tuned = tune(AutoModel.from_pretrained(folders()[0]), tmp_path, task_type="FEATURE_EXTRACTION")
    whole.model = tuned.get_base_model()
    assert_runs_as(ot.load(tmp_path), whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("gemma3", "model.model.language_model.", "model.language_model.model."),  # before transformers 4.52
        ("mistral3", "model.model.language_model.", "model.language_model.model."),
        ("mistral", "base_model.model.", "base_model.model._orig_mod."),  # saved while compiled
        ("mistral", "base_model.model.", "base_model.model.base_model.model."),  # wrapped twice
    ],
)
def test_a_lora_whose_keys_are_wrapped_otherwise(checkpoint, tmp_path, kind, old, new):
    tuned = tune(architectures.auto_class(kind).from_pretrained(checkpoint(kind)), tmp_path)
    rewrite(tmp_path, renamed(old, new))
    assert_runs_as(ot.load(tmp_path), tuned)
    assert ot.load(tmp_path).weights.fingerprint.endswith("+mapped")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("mixtral", {"target_modules": "all-linear"}),
        ("deepseek_v3", {"target_modules": "all-linear"}),
        ("mistral", {"use_dora": True}),
        ("mistral", {"init_lora_weights": "pissa"}),
        ("mistral", {"init_lora_weights": "olora"}),
        ("mistral", {"init_lora_weights": "OLoRA"}),
        ("mistral", {"target_modules": ["embed_tokens", "lm_head"]}),
        ("mistral", {"trainable_token_indices": [5, 7]}),
        ("starcoder2", {"bias": "all"}),
    ],
)
def test_other_kinds_of_lora_pass_the_check_and_leave_their_base_alone(checkpoint, tmp_path, kind, settings):
    tuned = tune(AutoModelForCausalLM.from_pretrained(checkpoint(kind)), tmp_path, **settings)
    model = ot.load(tmp_path)
    assert_runs_as(model, tuned)
    bare = AutoModelForCausalLM.from_pretrained(checkpoint(kind))
    assert torch.equal(model.base.network(IDS).logits, bare(IDS).logits)


@pytest.fixture(scope="module")
def sound(folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    tune(AutoModelForCausalLM.from_pretrained(folders()[0]), folder)
    return folder


DAMAGE = {
    "all renamed": (renamed("layers", "blocks"), "8 of its tensors have no place"),
    "some renamed": (renamed("1.self_attn", "1.attention"), "4 of its tensors have no place"),
    "not peft's": (renamed("base_model.model.", ""), "begin with 'base_model.'"),
    "one too many": (lambda tensors: tensors | {"base_model.model.score.weight": torch.ones(2, 32)}, "score.weight"),
    "a layer short": (lambda tensors: {k: t for k, t in tensors.items() if ".1." not in k}, "it lacks 4"),
    "empty": (lambda _: {}, "it lacks 8"),
    "other shapes": (lambda tensors: {k: t[:, :-1] for k, t in tensors.items()}, "size mismatch"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_adapter_that_does_not_match_is_refused_at_once(sound, tmp_path, damage):
    change, message = DAMAGE[damage]
    rewrite(folder := shutil.copytree(sound, tmp_path / "lora"), change)
    with pytest.raises(ot.InputError, match=f"does not fit .*{message}.* base="):
        ot.load(folder)


@pytest.mark.filterwarnings("ignore:.*was trained on")
def test_what_is_no_adapter_for_this_base_is_refused_at_once(sound, folders, tmp_path):
    with pytest.raises(ot.InputError, match="does not fit .*not found"):
        ot.load(sound, base=folders("gpt2")[0])
    with pytest.raises(ot.InputError, match="is an adapter too"):
        ot.load(sound, base=sound)
    (shutil.copytree(sound, tmp_path / "cut") / "adapter_model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ot.InputError, match="is damaged"):
        ot.load(tmp_path / "cut")
    prefix = PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    get_peft_model(AutoModelForCausalLM.from_pretrained(folders()[0]), prefix).save_pretrained(tmp_path / "prefix")
    with pytest.raises(ot.InputError, match="unsupported kind PREFIX_TUNING"):
        ot.load(tmp_path / "prefix")


def test_a_value_head_beside_a_lora_does_no_harm(folders, tmp_path):
    tuned = tune(AutoModelForCausalLM.from_pretrained(folders()[0]), tmp_path)
    rewrite(tmp_path, lambda tensors: tensors | {"v_head.summary.weight": torch.ones(1, 32)})
    assert_runs_as(ot.load(tmp_path), tuned)


def test_a_pruned_adalora_runs(folders, tmp_path):
    settings = AdaLoraConfig(init_r=4, target_r=2, total_step=4, tinit=1, tfinal=1, target_modules=ATTENTION)
    tuned = get_peft_model(AutoModelForCausalLM.from_pretrained(folders()[0]), settings)
    optimiser = torch.optim.Adam([p for p in tuned.parameters() if p.requires_grad], 0.1)
    for step in range(5):
        tuned(input_ids=IDS, labels=IDS).loss.backward()
        optimiser.step()
        tuned.base_model.update_and_allocate(step)
        optimiser.zero_grad()
    tuned.eval().save_pretrained(tmp_path)
    plain = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(folders()[0]), tmp_path)
    assert_runs_as(ot.load(tmp_path), plain)


def test_an_adapter_of_the_vision_tower_alone_is_refused(checkpoint, tmp_path):
    network = AutoModelForImageTextToText.from_pretrained(checkpoint("gemma3"))
    tune(network, tmp_path, target_modules=r".*vision_tower.*q_proj")
    with pytest.raises(ot.InputError, match="only a vision or audio tower"):
        ot.load(tmp_path)


def with_added_tokens(base, folder, **settings):
    network, words = AutoModelForCausalLM.from_pretrained(base), AutoTokenizer.from_pretrained(base)
    words.add_tokens(["<tool>", "<result>"], special_tokens=True)
    words.save_pretrained(folder)
    network.resize_token_embeddings(len(words), pad_to_multiple_of=8, mean_resizing=False)
    return tune(network, folder, **settings)


@pytest.mark.parametrize(
    ("tied", "settings"),
    [
        (False, {}),
        pytest.param(True, {}, marks=pytest.mark.slow),
        *(
            pytest.param(tied, settings, marks=pytest.mark.slow)
            for tied in (False, True)
            for settings in (
                {"modules_to_save": ["embed_tokens", "lm_head"]},
                {"target_modules": ["embed_tokens", "lm_head", "q_proj"]},
                {"trainable_token_indices": [600, 601]},
            )
        ),
    ],
)
def test_a_lora_with_added_tokens_beside_its_narrower_base(tmp_path, instructions, tied, settings):
    base = tiny.build(tmp_path / "base", tie_word_embeddings=tied)
    tuned = with_added_tokens(base, tmp_path / "lora", **settings)
    model = ot.load(tmp_path / "lora")
    assert (model.weights.config.vocab_size, model.base.weights.config.vocab_size) == (608, 600)
    assert_runs_as(model, tuned, torch.tensor([[5, 600, 7, 601]]))
    assert torch.equal(model.base.network(IDS).logits, AutoModelForCausalLM.from_pretrained(base)(IDS).logits)
    assert len(ot.generate(model, instructions[:2], [ot.Vanilla(), ot.PED()], max_new_tokens=3)) == 4


@pytest.mark.parametrize(("lost", "message"), [(("lm_head",), "no lm_head.weight"), (("lm_head", "embed"), "'<tool>'")])
def test_added_tokens_without_their_embeddings_are_refused_at_once(folders, tmp_path, lost, message):
    with_added_tokens(folders()[0], tmp_path)
    rewrite(tmp_path, lambda tensors: {k: t for k, t in tensors.items() if not any(word in k for word in lost)})
    with pytest.raises(ot.InputError, match=f"{message}.*save_embedding_layers"):
        ot.load(tmp_path)


def quantised(source, folder, method):
    """A checkpoint that only says so."""
    path = shutil.copytree(source, folder / "base") / "config.json"
    settings = {"quantization_config": {"quant_method": method, "load_in_4bit": method == "bitsandbytes"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return path.parent


def test_a_quantised_model_that_runs_but_cannot_train_is_refused_at_once(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(FbgemmFp8HfQuantizer, "validate_environment", lambda *_, **__: None)  # as on an H100
    monkeypatch.setattr("ontarget.models.weights.Weights._load", lambda _: pytest.fail("weights were read"))
    model = ot.load(quantised(folders()[0], tmp_path, "fbgemm_fp8"))
    with pytest.raises(ot.InputError, match="cannot be trained. Train the unquantised model"):
        ot.train(model, ot.dataset("training", limit=2), tmp_path / "lora")


@pytest.mark.filterwarnings("ignore:.*was trained on")
@pytest.mark.parametrize("method", ["bitsandbytes", "no_such_method"])
def test_a_quantised_base_that_cannot_run_here_is_refused_at_once(sound, folders, tmp_path, monkeypatch, method):
    monkeypatch.setattr("transformers.quantizers.quantizer_bnb_4bit.is_bitsandbytes_available", lambda: False)
    with pytest.raises(ot.InputError, match=f"quantised with {method}.*unquantised model"):
        ot.load(sound, base=quantised(folders()[0], tmp_path, method))


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*autograd kernel was not registered")
@pytest.mark.parametrize("bits", ["load_in_4bit", "load_in_8bit"])
def test_qlora_runs_and_trains(tmp_path, instructions, bits):
    pytest.importorskip("bitsandbytes")
    whole, base = tiny.build(tmp_path / "whole", hidden_size=64, intermediate_size=128), tmp_path / "base"
    settings = BitsAndBytesConfig(**{bits: True}, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)
    AutoModelForCausalLM.from_pretrained(whole, quantization_config=settings, device_map="cpu").save_pretrained(base)
    tiny.tokenizer().save_pretrained(base)
    tuned = tune(AutoModelForCausalLM.from_pretrained(base, device_map="cpu"), tmp_path / "lora")
    model = ot.load(tmp_path / "lora", device="cpu")
    assert_runs_as(model, tuned)
    with torch.no_grad():
        bare = AutoModelForCausalLM.from_pretrained(base, device_map="cpu")
        assert torch.equal(model.base.network(IDS).logits, bare(IDS).logits)
    assert {p.data_ptr() for p in model.base.network.parameters()} <= {p.data_ptr() for p in model.network.parameters()}
    assert len(ot.generate(model, instructions[:2], ot.PED(), max_new_tokens=3)) == 2
    recipe = ot.Recipe(max_steps=1, batch_size=2, learning_rate=1e-2, rank=2, warmup=0.0)
    probes = ot.Probes(parallel=ot.dataset("probes", limit=2))
    ot.train(model.base, ot.dataset("training", limit=2), tmp_path / "ours", recipe=recipe, probes=probes)
    ours = ot.load(tmp_path / "ours", device="cpu")
    assert not torch.allclose(ours.base.network(IDS).logits, ours.network(IDS).logits)
    late = ot.load(tmp_path / "lora", device="cpu")
    late.base.network(IDS)  # quantised layers repack themselves when they first run
    assert_runs_as(late, tuned)


def trained_on(base, sound, folder, **loading):
    """A copy of an adapter, with the card that `ot.train` would have written for this base."""
    weights = ot.load(base, **loading).weights
    shutil.copytree(sound, folder)
    tiny.change_json(folder / "adapter_config.json", base_model_name_or_path=weights.name)
    card = {"format": 1, "complete": True, "base": weights.name, "weights": weights.fingerprint}
    (folder / "ontarget.json").write_text(json.dumps(card))
    return folder


def test_an_adapter_goes_only_onto_the_folder_that_it_was_trained_on(sound, folders, tmp_path):
    base = shutil.copytree(folders()[0], tmp_path / "base")
    adapter = trained_on(base, sound, tmp_path / "lora")
    with warnings.catch_warnings(action="error"):
        assert ot.load(adapter, base=folders()[0]).weights.fingerprint == ot.load(adapter).weights.fingerprint
    other = tiny.build(tmp_path / "other", seed=7)
    shutil.copy(other / "model.safetensors", base)
    for given in (None, "auto", base, other):
        with pytest.raises(ot.InputError, match="trained on other weights.*copy of the folder.*from_pretrained"):
            ot.load(adapter, base=given)


@pytest.mark.filterwarnings("ignore:.*was trained on")
def test_a_base_may_be_swapped_for_its_quantised_form_and_back(sound, folders, tmp_path, monkeypatch):
    monkeypatch.setattr(FbgemmFp8HfQuantizer, "validate_environment", lambda *_, **__: None)
    whole, rounded = folders()[0], quantised(folders()[0], tmp_path, "fbgemm_fp8")
    assert ot.load(trained_on(whole, sound, tmp_path / "a"), base=rounded).weights.is_quantised
    assert not ot.load(trained_on(rounded, sound, tmp_path / "b"), base=whole).weights.is_quantised
    settings = {"quant_method": "fbgemm_fp8"}
    assert ot.load(tmp_path / "a", quantization_config=settings).weights.is_quantised
    assert not ot.load(trained_on(whole, sound, tmp_path / "c", quantization_config=settings)).weights.is_quantised


def test_a_hub_base_is_read_at_the_commit_of_the_training(sound, folders, tmp_path, monkeypatch):
    repository = tiny.hub(tmp_path, monkeypatch, main=tiny.build(tmp_path / "new", seed=7), old=folders()[0])
    adapter = trained_on("some/tiny", sound, tmp_path / "lora", revision="old")
    assert_runs_as(ot.load(adapter), ot.load(sound).network)
    assert ot.load(adapter, base="some/tiny").base.weights.revision == "b" * 40
    with pytest.raises(ot.InputError, match="trained on other weights.*Leave revision out"):
        ot.load(adapter, revision="main")
    with pytest.warns(UserWarning, match="trained on some/tiny"):  # a folder cannot be compared with a commit
        ot.load(adapter, base=folders()[0])

    (adapter / "ontarget.json").unlink()  # as if it was trained elsewhere
    tiny.change_json(adapter / "adapter_config.json", revision="old")
    assert ot.load(adapter).base.weights.revision == "b" * 40
    assert ot.load(adapter, revision="main").base.weights.revision == "a" * 40
    shutil.rmtree(repository / "snapshots" / ("b" * 40))
    with pytest.raises(ot.InputError, match="at revision old.*same weights as base="):
        ot.load(adapter)
