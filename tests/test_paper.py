"""What goes into a paper unedited: names, emphasis, LaTeX that fits, figures that read one way, and the methods."""

import itertools
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import ontarget as ot
from conftest import ROOT
from ontarget.notebook import replicates
from ontarget.report import names
from test_metrics import verdicts

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")


@pytest.mark.parametrize(
    ("method", "name"),
    [
        (ot.Vanilla(style="TLP_out"), "Language prompt"),
        (ot.AntiLM(0.3), "Anti-LM (γ = 0.3)"),
        (ot.AntiLM(0.3, "u"), "Anti-LM (instruction, γ = 0.3)"),
        (ot.PED(0.01, style="TLP_out"), "PED (α = 0.01), language prompt"),
        (ot.PED(0.01) + ot.AntiLM(0.1), "PED (α = 0.01) + Anti-LM (γ = 0.1)"),
        (ot.AdaptiveScriptBoost(float("inf")), "Adaptive boost (bonus ∞, margin 0.8)"),
        (ot.Guard(ot.PMI(0.1)), "Guard (candidates 16) over PMI (source, α = 0.1)"),
    ],
)
def test_methods_have_readers_names(method, name):
    assert names.method(method.label) == name


def test_names_that_are_not_ours_or_would_clash_stay():
    own = ["My-PED(x=1)", "Guardian", "gpt-4 [new]", "Vanilla", "vanilla"]
    assert list(names.of_column("method", own).values()) == own
    assert list(names.of_column("model", ["a/m", "b/m", "a/n"]).values()) == ["a/m", "b/m", "n"]


def summary_of(baseline="Vanilla", **passed):
    rows = verdicts(**{name: [1] * count + [0] * (40 - count) for name, count in passed.items()})
    return ot.summarize(rows, metrics="on_target", by="method", baseline=baseline)


@pytest.mark.parametrize(
    ("passed", "bold"),
    [
        ({"Vanilla": 20, "a": 22}, []),
        ({"Vanilla": 20, "a": 27}, ["67.5"]),  # the intervals overlap, and the paired test tells them apart
        ({"Vanilla": 10, "a": 30, "b": 29}, []),
        ({"Vanilla": 10, "a": 38, "b": 20}, ["95.0"]),
        ({"Vanilla": 38, "a": 20}, ["95.0"]),
    ],
)
def test_only_a_clear_lead_is_bold(passed, bold):
    assert re.findall(r"\*\*([\d.]+)\*\*", ot.table(summary_of(**passed)).to_markdown()) == bold


def test_a_figure_that_was_tested_only_in_part_has_no_star():
    rows = verdicts(Vanilla=[0] * 10, a=[1] * 10 + [0] * 90)
    summary = ot.summarize(rows, metrics="on_target", by="method", baseline="Vanilla")
    assert summary["p"][1] < 0.05 and "10.0 [" in str(ot.table(summary)) and "No star" in str(ot.table(summary))


def test_caption_label_renaming_and_order(tmp_path):
    prompt = "Vanilla [TLP_out]"
    summary = summary_of(prompt, **{prompt: 10, "a": 20, "b": 30})
    options = {"caption": "50% & more", "label": "tab:a_b", "rename": {"a": "Ours", "on_target": "OK"}, "order": "b"}
    table = ot.table(summary, **options).save(tmp_path / "t.tex")
    assert [line.split("  ")[0] for line in str(table).splitlines()[2:6]] == ["", "b", "Language prompt", "Ours"]
    assert "against Language prompt" in str(table) and "| OK |" in table.to_markdown()
    assert "\\caption{50\\% \\& more}\n\\label{tab:a_b}" in (tmp_path / "t.tex").read_text()
    assert list(pd.read_csv(tmp_path / "t.csv")["method"]) == [prompt, "a", "b"]
    assert "{table}" in table.to_latex() and "{table*}" in ot.table(summary, width="page").to_latex()
    for wrong in ({"label": "a}b"}, {"order": ["c"]}, {"rename": {"c": "d"}}, {"width": "wide"}):
        with pytest.raises(ot.InputError, match=next(iter(wrong))):
            ot.table(summary, **wrong)
    with pytest.raises(ot.InputError, match="same name"):
        str(ot.table(summary, rename={"a": "b"}))


def grid(methods, languages, metrics=("on_target",), **columns):
    rows = pd.DataFrame(itertools.product(methods, languages, metrics), columns=["method", "language", "metric"])
    value = np.random.default_rng(0).uniform(0.2, 0.9, len(rows))
    figures = {"value": value, "low": value - 0.1, "high": 1.0, "n": 9, "p": 0.01, "signature": ""}
    return pd.concat([pd.DataFrame(columns, index=rows.index), rows.assign(**figures)], axis=1)


