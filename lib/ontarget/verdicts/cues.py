"""The names of languages in a text, from CLDR, and the words around them that data/requests.yaml lists."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import marisa_trie
import regex
import yaml
from language_data import names as cldr

from ontarget import languages
from ontarget.storage import DATA

_MARKS = re.compile("[\u0300-\u036f\u064b-\u065f\u0640\u093c*\ud800-\udfff]")  # accents, emphasis, half characters
_LIKE_LETTERS = str.maketrans("’đıłىیکة\u200c_", "'dilييكه  ")
# A name may begin at any letter of Hebrew, Arabic, Thai, kana, Han or Hangul, and else at the start of a word.
_UNSPACED = "\u05d0-\u06ff\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af"
_NAME_START = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_WORD_END = rf"(?![^\W{_UNSPACED}])"
_LONGEST_NAME = 32  # characters
# CLDR also names hundreds of small languages, such as Fur and Occidental, whose names are everyday words.
_TAGS = re.compile("(?!ie|io)..|fil|yue|ceb|zh-Han[st]")


def fold(text: str) -> str:
    """Return the text in lower case and without accents, which users often leave out."""
    return _without_accents(text.casefold())


def _without_accents(text: str) -> str:
    if text.isascii():
        return text.replace("*", "").replace("_", " ")
    text = unicodedata.normalize("NFKD", text)
    return unicodedata.normalize("NFC", _MARKS.sub("", text)).translate(_LIKE_LETTERS)


class Cues:
    """The words with which speakers of one language ask for another."""

    def __init__(self, language: str, entries: dict) -> None:
        self.language = language
        self.entries = entries
        self.pattern = cache(self._pattern)
        ending = self.source("ending")
        self.ending = regex.compile(f"(?:{ending})" + ("" if "unspaced" in entries else _WORD_END))
        self._cut = re.compile(self.source("cut") or f"(?:{ending})$")

    def source(self, key: str) -> str:
        entry = self.entries.get(key, "")
        text = entry if isinstance(entry, str) else "|".join(entry)
        return "*".join(map(_without_accents, text.split("*")))

    def _pattern(self, key: str) -> regex.Pattern[str]:
        source = self.source(key) or "(?!)"
        if "unspaced" in self.entries:
            return regex.compile(source)
        source = source.replace(").*", r")\b.*")
        return regex.compile(rf"(?:(?<!\w)|(?!\w))(?:{source})(?:(?!\w)|(?<!\w))")

    def has(self, key: str, text: str) -> bool:
        """Return whether a folded text has a cue of this kind."""
        return bool(self.pattern(key).search(text))

    def stems(self) -> dict[str, str]:
        """Return the variety that each name stands for, by the name without its ending."""
        trie = cldr.load_trie(cldr.data_filename(f"trie/{self.language}/name_to_language.marisa"))
        tags = {name: tag.decode() for name, tag in trie.items()}
        tags = {name: tag for name, tag in tags.items() if _TAGS.fullmatch(tag)}
        stems = {}
        for name, tag in (tags | self.entries.get("names", {})).items():
            stem = self._cut.sub("", fold(name))
            if len(stem) > 2 or not stem.isascii():
                stems[stem] = tag
        return stems


@cache
def all_cues() -> dict[str, Cues]:
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    entries = yaml.load((DATA / "requests.yaml").read_bytes(), loader)
    return {language: Cues(language, entries[language]) for language in entries}


@dataclass
class Name:
    """One language's name in a text, or several that are joined: "French and English"."""

    start: int
    end: int
    varieties: list[str]
    endings: dict[str, str]  # for each language that has this name, what follows its stem

    def speakers(self) -> list[Cues]:
        """Return the languages that may be spoken around it. All borrow English names, and a language's own."""
        own = [all_cues()[language] for language in self.endings]
        if "en" in self.endings or self.varieties[0].partition("-")[0] in self.endings:
            return own + [cues for cues in all_cues().values() if cues not in own]
        return own


def find_names(text: str) -> list[Name]:
    """Return the names of languages in a folded text."""
    trie, _ = _stems()
    names: list[Name] = []
    for word in _NAME_START.finditer(text):
        start = word.start()
        stems = trie.prefixes(text[start : start + _LONGEST_NAME])
        if not stems or (names and start < names[-1].end):
            continue
        name = _longest_name(text, start, stems)
        if not name:
            continue
        if names and _are_joined(text, names[-1], name):
            first = names.pop()
            name = Name(first.start, name.end, first.varieties + name.varieties, name.endings)
        names.append(name)
    return names


@cache
def _stems() -> tuple[marisa_trie.Trie, dict[str, list[tuple[Cues, str]]]]:
    """Return all stems, and for each the languages that have it, with the tag that it means there."""
    meanings = defaultdict(list)
    for cues in all_cues().values():
        for stem, tag in cues.stems().items():
            meanings[stem].append((cues, tag))
    return marisa_trie.Trie(meanings), meanings


def _longest_name(text: str, start: int, stems: list[str]) -> Name | None:
    _, meanings = _stems()
    name = None
    for stem in reversed(stems):
        for cues, tag in meanings[stem]:
            ending = cues.ending.match(text, start + len(stem))
            if not ending:
                continue
            if not name or ending.end() > name.end:
                name = Name(start, ending.end(), [languages.variety(tag)], {})
            if ending.end() == name.end:
                name.endings.setdefault(cues.language, ending[0])
    return name


def _are_joined(text: str, first: Name, second: Name) -> bool:
    if second.start - first.end > _LONGEST_NAME:
        return False
    between = text[first.end : second.start].strip()
    if between in (",", "/", "&"):
        return True
    return any(all_cues()[language].pattern("and").fullmatch(between.lstrip(", ")) for language in second.endings)
