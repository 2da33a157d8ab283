"""How the processes of a job end."""

import subprocess
import sys

import pytest

from conftest import TORCHRUN

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads threads' names from /proc")]

START = """
import atexit, os, sys
from pathlib import Path
import ontarget as ot
from ontarget.launcher import Team

def count_gloo_threads(when):
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    Path(when + os.environ["RANK"]).write_text(str(sum("gloo" in name for name in names)))

atexit.register(count_gloo_threads, "exit")  # handlers run last to first, so this one runs after the library's
Team("cpu")  # a notebook may need the other processes before it has imported transformers
model = ot.load(sys.argv[1], device="cpu")
rows = ot.dataset("instructions", languages="fr", limit=4)
recipe = ot.Recipe(max_steps=1, batch_size=2, micro_batch_size=1)
"""
GENERATE = "ot.generate(model, rows, ot.Vanilla(), max_new_tokens=2)"
TRAIN = "ot.train(model, rows.assign(response='Oui.'), 'adapter', arm='vanilla', recipe=recipe)"


def run_job(folder, model, *lines):
    (folder / "job.py").write_text("\n".join([START, *lines]))
    return subprocess.run([*TORCHRUN, "job.py", model.name], cwd=folder, capture_output=True, text=True, timeout=200)


def counts(folder, when):
    return [int((folder / f"{when}{rank}").read_text()) for rank in range(2)]


def test_gloo_has_stopped_before_python_shuts_down(model, tmp_path):
    """A thread that is left aborts the process only now and then, so we count the threads."""
    job = run_job(tmp_path, model, GENERATE, TRAIN, "count_gloo_threads('work')")
    assert job.returncode == 0, job.stderr
    assert all(counts(tmp_path, "work"))
    assert counts(tmp_path, "exit") == [0, 0]


def test_a_process_that_fails_ends_the_job_while_the_other_waits_for_it(model, tmp_path):
    job = run_job(tmp_path, model, GENERATE, "1 / int(os.environ['RANK'])", GENERATE)
    assert job.returncode == 1
    assert "ZeroDivisionError" in job.stderr
