"""Whether an answer is in the wanted language, and if not, how and where it left it."""
