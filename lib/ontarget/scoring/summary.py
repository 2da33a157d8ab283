"""`ot.summarize`: which rows make a group, and each metric's figures for it."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ontarget import languages
from ontarget.columns import ADDED_BY, APART, AVERAGE, CHECKED_BY, FIGURES, NOTES, SEPARATOR
from ontarget.errors import InputError, check_choice, check_columns, check_number
from ontarget.scoring.metrics import COMPARISONS, METRICS, Metric, sentence_scores
from ontarget.scoring.statistics import Sums, estimate, paired_test
from ontarget.values import has_text, several
from ontarget.verdicts.reliability import doubts

SELECTS = "†: selects its answers by a detector, which flatters that detector's rates. Go by an independent measure."
PARTLY_PAIRED = "No star where a system and its baseline share under 90% of their questions: p is for those alone."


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

    The columns `models`, `baseline` and `notes` hold what a table says beneath its rows.

    `baseline` is a method or its label, or `{column: value}` such as `{"model": "gpt-4"}`. A value over several
    languages is their unweighted mean, English apart; `average=True` adds it to a table by language, as `avg`,
    and `average="all"` counts English in.
    """
    check_columns(scored, ["language"], "summarize")
    check_number("resamples", resamples, 10, whole=True)
    names, keys = _metric_names(scored, metrics, baseline), _keys(scored, by)
    frame = _with_questions(_with_varieties(scored))
    contrast = _contrast(frame, baseline, keys)
    groups = _groups(frame, keys, average)
    partners = {key: tuple(contrast.get(column, value) for column, value in zip(keys, key)) for key in groups}
    _warn_of_other_prompts(
        [(group, groups[partners[key]]) for key, group in groups.items() if contrast and partners[key] in groups]
    )
    partly = {key for key, group in groups.items() if contrast and _share_little(group, groups.get(partners[key]))}
    rows = []
    for name in names:
        sums = {}
        for key, group in groups.items():
            if name in COMPARISONS:
                group = _with_change(group, groups.get(partners[key]))
            sums[key] = _sums(group, METRICS[name], data_dir)
        for key in groups:
            found = estimate(sums[key], METRICS[name], resamples, seed)
            if contrast and partners[key] in groups and name not in COMPARISONS:
                found["p"] = paired_test(sums[key], sums[partners[key]], resamples, seed)
            named = dict(zip(keys, key))
            notes = _notes(groups[key], METRICS[name], contrast, average if named.get("language") == AVERAGE else False)
            if key in partly and pd.notna(found.get("p")):
                notes["notes"] = SEPARATOR.join(filter(None, [notes["notes"], PARTLY_PAIRED]))
            rows.append(notes | named | {"metric": name} | found)
    return pd.DataFrame(rows, columns=[*keys, *FIGURES, *(column for column in NOTES if column not in keys)])


def _listed(names: str | Iterable[str]) -> list[str]:
    return list(dict.fromkeys(several(names)))


def _metric_names(scored: pd.DataFrame, metrics: Any, baseline: Any) -> list[str]:
    if metrics is None:
        usual = ("on_target", "correct", "useful", "lcr", "echo", "loop", "cut_off", "bleu", "chrf", "ceiling")
        metrics = [name for name in usual if name == "on_target" or set(METRICS[name].needs) <= set(scored)]
        metrics += ["lcr_langdetect"] if is_selected(scored).any() else []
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


def is_selected(rows: pd.DataFrame) -> pd.Series:
    """Which answers a detector had a hand in."""
    return rows.reindex(columns=[CHECKED_BY, "check_passed"]).notna().all(axis=1)


def _keys(scored: pd.DataFrame, by: Any) -> list[str]:
    if by is None:
        varying = [column for column in APART if column in scored and scored[column].nunique(dropna=False) > 1]
        if "method" in scored and "style" in scored:  # one label, such as a training arm, under several styles
            styles = scored.groupby([*varying, "method"], dropna=False)["style"].nunique()
            if styles.max() > 1:
                varying.append("style")
        return [*varying, *(["method"] if "method" in scored else []), "language"]
    for column in (keys := _listed(by)):
        check_choice("column in by=", column, scored.columns)
    return keys


def _with_varieties(scored: pd.DataFrame) -> pd.DataFrame:
    """Where a language was asked for in several scripts, each is a language of its own: `zh-Hans` and `zh-Hant`."""
    frame = scored.reset_index(drop=True)
    frame = frame.assign(_tag=frame["language"], _variety=languages.of_rows(frame))
    is_split = frame.groupby("_tag")["_variety"].transform("nunique") > 1
    return frame.assign(language=frame["_variety"].where(is_split, frame["_tag"]))


