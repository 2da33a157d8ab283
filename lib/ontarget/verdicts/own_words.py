"""The language of a user's own words, apart from the log, code or passage that they pasted."""

import re

from ontarget.verdicts import asking, lexicon, rules
from ontarget.verdicts.detectors import Detector
from ontarget.verdicts.prose import BEFORE_MATERIAL, LAST_LINES, blank_non_prose, blank_quotations, quotations
from ontarget.verdicts.text import HAN, LATIN, LETTERS, NOT_LATIN, units

ENOUGH = 3  # words: a shorter turn, such as "ok" or "merci", does not change the language of a conversation
_SURE = 0.7  # a language without a word list to check against needs this probability
_LEAST = 0.25  # and one with a list needs this
_PLAIN = 0.9  # with this probability, a language needs no check
_END = 1000  # characters at each end of a turn that are read
_ORDER = 150  # characters: one sentence as short as this, above a text, is an instruction
_FENCE = re.compile(r"```.*?(?:```|\Z)", re.S)
_LOG = re.compile(
    r"""Traceback\ \(most.* | ^[ \t]*(?:File\ ".* | at\ [\w.$<>]+\ ?\(.* | [$>]\ .* | \[?\d{4}-\d\d-\d\d[ T]\d\d:.*)
    | \b[\w.]{0,60}(?:Error|Exception|Warning):[ -~]* | (?:^|\[)(?:ERROR|WARN|WARNING|INFO|DEBUG|FATAL|npm\ ERR!)[ -~]*
    | ^(?:error|fatal|warning)(?:\[\w+\])?:[ -~]*""",
    re.M | re.X | re.A,
)
_SENTENCE_END = re.compile(r"[.!।] |[。！].")
_LEAD_IN = re.compile(r"([^\n:：]{2,300})(?::\s|：|(?<=[?？؟])\s*\n)")
_QUESTION = re.compile(r"(?:^|(?<=[.!?]\s)|(?<=[。！？؟।]))(?:[^.!?。！？؟।]|\.(?!\s))+[?？؟]")


def length(turn: str) -> int:
    """Return how many words of prose a turn has. In scripts without spaces, each character counts."""
    return _count_words(_prose(turn))


def language(detector: Detector, turn: str) -> str | None:
    """Return the variety of the words that introduce or ask about any material, and else that of the whole turn."""
    prose = blank_quotations(_prose(turn))
    beside = _language_beside_quotations(detector, prose) or _sure_language(detector, _words_beside_latin(prose))
    if beside:
        return beside
    for part in _likely_own_words(prose):
        material = prose.replace(part, " ", 1)
        if _differs(detector, part, material):
            part_language = _sure_language(detector, part)
            if part_language:
                return part_language
        elif _count_words(part) >= ENOUGH and _count_words(material) and part.endswith(("?", "？", "؟")):
            break  # a question in the language of the rest
    return _sure_language(detector, prose)


def _prose(turn: str) -> str:
    turn = _FENCE.sub("\n", turn)
    if len(turn) > 2 * _END:
        turn = turn[:_END] + " " + turn[-_END:]
    return blank_non_prose(_LOG.sub("", turn)).strip()


def _count_words(text: str) -> int:
    return sum(not unit.isdigit() for unit in units(text))


def _language_beside_quotations(detector: Detector, prose: str) -> str | None:
    """Return the language of one or two words that ask about a quotation: `Was bedeutet "piece of cake"?`"""
    rest = prose
    for quotation in quotations(prose):
        rest = rest.replace(quotation, " ")
    if rest == prose or _count_words(rest) >= ENOUGH:
        return None
    cued = asking.cued_languages(rest, "pasted", "wonders", "translate")
    if not cued:
        return None
    guesses = detector.guesses(rest)
    return _sure_language(detector, rest) or max(cued, key=lambda language: guesses.get(language, 0.0))


