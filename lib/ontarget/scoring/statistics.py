"""Intervals and tests whose unit is the question, and Holm's correction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse, stats

LEVEL = 0.05  # of every test; intervals are 95%
_TAIL = LEVEL / 2
_POWER = 0.8  # of the sample sizes that we advise
_DRAWS_PER_RIVAL = 100  # so that the smallest possible p is still under 0.01 after the correction
_FEWEST_QUESTIONS = 10  # below this, the bootstrap's spread is too small to test by
_MAX_WEIGHTS = 2**22  # random weights held in memory at once


@dataclass(frozen=True)
class Sample:
    """The answers behind one value. Each array has an entry for each answer.

    The value is a weighted mean over parts (such as languages) of `formula` applied to each part's summed counts.
    """

    counts: np.ndarray  # [answers, k]
    formula: Callable[[np.ndarray], np.ndarray]  # [draws, k] of sums -> [draws]
    parts: np.ndarray
    weights: np.ndarray  # of the answer's part
    questions: np.ndarray  # answers to one question are resampled together, in whatever language
    items: np.ndarray  # two systems' answers to one item are a pair
    seeds: np.ndarray  # the training seed of the model that answered, numbered from 0; -1 for none

    def select(self, keep: np.ndarray) -> "Sample":
        names = ("counts", "parts", "weights", "questions", "items", "seeds")
        return replace(self, **{name: getattr(self, name)[keep] for name in names})


class _Grid:
    """The questions and parts of some samples, by which their counts are summed."""

    def __init__(self, *samples: Sample) -> None:
        self.formula = samples[0].formula
        self.width = samples[0].counts.shape[1]
        self.questions = np.unique(np.concatenate([sample.questions for sample in samples]))
        self.parts, first = np.unique(np.concatenate([sample.parts for sample in samples]), return_index=True)
        self.weights = np.concatenate([sample.weights for sample in samples])[first]

    def sums(self, sample: Sample) -> sparse.csr_array:
        """Return the counts as [questions, parts × k]."""
        rows = np.searchsorted(self.questions, sample.questions).repeat(self.width)
        columns = np.searchsorted(self.parts, sample.parts)[:, None] * self.width + np.arange(self.width)
        shape = (len(self.questions), len(self.parts) * self.width)
        return sparse.csr_array((sample.counts.ravel(), (rows, columns.ravel())), shape=shape)

    def values(self, totals: np.ndarray) -> np.ndarray:
        """Return the value of each row of [draws, parts × k]. A part without a value is left out of the mean."""
        by_part = self.formula(totals.reshape(-1, self.width)).reshape(-1, len(self.parts))
        weight = np.isfinite(by_part) @ self.weights
        return np.nan_to_num(by_part) @ self.weights / np.where(weight > 0, weight, np.nan)

    def batches(self, draws: int) -> Iterator[int]:
        """Split a number of draws into batches that fit in memory."""
        size = max(1, _MAX_WEIGHTS // len(self.questions))
        for start in range(0, draws, size):
            yield min(size, draws - start)


def value_of(sample: Sample) -> float:
    grid = _Grid(sample)
    return grid.values(grid.sums(sample).sum(0)).item()


def _values_by_seed(sample: Sample) -> np.ndarray:
    values = np.array([value_of(sample.select(sample.seeds == seed)) for seed in np.unique(sample.seeds)])
    return values[np.isfinite(values)]


def seed_spread(sample: Sample) -> tuple[float, float]:
    """Return the number of training seeds that have a value, and the standard deviation of those values."""
    if sample.seeds.max() < 0:
        return np.nan, np.nan
    by_seed = pd.Series(_values_by_seed(sample))
    return len(by_seed), by_seed.std()


def _rounding_error(*samples: Sample) -> float:
    """Return the gap below which two values are equal. It is relative, since a user's metric has any scale."""
    largest = max(np.abs(sample.counts[:, 0]).max() for sample in samples)
    return 1e-12 * (largest or 1)


def _has_several_seeds(sample: Sample) -> bool:
    return sample.seeds.min() != sample.seeds.max()


