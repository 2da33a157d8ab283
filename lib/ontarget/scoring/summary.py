"""`ot.summarize`: metrics by group, with intervals and paired tests that resample whole questions."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from ontarget.errors import InputError, check_choice, check_columns, check_number
from ontarget.languages import PAPER_LANGUAGES
from ontarget.scoring.metrics import ADDED_BY, COMPARISONS, METRICS, Metric, Statistics, sentence_scores

AVERAGE = "avg"
# Rows that differ in these are never pooled by default.
APART = ("model", "task", "set", "num_beams", "temperature", "top_p", "max_new_tokens", "source_language", "detector")
Sums = tuple[pd.DataFrame, Statistics]  # one language: statistics summed by question


def summarize(
    scored: pd.DataFrame,
    *,
    metrics: str | Iterable[str] | None = None,
    by: str | Iterable[str] | None = None,
    baseline: Any = None,
    average: bool | str = False,
    resamples: int = 1000,
    seed: int = 0,
    data_dir: str | Path | None = None,
) -> pd.DataFrame:
    """The `by` columns with `metric`, `value`, `low`, `high` (95%), `n`, `p` and `signature`.

    `baseline` is a method or its label, or `{column: value}` such as `{"model": "gpt-4"}`. A value over several
    languages is their unweighted mean, English apart; `average=True` adds it to a table by language, as `avg`,
    and `average="all"` counts English in.
    """
    check_columns(scored, ["language"], "summarize")
    check_number("resamples", resamples, 10, whole=True)
    names, keys = _metric_names(scored, metrics, baseline), _keys(scored, by)
    frame = _with_pairing(scored)
    contrast = _contrast(frame, baseline, keys)
    groups = _groups(frame, keys, average)
    rows = []
    for name in names:
        cached: dict[tuple, list[Sums]] = {}
        for key, group in groups.items():
            partner = tuple(contrast.get(column, value) for column, value in zip(keys, key)) if contrast else None
            if name in COMPARISONS:
                group = _with_change(group, groups.get(partner))  # type: ignore[arg-type]
            ours = cached.get(key) or cached.setdefault(key, _sums(group, METRICS[name], data_dir))
            found = _estimate(ours, METRICS[name], resamples, seed)
            if partner in groups and name not in COMPARISONS:
                theirs = cached.get(partner) or cached.setdefault(
                    partner, _sums(groups[partner], METRICS[name], data_dir)
                )
                found["p"] = _paired_test(ours, theirs, resamples, seed)
            rows.append(dict(zip(keys, key)) | {"metric": name} | found)
    summary = pd.DataFrame(rows, columns=[*keys, "metric", "value", "low", "high", "n", "p", "signature"])
    summary.attrs = _notes(frame, contrast) | {"english_apart": average != "all"}
    return summary


def _listed(names: str | Iterable[str]) -> list[str]:
    return list(dict.fromkeys([names] if isinstance(names, str) else names))


def _metric_names(scored: pd.DataFrame, metrics: Any, baseline: Any) -> list[str]:
    if metrics is None:
        usual = ("on_target", "lcr", "echo", "loop", "cut_off", "bleu", "chrf", "ceiling")
        metrics = [name for name in usual if name == "on_target" or set(METRICS[name].needs) <= set(scored)]
    for name in (names := _listed(metrics)):
        check_choice("metric", name, METRICS)
        if missing := [column for column in METRICS[name].needs if column not in scored]:
            fix = (
                f"Run ot.{ADDED_BY[missing[0]]} first" if missing[0] in ADDED_BY else "Add it, or leave the metric out"
            )
            raise InputError(f"The metric {name!r} needs the column {missing[0]!r}. {fix}.")
        if name in COMPARISONS and baseline is None:
            raise InputError(f"The metric {name!r} compares with a baseline. Pass baseline='Vanilla'.")
    return names


def _keys(scored: pd.DataFrame, by: Any) -> list[str]:
    if by is None:
        varying = [column for column in APART if column in scored and scored[column].nunique(dropna=False) > 1]
        if "method" in scored and "style" in scored:  # one label, such as a training arm, under several styles
            varying += ["style"] * int(scored.groupby([*varying, "method"], dropna=False)["style"].nunique().max() > 1)
        return [*varying, *(["method"] if "method" in scored else []), "language"]
    for column in (keys := _listed(by)):
        check_choice("column in by=", column, scored.columns)
    return keys


def _with_pairing(scored: pd.DataFrame) -> pd.DataFrame:
    """`_question` is the unit that is resampled: the question, else the id, the prompt, or the row's place."""
    frame = scored.reset_index(drop=True)
    system = [column for column in (*APART, "method", "language") if column in frame]
    question = frame.groupby(system, dropna=False).cumcount().map("row {}".format).astype(object)
    for column in ("source_text", "prompt", "id", "question"):
        # An id that never recurs merely numbers the rows of several systems.
        if column in frame and not (column == "id" and frame["id"].is_unique):
            known = frame[column].notna() & (frame[column] != "")
            question = frame[column].map(ascii).astype(object).where(known, question)
    return frame.assign(_question=question)


