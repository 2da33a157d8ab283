"""Scoring as the notebooks do it, with the metrics that need another program or model."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ontarget.client import TIMEOUT
from ontarget.columns import ADDED
from ontarget.errors import InputError
from ontarget.languages import AUTO, UNKNOWN, tag, variety
from ontarget.launcher import Team
from ontarget.scoring import confusion, external, lookup
from ontarget.scoring.encoder import LABSE, check_encoder
from ontarget.scoring.judge import check_judge, judge
from ontarget.scoring.meaning import meaning
from ontarget.scoring.metrics import METRICS, OF_MEANING, spm_tokeniser
from ontarget.values import several
from ontarget.verdicts.detectors import get_detector
from ontarget.verdicts.score import score


def measurable(scored: pd.DataFrame, metrics: list[str]) -> list[str]:
    """Return those of the metrics whose columns the answers have."""
    filled = set(scored.dropna(axis=1, how="all"))
    return [name for name in metrics if set(lookup.metric_in(None, name).needs) <= filled]


def check_metrics(metrics: Iterable[str], rows: pd.DataFrame | None = None) -> None:
    """Refuse a name that is neither a built-in metric, nor a column of numbers in these prompts or answers."""
    own = [name for name in metrics if name not in METRICS]
    lookup.to_measure(pd.DataFrame(rows), own, [])


class Scorer:
    """Adds verdicts, and whatever else the metrics need. Making one checks at once that all of it can be had.

    A metric of the user's own is a column of `rows`, which are the prompts or the answers.
    """

    def __init__(
        self,
        metrics: Iterable[str],
        detector: str,
        languages: Iterable[str],
        data_dir: str | None = None,
        judge_model: str | None = None,
        cache_dir: Path | None = None,
        judge_timeout: float = TIMEOUT,
        rows: pd.DataFrame | None = None,
    ) -> None:
        self.metrics = list(metrics)
        self.detector = detector
        self.judge_model = judge_model or ""
        self.cache_dir = cache_dir
        self.judge_timeout = judge_timeout

        check_metrics(self.metrics, rows)
        if "judge" in self.metrics and not judge_model:
            others = ",".join(metric for metric in self.metrics if metric != "judge") or "on_target"
            raise InputError(
                "The metric 'judge' needs a chat model. Name one with -p judge_model NAME, and set OPENAI_API_KEY, or "
                f"OPENAI_BASE_URL for a local server. Or leave 'judge' out, as in -p metrics {others}."
            )
        known_languages = sorted(set(languages) - {AUTO, UNKNOWN})
        get_detector(detector, map(variety, known_languages))
        rows = pd.DataFrame(rows)
        columns = set(rows)
        self.of_meaning = [] if "meaning_model" in columns else [name for name in self.metrics if name in OF_MEANING]
        if self.of_meaning and "source_text" not in columns:
            raise InputError(
                f"In metrics, {self.of_meaning[0]!r} is for translations, which have a source_text. For other answers, "
                "compare_methods measures it by itself, and ot.meaning takes any column or method."
            )
        if self.of_meaning:
            check_encoder(LABSE)
        if "spbleu" in self.metrics:
            spm_tokeniser(data_dir)
        if {"lpr", "wpr"} & set(self.metrics):
            trial = pd.DataFrame({"language": [tag(language) for language in known_languages], "answer": ""})
            confusion.check(trial, None if "wpr" in self.metrics else [], data_dir)
        if "mer" in self.metrics and "en" in set(rows.get("source_language", [])):
            external.check_finder()
        if "comet" in self.metrics:
            external.find_program()
        if "judge" in self.metrics:
            check_judge(self.judge_model, timeout=judge_timeout)

    def __call__(self, answers: pd.DataFrame, only: str | list[str] | None = None) -> pd.DataFrame:
        """Return the scored answers. With `only`, the other costly metrics are skipped."""
        metrics = several(only or self.metrics)
        scored = Team().from_first(lambda: self._score_locally(answers, metrics))
        if "judge" not in metrics:
            return scored
        # Under a launcher every process calls the judge. All must then choose by the same grades, also if some failed.
        graded = judge(scored, model=self.judge_model, cache_dir=self.cache_dir, timeout=self.judge_timeout)
        return Team().from_first(lambda: graded)

    def _score_locally(self, answers: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
        scored = score(answers, detector=self.detector).reset_index(drop=True)
        if "comet" in metrics and "reference" in scored:
            scored = external.comet(scored)
        if set(self.of_meaning) & set(metrics):
            scored = meaning(scored)
        if "mer" in metrics and "source_language" in scored:
            from_english = scored[scored["source_language"] == "en"]  # as in the paper
            if len(from_english):
                from_english = external.entities(from_english)
            added = list(ADDED["entities"])
            scored[added] = from_english.reindex(scored.index, columns=added)
        return scored
