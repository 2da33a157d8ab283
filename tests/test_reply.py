"""`ot.reply`, whole and streamed, against `ot.generate`."""

import pytest
import torch

import ontarget as ot
from ontarget.engine.engine import Engine
from test_decoding import run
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
