"""Answers that repeat the request (echoes) or themselves (loops). Both are found by n-grams of `text.units`."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import islice
from typing import AnyStr

from ontarget import languages
from ontarget.prompts import Phrases
from ontarget.verdicts.prose import BEFORE_MATERIAL, LAST_LINES, blank, blank_non_prose
from ontarget.verdicts.text import LETTERS, UNIT, Span, units

_QUESTION_MARK = re.compile("[?？؟]")
_SENTENCE = re.compile(r"[^\n]*?(?:[。！？؟।]|[.!?](?=\s)|$)", re.M)
_FULL_STOP = re.compile(r"""[.!。！।]["'”»」)*\s]*\Z""")
_ACCENTS = re.compile("[\u0300-\u036f]")
_SHORT = 100  # characters
_STEM = 5  # letters that two forms of a word share
_COPIED = 0.8  # the share of an echo's words that are the source's
_REWORDED = 0.6  # or the request's, which may be put a little differently
# In these languages a question word comes late, so a reply begins with the same words as its question.
_ASKS_LATE = frozenset("zh ja ko tr hi bn ur fa th vi ta te mr".split())
_QUESTION_WORD = re.compile("如何|什[么麼]|怎[么麼样樣]|哪|多少|なぜ|どう|どの|어떻게|무엇")

_STUTTER = re.compile(r"(\S.{0,19}?)\1{7,}", re.S)  # a short piece, eight times or more in a row
_ROW = re.compile(r"(?:[^\n.;。；]|\.(?=\d))+[.;。；]?")
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")


# Echoes


def find_echo(answer: str, prompt: str, language: str) -> list[Span]:
    """Return where the answer copies the request, if that is most of what it says.

    Quoting or editing a passage is no echo, and neither is a reply that takes up the question's words on its way.
    """
    reach = 2 * len(answer)  # a request stands at one end of a long prompt
    if not _may_copy(answer, prompt if len(prompt) < 2 * reach else prompt[:reach] + prompt[-reach:]):
        return []
    stems = _stems(answer)
    prompt_stems = _prompt_stems(prompt) + _language_prompt_stems(language)
    if sum(map(set(prompt_stems).__contains__, stems)) < _REWORDED * len(stems):
        return []
    n = _echo_ngram_size(prompt)
    is_copied = _mark_copied(stems, prompt_stems, n)
    if not _is_mostly_copied(answer, is_copied, _REWORDED):
        return []
    is_echo = _is_material(answer, prompt) or _repeats_request(answer, is_copied, prompt, language, n)
    return _spans_of_units(answer, is_copied) if is_echo else []


def find_copy(translation: str, source: str) -> list[Span]:
    """Return where a translation copies its source, if that is nearly all of it. Addresses and code are not counted."""
    if not _may_copy(translation, source):
        return []
    translation = blank_non_prose(translation)
    source = blank_non_prose(source)
    n = _echo_ngram_size(source)
    stems = _stems(translation)
    vocabulary = set(_prompt_stems(source))
    is_copied = _mark_copied(stems, _prompt_stems(source), n)
    covers_source = len(vocabulary.intersection(stems)) >= min(len(vocabulary) / 2, 3 * n)
    if covers_source and _is_mostly_copied(translation, is_copied, _COPIED):
        return _spans_of_units(translation, is_copied)
    return []


def _may_copy(answer: str, prompt: str) -> bool:
    """Check quickly. If much of a long answer is the prompt's, so are some of a dozen evenly spaced pieces of it."""
    if len(answer) < _SHORT or not prompt:
        return bool(prompt)
    prompt_bytes = _lower_case_bytes(prompt)
    return sum(piece in prompt_bytes for piece in _pieces(_lower_case_bytes(answer))) >= 3


def _is_mostly_copied(answer: str, is_copied: list[bool], share: float) -> bool:
    return any(is_copied) and sum(is_copied) >= share * len(is_copied) and bool(LETTERS.search(answer))


def _echo_ngram_size(prompt: str) -> int:
    stems = _prompt_stems(prompt)
    return min(_ngram_size(stems, 2), len(stems))


