"""Tell one method from another, by its settings and by its code, so that no stale answer is reused."""

import dis
import functools
import hashlib
import importlib
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch

from ontarget.values import digest, is_missing

_TOLD_BY_TEXT = Number | bytes | range | slice | PurePath | Enum | date | timedelta | torch.dtype | torch.device
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_NO_EFFECT = ("title", "display_name", "citations", "_abc_impl")  # attributes of a class that decide no answer


def fingerprint(value: Any) -> Any:
    """Return a setting as plain data. Raise `TypeError` for an object whose text does not tell what it holds."""
    if isinstance(value, str | int | float) or is_missing(value):
        return value
    if isinstance(value, pd.DataFrame):
        is_numbered = value.index.equals(pd.RangeIndex(len(value)))
        return fingerprint(value.to_dict("list" if is_numbered else "split"))
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: fingerprint(item) for key, item in value.items()}
    if isinstance(value, Mapping | pd.Series):
        return fingerprint(list(value.items()))
    if isinstance(value, list | tuple):
        return [fingerprint(item) for item in value]
    if isinstance(value, set | frozenset):
        return [fingerprint(item) for item in sorted(value, key=str)]
    if hasattr(value, "tolist"):  # a tensor or an array
        return fingerprint(value.tolist())
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if isinstance(value, _TOLD_BY_TEXT):
        return str(value)
    if _is_method(value):
        identity = value.identity
        if identity is not None:
            return identity
    elif is_dataclass(value) and not isinstance(value, type):
        return [type(value).__name__, {field.name: fingerprint(getattr(value, field.name)) for field in fields(value)}]
    raise TypeError(f"a {type(value).__name__}")


def _is_method(value: Any) -> bool:
    return hasattr(type(value), "identity") and hasattr(type(value), "edition")


def joint_edition(*editions: str) -> str:
    """Return one edition that changes with any of these. It is empty if they all are."""
    if not any(editions):
        return ""
    return digest(editions)[:12]


def attributes_of(instance: Any) -> dict[str, Any]:
    """Return an object's attributes, without its cached properties and its fields with `compare=False`."""
    attributes = {}
    for name, value in vars(instance).items():
        if not isinstance(getattr(type(instance), name, None), functools.cached_property):
            attributes[name] = value
    if is_dataclass(instance):
        for field in fields(instance):
            if not field.compare:
                attributes.pop(field.name, None)
    return attributes


