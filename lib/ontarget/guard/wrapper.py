"""Methods that keep another's scores, and search among them in a way of their own."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from torch import Tensor

from ontarget.errors import InputError
from ontarget.methods.base import Method, Vanilla
from ontarget.methods.protocol import Row, Step, Stream


@dataclass(frozen=True)
class Wrapper(Method):
    over: Method = field(default=Vanilla(), repr=False)

    def __post_init__(self) -> None:
        name = type(self).__name__
        if not isinstance(self.over, Method):
            raise InputError(f"{name} wraps a method, not {self.over!r}. Write ot.{name}(ot.AntiLM()), or name=value.")
        if isinstance(self.over, Wrapper):
            raise InputError(f"{name} cannot wrap {self.over.label}, which has a search of its own. Use one of them.")
        # Both have one style, whichever was given it.
        object.__setattr__(self, "style", self.style or self.over.style)
        object.__setattr__(self, "over", self.over.under(self.style) if self.style else self.over)
        super().__post_init__()

    def search(self, job: Any, options: Any) -> Any:
        """The `Search` for a `Job`, given the call's `Options`."""
        raise NotImplementedError

    def description(self, options: Any) -> dict[str, Any]:
        """Columns of its answers, beside its settings."""
        return {}

    def inputs(self, row: Row) -> list:
        """What an answer depends on, beside its streams, settings and `description`."""
        return []

    def streams(self, row: Row) -> dict[str, Stream]:
        return self.over.streams(row)

    def term(self, step: Step) -> Tensor | float:
        return self.over.term(step)

    def reach(self, step: Step) -> Tensor | None:
        return self.over.reach(step)

    @property
    def reads_t(self) -> bool:  # type: ignore[override]
        return self.over.reads_t

    def style_for(self, default: str | None) -> str:
        return self.over.style_for(default)

    def under(self, style: str | None) -> Method:
        return replace(self, over=self.over.under(style), style=style)

    @property
    def parts(self) -> tuple[Method, ...]:
        raise InputError(f"{self.label} cannot be part of a sum. Wrap the sum: ot.{type(self).__name__}(a + b).")

    @property
    def _own_settings(self) -> dict[str, Any]:
        return super().settings

    @property
    def settings(self) -> dict[str, Any]:
        """The wrapped method's, and then its own. A name that both have is numbered, as in a sum."""
        inner = self.over.settings
        return inner | {f"{name}_2" if name in inner else name: value for name, value in self._own_settings.items()}

    @property
    def family(self) -> str:
        return self._named(type(self).__name__, self.over.family)

    @property
    def label(self) -> str:
        """Its first setting is always shown, and the others where they differ from the default."""
        own = sorted((f for f in fields(self) if f.name not in ("style", "over")), key=lambda f: not f.repr)
        values = {f.name: getattr(self, f.name) for f in own if f is own[0] or getattr(self, f.name) != f.default}
        shown = ", ".join(f"{name}={_shown(value)}" for name, value in values.items())
        inner = self.over.under(None) if self.style else self.over
        return self._with_style(self._named(f"{type(self).__name__}({shown})", inner.label))

    def _named(self, own: str, inner: str) -> str:
        return own if type(self.over) is Vanilla else f"{own} over {inner}"

    @property
    def identity(self) -> Any:
        return None if self.over.identity is None else super().identity


def _shown(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(getattr(value, "__name__", value))
