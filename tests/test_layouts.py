"""No file is misread for how it is laid out: each gives its right result, or a message that names the cause."""

import gzip
import json
import warnings

import openpyxl
import pandas as pd
import pytest

import ontarget as ot
from conftest import ROOT
from ontarget.cli import main
from ontarget.columns import is_answered
from ontarget.data import text
from ontarget.data.frames import golds, tidy_prompts
from ontarget.training.collator import PIPCollator
from ontarget.training.recipe import usable
from test_decoding import run
from test_own_methods import Only

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ASK, FR, EN = "Où va ce train ?", "Ce train va vers le sud du pays.", "This train goes to the south."


@pytest.fixture
def saved(tmp_path):
    """Rows as JSONL, any other value as JSON, or a text or bytes as they are."""

    def save(content, name="a.jsonl"):
        if isinstance(content, list | dict):
            content = "\n".join(map(json.dumps, content)) if isinstance(content, list) else json.dumps(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def answers(path, *wanted, **options):
    return ot.read_answers(path, **{"language": "fr"} | options)[list(wanted or ["answer"])].values.tolist()


def chat(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("row", "role", "chosen", "wanted"),
    [
        ({"answer": FR, "prediction": EN}, "answer", "prediction", EN),
        ({"Answer": FR, "model_output": EN}, "answer", "model_output", EN),
        ({"response": FR, "gpt-4o": EN}, "answer", "gpt-4o", EN),
        ({"answer": "Au sud", "model_answer": "South", "family": "Romance"}, "answer", "model_answer", "South"),
        ({"answer": FR, "result": EN}, "answer", "result", EN),
        ({"answer": FR, "choices": [{"message": {"content": EN}}]}, "answer", "reply", EN),
        ({"answer": FR, "lang": "en", "trg_lang": "fr"}, "language", "trg_lang", "fr"),
        ({"text": ASK, "mine": FR}, "answer", "mine", FR),
        ({"answer": FR, "messages": chat(ASK, EN)}, "answer", "messages", EN),
        ({"answer": FR, "prompt": ASK, "instruction": EN}, "prompt", "instruction", EN),
        ({"answer": FR, "language": "en", "lang": "fr"}, "language", "lang", "fr"),
        ({"answer": FR, "language": "en", "expected_language": "fr"}, "language", "expected_language", "fr"),
    ],
)
def test_where_two_columns_could_be_meant_it_asks(saved, row, role, chosen, wanted):
    with pytest.raises(
        ot.InputError, match=f"Both .* could be the {role}. Choose with columns={{'{role}': '{chosen}'}}"
    ):
        answers(saved([row]))
    assert answers(saved([row]), role, columns={role: chosen}) == [[wanted]]


@pytest.mark.parametrize(
    "more",
    [
        {"response": FR},
        {"response": None},
        {"gold_answer": EN, "notes": EN, "response_time": "3 s"},
        {"language": "French", "lang_code": "fra"},
        {"language": "en", "target_language": "fr"},
        {"messages": chat(ASK)},
        {"messages": chat(ASK, FR)},
        {"generated_at": "Mon Jan 5 at ten in the morning", "gpt4_explanation": EN},
        {"rules_version": 2, "response": EN, "target_lang": "de", "language": "fr"},
    ],
)
def test_it_asks_only_where_there_is_doubt(saved, more):
    assert answers(saved([{"answer": FR} | more]), "answer", "language") == [[FR, "fr"]]


def test_a_column_that_may_be_meant_is_never_passed_over(saved):
    with pytest.raises(ot.InputError, match="columns={'answer': 'run3'}.*'gold': 'answer'"):
        answers(saved([{"question": ASK, "answer": FR, "run3": EN}]))
    path = saved([{"answer": FR, "expected_language": "de"}])
    with pytest.raises(ot.InputError, match="columns={'language': 'expected_language'}"):
        answers(path)
    assert answers(path, "language", columns={"language": ""}) == [["fr"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f"nr,kind,origin,answer\n1,generation,model,{FR}\n"),
        ("a.txt", f"nr\tanswer\n1\t{FR}\n"),
        ("a.md", f"|id|answer|\n|---|:---|\n|1|{FR}|\n"),
        ("a.json", {"output": "out/a.json", "results": [{"response": FR}]}),
        ("a.json", {"0": {"answer": FR}}),
        ("a.jsonl", {"answers": [FR], "docs": [{"text": EN}, {"text": EN}]}),
        ("a.jsonl", {"choices": [{"message": {"content": FR}, "finish_reason": "eos"}]}),
        ("a.jsonl", {"role": "assistant", "content": [{"type": "text", "text": FR}], "stop_reason": "end_turn"}),
        ("a.csv", pd.DataFrame([{"prompt": chat(ASK), "completion": chat("", FR)[1:]}]).to_csv()),
        ("a.csv", pd.DataFrame([{"custom_id": 1, "response": {"body": {"choices": [{"text": FR}]}}}]).to_csv()),
        ("a.csv", pd.DataFrame([{"response": [FR]}]).to_csv()),
    ],
    ids=lambda value: str(value)[:24],
)
def test_the_rows_are_found(saved, name, content):
    assert answers(saved(content, name)) == [[FR]]


