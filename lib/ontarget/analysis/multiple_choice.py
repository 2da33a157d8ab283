"""M-ARC and M-MMLU the Okapi way (Lai et al. 2023)."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ontarget.analysis.continuations import loglikelihoods
from ontarget.analysis.questions import Question, pose
from ontarget.columns import MULTIPLE_CHOICE
from ontarget.errors import InputError, check_columns, check_number
from ontarget.launcher import Team
from ontarget.models import processes
from ontarget.models.devices import free_memory, is_out_of_memory
from ontarget.models.loading import Model, check_loaded
from ontarget.resuming import KeyedJournals, Steps, resume
from ontarget.storage import claimed
from ontarget.values import digest

FORMAT = 1
OKAPI_LIMIT = 2048  # tokens, for a model that states no limit


def multiple_choice(
    model: Model,
    items: pd.DataFrame,
    examples: pd.DataFrame | None = None,
    *,
    shots: int = 25,
    seed: int | None = 0,
    batch_size: int = 4,
    max_tokens: int | None = None,
    run_dir: str | Path | None = None,
    num_processes: int = 1,
) -> pd.DataFrame:
    """Return `items` with each option's `loglikelihoods`, and `acc` and `acc_norm` for `ot.summarize`.

    Each item draws its shots from the `examples` of its language; `seed=None` takes the first ones.

    Shots, question and option have at most `max_tokens` tokens, and never more than the model reads. The default is
    the model's limit, or 2,048 as in Okapi where it has none, like BLOOM. Whole shots are dropped to fit, and the
    column `shots` says how many were read. A question that is too long even alone is refused.

    Items go one at a time: a pass over the shots and question, then one for each option. That takes the memory of one
    such prefix's cache, or up to two with sliding windows. A model that cannot go on exactly from a
    cache, such as Jamba, reads the prefix again for each option. `batch_size` has no effect.

    With `run_dir`, results are saved in its `multiple_choice` folder as they finish, and reused where the weights,
    dtype and tokens are the same. Models, tasks and `ot.generate` may share a folder. `num_processes` spreads the
    items over devices; under torchrun, the launched processes share them, and each gets all the results.
    """
    check_loaded(model, "ot.multiple_choice")
    check_columns(items, MULTIPLE_CHOICE, "multiple_choice")
    check_number("shots", shots, 0, whole=True)
    check_number("batch_size", batch_size, 1, whole=True)
    must_launch = processes.must_launch(num_processes, model)
    questions = pose(model.codec, items, examples, shots, seed, _limit(model, max_tokens))
    if must_launch:
        results = processes.launch(num_processes, _answer_all, model, questions, run_dir)
    else:
        results = _answer_all(model, questions, run_dir)
    scores = [of_options for _, of_options in results]
    choices = [np.argmax(of_options) for of_options in scores]
    choices_by_length = []
    for of_options, texts in zip(scores, items["options"]):
        lengths = [max(1, len(text)) for text in texts]
        choices_by_length.append(np.argmax(np.divide(of_options, lengths)))
    return items.assign(
        model=model.name,
        shots=[shots_read for shots_read, _ in results],
        loglikelihoods=scores,
        acc=items["label"] == np.array(choices),
        acc_norm=items["label"] == np.array(choices_by_length),
    )


def _limit(model: Model, max_tokens: int | None) -> int:
    if max_tokens is None:
        return model.weights.context_length or OKAPI_LIMIT
    check_number("max_tokens", max_tokens, 2, whole=True)
    return min(max_tokens, model.weights.context_length or max_tokens)


class _Marks(KeyedJournals):
    """Multiple-choice format 1, in a folder of its own inside a run folder. docs/runs.md describes it."""

    def open(self, stack: ExitStack, team: Team) -> dict[int, Any]:
        team.from_first(lambda: stack.enter_context(claimed(self.folder / "marks.json", "multiple choice", FORMAT)))
        return super().open(stack, team)


def _answer_all(model: Model, questions: list[Question], run_dir: str | Path | None) -> list[tuple[int, list[float]]]:
    """Return each question's number of shots and its options' log-likelihoods. This process computes its share."""
    team = processes.team_for(model)
    shots = []
    keys = []
    for question in questions:  # the prefixes are made again when their turn comes: together they take gigabytes
        prefix, shots_read = question.prefix(model.codec)
        shots.append(shots_read)
        keys.append(digest([prefix, question.options]))
    store = None
    if run_dir is not None:
        weights = team.from_first(lambda: digest([model.weights.fingerprint, str(model.weights.dtype)]))
        store = _Marks(Path(run_dir).expanduser() / "multiple_choice", weights, "loglikelihoods", keys)

    def compute(groups: list[list[int]]) -> Steps:
        for (place,) in groups:
            yield {place: _answer(model, questions[place])}, 0.0

    groups = [[place] for place in range(len(questions))]
    return list(zip(shots, resume(store, groups, compute, team, "multiple choice")))


def _answer(model: Model, question: Question) -> list[float]:
    prefix, _ = question.prefix(model.codec)
    try:
        return loglikelihoods(model.network, prefix, question.options)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
    free_memory()  # only now is the traceback gone, and with it the cache
    raise InputError(
        f"{model.name} ran out of memory on {model.weights.device} at row {question.id!r}, which has {len(prefix)} "
        "tokens before its options. Lower max_tokens or shots, or load the model with device_map='auto'."
    )
