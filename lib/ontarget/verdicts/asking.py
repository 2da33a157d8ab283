"""Which languages a user asks for. Each name of a language is judged by the words around it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from ontarget import languages
from ontarget.verdicts.cues import Cues, Name, all_cues, find_names, fold

Turn = tuple[str, str]  # (role, text)
_REACH = 240  # characters on each side of a name that are read
_MOST_NAMES = 40  # at each end of a text. Any others stand in pasted material
_TERSE = 15  # characters of a sentence such as "Reply in X."
_SHORT = 60  # characters of a sentence such as "That's enough X, thanks."
_PREPOSITION = 5  # characters of "In " or "Auf "
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`|^ ?>[^\n]*", re.S | re.M)
_QUOTATION = re.compile(
    r'''"""[^"]*"""|"[^"]{1,2000}"|“[^“”]*”|„[^„“”]*[“”]|«[^«»]*»|「[^「」]*」|『[^『』]*』'''
    r"|(?<!\w)['‘][^\n'‘]{1,300}'(?!\w)"
)
_SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[\n。؟।]|(?<![ -~])[!?]")
_CLAUSE_END = re.compile(r"[,;:()\[\]،、—]| - ")
_COLON = re.compile(r":(?!//|\d)")
_LEAD_IN_END = re.compile(rf"{_COLON.pattern}|[.?。]\n+")
_NO_MATERIAL = re.compile(r"\s*(?:Q|1[.)]|- )")  # a quotation has ended, and a list holds instructions
_PAIR = re.compile(r"\W*(?:\w{1,4} )?X(.{1,9})X ?:")  # "English to French:"
_ARROW = re.compile("→|[-=]>")
_LETTER = re.compile(r"[^\W\d]")


class Role(IntEnum):
    """What a sentence does with a language. From `TRANSLATION` on it asks for it, and the later ones prevail."""

    MENTION = 0
    SUBJECT = 1  # "How do I say it in Italian?"
    REFUSAL = 2  # "Don't use English."
    TRANSLATION = 3  # "Translate this into German."
    TASK = 4  # "Write a poem in French."
    STANDING = 5  # "Answer in French."


@dataclass(frozen=True)
class Asked:
    """What a text says about the language of the answer."""

    role: Role = Role.MENTION  # of the request that prevails, if there is one
    wanted: tuple[str, ...] = ()  # every variety that is asked for, that of the prevailing request first
    refused: frozenset[str] = frozenset()
    subjects: frozenset[str] = frozenset()


_NOTHING = Asked()


@lru_cache(4096)
def read(text: str, is_system: bool = False) -> Asked:
    """Return what a user's turn or a system prompt asks for. Code, quotations and pasted material ask for nothing."""
    text = _without_quotations(fold(text))
    names = find_names(text)
    if not names:
        return _NOTHING
    if not _LETTER.search(text[: names[0].start] + text[names[0].end :]):  # "English!"
        return Asked(Role.STANDING, tuple(names[0].varieties))
    if len(names) > 1 and _opens_with_pair(text, *names[:2]):
        return Asked(Role.TRANSLATION, tuple(names[1].varieties))
    del names[_MOST_NAMES:-_MOST_NAMES]
    material_start, author = (len(text), None) if is_system else _material(text[: names[-1].start], len(text))

    requests: list[tuple[Role, list[str]]] = []
    refused: set[str] = set()
    subjects: set[str] = set()
    for i, name in enumerate(names):
        before, after = _sentence_around(text, name)
        if i + 1 < len(names) and names[i + 1].start < name.end + len(after):
            after = _rest_of_clause(name, before, text[name.end : names[i + 1].start]) or after
        role, cues = _role(name, before, after)
        if name.start > material_start:
            is_terse = len(before + after) < _TERSE and cues is author and not requests
            if not _follows_material(text, material_start, name.start - len(before), name.end + len(after), is_terse):
                continue
        follows_another = i and names[i - 1].start >= name.start - len(before)
        own_before = text[names[i - 1].end : name.start] if follows_another else before
        if follows_another and cues.has("if", before):  # "If the user writes in Dutch, answer in Dutch."
            continue
        would_stand = role == Role.STANDING or (is_system and role == Role.TASK)
        if would_stand and _is_aside(cues, own_before, after):
            continue
        if role == Role.SUBJECT:
            subjects.update(name.varieties)
        elif role == Role.REFUSAL:
            refused.update(name.varieties)
        elif role != Role.MENTION:
            requests.append((role, name.varieties))

    requests.sort(key=lambda request: -request[0])
    wanted = dict.fromkeys(variety for _, varieties in requests for variety in varieties)
    role = requests[0][0] if requests else Role.MENTION
    return Asked(role, tuple(wanted), frozenset(refused - set(wanted)), frozenset(subjects))


