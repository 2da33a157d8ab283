"""What a metric's name stands for: a built-in metric, or the mean of a column of the user's.

A built-in name always means the built-in metric. Of any other, a summary records the kind and the direction in its own
columns, so that they go wherever its rows go.
"""

import math
import warnings
from collections.abc import Collection, Iterable
from dataclasses import replace

import pandas as pd

from ontarget.columns import ADDED_BY, BETTER_WHEN, METRIC_KIND, is_answered
from ontarget.data.cells import numbers_in
from ontarget.errors import InputError, unknown
from ontarget.scoring.metrics import METRICS, Metric, column_mean

_PROBES = {
    "logp_own": "log P(own language)",
    "logp_english": "log P(English)",
    "gap": "Gap in log P (own − English)",
    "english_loss": "English loss",
}
_DIRECTIONS = {True: "higher", False: "lower", None: None}
_FEWEST_DIGITS = 3  # significant ones, of a user's metric
_MOST_DIGITS = 7


def check_names(names: Iterable[str], columns: Collection[str]) -> None:
    """Refuse a name that is neither a built-in metric nor one of the columns."""
    for name in names:
        if name not in METRICS and name not in columns:
            error = unknown("metric", name, METRICS)
            raise InputError(f"{error} Or name a column of numbers, among: {', '.join(map(str, columns))}.")


def to_measure(scored: pd.DataFrame, names: list[str], lower_is_better: list[str]) -> dict[str, Metric]:
    """Return the metric of each name, once it is clear that these answers allow it."""
    check_names([*names, *lower_is_better], scored.columns)
    for name in lower_is_better:
        if name in METRICS and METRICS[name].higher_is_better is not False:
            raise InputError(f"lower_is_better is for columns of your own. Take the built-in metric {name!r} out.")

    metrics = {}
    for name in names:
        if name in METRICS:
            _check_built_in(name, scored)
            metrics[name] = METRICS[name]
        else:
            answers = scored.reset_index(drop=True)
            is_rate = numbers_in(answers.loc[is_answered(answers), name]).dropna().isin([0, 1]).all()
            metrics[name] = column_mean(name, name, rate=bool(is_rate), higher_is_better=name not in lower_is_better)
    return metrics


def _check_built_in(name: str, scored: pd.DataFrame) -> None:
    needs = METRICS[name].needs
    clash = ""
    if name in scored and name not in needs:
        clash = f"{name!r} means the built-in metric. To measure your column of that name, rename it, as to my_{name}."
    for column in needs:
        if column not in scored:
            fix = f"Run ot.{ADDED_BY[column]} first" if column in ADDED_BY else "Add it, or leave the metric out"
            raise InputError(f"The metric {name!r} needs the column {column!r}. {fix}. {clash}".strip())
    if clash:
        warnings.warn(clash, stacklevel=4)


def record_of(metric: Metric) -> dict[str, str | None]:
    """Return the cells of a summary's row from which `metric_in` knows the metric again."""
    return {METRIC_KIND: "rate" if metric.rate else "mean", BETTER_WHEN: _DIRECTIONS[metric.higher_is_better]}


def metric_in(summary: pd.DataFrame | None, name: str) -> Metric:
    """Return the metric that a summary's rows of this name hold, with its title, kind, direction and digits.

    One of which nothing is recorded, such as a training probe, is no rate and has no direction.
    """
    if name in METRICS:
        return METRICS[name]
    unrecorded = column_mean(_PROBES.get(name, name), name, rate=False, higher_is_better=None, number_format=".2f")
    if summary is None or METRIC_KIND not in summary:
        return unrecorded
    rows = summary[summary["metric"] == name].reindex(columns=[METRIC_KIND, BETTER_WHEN, "value", "low", "high"])
    kinds = set(rows[METRIC_KIND]) & {"rate", "mean"}
    if not kinds:
        return unrecorded

    directions = set(rows[BETTER_WHEN]) & {"higher", "lower"}
    if len(directions) > 1:
        raise InputError(
            f"Some rows of {name!r} say that lower is better, and others that higher is. "
            "Give all the summaries that you join the same lower_is_better=."
        )
    # A count may be only 0 or 1 in some answers, and more in others. Its value is a mean in either summary.
    metric = column_mean(name, name, rate=kinds == {"rate"}, higher_is_better="lower" not in directions)
    if metric.rate:
        return metric
    return replace(metric, number_format=_number_format(rows))


def _number_format(rows: pd.DataFrame) -> str:
    """Return one format for all rows, which gives each three significant digits and tells its interval's ends apart."""
    most_digits = _FEWEST_DIGITS
    decimals = 0
    largest = 0.0
    for value, low, high in rows[["value", "low", "high"]].astype(float).itertuples(index=False):
        size = pd.Series([value, low, high]).abs().max()
        if not size > 0:
            continue
        magnitude = math.floor(math.log10(size))
        digits = _FEWEST_DIGITS
        if high - low > size / 10 ** (_MOST_DIGITS - 1):
            digits = max(digits, magnitude + 1 - math.floor(math.log10(high - low)))
        most_digits = max(most_digits, digits)
        decimals = max(decimals, digits - 1 - magnitude)
        largest = max(largest, size)
    if decimals >= _MOST_DIGITS or largest >= 10**_MOST_DIGITS:
        return f".{most_digits - 1}e"
    return f".{decimals}f"
