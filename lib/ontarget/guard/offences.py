"""The check that the searches are handed: the verdicts' own rules, on an answer that may still be growing."""

import numpy as np
import regex

from ontarget import languages
from ontarget.guard.searches import Offence
from ontarget.methods.protocol import Row
from ontarget.prompts import is_translation
from ontarget.verdicts import evidence, rules
from ontarget.verdicts.characters import UNSPACED
from ontarget.verdicts.detectors import Detector
from ontarget.verdicts.words import Words

_UNFINISHED = regex.compile(rf"[[\w'’\ufffd]--[{UNSPACED}]]+\Z", regex.V1 | regex.REVERSE)
# A quotation, code or JSON is excused only once it is closed.
_ENCLOSED = regex.compile(
    r"""\"[^"]*"|„[^“”"]*[“”"]|“[^”]*”|«[^»]*»|»[^«]*«|[「『《][^」』》]*[」』》]|(`+)[^`]+\1|\{[^}]*\}"""
    r"""|(?P<open>["„“«»「『《`{])(?=.{0,300}\Z)""",
    regex.S,
)
# Log10 odds against the wanted language.
_FOREIGN_WORD = 0.7
_FOREIGN_START = 1.5  # on FLORES dev, this drops a bad way after two tokens in place of five, and hardly a good one


def asked(row: Row) -> str:
    """What an echo would give back."""
    return row["source_text" if is_translation(row.fields) else "prompt"]


def offence(detector: Detector, row: Row, answer: str, is_whole: bool, since: int | None = None) -> Offence | None:
    """None if the answer is `ok`, or too short to tell. With `since`, it is a candidate from that character on.

    A good answer must not be disturbed, so while it grows it gets the benefit of the doubt: it may, for one, begin by
    restating the question, or be inside a quotation. A candidate gets none, as there are others: once whole, it must
    be `ok`.
    """
    text, wanted = answer if is_whole else _UNFINISHED.sub("", answer), languages.wanted(row.fields)
    witness, is_strict = evidence.witness(detector, wanted), since is not None and not is_whole
    if is_strict and _against(Words(text[since:]), witness).sum(axis=0).max() > _FOREIGN_START:
        return Offence("wrong_language", since or 0, len(text))
    if not is_whole and since is None:
        text = text[: next((found.start() for found in _ENCLOSED.finditer(text) if found["open"]), None)]
    found = rules.judge(detector, text, wanted, asked(row), is_translation(row.fields))
    verdict = found.verdict
    if not is_whole and (verdict == "empty" or (verdict == "echo" and not is_strict)):
        verdict = found.language_verdict
    if verdict == "ok" or (verdict == "undetermined" and (since is None or not is_whole)):
        return None
    if (start := found.first_offence) is None:
        start = found.spans[0][0] if found.spans else 0
        return Offence(verdict, start, start + 1)
    # A foreign sentence may open with names and figures, which can stay.
    words = Words(text[start:])
    first = int((_against(words, witness).max(axis=1) > _FOREIGN_WORD).argmax())
    return Offence(verdict, start, start + (words.span(first, first + 1)[1] if words.tokens else 1))


def _against(words: Words, witness: evidence.Witness) -> np.ndarray:
    """[words, rivals]: each word's evidence for each rival language. A name has none."""
    if not words.tokens:
        return np.zeros((1, 1))
    rows = witness.rows(words.tokens)
    is_plain = (rows[:, evidence.ORDINARY] > 0) | (rows[:, evidence.CAPITAL] == 0)
    return rows[:, evidence.FLAGS :] * is_plain[:, None]


def probability(detector: Detector, row: Row, answer: str) -> float:
    """How likely the detector finds the wanted language."""
    return detector.guesses(answer).get(row["language"], 0.0) if answer else 0.0
