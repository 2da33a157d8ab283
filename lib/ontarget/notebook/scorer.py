"""Scoring as the notebooks do it, with the metrics that need another program or model."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget import languages as known
from ontarget.client import TIMEOUT, Endpoint
from ontarget.errors import InputError, check_choice
from ontarget.launcher import Team
from ontarget.scoring import external, judge, metrics
from ontarget.values import several
from ontarget.verdicts.detectors import get_detector
from ontarget.verdicts.score import score


class Scorer:
    """Verdicts, and whatever else the metrics need. Making one checks at once that all of it can be had."""

    def __init__(
        self,
        names: Iterable[str],
        detector: str,
        languages: Iterable[str],
        data_dir: str | None = None,
        judge_model: str | None = None,
        cache_dir: Path | None = None,
        judge_timeout: float = TIMEOUT,
    ) -> None:
        self.names, self.detector = list(names), detector
        self.judging: dict[str, Any] = {"model": judge_model, "cache_dir": cache_dir, "timeout": judge_timeout}
        for name in self.names:
            check_choice("metric", name, metrics.METRICS)
        if "judge" in self.names and not judge_model:
            others = ",".join(name for name in self.names if name != "judge") or "on_target"
            raise InputError(
                "The metric 'judge' needs a chat model. Name one with -p judge_model NAME, and set OPENAI_API_KEY, or "
                f"OPENAI_BASE_URL for a local server. Or leave 'judge' out, as in -p metrics {others}."
            )
        get_detector(detector, map(known.variety, set(languages) - {known.AUTO, known.UNKNOWN}))
        if "spbleu" in self.names:
            metrics.spm_tokeniser(data_dir)
        if "comet" in self.names:
            external.find_program()
        if "judge" in self.names and judge_model:
            with Endpoint(judge_model, timeout=judge_timeout) as endpoint:
                judge.try_out(endpoint)

    def __call__(self, answers: pd.DataFrame, only: str | list[str] | None = None) -> pd.DataFrame:
        """With `only`, the other costly metrics are skipped.

        Under a launcher the first process scores for all: a judge is paid once, and all choose by the same grades.
        """
        work = partial(self._scored, answers, several(only or self.names))
        return Team().from_first(work)

    def _scored(self, answers: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        scored = score(answers, detector=self.detector).reset_index(drop=True)
        if "judge" in names:
            scored = judge.judge(scored, **self.judging)
        if "comet" in names and "reference" in scored:
            scored = external.comet(scored)
        if "mer" in names and "source_language" in scored:
            english = scored[scored["source_language"] == "en"]  # as in the paper
            found = external.entities(english) if len(english) else english
            scored[["entities", "entities_missing"]] = found.reindex(
                scored.index, columns=["entities", "entities_missing"]
            )
        return scored


def best(summary: pd.DataFrame) -> pd.Series:
    """The best row of a summary of one metric, for which lower may be better."""
    return summary.sort_values("value", ascending=metrics.sign(summary["metric"].iloc[0]) < 0, kind="stable").iloc[0]
