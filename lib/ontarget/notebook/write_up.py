"""Put a run in words: its findings, and its methods paragraph.

A notebook's prose quotes no result, since its parameters change them. A citation is written `[@key]`, as in pandoc.
"""

import re
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget.columns import AVERAGE, OVERALL, SYSTEM, is_answered
from ontarget.data.datasets import LOADERS
from ontarget.errors import InputError
from ontarget.notebook.inputs import MODEL_WRITTEN
from ontarget.report import labels
from ontarget.report.latex import breakable_latex
from ontarget.report.tables import Table, table
from ontarget.scoring.advice import choose, is_within_reach, roughly
from ontarget.scoring.lookup import metric_in
from ontarget.scoring.metrics import Metric
from ontarget.scoring.statistics import LEVEL
from ontarget.scoring.summary import is_selected, summarize
from ontarget.storage import DATA

_DATA_SETS = {  # by the first word of a data set's name
    "flores": "FLORES-101 [@goyal2022flores]",
    "flores101": "FLORES-101 [@goyal2022flores]",
    "flores200": "FLORES-200 [@nllb2022]",
    "vicuna": "the Vicuna questions [@zheng2023judging] and their translations [@multilingualsift]",
    "xquad": "XQuAD [@artetxe2019xquad]",
    "mgsm": "MGSM [@shi2023mgsm]",
    "lcb": "the Language Confusion Benchmark [@marchisio2024confusion]",
    "alpaca": "Alpaca [@taori2023alpaca]",
    "m": "Okapi's multiple-choice tests [@lai2023okapi]",
}
_METRIC_PAPERS = {
    "faithful": "feng2022labse",
    "meaning": "feng2022labse",
    "bleu": "post2018sacrebleu",
    "bleu_lc": "post2018sacrebleu",
    "spbleu": "goyal2022flores",
    "chrf": "popovic2015chrf",
    "comet": "rei2022comet",
    "lcr": "zhang2024respond",
    "lpr": "marchisio2024confusion",
    "wpr": "marchisio2024confusion",
}
_SEARCH = {
    "num_beams": "{:g} beams",
    "temperature": "temperature {:g}",
    "top_p": "top-p {:g}",
    "max_new_tokens": "at most {:g} new tokens",
}


def say(text: str) -> None:
    """Print text in short lines. A notebook would break a long one in the middle of a word."""
    for line in text.splitlines():
        print(textwrap.fill(line, 110, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False))


def listed(items: Iterable[Any]) -> str:
    """Return "a, b and c"."""
    texts = [str(item) for item in items]
    if len(texts) < 2:
        return "".join(texts) or "none"
    return f"{', '.join(texts[:-1])} and {texts[-1]}"


def title(metric: str, summary: pd.DataFrame | None = None) -> str:
    """Return a metric's or a probe's name, for a sentence."""
    return metric_in(summary, metric).title


def figure(metric: Metric, value: float) -> str:
    if metric.rate:
        return f"{value:.0%}"
    return format(value, metric.number_format)


def papers_table(summary: pd.DataFrame) -> Table:
    """Return a table that leads with the papers' mean over languages, if there is one."""
    if (summary["language"] == AVERAGE).any():
        return table(summary, order=[AVERAGE])
    return table(summary)


def against_baseline(summary: pd.DataFrame, metric: str, rival: str = "method", language: str = OVERALL) -> str:
    """Return which rivals beat the baseline and which lose to it, by the test behind a table's stars.

    A summary by language is read at its row `language`, if it has that. There is a line for each other condition.
    """
    rows = summary[(summary["metric"] == metric) & summary["value"].notna()].reset_index(drop=True)
    heading = title(metric, summary)
    if rows.empty:
        return f"{heading} could not be measured."
    if "language" in rows and (rows["language"] == language).any():
        rows = rows[rows["language"] == language].drop(columns="language")
        heading += ", mean over languages" if language == AVERAGE else ", over all answers"
    elif "language" in rows:
        rows = rows[~rows["language"].isin([OVERALL, AVERAGE])]

    conditions = [key for key in labels.keys(rows, without=[rival]) if rows[key].nunique(dropna=False) > 1]
    rows = rows.assign(name=labels.row_labels(rows, [rival]), condition=labels.row_labels(rows, conditions))
    lines = []
    for condition, group in rows.groupby("condition", sort=False):
        opening = f"{heading} ({condition})" if condition else heading
        lines.append(f"{opening}: {_ranking(group, metric_in(summary, metric), rival)}")
    return "\n".join(lines)


