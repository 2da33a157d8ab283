"""Several files of answers as one frame, each file a system."""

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


def find(places: Iterable[str | Path], *, without: Iterable[str | Path | None] = ()) -> list[Path]:
    """Files and run folders. Any other folder stands for those in it, less hidden files, notes and `without`."""
    left_out = {Path(path).resolve() for path in without if path}
    found: dict[Path, Path] = {}
    for place in (Path(place).expanduser() for place in places):
        inside = [place]
        if place.is_dir() and not is_run(place):
            inside = [
                path for path in sorted(place.iterdir()) if _holds_answers(path) and path.resolve() not in left_out
            ]
        if not inside:
            raise InputError(f"{place} is not a run folder, and has no files of answers in it. Check the path.")
        found |= {path.resolve(): path for path in inside}
    return list(found.values())


def _holds_answers(path: Path) -> bool:
    is_aside = path.name.lower().startswith((".", "~$", "readme", "license", "thumbs.db", "desktop.ini"))
    return not is_aside and (path.is_file() or is_run(path))


def read(paths: Sequence[Path], **options: Any) -> pd.DataFrame:
    """Unless each file names its own systems, its name becomes the `model`. `options` are those of `read_answers`."""
    if any(path.is_dir() for path in paths):
        _check_fit_runs(options, has_files=not all(path.is_dir() for path in paths))
    if len(paths) == 1:
        return _read(paths[0], options)
    frames = []
    for path in paths:
        try:
            frames.append(_read(path, options))
        except InputError as error:
            raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    if not _are_told_apart(frames):
        frames = [_named(frame, name) for frame, name in zip(frames, _names(paths))]
    return pd.concat(frames, ignore_index=True)


def _read(path: Path, options: dict[str, Any]) -> pd.DataFrame:
    if not path.is_dir():
        return read_answers(path, **options)
    answers = read_run(path)
    for column in LANGUAGES:
        if (asked := options.get(column)) is not None:
            own = languages.of_rows(answers) if column == "language" else answers.get(column, [None])
            if not all(wanted_variety(asked, True) == tag for tag in own):
                raise InputError(
                    f"The run folder {path} names the {column} of each answer, and not all are {asked!r}. Leave "
                    f"--{column.replace('_', '-')} out, or change the frame from ot.read_run in Python."
                )
    return answers


def _check_fit_runs(options: dict[str, Any], has_files: bool) -> None:
    for name, flag in {
        "source": "source",
        "reference": "reference",
        "columns": "column",
        "encoding": "encoding",
    }.items():
        is_aligned = name in ("source", "reference")
        if options.get(name) and (is_aligned or not has_files):
            why = "Its answers have no order of lines. Add that column to the prompts, and run them again"
            raise InputError(f"--{flag} does not apply to a run folder. {why if is_aligned else 'Leave it out'}.")


def _are_told_apart(frames: list[pd.DataFrame]) -> bool:
    """Whether every file names its systems, and no system has answers in one language in two files."""
    seen: set[tuple] = set()
    for frame in frames:
        if not frame.reindex(columns=SYSTEM).notna().any(axis=1).all():
            return False
        own = set(frame.reindex(columns=[*SYSTEM, "language", "task"]).fillna("").itertuples(index=False, name=None))
        if own & seen:
            return False
        seen |= own
    return True


def _named(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    if "model" not in frame:
        return frame.assign(model=name)
    return frame.assign(model=[f"{model} ({name})" if pd.notna(model) else name for model in frame["model"]])


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest kind of name that tells the files apart."""
    for names in ([p.stem for p in paths], [p.name for p in paths], [p.resolve().parent.name for p in paths]):
        if len(set(names)) == len(paths):
            return names
    return list(map(str, paths))
