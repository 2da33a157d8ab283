"""Check the verdicts against a person's labels: `ot.label_sheet` and `ot.check_labels`.

The answers are sampled verdict by verdict, and each verdict's labels stand for all the answers with that verdict.
"""

import bisect
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ontarget import languages
from ontarget.data.cells import as_list, as_text
from ontarget.data.chats import passage
from ontarget.data.sheets import read_labels, write_sheet
from ontarget.errors import InputError, check_columns, check_number
from ontarget.reasoning import split_reasoning
from ontarget.scoring import groups, statistics
from ontarget.values import digest

Files = str | Path | Iterable[str | Path]


@dataclass(frozen=True, repr=False)
class LabelCheck:
    summary: pd.DataFrame
    by_verdict: pd.DataFrame
    disagreements: pd.DataFrame
    more_labels: int | None

    def __repr__(self) -> str:
        figures = {}
        for row in self.summary.itertuples():
            figures[row.metric] = f"{row.value:.1%} (95% interval {row.low:.1%} to {row.high:.1%})"
        n_answers, n_labels = self.by_verdict[["answers", "labelled"]].sum()
        lines = [
            f"The verdicts agree with {n_labels - len(self.disagreements)} of {n_labels} labels.",
            f"Estimated agreement over all {n_answers} answers: {figures['agreement']}.",
            f"On target by the verdicts: {figures['on_target']}.",
            f"Corrected by the labels: {figures['corrected']}.",
        ]
        if self.more_labels is None:
            lines.append("More labels alone cannot halve that interval: it takes answers to more prompts.")
        else:
            lines.append(f"About {self.more_labels} more labels would halve that interval.")
        return "\n".join(lines)


def label_sheet(scored: pd.DataFrame, path: str | Path, *, size: int = 100, earlier: Files = (), seed: int = 0) -> Path:
    """Write `size` answers to a new XLSX or CSV file, for a person to fill its column `on_target` with yes or no.

    Rare verdicts get more than their share of the rows. The sheet is shuffled, and shows no verdict or system.
    Answers that are labelled in the `earlier` sheets are left out. A file that exists is never overwritten.
    """
    check_number("size", size, 1, whole=True)
    check_number("seed", seed, 0, whole=True)
    answers = _with_labels(scored, earlier)
    counts = _count(answers)
    if counts["labelled"].sum() == len(answers):
        raise InputError("Every answer has a label already, so there is no sheet to write.")
    rng = np.random.default_rng(seed)
    answers["_place"] = _spread_over_languages(answers, rng)
    unlabelled = answers[answers["_label"].isna()].sort_values("_place")
    quotas = _allot(counts, size)
    drawn = unlabelled[unlabelled.groupby("verdict").cumcount() < unlabelled["verdict"].map(quotas)]
    return write_sheet(_for_labelling(drawn.sample(frac=1, random_state=rng)), path)


def check_labels(scored: pd.DataFrame, sheets: Files) -> LabelCheck:
    """Compare the verdicts with the filled sheets of `ot.label_sheet`. Print the result, or read its parts.

    `summary` has our `agreement` with the labels, and the rate `on_target` and `corrected` by them, with 95% intervals.
    `by_verdict` has the counts behind them, and `disagreements` the answers, for `ot.show`. `more_labels` would
    about halve the corrected rate's interval. It is None where labels alone cannot.
    """
    answers = _with_labels(scored, sheets)
    counts = _count(answers)
    n_labels = counts["labelled"].sum()
    if not n_labels:
        raise InputError("No answer has a label yet. Fill the column on_target with yes or no, and save the sheet.")
    sample = _verdict_sample(answers)
    effective_size = statistics.effective_sample(sample)[1]
    agreement = counts["agreed"] / counts["labelled"]
    agreement = agreement.fillna(1.0)  # without a label, a verdict stands, under an interval that allows anything
    on_target = agreement.where(counts.index == "ok", 1 - agreement)
    figures = [
        ("agreement", *_estimate(counts, agreement, effective_size), n_labels),
        ("on_target", *statistics.estimate(sample, is_rate=True, resamples=0, seed=0), len(answers)),
        ("corrected", *_estimate(counts, on_target, effective_size), n_labels),
    ]
    is_disputed = answers["_label"] == (answers["verdict"] != "ok")
    return LabelCheck(
        summary=pd.DataFrame(figures, columns=["metric", "value", "low", "high", "n"]),
        by_verdict=counts.reset_index(),
        disagreements=scored.iloc[np.sort(answers.index[is_disputed])],
        more_labels=_labels_to_halve(counts, on_target, effective_size),
    )


def _with_labels(scored: pd.DataFrame, sheets: Files) -> pd.DataFrame:
    """Return the answers that can be labelled, each with its `_id` and any `_label`, in an order of their own."""
    check_columns(scored, ["answer", "language", "verdict"], "Labelling (after ot.score)")
    answers = groups.with_units(scored.reset_index(drop=True), {})
    answers["_variety"] = languages.of_rows(answers)
    answers = answers[answers["verdict"].notna() & (answers["_variety"] != languages.UNKNOWN)]
    if answers.empty:
        raise InputError(
            "No answer has both a verdict and a known wanted language. Name the language, and score again."
        )

    # An id rests on all the answers and verdicts, since the sample speaks only for those that it was drawn from.
    texts = answers.reindex(columns=["_variety", "verdict", "prompt", "source_text", "answer"])
    keys = [digest([as_text(text).split() for text in row]) for row in texts.itertuples(index=False)]
    answers = answers.iloc[np.argsort(keys, kind="stable")]
    whole = digest(sorted(keys))
    answers["_id"] = [f"a{digest([whole, place])[:11]}" for place in range(len(answers))]
    paths = [sheets] if isinstance(sheets, str | Path) else sheets
    answers["_label"] = answers["_id"].map(read_labels(paths, set(answers["_id"]))).astype(object)
    return answers


