"""Run a notebook headless, and copy the bundled ones out."""

import logging
import os
import shutil
import sys
import warnings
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
from ontarget.notebook import cell
from ontarget.storage import NOTEBOOKS, lock, writing_to


def run(notebook: str, preset: str | None, given: Mapping[str, Any]) -> Path:
    """Execute a bundled notebook or a path in this environment, and return where its copy with outputs is."""
    path = Path(notebook)
    if not path.is_file():
        check_choice("notebook", notebook.removesuffix(".ipynb"), sorted(p.stem for p in NOTEBOOKS.glob("*.ipynb")))
        path = NOTEBOOKS / f"{notebook.removesuffix('.ipynb')}.ipynb"
    known = _parameter_names(path)
    parameters = {**_preset(path, preset, known), **given}
    for name in parameters:
        check_choice(f"parameter of {path.stem}:", name, known)
    folder = Path(parameters.get("output_dir") or Path("runs", path.stem)).expanduser()
    rank = launcher.rank()  # under a launcher, every process runs the notebook
    output = folder / f"{path.stem}{f'.{rank}' if rank else ''}.out.ipynb"
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        held = None if rank else lock(folder)
    logging.getLogger("papermill").setLevel(logging.ERROR)
    streams = {"stdout_file": sys.stdout, "stderr_file": sys.stderr, "progress_bar": False}
    try:
        executed = papermill.execute_notebook(
            path, output, parameters, kernel_name="python3", kernel_manager_class=_OwnPython, **streams
        )
    except papermill.PapermillExecutionError as error:
        where = "" if error.ename == "InputError" else f" ({error.ename}; the traceback is in {output})"
        raise InputError(f"{error.evalue}{where}") from None
    except DeadKernelError:
        raise InputError("The kernel died, perhaps for lack of memory. Run again to resume.") from None
    finally:
        if held:
            held.release()
    # After an interrupt, papermill marks every cell as completed.
    if any(one.cell_type == "code" and one.source.strip() and not one.execution_count for one in executed.cells):
        raise KeyboardInterrupt
    return output


class _OwnPython(AsyncKernelManager):
    """A kernel in this very environment, whichever ones the user has installed."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        # After Ctrl-C it would log a traceback, for a reply that it can no longer send. A cell's error is not logged.
        options["extra_arguments"] = [*options.get("extra_arguments", []), "--log-level=CRITICAL"]
        await super().start_kernel(**options | {"env": os.environ | {"ONTARGET_TERMINAL": "1"}})


def _preset(notebook: Path, preset: str | None, known: list[str]) -> dict:
    if preset is None:
        return {}
    folders = (NOTEBOOKS, notebook.parent)  # presets beside the notebook come last, so they win
    files = {p.parent.name: p for folder in folders for p in sorted(folder.glob(f"presets/*/{notebook.stem}.yaml"))}
    if not Path(preset).is_file():
        check_choice("preset", preset, files)
    file = files.get(preset, Path(preset))
    try:
        values = dict(yaml.safe_load(file.read_bytes()) or {})
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"The preset {preset} must hold 'name: value' lines: {first_line(error)}") from None
    if file.is_relative_to(NOTEBOOKS) and (newer := [name for name in values if name not in known]):
        warnings.warn(
            f"{notebook} is older than the preset {preset}, and runs without its {', '.join(newer)}. "
            "For the present notebook, run: ontarget init FOLDER",
            stacklevel=2,
        )
        return {name: value for name, value in values.items() if name in known}
    return values


def _parameter_names(path: Path) -> list[str]:
    try:
        return list(cell.of_notebook(nbformat.read(path, 4)))
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a notebook that can be run: {first_line(error)}") from None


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
