# German and Spanish questions on English passages, with right answers. A CPU needs bf16 instructions and 18 GB.
model: HuggingFaceTB/SmolLM2-1.7B-Instruct
data: xquad_short
context_language: en
system: Answer in one sentence.
languages: [de, es]
dev_size: 10
test_size: 60
english_data: xquad_short
crosslingual_data: lcb_crosslingual
sentence_data: flores
steering_size: 20
max_new_tokens: 96
metrics: [on_target, lcr_langdetect, echo, loop, cut_off, compute]
dtype: bfloat16