def _count(answers: pd.DataFrame) -> pd.DataFrame:
    """Return how many `answers` have each verdict, how many are `labelled`, and how many labels `agreed`."""
    flags = pd.DataFrame({"answers": True, "labelled": answers["_label"].notna()})
    flags["agreed"] = answers["_label"] == (answers["verdict"] == "ok")
    return flags.groupby(answers["verdict"].astype(str)).sum().sort_values("answers", ascending=False, kind="stable")


# Drawing


def _spread_over_languages(answers: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
    """Give each answer a random place from 0 to 1, such that those of one verdict and language are evenly spaced."""
    cells = answers.sample(frac=1, random_state=rng).groupby(["verdict", "_variety"])
    offsets = rng.random(cells.ngroups)[cells.ngroup()]
    return (cells.cumcount() + offsets) / cells["verdict"].transform("size")


def _allot(counts: pd.DataFrame, size: int) -> pd.Series:
    """Share out `size` more labels, so that each verdict's total goes by the square root of its number of answers."""
    turns = []
    for verdict, n_answers, n_labelled in counts[["answers", "labelled"]].itertuples():
        turns.append(pd.DataFrame({"verdict": verdict, "turn": np.arange(n_labelled, n_answers) / n_answers**0.5}))
    chosen = pd.concat(turns).nsmallest(size, "turn")
    return chosen["verdict"].value_counts().reindex(counts.index, fill_value=0)


def _for_labelling(answers: pd.DataFrame) -> pd.DataFrame:
    """Return what a person needs to judge the answers, and nothing that hints at a verdict."""
    sheet = pd.DataFrame({"id": answers["_id"], "wanted_language": answers["_variety"].map(languages.name)})
    answers = answers.assign(context=[passage(row) for row in answers.to_dict("records")])
    for column in answers.filter(["system", "history", "context", "prompt", "source_text"]):
        texts = answers[column].map(_conversation if column == "history" else as_text)
        if (texts != "").any():
            sheet[column] = texts
    sheet["answer"] = [split_reasoning(as_text(answer))[0].strip() for answer in answers["answer"]]
    return sheet


def _conversation(history: object) -> str:
    turns = as_list(history)
    if not isinstance(turns, list):
        return as_text(history)
    return "\n".join(f"{turn['role']}: {as_text(turn.get('content'))}" for turn in turns)


# Estimating


def _verdict_sample(answers: pd.DataFrame) -> statistics.Sample:
    ones = np.ones(len(answers))
    return statistics.Sample(
        counts=np.stack([answers["verdict"] == "ok", ones], axis=1),
        formula=lambda sums: sums[:, 0] / sums[:, 1],
        parts=np.zeros(len(answers), dtype=int),
        weights=ones,
        questions=answers["_question"].to_numpy(),
        items=answers["_item"].to_numpy(),
        seeds=np.zeros(len(answers), dtype=int),
    )


def _estimate(counts: pd.DataFrame, rates: pd.Series, effective_size: float) -> tuple[float, float, float]:
    """Return the mean of the verdicts' rates, weighted by their answers, and its 95% interval.

    Exact margins, which stay open where no label disagrees, are added in squares (Zou and Donner's MOVER): one for each
    verdict's labels, and one because the answers themselves are a sample.
    """
    weights = counts["answers"] / counts["answers"].sum()
    value = min(float(weights @ rates), 1.0)
    squares = _margins(value, effective_size) ** 2
    unknown = np.zeros(2)
    for weight, rate, n_answers, n_labelled in zip(weights, rates, counts["answers"], counts["labelled"]):
        if n_labelled:
            squares += (weight * _margins(rate, n_labelled)) ** 2 * (1 - n_labelled / n_answers)
        else:
            unknown += weight * np.array([rate, 1 - rate])
    below, above = np.sqrt(squares) + unknown
    return value, max(value - below, 0.0), min(value + above, 1.0)


def _margins(rate: float, size: float) -> np.ndarray:
    """Return how far Clopper and Pearson's interval reaches below and above a rate."""
    low, high = statistics.clopper_pearson(rate, size)
    return np.array([rate - low, high - rate])


def _labels_to_halve(counts: pd.DataFrame, rates: pd.Series, effective_size: float) -> int | None:
    """Return how many more labels would halve the interval if they fell as these did, or None if no number would."""

    def width(more: int) -> float:
        labelled = counts["labelled"] + _allot(counts, more)
        _, low, high = _estimate(counts.assign(labelled=labelled), rates, effective_size)
        return high - low

    target = width(0) / 2
    n_left = int(counts["answers"].sum() - counts["labelled"].sum())
    fewest = bisect.bisect_left(range(n_left + 1), True, key=lambda more: width(more) <= target)
    if fewest > n_left:
        return None
    return min(10 * math.ceil(fewest / 10), n_left)
