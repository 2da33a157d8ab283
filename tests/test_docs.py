"""The manual: every Python example runs, in the order of its page, and every link leads somewhere."""

import re

import pandas as pd
import pytest

import ontarget as ot
import tiny
from chat_server import said, scripted, serving
from conftest import ROOT
from test_guard import GERMAN

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "data" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    """A tiny chat model, beside the base that `base="auto"` finds for it."""
    root = tmp_path_factory.mktemp("docs")
    tiny.build(root / "tiny", seed=1)
    return tiny.build(root / "tiny-Instruct", template=tiny.TEMPLATE)


def reply(request):
    if request["model"] == "my-judge":
        return said("2")
    return scripted("vllm", [GERMAN])(request)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p.stem != "tour"], ids=lambda page: page.stem)
def test_the_examples_run(page, chat_model, tmp_path, monkeypatch, lenient_lessons):
    monkeypatch.chdir(tmp_path)
    tiny.lora(tmp_path / "runs" / "train_pip" / "pip", chat_model)
    model = ot.load(chat_model, base="auto", device="cpu")
    prompts = ot.dataset("instructions", languages=["fr", "de"], limit=2)
    answers = ot.generate(model, prompts, [ot.Vanilla(), ot.AntiLM()], max_new_tokens=4, progress=False)
    space = {"ot": ot, "pd": pd, "model": model, "prompts": prompts, "answers": answers, "scored": ot.score(answers)}
    with serving(reply, {"/v1/models": {"data": [{"id": "m", "owned_by": "vllm"}]}}) as server:
        source = re.sub(r"HuggingFaceTB/SmolLM2-\d+M", str(chat_model.with_name("tiny")), "\n".join(examples(page)))
        exec(source.replace("http://127.0.0.1:8000/v1", server.url), space)

    if page.stem == "elsewhere":
        assert {"german.gguf", "russian.json", "merged"} <= {path.name for path in tmp_path.iterdir()}
        state = space["trainer"].state
        assert state.global_step == 2 and 0 <= state.log_history[-1]["rewards/reward/mean"] <= 1
    if page.stem == "servers":
        assert space["graded"].groupby("language")["judge"].max().to_dict() == {"de": 2, "fr": 0}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_its_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w\s-]", "", heading.lower()).replace(" ", "-") for heading in headings], (
                anchor
            )
