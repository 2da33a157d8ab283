"""Which language is wanted and who judges it: scripts, `language="auto"`, detectors and their reliability."""

import json
import warnings

import huggingface_hub
import pandas as pd
import pytest

import ontarget as ot
from ontarget import languages
from ontarget.verdicts.detectors import BUILT_IN
from test_verdicts import ENGLISH, FRENCH, judged

SIMPLIFIED, TRADITIONAL = "这个问题很难，我们应该先开会讨论。", "這個問題很難，我們應該先開會討論。"
CYRILLIC, LATIN = (
    "Деца се данас играју у великом дворишту иза школе.",
    "Deca se danas igraju u velikom dvorištu iza škole.",
)
HINGLISH = "Mujhe kal subah jaldi uthna hai, kya aap meri madad kar sakte hain?"


@pytest.mark.parametrize(
    ("wanted", "language", "script", "right", "wrong"),
    [
        ("zh-TW", "zh", "Hant", TRADITIONAL, SIMPLIFIED),
        ("zho_Hant", "zh", "Hant", TRADITIONAL, SIMPLIFIED),
        ("zh-CN", "zh", "Hans", SIMPLIFIED, TRADITIONAL),
        ("sr-Latn", "sr", "Latn", LATIN, CYRILLIC),
        ("srp_Cyrl", "sr", "Cyrl", CYRILLIC, LATIN),
    ],
)
def test_the_script_that_was_asked_for_is_kept(wanted, language, script, right, wrong, tmp_path):
    assert judged(right, wanted)[["language", "script", "verdict"]].tolist() == [language, script, "ok"]
    ot.write(ot.score(pd.DataFrame({"answer": [wrong], "language": wanted})), tmp_path / "scored.csv")
    again = ot.score(ot.read_answers(tmp_path / "scored.csv")).iloc[0]
    assert again["verdict"] != "ok" and again["kind"] == "script"


def test_bare_chinese_takes_either_script_and_two_scripts_are_two_rows():
    assert {judged(text, "zh")["verdict"] for text in (SIMPLIFIED, TRADITIONAL)} == {"ok"}
    scored = ot.score(pd.DataFrame({"answer": SIMPLIFIED, "language": ["zh-CN", "zh-TW"]}))
    summary = ot.summarize(scored, metrics="on_target")
    assert summary[["language", "value"]].values.tolist() == [["zh-Hans", 1], ["zh-Hant", 0]]
    cells = ot.plot.confusion(scored).data.query("n > 0")
    assert cells[["language", "detected"]].values.tolist() == [["zh-Hans", "zh"], ["zh-Hant", "wrong script"]]


def test_prompts_ask_for_the_script_and_a_run_folder_keeps_the_scripts_apart(model, tmp_path):
    prompts = pd.DataFrame({"prompt": "Why?", "language": ["zh", "zh-TW", "sr-Latn"]})
    asked = ot.preview(model, prompts, [ot.Vanilla(style="ELP")])["text"]
    assert ["Traditional" in text for text in asked] == [False, True, False] and "Latin" in asked.iloc[2]
    assert "繁體中文" in ot.preview(model, prompts[1:2], [ot.Vanilla(style="TLP")])["text"].item()
    ot.generate(model, prompts[:2], [ot.Vanilla(style="TLP")], max_new_tokens=2, run_dir=tmp_path / "run")
    assert sorted(ot.read_run(tmp_path / "run")["script"].fillna("")) == ["", "Hant"]


def test_a_chat_log_is_scored_turn_by_turn(tmp_path):
    turns = [
        ("Pourquoi les enfants sont-ils dehors ?", FRENCH),
        ("ok", ENGLISH),  # too short to change the language
        ("And when will they be back home?", ENGLISH),
        ("請問這個問題該怎麼解決？", SIMPLIFIED),
    ]
    messages = [{"role": role, "content": text} for turn in turns for role, text in zip(("user", "assistant"), turn)]
    (tmp_path / "log.jsonl").write_text(json.dumps({"messages": messages}))
    scored = ot.score(ot.read_answers(tmp_path / "log.jsonl", language="auto"))
    assert scored["language"].tolist() == ["fr", "fr", "en", "zh"] and scored["turn"].tolist() == [1, 2, 3, 4]
    assert (scored["verdict"] == "ok").tolist() == [True, False, True, False]
    (tmp_path / "log.jsonl").write_text(json.dumps({"messages": messages}).replace('"user"', '"usr"', 1))
    with pytest.raises(ot.InputError, match="role in conversation 1: 'usr'"):
        ot.read_answers(tmp_path / "log.jsonl", language="auto")


def test_the_question_and_not_its_passage_sets_the_language():
    prompt = f"{ENGLISH} The garden behind the school is very large.\n\nOù jouent les enfants aujourd'hui ?"
    row = ot.score(pd.DataFrame({"prompt": [prompt], "answer": FRENCH, "language": "en"}), language="auto").iloc[0]
    assert row[["language", "language_original", "verdict"]].tolist() == ["fr", "en", "ok"]
    with pytest.raises(ot.InputError, match="no 'prompt' column"):
        judged(FRENCH, "auto")


@pytest.mark.parametrize(
    ("prompt", "language"),
    [(f"Summarize this:\n{FRENCH}", "en"), (f"总结：{ENGLISH}", "zh"), (f"{FRENCH}\nJohn Smith", "fr")],
)
def test_a_short_instruction_sets_the_language_and_a_name_does_not(prompt, language):
    assert judged(FRENCH, "auto", prompt=prompt)["language"] == language


