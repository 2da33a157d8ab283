"""The plumbing that several notebooks share. Their experiments stand in their own cells.

The names here are the library's own functions that those cells need, and that `ot` does not have.
"""

from typing import Any

from ontarget.data.chats import passage
from ontarget.errors import InputError
from ontarget.languages import name as language_name
from ontarget.languages import of_rows as varieties_of_rows
from ontarget.languages import varieties
from ontarget.report.labels import arm_title, short_names
from ontarget.report.views import plain_table
from ontarget.scoring.advice import deciding_metric, favoured
from ontarget.scoring.encoder import check_encoder
from ontarget.scoring.lookup import metric_in
from ontarget.scoring.sense import SENTENCE_BREAK
from ontarget.scoring.statistics import t_intervals
from ontarget.values import digest, has_text

__all__ = [
    "SENTENCE_BREAK",
    "arm_title",
    "check_encoder",
    "check_methods",
    "deciding_metric",
    "digest",
    "favoured",
    "has_text",
    "language_name",
    "loss_edition",
    "metric_in",
    "passage",
    "plain_table",
    "runnable",
    "short_names",
    "t_intervals",
    "varieties",
    "varieties_of_rows",
]


def check_methods(model: Any, prompts: Any, methods: Any, phrases: str | None = None) -> None:
    """Raise `InputError` if the model or server cannot run these methods on these prompts. Nothing is generated."""
    from ontarget.generation.generate import check  # it imports torch, which scoring does without

    check(model, prompts, methods, phrases=phrases)


def loss_edition(loss: Any) -> str:
    """Return a short hash that changes with the settings or the code of an `ot.Loss`."""
    from ontarget.methods.loss import describe  # it imports torch

    return digest(describe(loss))[:7]


def runnable(model: Any, prompts: Any, remedy: str, settings: list, phrases: str | None = None) -> list:
    """Return those of a remedy's settings that the model or server can run, and print why it cannot run the others."""
    refusals = {}
    for method in settings:
        try:
            check_methods(model, prompts, [method], phrases)
        except InputError as error:
            refusals[method] = error
    usable = [method for method in settings if method not in refusals]
    if not usable:
        print(f"Left out: {remedy}. {refusals[settings[0]]}")
        return []
    for method, reason in refusals.items():
        print(f"Left out: {method.title}. {reason}")
    return usable
