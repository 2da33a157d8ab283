"""A column of the user's as a metric: against scipy and sums done by hand, and through every report."""

import json
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats

import ontarget as ot
from notebook_cells import Cells, execute
from ontarget.cli import main
from ontarget.notebook import write_up
from test_metrics import GERMAN
from test_paper import compiled, needs_latex

NASTY = r"_cost $\frac{%}&#<b>$"
BASE = np.tile([4.0, 5, 6, 7], 5)


def answers(name="errors", **methods):
    rows = [(method, i, "fr", "ok", value) for method, values in methods.items() for i, value in enumerate(values)]
    return pd.DataFrame(rows, columns=["method", "question", "language", "verdict", name])


def fewer_errors(name="errors", scale=1.0):
    """`new` makes three errors fewer than the others, on every question."""
    rows = answers(name, Vanilla=BASE * scale, prompt=BASE * scale, new=(BASE - 3) * scale)
    metrics = ["on_target", name]
    return ot.summarize(rows, metrics=metrics, lower_is_better=name, baseline="prompt")


def bold(summary):
    return re.findall(r"\*\*([-+\d.e]+)\*\*", ot.table(summary).to_markdown())


@pytest.mark.parametrize(
    "cells",
    [
        [True, False, None, True],
        pd.array([True, False, None, True], dtype="boolean"),
        [np.True_, np.False_, np.nan, np.True_],
        [1.0, 0.0, np.nan, 1.0],
        ["TRUE", "false", "", " True "],
        ["1", "0", "NA", "1.0"],
        pd.Categorical(["yes", "No", None, "yes"]),
    ],
)
def test_truth_values_are_a_rate_with_an_exact_interval(cells):
    summary = ot.summarize(pd.DataFrame({"language": "fr", "polite": cells}), metrics="polite")
    exact = stats.binomtest(2, 3).proportion_ci()
    assert summary.loc[0, ["value", "low", "high", "n"]].tolist() == pytest.approx([2 / 3, exact.low, exact.high, 3])
    assert "polite (%)" in str(ot.table(summary)) and "66.7 [" in str(ot.table(summary))


def test_negative_numbers_get_scipys_bootstrap():
    numbers = np.random.default_rng(0).normal(-0.1, 1, 60)
    summary = ot.summarize(answers(a=numbers), metrics="errors", resamples=5000)
    interval = stats.bootstrap([numbers], np.mean, method="percentile", rng=0).confidence_interval
    assert summary.loc[0, ["value", "low", "high"]].tolist() == pytest.approx([numbers.mean(), *interval], abs=0.02)


@pytest.mark.parametrize("scale", [1, -1e-15, 1e15 / 3])
def test_tests_and_choices_do_not_depend_on_the_scale(scale):
    mild, strong = ot.sweep(ot.PMI, alpha=[0.1, 0.5])
    first = np.random.default_rng(1).uniform(1, 9, 12)
    second = first + np.array([0.3, 0.1, 0.7, 0.2] + [0] * 8)
    rows = answers(**{mild.label: first * scale, strong.label: second * scale})
    paired = ot.summarize(rows, metrics="errors", baseline=mild, resamples=4000)
    assert paired["p"][1] == pytest.approx(2 / 2**4, abs=0.02)
    unpaired = ot.summarize(rows.assign(question=range(24)), metrics="errors", baseline=mild)
    assert unpaired["p"][1] == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue, abs=0.02)
    highest, lowest = (strong, mild) if scale > 0 else (mild, strong)
    assert ot.choose(rows, {"PMI": [mild, strong]}, metric="errors") == {"PMI": highest}
    assert ot.choose(rows, {"PMI": [mild, strong]}, metric="errors", lower_is_better=["errors"]) == {"PMI": lowest}


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [
        ([2.5], ["2.50"]),
        ([-0.00123, 0.0456], ["-0.00123", "0.04560"]),
        ([1.5e-9, 0], ["1.50e-09", "0.00e+00"]),
        ([12345.6], ["12346"]),
        ([4.2e12], ["4.20e+12"]),
    ],
)
def test_a_table_shows_three_digits_at_any_magnitude(numbers, shown):
    rows = answers(**{f"m{i}": [number] * 3 for i, number in enumerate(numbers)})
    assert re.findall(r"m\d +(\S+)", str(ot.table(ot.summarize(rows, metrics="errors")))) == shown


