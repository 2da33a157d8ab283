"""What an answer replies to, and which foreign phrases that excuses."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ontarget import languages
from ontarget.data.chats import passage, turns_before
from ontarget.prompts import is_translation
from ontarget.verdicts import asking, lexicon
from ontarget.verdicts.prose import quotations
from ontarget.verdicts.text import LATIN, units

COLUMNS = ["prompt", "source_text", "system", "history", "context"]
LONGEST_TERM = 4  # words
_LIST_MARK = re.compile(r"[,;/،、；，]| \w{1,3} ")  # or a word such as "y" or "und"
_TERM_WORD = re.compile(r"[\w'‑-]+")  # `all-hands` is one
_COMMON = 5.2  # the Zipf of a word that any long conversation holds by chance


class Conversation(NamedTuple):
    prompt: str = ""  # the user's turn, or the source of a translation
    is_translation: bool = False
    earlier: tuple[str, ...] = ()  # the system prompt, and the user's earlier turns
    tool_results: tuple[str, ...] = ()
    passage: str = ""

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Conversation":
        """Return the conversation of a tidy row. The model's own earlier answers excuse nothing, and are left out."""
        if is_translation(row):
            return cls(row["source_text"], is_translation=True)
        turns = turns_before(row)
        earlier = tuple(text for role, text in turns if role in ("system", "user"))
        tool_results = tuple(text for role, text in turns if role == "tool")
        return cls(row.get("prompt", ""), False, earlier, tool_results, passage(row))

    def other_languages(self) -> frozenset[str]:
        """Return the languages that the user asked for too, or whose words they asked about."""
        return frozenset() if self.is_translation else asking.other_languages(self.prompt, self.earlier)

    def asks_for(self, language: str | None) -> bool:
        """Return whether answers were asked for in this language, rather than its words being the subject."""
        asked_for = asking.asked_varieties(self.prompt, self.earlier)
        return any(languages.tag(variety) == language for variety in asked_for)

    def gave(self, phrase: str) -> bool:
        """Return whether the user quoted a phrase, or it is a term from an earlier turn or from a tool's result."""
        if self.is_translation:
            return False
        if _spaced(phrase) in _quoted_phrases((self.prompt, *self.earlier)):
            return True
        if _spaced(phrase) not in _all_spaced((*self.earlier, *self.tool_results)):
            return False
        words = units(phrase)
        return may_be_term(phrase) and not (len(words) == 1 and lexicon.find_grammar(words, _COMMON).any())

    def holds(self, text: str) -> bool:
        """Return whether these words stand anywhere in what the model was given to read, rather than to translate."""
        given = (self.prompt, self.passage, *self.earlier, *self.tool_results)
        return not self.is_translation and _spaced(text) in _all_spaced(given)


def may_be_term(phrase: str) -> bool:
    """Return whether a phrase is a few words in the Latin script, or a list of such, with no English grammar."""
    if not LATIN.match(phrase) or any(len(part.split()) > LONGEST_TERM for part in _LIST_MARK.split(phrase)):
        return False
    return not lexicon.find_grammar(_TERM_WORD.findall(lexicon.fold(phrase))).any()


@lru_cache(4096)  # a log's rows share their earlier turns
def _spaced(text: str) -> str:
    """Return a text's words in lower case, each between single spaces."""
    return f" {' '.join(units(text))} "


@lru_cache(4)
def _all_spaced(texts: tuple[str, ...]) -> str:
    return "\n".join(map(_spaced, texts))


@lru_cache(4)
def _quoted_phrases(turns: tuple[str, ...]) -> set[str]:
    return {_spaced(quotation) for turn in turns for quotation in quotations(turn)}
