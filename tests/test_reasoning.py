"""Reasoning is kept apart from the answer, from decoding to files. The models say what a script tells them to."""

import json
import math
from dataclasses import dataclass, replace
from functools import cache

import pandas as pd
import pytest
import torch

import ontarget as ot
import tiny
from chat_kinds import ANALYSIS, FINAL, REASONERS
from ontarget.engine.jobs import plan
from ontarget.models.tokenising import Codec
from ontarget.prompts import Phrases
from ontarget.reasoning import split_reasoning, without_reasoning

THOUGHT, ANSWER = "The user wants French.\nFrench: that is easy.", "Le ciel est bleu ce matin."
ASK = {"prompt": "Quel temps fait-il ?", "language": "fr"}
SENTENCE = {"source_text": "The sky is blue.", "source_language": "en", "language": "fr"}
AS_A_TURN = "chat:{source_text}"


@dataclass(frozen=True)
class Scripted(ot.Method):
    version = "1"

    def term(self, step):
        term = torch.full_like(step.logp, -math.inf)
        for i, row in enumerate(step.rows):
            term[i, row.model.tokenizer(row["says"], add_special_tokens=False).input_ids[step.t - 1]] = 0
        return term


@pytest.fixture(scope="module")
def reasoner(tmp_path_factory):
    model = ot.load(tiny.build(tmp_path_factory.mktemp("reasoner"), spare=8, num_hidden_layers=1), device="cpu")
    return cache(lambda name: replace(model, codec=Codec(REASONERS[name].tokenizer()), memo={}))


def script(name, answer=ANSWER):
    kind = REASONERS[name]
    return kind.opener + THOUGHT + kind.closer + answer + kind.stop


def say(model, rows, style=None, **options):
    options = {"max_new_tokens": 120, "progress": False} | options
    return ot.generate(model, pd.DataFrame(rows), Scripted(style=style), **options)


def ending(model, row, style, text):
    """The result where the stop rule first fires, or else at the end of the text."""
    (job,) = plan(model, pd.DataFrame([row | {"id": 1}]), [ot.Vanilla(style=style)], 9, Phrases())
    tokens = model.codec.bare(text)
    end = next((n for n in range(1, len(tokens)) if job.stop.reached(tokens[:n])), len(tokens))
    return job.stop.result(tokens[:end])


@pytest.mark.parametrize("name", REASONERS)
def test_the_answer_is_what_follows_the_reasoning(reasoner, name):
    model = reasoner(name)
    cases = [(ASK, "plain", ANSWER)]
    if name != "omits the opener":  # nothing tells its first line from a translation
        cases += [(SENTENCE, AS_A_TURN, ANSWER + more) for more in ("", "\nA note.", " English: The sky")]
    for row, style, said in cases:
        found = ending(model, row, style, script(name, said))
        assert (found["reasoning"], found["answer"], found["finish"]) == (THOUGHT, ANSWER, "stop")
        assert model.codec.decode(found["token_ids"][found["reasoning_tokens"] :]).strip() == ANSWER


@pytest.mark.parametrize("name", [name for name in REASONERS if name != "omits the opener"])
def test_an_answer_cut_off_before_it_begins_is_empty(reasoner, name):
    model, kind = reasoner(name), REASONERS[name]
    (job,) = plan(model, pd.DataFrame([ASK | {"id": 1}]), [ot.Vanilla()], 9, Phrases())
    tokens, first = model.codec.bare(kind.opener + THOUGHT + kind.closer), len(model.codec.bare(kind.opener))
    for n in range(max(first, 1), len(tokens) + 1):
        found = job.stop.result(tokens[:n])
        assert (found["answer"], found["finish"], found["reasoning_tokens"]) == ("", "length", n)


@pytest.mark.parametrize("name", REASONERS)
def test_what_follows_a_begun_phrase_is_the_answer(reasoner, name):
    for row, style, said in [(ASK, "TLP_out", f" {ANSWER}{REASONERS[name].stop}"), (SENTENCE, "chat", f"{ANSWER}\nA")]:
        found = ending(reasoner(name), row, style, said)
        assert (found["answer"], found["finish"], found.get("reasoning")) == (ANSWER, "stop", None)


@pytest.mark.parametrize("name", ["opened", "opened, spelt", "opens itself, spelt", "harmony"])
def test_long_reasoning_is_not_read_again_at_every_step(reasoner, name, monkeypatch):
    model, lengths = reasoner(name), []
    (job,) = plan(model, pd.DataFrame([SENTENCE | {"id": 1}]), [ot.Vanilla(style=AS_A_TURN)], 9, Phrases())
    tokens, decode = (
        model.codec.bare(REASONERS[name].opener + "Well, that is one more line.\n" * 8),
        model.tokenizer.decode,
    )
    monkeypatch.setattr(model.tokenizer, "decode", lambda ids, **how: lengths.append(len(ids)) or decode(ids, **how))
    assert not any(job.stop.reached(tokens[: n + 1]) for n in range(len(tokens)))
    assert sum(length > 24 for length in lengths) <= (8 if "spelt" in name else 0)


