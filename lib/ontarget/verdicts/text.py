"""Characters, words and prose. What is not prose is blanked with spaces, so that offsets stay those of the answer."""

import json
import re
from functools import cache, cached_property, lru_cache
from itertools import accumulate, islice

import numpy as np
import regex

Span = tuple[int, int]

# Characters. The standard `re` lacks Unicode's properties, but scans several times faster than `regex`.

_BASIC_PLANE = "".join(map(chr, range(0x10000)))


@cache
def _ranges(properties: str) -> str:
    """Return the inside of an `re` class for the inside of a `regex` class, within the Basic Multilingual Plane."""
    runs = regex.findall(f"[{properties}]+", _BASIC_PLANE, regex.V1)
    return "".join(f"{re.escape(run[0])}-{re.escape(run[-1])}" for run in runs)


@cache
def runs_of(properties: str) -> re.Pattern[str]:
    """Return a pattern for runs of the characters that have these Unicode properties."""
    return re.compile(f"[{_ranges(properties) or ' '}]+")


def count_characters(runs: re.Pattern[str], text: str) -> int:
    return len("".join(runs.findall(text)))


_KANA = r"\p{Hiragana}\p{Katakana}"
_HAN = r"\p{Han}"
UNSPACED = rf"{_HAN}{_KANA}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}"  # scripts without spaces between words
LETTERS = runs_of(r"\p{L}")
LATIN = runs_of(r"\p{Latin}")
NOT_LATIN = runs_of(r"\p{L}--[\p{Latin}\p{Common}]")
HAN = runs_of(_HAN)
KANA = runs_of(_KANA)
HANGUL = runs_of(r"\p{Hangul}")
CJK = runs_of(rf"{_HAN}{_KANA}\p{{Hangul}}")


# Units: a rough count of words, for lengths and for repeats.

UNIT = re.compile("[{}]+|[{}]".format(_ranges(rf"[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]"), _ranges(UNSPACED)))


def units(text: str) -> list[str]:
    """Return the words and numbers, or the characters in scripts without spaces, in lower case."""
    return UNIT.findall(text.casefold())


# Words: what the evidence is about. A word has one script, and each Han character is a word.

# What parts two words: nothing; a hyphen, slash or digit; a space; punctuation; the end of a sentence, line or label.
GLUED, JOINED, SPACE, CLAUSE, SENTENCE = range(5)

_SENTENCE_END = re.compile(r"""[\n。！？।؟۔።։།။។:：|]|[.!?…]["'”»)*]*\s""")
_JOINER = re.compile(r"[-‐‑/\d_.'’&+]+| ?\d+")


def _word_pattern() -> re.Pattern[str]:
    scripts = [rf"\p{{{name}}}" for name in ("Latin", "Cyrillic", "Arabic", "Devanagari", "Hangul", "Greek", "Hebrew")]
    other_scripts = rf"\p{{L}}--[{''.join(scripts)}{_KANA}{_HAN}\p{{Common}}]"
    marks = r"\p{M}\u00ad\u200c\u200d[\p{Lm}&&\p{Common}]"
    patterns = []
    for script in [*scripts, _KANA, other_scripts]:
        letter = _ranges(rf"\p{{L}}&&[{script}]")
        letter_or_mark = _ranges(rf"[\p{{L}}&&[{script}]]{marks}")
        patterns.append(f"[{letter}][{letter_or_mark}]*+(?:['’][{letter}][{letter_or_mark}]*+)*+")
    patterns.insert(1, f"[{_ranges(_HAN)}]")  # tried early, as it is the commonest after Latin
    return re.compile(f"({'|'.join(patterns)})")


_WORD = _word_pattern()