def standing(turns: Sequence[Turn], read: Callable[[str, bool], Asked] = read) -> tuple[str, ...]:
    """Return the varieties of the latest request that stands, unless it has been withdrawn."""
    refused: set[str] = set()
    for i in reversed(range(len(turns))):
        role, text = turns[i]
        if role not in ("user", "system"):
            continue
        asked = read(text, role == "system")
        if asked.role == Role.STANDING or (role == "system" and asked.wanted):
            # A system prompt that asks for the user's language names another only as a last resort.
            later = turns[i:] if role == "system" else turns[i + 1 :]
            if any(_asks_for_own_language(text) for role, text in later if role in ("user", "system")):
                return ()
            return tuple(variety for variety in asked.wanted if variety not in refused)
        refused |= asked.refused
    return ()


def asked_varieties(turn: str, earlier: tuple[str, ...]) -> tuple[str, ...]:
    """Return the varieties that a turn asks for, or else those of a request that stands."""
    return read(turn).wanted or standing([("user", text) for text in (*earlier, turn)])


def other_languages(turn: str, earlier: tuple[str, ...]) -> frozenset[str]:
    """Return the bare tags of the languages whose words may rightly appear beside the wanted one.

    These are all of two or more that are asked for, and any whose words are the subject. `earlier` holds the system
    prompt and the user's earlier turns. A subject lasts from the first of those, as a lesson does, and from the last.
    """
    asked = read(turn)
    subjects = set(asked.subjects)
    for text in (*earlier[:1], *earlier[-1:]):
        subjects |= read(text).subjects
    wanted = asked_varieties(turn, earlier)
    if len(wanted) > 1:
        subjects.update(wanted)
    return frozenset(map(languages.tag, subjects - asked.refused))


@lru_cache(4096)
def _asks_for_own_language(text: str) -> bool:
    """Return whether a text says "Answer in the user's language", or the like."""
    text = _without_quotations(fold(text))
    return any(cues.has("same", text) for cues in all_cues().values())


def cued_languages(words: str, *keys: str) -> list[str]:
    """Return the languages in which the words have a cue of one of these kinds."""
    words = fold(words)
    return [language for language, cues in all_cues().items() if any(cues.has(key, words) for key in keys)]


def _without_quotations(text: str) -> str:
    """Put Q in the place of code and quotations. One quoted word may be a language's name, and stays."""

    def replace(quotation: re.Match[str]) -> str:
        inside = quotation[0][1:-1]
        if len(quotation[0]) == len(text) or (inside.isascii() and inside.isalpha()):
            return inside
        return "Q"

    text = _CODE.sub("Q", text.strip())
    return _QUOTATION.sub(replace, text)


def _material(beginning: str, length: int) -> tuple[int, Cues | None]:
    """Return where pasted material begins, as after "Summarize this email:", and the language of those words."""
    for mark in _LEAD_IN_END.finditer(beginning, 0, 2 * _REACH):
        if _NO_MATERIAL.match(beginning, mark.end()):
            continue
        opens_letter = (cues.pattern("dear").match(beginning, mark.end()) for cues in all_cues().values())
        if mark[0] != ":" and not any(opens_letter):
            continue
        lead_in = _SENTENCE_END.split(beginning[: mark.start()])[-1]
        for cues in all_cues().values():
            if cues.has("pasted", lead_in):
                return mark.end(), cues
    return length, None


