"""The account of failures: plots, the hardest prompts, and several files as systems."""

import re

import pandas as pd
import pytest

import ontarget as ot
from ontarget.cli import main
from ontarget.report.hypertext import highlight
from test_verdicts import ENGLISH, FRENCH

LEAD_IN = "Sure, here is the answer in French:\n\n"


@pytest.fixture
def answers():
    texts = {
        "good": [FRENCH, FRENCH, FRENCH, ENGLISH],
        "bad": [FRENCH, LEAD_IN + FRENCH, f"{FRENCH} {ENGLISH}", ENGLISH],
    }
    prompts = ["Que font-ils ?", "Où sont-ils ?", "Quel temps fait-il ?", "Quand rentrent-ils ?"]
    rows = (pd.DataFrame({"model": model, "prompt": prompts, "answer": own}) for model, own in texts.items())
    return pd.concat(rows).assign(language="fr")


def test_the_plots_count_what_happened(answers, tmp_path):
    scored = ot.score(answers)
    kinds, switches, confusion = charts = [f(scored) for f in (ot.plot.kinds, ot.plot.switches, ot.plot.confusion)]
    assert kinds.data[["whole", "preamble", "drift", "n"]].values.tolist() == [[25, 0, 0, 4], [25, 25, 25, 4]]
    curve = switches.data[switches.data["system"] == "bad"].set_index("place")["switched"]
    assert curve[[0, 50, 70, 100]].tolist() == [50, 50, 75, 75]
    cells = confusion.data.query("n > 0").set_index(["system", "detected"])["n"]
    assert cells.to_dict() == scored.groupby(["model", "detected"]).size().to_dict()
    pooled = ot.plot.confusion(scored.assign(method=scored["verdict"]), pool=["model", "method"]).data
    assert pooled.set_index("detected")["n"].to_dict() == scored["detected"].value_counts().to_dict()
    for i, chart in enumerate(charts):
        chart.save(tmp_path / str(i))
    assert len(list(tmp_path.glob("*.pdf"))) == 3


def test_plots_part_editions_and_leave_out_unanswered_rows(answers):
    scored = ot.score(answers.rename(columns={"model": "dtype"})).assign(method="Vanilla", finish="stop")
    lost = scored[:1].assign(answer="", finish="unanswered", unanswered="<refused>", verdict=None, detected=None)
    scored = pd.concat([lost, scored])
    for plot in (ot.plot.verdicts, ot.plot.kinds, ot.plot.switches):
        assert plot(scored, by="method").data.groupby("system")["n"].max().to_dict() == {"good": 4, "bad": 4}
    assert ot.plot.confusion(scored).data.groupby("system")["n"].sum().to_dict() == {"good": 4, "bad": 4}
    assert ot.plot.verdicts(scored, pool="dtype").data[["ok", "n"]].values.tolist() == [[50, 8]]
    shown = re.sub("<.*?>", "", ot.show(scored).body)
    assert "unanswered &lt;refused&gt;" in shown and shown.startswith("promptdtype")
    with pytest.raises(ot.InputError, match="no row has an answer"):
        ot.plot.verdicts(lost)


def test_nothing_failed(answers):
    scored = ot.score(answers[answers["answer"] == FRENCH])
    assert ot.plot.kinds(scored).data["whole"].sum() == ot.plot.switches(scored).data["switched"].sum() == 0
    assert ot.hardest(scored).empty and "0 of 0" in ot.show(ot.hardest(scored)).body


def test_the_hardest_prompts(answers):
    hardest = ot.hardest(ot.score(answers))
    assert hardest[["prompt", "off_target", "n"]].values.tolist()[0] == ["Quand rentrent-ils ?", 2, 2]
    assert hardest["rate"].tolist() == [1, 0.5, 0.5] and highlight(ENGLISH) in ot.show(hardest).body


@pytest.mark.parametrize("places", [["systems"], ["systems/good.csv", "systems/bad.jsonl"]])
def test_several_files_are_systems(answers, places, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("good.csv", "bad.jsonl"):
        ot.write(answers[answers["model"] == name.split(".")[0]].drop(columns="model"), f"systems/{name}")
    (tmp_path / "systems" / "README.md").write_text("Two systems.")
    assert main(["score", *places, "--baseline", "good", "--out", "scored.jsonl"]) == 0
    scored = ot.read_answers("scored.jsonl")
    assert (scored["verdict"] == "ok").groupby(scored["model"]).mean().to_dict() == {"good": 0.75, "bad": 0.25}
    assert "2 whole" in capsys.readouterr().out
    assert main(["score", "systems", "--out", "systems/all.csv"]) == 2 and "one more system" in capsys.readouterr().err
    (tmp_path / "systems" / "bad.jsonl").write_text('{"nothing": 1}')
    assert main(["score", *places]) == 2 and "bad.jsonl" in capsys.readouterr().err


def test_the_benchmarks_answers_come_with_their_prompts(data_dir):
    answers = ot.dataset("lcb_answers", data_dir=data_dir)
    published = pd.concat(map(ot.read_answers, (data_dir / "lcb" / "outputs").glob("*.csv")))
    assert sorted(answers["answer"]) == sorted(published["answer"]) and answers["prompt"].str.len().min() > 0
    asking = answers[answers["task"] == "crosslingual"]
    assert asking["location"].nunique() == 3 and asking["phrasing"].nunique() > 1
    assert asking.loc[asking["language"] == "ja", "prompt"].str.contains("Japanese").all()


def test_charts_of_one_method_keep_the_languages_and_say_when_nothing_failed():
    good = {"fr": "Le chat noir dort dans le jardin.", "de": "Die schwarze Katze schläft im Garten."}
    scored = ot.score(pd.DataFrame({"language": list(good), "answer": list(good.values()), "model": "a"}))
    both = pd.concat([scored, scored.assign(model="b")])
    assert ot.plot.verdicts(scored).data["system"].tolist() == ["fr", "de"]
    assert ot.plot.verdicts(both).data["system"].tolist() == ["a, fr", "a, de", "b, fr", "b, de"]
    for plot in (ot.plot.kinds, ot.plot.switches):
        assert [text.get_text() for text in plot(scored).figure.axes[0].texts] == ["No answer left its language"]
        assert (
            plot(ot.score(scored.assign(answer=""))).figure.axes[0].texts[0].get_text() == "No answer could be judged"
        )
        assert not plot(ot.score(scored.assign(answer=ENGLISH))).figure.axes[0].texts


def test_a_label_names_a_style_once():
    methods = [ot.Vanilla(), ot.Vanilla(style="TLP_out"), ot.PED(style="TLP_out")]
    rows = [{"method": m.label, "method_label": m.label, "method_title": m.title} for m in methods]
    scored = ot.score(pd.DataFrame(rows).assign(style=["plain", "TLP_out", "TLP_out"], language="fr", answer=ENGLISH))
    table = str(ot.table(ot.summarize(scored, metrics="lcr", by=["method", "style"])))
    assert "Vanilla, No language prompt" in table and table.lower().count("language prompt") == 3
