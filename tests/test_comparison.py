"""The cells of `compare_methods`: its sets, its count of compute, a run on a server, and the lines that it gives."""

import math
from types import SimpleNamespace

import pandas as pd
import pytest

import ontarget as ot
from chat_server import refused, said, scripted, serving
from notebook_cells import Cells, execute
from ontarget.notebook.inputs import with_system
from test_meaning import GEBOREN
from test_repairs import BORN, INVENTED
from test_servers import listing

GERMAN = "Die Luft streut das blaue Licht der Sonne stärker als das rote."
ENGLISH = "The air scatters the blue light of the sun more than the red."
STEERING = {"languages": ["fr", "de"], "split": "dev", "limit": 3, "data_dir": None}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_harm_sets():
    rows = Cells("compare_methods", harm_size=4, languages=["fr", "de"]).run(last="harm_sets =")["harms"]
    english, asking, translating = (rows[rows["set"] == name] for name in ("english", "crosslingual", "translation"))
    held_out = set(ot.dataset("instructions", languages="en", split="test")["prompt"])
    assert rows["id"].is_unique and english["language"].tolist() == ["en"] * 4 and set(english["prompt"]) <= held_out
    assert asking["language"].tolist() == ["fr", "fr", "de", "de"]
    for prompt, name in zip(asking["prompt"], ["French", "French", "German", "German"]):
        assert prompt.removesuffix(f" Reply in {name}.") in held_out - {prompt}
    pairs = ot.dataset("sentences", languages="fr,de", split="test").set_index("reference")
    assert sorted(translating["language"]) == ["de", "de", "fr", "fr"] and "source_text" not in rows
    for prompt, reference, language in translating[["prompt", "reference", "language"]].values:
        name = {"fr": "French", "de": "German"}[language]
        assert prompt == f"Translate into {name}: {pairs.loc[reference, 'source_text']}"
    with pytest.raises(ot.InputError, match="tests English by itself"):
        Cells("compare_methods", languages=["en"]).run()


def test_the_remedies_must_find_the_language_of_forty_prompts_in_each_harm_set():
    posed = Cells("compare_methods").run(last="harm_sets =")["posed"]
    assert (posed["language"] == "auto").tolist() == (posed["set"] != "main").tolist()
    assert posed["set"].value_counts().drop("main").min() >= 40


def test_the_system_prompt_goes_to_rows_that_have_none():
    assert with_system(pd.DataFrame({"prompt": ["a"]}), "Be brief.")["system"].tolist() == ["Be brief."]
    systems = with_system(pd.DataFrame({"system": ["Mine", None, " "]}), "Be brief.")["system"]
    assert systems.tolist() == ["Mine", *["Be brief."] * 2]


def test_steering_learns_from_no_test_prompt(folders):
    cells = Cells("compare_methods", "smoke", model=str(folders()[0]), base=None, tune=False).run(last="grids =")
    sentences = cells["grids"]["Steering"][0].sentences
    prompts = "\n".join(cells["test"]["prompt"])
    assert len(sentences) == 2 and not any(
        text in prompts for text in [*sentences["source_text"], *sentences["reference"]]
    )
    ot.write(pd.DataFrame({"language": "fr", "prompt": sentences["reference"]}), "mine.csv")
    with pytest.raises(ot.InputError, match="also test prompts"):
        cells.run(data="mine.csv")


def compute(model, prompts, methods, answers):
    cells = Cells("compare_methods", posed=prompts, phrases=None).define("with_compute")
    return cells["with_compute"](model, answers, methods)["compute"].tolist()


def test_compute_counts_each_stream_for_an_answer_as_long_and_what_was_given_up(model, instructions):
    prompts = instructions[:1]
    methods = [ot.Vanilla(), ot.AntiLM(), ot.PMI(), ot.Guard(), ot.Restate()]
    answers = pd.DataFrame({"method": [method.label for method in methods], "decoded_tokens": [None] * 3 + [11, 31]})
    answers = answers.assign(id=prompts["id"][0], token_ids=[[7] * 10] * 5, finish="stop")
    answers["restating_prompt_tokens"] = [None] * 4 + [40]
    plain = len(ot.preview(model, prompts, ot.Vanilla())["token_ids"][0]) + 10
    alone = len(model.tokenizer(prompts["prompt"][0]).input_ids)
    expected = [1, (plain + alone) / plain, (plain + alone + 10) / plain, 1, (plain + 20 + 40) / plain]
    assert compute(model, prompts, methods, answers) == pytest.approx(expected)


