"""Check a notebook's parameters, and convert them to the types that its parameters cell declares.

Papermill passes `fr,de` and `[0.1, 0.3]` as text. YAML reads `1e-2` as text, and `no` as False.
"""

import ast
import json
import re
import symtable
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
import yaml
from pydantic import AfterValidator, Field

from ontarget import languages
from ontarget.client import check_address
from ontarget.errors import InputError
from ontarget.prompts import check_style
from ontarget.verdicts.detectors import check_name

FIRST_LINE = "# The parameters"  # how a parameters cell begins
INJECTED = "# Parameters\n"  # how papermill begins the cell that it adds
USER_PREFIX = "my_"
FOLDER_SUFFIX = "ontarget_folder_suffix"  # the key, in an output's metadata, by which a notebook answers `ontarget run`


def _style(value: str) -> str:
    check_style(value)
    return value


def _direction(value: str) -> str:
    sides = value.split("-")
    if len(sides) != 2:
        raise InputError("Write a direction as source-target, such as fr-en or en-zh_TW")
    return "-".join(languages.dialect(side).replace("-", "_") for side in sides)


def _language_or_auto(value: str) -> str:
    if value == languages.AUTO:
        return value
    return languages.variety(value)


def _typed_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: yaml.safe_load(value) if isinstance(value, str) else value for name, value in settings.items()}


Count = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0)]
Language = Annotated[str, AfterValidator(languages.dialect)]
LanguageOrAuto = Annotated[str, AfterValidator(_language_or_auto)]
Direction = Annotated[str, AfterValidator(_direction)]
Style = Annotated[str, AfterValidator(_style)]
DetectorName = Annotated[str, AfterValidator(check_name)]
Dtype = Literal["auto", "float32", "bfloat16", "float16"]
Settings = Annotated[dict[str, Any], AfterValidator(_typed_settings)]


@dataclass(frozen=True)
class Parameter:
    kind: Any
    line: str  # the line that declares it
    may_be_empty: bool


def code_of(notebook: Path) -> tuple[str, list[str]]:
    """Return the source of a notebook's parameters cell, and that of each of its other code cells."""
    tagged = []
    others = []
    for cell in json.loads(notebook.read_bytes())["cells"]:
        if "parameters" in cell["metadata"].get("tags", []):
            tagged.append("".join(cell["source"]))
        elif cell["cell_type"] == "code":
            others.append("".join(cell["source"]))
    return "\n".join(tagged), others


def assigned_names(source: str) -> list[str]:
    symbols = symtable.symtable(source, "cell", "exec").get_symbols()
    return [symbol.get_name() for symbol in symbols if symbol.is_assigned()]


def declared(source: str, namespace: Mapping[str, Any] | None = None) -> dict[str, Parameter]:
    """Return the names that a cell annotates. `namespace` has any types of the user's own."""
    statements = {}
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.AnnAssign):
            statements[ast.unparse(statement.target)] = statement
    annotations = {name: ast.unparse(statement.annotation) for name, statement in statements.items()}
    cell = types.SimpleNamespace(__annotations__=annotations)
    kinds = typing.get_type_hints(cell, globals(), dict(namespace or {}), include_extras=True)

    parameters = {}
    for name, statement in statements.items():
        line = ast.unparse(statement)
        may_be_empty = line.endswith(("= []", "= {}")) or type(None) in typing.get_args(kinds[name])
        parameters[name] = Parameter(kinds[name], line, may_be_empty)
    return parameters


def check_cell(notebook: Path, namespace: Mapping[str, Any]) -> dict[str, Parameter]:
    """Refuse a parameters cell whose names are not those of `notebook`. Return its parameters, and the user's own."""
    cells_run = namespace["In"]  # IPython's record
    versions = [source for source in cells_run if source.startswith(FIRST_LINE)]
    if not versions:
        raise InputError(f"Run the parameters cell, and then this one. Its first line must begin with {FIRST_LINE!r}.")
    parameters = declared(code_of(notebook)[0])
    names = assigned_names(versions[-1])
    for name in names:
        if name not in parameters and not name.startswith(USER_PREFIX):
            raise InputError(
                f"{name!r} is not a parameter of {notebook.stem}. Correct the name. If it is one of your own, "
                f"call it {USER_PREFIX}{name}, or set it in another cell."
            )
    for name, parameter in parameters.items():
        if name not in names:  # its value from an earlier run would live on
            raise InputError(f"The parameters cell lacks {name}. Put its line back: {parameter.line}")
    typed = declared(versions[-1], namespace) | parameters
    for source in cells_run:
        if source.startswith(INJECTED):
            for name in assigned_names(source):
                if name not in names and not name.startswith("PAPERMILL_"):
                    raise InputError(f"{name!r} is not a parameter of {notebook.stem}. These are: {', '.join(names)}.")
                if name in names and name not in typed:  # a number from the command line would stay text
                    raise InputError(f"To set {name} from outside, give it a type in its cell, as in {name}: int = 3.")

    undeclared = dict.fromkeys(names, Parameter(Any, "", may_be_empty=True))
    return undeclared | typed


def values_of(parameters: Mapping[str, Parameter], namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters' present values, converted and checked."""
    values = {}
    for name, parameter in parameters.items():
        refuse_passwords(namespace[name])
        value = convert(name, namespace[name], parameter.kind)
        if isinstance(value, list | dict) and not value and not parameter.may_be_empty:
            raise InputError(f"The parameter {name} is empty. Give it at least one value.")
        values[name] = value
    return values


def refuse_passwords(*values: Any) -> None:
    """Refuse an address with a password, also inside a list or a text, since a saved notebook would show it."""
    for text in map(str, values):
        for address in [text, *re.findall(r"https?://[^\s/]*@", text, re.IGNORECASE)]:
            check_address(address)


def convert(name: str, value: Any, kind: Any) -> Any:
    """Return a parameter's value as its type."""
    if kind is Any:
        return value
    try:
        return pydantic.TypeAdapter(kind).validate_python(_reshaped(value, kind))
    except pydantic.ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
    except yaml.YAMLError:
        reason = "Write a list as a,b and a mapping as {a: b}"
    raise InputError(f"The parameter {name} cannot be {value!r}. {reason}.")


def _reshaped(value: Any, kind: Any) -> Any:
    """Undo what the command line and YAML do to a value, so that pydantic can read it."""
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        if str(value).strip().lower() in ("", "none", "null"):
            return None
        return _reshaped(value, arguments[0])
    if origin is Annotated:
        return _reshaped(value, arguments[0])
    if origin is list:
        return [_reshaped(item, arguments[0]) for item in _as_list(value)]
    if origin is dict:
        if isinstance(value, str):
            value = yaml.load(value, yaml.BaseLoader)  # every scalar stays text
        if isinstance(value, Mapping):
            return {str(key): _reshaped(item, arguments[1]) for key, item in value.items()}
    if value is None or isinstance(value, list | dict):
        return value
    if kind is str and value is False:
        return "no"  # YAML's reading of Norwegian
    if kind is str or (isinstance(value, bool) and kind is not bool):
        return str(value)  # pydantic would take True for the number 1
    return value


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if not isinstance(value, str):
        return [value]
    if value.lstrip().startswith("["):
        return yaml.load(value, yaml.BaseLoader)
    if "{" in value:  # a prompt template, whose commas are its own
        return [value]
    return [item.strip() for item in value.split(",") if item.strip()]