def test_an_answer_that_looks_like_data_stays_text(saved):
    for said in ('{"ville": "Paris"}', '["Paris"]'):
        assert answers(saved(pd.DataFrame({"id": [1], "answer": [said]}).to_csv(), "a.csv")) == [[said]]
    assert len(answers(saved("It has an input, output, model, and more.\nYes.\n", "hyp.en"))) == 2


@pytest.mark.parametrize(
    "row",
    [
        {"instruction": "Sois bref.", "question": ASK, "answer": FR},
        {"system_prompt": "Sois bref.", "question": ASK},
        {"systemInstruction": {"parts": [{"text": "Sois bref."}]}, "contents": [{"parts": [{"text": ASK}]}]},
        {"prompt": ASK, "context": ["Il pleut.", "Sois bref."], "answers": ["sud", "le sud"]},
        {"prompt": f"Sois bref. {ASK}", "input": ASK},
    ],
)
def test_all_of_a_prompt_reaches_the_model_once(model, saved, row):
    read = ot.preview(model, ot.read_prompts(saved([row] * 2), language="fr")[:1], ot.Vanilla())["text"].item()
    assert read.count("Sois bref.") == read.count(ASK) == 1


def prompts_from(kind, saved, row):
    """The row from a file or as a frame, as `ot.generate` gets it."""
    if kind == "frame":
        return tidy_prompts(pd.DataFrame([row]))
    return ot.read_prompts(ot.write(pd.DataFrame([row]), saved("", f"a.{kind}")))


@pytest.mark.parametrize("kind", ["frame", "jsonl", "csv"])
@pytest.mark.parametrize(
    "row",
    [
        {"passage": EN, "question": ASK, "gold": "sud", "system": "Bref"},
        {"Paragraph": EN, "prompt": ASK, "Answer": "sud", "System Prompt": "Bref"},
        {"document": EN, "query": ASK, "correct_answer": "sud", "system_message": "Bref"},
        {"context": EN, "question": ASK, "answers": {"text": ["sud", "sud"], "answer_start": [3, 3]}, "system": "Bref"},
        {"context": EN, "prompt": ASK, "answers": [{"text": "sud", "answer_start": 3}], "system": "Bref"},
    ],
)
def test_a_passage_a_gold_answer_and_a_system_prompt_have_usual_names(saved, kind, row):
    prompts = prompts_from(kind, saved, row | {"language": "fr"})
    assert prompts[["context", "prompt", "system"]].values.tolist() == [[EN, ASK, "Bref"]]
    assert golds(prompts["gold"][0]) == ["sud"] and "reference" not in prompts
    pd.testing.assert_frame_equal(tidy_prompts(prompts), prompts)


def test_a_dict_reaches_the_model_whole_and_its_answer_is_no_gold_for_the_next_call(model):
    row = {"language": "fr", "passage": EN, "question": ASK}
    assert f"{EN}\n\n{ASK}" in ot.preview(model, pd.DataFrame([row]), ot.Vanilla())["text"].item()
    first = run(model, row, ot.Vanilla(), max_new_tokens=2)
    assert first["context"][0] == EN and "gold" not in run(model, first, ot.Vanilla(), max_new_tokens=2)
    assert run(model, row | {"answer": "sud"}, ot.Vanilla(), max_new_tokens=2)["gold"][0] == "sud"


@pytest.mark.parametrize(
    ("more", "unused"),
    [
        ({"Absatz": EN, "task": "qa", "note": ""}, "'Absatz'"),
        ({"response": FR, "output": EN}, "'response', 'output'"),
        ({"answer": FR * 4}, "'answer'"),
        ({"answer": "Sud", "model": "m"}, "'answer', 'model'"),
        ({"answer": "A", "options": ["sud", "nord"]}, "'answer', 'options'"),
        ({"document": "bbc.17", "question": EN}, "'document', 'question'"),
        ({"messages": chat(ASK, "Au sud")}, "'response'"),
    ],
)
def test_columns_that_are_not_used_are_named(saved, more, unused):
    with pytest.warns(UserWarning, match=f"do not use the columns {unused}\\."):
        prompts = ot.read_prompts(saved([{"prompt": ASK} | more]), language="fr")
    assert prompts["prompt"][0] == ASK and {"gold", "context"}.isdisjoint(prompts)


def test_a_usual_name_can_be_turned_down(saved):
    path = saved([{"prompt": ASK, "passage": EN, "answer": "sud"}])
    with pytest.warns(UserWarning, match="'passage_original', 'answer_original'"):
        assert {"gold", "context"}.isdisjoint(ot.read_prompts(path, language="fr", columns={"gold": "", "context": ""}))


