"""The faithful guard and `Restate` on local weights, with a model that is made to say given texts."""

import pickle

import pandas as pd
import pytest

import ontarget as ot
from chat_server import refused, said, serving
from ontarget.generation import restating
from ontarget.guard.restate import carries_over
from test_decoding import run
from test_guard import GERMAN, Says, asking, steps_know_the_answer  # noqa: F401

BORN = "He was born in a small village."
INVENTED = "Die Leute haben ihn in einem großen Schloss begraben."
SOURCE = {"id": "1", "language": "en", "source_language": "fr", "source_text": "Le chat noir dort dans le jardin."}


def test_the_faithful_guard_says_what_the_abandoned_draft_said(model, toy_encoder):
    inner = Says((BORN, INVENTED, GERMAN))
    plain, faithful = run(model, asking(), [ot.Guard(inner), ot.Guard(inner, faithful=True)], max_new_tokens=99).answer
    assert (plain, faithful) == (INVENTED, GERMAN)
    failing = Says((BORN, f"{INVENTED} His father was a priest, and his mother kept the house.", GERMAN))
    assert list(ot.reply(model, asking(), ot.Guard(failing, faithful=True), stream=True)) == [GERMAN]


@pytest.mark.parametrize("first", [GERMAN, ""])
def test_without_a_draft_the_encoder_is_not_asked(model, toy_encoder, first):
    answer = run(model, asking(), ot.Guard(Says((first, GERMAN)), faithful=True), max_new_tokens=99).iloc[0]
    assert (answer["answer"], answer["rewinds"], toy_encoder.read) == (GERMAN, not first, [])


def test_an_unfaithful_translation_is_revised_but_never_into_a_copy(model, toy_encoder):
    wrong, right = "The black cat sleeps in the house of 3 kings.", "The black cat sleeps in the garden."
    method = ot.Guard(Says((wrong, SOURCE["source_text"], right)), faithful=True)
    answer = run(model, pd.DataFrame([SOURCE]), method, max_new_tokens=99).iloc[0]
    assert (answer["answer"], answer["rewinds"], answer["check_passed"]) == (right, 1, True)
    (rewind,) = sum(ot.explain(model, SOURCE, method, max_new_tokens=99)["rewinds"], [])
    assert (rewind["abandoned"], rewind["verdict"]) == (wrong, "unfaithful") and (right, "taken") in rewind["tried"]

    good = run(model, pd.DataFrame([SOURCE]), ot.Guard(Says((right, wrong)), faithful=True), max_new_tokens=99).iloc[0]
    assert (good["answer"], good["rewinds"], good["decoded_tokens"]) == (right, 0, len(good["token_ids"]) + 1)


@pytest.mark.parametrize("options", [{}, {"temperature": 1.0}])
def test_the_faithful_guard_does_not_depend_on_the_batch(pair, sentences, toy_encoder, options):
    method = ot.Guard(candidates=2, lookahead=3, faithful=True)
    for model in (pair("llama"), pair("lfm2")):
        together, alone = (run(model, sentences, method, batch_size=size, **options) for size in ("auto", 1))
        assert together.equals(alone) and together["rewinds"].min() > 0


def test_names_and_stored_answers():
    assert ot.Guard().identity[2].keys() == {"style", "over", "detector", "candidates", "lookahead", "max_rewinds"}
    faithful = ot.Guard(ot.AntiLM(), faithful=True)
    assert faithful.identity != ot.Guard(ot.AntiLM()).identity and pickle.loads(pickle.dumps(faithful)) == faithful
    assert faithful.family == "Faithful guard over Anti-LM(x)"
    assert faithful.label == "Guard(candidates=16, faithful=True) over Anti-LM(x)(gamma=0.3)"
    assert faithful.title == "Faithful guard (candidates 16) over Anti-LM (γ = 0.3)"
    assert (ot.Restate().label, ot.Restate(style="ELP").title) == ("Restate", "Restate, English language prompt")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda model: ot.Guard(faithful="yes"), "True or False"),
        (lambda model: ot.Guard(encoder="some/other"), "faithful=True"),
        (lambda model: run(model, asking(), ot.Guard(faithful=True, encoder="/no/such")), "sentence encoder"),
        (lambda model: ot.Restate(by="gpt-4"), "ot.load or ot.endpoint"),
        (lambda model: ot.explain(model, asking(), ot.Restate()), "abandoned_draft"),
        (lambda model: ot.applied(model, asking(), ot.Restate()).__enter__(), "ot.reply"),
    ],
)
def test_what_cannot_run_is_refused_before_weights_are_read(folders, make, message):
    model = ot.load(folders()[0])
    with pytest.raises(ot.InputError, match=message):
        make(model)
    assert "network" not in vars(model.weights)


@pytest.fixture
def translates(monkeypatch):
    """Make every local translator say the given text, and note what it was asked."""

    def make(text):
        asked = []

        def method(order):
            asked.append(order.fields)
            return Says((text,), style="basic_en" if "source_text" in order.fields else "plain")

        monkeypatch.setattr(restating.Order, "method", property(method))
        return asked

    return make


