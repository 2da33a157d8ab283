"""The verdict on the language of some prose: at a glance where that will do, and else by its foreign stretches."""

import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ontarget.verdicts import evidence as ev
from ontarget.verdicts import lexicon
from ontarget.verdicts.conversation import LONGEST_TERM, Conversation, may_be_term
from ontarget.verdicts.detectors import is_kin
from ontarget.verdicts.tagging import Stretch, Tagged
from ontarget.verdicts.text import GLUED, LATIN, SENTENCE, SPACE, WORD, Span, Words

_WHOLE = 0.8  # an answer with this share of foreign words is in another language
_FEW = 2  # so few words are foreign only if the words themselves say so
_NOTE = 0.5  # a closing remark is less than this share of the answer
_PLAIN = 8  # words: a shorter text always gets the close look
_DOUBTFUL = re.compile("[EF]|[efu].{0,2}[ef]|[ef].{0,2}u|uuu")  # signs that may add up to a foreign stretch
_CLOSING_PUNCTUATION = re.compile(r"[.!?…。！？।؟]+")


@dataclass(frozen=True)
class Judgement:
    """One answer's cells in a scored frame."""

    detected: str | None = None
    verdict: str = "undetermined"
    language_verdict: str = "undetermined"
    kind: str | None = None
    spans: tuple[Span, ...] = ()
    span_languages: tuple[str | None, ...] = ()
    first_offence: int | None = None
    foreign_share: float | None = None
    reasoning_language: str | None = None


def judge_words(prose: str, evidence: ev.Evidence, conversation: Conversation) -> Judgement:
    """Judge every word of a text, from which nothing more is set aside."""
    tokens = WORD.findall(prose)
    if not tokens:
        return Judgement()
    return _at_a_glance(prose, evidence.signs(tokens), evidence) or _by_stretches(prose, evidence, conversation)


def _at_a_glance(prose: str, signs: str, evidence: ev.Evidence) -> Judgement | None:
    """Judge a text that is plainly in the wanted language or plainly in English, as most are. Else return None."""
    if len(signs) < _PLAIN:
        return None
    english_share = signs.lower().count("e") / len(signs)
    wanted_share = signs.count("w") / len(signs)
    if english_share > 0.4 and wanted_share <= 0.02:
        return _whole_answer(prose, "en", "whole", 1.0)
    known_share = wanted_share + signs.count("s") / len(signs)
    if known_share < 0.8 or _DOUBTFUL.search(signs) or _is_unreadable(prose, evidence, known_share):
        return None
    is_sure = evidence.detector.goes_by_lists and evidence.is_listed and known_share >= 0.9 and wanted_share >= 0.3
    if is_sure or evidence.detector.identify(prose, evidence.language) == evidence.language:
        return on_target(evidence.language)
    return None


def _by_stretches(prose: str, evidence: ev.Evidence, conversation: Conversation) -> Judgement:
    tagged = Tagged(Words(prose), evidence, conversation.prompt)
    foreign_share = tagged.foreign_share()
    if tagged.stretches and (foreign_share < _WHOLE or len(tagged.sizes) <= LONGEST_TERM):
        tagged.excuse(_excused_stretches(tagged, conversation))
        foreign_share = tagged.foreign_share()
    if foreign_share >= _WHOLE:
        return _wrong_language(tagged, None, foreign_share)

    rest_language = _language_of_rest(tagged, ~tagged.is_foreign())
    if rest_language not in (evidence.language, None):
        return _wrong_language(tagged, rest_language, 1.0)
    if tagged.stretches:
        if rest_language is None and foreign_share >= 0.5:
            return _wrong_language(tagged, None, foreign_share)
        return _mixed(tagged, foreign_share)
    if rest_language is None or _is_unreadable(prose, evidence, tagged.share(ev.KNOWN)):
        return Judgement(detected=rest_language)
    return on_target(rest_language)


