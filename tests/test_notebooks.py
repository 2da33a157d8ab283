"""Every notebook: each preset in process on tiny models, and two through papermill on real ones."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from html import escape
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml

import ontarget as ot
import tiny
from chat_server import case, is_trial, refused, said, serving
from conftest import ROOT, TORCHRUN
from notebook_cells import execute
from ontarget.cli import main
from ontarget.notebook import headless, parameters
from ontarget.notebook.workspace import EXAMPLE_ANSWERS
from ontarget.report.labels import markdown
from ontarget.scoring import confusion
from ontarget.storage import NOTEBOOKS
from test_paper import compiled

WRITES = {
    "tour": ["instructions.tex", "gamma_sweep.pdf"],
    "score_answers": ["by_language.md", "verdicts.png"],
    "ped_sweep": ["instructions.tex", "translation.tex", "alpha_sweep.pdf", "heatmap.pdf", "gain_against_harm.pdf"],
    "antilm_sweep": ["failure.tex", "reg.tex", "better_equal_worse.tex", "gamma_sweep.pdf", "failures.pdf"],
    "train_pip": ["figure_2_lcr.pdf", "figure_3_logp.pdf", "figure_4_lcr.pdf", "figure_5_gap.pdf", "answers.tex"],
    "learn_from_guard": ["dev.tex", "comparison.tex", "harms.tex", "bars.pdf"],
    "representations": ["figure_6_representations.pdf"],
    "compare_methods": ["comparison.tex", "gain_against_harm.pdf"],
    "paper_tables": ["across_runs.tex", "published_antilm_2_translation.tex"],
}
STANDS_ALONE = {  # what a saved table must say beside its figures
    "antilm_sweep": {"bleu.md": r"chosen on dev: .*Anti-LM \(γ = 0\.\d"},
    "train_pip": {"answers.md": "After 2 steps of 2 rows", "final_probes.md": "Model: .*After 2 steps"},
    "paper_tables": {"published_respond_1_instruction.md": "70 questions in each language"},
}
PRESETS = sorted(NOTEBOOKS.glob("presets/*/*.yaml"))
PUBLISHED = {  # the papers' settings
    "ped_sweep": {ot.PED(0.01).label, ot.PED(0.01, style="TLP_out").label, ot.PED(0.001, style="chat").label},
    "antilm_sweep": {
        method(weight, context, style="basic_authors").label
        for method, weight in [(ot.AntiLM, 0.3), (ot.PMI, 0.1)]
        for context in "xu"
    },
    "compare_methods": {ot.PED(0.01).label, ot.AntiLM(0.3).label},
}


@pytest.fixture
def judge(monkeypatch):
    with serving(lambda request: said("2") if request["model"] == "m" else refused(404, "No such model")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        yield server


def schema(name):
    declared = parameters.declared(parameters.code_of(NOTEBOOKS / f"{name}.ipynb")[0])
    return {key: parameter.kind for key, parameter in declared.items()}


def check_figures(data):
    """Every metric has a value somewhere; a plot of verdicts or points has all of its own."""
    if "value" in data:
        # Better, equal and worse count only sentences that both methods translated, and a tiny model may have none.
        counted = data[~data["metric"].isin(["better", "equal", "worse"]) | (data["n"] != 0)]
        assert len(data) and counted.groupby("metric")["value"].count().all()
    else:
        assert data[["x", "y"] if "x" in data else ["ok"]].notna().all(axis=None) and len(data)


def test_a_table_without_values_is_noticed():
    table = pd.DataFrame({"metric": ["lcr", "bleu"], "value": [50, None], "n": 4})
    check_figures(table[:1])
    with pytest.raises(AssertionError):
        check_figures(table)


def check_output(name, folder, tuned=True):
    wanted = [file for file in WRITES[name] if tuned or "_sweep" not in file]
    for file in (folder / "out" / "figures" / file for file in wanted):
        assert file.stat().st_size > 100
        check_figures(pd.read_csv(file.with_suffix(".csv")))
    assert {path.name for path in folder.iterdir()} <= {"out", "cache"}  # all that it writes is under output_dir


def tiny_models(name, tuned, base):
    """Values for whichever of a notebook's parameters name a model."""
    models = {"base": base, "chat": tuned} if name == "representations" else [base]
    return {"model": base if name == "train_pip" else tuned, "base": base, "models": models}


