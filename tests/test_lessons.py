"""Learning from the guard, on a tiny model that has been taught to slip into English."""

import json
from dataclasses import replace

import pandas as pd
import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, TrainingArguments

import ontarget as ot
import tiny
from ontarget.training.collator import Collator
from ontarget.training.lessons import training_rows
from ontarget.training.trainer import LossTrainer
from test_guard import GERMAN
from test_repairs import BORN, INVENTED, SOURCE
from test_training import weights

CAT = "The black cat sleeps in the garden."
GUARD = ot.Guard(candidates=2, lookahead=8)
# A prompt, and what the model says to it: the first twice as often as the second.
TAUGHT = [
    ({"language": "de", "prompt": "Wo wurde Nikola Tesla geboren?"}, BORN, GERMAN),
    ({"language": "de", "prompt": "Was ist aus dem Maler geworden?"}, BORN, INVENTED),
    ({"language": "en", "prompt": "Where did the painter come from?"}, BORN, GERMAN),
    ({key: SOURCE[key] for key in SOURCE if key != "id"}, SOURCE["source_text"], CAT),
]
QUESTIONS = pd.DataFrame([row for row, *_ in TAUGHT[:3]])
TRANSLATION = pd.DataFrame([TAUGHT[3][0]])
RECIPE = ot.Recipe(max_steps=20, batch_size=2, learning_rate=3e-3, rank=4, dropout=0)


@pytest.fixture(scope="module")
def slipping(tmp_path_factory):
    folder = tiny.build(tmp_path_factory.mktemp("slipping"), template=tiny.TEMPLATE, initializer_range=0.05)
    model = ot.load(folder, device="cpu")
    texts = []
    for row, first, second in TAUGHT:
        (prompt,) = ot.preview(model, [row], ot.Vanilla())["token_ids"]
        shape = " {}\n" if "source_text" in row else "{}<end>"
        texts += [(prompt, list(model.codec.bare(shape.format(answer)))) for answer in (first, first, second)]
    width = max(len(prompt + answer) for prompt, answer in texts)
    ids = torch.tensor([(prompt + answer + [1] * width)[:width] for prompt, answer in texts])
    labels = torch.tensor([([-100] * len(prompt) + answer + [-100] * width)[:width] for prompt, answer in texts])
    network = AutoModelForCausalLM.from_pretrained(folder)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(250):
        optimiser.zero_grad()
        network(ids, labels=labels).loss.backward()
        optimiser.step()
    network.save_pretrained(folder)
    return folder


@pytest.fixture
def model(slipping, toy_encoder):
    return ot.load(slipping, device="cpu")


def answers_of(folder, prompts):
    return list(ot.generate(ot.load(folder), prompts, ot.Vanilla(), progress=False)["answer"])


def test_only_faithful_repairs_and_good_answers_are_learnt(model):
    lessons = ot.guard_lessons(model, QUESTIONS, GUARD)
    assert list(lessons["draft"]) == [BORN] * 3
    assert list(lessons["answer"]) == [GERMAN, INVENTED, BORN]
    assert list(lessons["lesson"]) == ["repaired", "unfaithful", "untouched"]
    assert list(training_rows(lessons, model)["response"]) == [GERMAN, BORN]
    unrepaired = ot.guard_lessons(model, QUESTIONS, replace(GUARD, max_rewinds=0))
    assert list(unrepaired["lesson"]) == ["failed", "failed", "untouched"]


def test_lessons_keep_the_user_s_columns_and_survive_a_spreadsheet(model, tmp_path):
    lessons = ot.guard_lessons(model, QUESTIONS.assign(draft="mine", lesson=7, meaning="x"), GUARD)
    assert lessons.filter(like="_original").iloc[0].to_dict() == {
        "draft_original": "mine",
        "lesson_original": 7,
        "meaning_original": "x",
    }
    read_back = ot.read_answers(ot.write(lessons, tmp_path / "lessons.csv"))
    assert training_rows(read_back, model).to_dict("records") == training_rows(lessons, model).to_dict("records")


def test_a_lesson_is_what_the_model_read_and_wrote_with_its_ending(model):
    def texts(lessons):
        (row,) = lessons.head(1).to_dict("records")
        return [model.tokenizer.decode(row[column]) for column in ("lesson_prompt_ids", "lesson_answer_ids")]

    assert texts(ot.guard_lessons(model, QUESTIONS, GUARD)) == [
        "<s><turn>user\nWo wurde Nikola Tesla geboren?<end>\n<turn>assistant\n",
        f"{GERMAN}<end>",
    ]
    translated = ot.guard_lessons(model, TRANSLATION, GUARD)
    assert texts(translated) == [ot.preview(model, TRANSLATION, ot.Vanilla())["text"].item(), f" {CAT}\n"]
    assert translated["lesson"].item() == "repaired"
    as_chat = ot.guard_lessons(model, TRANSLATION, replace(GUARD, style="chat"))
    assert texts(as_chat)[1].endswith("<end>") == (as_chat["finish"].item() == "stop")
    cut_off = ot.guard_lessons(model, QUESTIONS.tail(1), GUARD, max_new_tokens=9)
    assert cut_off["lesson_answer_ids"].item() == cut_off["token_ids"].item()


