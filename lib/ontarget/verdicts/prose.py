"""Which parts of an answer are its own prose. The rest is blanked with spaces, so that offsets stay the same."""

import json
import re
from itertools import islice

import regex

from ontarget.verdicts import lexicon
from ontarget.verdicts.text import NOT_LATIN, UNIT, ranges, units

Piece = tuple[int, str]  # a text, after the offset at which it stood

BEFORE_MATERIAL = re.compile(r"\n|:\s|：\s?")  # what parts an instruction from its material
LAST_LINES = 7  # of a prompt, where a closing question is sought: options and a cue may follow it

_FENCE = re.compile(r"(```|~~~)(\w*)(.*?)(?:\1|\Z)", re.S)
_JSON = re.compile(r'\s*(?:\[\s*)*(?:\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*[,\]])')
_JSON_START = re.compile(r'(?:\[\s{0,20})?\{\s*"[^"\n]{0,200}"\s*:')
_JSON_PIECE = re.compile(r'"((?:[^"\\]|\\.)*+)(?:"(\s*:)?|\\?\Z)|[\[\]{}]', re.S)
_JSON_CONSTANT = re.compile(r"[a-z]*[\d_-][a-z\d_-]*|[A-Z\d_]+")  # such as "not_found"
_ESCAPED_WORD = re.compile(r"\\[^u]|(?:[^\s\\]|\\u)+")
_MARKUP = regex.compile(
    r"""`[^`\n]{1,300}`                                                             # code
    | (?:https?://|www\.)[!-~]+
    | (?<![\w&#])\#[A-Za-z]\w+(?<!\#include)                                         # hashtags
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
    | (?:pip|npm|apt|conda)\ install\ [\ -~]*
    | (?:(?:const|let|var|int|float)\ )?[A-Za-z_][\w.\[\]]*\ ?[-+*/]?=\ ?(?:\S+\ ?[-+*/,]\ )*\S+
    | [\w.]+\(.*\);? | .*[)=].*(?:\{|\);) | (?<=[ \t]{2})(?:return|if|for|while|elif|else)\b[ -~]* )[ \t]*$""",
    re.M | re.X | re.A,
)
_IDENTIFIER = re.compile(
    r"(?<![\w./\\-])[\w./\\-]*(?:[a-z\d]_[a-z\d]|[a-z]{2}\.[a-z]{2,6}\b(?![^\W\d])|\w\(\))[\w./\\-]*", re.A
)
_ORDINAL = re.compile(r"\d(?:st|nd|rd|th)\b")  # of an address: East 59th Street
_QUOTED = re.compile(
    r"""«[^«»]{1,600}» | „[^„“”]{1,600}[“”] | “[^“”]{1,600}” | ”[^”\n]{1,600}”
    | "[^"\n]{1,600}" | »[^«»\n]{1,600}«
    | 「[^「」]{1,600}」 | 『[^『』]{1,600}』 | 《[^《》]{1,200}》 | ‘[^‘\n]{1,300}?’(?![LETTER])
    | '(?<![LETTER\d]')[^\s'][^\n]{0,300}?'(?![LETTER])
    | >(?<![^\n]>)[^\n]* | \*(?<!\*\*)[^\s*][^*\n]{0,150}\*(?!\*)""".replace(
        "LETTER", ranges(r"\p{Latin}\p{Cyrillic}")
    ),
    re.X | re.M,
)
# A few words in brackets straight after a word explain it. After a sentence's end, they are a note.
_GLOSS = re.compile(r"[(（](?<![.!?。！？\n].)(?<![.!?。！？\n] .)(?<!\A.)[^()（）\n]{1,200}[)）]")
# Words with only spaces and a sentence's punctuation between them, and no sign of code after them.
_BETWEEN_WORDS = r"""(?:[ \t\n,'’"“”„«»`*>#%，、。！？)-]|[.!?](?!\w)|(?<!\w)\()*+"""
_RUN_OF_WORDS = re.compile(rf"(?<![^\W_])(?:(?>{UNIT.pattern}){_BETWEEN_WORDS}){{5,}}+(?![=\[(]|:\n\s)")
_WRAPPING = re.compile(r"(?:https?://|www\.)[!-~]+|\\[A-Za-z]+|[\\{}$~_]|</?\w+>")  # what may stand around each word
_SQL = re.compile(
    r"\s*(?:--.*\n\s*)*(?:select|insert into|update \w+\s+set|delete from|create table|with \w+ as)\s", re.I
)
_OPTION = re.compile(r" --?[a-z]")  # of a command
_COMMENT = 12  # words that a line of code may bring with it
# Most answers have none of these, and one quick scan spares them the slow patterns.
_SIGNS_OF_MARKUP = (*"`@$\\<{", "://", "www.", "-->", "#")
_SIGNS_OF_CODE = (*"={(", "#inc", "\n  ", "import ", "SELECT ", "INSERT ", "UPDATE ", "DELETE ", " install ", "class ")
_MAY_BE_IDENTIFIER = re.compile(r"[_.(](?:(?<=_)|(?<=\.)[a-z]|\))")
_MAY_BE_QUOTED = re.compile(r"""[«»„“”"「『《‘>*]|'(?<![A-Za-z]')""")


