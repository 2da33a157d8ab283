"""`ot.endpoint` against loopback servers that fail in every usual way."""

from collections import Counter
from threading import Barrier

import pandas as pd
import pytest

import ontarget as ot
from chat_server import HANG, refused, said, serving
from test_decoding import run
from test_guard import ENGLISH, GERMAN

QUESTION = "In welchem Dorf wurde der Erfinder geboren?"
PROMPTS = pd.DataFrame({"id": list("abcdefghijkl"), "language": "de"}).assign(
    prompt=lambda rows: "Was ist " + rows["id"]
)
FAULTS = {
    "429": refused(429, "Slow down"),
    "500": refused(500, "Oops"),
    "hang": HANG,
    "dropped": None,
    "400": refused(400, "Too long"),
    "html": (200, b"<html>Please sign in</html>"),
    "torn": (200, b'{"choices": [{"mess'),
    "no choices": (200, {"choices": []}),
    "an error as a reply": (200, {"error": {"message": "Overloaded"}}),
    "no text": said(None),
    "a number": said(7),
    "filtered": said("", "content_filter"),
    "aborted": said("Er wu", "abort"),
    "nothing, for no reason": said("", None),
    "no parts": said([]),
    "a refusal": said("", refusal="No."),
}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("ONTARGET_ENDPOINT_KEY", "sk-secret")


def last(request):
    return request["messages"][-1]["content"]


def shouted(request):
    return said(last(request).upper())


def asked(server):
    return Counter(last(request)[-1] for request in server.requests)


def test_styles_context_and_history_reach_the_server(model):
    turns = [("system", "Sei knapp."), ("user", "Hallo"), ("assistant", "Guten Tag"), ("user", QUESTION)]
    rows = [{"messages": [{"role": role, "content": text} for role, text in turns], "context": "In Smiljan."}]
    methods = [ot.Vanilla(), ot.Vanilla(style="TLP"), ot.Vanilla(style="SLP")]
    with serving(lambda _: said(" Dort. ", "length")) as server:
        answers = run(ot.endpoint(server.url, model="m", extra_body={"top_k": 1}), rows, methods)
    rendered = [
        model.tokenizer.apply_chat_template(request["messages"], tokenize=False, add_generation_prompt=True)
        for request in server.requests
    ]
    assert (
        rendered == ot.preview(model, answers[:1][["id", "language", "messages", "context"]], methods)["text"].tolist()
    )
    assert {(r["model"], r["max_tokens"], r["temperature"], r["top_k"]) for r in server.requests} == {("m", 8, 0, 1)}
    assert set(zip(answers["answer"], answers["finish"], answers["model"])) == {("Dort.", "length", "m")}


def test_a_translation_is_a_bare_text_and_ends_at_its_line(model, sentences):
    with serving(
        lambda _: (200, {"choices": [{"text": " It rains.\nFrench: Il", "finish_reason": "length"}]})
    ) as server:
        answers = run(ot.endpoint(server.url, model="m"), sentences[:1], ot.Vanilla())
    assert "<s>" + server.requests[0]["prompt"] == ot.preview(model, sentences[:1], ot.Vanilla())["text"].item()
    assert (answers["answer"].item(), answers["finish"].item()) == ("It rains.", "stop")


@pytest.mark.parametrize("reply", [said("<think>In English.</think>Dort."), said("Dort.", reasoning="In English.")])
def test_reasoning_has_its_own_column(reply):
    with serving(lambda _: reply) as server:
        answer = run(ot.endpoint(server.url, model="m"), QUESTION, ot.Vanilla()).iloc[0]
    assert (answer["answer"], answer["reasoning"]) == ("Dort.", "In English.")


def test_the_token_limit_takes_the_name_that_the_server_asks_for():
    def reply(request):
        return refused(400, "Use 'max_completion_tokens' instead.") if "max_tokens" in request else said("Dort.")

    with serving(reply) as server:
        assert set(run(ot.endpoint(server.url, model="m"), PROMPTS, ot.Vanilla())["answer"]) == {"Dort."}
    assert server.requests[-1]["max_completion_tokens"] == 8


def test_retry_begins_with_the_plain_answer_and_asks_nothing_twice(tmp_path):
    with serving(lambda _: said(GERMAN if len(server.requests) == 3 else ENGLISH)) as server:
        served = ot.endpoint(server.url, model="m")
        run(served, QUESTION, ot.Vanilla(), run_dir=tmp_path)
        answers = run(served, QUESTION, [ot.Vanilla(), ot.Retry(), ot.Retry(tries=2)], run_dir=tmp_path)
    assert answers["answer"].tolist() == [ENGLISH, GERMAN, ENGLISH]
    assert answers[["rewinds", "check_passed"]][1:].values.tolist() == [[2, True], [1, False]]
    assert [r["temperature"] for r in server.requests] == [0, 0.7, 0.7]
    assert len({r.get("seed") for r in server.requests}) == 3
    assert sorted(ot.score(ot.read_run(tmp_path))["verdict"]) == ["ok", "wrong_language", "wrong_language"]