def test_a_gold_answer_is_no_translation_reference(saved):
    rows = ot.read_answers(saved([{"prompt": ASK, "gold": "sud", "answer": FR, "language": "fr"}]))
    summary = ot.summarize(ot.score(rows)).set_index("metric")["value"]
    assert summary["correct"] == 1 and {"bleu", "chrf", "ceiling"}.isdisjoint(summary.index)
    sample = {"doc_id": 0, "target": "sud", "arguments": [[ASK]], "resps": [[FR]], "exact_match": 0}
    assert list(ot.read_answers(saved([sample]), language="fr").filter(["gold", "reference"])) == ["gold"]


MKQA = {"example_id": 563, "query": "where?", "queries": {"en": "where?", "fr": ASK, "zh_cn": "哪里", "zh_tw": "哪裡"}}
MKQA["answers"] = {name: [{"type": "unanswerable", "text": None}] for name in MKQA["queries"]}
MKQA["answers"]["fr"] = [{"type": "entity", "entity": "Q667", "text": "sud", "aliases": ["Midi"]}]


@pytest.mark.parametrize("count", [1, 2])
def test_mkqa_gives_each_language_its_own_question_and_answers(saved, count):
    examples = [MKQA, MKQA | {"example_id": 7}][:count]
    french = ot.read_prompts(saved(examples), language="French")
    assert french[["prompt", "gold", "language"]].values.tolist() == [[ASK, ["sud", "Midi"], "fr"]] * count
    rows = ot.read_prompts(saved(examples)).query("question == '563'")
    assert rows["prompt"].tolist() == list(MKQA["queries"].values()) and rows["gold"][0] == []
    assert ot.read_prompts(saved(examples), language="zh-TW")["prompt"][0] == "哪裡"
    path = saved([example | {"prediction": FR} for example in examples])
    assert answers(path, "prompt", "answer") == [[ASK, FR]] * count
    with pytest.raises(ot.InputError, match="Choose one with language="):
        ot.read_answers(path)
    with pytest.raises(ot.InputError, match="Read them with ot.read_prompts"):
        tidy_prompts(pd.DataFrame([MKQA | {"language": "fr"}]))


def test_squads_own_json(saved):
    questions = [{"id": "q", "question": ASK, "answers": [{"text": "south", "answer_start": 23}]}]
    path = saved(
        {"version": "1.1", "data": [{"title": "T", "paragraphs": [{"context": EN, "qas": questions}]}]}, "a.json"
    )
    assert ot.read_prompts(path, language="fr")[["context", "prompt", "gold"]].values.tolist() == [[EN, ASK, ["south"]]]


def test_beside_a_response_the_earlier_replies_are_history(saved):
    conversation = chat("Hello, who are you?", EN, ASK)
    for row in ({"conversation": conversation}, {"prompt": ASK, "history": conversation[:2]}):
        found = answers(saved([row | {"response": FR}]), "prompt", "answer", "history", language="auto")
        assert found == [[ASK, FR, conversation[:2]]]
    assert answers(saved([{"conversation": [*conversation, *chat("", FR)[1:]]}]), language="auto") == [[EN], [FR]]


def test_two_columns_that_could_be_the_prompt(saved):
    with pytest.raises(ot.InputError, match="Both 'question' and 'text'"):
        ot.read_prompts(saved([{"question": "17", "text": ASK}]), language="fr")


@pytest.mark.parametrize(
    ("first", "second", "models"),
    [
        ({"system": "A"}, {"system": "B v2"}, ["A", "B v2"]),
        ({"metadata": {"model": "A"}}, {"metadata": {"model": "B"}}, ["A", "B"]),
        ({"generator": "A"}, {"generator": "B"}, ["A", "B"]),
        ({"model": "m", "Checkpoint": 100}, {"model": "m", "Checkpoint": 200}, ["m (100)", "m (200)"]),
        ({"model": "m", "system": "Be brief."}, {"model": "m", "system": "Answer at length."}, ["m", "m"]),
    ],
)
def test_systems_get_a_row_each(saved, first, second, models):
    rows = ot.read_answers(saved([{"answer": FR} | first, {"answer": EN} | second]), language="fr")
    rates = ot.summarize(ot.score(rows), metrics="on_target")["value"].tolist()
    assert rows["model"].tolist() == models and rates == ([1, 0] if len(set(models)) > 1 else [0.5])


@pytest.mark.parametrize(
    "texts", [["Be brief"], ["Use French"], ["Sois bref", ""], ["请简短"], ["Be brief.", "Be kind"]]
)
def test_a_short_system_prompt_names_no_model(saved, texts):
    rows = ot.read_answers(saved([{"answer": FR, "system": text} for text in texts]), language="fr")
    assert rows["system"].tolist() == texts and "model" not in rows