def test_a_narrow_interval_gets_more_digits():
    assert "1000.055 [1000.05" in str(ot.table(ot.summarize(answers(a=1000 + BASE / 100), metrics="errors")))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx", ".parquet"])
def test_kind_and_direction_survive_a_file_and_a_join(suffix, tmp_path):
    polite = ot.summarize(answers("polite", Vanilla=[True, False], new=[True, True]), metrics="polite")
    joined = pd.concat([ot.published("respond", table=4), fewer_errors(), polite])
    readers = {".csv": pd.read_csv, ".xlsx": pd.read_excel, ".parquet": pd.read_parquet}
    path = ot.write(joined, tmp_path / f"summary{suffix}")
    again = readers[suffix](path) if suffix in readers else pd.read_json(path, lines=True)
    assert bold(again) == ["2.50"] and re.search(r"polite \(%\).*50\.0 \[", str(ot.table(again)), re.S)
    assert "errors: lower is better." in str(ot.table(again))


def test_two_summaries_of_one_name_leave_each_other_alone_but_cannot_be_joined():
    lower = fewer_errors()
    higher = ot.summarize(answers(a=BASE, b=BASE - 3), metrics="errors")
    assert bold(lower) == ["2.50"] and bold(higher) == ["5.50"]
    with pytest.raises(ot.InputError, match="the same lower_is_better"):
        ot.table(pd.concat([lower, higher]))


def test_a_count_that_is_only_0_or_1_in_one_summary_stays_a_count_beside_another():
    few, many = (ot.summarize(rows, metrics="errors") for rows in (answers(a=[0, 1]), answers(b=[2, 4])))
    assert ot.table(pd.concat([few, many])).data["value"].tolist() == [0.5, 3]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([1, "0,5"], {}, "'errors' cannot be a metric: row 2 holds '0,5'"),
        ([[1], [2]], {}, "cannot be a metric: row 1"),
        ([1, -np.inf], {}, "row 2 is infinite"),
        ([1, 2], {"metrics": "erors"}, "Unknown metric 'erors'.*among: .*errors"),
        ([1, 2], {"lower_is_better": ["erors"]}, "Unknown metric 'erors'"),
        ([1, 2], {"lower_is_better": ["on_target"]}, "built-in metric 'on_target'"),
    ],
)
def test_bad_columns_and_names_are_refused(cells, options, message):
    with pytest.raises(ot.InputError, match=message):
        ot.summarize(answers(a=cells).set_axis([7, 7]), **{"metrics": "errors"} | options)


def test_an_unanswered_row_counts_in_no_metric_of_the_users():
    rows = answers(a=[True, False, "timed out"]).assign(finish=["stop", "stop", "unanswered"])
    assert ot.summarize(rows, metrics="errors").loc[0, ["value", "n"]].tolist() == [0.5, 2]


def test_a_built_in_name_never_silently_means_the_users_column():
    with pytest.warns(UserWarning, match="'on_target' means the built-in metric"):
        assert ot.summarize(answers("on_target", a=[False]), metrics="on_target")["value"].item() == 1
    with pytest.raises(ot.InputError, match="needs the column 'gold'.*my_correct"):
        ot.summarize(answers("correct", a=[True]), metrics="correct")
    with pytest.raises(ot.InputError, match="outside 0 to 1.*my_acc"):
        ot.summarize(answers("acc", a=[85]), metrics="acc")
    assert "log P" not in str(ot.table(fewer_errors("gap")))  # which is a probe's name too


def test_advice_takes_it_as_a_gain_or_a_cost():
    summary = fewer_errors(scale=1e-12)
    advice = ot.recommend(summary, prompt="prompt", gain="errors")
    assert advice.startswith("Use new: errors 2.50e-12 [")
    assert "Better: new at 2.50e-12" in write_up.against_baseline(summary, "errors")

    rows = answers(prompt=BASE * 1e-12, new=(BASE + 3) * 1e-12).assign(Polite=lambda rows: rows["method"] == "new")
    for lower, cost in (([], "No measured harm"), (["errors"], "It costs: errors 8.50e-12 against 5.50e-12")):
        summary = ot.summarize(rows, metrics=["Polite", "errors"], lower_is_better=lower, baseline="prompt")
        advice = ot.recommend(summary, prompt="prompt", gain="Polite")
        assert advice.startswith("Use new: 100% Polite") and cost in advice


