# Run train_pip's laptop preset first, in the same folder.
models:
  base: HuggingFaceTB/SmolLM2-135M
  tuned: ./runs/train_pip/vanilla
  chat: HuggingFaceTB/SmolLM2-135M-Instruct
  PIP: ./runs/train_pip/pip
data: vicuna
size: 20
