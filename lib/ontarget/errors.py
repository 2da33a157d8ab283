"""The one error for bad input, and the checks that raise it."""

import difflib
import importlib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """Something the user can put right. The message names the cause and the fix."""

    def _render_traceback_(self) -> list[str]:
        """Have IPython show the message alone. `traceback.print_last()` and `%debug` still have the rest."""
        return [f"InputError: {self}"]


def unknown(kind: str, value: Any, choices: Iterable[Any]) -> InputError:
    """Return the error for a value that is not among the choices. It names the nearest one."""
    names = [str(choice) for choice in choices]
    by_lower_case = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(str(value).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {value!r}.{hint} Choose from: {', '.join(names) or '(none)'}.")


def check_choice(kind: str, value: Any, choices: Iterable[Any]) -> None:
    choices = list(choices)
    if value not in choices:
        raise unknown(kind, value, choices)


def check_number(name: str, value: Any, low: float, high: float = math.inf, *, whole: bool = False) -> None:
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if is_number and low <= value <= high:
        return
    bounds = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    kind = "whole number" if whole else "number"
    raise InputError(f"{name} must be a {kind} {bounds}, not {value!r}.")


def check_columns(frame: Any, columns: Iterable[str], purpose: str, *, may_be_empty: bool = False) -> None:
    """Refuse anything but a DataFrame that has these columns and at least one row."""
    if not hasattr(frame, "columns"):
        raise InputError(f"{purpose} takes a DataFrame, not {type(frame).__name__}. Read a file with ot.read_* first.")
    for column in columns:
        if column not in frame:
            present = ", ".join(map(str, frame.columns))
            raise InputError(f"{purpose} needs the column {column!r}. The table has: {present}.")
    if frame.empty and not may_be_empty:
        raise InputError(f"{purpose} was given a table with no rows.")


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say which of our extras installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the package {module!r}. In the ontarget checkout, run: pip install '.[{extra}]'"
        ) from error
