"""The loss against slow arithmetic, and training against itself under other conditions."""

import contextlib
import json
import math
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import mpmath
import pandas as pd
import pytest
import torch
import yaml
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from torch.utils._pytree import tree_leaves, tree_map_only
from transformers import AutoModelForCausalLM, TrainingArguments

import architectures
import ontarget as ot
from conftest import ROOT
from ontarget.languages import PAPER_LANGUAGES
from ontarget.models import processes
from ontarget.papers.pip import REDUCTIONS
from ontarget.storage import DATA
from ontarget.training.recipe import LENGTH, schedule, usable
from ontarget.values import digest

ROWS = ot.dataset("training", limit=14)
RECIPE = ot.Recipe(max_steps=4, batch_size=4, learning_rate=1e-2, rank=4, dropout=0.0, warmup=0.0, save_every=1)


def slow_loss(logits, labels, reduction):
    rows = []
    for scores, wanted in zip(logits, labels):
        p = [scores[t].softmax(-1)[wanted[t + 1]] for t in range(len(wanted) - 1) if wanted[t + 1] != -100]
        if p and reduction == "token":
            rows += p
        elif p:
            rows.append(math.prod(p) ** (1 / len(p) if reduction == "sequence_mean" else 1))
    return sum(-torch.log(1 - p) for p in rows) / len(rows)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_the_loss_and_its_gradient_equal_float64(reduction, seed):
    torch.manual_seed(seed)
    labels, logits = torch.randint(7, (4, 6)), 2 * torch.randn(4, 6, 7)
    labels[0, :3], labels[1, 4:], labels[2] = -100, -100, -100
    logits[3, :-1].scatter_add_(1, labels[3, 1:, None], torch.full((5, 1), 9.0))
    ours, exact = logits.clone().requires_grad_(), logits.double().requires_grad_()
    loss, truth = ot.pip_loss(ours, labels, reduction, weight=0.5), 0.5 * slow_loss(exact, labels, reduction)
    (loss + truth).backward()
    assert loss.item() == pytest.approx(truth.item(), rel=1e-5)
    assert torch.allclose(ours.grad.double(), exact.grad, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("margin", [-200, -20, 20, 40, 200])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_the_loss_is_exact_where_p_is_near_0_or_1(reduction, margin, dtype):
    logits = torch.tensor([[[margin, 0.0]] * 3], dtype=dtype, requires_grad=True)
    loss = ot.pip_loss(logits, torch.zeros(1, 3, dtype=torch.long), reduction)
    loss.backward()
    with mpmath.workdps(300):
        truth = -mpmath.log(1 - (1 / (1 + mpmath.exp(-margin))) ** (2 if reduction == "sequence" else 1))
    assert loss.item() == pytest.approx(float(truth), rel=1e-4, abs=1e-30) and logits.grad.isfinite().all()
    assert margin < 0 or logits.grad[0, 0, 0].item() == pytest.approx(0.5, rel=1e-2)  # no clamp has zeroed it


def test_the_collator(model):
    rows = ROWS.to_dict("records")
    batch = ot.PIPCollator(model.base.tokenizer)(rows)
    for i, row in enumerate(rows):
        for labels in (batch["labels"][i], batch["pip_labels"][i]):
            assert model.tokenizer.decode(labels[labels != -100]) == row["response"] + "</s>"
    asked = [
        model.tokenizer.decode(ids).split("### Instruction:\n")[1].split("\n\n### Response")[0]
        for ids in batch["pip_input_ids"]
    ]
    books = [yaml.safe_load((DATA / "languages" / f"{tag}.yaml").read_bytes()) for tag in PAPER_LANGUAGES]
    added = {text.removeprefix(row["prompt"]) for text, row in zip(asked, rows)}
    assert len(added) >= 4 and added <= {f" {book['answer_in']}" for book in books}


def test_the_twin_asks_for_another_language_and_the_example_does_not(model):
    batch = ot.PIPCollator(model.tokenizer, languages=["fr"])([{"prompt": "Name a river.", "response": "The Nile."}])
    frame = "<s><turn>user\n{}<end>\n<turn>assistant\nThe Nile.<end>"
    assert model.tokenizer.decode(batch["input_ids"][0]) == frame.format("Name a river.")
    assert model.tokenizer.decode(batch["pip_input_ids"][0]) == frame.format("Name a river. Répondre en français.")


def weights(folder):
    return torch.cat(
        [tensor.flatten() for _, tensor in sorted(load_file(folder / "adapter_model.safetensors").items())]
    )


@pytest.mark.parametrize("micro", [4, 2, 1])
@pytest.mark.parametrize("reduction", ["sequence_mean", "token"])
def test_an_update_is_the_whole_batchs_gradient_however_it_is_split(folders, model, tmp_path, reduction, micro):
    rows, collator = ROWS[:4].to_dict("records"), ot.PIPCollator(model.tokenizer)
    ours, theirs = (AutoModelForCausalLM.from_pretrained(folders()[0]) for _ in range(2))
    batch = collator(rows)
    penalty = ot.pip_loss(theirs(batch["pip_input_ids"]).logits, batch["pip_labels"], reduction)
    (theirs(batch["input_ids"], labels=batch["labels"]).loss + 500 * penalty).backward()
    split = {"per_device_train_batch_size": micro, "gradient_accumulation_steps": 4 // micro}
    arguments = TrainingArguments(
        tmp_path, max_steps=1, optim="sgd", learning_rate=1.0, max_grad_norm=0, use_cpu=True, **split
    )
    ot.PIPTrainer(
        ours, arguments, data_collator=collator, train_dataset=rows, pip_weight=500, reduction=reduction
    ).train()
    for after, before in zip(ours.parameters(), theirs.parameters()):
        assert torch.allclose(after, before - before.grad, atol=2e-5)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_an_adapter_opens_in_peft_and_is_ready_for_ped(folders, kind, tmp_path, instructions):
    base = ot.load(folders(kind)[1])
    ot.train(base, ROWS, tmp_path, recipe=replace(RECIPE, max_steps=2, gradient_checkpointing=True))
    tuned, ids = ot.load(tmp_path), torch.tensor([[5, 6, 7]])
    plain = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(folders(kind)[1]), tmp_path)
    assert torch.equal(tuned.network(ids).logits, plain(ids).logits)
    assert not torch.allclose(tuned.network(ids).logits, base.network(ids).logits)
    assert tuned.codec.frame == "alpaca" and len(ot.generate(tuned, instructions, ot.PED(), max_new_tokens=2)) == 6


QUICK = ("llama4_text", "qwen2_moe")


@pytest.mark.parametrize(
    "kind", [kind if kind in QUICK else pytest.param(kind, marks=pytest.mark.slow) for kind in architectures.KINDS]
)
def test_every_architecture_trains_a_step_and_loads_again(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # half of the time of so short a run
    room = {"original_max_position_embeddings": 256} if kind == "phi3-longrope" else {}  # longer rows are refused
    base = ot.load(architectures.build(tmp_path / "base", kind, **room))
    recipe = replace(RECIPE, max_steps=1, batch_size=1, dropout=0.05, gradient_checkpointing=True)
    ot.train(base, ROWS[:1], tmp_path / "lora", recipe=recipe)
    saved = load_file(tmp_path / "lora" / "adapter_model.safetensors")
    assert [name for name, tensor in saved.items() if not tensor.any()] == []  # half begin as zeros
    tuned, ids = ot.load(tmp_path / "lora"), torch.tensor([[5, 6, 7]])
    bare = base.weights.fresh().network
    plain = PeftModel.from_pretrained(bare, tmp_path / "lora", strict_adapter_check="error")
    assert torch.equal(tuned.network(input_ids=ids).logits, plain(input_ids=ids).logits)
    assert not torch.allclose(tuned.network(input_ids=ids).logits, base.network(input_ids=ids).logits, atol=1e-3)


def test_a_dense_model_gets_the_layers_of_all_linear(model, folders, tmp_path):
    ot.train(model, ROWS, tmp_path / "ours", recipe=replace(RECIPE, max_steps=1))
    theirs = get_peft_model(AutoModelForCausalLM.from_pretrained(folders()[0]), LoraConfig(target_modules="all-linear"))
    theirs.save_pretrained(tmp_path / "theirs")
    ours, theirs = (set(load_file(tmp_path / name / "adapter_model.safetensors")) for name in ("ours", "theirs"))
    assert ours == theirs


@pytest.mark.slow
def test_a_model_with_experts_resumes(tmp_path):
    def interrupt(_model, step, *_):
        if step == 2:
            raise KeyboardInterrupt

    base, recipe = (
        ot.load(architectures.build(tmp_path / "base", "qwen2_moe")),
        replace(RECIPE, max_steps=2, dropout=0.2),
    )
    with pytest.raises(KeyboardInterrupt):
        ot.train(base, ROWS, tmp_path / "cut", recipe=recipe, probes=interrupt)
    assert (tmp_path / "cut" / "checkpoints" / "checkpoint-1").is_dir()
    for name in ("cut", "whole"):
        ot.train(base, ROWS, tmp_path / name, recipe=recipe)
    assert torch.equal(weights(tmp_path / "cut"), weights(tmp_path / "whole"))


def test_attention_stays_off_cudnn_forward_backward_and_in_evaluation(folders, model, tmp_path):
    network, seen = AutoModelForCausalLM.from_pretrained(folders()[0]), []

    def look(where):
        return lambda *_: seen.append((where, torch.backends.cuda.cudnn_sdp_enabled()))

    attention, rows = network.model.layers[0].self_attn, ROWS[:2].to_dict("records")
    attention.register_forward_hook(lambda module, *_: look("forward" if module.training else "evaluation")())
    attention.q_proj.weight.register_hook(look("backward"))
    arguments = TrainingArguments(tmp_path, max_steps=1, use_cpu=True, save_strategy="no")
    trainer = ot.PIPTrainer(network, arguments, data_collator=ot.PIPCollator(model.tokenizer), train_dataset=rows)
    trainer.train()
    trainer.evaluate(rows)
    assert set(seen) == {("forward", False), ("backward", False), ("evaluation", False)}
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.slow
def test_ddp_gets_its_flags_and_bears_parameters_that_no_token_reaches(model, tmp_path):
    def train(model, rows, folder, share):
        class Experts(torch.nn.Module):
            """One serves the examples, one their twins, and one nobody."""

            def __init__(self):
                super().__init__()
                self.experts, self.calls = torch.nn.ModuleList(torch.nn.Linear(32, 32) for _ in range(3)), 0

            def forward(self, states):
                self.calls += 1
                return self.experts[self.calls % 2](states)

        torch.manual_seed(0)
        network = model.weights.fresh().network
        network.model.layers[0].mlp = Experts()
        steps = {"max_steps": 2, "per_device_train_batch_size": share, "optim": "sgd", "learning_rate": 0.1}
        arguments = TrainingArguments(folder, use_cpu=True, save_strategy="no", **steps)
        trainer = ot.PIPTrainer(network, arguments, data_collator=ot.PIPCollator(model.tokenizer), train_dataset=rows)
        trainer.train()
        flags = [getattr(trainer.model_wrapped, name, None) for name in ("find_unused_parameters", "broadcast_buffers")]
        return flags, torch.cat([parameter.detach().flatten() for parameter in network.parameters()])

    rows = ROWS[:2].to_dict("records")
    flags, two = processes.launch(2, train, model, rows, tmp_path, 1)
    assert flags == [False, False]
    assert torch.allclose(two, train(model, rows, tmp_path, 2)[1], atol=1e-5)


KILLED = """
import os, sys, ontarget as ot
def probe(model, step, last, table):
    if step == 3:
        os.kill(os.getpid(), 9)
recipe = ot.Recipe(max_steps=4, batch_size=4, learning_rate=1e-2, rank=4, dropout=0.2, warmup=0.0, save_every=1)
ot.train(ot.load(sys.argv[1]), ot.dataset("training", limit=14), sys.argv[2], recipe=recipe, probes=probe)
"""


def test_kill_and_resume_gives_the_same_weights(model, tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, model.name, tmp_path / "killed"]).returncode == -9
    with pytest.raises(ot.InputError, match="has not finished"):
        ot.load(tmp_path / "killed")
    (tmp_path / "killed" / "checkpoints" / "checkpoint-3").mkdir()  # as a kill in mid-save leaves it
    steps, recipe = [], replace(RECIPE, dropout=0.2)
    ot.train(model, ROWS, tmp_path / "killed", recipe=recipe, probes=lambda _m, step, *_: steps.append(step))
    ot.train(model, ROWS, tmp_path / "whole", recipe=recipe)
    assert steps == [3, 4] and torch.equal(weights(tmp_path / "killed"), weights(tmp_path / "whole"))
    with pytest.raises(ot.InputError, match="other learning_rate"):
        ot.train(model, ROWS, tmp_path / "whole", recipe=replace(recipe, learning_rate=0.5))


@pytest.mark.slow
def test_two_processes_train_the_weights_of_one(model, tmp_path):
    probes, seen = ot.Probes(parallel=ot.dataset("probes", limit=2), every=2), []
    one = ot.train(model, ROWS, tmp_path / "one", recipe=RECIPE, probes=probes)
    two = ot.train(model, ROWS, tmp_path / "two", recipe=RECIPE, probes=probes, num_processes=2, watch=seen.append)
    assert torch.allclose(weights(tmp_path / "one"), weights(tmp_path / "two"), atol=2e-4)
    assert two["value"].tolist() == pytest.approx(one["value"].tolist(), abs=1e-3) and seen[-1].equals(two)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(model, tmp_path):
    def spoil(live, step, *_):
        if step == 2:
            live.network.get_output_embeddings().weight.data.fill_(math.nan)

    with pytest.raises(ot.InputError, match="not finite at step 3"):
        ot.train(model, ROWS, tmp_path, recipe=RECIPE, probes=spoil)
    assert weights(tmp_path / "checkpoints" / "checkpoint-2").isfinite().all()


def test_arms_and_rows_left_out(model, tmp_path):
    rows = pd.concat([ROWS, pd.DataFrame({"prompt": ["a", "b " * 900], "response": ["", "c"]})])
    options = {"recipe": replace(RECIPE, mixed_precision="bf16"), "auxiliary": ot.dataset("training", languages="zh")}
    for arm in (arms := ["vanilla", "lr_1e-3", "alt", "pip"]):
        ot.train(model, rows, tmp_path / arm, arm=arm, **options)
    cards = [json.loads((tmp_path / arm / "ontarget.json").read_text()) for arm in arms]
    assert cards[0]["rows"] == {"given": 16, "empty": 1, "too_long": 1, "kept": 14}
    assert {len(card["losses"]) for card in cards} == {4} and cards[0]["losses"][0] == cards[1]["losses"][0]
    assert len({weights(tmp_path / arm).sum().item() for arm in arms}) == 4


def test_each_epoch_sees_every_row_once():
    seen = [row[LENGTH] for row in schedule([{LENGTH: n} for n in range(12)], ot.Recipe(epochs=2, batch_size=4))]
    assert sorted(seen[:12]) == sorted(seen[12:]) == list(range(12)) and seen[:12] != seen[12:]


def test_the_training_script_in_the_docs(folders, tmp_path, monkeypatch):
    source = re.search(
        r"## In your own script.*?```python\n(.*?)```", (ROOT / "docs" / "training.md").read_text(), re.S
    )[1]
    monkeypatch.chdir(tmp_path)
    exec(source.replace("HuggingFaceTB/SmolLM2-135M", str(folders()[1])), space := {})
    assert space["trainer"].state.global_step > 0
    assert space["trainer"].evaluate(space["rows"])["eval_loss"] > 0


SHORT = replace(RECIPE, max_steps=2, batch_size=2)


def probing(language, **settings):
    return ot.Probes(parallel=ot.dataset("probes", languages=language, limit=1), every=1, **settings)


@pytest.fixture(scope="module")
def probed(pair, tmp_path_factory):
    """A run with German probes: whole, and cut off while its adapter was being saved."""
    root = tmp_path_factory.mktemp("probed")
    curves = ot.train(pair(), ROWS, root / "whole", recipe=SHORT, probes=probing("de"))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(type(pair().tokenizer), "save_pretrained", lambda _, path: 1 / (path != root / "cut"))
        ot.train(pair(), ROWS, root / "cut", recipe=SHORT, probes=probing("de"))
    return root, curves


def test_the_curves_of_other_probes_are_never_returned(model, probed):
    root, curves = probed
    for name, probes in [("whole", probing("fr")), ("cut", probing("fr")), ("cut", None), ("whole", lambda *_: None)]:
        with pytest.raises(ot.InputError, match="other probes"):
            ot.train(model, ROWS, root / name, recipe=SHORT, probes=probes)
    assert ot.train(model, ROWS, root / "whole", recipe=SHORT, probes=probing("de")).equals(curves)


def test_probes_are_known_by_their_stored_hash_and_their_detectors_code():
    rows = ot.dataset("instructions", languages="fr", limit=1)
    stored = {"parallel": None, "prompts": rows, "every": 100, "generate_every": None, "max_new_tokens": 64}
    assert ot.Probes(prompts=rows).edition == digest(stored | {"detector": "auto"})
    one, again, other = (probing("de", detector=f) for f in (lambda _: "de", lambda _: "de", lambda _: "fr"))
    assert one.edition == again.edition != other.edition


def test_a_half_written_adapter_does_not_open_and_is_finished(model, probed, tmp_path):
    root, curves = probed
    folder = shutil.copytree(root / "cut", tmp_path / "run")
    assert (folder / "adapter_model.safetensors").exists()
    with pytest.raises(ot.InputError, match="has not finished"):
        ot.load(folder)
    again = ot.train(model, ROWS, folder, recipe=SHORT, probes=probing("de"))
    assert torch.equal(weights(folder), weights(root / "whole")) and again.equals(curves)


def test_a_run_that_starts_over_keeps_no_old_curves(model, probed, tmp_path):
    folder = shutil.copytree(probed[0] / "cut", tmp_path / "run")
    shutil.rmtree(folder / "checkpoints" / "checkpoint-1")
    last = folder / "checkpoints" / "checkpoint-2"
    (last / "rng_state.pth").rename(last / "rng_state_0.pth")  # the second process was killed before it wrote its own
    with pytest.warns(UserWarning, match="checkpoint-2 is torn"):
        assert ot.train(model, ROWS, folder, recipe=SHORT).empty


def test_checkpoints_of_an_unknown_run_are_not_resumed(model, probed, tmp_path):
    shutil.copytree(probed[0] / "cut" / "checkpoints", tmp_path / "checkpoints")
    with pytest.raises(ot.InputError, match="already holds a model"):
        ot.train(model, ROWS, tmp_path, recipe=SHORT)


def test_weights_edited_in_memory_are_not_trained_from_disk(folders, tmp_path):
    edited = ot.load(folders()[0])
    with torch.no_grad():
        edited.network.get_output_embeddings().weight.mul_(2)
    with pytest.raises(ot.InputError, match="ot.train"):
        ot.train(edited, ROWS, tmp_path, recipe=SHORT)


def test_a_response_with_reasoning_is_refused_and_several_passages_are_kept(model):
    collator = ot.PIPCollator(model.tokenizer)
    with pytest.raises(ot.InputError, match="begins with a reasoning block"):
        collator([{"prompt": "a", "response": "<think>Hm.</think>Yes."}])
    (row,), _ = usable(pd.DataFrame([{"prompt": "a", "response": "b", "context": ["One.", "Two."]}]), collator, 99)
    assert "One.\n\nTwo.\n\na" in model.tokenizer.decode(collator.encode(row)[0])


class Far(torch.Tensor):
    """A tensor on the second device."""


class TwoDevices(torch.overrides.TorchFunctionMode):
    """A `Far` tensor says that it is on `meta`, and meets no other until one of them is moved."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if function == torch.Tensor.device.__get__ and isinstance(args[0], Far):
            return torch.device("meta")
        if name == "cpu":
            return args[0].as_subclass(torch.Tensor)
        if name == "to" and isinstance(args[-1], torch.device):
            return args[0].as_subclass(Far if args[-1].type == "meta" else torch.Tensor)
        kinds = {isinstance(leaf, Far) for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, torch.Tensor)}
        assert len(kinds) < 2, f"{name} got tensors on two devices"
        assert not (name == "numpy" and True in kinds), "only a tensor on the CPU becomes an array"
        return function(*args, **kwargs)


@contextlib.contextmanager
def second_device(network):
    """As under `device_map="auto"`: what the network returns is on another device than its inputs."""

    def move(_module, _inputs, output):
        for name in output:
            output[name] = tree_map_only(torch.Tensor, lambda tensor: tensor.as_subclass(Far), output[name])

    with network.register_forward_hook(move), TwoDevices():
        yield


@pytest.mark.parametrize("reduction", ["sequence_mean", "token"])
def test_the_loss_takes_logits_from_another_device(model, tmp_path, reduction):
    network, collator = model.weights.fresh().network.train(), ot.PIPCollator(model.tokenizer)
    batch = collator(ROWS[:2].to_dict("records"))
    trainer = ot.PIPTrainer(network, TrainingArguments(tmp_path, use_cpu=True), reduction=reduction)
    trainer.get_batch_samples(iter([batch]), 1, "cpu")

    def losses():
        penalty = ot.pip_loss(network(batch["pip_input_ids"]).logits, batch["pip_labels"], reduction)
        return penalty, trainer.compute_loss(network, batch)

    expected = [loss.item() for loss in losses()]
    with second_device(network):
        penalty, loss = losses()
    assert [penalty.item(), loss.item()] == expected and isinstance(penalty, Far) and not isinstance(loss, Far)
