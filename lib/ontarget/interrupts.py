"""Let Stop wait for an import. One that is cut short leaves torch half made until the kernel is restarted."""

import signal
import sys
import threading
import traceback
from types import FrameType
from typing import Any, NoReturn

from IPython import get_ipython


def protect_imports() -> None:
    """In this kernel, put off an interrupt until the import under way has ended. A second one acts at once."""
    shell = get_ipython()
    if shell is None or threading.current_thread() is not threading.main_thread():
        return
    shell.events.register("pre_execute", _install)  # the kernel puts its own handler back before every cell
    _install()


def _install() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _on_interrupt)


def _on_interrupt(_number: int, frame: FrameType | None) -> None:
    importer = None  # the frame that began the outermost import
    for caller, _ in traceback.walk_stack(frame):
        if caller.f_code.co_filename.startswith("<frozen importlib"):
            importer = caller.f_back
    if importer is None:
        raise KeyboardInterrupt
    signal.signal(signal.SIGINT, signal.default_int_handler)
    importer.f_trace = _interrupt  # Python calls this at that frame's next line, but only while tracing is on
    sys.settrace(lambda *_: None)


def _interrupt(*_: Any) -> NoReturn:
    raise KeyboardInterrupt
