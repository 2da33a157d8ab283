"""From one answer to its verdict."""

import re
from dataclasses import replace

from ontarget import languages
from ontarget.reasoning import split_reasoning
from ontarget.verdicts import evidence as ev
from ontarget.verdicts.conversation import LONGEST_TERM, Conversation
from ontarget.verdicts.detectors import Detector, LangDetect
from ontarget.verdicts.language_verdict import Judgement, judge_words, on_target
from ontarget.verdicts.prose import blank_non_prose, blank_quotations, hidden_sentences, hidden_share, restore
from ontarget.verdicts.repeats import find_copy, find_echo, find_loop
from ontarget.verdicts.text import LETTERS, WORD, Span

RULES = 4  # raise it whenever a verdict may change
HIDDEN = 2 / 3  # quotations, fences and formulas count once their foreign sentences are this share of the answer
_VISIBLE = re.compile(r"[^\s\u200b-\u200f\u2060\ufeff\x00]")


def judge(detector: Detector, answer: str, wanted: str, conversation: Conversation, is_whole: bool = True) -> Judgement:
    """Judge an answer. `wanted` is a variety. One that is not whole may yet add its own words to a quotation."""
    reply, reasoning = split_reasoning(answer)
    judgement = _judge_reply(detector, reply, wanted, conversation, is_whole)
    if isinstance(detector, LangDetect) and LETTERS.search(blank_non_prose(reply)):
        judgement = replace(judgement, detected=detector.raw_language(answer))
    if reasoning:
        judgement = replace(judgement, reasoning_language=language_of(detector, reasoning))
    return judgement


def _judge_reply(detector: Detector, reply: str, wanted: str, conversation: Conversation, is_whole: bool) -> Judgement:
    if not _VISIBLE.search(reply):
        return Judgement(verdict="empty")
    prose = blank_non_prose(reply)
    judgement = _judge_prose(detector, prose, wanted, conversation, reply if is_whole else None)
    language = wanted.partition("-")[0]
    if not conversation.is_translation:
        echoes = find_echo(reply, conversation.prompt, language)
    elif _needs_no_more_translation(detector, judgement, prose, wanted, conversation.prompt):
        judgement = on_target(language)
        echoes = []
    else:
        echoes = find_copy(reply, conversation.prompt)
    if echoes:
        return _with_repeats(judgement, "echo", echoes)
    loops = find_loop(prose if prose.strip() else reply)
    if loops and not (conversation.is_translation and find_loop(conversation.prompt)):
        return _with_repeats(judgement, "loop", loops)
    return judgement


def _needs_no_more_translation(detector: Detector, judgement: Judgement, prose: str, wanted: str, source: str) -> bool:
    """Return whether a source has hardly a word but names, handles and addresses, and no foreign word was left.

    Its right translation may be a copy, and too short for a detector.
    """
    if judgement.verdict not in ("ok", "undetermined") or wanted == languages.UNKNOWN:
        return False
    source_words = WORD.findall(blank_non_prose(source))
    if sum(word == word.lower() for word in source_words) > LONGEST_TERM:
        return False
    if judgement.verdict == "ok":
        return True
    words = WORD.findall(prose)
    is_unreadable = judgement.detected is not None
    if is_unreadable or (source_words and not words):
        return False
    if len(words) == 1 and words[0].isupper():  # an acronym
        return True
    evidence = ev.against(detector, wanted)
    is_copy = words == source_words
    words = [word.lower() if word.isupper() else word for word in words]
    if is_copy and words and "en" in evidence.rivals:
        english_odds = evidence.rows(words)[:, ev.TRAITS + ev.LISTS + evidence.rivals.index("en")]
        if english_odds.sum() > ev.DOUBT:  # `Hello` is known everywhere, but is likelier in English
            return False
    return {"E", "F"}.isdisjoint(evidence.signs(words))


def _with_repeats(judgement: Judgement, verdict: str, spans: list[Span]) -> Judgement:
    return replace(judgement, verdict=verdict, spans=tuple(spans), span_languages=(judgement.detected,) * len(spans))


def language_of(detector: Detector, text: str) -> str | None:
    """Return the language of a text of which none is wanted, such as reasoning."""
    if not LETTERS.search(text):
        return None
    return detector.identify(blank_quotations(blank_non_prose(text)))


def judge_language(detector: Detector, text: str, wanted: str) -> Judgement:
    """Judge the language of a text, without looking for echoes and loops."""
    return _judge_prose(detector, blank_non_prose(text), wanted, Conversation())


def _judge_prose(
    detector: Detector, prose: str, wanted: str, conversation: Conversation, reply: str | None = None
) -> Judgement:
    """Judge the prose without its quotations, unless the answer itself stands in them or in what is no prose."""
    unquoted = blank_quotations(prose)
    if wanted == languages.UNKNOWN:
        return Judgement(detected=language_of(detector, unquoted))
    evidence = ev.against(detector, wanted)
    judgement = judge_words(unquoted, evidence, conversation)
    if unquoted != prose and judgement.verdict not in ("ok", "mixed"):
        with_quotations = judge_words(prose, evidence, conversation)
        is_mostly_wanted = with_quotations.foreign_share is not None and with_quotations.foreign_share < 0.5
        if is_mostly_wanted or judgement.verdict == "undetermined":
            judgement = with_quotations
    if not reply or judgement.verdict not in ("ok", "undetermined") or hidden_share(reply, unquoted) < HIDDEN / 2:
        return judgement

    pieces = hidden_sentences(reply, unquoted)
    if judgement.verdict == "ok":  # an answer with words of its own may cite what it was given
        pieces = [(start, piece) for start, piece in pieces if not conversation.holds(piece)]
    with_sentences = judge_words(restore(unquoted, pieces), evidence, conversation)
    if judgement.verdict == "undetermined" or (with_sentences.foreign_share or 0) >= HIDDEN:
        return with_sentences
    return judgement
