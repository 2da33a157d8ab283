"""Files and data sets in, tidy frames out, and back."""
