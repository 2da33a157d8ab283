"""`ot.published`: the two papers' own figures, always marked as published."""

import pandas as pd

from ontarget.columns import AVERAGE, FIGURES, SEPARATOR, TITLES
from ontarget.errors import check_choice
from ontarget.prompts import STYLE_TITLES
from ontarget.scoring.lookup import metric_in
from ontarget.storage import DATA

_M_VICUNA = "Zhang et al. asked 70 questions in each language."


def published(paper: str, *, table: str | int | None = None, task: str | None = None) -> pd.DataFrame:
    """Return the figures of `respond` or `antilm` in the form and scale of a summary, so that `ot.table` takes them."""
    rows = pd.read_csv(DATA / "published.csv", dtype={"table": str}, keep_default_na=False, na_values=[""])
    for column, wanted in {"paper": paper, "table": table, "task": task}.items():
        if wanted is not None:
            check_choice(column, str(wanted), rows[column].unique())
            rows = rows[rows[column] == str(wanted)]

    rows = rows.assign(
        model=rows["model"] + " (published)",
        value=rows["value"] / rows["metric"].map(lambda name: metric_in(None, name).factor),
        signature=rows["note"].fillna(""),
        notes=rows["language"].map({AVERAGE: "avg, where published: the paper's own mean over languages."}),
        **dict.fromkeys(("low", "high", "n", "p"), float("nan")),
    )
    is_m_vicuna = (rows["paper"] == "respond") & (rows["task"] == "instruction")
    rows.loc[is_m_vicuna, "notes"] = _M_VICUNA + (SEPARATOR + rows["notes"].astype("str")).fillna("")
    # Where a table has a method under several prompt styles, its label names the style, as ours do.
    has_styles = rows.groupby(["table", "task", "method"])["style"].transform("nunique") > 1
    titles = rows["method"].mask(has_styles, rows["method"] + ", " + rows["style"].map(STYLE_TITLES).astype("str"))
    methods = rows["method"].mask(has_styles, rows["method"] + " [" + rows["style"] + "]")
    rows = rows.assign(method=methods, method_label=methods, method_title=titles)

    conditions = ["table", "task", "num_beams", "source_language"]
    varying = [column for column in conditions if rows[column].nunique(dropna=False) > 1]
    return rows[["model", *varying, "method", "language", *FIGURES, *TITLES, "notes"]].reset_index(drop=True)
