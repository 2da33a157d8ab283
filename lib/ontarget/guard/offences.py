"""The check that the searches are handed: the verdicts' own rules, on an answer that may still be growing."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import regex

from ontarget import languages
from ontarget.methods.protocol import Row
from ontarget.verdicts import evidence as ev
from ontarget.verdicts import rules
from ontarget.verdicts.conversation import Conversation
from ontarget.verdicts.detectors import Detector
from ontarget.verdicts.text import UNSPACED, Words

_UNFINISHED_WORD = regex.compile(rf"[[\w'’\ufffd]--[{UNSPACED}]]+\Z", regex.V1 | regex.REVERSE)
# A quotation, code or JSON that is closed, or else the mark that opens one near the end of the text.
_ENCLOSED = regex.compile(
    r"""\"[^"]*"|„[^“”"]*[“”"]|“[^”]*”|«[^»]*»|»[^«]*«|[「『《][^」』》]*[」』》]|(`+)[^`]+\1|\{[^}]*\}"""
    r"""|(?P<open>["„“«»「『《`{])(?=.{0,300}\Z)""",
    regex.S,
)
SLIPS = ("wrong_language", "mixed")  # the verdicts of a draft that says something, though in the wrong language
# Log10 odds against the wanted language.
_FOREIGN_WORD = 0.7
_FOREIGN_START = 1.5  # on FLORES dev, this drops a bad way after two tokens in place of five, and hardly a good one


@dataclass(frozen=True)
class Offence:
    """What is wrong with an answer, and the range of characters in which it went wrong."""

    verdict: str
    start: int
    end: int


class Check(Protocol):
    def __call__(self, answer: str, is_whole: bool, since: int | None = None) -> Offence | None:
        """Return what is wrong, if anything. With `since`, the text from that character on replaces an offence."""


def probability(detector: Detector, row: Row, answer: str) -> float:
    """Return how likely the detector finds the wanted language."""
    if not answer:
        return 0.0
    return detector.guesses(answer).get(row["language"], 0.0)


def offence(detector: Detector, row: Row, answer: str, is_whole: bool, since: int | None = None) -> Offence | None:
    """Return what is wrong with an answer, and where. Return None if it is `ok`, or too short to tell.

    A good answer must not be disturbed, so while it grows it gets the benefit of the doubt: it may begin by restating
    the question, or be inside a quotation. With `since`, it is a candidate from that character on. A candidate gets no
    such benefit, as there are others: once whole, it must be `ok`.
    """
    is_candidate = since is not None
    evidence = ev.against(detector, languages.wanted(row.fields))
    text = answer
    if not is_whole:
        text = _UNFINISHED_WORD.sub("", text)
        if since is None:
            text = _before_open_quotation(text)
        elif _odds(Words(text[since:]), evidence).sum(axis=0).max() > _FOREIGN_START:
            return Offence("wrong_language", since, len(text))

    judgement = rules.judge(detector, text, evidence.wanted, Conversation.of(row.fields), is_whole)
    verdict = judgement.verdict
    if not is_whole and (verdict == "empty" or (verdict == "echo" and not is_candidate)):
        verdict = judgement.language_verdict
    if verdict == "ok" or (verdict == "undetermined" and not (is_candidate and is_whole)):
        return None
    if judgement.first_offence is not None:
        return Offence(verdict, judgement.first_offence, _end_of_foreign_word(text, judgement.first_offence, evidence))
    start = judgement.spans[0][0] if judgement.spans else 0
    return Offence(verdict, start, start + 1)


def _before_open_quotation(text: str) -> str:
    """Cut off a quotation, code or JSON that is still open. The verdicts excuse it only once it is closed."""
    for match in _ENCLOSED.finditer(text):
        if match["open"]:
            return text[: match.start()]
    return text


def _end_of_foreign_word(text: str, start: int, evidence: ev.Evidence) -> int:
    """Return where the first foreign word after `start` ends. Names and figures may come before it, and can stay."""
    words = Words(text[start:])
    if not words.tokens:
        return start + 1
    first = int((_odds(words, evidence).max(axis=1) > _FOREIGN_WORD).argmax())
    return start + words.span(first, first + 1)[1]


def _odds(words: Words, evidence: ev.Evidence) -> np.ndarray:
    """Return each word's evidence for each rival language, as [words, rivals]. A name has none."""
    if not words.tokens:
        return np.zeros((1, 1))
    rows = evidence.rows(words.tokens)
    is_plain = (rows[:, ev.EVERYDAY] > 0) | (rows[:, ev.CAPITAL] == 0)
    return rows[:, ev.TRAITS :] * is_plain[:, None]
