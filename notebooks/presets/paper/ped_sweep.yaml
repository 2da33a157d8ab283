# The public M-Vicuna has no Swedish or Vietnamese.
# The paper reports on all 70 questions; here a third of them choose alpha, and the rest are reported.
model: meta-llama/Llama-2-7b-chat-hf
base: meta-llama/Llama-2-7b-hf
data: vicuna
languages: [fr, de, zh, ja, ko, ar, es, pt, en]
dev_size: null
test_size: null
metrics: [lcr, on_target, judge]
judge_model: gpt-3.5-turbo
translation_data: flores
translation_languages: [fr, de, sv, zh, ja, ko, ar, es, pt, vi]
translation_dev_size: 100
translation_test_size: null
translation_metrics: [spbleu, lcr]
max_new_tokens: 1024
detector: langdetect
