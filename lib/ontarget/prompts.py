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
from ontarget.values import has_text, is_missing

INSTRUCTION_STYLES = ("plain", "SLP", "ELP", "ELP_out", "TLP", "TLP_out", "ICL1", "ICL2")
_LINE_STYLES = ("basic", "basic_en", "masterful", "basic_authors", "basic_en_authors", "masterful_authors")
TRANSLATION_STYLES = (*_LINE_STYLES, "chat", "chat_icl")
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

_STYLE_WITHOUT = {  # each key of a phrase book, and the nearest style that does not need it
    "answer_in": "ELP",
    "answer_in_out": "ELP_out",
    "example_prompt": "ELP",
    "example_answer": "ELP",
    "example_sentence": "chat",
    "translate": "basic_en",
}
_PHRASE_OF_STYLE = {"TLP": "answer_in", "TLP_out": "answer_in_out", "ICL1": "example_prompt", "ICL2": "example_prompt"}
_ALPACA = "Below is an instruction that describes a task. Write a response that appropriately completes the request."

PhraseFiles = str | Path | Iterable[str | Path] | None
Message = tuple[str, str]  # (role, text)


class Phrases:
    """The built-in phrase books, one for each language, with a user's own files or folders laid over them."""

    def __init__(self, extra: PhraseFiles = None) -> None:
        if isinstance(extra, str | Path):
            extra = [extra]
        self.books: dict[str, dict] = {}
        for place in map(Path, [DATA / "languages", *(extra or [])]):
            paths = sorted(place.glob("*.y*ml")) if place.is_dir() else [place]
            for path in paths:
                book = _read_book(path)
                language = languages.variety(book.get("language", path.stem))
                self.books.setdefault(language, {}).update(book)

    def get(self, language: str, key: str) -> str:
        """Return a variety's phrase. That of the bare language serves, if it is in the right script."""
        phrase = self.books.get(language, {}).get(key)
        if phrase:
            return phrase
        phrase = self.books.get(languages.tag(language), {}).get(key, "")
        if _is_in_script(phrase, language):
            return phrase
        raise InputError(
            f"No {key!r} phrase for {languages.name(language)} ({language}). Use style={_STYLE_WITHOUT[key]!r}, which "
            f"needs none. Or write a YAML file with 'language: {language}' and '{key}: ...' (see "
            "data/languages/fr.yaml) and pass it as phrases=."
        )

    def nearest_style(self, style: str, language: str) -> str:
        """Return the style, or its English form if the language lacks the phrase for it."""
        if style in _PHRASE_OF_STYLE:
            try:
                self.get(language, _PHRASE_OF_STYLE[style])
            except InputError:
                return _STYLE_WITHOUT[_PHRASE_OF_STYLE[style]]
        return style

    def name(self, language: str, written_in: str) -> str:
        """Return a language's name, in the grammatical form that the translation header of `written_in` needs."""
        names = self.books.get(written_in, {}).get("names", {})
        return names.get(language) or languages.name(language, written_in)

    def header(self, source: str, target: str, written_in: str) -> str:
        """Return "Translate English to French:", or the like."""
        header = self.get(written_in, "translate")
        header = header.replace("{source}", self.name(source, written_in))
        return header.replace("{target}", self.name(target, written_in))


def _is_in_script(phrase: str, variety: str) -> bool:
    if variety == "zh-Hant":  # Unicode has one script for both, and bare Chinese is Simplified
        return False
    without_fields = regex.sub(r"\{\w+\}", "", phrase)
    return bool(regex.search(f"[{languages.script_class(variety)}]", without_fields))


