"""A run's methods paragraph, with BibTeX for what it used. A citation is written `[@key]`, as in pandoc."""

import re
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget.data.datasets import LOADERS
from ontarget.notebook.findings import listed
from ontarget.report import labels
from ontarget.scoring.metrics import METRICS
from ontarget.scoring.summary import is_selected
from ontarget.storage import DATA, replacing_all

_DATA = {  # by the first word of a data set's name
    **dict.fromkeys(("flores", "flores101"), "FLORES-101 [@goyal2022flores]"),
    "flores200": "FLORES-200 [@nllb2022]",
    "vicuna": "the Vicuna questions [@zheng2023judging] and their translations [@multilingualsift]",
    "xquad": "XQuAD [@artetxe2019xquad]",
    "mgsm": "MGSM [@shi2023mgsm]",
    "lcb": "the Language Confusion Benchmark [@marchisio2024confusion]",
    "alpaca": "Alpaca [@taori2023alpaca]",
    "m": "Okapi's multiple-choice tests [@lai2023okapi]",
}
_METHODS = {  # by a word of a family's name
    **dict.fromkeys(("PED", "PIP"), "zhang2024respond"),
    **dict.fromkeys(("Anti-LM", "PMI"), "sia2023antilm"),
    **dict.fromkeys(("Script boost", "Adaptive boost"), "ukarapol2026boosting"),
    "LCD": "sennrich2023contrastive",
    "LiBS": "yang2024libs",
    "Steering": "sterz2025recover",
}
_METRICS = {
    **dict.fromkeys(("bleu", "bleu_lc"), "post2018sacrebleu"),
    **dict.fromkeys(("lpr", "wpr"), "marchisio2024confusion"),
    "spbleu": "goyal2022flores",
    "chrf": "popovic2015chrf",
    "comet": "rei2022comet",
    "lcr": "zhang2024respond",
}
_SEARCH: dict[str, Callable[[float], str]] = {
    "num_beams": "{:g} beams".format,
    "temperature": "temperature {:g}".format,
    "top_p": "top-p {:g}".format,
    "max_new_tokens": "at most {:g} new tokens".format,
}
_ENTRIES = {
    found[1]: found[0]
    for found in re.finditer(r"^@\w+\{(\w+),.*?^\}", (DATA / "references.bib").read_text("utf-8"), re.M | re.S)
}
_CITATION = re.compile(rf" \[@({'|'.join(_ENTRIES)})\]")


def source(data: str) -> str:
    """A data parameter in words."""
    if data not in LOADERS:
        return f"the file {Path(data).name}"
    known = _DATA.get(data.split("_")[0], f"ontarget's model-written {data}")
    return f"{known} ({data})" if "_" in data else known


def weights(models: Iterable[Any]) -> str:
    """What `ot.load` or `ot.endpoint` gave."""
    said = []
    for model in models:
        if not hasattr(model, "weights"):
            said.append(f"{model.name} (on a server)")
            continue
        revision = model.weights.revision
        details = [str(model.weights.dtype).removeprefix("torch."), *([f"revision {revision[:7]}"] if revision else [])]
        details += ["quantised"] if model.weights.loading.quantization_config else []
        said.append(f"{_name(model.name)} ({', '.join(details)})")
    return f"We ran {listed(said)}."


def _name(model: str) -> str:
    """A paper has no use for a folder's place on this machine."""
    return Path(model).name if Path(model).is_absolute() else model


def training(data: str, steps: int, recipes: Sequence[Any]) -> str:
    """The recipes differ only in their seed."""
    one = recipes[0]
    return (
        f"We tuned it with LoRA [@hu2022lora] (rank {one.rank}, alpha {one.lora_alpha:g}, dropout {one.dropout:g}) on "
        f"{source(data)}, for {steps} steps of {one.batch_size} rows of at most {one.max_tokens} tokens, at a learning "
        f"rate of {one.learning_rate:g}. PIP had the weight {one.pip_weight:g} and the reduction {one.reduction}. "
        f"Training seeds: {listed(recipe.seed for recipe in recipes)}."
    )


def decoding(scored: pd.DataFrame) -> str:
    """The methods and the search, as far as the answers name them."""
    said = []
    if "method" in scored:
        methods = labels.row_labels(scored, ["method"]).unique()
        said.append(f"We compared {'; '.join(_cited(methods))}.")
    single = "sampling" if "temperature" in scored else "greedy search"
    settings = [
        " or ".join(form(value) for value in scored[column].dropna().unique())
        for column, form in _SEARCH.items()
        if column in scored and scored[column].notna().any()
    ]
    if settings:
        said.append(re.sub(r"\b1 beams", single, f"Decoding used {listed(settings)}."))
    return " ".join(said)


def _cited(methods: Iterable[str]) -> Iterable[str]:
    """Each paper is cited at its first method."""
    seen: set[str] = set()
    for name in methods:
        keys = sorted({key for word, key in _METHODS.items() if re.search(rf"\b{word}\b", name)} - seen)
        seen.update(keys)
        yield name + "".join(f" [@{key}]" for key in keys)


def scoring(scored: pd.DataFrame, summary: pd.DataFrame) -> str:
    metrics = [METRICS[m].title + (f" [@{_METRICS[m]}]" if m in _METRICS else "") for m in summary["metric"].unique()]
    said = [f"We scored {len(scored)} answers in {listed(scored['language'].unique())}, for: {'; '.join(metrics)}."]
    said.append(
        "Intervals are 95%, with the question as the unit: Clopper-Pearson at an effective sample size for rates, "
        "and a bootstrap for the rest."
    )
    if summary["p"].notna().any():
        said.append("Tests are paired, two-sided randomisation tests over questions.")
    if is_selected(scored).any():
        said.append("Methods marked † select their answers by a language detector.")
    if signed := labels.signatures(summary):
        said.append(f"Signatures: {'; '.join(signed)}.")
    return " ".join(said)


def save(sentences: Sequence[str], stem: Path) -> str:
    """Write `stem.md`, `stem.tex` and `stem.bib`, and return the paragraph."""
    text = " ".join([*filter(None, sentences), f"All of it was done with ontarget {version('ontarget')}."])
    pieces = _CITATION.split(text)  # text, key, text, ...

    def written(escape: Callable[[str], str], citation: str) -> str:
        parts = [escape(pieces[0])]
        for key, after in zip(pieces[1::2], pieces[2::2]):
            parts += [citation.format(key), " " if after.startswith(" ") else "", escape(after)]
        return "".join(parts) + "\n"

    with replacing_all(stem, ".md", ".tex", ".bib") as (markdown, tex, bib):
        markdown.write_text(written(labels.markdown, " [@{}]"), "utf-8")
        tex.write_text(written(labels.breakable_latex, "~\\cite{{{}}}"), "utf-8")
        bib.write_text("".join(f"{_ENTRIES[key]}\n\n" for key in dict.fromkeys(pieces[1::2])), "utf-8")
    return text
