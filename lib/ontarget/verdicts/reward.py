"""`ot.reward`: the verdict as a reward for reinforcement learning."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.data import chats
from ontarget.errors import InputError
from ontarget.values import has_text
from ontarget.verdicts.detectors import Choice
from ontarget.verdicts.score import score


def reward(
    prompts: Sequence[Any],
    completions: Sequence[Any],
    *,
    language: str | Sequence[str | None] | None = None,
    script: Sequence[str | None] | None = None,
    source_text: Sequence[str] | None = None,
    detector: Choice = "auto",
    **_: Any,
) -> list[float | None]:
    """1 for each completion whose verdict is `ok`, and else 0. Pass it to TRL as `reward_funcs=ot.reward`.

    Prompts and completions are texts or lists of messages. TRL passes a data set's columns `language`, `script` and,
    for translation, `source_text`. Without a language, that of the user's turn is wanted; where that cannot be told,
    the reward is None, which TRL leaves out.
    """
    wanted = [language] * len(prompts) if language is None or isinstance(language, str) else language
    if source_text is not None and any(has_text(x) and not has_text(tag) for x, tag in zip(source_text, wanted)):
        raise InputError("A translation must name the language to translate into. Give the rows a 'language' column.")
    turns = [[{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt for prompt in prompts]
    rows = chats.with_history(pd.DataFrame({"messages": turns})).assign(
        answer=[said if isinstance(said, str) else _last_reply(said) for said in completions],
        language=[tag if has_text(tag) else languages.AUTO for tag in wanted],
        script=script,
        source_text=source_text,
    )
    scored = score(rows, detector=detector)
    return [
        None if tag == languages.UNKNOWN else float(v == "ok") for tag, v in zip(scored["language"], scored["verdict"])
    ]


def _last_reply(turns: Sequence[dict]) -> str:
    return next((chats.text_of(turn.get("content")) for turn in reversed(turns) if turn["role"] == "assistant"), "")
