"""Verdicts and metrics. Nothing here imports torch until a metric needs a model."""
