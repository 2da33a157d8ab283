"""The prompts and the table of `compare_methods`: one set for the gain, and three for the harm."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ontarget.data.datasets import dataset, sample
from ontarget.data.frames import tidy_prompts
from ontarget.engine.jobs import Options
from ontarget.errors import InputError, check_choice
from ontarget.generation import remote
from ontarget.generation.inspection import preview
from ontarget.languages import name, of_rows, varieties
from ontarget.methods.base import Method, Vanilla
from ontarget.methods.steering import by_language
from ontarget.models.loading import Model
from ontarget.models.servers import Served
from ontarget.notebook.inputs import prompts
from ontarget.prompts import Phrases
from ontarget.scoring.advice import deciding_metric
from ontarget.scoring.summary import summarize
from ontarget.values import has_text

_SHORT = 300  # characters: the benchmark's longer cross-lingual prompts would dominate the cost


def harm_sets(
    english: str, crosslingual: str, sentences: str, size: int, languages: Sequence[str], data_dir: str | None
) -> pd.DataFrame:
    """About `size` prompts each: in English, in English but asking for another language, and to translate."""
    return joined(
        english=prompts(english, "test", size, ["en"], data_dir),
        crosslingual=asking_for(crosslingual, size, languages, data_dir, "{prompt} Reply in {language}."),
        translation=to_translate(sentences, size, languages, data_dir, "Translate into {language}: {text}"),
    )


def joined(**sets: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(rows.assign(set=key, id=f"{key}-" + rows["id"]) for key, rows in sets.items())


def asking_for(data: str, size: int, languages: Sequence[str], data_dir: str | None, template: str) -> pd.DataFrame:
    """English prompts that ask for another language. The built-in instructions need the `template` for that."""
    if "en" in languages:
        raise InputError("compare_methods tests English by itself, as a harm. Take it out of the parameter languages.")
    each = -(-size // len(languages))
    if data != "instructions":
        asking = prompts(data, "test", None, languages, data_dir)
        return sample(asking[asking["prompt"].map(len) <= _SHORT], each)
    asked = prompts("instructions", "test", each, ["en"], None)
    return pd.concat(
        asked.assign(
            id=asked["id"] + f"-{tag}",
            language=tag,
            prompt=[template.format(prompt=text, language=name(tag)) for text in asked["prompt"]],
        )
        for tag in varieties(languages)
    )


def to_translate(data: str, size: int, languages: Sequence[str], data_dir: str | None, template: str) -> pd.DataFrame:
    """English sentences as chat requests, with their references."""
    if data == "sentences" and set(languages) - {"fr", "de", "pt"}:
        raise InputError("The built-in sentences are in fr, de and pt only. Set the parameter sentence_data to flores.")
    pairs = prompts(data, "test", -(-size // len(languages)), languages, data_dir)
    requests = [template.format(language=name(to), text=x) for to, x in zip(of_rows(pairs), pairs.pop("source_text"))]
    return pairs.drop(columns="source_language").assign(prompt=requests)


def with_system(rows: pd.DataFrame, system: str | None) -> pd.DataFrame:
    if not system:
        return rows
    return rows.assign(system=[own if has_text(own) else system for own in rows.get("system", [None] * len(rows))])


def steering_sentences(sentences: str, languages: Sequence[str], size: int, data_dir: str | None) -> pd.DataFrame:
    """Parallel dev text, as `ot.Steer` takes it."""
    return by_language(dataset(sentences, languages=languages, split="dev", limit=size, data_dir=data_dir))


def layer_at(depth: float, model: Model | Served) -> int:
    """A share of the model's depth, as a layer. A server shows none, and steering is left out there."""
    return round(depth * (model.layers - 1)) if isinstance(model, Model) else 0


def without(grids: dict[str, list[Method]], remedies: Sequence[str]) -> dict[str, list[Method]]:
    for remedy in remedies:
        check_choice("remedy in leave_out:", remedy, [name for name in grids if name != "Language prompt"])
        print(f"Left out: {remedy}, as the parameter leave_out asks.")
    return {remedy: grid for remedy, grid in grids.items() if remedy not in remedies}