def check_run(name, folder):
    with contextlib.chdir(folder):
        assert main(["run", name, "--preset", "smoke", "-p", "output_dir", "out"]) == 0
    check_output(name, folder)


def tiny_values(name, folders):
    values = tiny_models(name, *map(str, folders())) | {"max_tokens": 512}  # a tiny tokenizer spells out most words
    return {key: values[key] for key in set(values) & set(schema(name))}


@pytest.mark.parametrize("name", WRITES)
def test_smoke_with_a_tiny_model(name, folders, tmp_path, request):
    if name == "learn_from_guard":
        request.getfixturevalue("lenient_lessons")
    with contextlib.chdir(tmp_path):
        execute(name, "smoke", output_dir="out", **tiny_values(name, folders))
    check_output(name, tmp_path)
    for file in (tmp_path / "out" / "figures").glob("*"):
        assert str(folders()[0].parent).encode() not in file.read_bytes(), file
    tables = [file for file in (tmp_path / "out" / "figures").glob("*.md") if file.stem != "methods"]
    assert all(f"From the run {markdown(name)} in out." in table.read_text() for table in tables)
    for table, setting in STANDS_ALONE.get(name, {}).items():
        assert re.search(setting, (tmp_path / "out" / "figures" / table).read_text())
    if shutil.which("pdflatex"):
        floats = "\\clearpage\n".join(table.with_suffix(".tex").read_text() for table in tables)
        assert not re.findall("Overfull.*|Float too large.*", compiled(tmp_path, f"Text. {floats}"))


@pytest.mark.slow
def test_the_tour_runs_headless_without_widgets_and_reports_on_other_sentences_than_it_tunes_on(tmp_path):
    check_run("tour", tmp_path)
    assert [path.name for path in (tmp_path / "out").glob("*.ipynb")] == ["tour.out.ipynb"]
    assert "jupyter.widget" not in (tmp_path / "out" / "tour.out.ipynb").read_text()
    answers = ot.read_run(tmp_path / "out" / "runs" / "answers")
    dev = set(ot.dataset("sentences", source_language="fr", split="dev")["source_text"])
    saved = ot.read_answers(tmp_path / "out" / "runs" / "scored.jsonl")
    assert len(saved) == 21  # three methods on four prompts, and three on three sentences
    reported = saved.loc[saved["family"] == "Guard", "source_text"]
    swept = answers[answers["source_text"].isin(dev)]
    cells = nbformat.read(tmp_path / "out" / "tour.out.ipynb", 4).cells
    views = [
        output.data["text/html"]
        for cell in cells
        for output in cell.get("outputs", [])
        if "text/html" in output.get("data", {})
    ]
    assert "Guard" in views[0] and "2 of 2 rows" in views[0] and any(escape(source) in views[0] for source in dev)
    assert len(reported) == 3 and not dev & set(reported) and set(swept["gamma"].dropna()) == {0, 0.3}


