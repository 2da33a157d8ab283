"""Where a model's reasoning begins and ends: between two tags, or in the channels of gpt-oss's harmony format."""

import re
from itertools import groupby
from typing import Any, NamedTuple

Tokens = tuple[int, ...]

_TAGS = {"<think>": "</think>", "[THINK]": "[/THINK]", "<|channel>": "<channel|>", "<seed:think>": "</seed:think>"}
_START, _CHANNEL, _MESSAGE, _END, RETURN = "<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|return|>"
_ANALYSIS = f"{_CHANNEL}analysis{_MESSAGE}"
MARKERS = (*_TAGS, *_TAGS.values())
# How a prompt may end inside reasoning, and what then closes the empty block.
_CLOSINGS = {
    "<think>": "\n</think>\n\n",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "<|channel>thought": "<channel|>",
    _ANALYSIS: f"{_END}{_START}assistant{_CHANNEL}final{_MESSAGE}",
}
_LEADING = re.compile("|".join(rf"\A\s*{re.escape(a)}.*?{re.escape(b)}\s*" for a, b in _TAGS.items()), re.S)
_REAL = "\ud800"  # stands before a marker that was a token of its own; no decoded text holds it
_SUSPECT = re.compile(r"[<\[◁].*(think|reason|thought).*", re.I)
_OPENER = 24  # tokens that surely hold an opener, however it is spelt


class Parts(NamedTuple):
    reasoning: str
    answer: str


def closing(text: str) -> str:
    """What closes the reasoning that `text` opens at its very end, if it does."""
    return next((closer for opener, closer in _CLOSINGS.items() if text.rstrip().endswith(opener)), "")


def without_reasoning(reply: str) -> str:
    """A reply that someone saved, without the block that it begins with."""
    return _LEADING.sub("", reply)


def has_opener(text: str) -> bool:
    return any(opener in text for opener in _TAGS)


