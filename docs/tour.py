"""Run the tour, and write it with its outputs as `tour.md`, which needs nothing installed to read: `make tour`."""

import base64
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbclient
import nbformat

DOCS = Path(__file__).parent
NOTEBOOK = DOCS.parent / "notebooks" / "tour.ipynb"
PREFACE = "*This is [the tour](../notebooks/tour.ipynb) as it ran on a CPU. `make lab` opens it for you to change.*"


def source(cell: nbformat.NotebookNode) -> str:
    """Return a cell as Markdown, with its links leading from docs/."""
    if cell.cell_type == "code":
        return f"```python\n{cell.source}\n```"
    return re.sub(r"\]\((\w+\.ipynb)\)", r"](../notebooks/\1)", cell.source)


def static_html(view: str) -> str:
    """Return HTML on one line, without scripts or styles."""
    return re.sub(r' (class|style|title|onclick|onkeydown|role|data-slider)="[^"]*"', "", view).replace("\n", "")


def outputs(cell: nbformat.NotebookNode) -> Iterator[str]:
    """Yield what a cell showed as Markdown, without progress bars and log lines. A figure is saved beside the page."""
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        if "image/png" in data:
            name = f"tour_{cell.execution_count}.png"
            (DOCS / name).write_bytes(base64.b64decode(data["image/png"]))
            yield f"![The figure that this cell draws]({name})"
        elif "text/html" in data:
            yield static_html(data["text/html"])
        elif output.get("name") == "stdout":
            yield f"```text\n{output.text.rstrip()}\n```"


def main() -> None:
    notebook = nbformat.read(NOTEBOOK, 4)
    with tempfile.TemporaryDirectory() as folder:
        nbclient.execute(notebook, cwd=folder, coalesce_streams=True)
    for old_figure in DOCS.glob("tour_*.png"):
        old_figure.unlink()
    parts = []
    for cell in notebook.cells:
        parts += [source(cell), *outputs(cell)]
    parts.insert(1, PREFACE)
    page = "\n\n".join(parts).replace(f"{Path(folder).resolve()}/", "")
    (DOCS / "tour.md").write_text(page + "\n", "utf-8")


if __name__ == "__main__":
    main()
