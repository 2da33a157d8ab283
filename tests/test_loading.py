"""Devices, dtypes, the card's memory, and checkpoints that only a multimodal class reads."""

import shutil
import subprocess
import sys
import warnings

import pandas as pd
import pytest
import torch
from transformers import AutoConfig, AutoModelForImageTextToText, Mxfp4Config
from transformers.quantizers.quantizer_mxfp4 import Mxfp4HfQuantizer
from transformers.utils import is_timm_available

import architectures
import ontarget as ot
import tiny
from ontarget.models import hooks, processes


def program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return folder / name


@pytest.fixture
def card(monkeypatch):
    """A recent card, for as long as no weights are read."""
    monkeypatch.setattr("ontarget.models.loading.choose_device", lambda _: "cuda:0")
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda **_: True)


def test_on_a_gpu_bloom_takes_fp16_with_its_base_and_its_adapters(folders, tmp_path, request):
    (bloom, base), llama = folders("bloom"), folders()[0]
    adapter = tiny.lora(tmp_path, base)
    assert ot.load(bloom, device="cpu").weights.dtype == torch.float32
    request.getfixturevalue("card")
    for model in (ot.load(bloom, base=base), ot.load(adapter)):
        assert (model.weights.dtype, model.base.weights.dtype) == (torch.float16, torch.float16)
    assert ot.load(bloom, dtype="bfloat16").weights.dtype == ot.load(llama).weights.dtype == torch.bfloat16


@pytest.mark.parametrize("kind", ["gemma2", "gemma3_text", "gemma3", "gemma3n_text", "glm4"])
def test_a_model_that_overflows_never_gets_fp16(folders, tmp_path, card, monkeypatch, kind):
    folder = folders(kind)[0] if kind in tiny.SHAPES else architectures.build(tmp_path, kind)
    assert ot.load(folder).weights.dtype == torch.bfloat16
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda **_: False)  # as on a T4
    assert (ot.load(folder).weights.dtype, ot.load(folders()[0]).weights.dtype) == (torch.float32, torch.float16)
    for dtype in ("float16", torch.float16):
        with pytest.raises(ot.InputError, match="overflows in float16.*float32"):
            ot.load(folder, dtype=dtype)
    halved = architectures.auto_class(kind).from_pretrained(folder, dtype=torch.float16)
    with pytest.raises(ot.InputError, match="overflows in float16"):
        ot.load(halved, tokenizer=tiny.tokenizer())


def test_no_index_travels_with_the_inputs_of_a_spread_model(folders):
    """Accelerate moves every tensor argument to the first device, and an index there fails on the last's states."""
    network = ot.load(folders()[0], device="cpu").network
    sequences = [[5, 6, 7, 8], [9, 10]]
    hidden = [network(torch.tensor([ids]), output_hidden_states=True).hidden_states[1][0, 1:] for ids in sequences]
    tensor_arguments = set()

    def note(_module, _arguments, inputs):
        tensor_arguments.update(name for name, value in inputs.items() if torch.is_tensor(value))

    network.register_forward_pre_hook(note, with_kwargs=True)
    assert torch.allclose(hooks.layer_means(network, sequences)[0], torch.cat(hidden).mean(0), atol=1e-4)
    assert tensor_arguments == {"input_ids", "attention_mask"}


def test_logits_come_back_to_the_device_of_the_inputs(model):
    """The inputs are on `meta`, and every layer is on the CPU."""
    ids = torch.tensor([[5, 6, 7]])

    def to_the_cpu(_module, arguments, inputs):
        return arguments, inputs | {"input_ids": ids}

    with model.network.register_forward_pre_hook(to_the_cpu, with_kwargs=True):
        logits = hooks.logits_at(model.network, ids > 5, input_ids=ids.to("meta"))
    assert logits.is_meta and logits.shape == (2, 600)


