"""Progress bars with time left, and log lines. None is a widget, which would not outlive its kernel."""

import io
import os
import sys
from typing import Any

from tqdm import std


class CellBar(std.tqdm):
    """One line of text in a cell's output, which is replaced as the work goes on."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self._shown: Any = None
        super().__init__(*args, **options | {"file": io.StringIO(), "ascii": False, "ncols": 100})

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        from IPython.display import display

        line = {"text/plain": str(self) if msg is None else msg}
        if self._shown:
            self._shown.update(line, raw=True)
        else:
            self._shown = display(line, raw=True, display_id=True)
        return True


def kind() -> type[std.tqdm]:
    """Return the class of bar to use: a line in a notebook's cell, or else tqdm's own, as under `ontarget run`."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if hasattr(shell, "kernel") and not os.environ.get("ONTARGET_TERMINAL"):
        return CellBar
    return std.tqdm


def log(line: str) -> None:
    """Show a line where the bars go. JupyterLab would show stderr in red, as if it were an error."""
    if kind() is CellBar:
        from IPython.display import display

        display({"text/plain": line}, raw=True)
    else:
        print(line, file=sys.stderr)


def bar(*args: Any, **options: Any) -> std.tqdm:
    return kind()(*args, mininterval=5, miniters=0, smoothing=0, **options)
