model: HuggingFaceTB/SmolLM2-135M
train_size: 6
dev_size: 2
test_size: 2
harm_size: 1
max_new_tokens: 24
epochs: 1
