"""`ot.plot`: figures for papers. Each returns a `Chart`, which shows in a notebook and has `.save(stem)`."""

from ontarget.report.answer_plots import confusion, kinds, representations, switches, verdicts
from ontarget.report.summary_plots import bars, gain_against_harm, heatmap, sweep, training

__all__ = [
    "bars",
    "confusion",
    "gain_against_harm",
    "heatmap",
    "kinds",
    "representations",
    "sweep",
    "switches",
    "training",
    "verdicts",
]
