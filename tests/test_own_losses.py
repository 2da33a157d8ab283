"""A user's loss: its update against plain transformers, and what a folder refuses."""

import json
import re
import shutil
from dataclasses import dataclass, field, replace

import pytest
import torch
from peft import PeftModel
from torch.nn.functional import logsigmoid
from transformers import AutoModelForCausalLM, TrainingArguments

import ontarget as ot
import tiny
from conftest import ROOT
from ontarget.training.collator import Collator
from ontarget.training.trainer import LossTrainer
from test_training import RECIPE, ROWS, weights

MANUAL = (ROOT / "docs" / "training.md").read_text("utf-8")
SOURCE = re.search(r"## Your own loss.*?```python\n(.*?)```", MANUAL, re.S)[1]
PAIRS = ROWS[:4].assign(rejected=["Non.", "", "Ich weiß es leider nicht.", "No sé."], length=[1, 2, 3, 4])
SHORT = replace(RECIPE, max_steps=1, batch_size=2)


def from_a_cell(source=SOURCE):
    """The manual's class, with no file and no module to import it from."""
    exec(source, space := {"__name__": "__main__"})
    return space["StayClose"]


@dataclass(frozen=True)
class Pairs(ot.Loss):
    """DPO, weighted by a column. A row without a rejected response has no term."""

    beta: float = 0.1
    it_weight = 0

    def views(self, row):
        if not row["rejected"]:
            return {}
        return {
            "bad": row.view(response=row["rejected"]),
            "good before": row.view(base=True),
            "bad before": row.view(response=row["rejected"], base=True),
        }

    def term(self, example):
        if "bad" not in example:
            return 0.0
        good = (example.main.target_logp - example["good before"].target_logp).sum()
        bad = (example["bad"].target_logp - example["bad before"].target_logp).sum()
        return -example.row["length"] * logsigmoid(self.beta * (good - bad))


def plain_logp(network, words, prompt, response):
    """Return the log-probabilities at a response, and those of its tokens, from one unpadded pass."""
    before = words.apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True, tokenize=False
    )
    start = len(words(before, add_special_tokens=False).input_ids)
    ids = words(f"{before}{response}<end>", add_special_tokens=False, return_tensors="pt").input_ids
    logp = network(ids).logits[0, start - 1 : -1].log_softmax(-1)
    return logp, logp[range(len(logp)), ids[0, start:]]


def plain_stay_close(tuned, original, words, rows):
    own = []
    divergences = []
    for row in rows:
        logp, own_logp = plain_logp(tuned, words, row["prompt"], row["response"])
        logq, _ = plain_logp(original, words, row["prompt"], row["response"])
        own.append(own_logp)
        divergences.append(torch.nn.functional.kl_div(logp, logq, reduction="batchmean", log_target=True))
    return -torch.cat(own).mean() + 0.5 * sum(divergences) / len(rows)


def plain_pairs(tuned, original, words, rows):
    total = 0
    for row in rows:
        if row["rejected"]:
            a, b, c, d = (
                plain_logp(network, words, row["prompt"], row[column])[1].sum()
                for column in ("response", "rejected")
                for network in (tuned, original)
            )
            total -= row["length"] * logsigmoid(0.1 * (a - b - c + d))
    return total / len(rows)


