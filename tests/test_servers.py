"""What goes to a server and what never does: keys, passwords, and the settings that make it decode as asked."""

import time
import traceback

import pandas as pd
import pytest

import ontarget as ot
from chat_server import refused, said, serving
from ontarget.client import Client, check_address
from test_decoding import run
from test_endpoint import PROMPTS, QUESTION, shouted
from test_guard import ENGLISH, GERMAN

GRADED = pd.DataFrame({"prompt": ["Was nun?"], "answer": "Dort.", "language": "de", "verdict": "ok"})
CALLS = {
    "endpoint": lambda url: run(ot.endpoint(url, model="m", retries=0), QUESTION, ot.Vanilla()),
    "judge": lambda url: ot.judge(GRADED, model="m", base_url=url, retries=0),
}


@pytest.fixture(autouse=True)
def openai_account(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, f"private-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: private-gateway")
    for name in ("OPENAI_BASE_URL", "ONTARGET_ENDPOINT_KEY"):
        monkeypatch.delenv(name, raising=False)


def listing(**entry):
    return {"/v1/models": {"data": [{"id": "m", **entry}]}}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("own_key", [None, "key-of-this-server"])
def test_another_server_gets_nothing_of_the_openai_account(call, own_key, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: private-gateway\nauthorization: Bearer private-header")
    if own_key:
        monkeypatch.setenv("ONTARGET_ENDPOINT_KEY", own_key)
    with serving(lambda _: said("2")) as server:
        CALLS[call](server.url)
    assert server.headers and all(f"Bearer {own_key or 'none'}" in sent for sent in server.headers)
    assert not any("private" in sent for sent in server.headers)


@pytest.mark.parametrize("call", CALLS)
def test_the_openai_key_goes_to_the_address_that_is_set_beside_it(call, monkeypatch):
    monkeypatch.setenv("ONTARGET_ENDPOINT_KEY", "key-of-another-server")
    with serving(lambda _: said("2")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/")
        CALLS[call](server.url)
    assert server.headers and all("Bearer private-OPENAI_API_KEY" in sent for sent in server.headers)


@pytest.mark.parametrize(
    ("address", "variable"),
    [
        ("https://api.openai.com/v1/", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", "ONTARGET_ENDPOINT_KEY"),
        ("https://api.openai.com.invalid/v1", "ONTARGET_ENDPOINT_KEY"),
    ],
)
def test_only_openais_own_address_counts_as_openai(address, variable):
    with Client("m", address) as client:  # making one sends nothing
        assert client.key_variable == variable


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("password", ["hunter2", "hunter2/x", "hunter2#x", "x?key=hunter2", "hunter2%40x"])
def test_no_error_shows_a_password(call, password):
    with serving(lambda _: refused(401, f"Wrong password {password}")) as server, pytest.raises(ot.InputError) as error:
        CALLS[call](server.url.replace("//", f"//me:{password}@"))
    assert "hunter2" not in "".join(traceback.format_exception(error.value))


def test_an_address_that_will_be_saved_may_hold_no_secret():
    check_address("http://127.0.0.1:8000/v1")
    for address in ("http://me:hunter2@127.0.0.1/v1", "https://127.0.0.1/v1?key=hunter2"):
        with pytest.raises(ot.InputError, match="ONTARGET_ENDPOINT_KEY") as error:
            check_address(address)
        assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("told_by", ["root", "created", "reply"])
def test_answers_are_not_reused_after_the_server_got_other_weights(told_by, tmp_path):
    pages, weights = {}, 0

    def reply(_):
        status, body = said(f"Gewichte {weights}")
        return status, body | ({"model": f"m-{weights}"} if told_by == "reply" else {})

    def prompts_asked():
        return sum(request["messages"][-1]["content"].startswith("Was ist") for request in server.requests)

    with serving(reply, pages) as server:
        for weights, asked in ((1, 2), (1, 2), (2, 4)):
            clock = {"created": int(time.time()) + len(server.requests)}  # vLLM and others give the time of day
            pages |= listing(**clock | ({} if told_by == "reply" else {told_by: weights}))
            answers = run(ot.endpoint(server.url, model="m"), PROMPTS[:2], ot.Vanilla(), run_dir=tmp_path)
            assert set(answers["answer"]) == {f"Gewichte {weights}"} and prompts_asked() == asked
    assert ot.read_run(tmp_path).groupby("weights")["answer"].agg(["nunique", "size"]).values.tolist() == [[1, 2]] * 2


@pytest.mark.parametrize(
    ("owner", "penalty"), [("vllm", "repetition_penalty"), ("llamacpp", "repeat_penalty"), ("other", "repeat_penalty")]
)
def test_a_servers_own_sampling_settings_are_switched_off_unless_the_user_sets_them(owner, penalty):
    with serving(shouted, listing(owned_by=owner)) as server:
        run(ot.endpoint(server.url, model="m"), QUESTION, ot.Vanilla())
        run(ot.endpoint(server.url, model="m", extra_body={penalty: 1.2}), QUESTION, ot.Vanilla())
    plain, penalised = server.requests
    assert plain[penalty] == 1 and plain["top_k"] <= 0 and plain["min_p"] == 0 and penalised[penalty] == 1.2


def strict(*taken, message=None):
    def reply(request):
        for name in request.keys() - {"model", "messages", "max_tokens", "temperature", *taken}:
            return refused(400, message or f"Unsupported parameter: '{name}'")
        return shouted(request)

    return reply


@pytest.mark.parametrize("message", [None, "Bad request"])
def test_what_we_add_is_left_out_where_an_api_refuses_it_and_what_the_user_set_never_is(message):
    with serving(strict(message=message)) as server:
        served = ot.endpoint(server.url, model="m", workers=1)
        assert run(served, PROMPTS, ot.Vanilla(), temperature=0.7)["answer"].str.startswith("WAS IST").all()
        assert len(server.requests) <= len(PROMPTS) + 5 and not any("top_p" in request for request in server.requests)
        with pytest.raises(ot.InputError, match="fails even an easy request"):
            run(served, PROMPTS, ot.Vanilla(), temperature=0.7, top_p=0.9)


def test_a_refused_prompt_does_not_switch_the_servers_penalty_back_on():
    def reply(request):
        return refused(400, f"Too long: {request}") if "Was ist a" in str(request) else shouted(request)

    with serving(reply) as server, pytest.warns(UserWarning, match="1 of 3 rows"):
        run(ot.endpoint(server.url, model="m", workers=1), PROMPTS[:3], ot.Vanilla())
    assert [request.get("repetition_penalty") for request in server.requests[-2:]] == [1, 1]


def test_retry_takes_the_only_temperature_that_a_reasoning_model_has():
    answers = iter([ENGLISH, GERMAN, ENGLISH])

    def reply(request):
        return said(next(answers, "Hallo")) if request["temperature"] == 1 else refused(400, "'temperature' must be 1")

    with serving(reply) as server:
        served = ot.endpoint(server.url, model="m")
        row = run(served, QUESTION, ot.Retry(), temperature=1).iloc[0]
        assert (row["answer"], row["rewinds"], row["retry_temperature"]) == (GERMAN, 1, 1)
        with pytest.warns(UserWarning, match="must be 1"):
            run(served, QUESTION, ot.Retry(retry_temperature=0.4), temperature=1)


def test_ollama_gets_a_translation_raw_and_no_penalty(sentences):
    def reply(request):
        if "messages" in request:
            return 200, {"message": {"content": "Dort.", "thinking": "Hm."}, "done_reason": "stop"}
        return 200, {"response": " It rains.", "done_reason": "length"}

    with serving(reply, {"/api/version": {"version": "0.12.0"}}) as server:
        served = ot.endpoint(server.url, model="m", extra_body={"options": {"num_ctx": 99}})
        translation = run(served, sentences[:1], ot.Vanilla()).iloc[0]
        chat = run(served, QUESTION, ot.Vanilla()).iloc[0]
        with pytest.raises(ot.InputError, match="Ollama would ignore 'top_k'"):
            run(ot.endpoint(server.url, model="m", extra_body={"top_k": 5}), QUESTION, ot.Vanilla())
    assert server.paths == ["/api/generate", "/api/chat"] and server.requests[0]["raw"] is True
    for request in server.requests:
        assert [request["options"][name] for name in ("repeat_penalty", "num_predict", "num_ctx")] == [1, 8, 99]
    assert (translation["answer"], translation["finish"]) == ("It rains.", "length")
    assert (chat["answer"], chat["reasoning"]) == ("Dort.", "Hm.")


def test_a_row_that_is_answered_later_is_no_longer_unanswered(tmp_path):
    faults = [refused(500, "Busy")]

    def reply(_):
        status, body = faults.pop() if faults else said(GERMAN)
        return status, body | {"model": "m-1"}

    with serving(reply) as server:
        served = ot.endpoint(server.url, model="m", retries=0)
        with pytest.warns(UserWarning, match="no answer in 1 of 2"):
            run(served, PROMPTS[:2], ot.Vanilla(), run_dir=tmp_path)
        assert sorted(ot.read_run(tmp_path)["finish"]) == ["stop", "unanswered"]
        run(served, PROMPTS[:2], ot.Vanilla(), run_dir=tmp_path)
    assert ot.read_run(tmp_path)["finish"].tolist() == ["stop", "stop"]
