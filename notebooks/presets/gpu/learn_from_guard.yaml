model: Qwen/Qwen3-0.6B
data: xquad_short
languages: [de, es]
source_language: null
context_language: en
system: Answer in one sentence.
train_split: all
train_size: null
dev_size: 30
test_size: 60
max_new_tokens: 128
untrained_languages: [ru, zh]
harm_size: 40
keep_size: 40
learning_rates: [1.0e-3, 3.0e-4, 1.0e-4]
