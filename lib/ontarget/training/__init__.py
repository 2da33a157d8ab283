"""The PIP loss, and LoRA training on transformers' Trainer."""