def test_every_plot_knows_the_direction_and_keeps_the_name(tmp_path):
    summary = fewer_errors(NASTY, scale=1e-3)
    steps = summary.rename(columns={"method": "arm"})
    steps.insert(0, "step", 1)
    swept = summary.copy()
    swept.insert(0, "gamma", swept["method"].map({"prompt": 0.1, "new": 0.3}))
    charts = {
        "bars": ot.plot.bars(summary),
        "trade": ot.plot.gain_against_harm(summary, harm=NASTY),
        "sweep": ot.plot.sweep(swept, "gamma", metrics=NASTY),
        "training": ot.plot.training(steps, NASTY),
        "heatmap": ot.plot.heatmap(summary, NASTY),
    }
    for name, chart in charts.items():
        texts = [text.get_text() for text in chart.save(tmp_path / name).figure.findobj(Text)]
        assert any(NASTY in text for text in texts)
        if name != "heatmap":
            assert chart.figure.axes[-1].xaxis_inverted() or any(text.endswith("← better") for text in texts)
    assert "0.00250" in texts and chart.figure.axes[0].collections[0].cmap.name == "cividis_r"


@needs_latex
def test_its_name_and_digits_are_safe_in_latex_and_html(tmp_path):
    tables = [ot.table(fewer_errors(NASTY, -1e-9), across=across) for across in ("language", "metric")]
    assert "Overfull" not in compiled(tmp_path, "".join(table.to_latex() for table in tables))
    assert all("#&lt;b&gt;" in table.to_html() and "#<b>" not in table.to_html() for table in tables)


@pytest.fixture(params=["csv", "xlsx", "jsonl"])
def file(request, tmp_path):
    """Four answers, as a spreadsheet or a script saves them."""
    header = ["answer", "language", "Polite", "errors"]
    rows = [[GERMAN, "de", *cells] for cells in ([True, 3], [False, -1.5], [None, 6], [True, None])]
    path = tmp_path / f"answers.{request.param}"
    if request.param == "xlsx":
        book = openpyxl.Workbook()
        for row in (header, *rows):
            book.active.append(row)
        book.save(path)
    elif request.param == "csv":
        lines = [",".join(map(str, row)) for row in (header, *rows)]
        path.write_text("\n".join(lines).replace("None", "").replace("True", "TRUE").replace("False", "FALSE"))
    else:
        path.write_text("\n".join(json.dumps(dict(zip(header, row))) for row in rows))
    return path


def test_the_command_line_measures_a_files_columns(file, capsys):
    assert main(["score", str(file), "--metrics", "Polite, errors", "--lower-is-better", "errors"]) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("66.7 [", "2.50 [", "n = 3 per cell", "errors: lower is better"))


@pytest.mark.parametrize("file", ["csv"], indirect=True)
def test_the_notebooks_measure_a_files_columns(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = {"metrics": "lcr,errors", "lower_is_better": "errors"}
    ran = execute("score_answers", None, answers_file=str(file), **own)
    assert ran["summary"][["value", "better_when"]].to_numpy().tolist() == [[1, "higher"], [2.5, "lower"]]

    other = ot.write(ot.read_answers(file).drop(columns="errors"), "other.csv")
    tables = Cells("paper_tables", sources=["runs/score_answers", str(other)], **own).run(last="summaries = ")
    assert [list(summary["better_when"]) for summary in tables["summaries"].values()] == [
        ["higher", "lower"],
        ["higher"],
    ]
    with pytest.raises(ot.InputError, match="Unknown metric 'erors'"):
        tables.run(metrics="erors")
    with pytest.raises(ot.InputError, match="'answer' cannot be a metric"):
        Cells("score_answers", answers_file=str(file), metrics="answer").run(last="work.scorer(")
