"""Remedies that check an answer with a detector, and act on it: `Guard`, `Retry` and `LiBS`."""
