"""Find the prose in an answer. What does not count is blanked with spaces, so offsets stay those of the answer."""

import contextlib
import json
import re
from itertools import islice

import regex

from ontarget.verdicts.characters import UNSPACED, ranges

Span = tuple[int, int]

_FENCE = re.compile(r"(```|~~~)(\w*)(.*?)(?:\1|\Z)", re.S)
_JSON = re.compile(r'\s*(?:\[\s*)*(?:\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*[,\]])')
_JSON_START = re.compile(r'(?:\[\s{0,20})?\{\s*"[^"\n]{0,200}"\s*:')
_JSON_PIECE = re.compile(r'"((?:[^"\\]|\\.)*+)(?:"(\s*:)?|\\?\Z)|[\[\]{}]', re.S)
_NOT_PROSE = regex.compile(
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
    | >(?<![^\n]>)[^\n]* | \*(?<!\*\*)[^\s*][^*\n]{0,80}\*(?!\*)""".replace("LETTER", ranges(r"\p{Latin}\p{Cyrillic}")),
    re.X | re.M,
)
# A few words in brackets straight after a word explain it. After a sentence's end, they are a note.
_GLOSS = re.compile(r"[(（](?<![.!?。！？\n].)(?<![.!?。！？\n] .)(?<!\A.)[^()（）\n]{1,200}[)）]")
_UNIT = re.compile("[{}]+|[{}]".format(ranges(rf"[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]"), ranges(UNSPACED)))
# Most answers have none of these, and one quick scan spares them the slow patterns.
_MAY_BE_MARKUP = re.compile(r"[`@$\\<{]|://|www\.|-->")
_MAY_BE_CODE = re.compile(r"[={#]|\w\(|  |import |SELECT |INSERT |UPDATE |DELETE | install |class ")
_MAY_BE_NAME = re.compile(r"_|\.[a-z]|\(\)")
_MAY_BE_QUOTED = re.compile(r"""[«»„“”"「『《‘>*]|'(?<![A-Za-z]')""")


def _blank(match: "re.Match[str] | regex.Match[str]") -> str:
    return " " * len(match[0])


def prose(said: str) -> str:
    """The text without code, addresses, formulas, markup, and the keys of JSON."""
    text = _FENCE.sub(_fenced, said) if "```" in said or "~~~" in said else said
    if '"' in text:
        text = _with_json_values(text)
    if _MAY_BE_MARKUP.search(text):
        text = _NOT_PROSE.sub(_blank, text)
    if _MAY_BE_CODE.search(text):
        text = "\n".join(
            line if len(line) > 300 or not _CODE_LINE.match(line) else " " * len(line) for line in text.split("\n")
        )
    return _IDENTIFIER.sub(_blank, text) if _MAY_BE_NAME.search(text) else text


def _fenced(match: re.Match[str]) -> str:
    """A fence holds code, unless it holds JSON or wraps a whole answer of plain text."""
    mark, label, inside = match.groups()
    is_json = label.lower() in ("", "json", "jsonl") and _JSON.match(inside)
    is_text = label.lower() in ("markdown", "md", "text", "txt", "srt") and match[0].strip() == match.string.strip()
    return (" " * len(mark + label) + inside).ljust(len(match[0])) if is_json or is_text else _blank(match)


def _with_json_values(text: str) -> str:
    """Each JSON value on a line of its own, and nothing of what stands around it. The JSON may be cut off."""
    parts, at = [], 0
    opening = _JSON.match(text) or _JSON_START.search(text)
    while opening:
        parts.append(text[at : opening.start()])
        at, depth = opening.start(), 0
        for piece in _JSON_PIECE.finditer(text, at):
            value = "" if piece[1] is None or piece[2] else f"\n{_value(piece[1])}\n"
            parts.append(" " * (piece.start() - at) + value.ljust(len(piece[0]))[: len(piece[0])])
            at = piece.end()
            depth += (piece[0] in "[{") - (piece[0] in "]}")
            if not depth:
                break
        opening = _JSON_START.search(text, at)
    return "".join(parts) + text[at:]


def _value(string: str) -> str:
    def unescaped(word: re.Match[str]) -> str:
        with contextlib.suppress(ValueError):
            return json.loads(f'"{word[0]}"', strict=False).ljust(len(word[0]))
        return word[0]

    if re.fullmatch(r"[a-z]*[\d_-][a-z\d_-]*|[A-Z\d_]+", string):  # a constant, such as "not_found"
        return ""
    return re.sub(r"\\[^u]|(?:[^\s\\]|\\u)+", unescaped, string) if "\\" in string else string


def own_words(text: str) -> str:
    """Prose without quotations and glosses. A quotation that is all of the answer, or its main line, stays."""

    def quotation(match: re.Match[str]) -> str:
        is_main = 2 * len(match[0]) > length and match[0] in map(str.strip, text.split("\n"))
        return match[0] if is_main else _blank(match)

    def gloss(match: re.Match[str]) -> str:
        return match[0] if len(match[0].split()) > 6 else _blank(match)

    length = len(text.strip())
    rest = _GLOSS.sub(gloss, _QUOTED.sub(quotation, text) if _MAY_BE_QUOTED.search(text) else text)
    return rest if rest == text or len(list(islice(_UNIT.finditer(rest), 3))) == 3 else text


def units(text: str) -> list[str]:
    """Words, or characters in scripts without spaces."""
    return _UNIT.findall(text.casefold())


def unit_runs(text: str, marked: list[bool]) -> list[Span]:
    """The spans of the runs of marked units."""
    spans: list[Span] = []
    for i, match in enumerate(islice(_UNIT.finditer(text), len(marked))):
        if marked[i]:
            spans.append((spans.pop()[0] if i and marked[i - 1] else match.start(), match.end()))
    return spans


def grams(words: list[str], size: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[i:] for i in range(size))))


def gram_size(words: list[str], spaced: int) -> int:
    """Runs of this many units are unlikely to recur by chance; scripts without spaces need longer ones."""
    characters = sum(len(word) == 1 and not word.isascii() for word in words[:40])
    return 2 * spaced if 2 * characters > len(words[:40]) else spaced
