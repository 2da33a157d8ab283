"""Metrics, summaries and advice. Nothing here imports torch until a metric needs a model."""
