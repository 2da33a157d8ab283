"""What goes into a paper unedited: names, emphasis, LaTeX that fits, and figures that read one way."""

import contextlib
import itertools
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from nbconvert.filters import clean_html

import ontarget as ot
from conftest import ROOT
from ontarget.report import labels, latex
from test_metrics import verdicts

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")


def row_names(table):
    return list(dict.fromkeys(re.findall(r'<tr><td colspan="1"[^>]*>(.*?)</td>', table.to_html())))


def test_a_title_is_shown_while_the_method_keeps_its_label():
    label = "Anti-LM(x)(gamma=0.3)"
    texts = [label, "my Steer run", "PED(alpha=0.01) [TLP_out]", "vanilla"]
    rows = verdicts(**dict.fromkeys(texts, (1, 0))).assign(method_label=label, method_title="Anti-LM (γ = 0.3)")
    shown = ["Anti-LM (γ = 0.3)", *texts[1:]]
    assert row_names(ot.table(ot.summarize(rows, metrics="on_target"))) == shown
    assert [label.get_text() for label in ot.plot.verdicts(rows).figure.axes[0].get_yticklabels()] == shown


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"model": ["a/m", "b/m", "a/n"]}, ["a/m", "b/m", "n"]),
        ({"arm": ["pip", "lr_5e-5", "lr_mine"]}, ["PIP", "LR 5e-5", "lr_mine"]),
        ({"style": ["TLP_out", "mine"]}, ["Language prompt", "mine"]),
        ({"family": ["Steer", "Anti-LM(x)"]}, ["Steer", "Anti-LM(x)"]),
        ({"weights": ["a/m@" + "1" * 40, "2" * 32]}, ["weights 1111111", "weights 2222222"]),
        ({"prompt_version": [1.0, 2.0], "dtype": ["float32", None]}, ["prompts v1, float32", "prompts v2"]),
        ({"gamma": [0.12345671, 0.12345672]}, ["γ = 0.12345671", "γ = 0.12345672"]),
        ({"x": ["a, b", "a"], "y": ["c", "b, c"]}, ["a, b, c (1)", "a, b, c (2)"]),
        ({"x": ["a", None], "y": [None, "a"]}, ["a (1)", "a (2)"]),
    ],
)
def test_different_rows_get_different_readable_labels(columns, names):
    assert list(labels.row_labels(pd.DataFrame(columns), columns)) == names


@pytest.mark.parametrize(
    "names",
    [
        {"/home/ada/models/m": "m", "Qwen/Qwen3": "Qwen/Qwen3", "./n/": "n", "runs/train/pip": "pip"},
        {"/home/ada/x/one/final": "one/final", "/home/ada/x/two/final": "two/final"},
        {"/home/ada/m": "m (1)", "/Users/bob/m": "m (2)", "~/old/m": "old/m"},
        {"C:\\Users\\Ada L\\m": "m", "/mnt/my models/m": "my models/m"},
    ],
)
def test_short_names_tell_models_apart_without_a_home_folder(names):
    assert labels.short_names(names) == names


def test_nothing_that_is_shown_or_saved_has_a_path(tmp_path):
    models = ["/home/ada/secret place/one/final", "/home/ada/secret place/two/final"]
    rows = verdicts(**{"Vanilla": [1, 0], "Mine(file=/home/ada/secret/words.txt)": [1, 1]})
    rows = rows.assign(id="1", answer="Oui.", gamma=0.1, comet=0.5, comet_model="/home/ada/secret/comet.ckpt")
    scored = pd.concat(rows.assign(model=model) for model in models)
    summary = ot.summarize(scored, metrics=["on_target", "comet"], baseline={"model": models[0]})
    table = ot.table(summary).save(tmp_path / "table")
    alone = ot.table(summary[summary["model"] == models[1]])
    shown = [str(table), table.to_html(), alone.to_latex(), ot.show(scored).body]
    shown.append(ot.browse(scored, "gamma").view(0.1).body)
    for i, chart in enumerate([ot.plot.heatmap(summary), ot.plot.verdicts(scored)]):
        shown += [text.get_text() for text in chart.save(tmp_path / str(i)).figure.findobj(Text)]
    shown += [path.read_text() for path in tmp_path.iterdir() if path.suffix in (".tex", ".md", ".csv")]
    assert not [text for text in shown if "ada" in text or "secret" in text]
    assert row_names(table)[1:3] == ["one/final, Mine(file=words.txt)", "two/final, Vanilla"]
    assert "against one/final" in str(table) and "comet.ckpt" in str(table)
    assert row_names(ot.table(summary, rename={models[0]: "Ours"}))[0] == "Ours, Vanilla"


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


