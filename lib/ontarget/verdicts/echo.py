"""Answers that give the request back in place of a reply."""

import re
import unicodedata
from functools import cache, lru_cache

from ontarget import languages
from ontarget.prompts import Phrases
from ontarget.verdicts.prose import Span, gram_size, grams, unit_runs, units

_ACCENTS = re.compile("[\u0300-\u036f]")
_QUESTION = re.compile("[?？؟]")
_SENTENCE = re.compile(r"[^\n]*?(?:[。！？؟।]|[.!?](?=\s)|$)", re.M)
_PART = re.compile(r"\n|:\s|：\s?")  # what parts an instruction from its material
_FINISHED = re.compile(r"""[.!。！।]["'”»」)*\s]*\Z""")
_TAIL = 7  # lines: options and a cue may follow a question
_STEM = 5  # letters that two forms of a word share
_COPIED, _REWORDED = 0.8, 0.6  # shares of the answer's words
# Here a question word comes late, so a reply begins with the same words as its question.
_ASKS_LATE = frozenset("zh ja ko tr hi bn ur fa th vi ta te mr".split())
_QUESTION_WORD = re.compile("如何|什[么麼]|怎[么麼样樣]|哪|多少|なぜ|どう|どの|어떻게|무엇")


def request(prompt: str) -> str:
    """What the user asks, without the material that comes with it: the questions at its ends, or the shorter end."""
    lines = [line for line in prompt.split("\n") if line.strip()]
    last = [line for line in lines[1:][-_TAIL:] if _QUESTION.search(line)][-1:]
    sentences = _SENTENCE.findall("\n".join([*lines[:1], *last]))
    if questions := [sentence for sentence in sentences if _QUESTION.search(sentence)]:
        return "\n".join(_PART.split(question)[-1].strip() for question in questions)
    parts = [part.strip() for part in _PART.split(prompt) if part.strip()] or [""]
    return min(parts[0], parts[-1], key=len)


def echo(answer: str, prompt: str, language: str, *, translation: bool = False) -> list[Span]:
    """Where the answer copies the source or the request, if that is most of what it says.

    Quoting or editing a passage is no echo, and neither is a reply that takes up the question's words on its way.
    """
    known = _prompt_stems(prompt)
    if not known:
        return []
    said, size = _stems(answer), min(gram_size(known, 2), len(known))
    if not translation:
        known = known + _language_prompts(language)
    if sum(map(set(known).__contains__, said)) < _REWORDED * len(said):  # a quick way out
        return []
    copied = _copied(said, known, size)
    if not said or (share := sum(copied) / len(said)) < _REWORDED or all(word.isdigit() for word in said):
        return []
    if translation:
        is_echo = share >= _COPIED and len(set(said) & set(known)) >= min(len(set(known)) / 2, 3 * size)
    else:
        is_echo = _is_material(answer, prompt) or _repeats_request(answer, said, copied, prompt, language, size)
    return unit_runs(answer, copied) if is_echo else []


@cache
def _language_prompts(language: str) -> list[str]:
    """A prompt style adds "Answer in French" out of the scorer's sight, and an echo gives that back too."""
    return _stems(f"{_phrases().books.get(language, {}).get('answer_in', '')} Answer in {languages.name(language)}")


def _is_material(answer: str, prompt: str) -> bool:
    """Whether the answer is the whole prompt, or all the text under an instruction, unchanged."""
    said, material = units(answer), _PART.split(prompt.strip(), maxsplit=1)
    is_under_instruction = len(material) > 1 and len(said) > 3 and not _QUESTION.search(material[0])
    return said == units(prompt) or (is_under_instruction and said == units(material[1]))


def _repeats_request(answer: str, said: list[str], copied: list[bool], prompt: str, language: str, size: int) -> bool:
    has_gone_on = not any(copied[-size - 1 :]) and not _QUESTION.search(answer[-3:])
    if has_gone_on and len(said) < 2 * len(_prompt_stems(prompt)):
        return False
    in_order = grams(said, size)
    own = set(in_order)
    is_finished, asks = bool(_FINISHED.search(answer)), bool(_QUESTION.search(answer))
    has_asked = language not in _ASKS_LATE or bool(_QUESTION_WORD.search(answer))
    for line in _lines_of_request(prompt):
        stems = _stems(line)
        asked = grams(stems, size)
        if not asked:
            continue
        is_about_it = asked[0] in grams(said[: 2 * size], size) or 2 * sum(_copied(said, stems, size)) >= len(said)
        shared = len(own.intersection(asked))
        begins = next(filter(set(asked).__contains__, in_order), None) == asked[0]
        opens, closes = begins and shared >= _REWORDED * min(len(own), len(set(asked))), asked[-1] in own
        if not _QUESTION.search(line):
            repeats = opens and (closes or not is_finished)
        elif asks:
            repeats = 2 * shared >= len(set(asked))
        else:
            repeats = opens and not is_finished and (closes or has_asked)
        if repeats and is_about_it:
            return True
    return False


def _lines_of_request(prompt: str) -> list[str]:
    """The request, and the whole prompt if it is one line: an echo that is cut off may not reach the question."""
    lines = request(prompt).split("\n")
    return lines if _PART.search(prompt.strip()) else [*lines, prompt]


def _copied(said: list[str], known: list[str], size: int) -> list[bool]:
    theirs, copied = set(grams(known, size)), [False] * len(said)
    for i, gram in enumerate(grams(said, size)):
        if gram in theirs:
            copied[i : i + size] = [True] * size
    return copied


def _stems(text: str) -> list[str]:
    return list(map(_stem, units(text)))


_phrases = cache(Phrases)
_prompt_stems = lru_cache(8)(_stems)


@lru_cache(2**16)
def _stem(word: str) -> str:
    return (word if word[0] >= "\u2000" else _ACCENTS.sub("", unicodedata.normalize("NFD", word)))[:_STEM]
