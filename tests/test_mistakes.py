"""What a new user gets wrong, or cannot know: each gives the right result, or a message that names the cause."""

import json
from pathlib import Path

import pandas as pd
import pytest

import ontarget as ot
from chat_server import said, serving
from notebook_cells import Cells, execute
from ontarget.notebook import write_up
from test_notebook_results import ENGLISH, GERMAN, saving
from test_servers import listing

ANSWERS = pd.DataFrame({"language": "de", "answer": [GERMAN, ENGLISH] * 2, "arm": ["old", "new"] * 2})


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_frame_is_one_value_of_a_sweep(sentences):
    methods = ot.sweep(ot.Steer, layer=[0, 1], sentences=sentences)
    assert [method.layer for method in methods] == [0, 1] and all(method.sentences is not None for method in methods)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ot.show(ANSWERS[["language"]]), "show needs the column 'answer'"),
        (lambda: ot.show(ANSWERS[["answer"]]), "show needs the column 'language'"),
        (lambda: ot.show([GERMAN]), "show takes a DataFrame"),
        (lambda: ot.sample(ANSWERS, 1), "sample needs the column 'question'"),
        (lambda: ot.summarize(ot.score(ANSWERS), by="language", baseline="old"), "groups by 'arm'"),
        (lambda: ot.summarize(ot.score(ANSWERS), by="arm", baseline="olde"), "Did you mean 'old'"),
    ],
)
def test_the_message_names_what_is_missing(call, message):
    with pytest.raises(ot.InputError, match=message):
        call()


def test_a_baseline_is_found_in_any_column_of_by():
    summary = ot.summarize(ot.score(ANSWERS), metrics="on_target", by="arm", baseline="old")
    assert list(summary["baseline"]) == ["old", "old"] and summary["p"].iloc[1] < 1


@pytest.mark.parametrize("separator", ",;\t|")
def test_unknown_headings_are_listed_apart(separator):
    Path("a.csv").write_text(f"Sprache{separator}Antwort\nde{separator}{GERMAN}\n", "utf-8")
    with pytest.raises(ot.InputError, match="they have: Sprache, Antwort"):
        ot.read_answers("a.csv")


def test_ones_own_prompts_are_named_by_columns_and_sampled_on_a_server():
    questions = [f"Warum ist der Himmel am Tag {day} blau?" for day in range(9)]
    pd.DataFrame({"Eingabetext": questions}).to_csv("mine.csv", index=False)
    with serving(lambda _: said(GERMAN), listing(owned_by="other")) as server:
        values = {"endpoint": server.url, "model": "m", "data": "mine.csv", "languages": ["de"], "tune": False}
        ran = execute("compare_methods", "smoke", columns={"prompt": "Eingabetext"}, temperature=1, **values)
    assert set(ran["main_answers"]["prompt"]) <= set(questions)
    assert set(ran["scored"]["temperature"]) == {1} and server.requests[-1]["temperature"] == 1


def test_a_run_is_found_in_a_deep_folder_and_an_output_dir_keeps_to_its_own():
    saving()
    saving(output_dir="exp/third", answer=ENGLISH)

    def found(**values):
        return list(Cells("paper_tables", **values).run(last="paths = named")["paths"])

    assert found() == ["score_answers", "third"]
    assert found(output_dir="exp/third") == ["third"]
    assert found(output_dir="tables") == ["score_answers", "third"]


def test_representations_reads_the_adapters_of_its_output_dir():
    for folder in ("second/runs/pip", "runs/train_pip/pip"):  # the second is the later
        Path(folder).mkdir(parents=True)
        Path(folder, "ontarget.json").write_text(json.dumps({"complete": True, "arm": "pip", "base": "some/base"}))
    panels = Cells("representations", output_dir="second").run(last="panels = ")["panels"]
    assert panels["PIP tuning"] == str(Path("second/runs/pip").absolute())


def test_a_choice_among_equals_is_called_a_tie():
    grid = ot.sweep(ot.AntiLM, gamma=[0.1, 0.3])
    dev = pd.DataFrame({"language": "de", "answer": GERMAN, "method": [method.label for method in grid]})
    assert write_up.choices(ot.score(dev), {"a": grid}, "on_target").endswith("(γ = 0.1), the first in a tie.")
    assert write_up.choices(ot.score(dev.assign(answer=[ENGLISH, GERMAN])), {"a": grid}, "on_target").endswith("0.3).")


def test_the_finding_of_a_run_sets_its_systems_apart():
    scored = ot.score(ANSWERS.rename(columns={"arm": "method"}))
    assert write_up.by_system(scored) == "On target: old 100% (n = 2); new 0% (n = 2)."
    assert write_up.by_system(scored[scored["method"] == "new"]).startswith("0 of 2 answers are on target.")


def test_a_folder_that_latex_cannot_name_keeps_its_latex_tables():
    execute("paper_tables", "smoke", output_dir="نتائج")
    assert "From the run paper" in Path("نتائج/figures/main_table.tex").read_text()