def _with_questions(frame: pd.DataFrame) -> pd.DataFrame:
    """`_question` is the unit that is resampled: the question, else the id, the prompt, or the row's place."""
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


def _share_little(ours: pd.DataFrame, theirs: pd.DataFrame | None) -> bool:
    if theirs is None:
        return False
    one, other = (set(zip(rows["_question"], rows["language"])) for rows in (ours, theirs))
    return len(one & other) < 0.9 * len(one | other)


def _warn_of_other_prompts(pairs: list[tuple[pd.DataFrame, pd.DataFrame]]) -> None:
    """Ids pair two systems' answers. They may be row numbers of files in different orders."""
    for ours, theirs in pairs:
        columns = ["_question", "language", *ours.filter(["source_language"])]
        for text in ours.filter(["prompt", "source_text"]):
            one, other = (
                set(rows.loc[rows[text].map(has_text), [*columns, text]].map(ascii).itertuples(index=False, name=None))
                for rows in (ours, theirs)
            )
            if unlike := {row[:-1] for row in one - other} & {row[:-1] for row in other - one}:
                return warnings.warn(
                    f"{len(unlike)} ids have another {text} under the baseline, but are tested as pairs. If they are "
                    "not the same questions, drop the columns id and question, and the texts will pair them.",
                    stacklevel=3,
                )


def _groups(frame: pd.DataFrame, keys: list[str], average: bool | str) -> dict[tuple, pd.DataFrame]:
    def split(rows: pd.DataFrame, columns: list[str]) -> Iterable[tuple[tuple, pd.DataFrame]]:
        parts = rows.groupby(columns, dropna=False, sort=False) if columns else [((), rows)]
        return ((tuple(None if pd.isna(value) else value for value in key), part) for key, part in parts)

    groups = dict(split(frame, keys))
    told = frame[frame["language"] != languages.UNKNOWN]
    foreign = told if average == "all" else told[told["language"] != "en"]
    if "language" not in keys:
        apart = {key: rows[rows["language"] != "en"] for key, rows in groups.items() if rows["language"].nunique() > 1}
        left = sum(len(groups[key]) - len(rows) for key, rows in apart.items())
        for key, rows in apart.items():  # turns in no known language are no language to average over
            if (is_told := rows["language"] != languages.UNKNOWN).any():
                apart[key] = rows[is_told]
        if left:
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
    found = []
    for language, own in group.groupby("language"):
        strata = list(own.groupby(metric.stratum, dropna=False)) if metric.stratum in own else [(None, own)]
        for stratum, rows in strata:
            statistics = metric.statistics(rows.assign(language=rows["_tag"]), data_dir)
            if statistics.lost:
                return []
            table = pd.DataFrame(statistics.rows, index=rows["_question"].to_numpy())
            table = table.assign(n=1.0 if statistics.counted is None else statistics.counted).dropna()
            if not table.empty:
                found.append(Sums((language, str(stratum)), table.groupby(level=0).sum(), statistics, 1 / len(strata)))
    return found


def _notes(group: pd.DataFrame, metric: Metric, contrast: dict, average: bool | str) -> dict[str, str]:
    """What a table's footnote says of one row."""
    notes = [SELECTS] if is_selected(group).any() else []
    if average == "all":
        notes.append("avg: unweighted mean, English included.")
    elif average:
        is_papers = set(group["_tag"]) == set(languages.PAPER_LANGUAGES)
        caveat = "" if is_papers else "; not the ten languages of Respond in my Language"
        notes.append(f"avg: unweighted mean, English apart{caveat}.")
    if "training_seed" in group and (seeds := group["training_seed"].nunique()) > 1:
        notes.append(f"Pooled over {seeds} training seeds; intervals and tests are over questions, not seeds.")
    if metric.caveat and (said := metric.caveat(group)):
        notes.append(said)
    if metric.rests_on_verdicts and "detector" in group:
        for detector, varieties in group.groupby("detector")["_variety"]:
            notes += doubts(detector, varieties)
        if (group["_tag"] == languages.UNKNOWN).any():
            notes.append("und: the language of the user's turn could not be told.")
    return {
        "models": SEPARATOR.join(map(str, group["model"].dropna().unique())) if "model" in group else "",
        "baseline": ", ".join(map(str, contrast.values())),
        "notes": SEPARATOR.join(notes),
    }