@pytest.mark.slow
def test_a_real_model_learns_from_its_guard(tmp_path):
    check_run("learn_from_guard", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "preset",
    [p for p in PRESETS if p.parent.name in ("passages", "gpu", "paper", "paper_bloom")],
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_large_presets_with_a_tiny_model(preset, folders, data_dir, judge, tmp_path, tmp_path_factory, capsys, request):
    """The models, the sizes, the judge, and metrics that need a download are replaced; the rest is the preset's."""
    name, given = preset.stem, yaml.safe_load(preset.read_text())
    kind = {"passages": "llama", "gpu": "qwen3", "paper": "llama", "paper_bloom": "bloom"}[preset.parent.name]
    tuned, base = map(str, folders(kind))
    small = tiny_models(name, tuned, base) | {"max_new_tokens": 2, "max_steps": 1, "shots": 1, "size": 3}
    small |= {key: 1 for key in schema(name) if key.endswith("_size") and "batch" not in key}
    small |= {
        "sources": [str(EXAMPLE_ANSWERS)],
        "understanding_languages": ["fr"],
        "understanding": given.get("understanding", [])[:1],
    }
    small |= {key: given[key][:2] for key in ("languages", "translation_languages", "directions") if key in given}
    for key in {"metrics", "translation_metrics"} & set(given):
        small[key] = [metric for metric in given[key] if metric not in ("comet", "spbleu", "mer")]
    if name == "compare_methods":
        small["adapters"] = [str(tiny.lora(tmp_path_factory.mktemp("lora"), tuned))]
    if name == "learn_from_guard":
        request.getfixturevalue("lenient_lessons")
        small |= {"learning_rates": [1e-3], "train_size": 3}
    if name == "train_pip":
        small |= {"seeds": [0], "max_tokens": 512}  # a tiny tokenizer spells out most words
        rows = ot.write(
            ot.dataset("alpaca", limit=40, data_dir=data_dir), tmp_path_factory.mktemp("rows") / "rows.jsonl"
        )
        small |= {"data": str(rows), "auxiliary_data": "training"}
    small |= {"data_dir": str(data_dir), "judge_model": "m"}
    is_fixed = preset.parent.name == "paper" and name in PUBLISHED
    with contextlib.chdir(tmp_path):
        execute(
            name, preset.parent.name, **{key: small[key] for key in set(small) & set(schema(name))}, output_dir="out"
        )
    check_output(name, tmp_path, tuned=not is_fixed)
    runs = tmp_path / "out" / "runs"
    assert bool(judge.requests) == ("judge" in given.get("metrics", []) and name != "paper_tables")
    if is_fixed:
        assert PUBLISHED[name] <= set(ot.read_run(runs / "test")["method"]) and not (runs / "dev").exists()
        assert "on dev" not in capsys.readouterr().out
    if small["understanding"]:
        assert any((runs / "answers" / "multiple_choice").iterdir())


@pytest.mark.parametrize("name", [name for name in WRITES if "metrics" in schema(name) and name != "paper_tables"])
def test_a_notebook_tries_its_judge_before_any_work(name, judge, tmp_path, monkeypatch):
    for work in ("ontarget.load", "ontarget.notebook.scorer.score"):
        monkeypatch.setattr(work, lambda *_, **__: pytest.fail("The work began."))
    values = {"metrics": ["lcr", "judge"], "output_dir": str(tmp_path)}
    with pytest.raises(ot.InputError, match="-p judge_model NAME.*-p metrics lcr"):
        execute(name, "smoke", **values)
    with pytest.raises(ot.InputError, match="trial.*No such model"):
        execute(name, "smoke", judge_model="retired", **values)
    assert len(judge.requests) == 1


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("antilm_sweep", {"metrics": ["bleu", "mer"], "directions": ["en-fr"]}, "take 'mer' out of metrics"),
        ("ped_sweep", {"metrics": ["lpr"], "languages": ["zh"]}, "jieba"),
        ("ped_sweep", {"metrics": ["wpr"], "languages": ["ja"]}, "words"),
    ],
)
def test_what_a_metric_lacks_is_named_before_any_work(name, values, message, tmp_path, monkeypatch):
    monkeypatch.setattr("ontarget.load", lambda *_, **__: pytest.fail("The work began."))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setitem(sys.modules, "jieba", None)
    confusion._tokeniser.cache_clear()
    confusion._check_lines.cache_clear()
    with pytest.raises(ot.InputError, match=message):
        execute(name, "smoke", output_dir=str(tmp_path), **values)


