"""From one answer to its verdict."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ontarget import languages
from ontarget.reasoning import split_reasoning
from ontarget.verdicts import evidence, lexicon, prose
from ontarget.verdicts.characters import LATIN, LETTERS
from ontarget.verdicts.detectors import Detector, LangDetect
from ontarget.verdicts.echo import echo
from ontarget.verdicts.gibberish import is_gibberish
from ontarget.verdicts.identify import identify, is_kin
from ontarget.verdicts.kinds import kind_of_mixture
from ontarget.verdicts.loop import loop
from ontarget.verdicts.prose import Span
from ontarget.verdicts.tagging import Stretch, Tagged
from ontarget.verdicts.words import SENTENCE, Words

RULES = 3  # raise it whenever a verdict may change
_WHOLE = 0.8  # an answer with this share of foreign words is in another language
_FEW = 2  # so few words are foreign only if the words themselves say so
_VISIBLE = re.compile(r"[^\s\u200b-\u200f\u2060\ufeff\x00]")
_CLOSING = re.compile(r"[.!?…。！？।؟]+")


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
    """`wanted` is a variety. `prompt` is the user's turn or, for a translation, the source."""
    said, reasoning = split_reasoning(answer)
    found = (
        _judge_said(said, detector, wanted, prompt, translation)
        if _VISIBLE.search(said)
        else Judgement(verdict="empty")
    )
    if isinstance(detector, LangDetect) and LETTERS.search(prose.prose(said)):
        found = replace(found, detected=detector.raw_language(answer))
    return replace(found, reasoning_language=language_of(reasoning, detector)) if reasoning else found


def _judge_said(said: str, detector: Detector, wanted: str, prompt: str, translation: bool) -> Judgement:
    text = prose.prose(said)
    found = judge_language(text, detector, wanted, prompt)
    if spans := echo(said, prompt, wanted.partition("-")[0], translation=translation):
        verdict = "echo"
    elif spans := loop(text if text.strip() else said):
        verdict = "loop"
    else:
        return replace(found, verdict=found.language_verdict)
    return replace(found, verdict=verdict, spans=tuple(spans), span_languages=(found.detected,) * len(spans))


def language_of(text: str, detector: Detector) -> str | None:
    return identify(prose.own_words(prose.prose(text)), detector) if LETTERS.search(text) else None


def judge_language(text: str, detector: Detector, wanted: str, prompt: str = "") -> Judgement:
    own = prose.own_words(text)
    if wanted == languages.UNKNOWN:
        return Judgement(language_of(own, detector))
    found = _judge_words(own, evidence.witness(detector, wanted), prompt)
    if own != text and found.language_verdict in ("wrong_language", "undetermined"):  # a quotation may be the reply
        whole = _judge_words(text, evidence.witness(detector, wanted), prompt)
        is_mostly_ours = whole.foreign_share is not None and whole.foreign_share < 0.5
        if is_mostly_ours or found.language_verdict == "undetermined":
            return whole
    return found


def _judge_words(text: str, witness: evidence.Witness, prompt: str) -> Judgement:
    words = Words(text)
    if not words.tokens:
        return Judgement()
    tagged = Tagged(words, witness, prompt)
    is_foreign = np.zeros(len(words.tokens), bool)
    for stretch in tagged.stretches:
        is_foreign[stretch.first : stretch.end] = True
    sizes = tagged.sizes * ~tagged.names
    share = float(sizes[is_foreign].sum() / max(sizes.sum(), 0.5))
    rest = _language_of_rest(tagged, ~is_foreign) if share < _WHOLE else None
    is_ours = rest == witness.language
    if not tagged.stretches and (is_ours or rest is None):
        if not is_ours or _is_unreadable(tagged):
            return Judgement(rest)
        return Judgement(rest, language_verdict="ok", foreign_share=0.0)
    if is_ours or (rest is None and share < 0.5):
        return _mixed(tagged, share)
    return _wrong(tagged, rest, 1.0 if rest else share)


def _is_unreadable(tagged: Tagged) -> bool:
    text, witness = tagged.words.text, tagged.witness
    if text.rstrip("\ufffd ").count("\ufffd") > 1:  # the token limit may cut the last character
        return True
    is_doubtful = tagged.share(evidence.KNOWN) < 0.8 if witness.is_listed else witness.script in ("Hani", "Hang")
    return is_doubtful and is_gibberish(text, witness.language)


