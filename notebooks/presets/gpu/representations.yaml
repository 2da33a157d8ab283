# Run train_pip's gpu preset first, in the same folder.
models:
  base: Qwen/Qwen3-4B-Base
  tuned: ./runs/train_pip/vanilla
  chat: Qwen/Qwen3-4B-Instruct-2507
  PIP: ./runs/train_pip/pip
data: vicuna
languages: [fr, de, zh, ja, ko, ar, es, pt, en]
size: null