class Reasoning:
    """Reads reasoning in one tokenizer's tokens. Where a marker has a token, only that token counts as the marker.

    `opened` is the opener that the prompt left open, as `opened_by` gives it.
    """

    def __init__(self, tokenizer: Any, added: dict[str, int]) -> None:
        """`added` holds the id of each of the tokenizer's added tokens."""
        self.tokenizer = tokenizer
        harmony = (_START, _CHANNEL, _MESSAGE, _END)
        self.is_harmony = added.keys() >= {*harmony, RETURN}
        markers = (*MARKERS, *harmony) if self.is_harmony else MARKERS
        self._ids = {marker: added[marker] for marker in markers if marker in added}
        self._names = {i: marker for marker, i in self._ids.items()}
        self.spelt_openers = tuple(opener for opener in _TAGS if opener not in added)
        # Tokens that look as if they marked reasoning, in a format that is not read here.
        self.unknown = {i: name for name, i in added.items() if _SUSPECT.fullmatch(name) and name not in markers}
        self._blocks = re.compile("|".join(self._patterns()), re.S)

    def opened_by(self, prompt: Tokens, *, anywhere: bool) -> str:
        """The opener at a prompt's end, or with `anywhere` an unclosed one that reasoning already follows."""
        tail = self._text(prompt[-_OPENER:]).rstrip()
        at_end = next((opener for opener in map(self._marked, _CLOSINGS) if tail.endswith(opener)), "")
        return at_end or (self.left_open(prompt) if anywhere else "")

    def left_open(self, tokens: Tokens, opened: str = "") -> str:
        """The opener of the block that the tokens end in. It is quick, as it sees only markers that are tokens."""
        last = [self._names[token] for token in filter(self._names.__contains__, tokens)][-2:]
        if not last:
            return opened if opened.startswith(_REAL) else ""
        if last[-1] in _TAGS:
            return self._marked(last[-1])
        if last == [_CHANNEL, _MESSAGE]:
            at = len(tokens) - tokens[::-1].index(self._ids[_CHANNEL])
            return "" if self._text(tokens[at : at + 6]).lstrip().startswith("final") else self._marked(_ANALYSIS)
        return ""

    def begins(self, tokens: Tokens, opened: str) -> bool:
        """Whether the tokens begin with reasoning."""
        return self.split(tokens[:_OPENER], opened) is not None

    def split(self, tokens: Tokens, opened: str) -> Parts | None:
        """None where the model did not reason."""
        text = opened + self._text(tokens)
        if not (blocks := list(self._blocks.finditer(text))):
            return None
        thoughts = [self._unmarked(block[block.lastindex]).strip() for block in blocks if block.lastindex]
        return Parts("\n\n".join(filter(None, thoughts)), self._unmarked(self._blocks.sub("", text)))

    def _patterns(self) -> list[str]:
        """One for each thing that is not the answer. Its group, if it has one, is reasoning."""
        patterns = []
        for opener, closer in _TAGS.items():
            begin, end = re.escape(self._marked(opener)), re.escape(self._marked(closer))
            where = "" if opener in self._ids else r"\A\s*"  # later on, a spelt tag is something the answer says
            label = "(?:thought)?" if opener == "<|channel>" else ""
            patterns.append(rf"{where}{begin}{label}(.*?)(?:{end}|\Z)")
            if closer in self._ids:  # the model may leave out the opener
                patterns.append(rf"\A([^{_REAL}]*){end}")
        if self.is_harmony:
            start, channel, message, end = (re.escape(_REAL + name) for name in (_START, _CHANNEL, _MESSAGE, _END))
            words = f"[^{_REAL}]*"
            patterns.append(rf"{channel}(?!\s*final){words}(?:{message}({words}))?")
            patterns.append(rf"(?:{start}|{channel}){words}(?:{message})?|{end}")
        return patterns

    def _text(self, tokens: Tokens) -> str:
        """The text without special tokens, except for the markers."""
        pieces = []
        for is_marker, run in groupby(tokens, self._names.__contains__):
            if is_marker:
                pieces += [_REAL + self._names[token] for token in run]
            else:
                options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
                pieces.append(self.tokenizer.decode(list(run), **options))
        return "".join(pieces)

    def _marked(self, text: str) -> str:
        for marker in self._ids:
            text = text.replace(marker, _REAL + marker)
        return text

    def _unmarked(self, text: str) -> str:
        for marker in self._ids:
            text = text.replace(_REAL + marker, "")
        return text


_REASONING = re.compile(
    r"""<(?P<tag>think|thinking|reasoning|seed:think)>(?P<tagged>.*?)(?:</(?P=tag)>|\Z)
    | \[THINK\](?P<bracketed>.*?)(?:\[/THINK\]|\Z)
    | <\|channel>thought(?P<thought>.*?)(?:<channel\|>|\Z)
    | (?:<\|start\|>assistant)?<\|channel\|>(?:analysis|commentary)[^<]{0,80}<\|message\|>
      (?P<channel>.*?)(?:<\|end\|>|\Z)
    | (?:<\|start\|>assistant)?<\|channel\|>final<\|message\|> | <\|(?:return|end)\|>
    | \A\s*(?-i:analysis(?=[A-Z]|.*assistantfinal))(?P<unmarked>.*?)(?:assistantfinal|\Z)  # special tokens dropped
    | \A(?P<unopened>(?:(?!<think>|\[THINK\]).)*?)(?:</think>|\[/THINK\])  # the template began it
    """,
    re.S | re.I | re.X,
)
_MAY_BE_REASONING = re.compile(r"<[/|tTrR]|<seed:|\[/?THINK|\A\s*analysis")


def split_reasoning(answer: str) -> tuple[str, str]:
    """The answer with its reasoning blanked, and the reasoning."""
    if not _MAY_BE_REASONING.search(answer):
        return answer, ""
    thoughts = [match[match.lastgroup] for match in _REASONING.finditer(answer) if match.lastgroup]
    return _REASONING.sub(lambda match: " " * len(match[0]), answer), "\n".join(thoughts)
