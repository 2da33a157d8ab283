"""`ot.choose` picks settings on dev, and `ot.recommend` says what the test results support."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ontarget.columns import APART, EDITIONS, OVERALL, TITLES
from ontarget.data.frames import golds
from ontarget.errors import InputError, check_choice, check_columns
from ontarget.scoring.lookup import metric_in
from ontarget.scoring.metrics import METRICS
from ontarget.scoring.statistics import LEVEL, sample_factor
from ontarget.scoring.summary import summarize
from ontarget.values import has_text, several

# The metrics that tell a good answer from one that is merely in the right language, the most trusted first.
SENSE = ("useful", "chrf", "judge", "correct", "comet", "spbleu", "bleu", "bleu_lc")
FAITHFULNESS = ("faithful", "faithful_changes", "meaning")  # without gold or references, a remedy must keep these
NO_REMEDY = "Vanilla"
LARGE_HARM = 0.1  # a rate that worsens by this much is named, significant or not
LARGE_GAIN = 0.2  # in a rate, or as a share of any other value. A sample that may hide one is too small to advise on
_MOST_GROWTH = 20  # of a sample, that we would suggest
_Z_OF_INTERVALS = 1.96


def deciding_metric(rows: pd.DataFrame) -> str:
    """Return the best measure of a good answer that these prompts or answers allow."""
    cells = pd.DataFrame(rows).reindex(columns=["gold", "source_text", "reference", "judge"])
    is_possible = {
        "useful": any(map(golds, cells["gold"])),
        "chrf": (cells["source_text"].map(has_text) & cells["reference"].map(has_text)).any(),
        "judge": cells["judge"].notna().any(),
    }
    return _most_trusted([name for name in is_possible if is_possible[name]])


def _most_trusted(metrics: Collection[str]) -> str:
    return next((name for name in SENSE if name in metrics), "on_target")


def choose(
    dev: pd.DataFrame,
    grids: Mapping[str, Iterable[Any]],
    *,
    metric: str | None = None,
    lower_is_better: str | Iterable[str] = (),
    data_dir: str | None = None,
) -> dict[str, Any]:
    """Return the best method of each grid, over all the scored dev answers.

    Ties go to the first, so list the mildest first. `metric` is by default `useful` where there is gold, `chrf` for
    translations with references, `judge` where there are grades, and else `on_target`. It may be a column of your own,
    with `lower_is_better` as in `ot.summarize`.
    """
    check_columns(dev, ["method"], "choose")
    metric = metric or deciding_metric(dev)
    lower = several(lower_is_better)
    chosen = {}
    for name, grid in grids.items():
        methods = {method.label: method for method in grid}
        for label in methods:
            check_choice("method in the dev answers:", label, dev["method"].unique())
        answers = dev[dev["method"].isin(list(methods))]
        summary = summarize(
            answers,
            metrics=metric,
            lower_is_better=lower,
            by="method",
            pool=["task", "source_language"],
            resamples=10,
            data_dir=data_dir,
        )
        _check_one_row_each(summary, "choose", "Pass the answers with one value of it.")
        values = summary.set_index("method")["value"].reindex(list(methods))
        if values.isna().all():
            raise InputError(f"No setting of {name} has a value of {metric!r} on dev. Choose by another metric.")
        merits = metric_in(summary, metric).sign * values
        is_best = np.isclose(merits, merits.max(), rtol=1e-12, atol=0)
        chosen[name] = methods[merits.index[is_best][0]]
    return chosen


def _check_one_row_each(summary: pd.DataFrame, purpose: str, fix: str) -> None:
    """Refuse a summary in which a method has several values of one metric."""
    for column in summary.filter([*APART, "style", *EDITIONS, "training_seed", "language"]):
        if summary.groupby(["metric", "method"])[column].nunique(dropna=False).max() > 1:
            raise InputError(f"{purpose} needs one value for each method, but {column!r} splits them. {fix}")
    if summary.duplicated(list(summary.filter(["baseline", "metric", "method"]))).any():
        raise InputError(f"{purpose} needs one row for each method and metric. Summarize with by='method'.")


def recommend(summary: pd.DataFrame, *, prompt: str, gain: str | None = None) -> str:
    """Return advice from a summary by `method`. `prompt` is the label of the plain language prompt.

    `gain` is by default `useful`, else `chrf`, else `judge`, else `on_target`. A remedy is recommended only if it beats
    both the prompt and doing nothing (`Vanilla`) with `p_holm` under 0.05, and never for its language if it loses
    sense. For both tests, join two summaries with `pd.concat`, one with each of those as its baseline.

    Without gold, a remedy that is clearly less `faithful` than `Vanilla` is never advised, not even the prompt.
    """
    results = _Results(summary, prompt, gain)
    sentences = []
    if "faithful" in results.faithfulness:
        sentences.append(_usual_faithfulness(results))
    if not results.sense_metrics and not results.faithfulness and results.gain in METRICS:
        sentences.append("Sense was not measured, so this goes by language alone, which wrong answers can win.")
    winner = results.winner()
    if winner:
        sentences += _advice_for(winner, results)
    else:
        sentences += _advice_without_winner(results)
    for method in results.remedies:
        loss = results.lost_sense(method)
        if loss and method in (results.remedies[0], prompt):
            sentences.append(f"{results.name(method)} has {results.score(method)}, but loses sense: {loss}.")
    return " ".join(sentences)


def _usual_faithfulness(results: "_Results") -> str:
    """Say what a remedy's meaning is held against."""
    usual = results.values("faithful").get(results.plainest)
    if usual is None:
        return "Two samples of Vanilla were not compared, so every difference in meaning counts against a remedy."
    opening = f"There is no gold, so a remedy must stay as faithful as {results.name(results.plainest)}: {usual:.0%}."
    if usual < 0.5:
        return f"{opening} That is so low that only a gross loss of meaning can show."
    return opening


