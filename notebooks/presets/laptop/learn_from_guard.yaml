# A base model learns to translate French when the instruction is in French.
data: flores
train_size: 300
dev_size: 100
test_size: 200
max_new_tokens: 64
harm_size: 40
anchors: [1, 0.1]
epochs: 1
