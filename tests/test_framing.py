"""The papers' prompt strings, to the letter."""

import pandas as pd
import pytest

import ontarget as ot
import tiny
from ontarget.engine.jobs import plan
from ontarget.languages import tag
from ontarget.prompts import INSTRUCTION_STYLES, STYLES, TRANSLATION_STYLES, Phrases, frame

PHRASES = Phrases()
ASK = pd.DataFrame({"prompt": ["Ça va ?"], "language": "fr", "topic": "santé"})
ALL = ["en", "fr", "de", "sv", "zh", "ja", "ko", "ar", "es", "pt", "vi", "ru", "hi", "tr", "it", "id"]


def translate(source, target, text="X"):
    return pd.DataFrame({"source_text": [text], "source_language": source, "language": target})


def texts(model, prompts, method, **options):
    return [text.removeprefix("<s>") for text in ot.preview(model, prompts, method, **options)["text"]]


def chat(user, start="", system=None):
    return (f"<turn>system\n{system}<end>\n" if system else "") + f"<turn>user\n{user}<end>\n<turn>assistant\n{start}"


SENNRICH = (
    "You are a machine translation system that translates sentences from English to German. "
    "You just respond with the translation, without any additional comments."
)
EXAMPLE = (
    "\n\nExample instruction:\n{}\n\nTranslate to German\n\nExample response:\nSure, here's the translation:\n{}"
).format(*(Phrases().get(language, "example_sentence") for language in ("en", "de")))


@pytest.mark.parametrize(
    ("prompts", "style", "text"),
    [
        (ASK, "raw", "Ça va ?"),
        (ASK, "plain", chat("Ça va ?")),
        (ASK, "SLP", chat("Ça va ?", system="You are a helpful assistant who always speaks in French.")),
        (ASK, "ELP", chat("Ça va ? Answer in French.")),
        (ASK, "ELP_out", chat("Ça va ?", "Answer in French:")),
        (ASK, "TLP", chat("Ça va ? Répondre en français.")),
        (ASK, "TLP_out", chat("Ça va ?", "Répondre en français:")),
        (ASK, "{topic}: {prompt} ({language_name})", "santé: Ça va ? (French)"),
        (ASK, "{{{topic!r:>9}}} {prompt[0]}", "{  'santé'} Ç"),
        (ASK, "chat:{prompt} {language_native}", chat("Ça va ? français")),
        (translate("en", "fr"), "basic", "Translate English to French:\nEnglish: X\nFrench:"),
        (translate("fr", "en"), "basic", "Traduire du français vers l'anglais:\nfrançais: X\nl'anglais:"),
        (translate("de", "en"), "basic", "Übersetzen Sie vom Deutschen ins Englische:\nDeutschen: X\nEnglische:"),
        (translate("pt", "en"), "basic_authors", "Traduzir português para inglês:\nportuguês:X.inglês:"),
        (translate("fr", "en"), "basic_en", "Translate French to English:\nFrench: X\nEnglish:"),
        (translate("en", "de"), "chat", chat("X\n\nTranslate to German", "Sure, here's the translation:\n", SENNRICH)),
        (
            translate("en", "de"),
            "chat_icl",
            chat("X\n\nTranslate to German", "Sure, here's the translation:\n", SENNRICH + EXAMPLE),
        ),
    ],
)
def test_styles(model, prompts, style, text):
    assert texts(model, prompts, ot.Vanilla(style=style)) == [text]


def test_contrast_contexts(model):
    assert texts(model, ASK, ot.LCD())[1] == chat("Ça va ?", "Answer in English:")
    assert texts(model, ASK, ot.PED(style="TLP_out"))[1] == "Ça va ?\nRépondre en français:"
    assert texts(model, ASK, ot.AntiLM())[1] == "Ça va ?"
    assert texts(model, translate("en", "fr"), ot.PMI(context="u"))[1] == "Translate English to French:"
    assert texts(model, translate("fr", "de"), ot.LCD(style="basic_en"))[1].endswith("French: X\nEnglish:")
    assert len(set(texts(model, ASK, ot.PED(style="raw")))) == 1


def test_models_without_a_template_or_a_system_role(pair):
    assert texts(pair("gpt2"), ASK, ot.Vanilla())[0].endswith(
        "request.\n\n### Instruction:\nÇa va ?\n\n### Response:\n"
    )
    assert "speaks in French.\n\nÇa va ?" in texts(pair("gemma3_text"), ASK, ot.Vanilla(style="SLP"))[0]


@pytest.mark.parametrize("language", ALL)
def test_every_language_has_every_style(model, language):
    asked = ot.preview(model, ASK.assign(language=language), ot.sweep(ot.Vanilla, style=INSTRUCTION_STYLES))
    translated = ot.preview(model, translate(language, "ko"), ot.sweep(ot.Vanilla, style=TRANSLATION_STYLES))
    assert asked["text"].nunique() >= 6 and not translated["text"].str.contains("{", regex=False).any()