def estimate(sample: Sample, *, is_rate: bool, resamples: int, seed: int) -> tuple[float, float, float]:
    """Return the value and its 95% interval, which covers both that over questions and that over training seeds.

    With several seeds, the value is the mean of theirs.
    """
    value = value_of(sample)
    if is_rate:
        low, high = _rate_interval(sample)
    else:
        low, high = _bootstrap_interval(sample, resamples, seed)
    if _has_several_seeds(sample):
        by_seed = _values_by_seed(sample)
        if len(by_seed) > 1:
            value = float(by_seed.mean())
            margin = stats.sem(by_seed) * stats.t.ppf(1 - _TAIL, len(by_seed) - 1)
            low = min(low, value - margin)
            high = max(high, value + margin)
    if sample.counts.min() >= 0:
        low = max(low, 0.0)
    if is_rate:
        high = min(high, 1.0)
    return value, min(low, value), max(high, value)


def _bootstrap_interval(sample: Sample, resamples: int, seed: int) -> tuple[float, float]:
    if len(np.unique(sample.questions)) == 1:
        return np.nan, np.nan
    low, high = np.nanquantile(_bootstrap_values(sample, resamples, seed), [_TAIL, 1 - _TAIL])
    return low, high


def _bootstrap_values(sample: Sample, resamples: int, seed: int) -> np.ndarray:
    grid = _Grid(sample)
    size = len(grid.questions)
    sums = grid.sums(sample)
    rng = np.random.default_rng(seed)
    values = []
    for draws in grid.batches(resamples):
        times_drawn = rng.multinomial(size, np.full(size, 1 / size), draws)
        values.append(grid.values(times_drawn @ sums))
    return np.concatenate(values)


def _rate_interval(sample: Sample) -> tuple[float, float]:
    """Return Clopper and Pearson's interval at an effective sample size, after Korn and Graubard (1998)."""
    rate, size, questions = effective_sample(sample.select(sample.weights > 0))
    low, high = clopper_pearson(rate, size)
    # However the answers fell, the sample may have missed a kind of question whose answers all pass, or all fail.
    unseen = 1 - _TAIL ** (1 / questions)
    return min(low, 1 - unseen), max(high, unseen)


def clopper_pearson(rate: float, size: float) -> tuple[float, float]:
    """Return the exact 95% interval of a rate among `size` independent trials."""
    passed = rate * size
    failed = (1 - rate) * size
    low = stats.beta.ppf(_TAIL, passed, failed + 1) if passed > 1e-9 else 0.0
    high = stats.beta.ppf(1 - _TAIL, passed + 1, failed) if failed > 1e-9 else 1.0
    return low, high


def effective_sample(sample: Sample) -> tuple[float, float, float]:
    """Return the rate, how many independent answers would give it as precisely, and the effective number of questions.

    The second lies between the number of questions, if a question's answers always agree, and the number of answers.
    Where hardly any answer differs, the data cannot tell which, so one imagined question pulls toward the lower end.
    """
    grid = _Grid(sample)
    n_questions = len(grid.questions)
    sums = grid.sums(sample).toarray().T
    passed = sums[0::2]  # [parts, questions]
    asked = sums[1::2]
    answer_weight = grid.weights / grid.weights.sum() / asked.sum(1)  # of one answer in each part
    rate = float(answer_weight @ passed.sum(1))
    fewest = 1 / np.sum((answer_weight @ asked) ** 2)
    most = 1 / (answer_weight**2 @ asked.sum(1))
    if n_questions == 1 or asked.sum() <= 1:
        return rate, fewest, fewest

    part_rates = passed.sum(1) / asked.sum(1)
    residuals = answer_weight @ (passed - asked * part_rates[:, None])
    variance = np.sum(residuals**2) * n_questions / (n_questions - 1)
    imagined = 1 / (4 * fewest)
    size = (rate * (1 - rate) + imagined) / (variance + imagined / fewest)
    size *= (stats.t.ppf(1 - _TAIL, asked.sum() - 1) / stats.t.ppf(1 - _TAIL, n_questions - 1)) ** 2
    return rate, float(np.clip(size, fewest, most)), fewest


