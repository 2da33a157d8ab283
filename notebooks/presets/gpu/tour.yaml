model: Qwen/Qwen3-4B-Instruct-2507
base: Qwen/Qwen3-4B-Base
data: vicuna
languages: [fr, de, zh, ja, ko, ar, es, pt]
size: 70
translation_data: flores
translation_size: 500
max_new_tokens: 256
