"""From a chat log to a build check: read it, replay it, compare it with another, and fail on its rate."""

import json
import warnings

import pandas as pd
import pytest

import ontarget as ot
import tiny
from chat_server import said, serving
from ontarget.cli import main

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ASK, AGAIN = "Quel temps fait-il à Lyon aujourd'hui ?", "Et quel temps fera-t-il demain matin ?"
FR, EN = "Il pleut sur la ville depuis ce matin.", "It has been raining in the city since this morning."
RESULT = "Heavy rain is expected throughout the day."


@pytest.fixture
def saved(tmp_path):
    def save(rows, name="log.jsonl"):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return str(tmp_path / name)

    return save


def chat(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


def parts(role, *content, key="content"):
    return {"role": role, key: list(content)}


TOOLS = {  # a call and its result
    "openai": [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": {"name": "weather"}}]},
        {"role": "tool", "tool_call_id": "c", "content": RESULT},
    ],
    "openai_functions": [
        {"role": "assistant", "content": None, "function_call": {"name": "weather", "arguments": "{}"}},
        {"role": "function", "name": "weather", "content": {"forecast": RESULT}},
    ],
    "responses": [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": RESULT},
    ],
    "anthropic": [
        parts("assistant", {"type": "thinking", "thinking": EN}, {"type": "tool_use", "id": "c", "input": {}}),
        parts("user", {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": RESULT}]}),
    ],
    "anthropic_server": [
        parts(
            "assistant",
            {"type": "server_tool_use", "id": "c", "input": {"query": EN}},
            {"type": "web_search_tool_result", "content": [{"type": "web_search_result", "title": RESULT}]},
        )
    ],
    "gemini": [
        parts("model", {"functionCall": {"name": "weather"}, "thoughtSignature": "x"}, key="parts"),
        parts("user", {"functionResponse": {"name": "weather", "response": {"forecast": RESULT}}}, key="parts"),
    ],
    "bedrock": [
        parts("assistant", {"reasoningContent": {"reasoningText": {"text": EN}}}, {"toolUse": {"name": "weather"}}),
        parts("user", {"toolResult": {"toolUseId": "c", "content": [{"text": RESULT}]}}),
    ],
    "sharegpt": [{"from": "function_call", "value": '{"name": "weather"}'}, {"from": "observation", "value": RESULT}],
    "hermes": [{"from": "gpt", "value": '<tool_call>{"name": "f"}</tool_call>'}, {"from": "tool", "value": RESULT}],
}


def with_tool(form):
    first, reply, *rest = chat(ASK, FR, AGAIN, EN)
    return [first, *TOOLS[form], reply, *rest]


@pytest.mark.parametrize("form", TOOLS)
def test_a_tools_result_is_history_and_neither_prompt_nor_answer(saved, tmp_path, form):
    path = saved([{"messages": with_tool(form)}])
    rows = ot.read_answers(path, language="auto")
    assert rows[["turn", "prompt", "answer"]].values.tolist() == [[1, ASK, FR], [2, AGAIN, EN]]
    for history, users_words in zip(rows["history"], ([], [ASK])):
        assert [turn["role"] for turn in history if RESULT in turn["content"]] == ["tool"]
        assert [turn["content"] for turn in history if turn["role"] == "user"] == users_words
    pd.read_json(path, lines=True).to_csv(tmp_path / "log.csv", index=False)
    pd.testing.assert_frame_equal(ot.read_answers(tmp_path / "log.csv", language="auto"), rows)


@pytest.mark.parametrize("form", TOOLS)
def test_a_chat_that_ends_on_a_tools_result(saved, form):
    open_turn = [*chat(AGAIN), *TOOLS[form]]
    path = saved([{"messages": [*chat(ASK, FR), *open_turn]}, {"messages": open_turn}])
    with pytest.warns(UserWarning, match="1 of 2 rows have no answer"):
        rows = ot.read_answers(path, language="auto")
    assert rows[["prompt", "answer"]].values.tolist() == [[ASK, FR], [AGAIN, ""]]
    assert ot.read_prompts(path, language="auto")["prompt"].tolist() == [ASK, AGAIN, AGAIN]

    announced = [*chat(ASK, "Je regarde."), *TOOLS[form]]
    rows = ot.read_answers(saved([{"messages": announced, "response": FR}]), language="auto")
    assert rows[["prompt", "answer"]].values.tolist() == [[ASK, FR]]


OUTPUT = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": FR}]}]
CLAUDE = {"role": "assistant", "content": [{"type": "text", "text": FR}], "stop_reason": "end_turn"}


@pytest.mark.parametrize(
    "row",
    [
        {"instructions": "Sois bref.", "input": ASK, "output": [{"type": "web_search_call"}, *OUTPUT]},
        {"instructions": "Sois bref.", "input": [*chat(ASK), *TOOLS["responses"]], "output_text": FR},
        {"instructions": "Sois bref.", "input": chat(ASK), "output": OUTPUT, "object": "response"},
        {"request": {"instructions": "Sois bref.", "input": ASK}, "response": {"object": "response", "output": OUTPUT}},
        {"request": {"system": "Sois bref.", "messages": [*chat(ASK), *TOOLS["anthropic"]]}, "response": CLAUDE},
    ],
)
def test_a_log_of_requests_and_responses(saved, row):
    rows = ot.read_answers(saved([row, row]), language="auto")
    assert rows[["system", "prompt", "answer"]].values.tolist() == [["Sois bref.", ASK, FR]] * 2


def test_a_given_language_reads_the_last_reply_unless_all_are_asked_for(saved):
    path = saved([{"messages": chat(ASK, EN, AGAIN, FR), "gold": "pluie", "finish": "length"}])
    with pytest.warns(UserWarning, match="only the last reply"):
        assert ot.read_answers(path, language="fr")["answer"].tolist() == [FR]
    assert ot.read_answers(path, language="auto", turns="last")["answer"].tolist() == [FR]
    rows = ot.read_answers(path, language="fr", turns="all")[["answer", "gold", "finish"]]
    assert rows.fillna("").values.tolist() == [[EN, "", ""], [FR, "pluie", "length"]]


def test_a_conversation_that_is_saved_after_each_reply_counts_once(saved):
    texts = [ASK, FR, AGAIN, EN, "Merci !", "De rien."]
    log = [{"conversation_id": "a", "messages": chat(*texts[:length])} for length in (2, 6, 4)]
    rows = ot.read_answers(saved([*log, log[2] | {"conversation_id": "b"}]), language="auto")
    assert sorted(zip(rows["question"], rows["turn"])) == [("a", 1), ("a", 2), ("a", 3), ("b", 1), ("b", 2)]
    assert len(ot.read_answers(saved([log[0], log[0] | {"conversation_id": "b"}]), language="auto")) == 2


@pytest.mark.parametrize("name", [None, "id", "turn"])
def test_so_does_one_without_a_conversation_id(saved, name):
    texts = [ASK, FR, AGAIN, EN, "Merci !", "De rien."]
    log = [{"messages": chat(*texts[: 2 * n])} | ({name: n} if name else {}) for n in (1, 2, 3)]
    assert ot.read_answers(saved(log), language="auto")["answer"].tolist() == texts[1::2]
    others_with_that_reply = [log[0]] * 3
    assert len(ot.read_answers(saved(log[:2] + others_with_that_reply), language="auto")) == 2 + 3


def test_wildchats_count_of_turns_and_its_detected_language(saved):
    path = saved([{"conversation": chat(ASK, FR, "Say that in English.", EN), "turn": 2, "language": "French"}])
    with pytest.warns(UserWarning, match="columns={'language': ''}"):
        ot.read_answers(path, language="auto")
    scored = ot.score(ot.read_answers(path, language="auto", columns={"language": ""}))
    assert scored[["turn", "language", "language_original"]].values.tolist() == [
        [1, "fr", "French"],
        [2, "en", "French"],
    ]


def test_an_empty_reply_beside_no_calls_is_an_empty_answer(saved):
    reply = {"role": "assistant", "content": "", "tool_calls": []}
    path = saved([{"messages": [*chat(ASK), reply]}])
    assert ot.score(ot.read_answers(path, language="auto"))["verdict"].tolist() == ["empty"]


def test_a_user_who_left_after_the_greeting_does_not_spoil_the_log(saved):
    greeting = chat("", "Bonjour !")[1:]
    path = saved([{"items": [*greeting, *chat(ASK, FR)]}, {"items": greeting}])
    with pytest.warns(UserWarning, match="1 of 2 rows have no answer"):
        assert ot.read_answers(path, language="auto")["answer"].tolist() == [FR, ""]


def test_prompts_get_unique_ids_and_need_text(saved):
    image = [{"type": "image_url", "image_url": {"url": "a.png"}}]
    log = [("a", chat(ASK, FR, AGAIN, FR)), ("a", chat(AGAIN, FR)), ("a#1", chat(image, FR, ASK))]
    with pytest.warns(UserWarning, match="1 of the users' turns have no text"):
        prompts = ot.read_prompts(saved([{"id": id_, "messages": turns} for id_, turns in log]), language="auto")
    assert prompts["prompt"].tolist() == [ASK, AGAIN, AGAIN, ASK] and prompts["id"].is_unique
    assert prompts["question"].tolist() == prompts["id_original"].tolist() == ["a", "a", "a", "a#1"]


def test_fastchats_answers(saved):
    row = {"question_id": 81, "answer_id": "x", "model_id": "vicuna", "choices": [{"index": 0, "turns": [FR, EN]}]}
    rows = ot.read_answers(saved([row | {"tstamp": 1.5}]), language="fr")
    assert rows[["question", "model", "turn", "answer"]].values.tolist() == [
        ["81", "vicuna", 1, FR],
        ["81", "vicuna", 2, EN],
    ]
    with pytest.raises(ot.InputError, match="no 'prompt' column"):
        ot.read_prompts(saved([row]), language="fr")
    joined = ot.read_answers(saved([row | {"turns": [ASK, AGAIN]}]), language="auto")
    assert joined[["prompt", "history"]].values.tolist() == [[ASK, []], [AGAIN, chat(ASK, FR)]]
    with pytest.warns(UserWarning, match="do not use"):
        assert "gold" not in ot.read_prompts(saved([row | {"turns": [ASK, AGAIN]}]), language="auto")


@pytest.mark.parametrize("column", ["prediction", "answer", "model_answer", "prediction_text"])
def test_squads_rows_with_a_models_answer(saved, column):
    row = {"id": "q", "title": "Lyon", "context": EN, "question": ASK, column: FR}
    row["answers"] = {"text": ["pleut"], "answer_start": [3]}
    chosen = {} if column in ("prediction", "answer") else {"answer": column}
    rows = ot.read_answers(saved([row]), language="fr", columns=chosen)
    assert rows[["context", "prompt", "answer", "gold"]].values.tolist() == [[EN, ASK, FR, ["pleut"]]]


def test_wmts_language_pairs(saved):
    pairs = ["en-fr", "en-zh_TW", "pt-BR-en", "EN-DE", "eng_Latn-fra_Latn"]
    rows = [{"lp": pair, "src": EN, "mt": FR, "ref": ASK, "system": "GPT-4"} for pair in pairs]
    read = ot.read_answers(saved(rows))
    assert read["source_language"].tolist() == ["en", "en", "pt", "en", "en"] and read["script"][1] == "Hant"
    assert read["language"].tolist() == ["fr", "zh", "en", "de", "fr"]
    assert read.loc[0, ["source_text", "answer", "reference", "model"]].tolist() == [EN, FR, ASK, "GPT-4"]
    with pytest.warns(UserWarning, match="do not use"):
        assert "system" not in ot.read_prompts(saved(rows))
    with pytest.raises(ot.InputError, match="Row 6 has 'French' as its 'lp'"):
        ot.read_answers(saved([*rows, rows[0] | {"lp": "French"}]))


ALTERNATING = (
    "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('roles must alternate') }}{% endif %}{% endfor %}"
)


def test_a_log_with_tools_is_replayed_on_a_strict_template(saved, tmp_path):
    model = ot.load(tiny.build(tmp_path / "m", template=ALTERNATING + tiny.TEMPLATE), device="cpu")
    prompts = ot.read_prompts(saved([{"id": 1, "messages": with_tool(form)} for form in TOOLS]), language="auto")
    for text in ot.preview(model, prompts, ot.Vanilla())["text"]:
        assert text.count(RESULT) == text.count(ASK) == 1
    answers = ot.generate(model, prompts[:2], [ot.Vanilla(), ot.ScriptBoost()], max_new_tokens=2, progress=False)
    assert answers["language"].tolist() == ["fr"] * 4


@pytest.mark.parametrize("by", [None, "model", ["method", "language"]])
def test_a_replay_on_a_server_is_paired_with_its_log(saved, by):
    log = [{"id": n // 2, "model": "old", "messages": with_tool(form)} for n, form in enumerate([*TOOLS] * 2)]
    with serving(lambda _: said(FR)) as server:
        prompts = ot.read_prompts(saved(log), language="auto")
        replayed = ot.generate(ot.endpoint(server.url, model="new"), prompts, ot.Vanilla(), progress=False)
    for request in server.requests:
        assert [turn["role"] for turn in request["messages"]] in (["user"], ["user", "assistant", "user"])
    logged = ot.read_answers(saved(log), language="auto").assign(method="Log")
    scored = ot.score(pd.concat([logged, replayed]))
    baseline = "old" if by == "model" else "Log"
    summary = ot.summarize(scored, metrics="on_target", by=by, baseline=baseline, resamples=10_000)
    assert summary["value"].tolist() == [0.5, 1] and summary["test"][1] == "paired"
    assert summary["p"][1] == pytest.approx(2 / 2 ** len(TOOLS), abs=0.002)  # the sign test on the ids


def test_a_log_without_ids_is_paired_with_its_replay(saved):
    path = saved([{"prompt": f"{ASK} Jour {n}.", "response": EN} for n in range(6)])
    with pytest.warns(UserWarning, match="do not use"):
        replayed = ot.read_prompts(path, language="auto").assign(answer=FR, method="Replay")
    scored = ot.score(pd.concat([ot.read_answers(path, language="auto").assign(method="Log"), replayed]))
    summary = ot.summarize(scored, metrics="on_target", baseline="Log", resamples=10_000)
    assert summary["test"][1] == "paired" and summary["p"][1] == pytest.approx(2 / 2**6, abs=0.005)


def log_of(good, bad, topic="à Lyon", **columns):
    answers = [FR] * good + [EN] * bad
    return [
        {"messages": chat(f"Quel temps fait-il {topic}, au jour {n} ?", a)} | columns for n, a in enumerate(answers)
    ]


def run(capsys, *arguments):
    with warnings.catch_warnings(action="default"):
        status = main(["score", *arguments])
    return status, "".join(capsys.readouterr())


def test_a_fall_between_two_logs_gets_its_star(saved, capsys):
    logs = [saved(log_of(36, 4, model="m"), "old.jsonl"), saved(log_of(20, 20, "en Bretagne", model="m"), "new.jsonl")]
    status, printed = run(capsys, *logs, "--language", "auto", "--baseline", "old")
    assert status == 0 and "50.0*" in printed and "unpaired test" in printed


@pytest.mark.parametrize(
    ("good", "bad", "least", "status"), [(19, 1, "95", 0), (19, 1, "95.01%", 1), (29, 21, "58", 0), (2, 1, "66.67", 1)]
)
def test_the_build_fails_only_below_the_rate(saved, capsys, good, bad, least, status):
    found, printed = run(capsys, saved(log_of(good, bad)), "--language", "auto", "--fail-under", least)
    assert found == status and f"({good} of {good + bad})" in printed and "66.67% (" not in printed


def test_the_build_check_is_over_all_answers_and_names_the_worst_languages(saved, capsys):
    rows = [{"answer": FR, "language": language} for language in ["fr"] * 18 + ["de", "en"]]
    path = saved([*rows, {"answer": EN, "language": "en"}])
    status, printed = run(capsys, path, "--fail-under", "90")
    assert status == 0 and "Worst languages: de 0% (0 of 1), en 50% (1 of 2)." in printed


def test_the_build_check_reads_every_turn_of_every_system_but_the_baseline(saved, capsys):
    good = saved(log_of(40, 0), "good.jsonl")
    bad = saved([{"messages": chat(ASK, EN, AGAIN, FR)}], "bad.jsonl")
    options = [good, bad, "--language", "fr", "--fail-under", "95"]
    status, printed = run(capsys, *options)
    assert status == 1 and "PASSED good" in printed and "FAILED bad: 50% (1 of 2)" in printed
    assert run(capsys, *options, "--baseline", "bad")[0] == run(capsys, *options, "--turns", "last")[0] == 0
    assert run(capsys, *options[1:], "--baseline", "bad")[0] != 0


CALL = {"choices": [{"message": TOOLS["openai"][0], "finish_reason": "tool_calls"}]}


@pytest.mark.parametrize(
    ("other", "reason", "status"),
    [
        ({"choices": [{"message": {"content": ""}, "finish_reason": "error"}]}, "unanswered", 1),
        ({"language": "und"}, "whose wanted language could not be told", 1),
        ({"language": "fo"}, "in a language that the detector cannot tell", 1),
        (CALL, "only calling a tool", 0),
    ],
)
def test_a_build_does_not_pass_on_the_few_answers_that_could_be_judged(saved, capsys, other, reason, status):
    good = {"language": "fr", "choices": [{"message": {"content": FR}}]}
    assert run(capsys, saved([good, good | other]), "--fail-under", "95")[0] == 0
    found, printed = run(capsys, saved([good, good | other, good | other]), "--fail-under", "95")
    assert found == status and f"Left out: 2 {reason}." in printed
    assert run(capsys, saved([good | other]), "--fail-under", "95")[0] != 0


@pytest.mark.parametrize("least", ["0.95", "1", "101", "nan", "high"])
def test_a_limit_that_is_no_percentage_is_bad_input(saved, capsys, least):
    status, printed = run(capsys, saved(log_of(1, 0)), "--language", "auto", "--fail-under", least)
    assert status == 2 and "such as 95" in printed
