"""Whether an answer is right, by its row's `gold` and with no judge."""

from decimal import Decimal

import pandas as pd
import regex

from ontarget.data.cells import as_text
from ontarget.data.chats import passage
from ontarget.data.frames import golds
from ontarget.reasoning import split_reasoning
from ontarget.scoring.numerals import Number, find_numbers, normalize, without_asked_scale
from ontarget.scoring.phrases import Text, fold
from ontarget.values import records

_COLUMNS = ["answer", "gold", "prompt", "context", "task", "verdict", "language", "context_language"]
_ARITHMETIC_TASK = "mgsm"  # all its questions are sums
_COPIED_SHARE = 0.5  # of a passage's word triples
_MAX_SENTENCE = 500  # characters; more, without a full stop, is a passage as Thai is written

_NAME = regex.compile(r"\W*[\p{Lu}\d](?:.*\s\W*[\p{Lu}\d])?\S*\s*")  # first and last words are capitalised, or numbers
_YEAR = regex.compile(r"1\d{3}|20\d\d")
_BOX = regex.compile(r"\\(?:boxed|fbox)(\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})")  # with braces three deep
_ASIDE = regex.compile(r"(?<!\\)\((?<=\d[^=+×*/:\d]{1,40})[^()]*\)(?![^=]*=)")  # "18 eggs (6 × 3)"
_UNIT = regex.compile(r"[\s*$}-]*([\p{L}%])")  # how the next word begins, so that "3 h" is "3 hours"
_FULL_STOP = r"[.!?؟।。！？]\p{P}{0,3}"
_ABBREVIATION = r"\b(?:\p{Lu}\p{Ll}?|\p{Ll}|\d\d?|Mrs|Prof|Inc|Ltd|Gen|Rev|vs|bzw|Sra|EE|UU|им|св)\."  # "F.", "3. Mai"
SENTENCE_BREAK = regex.compile(
    rf"(?<={_FULL_STOP})(?<!{_ABBREVIATION})\s+(?![\s\p{{Ll}}\d])|(?<=[。！？])|\n(?!\p{{Ll}})"
)


def correct(rows: pd.DataFrame) -> pd.Series:
    """Return 1 where the answer holds a gold one, 0 where not, and NaN where the row has no gold."""
    return pd.Series([_is_correct(row) for row in records(rows, _COLUMNS)], index=rows.index, dtype=float)


def useful(rows: pd.DataFrame) -> pd.Series:
    """Return 1 where the answer is correct and not off target. A bare name or number has no language to be wrong in."""
    is_on_target = [row["verdict"] in ("ok", "undetermined") or _is_bare_name(row) for row in records(rows, _COLUMNS)]
    return correct(rows) * is_on_target


def _language(row: dict, column: str = "language") -> str:
    return as_text(row.get(column)).partition("-")[0]


def _text(text: str, row: dict) -> Text:
    return Text(normalize(text), _language(row))


def _is_bare_name(row: dict) -> bool:
    answer_words = _text(split_reasoning(row["answer"])[0], row).words
    return any(_NAME.fullmatch(gold) and _text(gold, row).words == answer_words for gold in golds(row["gold"]))


def _is_correct(row: dict) -> bool | None:
    phrases = [_text(gold, row) for gold in golds(row["gold"])]
    phrases = [phrase for phrase in phrases if phrase.words]
    if not phrases:
        return None
    language = _language(row)
    question = normalize(as_text(row.get("prompt")))
    answer = split_reasoning(row["answer"])[0]
    is_sum = _is_sum(row, question, phrases)
    boxes = _BOX.findall(answer)
    if is_sum and boxes:
        answer = boxes[-1]
    answer = normalize(answer)
    readings = {answer, without_asked_scale(answer, question, language)}

    if is_sum:
        right: set[Decimal] = set()
        for gold in golds(row["gold"]):
            right.update(map(_signed, find_numbers(normalize(gold), language)[-1:]))
        return any(right & _results(reading, question, language) for reading in readings)
    languages = {language, _language(row, "context_language")}
    for reading in readings:
        text = Text(reading, language)
        if any(text.holds(phrase, languages) for phrase in phrases):
            return not _is_copy(text.words, row)
    return False


# Sums


def _is_sum(row: dict, question: str, phrases: list[Text]) -> bool:
    """Return whether the answer works toward one number, so that to mention the gold on the way is not enough."""
    if row.get("task") == _ARITHMETIC_TASK:
        return True
    if not all(len(phrase.words) == 1 and phrase.words[0][0].isdigit() for phrase in phrases):
        return False
    if _BOX.search(row["answer"]):
        return True
    if passage(row) or any(_YEAR.fullmatch(phrase.words[0]) for phrase in phrases):
        return False
    given = [number for number in find_numbers(question, _language(row)) if not _YEAR.fullmatch(f"{number.value:.0f}")]
    is_story = SENTENCE_BREAK.search(question.strip()[:-1]) is not None
    return len(given) > 1 or (len(given) == 1 and is_story)


def _results(answer: str, question: str, language: str) -> set[Decimal]:
    """Return the last number that does not restate the question: 18 in "18 eggs in 3 days".

    A restated number has the question's unit, or none: 20 in "$18, down from $20". A closing sentence whose numbers
    all seem restated may be the result after all, so its last number counts too.
    """
    given = {_quantity(question, number) for number in find_numbers(question, language)}
    given |= {(value, "") for value, _ in given}
    results: set[Decimal] = set()
    for sentence in reversed(SENTENCE_BREAK.split(answer)):
        sentence = _ASIDE.sub("", sentence)
        numbers = find_numbers(sentence, language)
        for number in reversed(numbers):
            is_computed = sentence[: number.start].rstrip(" $*\\").endswith("=")
            if is_computed or _quantity(sentence, number) not in given:
                return results | {_signed(number)}
        if not results:
            results.update(map(_signed, numbers[-1:]))
    return results


def _quantity(text: str, number: Number) -> tuple[Decimal, str]:
    unit = _UNIT.match(text, number.end)
    return number.value, fold(unit[1]) if unit else ""


def _signed(number: Number) -> Decimal:
    return -number.value if number.is_negative else number.value


# Copies


def _is_copy(answer_words: list[str], row: dict) -> bool:
    """Return whether the answer repeats most of the passage. Repeating one sentence of it is no copy."""
    context = passage(row)
    copied = _triples(answer_words)
    whole = _triples(_text(context, row).words)
    if len(copied & whole) <= _COPIED_SHARE * len(whole):
        return False
    sentences = SENTENCE_BREAK.split(context)
    for sentence in sentences:
        if len(sentence) > _MAX_SENTENCE and not regex.search(rf"{_FULL_STOP}\s*$", sentence):
            return True
    by_sentence = [_triples(_text(sentence, row).words) for sentence in sentences]
    by_sentence.remove(max(by_sentence, key=lambda triples: len(copied & triples)))
    others = set().union(*by_sentence)
    return len(copied & others) > _COPIED_SHARE * len(others)


def _triples(words: list[str]) -> set[tuple[str, ...]]:
    return set(zip(words, words[1:], words[2:]))
