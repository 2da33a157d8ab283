"""`ot.reply`, whole and streamed, against `ot.generate`."""

import warnings
from collections import Counter
from dataclasses import replace

import pytest
import torch

import ontarget as ot
import tiny
from chat_kinds import REASONERS
from chat_server import refused, serving
from ontarget.engine import batching
from ontarget.engine.engine import Engine
from ontarget.engine.jobs import Options, plan
from ontarget.models.tokenising import Codec
from ontarget.prompts import Phrases
from test_decoding import PARALLEL, Endless, run
from test_guard import ENGLISH, GERMAN, Says, steps_know_the_answer  # noqa: F401

QUESTION = "In welchem Dorf wurde der Erfinder geboren?"
LONG = GERMAN + " Sein Vater war dort Pfarrer, und seine Mutter führte das Haus mit großem Geschick."


@pytest.mark.parametrize(
    "method", [ot.Vanilla(), ot.PED() + ot.AntiLM(), ot.Guard(candidates=3), ot.Retry(), ot.LiBS()]
)
@pytest.mark.parametrize("sampling", [{}, {"temperature": 0.9, "seed": 4}])
def test_the_pieces_make_up_the_answer_of_generate(model, instructions, sentences, method, sampling):
    options = {"max_new_tokens": 14} | ({} if isinstance(method, ot.LiBS) else sampling)
    for rows in (instructions[:1], instructions[2:3], sentences[:1]):
        wanted, row = run(model, rows, method, **options)["answer"].item(), rows.iloc[0].to_dict()
        assert "".join(ot.reply(model, row, method, stream=True, **options)) == wanted
    assert ot.reply(model, row, method, **options) == wanted