def _request_in(prompt: str) -> str:
    """Return what the user asks, without its material: the questions at the prompt's ends, or else the shorter end."""
    lines = [line for line in prompt.split("\n") if line.strip()]
    late_questions = [line for line in lines[1:][-LAST_LINES:] if _QUESTION_MARK.search(line)]
    sentences = _SENTENCE.findall("\n".join(lines[:1] + late_questions[-1:]))
    questions = [sentence for sentence in sentences if _QUESTION_MARK.search(sentence)]
    if questions:
        return "\n".join(BEFORE_MATERIAL.split(question)[-1].strip() for question in questions)
    parts = [part.strip() for part in BEFORE_MATERIAL.split(prompt) if part.strip()]
    if not parts:
        return ""
    return min(parts[0], parts[-1], key=len)


def _is_material(answer: str, prompt: str) -> bool:
    """Return whether the answer is the whole prompt, or all the text under an instruction, unchanged."""
    words = units(answer)
    if list(map(_stem, words)) != _prompt_stems(prompt)[-len(words) :]:
        return False
    if words == units(prompt):
        return True
    instruction, *material = BEFORE_MATERIAL.split(prompt.strip(), maxsplit=1)
    if not material or _QUESTION_MARK.search(instruction):
        return False
    return len(words) > 3 and words == units(material[0])


def _repeats_request(answer: str, is_copied: list[bool], prompt: str, language: str, n: int) -> bool:
    has_gone_on = not any(is_copied[-n - 1 :]) and not _QUESTION_MARK.search(answer[-3:])
    if has_gone_on and len(is_copied) < 2 * len(_prompt_stems(prompt)):
        return False
    lines = _request_in(prompt).split("\n")
    if not BEFORE_MATERIAL.search(prompt.strip()):
        lines.append(prompt)  # an echo that is cut off may not reach the question
    stems = _stems(answer)
    return any(_repeats_line(answer, stems, line, language, n) for line in lines)


def _repeats_line(answer: str, stems: list[str], line: str, language: str, n: int) -> bool:
    """Return whether an answer, with these stems, gives back one line of the request."""
    line_stems = _stems(line)
    line_ngrams = _ngrams(line_stems, n)
    if not line_ngrams:
        return False
    starts_with_line = line_ngrams[0] in _ngrams(stems[: 2 * n], n)
    if not starts_with_line and 2 * sum(_mark_copied(stems, line_stems, n)) < len(stems):
        return False

    ngrams = _ngrams(stems, n)
    in_line = set(line_ngrams)
    shared = [ngram for ngram in ngrams if ngram in in_line]
    is_question = bool(_QUESTION_MARK.search(line))
    if is_question and _QUESTION_MARK.search(answer):
        return 2 * len(set(shared)) >= len(in_line)

    if shared[:1] != line_ngrams[:1] or len(set(shared)) < _REWORDED * min(len(set(ngrams)), len(in_line)):
        return False
    reaches_end = line_ngrams[-1] in shared
    is_cut_off = not _FULL_STOP.search(answer)
    if not is_question:
        return reaches_end or is_cut_off
    has_asked = language not in _ASKS_LATE or bool(_QUESTION_WORD.search(answer))
    return is_cut_off and (reaches_end or has_asked)


def _mark_copied(stems: list[str], source: list[str], n: int) -> list[bool]:
    """Mark the stems that are part of an n-gram of the source."""
    source_ngrams = set(_ngrams(source, n))
    is_copied = [False] * len(stems)
    for i, ngram in enumerate(_ngrams(stems, n)):
        if ngram in source_ngrams:
            is_copied[i : i + n] = [True] * n
    return is_copied


def _stems(text: str) -> list[str]:
    return list(map(_stem, units(text)))


_prompt_stems = lru_cache(8)(_stems)
_phrases = cache(Phrases)


@lru_cache(2**16)
def _stem(word: str) -> str:
    if word[0] < "\u2000":  # kana and Hangul must not be decomposed
        word = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    return word[:_STEM]


@cache
def _language_prompt_stems(language: str) -> list[str]:
    """Return the stems of "Answer in French". A style adds it out of the scorer's sight, and an echo repeats it."""
    native_phrase = _phrases().books.get(language, {}).get("answer_in", "")
    return _stems(f"{native_phrase} Answer in {languages.name(language)}")


# Loops