@pytest.mark.parametrize(
    "method",
    [
        ot.Vanilla(style="TLP"),
        ot.PED(0.1) + ot.AntiLM(0.5),
        ot.ScriptBoost(math.inf),
        ot.Steer(1, 2.0, ot.dataset("sentences", **STEERING)),
        ot.Guard(ot.LCD(0.9), lookahead=8),
        ot.Restate(),
    ],
    ids=lambda method: method.family,
)
def test_the_lines_make_the_same_method(model, method, monkeypatch, capsys):
    test = ot.dataset("passages", languages="de", limit=1)
    cells = Cells("compare_methods", "smoke", model=model.name, data="passages").run(last="Workspace(")
    cells.namespace |= {"chat": model, "methods": [method], "test": test, "steering_source": STEERING}
    cells.namespace |= {"both": None, "prompt": None, "gain": None, "adapter_folders": {}}
    monkeypatch.setattr("ontarget.notebook.favoured", lambda *_, **__: method.label)
    monkeypatch.setattr(ot, "reply", lambda *given, real=ot.reply, **more: real(*given, **more, max_new_tokens=6))
    capsys.readouterr()
    cells.run("def source_of", "import ontarget as ot\n\nmodel")

    lines = capsys.readouterr().out
    assert "language=" not in lines.rpartition("#")[0]  # so they serve a question in any language
    replies = []
    pasted = {"print": replies.append}
    exec(lines, pasted)
    assert (pasted["method"].identity, pasted["method"].edition) == (method.identity, method.edition)
    assert replies == [ot.reply(model, test.iloc[0], method)]


@pytest.mark.parametrize(("second_answer", "leader"), [(GERMAN, "second"), (ENGLISH, "first")])
def test_in_a_tie_the_leader_has_answers_to_read(second_answer, leader, capsys):
    rows = pd.DataFrame({"method": ["first", "second"], "answer": [ENGLISH, second_answer], "question": "1"})
    scored = ot.score(rows.assign(language="de", gold="1989", method_title=rows["method"]))
    summary = ot.summarize(scored, metrics=["useful", "on_target"], by="method")
    cells = Cells("compare_methods", summary=summary, gain="useful", main_answers=scored).define()
    shown = []
    cells.namespace["ot"] = SimpleNamespace(show=lambda answers, **_: shown.extend(answers["method"]))
    cells.run("leader = ", "leader = ")
    assert shown == [leader] and ("These failed" in capsys.readouterr().out) == (leader == "first")


def test_the_comparison_runs_on_a_server_and_says_what_it_left_out(capsys):
    unanswerable = ot.sample(ot.dataset("instructions", languages="de", split="test"), 12)["prompt"][1]

    def reply(request):
        if unanswerable in request["messages"][-1]["content"]:
            return refused(400, "Not this one")
        return said(GERMAN if request.get("temperature") else ENGLISH)

    with serving(reply) as server:
        values = {"endpoint": server.url, "model": "m", "languages": ["de"], "test_size": 12}
        summary = execute("compare_methods", "smoke", **values)["summary"]
        printed = capsys.readouterr().out
        exec(printed[printed.index("import ontarget") : printed.index("Saved 60 rows")], {"url": server.url})
    assert capsys.readouterr().out == GERMAN + "\n"
    assert "Use Retry" in printed and "127.0.0.1" not in printed and "no answer to 4 of 60 requests" in printed
    assert "Left out: Guard. Guard needs a server that goes on" in printed and "Left out: Language prompt." in printed
    by_metric = summary.set_index("metric")
    assert by_metric.loc["on_target", "value"].tolist() == [0, 0, 1, 0] and set(by_metric.loc["on_target", "n"]) == {11}
    assert by_metric.loc["compute", "value"].tolist() == [1, 1, 2, 2]


def test_on_a_server_that_continues_the_guards_run_and_the_advice_goes_by_meaning(toy_encoder, capsys):
    """The likeliest German answer is an invention, which the plain guard and the prompts take."""
    texts = [start + text for start in ("", "Antworte auf Deutsch: ") for text in (BORN, INVENTED, GEBOREN)]
    texts.remove(f"Antworte auf Deutsch: {BORN}")
    with serving(scripted("vllm", texts), listing(owned_by="vllm")) as server:
        values = {"endpoint": server.url, "model": "m", "languages": ["de"], "test_size": 12, "max_new_tokens": 20}
        ran = execute("compare_methods", "smoke", encoder="LaBSE", leave_out=["Retry", "Restate"], **values)
    table = ran["summary"].pivot(index="method_title", columns="metric", values="value")
    assert table["on_target"].to_dict() == dict.fromkeys(table.index, 1) | {"Vanilla": 0}
    assert table["faithful"].to_dict() == dict.fromkeys(table.index, 0) | {
        "Vanilla": 1,
        "Faithful guard (candidates 16)": 1,
    }
    printed = " ".join(capsys.readouterr().out.split())
    assert "Use Faithful guard" in printed and "method = ot.Guard(faithful=True)" in printed


@pytest.mark.parametrize(("kind", "styles"), [("vllm", 10), ("other", 5)])
def test_ped_sweep_compares_the_prompts_on_a_server(kind, styles, capsys):
    with serving(lambda _: said(GERMAN), listing(owned_by=kind)) as server:
        values = {"endpoint": server.url, "model": "m", "styles": ["SLP", "ELP", "ELP_out", "TLP", "ICL1"]}
        scored = execute("ped_sweep", "smoke", **values)["scored"]
    assert (
        scored["style"].nunique() == styles and "Left out: PED. PED needs the model's logits" in capsys.readouterr().out
    )
