"""LoRA instruction tuning on transformers' Trainer, with or without the loss of `papers/pip.py`."""