def test_restate_translates_a_draft_that_is_off_target_and_counts_every_token(model, translates, tmp_path):
    asked = translates(GERMAN)
    methods = [Says((BORN,)), ot.Restate(Says((BORN,)))]
    first = run(model, asking(), methods, max_new_tokens=99, run_dir=tmp_path)
    draft, answer = first.iloc[0], first.iloc[1]
    assert (answer["answer"], answer["abandoned_draft"], answer["check_passed"]) == (GERMAN, BORN, True)
    assert asked[0]["prompt"] == f"Translate this text into German. Give only the translation.\n\n{BORN}"
    assert model.tokenizer.decode(answer["token_ids"]) == GERMAN
    assert answer["decoded_tokens"] == len(draft["token_ids"]) + 1 + len(answer["token_ids"]) + 1
    read = ot.preview(model, asked[0], ot.Vanilla())["token_ids"][0]
    alone = run(model, asking(), methods[0], max_new_tokens=99).attrs["tokens"]["computed"]
    assert answer["restating_prompt_tokens"] == len(read)
    assert first.attrs["tokens"]["computed"] == alone + len(read) + len(answer["token_ids"])

    again = run(model, asking(), methods, max_new_tokens=99, run_dir=tmp_path)
    assert again.equals(first) and not again.attrs["tokens"]["computed"]
    assert set(ot.read_run(tmp_path)["answer"]) == {BORN, GERMAN}
    assert ot.reply(model, asking(), methods[1]) == GERMAN


@pytest.mark.parametrize("draft", [GERMAN, "", "1856", "Er wurde " + "ganz und gar " * 12 + "so"])
def test_restate_leaves_alone_what_no_translation_would_mend(model, translates, draft):
    asked = translates(INVENTED)
    answer = run(model, asking(), ot.Restate(Says((draft,))), max_new_tokens=200).iloc[0]
    assert (answer["answer"], answer["rewinds"], asked) == (draft, 0, [])


@pytest.mark.parametrize(
    "translation", ["Il est né dans un petit village.", "", GERMAN + " Das war 1856.", f"{GERMAN} {INVENTED} " * 4]
)
def test_a_bad_translation_leaves_the_draft(model, translates, translation):
    translates(translation)
    answer = run(model, asking(), ot.Restate(Says((BORN,))), max_new_tokens=40).iloc[0]
    assert (answer["answer"], answer["rewinds"], answer["check_passed"]) == (BORN, 1, False)


def test_a_base_model_translates_line_by_line(model, pair, translates):
    asked = translates(GERMAN)
    method = ot.Restate(Says((f"1. {BORN}\n2. {INVENTED}",)), by=pair("gpt2"))
    assert run(model, asking(), method, max_new_tokens=99)["answer"].item() == f"1. {GERMAN}\n2. {INVENTED}"
    assert {(fields["source_text"], fields["source_language"]) for fields in asked} == {(BORN, "en")}


def test_another_translator_gives_other_answers(model, pair, tmp_path):
    for translator in (None, pair("qwen2"), pair("llama").base):
        answers = run(model, asking(), ot.Restate(Says((BORN,)), by=translator), max_new_tokens=40, run_dir=tmp_path)
        assert answers.attrs["tokens"]["computed"] and answers["rewinds"].item() == 1


def test_a_translator_on_a_server_is_asked_again_where_it_failed(model, tmp_path):
    failing = [BORN]

    def reply(request):
        return refused(503, "Not now") if any(text in str(request) for text in failing) else said(GERMAN)

    with serving(reply) as server:
        method = ot.Restate(Says((BORN,)), by=ot.endpoint(server.url, model="big", retries=0))
        with pytest.warns(UserWarning, match="The translation failed.*Not now"):
            failed = run(model, asking(), method, max_new_tokens=40, run_dir=tmp_path).iloc[0]
        assert (failed["finish"], failed["abandoned_draft"]) == ("unanswered", BORN)
        failing.clear()
        answer = run(model, asking(), method, max_new_tokens=40, run_dir=tmp_path).iloc[0]
    assert answer["answer"] == GERMAN and answer["method"].startswith("Restate(by=big)")


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("Tesla zog 1884 mit 3 Dollar und `run.sh` nach Warschau.", True),
        ("Tesla zog 1884 mit drei Dollar und `run.sh` nach Warschau.", True),
        ("Tesla zog 1848 mit drei Dollar und `run.sh` nach Warschau.", False),
        ("Tesla zog 1884 mit vier Dollar und `run.sh` nach Warschau.", False),
        ("Tesla zog mit drei Dollar und `run.sh` nach Warschau.", False),
        ("Edison zog 1884 mit drei Dollar und `run.sh` nach Warschau.", False),
        ("Tesla zog 1884 mit drei Dollar und `lauf.sh` nach Warschau.", False),
    ],
)
def test_code_numbers_and_names_must_carry_over(translation, expected):
    draft = "In 1884 Tesla moved to Warsaw with three dollars and `run.sh`."
    assert carries_over(draft, translation, "de") == expected
    assert carries_over(draft, "В 1884 году Тесла переехал в Варшаву с тремя долларами и `run.sh`.", "ru")


@pytest.mark.parametrize(
    ("draft", "translation", "language"),
    [
        ("The EU and NATO use AI today.", "L'UE et l'OTAN utilisent l'IA aujourd'hui.", "fr"),
        ("1. Wash the rice.\n2. Boil the water.", "1. 洗米。\n2. 烧水。", "zh"),
        ("Drink a glass of water.", "コップ1杯の水を飲んでください。", "ja"),
    ],
)
def test_what_a_translator_rightly_changes_does_not_count(draft, translation, language):
    assert carries_over(draft, translation, language)


def test_a_retrained_encoder_gives_other_answers(tmp_path):
    method = ot.Guard(faithful=True, encoder=str(tmp_path))
    (tmp_path / "model.safetensors").write_text("old")
    before = method.edition
    (tmp_path / "modules.json").write_text("[]")
    assert method.edition != before and not ot.Guard(faithful=True).edition
