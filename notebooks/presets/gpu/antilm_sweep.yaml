models: [Qwen/Qwen3-4B-Base, Qwen/Qwen3-4B-Instruct-2507]
data: flores
directions: [fr-en, de-en, pt-en, en-fr, en-de, en-pt]
gammas: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
dev_size: null
test_size: null
beam_size: null
max_new_tokens: 160
