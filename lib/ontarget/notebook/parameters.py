"""Make a notebook's parameters mean what the user meant, and refuse bad ones before any work starts.

The annotations in the parameters cell are the schema. Papermill passes `fr,de` and `[0.1, 0.3]` as strings, YAML turns
`1e-2` into a string and `no` into False, and a misspelt name is only a warning; all of that is settled here.
"""

import ast
import difflib
import re
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import pydantic
import yaml
from pydantic import AfterValidator, Field

from ontarget import languages
from ontarget.errors import InputError, check_choice
from ontarget.notebook import cell
from ontarget.prompts import check_style
from ontarget.verdicts.detectors import check_name


def _style(value: str) -> str:
    check_style(value)
    return value


def _direction(value: str) -> str:
    if len(pair := value.split("-")) != 2:
        raise InputError("Write a direction as source-target, such as fr-en or en-zh_TW")
    return "-".join(languages.dialect(side).replace("-", "_") for side in pair)


def _wanted(value: str) -> str:
    return value if value == languages.AUTO else languages.variety(value)


def _typed_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: yaml.safe_load(value) if isinstance(value, str) else value for name, value in settings.items()}


Settings = Annotated[dict[str, Any], AfterValidator(_typed_settings)]
Direction = Annotated[str, AfterValidator(_direction)]
Count = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0)]
Language = Annotated[str, AfterValidator(languages.dialect)]
LanguageOrAuto = Annotated[str, AfterValidator(_wanted)]
Style = Annotated[str, AfterValidator(_style)]
DetectorName = Annotated[str, AfterValidator(check_name)]
Dtype = typing.Literal["auto", "float32", "bfloat16", "float16"]
_INJECTED = "# Parameters\n"  # how papermill begins the cell that it adds
_LOADING = ("device_map", "revision", "dtype", "quantization_config", "trust_remote_code")
_DECODING = ("max_new_tokens", "num_processes", "phrases")
_RECIPE = (
    *("epochs", "max_steps", "batch_size", "micro_batch_size", "learning_rate", "rank", "lora_alpha", "dropout"),
    *("max_tokens", "pip_weight", "reduction", "gradient_checkpointing"),
)


def declared(source: str) -> dict[str, str]:
    """The annotated names in a parameters cell, with their annotations as text."""
    return {name: parameter.annotation for name, parameter in cell.parse(source).items() if parameter.annotation}


def check(namespace: dict[str, Any]) -> None:
    """Call as `check(globals())` in the cell after the parameters. It converts them in place."""
    sources = namespace["In"][:-1]  # IPython's record of the cells run before this one
    ran = [cell.parse(source) for source in sources if not source.startswith(_INJECTED)]
    versions = [found for found in ran if cell.original(found)] or [found for found in ran if "output_dir" in found]
    if not versions:
        raise InputError("The parameters cell has not run. Run it, and then this cell.")
    given = versions[-1]
    ours = cell.original(given)
    for name in given.keys() - ours.keys():
        _refuse_misspelt(name, ours, is_declared=bool(given[name].annotation))
    for name in cell.parse(sources[-1]).keys() - given.keys():  # a cell of changes, by papermill or by hand
        if not sources[-1].startswith(_INJECTED):
            _refuse_misspelt(name, given, is_declared=True)
        elif not name.startswith("PAPERMILL_"):
            check_choice("parameter", name, given)
    for name in ours.keys() - given.keys():  # a line that was taken out must not live on from an earlier run
        if name not in namespace or any(name in earlier for earlier in versions):
            namespace[name] = eval(ours[name].default)
    for name, parameter in given.items():
        usual = ours.get(name, parameter)
        if kind := parameter.annotation or usual.annotation or _type_of(parameter.default):
            namespace[name] = convert(name, namespace[name], eval(kind, globals() | namespace))
        is_empty = isinstance(namespace[name], list | dict) and not namespace[name]
        if is_empty and usual.default not in ("[]", "{}") and "may be empty" not in usual.line:
            raise InputError(f"The parameter {name} is empty. Give it at least one value.")
    if ours and (own := [name for name in given if name not in ours]):
        print(f"Parameters of your own, which only your own cells read: {', '.join(own)}")
    if {"tune", "alpha", "alphas"} <= ours.keys():
        _say_idle_weights(namespace, ours)


def _say_idle_weights(namespace: Mapping[str, Any], ours: Mapping[str, cell.Parameter]) -> None:
    """A sweep reads either its grids or its fixed weights. A change to the others would go unnoticed."""
    tune = namespace["tune"]
    for name in ("alpha", "gamma", "translation_alpha") if tune else ("alphas", "gammas"):
        if name in ours and namespace[name] != ast.literal_eval(ours[name].default):
            print(f"The parameter {name} is not used, since tune is {tune}. To use it, set tune to {not tune}.")


def _refuse_misspelt(name: str, known: Iterable[str], *, is_declared: bool) -> None:
    """`my_model` and `alphas2` are meant to be new. So, more likely, is a name with an annotation."""
    if name.startswith(("my_", "_")) or re.search(r"\d$", name):
        return
    if close := difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.87 if is_declared else 0.8):
        raise InputError(
            f"Unknown parameter {name!r}. Did you mean {close[0]!r}? If it is one of your own, call it my_{name}."
        )


def _type_of(default: str) -> str | None:
    """A user's own `limit = 3` takes papermill's "5" as a number. Any other kind of value is left as it is."""
    try:
        value = ast.literal_eval(default)
    except (ValueError, TypeError):
        return None
    return {bool: "bool", int: "int | float", float: "float"}.get(type(value))


def loading(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a notebook's parameters that say how `ot.load` is to hold a model."""
    return {name: namespace[name] for name in _LOADING if name in namespace}


def decoding(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Those that every call of `ot.generate` takes."""
    return {name: namespace[name] for name in _DECODING if name in namespace}


def recipe(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Those that `ot.Recipe` takes, but for the seed."""
    return {name: namespace[name] for name in _RECIPE}


def convert(name: str, value: Any, kind: Any) -> Any:
    try:
        return pydantic.TypeAdapter(kind).validate_python(_as_meant(value, kind))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "literal_error":
            choices = ast.literal_eval(f"[{problem['ctx']['expected'].replace(' or ', ', ')}]")
            check_choice(f"value of {name}:", problem["input"], choices)
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"The parameter {name} cannot be {value!r}. {reason}.") from None
    except yaml.YAMLError:
        raise InputError(
            f"The parameter {name} cannot be {value!r}. Write a list as a,b and a mapping as {{a: b}}."
        ) from None


def _as_meant(value: Any, kind: Any) -> Any:
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        nothing = value is None or (isinstance(value, str) and value.strip().lower() in ("", "none", "null"))
        return None if nothing else _as_meant(value, inner[0])
    if origin is Annotated:
        return _as_meant(value, inner[0])
    if origin in (list, dict) and isinstance(value, str) and value.lstrip().startswith("{" if origin is dict else "["):
        value = yaml.load(value, yaml.BaseLoader)  # every scalar stays a string
    if origin is list:
        if isinstance(value, str):
            value = [value] if "{" in value else [item.strip() for item in value.split(",") if item.strip()]
        return [_as_meant(item, inner[0]) for item in (value if isinstance(value, list | tuple) else [value])]
    if origin is dict and isinstance(value, Mapping):
        return {str(key): _as_meant(item, inner[1]) for key, item in value.items()}
    if (kind is str or origin is typing.Literal) and value is not None and not isinstance(value, list | dict):
        return "no" if value is False else str(value)  # YAML's reading of Norwegian
    return str(value) if isinstance(value, bool) and kind is not bool else value
