"""`ot.summarize`: each metric's value, interval and test for each group of answers."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ontarget import languages
from ontarget.columns import CHECKED_BY, FIGURES, NOTES, SEEDS, SEPARATOR, TITLES
from ontarget.errors import InputError, check_choice, check_columns, check_number
from ontarget.scoring import groups, lookup, statistics
from ontarget.scoring.groups import Cell, Group
from ontarget.scoring.metrics import COMPARISONS, METRICS, Counts, Metric, changes
from ontarget.scoring.statistics import Sample
from ontarget.values import several
from ontarget.verdicts.reliability import doubts, is_unreliable

_USUAL_METRICS = ("correct", "useful", "lcr", "echo", "loop", "cut_off", "bleu", "chrf", "ceiling")


def summarize(
    scored: pd.DataFrame,
    *,
    metrics: str | Iterable[str] | None = None,
    lower_is_better: str | Iterable[str] = (),
    by: str | Iterable[str] | None = None,
    pool: str | Iterable[str] = (),
    baseline: Any = None,
    average: bool | str = False,
    resamples: int = 1000,
    seed: int = 0,
    data_dir: str | Path | None = None,
) -> pd.DataFrame:
    """Return the `by` columns with `metric`, `value`, `low`, `high` (95%), `n`, `p`, `p_holm` and a table's notes.

    `metrics` are built-in names, or columns of your own that hold numbers or truth values. `lower_is_better` names
    those of your columns in which less is better.

    Answers of different models, tasks, sets, searches, detectors, weights or versions get rows of their own, whatever
    `by` says. `pool` names such columns to merge on purpose.

    `baseline` is a method or its label, or `{column: value}` such as `{"model": "gpt-4"}`. `p` is the test against it,
    and `p_holm` is `p` corrected for the number of rivals. `test` is `paired` for the same prompts, `unpaired` for
    different ones, and `both` in between. `n_needed` is about the `n` at which a paired test would show this gap.

    A value over several languages is over all answers. In a summary by language, `average=True` adds that value as
    `all`, and the papers' unweighted mean, English apart, as `avg`. In any other it gives that mean instead.
    `average="all"` counts English in the mean.
    """
    check_columns(scored, ["language"], "summarize")
    check_number("resamples", resamples, 10, whole=True)
    check_choice("average", average or False, [False, True, "all"])
    names = _metric_names(scored, metrics, baseline)
    measures = lookup.to_measure(scored, names, several(lower_is_better))

    frame = groups.with_varieties(scored)
    keys = groups.choose_keys(frame, by, pool, average)
    baseline = groups.read_baseline(frame, baseline, keys)
    all_groups = groups.split(groups.with_units(frame, baseline), keys, average)
    if baseline:
        groups.pair(all_groups, baseline)

    descriptions = {group: _describe(group, baseline) for group in all_groups}
    rows = []
    for name, metric in measures.items():
        measurer = _Measurer(name, metric, data_dir, resamples, seed)
        results = {group: measurer.measure(group) for group in all_groups}
        if baseline and name not in COMPARISONS:
            _add_tests(results, metric.rate, resamples, seed)
        for group, result in results.items():
            notes = [*_scope_notes(group, metric, average), *result.notes]
            if name not in METRICS and metric.sign < 0:
                notes.append(f"{name}: lower is better.")
            row = descriptions[group] | result.figures | {"metric": name, "notes": _joined(notes)}
            rows.append(row | lookup.record_of(metric) | group.key)
    left_out = keys if "training_seed" in frame else [*keys, *SEEDS]
    return pd.DataFrame(rows, columns=[*keys, *FIGURES, *(column for column in NOTES if column not in left_out)])


def is_selected(rows: pd.DataFrame) -> pd.Series:
    """Return, for each answer, whether its method selected it by a detector."""
    return rows.reindex(columns=[CHECKED_BY, "check_passed"]).notna().all(axis=1)


def _metric_names(scored: pd.DataFrame, metrics: str | Iterable[str] | None, baseline: Any) -> list[str]:
    if metrics is None:
        metrics = ["on_target", *(name for name in _USUAL_METRICS if set(METRICS[name].needs) <= set(scored))]
        if "meaning_model" in scored:
            metrics += ["faithful", "meaning"]
            if scored["meaning"].eq(1).any():  # answers that a remedy left alone would hide what it did to the others
                metrics.append("faithful_changes")
        if is_selected(scored).any():
            metrics.append("lcr_langdetect")
    names = list(dict.fromkeys(several(metrics)))
    for name in names:
        if name in COMPARISONS and baseline is None:
            raise InputError(f"The metric {name!r} compares with a baseline. Pass baseline='Vanilla'.")
    return names


def _joined(texts: Iterable[str]) -> str:
    return SEPARATOR.join(dict.fromkeys(text for text in texts if text))


def _distinct(group: Group, column: str) -> list[Any]:
    """Return the values that a group's rows have in a column, with None for a missing one."""
    values = []
    for cell in group.cells:
        if column in cell.all_rows:
            values += [None if pd.isna(value) else value for value in cell.all_rows[column].unique()]
    return list(dict.fromkeys(values))


