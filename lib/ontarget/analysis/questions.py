"""From multiple-choice items to tokens: Okapi's frames, and as many of the shots as fit."""

import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from ontarget.columns import MULTIPLE_CHOICE
from ontarget.errors import InputError, check_columns, check_number
from ontarget.models.tokenising import Codec, Tokens


@dataclass(frozen=True)
class Question:
    """One item. Its shots stay text until its turn comes: the tokens of a whole benchmark would take gigabytes."""

    id: Any
    text: str
    shots: list[str]
    options: list[Tokens]
    room: int  # the tokens that the longest option leaves for the prefix

    def prefix(self, codec: Codec) -> tuple[Tokens, int]:
        """Return the tokens that are read before each option, and how many shots they hold: the last that fit."""

        def encode(dropped: int) -> Tokens:
            return codec.text("".join(self.shots[dropped:]) + self.text)

        def fits(dropped: int) -> bool:
            return len(encode(dropped)) <= self.room

        whole = encode(0)
        if len(whole) <= self.room:
            return whole, len(self.shots)
        dropped = bisect_left(range(len(self.shots)), True, lo=1, key=fits)
        return encode(dropped), len(self.shots) - dropped


def pose(
    codec: Codec, items: pd.DataFrame, examples: pd.DataFrame | None, shots: int, seed: int | None, limit: int
) -> list[Question]:
    """Return every item as a question of at most `limit` tokens. A bad item is refused now, and not hours later."""
    solved_examples = {}
    if shots and examples is not None:
        solved_examples = _solved_by_language(examples, set(items["language"]))
    questions = []
    for item in items.to_dict("records"):
        _check_options(item["id"], item["options"])
        if isinstance(item["label"], str):
            raise InputError(f"The label of row {item['id']!r} must be a number: the right option's place, from 0.")
        pool = [text for prompt, text in solved_examples.get(item["language"], []) if prompt != item["prompt"]]
        if len(pool) < shots:
            raise InputError(
                f"{shots} shots need as many {item['language']!r} examples, not {len(pool)}. Lower shots=."
            )
        if seed is not None:
            pool = random.Random(f"{seed}|{item['id']}").sample(pool, shots)
        questions.append(_question(codec, item, pool[:shots], limit))
    return questions


def frame(item: Mapping[str, Any]) -> str:
    """Return an item in Okapi's English frame, up to where its answer begins."""
    text = f"Question: {item['prompt']}\n"
    if item["task"] == "m_mmlu":
        text += "Choices:\n"
        for letter, option in zip("ABCDE", item["options"]):
            text += f"{letter}. {option}\n"
    return text + "Answer:"


def _solved_by_language(examples: pd.DataFrame, languages: set[str]) -> dict[str, list[tuple[str, str]]]:
    """Return each language's examples, as pairs of the prompt and the framed text with its answer."""
    check_columns(examples, [name for name in MULTIPLE_CHOICE if name != "id"], "multiple_choice(examples=...)")
    solved = defaultdict(list)
    for number, example in enumerate(examples.to_dict("records"), 1):
        if example["language"] not in languages:
            continue
        options = example["options"]
        _check_options(example.get("id", number), options)
        check_number(f"The label of example {number}", example["label"], 0, len(options) - 1, whole=True)
        text = f"{frame(example)} {options[example['label']]}\n\n"
        solved[example["language"]].append((example["prompt"], text))
    return solved


def _check_options(row_id: Any, options: Any) -> None:
    if not is_list_like(options) or not len(options) or not all(isinstance(option, str) for option in options):
        raise InputError(f"Row {row_id!r} has the options {options!r}. Give a list of texts.")


def _question(codec: Codec, item: Mapping[str, Any], shots: list[str], limit: int) -> Question:
    text = frame(item)
    length = len(codec.text(text))
    options = [codec.text(f"{text} {option}")[length:] for option in item["options"]]
    longest_option = max(map(len, options))
    if length + longest_option > limit:
        raise InputError(
            f"Row {item['id']!r} is too long: even with no shots, its question and longest option have "
            f"{length + longest_option} tokens, and the limit is {limit}. Leave the row out, or raise max_tokens if "
            "the model reads more."
        )
    return Question(item["id"], text, shots, options, room=limit - longest_option)