def test_a_column_system_that_could_be_either_asks_and_a_name_is_no_prompt(saved):
    path = saved([{"answer": FR, "system": text} for text in ("Be brief", "Use French")])
    with pytest.raises(ot.InputError, match="names of systems or system prompts"):
        answers(path)
    assert answers(path, "system", columns={"system": "system"}) == [["Be brief"], ["Use French"]]
    path = saved([{"answer": FR, "system": name, "system_prompt": "Bref"} for name in ("Google Translate", "DeepL")])
    with pytest.raises(ot.InputError, match="names of systems or system prompts"):
        answers(path)
    assert answers(path, "model", "system", columns={"model": "system"})[1] == ["DeepL", "Bref"]
    assert answers(saved([{"answer": FR, "system": "A", "system_prompt": "Bref"}]), "model", "system") == [
        ["A", "Bref"]
    ]


@pytest.mark.parametrize(("column", "values"), [("arm", ["x", "y"]), ("system", ["Be brief.", "Answer at length."])])
def test_answers_to_the_same_prompts_are_not_pooled_unasked(saved, column, values):
    path = saved([{"prompt": ASK, "answer": FR, column: value} for value in values])
    with pytest.raises(ot.InputError, match=f"for each '{column}'.*columns={{'model': '{column}'}}"):
        answers(path)
    assert answers(path, "model", columns={"model": column}) == [[value] for value in values]
    assert "model" not in ot.read_answers(path, language="fr", columns={"model": ""})
    assert len(answers(saved([{"prompt": ASK, "answer": FR, "sample_id": n} for n in range(2)]))) == 2


def test_a_wide_table_has_a_system_for_each_column(saved, capsys):
    path, references = saved(f"id,one,two\n1,{FR},{EN}\n2,{FR},\n", "a.csv"), saved("r1\nr2\n", "ref.fr")
    found = answers(path, "model", "answer", "reference", columns={"answer": ["one", "Two"]}, reference=references)
    assert found == [["one", FR, "r1"], ["one", FR, "r2"], ["two", EN, "r1"], ["two", "", "r2"]]
    assert main(["score", str(path), "--language", "fr", "--column", "answer", "one", "--column", "answer", "two"]) == 0
    assert "2 ok" in capsys.readouterr().out
    assert main(["score", str(path), "--column", "prompt", "one", "--column", "prompt", "two"]) == 2


CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
PARTS = [{"type": "thinking", "thinking": EN}, {"type": "text", "text": "Oui"}, {"type": "image_url"}, "non"]


