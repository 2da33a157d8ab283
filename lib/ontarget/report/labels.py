"""Readers' names for the rows of tables and figures. The frames keep the exact values."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget.columns import FIGURES, NOTES, SEPARATOR, SPARE_KIND, SYMBOLS
from ontarget.errors import InputError, check_choice
from ontarget.prompts import STYLE_TITLES
from ontarget.scoring.lookup import metric_in
from ontarget.scoring.summary import is_selected
from ontarget.values import has_text, several

_FORMATS = {  # for the columns whose bare value would tell a reader nothing
    **{name: f"{symbol} = {{}}" for name, symbol in SYMBOLS.items()},
    "num_beams": "{} beams",
    "max_new_tokens": "up to {} tokens",
    "temperature": "temperature {}",
    "top_p": "top-p {}",
    "seed": "sampling seed {}",
    "training_seed": "seed {}",
    "source_language": "from {}",
    "layer": "layer {}",
    "rules_version": "rules v{}",
    "prompt_version": "prompts v{}",
    "method_version": "method v{}",
    "weights": "weights {}",
    "base_weights": "base weights {}",
}
_ARMS = {"vanilla": "Vanilla", "pip": "PIP", "alt": "ALT"}

_ROOT = r"(?:/|~/|\.\.?/|[A-Za-z]:[\\/])"
# A path in a longer text, such as a signature. It starts a word, has a folder, and has no spaces.
_PATH_IN_TEXT = re.compile(rf"""(?<![^\s:=(\['"+,]){_ROOT}(?:[^\s/\\|]+[/\\])+[^\s/\\|,;+)\]'"]+""")
_WHOLE_PATH = re.compile(rf"{_ROOT}[^\s/].*[/\\]")  # this one may have spaces
_HOME = re.compile(r"^(/root|([A-Za-z]:)?/(home|Users)/[^/]+)/")


def short_names(paths: Iterable[Any]) -> dict[str, str]:
    """Return a name for each model or file that does not show where it lies on this machine.

    That is the path's last part, with as many folders before it as tell it from the others, but never a home folder.
    A hub name such as `Qwen/Qwen3-4B` stays whole.
    """
    parts = {str(path): _parts(str(path)) for path in paths}
    names = {}
    for path, folders in parts.items():
        others = [other for other in parts.values() if other != folders]
        depth = 1
        while depth < len(folders) and any(other[-depth:] == folders[-depth:] for other in others):
            depth += 1
        names[path] = "/".join(folders[-depth:])

    uses = Counter(names.values())
    numbers: Counter[str] = Counter()
    for path, name in names.items():
        if uses[name] > 1:  # the same place in two users' home folders, say
            numbers[name] += 1
            names[path] = f"{name} ({numbers[name]})"
    return names


def _parts(path: str) -> list[str]:
    """Return the folders of a path below the home folder. What is no path is one part."""
    if "://" in path or (not re.match(_ROOT, path) and path.count("/") < 2):
        return [path]
    path = path.replace("\\", "/").removeprefix(f"{Path.home().as_posix()}/")
    parts = _HOME.sub("", path).split("/")
    return [part for part in parts if part not in ("", ".", "..", "~")] or ["."]


def without_paths(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with `short_names` in place of paths, also inside a text such as a signature."""
    cells = frame.select_dtypes(exclude=["number", "bool"]).to_numpy().ravel()
    texts = list(dict.fromkeys(cell for cell in cells if isinstance(cell, str)))
    paths = []
    for column in frame.filter(["model", "models"]):
        for cell in filter(has_text, frame[column].unique()):
            paths += cell.split(SEPARATOR)
    for text in texts:
        for item in text.split(SEPARATOR):
            if _WHOLE_PATH.match(item):
                paths.append(item)
            else:
                paths += _PATH_IN_TEXT.findall(item)
    names = {path: name for path, name in short_names(paths).items() if name != path}
    if not names:
        return frame

    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    any_path = re.compile(rf"(?<![\w./])(?:{longest_first})")
    shortened = {text: any_path.sub(lambda match: names[match[0]], text) for text in texts if any_path.search(text)}
    return frame.map(lambda cell: shortened.get(cell, cell) if isinstance(cell, str) else cell)


def keys(summary: pd.DataFrame, *, without: Iterable[str] = ()) -> list[str]:
    """Return the columns that a summary was grouped by. A user's own `baseline` or `notes` stands before `metric`."""
    columns = list(summary)
    notes = set(columns[columns.index("metric") :]) & set(NOTES)
    excluded = {*FIGURES, *notes, *without}
    return [column for column in columns if column not in excluded]


def notes_column(summary: pd.DataFrame, name: str) -> pd.Series:
    """Return one of `columns.NOTES`, with missing values if the summary lacks it."""
    if name in summary and name not in keys(summary):
        return summary[name]
    return pd.Series(float("nan"), index=summary.index)


def items(summary: pd.DataFrame, column: str) -> list[str]:
    """Return the distinct items in a column of notes."""
    listed: list[str] = []
    for cell in notes_column(summary, column).dropna().unique():
        listed += filter(None, str(cell).split(SEPARATOR))
    return list(dict.fromkeys(listed))


def check_values(summary: pd.DataFrame, **arguments: Iterable[Any]) -> None:
    """Refuse a value in `rename=` or `order=` that the summary does not have."""
    present = summary[[*keys(summary), "metric"]].melt(value_name="_value")["_value"].dropna().unique().tolist()
    present += items(summary, "models") + items(summary, "baseline")
    for argument, values in arguments.items():
        for value in values:
            check_choice(f"value in {argument}=", value, dict.fromkeys(present))


def place(value: Any, order: Sequence[Any]) -> int:
    """Return a value's place in `order=`. Those that it does not name come last."""
    return list(order).index(value) if value in order else len(order)


def in_order(summary: pd.DataFrame, columns: Sequence[str], order: Sequence[Any]) -> pd.DataFrame:
    """Sort the rows by each column: first the values in `order`, and then the others as they came."""
    ranks = pd.DataFrame(index=summary.index)
    for column in columns:
        ranks[f"asked {column}"] = summary[column].map(lambda value: place(value, order))
        ranks[f"came {column}"] = pd.factorize(summary[column], use_na_sentinel=False)[0]
    return summary.loc[ranks.sort_values(list(ranks), kind="stable").index]


def _one_row_each(summary: pd.DataFrame) -> pd.DataFrame:
    """Return a summary without repeats of a row. Refuse different rows that have the same keys."""
    summary = summary.drop_duplicates().reset_index(drop=True)
    columns = [*keys(summary), "metric"]
    repeated = summary[summary.duplicated(columns, keep=False)]
    if repeated.empty:
        return summary

    _, rows = next(iter(repeated.groupby(columns, dropna=False, sort=False)))
    where = ", ".join(f"{column}={rows[column].iloc[0]}" for column in columns)
    differing = [column for column in rows if rows[column].nunique(dropna=False) > 1]
    cause = f"they differ in {', '.join(differing)}"
    if "baseline" in differing:
        cause = "they were tested against different baselines"
    raise InputError(
        f"The summary has {len(rows)} rows for {where}, and {cause}. Keep one of them, or tell the summaries apart "
        "before you join them, as in summary.assign(run='first')."
    )


def row_labels(
    frame: pd.DataFrame, columns: Iterable[str], *, rename: Mapping[str, str] | None = None, exact: bool = False
) -> pd.Series:
    """Return a label for each row, from those of the columns that vary (or the last, if none does).

    Rows that differ in these columns get different labels. † marks a method that selects its answers by a detector.
    With `exact`, methods, styles and arms keep the frame's own values.
    """
    columns = list(columns)
    if not columns or frame.empty:
        return pd.Series("", index=frame.index, dtype=str)
    shown = [column for column in columns if frame[column].nunique(dropna=False) > 1] or columns[-1:]
    names = {column: value_names(frame, column, rename, exact=exact) for column in shown}
    groups = frame.groupby(shown, dropna=False, sort=False).ngroup().to_numpy()
    distinct_rows = frame.loc[~pd.Series(groups).duplicated().to_numpy(), shown].to_dict("records")

    labels = []
    for row in distinct_rows:
        parts = {column: names[column].get(row[column], "") for column in shown}
        if parts.get("style", "").lower() in parts.get("method", "").lower().split(", "):
            parts.pop("style", None)  # the method's title names it
        labels.append(", ".join(filter(None, parts.values())) or f"(no {shown[-1]})")

    uses = Counter(map(_one_line, labels))
    for i, label in enumerate(labels):
        if uses[_one_line(label)] > 1:  # such as ("a, b", "c") and ("a", "b, c")
            labels[i] += f" ({i + 1})"
    if {"method", "family"} & set(columns):
        for i in set(groups[selecting(frame).to_numpy()]):
            labels[i] += " †"
    return pd.Series([labels[i] for i in groups], index=frame.index)


def value_names(
    frame: pd.DataFrame, column: str, rename: Mapping[str, str] | None = None, *, exact: bool = False
) -> dict[Any, str]:
    """Return a reader's name for each value of a column. Two that would read alike keep their exact values."""
    values = frame[[column]].dropna().drop_duplicates()
    texts = {}
    names = {}
    titles = {} if exact else _titles(frame, column)
    for value, without_path in zip(values[column], without_paths(values)[column]):
        texts[value] = _FORMATS.get(column, "{}").format(without_path)
        names[value] = _name(column, without_path)
        if column == "model" and not exact and re.fullmatch(r"[\w.-]+/[\w.-]+", str(value)):
            names[value] = names[value].split("/")[-1]  # a hub name without its owner
    if titles:
        names.update(without_paths(pd.DataFrame({"title": titles}))["title"].to_dict())

    uses = Counter(names[value] for value in texts)
    names = {value: names[value] if uses[names[value]] == 1 else text for value, text in texts.items()}
    renamed = {value: str((rename or {}).get(value, name)) for value, name in names.items()}
    if len(set(renamed.values())) < len(set(names.values())):
        raise InputError(f"rename= gives two values of {column!r} the same name. Give each its own.")
    return renamed


def _titles(frame: pd.DataFrame, column: str) -> dict[str, str]:
    """Return the names that are looked up. A method's title holds only while `method` is still its label."""
    if column == "arm":
        return {arm: arm_title(arm) for arm in frame["arm"].dropna().unique()}
    if column == "metric":
        return {name: metric_in(frame, name).heading for name in frame["metric"].dropna().unique()}
    if column == "style":
        return {style: name[0].upper() + name[1:] for style, name in STYLE_TITLES.items()}
    if column == "method" and {"method_label", "method_title"} <= set(frame):
        methods = frame[["method", "method_label", "method_title"]].dropna().drop_duplicates()
        return {method: name for method, label, name in methods.to_numpy() if method == label and has_text(name)}
    return {}


def arm_title(arm: Any) -> str:
    """Return a training arm's name in the paper's tables, such as PIP or LR 5e-5. Any other name stays."""
    return _ARMS.get(arm) or re.sub(r"^lr_(?=[\d.])", "LR ", str(arm))


def _name(column: str, value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    if column == "num_beams" and text == "1":
        return "Greedy"
    if column in ("weights", "base_weights"):  # hashes, each after its hub name if it has one
        text = re.sub(r"(?:[\w./-]+@)?([0-9a-f]{7})[0-9a-f]{5,}", r"\1", text)
    return _FORMATS.get(column, "{}").format(text)


def selecting(frame: pd.DataFrame) -> pd.Series:
    """Return, for each answer or row of a summary, whether its method selects by a detector."""
    if "metric" in frame and "selects" in frame:
        return notes_column(frame, "selects").isin([True])
    return is_selected(frame)


def kind_column(columns: Iterable[str]) -> str:
    """Return the column in which `ot.score` says how an answer left its language."""
    return SPARE_KIND if SPARE_KIND in columns else "kind"


def signatures(summary: pd.DataFrame) -> list[str]:
    """Return each signature once, after the metrics that have it."""
    signed = without_paths(summary[["metric", "signature"]].dropna().drop_duplicates())
    metrics: dict[str, list[str]] = {}
    for metric, cell in signed.to_numpy():
        name = metric_in(summary, metric).title
        for signature in filter(None, cell.split(SEPARATOR)):
            metrics.setdefault(signature, []).append(name)
    return [f"{', '.join(dict.fromkeys(names))}: {signature}" for signature, names in metrics.items()]


def figures(summary: pd.DataFrame, metrics: str | Iterable[str] | None) -> pd.DataFrame:
    """Return the rows that a table or plot shows: those of these metrics, once each, with rates as percentages."""
    if metrics is not None:
        metrics = several(metrics)
        for metric in metrics:
            check_choice("metric in this summary:", metric, summary["metric"].unique())
        summary = summary[summary["metric"].isin(metrics)]
    summary = _one_row_each(summary)
    factors = {name: metric_in(summary, name).factor for name in summary["metric"].unique()}
    factor = summary["metric"].map(factors).astype(float)
    scaled = summary.filter(["value", "low", "high", "seed_sd"])
    return summary.assign(**{column: summary[column].astype(float) * factor for column in scaled})


def _one_line(text: str) -> str:
    return " ".join(text.split())


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def markdown(text: str) -> str:
    """Escape text for Markdown."""
    return re.sub(r"([\\`*_|<>$~&]|\](?=[(\[]))", r"\\\1", _one_line(text))
