# The model is the default one: SmolLM2-135M makes no faithful repair to learn from.
train_size: 6
dev_size: 1
test_size: 2
untrained_languages: null
harm_size: 1
max_new_tokens: 24
epochs: 1