@pytest.mark.parametrize(
    ("row", "answer"),
    [
        ({"conversations": [{"from": "human", "value": ASK}, {"from": "chatgpt", "value": FR}]}, FR),
        ({"contents": [{"role": "user", "parts": [{"text": ASK}]}, {"role": "model", "parts": [{"text": FR}]}]}, FR),
        ({"messages": chat(ASK, [{"text": EN, "thought": True}, {"text": FR}])}, FR),
        ({"messages": chat(ASK, PARTS)}, "Oui\nnon"),
        ({"messages": chat(ASK, {"content_type": "text", "parts": [FR]})}, FR),
        ({"messages": [*chat(ASK), CALL, {"role": "tool", "content": EN}, chat("", FR)[1]]}, FR),
        ({"messages": [*chat(ASK, EN), chat("", FR)[1]]}, f"{EN}\n\n{FR}"),
        ({"messages": repr(chat(ASK, FR))}, FR),
        ({"prompt": chat(ASK), "completion": chat("", FR)[1:]}, FR),
        ({"prompt": ASK, "messages": chat(ASK, FR)}, FR),
        ({"instruction": None, "input": ASK, "output": FR}, FR),
        ({"prompt": ASK, "answer": FR, "docs": [{"text": EN}, {"text": EN}]}, FR),
    ],
)
def test_text_is_never_lost_invented_or_glued(saved, row, answer):
    assert answers(saved([row]), "prompt", "answer") == [[ASK, answer]]
    assert ot.read_training(saved([row, row]))[["prompt", "response"]].values.tolist() == [[ASK, answer]] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"messages": [*chat(ASK), {"role": "asistant", "content": FR}]}], "role in conversation 1"),
        ([{"messages": chat(ASK, [{"type": "speech", "words": FR}])}], "Row 1: A turn has a part that is not known"),
        ([{"messages": [*chat(ASK), {"role": "assistant", "body": FR}]}], "no 'content'"),
        ([{"messages": [*chat(ASK), CALL]}], "no 'answer' column"),
        ('{"answer": "Oui", "answer": "Yes"}', "two values for 'answer'"),
        ('{"answer": "a", "x": ' + "[" * 100 + "]" * 100 + "}", "limit of 100 levels"),
        ('{"answer": "a", "x": ' + "[" * 100_000, "limit of 100 levels"),
        ([{"doc_id": 0, "arguments": [[ASK, "a"]], "resps": [[["-1.5", "False"]]]}] * 2, "scores of options"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_is_an_error(saved, content, message):
    with pytest.raises(ot.InputError, match=message):
        answers(saved(content))


def test_a_row_without_an_answer_is_reported(saved):
    assert answers(saved([{"answer": FR}, {"response": EN}])) == [[FR], [EN]]
    for rows, reason in [
        ([{"answer": FR}, {"error": "busy"}], "busy"),
        ([{"answer": FR}, {"answer": "", "error": "busy"}], "busy"),
        ([{"answer": FR}, {"answer": None}], "the file has no answer"),
        ([{"messages": chat(ASK, FR)}, {"messages": [*chat(ASK), CALL]}], "the file has no answer"),
    ]:
        with pytest.warns(UserWarning, match=f"1 of 2 rows have no answer.*row 2: {reason}"):
            frame = ot.read_answers(saved(rows), language="fr")
        assert is_answered(frame).tolist() == [True, False] and frame["unanswered"][1].startswith(reason)


BODY = {"model": "m", "choices": [{"message": {"role": "assistant", "content": FR}, "finish_reason": "length"}]}
CLAUDE = {"model": "m", "content": [{"type": "text", "text": FR}], "stop_reason": "max_tokens"}
GEMINI = {"modelVersion": "m", "candidates": [{"content": {"parts": [{"text": FR}]}, "finishReason": "MAX_TOKENS"}]}
RESPONSES = {"model": "m", "incomplete_details": {"reason": "max_output_tokens"}}
RESPONSES["output"] = [{"type": "reasoning"}, {"type": "message", "content": [{"type": "output_text", "text": FR}]}]
FILTERED = {"choices": [{"message": {"content": ""}, "finish_reason": "content_filter"}]}


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ({"response": {"body": BODY}}, {"response": None, "error": {"message": "busy"}}),
        ({"response": {"body": RESPONSES}}, {"response": {"status_code": 400, "body": {"error": "long"}}}),
        ({"result": {"type": "succeeded", "message": CLAUDE}}, {"result": {"type": "expired"}}),
        ({"response": GEMINI}, {"response": {"candidates": [{"finishReason": "SAFETY"}]}}),
        (BODY, FILTERED),
    ],
)
def test_batch_output(saved, good, bad):
    with pytest.warns(
        UserWarning, match="1 of 2 rows have no answer.*row 1: .*(busy|long|expired|SAFETY|content_filter)"
    ):
        found = answers(
            saved([{"custom_id": "q1"} | bad, {"custom_id": "q2"} | good]), "id", "model", "answer", "finish"
        )
    assert found == [["q1", "m", "", "unanswered"], ["q2", "m", FR, "length"]]


def test_harness_samples_give_what_was_said_once(saved):
    row = {"doc_id": 0, "target": "sud", "arguments": {"gen_args_0": {"arg_0": ASK}}, "resps": [[FR]]}
    path = saved([row | {"filter": name, "filtered_resps": ["sud"]} for name in ("strict", "loose")])
    assert answers(path, "id", "prompt", "answer", "reference") == [["0", ASK, FR, "sud"]]
    assert answers(path, columns={"answer": "filtered_resps"}) == [["sud"]] * 2


@pytest.mark.parametrize(
    "named", [{"language": "fr"}, {"source_language": "English"}, {"language": "fra", "source_language": "en"}]
)
def test_translation_rows(saved, named):
    path = saved([{"translation": {"fr": FR, "en": EN}}])
    assert ot.read_prompts(path, **named)[["source_text", "reference", "language"]].values.tolist() == [[EN, FR, "fr"]]
    with pytest.raises(ot.InputError, match="has texts in fr, en.* two"):
        ot.read_prompts(path)


def test_what_stands_above_the_rows_holds_for_them(saved):
    whole = {"id": "run", "model": "m", "language": "de", "results": [{"answer": FR}, {"answer": EN, "language": "en"}]}
    assert answers(saved(whole, "a.json"), "model", "language", language=None) == [["m", "de"], ["m", "en"]]
    assert answers(saved({"model": "m", "answers": [FR, EN]}, "a.json"), "model", "answer") == [["m", FR], ["m", EN]]


def test_lines_of_text(saved):
    assert answers(saved("Answer\nOui\n\n\n", "hyp.fr")) == [["Answer"], ["Oui"]]
    assert answers(saved("Oui\n\n\n", "hyp.fr"), reference=saved("a\nb\n\n", "ref.fr")) == [["Oui"], [""]]
    assert answers(saved("Answer\nOui\n", "a.txt"), reference=saved("a\nb\n", "ref.fr")) == [["Answer"], ["Oui"]]
    assert answers(saved("Nr\tRéponse\n1\tOui\n", "a.txt"), columns={"answer": "Réponse"}) == [["Oui"]]
    with pytest.raises(ot.InputError, match="could be a header or an answer"):
        answers(saved("Answer\nOui\n", "a.txt"))
    assert answers(saved("Answer\nOui\n", "a.txt"), columns={"answer": "Answer"}) == [["Oui"]]
    assert ot.read_prompts(saved(f"Question\n{ASK}\n", "a.txt"), language="fr")["prompt"].tolist() == [ASK]


