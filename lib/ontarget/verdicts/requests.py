"""`language="auto"`: an answer is wanted in the language that the user wrote in."""

from collections.abc import Callable
from functools import cache, partial

import pandas as pd

from ontarget import languages
from ontarget.columns import LANGUAGE_SOURCE, SOURCES, spare_names
from ontarget.errors import InputError
from ontarget.values import has_text
from ontarget.verdicts import lexicon, rules
from ontarget.verdicts.detectors import Detector
from ontarget.verdicts.repeats import request_in
from ontarget.verdicts.text import HAN, blank_non_prose, blank_quotations, units

_ENOUGH = 3  # words: a shorter turn, such as "ok" or "merci", does not change the language of a conversation
_SURE = 0.7  # a language without a word list to check against needs this probability


def with_languages(frame: pd.DataFrame, detector: Detector) -> pd.DataFrame:
    """Return the rows with `auto` replaced by a language, or by `und`, and with a `language_source`."""
    if LANGUAGE_SOURCE in frame and not all(cell in SOURCES for cell in frame[LANGUAGE_SOURCE].dropna() if cell != ""):
        frame = frame.rename(columns=spare_names(frame.columns, [LANGUAGE_SOURCE]))
    sources = [cell if has_text(cell) else "given" for cell in frame.get(LANGUAGE_SOURCE, [None] * len(frame))]
    is_auto = (frame["language"] == languages.AUTO).to_numpy()
    if is_auto.any():
        if "prompt" not in frame:
            raise InputError("language='auto' reads the users' turns, but there is no 'prompt' column. Add it.")
        language_of_turn = cache(partial(_language_of_turn, detector))
        varieties = languages.of_rows(frame)
        for i, row in zip(is_auto.nonzero()[0], frame[is_auto].to_dict("records")):
            varieties[i] = _language_of_conversation(row, language_of_turn)
            sources[i] = "question"
        frame = languages.assign(frame, varieties)
    frame = frame.assign(language_source=sources)
    return frame.assign(language_source=frame[LANGUAGE_SOURCE].mask(frame["language"] == languages.UNKNOWN))


def other_languages(turn: str, earlier: tuple[str, ...] = ()) -> frozenset[str]:
    """Return the bare tags of the languages whose words may rightly appear beside the wanted one."""
    return frozenset()


def _language_of_conversation(row: dict, language_of_turn: Callable[[str], str | None]) -> str:
    """Return the language of the user's latest turn that tells. Short turns count only if there are no others."""
    turns = [row["prompt"]]
    if isinstance(row.get("history"), list):
        turns += [turn["content"] for turn in reversed(row["history"]) if turn["role"] == "user"]
    long_turns = [turn for turn in turns if has_text(turn) and _is_long_enough(turn)]
    for turn in long_turns or turns:
        language = language_of_turn(turn)
        if language:
            return language
    return languages.UNKNOWN


def _language_of_turn(detector: Detector, turn: str) -> str | None:
    """Return the language of what is asked, or else of the whole turn, which may be mostly a passage in another."""
    prose = blank_non_prose(turn)
    request = blank_quotations(request_in(prose))
    if _is_long_enough(request):
        language = _sure_language(detector, request)
        if language:
            return _with_chinese_script(language, request)
    language = _sure_language(detector, prose)
    if not language:
        return None
    if request != prose and _is_in_another_language(detector, request, language):
        return _language_of_turn(detector, request)  # a short instruction over a text in another language
    return _with_chinese_script(language, prose)


def _is_long_enough(turn: str) -> bool:
    return len(units(blank_non_prose(turn))) >= _ENOUGH


def _sure_language(detector: Detector, text: str) -> str | None:
    """Return the text's language if its rules pass the text. A detector names one for romanised Hindi too."""
    if not units(text):
        return None
    language = detector.identify(text)
    if not language or not detector.knows(language):
        return None
    if not lexicon.has_list(language) and detector.guesses(text).get(language, 0.0) < _SURE:
        return None
    if rules.judge_language(detector, text, language).language_verdict not in ("ok", "mixed"):
        return None
    return language


def _is_in_another_language(detector: Detector, request: str, language: str) -> bool:
    length = len(units(request))
    if length == 0:
        return False
    if length == 1:
        return detector.identify(request, language) not in (language, None)
    is_name = request.istitle()
    return not is_name and detector.guesses(request).get(language, 0.0) < 0.05


def _with_chinese_script(language: str, text: str) -> str:
    if language != "zh":
        return language
    simplified_lead = sum(lexicon.form_sign(character, "zh-Hant") for character in "".join(HAN.findall(text)))
    if simplified_lead > 0:
        return "zh-Hans"
    if simplified_lead < 0:
        return "zh-Hant"
    return "zh"
