"""Run a notebook's cells in this process, which spares a kernel's start and lets a test patch the library."""

import ast
import json
import re

import yaml
from nbconvert.filters import clean_html

from ontarget.storage import NOTEBOOKS


def render(value):
    """Draw a value as a kernel would, and check that sanitising leaves its text. Figures are drawn when saved."""
    if hasattr(value, "_repr_html_"):
        html = value._repr_html_()
    elif hasattr(value, "_repr_mimebundle_"):
        html = value._repr_mimebundle_()["text/html"]
    else:
        return
    assert set(re.findall(r"<(\w+)", html)) == set(re.findall(r"<(\w+)", clean_html(html)))


class Cells:
    """A notebook, and the variables of its kernel."""

    def __init__(self, name, preset=None, **values):
        cells = json.loads((NOTEBOOKS / f"{name}.ipynb").read_bytes())["cells"]
        self.sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
        self.namespace = {"In": [], "display": render}
        if preset:
            values = yaml.safe_load((NOTEBOOKS / "presets" / preset / f"{name}.yaml").read_text()) | values
        self.values = values

    def __getitem__(self, name):
        return self.namespace[name]

    def run_source(self, source):
        self.namespace["In"].append(source)
        module = ast.parse(source)
        shown = module.body.pop().value if isinstance(module.body[-1], ast.Expr) else None
        exec(compile(module, "cell", "exec"), self.namespace)
        if shown:
            render(eval(compile(ast.Expression(shown), "cell", "eval"), self.namespace))
        if source.startswith("# The parameters"):
            self.namespace |= self.values

    def index(self, text):
        return next(i for i, source in enumerate(self.sources) if text in source)

    def run(self, first="", last="work.save(", **changes):
        """Run from the first cell that holds the text `first` through the first that holds `last`."""
        self.values |= changes
        for source in self.sources[self.index(first) : self.index(last) + 1]:
            self.run_source(source)
        return self

    def define(self, *functions):
        """Define some of the notebook's functions, without the rest of their cells."""
        self.run_source(self.sources[0])
        for statement in ast.parse("\n".join(self.sources)).body:
            if isinstance(statement, ast.FunctionDef) and statement.name in functions:
                self.run_source(ast.unparse(statement))
        self.namespace |= self.values
        return self


def execute(name, preset, **values):
    """Run all cells, and return their variables."""
    return Cells(name, preset, **values).run().namespace
