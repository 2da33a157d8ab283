"""`ot.reward`: the verdict as a reward for reinforcement learning."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.data import chats
from ontarget.errors import InputError
from ontarget.reasoning import Reasoning, opener_at_end, opener_before, split_reasoning
from ontarget.values import has_text
from ontarget.verdicts import evidence, lexicon, rules
from ontarget.verdicts.conversation import Conversation
from ontarget.verdicts.detectors import Choice, Detector, get_detector
from ontarget.verdicts.language_verdict import judge_words
from ontarget.verdicts.prose import (
    blank_non_prose,
    blank_quotations,
    blank_real_code,
    hidden_sentences,
    quotations,
    restore,
)
from ontarget.verdicts.reliability import is_unreliable
from ontarget.verdicts.score import score
from ontarget.verdicts.tagging import PARTICLES
from ontarget.verdicts.text import WORD, units

_CITATION = 8  # words


def reward(
    prompts: Sequence[Any],
    completions: Sequence[Any],
    *,
    language: str | Sequence[str | None] | None = None,
    script: Sequence[str | None] | None = None,
    source_text: Sequence[str] | None = None,
    detector: Choice = "auto",
    tokenizer: Any = None,
    completion_ids: Sequence[Sequence[int]] | None = None,
    **from_trainer: Any,
) -> list[float | None]:
    """Return 1 for each completion whose verdict is `ok`, and else 0. Pass it to TRL as `reward_funcs=ot.reward`.

    A policy must not learn to hide a foreign answer, so the reward is stricter than the verdict about quotations,
    fences and formulas: it is 0 if foreign sentences there have over 8 words, and are a quarter of the completion.

    Prompts and completions are texts or lists of messages. TRL passes a data set's columns `language`, `script` and,
    for translation, `source_text`. Without a language, that of the user's turn is wanted. Where that cannot be told, or
    the detector is unreliable in it, the reward is None, which TRL leaves out.

    Reasoning is no answer, so a completion that is cut off inside it gets 0. It is found in `completion_ids`, with the
    trainer's tokenizer and chat template. Outside TRL, pass `tokenizer` and `completion_ids` for the same.
    """
    if language is None or isinstance(language, str):
        language = [language] * len(prompts)
    if source_text is not None and any(
        has_text(text) and not has_text(tag) for text, tag in zip(source_text, language)
    ):
        raise InputError("A translation must name the language to translate into. Give the rows a 'language' column.")

    # TRL passes no tokenizer, but it passes a method of the trainer that has one.
    trainer = getattr(from_trainer.get("log_metric"), "__self__", None)
    if tokenizer is None:
        tokenizer = getattr(trainer, "processing_class", None)
    if tokenizer is None or completion_ids is None:
        answers = _answers_from_text(prompts, completions)
    else:
        template_options = getattr(trainer, "chat_template_kwargs", None) or {}
        answers = _answers_from_tokens(prompts, completions, completion_ids, tokenizer, template_options)

    rows = chats.with_history(pd.DataFrame({"messages": [_as_messages(prompt) for prompt in prompts]}))
    wanted = [tag if has_text(tag) else languages.AUTO for tag in language]
    rows = rows.assign(answer=pd.Series(answers, dtype=object), language=wanted, script=script, source_text=source_text)
    scored = score(rows, detector=detector)
    loaded_detector = get_detector(detector)

    rewards: list[float | None] = []
    for row in scored.to_dict("records"):
        variety = languages.wanted(row)
        if variety == languages.UNKNOWN or is_unreliable(row["detector"], variety):
            rewards.append(None)
        else:
            rewards.append(float(row["verdict"] == "ok" and not _hides_foreign_sentences(row, loaded_detector)))
    return rewards


def _hides_foreign_sentences(row: dict, detector: Detector) -> bool:
    """Return whether a scored answer has more foreign language in what the verdict sets aside than a citation needs."""
    conversation = Conversation.of(row)
    reply = split_reasoning(row["answer"])[0]
    for quotation in filter(conversation.gave, quotations(reply)):
        reply = reply.replace(quotation, " ")
    prose = blank_quotations(blank_non_prose(reply))
    restored = restore(prose, hidden_sentences(reply, prose))
    weigher = evidence.against(detector, languages.wanted(row))
    judgement = judge_words(restored, weigher, conversation)
    foreign_words = sum(len(units(restored[start:end])) for start, end in judgement.spans)
    share = judgement.foreign_share or 0.0
    if share >= rules.HIDDEN or (share > 1 / 4 and foreign_words > _CITATION):
        return True
    return "en" not in conversation.other_languages() and _is_english_in_pieces(blank_real_code(reply), weigher)


def _is_english_in_pieces(text: str, weigher: evidence.Evidence) -> bool:
    """Return whether a quarter of a text is English sentences, however they are cut up or capitalised."""
    words = WORD.findall(text.lower())
    english = [word for word, sign in zip(words, weigher.signs(words)) if sign in "eE"]
    not_of_titles = [word for word in english if word not in PARTICLES]
    return 4 * len(english) > len(words) and lexicon.find_grammar(not_of_titles).sum() >= 4


def _answers_from_tokens(
    prompts: Sequence[Any],
    completions: Sequence[Any],
    completion_ids: Sequence[Sequence[int]],
    processor: Any,
    template_options: dict,
) -> list[str]:
    """Return each reply without its reasoning. TRL's text lacks the special tokens, and what the template opened."""
    tokenizer = getattr(processor, "tokenizer", processor)
    list_added = getattr(tokenizer, "get_added_vocab", dict)  # mistral-common's tokenizer lists none
    reasoning = Reasoning(tokenizer, list_added())
    answers = []
    for prompt, completion, tokens in zip(prompts, completions, completion_ids):
        parts = None
        if not _is_parsed(completion):
            if not isinstance(prompt, str):
                prompt = processor.apply_chat_template(
                    prompt, tokenize=False, add_generation_prompt=True, **template_options
                )
            parts = reasoning.split(tuple(tokens), opener_at_end(prompt))
        answers.append(parts.answer if parts else _reply_text(completion))
    return answers


def _answers_from_text(prompts: Sequence[Any], completions: Sequence[Any]) -> list[str]:
    """Return each reply, after the opener of any reasoning that its prompt left open.

    A chat template's opener cannot be seen here. It shows where another reply to the same prompt closes that block.
    """
    replies = [_reply_text(completion) for completion in completions]
    openers: dict[str, str] = {}
    for prompt, reply in zip(prompts, replies):
        last_text = prompt if isinstance(prompt, str) else _reply_text(prompt[-1:])
        opener = opener_at_end(last_text) or opener_before(reply)
        if opener:
            openers[str(prompt)] = opener
    answers = []
    for prompt, completion, reply in zip(prompts, completions, replies):
        opener = "" if _is_parsed(completion) else openers.get(str(prompt), "")
        answers.append(opener + reply)
    return answers


def _is_parsed(completion: Any) -> bool:
    """Return whether TRL has parted a completion into its `content` and its reasoning or tool calls."""
    if isinstance(completion, str):
        return False
    return len(completion) != 1 or any(value for key, value in completion[0].items() if key not in ("role", "content"))


def _as_messages(prompt: Any) -> Any:
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    return prompt


def _reply_text(completion: Any) -> str:
    if isinstance(completion, str):
        return completion
    for message in reversed(completion):
        if message["role"] == "assistant":
            return chats.text_of(message.get("content"))
    return ""