def favoured(summary: pd.DataFrame, *, prompt: str, gain: str | None = None) -> str:
    """Return the label that `recommend` favours: its winner, else one that beats doing nothing, else the plainest."""
    results = _Results(summary, prompt, gain)
    return results.winner() or results.better_than_nothing() or results.plainest


def _advice_for(winner: str, results: "_Results") -> list[str]:
    against = " and ".join(
        f"{results.score(other)} for {results.reference_name(other)}" for other in results.references
    )
    sentences = [f"Use {results.name(winner)}: {results.score(winner)}, against {against}."]
    for other in results.references:
        if other not in results.baselines:
            sentences.append(
                f"It was not tested against {results.reference_name(other)}, which is not a baseline of this summary."
            )
    costs = results.costs(winner)
    sentences.append(f"It costs: {'; '.join(costs)}." if costs else "No measured harm stands out.")
    if "faithful" in results.faithfulness and winner in results.values("faithful"):
        sentences.append(f"Of its answers, {results.values('faithful')[winner]:.0%} are faithful.")
        if "faithful=True" in winner:
            sentences.append("It selects by the encoder, which flatters that.")
    if results.gains.loc[winner, "selects"]:
        sentences.append("It selects by a detector, which flatters its on-target rate.")
    return [*sentences, *_ties_with(winner, results), "Read its answers before you rely on it."]


def _ties_with(method: str, results: "_Results") -> list[str]:
    """Name the remedies that have the very same gain, so that their order in the table does not pass for a rank."""
    names = [results.name(other) for other in results.level_with(method)]
    if not names:
        return []
    return [f"It ties with: {'; '.join(names)}."]


