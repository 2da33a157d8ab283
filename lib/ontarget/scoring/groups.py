"""Which answers make one row of a summary, and which row of the baseline it is compared with."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.columns import APART, AVERAGE, CONDITIONS, EDITIONS, OVERALL, SEARCH, SYSTEM, TEXTS, is_answered
from ontarget.data.cells import as_valid_text
from ontarget.errors import InputError, check_choice
from ontarget.values import digest, has_text, several

# The same id may be another question under another value of these.
_PROMPT_SETS = ("language", "source_language", "task", "set", "prompt_version")


@dataclass(eq=False)
class Cell:
    """The answers of one group in one language. A metric is computed once for each cell."""

    language: str
    all_rows: pd.DataFrame
    rows: pd.DataFrame  # without the unanswered ones


@dataclass(eq=False)
class Group:
    """The answers behind one row of a summary."""

    key: dict[str, Any]
    cells: list[Cell]
    is_mean: bool = False  # each language weighs the same; otherwise each answer does
    baseline: "Group | None" = None

    def rows_in(self, language: str) -> pd.DataFrame:
        for cell in self.cells:
            if cell.language == language:
                return cell.rows
        return self.cells[0].rows[:0]


def with_varieties(scored: pd.DataFrame) -> pd.DataFrame:
    """Make each script a language of its own (`zh-Hans`, `zh-Hant`) where a language was asked for in several."""
    frame = scored.reset_index(drop=True)
    frame = frame.assign(_tag=frame["language"], _variety=languages.of_rows(frame))
    is_split = frame.groupby("_tag")["_variety"].transform("nunique") > 1
    return frame.assign(language=frame["_variety"].where(is_split, frame["_tag"]))


def choose_keys(
    frame: pd.DataFrame, by: str | Iterable[str] | None, pool: str | Iterable[str], average: bool | str
) -> list[str]:
    """Return the columns to group by: those asked for, and any that keep apart what does not belong together."""
    pooled = several(pool)
    for column in pooled:
        check_choice("column in pool=", column, [*APART, "style", *EDITIONS])
    candidates = [column for column in (*APART, "style", *EDITIONS) if column in frame and column not in pooled]

    if by is None:
        asked = [column for column in APART if column in candidates and _varies(frame, column, [])]
        asked += list(frame.filter(["method", "language"]))
    else:
        asked = list(dict.fromkeys(several(by)))
        for column in asked:
            check_choice("column in by=", column, frame.columns)

    # The rows `all` and `avg` span the languages, and must not pool anything either.
    spanned = [column for column in asked if not (average and column == "language")]
    added: list[str] = []
    for column in candidates:
        if column not in asked and _must_part(frame, column, [*added, *spanned], by_language="language" in asked):
            added.append(column)
    keys = [*added, *asked]
    if "style" in added:  # it qualifies the method, as in "PIP, Language prompt"
        keys.remove("style")
        keys.insert(keys.index("method") + 1, "style")
    return keys


def _must_part(frame: pd.DataFrame, column: str, keys: list[str], *, by_language: bool) -> bool:
    if column == "source_language" and not by_language and frame[column].notna().all():
        return False  # a value over all target languages is over all source languages too
    if column == "style":  # one label, such as a training arm, may have been asked in several styles
        return "method" in keys and _varies(frame, column, keys)
    if column in EDITIONS:  # models, methods and seeds differ in these anyway
        return _varies(frame, column, [*keys, *frame.filter([*SYSTEM, "training_seed"])])
    return _varies(frame, column, keys)


def _varies(frame: pd.DataFrame, column: str, keys: list[str]) -> bool:
    """Return whether the column has several values inside some group."""
    if column not in CONDITIONS:  # an unanswered row may lack its detector or its weights
        frame = frame.loc[is_answered(frame), list({column, *keys})]
    if frame[column].nunique(dropna=False) < 2:
        return False
    if not keys:
        return True
    return frame.groupby(list(dict.fromkeys(keys)), dropna=False)[column].nunique(dropna=False).max() > 1


def read_baseline(frame: pd.DataFrame, baseline: Any, keys: list[str]) -> dict[str, Any]:
    """Return the `baseline` argument as `{column: value}`."""
    if baseline is None:
        return {}
    if not isinstance(baseline, dict):
        label = getattr(baseline, "label", baseline)
        baseline = {_column_of(label, frame, keys): label}
    for column, value in baseline.items():
        if column not in keys:
            raise InputError(f"A baseline needs groups by {column!r} to compare. Put that column in by=.")
        check_choice("baseline", value, frame[column].unique())
    return baseline


def _column_of(label: Any, frame: pd.DataFrame, keys: list[str]) -> str:
    """Return the column that holds a baseline's label or, if none does, the one in which it was likeliest meant."""
    systems = list(frame.filter(["method", "model"]))
    for column in (*systems, *keys):
        if frame[column].isin([label]).any():
            return column
    for column in frame.columns.difference(TEXTS, sort=False):
        if any(isinstance(cell, str) and cell == label for cell in frame[column]):
            return column
    return [*systems, *(key for key in keys if key != "language"), "method"][0]


