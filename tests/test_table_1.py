"""Models by arms by seeds: from runs of `train_pip` to one table."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

import ontarget as ot
import tiny
from notebook_cells import Cells
from ontarget.cli import main
from test_notebook_results import ENGLISH, FRENCH, GERMAN
from test_paper import compiled


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_run(name, model, passed, **settings):
    """Save a run. Each arm and seed has so many of 20 French answers on target, and all German ones."""
    parts = []
    for (arm, seed), count in passed.items():
        french = [FRENCH] * count + [ENGLISH] * (20 - count)
        rows = pd.DataFrame({"language": ["fr"] * 20 + ["de"] * 20, "answer": french + [GERMAN] * 20})
        rows = rows.assign(question=[*range(20)] * 2, model=model, method=arm, family="Vanilla", training_seed=seed)
        parts += [rows.assign(style="plain"), rows.assign(style="TLP_out", answer=ENGLISH)]
    rows = pd.concat(parts)
    if settings:
        rows["training_settings"] = json.dumps({"contents": "same"} | settings)
    ot.write(rows, f"runs/{name}/scored.jsonl")


def joined(metric="lcr"):
    """Return Table 1, and its blocks as {title: {label: cells}}."""
    table = Cells("paper_tables", metrics=metric).run(last="published_like(")["table"]
    blocks = {}
    for paragraph in str(table).split("\n\n")[:-1]:
        title, _, *lines = paragraph.splitlines()
        blocks[title] = {label: cells for label, *cells in (re.split("  +", line) for line in lines)}
    return table, blocks


def test_runs_add_models_arms_and_seeds_and_no_seed_counts_twice():
    write_run("a", "org/small", {("vanilla", 0): 2, ("vanilla", 1): 4, ("pip", 0): 16, ("pip", 1): 18}, max_steps=9)
    write_run("b", "org/small", {("vanilla", 1): 4, ("vanilla", 2): 6, ("pip", 2): 20, ("alt", 2): 10}, max_steps=9)
    write_run("c", "org/big", {("vanilla", 0): 2, ("vanilla", 1): 4, ("pip", 0): 20, ("pip", 1): 10}, max_steps=5)
    table, blocks = joined()
    ours, published = blocks.values()
    assert ours == {
        "small, Vanilla": ["20.0 ± 10.0", "100.0 ± 0.0", "60.0 ± 5.0", "20", "3"],
        "small, PIP": ["90.0* ± 10.0", "100.0 ± 0.0", "95.0* ± 5.0", "20", "3"],
        "small, ALT": ["50.0", "100.0", "75.0", "20", "1"],
        "big, Vanilla": ["15.0 ± 7.1", "100.0 ± 0.0", "57.5 ± 3.5", "20", "2"],
        "big, PIP": [
            "75.0 ± 35.4",
            "100.0 ± 0.0",
            "87.5 ± 17.7",
            "20",
            "2",
        ],  # far ahead by questions, but not by seeds
    }
    p = table.data.query("model == 'org/big' and method == 'PIP' and language == 'fr'")["p"].item()
    assert p == pytest.approx(stats.ttest_ind([2, 4], [20, 10], equal_var=False).pvalue)
    assert "published" in list(blocks)[1] and published["Llama-2-7B, PIP"] == ["98.6", "95.7", "96.4", "-", "-"]


@pytest.mark.parametrize(
    ("other", "names"),
    [
        ({"rank": 4, "dropout": 0}, ["rank = 8", "rank = 4"]),
        ({"rank": 4, "dropout": 0.1}, ["rank = 8, dropout = 0", "rank = 4, dropout = 0.1"]),
        ({"rank": 8, "dropout": 0, "contents": "other"}, ["run a", "run b"]),
        ({}, ["run a", "run b"]),  # as a release saved it, without its settings
    ],
)
def test_runs_with_other_settings_stay_apart_and_say_why(other, names):
    write_run("a", "m", {("pip", 0): 10}, rank=8, dropout=0)
    write_run("b", "m", {("pip", 1): 20}, **other)
    write_run("c", "n", {("lr_5e-5", 0): 5}, rank=2, dropout=0)
    ours = joined()[1]["LCR (%): ours"]
    assert {label: cells[0] for label, cells in ours.items()} == {
        f"m, {names[0]}, PIP": "50.0",
        f"m, {names[1]}, PIP": "100.0",
        "n, LR 5e-5": "25.0",
    }


LOSS = """
@dataclasses.dataclass(frozen=True)
class Doubt(ot.Loss):
    weight: float = 0.5

    def term(self, example):
        return self.weight * example.main.target_logp.{}()


