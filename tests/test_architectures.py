"""Every family of the wide table against the uncached oracle, with prompts that join a batch under way."""

import numpy as np
import pytest
import torch

import architectures
import ontarget as ot
from test_decoding import expected, results, run

PARALLEL = ot.dataset("instructions", languages="en,fr").groupby("language").tail(2)
PROMPTS = ot.dataset("instructions", languages="fr", limit=3).assign(
    prompt=["Oui ?", "Pourquoi le ciel est-il bleu le jour, et si noir la nuit ?", "Où est la mer ?"]
)
METHODS = [ot.Vanilla(style="raw"), ot.AntiLM(0.9, style="raw") + ot.Steer(1, 3.0, PARALLEL, style="raw")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in architectures.KINDS if kind != "phi3-longrope"])
def test_decoding_equals_the_oracle(tmp_path, kind):
    model = ot.load(architectures.build(tmp_path, kind), device="cpu")
    answers = run(model, PROMPTS, METHODS, max_new_tokens=16, batch_size=2)
    assert results(answers) == expected(model, PROMPTS, METHODS, 16)
    assert answers["answer"].nunique() >= 3
    beams = run(model, PROMPTS, METHODS[:1], max_new_tokens=4, num_beams=2)
    assert results(beams) == expected(model, PROMPTS, METHODS[:1], 4, beams=2)
    many = ot.dataset("instructions", languages="fr,zh", limit=3)
    points = ot.representations(model, many)
    for ids, state in zip(ot.preview(model, many, ot.Vanilla())["token_ids"], points["state"]):
        alone = model.network(torch.tensor([ids]), output_hidden_states=True).hidden_states[-1]
        assert np.allclose(state, alone.detach().flatten(0, -3)[0, -1], atol=1e-3)  # of Gemma 3n's first stream


@pytest.mark.parametrize(("kind", "changes"), [("phi3-longrope", {}), ("llama4_text", {"floor_scale": 16})])
def test_a_length_at_which_rows_would_sway_each_other_is_refused(tmp_path, kind, changes):
    model, short = ot.load(architectures.build(tmp_path, kind, **changes), device="cpu"), PROMPTS[::2]
    assert results(run(model, short, METHODS[:1], max_new_tokens=4)) == expected(model, short, METHODS[:1], 4)
    with pytest.raises(ot.InputError, match="too long"):
        run(model, short, METHODS[:1], max_new_tokens=24)
    with pytest.raises(ot.InputError, match="too long"), ot.applied(model, short, METHODS[0]) as arguments:
        model.network.generate(**arguments, min_new_tokens=24, max_new_tokens=24)


def test_a_gemma_4_whose_heads_differ_by_layer_decodes_and_is_steered(tmp_path):
    model = ot.load(architectures.build(tmp_path, "gemma4_text"), device="cpu")
    assert results(run(model, PROMPTS[:2], METHODS)) == expected(model, PROMPTS[:2], METHODS, 8)