def with_units(frame: pd.DataFrame, baseline: dict[str, Any]) -> pd.DataFrame:
    """Number each row's `_question` (the unit that is resampled), `_item` (what is paired) and `_seed`.

    The seed is -1 where a row has no `training_seed`.
    """
    questions = _questions(frame)
    names = questions
    if "turn" in frame:
        names = questions + " turn " + frame["turn"].map(as_valid_text).replace("", "1").astype(object)
    prompt_sets = frame.filter(_PROMPT_SETS)
    items = prompt_sets.drop(columns=list(baseline), errors="ignore").assign(_name=names)
    if baseline:
        texts = _prompt_texts(frame)
        texts_per_name = texts.groupby(_numbered(prompt_sets.assign(_name=names))).nunique()
        is_baseline = frame[list(baseline)].isin({column: [value] for column, value in baseline.items()}).all(axis=1)
        share_no_name = set(names[is_baseline]).isdisjoint(names[~is_baseline])  # as a log without ids and its replay
        if share_no_name or texts_per_name.max() > 1:  # or the ids are the row numbers of different files
            items["_name"] = (_earlier_prompts(frame) + texts).fillna(names)
    return frame.assign(
        _question=pd.factorize(questions, sort=True)[0],
        _item=_numbered(items),
        _seed=pd.factorize(frame.reindex(columns=["training_seed"])["training_seed"])[0],
    )


def _numbered(columns: pd.DataFrame) -> pd.Series:
    """Give equal rows the same number."""
    return columns.groupby(list(columns), dropna=False, sort=False).ngroup()


def _questions(frame: pd.DataFrame) -> pd.Series:
    """Name each row's question: by `question`, else `id`, else its text, else its place among its system's rows."""
    system = list(frame.filter([*APART, "method", "training_seed", "language"]))
    questions = frame.groupby(system, dropna=False).cumcount().map("row {}".format).astype(object)
    columns = ["source_text", "prompt", "id", "question"]  # each overrules those before it
    if "id" in frame and frame["id"].is_unique:  # it names answers, or merely numbers the rows of several systems
        columns.remove("id")
        if not frame["id"].map(as_valid_text).str.isdecimal().all():
            columns.insert(0, "id")
    for column in frame.filter(columns):
        is_given = frame[column].notna() & (frame[column] != "")
        questions = frame[column].map(ascii).astype(object).where(is_given, questions)
    return questions


def _prompt_texts(frame: pd.DataFrame) -> pd.Series:
    texts = pd.Series(None, index=frame.index, dtype=object)
    for column in frame.filter(["prompt", "source_text"]):
        texts = frame[column].map(ascii).astype(object).where(frame[column].map(has_text), texts)
    return texts


def _earlier_prompts(frame: pd.DataFrame) -> pd.Series:
    """Return the user's earlier turns as one text. They tell the "ok" of one conversation from that of another."""
    if "history" not in frame:
        return pd.Series("", index=frame.index, dtype=object)
    texts = []
    for history in frame["history"]:
        turns = history if isinstance(history, list) else []
        texts.append(digest([turn["content"] for turn in turns if turn["role"] == "user"]))
    return pd.Series(texts, index=frame.index, dtype=object)