def test_only_harmonys_final_channel_is_the_answer(reasoner):
    more = "<|end|><|start|>assistant"
    said = f"{ANALYSIS}One.{more}<|channel|>commentary to=x<|message|>Two.{more}{FINAL}{ANSWER}<|return|>"
    assert ending(reasoner("harmony"), ASK, "plain", said)["reasoning"] == "One.\n\nTwo."
    for text in (said, f"{FINAL}{ANSWER}<|end|><|return|>"):
        assert ending(reasoner("harmony"), ASK, "plain", text)["answer"] == ANSWER


@pytest.mark.parametrize(
    ("name", "prompt"), [("opened", "<think>\n"), ("opened", "<think>\nAlors,"), ("harmony", f"{ANALYSIS}Alors,")]
)
def test_a_raw_prompt_may_open_the_reasoning(reasoner, name, prompt):
    found = ending(reasoner(name), ASK | {"prompt": f"Why?{prompt}"}, "raw", THOUGHT)
    assert (found["reasoning"], found["answer"]) == (THOUGHT, "")


def test_a_tag_that_is_only_mentioned_marks_nothing(reasoner):
    model, said = reasoner("opens itself, spelt"), "Oui, <think> et </think> sont des balises."
    assert ending(model, ASK | {"prompt": "Et <think>"}, "plain", said)["answer"] == said
    model = reasoner("opened")
    (job,) = plan(model, pd.DataFrame([ASK | {"id": 1}]), [ot.Vanilla()], 9, Phrases())
    assert job.stop.result(model.codec.text("She typed </think> there.")[1:])["answer"] == ""


@pytest.mark.parametrize("name", ["opened, special", "harmony"])
def test_reasoning_is_scored_apart_and_survives_files(reasoner, name, tmp_path):
    rows = [ASK | {"says": script(name), "reasoning": "Weil es so ist.", "reasoning_original": "mine too"}]
    answers = say(reasoner(name), rows, run_dir=tmp_path / "run")
    again = say(reasoner(name), rows, run_dir=tmp_path / "run")
    assert again.equals(answers) and not again.attrs["tokens"]["computed"]
    assert len(list(tmp_path.glob("run/*.jsonl"))) == 1
    for frame in (answers, ot.read_run(tmp_path / "run"), ot.read_answers(ot.write(answers, tmp_path / "a.csv"))):
        row = ot.score(frame).iloc[0]
        assert row[["answer", "reasoning", "verdict", "reasoning_language"]].tolist() == [ANSWER, THOUGHT, "ok", "en"]
        assert row[["reasoning_original", "reasoning_original_original"]].tolist() == ["mine too", "Weil es so ist."]


def test_the_user_is_told_to_raise_the_limit(reasoner):
    rows = [ASK | {"says": script("opened")}, ASK | {"says": "</think>" + ANSWER}]
    with pytest.warns(UserWarning, match="1 of 2 answers are empty.* after 5 tokens. Raise max_new_tokens"):
        answers = say(reasoner("opened"), rows, max_new_tokens=5)
    assert answers["answer"].map(bool).tolist() == [False, True] and set(answers["finish"]) == {"length"}


def test_a_users_reasoning_column_keeps_its_name_until_a_model_reasons(reasoner, tmp_path):
    model, mine = reasoner("opens itself"), "Das ist meine eigene Begründung."
    rows = [ASK | {"says": says, "reasoning": mine} for says in ("Oui.<end>", "<think>No.</think>Oui.<end>")]
    direct = say(model, rows[:1], run_dir=tmp_path)
    for frame in (direct, ot.read_run(tmp_path), ot.read_answers(ot.write(direct, tmp_path / "a.csv"))):
        assert frame["reasoning"].tolist() == [mine] and ot.score(frame)["reasoning_language"].isna().all()
    for frame in (say(model, rows, run_dir=tmp_path), ot.read_run(tmp_path)):
        assert frame["reasoning"].tolist() == ["", "No."] and frame["reasoning_original"].tolist() == [mine] * 2


def test_another_programs_reasoning_column_is_read():
    answers = pd.DataFrame({"answer": [ANSWER, "", ANSWER], "language": "fr", "reasoning": [THOUGHT, THOUGHT, None]})
    scored = ot.score(answers)
    assert scored["reasoning_language"].fillna("").tolist() == ["en", "en", ""]
    assert scored["verdict"].tolist() == ["ok", "empty", "ok"]


