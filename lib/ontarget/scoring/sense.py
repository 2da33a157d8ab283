"""Whether an answer is right, by its row's `gold` and with no judge."""

import unicodedata
from decimal import Decimal
from typing import Any

import pandas as pd
import regex

from ontarget.data.chats import passage
from ontarget.data.frames import golds
from ontarget.reasoning import split_reasoning

SUMS = "mgsm"  # the task whose answers are judged by their last number
_COPIED = 0.5  # the share of a passage from which an answer is a copy of it
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Hangul}"
# In other scripts a mark is a vowel, and no accent.
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}]\p{M}*)\p{M}")
_GROUPED = r"[1-9]\d{0,2}(?:[ ,.'’٬]\d{3})+(?!\d)|[1-9]\d?(?:,\d\d)+,\d{3}(?!\d)"  # the second is India's way
_NUMBER = regex.compile(rf"(?<!\d)({_GROUPED}|\d+)(?:[.,٫](\d+))?")
_MINUS = regex.compile(r"(?<![\w)])[-−]\Z")  # a sign, and no dash between two things
_NAME = regex.compile(r"\W*[\p{Lu}\d](?:.*\s\W*[\p{Lu}\d])?\S*\s*")
_WORD = regex.compile(rf"\d+(?:\.\d+)?|[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+", regex.V1)


def correct(rows: pd.DataFrame) -> pd.Series:
    """1 where the answer holds a gold one, 0 where not, and missing where the row has none."""
    return pd.Series([_is_correct(row) for row in rows.to_dict("records")], index=rows.index, dtype=float)


def useful(rows: pd.DataFrame) -> pd.Series:
    """Correct, and not off target. A bare name or number has no language to be wrong in."""
    is_on_target = [row["verdict"] in ("ok", "undetermined") or _is_bare_name(row) for row in rows.to_dict("records")]
    return correct(rows) * is_on_target


def _is_bare_name(row: dict) -> bool:
    """Whether the answer is only a gold one whose first and last words begin with a capital or a digit."""
    said = _words(split_reasoning(row["answer"])[0])
    return any(_NAME.fullmatch(gold) and _words(gold) == said for gold in golds(row["gold"]))


def _is_correct(row: dict) -> bool | None:
    if not (wanted := [words for gold in golds(row["gold"]) if (words := _words(gold))]):
        return None
    answer = split_reasoning(row["answer"])[0]
    if row.get("task") == SUMS:
        return _last_number(answer) in [_last_number(gold) for gold in golds(row["gold"])]
    said = _words(answer)
    holds = any(f" {' '.join(gold)} " in f" {' '.join(said)} " for gold in wanted)
    return holds and not _copies(said, _words(passage(row)))


def _last_number(text: str) -> Decimal | None:
    if not (numbers := list(_NUMBER.finditer(text := _folded(text)))):
        return None
    is_negative = _MINUS.search(text, endpos=numbers[-1].start())
    return Decimal(_plain_number(numbers[-1])) * (-1 if is_negative else 1)


def _copies(said: list[str], passage: list[str]) -> bool:
    ours, theirs = ({tuple(words[i : i + 3]) for i in range(len(words) - 2)} for words in (said, passage))
    return len(ours & theirs) > _COPIED * len(theirs)


def _words(text: str) -> list[str]:
    """Without punctuation, and with numbers in one form. Where no spaces part words, each character is one."""
    return _WORD.findall(_NUMBER.sub(_plain_number, _folded(text)))


def _folded(text: str) -> str:
    """Without case or accents, and in ASCII digits."""
    text = regex.sub(r"\p{No}", " ", text)  # or normalising would make 6½ into 61⁄2
    text = unicodedata.normalize("NFKD", text).casefold()
    text = unicodedata.normalize("NFC", _ACCENT.sub("", text)).replace("ı", "i")
    return regex.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0], 0)), text.replace("{,}", ","))


def _plain_number(found: Any) -> str:
    whole = regex.sub(r"\D", "", found[1])
    return f" {Decimal(f'{whole}.{found[2] or 0}').normalize():f} "
