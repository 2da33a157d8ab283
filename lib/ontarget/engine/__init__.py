"""The decoding engine: many prompts and methods in one batch, sharing every common prefix."""