def compiled(folder, body, size="11pt"):
    """In a page of the ACL template's measures."""
    (folder / "paper.tex").write_text(
        f"\\documentclass[twocolumn,a4paper,{size}]{{article}}\\usepackage[margin=2.5cm,columnsep=0.6cm]{{geometry}}"
        f"\\usepackage{{booktabs}}\\begin{{document}}{body}\\end{{document}}"
    )
    ran = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
    return ran.stdout


@needs_latex
def test_tables_of_any_size_fit_without_shrinking(tmp_path):
    written = []
    for count, languages, width in itertools.product((2, 40), (1, 3, 12), (None, "column")):
        methods = [f"PED(alpha={i}) + Anti-LM(x)(gamma=0.3) [ELP_out]" if i % 2 else "W" * i for i in range(count)]
        table = ot.table(grid([*methods[1:], "a"], [f"l{i}" for i in range(languages)]), width=width)
        written.append(table.to_latex())
        assert len(re.findall(r"\\scriptsize \[", written[-1])) == count * languages
    assert not re.search("resizebox|tiny", body := "\\clearpage\n".join(written))
    assert not re.findall("Overfull.*|Float too large.*", compiled(tmp_path, body))


@needs_latex
def test_the_committed_tables_fit(tmp_path):
    tables = [path.read_text() for path in sorted(ROOT.glob("figures/*/*.tex")) if path.stem != "methods"]
    assert tables and not re.findall("Overfull.*|Float too large.*", compiled(tmp_path, "\\clearpage\n".join(tables)))


def test_better_lies_the_same_way_in_every_panel():
    few, many = (grid("abcdefgh"[:count], ["fr"], ["on_target", "echo", "english"]) for count in (3, 8))
    for chart in (ot.plot.gain_against_harm(rows, harm=["echo", "english"]) for rows in (few, many)):
        assert [a.xaxis_inverted() for a in chart.figure.axes] == ["Echo" in a.get_xlabel() for a in chart.figure.axes]
    assert [axis.xaxis_inverted() for axis in ot.plot.bars(few).figure.axes] == [False, True, False]
    few.insert(0, "gamma", few["method"].map(ord))
    chart = ot.plot.sweep(few, "gamma")
    assert [axis.yaxis_inverted() for axis in chart.figure.axes] == [False, True, False]
    assert "95%" in chart.figure.legends[0].get_title().get_text()


def test_many_systems_are_sorted_and_faceted():
    rows = pd.concat(grid("abcdefgh", ["fr"], model=model) for model in ("m1", "m2"))
    first, second = ot.plot.bars(rows).figure.axes
    best_first = list(rows[:8].sort_values("value", ascending=False)["method"])
    assert [first.get_title(), second.get_title()] == ["m1", "m2"]
    assert [label.get_text() for label in first.get_yticklabels()] == best_first
    scored = verdicts(**{name: [1] * i + [0] * (8 - i) for i, name in enumerate("abcdefgh")})
    chart = ot.plot.verdicts(scored)
    assert [label.get_text() for label in chart.figure.axes[0].get_yticklabels()] == list("hgfedcba")
    assert list(chart.data["system"]) == list("abcdefgh")
    failures = [bars[0].get_facecolor() for bars in chart.figure.axes[0].containers[1:]]
    assert not [colour for colour in failures if colour[1] > colour[0]]


def test_training_is_reported_across_seeds():
    gaps = {("vanilla", 0): 1, ("vanilla", 1): 2, ("vanilla", 2): 3, ("pip", 0): 2, ("pip", 1): 4, ("pip", 2): 0}
    rows = [(arm, seed, tag, gap + off) for (arm, seed), gap in gaps.items() for tag, off in (("de", 9), ("zh", -9))]
    curves = pd.DataFrame(rows, columns=["arm", "training_seed", "language", "value"])
    curves = curves.assign(metric="gap", step=5, low=0, high=0, n=16)
    first = replicates.last_probes(curves).iloc[0]
    assert [first["value"], first["high"] - 11, first["n"]] == pytest.approx([11, 4.303 / 3**0.5, 3], abs=1e-3)
    said = replicates.agreement(curves, "gap", "arm", "vanilla")
    assert "Vanilla has 1.00 to 3.00. PIP has 0.00 to 4.00, and is higher in 2 of 3." in said
    figure = ot.plot.training(curves, "gap").figure
    assert "3 seeds" in figure.legends[0].get_title().get_text()
    assert set(figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]) == {1, 3}


def test_the_slider_has_vanilla_and_the_reference_and_needs_no_kernel():
    rows = {"method": ["Vanilla", "A", "B"], "gamma": [None, 0.1, 0.3], "answer": ["plain", "first", "second"]}
    shown = ot.browse(pd.DataFrame(rows).assign(id="1", language="en", reference="right"), "gamma")._repr_mimebundle_()
    visible = re.sub('data-views="[^"]*"', "", shown["text/html"])
    assert set(shown) == {"text/html", "text/plain"} and "second" in shown["text/html"]
    assert all(word in visible for word in ("plain", "first", "right")) and "second" not in visible