def find_loop(answer: str) -> list[Span]:
    """Return where the answer repeats itself, if that is half of it, or if it ends going round and round."""
    flat = " ".join(answer.casefold().split())
    if not _may_repeat(flat):
        return []
    length = len(units(answer))
    answer = _blank_rows_of_figures(answer)
    words = units(answer)
    n = _ngram_size(words, 4)

    is_repeat = _mark_repeats(words, n)
    if sum(is_repeat) >= max(length / 2, n + 1):
        return _spans_of_units(answer, is_repeat)
    cycle_length = _closing_cycle(words[:-1], n)  # the token limit may have cut the last word
    if cycle_length:
        cycle_start = len(words) - 1 - cycle_length
        return _spans_of_units(answer, [i >= cycle_start for i in range(len(words))])
    return _find_stutters(answer, flat, has_words=len(words) > 3)


def _may_repeat(text: str) -> bool:
    """Check quickly. If much of a text repeats, so do several of a dozen evenly spaced pieces of it."""
    return sum(text.count(piece) > 1 for piece in _pieces(text)) >= 3


def _blank_rows_of_figures(answer: str) -> str:
    """Blank the rows that bring new figures, such as a year and its count. Alike as they are, they are no repeats."""
    seen = set()

    def blank_if_new(row: re.Match[str]) -> str:
        figures = tuple(_FIGURE.findall(row[0]))
        is_new = len(figures) >= 2 and 2 * len(set(figures)) > len(figures) and figures not in seen
        seen.add(figures)
        return blank(row) if is_new else row[0]

    return _ROW.sub(blank_if_new, answer)


def _mark_repeats(words: list[str], n: int) -> list[bool]:
    """Mark the words that are part of an n-gram which came before, unless too many words differ for a loop."""
    is_repeat = [False] * len(words)
    if len(set(words)) > len(words) / 2 + n:
        return is_repeat
    seen = set()
    for i, ngram in enumerate(_ngrams(words, n)):
        if ngram in seen:
            is_repeat[i : i + n] = [True] * n
        seen.add(ngram)
    return is_repeat


def _closing_cycle(words: list[str], n: int) -> int:
    """Return the length of a periodic ending that is a quarter of the text in three rounds, or nearly all of it."""
    if not words or words[-1].isdigit():
        return 0
    for period in range(1, min(len(words), 40)):
        repeated = 0
        while repeated + period < len(words) and words[-1 - repeated] == words[-1 - repeated - period]:
            repeated += 1
        length = repeated + period
        has_three_rounds = repeated >= 2 * period and length >= max(n, len(words) / 4)
        is_nearly_all = repeated > n and length >= 0.75 * len(words)
        if has_three_rounds or is_nearly_all:
            return length
    return 0


def _find_stutters(answer: str, flat: str, has_words: bool) -> list[Span]:
    """Return where a few characters repeat on and on, if that is half of the answer. `flat` has single spaces."""
    pieces = [flat[start : start + 6] for start in range(0, len(flat), len(flat) // 5)]
    if all(flat.count(piece) < max(2, len(flat) / 60) for piece in pieces):  # spares most answers the slow pattern
        return []
    stutters = []
    for match in _STUTTER.finditer(answer):
        draws_a_line = has_words and not match[1].strip("-=_|:+─ ")  # in a table, or under a heading
        if len(match[0]) >= 16 and not draws_a_line:
            stutters.append(match.span())
    if 2 * sum(end - start for start, end in stutters) < len(flat):
        return []
    return stutters


# N-grams


def _pieces(text: AnyStr) -> list[AnyStr]:
    return [text[start : start + 8] for start in range(0, len(text) - 7, max(1, len(text) // 12))]


@lru_cache(8)
def _lower_case_bytes(text: str) -> bytes:
    """Return UTF-8, in which a piece of eight holds about a word of any script."""
    return text.lower().encode(errors="ignore")


def _ngrams(words: list[str], n: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[i:] for i in range(n))))


def _ngram_size(words: list[str], with_spaces: int) -> int:
    """Return how many units are unlikely to recur by chance. Scripts without spaces need twice as many."""
    sample = words[:40]
    characters = sum(len(word) == 1 and not word.isascii() for word in sample)
    if 2 * characters > len(sample):
        return 2 * with_spaces
    return with_spaces


def _spans_of_units(text: str, is_marked: list[bool]) -> list[Span]:
    """Return the character offsets of each run of marked units."""
    spans: list[Span] = []
    for i, unit in enumerate(islice(UNIT.finditer(text), len(is_marked))):
        if not is_marked[i]:
            continue
        if i and is_marked[i - 1]:
            spans[-1] = (spans[-1][0], unit.end())
        else:
            spans.append(unit.span())
    return spans