losses = {}
"""


def with_losses(model, reduction="mean", losses="[Doubt()]"):
    cells = Cells("train_pip", "smoke", model=str(model), arms="vanilla", max_tokens=512, languages="fr")
    cells.namespace["__name__"] = "__main__"
    cells.sources[cells.index("losses = []")] = LOSS.format(reduction, losses)
    return cells


@pytest.mark.slow
def test_a_loss_in_a_cell_is_one_more_arm_and_alone_is_trained_again_after_an_edit(folders):
    def adapters():
        return {path: path.stat().st_mtime_ns for path in Path("runs").rglob("adapter_model.safetensors")}

    summary = with_losses(folders()[1]).run()["summary"]
    assert summary.loc[summary["method"] == "Doubt(weight=0.5)", "p_holm"].notna().any()
    before = adapters()
    with_losses(folders()[1], "max").run()
    assert before.items() < adapters().items() and len({path.read_bytes() for path in adapters()}) == 3
    baseline, *own = joined("on_target")[1]["On target (%): ours"]
    assert baseline == "Vanilla" and len(own) == 2
    assert all(re.fullmatch(r"Doubt\(weight=0.5\) #\w{7}", label) for label in own)


@pytest.mark.parametrize(("losses", "message"), [("[Doubt]", "with its settings"), ("[Doubt()] * 2", "Two arms")])
def test_a_bad_list_of_losses_is_refused_before_training(losses, message, folders):
    with pytest.raises(ot.InputError, match=message):
        with_losses(folders()[1], losses=losses).run()
    assert not list(Path("runs").rglob("ontarget.json"))


@pytest.mark.slow
def test_two_models_three_arms_and_two_seeds_become_one_latex_table(tmp_path):
    models = [str(tiny.build(tmp_path / name, kind)) for name, kind in (("tiny_llama", "llama"), ("tiny-gpt", "gpt2"))]
    values = {"models": ",".join(models), "arms": "vanilla,lr_5e-5,pip", "seeds": "0,1", "max_tokens": "512"}
    flags = [flag for name, value in values.items() for flag in ("-p", name, value)]
    assert main(["run", "train_pip", "--preset", "smoke", *flags]) == 0
    assert main(["run", "paper_tables"]) == 0

    adapters = {path.read_bytes() for path in Path("runs").rglob("adapter_model.safetensors")}
    assert len(adapters) == 12
    ours = pd.read_csv("figures/paper_tables/table_1.csv").query("origin == 'ours'")
    assert len(ours) == 2 * 3 * 3 * 2 and set(ours["n_seeds"]) == {2}  # models, arms, fr, de and avg, metrics
    tex = Path("figures/paper_tables/table_1.tex").read_text()
    labels = [f"{model}, {arm}" for model in (r"tiny\_llama", "tiny-gpt") for arm in ("Vanilla", "LR 5e-5", "PIP")]
    assert re.findall(r"^(tiny.*?) & [\d.]+.*\$\\pm\$.* & 1\S* & 2", tex, re.M) == labels * 2
    assert tex.count(r"\begin{tabular}") == 1 and "Llama-2-7B, PIP" in tex and str(tmp_path) not in tex
    if not shutil.which("pdflatex"):
        pytest.skip("needs LaTeX to compile the table")
    assert "Overfull" not in compiled(tmp_path, tex)