def test_bold_leads_the_whole_column():
    runs = {"one": summary_of(Vanilla=5, a=25), "two": summary_of(Vanilla=32, a=34)}
    joined = pd.concat(summary.assign(run=run) for run, summary in runs.items())
    assert "**" not in ot.table(joined).to_markdown() and "Bold" not in str(ot.table(joined))
    assert "**62.5**" in ot.table(joined, across="run").to_markdown()
    assert "in its row" in str(ot.table(joined, across="method"))


def test_one_answer_proves_no_lead():
    rows = verdicts(a=[1], b=[1]).assign(comet=[0.9, 0.1])
    assert "**" not in ot.table(ot.summarize(rows, metrics="comet")).to_markdown()


def test_stars_are_corrected_for_the_number_of_rivals():
    # Six more answers right and none lost give p = 2 / 2**6, which two rivals double to over 0.05.
    alone, among_two = (ot.table(summary_of(Vanilla=20, a=26, **more)) for more in ({}, {"b": 21}))
    assert "65.0*" in str(alone) and "Holm" in str(alone)
    assert among_two.data["p"][1] < 0.05 and "65.0 [" in str(among_two)


def test_rows_with_the_same_keys_are_refused_unless_identical():
    old, new = summary_of(Vanilla=20, a=20), summary_of(Vanilla=20, a=40)
    assert str(ot.table(pd.concat([old, old]))) == str(ot.table(old))
    plots = [ot.plot.bars, ot.plot.heatmap, lambda rows: ot.plot.sweep(rows, "gamma")]
    for draw in [ot.table, *plots, lambda rows: ot.plot.training(rows, "on_target")]:
        with pytest.raises(ot.InputError, match="2 rows for method=a, .*differ in value"):
            draw(pd.concat([old, new]))
    with pytest.raises(ot.InputError, match="different baselines"):
        ot.table(pd.concat([new, summary_of("a", Vanilla=20, a=40)]))


def test_a_sweep_draws_no_curve_through_two_methods_at_one_setting():
    summary = summary_of(Vanilla=5, prompt=10, a=20, b=30)
    with pytest.raises(ot.InputError, match="same gamma"):
        ot.plot.sweep(summary.assign(gamma=[None, 0.1, 0.3, 0.3]), "gamma")
    legend = ot.plot.sweep(summary.assign(gamma=[None, None, 0.1, 0.3]), "gamma").figure.legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["Vanilla", "prompt", "With γ"]


def test_totals_come_last_and_unanswered_rows_are_counted_once():
    rows = pd.concat(verdicts(a=[1] * 4, b=[0] * 4).assign(language=tag) for tag in ("en", "fr", "de"))
    is_lost = (rows["method"] == "b") & (rows["question"] == 0)
    rows = rows.assign(finish=np.where(is_lost, "unanswered", "stop"), verdict=rows["verdict"].mask(is_lost))
    text = str(ot.table(ot.summarize(rows, metrics=["on_target", "loop"], average=True)))
    assert text.splitlines()[1].split() == ["fr", "de", "en", "all", "avg"]
    assert all(
        part in text for part in ("n = 3 to 4 per cell", "no answer: 3 (b).", "all: over all", "avg: unweighted")
    )


def test_a_gap_on_a_few_shared_questions_alone_has_no_star():
    rows = verdicts(Vanilla=[0] * 10, a=[1] * 10 + [0] * 90)
    summary = ot.summarize(rows, metrics="on_target", by="method", baseline="Vanilla")
    assert summary["p"][1] > 0.05 and "10.0 [" in str(ot.table(summary)) and "differ in part" in str(ot.table(summary))


def test_caption_label_renaming_and_order(tmp_path):
    prompt = "Vanilla [TLP_out]"
    summary = summary_of(prompt, **{prompt: 10, "a": 20, "b": 30})
    summary = summary.assign(method_label=prompt, method_title="Language prompt")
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
    ran = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=folder, capture_output=True, errors="replace")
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