@pytest.mark.parametrize(
    "lines",
    [
        ["Translation, however, varies", "Oui, bien sûr, merci"],
        ["Question, answer, repeat", "Oui, non, peut-être", FR],
        [FR, "Source, target, model", "Oui, non, peut-être"],
        [FR, "input,output", "Oui,non", FR],
        [FR, "| Question | Answer |", "| Où | Ici |", FR],
    ],
)
def test_lines_with_commas_are_no_table(saved, lines):
    assert answers(saved("\n".join(lines), "a.txt")) == [[line] for line in lines]
    assert answers(saved("answer\nOui, output\nNon, merci\n", "a.txt")) == [["Oui, output"], ["Non, merci"]]


def test_lines_that_could_be_a_table_are_refused(saved):
    with pytest.raises(ot.InputError, match="could be a table or lines"):
        answers(saved("Question, answer\nOù, ici\n", "a.txt"))
    assert answers(saved("Question, answer\nOù, ici\n", "a.csv")) == [["ici"]]


@pytest.mark.parametrize(
    ("said", "encoding"),
    [
        ("Yağmur başlayınca çocuklar sınıfa koştu.", "cp1254"),
        ("Этот поезд идёт на юг страны.", "cp1251"),
        ("この電車は南へ向かっています。", "cp932"),
        ("这列火车开往南方的城市。", "gbk"),
        ("L’été, ce train va très loin.", "cp1252"),
    ],
)
def test_unicode_is_read_and_a_code_page_must_be_named(saved, said, encoding):
    content = f'id,answer\n1,"{said}"\n'
    for unicode in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        assert answers(saved(content.encode(unicode), "a.csv")) == [[said]]
    path = saved(content.encode(encoding), "a.csv")
    with pytest.raises(ot.InputError, match="is not utf-8 text.* on line 2.*encoding="):
        answers(path)
    assert answers(path, encoding=encoding) == [[said]]


@pytest.mark.parametrize("fault", [b"\xff", "é".encode()[:1], "été".encode("cp1252")])
@pytest.mark.parametrize("said", [FR, "这列火车开往南方的城市。", "Этот поезд идёт на юг страны."])
def test_damaged_or_mixed_utf_8_is_refused_with_the_place(saved, said, fault):
    line = f"{said}\n".encode()
    with pytest.raises(ot.InputError, match=f"byte 0x{fault[0]:02x} on line 41"):
        answers(saved(line * 40 + fault + b" " + line * 40, "a.txt"))


def test_packed_files_and_their_limit(saved, tmp_path, monkeypatch):
    frame = pd.DataFrame({"answer": [FR * 40] * 50})
    paths = [ot.write(frame, tmp_path / f"a.{suffix}") for suffix in ("xlsx", "parquet", "csv", "jsonl")]
    paths[2:] = [saved(gzip.compress(path.read_bytes()), f"{path.name}.gz") for path in paths[2:]]
    assert all(answers(path) == frame.values.tolist() for path in paths)
    with pytest.raises(ot.InputError, match="not a whole gzip file"):
        answers(saved(paths[2].read_bytes()[:-20], "cut.csv.gz"))
    monkeypatch.setattr(text, "MAX_UNPACKED", 20_000)
    for path in paths:
        with pytest.raises(ot.InputError, match="unpacks to more than the limit"):
            answers(path)


def test_a_workbook_with_a_far_cell_or_a_text_that_looks_like_a_formula(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "answer"], [1, "=> " + FR], [2]):
        book.active.append(row)
    book.active["XFD200000"].number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    assert answers(tmp_path / "a.xlsx") == [["=> " + FR], [""]]


def test_history_reaches_the_model_from_any_format(model, saved, tmp_path):
    turns = chat("Salut", "Bonjour")
    frame = pd.DataFrame({"prompt": [ASK, ASK], "language": "fr", "history": [turns, []]})
    wanted = ot.preview(model, frame, ot.Vanilla())["text"].tolist()
    frame.to_parquet(tmp_path / "a.parquet")
    pairs = saved([{"instruction": ASK, "language": "fr", "history": h} for h in ([["Salut", "Bonjour"]], [])])
    paths = [tmp_path / "a.parquet", saved(frame.to_csv(index=False), "a.csv"), pairs]
    for prompts in (pd.read_parquet(paths[0]), *map(ot.read_prompts, paths)):
        assert ot.preview(model, prompts, ot.Vanilla())["text"].tolist() == wanted
    assert "Bonjour" in wanted[0]


