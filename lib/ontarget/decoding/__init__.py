"""The shared-prefix engine, and the calls that users make on it."""
