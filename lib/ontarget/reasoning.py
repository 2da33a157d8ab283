"""Tell a model's reasoning from its answer, in text and in tokens.

Reasoning stands between two tags, or in a channel of gpt-oss's harmony format. It comes first: the model opens the
block, or the prompt's template has opened it, and the token limit may cut it off. A marker that an answer only speaks
of is part of the answer. `_find_blocks` is the one rule. Tokens add one fact to it: which markers were tokens.
"""

import re
from itertools import groupby
from typing import Any, NamedTuple

import regex

Tokens = tuple[int, ...]

# The one table of markers: each opening tag with its closing tag, and then harmony's.
_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>": "<channel|>",  # Gemma 4's, where the word "thought" follows the opening tag
}
_HARMONY = ("<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|return|>")
_START, _CHANNEL, _MESSAGE, _END, RETURN = _HARMONY
_OPENERS = {closer: opener for opener, closer in _TAGS.items()}
_ANALYSIS = f"{_CHANNEL}analysis{_MESSAGE}"
MARKERS = (*_TAGS, *_TAGS.values())

# How a prompt may end inside reasoning, and what then closes the empty block.
_CLOSINGS = _TAGS | {
    "<think>": "\n</think>\n\n",
    "<|channel>thought": "<channel|>",
    _ANALYSIS: f"{_END}{_START}assistant{_CHANNEL}final{_MESSAGE}",
}

_NAMES = {marker.lower(): marker for marker in (*MARKERS, *_HARMONY)}
_MARKER = re.compile("|".join(map(re.escape, _NAMES)), re.I | re.A)
_CODE = re.compile(r"^[ \t]*```.*?```|`[^`\n]+`", re.S | re.M)
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# What stands before or after a marker that is a word in a sentence. Both are matched where the marker begins.
_MENTION = regex.compile(
    rf"""(?<=[\p{{L}}\p{{M}},:]\ | [(（“‘«„「『] | \s["'] | \n[-*]\ )
    | .[^>\]▷]*+. (?: [.,;:)、。，）”’»」』] | \ \p{{Ll}} )
    | (?<={_UNSPACED}) .[^>\]▷]*+. {_UNSPACED}""",
    regex.X,
)
# Harmony, decoded without its special tokens: "analysisThe user asks…assistantfinalParis."
_BARE_HARMONY = regex.compile(r"\s*analysis(?=\p{Lu}|.*assistantfinal)(.*?)(?:assistantfinal|\Z)", regex.S)
_LOOKS_LIKE_A_MARKER = re.compile(r"[<\[◁].*(think|reason|thought).*", re.I)
_OPENER_TOKENS = 24  # so many tokens surely hold an opener, however it is spelt


class Parts(NamedTuple):
    reasoning: str
    answer: str


class _Marker(NamedTuple):
    name: str
    start: int
    end: int
    is_token: bool  # the model wrote it as its own token
    is_mention: bool  # it stands in code, in quotation marks or inside a sentence


