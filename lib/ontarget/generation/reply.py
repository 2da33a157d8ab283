"""`ot.reply`: one answer as text, whole or as it comes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix
from typing import Any

from ontarget.engine import batching
from ontarget.engine.engine import Engine
from ontarget.engine.jobs import Job, Options, one_method, plan
from ontarget.errors import InputError
from ontarget.generation.generate import generate
from ontarget.generation.intake import as_prompts
from ontarget.guard.rewinding import GuardedSearch
from ontarget.methods.base import Method, Vanilla
from ontarget.models.hooks import evaluating
from ontarget.models.loading import Model
from ontarget.models.servers import Served
from ontarget.prompts import PhraseFiles, Phrases

_HELD = 16  # tokens before its last passed check to which a streaming guard can still go back
Prompt = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def reply(
    model: Model | Served,
    prompt: Prompt,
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
    """The answer to a text, a list of messages or one row of prompts, by any method.

    With `stream`, an iterator over its pieces. Text that may still be taken back is held: the guard's latest tokens,
    what beams disagree on, and all of a `Retry`. An endpoint's answer comes in one piece.
    """
    method = one_method(method or Vanilla())
    prompts = as_prompts(prompt, language, [method])
    if len(prompts) > 1:
        raise InputError("reply takes one prompt, or one list of {'role', 'content'} turns. For more, use ot.generate.")
    search: dict[str, Any] = {"temperature": temperature, "top_p": top_p, "seed": seed}
    if not stream or isinstance(model, Served):
        answers = generate(
            model, prompts, method, max_new_tokens=max_new_tokens, phrases=phrases, progress=False, **search
        )
        return iter(answers["answer"]) if stream else answers["answer"].item()
    options = Options(max_new_tokens, **search)
    method.check_options(options)
    return _pieces(model, plan(model, prompts, [method], max_new_tokens, Phrases(phrases))[0], options)


def _pieces(model: Model, job: Job, options: Options) -> Iterator[str]:
    engine, search, shown = Engine(model, [job], Counter()), batching.start(job, options), ""
    if isinstance(search, GuardedSearch):
        search.held = _HELD
    scheduler = batching.Scheduler(engine, [batching.Group([search])], None)
    try:
        while search.live:
            with evaluating(*engine.networks):  # a step at a time, since the caller's code runs in between
                scheduler.step()
            text = job.stop.sure_text(search.settled) if search.live else search.result()["answer"]
            if (piece := text[len(commonprefix([shown, text])) :]) and (text.startswith(shown) or not search.live):
                shown = text
                yield piece
    finally:
        engine.clear()
