"""Language steering: move one layer's state from English toward the target language."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import pandas as pd
from torch import Tensor

from ontarget import languages
from ontarget.columns import PROMPT_TEXTS
from ontarget.errors import InputError, check_columns, check_number
from ontarget.methods.base import Method
from ontarget.methods.fingerprint import joint_edition
from ontarget.methods.protocol import MAIN, Row, Shift, Stream
from ontarget.models.hooks import layer_means
from ontarget.models.loading import Model
from ontarget.storage import DATA
from ontarget.values import digest, has_text

Texts = tuple[str, ...]


@dataclass(frozen=True)
class Steer(Method):
    """Add `strength · (mean state of the target language − mean state of English)` to one layer's output.

    Layers count from 0. The means come from `sentences`: a frame of parallel dev text with the columns `language` and
    `text` (or `prompt`), or sentence pairs as `ot.dataset("flores")` gives them. They must not be among the prompts.
    The default is twenty built-in sentences in each of twelve languages.

    After ReCoVeR: https://arxiv.org/abs/2509.14814

        ot.generate(model, prompts, ot.Steer(layer=model.layers // 2))
    """

    layer: int
    strength: float = 1.0
    sentences: pd.DataFrame | None = field(default=None, repr=False, compare=False)

    version = "1"
    display_name = "Steering"
    citations = ("sterz2025recover",)

    def serves(self, language: str, is_requested: bool) -> bool:
        return languages.tag(language) in self._texts_by_language

    def streams(self, row: Row) -> dict[str, Stream]:
        check_number(f"For {row.model.name}, layer", self.layer, 0, row.model.layers - 1, whole=True)
        if row["language"] == "en" or not self.strength:
            return {}
        target = self._texts(row["language"])
        english = self._texts("en")
        _check_held_out(row, target + english)
        shift = Shift(self.layer, digest([self.strength, target, english]), partial(self._vector, target, english))
        return {MAIN: replace(row.main, shifts=(shift,))}

    def _vector(self, target: Texts, english: Texts, model: Model) -> Tensor:
        difference = _mean_states(model, target) - _mean_states(model, english)
        return self.strength * difference[self.layer]

    def check(self) -> None:
        check_number("layer", self.layer, 0, whole=True)
        check_number("strength", self.strength, -1e3, 1e3)
        if self.sentences is not None and not _is_pairs(self.sentences):
            column = "prompt" if "prompt" in self.sentences else "text"
            check_columns(self.sentences, ["language", column], "Steer(sentences=...)")

    @property
    def edition(self) -> str:
        return joint_edition(super().edition, digest(self._texts_by_language))

    def _texts(self, language: str) -> Texts:
        if language not in self._texts_by_language:
            raise InputError(
                f"Steer has no {languages.name(language)} sentences. Pass parallel dev text, such as "
                f"sentences=ot.dataset('flores', languages={language!r}, split='dev', limit=200)."
            )
        return self._texts_by_language[language]

    @cached_property
    def _texts_by_language(self) -> dict[str, Texts]:
        frame = self.sentences
        if frame is None:
            return {path.stem: tuple(path.read_text("utf-8").splitlines()) for path in DATA.glob("steering/*.txt")}
        if _is_pairs(frame):
            frame = by_language(frame)
        texts = frame["text" if "text" in frame else "prompt"]
        if not all(map(has_text, texts)):
            raise InputError("Some of Steer's sentences are empty. Drop those rows, in every language.")
        return texts.groupby(frame["language"].map(languages.tag)).agg(tuple).to_dict()


def _check_held_out(row: Row, sentences: Texts) -> None:
    """Refuse a row that the steering vector is made from: its result would flatter the method."""
    for column in PROMPT_TEXTS:
        text = row.fields.get(column)
        if has_text(text) and text in sentences:
            raise InputError(
                f"The {column} of row {row['id']!r} is one of Steer's sentences, so the method would be tested on "
                "what it was made from. Give it sentences= that are not among the prompts, such as a dev split."
            )


def _mean_states(model: Model, texts: Texts) -> Tensor:
    """Return each layer's mean state over these texts. It is kept until the weights change."""
    key = ("layer means", texts)
    edition, means = model.memo.get(key, (None, None))
    if means is None or edition != model.weights.edition:
        means = layer_means(model.network, [model.codec.text(text) for text in texts])
        model.memo[key] = (model.weights.edition, means)
    return means


def _is_pairs(frame: pd.DataFrame) -> bool:
    columns = set(frame)
    has_both_sides = {"source_language", "source_text", "language", "reference"} <= columns
    return has_both_sides and "text" not in columns and "prompt" not in columns


def by_language(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return both sides of sentence pairs, as `language` and `text`."""
    sources = pairs[["source_language", "source_text"]].drop_duplicates()
    targets = pairs[["language", "reference"]]
    sides = [side.set_axis(["language", "text"], axis=1) for side in (sources, targets)]
    return pd.concat(sides, ignore_index=True)
