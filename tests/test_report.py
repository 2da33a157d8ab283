"""Tables, figures and views: right numbers, and users' text stays text."""

import shutil
import subprocess

import pandas as pd
import pytest

import ontarget as ot
from ontarget.scoring.statistics import holm
from test_metrics import verdicts

NASTY = r"_a$\frac{%}&#<b>|[x]"


@pytest.fixture
def scored():
    rows = verdicts(**{"Vanilla": [0] * 16 + [1] * 4, NASTY: [1] * 18 + [0] * 2})
    rows = pd.concat([rows, rows.assign(language="de")])
    gamma = rows["method"].map({NASTY: 0.3})
    return rows.assign(
        model="m_1", gamma=gamma, id=rows["question"], prompt=NASTY, answer="<script>x</script>", spans=[[[0, 3]]] * 80
    )


@pytest.fixture
def summary(scored):
    return ot.summarize(scored, metrics=["on_target", "echo"], baseline="Vanilla", average=True)


def test_tables_mark_the_best_and_the_significant_and_escape_text(summary, tmp_path):
    table = ot.table(summary).save(tmp_path / "t")
    assert table.values.loc[("on_target", NASTY), "avg"] == 90
    assert "**90.0**\\*" in table.to_markdown() and "**10.0**" in table.to_markdown() and "\\|" in table.to_markdown()
    assert "\\textbf{90.0}$^{*}$" in table.to_latex() and "n = 20" in table.to_latex() and "m\\_1" in table.to_latex()
    assert "&lt;b&gt;" in table.to_html() and len(pd.read_csv(tmp_path / "t.csv")) == 16


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.filterwarnings("ignore:No installed font")
def test_figures_embed_truetype_and_keep_labels(scored, summary, tmp_path):
    by_method = ot.summarize(scored.replace("Vanilla", "基线 आधार"), metrics=["on_target", "echo"], by="method")
    charts = [
        ot.plot.heatmap(summary),
        ot.plot.verdicts(scored),
        ot.plot.bars(by_method),
        ot.plot.sweep(ot.summarize(scored, metrics="on_target", by=["model", "gamma"]), "gamma"),
        ot.plot.gain_against_harm(by_method),
    ]
    for chart in charts:
        chart.save(tmp_path / "f")
        pdf = (tmp_path / "f.pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf and len(pd.read_csv(tmp_path / "f.csv")) == len(chart.data)
    assert NASTY in [text.get_text() for text in chart.figure.legends[0].get_texts()]
    assert chart.figure.get_figwidth() == 3.03


@pytest.mark.filterwarnings("error:Glyph")
def test_a_character_that_no_font_has_is_drawn_as_its_code_point(summary):
    with pytest.warns(UserWarning, match="No installed font"):
        chart = ot.plot.heatmap(summary.replace("Vanilla", "a\U000e0fff"))
    assert chart._repr_png_() and chart.figure.axes[0].get_yticklabels()[0].get_text() == "a<U+E0FFF>"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_exports_compile_in_two_columns(summary, tmp_path):
    ot.table(summary).save(tmp_path / "table")
    ot.plot.heatmap(summary, width="column").save(tmp_path / "figure")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\input{table}\includegraphics{figure.pdf}\end{document}"
    )
    log = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True)
    assert log.returncode == 0, log.stdout


def test_views_escape_and_highlight(scored):
    for html in (ot.show(scored)._repr_html_(), ot.browse(scored, "gamma")._repr_mimebundle_()["text/html"]):
        assert "<script>" not in html and ">&lt;sc</b>ript" in html and 'dir="auto"' in html


def test_published_figures_are_marked_and_agree_with_themselves():
    by_language, overall = (ot.published("respond", table=n, task="instruction") for n in (7, 2))
    ped = by_language.query("method == 'PED' and metric == 'lcr' and language != 'en'")["value"].mean()
    assert ped == pytest.approx(overall.query("method == 'PED' and metric == 'lcr'")["value"].item(), abs=1e-3)
    assert (
        "(published)" in ot.table(overall, across="model").to_markdown() and "72.6" in ot.table(overall).to_markdown()
    )


def test_holms_correction_by_hand():
    p = pd.Series({"a": 0.04, "b": 0.01, "c": 0.03, "d": 0.6, "e": 0.7})
    assert holm(p).to_dict() == pytest.approx({"a": 0.12, "b": 0.05, "c": 0.12, "d": 1, "e": 1})


@pytest.mark.parametrize(("others", "advice"), [({}, "Use new"), ({"b": 2}, "Use new"), ({"b": 19}, "Too few")])
def test_a_recommendation_pays_for_every_remedy_tried(others, advice):
    passed = {"prompt": 20, "new": 26, **others}  # p = 2 / 2**6 for the new one
    scored = verdicts(**{name: [1] * count + [0] * (40 - count) for name, count in passed.items()})
    summary = ot.summarize(scored, metrics="on_target", by="method", baseline="prompt")
    assert f"can win. {advice}" in ot.recommend(summary, prompt="prompt")


def test_choosing_and_recommending():
    mild, strong = ot.sweep(ot.PMI, alpha=[0.1, 0.5])
    assert ot.choose(verdicts(**{mild.label: [1, 0], strong.label: [1, 1]}), {"PMI": [mild, strong]}) == {"PMI": strong}
    assert ot.choose(verdicts(**{mild.label: [1, 0], strong.label: [0, 1]}), {"PMI": [mild, strong]}) == {"PMI": mild}
    for ahead, advice in ((2, "Too few prompts to tell"), (12, "Use new")):
        scored = verdicts(prompt=[0] * 15 + [1] * 15, new=[1] * ahead + [0] * (15 - ahead) + [1] * 15)
        scored["finish"] = scored["method"].map({"prompt": "stop", "new": "length"})
        said = ot.recommend(
            ot.summarize(scored, metrics=["on_target", "cut_off"], by="method", baseline="prompt"), prompt="prompt"
        )
        assert f"can win. {advice}" in said and ("Cut off (%) 100.0 against 0.0" in said) == (ahead == 12)