def _words_beside_latin(prose: str) -> str:
    """Return the words of another script that ask about Latin ones on their line: "git push 报错 怎么办"."""
    first = NOT_LATIN.search(prose)
    if not first or prose[: first.start()].rstrip(" ").endswith((":", "\n")):
        return ""
    if sum(map(len, NOT_LATIN.findall(prose))) > sum(map(len, LATIN.findall(prose))):
        return ""
    sentences = _SENTENCE_END.split(prose)
    ends = f"{sentences[0]} {sentences[-1]}"
    latin, other = " ".join(LATIN.findall(ends)), LATIN.sub(" ", ends)
    if asking.cued_languages(other, "pasted", "wonders") and not asking.cued_languages(latin, "pasted", "wonders"):
        return other
    return ""


def _likely_own_words(prose: str) -> list[str]:
    """Return the parts that may be the user's own, the likeliest first: a lead-in, a question, or one end."""
    parts = [part.strip() for part in BEFORE_MATERIAL.split(prose) if LETTERS.search(part)]
    if not parts:
        return []
    candidates = []
    lead_in = _LEAD_IN.match(prose)
    if lead_in and not lead_in[1].strip().istitle():  # "Context:" is a label
        candidates.append(lead_in[1].strip())
    for part in [*reversed(parts[1:][-LAST_LINES:]), parts[0]]:
        questions = _QUESTION.findall(part)
        if questions:
            question = questions[-1].strip()
            if question != parts[-1] and _introduces(parts[0], question):
                candidates.append(parts[0])
            return [*candidates, question]
    if len(parts[0]) <= len(parts[-1]):
        return [*candidates, parts[0]]
    opens_with_order = len(parts[0]) < _ORDER and not _SENTENCE_END.search(parts[0])
    if opens_with_order and not asking.cued_languages(parts[-1], "pasted"):
        return [*candidates, parts[0]]
    return [*candidates, parts[-1]]


def _introduces(line: str, question: str) -> bool:
    """Return whether a first line says "Summarize this text", so that a later question is part of that text."""
    if len(line) >= _ORDER or question in line:
        return False
    return bool(asking.cued_languages(line, "pasted")) and not asking.cued_languages(question, "pasted")


def _differs(detector: Detector, part: str, material: str) -> bool:
    """Return whether a part is surely in another language than the material. A name is in none."""
    if part.istitle() or _count_words(material) < ENOUGH:
        return False
    material_language = detector.identify(material)
    if not material_language:
        return True
    if _count_words(part) == 1:
        return detector.identify(part, material_language) not in (material_language, None)
    return detector.guesses(part).get(material_language, 0.0) < 0.05


def _sure_language(detector: Detector, text: str) -> str | None:
    """Return the text's variety if its rules pass the text. A detector names a language for romanised Hindi too."""
    guesses = detector.guesses(text) if LETTERS.search(text) else {}
    if not guesses:
        return None
    word_count = _count_words(text)
    if guesses.get("zh") == guesses.get("ja") == 0.5 and word_count >= 2 * ENOUGH:
        return _chinese_variety(text)  # so much Japanese would have kana
    likeliest = max(guesses, key=guesses.__getitem__)
    if not detector.knows(likeliest):
        return None
    best, second, *_ = sorted([*guesses.values(), 0.0], reverse=True)
    if best < _PLAIN or word_count < ENOUGH:
        has_lead = best >= _LEAST and best >= second * (1.5 if word_count >= ENOUGH else 3)
        if best < _SURE and not (has_lead and lexicon.has_list(likeliest)):
            return None
        if rules.judge_language(detector, text, likeliest).language_verdict not in ("ok", "mixed"):
            return None
    return _chinese_variety(text) if likeliest == "zh" else likeliest


def _chinese_variety(text: str) -> str:
    simplified_lead = sum(lexicon.form_sign(character, "zh-Hant") for character in "".join(HAN.findall(text)))
    if simplified_lead > 0:
        return "zh-Hans"
    if simplified_lead < 0:
        return "zh-Hant"
    return "zh"