def _describe(group: Group, baseline: dict[str, Any]) -> dict[str, Any]:
    """Return the columns of a summary's row that are the same for every metric."""
    description = {
        "n_unanswered": sum(len(cell.all_rows) - len(cell.rows) for cell in group.cells),
        "selects": any(CHECKED_BY in cell.rows and is_selected(cell.rows).any() for cell in group.cells),
        "models": _joined(str(model) for model in _distinct(group, "model") if model is not None),
        "baseline": ", ".join(map(str, baseline.values())),
    }
    for column in TITLES:
        values = _distinct(group, column)
        description[column] = values[0] if len(values) == 1 else None
    return description


def _scope_notes(group: Group, metric: Metric, average: bool | str) -> list[str]:
    """Say which kind of value a row over several languages holds."""
    name = group.key.get("language", "Values over several languages")
    if group.is_mean and average == "all":
        return [f"{name}: unweighted mean, English included."]
    if group.is_mean:
        if {cell.language.partition("-")[0] for cell in group.cells} == set(languages.PAPER_LANGUAGES):
            return [f"{name}: unweighted mean, English apart."]
        return [f"{name}: unweighted mean, English apart; not the ten languages of Respond in my Language."]
    if len(group.cells) > 1:
        return [f"{name}: over all answers.", metric.overall_note]
    return []


@dataclass
class _Measured:
    """One metric on one cell."""

    rows: pd.DataFrame  # those that count
    counts: Counts | None
    notes: list[str]


@dataclass
class _Result:
    """One metric on one group."""

    sample: Sample | None = None
    figures: dict[str, Any] = field(default_factory=lambda: {"value": np.nan, "n": 0, "signature": ""})
    notes: list[str] = field(default_factory=list)


