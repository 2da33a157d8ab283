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
NEWS = "The bank raised rates on Tuesday. Will it work? Economists are not sure."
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
    ("turn", "expected"),
    [
        # A few words ask about a quotation.
        ('Was bedeutet "piece of cake"?', "de"),
        ('Que signifie "the ball is in your court" ?', "fr"),
        ('¿Qué significa "break even"?', "es"),
        ('O que significa "to hit the road"?', "pt"),
        ('Wat betekent "to hit the road"?', "nl"),
        ('Mitä tarkoittaa "to hit the road"?', "fi"),
        ('Что значит "to hit the road"?', "ru"),
        ('"It is raining cats and dogs" ne demek?', "tr"),
        ('"I am looking forward to it" 무슨 뜻이야?', "ko"),
        ('"I am looking forward to it" 是什么意思', "zh"),
        ('Explain "Ich verstehe nur Bahnhof"', "en"),
        ('"Life is like riding a bicycle." Albert Einstein', "en"),
        # The material holds a question or a request.
        (f"Fasse den folgenden Text zusammen.\n\n{NEWS}", "de"),
        (f"次の文章を要約してください。\n\n{NEWS}", "ja"),
        (f"Shrň následující text.\n\n{NEWS}", "cs"),
        (f"Помоги ответить на письмо.\n\n{EMAIL}", "ru"),
        (f"Summarize this email.\n\n{EMAIL}", "en"),
        ("Ваше сообщение не доставлено.\nWhat should I do about it?", "en"),
        ("He said it was fine.\nDas kam heute. Was soll ich darauf antworten? Ich bin unsicher.", "de"),
        # The material is on the same line, in another script.
        (f"帮我总结一下 {NEWS}", "zh"),
        (f"{ENGLISH} これを要約して", "ja"),
        (f"این متن را خلاصه کن {ENGLISH}", "fa"),
        ("git push 报错 permission denied 怎么办", "zh"),
        ("почему docker compose up пишет no such file or directory", "ru"),
        ("What does почему mean at the start of a sentence?", "en"),
        ("A neighbour left a note on the door of the flat: почему так шумно", "en"),
        ("Tell us about the author of the novel 红楼梦", "en"),
    ],
)
def test_quoted_and_pasted_text_does_not_outvote_the_user(turn, expected):
    variety, source = wanted(turn).split()
    assert (languages.tag(variety), source) == (expected, "question")


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        ("The text is in English but please answer in German.", "de request"),
        ("Reason in English and give the final answer in French.", "fr request"),
        ("Der Text ist auf Englisch, aber antworte bitte auf Spanisch.", "es request"),
        ("Piensa en inglés pero responde en francés.", "fr request"),
        ("Думай на английском, а отвечай на немецком.", "de request"),
        ("用英文思考，用日语回答。", "ja request"),
        ("In French, explain what a German compound is.", "fr request"),
        ("English to French: Where is the station?", "fr request"),
        ("С английского на немецкий: Where is the station?", "de request"),
        ("英語→日本語：Where is the station?", "ja request"),
        ("Explain docstrings in French.", "fr request"),
        ("English vs French: which has more words?", "en question"),
        ("この文章を英訳してください：明日は休みです。", "en request"),
        ("和訳して：Where is the station?", "ja request"),
        ("この小説の英訳は誰がしましたか？", "ja question"),
        ("Me manda uma receita de bolo em espanhol", "es request"),
        ("Schick mir ein Kuchenrezept auf Spanisch", "es request"),
    ],
)
def test_a_name_is_judged_by_its_clause(turn, expected):
    assert wanted(turn) == expected


@pytest.mark.parametrize(
    ("turn", "withdraws"),
    [
        ("That's enough French, thanks.", True),
        ("You can stop with the French now.", True),
        ("Kein Französisch mehr bitte.", True),
        ("Basta de francés.", True),
        ("Chega de francês.", True),
        ("Basta con il francese.", True),
        ("Geen Frans meer.", True),
        ("Dość już francuskiego.", True),
        ("Хватит по-французски.", True),
        ("Досить французької.", True),
        ("Fransızca yeter.", True),
        ("كفى فرنسية.", True),
        ("不用再说法语了。", True),
        ("フランス語はもういいです。", True),
        ("프랑스어는 이제 그만.", True),
        ("Cukup bahasa Prancis.", True),
        ("I don't know enough French.", False),
        ("Is that enough French to get by?", False),
        ("Habe ich genug Französisch gelernt?", False),
    ],
)
def test_withdrawals(turn, withdraws):
    assert wanted("Reply in French.", turn, POLISH_TIDES) == ("pl question" if withdraws else "fr standing")


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("Translate the user's text into Italian.", "it standing"),
        ("Summarize each email by these rules:\n- write in Italian\n- be brief", "it standing"),
        ("Reply in the user's language. If unsure, use English.", "de question"),
        ("If the user writes in Spanish, answer in Spanish.", "de question"),
        ("Answer only in English or German.", "de standing"),
        ("You work for a French bank.", "de question"),
        ("Write code comments in English.", "de question"),
        ("Use English for code identifiers.", "de question"),
        ("代码注释请用英文写。", "de question"),
        ("Пиши комментарии в коде на английском.", "de question"),
        ("Write all answers and code comments in English.", "en standing"),
        ("Think in English, but answer in Italian.", "it standing"),
        ("Answer in Italian, and write code comments in English.", "it standing"),
        ("Always respond in English unless the user writes in another language.", "de question"),
        ("Réponds en français, sauf si le client écrit dans une autre langue.", "de question"),
        ("Responde en español a menos que el usuario escriba en otro idioma.", "de question"),
        ("请用中文回答，除非用户使用其他语言。", "de question"),
        ("Match the language of the customer. If unsure, use English.", "de question"),
        ("Always respond in English, even if the user writes in another language.", "en standing"),
        ("Respond in English unless the user asks for another language.", "en standing"),
        ("Detect the language of the text and translate it into English.", "en standing"),
        ("Answer in English. Never match the language of the customer.", "en standing"),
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
        ("英語の文法を勉強するコツは？", (), set()),
        ("Wie lerne ich am besten englische Grammatik?", (), set()),
        ("「仮定法」という英語の文法を説明して。", (), {"en"}),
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