@pytest.mark.slow
def test_compare_methods_goes_by_useful_answers_where_there_is_gold(folders, tmp_path, capsys):
    tuned, base = map(str, folders())
    ran = execute("compare_methods", "smoke", model=tuned, base=base, data="passages", output_dir=str(tmp_path))
    said = capsys.readouterr().out
    assert list(ran["summary"]["metric"].unique()[:2]) == ["useful", "correct"]
    assert "Chosen on dev by Useful" in said and "So far: Vanilla has 0% useful" in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values", "graded"),
    [
        ("ped_sweep", {"metrics": ["lcr", "judge"]}, "answers"),
        ("ped_sweep", {"translation_metrics": ["chrf", "judge"]}, "translations"),
        ("compare_methods", {"metrics": ["judge"]}, "pd.concat([tuning, answers.query('set == \"main\"')])"),
    ],
)
def test_the_judge_gets_only_what_it_was_asked_to_grade(name, values, graded, folders, judge, tmp_path, monkeypatch):
    monkeypatch.setattr("ontarget.scoring.judge.scores_zero", lambda _: False)  # a tiny model's answers mostly do
    tuned, base = map(str, folders())
    ran = execute(name, "smoke", model=tuned, base=base, judge_model="m", output_dir=str(tmp_path), **values)
    sent = [case(request) for request in judge.requests if not is_trial(request)]
    rows = eval(graded, ran)
    texts = rows["source_text" if graded == "translations" else "prompt"]
    assert len(sent) == len(set(zip(texts, rows["answer"])))
    assert all(any(one["request"].endswith(text) for text in texts) for one in sent)


def test_a_misspelt_name_in_a_preset_is_refused(tmp_path):
    (tmp_path / "mine.yaml").write_text("modle: x")
    with pytest.raises(ot.InputError, match="Did you mean 'model'"):
        headless.run("ped_sweep", str(tmp_path / "mine.yaml"), {"output_dir": tmp_path})


def test_presets_are_complete_and_valid_and_notebooks_have_no_outputs():
    assert {(p.parent.name, p.stem) for p in PRESETS} >= {
        (p, n) for p in ("smoke", "laptop", "gpu", "paper") for n in WRITES
    } - {("paper", "learn_from_guard")}  # it is no paper's experiment
    for preset in PRESETS:
        for key, value in yaml.safe_load(preset.read_text()).items():
            parameters.convert(key, value, schema(preset.stem)[key])
            assert key != "judge_model"  # hosted models are retired, and the user pays
    for name in WRITES:
        cells = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells
        assert not [cell for cell in cells if cell.get("outputs") or cell.get("execution_count")]


@pytest.mark.parametrize("name", WRITES)
def test_a_notebook_is_an_essay_in_public_names(name):
    cells = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert "$$" in prose and re.search(r"\(https://(arxiv|aclanthology)\.org", prose) and "## The finding" in prose
    links = re.findall(r"\]\((\w+\.ipynb)\)", prose)
    assert links and all((NOTEBOOKS / link).is_file() for link in links)
    declarations, code = parameters.code_of(NOTEBOOKS / f"{name}.ipynb")
    assert all("# " in line for line in declarations.splitlines() if line)
    assert set(re.findall(r"(?:from|import) ontarget\.(\w+)", "\n".join(code))) == {"interrupts", "notebook"}
    assert not set(schema(name)) & set(parameters.assigned_names("\n".join(code)))
    assert "work.save(" in code[-1]