def _excused_stretches(tagged: Tagged, conversation: Conversation) -> list[Stretch]:
    """Return the foreign stretches that are terms, or that the user gave, or asked for or about."""
    words = tagged.words
    other_languages = conversation.other_languages()
    excused = []
    for stretch in tagged.stretches:
        language = _language_of_stretch(tagged, stretch) if other_languages else None
        is_example = words.is_example(stretch.first, stretch.end)
        is_allowed = language in other_languages and (is_example or conversation.asks_for(language))
        phrase = words.between(stretch.first, stretch.end)
        if is_allowed or _is_term(tagged, stretch, conversation) or conversation.gave(phrase):
            excused.append(stretch)
    return excused


def _is_term(tagged: Tagged, stretch: Stretch, conversation: Conversation) -> bool:
    """Return whether a few foreign words are explained in brackets, or stand together in a list: `split squats`."""
    words = tagged.words
    phrase = words.between(stretch.first, stretch.end)
    if conversation.is_translation or not may_be_term(phrase):
        return False
    if words.is_glossed(stretch.end):
        return True
    edges = words.edges[stretch.first : stretch.end + 1].tolist()
    if len(edges) == 2 or not words.is_in_list(stretch.first) or conversation.holds(phrase):
        return False
    is_part_of_sentence = set(edges) <= {GLUED, SPACE}
    is_label = edges[0] == edges[-1] == SENTENCE and _language_of_stretch(tagged, stretch) == "en"
    return not is_part_of_sentence and not is_label


@cache
def on_target(language: str) -> Judgement:
    return Judgement(language, "ok", "ok", foreign_share=0.0)


def _language_of_rest(tagged: Tagged, is_rest: np.ndarray) -> str | None:
    """Return the language of the words outside the foreign stretches."""
    words = tagged.words
    detector = tagged.evidence.detector
    wanted = tagged.evidence.language
    is_plain = is_rest & ~tagged.is_name
    size = tagged.sizes[is_plain].sum()
    if not size and not tagged.speaks_for_wanted(is_rest):
        return None

    language = detector.identify(words.text if is_rest.all() else words.only(is_rest), wanted)
    if language != wanted:
        # Names pull a detector toward their own language, and the lists may be sure where it errs.
        is_wanted_without_names = size and detector.identify(words.only(is_plain), wanted) == wanted
        if not is_wanted_without_names and (tagged.odds_for(language, is_plain) or 0) >= -ev.DECISIVE:
            return language if size > _FEW else None

    if tagged.stretches and tagged.sizes[~is_rest].sum() > size:  # the rest may be words that both languages have
        rival = _longest_stretch(tagged).rival
        odds = tagged.odds_for(rival, is_rest)
        if odds is not None and odds > -ev.MOST:
            return rival
    return wanted if tagged.is_home[is_rest].any() else None


def _is_unreadable(text: str, evidence: ev.Evidence, known_share: float) -> bool:
    """Return whether the text has broken characters, or is gibberish."""
    if text.rstrip("\ufffd ").count("\ufffd") > 1:  # the token limit may cut the last character
        return True
    if evidence.is_listed and known_share >= 0.8:
        return False
    if evidence.is_listed or evidence.is_cjk:
        return lexicon.is_gibberish(text, evidence.language)
    return False


def _wrong_language(tagged: Tagged, language: str | None, foreign_share: float) -> Judgement:
    """`language` is that of the whole text, if it has no foreign stretch to go by."""
    text = tagged.words.text
    if tagged.stretches:
        whole_text = replace(_longest_stretch(tagged), first=0, end=len(tagged.words.tokens))
        language = _language_of_stretch(tagged, whole_text)
    is_romanised = language is None and not tagged.is_home.any() and bool(LATIN.search(text))
    kind = "script" if language == tagged.evidence.language or is_romanised else "whole"
    return _whole_answer(text, language, kind, foreign_share)