class _Measurer:
    """Computes one metric, and reuses each language's counts for `all` and `avg`."""

    def __init__(self, name: str, metric: Metric, data_dir: str | Path | None, resamples: int, seed: int) -> None:
        self.metric = metric
        self.is_comparison = name in COMPARISONS
        self.data_dir = data_dir
        self.resamples = resamples
        self.seed = seed
        self.measured: dict[Cell, _Measured] = {}
        self.part_numbers: dict[tuple, int] = {}

    def measure(self, group: Group) -> _Result:
        for cell in group.cells:
            if cell not in self.measured:
                self.measured[cell] = self._measure_cell(cell, group.baseline)
        measured = [self.measured[cell] for cell in group.cells]
        result = _Result(notes=[note for cell in measured for note in cell.notes])
        all_counts = [cell.counts for cell in measured if cell.counts is not None]
        n = sum(int(counts.is_in_n.sum()) for counts in all_counts)
        if n == 0 or any(counts.is_lost for counts in all_counts):
            return result

        result.sample = self._sample(group)
        value, low, high = statistics.estimate(
            result.sample, is_rate=self.metric.rate, resamples=self.resamples, seed=self.seed
        )
        signature = _joined(counts.signature for counts in all_counts if counts.is_in_n.any())
        result.figures = {"value": value, "low": low, "high": high, "n": n, "signature": signature}
        result.figures.update(zip(SEEDS, statistics.seed_spread(result.sample)))
        return result

    def _measure_cell(self, cell: Cell, baseline: Group | None) -> _Measured:
        rows = cell.rows
        notes: list[str] = []
        if self.metric.rests_on_verdicts:
            rows, notes = _with_trusted_verdicts(rows)
        if rows.empty:
            return _Measured(rows, None, notes)
        if self.is_comparison:
            baseline_rows = baseline.rows_in(cell.language) if baseline else rows[:0]
            rows = rows.assign(change=changes(rows, baseline_rows))
        counts = self.metric.count(rows.assign(language=rows["_tag"]), self.data_dir)
        return _Measured(rows, counts, [*notes, counts.note])

    def _sample(self, group: Group) -> Sample:
        """Join the counts of a group's cells. Over all answers they make one part; in a mean, each is its own."""
        is_pooled = len(group.cells) > 1 and not group.is_mean
        arrays: dict[str, list[np.ndarray]] = {}
        for cell in group.cells:
            rows = self.measured[cell].rows
            counts = self.measured[cell].counts
            if counts is None or not counts.is_known.any():
                continue
            formula = counts.formula
            if is_pooled:
                parts = np.zeros(len(rows), int)
                weights = np.ones(len(rows))
            else:
                parts, weights = self._parts(cell.language, rows, counts.is_in_n)
            columns = {
                "counts": counts.table,
                "parts": parts,
                "weights": weights,
                "questions": rows["_question"],
                "items": rows["_item"],
                "seeds": rows["_seed"],
            }
            for name, column in columns.items():
                arrays.setdefault(name, []).append(np.asarray(column)[counts.is_known])
        return Sample(formula=formula, **{name: np.concatenate(pieces) for name, pieces in arrays.items()})

    def _parts(self, language: str, rows: pd.DataFrame, is_in_n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's part and that part's share of the language. A part is a language, or a stratum of one."""
        strata = np.full(len(rows), "")
        if self.metric.stratum in rows:
            strata = rows[self.metric.stratum].map(str).to_numpy(str)
        names, numbers = np.unique(strata, return_inverse=True)
        parts = np.array([self.part_numbers.setdefault((language, name), len(self.part_numbers)) for name in names])
        has_value = np.bincount(numbers, is_in_n) > 0
        return parts[numbers], has_value[numbers] / max(has_value.sum(), 1)


def _with_trusted_verdicts(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows whose verdicts can give a rate, and notes on the others and on any doubtful language."""
    if "verdict" in rows and rows["verdict"].hasnans:
        rows = rows[rows["verdict"].notna()]
    if rows.empty:
        return rows, []
    variety = rows["_variety"].iloc[0]
    if variety == languages.UNKNOWN:
        return rows[:0], ["und: the wanted language could not be told, so these answers are in no rate of verdicts."]
    notes = []
    detectors = rows["detector"].dropna().unique() if "detector" in rows else []
    for detector in detectors:
        notes += doubts(detector, [variety])
        if is_unreliable(detector, variety):
            rows = rows[rows["detector"] != detector]
            notes.append(f"So {variety} is left out of any such rate over several languages.")
    return rows, notes


def _add_tests(results: dict[Group, _Result], is_rate: bool, resamples: int, seed: int) -> None:
    """Test each group against its baseline. The rivals of one baseline are the family of Holm's correction."""
    n_rivals = Counter(group.baseline for group in results if group.baseline is not group)
    families: dict[Group, list[_Result]] = {}
    for group, result in results.items():
        if result.sample is None:
            continue
        if group.baseline is None:
            result.notes.append("No test where the baseline has no row, or several, under the same conditions.")
            continue
        if group.baseline is group:
            result.figures |= {"p": 1.0, "p_holm": 1.0}
            continue
        baseline = results[group.baseline].sample
        if baseline is None:
            continue
        if group.is_mean and _languages(group) != _languages(group.baseline):
            result.notes.append("No test of a mean over other languages than the baseline's.")
            continue
        test = statistics.choose_test(result.sample, baseline)
        rivals = n_rivals[group.baseline]
        p = statistics.p_value(
            test, result.sample, baseline, is_rate=is_rate, rivals=rivals, resamples=resamples, seed=seed
        )
        if np.isnan(p):
            result.notes.append("No test where a system or the baseline has too few questions.")
            continue
        result.figures |= {"p": p, "test": test}
        if test == "paired":
            factor = statistics.paired_sample_factor(result.sample, baseline, rivals)
            result.figures["n_needed"] = np.ceil(factor * result.figures["n"])
        families.setdefault(group.baseline, []).append(result)

    for family in families.values():
        corrected = statistics.holm(pd.Series([result.figures["p"] for result in family]))
        for result, p_holm in zip(family, corrected):
            result.figures["p_holm"] = p_holm


def _languages(group: Group) -> set[str]:
    return {cell.language for cell in group.cells}
