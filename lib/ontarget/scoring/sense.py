"""Whether an answer is right, by its row's `gold` and with no judge."""

import unicodedata
from decimal import Decimal

import pandas as pd
import regex

from ontarget.data.chats import passage
from ontarget.data.frames import golds
from ontarget.reasoning import split_reasoning

_ARITHMETIC_TASK = "mgsm"  # its answers are judged by their last number
_COPIED_SHARE = 0.5  # of a passage's word triples
_MAX_SENTENCE = 500  # characters; more is a passage without full stops, as Thai is written

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Hangul}"
_WORD = regex.compile(rf"\d+(?:\.\d+)?|[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+", regex.V1)
# In other scripts a mark is a vowel, and no accent.
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}]\p{M}*)\p{M}")
_GROUPED_DIGITS = r"[1-9]\d{0,2}(?:[ ,.'’٬]\d{3})+(?!\d)|[1-9]\d?(?:,\d\d)+,\d{3}(?!\d)"  # the second is India's way
_NUMBER = regex.compile(rf"(?<!\d)({_GROUPED_DIGITS}|\d+)(?:[.,٫](\d+))?")
_MINUS = regex.compile(r"(?<![\w)])[-−]\Z")  # a sign, and no dash between two things
_NAME = regex.compile(r"\W*[\p{Lu}\d](?:.*\s\W*[\p{Lu}\d])?\S*\s*")  # first and last words are capitalised, or numbers
_ABBREVIATION = r"\b(?:\p{Lu}\p{Ll}?|\d\d?)\."  # "F.", "Dr.", and the German "3. Mai"
_SENTENCE_BREAK = regex.compile(rf"(?<=[.!?؟।]\p{{P}}*)(?<!{_ABBREVIATION})\s+(?!\p{{Ll}})|(?<=[。！？])|\n")


def correct(rows: pd.DataFrame) -> pd.Series:
    """Return 1 where the answer holds a gold one, 0 where not, and NaN where the row has no gold."""
    return pd.Series([_is_correct(row) for row in _records(rows)], index=rows.index, dtype=float)


def useful(rows: pd.DataFrame) -> pd.Series:
    """Return 1 where the answer is correct and not off target. A bare name or number has no language to be wrong in."""
    is_on_target = [row["verdict"] in ("ok", "undetermined") or _is_bare_name(row) for row in _records(rows)]
    return correct(rows) * is_on_target


def _records(rows: pd.DataFrame) -> list[dict]:
    return rows.filter(["answer", "gold", "context", "task", "verdict"]).to_dict("records")


def _is_bare_name(row: dict) -> bool:
    answer_words = _words(split_reasoning(row["answer"])[0])
    return any(_NAME.fullmatch(gold) and _words(gold) == answer_words for gold in golds(row["gold"]))


def _is_correct(row: dict) -> bool | None:
    gold_answers = golds(row["gold"])
    gold_phrases = [" ".join(words) for words in map(_words, gold_answers) if words]
    if not gold_phrases:
        return None
    answer = split_reasoning(row["answer"])[0]
    if row.get("task") == _ARITHMETIC_TASK:
        number = _last_number(answer)
        return number is not None and number in map(_last_number, gold_answers)
    answer_words = _words(answer)
    answer_text = f" {' '.join(answer_words)} "
    if not any(f" {phrase} " in answer_text for phrase in gold_phrases):
        return False
    return not _is_copy(answer_words, passage(row))


def _is_copy(answer_words: list[str], context: str) -> bool:
    """Return whether the answer repeats most of the passage. Repeating one sentence of it is no copy."""
    copied = _triples(answer_words)
    whole = _triples(_words(context))
    if len(copied & whole) <= _COPIED_SHARE * len(whole):
        return False
    sentences = _SENTENCE_BREAK.split(context)
    if max(map(len, sentences)) > _MAX_SENTENCE:
        return True
    by_sentence = [_triples(_words(sentence)) for sentence in sentences]
    by_sentence.remove(max(by_sentence, key=lambda triples: len(copied & triples)))
    others = set().union(*by_sentence)
    return len(copied & others) > _COPIED_SHARE * len(others)


def _triples(words: list[str]) -> set[tuple[str, ...]]:
    return set(zip(words, words[1:], words[2:]))


def _last_number(text: str) -> Decimal | None:
    text = _folded(text)
    matches = list(_NUMBER.finditer(text))
    if not matches:
        return None
    number = Decimal(_plain_number(matches[-1]))
    if _MINUS.search(text, endpos=matches[-1].start()):
        return -number
    return number


def _words(text: str) -> list[str]:
    """Return the folded words, with numbers in one form. In a script without spaces, each character is a word."""
    return _WORD.findall(_NUMBER.sub(_plain_number, _folded(text)))


def _folded(text: str) -> str:
    """Return the text without case or accents, and with ASCII digits."""
    text = regex.sub(r"\p{No}", " ", text)  # or normalising would make 6½ into 61⁄2
    text = unicodedata.normalize("NFKD", text).casefold()
    text = unicodedata.normalize("NFC", _ACCENT.sub("", text))
    text = text.replace("ı", "i").replace("{,}", ",")  # Turkish's dotless i, and LaTeX's thousands separator
    return regex.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0], 0)), text)


def _plain_number(match: regex.Match) -> str:
    """Return a matched number without separators or trailing zeros, between spaces."""
    whole = regex.sub(r"\D", "", match[1])
    number = Decimal(f"{whole}.{match[2] or 0}")
    return f" {number.normalize():f} "