def within_budget(
    grids: dict[str, list[Method]],
    budget: int,
    model: Model | Served,
    prompts: pd.DataFrame | None = None,
    phrases: str | None = None,
) -> dict[str, list[Method]]:
    """The first `budget` settings of each remedy that this model can run on these prompts. It prints what cannot."""
    if prompts is None:
        prompts = dataset("instructions", languages="en", limit=1)
    rows, kept = prompts.drop_duplicates([column for column in ("language", "script") if column in prompts]), {}
    if refusal := _refusal(model, rows, Vanilla(), phrases):
        raise InputError(refusal)
    for remedy, grid in grids.items():
        refusals = {method: _refusal(model, rows, method, phrases) for method in grid}
        if all(refusals.values()) and grid:
            print(f"Left out: {remedy}. {refusals[grid[0]]}")
            continue
        if len(grid) < budget:
            raise InputError(f"{remedy} has fewer than {budget} settings to try. Give it more, or lower budget.")
        for method in filter(refusals.get, refusals):
            print(f"Left out: {method.label}. {refusals[method]}")
        # In a shallow model, two depths may be one layer.
        kept[remedy] = list(dict.fromkeys([method for method in grid if not refusals[method]][:budget]))
    if "Language prompt" in grids and "Language prompt" not in kept:
        raise InputError("None of the styles can run here, and the remedies are tested against one. Add ELP to styles.")
    return kept


def _refusal(model: Model | Served, rows: pd.DataFrame, method: Method, phrases: str | None) -> str | None:
    try:
        if isinstance(model, Served):
            remote.plan(model, tidy_prompts(rows), [method], Options(1), Phrases(phrases))
        else:
            preview(model, rows, method, max_new_tokens=1, phrases=phrases)
    except InputError as error:
        return str(error)
    return None


def with_compute(
    model: Model | Served, answers: pd.DataFrame, test: pd.DataFrame, methods: Sequence[Method], phrases: str | None
) -> pd.DataFrame:
    """Add `compute`: the tokens that a method alone reads, kept or not, over Vanilla's for an answer as long.

    For a server, which does not tell its tokens, it is the number of requests.
    """
    if isinstance(model, Served):
        return answers.assign(compute=1 + answers.reindex(columns=["rewinds"])["rewinds"].fillna(0))
    streams = preview(model, test, dict.fromkeys([Vanilla(), *methods]), max_new_tokens=1, phrases=phrases)
    costs = streams.assign(read=streams["token_ids"].map(len), each=streams["steps"] == "every")
    costs = costs.groupby(["method", "id"])[["read", "each"]].sum()
    own, plain = costs.loc[list(zip(answers["method"], answers["id"]))], costs.loc["Vanilla"].loc[answers["id"]]
    length = answers["token_ids"].map(len).to_numpy()
    known = answers.reindex(columns=["decoded_tokens", "finish"])
    decoded = known["decoded_tokens"] - (known["finish"] == "stop").to_numpy()
    spent = own["read"].to_numpy() + own["each"].to_numpy() * np.where(decoded.isna(), length, decoded)
    return answers.assign(compute=spent / (plain["read"].to_numpy() + length))


def gain(main: pd.DataFrame, metrics: Sequence[str]) -> str:
    """What chooses the settings and the advice: the best measure of sense that there will be, else the language."""
    best = deciding_metric(main)
    return "judge" if best == "on_target" and "judge" in metrics else best


def summary(scored: pd.DataFrame, metrics: Sequence[str], baseline: str) -> pd.DataFrame:
    """One summary by method: `metrics` on the main set, and each harm on its own set."""
    sense = ["useful", "correct"] if deciding_metric(scored[scored["set"] == "main"]) == "useful" else []
    wanted = {
        "main": [*sense, "on_target", "echo", *metrics],
        "english": ["english"],
        "crosslingual": ["crosslingual"],
        "translation": ["chrf"],
    }
    parts = [
        summarize(scored[scored["set"] == key], metrics=own, by="method", baseline=baseline)
        for key, own in wanted.items()
    ]
    return pd.concat(parts, ignore_index=True)
