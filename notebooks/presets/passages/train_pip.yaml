# The paper's five arms on a model whose answers can be right. As there, the reduced rates are a half and a tenth.
model: HuggingFaceTB/SmolLM2-360M
data: alpaca
auxiliary_data: alpaca
arms: [vanilla, lr_5e-4, lr_1e-4, alt, pip]
seeds: [0, 1, 2]
max_steps: 40
max_tokens: 96
dropout: 0
probe_data: alpaca
probe_languages: [de]
probe_size: 12
probe_every: 20
generate_every: 40
test_data: vicuna
test_size: 20
metrics: [lcr, on_target, echo]
gold_data: xquad_short
context_language: en
understanding: [m_arc]
understanding_languages: [fr, de]
understanding_size: 40
shots: 0
dtype: float32
