"""The guard and `Restate` on servers: on mocks that follow each server's documentation, and on a real llama.cpp."""

import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest

import ontarget as ot
from chat_server import refused, said, scripted, serving
from ontarget import notebook
from ontarget.client import Reply
from ontarget.models.logprobs import tokens_of
from test_decoding import run
from test_guard import ENGLISH, GERMAN, asking
from test_repairs import BORN, INVENTED, SOURCE
from test_servers import listing

KINDS = ["vllm", "sglang", "llamacpp"]
DRIFTING = f"{GERMAN} His father was a priest in the village."


def on(kind, texts, prompts=None, method=None, trims=False, **options):
    with serving(scripted(kind, texts, trims), listing(owned_by=kind)) as server:
        served = ot.endpoint(server.url, model="m", retries=0)
        prompts = asking() if prompts is None else prompts
        answers = run(served, prompts, method or ot.Guard(), **{"max_new_tokens": 99} | options)
    return answers.iloc[0], server.requests


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([ENGLISH, "Il est né dans un petit village de la montagne.", GERMAN], GERMAN),
        ([DRIFTING, f"{GERMAN} Sein Vater war dort Pfarrer."], f"{GERMAN} Sein Vater war dort Pfarrer."),
        ([DRIFTING, GERMAN], GERMAN),  # in place of the slip, the answer ends
        (["", GERMAN], GERMAN),
        ([ENGLISH, "Он родился в деревне."], ENGLISH),
    ],
)
def test_the_guard_repairs_on_each_server(kind, texts, expected):
    answer, requests = on(kind, texts)
    assert (answer["answer"], answer["finish"], answer["rewinds"]) == (expected, "stop", 1)
    assert answer["check_passed"] == (expected != ENGLISH) and answer["server_requests"] == len(requests)


