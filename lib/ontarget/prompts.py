"""Prompt styles and phrase books: from a row of prompts to the text that a model reads."""

import re
import string
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regex
import yaml

from ontarget import languages
from ontarget.data.chats import passage, text_of
from ontarget.errors import InputError, check_choice, first_line, unknown
from ontarget.storage import DATA
from ontarget.values import has_text

_WITHOUT = {  # each phrase, and the nearest style that does without it
    "answer_in": "ELP",
    "answer_in_out": "ELP_out",
    "example_prompt": "ELP",
    "example_answer": "ELP",
    "example_sentence": "chat",
    "translate": "basic_en",
}
PhraseFiles = str | Path | Iterable[str | Path] | None


class Phrases:
    """The built-in books, with a user's own files or folders laid over them."""

    def __init__(self, extra: PhraseFiles = None) -> None:
        self.books: dict[str, dict] = {}
        given = [extra] if isinstance(extra, str | Path) else list(extra or [])
        for place in (DATA / "languages", *map(Path, given)):
            for path in sorted(place.glob("*.y*ml")) if place.is_dir() else [place]:
                book = _read(path)
                self.books.setdefault(languages.variety(book.get("language", path.stem)), {}).update(book)

    def get(self, language: str, key: str) -> str:
        """A variety's phrase. The bare language's serves if it is in the right script."""
        phrase = self.books.get(language, {}).get(key)
        if not phrase and _is_in_script(bare := self.books.get(languages.tag(language), {}).get(key, ""), language):
            phrase = bare
        if not phrase:
            raise InputError(
                f"No {key!r} phrase for {languages.name(language)} ({language}). Use style={_WITHOUT[key]!r}, which "
                f"needs none. Or write a YAML file with 'language: {language}' and '{key}: ...' (see "
                "data/languages/fr.yaml) and pass it as phrases=."
            )
        return phrase

    def name(self, language: str, written_in: str) -> str:
        """A language's name, in the grammatical form that the translation header of `written_in` needs."""
        return self.books.get(written_in, {}).get("names", {}).get(language) or languages.name(language, written_in)

    def header(self, source: str, target: str, written_in: str) -> str:
        header = self.get(written_in, "translate").replace("{source}", self.name(source, written_in))
        return header.replace("{target}", self.name(target, written_in))


def _is_in_script(phrase: str, variety: str) -> bool:
    if variety == "zh-Hant":  # Unicode has one script for both, and bare Chinese is Simplified
        return False
    return bool(regex.search(f"[{languages.script_class(variety)}]", regex.sub(r"\{\w+\}", "", phrase)))


