"""`ot.score`: one verdict on every answer."""

import dataclasses
import warnings
from functools import lru_cache, partial

import pandas as pd

from ontarget import languages
from ontarget.columns import SPARE_KIND
from ontarget.data.frames import model_reasoning, tidy_answers
from ontarget.errors import check_columns
from ontarget.values import has_text
from ontarget.verdicts import requests, rules
from ontarget.verdicts.detectors import Choice, get_detector
from ontarget.verdicts.reliability import doubts


def score(answers: pd.DataFrame, *, detector: Choice = "auto", language: str | None = None) -> pd.DataFrame:
    """Add `verdict`, `language_verdict`, `detected`, and how and where each answer left its language.

    It needs only `answer` and `language`; echoes need `prompt` or `source_text`. `language=` is wanted in every row,
    and `"auto"` takes it from each user's turn. `detector` is `auto`, `fasttext`, `py3langid`, `langdetect`, a fastText
    file or hub name, or a function from a text to a tag. docs/verdicts.md gives the columns.
    """
    if language is not None:
        check_columns(answers, [], "score")
        displaced = {column: f"{column}_original" for column in ("language", "script")}
        answers = answers.rename(columns=displaced).assign(language=language)
    frame = tidy_answers(answers)
    chosen = get_detector(detector, languages.of_rows(frame))
    frame = requests.with_languages(frame, chosen)
    wanted = languages.of_rows(frame)
    if notes := doubts(chosen.name, wanted):
        warnings.warn(" ".join(notes) + " See ot.reliability, and read the answers.", stacklevel=2)

    prompts, sources = (frame.get(column, [""] * len(frame)) for column in ("prompt", "source_text"))
    cases = [
        (answer, variety, source if has_text(source) else prompt, has_text(source))
        for answer, variety, prompt, source in zip(frame["answer"], wanted, prompts, sources)
    ]
    judge = lru_cache(4096)(partial(rules.judge, chosen))  # sweeps repeat answers
    # One language and prompt at a time, since only a few word lists and prompts are kept in memory.
    found = {i: judge(*cases[i]) for i in sorted(range(len(cases)), key=lambda i: cases[i][1:])}
    language_of = lru_cache(4096)(partial(rules.language_of, detector=chosen))
    for i, reasoning in enumerate(model_reasoning(frame)):
        if reasoning:
            found[i] = dataclasses.replace(found[i], reasoning_language=language_of(reasoning))
    added = _columns([found[i] for i in range(len(cases))])
    if SPARE_KIND in frame or ("kind" in frame and "rules_version" not in frame):
        added[SPARE_KIND] = added.pop("kind")
    return frame.assign(**added, detector=chosen.name, rules_version=rules.RULES)


def _columns(judgements: list[rules.Judgement]) -> dict:
    names = [field.name for field in dataclasses.fields(rules.Judgement)]
    columns: dict = {name: [getattr(judgement, name) for judgement in judgements] for name in names}
    return columns | {
        "spans": [list(map(list, spans)) for spans in columns["spans"]],
        "span_languages": list(map(list, columns["span_languages"])),
        "first_offence": pd.array(columns["first_offence"], dtype=float).to_numpy(),
        "foreign_share": pd.array(columns["foreign_share"], dtype=float).to_numpy(),
    }
