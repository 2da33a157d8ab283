"""Probes, representations and multiple choice against plain forward passes."""

import numpy as np
import pandas as pd
import pytest
import torch

import ontarget as ot
import tiny
from ontarget.analysis.questions import frame
from test_training import second_device

ITEMS = pd.DataFrame(
    [
        {"id": n, "language": "fr", "task": task, "prompt": f"Question {n} ?", "options": options, "label": n % 3}
        for n, (task, options) in enumerate(
            [("m_arc", ["le chat noir", "le chat", "non"]), ("m_mmlu", ["un", "deux", "trois", "quatre", "cinq"])] * 2
        )
    ]
)


@torch.no_grad()
def logps(model, context, continuation):
    logp = model.network(torch.tensor([[*context, *continuation]])).logits[0, len(context) - 1 : -1].log_softmax(-1)
    return logp[range(len(continuation)), continuation]


@pytest.mark.parametrize("kind", tiny.SIX)
def test_padding_changes_no_representation(pair, kind):
    model, prompts = pair(kind), ot.dataset("instructions", languages="fr,zh", limit=4)
    points = ot.representations(model, prompts, layer=1)
    for ids, state in zip(ot.preview(model, prompts, ot.Vanilla())["token_ids"], points["state"]):
        alone = model.network(torch.tensor([ids]), output_hidden_states=True).hidden_states[1][0, -1]
        assert np.allclose(state, alone.detach(), atol=1e-4)
    assert points["x"].equals(ot.representations(model, prompts, layer=1)["x"])


def test_the_probe_never_trains_on_the_question_it_is_asked(model, monkeypatch):
    """States that tell each question's language only to someone who has seen that question."""
    prompts = pd.concat([ot.dataset("instructions", languages="fr,de", limit=10)] * 3).drop(columns="id")
    states = np.eye(20)[np.tile(np.arange(20), 3)]
    monkeypatch.setattr("ontarget.analysis.representations.last_states", lambda *_: states)
    assert ot.representations(model, prompts)["probe"].mean() <= 0.5


@pytest.mark.parametrize("kind", tiny.SIX)
def test_multiple_choice_equals_one_pass_per_option(pair, kind):
    model = pair(kind)
    marked = ot.multiple_choice(model, ITEMS[2:], ITEMS[:2], shots=2, seed=None)
    shots = (
        "Question: Question 0 ?\nAnswer: le chat noir\n\n"
        "Question: Question 1 ?\nChoices:\nA. un\nB. deux\nC. trois\nD. quatre\nE. cinq\nAnswer: deux\n\n"
    )
    for item in marked.to_dict("records"):
        context = model.tokenizer(shots + frame(item)).input_ids
        sums = [logps(model, context, list(model.codec.bare(f" {option}"))).sum().item() for option in item["options"]]
        assert item["loglikelihoods"] == pytest.approx(sums, abs=1e-3)
        assert item["acc_norm"] == (np.argmax([s / len(o) for s, o in zip(sums, item["options"])]) == item["label"])


def test_shots_that_do_not_fit_are_dropped_whole_and_counted(tmp_path):
    model = ot.load(tiny.build(tmp_path, max_position_embeddings=90))
    assert ot.multiple_choice(model, ITEMS[:1], ITEMS, shots=3, seed=None)["shots"].item() in (0, 1)


def test_probes_equal_a_plain_pass_and_warn_of_collapse(model):
    rows = ot.dataset("probes", languages="de", limit=3)
    probes = ot.Probes(parallel=rows, prompts=rows[["prompt", "language"]], every=5, max_new_tokens=3)
    table = probes(model, 0, 10, pd.DataFrame())
    contexts = ot.preview(model, rows[["prompt", "language"]], ot.Vanilla())["token_ids"]
    own, english = (
        np.mean([logps(model, c, list(model.codec.bare(text))).mean() for c, text in zip(contexts, rows[column])])
        for column in ("response", "english_response")
    )
    values = table.set_index("metric")["value"]
    assert [values["logp_own"], values["gap"]] == pytest.approx([own, own - english], abs=1e-4)
    assert {"lcr", "on_target", "english_loss"} <= set(values.index) and probes(model, 3, 10, table) is None
    with pytest.warns(UserWarning, match="collapsed"):
        probes(model, 5, 10, table.assign(value=table["value"] + 2))


@pytest.mark.parametrize("analysis", ["multiple_choice", "representations", "probes"])
def test_attention_keeps_off_cudnn_and_the_flag_is_put_back(model, analysis):
    rows = ot.dataset("probes", languages="de,fr", limit=3)
    work = {
        "multiple_choice": lambda: ot.multiple_choice(model, ITEMS[:1], shots=0),
        "representations": lambda: ot.representations(model, rows[["prompt", "language"]]),
        "probes": lambda: ot.Probes(parallel=rows)(model, 0, 1, pd.DataFrame()),
    }
    seen = set()
    with model.network.register_forward_pre_hook(lambda *_: seen.add(torch.backends.cuda.cudnn_sdp_enabled())):
        work[analysis]()
    assert seen == {False} and torch.backends.cuda.cudnn_sdp_enabled()


def test_probes_give_one_row_a_language_whatever_sets_the_prompts_come_from(model):
    prompts = ot.dataset("instructions", languages="fr,de", limit=2).assign(set=["a", "b"] * 2, task=["c", "d"] * 2)
    table = ot.Probes(prompts=prompts, max_new_tokens=2)(model, 0, 1, pd.DataFrame())
    assert sorted(zip(table["language"], table["metric"], table["n"])) == [
        (language, metric, 2) for language in ("de", "fr") for metric in ("lcr", "on_target")
    ]


def test_a_parallel_probe_is_read_with_its_system_text_and_passage(model):
    rows = ot.dataset("probes", languages="de", limit=1).assign(system="Be brief.", context="Bonn.")
    (context,) = ot.preview(model, rows[["prompt", "language", "system", "context"]], ot.Vanilla())["token_ids"]
    expected = logps(model, context, list(model.codec.bare(rows["response"].item()))).mean()
    table = ot.Probes(parallel=rows)(model, 0, 1, pd.DataFrame()).set_index("metric")
    assert table.loc["logp_own", "value"] == pytest.approx(expected.item(), abs=1e-4)


def test_representations_take_prompts_as_generate_does(model):
    prompts = ot.dataset("instructions", languages="fr,de", limit=3)
    assert ot.representations(model, list(prompts["prompt"]))["language"].tolist() == prompts["language"].tolist()
    with pytest.raises(ot.InputError, match="language of every prompt"):
        ot.representations(model, [*prompts["prompt"], "1", "2", "3"])


def test_the_last_layers_may_be_on_another_device(model):
    rows = ot.dataset("probes", languages="de,fr", limit=3)

    def analyse():
        probed = ot.Probes(parallel=rows)(model, 0, 1, pd.DataFrame())
        return probed["value"].tolist(), np.stack(ot.representations(model, rows[["prompt", "language"]])["state"])

    expected = analyse()
    with second_device(model.network):
        values, states = analyse()
    assert values == expected[0] and np.array_equal(states, expected[1])
