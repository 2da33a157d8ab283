"""`Method`, the base class of every decoding method, with plain decoding, sums of methods and sweeps."""

import itertools
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

import pandas as pd
from torch import Tensor

from ontarget.columns import SYMBOLS
from ontarget.errors import InputError, check_choice
from ontarget.methods.fingerprint import CodeHash, attributes_of, fingerprint, joint_edition
from ontarget.methods.protocol import MAIN, Row, Step, Stream
from ontarget.prompts import STYLE_TITLES, check_style
from ontarget.values import is_number


@dataclass(frozen=True)
class Method:
    """A decoding method. Subclass it as a frozen dataclass whose fields are its settings, and write `term`.

    A run folder reuses a method's answers only if its own class sets `version`, and its code has not changed. The
    code of a method inside ontarget is not compared, so raise its `version` whenever its answers may change.
    """

    style: str | None = field(default=None, kw_only=True)
    instruction_style: ClassVar[str] = "plain"  # what style=None means for an instruction
    reads_t: ClassVar[bool] = False  # if so, `term` is called apart for the hypotheses of each length
    display_name: ClassVar[str] = "Method"  # how `title` begins; by default, the name of the class
    citations: ClassVar[tuple[str, ...]] = ()  # keys of data/references.bib

    # What a method may override.

    def check(self) -> None:
        """Raise `InputError` for a bad setting."""

    def check_options(self, options: Any) -> None:
        """Raise `InputError` if the method does not go with the call's `num_beams` or `temperature`."""

    def serves(self, language: str, is_requested: bool) -> bool:
        """Return whether it can aim at a variety that `auto` found. If not, that row is answered as by `Vanilla`."""
        return True

    def streams(self, row: Row) -> dict[str, Stream]:
        """Return the extra streams that this row needs, by name. The name "model" replaces the main stream."""
        return {}

    def term(self, step: Step) -> Tensor | float:
        """Return what to add to `step.logp`: anything that broadcasts to [hypotheses, vocabulary]."""
        return 0.0

    def reach(self, step: Step) -> Tensor | None:
        """Return, for each hypothesis, a bound on how far `term` can favour one token over another.

        This is only for speed: greedy search skips `term` where the model's first choice leads by more.
        """
        return None

    def start_search(self, job: Any, options: Any) -> Any:
        """Return the engine's `Search` for this `Job` and these `Options`, or None for the plain search."""
        return None

    # Making a method.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "display_name" not in vars(cls):
            cls.display_name = cls.__name__
        # A subclass with its own `term` gets `reads_t = True` and no `reach`, unless it sets them itself.
        if cls._overrides_since("reads_t", "term") or cls._overrides_since("reads_t", "reach"):
            cls.reads_t = True
        if cls._overrides_since("reach", "term"):
            cls.reach = Method.reach  # type: ignore[method-assign]

    @classmethod
    def _overrides_since(cls, attribute: str, function: str) -> bool:
        """Return whether `function` is another one here than in the nearest class that sets `attribute`."""
        ancestor = next(ancestor for ancestor in cls.__mro__ if attribute in vars(ancestor))
        return getattr(cls, function) is not getattr(ancestor, function, None)

    def __new__(cls, *args: Any, **settings: Any) -> Self:
        for name in settings:
            check_choice(f"setting of {cls.__name__}:", name, [setting.name for setting in fields(cls)])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for setting in fields(self):
            if setting.name in ("title", "citations", "edition"):
                raise InputError(f"Every method has a {setting.name!r}, so no setting can have that name. Rename it.")
        check_style(self.style)
        self.check()

    def under(self, style: str | None) -> "Method":
        """Return the same method under another prompt style."""
        return replace(self, style=style)

    def style_for(self, default: str | None) -> str:
        """Return the style in use. `default` is the task's, or None for an instruction, where a method has its own."""
        return self.style or default or self.instruction_style

    @property
    def parts(self) -> tuple["Method", ...]:
        return (self,)

    def __add__(self, other: "Method") -> "Method":
        if not isinstance(other, Method):
            return NotImplemented
        total = Sum((*self.parts, *other.parts), style=self.style or other.style)
        # `style_for` is called only to refuse unequal styles at once. "basic" is the default for a translation.
        if total.style == "basic":
            total.style_for("basic")
        elif total.style:
            total.style_for(None)
        return total

    # Its names.

    @property
    def family(self) -> str:
        return type(self).__name__

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that become columns of the answers."""
        names = [setting.name for setting in fields(self) if setting.repr]
        return {name: getattr(self, name) for name in names if name not in ("style", "version")}

    @property
    def label(self) -> str:
        """The exact name in the answers' `method` column, such as `PED(alpha=0.01) [TLP_out]`."""
        if self.style:
            return f"{self._bare_label()} [{self.style}]"
        return self._bare_label()

    @property
    def title(self) -> str:
        """The name in tables and figures, such as "PED (α = 0.01), language prompt"."""
        if not self.style:
            return self._bare_title()
        if self.style in STYLE_TITLES:
            return f"{self._bare_title()}, {STYLE_TITLES[self.style]}"
        return f"{self._bare_title()} [{self.style}]"

    def _shown_settings(self) -> dict[str, Any]:
        """Return the settings that its names show: numbers, and others that are not the default or in `family`."""
        defaults = {setting.name: setting.default for setting in fields(self)}
        shown = {}
        for name, value in self.settings.items():
            if is_number(value):
                shown[name] = f"{value:.12g}"
            elif value != defaults.get(name) and not self.family.endswith(f"({value})"):
                shown[name] = value
        return shown

    def _bare_label(self) -> str:
        return self._labelled(self.family)

    def _labelled(self, family: str) -> str:
        details = [f"{name}={value}" for name, value in self._shown_settings().items()]
        if not details:
            return family
        return f"{family}({', '.join(details)})"

    def _bare_title(self) -> str:
        """Return the title without the style."""
        return self._titled()

    def _titled(self, *first_details: str) -> str:
        """Return `display_name` with these details and the settings, as in "PMI (source, α = 0.1)"."""
        details = list(first_details)
        for name, value in self._shown_settings().items():
            if value == "inf":
                value = "∞"
            if name in SYMBOLS:
                details.append(f"{SYMBOLS[name]} = {value}")
            else:
                details.append(f"{name.replace('_', ' ')} {value}")
        if not details:
            return self.display_name
        return f"{self.display_name} ({', '.join(details)})"

    # When its stored answers are reused.

    @property
    def identity(self) -> Any:
        """The class, version and settings that a stored answer must match to be reused. None if it never may be."""
        version = getattr(self, "version", None)
        is_inherited = "version" not in vars(type(self)) and "version" not in vars(self)
        if version is None or is_inherited:
            return None
        settings = {}
        for name in [setting.name for setting in fields(self) if setting.compare]:
            value = getattr(self, name)
            try:
                settings[name] = float(value) if is_number(value) else fingerprint(value)
            except TypeError as error:
                self._warn_of_no_reuse(f"The setting {name!r} of {self.family} holds {error}")
                return None
        code = self._user_code()
        if code and code.unhashable:
            self._warn_of_no_reuse(f"The code of {self.family} uses {code.unhashable[0]}")
            return None
        return [type(self).__name__, version, settings]

    @property
    def edition(self) -> str:
        """A hash of what decides its answers and is not in its label, such as a user's code. Empty if nothing does."""
        code = self._user_code()
        return code.text if code else ""

    def _user_code(self) -> CodeHash | None:
        """Hash a user's class, with the attributes that its label does not show. Return None for a built-in one."""
        if type(self).__module__.startswith("ontarget."):
            return None
        hidden = attributes_of(self)
        hidden.pop("style", None)
        for name in self.settings:
            if isinstance(hidden.get(name), Real | str):
                del hidden[name]
        return CodeHash(type(self), hidden)

    def _warn_of_no_reuse(self, cause: str) -> None:
        warnings.warn(
            f"{cause}, which cannot be told from another, so its stored answers are not reused. "
            "Use names, numbers or tensors in its place.",
            stacklevel=3,
        )


