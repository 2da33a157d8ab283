"""Checking the verdicts: the sheet, its way back, and the corrected rate."""

import contextlib

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

import ontarget as ot
from notebook_cells import Cells, execute
from ontarget.scoring import audit


def answers(**verdicts):
    """Scored answers in three languages. Each one's text is its row's number."""
    column = [verdict for verdict, count in verdicts.items() for _ in range(count)]
    rows = pd.DataFrame({"verdict": column, "language": np.resize(["fr", "fr", "de", "ja"], len(column))})
    return rows.assign(answer=[f"réponse {n}" for n in rows.index], prompt=[f"question {n}" for n in rows.index])


SCORED = answers(ok=800, mixed=160, echo=40)
IS_OK = SCORED["verdict"] == "ok"


def read(path):
    sheet = pd.read_excel(path) if path.suffix == ".xlsx" else pd.read_csv(path)
    return sheet.set_index(sheet["answer"].str.split().str[1].astype(int).rename(None))


def fill(path, truth):
    sheet = read(path)
    sheet["on_target"] = truth[sheet.index].map({True: "yes", False: "no"})
    ot.write(sheet, path)
    return sheet


def test_a_sheet_is_stratified_blind_and_seeded(tmp_path):
    sheet = read(ot.label_sheet(SCORED.assign(method="PED"), tmp_path / "a.xlsx"))
    assert list(sheet) == ["id", "wanted_language", "prompt", "answer", "on_target"] and len(sheet) == 100
    drawn = SCORED.loc[sheet.index]
    roots = np.sqrt([800, 160, 40])
    assert drawn["verdict"].value_counts().tolist() == pytest.approx(100 * roots / roots.sum(), abs=1)
    for _, rows in drawn.groupby("verdict"):
        assert (rows["language"] == "fr").sum() == pytest.approx(len(rows) / 2, abs=1.5)
    assert drawn["verdict"][:30].nunique() == 3
    assert abs(stats.spearmanr(sheet["id"].rank(), IS_OK[sheet.index])[0]) < 0.3
    assert read(ot.label_sheet(SCORED[::-1], tmp_path / "b.csv"))["id"].equals(sheet["id"])
    assert set(read(ot.label_sheet(SCORED, tmp_path / "c.csv", seed=1))["id"]) != set(sheet["id"])


def test_a_sheet_shows_the_conversation_as_text_and_only_what_can_be_labelled(tmp_path):
    history = [{"role": "user", "content": "En français !"}, {"role": "assistant", "content": "Oui."}]
    rows = answers(ok=5).assign(
        answer=["=1+1", "<think>Hm</think>Oui\x07", "a" * 40_000, "b", "c"], history=[history] * 5
    )
    rows.loc[3, "language"] = "und"
    rows.loc[4, "verdict"] = None
    heading, *lines = openpyxl.load_workbook(ot.label_sheet(rows, tmp_path / "a.xlsx")).active.rows
    assert [cell.value for cell in heading][2:5] == ["history", "prompt", "answer"]
    assert {line[2].value for line in lines} == {"user: En français !\nassistant: Oui."}
    assert sorted((line[4].value[:3], line[4].data_type) for line in lines) == [
        ("=1+", "s"),
        ("Oui", "s"),
        ("aaa", "s"),
    ]
    assert '"\'=1+1"' in ot.label_sheet(rows, tmp_path / "a.csv").read_text("utf-8")
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")  # or Excel takes it for a code page


def test_the_rate_is_corrected_verdict_by_verdict(tmp_path):
    truth = pd.Series(SCORED.index % 10 != 0).where(IS_OK, SCORED.index % 3 == 0)
    sheet = fill(path := ot.label_sheet(SCORED, tmp_path / "a.xlsx"), truth)
    check = ot.check_labels(SCORED, path)
    drawn = SCORED.loc[sheet.index].assign(truth=truth, agrees=truth == IS_OK)
    expected = drawn.groupby("verdict")[["truth", "agrees"]].mean().loc[["ok", "mixed", "echo"]].T @ [0.8, 0.16, 0.04]
    summary = check.summary.set_index("metric")
    assert summary.loc[["corrected", "agreement"], "value"].tolist() == pytest.approx(expected.tolist())
    ours = ot.summarize(SCORED.assign(method="m"), by="method", metrics="on_target")
    figures = ["value", "low", "high", "n"]
    assert summary.loc["on_target", figures].tolist() == pytest.approx(ours.loc[0, figures].tolist())
    assert check.disagreements.equals(SCORED.loc[sorted(drawn.index[~drawn["agrees"]])])
    assert f"agree with {drawn['agrees'].sum()} of 100 labels" in str(check)


def test_the_labels_that_are_asked_for_halve_the_interval_and_the_first_are_kept(tmp_path):
    def width(check):
        return check.summary["high"][2] - check.summary["low"][2]

    scored = answers(ok=4000, mixed=1000)
    truth = scored["verdict"] == "ok"
    first = fill(path := ot.label_sheet(scored, tmp_path / "1.csv", size=40), truth)
    before = ot.check_labels(scored, path)
    with pytest.raises(ot.InputError, match="may hold labels"):
        ot.label_sheet(scored, path)
    second = fill(ot.label_sheet(scored, tmp_path / "2.csv", size=before.more_labels, earlier=path), truth)
    after = ot.check_labels(scored, [path, tmp_path / "2.csv"])
    assert not set(first["id"]) & set(second["id"]) and after.summary["n"][2] == 40 + before.more_labels
    assert 0.44 < width(after) / width(before) <= 0.5