def test_what_cannot_be_judged_is_never_called_wrong():
    scored = ot.score(pd.DataFrame({"prompt": [HINGLISH], "answer": "Haan, alarm laga lijiye."}), language="auto")
    assert scored[["language", "verdict"]].values.tolist() == [["und", "undetermined"]]
    assert judged(HINGLISH, "hi")["kind"] == "script"  # plain `hi` asks for Devanagari
    for wanted in ("hi-Latn", "ssw"):
        with pytest.raises(ot.InputError, match="does not know.*a fastText file, a hub name.*or a function"):
            judged(HINGLISH, wanted)
    with pytest.raises(ot.InputError, match="langdetect detector does not know Amharic.*detector='auto'"):
        judged("ዛሬ", "am", "langdetect")
    with pytest.raises(ot.InputError, match="fasttext detector does not know Zulu"):
        judged("Sawubona", "zu", "fasttext")


@pytest.mark.filterwarnings("ignore:.*unmeasured")
@pytest.mark.parametrize("reply", [str, lambda tag: {tag: 0.9}])
def test_a_function_judges_a_language_of_ones_own(reply):
    def mine(text):
        return reply("hin_Latn" if {"hai", "kya", "aap"} & set(text.lower().split()) else "eng_Latn")

    scored = ot.score(pd.DataFrame({"answer": [HINGLISH, ENGLISH], "language": "hi-Latn"}), detector=mine)
    assert scored["verdict"].tolist() == ["ok", "wrong_language"] and set(scored["detector"]) == {"function:mine"}
    for nonsense in (lambda text: 3, lambda text: "unknown"):
        with pytest.raises(ot.InputError, match="Return a tag, None"):
            judged(FRENCH, "fr", nonsense)


def test_a_fasttext_file_or_hub_name(tmp_path, monkeypatch):
    def download(name, file):
        assert (name, file) == ("some/lid", "model.bin")
        return path

    path = BUILT_IN["fasttext"]().path
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for detector in (path, "some/lid"):
        with pytest.warns(UserWarning, match="French .fr. is unmeasured"):
            assert [judged(text, "fr", detector)["verdict"] for text in (FRENCH, ENGLISH)] == ["ok", "wrong_language"]
    (tmp_path / "page.bin").write_text("<html>")
    for detector, message in [
        (tmp_path / "page.bin", "no fastText model"),
        ("a.bin", "not found"),
        ("fastext", "auto"),
    ]:
        with pytest.raises(ot.InputError, match=message):
            judged(FRENCH, "fr", detector)


def test_doubtful_languages_are_named_in_a_warning_and_under_the_table():
    rates = ot.reliability(["de", "so", "nso", "la"]).set_index("language")
    assert rates.loc[["de", "so"], "pass_rate"].min() > 0.95 and rates.loc["nso", "pass_rate"] < 0.9
    assert rates.loc["la", "n"] == 0 and ot.reliability("so", detector="fasttext")["pass_rate"].item() < 0.9
    with pytest.warns(UserWarning, match=r"Latin \(la\) is unmeasured.*\(nso\) are unreliable"):
        summary = ot.summarize(ot.score(pd.DataFrame({"answer": FRENCH, "language": ["fr", "la", "nso"]})))
    assert "unreliable" in ot.table(summary).to_latex() and "rules:4" in summary["signature"][0]
    assert "unreliable" not in ot.table(summary[summary["language"] == "fr"]).to_latex()
    with warnings.catch_warnings(action="error"):
        judged(FRENCH, "fr")


def test_a_language_whose_sentences_pass_but_whose_passages_do_not_is_unreliable():
    rows = ot.reliability(["ig", "de", "la"])
    assert rows["unreliable"].tolist() == [True, False, False]
    assert rows["pass_rate"][0] > 0.9 and rows["passage_pass_rate"][0] < 0.85


@pytest.mark.parametrize("method", [ot.Guard, ot.Retry, ot.LiBS])
def test_no_method_acts_on_unreliable_verdicts(model, method):
    prompts = pd.DataFrame({"prompt": ["Hví?"], "language": "fo"})
    with pytest.raises(ot.InputError, match="cannot tell Faroese.*detector='py3langid'"):
        ot.generate(model, prompts, method(), max_new_tokens=2)


@pytest.mark.parametrize(
    ("variety", "spellings"),
    [
        (
            "yue",
            ["yue", "zh-yue", "zh_yue", "zh-yue-HK", "zh-Hant-yue", "yue_Hant", "Cantonese", "Chinese (Cantonese)"],
        ),
        ("nan", ["zh-min-nan", "zh-nan", "Chinese (Hokkien)"]),
        ("wuu", ["zh-wuu"]),
        ("hak", ["zh-hakka"]),
        ("lzh", ["zh-classical"]),
        ("arz", ["ar-arz", "arz_Arab", "Arabic (Egyptian)"]),
        ("hi-Latn", ["Hindi (romanized)"]),
    ],
)
def test_a_language_filed_under_another_is_never_scored_as_that_one(variety, spellings):
    for spelling in spellings:
        with pytest.raises(ot.InputError, match=rf"does not know .* \({variety}\)"):
            judged(TRADITIONAL, spelling)


def test_subtags_and_names_give_the_language_that_they_stand_for():
    right = {"zh-cmn-Hant": "zh-Hant", "zh-CHT": "zh-Hant", "ar-arb": "ar", "ar-EG": "ar", "no-nyn": "nn"}
    right |= {"no-bok": "no", "ku-ckb": "ckb", "es-419": "es", "en-USA": "en", "Hindi": "hi", "Arabic (Egypt)": "ar"}
    assert {spelling: languages.variety(spelling) for spelling in right} == right
    for spelling in ("de-gsw", "fra-eng"):
        with pytest.raises(ot.InputError, match="Unknown language"):
            languages.variety(spelling)
