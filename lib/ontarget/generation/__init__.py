"""`generate`, `reply` and `explain`: one intake and one resume loop, over a local model or a server."""