def _advice_without_winner(results: "_Results") -> list[str]:
    prompt = results.prompt
    helpful = results.better_than_nothing()
    advised = prompt if helpful or results.references == [prompt] else NO_REMEDY
    leader = results.leader(advised)
    n_to_tell = 0 if helpful else results.n_to_tell(advised)
    is_too_few = n_to_tell > results.n(advised)
    if is_too_few and results.has_several_seeds():
        opening = "Too few prompts or seeds to tell. So far"
    elif is_too_few:
        opening = f"Too few prompts to tell; about {roughly(n_to_tell)} are needed. So far"
    else:
        opening = "Do nothing" if advised == NO_REMEDY else "None beats a plain language prompt"

    sentences = [f"{opening}: {results.name(advised)} has {results.score(advised)} (n = {results.n(advised)})."]
    if helpful:
        sentences.append(f"{results.name(helpful)} beats doing nothing, which has {results.score(NO_REMEDY)}.")
    elif prompt in results.references and prompt not in (advised, leader):
        sentences.append(f"No remedy is shown to beat it, nor is the language prompt, with {results.score(prompt)}.")
    if leader:
        doubt = _why_no_winner(leader, advised, results)
        sentences.append(f"{results.name(leader)} is ahead, with {results.score(leader)}, but {doubt}.")
        sentences += _ties_with(leader, results)
        needed = results.n_needed(leader, advised)
        if not is_too_few and is_within_reach(needed, results.n(leader)):
            sentences.append(f"About {roughly(needed)} prompts would show such a lead over {results.name(advised)}.")
    return sentences


def is_within_reach(needed: Any, n: Any) -> Any:
    """Return whether a gap needs a larger sample than this, but not so large a one that the gap is next to none."""
    return (n < needed) & (needed <= _MOST_GROWTH * n)


def roughly(count: float) -> str:
    """Return a sample size, rounded up to two figures."""
    step = 10 ** max(0, len(str(math.ceil(count))) - 2)
    return f"{math.ceil(count / step) * step:,}"


def _why_no_winner(method: str, advised: str, results: "_Results") -> str:
    rivals = [other for other in results.references if other != method]
    other = next((other for other in rivals if not results.beats(method, other)), advised)
    name = results.reference_name(other)
    if not results.is_ahead(method, other):
        return f"not of {name}"
    p_holm = results.p_holm(results.gain, method, other)
    if pd.isna(p_holm):
        return f"could not be tested against {name}"
    return f"by too little to tell from {name} (corrected p = {p_holm:.2f})"


def _is_tie(one: float, other: float) -> bool:
    """Return whether two values differ by rounding at most."""
    return math.isclose(one, other, rel_tol=1e-12)


