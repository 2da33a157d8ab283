model: Qwen/Qwen3-4B-Instruct-2507
base: Qwen/Qwen3-4B-Base
data: lcb_monolingual
languages: [fr, de, es, pt, zh, ja, ko, ar, ru, hi]
dev_size: 30
test_size: 60
english_data: lcb_monolingual
crosslingual_data: lcb_crosslingual
sentence_data: flores
harm_size: 120
steering_size: 200
budget: 5
max_new_tokens: 256
