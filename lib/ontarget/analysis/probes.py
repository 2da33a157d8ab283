"""Probes of a model in training: the first paper's Figures 2 to 5 as a tidy table."""

import warnings
from dataclasses import dataclass

import pandas as pd
import torch

from ontarget import languages
from ontarget.columns import ESTIMATE, PARALLEL
from ontarget.data.frames import tidy_prompts
from ontarget.errors import check_columns, check_number
from ontarget.generation.generate import generate
from ontarget.methods.base import Vanilla
from ontarget.models.hooks import by_length, evaluating, logits_at
from ontarget.models.loading import Model
from ontarget.papers.pip import labelled, tensors
from ontarget.prompts import Prompt
from ontarget.scoring.statistics import t_intervals
from ontarget.scoring.summary import summarize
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
        for name in ("every", "generate_every", "max_new_tokens"):
            check_number(name, self.every if getattr(self, name) is None else getattr(self, name), 1, whole=True)
        if self.parallel is not None:
            check_columns(self.parallel, PARALLEL, "Probes(parallel=...)")
            languages.tags(self.parallel["language"])
        if self.prompts is not None:
            get_detector(self.detector, languages.of_rows(tidy_prompts(self.prompts)))

    def __call__(self, model: Model, step: int, last: int, earlier: pd.DataFrame) -> pd.DataFrame | None:
        parts = []
        if self.parallel is not None and (step == last or step % self.every == 0):
            parts.append(likelihoods(model, self.parallel))
            _warn_of_collapse(parts[0], earlier, step)
        if self.prompts is not None and (step == last or step % (self.generate_every or self.every) == 0):
            answers = generate(model, self.prompts, Vanilla(), max_new_tokens=self.max_new_tokens, progress=False)
            parts.append(summarize(score(answers, detector=self.detector), metrics=["lcr", "on_target"], by="language"))
        return pd.concat(part[["language", *ESTIMATE]] for part in parts) if parts else None


def likelihoods(model: Model, parallel: pd.DataFrame) -> pd.DataFrame:
    """Means over the rows of each language, with 95% t intervals."""
    rows = pd.DataFrame({"language": [languages.tag(language) for language in parallel["language"]]})
    rows["logp_own"] = mean_logp(model, parallel["prompt"], parallel["response"])
    rows["logp_english"] = mean_logp(model, parallel["prompt"], parallel["english_response"])
    rows["gap"] = rows["logp_own"] - rows["logp_english"]
    tidy = rows.melt("language", var_name="metric")
    if "english_prompt" in parallel:
        english = parallel.drop_duplicates(["english_prompt", "english_response"])
        losses = [-logp for logp in mean_logp(model, english["english_prompt"], english["english_response"])]
        tidy = pd.concat([tidy, pd.DataFrame({"language": "en", "metric": "english_loss", "value": losses})])
    return t_intervals(tidy, ["language", "metric"])


def mean_logp(model: Model, prompts: pd.Series, responses: pd.Series, batch_size: int = 4) -> list[float]:
    """Each response's mean token log-probability after its framed prompt, without a stop token."""
    framed = [Prompt((("user", prompt),)) for prompt in prompts]
    pairs = [model.codec.pair(prompt, text) for prompt, text in zip(framed, responses)]
    lengths = [len(prompt) + len(response) for prompt, response in pairs]
    model.check_length(f"probe {lengths.index(max(lengths)) + 1}", max(lengths))
    found: dict[int, float] = {}
    for some in by_length(lengths, batch_size):
        batch = {name: value.to(model.network.device) for name, value in tensors([pairs[i] for i in some]).items()}
        where, targets = labelled(batch.pop("labels"))
        with evaluating(model.network):
            logits = logits_at(model.network, where, **batch, use_cache=False).float()
        losses = torch.nn.functional.cross_entropy(logits, targets.to(logits.device), reduction="none")
        found |= {i: -float(own.mean()) for i, own in zip(some, losses.split(where.sum(1).tolist()))}
    return [found[i] for i in range(len(pairs))]


def _warn_of_collapse(now: pd.DataFrame, earlier: pd.DataFrame, step: int) -> None:
    if earlier.empty:
        return
    start, current = (t[t["metric"] == "logp_own"].groupby("language")["value"].first() for t in (earlier, now))
    if not (fallen := (start - current)[start - current > COLLAPSE]).empty:
        warnings.warn(
            f"At step {step}, log P(Y_l|X_l) has collapsed by {fallen.max():.1f} nats per token in "
            f"{', '.join(fallen.index)}. A wide gap then proves nothing: lower the PIP weight or the learning rate.",
            stacklevel=2,
        )