def _ranking(rows: pd.DataFrame, metric: Metric, rival: str) -> str:
    def with_values(group: pd.DataFrame) -> str:
        items = [f"{name} at {figure(metric, value)}" for name, value in zip(group["name"], group["value"])]
        return "; ".join(items) if any(", " in item for item in items) else listed(items)

    rows = rows.sort_values("value", ascending=metric.sign < 0, kind="stable")
    is_baseline = rows[rival] == rows["baseline"]
    if not is_baseline.any():
        return f"{with_values(rows)}."
    baseline = rows[is_baseline].iloc[0]
    rivals = rows[~is_baseline]
    is_tested = rivals["p_holm"].notna()
    is_sure = is_tested & (rivals["p_holm"] < LEVEL)
    is_ahead = metric.sign * (rivals["value"] - baseline["value"]) > 0
    is_unsure = is_tested & ~is_sure
    is_apart = rivals["value"].map(lambda value: figure(metric, value)) != figure(metric, baseline["value"])
    needs_more = is_unsure & is_apart
    if (labels.notes_column(rows, "n_seeds") > 1).any():
        too_few = "Too few prompts or seeds to tell"
    else:
        needed = labels.notes_column(rivals, "n_needed").astype(float)
        needs_more &= is_within_reach(needed, rivals["n"])
        too_few = "Too few prompts to tell"
        if needs_more.any():
            too_few += f" (about {roughly(needed[needs_more].min())} are needed for the clearest gap)"
    outcomes = {
        "Better": is_sure & is_ahead,
        "Worse": is_sure & ~is_ahead,
        too_few: needs_more,
        "Too close to tell": is_unsure & ~needs_more,
        "Not tested": ~is_tested,
    }
    sentences = [f"{with_values(rows[is_baseline])} (n = {baseline['n']})."]
    for outcome, has_it in outcomes.items():
        if has_it.any():
            sentences.append(f"{outcome}: {with_values(rivals[has_it])}.")
    return " ".join(sentences)


def choices(dev: pd.DataFrame, grids: Mapping[str, Sequence[Any]], metric: str, data_dir: str | None = None) -> str:
    """Return what `ot.choose` takes from each grid, and where that is only the first of several that tie."""
    first = choose(dev, grids, metric=metric, data_dir=data_dir)
    last = choose(dev, {name: grid[::-1] for name, grid in grids.items()}, metric=metric, data_dir=data_dir)
    titles = []
    for name, method in first.items():
        is_tie = method.label != last[name].label
        titles.append(f"{method.title}, the first in a tie" if is_tie else method.title)
    return f"Chosen on dev by {title(metric)}: {'; '.join(titles)}."


def by_system(scored: pd.DataFrame) -> str:
    """Return how many answers are on target: for each system if there are several, and else with their errors."""
    systems = [column for column in scored.filter(SYSTEM) if scored[column].nunique() > 1]
    if not systems:
        return errors(scored)
    summary = summarize(scored, metrics="on_target", by=systems)
    summary = summary[summary["n"] > 0]
    keys = [key for key in labels.keys(summary) if summary[key].nunique(dropna=False) > 1]
    named = summary.assign(name=labels.row_labels(summary, keys)).sort_values("value", ascending=False, kind="stable")
    rates = [f"{name} {value:.0%} (n = {n})" for name, value, n in named[["name", "value", "n"]].to_numpy()]
    return f"On target: {'; '.join(rates)}. {unanswered(scored)}".strip()


def unanswered(scored: pd.DataFrame) -> str:
    """Return a sentence on the requests that a server did not answer, or "" if there are none."""
    count = (~is_answered(scored)).sum()
    if not count:
        return ""
    return f"The server gave no answer to {count} of {len(scored)} requests, which count in no rate."


def errors(scored: pd.DataFrame) -> str:
    """Return how many answers failed, how, and in which language most."""
    answers = scored[is_answered(scored)]
    is_ok = answers["verdict"] == "ok"
    failed = answers[~is_ok]
    sentences = [f"{is_ok.sum()} of {len(answers)} answers are on target."]
    if len(failed):
        counts = failed["verdict"].str.replace("_", " ").value_counts()
        sentences.append(f"The others: {listed(f'{count} {verdict}' for verdict, count in counts.items())}.")
    passed = is_ok.groupby(answers["language"]).agg(["mean", "sum", "size"])
    if passed["mean"].nunique() > 1:
        worst = passed[passed["mean"] == passed["mean"].min()]
        sentences.append(f"Lowest is {listed(f'{tag} ({ok} of {n})' for tag, _, ok, n in worst.itertuples())}.")
    wrong = failed.loc[failed["verdict"] == "wrong_language", "detected"].value_counts()
    if len(wrong):
        sentences.append(f"The commonest wrong language is {wrong.index[0]} ({wrong.iloc[0]}).")
    return " ".join([*sentences, unanswered(scored)]).strip()


