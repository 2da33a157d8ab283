"""The one parser of a parameters cell."""

import ast
import json
from dataclasses import dataclass
from functools import cache

from ontarget.storage import NOTEBOOKS


@dataclass(frozen=True)
class Parameter:
    annotation: str | None
    default: str
    line: str  # with its comment


def parse(source: str) -> dict[str, Parameter]:
    """The names that a cell assigns, annotated or not. One with a syntax error assigns none."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:
        return {}
    found: dict[str, Parameter] = {}
    lines = source.split("\n")
    for node in statements:
        if isinstance(node, ast.AnnAssign | ast.Assign) and node.value:
            annotation = ast.unparse(node.annotation) if isinstance(node, ast.AnnAssign) else None
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                names = target.elts if isinstance(target, ast.Tuple) else [target]
                for name in (name.id for name in names if isinstance(name, ast.Name)):
                    # A name that is set again keeps the type that it was given.
                    kind = annotation or (found[name].annotation if name in found else None)
                    found[name] = Parameter(kind, ast.unparse(node.value), lines[node.lineno - 1])
    return found


def of_notebook(notebook: dict) -> dict[str, Parameter]:
    tagged = (cell for cell in notebook["cells"] if "parameters" in cell["metadata"].get("tags", []))
    return parse("\n".join("".join(cell["source"]) for cell in tagged))


@cache
def _bundled() -> list[dict[str, Parameter]]:
    return [of_notebook(json.loads(path.read_bytes())) for path in sorted(NOTEBOOKS.glob("*.ipynb"))]


def original(cell: dict[str, Parameter]) -> dict[str, Parameter]:
    """The parameters of the bundled notebook that this cell is a copy of, if it is one."""
    nearest = max(_bundled(), key=lambda ours: len(ours.keys() & cell) / len(ours.keys() | cell))
    return nearest if len(nearest.keys() & cell) > 0.6 * len(nearest) else {}