class _Block(NamedTuple):
    """Characters that are not the answer. Those of a mere header or marker hold no reasoning."""

    start: int
    end: int
    reasoning: str = ""


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the text with its reasoning blanked, so that offsets still hold, and the reasoning."""
    blocks = _blocks_in_text(text)
    return _replace_blocks(text, blocks, " "), _reasoning_in(blocks)


def without_reasoning(reply: str) -> str:
    """Return a saved reply without the reasoning that it begins with."""
    answer_start = 0
    for block in _blocks_in_text(reply):
        if not reply[answer_start : block.start].strip():
            answer_start = block.end
    if not answer_start:
        return reply
    return reply[answer_start:].lstrip()


def opener_at_end(prompt: str) -> str:
    """Return the opener of reasoning that a prompt ends with, or "" if it has none."""
    prompt = prompt.rstrip()
    return next((opener for opener in _CLOSINGS if prompt.endswith(opener)), "")


def closing(prompt: str) -> str:
    """Return the text that closes the reasoning which a prompt opens at its end, or "" if it opens none."""
    return _CLOSINGS.get(opener_at_end(prompt), "")


def has_opener(text: str) -> bool:
    return any(opener in text for opener in _TAGS)


def opener_before(reply: str) -> str:
    """Return the opener that the prompt must have ended with, if the reply closes a block that it did not open."""
    markers = _find_markers(reply)
    for i, marker in enumerate(markers):
        if _closes_prompts_block(reply, markers, i):
            return _OPENERS.get(marker.name, _ANALYSIS)
    return ""


class Reasoning:
    """Finds reasoning in one tokenizer's tokens. Where a marker has a token, only that token counts as the marker.

    `opened` is the opener that the prompt left open, as `opened_by` returns it.
    """

    def __init__(self, tokenizer: Any, added: dict[str, int]) -> None:
        """`added` holds the id of each of the tokenizer's added tokens."""
        self.tokenizer = tokenizer
        self.is_harmony = all(marker in added for marker in _HARMONY)
        markers = list(MARKERS)
        if self.is_harmony:
            markers += [_START, _CHANNEL, _MESSAGE, _END]  # RETURN is a stop token
        self._ids = {marker: added[marker] for marker in markers if marker in added}
        self._names = {token: marker for marker, token in self._ids.items()}
        self.spelt_openers = tuple(opener for opener in _TAGS if opener not in added)
        self.unknown: dict[int, str] = {}  # tokens that seem to mark reasoning, in a format that is not in the table
        for name, token in added.items():
            if _LOOKS_LIKE_A_MARKER.fullmatch(name) and name not in markers:
                self.unknown[token] = name

    def opened_by(self, prompt: Tokens, *, anywhere: bool) -> str:
        """Return the opener at a prompt's end or, with `anywhere`, an unclosed one that some reasoning follows."""
        tail, markers = self._decode(prompt[-_OPENER_TOKENS:])
        opener = opener_at_end(tail)
        if opener and any(marker.start == tail.rindex(opener) for marker in markers):
            return opener
        if anywhere:
            return self.left_open(prompt)
        return ""

    def left_open(self, tokens: Tokens, opened: str = "") -> str:
        """Return the opener of the block that the tokens end in. It is quick: it sees only markers that are tokens."""
        last_markers = [self._names[token] for token in tokens if token in self._names][-2:]
        if not last_markers:
            return opened if opened.startswith(tuple(self._ids)) else ""
        if last_markers[-1] in _TAGS:
            return last_markers[-1]
        if last_markers == [_CHANNEL, _MESSAGE]:
            name_start = len(tokens) - tokens[::-1].index(self._ids[_CHANNEL])
            channel, _ = self._decode(tokens[name_start : name_start + 6])
            if not _is_final(channel):
                return _ANALYSIS
        return ""

    def begins(self, tokens: Tokens, opened: str) -> bool:
        """Return whether the tokens begin with reasoning."""
        return self.split(tokens[:_OPENER_TOKENS], opened) is not None

    def split(self, tokens: Tokens, opened: str) -> Parts | None:
        """Return the reasoning and the answer, or None if the model did not reason."""
        text, markers = self._decode(tokens, opened)
        blocks = _find_blocks(text, markers)
        if not blocks:
            return None
        return Parts(_reasoning_in(blocks), _replace_blocks(text, blocks, ""))

    def _decode(self, tokens: Tokens, opened: str = "") -> tuple[str, list[_Marker]]:
        """Return the text, with no special tokens but the markers, and the markers in it that count."""
        text = opened
        token_starts = {match.start() for match in _MARKER.finditer(opened) if match[0] in self._ids}
        for is_marker, run in groupby(tokens, self._names.__contains__):
            if is_marker:
                for token in run:
                    token_starts.add(len(text))
                    text += self._names[token]
            else:
                text += self.tokenizer.decode(list(run), skip_special_tokens=True, clean_up_tokenization_spaces=False)

        markers = []
        for marker in _find_markers(text):
            if marker.start in token_starts:
                markers.append(marker._replace(is_token=True))
            elif marker.name in MARKERS and marker.name not in self._ids:
                markers.append(marker)
        return text, markers


def _blocks_in_text(text: str) -> list[_Block]:
    bare = _BARE_HARMONY.match(text)
    if bare:
        return [_Block(0, bare.end(), bare[1])]
    return _find_blocks(text, _find_markers(text))


def _find_markers(text: str) -> list[_Marker]:
    matches = list(_MARKER.finditer(text))
    if not matches:
        return []
    outside_code = _CODE.sub(lambda code: " " * len(code[0]), text)
    markers = []
    for match in matches:
        name = _NAMES[match[0].lower()]
        if name.startswith("[") and match[0] != name:  # <Think> is a tag, but [Think] is a word
            continue
        is_mention = outside_code[match.start()] == " " or bool(_MENTION.match(text, match.start()))
        markers.append(_Marker(name, match.start(), match.end(), False, is_mention))
    return markers


