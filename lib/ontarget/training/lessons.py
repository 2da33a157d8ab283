"""`ot.guard_lessons`: training rows that the guard makes from prompts alone."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget.columns import ADDED, LESSON_TOKENS, spare_names
from ontarget.data.run_index import short_fingerprint
from ontarget.engine.jobs import Job, plan
from ontarget.errors import InputError
from ontarget.generation.generate import generate
from ontarget.generation.intake import Prompts, as_prompts
from ontarget.guard.methods import Guard
from ontarget.methods.base import Vanilla
from ontarget.models import processes
from ontarget.models.loading import Model, check_loaded
from ontarget.prompts import PhraseFiles, Phrases, is_translation
from ontarget.scoring.encoder import check_encoder
from ontarget.scoring.meaning import meaning
from ontarget.training.collator import end_of_turn
from ontarget.verdicts.score import score

LEARNT = ("repaired", "untouched")  # the values of `lesson` that are trained on


def guard_lessons(
    model: Model,
    prompts: Prompts,
    guard: Guard | None = None,
    *,
    language: str | None = None,
    max_new_tokens: int = 64,
    encoder: str | Path = "LaBSE",
    run_dir: str | Path | None = None,
    num_processes: int = 1,
    phrases: PhraseFiles = None,
) -> pd.DataFrame:
    """Return the guard's scored answers as rows for `ot.train`, each with the `draft` that Vanilla gave.

    The column `lesson` says what each is. `repaired` and `untouched` are trained on. `unfaithful` is a repair that
    `ot.meaning` does not pass against the source or the draft, and `uncompared` one whose draft was empty, an echo or
    a loop. `failed` is not known to be on target. The other arguments are as for `ot.generate` and `ot.meaning`.
    """
    check_loaded(model, "Learning from the guard")
    guard = guard or Guard()
    if not isinstance(guard, Guard) or type(guard.over) is not Vanilla:
        raise InputError("Lessons come from a guard that wraps no other method, such as ot.Guard(lookahead=8).")
    check_encoder(encoder)
    prompts = as_prompts(prompts, language)
    options: dict[str, Any] = {"run_dir": run_dir, "num_processes": num_processes, "phrases": phrases}
    answers = generate(model, prompts, [guard.over, guard], max_new_tokens=max_new_tokens, **options)
    lessons = processes.team_for(model).from_first(partial(_judged, answers, guard, encoder))

    jobs = plan(model, prompts, [guard], max_new_tokens, Phrases(phrases))
    prompt_column, answer_column = LESSON_TOKENS
    lessons[prompt_column] = [list(job.row.main.tokens) for job in jobs]
    lessons[answer_column] = [_with_ending(job, row) for job, row in zip(jobs, lessons.to_dict("records"))]
    return lessons


def _judged(answers: pd.DataFrame, guard: Guard, encoder: str | Path) -> pd.DataFrame:
    """Return the guard's answers with their `lesson`. In `answers`, each follows its draft."""
    scored = score(answers, detector=guard.detector)
    drafts = scored.iloc[0::2].reset_index(drop=True)
    guarded = scored.iloc[1::2].reset_index(drop=True)
    checks = guarded.reindex(columns=["check_passed", "rewinds"])  # a row of an unknown language has none
    has_passed = checks["check_passed"].eq(True).fillna(False)
    is_repair = has_passed & checks["rewinds"].gt(0).fillna(False)

    measures = _meaning_of(guarded[is_repair], drafts[is_repair], encoder).reindex(guarded.index)

    lesson = pd.Series("failed", index=guarded.index)
    lesson[has_passed] = "untouched"
    lesson[is_repair] = "uncompared"
    lesson[measures["faithful"].notna()] = "unfaithful"
    lesson[measures["faithful"].eq(True).fillna(False)] = "repaired"
    guarded = guarded.rename(columns=spare_names(guarded.columns, ["draft", *measures, "lesson"]))
    return guarded.assign(draft=drafts["answer"], **measures, lesson=lesson)


def _meaning_of(repairs: pd.DataFrame, drafts: pd.DataFrame, encoder: str | Path) -> pd.DataFrame:
    """Return `ot.meaning`'s columns: for a translation against its source, and for an answer against its draft."""
    is_translated = pd.Series(map(is_translation, repairs.to_dict("records")), index=repairs.index, dtype=bool)
    parts = [repairs.head(0).filter([])]
    if is_translated.any():
        parts.append(meaning(repairs[is_translated], encoder=encoder))
    if not is_translated.all():
        both = pd.concat([repairs[~is_translated], drafts[~is_translated]])
        parts.append(meaning(both, against=drafts["method"].iloc[0], encoder=encoder).head(len(both) // 2))
    return pd.concat(parts).reindex(columns=list(ADDED["meaning"]))


def _with_ending(job: Job, result: dict[str, Any]) -> list[int]:
    """Return an answer's tokens, and then the usual ending, since `token_ids` has none. A cut-off answer gets none."""
    tokens = list(result["token_ids"])
    if result["finish"] != "stop":
        return tokens
    codec = job.row.model.codec
    unwritten = result["answer"].removeprefix(job.stop.result(tuple(tokens))["answer"])  # as "." in the token ".\n"
    if job.stop.texts and not job.row.prompt.messages:  # a base model's translation
        return [*tokens, *codec.bare(f"{unwritten}\n")]
    return [*tokens, *codec.bare(unwritten), end_of_turn(codec)]


def is_lessons(rows: Any) -> bool:
    return isinstance(rows, pd.DataFrame) and {"lesson", *LESSON_TOKENS} <= set(rows)


def training_rows(lessons: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Return the lessons that are trained on, with the columns that a loss may read."""
    if "repaired" not in set(lessons["lesson"]):
        counts = ", ".join(f"{count} {kind}" for kind, count in lessons["lesson"].value_counts().items())
        raise InputError(
            f"There is nothing to learn: the guard's answers hold no faithful repair ({counts or 'none at all'}). "
            "Give more prompts, of a kind on which the model leaves its language."
        )
    if set(lessons["weights"]) != {short_fingerprint(model.weights.fingerprint)}:
        raise InputError(f"These lessons are another model's. Make them with ot.guard_lessons, from {model.name}.")
    rows = lessons[lessons["lesson"].isin(LEARNT)]
    prompt_column, answer_column = LESSON_TOKENS
    for row_id, answer, tokens in zip(rows["id"], rows["answer"], rows[answer_column]):
        if answer not in model.codec.decode(tokens):
            raise InputError(f"The answer of lesson {row_id!r} was edited, but its tokens are trained. Leave it out.")
    prompts = [model.codec.decode(tokens, special=True) for tokens in rows[prompt_column]]
    return rows[["id", "language", "lesson", *LESSON_TOKENS]].assign(prompt=prompts, response=rows["answer"])


def check_repairs_fit(examples: list[dict], max_tokens: int) -> None:
    if not any(example["lesson"] == "repaired" for example in examples):
        raise InputError(f"Every repaired answer, with its prompt, is longer than max_tokens={max_tokens}. Raise it.")
