"""What each frame holds. A stage that must know another's columns reads them here."""

from collections.abc import Collection, Iterable

import pandas as pd

# Prompts, and the answers that carry them along.
IDENTIFIERS = ("id", "question")
LANGUAGES = ("language", "source_language")
LANGUAGE_SOURCE = "language_source"  # what told the wanted language: one of these, or nothing where it is `und`
SOURCES = ("given", "request", "standing", "question", "earlier")
PROMPT_TEXTS = ("prompt", "source_text", "reference")
PROMPT = (*IDENTIFIERS, *LANGUAGES, *PROMPT_TEXTS)
TEXTS = (*PROMPT_TEXTS, "answer")
TRAINING = ("prompt", "response")
LESSON_TOKENS = ("lesson_prompt_ids", "lesson_answer_ids")  # what the guard read and wrote, for training as it is
PARALLEL = ("language", "prompt", "response", "english_response")
MULTIPLE_CHOICE = ("id", "language", "task", "prompt", "options", "label")

# What `ot.generate` adds. Each setting of a method gets a column too.
SYSTEM = ("model", "method")
DESCRIPTION = (*SYSTEM, "family", "style")
TITLES = ("method_label", "method_title")  # a reader's name for the method, valid while `method` is that label
SAMPLING = ("temperature", "top_p", "seed")
SEARCH = ("max_new_tokens", "num_beams", *SAMPLING)
NUMERIC_SETTINGS = (  # of the built-in methods
    *("alpha", "gamma", "weight", "bonus", "layer", "strength"),
    *("margin", "candidates", "lookahead", "max_rewinds", "tries", "retry_temperature", "beams"),
)
SYMBOLS = {"alpha": "α", "gamma": "γ"}
RESULT = ("answer", "token_ids", "finish")
REASONING = ("reasoning", "reasoning_tokens")  # only where some answer has reasoning
CHECKED_BY = "checked_by"  # the detector, where a method selects by one
CHECKS = ("rewinds", "check_passed", "decoded_tokens")  # and what came of that
CHECK_DETAILS = ("server_requests", "restating_prompt_tokens", "abandoned_draft")  # where they apply
# Where a server gave no answer, `finish` is this word and the column of this name says why. Such a row has no verdict,
# and counts in no metric.
UNANSWERED = "unanswered"
# How servers spell `finish`, and the words for a reply that is no whole answer.
_FINISHES = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "length"),
}
FAILED_FINISHES = (
    *("refusal", "content_filter", "safety", "recitation", "blocklist", "prohibited_content", "spii"),
    *("abort", "error"),
)

# What else decides an answer. A row lacks those that do not apply to it, as Vanilla lacks `base_weights`.
PROVENANCE = ("weights", "base_weights", "dtype", "extra_body")
VERSIONS = ("prompt_version", "method_version")  # `ot.read_run` adds these where a folder holds more than one

# What scoring adds, under the function that adds it.
VERDICTS = ("ok", "wrong_language", "mixed", "echo", "loop", "empty", "undetermined")
KINDS = ("whole", "script", "preamble", "drift", "note", "heading", "words")
ADDED = {
    "score": (
        *("detected", "verdict", "language_verdict", "kind", "spans", "span_languages"),
        *("first_offence", "foreign_share", "reasoning_language", "detector", "rules_version"),
    ),
    "judge": ("judge",),
    "comet": ("comet",),
    "meaning": ("meaning", "changed_facts", "faithful", "meaning_model"),
    "entities": ("entities", "entities_missing"),
}
ADDED_BY = {column: function for function, added in ADDED.items() for column in added}
SPARE_KIND = "language_kind"  # takes the place of `kind` where the user has a column of that name
_PLAIN_WORDS = ("kind", *ADDED["meaning"])  # a user's prompts may well have such columns
SCORES = (*(column for column in ADDED_BY if column not in _PLAIN_WORDS), SPARE_KIND, "compute")

# How a cell that a file holds as text is read back.
NUMBERS = (
    *(*NUMERIC_SETTINGS, *SEARCH, *VERSIONS, *ADDED["judge"], *ADDED["comet"], *ADDED["entities"]),
    *("reasoning_tokens", "rewinds", "decoded_tokens", "compute", "first_offence", "foreign_share", "rules_version"),
    *("server_requests", "restating_prompt_tokens"),
)
LISTS = ("token_ids", "spans", "span_languages", "history", "changed_facts", *LESSON_TOKENS)
LABELS = (*IDENTIFIERS, *SYSTEM, *TITLES, *PROVENANCE, UNANSWERED, LANGUAGE_SOURCE, "detected", "reasoning_language")

# Rows that differ in these are never pooled unasked.
CONDITIONS = ("model", "task", "set", "num_beams", "temperature", "top_p", "max_new_tokens", "source_language")
APART = (*CONDITIONS, "detector", "rules_version")
EDITIONS = (*PROVENANCE, *VERSIONS)  # these separate only the rows that no other column tells apart

# A summary has the columns that it was grouped by, and then these.
ESTIMATE = ("metric", "value", "low", "high", "n")
FIGURES = (*ESTIMATE, "p", "signature")
SEEDS = (
    "n_seeds",
    "seed_sd",
)  # only for answers with a `training_seed`: how many, and their values' standard deviation
METRIC_KIND = "metric_kind"  # rate or mean
BETTER_WHEN = "better_when"  # higher, lower, or nothing for a metric that ranks no system
NOTES = (  # what a table marks, or says beneath its rows. A summary from elsewhere may lack any of them
    "p_holm",  # p after Holm's correction: the one test behind stars, bold type, findings and advice
    "n_needed",  # about the n at which that test would show a gap like this one, four times in five
    "n_unanswered",  # the rows that were left out because a server gave no answer
    *SEEDS,
    "selects",  # whether the method selects its answers by a detector
    "test",  # the one behind p: paired, unpaired or both
    *TITLES,
    "models",
    "baseline",
    METRIC_KIND,
    BETTER_WHEN,
    "notes",
)
SEPARATOR = " ; "  # between the items of a signature or a note
OVERALL = "all"  # in a summary's `language`: the value over all answers
AVERAGE = "avg"  # and the papers' unweighted mean over languages


def spare_names(present: Collection[str], needed: Iterable[str]) -> dict[str, str]:
    """Return a new name, `NAME_original`, for each of the user's columns whose name we need. None is overwritten."""
    renames: dict[str, str] = {}
    for name in needed:
        if name in present:
            spare = f"{name}_original"
            while spare in present or spare in renames.values():
                spare += "_original"
            renames[name] = spare
    return renames


def standard_finish(reason: str) -> str:
    """Return `stop` or `length` for a server's word for it, and any other word as it is."""
    return _FINISHES.get(reason.lower(), reason)


def is_answered(rows: pd.DataFrame) -> pd.Series:
    """Return, for each row, whether it has an answer, even an empty one."""
    if "finish" not in rows:
        return pd.Series(True, index=rows.index)
    return rows["finish"] != UNANSWERED