def _read(path: Path) -> dict:
    try:  # The base loader keeps every scalar a string, so `no` stays Norwegian.
        book = yaml.load(path.read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (OSError, yaml.YAMLError) as error:
        raise InputError(
            f"Cannot read the phrase file {path}: {first_line(error)}. It must be YAML in UTF-8."
        ) from error
    if not isinstance(book, dict):
        raise InputError(f"{path} must hold 'key: phrase' lines, as data/languages/fr.yaml does.")
    for key, value in book.items():
        check_choice(f"key in {path.name}:", key, ("language", "names", *_WITHOUT))
        if not isinstance(value, dict if key == "names" else str):
            raise InputError(f"In {path}, {key!r} has the wrong form. Quote phrases, and give names as a mapping.")
    return book


INSTRUCTION_STYLES = ("plain", "SLP", "ELP", "ELP_out", "TLP", "TLP_out", "ICL1", "ICL2")
_LINE_STYLES = ("basic", "basic_en", "masterful")
TRANSLATION_STYLES = (*_LINE_STYLES, *(f"{style}_authors" for style in _LINE_STYLES), "chat", "chat_icl")
STYLES = ("raw", *INSTRUCTION_STYLES, *TRANSLATION_STYLES)
STYLE_TITLES = {
    "plain": "no language prompt",
    "SLP": "system prompt",
    "ELP": "English language prompt",
    "ELP_out": "English language prompt in the reply",
    "TLP": "language prompt in the question",
    "TLP_out": "language prompt",
    "ICL1": "example as a turn",
    "ICL2": "example in the question",
    "basic": "source-language instruction",
    "basic_en": "English instruction",
    "masterful": "masterful prompt",
    "basic_authors": "source-language instruction, authors' layout",
    "basic_en_authors": "English instruction, authors' layout",
    "masterful_authors": "masterful prompt, authors' layout",
    "chat": "chat prompt",
    "chat_icl": "chat prompt with an example",
}

Message = tuple[str, str]  # (role, text)
_ALPACA = "Below is an instruction that describes a task. Write a response that appropriately completes the request."


class Styled(str):
    """A text with `spans` that the user's style wrote, and not a row. Control tokens are real only there."""

    spans: tuple[tuple[int, int], ...] = ()

    def owns(self, start: int, end: int) -> bool:
        return any(first <= start and end <= last for first, last in self.spans)


def own(text: str) -> Styled:
    """A text whose control tokens are all meant."""
    styled = Styled(text)
    styled.spans = ((0, len(text)),)
    return styled


def _joined(parts: Iterable[str]) -> Styled:
    text, spans = "", []
    for part in parts:
        if isinstance(part, Styled):
            spans += [(len(text) + first, len(text) + last) for first, last in part.spans]
        text += part
    styled = Styled(text)
    styled.spans = tuple(spans)
    return styled


@dataclass(frozen=True)
class Prompt:
    """Chat messages and the start of the assistant's turn. Without messages, `start` is the whole text."""

    messages: tuple[Message, ...] = ()
    start: str = ""
    header: str | None = None  # the translation instruction alone: u
    labels: tuple[str, ...] = ()  # language labels, which end a translation

    def plain(self) -> str:
        return _joined([*(part for _, text in self.messages for part in (text, "\n")), self.start])

    def alpaca(self) -> str:
        system = [text for role, text in self.messages if role == "system"] or [_ALPACA]
        titles = {"user": "Instruction", "assistant": "Response"}
        turns = [f"### {titles.get(role, role)}:\n{text}" for role, text in self.messages if role != "system"]
        return "\n\n".join([*system, *turns, f"### Response:\n{self.start}"])


def is_translation(row: Mapping[str, Any]) -> bool:
    return has_text(row.get("source_text"))


def check_style(style: Any) -> None:
    if style is not None and style not in STYLES and not (isinstance(style, str) and "{" in style):
        raise unknown("style", style, [*STYLES, "a template such as '{prompt} Reply in {language_name}.'"])


def conversation(row: Mapping[str, Any], text: str) -> tuple[Message, ...]:
    """The row's `system` text and earlier turns, and then the user's text, after the row's passage."""
    history = row.get("history")
    earlier = [(turn["role"], text_of(turn["content"])) for turn in history] if isinstance(history, list) else []
    if has_text(row.get("system")) and ("system", row["system"]) not in earlier:
        earlier.insert(0, ("system", row["system"]))
    return (*earlier, ("user", _joined([passage(row), "\n\n", text]) if passage(row) else text))


def _with_system(turns: tuple[Message, ...], text: str) -> tuple[Message, ...]:
    """One system message, with `text` after any that the row has."""
    system = " ".join([*(said for role, said in turns if role == "system"), text])
    return (("system", system), *(turn for turn in turns if turn[0] != "system"))


def unread(row: Mapping[str, Any], style: str) -> list[str]:
    """Which of the row's `system`, `context` and earlier `messages` a style without chat turns leaves out."""
    if style in INSTRUCTION_STYLES or style in ("chat", "chat_icl") or style.startswith("chat:"):
        return []
    left = [name for name in ("system", "context") if has_text(row.get(name)) and name not in _fields(style)]
    return [*left, "messages"] if isinstance(row.get("history"), list) and row["history"] else left


def _fields(template: str) -> set[str | None]:
    return {part[1] for part in string.Formatter().parse(template)}


def frame(row: Mapping[str, Any], style: str, phrases: Phrases) -> Prompt:
    if style not in STYLES:
        return _template(row, style)
    needs = "source_text" if style in TRANSLATION_STYLES else "prompt"
    if not has_text(row.get(needs)):
        others = TRANSLATION_STYLES if is_translation(row) else INSTRUCTION_STYLES
        raise InputError(f"Style {style!r} needs {needs!r}, which row {row['id']!r} lacks. Use: {', '.join(others)}.")
    if style == "raw":
        return Prompt(start=own(row["prompt"]), labels=_english_labels(row))
    if style in INSTRUCTION_STYLES:
        return _instruction(row, style, phrases)
    if style.startswith("chat"):
        return _chat_translation(row, style, phrases)
    return _line_translation(row, style, phrases)


def _instruction(row: Mapping[str, Any], style: str, phrases: Phrases) -> Prompt:
    text, language = row["prompt"], languages.wanted(row)
    name, turns = languages.name(language), conversation(row, text)
    if style == "plain":
        return Prompt(turns)
    if style == "SLP":
        return Prompt(_with_system(turns, f"You are a helpful assistant who always speaks in {name}."))
    if style == "ELP":
        return Prompt(conversation(row, f"{text} Answer in {name}."))
    if style == "ELP_out":
        return Prompt(turns, f"Answer in {name}:")
    if style == "TLP":
        return Prompt(conversation(row, f"{text} {phrases.get(language, 'answer_in')}"))
    if style == "TLP_out":
        return Prompt(turns, phrases.get(language, "answer_in_out"))
    question, answer = phrases.get(language, "example_prompt"), phrases.get(language, "example_answer")
    if style == "ICL1":
        return Prompt((*turns[:-1], ("user", question), ("assistant", answer), turns[-1]))
    lesson = (
        "Please answer questions in the same language. Here is an example:\n"
        f"Question: {question}\nAnswer in the same language: {answer}\nQuestion: {text}"
    )
    return Prompt(conversation(row, lesson), "Answer in the same language:")


def _english_labels(row: Mapping[str, Any]) -> tuple[str, ...]:
    pair = (row["source_language"], languages.wanted(row)) if is_translation(row) else ()
    return tuple(f"{languages.name(language)}:" for language in pair)


def _line_translation(row: Mapping[str, Any], style: str, phrases: Phrases) -> Prompt:
    source, target, x = row["source_language"], languages.wanted(row), row["source_text"]
    written_in = source if style.removesuffix("_authors") == "basic" else "en"
    first, second = phrases.name(source, written_in), phrases.name(target, written_in)
    header = phrases.header(source, target, written_in)
    if style.startswith("masterful"):
        header = (
            f"A {first} phrase is provided. The masterful {first} translator flawlessly translates the phrase "
            f"into {second}:"
        )
    if style.endswith("_authors"):
        ended = x if re.search("[.!?。！？؟।]$", x) else f"{x}."
        body = f"{first}:{ended}{second}:"
    else:
        body = f"{first}: {x}\n{second}:"
    return Prompt(start=f"{header}\n{body}", header=header, labels=(f"{first}:", f"{second}:"))


def _chat_translation(row: Mapping[str, Any], style: str, phrases: Phrases) -> Prompt:
    source, target = row["source_language"], languages.wanted(row)
    header, start = f"Translate to {languages.name(target)}", "Sure, here's the translation:\n"
    system = (
        f"You are a machine translation system that translates sentences from {languages.name(source)} to "
        f"{languages.name(target)}. You just respond with the translation, without any additional comments."
    )
    if style == "chat_icl":
        system += (
            f"\n\nExample instruction:\n{phrases.get(source, 'example_sentence')}\n\n{header}"
            f"\n\nExample response:\n{start}{phrases.get(target, 'example_sentence')}"
        )
    turns = _with_system(conversation(row, f"{row['source_text']}\n\n{header}"), system)
    return Prompt(turns, start, header, _english_labels(row))


def _template(row: Mapping[str, Any], style: str) -> Prompt:
    fields = {key: value for key, value in row.items() if value is not None and value == value}  # NaN is no value
    wanted = languages.wanted(row)
    fields["language_name"], fields["language_native"] = languages.name(wanted), languages.name(wanted, wanted)
    if is_translation(row):
        fields["source_language_name"] = languages.name(row["source_language"])
    template = style.removeprefix("chat:")
    try:
        text = _filled(template, fields)
    except KeyError as error:
        raise unknown(f"template field (row {row['id']!r})", error.args[0], fields) from None
    except (ValueError, IndexError, AttributeError, TypeError) as error:
        raise InputError(f"The template {style!r} is malformed: {error}. Write a literal brace twice.") from None
    first = template.split("\n")[0]
    has_header = is_translation(row) and "source_text" not in _fields(first)
    header = _filled(first, fields) if has_header else None
    if style.startswith("chat:"):
        placed = dict.fromkeys(filter(None, _fields(template) - {"history"}))  # the template has put these in itself
        return Prompt(conversation({**row, **placed}, text), "", header, _english_labels(row))
    return Prompt((), text, header, _english_labels(row))


def _filled(template: str, fields: Mapping[str, Any]) -> Styled:
    """`template.format_map(fields)`, knowing which parts are the template's own."""
    parts: list[str] = []
    for literal, name, spec, conversion in string.Formatter().parse(template):
        parts.append(own(literal))
        if name is not None:
            field = f"{name}!{conversion}" if conversion else name
            parts.append(f"{{{field}:{spec}}}".format_map(fields))
    return _joined(parts)