def _read_book(path: Path) -> dict:
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # it keeps every scalar a string, so `no` stays Norwegian
    try:
        book = yaml.load(path.read_bytes(), loader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(
            f"Cannot read the phrase file {path}: {first_line(error)}. It must be YAML in UTF-8."
        ) from error
    if not isinstance(book, dict):
        raise InputError(f"{path} must hold 'key: phrase' lines, as data/languages/fr.yaml does.")
    for key, value in book.items():
        check_choice(f"key in {path.name}:", key, ("language", "names", *_STYLE_WITHOUT))
        if not isinstance(value, dict if key == "names" else str):
            raise InputError(f"In {path}, {key!r} has the wrong form. Quote phrases, and give names as a mapping.")
    return book


class Styled(str):
    """A text that knows which `spans` the user's style wrote, and not a row. Control tokens are real only there."""

    spans: tuple[tuple[int, int], ...] = ()

    def owns(self, start: int, end: int) -> bool:
        """Return whether the style wrote all of these characters."""
        return any(first <= start and end <= last for first, last in self.spans)


def literal(text: str) -> Styled:
    """Return the text, marked so that all its control tokens are real."""
    styled = Styled(text)
    styled.spans = ((0, len(text)),)
    return styled


def _join(parts: Iterable[str]) -> Styled:
    """Join texts, and keep the spans of those that have any."""
    text = ""
    spans = []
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
        """Return the texts of the messages, a line each, without any chat markup."""
        parts = []
        for _, text in self.messages:
            parts += [text, "\n"]
        return _join([*parts, self.start])

    def alpaca(self) -> str:
        """Return the text in Alpaca's frame, for a model without a chat template."""
        system = [text for role, text in self.messages if role == "system"] or [_ALPACA]
        headings = {"user": "Instruction", "assistant": "Response"}
        turns = [f"### {headings.get(role, role)}:\n{text}" for role, text in self.messages if role != "system"]
        return "\n\n".join([*system, *turns, f"### Response:\n{self.start}"])


def is_translation(row: Mapping[str, Any]) -> bool:
    return has_text(row.get("source_text"))


def without_language(style: str) -> str:
    """Return the style if it says nothing of the wanted language, and else `plain`."""
    if style in INSTRUCTION_STYLES or "{language" in style:
        return "plain"
    return style


def check_style(style: Any) -> None:
    is_template = isinstance(style, str) and "{" in style
    if style is not None and style not in STYLES and not is_template:
        raise unknown("style", style, [*STYLES, "a template such as '{prompt} Reply in {language_name}.'"])


def frame(row: Mapping[str, Any], style: str, phrases: Phrases) -> Prompt:
    """Return what the model reads for this row under this style."""
    if style not in STYLES:
        return _template(row, style)
    column = "source_text" if style in TRANSLATION_STYLES else "prompt"
    if not has_text(row.get(column)):
        others = TRANSLATION_STYLES if is_translation(row) else INSTRUCTION_STYLES
        raise InputError(f"Style {style!r} needs {column!r}, which row {row['id']!r} lacks. Use: {', '.join(others)}.")
    if style == "raw":
        _check_nothing_dropped(row, style, row["prompt"])
        return Prompt(start=literal(row["prompt"]), labels=_english_labels(row))
    if style in INSTRUCTION_STYLES:
        return _instruction(row, style, phrases)
    if style in _LINE_STYLES:
        _check_nothing_dropped(row, style)
        return _line_translation(row, style, phrases)
    return _chat_translation(row, style, phrases)


def conversation(row: Mapping[str, Any], text: str) -> tuple[Message, ...]:
    """Return the row's `system` text, its earlier turns, and the user's turn: the row's passage and then `text`."""
    turns = _earlier_turns(row)
    if has_text(row.get("system")) and ("system", row["system"]) not in turns:
        turns.insert(0, ("system", row["system"]))
    if passage(row):
        text = _join([passage(row), "\n\n", text])
    return _with_tool_results_as_text((*turns, ("user", text)))


def _with_tool_results_as_text(turns: tuple[Message, ...]) -> tuple[Message, ...]:
    """Show each tool's result as a part of a user's turn, which every chat template and server takes."""
    if all(role != "tool" for role, _ in turns):
        return turns
    joined: list[Message] = []
    for role, text in turns:
        if role == "tool":
            role, text = "user", f"<tool_result>\n{text}\n</tool_result>"
        if joined and joined[-1][0] == role:
            text = _join([joined.pop()[1], "\n\n", text])
        joined.append((role, text))
    return tuple(joined)


def _earlier_turns(row: Mapping[str, Any]) -> list[Message]:
    history = row.get("history")
    if not isinstance(history, list):
        return []
    return [(turn["role"], text_of(turn["content"])) for turn in history if "is_silent" not in turn]


def _with_system(turns: tuple[Message, ...], addition: str) -> tuple[Message, ...]:
    """Return the turns with one system message: any that they have, followed by `addition`."""
    system_texts = [text for role, text in turns if role == "system"]
    others = [(role, text) for role, text in turns if role != "system"]
    return (("system", " ".join([*system_texts, addition])), *others)


def _check_nothing_dropped(row: Mapping[str, Any], style: str, shown: str = "", placed: Iterable[str] = ()) -> None:
    """Refuse a row with a system text, a passage or earlier turns that a style without chat turns would leave out.

    A text is not left out if it stands in `shown`, or if a template has `placed` its column.
    """
    texts: list[tuple[str, Any]] = [("system", row.get("system")), ("context", passage(row))]
    texts += [("history", text) for _, text in _earlier_turns(row)]
    for column, text in texts:
        if has_text(text) and column not in placed and text.strip() not in shown:
            chat_style = "chat" if is_translation(row) else "plain"
            raise InputError(
                f"Under style {style!r}, the model would not see the {column!r} of row {row['id']!r}. Use "
                f"style={chat_style!r}, or a template that begins with 'chat:' or names {{{column}}}. If the model "
                "is not meant to see it, drop or rename that column."
            )


def _instruction(row: Mapping[str, Any], style: str, phrases: Phrases) -> Prompt:
    """Return a prompt of Table 3 or 4 of *Respond in my Language*."""
    text = row["prompt"]
    language = languages.wanted(row)
    name = languages.name(language)
    turns = conversation(row, text)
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

    question = phrases.get(language, "example_prompt")
    answer = phrases.get(language, "example_answer")
    if style == "ICL1":
        return Prompt((*turns[:-1], ("user", question), ("assistant", answer), turns[-1]))
    with_example = (
        "Please answer questions in the same language. Here is an example:\n"
        f"Question: {question}\nAnswer in the same language: {answer}\nQuestion: {text}"
    )
    return Prompt(conversation(row, with_example), "Answer in the same language:")


def _line_translation(row: Mapping[str, Any], style: str, phrases: Phrases) -> Prompt:
    """Return a prompt of the Anti-LM paper: a header, the labelled source sentence, and the target's label."""
    source = row["source_language"]
    target = languages.wanted(row)
    written_in = source if style in ("basic", "basic_authors") else "en"
    source_name = phrases.name(source, written_in)
    target_name = phrases.name(target, written_in)
    header = phrases.header(source, target, written_in)
    if style.startswith("masterful"):
        header = (
            f"A {source_name} phrase is provided. The masterful {source_name} translator flawlessly translates the "
            f"phrase into {target_name}:"
        )
    sentence = row["source_text"]
    if style.endswith("_authors"):
        if not re.search("[.!?。！？؟।]$", sentence):
            sentence += "."
        body = f"{source_name}:{sentence}{target_name}:"
    else:
        body = f"{source_name}: {sentence}\n{target_name}:"
    return Prompt(start=f"{header}\n{body}", header=header, labels=(f"{source_name}:", f"{target_name}:"))


def _chat_translation(row: Mapping[str, Any], style: str, phrases: Phrases) -> Prompt:
    """Return the zero-shot or the one-shot prompt of Sennrich et al. 2024."""
    source = row["source_language"]
    target = languages.wanted(row)
    header = f"Translate to {languages.name(target)}"
    start = "Sure, here's the translation:\n"
    system = (
        f"You are a machine translation system that translates sentences from {languages.name(source)} to "
        f"{languages.name(target)}. You just respond with the translation, without any additional comments."
    )
    if style == "chat_icl":
        system += (
            f"\n\nExample instruction:\n{phrases.get(source, 'example_sentence')}\n\n{header}"
            f"\n\nExample response:\n{start}{phrases.get(target, 'example_sentence')}"
        )
    turns = conversation(row, f"{row['source_text']}\n\n{header}")
    return Prompt(_with_system(turns, system), start, header, _english_labels(row))


def _english_labels(row: Mapping[str, Any]) -> tuple[str, ...]:
    if not is_translation(row):
        return ()
    return (f"{languages.name(row['source_language'])}:", f"{languages.name(languages.wanted(row))}:")


def _template(row: Mapping[str, Any], style: str) -> Prompt:
    """Fill in a user's template. After `chat:` it is the user's turn, and otherwise the whole text."""
    template = style.removeprefix("chat:")
    values = _template_values(row)
    try:
        text = _fill(template, values)
    except KeyError as error:
        raise unknown(f"template field (row {row['id']!r})", error.args[0], values) from None
    except (ValueError, IndexError, AttributeError, TypeError) as error:
        raise InputError(f"The template {style!r} is malformed: {error}. Write a literal brace twice.") from None

    header = None
    first_line_of_template = template.split("\n")[0]
    if is_translation(row) and "source_text" not in _columns_in(first_line_of_template):
        header = _fill(first_line_of_template, values)

    placed = _columns_in(template)
    if not style.startswith("chat:"):
        _check_nothing_dropped(row, style, text, placed)
        return Prompt((), text, header, _english_labels(row))
    unplaced = {column: value for column, value in row.items() if column == "history" or column not in placed}
    return Prompt(conversation(unplaced, text), "", header, _english_labels(row))


def _template_values(row: Mapping[str, Any]) -> dict[str, Any]:
    values = {column: value for column, value in row.items() if not is_missing(value)}
    language = languages.wanted(row)
    values["language_name"] = languages.name(language)
    values["language_native"] = languages.name(language, language)
    if is_translation(row):
        values["source_language_name"] = languages.name(row["source_language"])
    if isinstance(values.get("context"), list):
        values["context"] = _Passages(values["context"])
    return values


class _Passages(list):
    """Several passages. `{context}` gives them all as one text, and `{context[0]}` the first."""

    def __format__(self, spec: str) -> str:
        return format(passage({"context": self}), spec)


def _columns_in(template: str) -> set[str]:
    """Return the columns that a template names, as in `{prompt}` or `{context[0]}`."""
    columns = set()
    for _, field, _, _ in string.Formatter().parse(template):
        if field:
            columns.add(re.split(r"[.\[]", field)[0])
    return columns


def _fill(template: str, values: Mapping[str, Any]) -> Styled:
    """Return `template.format_map(values)`, with the template's own parts marked."""
    parts: list[str] = []
    for fixed_text, field, spec, conversion in string.Formatter().parse(template):
        parts.append(literal(fixed_text))
        if field is None:
            continue
        if conversion:
            field += f"!{conversion}"
        parts.append(f"{{{field}:{spec}}}".format_map(values))
    return _join(parts)
