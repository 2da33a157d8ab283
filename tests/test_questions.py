"""A multiple-choice question is read whole, or refused."""

import pandas as pd
import pytest

import ontarget as ot

ITEM = {"id": "q", "language": "fr", "task": "m_arc", "prompt": "Qui dort ici ?", "options": ["le chat", "nous"]}


def test_a_question_that_does_not_fit_is_refused_before_the_model_loads(folders):
    model, items = ot.load(folders()[0], device="cpu"), pd.DataFrame([ITEM | {"label": 0}])
    texts = [f"Question: {ITEM['prompt']}\nAnswer: {option}" for option in ITEM["options"]]
    needed = max(map(len, model.tokenizer(texts).input_ids))
    with pytest.raises(ot.InputError, match=f"Row 'q' is too long.* {needed} tokens.*raise max_tokens"):
        ot.multiple_choice(model, items, shots=0, max_tokens=needed - 1)
    assert "network" not in vars(model.weights)
    exact, roomy = (ot.multiple_choice(model, items, shots=0, max_tokens=limit) for limit in (needed, 1000))
    assert exact["loglikelihoods"].item() == roomy["loglikelihoods"].item()
