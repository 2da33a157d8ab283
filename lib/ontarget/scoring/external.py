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

import numpy as np
import pandas as pd
import regex

from ontarget.columns import is_answered, spare_names
from ontarget.data.frames import tidy_answers
from ontarget.errors import InputError, check_columns, first_line

_TEXTS = ["source_text", "answer", "reference"]
_COMET_FLAGS = ["-s", "-t", "-r"]  # for the files of those texts
_ENGLISH_FINDER = "dslim/bert-base-NER"


def comet(
    answers: pd.DataFrame,
    *,
    program: str | Path | None = None,
    model: str = "Unbabel/wmt22-comet-da",
    gpus: int | None = None,
) -> pd.DataFrame:
    """Add the columns `comet` and `comet_model`. `model` is a hub name or a checkpoint file.

    A row without a reference or an answer gets no score. A column `comet` of yours, or of another model, is kept as
    `comet_original`.
    """
    check_columns(answers, _TEXTS, "comet")
    executable = find_program(program)
    frame = tidy_answers(answers)
    segments: list[tuple[str, ...] | None] = []
    for texts, answered in zip(frame[_TEXTS].to_numpy(), is_answered(frame)):
        source, answer, reference = (" ".join(text.split()) for text in texts)  # COMET reads a line for each
        segments.append((source, answer, reference) if answered and reference else None)
    distinct = [segment for segment in dict.fromkeys(segments) if segment]  # a sweep repeats most translations
    if not distinct:
        raise InputError("COMET needs references, and no answer has one. Fill in the column 'reference'.")
    scores = dict(zip(distinct, _run_comet(executable, str(model), gpus, distinct), strict=True))

    is_rescoring = "comet_model" in frame and set(frame["comet_model"].dropna()) == {str(model)}
    if not is_rescoring:
        frame = frame.rename(columns=spare_names(frame.columns, ["comet", "comet_model"]))
    return frame.assign(comet=[scores[segment] if segment else np.nan for segment in segments], comet_model=str(model))


def find_program(program: str | Path | None = None) -> str:
    """Return the path of `comet-score`."""
    name = str(program or os.environ.get("ONTARGET_COMET", "comet-score"))
    path = shutil.which(os.path.expanduser(name))
    if not path:
        raise InputError(
            f"COMET's program {name!r} was not found. Install it apart (python -m venv comet && comet/bin/pip install "
            "unbabel-comet 'setuptools<81') and pass program='comet/bin/comet-score', or set ONTARGET_COMET."
        )
    return path


def _run_comet(executable: str, model: str, gpus: int | None, segments: list[tuple[str, ...]]) -> list[float]:
    if gpus is None:
        gpus = 1 if shutil.which("nvidia-smi") else 0
    if "torch" in sys.modules:  # give back the GPU memory that this process no longer uses
        gc.collect()
        sys.modules["torch"].cuda.empty_cache()
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "scores.json")
        command = [executable, "--model", model, "--gpus", str(gpus), "--quiet", "--to_json", str(output)]
        for flag, name, lines in zip(_COMET_FLAGS, _TEXTS, zip(*segments)):
            path = Path(folder, name)
            path.write_text("\n".join(lines) + "\n", "utf-8", "replace")
            command += [flag, str(path)]
        environment = os.environ | {"PYTHONUTF8": "1"}
        process = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
        if process.returncode or not output.exists():
            last_line = process.stderr.strip().rpartition("\n")[2] or "no message"
            raise InputError(f"comet-score failed: {last_line} Check that it runs alone with --model {model}.")
        (results,) = json.loads(output.read_bytes()).values()
    return [result["COMET"] for result in results]


def entities(answers: pd.DataFrame, *, finder: Any = _ENGLISH_FINDER) -> pd.DataFrame:
    """Add `entities` (the source's that the reference keeps verbatim) and `entities_missing`, for the metric `mer`.

    `finder` is a token-classification model's name, a loaded spaCy model, or a function from a text to its entities.
    A column `entities` of yours is kept as `entities_original`.
    """
    check_columns(answers, _TEXTS, "entities")
    frame = tidy_answers(answers)
    if finder == _ENGLISH_FINDER and "source_language" in frame and set(frame["source_language"].dropna()) - {"en"}:
        raise InputError(f"{finder} reads English sources only. Keep those rows, or pass a finder= for the language.")
    if isinstance(finder, str):
        finder = _load_classifier(finder)

    @cache
    def names_in(source: str) -> set[str]:
        if not source.strip():
            return set()
        result = finder(source)
        spans = getattr(result, "ents", result)  # spaCy returns a document
        return {str(getattr(span, "text", span)).strip() for span in spans} - {""}

    counts: list[tuple[float, float]] = []
    for (source, answer, reference), answered in zip(frame[_TEXTS].to_numpy(), is_answered(frame)):
        if answered:
            expected = [name for name in names_in(source) if _holds(reference, name)]
            counts.append((len(expected), sum(not _holds(answer, name) for name in expected)))
        else:
            counts.append((np.nan, np.nan))

    added = ["entities", "entities_missing"]
    is_recounting = frame.filter(added).select_dtypes("number").shape[1] == len(added)
    if not is_recounting:
        frame = frame.rename(columns=spare_names(frame.columns, added))
    n_expected, n_missing = zip(*counts)
    return frame.assign(entities=n_expected, entities_missing=n_missing)


def check_finder() -> None:
    """Refuse the metric `mer` if its default model cannot be found, without reading the weights."""
    from transformers import AutoConfig

    try:
        AutoConfig.from_pretrained(_ENGLISH_FINDER)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load {_ENGLISH_FINDER!r}, which the metric 'mer' needs: {first_line(error)} Download it, or take "
            "'mer' out of metrics."
        ) from error


def _holds(text: str, name: str) -> bool:
    """Return whether the text has the name. `US` is not in `USB`, but a name may touch a script without spaces."""
    return bool(regex.search(rf"(?<![\p{{Latin}}\d]){regex.escape(name)}(?![\p{{Latin}}\d])", text))


def _load_classifier(name: str) -> Callable[[str], Iterable[str]]:
    from transformers import logging, pipeline

    verbosity = logging.get_verbosity()
    if name == _ENGLISH_FINDER:  # it has a spare layer, whose report would look like an error in a notebook
        logging.set_verbosity_error()
    try:
        tagger = pipeline("token-classification", model=name, aggregation_strategy="first", stride=32)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the entity model {name!r}: {first_line(error)} Pass another finder=.") from error
    finally:
        logging.set_verbosity(verbosity)
    return lambda text: [text[entity["start"] : entity["end"]] for entity in tagger(text)]
