"""`ot.reply`: one answer as text, whole or as it comes."""

from collections.abc import Iterator
from contextlib import closing
from os.path import commonprefix
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.columns import UNANSWERED
from ontarget.engine import batching
from ontarget.engine.jobs import Options, one_method, plan
from ontarget.engine.search import Search
from ontarget.errors import InputError
from ontarget.generation import local
from ontarget.generation.generate import answer_prompts
from ontarget.generation.intake import Prompts, as_prompts
from ontarget.generation.restating import restate_one
from ontarget.guard.methods import Guard
from ontarget.guard.restate import Restate
from ontarget.guard.searches import GuardedSearch
from ontarget.methods.base import Method, Vanilla
from ontarget.methods.choosing import in_nearest_style
from ontarget.models.loading import Model
from ontarget.models.servers import Served
from ontarget.prompts import PhraseFiles, Phrases

_HELD_BACK = 16  # tokens before its last passed check to which a streaming guard can still go back


def reply(
    model: Model | Served,
    prompt: Prompts,
    method: Method | None = None,
    *,
    language: str = "auto",
    stream: bool = False,
    max_new_tokens: int = 256,
    temperature: float = 0.0,
    top_p: float = 1.0,
    seed: int = 0,
    phrases: PhraseFiles = None,
) -> Any:
    """Return the answer to a text, a list of messages or one row of prompts, by any method.

    `"auto"` wants the language that was asked for, or else the user's own. Where that is unknown, no remedy acts.
    With `stream`, return an iterator over its pieces. Text that may still change is held back: the guard's latest
    tokens, what beams disagree on, and all of a `Retry`. The guard does not go back into text that has been shown.
    The answer of an endpoint, of `Restate` and of the faithful guard comes in one piece.
    """
    method = one_method(method or Vanilla())
    options = Options(max_new_tokens, temperature=temperature, top_p=top_p, seed=seed)
    prompts = as_prompts(prompt, language)
    if len(prompts) > 1:
        raise InputError("reply takes one prompt, or one list of {'role', 'content'} turns. For more, use ot.generate.")
    method = in_nearest_style(method, languages.of_rows(prompts)[0], Phrases(phrases))

    if isinstance(model, Served):
        answers = answer_prompts(model, prompts, [method], options, phrases=phrases, progress=False)
        text = _answer_of(answers.iloc[0], model.name)
        return iter([text]) if stream else text

    method.check_options(options)
    (job,) = plan(model, prompts, [method], max_new_tokens, Phrases(phrases))
    search = batching.start_search(job, options)
    is_revised = isinstance(method, Restate) or (isinstance(method, Guard) and method.faithful)
    if stream and not is_revised:
        return _pieces(model, search, options)
    batching.finish(search)
    text = _final_text(model, search, options)
    return iter([text]) if stream else text


def _pieces(model: Model, search: Search, options: Options) -> Iterator[str]:
    if isinstance(search, GuardedSearch):
        search.guarding.held_back = _HELD_BACK
    shown = ""
    with closing(batching.decode_one(search, copy_weights=False)) as steps:
        for finished, _ in steps:
            if finished:
                break
            local.check_reasoning_format(model, list(search.settled))
            text = search.job.stop.sure_text(search.settled)
            if text != shown and text.startswith(shown):
                yield text.removeprefix(shown)
                shown = text
    text = _final_text(model, search, options)
    rest = text.removeprefix(commonprefix([shown, text]))
    if rest:
        yield rest


def _final_text(model: Model, search: Search, options: Options) -> str:
    result = search.result()
    local.check_reasoning_format(model, result["token_ids"])
    local.warn_of_reasoning(pd.DataFrame([result]), options.max_new_tokens)
    return _answer_of(restate_one(search.job, result, options), model.name)


def _answer_of(result: Any, model_name: str) -> str:
    if result["finish"] == UNANSWERED:
        raise InputError(f"{model_name} gave no answer: {result[UNANSWERED]}")
    return result["answer"]