def _contrast(frame: pd.DataFrame, baseline: Any, keys: list[str]) -> dict:
    if baseline is None:
        return {}
    column = "method" if "method" in frame or "model" not in frame else "model"
    contrast = baseline if isinstance(baseline, dict) else {column: getattr(baseline, "label", baseline)}
    for column, value in contrast.items():
        if column not in keys:
            raise InputError(f"A baseline needs groups by {column!r} to compare. Put that column in by=.")
        check_choice("baseline", value, frame[column].unique())
    return contrast


def _groups(frame: pd.DataFrame, keys: list[str], average: bool | str) -> dict[tuple, pd.DataFrame]:
    def split(rows: pd.DataFrame, columns: list[str]) -> Iterable[tuple[tuple, pd.DataFrame]]:
        parts = rows.groupby(columns, dropna=False, sort=False) if columns else [((), rows)]
        return ((tuple(None if pd.isna(value) else value for value in key), part) for key, part in parts)

    groups = dict(split(frame, keys))
    foreign = frame if average == "all" else frame[frame["language"] != "en"]
    if "language" not in keys:
        apart = {key: rows[rows["language"] != "en"] for key, rows in groups.items() if rows["language"].nunique() > 1}
        if left := sum(len(groups[key]) - len(rows) for key, rows in apart.items()):
            warnings.warn(
                f"Means over languages leave out {left} English rows. Put 'language' in by= to see them.", stacklevel=3
            )
        return groups | apart
    if average:
        at, others = keys.index("language"), [key for key in keys if key != "language"]
        several = ((key, rows) for key, rows in split(foreign, others) if rows["language"].nunique() > 1)
        groups |= {(*key[:at], AVERAGE, *key[at:]): rows for key, rows in several}
    return groups


def _with_change(group: pd.DataFrame, baseline: pd.DataFrame | None) -> pd.DataFrame:
    """Add the sign of each sentence's gain over the baseline's translation of it."""
    if baseline is None:
        return group.assign(change=np.nan)

    def scores(rows: pd.DataFrame) -> pd.Series:
        key = ["_question", "source_language", "language"]
        return sentence_scores(rows).set_axis(
            pd.MultiIndex.from_frame(rows[key].assign(n=rows.groupby(key).cumcount()))
        )

    ours = scores(group)
    return group.assign(change=np.sign(ours - scores(baseline).reindex(ours.index)).to_numpy())


def _sums(group: pd.DataFrame, metric: Metric, data_dir: Any) -> list[Sums]:
    """For each language, a row for each question: its summed statistics and, last, how many answers count."""
    found = []
    for language, rows in group.groupby("language"):
        statistics = metric.statistics(rows, data_dir)
        table = pd.DataFrame(statistics.rows, index=rows["_question"].to_numpy()).dropna().assign(n=1.0)
        if not table.empty:
            found.append((table.groupby(level=0).sum().rename_axis(language), statistics))
    return found


def _questions(parts: Sequence[Sums]) -> pd.Index:
    return pd.Index(sorted({question for table, _ in parts for question in table.index}))


