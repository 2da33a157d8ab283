"""Decoding objectives. Each names the streams it needs and returns a term to add to log p."""
