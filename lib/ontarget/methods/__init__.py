"""The protocol that every decoding method follows, and the baselines from other papers."""