def is_set(text):
    with contextlib.suppress(ot.InputError):
        return latex.latex(text)


@needs_latex
def test_text_in_many_scripts_compiles_with_booktabs_alone(tmp_path):
    fonts = ["gbsnu57.tfm", "bsmiu57.tfm", "udmj30.tfm", "uwmjd5.tfm", "wncyr10.tfm"]
    if subprocess.run(["kpsewhich", *fonts], capture_output=True).returncode:
        pytest.skip("needs TeX Live's CJK fonts")
    characters = filter(is_set, map(chr, [*range(33, 0x500), *range(0x1E00, 0x2300), *range(0x3000, 0x3400)]))
    scripts = [
        "β = 2, Ελληνικά",
        "Čeština, Việt, «ą»",
        "Русский",
        "中文，繁體",
        "日本語です",
        "한국어",
        '“a” – "b" ≥ ½…',
    ]
    table = ot.table(grid(scripts, ["fr"]), caption=" ".join(scripts)).to_latex()
    log = compiled(tmp_path, "\\listoftables\n" + table + "\n\n".join(map(latex.latex, characters)))
    assert not re.findall("Overfull.*", log) and "Missing character" not in (tmp_path / "paper.log").read_text(
        "latin-1"
    )
    if shutil.which("pdftotext"):
        text = subprocess.check_output(["pdftotext", "-l", "3", "paper.pdf", "-"], cwd=tmp_path, text=True)
        assert all(word in "".join(text.split()) for word in ("β=2", "中文", "繁體"))


@pytest.mark.parametrize("name", ["العربية", "हिन्दी", "ok 🙂", "a\x07b"])
def test_text_that_latex_cannot_set_costs_only_the_tex_file(name, tmp_path):
    summary = grid([name, "b"], ["fr"]).assign(models=name)
    ot.table(summary, rename={name: "Mine"}).save(tmp_path / "t")
    assert "Mine" in (tmp_path / "t.tex").read_text()
    with pytest.raises(ot.InputError, match="rename="):
        ot.table(summary).to_latex()
    with pytest.warns(UserWarning, match="t.tex is not written"):
        ot.table(summary).save(tmp_path / "t")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.csv", "t.md"]
    assert name in (tmp_path / "t.md").read_text()


@needs_latex
def test_the_committed_tables_fit(tmp_path):
    tables = [path.read_text() for path in sorted(ROOT.glob("figures/*/*.tex")) if path.stem != "methods"]
    assert tables and not re.findall("Overfull.*|Float too large.*", compiled(tmp_path, "\\clearpage\n".join(tables)))


def test_the_labels_of_four_panels_do_not_touch():
    methods = [f"Guard (candidates 16), language prompt {letter}" for letter in "abcdefgh"]
    harms = ["echo", "english", "crosslingual"]
    figure = ot.plot.gain_against_harm(grid(methods, ["fr"], ["on_target", *harms]), harm=harms).figure
    figure.draw_without_rendering()
    boxes = [axis.xaxis.label.get_window_extent() for axis in figure.axes]
    assert len(boxes) == 4 and all(right.x0 - left.x1 > 15 for left, right in zip(boxes, boxes[1:]))


def test_better_lies_the_same_way_in_every_panel():
    few, many = (grid("abcdefgh"[:count], ["fr"], ["on_target", "echo", "english"]) for count in (3, 8))
    for chart in (ot.plot.gain_against_harm(rows, harm=["echo", "english"]) for rows in (few, many)):
        assert [a.xaxis_inverted() for a in chart.figure.axes] == ["Echo" in a.get_xlabel() for a in chart.figure.axes]
    assert [axis.xaxis_inverted() for axis in ot.plot.bars(few).figure.axes] == [False, True, False]
    few.insert(0, "gamma", few["method"].map(ord))
    chart = ot.plot.sweep(few, "gamma")
    assert not any(axis.yaxis_inverted() for axis in chart.figure.axes)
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


