"""`ot.meaning`: whether each answer says what its source, or another method's answer, said."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ontarget.columns import ADDED, SAMPLING, SEARCH, is_answered, spare_names
from ontarget.data.cells import as_text
from ontarget.data.chats import passage
from ontarget.errors import InputError, check_columns, check_number, unknown
from ontarget.reasoning import split_reasoning
from ontarget.scoring.encoder import get_encoder
from ontarget.scoring.similarity import Pair, compare
from ontarget.values import digest, has_text, records

_PROMPT = ["language", "script", "prompt", "source_text", "system", "history"]
_CONDITIONS = ["model", "training_seed", "weights", "dtype", *SEARCH]  # the weightiest first


def meaning(
    answers: pd.DataFrame,
    *,
    against: Any = "source_text",
    encoder: str | Path = "LaBSE",
    threshold: float | None = None,
) -> pd.DataFrame:
    """Add `meaning` (a similarity of at most 1), `changed_facts` (a list) and `faithful`, in any two languages.

    `against` is a column, or a method or its label: then each answer is set against that method's answer to the same
    prompt. The method's own answers are set against its other sample, if the frame has one. A row with nothing to be
    compared with gets no values. `encoder` is a hub name or a folder that sentence-transformers reads. `threshold` is
    the least `meaning` of a faithful answer: by default 0.75 for LaBSE, and the same place on another encoder's scale.
    `meaning_model` records these settings. A column of yours with one of these names is kept as `NAME_original`.
    """
    check_columns(answers, ["answer"], "meaning")
    if threshold is not None:
        check_number("threshold", threshold, 0, 1)
    loaded = get_encoder(encoder)
    against = getattr(against, "label", against)
    texts = [split_reasoning(as_text(answer))[0] for answer in answers["answer"]]
    pairs = _pairs(answers, texts, against)
    if threshold is None:
        threshold = loaded.threshold
    by_pair = compare(loaded, filter(None, pairs), threshold)
    comparisons = [by_pair[pair] if pair else None for pair in pairs]

    if "meaning_model" not in answers:
        answers = answers.rename(columns=spare_names(answers.columns, ADDED["meaning"]))
    return answers.assign(
        meaning=[comparison.meaning if comparison else np.nan for comparison in comparisons],
        changed_facts=[list(comparison.changed_facts) if comparison else None for comparison in comparisons],
        faithful=pd.array([comparison and comparison.faithful for comparison in comparisons], dtype="boolean"),
        meaning_model=f"{Path(loaded.name).name}|threshold:{threshold:g}|against:{against}",
    )


def _pairs(answers: pd.DataFrame, texts: list[str], against: Any) -> list[Pair | None]:
    """Return each answer with the text that it is set against, or None where there is nothing to compare."""
    methods = list(answers.get("method", []))
    is_cut_off = [as_text(finish) == "length" for finish in answers.reindex(columns=["finish"])["finish"]]
    pairs: list[Pair | None]
    if isinstance(against, str) and against in answers:
        originals = [passage({"context": cell}) or as_text(cell) for cell in answers[against]]
        pairs = [Pair(original, text) for original, text in zip(originals, texts)]
        has_any = any(map(has_text, originals))
    elif against in methods:
        drafts = _drafts(answers, methods, against)
        says_nothing = list(_says_nothing(answers))
        pairs = []
        for row, draft in enumerate(drafts):
            if draft is None or says_nothing[draft] or (says_nothing[row] and methods[row] == against):
                pairs.append(None)
            else:
                pairs.append(Pair(texts[draft], texts[row], is_cut_off[draft], is_cut_off[row]))
        has_any = any(draft is not None for draft in drafts)
    else:
        raise unknown("column or method in against=", against, [*dict.fromkeys(methods), *answers.columns])
    if not has_any:
        raise InputError(
            f"No answer has a text of {against!r} to be compared with. Fill in that column, or give the same prompts "
            "to that method and to another."
        )
    return [
        pair if pair and answered and has_text(pair.original) else None
        for pair, answered in zip(pairs, is_answered(answers))
    ]


def _drafts(answers: pd.DataFrame, methods: list, against: str) -> list[int | None]:
    """Return, for each row, the number of the row that holds that method's answer under the nearest conditions."""
    prompts = _prompt_keys(answers)
    conditions = [dict(zip(_CONDITIONS, map(str, row))) for row in answers.reindex(columns=_CONDITIONS).to_numpy()]
    its_models = {conditions[row]["model"] for row, method in enumerate(methods) if method == against}
    its_rows = defaultdict(list)  # by prompt
    for row, answered in enumerate(is_answered(answers)):
        if answered and methods[row] == against:
            its_rows[prompts[row]].append(row)

    def agreement(row: int, other: int) -> list[bool]:
        return [conditions[row][name] == conditions[other][name] for name in _CONDITIONS]

    def may_be_draft(row: int, other: int) -> bool:
        differing = {name for name, agrees in zip(_CONDITIONS, agreement(row, other)) if not agrees}
        if methods[row] != against:  # another model's answer serves only a model that lacks the method, as an adapter
            return "model" not in differing or conditions[row]["model"] not in its_models
        is_generated = "max_new_tokens" in answers  # then equal settings give the same answer, and no other sample
        return other != row and differing <= set(SAMPLING) and bool(differing or not is_generated)

    drafts = []
    for row, prompt in enumerate(prompts):
        candidates = [other for other in its_rows[prompt] if may_be_draft(row, other)]
        drafts.append(max(candidates, key=partial(agreement, row), default=None))
    return drafts


def _says_nothing(answers: pd.DataFrame) -> pd.Series:
    """Return whether each answer is known to be a loop, or an echo of a question. No repair should keep to that."""
    cells = answers.reindex(columns=["verdict", "source_text"])
    return cells["verdict"].eq("loop") | (cells["verdict"].eq("echo") & ~cells["source_text"].map(has_text))


def _prompt_keys(answers: pd.DataFrame) -> list[str]:
    """Return a key that is equal for the answers to one prompt. An `id` that no two rows share names answers."""
    columns = list(_PROMPT)
    if "id" in answers and not answers["id"].is_unique:
        columns.append("id")
    elif answers.filter(["prompt", "source_text"]).columns.empty:
        raise InputError("To find a method's answer to the same prompt, meaning needs the column 'prompt' or 'id'.")
    keys = []
    for row in records(answers, [*columns, "context"]):
        keys.append(digest([passage(row), *(as_text(row.get(column)) for column in columns)]))
    return keys
