"""`language="auto"`: an answer is wanted in the language that the user wrote in."""

from functools import cache, partial

import pandas as pd

from ontarget import languages
from ontarget.errors import InputError
from ontarget.values import has_text
from ontarget.verdicts import echo, forms, prose, rules
from ontarget.verdicts.characters import HAN
from ontarget.verdicts.detectors import Detector
from ontarget.verdicts.identify import identify
from ontarget.verdicts.lexicon import has_list

_ENOUGH = 3  # words: a shorter turn, such as "ok" or "merci", does not change the language of a conversation
_SURE = 0.7  # a language without a word list to check against needs this probability


def with_languages(frame: pd.DataFrame, detector: Detector) -> pd.DataFrame:
    """The answers, with `auto` replaced by a language, or by `und` where the user's turns do not tell."""
    is_auto = (frame["language"] == languages.AUTO).to_numpy()
    if not is_auto.any():
        return frame
    if "prompt" not in frame:
        raise InputError("language='auto' reads the users' turns, but the answers have no 'prompt' column. Add it.")
    of_turn = cache(partial(_of_turn, detector))
    found = languages.of_rows(frame)
    for i, row in zip(is_auto.nonzero()[0], frame[is_auto].to_dict("records")):
        history = row["history"] if isinstance(row.get("history"), list) else []
        turns = [row["prompt"], *(turn["content"] for turn in reversed(history) if turn["role"] == "user")]
        telling = [turn for turn in turns if has_text(turn) and _is_telling(turn)] or turns
        found[i] = next(filter(None, map(of_turn, telling)), languages.UNKNOWN)
    return languages.assign(frame, found)


def _is_telling(turn: str) -> bool:
    return len(prose.units(prose.prose(turn))) >= _ENOUGH


def _of_turn(detector: Detector, turn: str) -> str | None:
    """The language of what is asked, or else of the whole turn, which may be mostly a passage in another."""
    text = prose.prose(turn)
    request = prose.own_words(echo.request(text))
    for part in (request, text) if _is_telling(request) else (text,):
        language = identify(part, detector) if prose.units(part) else None
        if language and detector.knows(language) and _is_written_in(part, language, detector):
            if part is text and request != text and _is_foreign(request, language, detector):
                return _of_turn(detector, request)  # a short instruction over a text in another language
            return _chinese(part) if language == "zh" else language
    return None


def _is_foreign(request: str, language: str, detector: Detector) -> bool:
    words = len(prose.units(request))
    if words > 1:
        return not request.istitle() and detector.guesses(request).get(language, 0.0) < 0.05  # a name is in none
    return bool(words) and identify(request, detector, language) not in (language, None)


def _is_written_in(text: str, language: str, detector: Detector) -> bool:
    """A detector names some language for romanised Hindi too, but that language's own rules do not pass it."""
    if not has_list(language) and detector.guesses(text).get(language, 0.0) < _SURE:
        return False
    return rules.judge_language(text, detector, language).language_verdict in ("ok", "mixed")


def _chinese(text: str) -> str:
    lean = sum(forms.side(character, "zh-Hant") for character in "".join(HAN.findall(text)))
    if not lean:
        return "zh"
    return "zh-Hans" if lean > 0 else "zh-Hant"
