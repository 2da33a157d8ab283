"""Write `api.md` from the docstrings: `make docs`."""

import inspect
import re
from pathlib import Path
from typing import Any

import ontarget as ot

PAGE = Path(__file__).with_name("api.md")
SECTIONS = {  # the package that a name comes from -> its heading
    "data": "Files and data sets",
    "models": "Models",
    "papers": "The papers' methods",
    "methods": "Other methods",
    "guard": "Methods that check their text",
    "generation": "Answers",
    "deploy": "Remedies to take home",
    "training": "Training",
    "analysis": "Analysis",
    "verdicts": "Verdicts",
    "scoring": "Scoring",
    "report": "Tables, views and figures",
    "errors": "Errors",
}
_OPENING = """# API reference

Every public name, after `import ontarget as ot`. `make docs` writes this page from the docstrings."""


def signature(name: str, thing: Any) -> str:
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return f"class {name}({thing.__base__.__name__})"  # type: ignore[union-attr]
    found = inspect.signature(thing.__init__ if inspect.isclass(thing) else thing)
    found = found.replace(parameters=[p for p in found.parameters.values() if p.name != "self"])
    if inspect.isclass(thing):
        found = found.replace(return_annotation=found.empty)
    text = name + re.sub(r"\b(?:pandas|pathlib|collections|typing|torch|ontarget)(?:\.[a-z_]\w*)*\.", "", str(found))
    if len(text) <= 100:
        return text
    # One parameter to a line: only a comma before a name and its colon, or before a star, separates two.
    text = re.sub(r", (?=\*|\w+:)", ",\n    ", text.replace("(", "(\n    ", 1))
    return re.sub(r"\)(?= -> |$)", ",\n)", text)


def entry(name: str, thing: Any) -> str:
    text = f"### `{name}`\n\n```text\n{signature(name, thing)}\n```\n\n{inspect.cleandoc(thing.__doc__)}"
    members = vars(thing).items() if inspect.isclass(thing) else ()
    for key, member in members:
        is_own = inspect.isfunction(member) and member.__qualname__.startswith(f"{thing.__name__}.")
        if is_own and member.__doc__ and not key.startswith("_"):
            text += f"\n\n- `{signature(key, member)}`: {' '.join(member.__doc__.split())}"
    return text


def page() -> str:
    public = {f"ot.{name}": getattr(ot, name) for name in dir(ot) if name != "plot"}
    public |= {f"ot.plot.{name}": getattr(ot.plot, name) for name in ot.plot.__all__}
    sections: dict[str, list[str]] = {package: [] for package in SECTIONS}
    for name, thing in public.items():
        sections[thing.__module__.split(".")[1]].append(entry(name, thing))
    parts = (part for package, entries in sections.items() for part in (f"## {SECTIONS[package]}", *entries))
    return "\n\n".join([_OPENING, *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
