"""Read several files of answers as one frame, in which each file is a system."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.columns import LANGUAGES, SYSTEM
from ontarget.data.frames import wanted_variety
from ontarget.data.reading import read_answers
from ontarget.data.runs import is_run, read_run
from ontarget.errors import InputError

_NOT_ANSWERS = (".", "~$", "readme", "license", "thumbs.db", "desktop.ini")  # how their names begin


def find(places: Iterable[str | Path], *, without: Iterable[str | Path | None] = ()) -> list[Path]:
    """Return the files and run folders. Any other folder stands for those in it, less notes and `without`."""
    left_out = {Path(path).resolve() for path in without if path}
    paths: dict[Path, Path] = {}
    for place in places:
        place = Path(place).expanduser()
        inside = [place]
        if place.is_dir() and not is_run(place):
            inside = [path for path in sorted(place.iterdir()) if _has_answers(path) and path.resolve() not in left_out]
        if not inside:
            raise InputError(f"{place} is not a run folder, and has no files of answers in it. Check the path.")
        paths |= {path.resolve(): path for path in inside}
    return list(paths.values())


def _has_answers(path: Path) -> bool:
    return not path.name.lower().startswith(_NOT_ANSWERS) and (path.is_file() or is_run(path))


def read(paths: Sequence[Path], **options: Any) -> pd.DataFrame:
    """Read each path with the options of `read_answers`. Its name becomes the `model`, unless all name their own."""
    _check_options(paths, options)
    frames = []
    for path in paths:
        try:
            frames.append(_read_run(path, options) if path.is_dir() else read_answers(path, **options))
        except InputError as error:
            if len(paths) == 1 or str(path) in str(error):
                raise
            raise InputError(f"{path}: {error}") from None
    if len(frames) > 1 and not _are_told_apart(frames):
        frames = [_named(frame, name) for frame, name in zip(frames, _short_names(paths))]
    return pd.concat(frames, ignore_index=True)


def _check_options(paths: Sequence[Path], options: dict[str, Any]) -> None:
    """Refuse the options that a run folder would ignore."""
    are_runs = [path.is_dir() for path in paths]
    for name in ("source", "reference"):
        if options.get(name) and any(are_runs):
            raise InputError(
                f"--{name} does not apply to a run folder, whose answers have no order of lines. "
                "Add that column to the prompts, and run them again."
            )
    for name, flag in (("columns", "--column"), ("encoding", "--encoding")):
        if options.get(name) and all(are_runs):
            raise InputError(f"{flag} does not apply to a run folder. Leave it out.")


def _read_run(path: Path, options: dict[str, Any]) -> pd.DataFrame:
    answers = read_run(path)
    for column in LANGUAGES:
        wanted = options.get(column)
        if wanted is None or (wanted == languages.AUTO and "language_source" in answers):
            continue
        stored = languages.of_rows(answers) if column == "language" else answers.get(column, [None])
        if set(stored) != {wanted_variety(wanted, True)}:
            raise InputError(
                f"The run folder {path} names the {column} of each answer, and not all are {wanted!r}. Leave "
                f"--{column.replace('_', '-')} out, or change the frame from ot.read_run in Python."
            )
    return answers


def _are_told_apart(frames: list[pd.DataFrame]) -> bool:
    """Return whether every file names its systems, and no system has answers in one language in two files."""
    seen: set[tuple] = set()
    for frame in frames:
        if frame.reindex(columns=SYSTEM).isna().all(axis=1).any():
            return False
        keys = frame.reindex(columns=[*SYSTEM, "language", "task"]).fillna("")
        groups = set(keys.itertuples(index=False, name=None))
        if groups & seen:
            return False
        seen |= groups
    return True


def _named(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    if "model" not in frame:
        return frame.assign(model=name)
    return frame.assign(model=[f"{model} ({name})" if pd.notna(model) else name for model in frame["model"]])


def named_after(answers: pd.DataFrame, name: str | None) -> str | None:
    """Return the one model that `read` named after this file, such as `gpt-4 (june)`, or else the name itself."""
    systems = answers.reindex(columns=SYSTEM)
    models = [model for model in systems["model"].dropna().unique() if model.endswith(f" ({name})")]
    if len(models) == 1 and not systems.isin([name]).any(axis=None):
        return models[0]
    return name


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Return the shortest kind of name that tells the files apart."""
    stems = [path.stem for path in paths]
    file_names = [path.name for path in paths]
    folders = [path.resolve().parent.name for path in paths]
    for names in (stems, file_names, folders):
        if len(set(names)) == len(paths):
            return names
    return [str(path) for path in paths]