class CodeHash:
    """A hash of a user's class or function, and of all the user's code and values that it refers to.

    It reads bytecode, so it needs no source file, and neither comments nor line numbers change it. What an installed
    library defines counts by its name. `unhashable` lists what the hash could not cover.
    """

    def __init__(self, code: Any, *values: Any) -> None:
        self.unhashable: list[str] = []
        self._visited: dict[Any, int] = {}
        # The packages that define `code` are the user's, even if they are installed.
        self._user_packages = set()
        for part in getattr(code, "__mro__", [code]):
            self._user_packages.add(_package(getattr(part, "__module__", None)))
        self._user_packages -= {"ontarget", *sys.stdlib_module_names}
        try:
            description = self._describe([code, *values])
        except RecursionError:
            description = self._give_up("a value that contains itself")
        self.text = digest(description)[:12]

    def _give_up(self, what: str) -> str:
        self.unhashable.append(what)
        return what

    def _is_library(self, module_name: str | None) -> bool:
        package = _package(module_name)
        if package in self._user_packages:
            return False
        if package == "ontarget" or package in sys.builtin_module_names:
            return True
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        return package != "__main__" and path.startswith(_LIBRARY_FOLDERS)

    def _describe(self, value: Any) -> Any:
        """Return plain data that changes whenever the value does."""
        if isinstance(value, type | FunctionType | ModuleType):
            return self._describe_definition(value)
        if isinstance(value, CodeType):
            arguments = [value.co_argcount, value.co_kwonlyargcount, value.co_flags]
            names = [value.co_names, value.co_varnames, value.co_freevars]
            return [
                value.co_code.hex(),
                value.co_exceptiontable.hex(),
                arguments,
                names,
                self._describe(value.co_consts),
            ]
        if isinstance(value, property):
            return self._describe(value.fget)
        if isinstance(value, functools.cached_property):
            return self._describe(value.func)
        if isinstance(value, functools.partial):
            return self._describe([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            return self._describe([value.__func__, value.__self__])
        if isinstance(value, BuiltinFunctionType):
            return [value.__qualname__, self._describe(value.__self__)]
        if hasattr(value, "__wrapped__"):  # as under `staticmethod` or `functools.cache`
            return self._describe(value.__wrapped__)
        if isinstance(value, np.ufunc) or inspect.ismethoddescriptor(value):
            return repr(value)
        return [self._describe(type(value)), self._describe_contents(value)]

    def _describe_contents(self, value: Any) -> Any:
        if value is Ellipsis:
            return None
        if isinstance(value, Mapping):
            return [[self._describe(key), self._describe(item)] for key, item in value.items()]
        if isinstance(value, list | tuple):
            return [self._describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return [self._describe(item) for item in sorted(value, key=repr)]
        if isinstance(value, torch.Tensor):  # it may be too large for a list
            data = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
            return [str(value.dtype), value.shape, hashlib.sha256(data.data).hexdigest()]
        if isinstance(value, Enum):
            return [value.name, self._describe(value.value)]
        if hasattr(value, "__dict__") and not self._is_library(type(value).__module__):
            return self._describe(attributes_of(value))
        if _is_method(value):
            return [value.edition, self._describe(attributes_of(value))]
        try:
            return repr(fingerprint(value))
        except TypeError as error:
            return self._give_up(str(error))

    def _describe_definition(self, definition: Any) -> Any:
        if definition in self._visited:  # as in a function that calls itself
            return self._visited[definition]
        self._visited[definition] = len(self._visited)
        if isinstance(definition, ModuleType):
            return self._describe_module(definition, [name for name in vars(definition) if not name.startswith("__")])
        if isinstance(definition, FunctionType):
            return self._describe_function(definition)
        if self._is_library(definition.__module__):
            return [_package(definition.__module__), definition.__qualname__]
        attributes = {}
        for name, value in sorted(vars(definition).items()):
            # On its way to another process, a class loses the attributes that it would inherit anyway.
            is_inherited = any(getattr(base, name, ...) is value for base in definition.__bases__)
            if _can_decide_an_answer(name, value) and not is_inherited:
                attributes[name] = self._describe(value)
        return [definition.__name__, self._describe(definition.__bases__), attributes]

    def _describe_module(self, module: ModuleType, names: list[str]) -> Any:
        """Describe what a user's module holds under these names."""
        if self._is_library(module.__name__):
            return module.__name__
        return self._describe_names(vars(module), names)

    def _describe_names(self, namespace: dict[str, Any], names: list[str]) -> dict[str, Any]:
        described = {}
        for name in sorted(namespace.keys() & set(names)):
            value = namespace[name]
            if isinstance(value, ModuleType):
                described[name] = self._describe_module(value, [other for other in names if other != name])
            else:
                described[name] = self._describe(value)
        return described

    def _describe_function(self, function: FunctionType) -> Any:
        module_name = function.__globals__.get("__name__")
        if self._is_library(module_name):
            if hasattr(function, "__wrapped__"):  # a library's decorator, such as `torch.no_grad`
                return [function.__code__.co_qualname, self._describe(function.__wrapped__)]
            if "<" not in function.__qualname__:  # a lambda or a closure is not told by its name
                return [_package(module_name), function.__qualname__]
        closure = []
        for cell in function.__closure__ or ():
            try:
                closure.append(cell.cell_contents)
            except ValueError:  # a variable that has no value yet
                closure.append(None)
        parts = [function.__code__, function.__defaults__, function.__kwdefaults__, closure, vars(function)]
        return [self._describe(parts), self._describe_references(function)]

    def _describe_references(self, function: FunctionType) -> dict[str, Any]:
        """Describe the global values that a function reads, and the modules that it imports."""
        instructions = list(_instructions(function.__code__))
        names = [instruction.argval for instruction in instructions if instruction.opcode in dis.hasname]
        referred = {}
        for instruction in instructions:
            name = instruction.argval
            if instruction.opname == "IMPORT_NAME":
                try:
                    referred[name] = importlib.import_module(name)
                except (ImportError, ValueError):
                    self._give_up(f"an import of {name!r}")
            elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                if name in function.__globals__:
                    referred[name] = function.__globals__[name]
                elif name in ("globals", "eval", "exec", "__import__"):
                    self._give_up(f"{name}()")
        return self._describe_names(referred, names)


def _package(module_name: str | None) -> str:
    return (module_name or "").partition(".")[0]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of a function, and of the functions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _can_decide_an_answer(name: str, value: Any) -> bool:
    """Return whether an attribute of a class is the user's, and not something that Python or `dataclass` put there."""
    if name in _NO_EFFECT:
        return False
    if name.startswith("__") and name.endswith("__"):
        return isinstance(value, FunctionType) and "__create_fn__" not in inspect.unwrap(value).__code__.co_qualname
    return isinstance(value, property) or not inspect.isdatadescriptor(value)
