# A chat model learns to answer German and Spanish questions on English passages, under an English system prompt.
model: HuggingFaceTB/SmolLM2-360M-Instruct
data: xquad_short
languages: [de, es]
source_language: null
context_language: en
system: Answer in one sentence.
train_split: all
train_size: 100
dev_size: 30
test_size: 60
max_new_tokens: 64
untrained_data: passages
untrained_languages: [fr, pt]
harm_size: 32
keep_size: 16
anchors: [1, 0.1]
epochs: 1
