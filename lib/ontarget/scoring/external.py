"""Metrics that need another model: COMET, and the named entities of the missing entity rate."""

import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import regex

from ontarget.data.frames import tidy_answers
from ontarget.errors import InputError, check_columns, first_line

_FILES = {"-s": "source_text", "-t": "answer", "-r": "reference"}


def find_program(program: str | Path | None = None) -> str:
    name = str(program or os.environ.get("ONTARGET_COMET", "comet-score"))
    if not (found := shutil.which(os.path.expanduser(name))):
        raise InputError(
            f"COMET's program {name!r} was not found. Install it apart (python -m venv comet && comet/bin/pip install "
            "unbabel-comet 'setuptools<81') and pass program='comet/bin/comet-score', or set ONTARGET_COMET."
        )
    return found


def comet(
    answers: pd.DataFrame,
    *,
    program: str | Path | None = None,
    model: str = "Unbabel/wmt22-comet-da",
    gpus: int | None = None,
) -> pd.DataFrame:
    """Add the column `comet`, missing where there is no reference. `model` is a hub name or a checkpoint file."""
    check_columns(answers, _FILES.values(), "comet")
    executable, frame = find_program(program), tidy_answers(answers)
    gpus = int(bool(shutil.which("nvidia-smi"))) if gpus is None else gpus
    triples = [tuple(" ".join(text.split()) for text in row) for row in frame[list(_FILES.values())].to_numpy()]
    distinct = [triple for triple in dict.fromkeys(triples) if triple[2]]  # a sweep repeats most translations
    if not distinct:
        raise InputError("COMET needs references, and every one is empty. Fill in the column 'reference'.")
    if "torch" in sys.modules:  # or else this process holds nothing on the card
        gc.collect()
        sys.modules["torch"].cuda.empty_cache()
    with tempfile.TemporaryDirectory() as name:
        output = Path(name, "scores.json")
        command = [executable, "--model", str(model), "--gpus", str(gpus), "--quiet", "--to_json", str(output)]
        for i, (flag, column) in enumerate(_FILES.items()):
            Path(name, column).write_text("".join(f"{triple[i]}\n" for triple in distinct), "utf-8", "replace")
            command += [flag, str(Path(name, column))]
        run = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=os.environ | {"PYTHONUTF8": "1"}
        )
        if run.returncode or not output.exists():
            reason = (run.stderr.strip().splitlines() or ["no message"])[-1]
            raise InputError(f"comet-score failed: {reason} Check that it runs alone with --model {model}.")
        (segments,) = json.loads(output.read_bytes()).values()
    scores = dict(zip(distinct, (segment["COMET"] for segment in segments), strict=True))
    return frame.assign(comet=[scores.get(triple, float("nan")) for triple in triples], comet_model=str(model))


DEFAULT = "dslim/bert-base-NER"


def entities(answers: pd.DataFrame, *, finder: Any = DEFAULT) -> pd.DataFrame:
    """Add `entities` (the source's that the reference keeps verbatim) and `entities_missing`, for the metric `mer`.

    `finder` is a token-classification model's name, a loaded spaCy model, or a function from a text to its entities.
    """
    check_columns(answers, ["answer", "source_text", "reference"], "entities")
    frame = tidy_answers(answers)
    if finder == DEFAULT and "source_language" in frame and set(frame["source_language"].dropna()) - {"en"}:
        raise InputError(f"{DEFAULT} reads English sources only. Keep those rows, or pass a finder= for the language.")
    find = _classifier(finder) if isinstance(finder, str) else finder

    @cache
    def names(text: str) -> set[str]:
        found = find(text) if text.strip() else []
        return {str(getattr(entity, "text", entity)).strip() for entity in getattr(found, "ents", found)} - {""}

    kept = [
        [n for n in names(x) if _holds(reference, n)] for x, reference in zip(frame["source_text"], frame["reference"])
    ]
    missing = [sum(not _holds(answer, name) for name in own) for answer, own in zip(frame["answer"], kept)]
    return frame.assign(entities=[len(own) for own in kept], entities_missing=missing)


def _holds(text: str, name: str) -> bool:
    """`US` is not in `USB`, but a name may touch a script without spaces."""
    return bool(regex.search(rf"(?<![\p{{Latin}}\d]){regex.escape(name)}(?![\p{{Latin}}\d])", text))


def _classifier(name: str) -> Callable[[str], Iterable[str]]:
    from transformers import pipeline

    try:
        tagger = pipeline("token-classification", model=name, aggregation_strategy="first", stride=32)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the entity model {name!r}: {first_line(error)} Pass another finder=.") from error
    return lambda text: [text[entity["start"] : entity["end"]] for entity in tagger(text)]
