"""`ot.load` on a network in memory and with transformers' options, and prompts that are no frame."""

import json
import shutil

import pandas as pd
import pytest
import torch
from peft import PeftModel
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

import ontarget as ot
import tiny
from test_applied import hooks, theirs
from test_decoding import EITHER, SUM, results, run

FRENCH, GERMAN = "Pourquoi le ciel est-il bleu le jour ?", "Warum ist der Himmel am Tag blau?"


def opened(folder, **options):
    return AutoModelForCausalLM.from_pretrained(folder, **options), AutoTokenizer.from_pretrained(folder)


def state(network, tokenizer):
    return {
        "weights": {name: (p.tolist(), p.requires_grad, p.grad) for name, p in network.named_parameters()},
        "modules": [(type(m), m.training, "forward" in vars(m)) for m in network.modules()],
        "hooks": hooks(network),
        "settings": [network.config.to_dict(), network.generation_config.to_dict()],
        "tokenizer": [tokenizer.backend_tokenizer.to_str(), tokenizer.pad_token, tokenizer.padding_side],
    }


def test_a_network_in_training_answers_as_its_folder_and_is_left_as_it_was(model, folders, instructions):
    network, tokenizer = opened(folders()[0], attention_dropout=0.5)
    before = state(network.train(), tokenizer)
    mine = ot.load(network, tokenizer=tokenizer, base=opened(folders()[1])[0])
    methods = [*EITHER, ot.Guard()]
    assert results(run(mine, instructions, methods)) == results(run(model, instructions, methods))
    assert theirs(mine, instructions, SUM) == theirs(model, instructions, SUM)
    assert list(ot.reply(mine, FRENCH, stream=True, max_new_tokens=6))
    assert state(network, tokenizer) == before and mine.network is network


def test_a_peft_model_is_its_own_base(folders, instructions, tmp_path):
    network, tokenizer = opened(folders()[0])
    adapter = tiny.lora(tmp_path / "lora", folders()[0])
    network = PeftModel.from_pretrained(network, adapter, is_trainable=True)
    before, mine, methods = (
        state(network, tokenizer),
        ot.load(network, tokenizer=tokenizer),
        [ot.Vanilla(), ot.PED(0.001)],
    )
    wanted = run(ot.load(adapter, device="cpu"), instructions, methods)
    assert results(run(mine, instructions, methods)) == results(wanted) and wanted["answer"].nunique() > len(wanted) / 2
    assert theirs(mine, instructions, methods[1]) == wanted["token_ids"][1::2].tolist()
    merged = ot.load(ot.export(mine, None, tmp_path / "merged"), device="cpu")
    assert results(run(merged, instructions, methods[0])) == results(wanted[::2])
    assert state(network, tokenizer) == before


def test_an_adapter_that_is_merged_after_loading_is_not_taken_out_again(folders, instructions, tmp_path):
    network, tokenizer = opened(folders()[0])
    network = PeftModel.from_pretrained(network, tiny.lora(tmp_path, folders()[0]))
    mine = ot.load(network, tokenizer=tokenizer)
    network.merge_adapter()
    before = state(network, tokenizer)
    with pytest.raises(ot.InputError, match="merged since"):
        run(mine, instructions, ot.PED())
    assert state(network, tokenizer) == before


def test_changed_weights_give_changed_answers(folders, instructions):
    network, tokenizer = opened(folders()[0])
    mine, method = ot.load(network, tokenizer=tokenizer), ot.Steer(0, 2.0)
    first = results(run(mine, instructions, method))
    with torch.no_grad():
        network.model.layers[0].mlp.down_proj.weight.mul_(-3)
    afresh = results(run(ot.load(network, tokenizer=tokenizer), instructions, method))
    assert results(run(mine, instructions, method)) == afresh != first


@pytest.mark.parametrize("name", [None, "step-1"])
def test_a_run_folder_goes_by_the_contents_whatever_their_name(folders, instructions, tmp_path, name):
    def computed(network, tokenizer):
        model = ot.load(network, tokenizer=tokenizer, weights_name=name)
        return run(model, instructions, ot.Vanilla(), run_dir=tmp_path / "run").attrs["tokens"]["computed"]

    network, tokenizer = opened(folders()[0])
    assert computed(network, tokenizer) and not computed(*opened(folders()[0]))
    network.lm_head.weight.data[7, 3] += 1
    assert computed(network, tokenizer) and not computed(network, tokenizer)
    assert set(ot.read_run(tmp_path / "run")["model"]) == {name or str(folders()[0])}