def test_the_update_is_the_gradient_of_the_plain_loss_at_the_guard_s_own_rewind(model, slipping, tmp_path):
    rows = training_rows(ot.guard_lessons(model, QUESTIONS, GUARD), model).to_dict("records")
    adapter = tiny.lora(tmp_path / "lora", slipping)
    original, *bases = (AutoModelForCausalLM.from_pretrained(slipping) for _ in range(3))
    ours, theirs = (PeftModel.from_pretrained(base, adapter, is_trainable=True) for base in bases)
    (rewound,) = (step for step in ot.explain(model, QUESTIONS.iloc[0], GUARD).to_dict("records") if step["rewinds"])
    place, better = rewound["step"] - 1, rewound["token_id"]

    drifts = []
    for row in rows:
        ids = torch.tensor([row["lesson_prompt_ids"] + row["lesson_answer_ids"]])
        logp, logq = (
            net(ids).logits[0, len(row["lesson_prompt_ids"]) - 1 : -1].log_softmax(-1) for net in (theirs, original)
        )
        for t in range(len(logp)):
            if row["response"] == GERMAN and t == place:
                preference = -logp[t, better]
            else:
                drifts.append((logq[t].exp() * (logq[t] - logp[t])).sum())
    expected = (preference + 3 * sum(drifts)) / 2
    expected.backward()

    loss = ot.PreferRepairs(anchor=3)
    step = {"max_steps": 1, "optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0}
    arguments = TrainingArguments(
        tmp_path, use_cpu=True, per_device_train_batch_size=1, gradient_accumulation_steps=2, **step
    )
    trainer = LossTrainer(ours, arguments, data_collator=Collator(model.codec, loss), train_dataset=rows, loss=loss)
    assert trainer.train().training_loss == pytest.approx(expected.item(), rel=1e-4)
    for after, before in zip(ours.parameters(), theirs.parameters()):
        if before.requires_grad:
            assert (before - after - before.grad).norm() < 1e-3 * before.grad.norm()


@pytest.mark.parametrize("arm", ["guard", ot.PreferRepairs()])
def test_from_prompts_to_an_adapter_that_needs_no_guard(arm, model, slipping, tmp_path, monkeypatch):
    prompts = QUESTIONS.iloc[[0, 2]]
    ot.train(model, prompts, tmp_path, arm=arm, recipe=RECIPE)
    assert answers_of(tmp_path, prompts) == [GERMAN, BORN]
    card = json.loads((tmp_path / "ontarget.json").read_bytes())
    assert (card["arm"], card["rows"]["kept"]) == (getattr(arm, "label", arm), 2)

    merged = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(slipping), tmp_path).merge_and_unload()
    ids = torch.tensor([ot.preview(model, prompts, ot.Vanilla())["token_ids"][0]])
    written = merged.generate(ids, max_new_tokens=40, do_sample=False, eos_token_id=3)[0, ids.shape[1] :]
    assert model.tokenizer.decode(written, skip_special_tokens=True) == GERMAN

    for work in ("engine.batching.Scheduler.step", "training.train._trainer"):
        monkeypatch.setattr(f"ontarget.{work}", lambda *_: pytest.fail("Finished work was done again."))
    ot.train(model, prompts, tmp_path, arm=arm, recipe=RECIPE)
    with pytest.raises(ot.InputError, match="other seed"):  # before the guard meets the new prompts
        ot.train(model, QUESTIONS, tmp_path, arm=arm, recipe=replace(RECIPE, seed=1))


def test_a_translation_is_learnt_from_lessons_and_another_loss_needs_another_folder(model, tmp_path):
    lessons = ot.guard_lessons(model, TRANSLATION, GUARD)
    ot.train(model, lessons, tmp_path, arm="guard", recipe=RECIPE)
    assert answers_of(tmp_path, TRANSLATION) == [CAT]
    for rows in (lessons, TRANSLATION):
        with pytest.raises(ot.InputError, match=r"loss \(guard\)"):
            ot.train(model, rows, tmp_path, arm=ot.PreferRepairs(), recipe=RECIPE)
    assert not (tmp_path / "guard").exists()


@pytest.mark.slow
def test_two_processes_learn_what_one_does(model, tmp_path):
    for count in (1, 2):
        options = {"recipe": replace(RECIPE, max_steps=2), "num_processes": count}
        ot.train(model, QUESTIONS, tmp_path / str(count), arm=ot.PreferRepairs(), **options)
    torch.testing.assert_close(weights(tmp_path / "1"), weights(tmp_path / "2"), atol=1e-3, rtol=0)


def test_what_cannot_be_learnt_is_refused(model, folders, tmp_path):
    lessons = ot.guard_lessons(model, QUESTIONS, GUARD)
    with pytest.raises(ot.InputError, match=r"no faithful repair \(1 unfaithful, 1 untouched\)"):
        ot.train(model, lessons.tail(2), tmp_path, arm="guard")
    with pytest.raises(ot.InputError, match="another model's"):
        ot.train(ot.load(folders()[0]), lessons, tmp_path, arm="guard")
    with pytest.raises(ot.InputError, match="was edited"):
        ot.train(model, lessons.assign(answer="Er kam aus Smiljan."), tmp_path, arm="guard")
    untouched_length = sum(len(lessons[column].iloc[2]) for column in ("lesson_prompt_ids", "lesson_answer_ids"))
    longer = lessons.assign(lesson_prompt_ids=[[5] * 200, [5], lessons["lesson_prompt_ids"].iloc[2]])
    with pytest.raises(ot.InputError, match="Every repaired answer"):
        ot.train(model, longer, tmp_path, arm="guard", recipe=ot.Recipe.for_guard(max_tokens=untouched_length))
    with pytest.raises(ot.InputError, match="no view can change their text"):
        ot.train(model, lessons, tmp_path, arm="pip")
    with pytest.raises(ot.InputError, match="wraps no other method"):
        ot.guard_lessons(model, QUESTIONS, ot.Guard(ot.AntiLM()))
    with pytest.raises(ot.InputError, match="language"):
        ot.train(model, QUESTIONS[["prompt"]], tmp_path, arm="guard")
    assert not (tmp_path / "ontarget.json").exists()
