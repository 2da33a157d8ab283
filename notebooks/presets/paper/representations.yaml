# Run train_pip's paper preset first, in the same folder.
models:
  base: meta-llama/Llama-2-7b-hf
  tuned: ./runs/train_pip/vanilla
  chat: meta-llama/Llama-2-7b-chat-hf
  PIP: ./runs/train_pip/pip
data: vicuna
languages: [fr, de, zh, ja, ko, ar, es, pt, en]
size: null