def test_a_training_rows_context_and_system_text_reach_the_model(model, saved):
    path = saved([{"instruction": ASK, "context": EN, "system": "Sois bref.", "response": FR}])
    collator = PIPCollator(model.codec)
    for rows in (ot.read_training(path), pd.read_json(path, lines=True)):
        (row,), _ = usable(rows, collator, 512)
        for twin in (False, True):
            read = model.tokenizer.decode(collator.encode(row, twin=twin)[0])
            assert "Sois bref." in read and f"{EN}\n\n{ASK}" in read


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_users_setting_reads_back_as_a_number(model, instructions, tmp_path, suffix):
    made = run(model, instructions[:1].assign(code="007"), [Only(70), Only(9), ot.Vanilla()], max_new_tokens=1)
    back = ot.read_answers(ot.write(made, tmp_path / f"a.{suffix}"))
    assert back["token"].equals(made["token"]) and set(back["code"]) == {"007"}


def test_no_option_is_ignored(model, instructions, saved, tmp_path, capsys):
    with pytest.warns(UserWarning, match="language='fr' was not used"):
        answers(saved([{"answer": FR, "language": "de"}]))
    run(model, instructions[:2], ot.Vanilla(), run_dir=tmp_path / "run")
    lines = str(saved("a\nb\n", "ref.fr"))
    for flag, *values in [
        ("--language", "de"),
        ("--source-language", "de"),
        ("--reference", lines),
        ("--source", lines),
        ("--column", "answer", "prompt"),
        ("--encoding", "cp1252"),
    ]:
        assert main(["score", str(tmp_path / "run"), flag, *values]) == 2 and flag in capsys.readouterr().err
    assert main(["score", str(tmp_path / "run"), "--language", "French"]) == 0


def test_ids_that_stand_for_other_prompts_do_not_pair_them():
    prompts = [f"{ASK} {n}" for n in range(12)]
    first = pd.DataFrame({"id": range(12), "prompt": prompts, "model": "a", "answer": [FR] * 6 + [EN] * 6})
    second = first.assign(model="b", answer=[FR] * 11 + [EN])[::-1].assign(id=range(12))
    scored = ot.score(pd.concat([first, second], ignore_index=True).assign(language="fr"))
    p = ot.summarize(scored, metrics="on_target", baseline="a").set_index("model")["p"]["b"]
    assert p == pytest.approx(2 / 2**5, abs=0.02)  # five prompts differ, all in favour of b


CASES = ROOT.parent / "shared" / "cases" / "files"
PARIS = "La capitale de la France est Paris."
RIGHT = {
    "gold_answer.jsonl": "Both 'answer' and 'prediction'",
    "wide_text.csv": "could be the answer",
    "deep.jsonl": "nests deeper",
    "lang_and_target.csv": {"language": ["fr"], "source_language": ["en"], "source_text": ["Hello"]},
    "system.csv": {"model": ["A", "B"]},
    "alpaca_eval.json": {"model": ["m1", "m2"]},
    "wide.csv": {"model": ["gpt4", "llama"]},
    "sharegpt_chatgpt.json": {"answer": [PARIS] * 3},
    "gemini.jsonl": {"answer": [PARIS] * 2},
    "missing_key.jsonl": {"answer": [PARIS] * 2},
    "parts.jsonl": {"prompt": ["Look at this\nWhat is it?"] * 2, "answer": [PARIS] * 2},
    "top_meta.json": {"model": ["m"] * 2, "language": ["de"] * 2},
    "one_row_with_list.jsonl": {"answer": [PARIS]},
    "openai_batch.jsonl": {
        "id": ["q1", "q2"],
        "model": ["gpt-4o"] * 2,
        "finish": ["stop", "unanswered"],
        "answer": [PARIS, ""],
    },
    "lmeval.jsonl": {"prompt": ["Q"] * 2, "answer": [PARIS] * 2},
    "answers.jsonl.gz": {"answer": [PARIS] * 2},
    "table.txt": {"answer": ["Das ist gut"]},
    "hyp.en": {"answer": ["Answer", "This is the second line.", "Third."]},
    "hyp_trail.de": {"answer": ["Das ist gut so.", "Das ist auch gut."]},
    "turkish_cp1254.csv": {"language": ["tr"] * 3},
    "far_cell.xlsx": {"answer": ["Bonjour"]},
    "hf_tr.jsonl": {"source_text": ["Hello"] * 2, "reference": ["Bonjour"] * 2},
    "alpaca_history.json": {"history": [chat("hi", "salut")] * 2},
    "null_instruction.jsonl": {"prompt": ["Some context", "Other"]},
    "dolly.jsonl": {"context": ["The ferry began to run in 2004."]},
    "sg_system.jsonl": {"system": ["Réponds en français."] * 2},
    "prompt_and_messages.jsonl": {"prompt": ["Q"] * 2, "response": [PARIS] * 2},
    "trl_conv.jsonl": {"prompt": ["Q"] * 2, "response": [PARIS] * 2},
}


