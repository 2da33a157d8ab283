"""`ot.explain` and `ot.preview`: the prompts that they take, and their probabilities against the oracle."""

import pandas as pd
import pytest

import ontarget as ot
import oracle
from test_decoding import PARALLEL, Endless, run

QUESTION = "Pourquoi le ciel est-il bleu pendant la journée ?"


@pytest.mark.parametrize("prompt", [QUESTION, {"prompt": QUESTION}, [{"role": "user", "content": QUESTION}]])
def test_a_bare_prompt_is_taken_in_its_own_language(model, prompt):
    method, frame = ot.Vanilla(style="ELP"), pd.DataFrame({"prompt": [QUESTION], "language": "fr"})
    assert "French" in ot.preview(model, prompt, method)["text"].item()
    assert "German" in ot.preview(model, prompt, method, language="de")["text"].item()
    wanted = ot.explain(model, frame, method, max_new_tokens=4)
    assert len(wanted) and ot.explain(model, prompt, method, max_new_tokens=4).equals(wanted)


@pytest.mark.parametrize("wrap", [lambda method: method, lambda method: ot.Guard(method, candidates=2, lookahead=2)])
def test_each_stream_has_its_own_probabilities_under_steering_and_a_base(model, instructions, wrap):
    row, steer = instructions[:1], ot.Steer(1, 6.0, PARALLEL)
    method = wrap(ot.PED(0, let_stop=False) + steer + Endless())
    streams = ot.preview(model, row, method)
    assert streams["weights"].tolist() == [f"{model.name}, steered at layer 1", model.base.name]
    prompt, base_prompt = streams["token_ids"]
    steps, wanted = ot.explain(model, row, method, max_new_tokens=6), run(model, row, method, max_new_tokens=6)
    tokens, shifts = steps["token_id"].tolist(), [(1, oracle.steering_vector(model, steer, "fr"))]
    assert tokens[: len(wanted["token_ids"][0])] == wanted["token_ids"][0] and len(tokens) > 2
    for t, step in enumerate(steps.to_dict("records")):
        unchanged = oracle.logp(model, prompt + tokens[:t])
        logps = {"unchanged model": unchanged, "model": oracle.logp(model, prompt + tokens[:t], shifts)}
        logps["0:base"] = oracle.logp(model.base, base_prompt + tokens[:t])[: len(unchanged)]
        for name, logp in logps.items():
            assert [p for _, p in step["candidates"][name]] == pytest.approx(logp.exp().topk(4)[0].tolist(), abs=1e-4)
        assert step["overruled"] == (tokens[t] != unchanged.argmax())


def test_explain_takes_one_prompt(model, instructions):
    with pytest.raises(ot.InputError, match="one prompt and one method"):
        ot.explain(model, instructions, ot.Vanilla())
