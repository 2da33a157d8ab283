"""A notebook replaces only its own results, whole, and never shows or saves those of other parameters."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

import ontarget as ot
from notebook_cells import Cells
from ontarget.notebook import t_intervals
from ontarget.report.tables import Table

FRENCH = "Les molécules de l'air diffusent davantage la lumière bleue du soleil."
GERMAN = "Die Luft streut das blaue Licht der Sonne stärker als das rote."
ENGLISH = "The air scatters the blue light of the sun more than the red."
SET_UP = "Workspace("


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saving(name="score_answers", *, tables=("first",), answer=FRENCH, is_example=False, **values):
    """Set a notebook up, keep some tables and save. Return its cells."""
    cells = Cells(name, **values).run(last="# The parameters")
    cells.run_source(f"work = Workspace({name!r}, globals())")
    work = cells["work"]
    work.is_example = is_example
    for table in tables:
        work.keep(table, ot.table(ot.published("respond", table=3)), "A table")
    work.save([], scored=pd.DataFrame({"language": ["fr"], "answer": [answer]}))
    return cells


def files(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("other", [{"detector": "langdetect"}, {"answer": ENGLISH}, {"name": "paper_tables"}])
def test_another_run_in_the_same_folder_keeps_the_first(other):
    saving(output_dir="out")
    first = files()
    saving(output_dir="out", **other)
    assert first.items() <= files().items() and Path("out/runs/scored.jsonl") in first
    assert {Path("out/runs_2/scored.jsonl"), Path("out/figures_2/first.tex")} <= set(files())
    saving(output_dir="out", **other)
    assert sorted(os.listdir("out")) == ["figures", "figures_2", "runs", "runs_2"]


def test_a_rerun_replaces_its_own_results_whole_and_leaves_the_users_files():
    saving(tables=["first", "second"])
    Path("figures/score_answers/mine.txt").write_text("my notes")
    saving(tables=["first"], judge_timeout=5)
    assert {path.stem for path in Path("figures/score_answers").iterdir()} == {"first", "methods", "notebook", "mine"}
    assert os.listdir("figures") == os.listdir("runs") == ["score_answers"]


def test_figures_and_answers_of_no_known_run_are_kept():
    for path in ("figures/score_answers/first.tex", "runs/score_answers/scored.jsonl"):
        Path(path).parent.mkdir(parents=True)
        Path(path).write_text("committed")
    before = files()
    saving()
    assert before.items() <= files().items() and os.listdir("figures/score_answers") == ["first.tex"]
    assert {Path("figures/score_answers_2/first.tex"), Path("runs/score_answers_2/scored.jsonl")} <= set(files())


def test_the_built_in_example_gives_way():
    saving(tables=["shown"], is_example=True)
    saving(answer=ENGLISH, answers_file="mine.csv")
    assert ot.read_answers("runs/score_answers/scored.jsonl")["answer"].tolist() == [ENGLISH]
    assert os.listdir("figures") == ["score_answers"] and not Path("figures/score_answers/shown.tex").exists()


def test_a_run_that_stops_while_it_saves_changes_nothing(monkeypatch):
    saving(tables=["first", "second"])
    before = files()

    def stop_at_the_second(table, stem, save=Table.save):
        if stem.name == "second":
            raise KeyboardInterrupt
        save(table, stem)

    monkeypatch.setattr(Table, "save", stop_at_the_second)
    for values in ({}, {"detector": "langdetect"}):
        with pytest.raises(KeyboardInterrupt):
            saving(tables=["other", "second"], **values)
        assert files() == before


@pytest.fixture
def training(folders):
    values = {"model": str(folders()[1]), "max_tokens": 512, "max_steps": 1, "languages": ["fr"], "max_new_tokens": 1}
    return Cells("train_pip", "smoke", **values)


def steps_of(adapter):
    return len(json.loads(Path(adapter, "ontarget.json").read_text())["losses"])


def test_a_changed_parameter_takes_effect_or_stops_the_run(training):
    training.run(last="ot.train(")
    training.run("# The parameters", "# The parameters", max_steps=2)
    for cell in ("ot.train(", "figure_2_lcr", "ot.generate("):
        with pytest.raises(ot.InputError, match="max_steps has changed"):
            training.run(cell, cell)
    training.run(SET_UP, SET_UP)
    with pytest.raises(NameError):  # the cells between have not run again
        training.run("ot.train(")

    training.run("# The parameters", "ot.train(")
    assert training["curves"]["step"].max() == 2
    assert (steps_of("runs/train_pip/pip"), steps_of("runs/train_pip/training_2/pip")) == (1, 2)

    found = Cells("representations", "smoke").run(last="def training_of")
    assert list(found["panels"].values())[1:] == [
        str(Path("runs/train_pip/training_2", arm).absolute()) for arm in ("vanilla", "pip")
    ]
    mixed = {"Vanilla": "runs/train_pip/training_2/vanilla", "PIP": "runs/train_pip/pip"}
    with pytest.raises(ot.InputError, match=r"differ in max_steps \(pip: 1; vanilla: 2\)"):
        Cells("representations", "smoke", models=mixed).run()


def test_adapters_without_a_card_of_the_notebook_are_left_to_the_trainer():
    work = saving()["work"]
    Path("runs/score_answers/pip").mkdir()
    Path("runs/score_answers/pip/ontarget.json").write_text("{}")
    assert (
        work.training_folder({"max_steps": 1}) == work.training_folder({"max_steps": 2}) == Path("runs/score_answers")
    )


def test_a_parameter_that_is_edited_in_place_stops_the_run():
    cells = saving()
    cells["metrics"].append("lcr")
    with pytest.raises(ot.InputError, match="metrics has changed"):
        cells["work"].save([])


def test_probe_rows_are_held_out_of_training_in_both_languages(capsys):
    parallel = ot.dataset("probes", languages="zh", limit=2)
    english = parallel["english_prompt"]
    leaked = [parallel["prompt"][0], english[1], english[0] + "\n\nInput"]
    kept = ["Name a river.", "说出一条河。"]
    ot.write(pd.DataFrame({"prompt": [*leaked, *kept], "response": "x"}), "rows.jsonl")
    cells = Cells("train_pip", parallel=parallel).define("read", "instruction_of", "training_rows")
    assert cells["training_rows"]("rows.jsonl", "en")["prompt"].tolist() == kept
    assert "Left out: 3 of 5 rows" in capsys.readouterr().out


def test_training_is_reported_across_seeds():
    gaps = {("vanilla", 0): 1, ("vanilla", 1): 2, ("vanilla", 2): 3, ("pip", 0): 2, ("pip", 1): 4, ("pip", 2): 0}
    rows = [(arm, seed, tag, gap + off) for (arm, seed), gap in gaps.items() for tag, off in (("de", 9), ("zh", -9))]
    curves = pd.DataFrame(rows, columns=["arm", "training_seed", "language", "value"]).assign(metric="gap", model="m")
    cells = Cells("train_pip", arms=["vanilla", "pip"]).define("across_seeds")
    no_value = curves[:1].assign(training_seed=3, value=float("nan"))
    first = t_intervals(pd.concat([curves, no_value]), ["model", "arm", "language", "metric"], sort=False).iloc[0]
    assert [first["value"], first["high"] - 11, first["n"]] == pytest.approx([11, 4.303 / 3**0.5, 3], abs=1e-3)
    finding = cells["across_seeds"](curves, "gap", "arm")
    assert "Vanilla has 1.00 to 3.00. PIP has 0.00 to 4.00, and is higher in 2 of 3." in finding
    nearly_equal = curves.assign(value=2.15 + 1e-4 * (curves["arm"] == "pip"))
    assert "PIP has 2.15, and is higher in 0 of 3." in cells["across_seeds"](nearly_equal, "gap", "arm")


def write_run(path, **answers):
    """Save, for each remedy, two answers that should be French and two that should be German."""
    rows = {"model": "/home/me/ours", "language": ["fr", "fr", "de", "de"], "question": ["1", "2", "1", "2"]}
    parts = [pd.DataFrame(rows | {"method": name, "remedy": name, "answer": texts}) for name, texts in answers.items()]
    ot.write(pd.concat(parts), path)


def test_each_run_stands_beside_the_published_figures_and_never_among_them():
    right = [FRENCH, FRENCH, GERMAN, GERMAN]
    vanilla = [ENGLISH, ENGLISH, ENGLISH, GERMAN]
    write_run("runs/train_pip/scored.jsonl", Vanilla=vanilla, PIP=[FRENCH, ENGLISH, GERMAN, ENGLISH], Mine=right)
    write_run("runs/train_pip_2/scored.jsonl", Vanilla=vanilla, PIP=right)
    write_run("out/runs_2/scored.jsonl", Vanilla=vanilla, Mine=right)
    ot.write(ot.read_answers(Cells("score_answers").define()["EXAMPLE_ANSWERS"]), "runs/score_answers/scored.jsonl")
    for run, right in (("train_pip", False), ("train_pip_2", True)):
        marks = {"model": "ours", "method": "pip", "task": "m_arc", "language": "fr", "id": ["1", "2"], "label": 1}
        chosen = dict.fromkeys(["choice", "choice_norm"], int(right)) | dict.fromkeys(["acc", "acc_norm"], right)
        ot.write(pd.DataFrame(marks | chosen), f"runs/{run}/understanding.jsonl")
    assert list(Cells("paper_tables").run()["runs"]) == ["train_pip", "train_pip_2", "out_2"]

    table = pd.read_csv("figures/paper_tables/published_respond_1_instruction.csv")
    values = {model: dict(zip(rows["method"], rows["value"])) for model, rows in table.groupby("model")}
    assert values.pop("ours (train_pip)") == {"Vanilla": 25, "PIP": 50}
    assert values.pop("ours (train_pip_2)") == {"Vanilla": 25, "PIP": 100}
    assert values["Llama-2-7B (published)"]["Vanilla"] == 54 and set(table["language"]) == {"avg"}
    assert all(model.endswith("(published)") for model in values)

    across = pd.read_csv("figures/paper_tables/across_runs.csv").query("metric == 'on_target' and method == 'PIP'")
    assert dict(zip(across["run"], across["value"])) == {"train_pip": 50, "train_pip_2": 100}
    accuracy = pd.read_csv("figures/paper_tables/understanding.csv")
    assert dict(zip(accuracy["run"], accuracy["value"])) == {"train_pip": 0, "train_pip_2": 100}
    assert not [path for path, text in files("figures").items() if b"/home/me" in text]


@pytest.mark.parametrize("parameter", ["sources", "understanding_sources"])
def test_a_mistyped_source_is_refused(parameter):
    write_run("out/runs/scored.jsonl", Vanilla=[FRENCH] * 4)
    assert list(Cells("paper_tables", sources=["out"]).run(last="yours =")["runs"]) == ["out"]
    with pytest.raises(ot.InputError, match=f"Nothing matches otu. Correct the parameter {parameter}"):
        Cells("paper_tables", **{parameter: ["out", "otu"]}).run()