def choose_test(rival: Sample, baseline: Sample) -> str:
    """Return `paired` for nearly the same items, `unpaired` for mostly different ones, and else `both`."""
    rival_items = set(rival.items)
    baseline_items = set(baseline.items)
    n_shared = len(rival_items & baseline_items)
    if n_shared >= 0.9 * len(rival_items | baseline_items) and set(rival.parts) == set(baseline.parts):
        return "paired"
    if n_shared < 0.5 * min(len(rival_items), len(baseline_items)):
        return "unpaired"
    return "both"


def p_value(
    test: str, rival: Sample, baseline: Sample, *, is_rate: bool, rivals: int, resamples: int, seed: int
) -> float:
    """Return the two-sided p of a test, or NaN. `rivals` is the number of tests that Holm's correction will cover.

    Under `both`, the gap must hold over all answers and on the shared items, so that easier items win nothing.
    With several training seeds, it must hold over those too. The p is the largest of these tests'.
    """
    p_values = []
    if test != "paired":
        p_values.append(_fisher_test(rival, baseline) if is_rate else _bootstrap_test(rival, baseline, resamples, seed))
    if test != "unpaired":
        whole_gap = value_of(rival) - value_of(baseline)
        rival, baseline = _on_shared_items(rival, baseline)
        if test == "both" and whole_gap * (value_of(rival) - value_of(baseline)) < 0:
            return 1.0
        p_values.append(_randomisation_test(rival, baseline, rivals, resamples, seed))
    if _has_several_seeds(rival) or _has_several_seeds(baseline):
        p_values.append(_test_over_seeds(rival, baseline))
    return float(np.max(p_values))


def _fisher_test(rival: Sample, baseline: Sample) -> float:
    """Return the p of Fisher's exact test on two rates, each at the effective sample size of its interval."""
    table = []
    for sample in (rival, baseline):
        rate, size, _ = effective_sample(sample.select(sample.weights > 0))
        table.append([round(rate * size), round((1 - rate) * size)])
    return stats.fisher_exact(table).pvalue


def _bootstrap_test(rival: Sample, baseline: Sample, resamples: int, seed: int) -> float:
    """Return the p of Welch's t test, with each value's error from the bootstrap over its questions."""
    figures = []
    for sample in (rival, baseline):
        size = len(np.unique(sample.questions))
        if size < _FEWEST_QUESTIONS:
            return np.nan
        error = np.nanstd(_bootstrap_values(sample, resamples, seed))
        deviation = max(error * size / np.sqrt(size - 1), _rounding_error(rival, baseline))  # of one question
        figures += [value_of(sample), deviation, size]
    return stats.ttest_ind_from_stats(*figures, equal_var=False).pvalue


class _Pairs:
    """Two systems' answers to the same items, which can change places question by question."""

    def __init__(self, rival: Sample, baseline: Sample) -> None:
        # Two files may number the same items differently, and one system may have answered each more often.
        items, first = np.unique(rival.items, return_index=True)
        baseline = replace(
            baseline,
            questions=rival.questions[first][np.searchsorted(items, baseline.items)],
            counts=baseline.counts * (len(rival.items) / len(baseline.items)),
        )
        rival = replace(rival, questions=rival.questions[first][np.searchsorted(items, rival.items)])
        self.grid = _Grid(rival, baseline)
        rival_sums = self.grid.sums(rival)
        baseline_sums = self.grid.sums(baseline)
        self.rival_totals = rival_sums.sum(0)
        self.baseline_totals = baseline_sums.sum(0)
        self.differences = baseline_sums - rival_sums  # what the rival gains by a swap of each question
        self.tolerance = _rounding_error(rival, baseline)

    def gaps(self, moved: np.ndarray | float) -> np.ndarray:
        """Return the rival's lead after each row of counts has moved from the baseline to it."""
        return self.grid.values(self.rival_totals + moved) - self.grid.values(self.baseline_totals - moved)


def _on_shared_items(rival: Sample, baseline: Sample) -> tuple[Sample, Sample]:
    return rival.select(np.isin(rival.items, baseline.items)), baseline.select(np.isin(baseline.items, rival.items))


def sample_factor(z: float, rivals: int) -> float:
    """Return by what factor a sample must grow until a gap of `z` standard errors passes the corrected test.

    It then passes four times in five, by the normal approximation.
    """
    return ((stats.norm.isf(_TAIL / rivals) + stats.norm.ppf(_POWER)) / z) ** 2


