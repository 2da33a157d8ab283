"""From one answer to its verdict."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ontarget import languages
from ontarget.reasoning import split_reasoning
from ontarget.verdicts import evidence as ev
from ontarget.verdicts import lexicon
from ontarget.verdicts.detectors import Detector, LangDetect, is_kin
from ontarget.verdicts.repeats import find_echo, find_loop
from ontarget.verdicts.tagging import Stretch, Tagged
from ontarget.verdicts.text import LATIN, LETTERS, SENTENCE, Span, Words, blank_non_prose, blank_quotations

RULES = 3  # raise it whenever a verdict may change
_WHOLE = 0.8  # an answer with this share of foreign words is in another language
_FEW = 2  # so few words are foreign only if the words themselves say so
_NOTE = 0.5  # a closing remark is less than this share of the answer
_VISIBLE = re.compile(r"[^\s\u200b-\u200f\u2060\ufeff\x00]")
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


def judge(detector: Detector, answer: str, wanted: str, prompt: str = "", translation: bool = False) -> Judgement:
    """Judge an answer. `wanted` is a variety. `prompt` is the user's turn or, for a translation, the source."""
    reply, reasoning = split_reasoning(answer)
    judgement = _judge_reply(detector, reply, wanted, prompt, translation)
    if isinstance(detector, LangDetect) and LETTERS.search(blank_non_prose(reply)):
        judgement = replace(judgement, detected=detector.raw_language(answer))
    if reasoning:
        judgement = replace(judgement, reasoning_language=language_of(detector, reasoning))
    return judgement


def _judge_reply(detector: Detector, reply: str, wanted: str, prompt: str, translation: bool) -> Judgement:
    if not _VISIBLE.search(reply):
        return Judgement(verdict="empty")
    prose = blank_non_prose(reply)
    judgement = judge_language(detector, prose, wanted, prompt)
    echoes = find_echo(reply, prompt, wanted.partition("-")[0], translation=translation)
    if echoes:
        return _with_repeats(judgement, "echo", echoes)
    loops = find_loop(prose if prose.strip() else reply)
    if loops:
        return _with_repeats(judgement, "loop", loops)
    return replace(judgement, verdict=judgement.language_verdict)


def _with_repeats(judgement: Judgement, verdict: str, spans: list[Span]) -> Judgement:
    return replace(judgement, verdict=verdict, spans=tuple(spans), span_languages=(judgement.detected,) * len(spans))


def language_of(detector: Detector, text: str) -> str | None:
    """Return the language of a text of which none is wanted, such as reasoning."""
    if not LETTERS.search(text):
        return None
    return detector.identify(blank_quotations(blank_non_prose(text)))


def judge_language(detector: Detector, prose: str, wanted: str, prompt: str = "") -> Judgement:
    """Return a judgement of all but the `verdict`. Quotations are set aside, unless they are the reply itself."""
    unquoted = blank_quotations(prose)
    if wanted == languages.UNKNOWN:
        return Judgement(detected=language_of(detector, unquoted))
    evidence = ev.against(detector, wanted)
    judgement = _judge_words(unquoted, evidence, prompt)
    if unquoted == prose or judgement.language_verdict in ("ok", "mixed"):
        return judgement
    with_quotations = _judge_words(prose, evidence, prompt)
    is_mostly_wanted = with_quotations.foreign_share is not None and with_quotations.foreign_share < 0.5
    if is_mostly_wanted or judgement.language_verdict == "undetermined":
        return with_quotations
    return judgement


def _judge_words(prose: str, evidence: ev.Evidence, prompt: str) -> Judgement:
    words = Words(prose)
    if not words.tokens:
        return Judgement()
    tagged = Tagged(words, evidence, prompt)
    is_foreign = np.zeros(len(words.tokens), bool)
    for stretch in tagged.stretches:
        is_foreign[stretch.first : stretch.end] = True
    sizes = tagged.sizes * ~tagged.is_name
    foreign_share = float(sizes[is_foreign].sum() / max(sizes.sum(), 0.5))
    if foreign_share >= _WHOLE:
        return _wrong_language(tagged, None, foreign_share)

    rest_language = _language_of_rest(tagged, ~is_foreign)
    if rest_language not in (evidence.language, None):
        return _wrong_language(tagged, rest_language, 1.0)
    if tagged.stretches:
        if rest_language is None and foreign_share >= 0.5:
            return _wrong_language(tagged, None, foreign_share)
        return _mixed(tagged, foreign_share)
    if rest_language is None or _is_unreadable(tagged):
        return Judgement(detected=rest_language)
    return Judgement(detected=rest_language, language_verdict="ok", foreign_share=0.0)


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


def _is_unreadable(tagged: Tagged) -> bool:
    """Return whether the text has broken characters, or is gibberish."""
    text = tagged.words.text
    evidence = tagged.evidence
    if text.rstrip("\ufffd ").count("\ufffd") > 1:  # the token limit may cut the last character
        return True
    if evidence.is_listed and tagged.share(ev.KNOWN) >= 0.8:
        return False
    if evidence.is_listed or evidence.script in ("Hani", "Hang"):
        return lexicon.is_gibberish(text, evidence.language)
    return False


def _wrong_language(tagged: Tagged, language: str | None, foreign_share: float) -> Judgement:
    """`language` is that of the whole text, if it has no foreign stretch to go by."""
    text = tagged.words.text
    if tagged.stretches:
        whole_text = replace(_longest_stretch(tagged), first=0, end=len(tagged.words.tokens))
        language = _language_of_stretch(tagged, whole_text)
    is_romanised = language is None and not tagged.is_home.any() and bool(LATIN.search(text))
    start = len(text) - len(text.lstrip())
    return Judgement(
        detected=language,
        language_verdict="wrong_language",
        kind="script" if language == tagged.evidence.language or is_romanised else "whole",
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