def source(data: str) -> str:
    """Return a data parameter in words."""
    if data not in LOADERS:
        return f"the file {Path(data).name}"
    if data in MODEL_WRITTEN:
        return f"ontarget's model-written {data}"
    if "_" in data:
        return f"{_DATA_SETS[data.split('_')[0]]} ({data})"
    return _DATA_SETS[data]


def weights(models: Iterable[Any]) -> str:
    """Return a sentence on what `ot.load` or `ot.endpoint` gave."""
    models = list(models)
    names = labels.short_names([model.name for model in models])
    return f"We ran {listed(f'{names[model.name]} ({_details(model)})' for model in models)}."


def _details(model: Any) -> str:
    if not hasattr(model, "weights"):
        return "on a server"
    details = [str(model.weights.dtype).removeprefix("torch.")]
    if model.weights.revision:
        details.append(f"revision {model.weights.revision[:7]}")
    if model.weights.loading.quantization_config:
        details.append("quantised")
    return ", ".join(details)


def compared(methods: Iterable[Any]) -> str:
    """Return a sentence that names the methods. Each paper is cited at its first method."""
    names = []
    cited: set[str] = set()
    for name, citations in {method.title: method.citations for method in methods}.items():
        names.append(name + "".join(f" [@{key}]" for key in citations if key not in cited))
        cited.update(citations)
    return f"We compared {'; '.join(names)}."


def decoding(answers: pd.DataFrame) -> str:
    """Return a sentence on the search that made the answers."""
    settings = []
    for column in answers.filter(_SEARCH).dropna(axis=1, how="all"):
        settings.append(" or ".join(_SEARCH[column].format(value) for value in answers[column].dropna().unique()))
    one_beam = "sampling" if "temperature" in answers else "greedy search"
    return re.sub(r"\b1 beams", one_beam, f"Decoding used {listed(settings)}.")


def scoring(scored: pd.DataFrame, summary: pd.DataFrame) -> str:
    """Return sentences on the metrics, the intervals and the tests."""
    metrics = []
    for metric in summary["metric"].unique():
        citation = f" [@{_METRIC_PAPERS[metric]}]" if metric in _METRIC_PAPERS else ""
        metrics.append(title(metric, summary) + citation)
    languages = listed(scored["language"].unique())
    sentences = [
        f"We scored {is_answered(scored).sum()} answers in {languages}, for: {'; '.join(metrics)}.",
        unanswered(scored),
        "Intervals are 95%, with the question as the unit: Clopper-Pearson at an effective sample size for rates, "
        "and a bootstrap for the rest.",
    ]
    if summary["p"].notna().any():
        sentences.append("Tests are paired, two-sided randomisation tests over questions, with Holm's correction.")
    if summary.filter(["test"]).isin(["unpaired", "both"]).any(axis=None):
        sentences.append("Where the questions differ, rates get Fisher's exact test, and the rest Welch's, unpaired.")
    if "training_seed" in scored and scored["training_seed"].nunique() > 1:
        sentences.append(
            "A value is the mean over training seeds. "
            "Its interval also covers their t interval, and a t test over them must agree."
        )
    if is_selected(scored).any():
        sentences.append("Methods marked † select their answers by a language detector.")
    signatures = labels.signatures(summary)
    if signatures:
        sentences.append(f"Signatures: {'; '.join(signatures)}.")
    return " ".join(filter(None, sentences))


def paragraph(sentences: Iterable[str]) -> str:
    return " ".join([*filter(None, sentences), f"All of it was done with ontarget {version('ontarget')}."])


def save(text: str, stem: Path) -> None:
    """Write a paragraph as `stem.md` and `stem.tex`, and what it cites as `stem.bib`."""
    references = (DATA / "references.bib").read_text("utf-8")
    entries = {match[1]: match[0] for match in re.finditer(r"^@\w+\{(\w+),.*?^\}", references, re.M | re.S)}
    pieces = re.split(rf" \[@({'|'.join(entries)})\]", text)  # text, key, text, key, text
    keys = pieces[1::2]

    def marked_up(escape: Callable[[str], str], citation: str) -> str:
        result = escape(pieces[0])
        for key, after in zip(keys, pieces[2::2]):
            result += citation.format(key)
            if after.startswith(" "):  # which `escape` strips
                result += " "
            result += escape(after)
        return result + "\n"

    stem.with_suffix(".md").write_text(marked_up(labels.markdown, " [@{}]"), "utf-8")
    try:
        stem.with_suffix(".tex").write_text(marked_up(breakable_latex, "~\\cite{{{}}}"), "utf-8")
    except InputError:  # as for a system prompt in Arabic. The run's other results must still be saved
        warnings.warn(f"{stem.name}.tex is not written: LaTeX cannot set its text. Use the .md.", stacklevel=2)
    stem.with_suffix(".bib").write_text("".join(f"{entries[key]}\n\n" for key in dict.fromkeys(keys)), "utf-8")