class _Results:
    """A summary by method, with one baseline or two."""

    def __init__(self, summary: pd.DataFrame, prompt: str, gain: str | None) -> None:
        check_columns(summary, ["method", "metric", "value", "p_holm", "baseline"], "recommend")
        check_choice("method", prompt, summary["method"].unique())
        if "language" in summary:
            overall = summary[summary["language"] == OVERALL]
            if set(overall["method"]) == set(summary["method"]):
                summary = overall
        _check_one_row_each(summary, "recommend", "Keep one value of it, or merge them with summarize's by= or pool=.")
        self.rows = summary[summary["value"].notna()].copy()
        self.rows["selects"] = self.rows["selects"].eq(True) if "selects" in self.rows else False

        measured = list(self.rows["metric"].unique())
        self.metrics = {name: metric_in(summary, name) for name in measured}
        self.sense_metrics = [name for name in SENSE if name in measured]
        if "english" in measured and "chrf" in measured:  # compare_methods' harm sets: chrF is not of the main prompts
            self.sense_metrics.remove("chrf")
        self.gain = gain or _most_trusted(self.sense_metrics)
        check_choice("gain (a metric of the summary)", self.gain, measured)
        gain_rows = self.rows[self.rows["metric"] == self.gain]
        self.gains = gain_rows.drop_duplicates("method").set_index("method")
        check_choice(f"method with a value of {self.gain}:", prompt, self.gains.index)

        self.prompt = prompt
        self.plainest = NO_REMEDY if NO_REMEDY in self.gains.index else prompt
        self.references = list(dict.fromkeys([prompt, self.plainest]))  # what a remedy must beat
        self.baselines = set(gain_rows["baseline"]) & set(self.references)
        if not self.baselines:
            raise InputError(
                f"The summary has no tests against {prompt!r} or {NO_REMEDY!r}. Make it with baseline={prompt!r}."
            )
        has_gold = bool(set(self.sense_metrics) - {"judge"})
        self.faithfulness = [name for name in FAITHFULNESS if name in measured and name != self.gain and not has_gold]
        if self.plainest != prompt and self._lost_meaning(prompt):
            self.references = [self.plainest]
        ranked = self.gains["value"].sort_values(ascending=self.metrics[self.gain].sign < 0, kind="stable").index
        self.remedies = [method for method in ranked if method not in self.references]  # the best first
        self.sound_remedies = [method for method in self.remedies if not self.lost_sense(method)]

    def winner(self) -> str | None:
        for method in self.sound_remedies:
            is_tested = any(self.is_tested(method, other) for other in self.references)
            if is_tested and all(self.beats(method, other) for other in self.references):
                return method
        return None

    def better_than_nothing(self) -> str | None:
        """Return the language prompt if a test shows that it beats doing nothing, else the best remedy that does."""
        if len(self.references) == 1:
            return None
        for method in (self.prompt, *self.sound_remedies):
            if self.is_tested(method, NO_REMEDY) and self.beats(method, NO_REMEDY) and not self.lost_sense(method):
                return method
        return None

    def is_ahead(self, method: str, other: str) -> bool:
        gap = self.gains.loc[method, "value"] - self.gains.loc[other, "value"]
        return self.metrics[self.gain].sign * gap > 0

    def is_tested(self, method: str, other: str) -> bool:
        return method in self.baselines or other in self.baselines

    def beats(self, method: str, other: str) -> bool:
        """Return whether the method is ahead, and significantly so if either of the two is a baseline."""
        if not self.is_ahead(method, other):
            return False
        return not self.is_tested(method, other) or self.p_holm(self.gain, method, other) < LEVEL

    def _tested(self, column: str, metric: str, method: str, other: str) -> float:
        """Return a figure of the test between two methods, or NaN where they were not tested."""
        if other not in self.baselines:
            method, other = other, method
        tests = self.rows[(self.rows["metric"] == metric) & (self.rows["method"] == method)]
        return tests[tests["baseline"] == other].reindex(columns=[column])[column].astype(float).max()

    def p_holm(self, metric: str, method: str, other: str) -> float:
        return self._tested("p_holm", metric, method, other)

    def n_needed(self, method: str, other: str) -> float:
        return self._tested("n_needed", self.gain, method, other)

    def n(self, method: str) -> int:
        return self.gains.loc[method, "n"]

    def has_several_seeds(self) -> bool:
        return bool((self.gains.reindex(columns=["n_seeds"])["n_seeds"] > 1).any())

    def _contenders(self, advised: str) -> list[str]:
        """Return the other methods that keep their sense, the language prompt among them, with the best first."""
        sound = [method for method in self.references if not self.lost_sense(method)] + self.sound_remedies
        others = [method for method in sound if method != advised]
        return sorted(others, key=lambda method: self._shortfall(self.gain, method, advised))

    def leader(self, advised: str) -> str | None:
        return next((method for method in self._contenders(advised) if self.is_ahead(method, advised)), None)

    def level_with(self, method: str) -> list[str]:
        others = [other for other in self.sound_remedies if other != method]
        values = self.gains["value"]
        return [other for other in others if _is_tie(values[other], values[method])]

    def _large_gain(self, advised: str) -> float:
        return LARGE_GAIN if self.metrics[self.gain].rate else LARGE_GAIN * abs(self.gains.loc[advised, "value"])

    def _margin(self, method: str, other: str) -> float:
        """Return how much larger the method's lead may be than it seems, from the two intervals, after Newcombe."""
        better, worse = ("high", "low") if self.metrics[self.gain].sign > 0 else ("low", "high")
        upward = self.gains.loc[method, better] - self.gains.loc[method, "value"]
        downward = self.gains.loc[other, worse] - self.gains.loc[other, "value"]
        return math.hypot(upward, downward)

    def n_to_tell(self, advised: str) -> float:
        """Return about the sample that would show the best other method's lead, or else a large one.

        It is 0 where the intervals leave no room for a large gain.
        """
        best = next(iter(self._contenders(advised)), None)
        large_gain = self._large_gain(advised)
        if best is None or not large_gain:
            return 0
        lead = self._shortfall(self.gain, advised, best)
        if lead + self._margin(best, advised) <= large_gain:
            return 0
        by_test = self.n_needed(best, advised)
        if lead > 0 and is_within_reach(by_test, self.n(advised)):
            return by_test
        error = self._margin(advised, best) / _Z_OF_INTERVALS
        factor_at_one_error = sample_factor(1, len(self.gains) - 1)
        return self.n(advised) * factor_at_one_error * (error / max(large_gain, lead)) ** 2

    def lost_sense(self, method: str) -> str | None:
        """Describe a loss of meaning or, where the gain is one of language, of any measure of sense."""
        if self.gain not in SENSE:
            for metric in self.sense_metrics:
                if self._shortfall(metric, method, self.plainest) > 0:
                    return self._comparison(metric, method, self.plainest)
        return self._lost_meaning(method)

    def _lost_meaning(self, method: str) -> str | None:
        """Describe how a method is clearly less faithful than no remedy. If that is unknown, it counts as wholly so."""
        for metric in self.faithfulness:
            values = self.values(metric)
            if not self.metrics[metric].rate:  # any change of language lowers the similarity a little
                if self._shortfall(metric, method, self.plainest) >= LARGE_HARM:
                    return self._comparison(metric, method, self.plainest)
            elif self.plainest not in values:
                if round(1 - values.get(method, 1), 9) >= LARGE_HARM:
                    return f"{self.metrics[metric].heading} {100 * values[method]:.1f}"
            elif self._is_clearly_behind(metric, method, self.plainest):
                return self._comparison(metric, method, self.plainest)
        return None

    def _is_clearly_behind(self, metric: str, method: str, other: str) -> bool:
        """Return whether the method is worse than the other, significantly or by far."""
        shortfall = self._shortfall(metric, method, other)
        is_large = self.metrics[metric].rate and round(shortfall, 9) >= LARGE_HARM
        return shortfall > 0 and (is_large or self.p_holm(metric, method, other) < LEVEL)

    def costs(self, method: str) -> list[str]:
        """Describe each other metric on which the method is significantly or far behind the prompt or no remedy."""
        costs = []
        for metric in self.rows["metric"].unique():
            for other in self.references:
                if self._is_clearly_behind(metric, method, other):
                    costs.append(self._comparison(metric, method, other))
                    break
        return costs

    def values(self, metric: str) -> pd.Series:
        return self.rows[self.rows["metric"] == metric].groupby("method")["value"].first()

    def _shortfall(self, metric: str, method: str, other: str) -> float:
        """Return by how much the method is worse than the other. It is 0 where they cannot be ranked."""
        values = self.values(metric)
        if method not in values or other not in values:
            return 0.0
        if self.metrics[metric].higher_is_better is None or _is_tie(values[other], values[method]):
            return 0.0
        return self.metrics[metric].sign * (values[other] - values[method])

    def _comparison(self, name: str, method: str, other: str) -> str:
        metric = self.metrics[name]
        values = self.values(name) * metric.factor
        digits = metric.number_format
        return f"{metric.heading} {values[method]:{digits}} against {values[other]:{digits}}"

    def score(self, method: str) -> str:
        """Return the method's gain with its interval, such as `92% useful [82%, 97%]`."""
        value, low, high = self.gains.loc[method, ["value", "low", "high"]]
        metric = self.metrics[self.gain]
        title = metric.title
        if not metric.rate:
            digits = metric.number_format
            return f"{title} {value:{digits}} [{low:{digits}}, {high:{digits}}]"
        if title != self.gain and not title.isupper():  # a column's name, or LCR, keeps its capitals
            title = title.lower()
        return f"{value:.0%} {title} [{low:.0%}, {high:.0%}]"

    def name(self, method: str) -> str:
        """Return the method's title, unless the user gave its rows another name."""
        label, title = self.gains.loc[method].reindex(TITLES)
        return title if has_text(title) and has_text(label) and label == method else method

    def reference_name(self, method: str) -> str:
        return "no remedy at all" if method == NO_REMEDY else self.name(method)
