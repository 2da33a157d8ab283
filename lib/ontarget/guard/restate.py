"""`ot.Restate`: answer, and then translate. `generation/restating.py` asks for the translations."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import wordfreq

from ontarget import languages
from ontarget.engine.jobs import Job, Options
from ontarget.engine.search import Search
from ontarget.errors import InputError
from ontarget.guard.searches import CheckedSearch
from ontarget.guard.wrapper import Wrapper
from ontarget.methods.fingerprint import joint_edition
from ontarget.methods.protocol import Row
from ontarget.models.loading import Model
from ontarget.models.servers import Served
from ontarget.scoring.facts import Statement
from ontarget.scoring.similarity import MEANING_RULES
from ontarget.values import digest
from ontarget.verdicts import lexicon, rules
from ontarget.verdicts.text import LETTERS

INSTRUCTION = "Translate this text into {language}. Give only the translation.\n\n{text}"
_CODE_BLOCK = r"```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)"
_LINE_BREAK = r"(?:\A|\n)[ \t]*(?:[-*•#>]+ |\d\d?[.)] )?"  # with the mark of a list or a heading
_RARER = 0.4  # in Zipf: a name that the wanted language uses this much less has another form there
_VERBATIM = re.compile(r"`[^`\n]+`|https?://[!-~]*[\w/]")


@dataclass(frozen=True)
class Restate(Wrapper):
    """Let the model answer as it likes. Where that is off target, have it, or the model `by`, translate the draft.

    The translation stands if it is on target and keeps the draft's code, numbers and names. If not, the draft stays,
    and `check_passed` is false. It needs no logits, so both models may be on any endpoint.

        ot.generate(model, prompts, [ot.Restate(), ot.Restate(by=ot.endpoint(url, model="name"))])
    """

    by: Model | Served | None = field(default=None, kw_only=True, repr=False)
    version = "1"

    def check(self) -> None:
        if not isinstance(self.by, Model | Served | None):
            raise InputError(f"by must be a model from ot.load or ot.endpoint, not {self.by!r}.")

    def start_search(self, job: Job, options: Options) -> Search:
        return CheckedSearch(job, options, self.checker(job))

    def parts_of(self, draft: str, wanted: str, by_line: bool) -> list[tuple[str, bool]]:
        """Split a draft into parts, each with whether to translate it. Code blocks and good parts stay as they are."""
        separators = f"{_CODE_BLOCK}|{_LINE_BREAK}" if by_line else _CODE_BLOCK
        parts = []
        for number, part in enumerate(re.split(rf"(\s*(?:{separators})\s*)", draft, flags=re.S)):
            is_prose = number % 2 == 0 and bool(LETTERS.search(part))
            parts.append((part, is_prose and rules.judge_language(self.found_detector, part, wanted).verdict != "ok"))
        return parts

    def inputs(self, row: Row) -> list:
        return [*super().inputs(row), MEANING_RULES]

    def _shown_settings(self) -> dict[str, Any]:
        shown: dict[str, Any] = {"by": self.by.name} if self.by else {}
        if self.detector != "auto":
            shown["detector"] = getattr(self.detector, "__name__", self.detector)
        return shown

    @property
    def identity(self) -> Any:
        """The translator counts in the `edition`."""
        return replace(self, by=None).identity if self.by else super().identity

    @property
    def edition(self) -> str:
        if isinstance(self.by, Served):
            translator = digest([self.by.card().weights(), self.by.extra_body])
        elif self.by:
            weights = self.by.weights
            translator = digest([weights.fingerprint, str(weights.dtype), self.by.codec.template_options])
        else:
            translator = ""
        return joint_edition(super().edition, translator)


def carries_over(draft: str, translation: str, wanted: str) -> bool:
    """Return whether a translation has its draft's inline code, addresses, numbers and untranslatable names."""
    if not all(piece in translation for piece in _VERBATIM.findall(draft)):
        return False
    original = Statement(draft)
    restated = Statement(translation)
    lost = original.numbers_not_in(restated)
    added = restated.numbers_not_in(original)
    if (lost and added) or any(number.is_in_digits and number.value != 1 for number in lost + added):  # 1 may be "a"
        return False
    words = [word for name in original.names_not_in(restated) for word in re.split("[ -]", name.text)]
    return not any(_keeps_its_spelling(word, original.language, wanted) for word in words)


def _keeps_its_spelling(name: str, source: str, wanted: str) -> bool:
    """Return whether the wanted language uses a name as it is. German has `Tesla`, but not `Warsaw`."""
    pair = [source, languages.tag(wanted)]
    if name.isupper():  # NATO is OTAN in French
        return False
    if languages.scripts(source)[0] != languages.scripts(wanted)[0] or not all(map(lexicon.has_list, pair)):
        return False
    in_source, in_wanted = (wordfreq.zipf_frequency(name, lexicon.list_name(language)) for language in pair)
    return in_wanted > in_source - _RARER
