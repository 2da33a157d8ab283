"""Which method answers a row whose language `auto` found. No remedy acts on a guess, or against a request."""

from collections.abc import Mapping
from typing import Any

from ontarget import languages, prompts
from ontarget.columns import LANGUAGE_SOURCE, SOURCES
from ontarget.methods.base import Method, Vanilla


def was_auto(fields: Mapping[str, Any]) -> bool:
    source = fields.get(LANGUAGE_SOURCE)
    return fields["language"] == languages.UNKNOWN or (source in SOURCES and source != "given")


def method_for(fields: Mapping[str, Any], method: Method, phrases: prompts.Phrases) -> Method:
    """Return the method itself, the same in the nearest style that fits the row, or `Vanilla`."""
    if not was_auto(fields) or prompts.is_translation(fields):
        return method
    style = method.style_for(None)
    language = languages.wanted(fields)
    is_requested = fields.get(LANGUAGE_SOURCE) in ("request", "standing")
    if language == languages.UNKNOWN or not method.serves(language, is_requested) or _has_two_languages(fields):
        plain_style = prompts.without_language(style)
        if type(method) is Vanilla and plain_style == style:
            return method
        return Vanilla(style=plain_style)
    if style == "ICL2" and is_requested:  # it asks for the language of the question
        method = method.under("ICL1")
    return in_nearest_style(method, language, phrases)


def in_nearest_style(method: Method, language: str, phrases: prompts.Phrases) -> Method:
    """Return the method, with an English language prompt if the language has no phrase book."""
    style = method.style_for(None)
    nearest = phrases.nearest_style(style, language)
    return method if nearest == style else method.under(nearest)


def _has_two_languages(fields: Mapping[str, Any]) -> bool:
    from ontarget.verdicts.conversation import Conversation  # prompts that name their language need no word lists

    return bool(Conversation.of(fields).other_languages() - {fields["language"]})