@pytest.mark.parametrize("micro", [4, 1])
@pytest.mark.parametrize(("loss", "plain"), [(from_a_cell()(), plain_stay_close), (Pairs(), plain_pairs)])
def test_an_update_is_the_plain_gradient_however_it_is_split(folders, model, tmp_path, loss, plain, micro):
    adapter, rows = tiny.lora(tmp_path / "lora", folders()[0]), PAIRS.to_dict("records")
    original, *bases = (AutoModelForCausalLM.from_pretrained(folders()[0]) for _ in range(3))
    ours, theirs = (PeftModel.from_pretrained(base, adapter, is_trainable=True) for base in bases)
    expected = plain(theirs, original, model.tokenizer, rows)
    expected.backward()

    split = {"per_device_train_batch_size": micro, "gradient_accumulation_steps": 4 // micro}
    step = {"max_steps": 1, "optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0}
    arguments = TrainingArguments(tmp_path, use_cpu=True, **step, **split)
    trainer = LossTrainer(ours, arguments, data_collator=Collator(model.codec, loss), train_dataset=rows, loss=loss)
    assert trainer.train().training_loss == pytest.approx(expected.item(), rel=1e-4)
    for after, before in zip(ours.parameters(), theirs.parameters()):
        if before.requires_grad:
            assert (before - after - before.grad).norm() < 1e-3 * before.grad.norm()


def stop_at_3(_model, step, *_):
    if step == 3:
        raise KeyboardInterrupt


@pytest.fixture(scope="module")
def runs(pair, tmp_path_factory):
    """The manual's loss, trained to the end, and stopped after two steps."""
    root = tmp_path_factory.mktemp("own")
    probes = ot.Probes(parallel=ot.dataset("probes", limit=1), every=4)
    curves = ot.train(pair(), ROWS, root / "whole", arm=from_a_cell()(weight=5), recipe=RECIPE, probes=probes)
    with pytest.raises(KeyboardInterrupt):
        ot.train(pair(), ROWS, root / "cut", arm=from_a_cell()(weight=5), recipe=RECIPE, probes=stop_at_3)
    return root, curves


def test_the_manuals_loss_trains_and_is_recorded(model, runs, tmp_path):
    root, curves = runs
    ot.train(model, ROWS, tmp_path, arm="vanilla", recipe=RECIPE)
    cards = [json.loads((folder / "ontarget.json").read_text()) for folder in (root / "whole", tmp_path)]
    assert set(curves["arm"]) == {cards[0]["arm"]} == {"StayClose(weight=5)"}
    assert cards[0]["loss"]["settings"] == {"weight": 5} and cards[0]["data"] == cards[1]["data"]

    def divergence(folder):
        row = (model.tokenizer, ROWS["prompt"][0], ROWS["response"][0])
        logp, logq = (plain_logp(network, *row)[0] for network in (ot.load(folder).network, model.network))
        return (logq.exp() * (logq - logp)).sum()

    assert 0 < divergence(root / "whole") < divergence(tmp_path) / 2


def test_it_resumes_after_its_cell_is_run_again(model, runs, tmp_path):
    folder, steps = shutil.copytree(runs[0] / "cut", tmp_path / "run"), []
    loss = from_a_cell(SOURCE.replace("    def term", "    # a remark\n    def term"))(weight=5.0)
    ot.train(model, ROWS, folder, arm=loss, recipe=RECIPE, probes=lambda _model, step, *_: steps.append(step))
    assert steps == [3, 4] and torch.equal(weights(folder), weights(runs[0] / "whole"))


@pytest.mark.slow
def test_two_processes_whose_rows_have_other_views(model, tmp_path):
    recipe = replace(RECIPE, max_steps=3, micro_batch_size=1, gradient_checkpointing=True)
    for count in (1, 2):
        ot.train(model, PAIRS, tmp_path / str(count), arm=Pairs(), recipe=recipe, num_processes=count)
    assert torch.allclose(weights(tmp_path / "1"), weights(tmp_path / "2"), atol=2e-4)
    ot.train(model, PAIRS, tmp_path / "2", arm=Pairs(), recipe=recipe)  # the workers hashed its code as we do


@pytest.mark.parametrize("name", ["whole", "cut"])
def test_a_folder_refuses_another_loss(model, runs, name):
    edited = from_a_cell(SOURCE.replace(".mean()", ".sum()"))
    for arm, rows, cause in [
        (from_a_cell()(weight=2), ROWS, r"other settings of its loss \(StayClose\(weight=5\)\)"),
        (edited(weight=5), ROWS, "other code of its loss"),
        (from_a_cell()(weight=5), ROWS.assign(share=2), "other columns of its loss"),
        ("vanilla", ROWS, r"other loss \(StayClose"),
    ]:
        with pytest.raises(ot.InputError, match=cause):
            ot.train(model, rows, runs[0] / name, arm=arm, recipe=RECIPE)


def test_a_folder_refuses_views_that_come_from_an_edited_file(model, tmp_path):
    @dataclass(frozen=True)
    class FromFile(ot.Loss):
        path: object

        def views(self, row):
            return {"other": row.view(system=self.path.read_text())}

    (path := tmp_path / "system.txt").write_text("Be brief.")
    ot.train(model, ROWS, tmp_path / "run", arm=FromFile(path), recipe=SHORT)
    path.write_text("Be kind.")
    with pytest.raises(ot.InputError, match="other views of its loss"):
        ot.train(model, ROWS, tmp_path / "run", arm=FromFile(path), recipe=SHORT)


def test_a_term_that_is_no_number_is_refused_and_the_mended_loss_gets_the_folder(model, tmp_path):
    broken = from_a_cell(SOURCE.replace(".mean()", ""))
    with pytest.raises(ot.InputError, match=r"StayClose.term must return one number .* not the shape \["):
        ot.train(model, ROWS, tmp_path, arm=broken(), recipe=SHORT)
    ot.train(model, ROWS, tmp_path, arm=from_a_cell()(), recipe=SHORT)
    assert weights(tmp_path).isfinite().all()


def test_pip_as_a_loss_is_the_arm_pip(model, tmp_path):
    ot.train(model, ROWS, tmp_path / "named", recipe=replace(SHORT, pip_weight=3, reduction="token"))
    for _ in range(2):  # the second call compares the card's settings with its own
        ot.train(model, ROWS, tmp_path / "given", arm=ot.PIP(3, "token"), recipe=SHORT)
    assert torch.equal(weights(tmp_path / "named"), weights(tmp_path / "given"))


def viewing(views):
    return type("Viewing", (ot.Loss,), {"views": lambda _, row: views(row)})()


@pytest.mark.parametrize(
    ("arm", "rows", "message"),
    [
        (Pairs, PAIRS, r"not its class. Write Pairs\(\)"),
        (Pairs(), ROWS, "Unknown column of the training rows: 'rejected'"),
        (Pairs(), PAIRS.assign(rejected=float("nan")), "A response must be text, not nan"),
        (Pairs(), PAIRS.assign(rejected="a b " * 2000), "is too long"),
        (viewing(lambda row: row.view()), ROWS, "must return views by name"),
        (viewing(lambda row: {"a": row.view(respons="")}), ROWS, "Did you mean 'response'"),
    ],
)
def test_bad_views_are_refused_before_a_folder_is_made(model, tmp_path, arm, rows, message):
    with pytest.raises(ot.InputError, match=message):
        ot.train(model, rows, tmp_path / "run", arm=arm, recipe=SHORT)
    assert not (tmp_path / "run").exists()


def test_a_label_tells_settings_apart_and_holds_no_address():
    @dataclass(frozen=True)
    class Mine(ot.Loss):
        shape: object = "plain"
        log: list = field(default_factory=list, compare=False)

    assert ot.PIP(0.5, "token").label == "PIP(weight=0.5, reduction=token)" and Mine(log=[1]).label == "Mine"
    one, again, other = (Mine(shape).label for shape in (lambda x: x, lambda x: x, lambda x: -x))
    assert one == again != other


def test_what_no_hash_covers_gets_a_warning(model, tmp_path):
    generator = torch.Generator()
    with pytest.warns(UserWarning, match="Viewing uses a Generator"):
        ot.train(model, ROWS, tmp_path, arm=viewing(lambda row: generator and {}), recipe=SHORT)