def test_a_conversation_is_answered_with_its_history(model):
    turns = [("system", "Sei knapp."), ("user", "Hallo"), ("assistant", "Guten Tag"), ("user", QUESTION)]
    chat = [{"role": role, "content": text} for role, text in turns]
    inputs = model.tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    theirs = model.network.generate(**inputs, max_new_tokens=6, eos_token_id=sorted(model.stop_ids), pad_token_id=1)
    said = model.tokenizer.decode(theirs[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
    assert ot.reply(model, chat, max_new_tokens=6) == said.strip() != ot.reply(model, QUESTION, max_new_tokens=6)


@pytest.mark.parametrize(
    "bad", [ENGLISH, LONG + " His father was a priest in the village, and his mother kept the house."]
)
def test_the_guard_streams_nothing_that_it_takes_back(model, bad):
    method = ot.Guard(Says((bad, LONG + " Er ging dann fort.")))
    assert "".join(ot.reply(model, QUESTION, method, stream=True)) == LONG + " Er ging dann fort."


def test_the_guard_does_not_stream_the_beginning_of_an_echo(model):
    request = "Schreibe eine kurze Nachricht, in der du einem Nachbarn für das Gießen deiner Pflanzen dankst."
    assert "".join(ot.reply(model, request, ot.Guard(Says((request, LONG))), stream=True)) == LONG


@pytest.mark.parametrize("method", [Says((LONG,)), ot.Guard(Says((LONG,)))])
def test_pieces_come_before_the_answer_ends(model, method, monkeypatch):
    steps, choose = [], Engine.choose
    monkeypatch.setattr(Engine, "choose", lambda engine: (steps.append(1), choose(engine))[1])
    pieces = ot.reply(model, QUESTION, method, stream=True)
    first, so_far = next(pieces), len(steps)
    assert torch.is_grad_enabled()  # the caller's own code runs as usual
    assert first + "".join(pieces) == LONG and so_far < len(steps) / 2


def test_a_character_is_never_shown_in_halves(model):
    text = "他出生在一个小村庄 🌍"
    pieces = list(ot.reply(model, QUESTION, Says((text,)), language="zh", stream=True))
    assert "".join(pieces) == text and len(pieces) > 5


def test_bad_input_is_refused_at_the_call(model):
    with pytest.raises(ot.InputError, match="one prompt"):
        ot.reply(model, [QUESTION, QUESTION], stream=True)
    with pytest.raises(ot.InputError, match="one method"):
        ot.reply(model, QUESTION, [ot.PED(), ot.LCD()], stream=True)


def test_only_a_streaming_guard_keeps_what_it_has_shown(model):
    """A loop is known only some time after it began, and a stream has shown that beginning."""
    repeated = " Dann ging er in die große Stadt am Fluss."
    method = ot.Guard(Says((GERMAN + repeated * 6, GERMAN + repeated, GERMAN)))
    assert ot.reply(model, QUESTION, method) in (GERMAN, GERMAN + repeated)
    assert "".join(ot.reply(model, QUESTION, method, stream=True)) == GERMAN + repeated * 6


def state_of(network):
    """All that decoding changes for a while."""
    modules = list(network.modules())
    return {
        "gradients": torch.is_grad_enabled(),
        "cudnn": torch.backends.cuda.cudnn_sdp_enabled(),
        "modes": torch._C._len_torch_function_stack(),
        "training": [module.training for module in modules],
        "patched": ["forward" in vars(module) for module in modules],
        "hooks": [len(module._forward_hooks) + len(module._forward_pre_hooks) for module in modules],
    }


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_between_the_steps_of_a_batch_nothing_is_changed(folders, instructions, dtype):
    model = ot.load(folders()[0], device="cpu", dtype=dtype)
    before, jobs = state_of(model.network.train()), plan(model, instructions, [Endless()], 3, Phrases())
    steps = batching.decode(model, batching.by_prompt(jobs), Options(3), "auto", Counter())
    assert [state_of(model.network) for _ in steps] == [before] * 3


def test_between_pieces_the_caller_finds_everything_as_it_left_it(folders):
    model = ot.load(folders()[0], device="cpu")
    before = state_of(model.network.train())
    pieces = ot.reply(model, QUESTION, Endless() + ot.Steer(0, 1.0, PARALLEL), stream=True)
    for _ in range(2):
        next(pieces)
        assert state_of(model.network) == before
    model.network(torch.tensor([[5, 6]])).logits.sum().backward()
    assert all(parameter.grad is not None for parameter in model.network.parameters())
    del pieces
    assert state_of(model.network) == before


def test_what_the_caller_does_between_pieces_changes_no_answer(tmp_path):
    model = ot.load(tiny.build(tmp_path, attention_dropout=0.9), device="cpu")
    method, options = ot.ScriptBoost(), {"language": "de", "max_new_tokens": 24}
    pieces = []
    for piece in ot.reply(model, QUESTION, method, stream=True, **options):
        pieces.append(piece)
        ot.reply(model, GERMAN, max_new_tokens=2)
        model.network.train()
    assert len(pieces) > 3 and "".join(pieces) == ot.reply(model, QUESTION, method, **options)


def test_a_stream_does_not_go_on_in_a_steered_block(model):
    pieces = ot.reply(model, QUESTION, Says((LONG,)), stream=True)
    next(pieces)
    with ot.applied(model, QUESTION, ot.Steer(0, 1.0, PARALLEL)), pytest.raises(ot.InputError, match="is steered"):
        next(pieces)


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_that_uses_up_the_tokens_is_warned_of(tmp_path, stream):
    kind = next(iter(REASONERS.values()))
    model = replace(ot.load(tiny.build(tmp_path, spare=8), device="cpu"), codec=Codec(kind.tokenizer()))
    method = Says((kind.opener + ENGLISH + kind.closer + GERMAN,))
    with pytest.warns(UserWarning, match="still reasoning after 6 tokens"):
        assert "".join(ot.reply(model, QUESTION, method, stream=stream, max_new_tokens=6)) == ""
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert "".join(ot.reply(model, QUESTION, method, stream=stream)) == GERMAN


@pytest.mark.parametrize("stream", [False, True])
def test_a_server_that_gives_no_answer_raises_with_the_reason(stream):
    def refuse(_request):
        return refused(400, "the content filter blocked it")

    with serving(refuse) as server, pytest.raises(ot.InputError, match="the content filter blocked it"):
        ot.reply(ot.endpoint(server.url, model="m"), QUESTION, stream=stream)


def test_a_reply_hashes_no_weights(folders, monkeypatch):
    model = ot.load(folders()[0], device="cpu")
    wanted = run(model, QUESTION, ot.Vanilla())["answer"].item()
    monkeypatch.setattr(type(model.weights), "fingerprint", property(lambda _: pytest.fail("hashed")))
    assert ot.reply(model, QUESTION, max_new_tokens=8) == wanted