class Words:
    """A text as `tokens`, the `gaps` between them, and the kind of each gap, in `edges`.

    Gap `i` stands before token `i`, and the last gap after them all. A run of words is `first, end`, as in a slice.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._parts = _WORD.split(text)
        self.gaps = self._parts[::2]
        self.tokens = self._parts[1::2]
        self.edges = np.frombuffer(bytearray(map(_edge, self.gaps)), np.uint8)
        self.edges[0] = self.edges[-1] = SENTENCE

    def span(self, first: int, end: int) -> Span:
        """Return the character offsets of a run of words."""
        return self._part_ends[2 * first], self._part_ends[2 * end - 1]

    def between(self, first: int, end: int) -> str:
        """Return the text of a run of words."""
        return "".join(self._parts[2 * first + 1 : 2 * end])

    def only(self, kept: np.ndarray) -> str:
        """Return the text with the other words left out."""
        return "".join(gap + (word if keep else " ") for gap, word, keep in zip(self.gaps, self.tokens, kept.tolist()))

    @cached_property
    def sentence_starts(self) -> np.ndarray:
        """The first word of each sentence, and then the number of words."""
        return np.flatnonzero(self.edges == SENTENCE)

    @cached_property
    def sentences(self) -> list[tuple[int, int]]:
        starts = self.sentence_starts.tolist()
        return list(zip(starts, starts[1:]))

    def sum_by_sentence(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.sentence_starts[:-1], dtype=np.float32)

    def is_heading(self, first: int, end: int) -> bool:
        """Return whether a sentence is marked as a heading: by `#`, in bold, or by a colon after a few words."""
        before = self.gaps[first].rpartition("\n")[2]
        after = self.gaps[end].partition("\n")[0]
        is_label = end - first <= 4 and after.lstrip("* 0123456789").startswith((":", "："))
        return is_label or "#" in before or ("**" in before and "**" in after)

    @cached_property
    def _part_ends(self) -> list[int]:
        return list(accumulate(map(len, self._parts)))


@lru_cache(2**14)
def _edge(gap: str) -> int:
    if not gap:
        return GLUED
    if _SENTENCE_END.search(gap):
        return SENTENCE
    if gap.isspace():
        return SPACE
    if _JOINER.fullmatch(gap):
        return JOINED
    return CLAUSE


# Prose

_FENCE = re.compile(r"(```|~~~)(\w*)(.*?)(?:\1|\Z)", re.S)
_JSON = re.compile(r'\s*(?:\[\s*)*(?:\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*[,\]])')
_JSON_START = re.compile(r'(?:\[\s{0,20})?\{\s*"[^"\n]{0,200}"\s*:')
_JSON_PIECE = re.compile(r'"((?:[^"\\]|\\.)*+)(?:"(\s*:)?|\\?\Z)|[\[\]{}]', re.S)
_JSON_CONSTANT = re.compile(r"[a-z]*[\d_-][a-z\d_-]*|[A-Z\d_]+")  # such as "not_found"
_ESCAPED_WORD = re.compile(r"\\[^u]|(?:[^\s\\]|\\u)+")
_MARKUP = regex.compile(
    r"""`[^`\n]{1,300}`                                                             # code
    | (?:https?://|www\.)[!-~]+
    | (?<![\w.+-])[A-Za-z0-9_.+-]{0,64}@[A-Za-z0-9_-]+(?:\.[A-Za-z]+)*              # addresses and handles
    | \$\$.{1,2000}?\$\$ | \\\[.{1,2000}?\\\] | \\\(.{1,500}?\\\)
    | \$(?![\d\s])[^$\n]{1,200}(?<!\s)\$ | \\[A-Za-z]+                              # LaTeX
    | </?[A-Za-z][A-Za-z0-9]*(?:\ [^<>\n]{0,200})?/?> | \{\{?\w{1,40}\}\}?          # markup and placeholders
    | \d\d:\d\d(?::\d\d)?[,.]\d+\ -->[^\n]* | \AWEBVTT                              # subtitles
    """,
    regex.S | regex.X,
)
# Code outside a fence, and identifiers within a sentence.
_CODE_LINE = re.compile(
    r"""^[ \t]*(?: (?:def|class|function|func|fn)\ \w+\ ?[(:{].*
    | import\ [\w.]+(?:\ as\ \w+)?;? | from\ [\w.]+\ import\ .*
    | \#include\b.* | (?:SELECT|INSERT|UPDATE|DELETE)\ .*(?:FROM|INTO|SET|WHERE)\ .*
    | (?:pip|npm|apt|conda)\ install\ .*
    | (?:(?:const|let|var|int|float)\ )?[A-Za-z_][\w.\[\]]*\ ?[-+*/]?=\ ?(?:\S+\ ?[-+*/,]\ )*\S+
    | [\w.]+\(.*\);? | .*[)=].*(?:\{|\);) | (?<=[ \t]{2})(?:return|if|for|while|elif|else)\b[ -~]* )[ \t]*$""",
    re.M | re.X | re.A,
)
_IDENTIFIER = re.compile(
    r"(?<![\w./\\-])[\w./\\-]*(?:[a-z\d]_[a-z\d]|[a-z]{2}\.[a-z]{2,4}\b(?![^\W\d])|\w\(\))[\w./\\-]*", re.A
)
_QUOTED = re.compile(
    r"""«[^«»]{1,600}» | „[^„“”]{1,600}[“”] | “[^“”]{1,600}” | ”[^”\n]{1,600}”
    | "[^"\n]{1,600}" | »[^«»\n]{1,600}«
    | 「[^「」]{1,600}」 | 『[^『』]{1,600}』 | 《[^《》]{1,200}》 | ‘[^‘\n]{1,300}?’(?![LETTER])
    | '(?<![LETTER\d]')[^\s'][^\n]{0,300}?'(?![LETTER])
    | >(?<![^\n]>)[^\n]* | \*(?<!\*\*)[^\s*][^*\n]{0,80}\*(?!\*)""".replace(
        "LETTER", _ranges(r"\p{Latin}\p{Cyrillic}")
    ),
    re.X | re.M,
)
# A few words in brackets straight after a word explain it. After a sentence's end, they are a note.
_GLOSS = re.compile(r"[(（](?<![.!?。！？\n].)(?<![.!?。！？\n] .)(?<!\A.)[^()（）\n]{1,200}[)）]")
# Most answers have none of these, and one quick scan spares them the slow patterns.
_MAY_BE_MARKUP = re.compile(r"[`@$\\<{]|://|www\.|-->")
_MAY_BE_CODE = re.compile(r"[={#]|\w\(|  |import |SELECT |INSERT |UPDATE |DELETE | install |class ")
_MAY_BE_IDENTIFIER = re.compile(r"_|\.[a-z]|\(\)")
_MAY_BE_QUOTED = re.compile(r"""[«»„“”"「『《‘>*]|'(?<![A-Za-z]')""")