@pytest.mark.parametrize("fault", ["429", "500", "hang", "dropped"])
def test_a_passing_fault_is_bridged(fault):
    faults = [FAULTS[fault]]
    with serving(lambda request: faults.pop() if faults else shouted(request)) as server:
        answers = run(ot.endpoint(server.url, model="m", timeout=1, workers=1), PROMPTS[:2], ot.Vanilla())
    assert answers["answer"].tolist() == ["WAS IST A", "WAS IST B"] and asked(server) == {"a": 2, "b": 1}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("has_folder", [True, False])
def test_a_failed_request_is_no_answer_and_only_it_is_asked_again(fault, has_folder, tmp_path):
    broken, options = {"c"}, {"run_dir": tmp_path} if has_folder else {}
    with serving(lambda request: FAULTS[fault] if last(request)[-1] in broken else shouted(request)) as server:
        settings = {"model": "m", "retries": 0, "workers": 1, "timeout": 1 if fault == "hang" else 60}
        served = ot.endpoint(server.url, **settings)
        with pytest.warns(UserWarning, match="no answer in 1 of 4 rows.*row 'c'"):
            partly = run(served, PROMPTS[:4], ot.Vanilla(), **options)
        assert partly["answer"].tolist() == ["WAS IST A", "WAS IST B", "", "WAS IST D"]
        assert partly["unanswered"].notna().tolist() == (partly["finish"] == "unanswered").tolist() == [0, 0, 1, 0]
        if has_folder:
            assert ot.read_run(tmp_path).dropna(subset="unanswered")["id"].tolist() == ["c"]
            served = ot.endpoint(server.url, **settings)
        broken.clear()
        answers = run(served, PROMPTS[:4], ot.Vanilla(), **options)
    assert answers["answer"].tolist() == PROMPTS["prompt"][:4].str.upper().tolist()
    assert asked(server) == {"a": 1, "b": 1, "c": 2, "d": 1} and "unanswered" not in answers
    if has_folder:
        assert sorted(ot.read_run(tmp_path)["answer"]) == answers["answer"].tolist()


def test_twenty_rows_that_always_fail_block_no_resume_and_count_in_no_rate(tmp_path):
    prompts = pd.DataFrame({"prompt": [f"Frage {n}" for n in range(30)], "language": "de"})

    def reply(request):
        return refused(400, "Flagged") if last(request) in set(prompts["prompt"][:20]) else said(GERMAN)

    with serving(reply) as server:
        for _ in range(2):
            with pytest.warns(UserWarning, match="20 of 30 rows"):
                answers = run(ot.endpoint(server.url, model="m"), prompts, ot.Vanilla(), run_dir=tmp_path)
    assert sum(last(request) == "Frage 25" for request in server.requests) == 1
    for rows in (answers, ot.read_run(tmp_path)):
        summary = ot.summarize(ot.score(rows), metrics="on_target")
        assert summary[["value", "n", "n_unanswered"]].values.tolist() == [[1.0, 10, 20]]
        assert rows["unanswered"].str.contains("Flagged").sum() == 20


def test_what_a_failed_call_got_serves_only_that_call_again(tmp_path):
    with serving(lambda request: None if last(request)[-1] == "c" else shouted(request)) as server:
        served = ot.endpoint(server.url, model="m", retries=0)
        for _ in range(2):
            with pytest.warns(UserWarning, match="1 of 3 rows"):
                run(served, PROMPTS[:3], ot.Vanilla())
            run(served, PROMPTS[3:4], ot.Vanilla())
        assert asked(server) == {"a": 1, "b": 1, "c": 2, "d": 2}
        run(served, PROMPTS[:1], ot.Vanilla(), run_dir=tmp_path)
    assert asked(server)["a"] == 2


def test_a_retry_that_is_cut_short_goes_on_in_another_process(tmp_path):
    with serving(lambda _: None if len(server.requests) == 3 else said(ENGLISH)) as server:
        with pytest.warns(UserWarning, match="1 of 1 rows"):
            run(ot.endpoint(server.url, model="m", retries=0), QUESTION, ot.Retry(), run_dir=tmp_path)
        run(ot.endpoint(server.url, model="m"), QUESTION, ot.Retry(), run_dir=tmp_path)
    assert len(server.requests) == 4 + 2 and not (tmp_path / "spare.json").exists()


def test_each_row_samples_with_its_own_seed():
    with serving(shouted) as server:
        for _ in range(2):
            run(ot.endpoint(server.url, model="m"), [QUESTION] * 3, ot.Vanilla(), temperature=1)
    assert list(Counter(request["seed"] for request in server.requests).values()) == [2, 2, 2]


def test_bad_settings_are_refused_at_once(monkeypatch):
    with pytest.raises(ot.InputError, match="address cannot be used"):
        ot.endpoint("http://127.0.0.1:PORT/v1", model="m")
    with pytest.raises(ot.InputError, match="extra_body"):
        ot.endpoint("http://127.0.0.1/v1", model="m", extra_body={"stop": {"a"}})
    monkeypatch.setenv("ONTARGET_ENDPOINT_KEY", "“sk”")
    with pytest.raises(ot.InputError, match="ONTARGET_ENDPOINT_KEY holds"):
        ot.endpoint("http://127.0.0.1/v1", model="m")