def _follows_material(text: str, material_start: int, start: int, end: int, is_terse: bool) -> bool:
    """Return whether a sentence is the user's again: in a closing paragraph, or terse and set apart."""
    earlier = text[max(material_start, start - _REACH) : start].lstrip().rstrip(" ")
    later = text[end : end + _REACH]
    starts_line = earlier.endswith("\n")
    is_last = not _LETTER.search(later)
    if starts_line + is_last + is_terse >= 2:
        return True
    earlier_lines, _, _ = earlier.rpartition("\n")
    return earlier_lines.endswith("\n") and "\n" not in later and end + _REACH > len(text)


def _sentence_around(text: str, name: Name) -> tuple[str, str]:
    """Return the parts of a name's sentence before it and after it. A colon after the name ends it too."""
    before = _SENTENCE_END.split(text[max(0, name.start - _REACH) : name.start] + "X")[-1][:-1]
    after = _SENTENCE_END.split(text[name.end : name.end + _REACH])[0]
    colon = _COLON.search(after)
    return before.lstrip(), after[: colon.end()] if colon else after


def _opens_with_pair(text: str, source: Name, goal: Name) -> bool:
    """Return whether a text opens as "English to French:" does."""
    pair = _PAIR.match(f"{text[: source.start]}X{text[source.end : goal.start]}X{text[goal.end : goal.end + 2]}")
    if not pair:
        return False
    into = (all_cues()[language].has("into", f"{pair[1]}X{ending}") for language, ending in goal.endings.items())
    return bool(_ARROW.search(pair[1])) or any(into)


def _rest_of_clause(name: Name, before: str, between: str) -> str | None:
    """Return the words after a name through the end of its clause, if that comes before the next name."""
    if len(before) < _PREPOSITION and between.startswith(","):  # "In French, explain this German word."
        return None
    joints = [all_cues()[language].pattern(key) for language in name.endings for key in ("and", "but")]
    ends = filter(None, (pattern.search(between) for pattern in (_CLAUSE_END, *joints)))
    return min((between[: end.end()] for end in ends), key=len, default=None)


def _is_aside(cues: Cues, before: str, after: str) -> bool:
    """Return whether a name's clause asks for it in something other than the answer, such as code comments."""
    clause = _CLAUSE_END.split(before)[-1] + "X" + _CLAUSE_END.split(after)[0]
    return cues.has("aside", clause) and not cues.has("answer", clause)


def _role(name: Name, before: str, after: str) -> tuple[Role, Cues]:
    """Return what the sentence does with the name, and the language in which it does so."""
    speakers = name.speakers()
    for cues in speakers:
        role = _role_in(cues, before, "X" + name.endings.get(cues.language, "") + after)
        if role is not None:
            return role, cues
    return Role.MENTION, speakers[0]


def _role_in(cues: Cues, before: str, rest: str) -> Role | None:
    """Return the role by one language's cues, or None if none speaks. `rest` begins with the name, as X."""
    sentence = before + rest
    if len(sentence) < _SHORT and cues.has("enough", sentence):
        return Role.REFUSAL
    role = _request_in(cues, before, rest)
    if role != Role.TRANSLATION and cues.has("subject", sentence):
        return Role.MENTION if cues.has("study", sentence) else Role.SUBJECT
    if role is None:
        return None
    if role != Role.TRANSLATION and cues.has("mention", sentence):
        return Role.MENTION
    if cues.has("not", sentence):
        return Role.REFUSAL
    if cues.has("always", sentence):
        return Role.STANDING
    if cues.has("once", sentence):
        return min(role, Role.TASK)
    return role


def _request_in(cues: Cues, before: str, rest: str) -> Role | None:
    """Return the kind of request that the sentence has the form of."""
    sentence = before + rest
    if cues.has("into", sentence) and cues.has("translate", sentence):
        return Role.TRANSLATION
    if cues.has("asks", sentence):
        return Role.STANDING
    if not cues.has("in", sentence):
        return None
    if cues.has("answer", sentence):
        return Role.STANDING
    if "(" in before and rest.endswith(":"):  # "Munich (in German: München)"
        return None
    last_clauses = _CLAUSE_END.split(before)[-1] + rest
    other_words = cues.pattern("filler").sub("", cues.pattern("in").sub("", last_clauses))
    if not _LETTER.search(other_words) and last_clauses.strip() != "X":  # "In French, please."
        return Role.STANDING
    if cues.has("write", sentence):
        return Role.TASK
    return None