def _whole_answer(text: str, language: str | None, kind: str, foreign_share: float) -> Judgement:
    start = len(text) - len(text.lstrip())
    return Judgement(
        detected=language,
        verdict="wrong_language",
        language_verdict="wrong_language",
        kind=kind,
        spans=((start, len(text.rstrip())),),
        span_languages=(language,),
        first_offence=start,
        foreign_share=foreign_share,
    )


def _mixed(tagged: Tagged, foreign_share: float) -> Judgement:
    wanted = tagged.evidence.language
    spans = tuple(_span(tagged.words, stretch) for stretch in tagged.stretches)
    span_languages = tuple(_language_of_stretch(tagged, stretch) for stretch in tagged.stretches)
    longest = _longest_stretch(tagged)
    is_only_script = span_languages[tagged.stretches.index(longest)] == wanted
    return Judgement(
        detected=tagged.evidence.detector.identify(tagged.words.text, wanted),
        verdict="mixed",
        language_verdict="mixed",
        kind="script" if is_only_script else _kind_of_mixture(tagged, longest.first, longest.end),
        spans=spans,
        span_languages=span_languages,
        first_offence=spans[0][0],
        foreign_share=foreign_share,
    )


def _kind_of_mixture(tagged: Tagged, first: int, end: int) -> str:
    """Name a stretch by where it stands: `heading`, `preamble`, `note`, `drift` or `words`."""
    words = tagged.words
    size = tagged.sizes[first:end].sum()
    is_first = first == 0
    is_last = end == len(words.tokens)
    if words.edges[first] != SENTENCE or words.edges[end] != SENTENCE:
        return "drift" if is_last and size >= 5 else "words"

    before = words.gaps[first]
    is_heading = (first, end) in words.sentences and words.is_heading(first, end)
    is_marked = "#" in before or "**" in before
    if is_heading and (is_marked or not is_first or size <= 2):
        return "heading"
    if is_first:
        return "preamble"
    has_label = ":" in words.gaps[first + 1] or (":" in before and words.edges[first - 1] == SENTENCE)
    is_set_off = has_label or any(mark in before for mark in "\n(（[")
    if is_last and is_set_off and size < _NOTE * tagged.sizes.sum():
        return "note"
    return "drift"


def _language_of_stretch(tagged: Tagged, stretch: Stretch) -> str | None:
    """Return the wanted language where only the script is wrong, and None for what reads as no language: pinyin."""
    evidence = tagged.evidence
    if stretch.column == ev.FORM:
        return "zh"
    if evidence.is_listed and stretch.rival == "en":  # it has beaten every other list
        return "en"
    if stretch.column == ev.SCRIPT and tagged.share(ev.ENGLISH, stretch.first, stretch.end) > 1 / 3:
        return "en"  # about half of any English text is everyday words

    text = tagged.words.between(stretch.first, stretch.end)
    language = evidence.detector.identify(text, stretch.rival or "en")
    if language is None:
        return stretch.rival
    if is_kin(language, evidence.language):
        return stretch.rival or evidence.language
    if stretch.rival:
        return language
    if lexicon.has_list(language):
        is_credible = not (text.isascii() and lexicon.is_gibberish(text.lower(), language))
    else:
        is_credible = evidence.detector.guesses(text).get(language, 0.0) >= 0.5
    return language if is_credible else None


def _longest_stretch(tagged: Tagged) -> Stretch:
    return max(tagged.stretches, key=lambda stretch: stretch.end - stretch.first)


def _span(words: Words, stretch: Stretch) -> Span:
    """Return a stretch's character offsets. Those of whole sentences take in the closing punctuation."""
    start, end = words.span(stretch.first, stretch.end)
    punctuation = _CLOSING_PUNCTUATION.match(words.text, end)
    if punctuation and words.edges[stretch.first] == words.edges[stretch.end] == SENTENCE:
        return start, punctuation.end()
    return start, end