def _find_blocks(text: str, markers: list[_Marker]) -> list[_Block]:
    """Return, in order, all that is not the answer.

    A block opens before any word of the answer. Later, only a marker's own token opens one, and only if the answer
    does not just mention it.
    """
    blocks: list[_Block] = []
    for i, marker in enumerate(markers):
        answer_start = blocks[-1].end if blocks else 0
        if marker.start < answer_start:
            continue
        is_leading = not text[answer_start : marker.start].strip()
        is_meant = marker.is_token and (marker.name in _HARMONY or not marker.is_mention)
        if marker.name in _TAGS and (is_leading or is_meant):
            blocks.append(_tagged_block(text, marker, markers[i + 1 :]))
        elif marker.name in (_START, _CHANNEL) and (is_leading or is_meant):
            blocks.append(_harmony_block(text, marker, markers[i + 1 :]))
        elif not blocks and _closes_prompts_block(text, markers, i):
            blocks.append(_Block(0, marker.end, text[: marker.start]))
        elif is_meant or _ends_message(text, marker):
            blocks.append(_Block(marker.start, marker.end))
    return blocks


def _tagged_block(text: str, opener: _Marker, later: list[_Marker]) -> _Block:
    closer = _first_meant([marker for marker in later if marker.name == _TAGS[opener.name]])
    if closer:
        block = _Block(opener.start, closer.end, text[opener.end : closer.start])
    else:
        block = _Block(opener.start, len(text), text[opener.end :])
    if opener.name == "<|channel>":
        return block._replace(reasoning=block.reasoning.removeprefix("thought"))
    return block


def _harmony_block(text: str, first: _Marker, later: list[_Marker]) -> _Block:
    """Return a header, such as `<|channel|>analysis<|message|>`, with its message unless that is the answer."""
    later = [marker for marker in later if marker.name in _HARMONY]
    if not later:
        return _Block(first.start, len(text))
    message = later[0]
    if message.name != _MESSAGE:
        return _Block(first.start, message.start)
    if first.name == _START or _is_final(text[first.end : message.start]):
        return _Block(first.start, message.end)
    closer = _first_meant([marker for marker in later if marker.name in (_END, RETURN)])
    if not closer:
        closer = _first_meant(later[1:])
    if not closer:
        return _Block(first.start, len(text), text[message.end :])
    end = closer.end if closer.name in (_END, RETURN) else closer.start
    return _Block(first.start, end, text[message.end : closer.start])


def _first_meant(closers: list[_Marker]) -> _Marker | None:
    """Return the closer that ends an open block. Reasoning may mention the closer before it uses it."""
    for closer in closers:
        if not closer.is_mention or (closer.is_token and closer.name in _HARMONY):
            return closer
    return next(iter(closers), None)


def _closes_prompts_block(text: str, markers: list[_Marker], i: int) -> bool:
    """Return whether `markers[i]` closes a block that was opened before the text began."""
    closer = markers[i]
    if closer.is_mention:
        return False
    if closer.name == _END:
        return text.startswith(_CLOSINGS[_ANALYSIS], closer.start) and _MESSAGE not in text[: closer.start]
    if closer.name not in _OPENERS:
        return False
    if i == 0 or markers[i - 1].name != _OPENERS[closer.name]:
        return True
    # The two are a pair that an answer shows, unless the opener is a word in a sentence and the closer begins a line.
    opener = markers[i - 1]
    return opener.is_mention and text[opener.end] != "\n" and text[closer.start - 1] == "\n"


def _ends_message(text: str, marker: _Marker) -> bool:
    if marker.name not in (_END, RETURN) or marker.is_mention:
        return False
    rest = text[marker.end :].lstrip()
    return not rest or rest.startswith(_HARMONY)


def _is_final(channel: str) -> bool:
    return channel.lstrip().startswith("final")


def _reasoning_in(blocks: list[_Block]) -> str:
    return "\n\n".join(block.reasoning.strip() for block in blocks if block.reasoning.strip())


def _replace_blocks(text: str, blocks: list[_Block], filler: str) -> str:
    """Return the text with `filler` in place of each character of the blocks."""
    for block in reversed(blocks):
        text = text[: block.start] + filler * (block.end - block.start) + text[block.end :]
    return text