def split(frame: pd.DataFrame, keys: list[str], average: bool | str) -> list[Group]:
    """Return the groups in the order of their first rows, then any `all` groups, then any `avg` groups."""
    other_keys = [column for column in keys if column != "language"]
    by_language = []
    across_languages: dict[tuple, list[Cell]] = {}
    for values, rows in frame.groupby([*other_keys, "language"], dropna=False, sort=False):
        others = tuple(None if pd.isna(value) else value for value in values[:-1])
        language = values[-1]
        cell = Cell(language, rows, rows[is_answered(rows)])
        by_language.append(Group(dict(zip(other_keys, others), language=language), [cell]))
        across_languages.setdefault(others, []).append(cell)

    overall = []
    means = []
    for values, cells in across_languages.items():
        key = dict(zip(other_keys, values))
        averaged = _averaged(cells, with_english=average == "all")
        if "language" not in keys:
            is_mean = bool(average and averaged) and len(cells) > 1
            overall.append(Group(key, averaged if is_mean else cells, is_mean))
        elif average:
            if len(cells) > 1:
                overall.append(Group(key | {"language": OVERALL}, cells))
            if len(averaged) > 1:
                means.append(Group(key | {"language": AVERAGE}, averaged, is_mean=True))
    if "language" not in keys:
        return overall
    return [*by_language, *overall, *means]


def _averaged(cells: list[Cell], *, with_english: bool) -> list[Cell]:
    """Return the cells that the papers' mean covers."""
    left_out = {languages.UNKNOWN} if with_english else {languages.UNKNOWN, "en"}
    return [cell for cell in cells if cell.language not in left_out]


def pair(groups: list[Group], baseline: dict[str, Any]) -> None:
    """Set each group's `baseline` to the baseline's group under the same conditions, where there is exactly one."""
    systems: dict[tuple, list[Group]] = {}  # each holds the editions of one system
    for group in groups:
        systems.setdefault(_without_editions(group.key), []).append(group)
    for editions in systems.values():
        candidates = systems.get(_without_editions(editions[0].key | baseline), [])
        candidates = [group for group in candidates if baseline.items() <= group.key.items()]
        columns = [column for column in _shared_editions(editions, candidates) if column not in baseline]
        for group in editions:
            wanted = {column: group.key[column] for column in columns}
            matches = [other for other in candidates if wanted.items() <= other.key.items()]
            if group in candidates:
                group.baseline = group
            elif len(matches) == 1:
                group.baseline = matches[0]

    logged = [group for group in groups if group.baseline is group and _is_from_elsewhere(group)]
    for group in groups:
        matches = [other for other in logged if _conditions(other.key) == _conditions(group.key)]
        if group.baseline is None and len(matches) == 1:
            group.baseline = matches[0]


def _is_from_elsewhere(group: Group) -> bool:
    """Return whether these answers stand beside generated ones and lack their settings, as a log beside its replay."""
    return "max_new_tokens" in group.key and group.key["max_new_tokens"] is None


def _conditions(key: dict[str, Any]) -> dict[str, Any]:
    return {column: value for column, value in key.items() if column not in (*SYSTEM, *SEARCH, "style", *EDITIONS)}


def _without_editions(key: dict[str, Any]) -> tuple:
    return tuple(value for column, value in key.items() if column not in EDITIONS)


def _shared_editions(rivals: list[Group], baselines: list[Group]) -> list[str]:
    """Return the edition columns in which a pair must agree: those where the two systems have a value in common.

    Any other belongs to the system, as `weights` do to a model, and `base_weights` to PED.
    """
    shared = []
    for column in EDITIONS:
        if column in rivals[0].key and column != "method_version":  # each method numbers its own versions
            rival_values = {group.key[column] for group in rivals}
            baseline_values = {group.key[column] for group in baselines}
            if rival_values & baseline_values and baseline_values != {None}:
                shared.append(column)
    return shared
