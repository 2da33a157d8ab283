"""The lines that a user is given to paste: those of `docs/elsewhere.md`, and the last of `compare_methods`."""

import contextlib
import re

import ontarget as ot
import tiny
from chat_server import said, serving
from conftest import ROOT
from test_guard import GERMAN


def test_the_page_runs(folders, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "elsewhere.md").read_text("utf-8"), re.DOTALL)
    tiny.lora(tmp_path / "runs" / "train_pip" / "pip", folders()[0])
    with serving(lambda _: said(GERMAN)) as server, contextlib.chdir(tmp_path):
        source = "\n".join(blocks).replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(folders()[0]))
        exec(source.replace("http://127.0.0.1:8000/v1", server.url), space := {})
    assert len(space["answers"]) == 6 and len(ot.read_run(tmp_path / "runs" / "mine")) == 2
    assert {"german.gguf", "russian.json", "merged"} <= {path.name for path in tmp_path.iterdir()}
    state = space["trainer"].state
    assert state.global_step == 2 and 0 <= state.log_history[-1]["rewards/reward/mean"] <= 1
