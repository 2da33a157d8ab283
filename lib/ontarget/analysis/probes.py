"""Probes of a model in training: Figures 2 to 5 of *Respond in my Language*, as a tidy table."""

import warnings
from dataclasses import dataclass, fields
from functools import cached_property

import pandas as pd
import torch
from torch.nn.functional import cross_entropy

from ontarget import languages
from ontarget.columns import APART, ESTIMATE, PARALLEL
from ontarget.errors import check_columns, check_number
from ontarget.generation.generate import generate
from ontarget.generation.intake import as_prompts
from ontarget.guard.wrapper import detector_edition
from ontarget.methods.base import Vanilla
from ontarget.methods.loss import View
from ontarget.models.hooks import by_length, evaluating
from ontarget.models.loading import Model
from ontarget.prompts import Prompt, conversation
from ontarget.scoring.statistics import t_intervals
from ontarget.scoring.summary import summarize
from ontarget.training.forward import read_views
from ontarget.values import digest
from ontarget.verdicts.detectors import Choice, get_detector
from ontarget.verdicts.score import score

COLLAPSE = 1.0  # nats per token below the untrained model


@dataclass(frozen=True, eq=False, kw_only=True)
class Probes:
    """Pass as `ot.train(probes=...)`. Each probe runs at the start, at its interval, and at the end.

    `parallel` has `language`, `prompt`, `response`, `english_response` and maybe `english_prompt`. It gives the
    token-averaged `logp_own` = log P(Y_l|X_l), `logp_english` = log P(Y_en|X_l), their `gap`, and `english_loss`.
    `prompts` are answered greedily, for `lcr` and `on_target`.
    """

    parallel: pd.DataFrame | None = None
    prompts: pd.DataFrame | None = None
    every: int = 100
    generate_every: int | None = None  # by default, the same as `every`
    max_new_tokens: int = 64
    detector: Choice = "auto"

    def __post_init__(self) -> None:
        check_number("every", self.every, 1, whole=True)
        check_number("max_new_tokens", self.max_new_tokens, 1, whole=True)
        if self.generate_every is not None:
            check_number("generate_every", self.generate_every, 1, whole=True)
        if self.parallel is not None:
            check_columns(self.parallel, PARALLEL, "Probes(parallel=...)")
            languages.tags(self.parallel["language"])
        if self.prompts is not None:
            get_detector(self.detector, languages.of_rows(self._tidy_prompts))

    def __call__(self, model: Model, step: int, last: int, earlier: pd.DataFrame) -> pd.DataFrame | None:
        """Return the rows of the probes that are due at this step, or None. `earlier` is the table so far."""
        tables = []
        if self.parallel is not None and (step == last or step % self.every == 0):
            table = likelihoods(model, self.parallel)
            _warn_of_collapse(table, earlier, step)
            tables.append(table)
        if self.prompts is not None and (step == last or step % (self.generate_every or self.every) == 0):
            tables.append(self._rates(model))
        if not tables:
            return None
        return pd.concat(table[["language", *ESTIMATE]] for table in tables)

    @cached_property
    def _tidy_prompts(self) -> pd.DataFrame:
        return as_prompts(self.prompts, None)

    def _rates(self, model: Model) -> pd.DataFrame:
        """Return one row for each language and metric, whatever tasks or sets the prompts come from."""
        answers = generate(model, self._tidy_prompts, Vanilla(), max_new_tokens=self.max_new_tokens, progress=False)
        scored = score(answers, detector=self.detector)
        return summarize(scored, metrics=["lcr", "on_target"], by="language", pool=APART)

    @property
    def edition(self) -> str:
        """A hash of its settings. An adapter's card keeps it, so that the curves of other probes are never returned."""
        settings = {setting.name: getattr(self, setting.name) for setting in fields(self)}
        settings["detector"] = detector_edition(self.detector) or self.detector
        return digest(settings)


def likelihoods(model: Model, parallel: pd.DataFrame) -> pd.DataFrame:
    """Return the mean log-probabilities of each language's rows, with 95% t intervals."""
    rows = pd.DataFrame({"language": [languages.tag(language) for language in parallel["language"]]})
    rows["logp_own"] = mean_logp(model, parallel, "prompt", "response")
    rows["logp_english"] = mean_logp(model, parallel, "prompt", "english_response")
    rows["gap"] = rows["logp_own"] - rows["logp_english"]
    values = rows.melt("language", var_name="metric")
    if "english_prompt" in parallel:
        english = parallel.drop_duplicates(["english_prompt", "english_response"])
        losses = [-logp for logp in mean_logp(model, english, "english_prompt", "english_response")]
        values = pd.concat([values, pd.DataFrame({"language": "en", "metric": "english_loss", "value": losses})])
    return t_intervals(values, ["language", "metric"])


def mean_logp(model: Model, rows: pd.DataFrame, prompt: str, response: str, batch_size: int = 4) -> list[float]:
    """Return the mean log-probability of the tokens in the column `response`, after the framed column `prompt`.

    The stop token is not counted.
    """
    views = []
    for row in rows.to_dict("records"):
        views.append(View.of(*model.codec.pair(Prompt(conversation(row, row[prompt])), row[response])))
    lengths = [len(view.tokens) for view in views]
    model.check_length(f"probe {lengths.index(max(lengths)) + 1}", max(lengths))

    means = [0.0] * len(views)
    for indices in by_length(lengths, batch_size):
        with evaluating(model.network):
            all_logits = read_views(model.network, [[views[index] for index in indices]], model.network.device)
        for index, logits in zip(indices, all_logits):
            targets = torch.tensor(views[index].targets, dtype=torch.long).to(logits.device)
            means[index] = -float(cross_entropy(logits, targets))
    return means


def _warn_of_collapse(current: pd.DataFrame, earlier: pd.DataFrame, step: int) -> None:
    if earlier.empty:
        return
    fall = _first_logp_own(earlier) - _first_logp_own(current)
    collapsed = fall[fall > COLLAPSE]
    if not collapsed.empty:
        warnings.warn(
            f"At step {step}, log P(Y_l|X_l) has collapsed by {collapsed.max():.1f} nats per token in "
            f"{', '.join(collapsed.index)}. A wide gap then proves nothing: lower the PIP weight or the learning rate.",
            stacklevel=2,
        )


def _first_logp_own(table: pd.DataFrame) -> pd.Series:
    return table[table["metric"] == "logp_own"].groupby("language")["value"].first()
