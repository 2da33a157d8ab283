"""Run a notebook headless, and copy the bundled ones out."""

import logging
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from ontarget import launcher
from ontarget.errors import InputError, check_choice, first_line
from ontarget.notebook import parameters
from ontarget.storage import NOTEBOOKS, lock, replacing, writing_to


def run(notebook: str, preset: str | None, given: Mapping[str, Any]) -> Path:
    """Execute a bundled notebook or a path in this environment, and return where its copy with outputs is."""
    parameters.refuse_passwords(notebook, preset)
    path = _find(notebook)
    values = _read_preset(path, preset) | dict(given)
    parameters.refuse_passwords(*values.values())
    names = _parameter_names(path)
    for name in values:
        check_choice(f"parameter of {path.stem}:", name, names)

    folder = Path(values.get("output_dir") or Path("runs", path.stem)).expanduser()
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
    if launcher.rank() > 0:  # under a launcher, every process runs the notebook
        output = folder / f"{path.stem}.{launcher.rank()}.log.ipynb"
        _execute(path, output, values)
        return output

    unfinished = folder / f"{path.stem}.unfinished.ipynb"
    with writing_to(folder):
        held = lock(folder)
    try:
        suffix = _folder_suffix(_execute(path, unfinished, values))
        if values.get("output_dir"):
            output = folder / f"{path.stem}{suffix}.out.ipynb"
        else:
            output = Path(f"{folder}{suffix}", f"{path.stem}.out.ipynb")
        with replacing(output) as partial:
            shutil.move(unfinished, partial)
    finally:
        held.release()
    return output


def _find(notebook: str) -> Path:
    if Path(notebook).is_file():
        return Path(notebook)
    name = notebook.removesuffix(".ipynb")
    check_choice("notebook", name, sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb")))
    return NOTEBOOKS / f"{name}.ipynb"


def _read_preset(notebook: Path, preset: str | None) -> dict[str, Any]:
    if preset is None:
        return {}
    files = {}
    for folder in (NOTEBOOKS, notebook.parent):  # presets beside the notebook come last, so they win
        for path in sorted(folder.glob(f"presets/*/{notebook.stem}.yaml")):
            files[path.parent.name] = path
    if not Path(preset).is_file():
        check_choice("preset", preset, files)
    try:
        return dict(yaml.safe_load(files.get(preset, Path(preset)).read_bytes()) or {})
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"The preset {preset} must hold 'name: value' lines: {first_line(error)}") from None


def _parameter_names(path: Path) -> list[str]:
    try:
        source, _ = parameters.code_of(path)
        return parameters.assigned_names(source)
    except (ValueError, LookupError, TypeError, SyntaxError) as error:
        raise InputError(f"{path} is not a notebook that can be run: {first_line(error)}") from None


def _execute(path: Path, output: Path, values: dict[str, Any]) -> nbformat.NotebookNode:
    logging.getLogger("papermill").setLevel(logging.ERROR)
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # after Ctrl-C it may log the abandoned cell's traceback
    try:
        executed = papermill.execute_notebook(
            path,
            output,
            values,
            kernel_name="python3",
            kernel_manager_class=_ThisPython,
            stdout_file=sys.stdout,
            stderr_file=sys.stderr,
            progress_bar=False,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == "InputError":
            raise InputError(error.evalue) from None
        raise InputError(f"{error.evalue} ({error.ename}; the traceback is in {output})") from None
    except DeadKernelError:
        raise InputError("The kernel died, perhaps for lack of memory. Run again to resume.") from None
    for cell in executed.cells:  # after an interrupt, papermill marks every cell as completed
        if cell.cell_type == "code" and cell.source.strip() and not cell.execution_count:
            raise KeyboardInterrupt
    return executed


def _folder_suffix(executed: nbformat.NotebookNode) -> str:
    """Return the ending of the folder that the notebook saved its results in, such as "" or "_2"."""
    for cell in executed.cells:
        for output in cell.get("outputs", []):
            if parameters.FOLDER_SUFFIX in output.get("metadata", {}):
                return output.metadata[parameters.FOLDER_SUFFIX]
    return ""


class _ThisPython(AsyncKernelManager):
    """A kernel in this very environment, whichever ones the user has installed."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        # After Ctrl-C it would log a traceback, for a reply that it can no longer send. A cell's error is not logged.
        quiet = "--log-level=CRITICAL"
        # At its end Python would search all of torch's objects for garbage, which takes seconds.
        quick_exit = "--IPKernelApp.exec_lines=import atexit, gc; atexit.register(gc.freeze)"
        options["extra_arguments"] = [*options.get("extra_arguments", []), quiet, quick_exit]
        options["env"] = os.environ | {"ONTARGET_TERMINAL": "1"}
        await super().start_kernel(**options)


def init(folder: Path) -> None:
    """Copy the notebooks and presets. A file that the user has changed is never overwritten."""
    sources = [*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("presets/*/*.yaml")]
    targets = [folder / source.relative_to(NOTEBOOKS) for source in sources]
    with writing_to(folder):
        for source, target in zip(sources, targets):
            if target.exists() and target.read_bytes() != source.read_bytes():
                raise InputError(f"{target} exists and differs from ours. Move it away, or choose another folder.")
        for source, target in zip(sources, targets):
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
