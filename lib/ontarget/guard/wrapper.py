"""`Wrapper`: the base class of the methods that check an answer's language and act on it."""

import hashlib
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from torch import Tensor

from ontarget import languages
from ontarget.columns import CHECKED_BY
from ontarget.engine.jobs import Options, Task
from ontarget.errors import InputError
from ontarget.guard import offences
from ontarget.methods.base import Method, Vanilla, merge_settings
from ontarget.methods.fingerprint import CodeHash, joint_edition
from ontarget.methods.protocol import Row, Step, Stream
from ontarget.verdicts.conversation import Conversation
from ontarget.verdicts.detectors import BUILT_IN, Choice, Detector, FastTextFile, check_knows, check_name, get_detector
from ontarget.verdicts.reliability import is_unreliable
from ontarget.verdicts.rules import RULES


@dataclass(frozen=True)
class Wrapper(Method):
    """Keeps the scores of the method `over`, and has its own search, which selects by a `detector`.

    The detector is any that `ot.score` takes.
    """

    over: Method = field(default=Vanilla(), repr=False)
    detector: Choice = field(default="auto", kw_only=True, repr=False)

    def __post_init__(self) -> None:
        name = type(self).__name__
        if not isinstance(self.over, Method):
            raise InputError(f"{name} wraps a method, not {self.over!r}. Write ot.{name}(ot.AntiLM()), or name=value.")
        if isinstance(self.over, Wrapper):
            raise InputError(f"{name} cannot wrap {self.over.label}, which has a search of its own. Use one of them.")
        if not callable(self.detector):
            check_name(str(self.detector))
        # Both have one style, whichever was given it.
        style = self.style or self.over.style
        if style:
            object.__setattr__(self, "style", style)
            object.__setattr__(self, "over", self.over.under(style))
        super().__post_init__()

    # The check.

    @cached_property
    def _loaded(self) -> tuple[Detector, str]:
        """The detector, and the edition that it had when it was loaded."""
        return get_detector(self.detector), detector_edition(self.detector)

    @property
    def found_detector(self) -> Detector:
        return self._loaded[0]

    def __getstate__(self) -> dict:
        """Leave the loaded detector out: another process loads its own."""
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def serves(self, language: str, is_requested: bool) -> bool:
        detector = self.found_detector
        can_check = detector.knows(language) and not is_unreliable(detector.name, language)
        return can_check and self.over.serves(language, is_requested)

    def check_row(self, row: Row) -> None:
        """Refuse a row whose answer could not be checked."""
        check_knows(self.found_detector, [languages.wanted(row.fields)])

    def checker(self, job: Task) -> offences.Check:
        """Return the function that finds what is wrong with an answer to this job."""
        return partial(offences.offence, self.found_detector, job.row)

    def description(self, options: Options) -> dict[str, Any]:
        """Return the columns that its answers get, beside its settings."""
        return {CHECKED_BY: self.found_detector.name}

    def inputs(self, row: Row) -> list:
        """Return what an answer depends on, beside its streams, settings and `description`."""
        return [RULES, languages.wanted(row.fields), Conversation.of(row.fields)]

    # The scores are those of the wrapped method.

    def streams(self, row: Row) -> dict[str, Stream]:
        self.check_row(row)
        return self.over.streams(row)

    def term(self, step: Step) -> Tensor | float:
        return self.over.term(step)

    def reach(self, step: Step) -> Tensor | None:
        return self.over.reach(step)

    @property
    def reads_t(self) -> bool:  # type: ignore[override]
        return self.over.reads_t

    def under(self, style: str | None) -> Method:
        return replace(self, over=self.over.under(style), style=style)

    def style_for(self, default: str | None) -> str:
        return self.over.style_for(default)

    @property
    def parts(self) -> tuple[Method, ...]:
        raise InputError(f"{self.label} cannot be part of a sum. Wrap the sum: ot.{type(self).__name__}(a + b).")

    # Its names: "Guard (candidates 16) over PED (α = 0.01)".

    @property
    def family(self) -> str:
        return self._joined(type(self).__name__, self.over.family)

    @property
    def settings(self) -> dict[str, Any]:
        return merge_settings([self.over.settings, super().settings])

    def _shown_settings(self) -> dict[str, Any]:
        """Return its first setting, and the others where they differ from the default. The detector comes last."""
        settings = [setting for setting in fields(self) if setting.name not in ("style", "over")]
        settings.sort(key=lambda setting: not setting.repr)
        shown: dict[str, Any] = {}
        for setting in settings:
            value = getattr(self, setting.name)
            if shown and value == setting.default:
                continue
            if isinstance(value, float):
                value = f"{value:.12g}"
            shown[setting.name] = getattr(value, "__name__", value)
        return shown

    def _bare_label(self) -> str:
        return self._joined(self._labelled(type(self).__name__), self.over.under(None).label)

    def _bare_title(self) -> str:
        return self._joined(self._titled(), self.over.under(None).title)

    def _joined(self, outer_name: str, inner_name: str) -> str:
        if type(self.over) is Vanilla:
            return outer_name
        return f"{outer_name} over {inner_name}"

    @property
    def citations(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.over.citations

    # When its stored answers are reused.

    @property
    def identity(self) -> Any:
        if self.over.identity is None:
            return None
        return super().identity

    @property
    def edition(self) -> str:
        if callable(self.detector) or self.detector in BUILT_IN:
            detector_hash = detector_edition(self.detector)
        else:  # a file counts as it was read
            _, detector_hash = self._loaded
        return joint_edition(super().edition, self.over.edition, detector_hash)


def detector_edition(choice: Choice) -> str:
    """Return a hash of a user's detector: of its code, or of its file. It is empty for a built-in one."""
    if callable(choice):
        return CodeHash(choice).text
    if choice in BUILT_IN:
        return ""
    detector = get_detector(choice)
    assert isinstance(detector, FastTextFile)
    return _file_hash(detector.path, detector.path.stat().st_mtime_ns)


@lru_cache(4)  # GlotLID's file has 1.7 GB
def _file_hash(path: Path, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_built_in(method: Method) -> bool:
    """Return whether no part of a method is a user's own."""
    parts = [method, *method.over.parts] if isinstance(method, Wrapper) else method.parts
    return all(type(part).__module__.startswith("ontarget.") for part in parts)