def paired_sample_factor(rival: Sample, baseline: Sample, rivals: int) -> float:
    """Return `sample_factor` for the gap between two systems. It is NaN where more questions would not help."""
    if _has_several_seeds(rival) or _has_several_seeds(baseline):
        return np.nan
    pairs = _Pairs(*_on_shared_items(rival, baseline))
    gap = pairs.gaps(0.0).item()
    if not abs(gap) > pairs.tolerance:
        return np.nan
    questions, width = pairs.differences.shape
    step = max(1, _MAX_WEIGHTS // width)
    swapped = [pairs.gaps(pairs.differences[start : start + step].toarray()) for start in range(0, questions, step)]
    shares = (gap - np.concatenate(swapped)) / 2  # each question's share of the gap
    return sample_factor(gap / np.linalg.norm(shares), rivals)


def _randomisation_test(rival: Sample, baseline: Sample, rivals: int, resamples: int, seed: int) -> float:
    """Swap the two systems at random, question by question, and return how often the gap is as large as it was."""
    pairs = _Pairs(rival, baseline)
    grid = pairs.grid

    def gaps(swapped: np.ndarray) -> np.ndarray:
        return np.abs(pairs.gaps(swapped @ pairs.differences))

    observed = gaps(np.zeros((1, len(grid.questions)))).item()
    if np.isnan(observed):
        return np.nan
    if observed < pairs.tolerance:
        return 1.0
    rng = np.random.default_rng(seed)

    def count_as_large(draws: int) -> int:
        smaller = 0
        for size in grid.batches(draws):
            smaller += np.sum(gaps(rng.integers(0, 2, (size, len(grid.questions)))) < observed - pairs.tolerance)
        return draws - smaller

    draws = resamples
    as_large = count_as_large(draws)
    # p cannot fall below 1 / draws. Where it is small, draw until it could survive the correction.
    if as_large < LEVEL * draws and draws < _DRAWS_PER_RIVAL * rivals:
        as_large += count_as_large(_DRAWS_PER_RIVAL * rivals - draws)
        draws = _DRAWS_PER_RIVAL * rivals
    return float((as_large + 1) / (draws + 1))


def _test_over_seeds(rival: Sample, baseline: Sample) -> float:
    """Return the p of a t test whose unit is the training seed.

    A system that was trained only once is taken to vary as the other does. One that was not trained counts as exact.
    """
    first = _values_by_seed(rival)
    second = _values_by_seed(baseline)
    are_trained = rival.seeds.max() >= 0 and baseline.seeds.max() >= 0
    fewer, more = sorted([first, second], key=len)
    if not are_trained or len(fewer) != 1 or len(np.unique(more)) < 2:
        return _welch_test(first, second)
    t = abs(fewer[0] - more.mean()) / (more.std(ddof=1) * np.sqrt(1 + 1 / len(more)))
    return float(2 * stats.t.sf(t, len(more) - 1))


def _welch_test(first: np.ndarray, second: np.ndarray) -> float:
    """Return the p of Welch's t test. A single value counts as exact, and where nothing varies p is 0."""
    varying = [values for values in (first, second) if len(np.unique(values)) > 1]
    if not varying or not len(first) or not len(second):
        return 0.0
    variances = np.array([values.var(ddof=1) / len(values) for values in varying])
    freedoms = np.array([len(values) - 1 for values in varying])
    t = abs(first.mean() - second.mean()) / np.sqrt(variances.sum())
    return float(2 * stats.t.sf(t, variances.sum() ** 2 / np.sum(variances**2 / freedoms)))


def t_intervals(rows: pd.DataFrame, by: list[str], *, sort: bool = True) -> pd.DataFrame:
    """Return the mean `value` of each group, with its `n` and its 95% t interval. Missing values do not count."""
    groups = rows.groupby(by, sort=sort, as_index=False, dropna=False)
    means = groups["value"].agg(value="mean", error="sem", n="count")
    margin = means.pop("error") * stats.t.ppf(1 - _TAIL, means["n"] - 1)
    return means.assign(low=means["value"] - margin, high=means["value"] + margin)


def holm(p: pd.Series) -> pd.Series:
    """Return a family's p values after Holm's correction. A missing p is no test, and stays missing."""
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)