def test_what_a_network_in_memory_cannot_do_is_refused(folders, instructions, tmp_path):
    network, tokenizer = opened(folders()[0])
    mine = ot.load(network, tokenizer=tokenizer)
    for attempt, message in [
        (lambda: ot.load(network), "needs its tokenizer"),
        (lambda: ot.load(network, tokenizer=tokenizer, dtype="bfloat16"), "dtype= cannot apply"),
        (lambda: ot.load(AutoModel.from_pretrained(folders()[0]), tokenizer=tokenizer), "cannot generate text"),
        (lambda: ot.load(folders()[0], weights_name="x"), "name themselves"),
        (lambda: run(network, instructions, ot.Vanilla()), "ot.load\\(network, tokenizer"),
        (lambda: run(mine, instructions, ot.Vanilla(), num_processes=2), "in memory"),
        (lambda: ot.train(mine, ot.dataset("training"), tmp_path / "out"), "Save the network"),
    ]:
        with pytest.raises(ot.InputError, match=message):
            attempt()


def test_a_revision_is_the_one_that_is_read(folders, instructions, tmp_path, monkeypatch):
    tiny.hub(tmp_path, monkeypatch, main=folders()[0], old=folders()[1])
    for revision, folder in zip((None, "old"), folders()):
        named = run(ot.load("some/tiny", revision=revision), instructions, ot.Vanilla(), run_dir=tmp_path / "run")
        assert results(named) == results(run(ot.load(folder), instructions, ot.Vanilla()))
    with pytest.raises(ot.InputError, match="is a folder"):
        ot.load(folders()[0], revision="old")


def test_a_models_own_code_runs_only_when_trusted(model, folders, instructions, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = shutil.copytree(folders()[0], tmp_path / "own")
    (folder / "own.py").write_text(
        "from transformers import LlamaConfig, LlamaForCausalLM\n"
        "class OwnConfig(LlamaConfig):\n    model_type = 'own'\n"
        "class Own(LlamaForCausalLM):\n    config_class = OwnConfig\n"
    )
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.Own"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ot.InputError, match="trust_remote_code=True"):
        ot.load(folder)
    own = ot.load(folder, trust_remote_code=True, device="cpu")
    assert results(run(own, instructions, ot.AntiLM())) == results(run(model, instructions, ot.AntiLM()))
    assert type(own.network).__name__ == "Own"


def test_quantisation_is_passed_on_and_kept_apart_in_run_folders(instructions, tmp_path_factory, tmp_path):
    pytest.importorskip("bitsandbytes")
    folder = tiny.build(tmp_path_factory.mktemp("wide"), hidden_size=64, intermediate_size=128)  # a block is 64 wide
    model = ot.load(folder, device="cpu")
    small = ot.load(folder, quantization_config={"load_in_4bit": True}, device="cpu")
    whole, rounded = (run(one, instructions, ot.Vanilla(), run_dir=tmp_path) for one in (model, small))
    assert small.network.is_loaded_in_4bit and results(whole) != results(rounded)


def test_a_quantisation_that_cannot_run_is_refused_before_any_weights(folders, monkeypatch):
    monkeypatch.setattr("transformers.quantizers.quantizer_bnb_4bit.is_bitsandbytes_available", lambda: False)
    for settings in ({"load_in_4bit": True}, {"bits": 3}, "small"):
        with pytest.raises(ot.InputError, match="quantization_config cannot"):
            ot.load(folders()[0], quantization_config=settings)


@pytest.mark.parametrize(
    ("prompts", "wanted"),
    [
        (FRENCH, [(FRENCH, "fr")]),
        ([FRENCH, GERMAN], [(FRENCH, "fr"), (GERMAN, "de")]),
        (pd.Series([FRENCH, GERMAN]), [(FRENCH, "fr"), (GERMAN, "de")]),
        ({"prompt": FRENCH, "language": "de"}, [(FRENCH, "de")]),
        ([{"prompt": FRENCH, "language": "pt"}, {"prompt": GERMAN}], [(FRENCH, "pt"), (GERMAN, "de")]),
        ([{"role": "user", "content": GERMAN}], [(GERMAN, "de")]),
        ([{"messages": [{"role": "user", "content": GERMAN}]}], [(GERMAN, "de")]),
    ],
)
def test_prompts_need_no_frame(model, prompts, wanted):
    answers = run(model, prompts, ot.Vanilla(style="TLP"))
    assert list(zip(answers["prompt"], answers["language"])) == wanted
    assert results(answers) == results(run(model, answers[["id", "prompt", "language"]], ot.Vanilla(style="TLP")))


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ([3], "A prompt is a text"),
        ([], "is empty"),
        ([{"role": "user", "content": FRENCH}, {"role": "tool", "content": "3"}], "ends with the user"),
        ({"source_text": "Oui"}, "language="),
    ],
)
def test_unclear_prompts_are_refused(model, prompts, message):
    with pytest.raises(ot.InputError, match=message):
        run(model, prompts, ot.Guard())


def test_a_prompts_language_may_have_a_usual_name(model):
    row = {"question": "Warum ist der Himmel blau?", "lang": "fr"}
    for prompts in (row, pd.Series(row), pd.DataFrame([row])):
        answers = ot.generate(model, prompts, ot.Vanilla(), max_new_tokens=1, progress=False)
        assert answers[["prompt", "language"]].values.tolist() == [[row["question"], "fr"]]