def blank_non_prose(text: str) -> str:
    """Return the text without its code, addresses, formulas, markup and JSON keys."""
    if "```" in text or "~~~" in text:
        text = _FENCE.sub(_blank_fence, text)
    if '"' in text:
        text = _keep_json_values(text)
    if _MAY_BE_MARKUP.search(text):
        text = _MARKUP.sub(blank, text)
    if _MAY_BE_CODE.search(text):
        text = "\n".join(map(_blank_code_line, text.split("\n")))
    if _MAY_BE_IDENTIFIER.search(text):
        text = _IDENTIFIER.sub(blank, text)
    return text


def blank_quotations(prose: str) -> str:
    """Return the prose without its quotations and glosses, unless fewer than three words would be left."""
    length = len(prose.strip())

    def blank_quotation(match: re.Match[str]) -> str:
        is_main_line = 2 * len(match[0]) > length and match[0] in map(str.strip, prose.split("\n"))
        return match[0] if is_main_line else blank(match)

    rest = prose
    if _MAY_BE_QUOTED.search(rest):
        rest = _QUOTED.sub(blank_quotation, rest)
    rest = _GLOSS.sub(_blank_gloss, rest)
    if rest != prose and len(list(islice(UNIT.finditer(rest), 3))) < 3:
        return prose
    return rest


def blank(match: "re.Match[str] | regex.Match[str]") -> str:
    return " " * len(match[0])


def _blank_gloss(match: re.Match[str]) -> str:
    if len(match[0].split()) > 6:
        return match[0]
    return blank(match)


def _blank_code_line(line: str) -> str:
    if len(line) <= 300 and _CODE_LINE.match(line):
        return " " * len(line)
    return line


def _blank_fence(match: re.Match[str]) -> str:
    """Blank a fenced block. What is inside stays if it is JSON, or a whole answer of plain text."""
    fence, label, inside = match.groups()
    is_json = label.lower() in ("", "json", "jsonl") and _JSON.match(inside)
    is_text = label.lower() in ("markdown", "md", "text", "txt", "srt") and match[0].strip() == match.string.strip()
    if is_json or is_text:
        return (" " * len(fence + label) + inside).ljust(len(match[0]))
    return blank(match)


def _keep_json_values(text: str) -> str:
    """Put each string value of any JSON on a line of its own, and blank the rest of that JSON. It may be cut off."""
    parts = []
    done = 0
    opening = _JSON.match(text) or _JSON_START.search(text)
    while opening:
        parts.append(text[done : opening.start()])
        done = opening.start()
        depth = 0
        for piece in _JSON_PIECE.finditer(text, done):
            parts.append(" " * (piece.start() - done) + _json_value_line(piece))
            done = piece.end()
            if piece[0] in "[{":
                depth += 1
            elif piece[0] in "]}":
                depth -= 1
            if not depth:
                break
        opening = _JSON_START.search(text, done)
    return "".join(parts) + text[done:]


def _json_value_line(piece: re.Match[str]) -> str:
    """Return a text as long as this bracket, key or string value, which is blank unless the value is prose."""
    string, colon = piece.groups()
    if string is None or colon:
        return blank(piece)
    if _JSON_CONSTANT.fullmatch(string):
        string = ""
    elif "\\" in string:
        string = _ESCAPED_WORD.sub(_unescape, string)
    length = len(piece[0])
    return f"\n{string}\n".ljust(length)[:length]


def _unescape(word: re.Match[str]) -> str:
    try:
        return json.loads(f'"{word[0]}"', strict=False).ljust(len(word[0]))
    except ValueError:
        return word[0]