def test_with_every_answer_labelled_only_the_sample_of_answers_is_in_doubt(tmp_path):
    scored = answers(ok=30, mixed=10)
    fill(path := ot.label_sheet(scored, tmp_path / "a.csv"), pd.Series(scored.index < 34))
    check = ot.check_labels(scored, path)
    exact = stats.binomtest(34, 40).proportion_ci()
    assert check.summary.loc[2, ["value", "low", "high"]].tolist() == pytest.approx([34 / 40, *exact], abs=0.005)
    assert check.more_labels is None and "alone cannot" in str(check)
    with pytest.raises(ot.InputError, match="Every answer has a label"):
        ot.label_sheet(scored, tmp_path / "b.csv", earlier=path)


def test_a_verdict_without_labels_may_be_all_wrong(tmp_path):
    sheet = fill(path := ot.label_sheet(SCORED, tmp_path / "a.csv"), IS_OK)
    ot.write(sheet[IS_OK[sheet.index]], path)
    assert ot.check_labels(SCORED, path).summary.loc[2, ["value", "high"]].tolist() == pytest.approx([0.8, 1])


def coverage(shares, rates, n_answers, n_labels, runs):
    """Return how often the interval holds the true rate, as answers and then labels are drawn."""
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(runs):
        counts = pd.DataFrame({"answers": rng.multinomial(n_answers, shares), "labelled": 0})
        counts["labelled"] = audit._allot(counts, n_labels)
        seen = rng.binomial(counts["labelled"], rates) / counts["labelled"]
        _, low, high = audit._estimate(counts, seen, n_answers)
        covered += low <= np.dot(shares, rates) <= high
    return covered / runs


@pytest.mark.parametrize("rates", [(0.985, 0.02, 0.02), (0.8, 0.5, 0.3)], ids=["few disagree", "many disagree"])
def test_the_interval_covers_the_true_rate(rates):
    # Where few disagree, a third of the sheets show no disagreement in ok, and Wald's interval would miss.
    assert coverage([0.85, 0.1, 0.05], rates, n_answers=20_000, n_labels=100, runs=200) >= 0.95


@pytest.mark.parametrize(
    ("suffix", "yes", "no", "options"),
    [
        ("xlsx", True, False, {}),
        ("xlsx", 1, 0, {}),
        ("csv", " Yes", "N", {"sep": ";", "encoding": "cp1252", "lineterminator": "\r\n"}),
        ("csv", "TRUE", "FALSE", {"encoding": "utf-8-sig"}),
        ("txt", "y", "NO", {"sep": "\t", "encoding": "utf-16"}),
    ],
)
def test_a_sheet_is_read_as_spreadsheets_save_it(tmp_path, suffix, yes, no, options):
    sheet = read(ot.label_sheet(SCORED, tmp_path / "a.csv", size=30))
    labels = [yes if IS_OK[n] else no for n in sheet.index[:20]] + [None] * 10
    sheet = sheet.assign(on_target=labels, note="à voir").sort_index().iloc[:, ::-1]
    save = sheet.to_excel if suffix == "xlsx" else sheet.to_csv
    save(path := tmp_path / f"filled.{suffix}", index=False, **options)
    ot.write(SCORED[::-1], tmp_path / "scored.csv")
    check = ot.check_labels(ot.read_answers(tmp_path / "scored.csv"), str(path))
    assert check.by_verdict[["labelled", "agreed"]].sum().tolist() == [20, 20]


@pytest.mark.parametrize(
    ("edit", "scored", "message"),
    [
        (lambda sheet: sheet.assign(on_target="maybe"), SCORED, "has the label 'maybe'"),
        (lambda sheet: sheet.assign(on_target=""), SCORED, "No answer has a label"),
        (lambda sheet: sheet.drop(columns="id"), SCORED, "one column named id"),
        (lambda sheet: sheet.assign(id=""), SCORED, "none of these answers"),
        (lambda sheet: pd.concat([sheet, sheet.assign(on_target="no")]), SCORED, "both yes and no"),
        (lambda sheet: sheet, SCORED[1:], "none of these answers"),
        (lambda sheet: sheet, SCORED.replace("echo", "ok"), "none of these answers"),
    ],
)
def test_a_sheet_that_cannot_be_trusted_is_refused(tmp_path, edit, scored, message):
    sheet = fill(path := ot.label_sheet(SCORED, tmp_path / "a.csv", size=10), IS_OK)
    ot.write(edit(sheet), path)
    with pytest.raises(ot.InputError, match=message):
        ot.check_labels(scored, path)


def test_the_notebook_there_and_back_loses_no_label(tmp_path):
    with contextlib.chdir(tmp_path):
        cells = Cells("score_answers", sheet_size=20).run(last="scored = score(")
        first = cells.run("ot.label_sheet(", "ot.label_sheet(")["sheet"]
        ot.write(pd.read_excel(first).assign(on_target="yes"), first)
        filled = first.read_bytes()
        assert cells.run("ot.label_sheet(", "ot.label_sheet(")["sheet"] == first
        back = execute("score_answers", None, sheet_size=20, label_files=[str(first)])
        assert first.read_bytes() == filled
        assert not set(pd.read_excel(first)["id"]) & set(pd.read_excel(back["sheet"])["id"])
    assert pd.read_csv(tmp_path / "figures/score_answers/label_check.csv")["value"][2] == pytest.approx(1)
