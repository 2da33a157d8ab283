"""`language="auto"`: which language a conversation wants its next answer in. docs/languages.md gives the rules."""

from functools import cache, partial

import pandas as pd

from ontarget import languages
from ontarget.columns import LANGUAGE_SOURCE, SOURCES, spare_names
from ontarget.data.chats import turns_before
from ontarget.errors import InputError
from ontarget.values import has_text, records
from ontarget.verdicts import asking, own_words
from ontarget.verdicts.asking import Asked, Role, Turn
from ontarget.verdicts.detectors import Detector

_LONG = 8  # words


def with_languages(frame: pd.DataFrame, detector: Detector) -> pd.DataFrame:
    """Return the rows with `auto` replaced by a language, or by `und`, and with a `language_source`."""
    if LANGUAGE_SOURCE in frame and not all(cell in SOURCES for cell in frame[LANGUAGE_SOURCE].dropna() if cell != ""):
        frame = frame.rename(columns=spare_names(frame.columns, [LANGUAGE_SOURCE]))
    sources: list[str | None] = ["given"] * len(frame)
    if LANGUAGE_SOURCE in frame:
        sources = [cell if has_text(cell) else "given" for cell in frame[LANGUAGE_SOURCE]]

    is_auto = (frame["language"] == languages.AUTO).to_numpy()
    if is_auto.any():
        if "prompt" not in frame:
            raise InputError("language='auto' reads the users' turns, but there is no 'prompt' column. Add it.")
        resolver = _Resolver(detector)
        varieties = languages.of_rows(frame)
        for i, row in zip(is_auto.nonzero()[0], records(frame[is_auto], ["prompt", "system", "history"])):
            varieties[i], sources[i] = resolver.resolve(row["prompt"], turns_before(row))
        frame = languages.assign(frame, varieties)
    is_told = (frame["language"] != languages.UNKNOWN).to_numpy()
    return frame.assign(language_source=pd.Series(sources, index=frame.index, dtype="str").where(is_told).array)


class _Resolver:
    """Applies the four rules. It reads each text once, since a log's rows share their earlier turns."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.read = cache(asking.read)
        self.own_language = cache(partial(own_words.language, detector))
        self.length = cache(own_words.length)

    def resolve(self, prompt: str, earlier: list[Turn]) -> tuple[str, str | None]:
        """Return the wanted variety, and the rule that told it."""
        asked = self.read(prompt, False)
        language, source = self._first_rule(asked, prompt, earlier)
        if not language or not self.detector.knows(language) or languages.tag(language) in asked.refused:
            return languages.UNKNOWN, None
        return language, source

    def _first_rule(self, asked: Asked, prompt: str, earlier: list[Turn]) -> tuple[str | None, str]:
        if asked.wanted:
            return asked.wanted[0], "request"
        standing = asking.standing([*earlier, ("user", prompt)], self.read)
        if len(standing) == 1:
            return standing[0], "standing"
        own = self.own_language(prompt)
        if standing:  # "Answer in English or French."
            return (own if own in standing else standing[0]), "standing"
        if not earlier or self._is_long_enough(prompt):
            return own, "question"
        so_far = self._language_so_far(earlier)
        if own and (not so_far or _has_new_script(own, so_far)):
            return own, "question"
        return so_far, "earlier"

    def _language_so_far(self, earlier: list[Turn]) -> str | None:
        """Go by the user's latest turn that is long enough. Failing that, by a short one, or by the assistant's."""
        user_turns = [text for role, text in reversed(earlier) if role == "user"]
        for text in user_turns:
            asked = self.read(text, False)
            if asked.role == Role.TASK:  # "Write a poem in French", and then "Another"
                return asked.wanted[0]
            if self._is_long_enough(text):
                return self.own_language(text)
        greetings = [text for role, text in reversed(earlier) if role == "assistant"]
        return next(filter(None, map(self.own_language, user_turns + greetings)), None)

    def _is_long_enough(self, turn: str) -> bool:
        """Return whether a turn sets the language. A long one does even if that is unknown, as with romanised Hindi."""
        if self.own_language(turn):
            return self.length(turn) >= own_words.ENOUGH
        return self.length(turn) >= _LONG


def _has_new_script(language: str, so_far: str) -> bool:
    """Return whether even one word changes the language: "谢谢" does after English, but "thanks" not after Chinese."""
    return set(languages.scripts(language)).isdisjoint(["Latn", *languages.scripts(so_far)])
