model: Qwen/Qwen3-4B-Instruct-2507
base: Qwen/Qwen3-4B-Base
data: vicuna
languages: [fr, de, zh, ja, ko, ar, es, pt, en]
dev_size: null
test_size: null
translation_data: flores
translation_languages: [fr, de, sv, zh, ja, ko, ar, es, pt, vi]
translation_dev_size: 100
translation_test_size: null
max_new_tokens: 512