@pytest.mark.skipif(not CASES.is_dir(), reason="needs the shared cases")
@pytest.mark.parametrize("name", RIGHT)
def test_the_shared_cases(name):
    columns = {"wide.csv": {"answer": ["gpt4", "llama"]}, "table.txt": {"answer": "Antwort"}}.get(name)
    place, path = list(RIGHT).index(name), CASES / name
    if isinstance(RIGHT[name], str):
        with pytest.raises(ot.InputError, match=RIGHT[name]):
            answers(path)
        return
    with warnings.catch_warnings(action="ignore"):
        if place >= list(RIGHT).index("null_instruction.jsonl"):
            rows = ot.read_training(path)
        else:
            read = ot.read_prompts if name in ("hf_tr.jsonl", "alpaca_history.json") else ot.read_answers
            rows = read(path, language="fr", columns=columns, encoding="cp1254" if "cp1254" in name else None)
    assert rows[list(RIGHT[name])].to_dict("list") == RIGHT[name]
    assert "turkish" not in name or rows["answer"].tolist() == pd.read_csv(path, encoding="cp1254")["answer"].tolist()


@pytest.mark.parametrize("system", ["Translate", "Use JSON"])
def test_a_system_of_plain_words_may_be_a_name_or_a_prompt(saved, system):
    path = saved([{"system": system, "answer": FR, "language": "fr"}])
    with pytest.raises(ot.InputError, match="names of systems or system prompts"):
        ot.read_answers(path)
    assert ot.read_answers(path, columns={"system": "system"})["system"].tolist() == [system]


def test_every_spelling_of_finish_counts_in_a_file_and_in_a_dataframe(saved):
    rows = [{"answer": FR, "language": "fr", "finish": word} for word in ("STOP", "MAX_TOKENS", "content_filter")]
    for answers in (pd.DataFrame(rows), ot.read_answers(saved(rows))):
        summary = ot.summarize(ot.score(answers), metrics="cut_off")
        assert summary[["n", "n_unanswered"]].values.tolist() == [[2, 1]] and summary["low"][0] > 0


def test_a_refusal_in_a_batch_is_unanswered_as_on_a_server(saved):
    messages = [{"content": FR}, {"content": None, "refusal": "I cannot help with that."}]
    replies = [{"choices": [{"message": message, "finish_reason": "stop"}]} for message in messages]
    with pytest.warns(UserWarning, match="1 of 2 rows have no answer"):
        assert is_answered(ot.read_answers(saved(replies), language="fr")).tolist() == [True, False]


def test_a_dataframe_of_answers_has_the_parts_that_its_file_has(saved):
    turns = [{"role": "user", "content": "Bonjour."}, {"role": "assistant", "content": "Bonjour !"}]
    row = {"prompt": ASK, "answer": FR, "language": "fr", "passage": EN, "system_prompt": "Sois bref."}
    row |= {"gold_answer": "sud", "messages": turns}
    scored = ot.score(pd.DataFrame([row]))
    parts = ["context", "system", "gold", "history"]
    assert scored[parts].values.tolist() == [[EN, "Sois bref.", "sud", turns]] and scored["passage"][0] == EN
    assert scored[parts].values.tolist() == ot.read_answers(saved([row]))[parts].values.tolist()


def test_a_dataframe_with_two_languages_is_refused(model, saved):
    rows = [{"prompt": EN, "language": "en", "target_language": "fr"}]
    with pytest.raises(ot.InputError, match="name different languages"):
        run(model, pd.DataFrame(rows), ot.Vanilla())
    with pytest.raises(ot.InputError, match="name different languages"):
        ot.score(pd.DataFrame(rows).assign(answer=FR))
    chosen = ot.read_answers(saved([rows[0] | {"answer": EN}]), columns={"language": "language"})
    assert ot.score(chosen)["verdict"].tolist() == ["echo"]


@pytest.mark.parametrize("column", ["evidence", "question"])
def test_generate_names_the_texts_that_no_prompt_shows(model, column):
    prompts = pd.DataFrame([{"prompt": ASK, "language": "fr", column: EN, "topic": "trains"}])
    with pytest.warns(UserWarning, match=f"columns '{column}'\\."):
        run(model, prompts, ot.Vanilla())
    run(model, prompts, ot.Vanilla(style=f"{{{column}}} {{prompt}}"))


def test_earlier_turns_in_a_dataframe_may_be_called_conversation():
    turns = [{"role": "user", "content": "Bonjour."}, {"role": "assistant", "content": "Bonjour !"}]
    assert tidy_prompts(pd.DataFrame([{"prompt": ASK, "language": "fr", "conversation": turns}]))["history"][0] == turns