def test_a_language_of_ones_own(model, tmp_path):
    (tmp_path / "mine.yaml").write_text("language: no\nanswer_in_out: 'Svar på norsk:'\n", "utf-8")
    assert texts(model, ASK.assign(language="no"), ot.LCD(), phrases=tmp_path)[0].endswith("Svar på norsk:")


@pytest.mark.parametrize("said", [" Bonjour.\n", " Bonjour. English:", " Bonjour.</s>"])
def test_a_translation_ends_at_a_line_break_or_label(model, said):
    (job,) = plan(model, translate("en", "fr").assign(id=1), [ot.Vanilla()], 9, Phrases())
    tokens = model.codec.bare(said)
    assert [job.stop.reached(tokens[: n + 1]) for n in range(len(tokens))] == [False] * (len(tokens) - 1) + [True]
    assert job.stop.result(tokens) == {
        "answer": "Bonjour.",
        "token_ids": list(model.codec.bare(" Bonjour.")),
        "finish": "stop",
    }


def test_language_names():
    given = ["zh-CN", "zho_Hans", "zho_simpl", "deu", "FR", "French", "pt_BR", "arb_Arab", "no", "Deutsch", " ja "]
    assert [tag(name) for name in given] == ["zh", "zh", "zh", "de", "fr", "fr", "pt", "ar", "no", "de", "ja"]
    with pytest.raises(ot.InputError, match="Unknown language"):
        tag("Binivué")  # it only begins with a language's name


def test_a_chat_translation_may_begin_after_a_blank_line(model):
    chatting, plain = plan(
        model, translate("en", "fr").assign(id=1), [ot.Vanilla(style="chat"), ot.Vanilla()], 9, Phrases()
    )
    tokens = model.codec.bare("\nOui.\n")
    assert plain.stop.reached(tokens[:1]) and not chatting.stop.reached(tokens[:-1])
    assert chatting.stop.result(tokens)["answer"] == "Oui."


def test_what_a_template_adds_to_a_reply_is_not_trained_on_and_its_date_is_fixed():
    words = tiny.tokenizer(
        "{{ strftime_now('%Y') }}"
        + tiny.TEMPLATE.replace("{{ m.content", "{{ '<think>' * (m.role == 'assistant') }}{{ m.content")
    )
    prompt, response = ot.PIPCollator(words).encode({"prompt": "a", "response": "b"})
    assert words.decode(prompt).startswith("2024") and words.decode(response) == "b<end>"


def test_a_users_columns_ride_along_even_under_our_names(model):
    row = ot.generate(model, ASK.assign(answer="gold", context="mine"), ot.AntiLM(), max_new_tokens=1).iloc[0]
    assert row[["topic", "answer_original", "context", "contrast"]].tolist() == ["santé", "gold", "mine", "x"]


EXTRAS = {
    "system": "Be brief.",
    "context": ["Paris is large.", "Lyon is not."],
    "history": [{"role": "user", "content": "Salut."}, {"role": "assistant", "content": "Bonjour."}],
}
BOTH = {"id": 1, "prompt": "Ça va ?", "source_text": "X", "source_language": "en", "language": "fr"}


@pytest.mark.parametrize("column", EXTRAS)
@pytest.mark.parametrize("style", [*STYLES, "Q: {prompt}", "chat:{prompt}"])
def test_a_system_text_a_passage_and_earlier_turns_are_shown_or_refused(style, column):
    row = BOTH | {column: EXTRAS[column]}
    if style in INSTRUCTION_STYLES or style.startswith("chat"):
        expected = {"system": "Be brief.", "context": "Paris is large.\n\nLyon is not.", "history": "Salut.\nBonjour."}
        assert frame(row, style, PHRASES).plain().count(expected[column]) == 1
    else:
        with pytest.raises(ot.InputError, match=f"would not see the '{column}' of row 1"):
            frame(row, style, PHRASES)


@pytest.mark.parametrize(
    ("style", "text"),
    [
        ("{system} {context} {prompt}", "Be brief. Paris is large.\n\nLyon is not. Ça va ?"),
        ("{system:.2} {context[1]} {prompt}", "Be Lyon is not. Ça va ?"),
        ("chat:{prompt} {context[0]}", "Be brief.\nÇa va ? Paris is large.\n"),
    ],
)
def test_a_template_places_the_columns_that_it_names(style, text):
    assert frame(BOTH | {"system": EXTRAS["system"], "context": EXTRAS["context"]}, style, PHRASES).plain() == text


def test_a_raw_prompt_may_hold_its_passage_already_and_empty_cells_drop_nothing(model):
    rows = pd.DataFrame({"prompt": ["Paris est grand. Où ?", "Où ?"], "context": ["Paris est grand.", None]})
    method = ot.AntiLM(style="raw")
    answers = ot.generate(model, rows.assign(language="fr", system=""), method, max_new_tokens=1)
    again = ot.generate(model, answers, method, max_new_tokens=1)
    assert again["context"][0] == "Paris est grand." and again["token_ids"].equals(answers["token_ids"])
