"""`ot.score`: one verdict on every answer."""

import dataclasses
import warnings
from functools import lru_cache, partial
from itertools import groupby, islice

import pandas as pd

from ontarget import languages
from ontarget.columns import ADDED, LANGUAGE_SOURCE, SPARE_KIND, is_answered, spare_names
from ontarget.data.frames import model_reasoning, tidy_answers
from ontarget.data.names import check_wanted_language
from ontarget.errors import check_columns
from ontarget.values import records
from ontarget.verdicts import evidence, requests, rules
from ontarget.verdicts.conversation import COLUMNS, Conversation
from ontarget.verdicts.detectors import Choice, Detector, get_detector
from ontarget.verdicts.language_verdict import Judgement
from ontarget.verdicts.reliability import doubts
from ontarget.verdicts.text import WORD

_BATCH = 1000  # answers
_USUAL_PROMPT = 200  # characters
_STAMP = ("language_verdict", "detector", "rules_version")  # a frame with all three has been scored here


def score(answers: pd.DataFrame, *, detector: Choice = "auto", language: str | None = None) -> pd.DataFrame:
    """Add `verdict`, `language_verdict`, `detected`, and how and where each answer left its language.

    It needs only `answer` and `language`; echoes need `prompt` or `source_text`. `language=` is wanted in every row,
    and `"auto"` takes it from each user's turn. `detector` is `auto`, `fasttext`, `py3langid`, `langdetect`, a fastText
    file or hub name, or a function from a text to a tag. A column of yours with one of our names is kept as
    `NAME_original`. docs/verdicts.md gives the columns.
    """
    if language is not None:
        check_columns(answers, [], "score")
        answers = answers.rename(columns=spare_names(answers.columns, ["language", "script", LANGUAGE_SOURCE]))
        answers = answers.assign(language=language)
    else:
        check_wanted_language(answers)
    frame = tidy_answers(answers)
    loaded_detector = get_detector(detector, languages.of_rows(frame))
    frame = requests.with_languages(frame, loaded_detector)
    notes = doubts(loaded_detector.name, languages.of_rows(frame))
    if notes:
        warnings.warn(" ".join(notes) + " See ot.reliability.", stacklevel=2)

    added = _as_columns(_judge_rows(frame, loaded_detector))
    user_columns = _user_columns(frame)
    frame = frame.rename(columns=spare_names(frame.columns, [name for name in user_columns if name != "kind"]))
    if "kind" in user_columns or SPARE_KIND in frame:
        added[SPARE_KIND] = added.pop("kind")
    return frame.assign(**added, detector=loaded_detector.name, rules_version=rules.RULES)


def _user_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns that have one of our names, but hold something that an earlier `score` did not put there."""
    names = [name for name in (*ADDED["score"], SPARE_KIND) if name in frame]
    if not all(name in frame for name in _STAMP):
        return names
    unscored_rows = frame[frame["rules_version"].isna()]
    return [name for name in names if unscored_rows[name].notna().any()]


def _judge_rows(frame: pd.DataFrame, detector: Detector) -> list[Judgement | None]:
    """Return each row's judgement, or None for a row that a server left unanswered."""
    wanted = languages.of_rows(frame)
    conversations = list(map(Conversation.of, records(frame, COLUMNS)))
    answers = frame["answer"].tolist()
    reasonings = model_reasoning(frame)
    answered = is_answered(frame).to_numpy(dtype=bool, na_value=True).nonzero()[0].tolist()

    judge = lru_cache(4096)(partial(rules.judge, detector))  # sweeps repeat answers
    language_of = lru_cache(4096)(partial(rules.language_of, detector))
    judgements: list[Judgement | None] = [None] * len(frame)
    # One language and prompt at a time, since only a few languages' words and a few prompts are kept in memory.
    answered.sort(key=lambda i: (wanted[i], conversations[i].prompt))
    for variety, rows in groupby(answered, wanted.__getitem__):
        while batch := list(islice(rows, _BATCH)):
            _learn_words(detector, variety, [answers[i] + " " + conversations[i].prompt[:_USUAL_PROMPT] for i in batch])
            for i in batch:
                judgement = judge(answers[i], variety, conversations[i])
                if reasonings[i]:
                    judgement = dataclasses.replace(judgement, reasoning_language=language_of(reasonings[i]))
                judgements[i] = judgement
    return judgements


def _learn_words(detector: Detector, variety: str, texts: list[str]) -> None:
    """Weigh the words of many texts at once, which is several times faster than one by one."""
    if variety != languages.UNKNOWN:
        distinct = " ".join(set(" ".join(texts).split()))
        evidence.against(detector, variety).learn(WORD.findall(distinct))


def _as_columns(judgements: list[Judgement | None]) -> dict:
    columns: dict = {}
    for field in dataclasses.fields(Judgement):
        columns[field.name] = [getattr(judgement, field.name, None) for judgement in judgements]
    for i, judgement in enumerate(judgements):
        if judgement:
            columns["spans"][i] = [list(span) for span in judgement.spans]
            columns["span_languages"][i] = list(judgement.span_languages)
    for name in ("first_offence", "foreign_share"):
        columns[name] = pd.array(columns[name], dtype=float).to_numpy()
    return columns
