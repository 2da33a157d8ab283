"""The method protocol, plain decoding, sums of methods and sweeps."""

import itertools
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

from torch import Tensor

from ontarget.errors import InputError, check_choice
from ontarget.methods.fingerprint import fingerprint
from ontarget.methods.protocol import MAIN, Row, Step, Stream
from ontarget.prompts import check_style


@dataclass(frozen=True)
class Method:
    """A decoding objective. Subclass it as a frozen dataclass whose fields are its settings.

    A run folder reuses a method's answers only if its own class sets `version`; change that when its code changes.
    """

    style: str | None = field(default=None, kw_only=True)
    instruction_style: ClassVar[str] = "plain"  # what style=None means for an instruction
    reads_t: ClassVar[bool] = False  # if so, `term` is called apart for the hypotheses of each length

    def __init_subclass__(cls, **options: Any) -> None:
        """A class that changes the term inherits neither the bound on it, nor the promise not to read `step.t`."""
        super().__init_subclass__(**options)
        promised = next(ancestor for ancestor in cls.__mro__ if "reads_t" in vars(ancestor))
        if any(getattr(cls, name) is not getattr(promised, name, None) for name in ("term", "reach")):
            cls.reads_t = True
        bounded = next(ancestor for ancestor in cls.__mro__ if "reach" in vars(ancestor))
        if cls.term is not getattr(bounded, "term", None):
            cls.reach = Method.reach  # type: ignore[method-assign]

    def __new__(cls, *args: Any, **settings: Any) -> Self:
        for name in settings:
            check_choice(f"setting of {cls.__name__}:", name, [setting.name for setting in fields(cls)])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        check_style(self.style)
        self.check()

    def check(self) -> None:
        """Raise `InputError` for a bad setting."""

    def check_options(self, options: Any) -> None:
        """Raise `InputError` if the method does not go with the call's `num_beams` or `temperature`."""

    def streams(self, row: Row) -> dict[str, Stream]:
        """The extra streams that this row needs, by name. The name "model" replaces the main stream."""
        return {}

    def term(self, step: Step) -> Tensor | float:
        """What to add to `step.logp`: anything that broadcasts to [hypotheses, vocabulary]."""
        return 0.0

    def reach(self, step: Step) -> Tensor | None:
        """Optional, for speed: per hypothesis, a bound on how far `term` can favour one token over another.

        Greedy search skips `term` where the model's first choice leads by more.
        """
        return None

    def under(self, style: str | None) -> "Method":
        """The same objective under another prompt style."""
        return replace(self, style=style)

    @property
    def family(self) -> str:
        return type(self).__name__

    @property
    def settings(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.repr and f.name not in ("style", "version")}

    @property
    def label(self) -> str:
        """Numbers are always shown; other settings only where they differ from the default and the family's name."""
        defaults = {f.name: f.default for f in fields(self)}
        shown = []
        for name, value in self.settings.items():
            if _is_number(value):
                shown.append(f"{name}={value:.12g}")
            elif value != defaults.get(name) and not self.family.endswith(f"({value})"):
                shown.append(f"{name}={value}")
        return self._with_style(f"{self.family}({', '.join(shown)})" if shown else self.family)

    @property
    def title(self) -> str:
        """The method's name in tables and figures."""
        return self.label

    @property
    def citations(self) -> tuple[str, ...]:
        """The keys in `data/references.bib` of the papers that it comes from."""
        return ()

    @property
    def edition(self) -> str:
        """A hash of what decides its answers and is not in its label, such as a user's code. Empty if nothing does."""
        return ""

    def _with_style(self, label: str) -> str:
        return f"{label} [{self.style}]" if self.style else label

    @property
    def identity(self) -> Any:
        """What a stored answer must match to be reused, or None if it never may be."""
        declared = "version" in vars(type(self)) or "version" in vars(self)
        if not declared or (version := getattr(self, "version", None)) is None:
            return None
        settings = {}
        for name in (f.name for f in fields(self) if f.compare):
            value = getattr(self, name)
            try:
                settings[name] = float(value) if _is_number(value) else fingerprint(value)
            except TypeError as error:
                warnings.warn(
                    f"The setting {name!r} of {self.family} holds {error}, which cannot be told from another, so its "
                    "stored answers are not reused. Make the setting a name, a number or a tensor.",
                    stacklevel=2,
                )
                return None
        return [type(self).__name__, version, settings]

    @property
    def parts(self) -> tuple["Method", ...]:
        return (self,)

    def __add__(self, other: "Method") -> "Method":
        if not isinstance(other, Method):
            return NotImplemented
        total = Sum((*self.parts, *other.parts), style=self.style or other.style)
        if total.style:  # what style=None means is only known for a row, but it is "basic" for every translation
            total.style_for("basic" if total.style == "basic" else None)
        return total

    def style_for(self, default: str | None) -> str:
        """The style in use, given the task's default (None for an instruction, where each method has its own)."""
        return self.style or default or self.instruction_style


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class Vanilla(Method):
    """The model's own distribution."""

    version = "1"


@dataclass(frozen=True)
class Sum(Method):
    """Several objectives added up: what `a + b` makes."""

    addends: tuple[Method, ...]

    def streams(self, row: Row) -> dict[str, Stream]:
        named: dict[str, Stream] = {}
        main = row.main
        for i, part in enumerate(self.parts):
            own = dict(part.streams(row))
            changed = own.pop(MAIN, row.main)
            only_shifted = replace(changed, shifts=()) == row.main
            main = replace(main if only_shifted else changed, shifts=main.shifts + changed.shifts)
            named |= {f"{i}:{name}": stream for name, stream in own.items()}
        return {MAIN: main, **named}

    def term(self, step: Step) -> Tensor | float:
        return sum(part.term(step.part(f"{i}:")) for i, part in enumerate(self.parts))

    @property
    def reads_t(self) -> bool:  # type: ignore[override]
        return any(part.reads_t for part in self.parts)

    def style_for(self, default: str | None) -> str:
        if len(styles := {part.style_for(default) for part in self.parts}) > 1:
            raise InputError(
                f"The parts of {self.family} have different styles, {sorted(styles)}. Give each the same style=."
            )
        return styles.pop()

    def under(self, style: str | None) -> Method:
        return Sum(tuple(part.under(style) for part in self.parts), style=style)

    @property
    def parts(self) -> tuple[Method, ...]:
        return self.addends

    @property
    def family(self) -> str:
        return " + ".join(part.family for part in self.parts)

    @property
    def settings(self) -> dict[str, Any]:
        """A setting that two parts have is numbered from its second use: `alpha`, `alpha_2`."""
        merged: dict[str, Any] = {}
        for i, part in enumerate(self.parts, 1):
            merged |= {f"{name}_{i}" if name in merged else name: value for name, value in part.settings.items()}
        return merged

    @property
    def label(self) -> str:
        return self._with_style(" + ".join(part.under(None).label for part in self.parts))

    @property
    def identity(self) -> Any:
        identities = [part.identity for part in self.parts]
        return None if None in identities else identities


def sweep(method: type[Method], **grid: Any) -> list[Method]:
    """One method for each combination of the values given. A single value counts as a list of one."""
    axes = {k: list(v) if isinstance(v, Iterable) and not isinstance(v, str) else [v] for k, v in grid.items()}
    if empty := [name for name, values in axes.items() if not values]:
        raise InputError(f"The sweep has no values for {empty[0]}. Give at least one.")
    return [method(**dict(zip(axes, values))) for values in itertools.product(*axes.values())]
