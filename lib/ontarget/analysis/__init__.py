"""Measurements of a model itself: probes, representations, multiple choice."""