def test_plain_papermill_refuses_an_unknown_parameter(tmp_path):
    command = [
        sys.executable,
        "-m",
        "papermill",
        NOTEBOOKS / "tour.ipynb",
        "out.ipynb",
        "-f",
        NOTEBOOKS / "presets/smoke/tour.yaml",
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(
        [*command, "-p", "gamas", "0.1"], cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert ran.returncode and "'gamas' is not a parameter of tour" in ran.stderr and not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "tuor"], "Did you mean 'tour'"),
        (["run", "tour", "--preset", "smok"], "Did you mean 'smoke'"),
        (["run", "tour", "-p", "modle", "x"], "Did you mean 'model'"),
        (["run", "score_answers", "-p", "answers_file", "nothing.csv"], "was not found"),
    ],
)
def test_a_failed_run_exits_non_zero_with_one_line(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("endpoint", "http://me:s3cret@127.0.0.1:9/v1"),
        ("model", "HTTPS://me:s3cret@127.0.0.1:9"),
        ("adapters", "[a, 'http://me:s3cret@127.0.0.1:9']"),
        ("no_parameter", "http://me:s3cret@127.0.0.1:9"),
    ],
)
def test_a_password_is_refused_before_anything_is_written(name, value, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump({name: value}))
    for flags in (["-p", name, value], ["--preset", "mine.yaml"]):
        assert main(["run", "compare_methods", *flags]) == 2
        printed = "".join(capsys.readouterr())
        assert "ONTARGET_ENDPOINT_KEY" in printed and "s3cret" not in printed
    assert os.listdir(tmp_path) == ["mine.yaml"]


def test_the_executed_notebook_of_another_run_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = tmp_path / "runs" / "score_answers" / "score_answers.out.ipynb"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("of another run")
    output = headless.run("score_answers", None, {})
    assert output == Path("runs/score_answers_2/score_answers.out.ipynb") and earlier.read_text() == "of another run"
    assert output.with_name("scored.jsonl").is_file() and len(list(tmp_path.rglob("*.ipynb"))) == 2


def test_ctrl_c_ends_a_run_with_one_line(tmp_path):
    waiting = nbformat.v4.new_code_cell("import time\nprint('working', flush=True)\ntime.sleep(600)")
    notebook = nbformat.read(NOTEBOOKS / "score_answers.ipynb", 4)
    notebook.cells.insert(0, waiting)
    nbformat.write(notebook, tmp_path / "a.ipynb")
    code = (
        "import signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job inherits it ignored
        "from ontarget.cli import main; exit(main(['run', 'a.ipynb']))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as child:
        assert child.stdout.readline() == "working\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[1] == "ontarget: interrupted. Run the same command to go on.\n"
    assert child.returncode == 130
    assert [path.name for path in tmp_path.glob("runs/a/*.ipynb")] == ["a.unfinished.ipynb"]


@pytest.mark.slow
def test_under_torchrun_the_judge_grades_each_answer_once(judge, tmp_path):
    (tmp_path / "job.py").write_text(
        "import pandas as pd\n"
        "from ontarget.notebook.scorer import Scorer\n"
        "answers = pd.DataFrame({'prompt': 'Was nun?', 'answer': ['Wir gehen nach Hause.'], 'language': 'de'})\n"
        "scored = Scorer(['judge'], 'auto', ['de'], None, 'm', 'grades')(answers)\n"
        "assert scored['judge'].tolist() == [2]\n"
    )
    subprocess.run([*TORCHRUN, "job.py"], cwd=tmp_path, check=True, timeout=200)
    assert sum(not is_trial(request) for request in judge.requests) == 1


@pytest.mark.slow
def test_the_wheel_works_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")

    def call(code):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert call("from ontarget.storage import DATA; print(DATA)").stdout.startswith(str(tmp_path))
    verb = "from ontarget.cli import main; exit(main({}))".format
    assert call(verb(["init", "mine"])).returncode == 0
    assert len(list(tmp_path.glob("mine/presets/*/*.yaml"))) == len(PRESETS)
    assert call(verb(["run", "mine/score_answers.ipynb", "--preset", "smoke"])).returncode == 0
    (tmp_path / "mine" / "tour.ipynb").write_text("my work")
    assert (
        "differs" in call(verb(["init", "mine"])).stderr and (tmp_path / "mine" / "tour.ipynb").read_text() == "my work"
    )
