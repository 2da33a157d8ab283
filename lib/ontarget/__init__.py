"""Measure and repair language models that answer or translate in the wrong language.

Names are imported on first use, so that scoring a file never pays for torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "errors": ["InputError"],
    "reading.roles": ["read_answers", "read_prompts", "read_training"],
    "reading.datasets": ["dataset", "sample"],
    "reading.writing": ["write"],
    "models": ["load"],
    "methods.base": ["Method", "Vanilla", "sweep"],
    "methods.contrast": ["AntiLM", "LCD", "PMI"],
    "methods.ped": ["PED"],
    "methods.script_boost": ["ScriptBoost"],
    "methods.steering": ["Steer"],
    "decoding.generate": ["generate"],
    "decoding.inspection": ["explain", "preview"],
    "store": ["read_run"],
    "training.loss": ["pip_loss"],
    "training.collator": ["PIPCollator"],
    "training.trainer": ["PIPTrainer"],
    "training.recipe": ["Recipe"],
    "training.train": ["train"],
    "analysis.probes": ["Probes"],
    "analysis.multiple_choice": ["multiple_choice"],
    "analysis.representations": ["representations"],
    "scoring.verdicts": ["score"],
    "scoring.summary": ["summarize"],
    "scoring.confusion": ["confusion_rates"],
    "scoring.comet": ["comet"],
    "scoring.entities": ["entities"],
    "scoring.judge": ["judge"],
    "report.published": ["published"],
    "report.selection": ["choose", "recommend"],
    "report.tables": ["table"],
    "report.views": ["browse", "show"],
}
_HOME = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted([*_HOME, "plot"])


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("ontarget.report.plots")
    if name not in _HOME:
        raise AttributeError(f"module 'ontarget' has no attribute {name!r}")
    return getattr(import_module(f"ontarget.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