def _value(parts: Sequence[Sums], sums: Sequence[np.ndarray]) -> np.ndarray:
    """The mean over languages, for each of some samples. A sample may miss a small language altogether."""
    values = np.stack([statistics.value(total[:, :-1]) for (_, statistics), total in zip(parts, sums)])
    return np.ma.masked_invalid(values).mean(0).filled(np.nan)


def _resampled(tables: Sequence[pd.DataFrame], questions: pd.Index, draw: Any, count: int) -> list[np.ndarray]:
    """Weighted sums of each table under `count` draws of one weight per question, in bounded memory."""
    dense = [sparse.csr_array(table.reindex(questions, fill_value=0.0).to_numpy()) for table in tables]
    chunk = max(1, 2**22 // len(questions))
    weights = (draw(min(chunk, count - start)) for start in range(0, count, chunk))
    return [np.concatenate(parts) for parts in zip(*([w @ table for table in dense] for w in weights))]


def _estimate(parts: list[Sums], metric: Metric, resamples: int, seed: int) -> dict[str, Any]:
    if not parts:
        return {"value": np.nan, "n": 0, "signature": ""}
    tables, questions, rng = [table for table, _ in parts], _questions(parts), np.random.default_rng(seed)
    size, n = len(questions), int(sum(table["n"].sum() for table in tables))
    value = float(_value(parts, [table.to_numpy().sum(0, keepdims=True) for table in tables])[0])
    samples = _resampled(tables, questions, lambda k: rng.multinomial(size, np.full(size, 1 / size), k), resamples)
    low, high = np.nanpercentile(_value(parts, samples), [2.5, 97.5]) if size > 1 else (np.nan, np.nan)
    if metric.rate and not high - low > 1e-12:  # when all questions agree, a bootstrap would claim certainty
        low, high = stats.binomtest(round(value * size), size).proportion_ci(method="wilson")
    elif metric.rate and size < 30:  # with few questions, it can be narrower than for independent answers
        independent = stats.binomtest(round(value * n), n).proportion_ci(method="wilson")
        low, high = min(low, independent.low), max(high, independent.high)
    signature = " ; ".join(dict.fromkeys(statistics.signature for _, statistics in parts))
    return {"value": value, "low": min(low, value), "high": max(high, value), "n": n, "signature": signature}


def _paired_test(ours: list[Sums], theirs: list[Sums], resamples: int, seed: int) -> float:
    """Two-sided randomisation test on the questions that both answered: swap the systems, question by question."""
    others = {table.index.name: table for table, _ in theirs}
    parts, partners = [], []
    for table, statistics in ours:
        other = others.get(table.index.name)
        if other is not None and len(shared := table.index.intersection(other.index)):
            parts.append((table.loc[shared], statistics))
            partners.append(other.loc[shared])
    if not parts:
        if ours and theirs:
            warnings.warn("A system shares no question with the baseline, so its p is missing.", stacklevel=3)
        return np.nan
    differences = [other - table for (table, _), other in zip(parts, partners)]
    if not any(difference.to_numpy().any() for difference in differences):
        return 1.0
    questions, rng = _questions(parts), np.random.default_rng(seed)
    moved = _resampled(differences, questions, lambda k: rng.integers(0, 2, (k, len(questions))), resamples)
    moved = [np.vstack([np.zeros_like(m[:1]), m]) for m in moved]  # the first sample is what was observed
    first = _value(parts, [table.to_numpy().sum(0) + m for (table, _), m in zip(parts, moved)])
    second = _value(parts, [other.to_numpy().sum(0) - m for other, m in zip(partners, moved)])
    gaps = np.abs(first - second)
    return float(np.mean(gaps >= gaps[0] - 1e-9))


def _notes(frame: pd.DataFrame, contrast: dict) -> dict[str, Any]:
    """What a table's footnote says."""
    averaged = [language for language in frame["language"].unique() if language != "en"]
    return {
        "models": list(frame["model"].dropna().unique()) if "model" in frame else [],
        "baseline": ", ".join(map(str, contrast.values())),
        "paper_languages": set(averaged) == set(PAPER_LANGUAGES),
    }
