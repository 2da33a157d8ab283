"""`language="auto"`: the language that was asked for, in scoring, generation, `reply` and `reward`."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest

import ontarget as ot
from chat_server import said, serving
from ontarget import languages
from ontarget.verdicts.asking import other_languages
from test_decoding import run

CASES = Path(__file__).parent / "cases"
SHARED = [json.loads(line) for line in (CASES / "requests.jsonl").read_text("utf-8").splitlines()]
FRENCH = "Les marées sont causées par l'attraction de la Lune sur les océans."
ENGLISH = "The tides are caused by the pull of the Moon on the oceans."
TIDES = "What causes the tides?"
GERMAN_TIDES = "Wie entstehen die Gezeiten?"
POLISH_TIDES = "Skąd się biorą pływy?"
EMAIL = "Hi Tom, thanks for the files. Please reply in Spanish, as our client lives in Lima. Can you confirm?"


def chat(*user_turns, system=None):
    messages = [{"role": "system", "content": system}] if system else []
    for text in user_turns:
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": "👍"}]
    return messages[:-1]


def wanted(*user_turns, system=None):
    rows = pd.DataFrame({"messages": [chat(*user_turns, system=system)], "answer": FRENCH})
    scored = ot.score(rows, language="auto")
    return f"{languages.of_rows(scored)[0]} {scored['language_source'].fillna('').item()}".strip()


@pytest.mark.parametrize("case", SHARED, ids=lambda case: f"{case['kind']}-{case['wanted']}")
def test_the_shared_cases(case):
    row = pd.DataFrame([case]).filter(["prompt", "system", "messages", "answer"])
    scored = ot.score(row, language="auto").iloc[0]
    assert scored["language"] == case["wanted"]
    assert (scored["verdict"] == "ok") == case["on_target"]


@pytest.mark.parametrize("file", ["held_out_requests.tsv", "hard_requests.tsv"])
def test_requests_and_mentions_in_many_languages(file):
    cases = pd.read_csv(CASES / file, sep="\t", quoting=csv.QUOTE_NONE)
    scored = ot.score(pd.DataFrame({"prompt": cases["turn"], "answer": FRENCH}), language="auto")
    asked = pd.Series(languages.of_rows(scored)).where(scored["language_source"] == "request")
    assert cases["turn"][asked.fillna("") != cases["asks_for"].fillna("")].tolist() == []
    assert scored["language"][asked.isna()].tolist() == cases["written_in"][asked.isna()].tolist()


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["Reply in French.", TIDES], "fr standing"),
        (["Reply in French.", "Translate into German: good night", TIDES], "fr standing"),
        (["Reply in French.", "Auf Spanisch, bitte.", "ok"], "es standing"),
        (["Reply in French.", "Stop speaking French.", GERMAN_TIDES], "de question"),
        (["Reply in French.", "Answer in the same language as my question.", TIDES], "en question"),
        (["Reply in French.", "Why are you answering in English?"], "fr standing"),
        (["Answer this one in French: who was Hugo?", TIDES], "en question"),
        (["Translate into German: good night", TIDES], "en question"),
        (["Translate into German: good night", "thanks"], "en earlier"),
        (["From now on, translate everything I say into German.", TIDES], "de standing"),
        (["Write a poem in French.", TIDES], "en question"),
        (["Write a poem in French.", "another"], "fr earlier"),
        ([GERMAN_TIDES, "2+2?", "ok"], "de earlier"),
        ([TIDES, "谢谢"], "zh-Hans question"),
        (["Откуда берутся приливы?", "Да"], "ru earlier"),
        (["Warum stürzt mein Programm ab?", "ValueError: the server closed the connection too early"], "de earlier"),
        (["2+2?"], "und"),
        (["Don't answer in English. What causes the tides?"], "und"),
        (["Answer in Hinglish: what causes the tides?"], "und"),  # no built-in detector could check it
        ([f"Summarize this email:\n\n{EMAIL}"], "en question"),
        ([f"Résume ce message :\n\n{EMAIL}"], "fr question"),
        ([f"Summarize this email:\n\n{EMAIL}\n\nPlease write the summary in Italian."], "it request"),
        ([f"{ENGLISH}\n\nRésume ce texte."], "fr question"),
        (['The sign said "Please speak German". What should I do?'], "en question"),
        (["Why does this fail?\n```\nprompt = Reply in French.\n```"], "en question"),
    ],
)
def test_the_four_rules(turns, expected):
    assert wanted(*turns) == expected


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("Translate the user's text into Italian.", "it standing"),
        ("Summarize each email by these rules:\n- write in Italian\n- be brief", "it standing"),
        ("Reply in the user's language. If unsure, use English.", "de question"),
        ("If the user writes in Spanish, answer in Spanish.", "de question"),
        ("Answer only in English or German.", "de standing"),
        ("You work for a French bank.", "de question"),
    ],
)
def test_system_prompts(system, expected):
    assert wanted(GERMAN_TIDES, system=system) == expected
    assert wanted("Antworte auf Französisch.", GERMAN_TIDES, system=system) == "fr standing"


@pytest.mark.parametrize(
    ("turn", "earlier", "expected"),
    [
        ("Explain tides in both French and English.", (), {"fr", "en"}),
        ("英語と日本語で答えてください。", (), {"en", "ja"}),
        (TIDES, ("Always answer in Dutch and in French.",), {"nl", "fr"}),
        ("How do I say good morning in Italian?", (), {"it"}),
        ("And good night?", ("How do I say good morning in Italian?",), {"it"}),
        ("¿Qué significan las expresiones inglesas break a leg y piece of cake?", (), {"en"}),
        ("My French teacher asked what causes the tides.", (), set()),
        ("Don't use English. Reply in French.", (), set()),
    ],
)
def test_which_other_languages_may_appear(turn, earlier, expected):
    assert other_languages(turn, earlier) == expected


def test_the_source_survives_scoring_again_and_a_users_own_column_is_kept(tmp_path):
    rows = pd.DataFrame({"prompt": [f"{TIDES} Reply in French.", TIDES, "42"], "language": ["auto", "de", "auto"]})
    scored = ot.score(rows.assign(answer=FRENCH, language_source="crawl"))
    ot.write(scored, tmp_path / "scored.csv")
    again = ot.score(ot.read_answers(tmp_path / "scored.csv"))
    for frame in (scored, again):
        assert frame["language_source"].fillna("").tolist() == ["request", "given", ""]
        assert frame["language_source_original"].tolist() == ["crawl"] * 3
    assert ot.score(scored, language="fr")["language_source"].tolist() == ["given"] * 3


def test_the_reward_pays_for_obedience():
    prompts = [f"{TIDES} Reply in French."] * 2 + [chat(TIDES, system="Réponds toujours en français.")] * 2 + ["42"]
    assert ot.reward(prompts, [FRENCH, ENGLISH] * 2 + [FRENCH]) == [1, 0, 1, 0, None]


def test_generation_aims_at_the_requested_language(model):
    rows = pd.DataFrame({"prompt": [f"{TIDES} Reply in French.", TIDES], "system": [None, "Antworte auf Deutsch."]})
    methods = [ot.Vanilla(style="ELP"), ot.LCD()]
    answers = run(model, rows, methods, language="auto")
    given = run(model, rows.assign(language=["fr", "de"]), methods)
    assert answers["token_ids"].tolist() == given["token_ids"].tolist()
    assert ot.score(answers)["language_source"].tolist() == ["request"] * 2 + ["standing"] * 2


REMEDIES = [ot.Vanilla(style="TLP"), ot.LCD(), ot.PED() + ot.AntiLM(), ot.ScriptBoost(50), ot.Steer(1, 9), ot.Guard()]


@pytest.mark.parametrize("prompt", ["2+2?", "How do I say good morning in Russian?"])
def test_no_remedy_acts_without_one_known_language(model, prompt, tmp_path):
    methods = [ot.Vanilla(), *REMEDIES]
    answers = run(model, [prompt, GERMAN_TIDES], methods, run_dir=tmp_path)
    assert answers["method"].tolist() == [method.label for method in methods] * 2
    assert answers["token_ids"][: len(methods)].tolist() == [answers["token_ids"][0]] * len(methods)
    alone = run(model, GERMAN_TIDES, methods)
    assert answers["token_ids"][len(methods) :].tolist() == alone["token_ids"].tolist()
    again = run(model, [prompt, GERMAN_TIDES], methods, run_dir=tmp_path)
    assert again.attrs["tokens"]["computed"] == 0 and len(ot.read_run(tmp_path)) == len(answers)
    assert ot.reply(model, prompt, ot.Guard(), max_new_tokens=5) == ot.reply(model, prompt, max_new_tokens=5)


def test_ped_stands_aside_for_a_request(model):
    streams = ot.preview(model, [f"{TIDES} Reply in French.", TIDES], ot.PED())
    assert streams.groupby("id").size().tolist() == [1, 2]


@pytest.mark.parametrize("language", ["auto", "pl"])
def test_a_language_without_phrases_gets_the_english_prompt(model, language):
    def reply(method):
        return ot.reply(model, POLISH_TIDES, method, language=language, max_new_tokens=6)

    assert reply(ot.Vanilla(style="TLP")) == reply(ot.Vanilla(style="ELP"))
    assert reply(ot.LCD()) == reply(ot.LCD(style="ELP_out"))


def test_steering_stands_aside_for_a_language_without_sentences(model):
    steered, plain = run(model, POLISH_TIDES, [ot.Steer(1, 9), ot.Vanilla()])["token_ids"]
    assert steered == plain


def test_a_server_keeps_the_requested_answer_and_is_not_asked_again_on_a_guess(tmp_path):
    prompts = [f"{TIDES} Reply in French.", "2+2?"]
    with serving(lambda _: said(FRENCH)) as server:
        model = ot.endpoint(server.url, model="m")
        methods = [ot.Vanilla(), ot.Vanilla(style="ELP"), ot.Retry()]
        for _ in range(2):
            answers = ot.generate(model, prompts, methods, run_dir=tmp_path, progress=False)
    sent = sorted(request["messages"][-1]["content"] for request in server.requests)
    assert sent == ["2+2?", prompts[0], f"{prompts[0]} Answer in French."]
    assert len(ot.read_run(tmp_path)) == 6
    assert ot.score(answers)["verdict"].tolist() == ["ok"] * 3 + ["undetermined"] * 3
