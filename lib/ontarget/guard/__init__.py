"""Remedies that check an answer with a detector, and act on it: `Guard`, `Restate`, `Retry` and `LiBS`."""
