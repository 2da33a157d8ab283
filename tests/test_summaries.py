"""What a summary pools, what it pairs, and what its values over several languages or seeds mean."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ontarget as ot
from ontarget.cli import main
from test_metrics import ENGLISH, GERMAN, values, verdicts


def passing(passed, size=100):
    return [1] * passed + [0] * (size - passed)


def on_target(rows, **options):
    return ot.summarize(rows, metrics="on_target", **options)


def in_languages(**passes):
    return pd.concat(
        verdicts(a=oks).assign(language=language, question=lambda rows: rows["language"] + rows["question"].map(str))
        for language, oks in passes.items()
    )


def test_all_is_over_all_answers_and_avg_is_the_papers_mean():
    rows = in_languages(fr=passing(100, 200), de=[1], es=[1], pt=[1])
    summary = on_target(rows, average=True).set_index("language")
    assert summary.loc[["all", "avg"], "value"].tolist() == [103 / 203, 0.875]
    exact = stats.binomtest(103, 203).proportion_ci(method="exact")
    assert summary.loc["all", ["low", "high"]].tolist() == pytest.approx(list(exact), abs=0.002)
    overall, mean = (on_target(rows, by="method", average=average).iloc[0] for average in (False, True))
    assert (overall.value, mean.value) == (103 / 203, 0.875)
    assert "over all answers" in overall.notes and "unweighted mean" in mean.notes


def test_english_counts_in_all_and_stands_apart_from_avg():
    rows = in_languages(fr=[1] * 9, de=[0], en=[1])
    assert values(rows, "on_target", average=True) == [1, 0, 1, 10 / 11, 0.5]
    assert values(rows, "on_target", average="all")[-1] == pytest.approx(2 / 3)
    assert values(rows, "on_target", by="method") == [10 / 11]


def test_all_and_avg_are_each_tested_for_their_own_value():
    """The rival gains 20 French answers of 200 and loses 3 German ones of 30: the mean stays as it was."""
    baseline = in_languages(fr=passing(100, 200), de=passing(15, 30))
    rival = in_languages(fr=passing(120, 200), de=passing(12, 30)).assign(method="b")
    summary = on_target(pd.concat([baseline, rival]), baseline="a", average=True, resamples=20_000)
    p = summary[summary["method"] == "b"].set_index("language")["p"]
    assert p["avg"] == 1 and p["all"] == pytest.approx(stats.binomtest(20, 23).pvalue, abs=0.001)


@pytest.mark.parametrize(
    "column", ["set", "task", "model", "max_new_tokens", "detector", "weights", "dtype", "extra_body", "prompt_version"]
)
def test_what_does_not_belong_together_is_pooled_only_on_purpose(column):
    rows = pd.concat([verdicts(a=[1] * 3).assign(**{column: "x"}), verdicts(a=[0]).assign(**{column: None})])
    for by in (None, "method", ["method", "language"]):
        assert values(rows, "on_target", by=by) == [1, 0]
        assert values(rows, "on_target", by=by, pool=column) == [0.75]
    with pytest.raises(ot.InputError, match="pool="):
        on_target(rows, pool="wieghts")


def test_all_does_not_pool_sets_that_differ_in_language():
    rows = in_languages(fr=[1], de=[1], en=[0]).assign(set=["main", "main", "english"])
    summary = on_target(rows, by=["method", "language"], average=True)
    assert summary.loc[summary["language"] == "all", ["set", "value"]].to_numpy().tolist() == [["main", 1]]


def test_source_languages_are_merged_only_along_with_target_languages():
    rows = verdicts(a=[1, 0]).assign(source_language=["de", "es"], direction=["de-fr", "es-fr"])
    assert values(rows, "on_target", by="language") == [1, 0] and values(rows, "on_target", by="method") == [0.5]
    assert "source_language" not in on_target(rows, by=["direction", "language"])
    assert values(rows.assign(source_language=["de", None]), "on_target", by="method") == [1, 0]


def test_editions_pair_with_their_like_and_where_the_baseline_lacks_them():
    def run(method, passed, **editions):
        return verdicts(**{method: passing(passed)}).assign(**editions)

    runs = [run("Vanilla", 20, weights="old"), run("Vanilla", 80, weights="new")]
    runs += [run("PED", 80, weights=weights, base_weights=base) for weights in ("old", "new") for base in "xy"]
    summary = on_target(pd.concat(runs), by="method", baseline="Vanilla")
    assert (summary["p_holm"] < 0.05).tolist() == [False, False, True, True, False, False]
    assert summary["p"].notna().all()

    stranger = pd.concat([*runs[:2], run("PED", 80, weights="other")])
    row = on_target(stranger, by="method", baseline="Vanilla").iloc[-1]
    assert np.isnan(row.p) and "No test" in row.notes
    assert on_target(stranger, by="method", baseline={"method": "Vanilla", "weights": "old"})["p"].iloc[-1] < 0.01


def test_models_are_compared_though_their_weights_differ():
    runs = [(20, "m", "1"), (80, "n", "2"), (20, "n", "3")]
    rows = pd.concat(verdicts(a=passing(passed)).assign(model=model, weights=w) for passed, model, w in runs)
    p = on_target(rows, baseline={"model": "m"})["p"]
    assert p[0] == p[2] == 1 and p[1] < 0.01
    assert "weights" not in on_target(rows[:200], baseline={"model": "m"})


def seeded(**passed):
    return pd.concat(
        verdicts(**{method: passing(count)}).assign(training_seed=seed, weights=f"{method}{seed}")
        for method, counts in passed.items()
        for seed, count in enumerate(counts)
    )


@pytest.mark.parametrize("baseline", [[20, 20], [73, 21], [0]])
def test_two_seeds_far_apart_give_a_wide_interval_and_no_star(baseline):
    summary = on_target(seeded(a=baseline, b=[93, 41]), baseline="a")
    row = summary.iloc[-1]
    assert len(summary) == 2 and (row.value, row.low, row.high) == (0.67, 0, 1) and row.p_holm > 0.2


def test_seeds_that_agree_are_tested_as_scipy_does():
    first, second = [20, 30, 25], [50, 70, 62]
    row = on_target(seeded(a=first, b=second), baseline="a").iloc[-1]
    assert row.p == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue) and row.p_holm < 0.05
    assert [100 * row.low, 100 * row.high] == pytest.approx(list(stats.ttest_1samp(second, 0).confidence_interval()))
    same = on_target(seeded(a=[50, 50], b=[52, 52]), baseline="a").iloc[-1]
    assert same.p > 0.3 and same.high - same.low > 0.18  # the questions are still a sample


def test_one_seed_is_no_surer_than_the_rivals_seeds():
    rows = seeded(a=[20, 30, 25], b=[45])
    p = on_target(rows, baseline="a")["p"].iloc[-1]
    assert p == pytest.approx(stats.ttest_ind([20, 30, 25], [45]).pvalue) and p > 0.05
    untrained = rows.assign(training_seed=rows["training_seed"].where(rows["method"] == "a"))
    assert on_target(untrained, baseline="a")["p"].iloc[-1] == pytest.approx(stats.ttest_1samp([20, 30, 25], 45).pvalue)


def test_each_seed_weighs_the_same():
    rows = pd.concat([verdicts(a=[1] * 30).assign(training_seed=7), verdicts(a=[1, 0]).assign(training_seed=8)])
    figures = on_target(rows).loc[0, ["value", "n", "n_seeds", "seed_sd"]]
    assert figures.tolist() == pytest.approx([0.75, 32, 2, 0.5 / 2**0.5])


def test_p_holm_corrects_over_the_rivals_of_one_baseline():
    french = verdicts(a=passing(20), b=passing(26), c=passing(23), d=passing(40))
    rows = pd.concat([french, french[french["method"] <= "b"].assign(language="de")])
    summary = on_target(rows, baseline="a").set_index(["language", "method"])
    p = summary["p"]["fr"]
    assert summary["p_holm"]["fr"].tolist() == pytest.approx([1, 2 * p["b"], p["c"], 3 * p["d"]])
    assert summary["p_holm"]["de", "b"] == summary["p"]["de", "b"] < 0.05 < summary["p_holm"]["fr", "b"]


def test_a_clear_gain_is_significant_among_many_rivals():
    rivals = {f"r{i}": passing(10, 40) for i in range(80)}
    summary = on_target(verdicts(a=passing(10, 40), best=[1] * 40, **rivals), baseline="a")
    assert summary["p_holm"][1] < 0.01


def test_ids_of_files_in_different_orders_pair_by_the_prompt():
    rows = verdicts(a=passing(8, 30), b=passing(16, 30)).rename(columns={"question": "id"})
    rows["prompt"] = "Question " + rows["id"].map(str)
    shuffled = rows.assign(id=[*range(30), *reversed(range(30))])
    row = on_target(shuffled, baseline="a", resamples=20_000).iloc[1]
    assert row.p == pytest.approx(stats.binomtest(8, 8).pvalue, abs=0.003) and row.test == "paired"
    unrelated = on_target(rows.assign(prompt=rows["method"] + rows["prompt"]), baseline="a").iloc[1]
    assert unrelated.test == "unpaired" and unrelated.p == pytest.approx(stats.fisher_exact([[8, 22], [16, 14]])[1])


def test_answers_with_names_of_their_own_are_not_paired_by_their_place():
    rows = verdicts(a=passing(90), b=passing(100, 200)).drop(columns="question")
    row = on_target(rows.assign(id=[f"msg_{n}" for n in range(300)]), baseline="a").iloc[1]
    assert row.test == "unpaired" and row.p == pytest.approx(stats.fisher_exact([[90, 10], [100, 100]])[1])


def test_a_gap_on_partly_shared_prompts_must_hold_both_ways():
    def compared(a, b):
        """The first half of b's questions are the second half of a's."""
        row = on_target(verdicts(a=a, b=b).assign(question=[*range(100), *range(50, 150)]), baseline="a").iloc[1]
        assert row.test == "both"
        return row.p

    assert compared(passing(45, 50) * 2, passing(25, 50) * 2) < 0.01
    assert compared([1] * 50 + passing(25, 50), passing(25, 50) + [0] * 50) == 1  # only the questions are harder
    assert compared([1] * 50 + passing(25, 50), passing(40, 50) + [0] * 50) == 1  # and b is better on the same ones


def test_means_over_different_languages_are_not_tested():
    rows = pd.concat(
        [in_languages(fr=[1] * 30, de=[1] * 30), in_languages(fr=[1] * 30, es=[0] * 30).assign(method="b")]
    )
    row = on_target(rows, baseline="a", average=True).iloc[-1]
    assert row.language == "avg" and np.isnan(row.p) and "other languages" in row.notes


def test_a_mean_on_other_prompts_is_tested_as_scipy_does():
    lengths = np.random.default_rng(0).poisson([20] * 30 + [23] * 50)
    rows = verdicts(a=[1] * 30, b=[1] * 50).assign(question=range(80), answer=["x" * n for n in lengths])
    p = ot.summarize(rows, metrics="length", baseline="a", resamples=10_000)["p"][1]
    assert p == pytest.approx(stats.ttest_ind(lengths[:30], lengths[30:], equal_var=False).pvalue, rel=0.1)
    assert "too few" in ot.summarize(rows[25:], metrics="length", baseline="a")["notes"][1]


def test_unanswered_rows_count_in_nothing_but_their_own_column():
    rows = verdicts(a=[1] * 10, b=[1] * 10, c=[1]).assign(answer="Oui", finish="length", detector="auto")
    rows.loc[15:, ["answer", "finish", "verdict", "detector"]] = ["", "unanswered", None, None]
    summary = ot.summarize(rows, metrics=["on_target", "cut_off", "length"], baseline="a")
    assert summary["value"].tolist() == pytest.approx([1, 1, np.nan] * 2 + [3, 3, np.nan], nan_ok=True)
    assert summary["n"].tolist() == [10, 5, 0] * 3 and summary["n_unanswered"].tolist() == [0, 5, 1] * 3
    assert summary["test"].tolist()[1] == "both"


def test_an_unanswered_row_is_no_failure():
    rows = verdicts(a=[0, 1], b=[1, 1]).assign(prompt=list("xyxy"), answer="", finish=["stop"] * 2 + ["unanswered"] * 2)
    rows.loc[2:, "verdict"] = None
    assert ot.failures(rows).index.tolist() == [0] and ot.failures(rows[2:]).empty
    assert ot.hardest(rows)[["prompt", "off_target", "n"]].to_numpy().tolist() == [["x", 1, 1]]


def test_titles_and_flags_are_columns():
    rows = verdicts(a=[1, 0], b=[1, 1]).assign(method_label=list("aabb"), method_title=list("AABB"), family="x")
    rows = rows.assign(checked_by=[None, None, "auto", "auto"], check_passed=[None, None, True, True])
    summary = on_target(rows)
    assert summary["method_title"].tolist() == ["A", "B"] and summary["selects"].tolist() == [False, True]
    assert on_target(rows, by="family")["method_title"].isna().all()


def test_answers_in_no_known_language_have_no_rate():
    rows = in_languages(fr=[1, 0], de=[1], und=[0, 0])
    summary = on_target(rows, average=True)
    assert summary["value"].tolist() == pytest.approx([0.5, 1, np.nan, 2 / 3, 0.75], nan_ok=True)
    assert summary["notes"].str.contains("could not be told").tolist() == [False, False, True, True, False]


def test_a_language_that_the_detector_cannot_tell_has_no_rate():
    rows = in_languages(fr=[1, 0], de=[1], so=[0, 0]).assign(answer="Haa", detector="fasttext")
    summary = ot.summarize(rows, metrics=["on_target", "length"], average=True)
    assert summary["value"].tolist() == pytest.approx([0.5, 1, np.nan, 2 / 3, 0.75] + [3] * 5, nan_ok=True)
    assert summary["notes"].str.contains("left out").tolist() == [False, False, True, True, True] + [False] * 5
    assert values(rows.assign(detector="auto"), "on_target") == [0.5, 1, 0]


def test_the_command_line_gives_the_rate_over_all_answers_first(tmp_path, capsys):
    answers = [GERMAN] * 3 + [ENGLISH] * 6 + ["Les enfants jouent aujourd'hui dans le grand jardin."]
    ot.write(pd.DataFrame({"answer": answers, "language": ["de"] * 9 + ["fr"]}), tmp_path / "a.csv")
    assert main(["score", str(tmp_path / "a.csv"), "--metrics", "on_target"]) == 0
    printed = capsys.readouterr().out
    assert printed.index("40.0") < printed.index("66.7")