def _language_of_rest(tagged: Tagged, kept: np.ndarray) -> str | None:
    """The language of the words outside the foreign stretches."""
    words, detector, wanted = tagged.words, tagged.witness.detector, tagged.witness.language
    plain = kept & ~tagged.names
    size = tagged.sizes[plain].sum()
    if not size and not tagged.speaks_for_wanted(kept):
        return None
    found = identify(words.text if kept.all() else words.only(kept), detector, wanted)
    if found != wanted and size and identify(words.only(plain), detector, wanted) == wanted:
        found = wanted  # names pull a detector toward their own language
    if found != wanted and (tagged.lean(plain, found) or 0) < -evidence.DECISIVE:
        found = wanted
    if found != wanted:
        return found if size > _FEW else None
    if tagged.stretches and tagged.sizes[~kept].sum() > size:  # a close language's words may be ours as well
        rival = max(tagged.stretches, key=_length).rival
        if (lean := tagged.lean(kept, rival)) is not None and lean > -evidence.MOST:
            return rival
    return found if tagged.is_home[kept].any() else None


def _length(stretch: Stretch) -> int:
    return stretch.end - stretch.first


def _mixed(tagged: Tagged, share: float) -> Judgement:
    witness, largest = tagged.witness, max(tagged.stretches, key=_length)
    spans = tuple(_span(tagged.words, stretch) for stretch in tagged.stretches)
    tags = tuple(_language_of_stretch(tagged, stretch) for stretch in tagged.stretches)
    is_script = tags[tagged.stretches.index(largest)] == witness.language
    return Judgement(
        detected=identify(tagged.words.text, witness.detector, witness.language),
        language_verdict="mixed",
        kind="script" if is_script else kind_of_mixture(tagged, largest),
        spans=spans,
        span_languages=tags,
        first_offence=spans[0][0],
        foreign_share=share,
    )


def _wrong(tagged: Tagged, rest: str | None, share: float) -> Judgement:
    words, witness = tagged.words, tagged.witness
    span = (len(words.text) - len(words.text.lstrip()), len(words.text.rstrip()))
    found = rest
    if tagged.stretches:
        largest = max(tagged.stretches, key=_length)
        found = _language_of_stretch(tagged, replace(largest, first=0, end=len(words.tokens)))
    is_romanised = found is None and not tagged.is_home.any() and bool(LATIN.search(words.text))
    is_script = found == witness.language or is_romanised
    return Judgement(
        detected=found,
        language_verdict="wrong_language",
        kind="script" if is_script else "whole",
        spans=(span,),
        span_languages=(found,),
        first_offence=span[0],
        foreign_share=share,
    )


def _language_of_stretch(tagged: Tagged, stretch: Stretch) -> str | None:
    """It is the wanted one where only the script is wrong, and None for what reads as no language, as pinyin does."""
    witness, text = tagged.witness, tagged.words.between(stretch.first, stretch.end)
    if stretch.column == evidence.FORM:
        return "zh"
    if witness.is_listed and stretch.rival == "en":  # it has beaten every other list
        return "en"
    if stretch.column == evidence.SCRIPT and tagged.share(evidence.ENGLISH, stretch.first, stretch.end) > 1 / 3:
        return "en"  # about half of any English text is everyday words
    found = identify(text, witness.detector, stretch.rival or "en")
    if stretch.rival:
        return stretch.rival if found is None or is_kin(found, witness.language) else found
    if found and is_kin(found, witness.language):
        return witness.language
    if found and not lexicon.has_list(found):
        return found if witness.detector.guesses(text).get(found, 0.0) >= 0.5 else None
    return None if found and text.isascii() and is_gibberish(text.lower(), found) else found


def _span(words: Words, stretch: Stretch) -> Span:
    start, end = words.span(stretch.first, stretch.end)
    is_sentence = words.edges[stretch.first] == words.edges[stretch.end] == SENTENCE
    if is_sentence and (closing := _CLOSING.match(words.text, end)):
        end = closing.end()
    return start, end