@dataclass(frozen=True)
class Vanilla(Method):
    """The model's own distribution."""

    version = "1"

    @property
    def title(self) -> str:
        """Under a prompt style, the style is the whole remedy: "Language prompt"."""
        if type(self) is Vanilla and self.style in STYLE_TITLES:
            title = STYLE_TITLES[self.style]
            return title[0].upper() + title[1:]
        return super().title


@dataclass(frozen=True)
class Sum(Method):
    """Several methods whose terms are added up: what `a + b` makes."""

    addends: tuple[Method, ...]

    @property
    def parts(self) -> tuple[Method, ...]:
        return self.addends

    def serves(self, language: str, is_requested: bool) -> bool:
        return all(part.serves(language, is_requested) for part in self.parts)

    def streams(self, row: Row) -> dict[str, Stream]:
        """Return each part's streams under a prefix, and one main stream with the shifts of all the parts."""
        main = row.main
        extra = {}
        for number, part in enumerate(self.parts):
            for name, stream in part.streams(row).items():
                if name != MAIN:
                    extra[f"{number}:{name}"] = stream
                elif replace(stream, shifts=()) == row.main:
                    main = replace(main, shifts=main.shifts + stream.shifts)
                else:
                    main = replace(stream, shifts=main.shifts + stream.shifts)
        return {MAIN: main, **extra}

    def term(self, step: Step) -> Tensor | float:
        return sum(part.term(step.part(f"{number}:")) for number, part in enumerate(self.parts))

    @property
    def reads_t(self) -> bool:  # type: ignore[override]
        return any(part.reads_t for part in self.parts)

    def under(self, style: str | None) -> Method:
        return Sum(tuple(part.under(style) for part in self.parts), style=style)

    def style_for(self, default: str | None) -> str:
        styles = {part.style_for(default) for part in self.parts}
        if len(styles) > 1:
            raise InputError(
                f"The parts of {self.family} have different styles, {sorted(styles)}. Give each the same style=."
            )
        return styles.pop()

    @property
    def family(self) -> str:
        return " + ".join(part.family for part in self.parts)

    @property
    def settings(self) -> dict[str, Any]:
        return merge_settings(part.settings for part in self.parts)

    def _bare_label(self) -> str:
        return " + ".join(part.under(None).label for part in self.parts)

    def _bare_title(self) -> str:
        return " + ".join(part.under(None).title for part in self.parts)

    @property
    def citations(self) -> tuple[str, ...]:  # type: ignore[override]
        keys = itertools.chain.from_iterable(part.citations for part in self.parts)
        return tuple(dict.fromkeys(keys))

    @property
    def identity(self) -> Any:
        identities = [part.identity for part in self.parts]
        if None in identities:
            return None
        return identities

    @property
    def edition(self) -> str:
        return joint_edition(*(part.edition for part in self.parts))


def merge_settings(parts: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Merge the settings of several methods. A name that is taken gets its part's number: `alpha`, `alpha_2`."""
    merged: dict[str, Any] = {}
    for number, settings in enumerate(parts, 1):
        for name, value in settings.items():
            if name in merged:
                name = f"{name}_{number}"
            merged[name] = value
    return merged


def sweep(method: type[Method], **grid: Any) -> list[Method]:
    """Return one method for each combination of the values given. A single value, or a frame, is a list of one."""
    axes = {}
    for name, values in grid.items():
        if isinstance(values, str | pd.DataFrame) or not isinstance(values, Iterable):
            values = [values]
        axes[name] = list(values)
        if not axes[name]:
            raise InputError(f"The sweep has no values for {name}. Give at least one.")
    return [method(**dict(zip(axes, values))) for values in itertools.product(*axes.values())]