@pytest.mark.parametrize("settings", [Mxfp4Config(dequantize=True), {"quant_method": "mxfp4", "dequantize": True}])
def test_a_request_to_dequantise_gpt_oss_is_kept(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(Mxfp4HfQuantizer, "validate_environment", lambda *_, **__: None)  # as on an H100
    folder = architectures.build(tmp_path, "gpt_oss")
    tiny.change_json(folder / "config.json", quantization_config={"quant_method": "mxfp4"})
    packed, plain = ot.load(folder).weights, ot.load(folder, quantization_config=settings).weights
    assert (packed.is_quantised, packed.trainable) == (True, False)
    assert (plain.is_quantised, plain.trainable) == (False, True)


def test_a_folder_has_one_name_however_it_is_written(folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("m", "m-Instruct"):
        shutil.copytree(folders()[0], name)
    assert {ot.load(name).name for name in ("m", "./m", "m/", "./m/.", f"../{tmp_path.name}/m")} == {"m"}
    assert ot.load(tmp_path / "m").name == ot.load(f"{tmp_path}/m/").name == f"{tmp_path}/m"
    assert ot.load("./m-Instruct/", base="auto").base.name == "m"


@pytest.mark.parametrize(
    ("kind", "changes", "longest"), [("phi3-longrope", {}, 24), ("llama4_text", {"floor_scale": 16}, 15)]
)
def test_a_row_is_refused_just_where_padding_would_change_another(tmp_path, kind, changes, longest):
    model = ot.load(architectures.build(tmp_path, kind, **changes), device="cpu")
    short = [5, 6, 7, 8]

    @torch.no_grad()
    def logits_beside(length):
        inputs = hooks.padded_inputs([short, [9] * length], left=True)
        positions = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
        return model.network(**inputs, position_ids=positions).logits[0, -1]

    assert torch.allclose(logits_beside(longest), logits_beside(len(short)), atol=1e-4)
    assert not torch.allclose(logits_beside(longest + 1), logits_beside(len(short)), atol=1e-4)
    model.check_length("row", longest - 2, 2)
    with pytest.raises(ot.InputError, match=f"past {longest} .* which rows run together.*lower max_new_tokens"):
        model.check_length("row", longest - 2, 3)


@pytest.mark.slow
def test_bloom_trains_in_fp16(folders, tmp_path):
    recipe = ot.Recipe(max_steps=2, batch_size=2, learning_rate=1e-2, rank=2, warmup=0.0)
    ot.train(ot.load(folders("bloom")[1], dtype="float16"), ot.dataset("training", limit=2), tmp_path, recipe=recipe)
    tuned, ids = ot.load(tmp_path, dtype="float16"), torch.tensor([[5, 6, 7]])
    logits = tuned.network(ids).logits
    assert logits.isfinite().all() and not torch.allclose(logits, tuned.base.network(ids).logits, atol=1e-2)


def test_a_model_says_where_it_is_once_its_weights_load(folders, capsys):
    model = ot.load(folders()[0], device="cpu", dtype="bfloat16")
    assert " on cpu" not in capsys.readouterr().err
    assert model.network is model.network
    assert capsys.readouterr().err.splitlines().count(f"{folders()[0]}: bfloat16 on cpu") == 1


A100 = "echo 'NVIDIA A100-SXM4-40GB, 535.104.05'"
MACHINES = {
    "an old driver": (A100, "13.0", None, r"A100-SXM4-40GB \(driver 535.104.05\).*for CUDA 13.0. Install a torch"),
    "a CPU build": (A100, None, None, "built without CUDA. Install a torch"),
    "a driver just updated": ("echo 'Driver/library version mismatch'; exit 18", "13.0", None, "Restart"),
    "a card hidden on purpose": (A100, "13.0", "", None),
    "a driver with no card": ("echo 'No devices were found'; exit 6", "13.0", None, None),
    "no driver": (None, "13.0", None, None),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_a_card_that_torch_cannot_use_is_reported_once(folders, tmp_path, monkeypatch, machine):
    script, cuda, visible, message = MACHINES[machine]
    tuned, base = folders()
    if script:
        program(tmp_path, "nvidia-smi", script)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.version.cuda", cuda)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with warnings.catch_warnings(action="error"):
        ot.load(tuned, device="cpu" if message else "auto")
    if message:
        with pytest.warns(UserWarning, match=message) as caught:
            ot.load(tuned, base=base)
        assert len(caught) == 1
        with pytest.raises(ot.InputError, match=message):
            ot.load(tuned, device="cuda:99")


TRANSLATION = {"source_text": ["a"], "answer": ["b"], "reference": ["c"], "language": ["fr"]}


def test_the_cards_cache_is_freed_before_another_process_starts(model, tmp_path, monkeypatch):
    events, comet = [], program(tmp_path, "comet-score", "")

    def start(*_, **__):
        events.append("start")
        raise InterruptedError

    monkeypatch.setattr("gc.collect", lambda: events.append("collect"))
    monkeypatch.setattr("torch.cuda.empty_cache", lambda: events.append("free"))
    monkeypatch.setattr("subprocess.Popen", start)
    with pytest.raises(InterruptedError):
        processes.launch(2, print, model)
    with pytest.raises(InterruptedError):
        ot.comet(pd.DataFrame(TRANSLATION), program=comet)
    assert events == ["collect", "free", "start"] * 2


@pytest.mark.slow
def test_comet_does_not_import_torch(tmp_path):
    comet = program(
        tmp_path,
        "comet-score",
        """while [ "$1" != --to_json ]; do shift; done
echo '{"t": [{"COMET": 1}]}' > "$2" """,
    )
    code = f"import sys, pandas, ontarget; ontarget.comet(pandas.DataFrame({TRANSLATION}), program={str(comet)!r})"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


def test_a_mistral3_checkpoint_answers_as_its_own_class_does(tmp_path, instructions):
    model, prompts = ot.load(architectures.build(tmp_path, "mistral3")), instructions[:1]
    ids = torch.tensor([ot.preview(model, prompts, ot.Vanilla())["token_ids"][0]])
    theirs = AutoModelForImageTextToText.from_pretrained(tmp_path).generate(ids, max_new_tokens=3, do_sample=False)
    ours = ot.generate(model, prompts, ot.Vanilla(), max_new_tokens=3)["answer"][0]
    assert ours and ours == model.tokenizer.decode(theirs[0, ids.shape[1] :], skip_special_tokens=True).strip()


@pytest.mark.skipif(is_timm_available(), reason="needs a machine without timm")
def test_a_checkpoint_whose_tower_needs_a_missing_package_is_refused_at_once(tmp_path):
    text = tiny.text_settings(architectures.WIDTH) | architectures.TEXT["gemma3n_text"]
    AutoConfig.for_model("gemma3n", text_config=text).save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ot.InputError, match="pip install timm"):
        ot.load(tmp_path)
