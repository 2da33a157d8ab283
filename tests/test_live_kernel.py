"""The notebooks as people use them: one kernel, whose cells are edited and run again."""

import json
import os
import re

import nbformat
import pandas as pd
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from ontarget.storage import NOTEBOOKS

ENGLISH = "The air scatters the blue light of the sun more than the red."


def read(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)


def parameters_cell(notebook):
    return next(one for one in notebook.cells if "parameters" in one.metadata.get("tags", []))


class Session:
    """Several notebooks in one kernel."""

    def __init__(self, client):
        self.client, self.notebook = client, None

    def run(self, name, *lines, only=None):
        """Run all, with `lines` added to the parameters, up to the first error. Returns the cells that ran."""
        self.client.nb = notebook = read(name)
        parameters_cell(notebook).source += "".join(f"\n{line}" for line in lines)
        ran = []
        for i, one in enumerate(notebook.cells):
            if one.cell_type == "code" and (only is None or only in one.source):
                ran.append(self.client.execute_cell(one, i))
                if any(output.output_type == "error" for output in one.outputs):
                    break
        return ran


def outputs(cells):
    return [output for one in cells for output in one.outputs]


def text(cells):
    parts = [[out.get("text", ""), *out.get("traceback", []), *out.get("data", {}).values()] for out in outputs(cells)]
    return "\n".join(str(part) for own in parts for part in own)


def succeeded(cells):
    assert not [out.evalue for out in outputs(cells) if out.output_type == "error"]
    return text(cells)


@pytest.fixture
def session(tmp_path):
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(read("tour"), km=manager, allow_errors=True)
    with client.setup_kernel(cwd=str(tmp_path), env=dict(os.environ), cleanup_kc=True):
        yield Session(client)


@pytest.mark.slow
def test_scoring_ones_own_file(session, tmp_path):
    assert "BUILT-IN EXAMPLE" in succeeded(session.run("score_answers"))
    assert "Built-in example" in (tmp_path / "figures/score_answers/by_language.tex").read_text()
    assert "BUILT-IN EXAMPLE" in succeeded(session.run("paper_tables"))

    (error,) = outputs(session.run("score_answers", 'answer_file = "mine.csv"'))
    assert error.traceback == [f"InputError: {error.evalue}"] and "'answer_file' is not a parameter" in error.evalue

    wrong = {"de": 25, "es": 25, "it": 25, "fr": 26}  # of 26, so that French is the worst, and comes last
    rows = [(tag, f"{ENGLISH} {i}") for tag, count in wrong.items() for i in range(count)]
    rows += [("de", "Die Luft streut das blaue Licht der Sonne stärker als das rote.")]
    rows += [("es", "El aire dispersa la luz azul del sol más que la luz roja.")]
    rows += [("it", "L'aria diffonde la luce blu del sole più della luce rossa.")]
    pd.DataFrame(rows, columns=["language", "answer"]).to_csv(tmp_path / "mine.csv", index=False)
    ran = session.run("score_answers", 'answers_file = "mine.csv"')
    said = succeeded(ran)
    assert f"Read 104 answers from {tmp_path / 'mine.csv'}" in said and "example" not in said.lower()
    assert str(tmp_path / "figures" / "score_answers") in said and "Lowest is fr (0 of 26)" in said
    failures = text([one for one in ran if "ot.failures" in one.source])
    assert re.findall(r"wanted: (\w+)", failures)[:4] == ["fr", "de", "es", "it"] and "20 of 101 rows" in failures
    assert "Read 104 answers" in succeeded(session.run("paper_tables"))


def test_stop_waits_for_an_import_and_then_stops_the_cell(session, tmp_path):
    def run(source):
        session.client.nb.cells.append(nbformat.v4.new_code_cell(source))
        return [session.client.execute_cell(session.client.nb.cells[-1], len(session.client.nb.cells) - 1)]

    press_stop = "import signal\nsignal.raise_signal(signal.SIGINT)\n"
    (tmp_path / "heavy.py").write_text(f"{press_stop}is_whole = True\n")
    (tmp_path / "endless.py").write_text(f"{press_stop}{press_stop}print('ran on')\n")
    succeeded(session.run("paper_tables", only="import glob"))

    for source in ("import heavy\nprint('ran on')", "import endless", f"{press_stop}print('ran on')"):
        assert [output.get("ename") for output in outputs(run(source))] == ["KeyboardInterrupt"]
    assert succeeded(run("import sys\nprint(sys.modules['heavy'].is_whole, sys.gettrace())")) == "True None\n"


@pytest.mark.slow
def test_training_and_what_follows_it(session, folders, tmp_path):
    small = [f"model = {str(folders()[1])!r}", "max_tokens = 512", "batch_size = 2", "probe_size = 2", "test_size = 2"]
    small += ["max_new_tokens = 2", "seeds = [0, 1]"]
    ran = session.run("train_pip", *small, "max_steps = 2")
    assert "is higher in" in succeeded(ran) and "100%" in text(ran) and " 0%|" not in text(ran)
    assert "widget" not in json.dumps(outputs(ran))
    in_red = "".join(out.text for out in outputs(ran) if out.get("name") == "stderr")
    assert all(line in text(ran) and line not in in_red for line in ("float32 on cpu", " too long"))
    assert any("image/png" in out.get("data", {}) for out in outputs(session.run("train_pip", only="ot.train(")))
    one, other = ((tmp_path / "runs/train_pip" / f / "adapter_model.safetensors") for f in ("pip", "pip_seed1"))
    assert one.read_bytes() != other.read_bytes()

    for sources in ([], ['sources = ["runs/train_pip"]']):
        said = succeeded(session.run("paper_tables", *sources))
        assert "2 training seeds" in said and "example" not in said.lower()
    succeeded(session.run("representations", "size = 3"))
    points = pd.read_csv(tmp_path / "figures/representations/figure_6_representations.csv")
    assert list(points["model"].unique()) == ["Base", "Vanilla tuning", "PIP tuning"]