@pytest.mark.parametrize("kind", KINDS)
def test_a_good_answer_takes_one_request(kind):
    answer, requests = on(kind, [GERMAN, ENGLISH])
    assert (answer["answer"], answer["rewinds"], answer["decoded_tokens"], len(requests)) == (GERMAN, 0, 9, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_translation_ends_at_its_line_and_a_repair_at_the_limit(kind):
    texts = [f" {SOURCE['source_text']}\nOui", " The black cat sleeps in the garden.\nFrench"]
    answer, _ = on(kind, texts, pd.DataFrame([SOURCE]))
    assert (answer["answer"], answer["finish"]) == ("The black cat sleeps in the garden.", "stop")
    answer, _ = on(kind, [ENGLISH, GERMAN], max_new_tokens=6)
    assert (answer["answer"], answer["finish"]) == ("Er wurde in einem kleinen Dorf", "length")


def test_a_template_that_trims_does_not_double_a_space():
    german = "Er wurde wohl im Jahr 1856 in einem Dorf geboren."
    for filler in ("", "damals ", "damals schon "):
        text = german.replace("wohl ", filler)
        assert on("vllm", [ENGLISH, text], trims=True)[0]["answer"] == text


@pytest.mark.parametrize("kind", KINDS)
def test_the_guard_goes_on_from_a_language_prompt(kind):
    start = "Antworte auf Deutsch:"
    texts = [f"{start} {text}" for text in (ENGLISH, GERMAN)]
    assert on(kind, texts, method=ot.Vanilla(style="TLP_out"))[0]["answer"] == ENGLISH
    assert on(kind, texts, method=ot.Guard(style="TLP_out"))[0]["answer"] == GERMAN


def test_the_faithful_guard_and_reply_run_on_a_server(toy_encoder):
    with serving(scripted("vllm", [BORN, INVENTED, GERMAN]), listing(owned_by="vllm")) as server:
        served = ot.endpoint(server.url, model="m")
        replies = [ot.reply(served, asking(), ot.Guard(faithful=faithful)) for faithful in (False, True)]
    assert replies == [INVENTED, GERMAN]


def test_a_run_that_was_broken_off_asks_only_for_the_rest(tmp_path):
    prompts = pd.concat([asking(id=str(n), prompt=f"Wo wurde Tesla {n} geboren?") for n in range(3)])
    model, broken = scripted("sglang", [ENGLISH, GERMAN]), ["Tesla 1"]

    def reply(request):
        is_broken = any(name in str(request) for name in broken) and "continue_final_message" in request
        return None if is_broken else model(request)

    with serving(reply, listing(owned_by="sglang")) as server:
        served = ot.endpoint(server.url, model="m", retries=0)
        with pytest.warns(UserWarning, match="1 of 3 rows"):
            run(served, prompts, ot.Guard(), max_new_tokens=99, run_dir=tmp_path)
        broken.clear()
        server.requests.clear()
        answers = run(served, prompts, ot.Guard(), max_new_tokens=99, run_dir=tmp_path)
    assert list(answers["answer"]) == [GERMAN] * 3 and all("Tesla 1" in str(request) for request in server.requests)


@pytest.mark.parametrize(
    ("kind", "reply", "message"),
    [
        ("library", None, "goes on from a begun answer"),
        ("vllm", lambda _: said(ENGLISH), "gave none"),
        ("vllm", lambda _: said(ENGLISH, reasoning_content="Hm."), "reasons"),
        ("llamacpp", scripted("sglang", [ENGLISH, GERMAN]), "no-prefill-assistant"),
    ],
)
def test_a_server_that_cannot_continue_gets_one_error_that_names_restate(kind, reply, message):
    with serving(reply, listing(owned_by=kind)) as server, pytest.raises(ot.InputError, match=message) as error:
        run(ot.endpoint(server.url, model="m"), asking(), ot.Guard(), max_new_tokens=99)
    assert "ot.Restate()" in str(error.value)


@pytest.mark.parametrize(
    "pieces",
    [
        [("巴", None), ("\ufffd", None), ("\ufffd", None), ("在", None), ("</s>", None)],
        [("巴", None), ("", None), ("黎", None), ("在", None), ("", None)],
        [("巴", None), ("?", [233, 187]), ("?", [142]), ("在", None), ("<|im_end|>", None)],
    ],
)
def test_the_tokens_of_one_character_are_joined(pieces):
    rivals = [{"token": "\ufffd", "logprob": -1}, {"token": "<|im_end|>", "logprob": -2}]
    content = [{"token": text, "bytes": utf8, "logprob": -1, "top_logprobs": rivals} for text, utf8 in pieces]
    tokens = tokens_of(Reply("巴黎在", "stop", logprobs={"content": content}))
    assert [(token.text, token.logp) for token in tokens] == [("巴", -1), ("黎", -2), ("在", -1), ("", -1)]
    assert tokens[0].rivals == (("", -2),)


def test_restate_runs_on_any_endpoint_and_sends_no_code(tmp_path):
    code = "```python\nprint('the village', 3)\n```"
    failing = [True]

    def reply(request):
        if "Translate" not in str(request):
            text = f"{BORN}\n\n{code}\n\n{INVENTED}"
        elif failing:
            return refused(503, "Not now")
        else:
            text = GERMAN
        status, body = said(text)
        return status, body | {"usage": {"prompt_tokens": 20, "completion_tokens": 7}}

    with serving(reply) as server:
        with pytest.warns(UserWarning, match="translation failed"):
            run(ot.endpoint(server.url, model="m", retries=0), asking(), ot.Restate(), run_dir=tmp_path)
        failing.clear()
        server.requests.clear()
        answer = run(ot.endpoint(server.url, model="m"), asking(), ot.Restate(), run_dir=tmp_path).iloc[0]
    (request,) = server.requests  # the draft was kept
    assert request["messages"][0]["content"].endswith(f"\n\n{BORN}")
    assert answer["answer"] == f"{GERMAN}\n\n{code}\n\n{INVENTED}"
    assert (answer["decoded_tokens"], answer["restating_prompt_tokens"]) == (14, 20)


def test_a_draft_that_is_too_long_to_translate_stays_and_counts():
    def reply(request):
        return refused(400, "max_tokens is too large") if request["max_tokens"] > 50 else said(ENGLISH)

    with serving(reply) as server:
        answer = run(ot.endpoint(server.url, model="m"), asking(), ot.Restate(), max_new_tokens=50).iloc[0]
    assert (answer["answer"], answer["finish"], answer["check_passed"]) == (ENGLISH, "stop", False)


def test_translations_that_were_paid_for_are_kept(tmp_path):
    prompts = pd.concat([asking(id=str(n), prompt=f"Wo wurde Tesla {n} geboren?") for n in range(12)])
    quota = 12 + 4

    def reply(request):
        if len(server.requests) > quota:
            return refused(429, "No quota")
        return said(GERMAN if "Translate" in str(request) else BORN + " " * len(server.requests) + "So it was.")

    with serving(reply) as server:
        served = ot.endpoint(server.url, model="m", retries=0, workers=1)
        with pytest.raises(ot.InputError, match="No quota"):
            run(served, prompts, ot.Restate(), run_dir=tmp_path)
        quota = 99
        server.requests.clear()
        answers = run(served, prompts, ot.Restate(), run_dir=tmp_path)
    assert set(answers["answer"]) == {GERMAN} and len(server.requests) == 12 - 4


def test_a_chat_translation_may_begin_with_a_line_break():
    method = ot.Guard(style="chat:Translate: {source_text}")
    answer, _ = on("vllm", ["\nThe black cat sleeps in the garden.", "It is a dog."], pd.DataFrame([SOURCE]), method)
    assert (answer["answer"], answer["rewinds"]) == ("The black cat sleeps in the garden.", 0)


def test_a_notebook_learns_beforehand_that_the_model_reasons(capsys):
    with serving(lambda _: said("", "length", reasoning_content="Hm."), listing(owned_by="vllm")) as server:
        assert notebook.runnable(ot.endpoint(server.url, model="m"), asking(), "Guard", [ot.Guard()]) == []
    assert "Left out: Guard. m reasons" in capsys.readouterr().out


GUARDED_RUN = """
import sys, ontarget as ot
url, prompts, folder = sys.argv[1:]
served = ot.endpoint(url, model="m", workers=1)
ot.generate(served, ot.read_prompts(prompts), ot.Guard(), max_new_tokens=32, run_dir=folder)
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp")
@pytest.mark.parametrize("task", ["chat", "translation"])
def test_llama_cpp_gives_the_local_guards_answers_also_after_a_kill(task, tmp_path):
    import llama_server

    if task == "chat":
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        prompts = ot.dataset("passages", languages=["de", "fr", "es"], limit=10)
    else:
        name = "HuggingFaceTB/SmolLM2-135M"
        prompts = ot.dataset("sentences", source_language="fr", languages=["en"], limit=20)
    path, folder = ot.write(prompts, tmp_path / "prompts.jsonl"), tmp_path / "run"
    local = run(ot.load(name), prompts, ot.Guard(), max_new_tokens=32)

    with llama_server.serving(llama_server.convert(name, tmp_path / "model.gguf"), "-c", "4096", "-t", "1") as url:
        with subprocess.Popen([sys.executable, "-c", GUARDED_RUN, url, path, folder]) as process:
            while process.poll() is None and sum(file.read_text().count("\n") for file in folder.glob("*.jsonl")) < 5:
                time.sleep(0.1)
            process.kill()
        kept = len(ot.read_run(folder))
        endpoint = ot.endpoint(url, model="m", workers=1)
        served = run(endpoint, ot.read_prompts(path), ot.Guard(), max_new_tokens=32, run_dir=folder)
    stored = [file.read_text().count("\n") for file in sorted(folder.glob("*.jsonl"))]
    assert 5 <= kept < len(prompts) and stored == [kept, len(prompts) - kept]

    is_equal, is_repair = served["answer"] == local["answer"], local["rewinds"] > 0
    print(f"{is_equal.sum()} of {len(local)} equal, {is_equal[is_repair].sum()} of {is_repair.sum()} repairs")
    print(served[is_repair][["server_requests", "decoded_tokens"]].mean(), local[is_repair]["decoded_tokens"].mean())
    print(*zip(local["answer"][~is_equal], served["answer"][~is_equal]), sep="\n")
    assert is_repair.sum() >= 10 and is_equal.mean() >= 0.9