@pytest.mark.parametrize(
    ("name", "stored"),
    [("opened", "The user"), ("opens itself", "<think>"), ("opens itself, spelt", "<think"), ("harmony", ANALYSIS)],
)
def test_an_answer_stored_with_its_reasoning_is_computed_again(reasoner, name, stored, tmp_path):
    """The first release stopped a translation at the first line break, and called what it had the answer."""
    model, kind = reasoner(name), REASONERS[name]
    rows = [SENTENCE | {"says": f"{kind.opener}A\nB{kind.closer}Oui.\n", "reasoning": "mine"}]
    say(model, rows, AS_A_TURN, run_dir=tmp_path)
    (path,) = tmp_path.glob("*.jsonl")
    record, tokens = json.loads(path.read_text()), model.codec.bare(stored)
    row = {column: value for column, value in record["row"].items() if not column.startswith("reasoning")}
    answer = "<think>" if stored == "<think" else model.codec.decode(tokens)  # `>` and the line break were one token
    row |= {"reasoning": "mine", "answer": answer, "token_ids": tokens}
    del record["results"]  # it lists the reasoning columns
    path.write_text(json.dumps(record | {"row": row}) + "\n")
    for frame in (say(model, rows, AS_A_TURN, run_dir=tmp_path), ot.read_run(tmp_path)):
        assert frame[["reasoning", "answer", "reasoning_original"]].values.tolist() == [["A\nB", "Oui.", "mine"]]


@pytest.mark.slow
def test_two_processes_keep_the_reasoning_and_the_warning(reasoner):
    rows = [ASK | {"says": says} for says in (script("harmony"), ANALYSIS + THOUGHT * 9, "Oui.<|return|>")]
    with pytest.warns(UserWarning, match="1 of 3 answers are empty"):
        answers = say(reasoner("harmony"), rows, num_processes=2)
    assert answers["answer"].tolist() == [ANSWER, "", "Oui."] and answers["reasoning"][0] == THOUGHT


MENTIONS = [
    "Use the </think> tag to end the reasoning.",
    "Use the <think> tag to begin it.",
    "It writes <think>, then its thoughts, and then </think>.",
    "Strip `<think>` and `</think>` first.",
    'Split at "</think>" first.',
    "</think> is the closing tag.",
    "A reply looks like this:\n```\n<think>\nHm.\n</think>\nYes.\n```\nThat is all.",
    "Its reply ends like this:\n```\nHm.\n</think>\n```",
    "It is written <think>Hm.</think>Yes.",
    "请使用</think>标签结束思考。",
    "Mistral ends with [/THINK] instead.",
    "The header <|channel|>analysis<|message|> opens it, and <|end|> closes it.",
    "analysis of the text shows nothing.",
    "[Think] before you speak.",
]
BLOCKS = [
    "<think>{}</think>",
    "\n<think>\n{}\n</think>\n\n",
    "<think> {} </think> ",
    "<Thinking>{}</Thinking>",
    "[THINK]{}[/THINK]",
    "<|channel>thought\n{}<channel|>",
    "{}\n</think>\n\n",
    "{}</think>",
    "{}</seed:think>",
    f"{ANALYSIS}{{}}<|end|><|start|>assistant{FINAL}",
    f"{{}}<|end|><|start|>assistant{FINAL}",
    "analysis{}assistantfinal",
]


@pytest.mark.parametrize("answer", MENTIONS)
def test_an_answer_that_mentions_a_marker_stays_whole(answer):
    assert split_reasoning(answer) == (answer, "") and without_reasoning(answer) == answer
    assert without_reasoning(f"<think>{THOUGHT}</think>\n{answer}") == answer


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("thought", [THOUGHT, "They ask what the </think> tag or `[/THINK]` does."])
def test_a_leading_block_is_reasoning_in_any_format(block, thought):
    block = block.format(thought)
    blanked, reasoning = split_reasoning(block + ANSWER)
    assert (blanked.strip(), blanked.index(ANSWER), reasoning) == (ANSWER, len(block), thought)
    assert without_reasoning(block + ANSWER) == ANSWER


@pytest.mark.parametrize("opener", ["<think>", " <reasoning>\n", "[THINK]", ANALYSIS, "analysis"])
def test_a_block_that_is_never_closed_leaves_no_answer(opener):
    assert split_reasoning(opener + THOUGHT) == (" " * len(opener + THOUGHT), THOUGHT)
    assert without_reasoning(opener + THOUGHT) == ""


@pytest.mark.parametrize("name", ["opened", "opened, special", "opens itself", "opens itself, spelt"])
def test_tokens_that_mention_a_marker_stay_in_the_answer(reasoner, name):
    answer = "Oui, `<think>` ouvre le bloc, et </think> le ferme."
    result = ending(reasoner(name), ASK, "plain", script(name, answer))
    assert (result["reasoning"], result["answer"]) == (THOUGHT, answer)


def test_reasoning_that_the_template_opened_may_mention_the_opener():
    assert without_reasoning(f"They ask about the <think> tag.\n</think>\n\n{ANSWER}") == ANSWER