def blank_non_prose(text: str) -> str:
    """Return the text without its code, addresses, formulas, markup and JSON keys."""
    if "```" in text or "~~~" in text:
        text = _FENCE.sub(_blank_fence, text)
    if '"' in text:
        text = _keep_json_values(text)
    if any(map(text.__contains__, _SIGNS_OF_MARKUP)):
        text = _MARKUP.sub(blank, text)
    if any(map(text.__contains__, _SIGNS_OF_CODE)):
        text = "\n".join(map(_blank_code_line, text.split("\n")))
    if _MAY_BE_IDENTIFIER.search(text):
        text = _IDENTIFIER.sub(blank, text)
    return _ORDINAL.sub(blank, text)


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


def quotations(text: str) -> list[str]:
    return _QUOTED.findall(text) if _MAY_BE_QUOTED.search(text) else []


def hidden_share(reply: str, prose: str) -> float:
    """Return the share of a reply's visible characters that its prose lacks."""
    spaces = reply.count(" ")
    return (prose.count(" ") - spaces) / max(len(reply) - spaces, 1)


def hidden_sentences(reply: str, prose: str) -> list[Piece]:
    """Return what was blanked in each run of five or more words of a reply, unless it stands in real code."""
    pieces = []
    for run in filter(_is_sentence, _RUN_OF_WORDS.finditer(blank_real_code(reply))):
        hidden = [character if kept == " " else " " for character, kept in zip(run[0], prose[run.start() : run.end()])]
        pieces.append((run.start(), "".join(hidden)))
    return pieces


def restore(prose: str, pieces: list[Piece]) -> str:
    """Put blanked pieces back in their places."""
    characters = list(prose)
    for start, piece in pieces:
        for i, character in enumerate(piece, start):
            if character != " ":
                characters[i] = character
    return "".join(characters)


def _is_sentence(run: re.Match[str]) -> bool:
    """Return False for a command such as `sudo apt install git curl`, which has no grammar."""
    return bool(NOT_LATIN.search(run[0]) or lexicon.script_zipfs(units(run[0]), "Latn").max() >= lexicon.GRAMMAR)


def blank_real_code(text: str) -> str:
    """Return the text without the fenced blocks that are code, and without the marks of LaTeX, tags and addresses."""
    return _WRAPPING.sub(blank, _FENCE.sub(_blank_if_code, text))


def _blank_if_code(fence: re.Match[str]) -> str:
    """Blank a fenced block, whatever its label, unless it is mostly sentences, and more than its code could explain."""
    inside = fence[3]
    runs = _RUN_OF_WORDS.finditer(_WRAPPING.sub(blank, inside))
    in_sentences = sum(len(units(run[0])) for run in filter(_is_sentence, runs))
    code_lines = sum(_is_code(line) or bool(_OPTION.search(line)) for line in inside.split("\n"))
    if 3 * in_sentences < 2 * len(units(inside)) or in_sentences <= _COMMENT * code_lines or _SQL.match(inside):
        return blank(fence)
    return _without_fence_marks(fence)


def _without_fence_marks(fence: re.Match[str]) -> str:
    """Blank a block's fences and label, and keep what is inside."""
    mark, label, inside = fence.groups()
    return (" " * len(mark + label) + inside).ljust(len(fence[0]))


def blank(match: "re.Match[str] | regex.Match[str]") -> str:
    return " " * len(match[0])


def _blank_gloss(match: re.Match[str]) -> str:
    """Blank what is in the brackets. They stay, to show that the words before them were explained."""
    if len(match[0].split()) > 6:
        return match[0]
    return match[0][0] + blank(match)[2:] + match[0][-1]


def _is_code(line: str) -> bool:
    return len(line) <= 300 and bool(_CODE_LINE.match(line))


def _blank_code_line(line: str) -> str:
    return " " * len(line) if _is_code(line) else line


def _blank_fence(match: re.Match[str]) -> str:
    """Blank a fenced block. What is inside stays if it is JSON, or a whole answer of plain text."""
    _, label, inside = match.groups()
    is_json = label.lower() in ("", "json", "jsonl") and _JSON.match(inside)
    is_text = label.lower() in ("markdown", "md", "text", "txt", "srt") and match[0].strip() == match.string.strip()
    if is_json or is_text:
        return _without_fence_marks(match)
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
