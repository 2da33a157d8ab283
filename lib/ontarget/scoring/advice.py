"""Choose settings on dev, and say what the test results support."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ontarget.data.frames import golds
from ontarget.errors import InputError, check_choice, check_columns
from ontarget.scoring.metrics import METRICS, SENSE, sign
from ontarget.scoring.statistics import holm
from ontarget.scoring.summary import SELECTS, summarize
from ontarget.values import has_text


def choose(
    dev: pd.DataFrame, grids: Mapping[str, Iterable[Any]], *, metric: str | None = None, data_dir: str | None = None
) -> dict[str, Any]:
    """The best method of each grid on the scored dev answers. Ties go to the first, so list the mildest first.

    `metric` is by default `useful` where there is gold, `chrf` for translations with references, `judge` where there
    are grades, and else `on_target`.
    """
    metric = metric or deciding_metric(dev)
    summary = summarize(dev, metrics=metric, by="method", resamples=10, data_dir=data_dir)
    values, chosen = sign(metric) * summary.set_index("method")["value"].round(9), {}
    for name, grid in grids.items():
        for method in (methods := list(grid)):
            check_choice("method in the dev answers:", method.label, values.index)
        if not (measured := [method for method in methods if pd.notna(values[method.label])]):
            raise InputError(f"No setting of {name} has a value of {metric!r} on dev. Choose by another metric.")
        chosen[name] = max(measured, key=lambda method: values[method.label])
    return chosen


def deciding_metric(rows: pd.DataFrame) -> str:
    """The best measure of a good answer that these prompts or answers allow."""
    cells = pd.DataFrame(rows).reindex(columns=["gold", "source_text", "reference", "judge"])
    if (cells["source_text"].map(has_text) & cells["reference"].map(has_text)).any():
        return "chrf"
    if any(map(golds, cells["gold"])):
        return "useful"
    return "judge" if cells["judge"].notna().any() else "on_target"


NOTHING = "Vanilla"
HARM = 0.1  # a rate that worsens by this much is named, significant or not
_UNMEASURED = "Sense was not measured, so this goes by language alone, which wrong answers can win. "


def recommend(summary: pd.DataFrame, *, prompt: str, gain: str | None = None) -> str:
    """Advice from a summary by `method`. `prompt` is the label of the plain language prompt.

    `gain` is by default `useful`, else `chrf`, else `judge`, else `on_target`. A remedy is recommended only if it beats
    both the prompt and doing nothing (`Vanilla`), at p < 0.05 after Holm's correction, and never for its language if
    it loses sense. For both tests, join two summaries with `pd.concat`, one with each of those as its baseline.
    """
    results = _Results(summary, prompt, gain)
    rivals, references = results.rivals, results.references
    said = _use(results, results.winner, references) if results.winner else _none_wins(results, references)
    if rivals and (loss := results.lost_sense(rivals[0])):
        said += f" {rivals[0]} has {results.rate(rivals[0])}, but loses sense: {loss}."
    return said if results.sense else _UNMEASURED + said


def favoured(summary: pd.DataFrame, *, prompt: str, gain: str | None = None) -> str:
    """The method that `recommend` speaks for: its winner, else one that beats doing nothing, else the plainest."""
    results = _Results(summary, prompt, gain)
    return results.winner or [*results.helpful, results.plainest][0]


def _use(results: "_Results", best: str, references: list[str]) -> str:
    against = " and ".join(f"{results.rate(other)} for {_called(other)}" for other in references)
    said = f"Use {best}: {results.rate(best)}, against {against}."
    for other in references:
        if other not in results.tests:
            said += f" It was not tested against {_called(other)}, which is not a baseline of this summary."
    costs = results.costs(best, references)
    said += f" It costs: {'; '.join(costs)}." if costs else " No measured harm stands out."
    if SELECTS in str(results.rows.loc[best].get("notes")):
        said += " It selects by a detector, which flatters its on-target rate."
    return f"{said} Read its answers before you rely on it."


def _none_wins(results: "_Results", references: list[str]) -> str:
    prompt, rivals, helpful = references[0], results.sound, results.helpful
    size = f"(n = {results.rows.loc[prompt, 'n']})"
    if helpful or len(references) == 1:
        leader = prompt
        said = f"None beats a plain language prompt: {prompt} has {results.rate(prompt)} {size}."
        if helpful:
            said += f" {helpful[0]} beats doing nothing, which has {results.rate(NOTHING)}."
    else:
        leader = NOTHING
        said = f"Do nothing: {NOTHING} has {results.rate(NOTHING)} {size}. No remedy is shown to beat it"
        said += f", nor is the language prompt, with {results.rate(prompt)}."
    if rivals and results.values[rivals[0]] > results.values[leader]:
        said += f" {rivals[0]} is ahead, with {results.rate(rivals[0])}, but "
        if leader in results.tests:
            return said + f"by too little to tell (p = {results.tests[leader][rivals[0]]:.2f} before correction)."
        return said + f"was not tested against {_called(leader)}."
    return said


def _called(reference: str) -> str:
    return "no remedy at all" if reference == NOTHING else reference


class _Results:
    """A summary by method, with one baseline or two."""

    def __init__(self, summary: pd.DataFrame, prompt: str, gain: str | None) -> None:
        check_columns(summary, ["method", "metric", "value", "p"], "recommend")
        check_choice("method", prompt, summary["method"].unique())
        self.summary = summary[summary["value"].notna()].assign(baseline=_baselines(summary, prompt))
        measured = list(self.summary["metric"].unique())
        # Beside compare_methods' other harm sets, chrF is of requests to translate, and not of the prompts.
        self.sense = [name for name in SENSE if name in measured and not (name == "chrf" and "english" in measured)]
        self.gain = gain or [*self.sense, "on_target"][0]
        check_choice("gain (a metric of the summary)", self.gain, measured)
        gains = self.summary[self.summary["metric"] == self.gain]
        if gains.duplicated(["baseline", "method"]).any():
            raise InputError("recommend needs one row for each method and metric. Summarize with by='method'.")
        self.rows = gains.drop_duplicates("method").set_index("method")
        check_choice(f"method with a value of {self.gain}:", prompt, self.rows.index)
        self.values = sign(self.gain) * self.rows["value"]
        self.ranked = list(self.values.sort_values(ascending=False, kind="stable").index)
        self.plainest = NOTHING if NOTHING in self.values else prompt
        self.tests = {
            baseline: rows.set_index("method")["p"].drop(baseline, errors="ignore").fillna(1.0)
            for baseline, rows in gains.groupby("baseline")
            if baseline in (prompt, NOTHING)
        }
        if not self.tests:
            raise InputError(
                f"The summary has no tests against {prompt!r} or {NOTHING!r}. Make it with baseline={prompt!r}."
            )
        self.references = [prompt, NOTHING] if NOTHING in self.values and prompt != NOTHING else [prompt]
        self.rivals = [method for method in self.ranked if method not in self.references]
        self.sound = [method for method in self.rivals if not self.lost_sense(method)]

    @property
    def winner(self) -> str | None:
        return next((m for m in self.sound if all(self.beats(m, other) for other in self.references)), None)

    @property
    def helpful(self) -> list[str]:
        """Those that beat doing nothing, with the language prompt first."""
        if NOTHING not in self.references[1:]:
            return []
        candidates = [method for method in (self.references[0], *self.sound) if not self.lost_sense(method)]
        return [m for m in candidates if self.is_tested(m, NOTHING) and self.beats(m, NOTHING)]

    def is_tested(self, method: str, other: str) -> bool:
        return method in self.tests or other in self.tests

    def beats(self, method: str, other: str) -> bool:
        """Whether it is ahead, and significantly so if the two were tested."""
        if self.values[method] <= self.values[other]:
            return False
        if other in self.tests:
            return holm(self.tests[other])[method] < 0.05
        return method not in self.tests or holm(self.tests[method])[other] < 0.05

    def rate(self, method: str) -> str:
        value, low, high = self.rows.loc[method, ["value", "low", "high"]]
        if self.gain in METRICS and METRICS[self.gain].rate:
            title = METRICS[self.gain].title
            return f"{value:.0%} {title if title.isupper() else title.lower()} [{low:.0%}, {high:.0%}]"
        return f"{_heading(self.gain)} {value:.1f} [{low:.1f}, {high:.1f}]"

    def lost_sense(self, method: str) -> str | None:
        """Where the gain is one of language, any measure of sense on which the method is behind."""
        if self.gain in SENSE:
            return None
        for name in self.sense:
            if pair := self._behind(name, method, self.plainest):
                return _loss(name, *pair)
        return None

    def costs(self, method: str, references: list[str]) -> list[str]:
        found = []
        for name, rows in self.summary[self.summary["metric"] != self.gain].groupby("metric", sort=False):
            for other in references:
                if pair := self._behind(name, method, other):
                    is_sure = (rows.loc[(rows["method"] == method) & (rows["baseline"] == other), "p"] < 0.05).any()
                    is_large = name in METRICS and METRICS[name].rate and abs(pair[0] - pair[1]) >= HARM
                    if is_sure or is_large:
                        found.append(_loss(name, *pair))
                        break
        return found

    def _behind(self, name: str, method: str, other: str) -> tuple[float, float] | None:
        """The two values of a metric, if the method's is the worse."""
        values = self.summary[self.summary["metric"] == name].groupby("method")["value"].first()
        if name in METRICS and METRICS[name].higher_is_better is None or not {method, other} <= set(values.index):
            return None
        return (values[method], values[other]) if sign(name) * (values[method] - values[other]) < -1e-9 else None


def _baselines(summary: pd.DataFrame, prompt: str) -> pd.Series | str | None:
    """A summary that does not name its baseline has the prompt's, if that did not differ from it."""
    if "baseline" in summary:
        return summary["baseline"]
    return None if (summary.loc[summary["method"] == prompt, "p"] < 1).any() else prompt


def _heading(name: str) -> str:
    return METRICS[name].heading if name in METRICS else name


def _loss(name: str, ours: float, theirs: float) -> str:
    scale = 100 if name in METRICS and METRICS[name].rate else 1
    return f"{_heading(name)} {scale * ours:.1f} against {scale * theirs:.1f}"