def test_bars_are_labelled_and_ordered_as_a_table_is():
    rows = pd.concat(grid(["Vanilla", "a"], ["fr"], model=model) for model in ("org/m1", "org/m2"))
    options = {"rename": {"a": "Ours", "org/m2": "Big", "on_target": "OK"}, "order": ["org/m2", "a"]}
    (axis,) = ot.plot.bars(rows, **options).figure.axes
    names = [label.get_text() for label in axis.get_yticklabels()]
    assert names == row_names(ot.table(rows, **options)) == ["Big, Ours", "Big, Vanilla", "m1, Ours", "m1, Vanilla"]
    assert axis.get_xlabel().startswith("OK") and axis.patches[0].get_width() == 100 * rows["value"].iloc[-1]
    with pytest.raises(ot.InputError, match="rename="):
        ot.plot.bars(rows, rename={"b": "c"})


def test_a_missing_bar_is_told_from_one_of_zero():
    def marked(chart):
        remarks = [[text for text in axis.texts if text.get_text() == "no value"] for axis in chart.figure.axes]
        return [[text.get_position()[1] for text in texts] for texts in remarks]

    rows = grid("abc", ["fr"], ["on_target", "lcr"]).assign(value=[0, 1, np.nan, 1, 1, 1], low=0)
    assert marked(ot.plot.bars(rows[:-1])) == [[1], [2]]
    scored = verdicts(**dict.fromkeys("abcd", (1,))).assign(kind=None, language_verdict="ok")
    assert marked(ot.plot.kinds(pd.concat([scored.assign(model="m"), scored[:3].assign(model="n")]))) == [[], [3]]


def test_bold_leads_only_its_block():
    runs = {"one": summary_of(Vanilla=5, a=25), "two": summary_of(Vanilla=32, a=34)}
    table = ot.table(pd.concat(summary.assign(run=run) for run, summary in runs.items()), apart="run")
    assert re.findall(r"\*\*([\d.]+)\*\*", table.to_markdown()) == ["62.5"] and row_names(table) == ["Vanilla", "a"]
    for wrong in ({"apart": "run"}, {"intervals": "seeds"}, {"intervals": "sd"}):
        with pytest.raises(ot.InputError, match=next(iter(wrong))):
            ot.table(runs["one"], **wrong)


def test_training_is_reported_across_seeds():
    gaps = {("vanilla", 0): 1, ("vanilla", 1): 2, ("vanilla", 2): 3, ("pip", 0): 2, ("pip", 1): 4, ("pip", 2): 0}
    rows = [(arm, seed, tag, gap + off) for (arm, seed), gap in gaps.items() for tag, off in (("de", 9), ("zh", -9))]
    curves = pd.DataFrame(rows, columns=["arm", "training_seed", "language", "value"])
    curves = curves.assign(metric="gap", step=5, low=0, high=0, n=16)
    figure = ot.plot.training(curves, "gap").figure
    assert "3 seeds" in figure.legends[0].get_title().get_text()
    assert set(figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]) == {1, 3}
    two = pd.concat([curves.assign(model="m"), curves.assign(model="n", value=curves["value"] + 5)])
    panels = ot.plot.training(two, "gap").figure.axes
    assert {axis.get_title(): axis.lines[0].get_ydata().item() for axis in panels} == {"m": 2, "n": 7}


def test_the_slider_has_vanilla_and_the_reference_and_needs_no_kernel():
    rows = {"method": ["Vanilla", "A", "B"], "gamma": [None, 0.1, 0.3], "answer": ["plain", "first", "second"]}
    shown = ot.browse(pd.DataFrame(rows).assign(id="1", language="en", reference="right"), "gamma")._repr_mimebundle_()
    sanitised = clean_html(shown["text/html"])
    assert set(shown) == {"text/html", "text/plain"} and "&lt;" not in sanitised
    assert re.findall("right|plain|first|second", sanitised) == ["right", "plain", "first", "second"]


def test_the_slider_gives_each_model_and_edition_a_column():
    rows = pd.DataFrame(
        {"model": ["m1", "m1", "m2"], "dtype": ["float32", "bfloat16", "float32"], "answer": list("xyz")}
    )
    body = ot.browse(rows.assign(id="1", language="en", method="A", gamma=0.1), "gamma").view(0.1).body
    assert re.findall("<b>(.*?)</b>", body) == ["prompt", "m1, float32", "m1, bfloat16", "m2, float32"]
    assert [re.sub("<.*?>", "", cell) for cell in re.findall("<td.*?>(.*?)</td>", body)[-3:]] == list("xyz")
