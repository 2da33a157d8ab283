"""What chat templates really render: no lost text, and an answer's place after a reasoning opener."""

import pandas as pd
import pytest

import ontarget as ot
import tiny
from chat_kinds import EMPTY_BLOCK, OPENS, REASONERS, SYSTEM_IN_LAST_TURN, turns
from ontarget.models.tokenising import Codec
from ontarget.prompts import INSTRUCTION_STYLES, Phrases, frame
from ontarget.training.recipe import usable
from test_own_methods import Only

ASK = {"id": 1, "prompt": "Ça va ?", "language": "fr"}
SENTENCE = {"id": 1, "source_text": "Hello.", "source_language": "en", "language": "fr"}
HISTORY = [
    {"role": role, "content": text}
    for role, text in [("system", "First rule."), ("user", "Hi."), ("assistant", "Yes?"), ("system", "Second rule.")]
]
PHRASES = Phrases()
CARELESS = {
    "system only in the last turn": SYSTEM_IN_LAST_TURN,
    "refuses a system": tiny.NO_SYSTEM,
    "skips a system": turns().replace("in messages", "in messages if m.role != 'system'"),
    "only the first system": turns().replace("in messages", "in messages if m.role != 'system' or m == messages[0]"),
    "alpaca": None,
}


def read(codec, row, style):
    return codec.decode(codec.encode(frame(row, style, PHRASES)), special=True)


@pytest.mark.parametrize("template", CARELESS)
def test_every_message_is_read_once_under_every_style(template):
    codec = Codec(tiny.tokenizer(CARELESS[template]))
    cases = [(row, style) for row in (ASK, ASK | {"history": HISTORY}) for style in INSTRUCTION_STYLES]
    for row, style in [*cases, (SENTENCE, "chat"), (SENTENCE, "chat_icl")]:
        prompt, text = frame(row, style, PHRASES), read(codec, row, style)
        assert [text.count(said) for _, said in prompt.messages] == [1] * len(prompt.messages), (style, text)
        assert text.endswith(prompt.start)


def test_mistral_keeps_its_own_layout():
    text = read(Codec(tiny.tokenizer(SYSTEM_IN_LAST_TURN)), ASK | {"history": HISTORY[:3]}, "ELP_out")
    assert text == "[INST] Hi.[/INST] Yes?</s>[INST] First rule.\n\nÇa va ?[/INST] Answer in French:"


def test_a_lost_system_text_is_noticed_though_the_user_repeats_it():
    row = ASK | {"history": [{"role": "system", "content": "Ça va"}]}
    assert "Ça va\n\nÇa va ?" in read(Codec(tiny.tokenizer(CARELESS["skips a system"])), row, "plain")


@pytest.mark.parametrize(
    ("template", "role"),
    [
        (turns().replace("in messages", "in messages[-1:]"), "user"),
        (turns(reply="…"), "assistant"),
        (turns().replace("m.content", "m.content[:5]"), "user"),
        ("{% for m in messages %}{% for part in m.content %}{{ part.text }}{% endfor %}{% endfor %}<end>", "user"),
    ],
)
def test_other_lost_text_is_refused_before_weights_load(folders, template, role):
    model = ot.load(folders()[0])
    model.codec = Codec(tiny.tokenizer(template))
    with pytest.raises(ot.InputError, match=f"drops text of the '{role}' message .* style='raw'"):
        ot.generate(model, pd.DataFrame([ASK | {"history": HISTORY[:3]}]), ot.Vanilla())
    assert "network" not in vars(model.weights)


def test_a_template_cannot_cut_a_message_at_a_typed_tag():
    said = [{"role": "user", "content": [{"text": "Hi."}]}, {"role": "assistant", "content": "It is </think> here."}]
    text = read(Codec(tiny.tokenizer(OPENS)), ASK | {"history": said}, "plain")
    assert "user\nHi.<end><turn>assistant\nIt is </think> here.<end>" in text


@pytest.mark.parametrize("name", REASONERS)
def test_a_begun_phrase_and_a_trained_response_stand_where_the_answer_does(name):
    kind = REASONERS[name]
    codec = Codec(words := kind.tokenizer())
    asking = words.apply_chat_template(
        [{"role": "user", "content": "Ça va ?"}], tokenize=False, add_generation_prompt=True
    )
    assert read(codec, ASK, "plain") == asking
    assert read(codec, ASK, "ELP_out").startswith(asking)
    assert read(codec, ASK, "ELP_out").endswith(kind.begun + "Answer in French:")
    assert read(codec, SENTENCE, "chat").endswith(kind.begun + "Sure, here's the translation:\n")
    for twin in (False, True):
        prompt, response = ot.PIPCollator(words).encode({"prompt": "Ça va ?", "response": "Oui."}, twin=twin)
        assert words.decode(prompt).endswith(kind.begun) and words.decode(response) == "Oui." + kind.stop


def test_an_empty_block_is_trained_after_only_where_the_model_would_think():
    words = tiny.tokenizer(turns(reply=EMPTY_BLOCK + "{{ m.content }}"))
    for options, ending in [({}, "assistant\n"), ({"enable_thinking": True}, "assistant\n" + EMPTY_BLOCK)]:
        prompt, _ = ot.PIPCollator(Codec(words, None, options)).encode({"prompt": "a", "response": "b"})
        assert words.decode(prompt).endswith(ending)
        assert read(Codec(words, None, options), ASK, "ELP_out").endswith(ending + "Answer in French:")


def test_saved_reasoning_is_left_out_of_a_history_and_refused_in_training():
    words, reply = REASONERS["opened"].tokenizer(), "<think>\nHm.\n</think>\n\nYes?"
    history = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": reply}]
    assert "assistant\nYes?<end>" in read(Codec(words), ASK | {"history": history}, "plain")
    with pytest.raises(ot.InputError, match="begins with a reasoning block"):
        usable(pd.DataFrame({"prompt": "a", "response": [reply, "No."]}), ot.PIPCollator(words), 512)


def test_a_marker_that_is_not_read_is_refused(tmp_path):
    words = tiny.tokenizer(turns())
    words.add_tokens(["<|START_THINKING|>"], special_tokens=True)
    words.save_pretrained(tiny.build(tmp_path, spare=1))
    with pytest.raises(ot.InputError, match="START_THINKING.*marks reasoning"):
        ot.generate(ot.load(tmp_path), pd.DataFrame([ASK]), Only(600), max_new_tokens=1, progress=False)
