# Run train_pip's passages preset first, in the same folder.
models:
  Base: HuggingFaceTB/SmolLM2-360M
  Vanilla tuning: ./runs/train_pip/vanilla
  Chat: HuggingFaceTB/SmolLM2-360M-Instruct
  PIP tuning: ./runs/train_pip/pip
data: vicuna
size: 20