def test_a_server_that_refuses_everything_is_soon_left_alone():
    many = pd.concat([PROMPTS] * 50, ignore_index=True).assign(id=lambda rows: rows.index)
    with serving(lambda _: refused(401, "Wrong key sk-secret")) as server, pytest.raises(ot.InputError) as error:
        run(ot.endpoint(server.url, model="m", workers=2), many, ot.Vanilla())
    assert (
        len(server.requests) < 30
        and "ONTARGET_ENDPOINT_KEY" in str(error.value)
        and "Wrong key ***" in str(error.value)
    )


def test_requests_are_under_way_at_once():
    together = Barrier(4, timeout=30)
    with serving(lambda request: (together.wait(), shouted(request))[1]) as server:
        answers = run(ot.endpoint(server.url, model="m", workers=4, retries=0), PROMPTS, ot.Vanilla())
    assert answers["answer"].tolist() == PROMPTS["prompt"].str.upper().tolist()


def test_neither_the_key_nor_the_address_is_stored(tmp_path):
    with serving(shouted) as server:
        served = ot.endpoint(server.url.replace("//", "//me:secret@"), model="m")
        run(served, PROMPTS, ot.Vanilla(), run_dir=tmp_path)
    stored = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert "WAS IST A" in stored and "secret" not in stored + repr(served) and "127.0.0.1" not in stored


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (ot.AntiLM(), {}, "needs the model's logits"),
        (ot.Guard(), {}, r"goes on from a begun answer.*ot.Restate\(\)"),
        (ot.Guard(ot.AntiLM()), {}, "logits"),
        (ot.Retry(ot.LCD()), {}, "logits"),
        (ot.Vanilla(style="TLP_out"), {}, "begins the assistant's turn"),
        (ot.Vanilla(style="ELP"), {"num_beams": 2}, "no beam search"),
        (ot.Vanilla(style="ELP"), {"num_processes": 2}, "workers="),
    ],
)
def test_what_a_server_cannot_do_is_refused_before_any_request(method, options, message):
    with serving(shouted) as server, pytest.raises(ot.InputError, match=message):
        run(ot.endpoint(server.url, model="m"), PROMPTS, [ot.Vanilla(), method], **options)
    assert not server.requests


def test_what_needs_weights_says_so(tmp_path):
    with serving(shouted) as server:
        served = ot.endpoint(server.url, model="m")
        assert list(ot.reply(served, QUESTION, stream=True)) == [ot.reply(served, QUESTION)] == [QUESTION.upper()]
        for attempt in (
            lambda: ot.preview(served, PROMPTS, ot.Vanilla()),
            lambda: ot.explain(served, PROMPTS[:1], ot.Vanilla()),
            lambda: ot.representations(served, PROMPTS),
            lambda: ot.multiple_choice(served, PROMPTS),
            lambda: ot.train(served, ot.dataset("training"), tmp_path),
            lambda: ot.export(served, None, tmp_path),
            lambda: ot.load(server.url),
        ):
            with pytest.raises(ot.InputError, match="endpoint"):
                attempt()


@pytest.mark.parametrize(("word", "finish"), [("STOP", "stop"), ("max_tokens", "length"), ("MAX_TOKENS", "length")])
def test_finish_reasons_in_other_words(word, finish):
    with serving(lambda _: said("Dort.", word)) as server:
        assert run(ot.endpoint(server.url, model="m"), QUESTION, ot.Vanilla())["finish"].item() == finish


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Dort \ud83d.", "Dort \ufffd."),
        *((text, text) for text in ("Das Tag <think> öffnet.", "Mit </think> endet es.")),
    ],
)
def test_a_broken_character_or_a_mentioned_tag_loses_nothing(text, kept, tmp_path):
    with serving(lambda _: said(text)) as server:
        answers = run(ot.endpoint(server.url, model="m"), QUESTION, ot.Vanilla(), run_dir=tmp_path)
    assert answers["answer"].item() == ot.read_run(tmp_path)["answer"].item() == kept


def test_answers_under_another_extra_body_are_kept_apart_and_its_values_are_not_stored(tmp_path):
    with serving(shouted) as server:
        for body in ({}, {"user": "first-secret"}, {"user": "second-secret"}):
            run(ot.endpoint(server.url, model="m", extra_body=body), PROMPTS[:2], ot.Vanilla(), run_dir=tmp_path)
    stored = ot.read_run(tmp_path)
    assert stored.groupby("extra_body", dropna=False).size().tolist() == [2, 2, 2] and stored["weights"].nunique() == 1
    assert ot.summarize(ot.score(stored), metrics="on_target")["n"].tolist() == [2, 2, 2]
    assert not any("secret" in path.read_text() for path in tmp_path.iterdir())
