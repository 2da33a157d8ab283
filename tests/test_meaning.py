"""`ot.meaning`: its logic on a toy encoder, and its accuracy with LaBSE."""

import pandas as pd
import pytest

import ontarget as ot
from ontarget.scoring import encoder
from ontarget.scoring.facts import Statement

BORN = "He was born in a small village."
GEBOREN = "Er wurde in einem kleinen Dorf geboren."
BEGRABEN = "Die Glocke läutet jeden Abend um dieselbe Zeit."


def measured(original, answer, **options):
    return ot.meaning(pd.DataFrame({"source_text": [original], "answer": [answer]}), **options).iloc[0]


@pytest.mark.parametrize(
    ("text", "other", "missing"),
    [
        ("It cost 1,500.50 dollars in 1990.", "Es kostete im Jahr 1990 nur 1.500,50 Dollar.", []),
        ("They sold 2.5 million of them.", "他们卖出了250万个。", []),
        ("She has 22 cats at home.", "Она живёт дома с двадцатью двумя кошками.", []),
        ("She came 3rd in the race.", "Ella llegó tercera en la carrera.", []),
        ("他在5月回到了家里。", "He came back home in May.", []),
        ("Der Zug fährt um 3.40 Uhr ab.", "The train leaves at 3:40.", []),
        ("The rate rose by 2.5 points.", "La tasa subió 5,2 puntos en el año.", ["2.5"]),
        ("1. Wash the rice.\n2. Boil the water.", "- Den Reis waschen.\n- Das Wasser kochen.", []),
        ("1. Olive oil\n2. Salt", "1. 橄榄油\n2. 盐", []),
        ("It was built in the 19th century.", "Il fut construit au XIXe siècle.", []),
        ("The shop closes at 5 pm today.", "Der Laden schließt heute um 17 Uhr.", []),
        ("They waited for two years.", "Ils ont attendu pendant sept ans.", ["two"]),
        ("He died in 1943 at home.", "Er starb im Jahr 1934 zu Hause.", ["1943"]),
        ("He had 3 dogs at home.", "Er hatte dreizehn Hunde zu Hause.", ["3"]),
        ("There were 1" + "0" * 40 + " of them.", "Es gab sehr viele davon.", ["1" + "0" * 40]),
    ],
)
def test_numbers_are_compared_by_value(text, other, missing):
    assert [number.text for number in Statement(text).numbers_not_in(Statement(other))] == missing


@pytest.mark.parametrize(
    ("text", "other", "missing"),
    [
        ("Yesterday Nikola Tesla met Zoë in Milan.", "Ayer Nikola Tesla vio a Zoe en Milán.", []),
        ("The plane left Iran with John Kerry.", "Das Flugzeug verließ den Irak mit ihm.", ["Iran", "John Kerry"]),
        ("Die Regierung schickte Kowalczyk in die Stadt.", "The government sent him to the town.", ["Kowalczyk"]),
    ],
)
def test_names_are_capitalised_words_but_not_first_words_or_german_nouns(text, other, missing):
    assert [name.text for name in Statement(text).names_not_in(Statement(other))] == missing


@pytest.mark.parametrize(
    ("original", "answer", "facts", "faithful"),
    [
        (BORN, GEBOREN, [], True),
        (BORN, BEGRABEN, [], False),
        (BORN, " ", [], False),
        (BORN, "½", [], False),
        (BORN, f"<think>Smiljan, 1856?</think>{GEBOREN}", [], True),
        ("He was born in a small village in 1856.", GEBOREN[:-1] + " im Jahr 1865.", ["1856 → 1865"], False),
        ("He was born in a small village in 1856.", GEBOREN, ["lost 1856"], False),
        (BORN, "Er wurde in einem kleinen Dorf in Smiljan geboren.", ["added Smiljan"], False),
        ("He was born in Germany with three children.", "Er wurde mit 3 Kindern in Deutschland geboren.", [], True),
    ],
)
def test_an_answer_is_faithful_if_it_is_near_and_changes_no_fact(toy_encoder, original, answer, facts, faithful):
    row = measured(original, answer)
    assert (row["changed_facts"], row["faithful"]) == (facts, faithful)


def test_a_long_answer_is_read_to_its_end(toy_encoder):
    sentences = [" ".join(f"w{letter}{other}" for other in "abcdefgh").capitalize() + "." for letter in "abcdefghijkl"]
    whole = " ".join(sentences)
    joined = " ".join([sentences[0][:-1] + ",", sentences[1].lower(), *sentences[:1:-1]])
    assert measured(whole, joined)["faithful"] and measured(whole, joined)["meaning"] > 0.99
    for changed in ([*sentences[:-1], BORN], sentences[:-1], [*sentences, BORN]):
        assert not measured(whole, " ".join(changed))["faithful"]

    unbroken = whole.replace(".", "").lower()
    toy_encoder.read.clear()
    assert measured(unbroken, unbroken + " so")["faithful"]
    assert max(len(text.split()) for text in toy_encoder.read) <= toy_encoder.max_seq_length
    assert not measured(unbroken, unbroken[: len(unbroken) // 2] + " la" * 48)["faithful"]


def answers_of(*rows):
    frame = pd.DataFrame([{"id": "1", "prompt": "Wo?", "language": "de", "finish": "stop"} | row for row in rows])
    return frame.assign(max_new_tokens=9)


def test_against_a_method_each_answer_meets_the_draft_of_its_own_prompt_and_model(toy_encoder):
    answers = answers_of(
        {"model": "a", "method": "Guard", "answer": GEBOREN},
        {"model": "b", "method": "Guard", "answer": GEBOREN},
        {"model": "b", "method": "Vanilla", "answer": BEGRABEN},
        {"model": "a", "method": "Vanilla", "answer": BORN},
        {"model": "a", "method": "Guard", "answer": GEBOREN, "id": "2", "prompt": "Wann?"},
        {"model": "b", "method": "Vanilla", "answer": BORN, "id": "2", "prompt": "Wann?"},
        {"model": "a", "method": "Retry", "answer": "", "finish": "unanswered"},
    ).set_axis([7] * 7)
    result = ot.meaning(answers, against=ot.Vanilla())
    assert result["faithful"].tolist() == [True, False, *[pd.NA] * 5]
    assert result.drop(columns=["meaning", "changed_facts", "faithful", "meaning_model"]).equals(answers)


def test_a_method_is_set_against_its_other_sample_and_a_remedy_against_the_one_of_its_own_search(toy_encoder):
    answers = answers_of(
        {"method": "Vanilla", "answer": BEGRABEN, "temperature": 0.7},
        {"method": "Vanilla", "answer": BORN},
        {"method": "Guard", "answer": GEBOREN},
    )
    assert ot.meaning(answers, against="Vanilla")["faithful"].tolist() == [False, False, True]


def test_a_draft_that_was_cut_off_or_says_nothing_is_not_held_against_a_repair(toy_encoder):
    repair = {"method": "Guard", "answer": f"{GEBOREN} {BEGRABEN}"}
    for finish, faithful in (("length", True), ("stop", False)):
        answers = answers_of(repair, {"method": "Vanilla", "answer": BORN, "finish": finish})
        assert ot.meaning(answers, against="Vanilla")["faithful"][0] == faithful
    echo = {"method": "Vanilla", "answer": "Wo?", "verdict": "echo"}
    assert ot.meaning(answers_of(repair, echo), against="Vanilla")["faithful"].isna().all()


def test_an_answer_may_say_less_than_a_cut_off_draft_only_if_it_was_cut_off_too(toy_encoder):
    draft = {"method": "Vanilla", "answer": f"{BORN} {BEGRABEN}", "finish": "length"}
    for finish, faithful in (("length", True), ("stop", False)):
        row = ot.meaning(answers_of({"method": "Guard", "answer": GEBOREN, "finish": finish}, draft), against="Vanilla")
        assert row["faithful"][0] == faithful and row["meaning"][0] < 1


def test_an_untranslated_copy_does_not_count_as_faithful(toy_encoder):
    answers = pd.DataFrame({"source_text": BORN, "answer": [BORN, BORN, GEBOREN, BEGRABEN]})
    scored = ot.meaning(ot.score(answers.assign(language="de", source_language="en")))
    faithful = ot.summarize(scored).set_index("metric").loc["faithful"]
    assert (faithful["value"], faithful["n"]) == (0.5, 2) and "untranslated" in faithful["notes"]
    assert faithful["signature"] == "encoder:LaBSE|threshold:0.75|against:source_text"


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx", ".parquet"])
def test_the_columns_survive_a_file(toy_encoder, tmp_path, suffix):
    answers = pd.DataFrame({"draft": [BORN, "He was born in 1856.", ""], "answer": GEBOREN, "language": "de"})
    scored = ot.meaning(ot.score(answers), against="draft")
    again = ot.read_answers(ot.write(scored, tmp_path / f"scored{suffix}"))
    summary = ot.summarize(again, metrics=["faithful", "changed_facts", "meaning"])
    assert summary["value"].tolist() == pytest.approx([0.5, 0.5, scored["meaning"].mean()])
    assert list(again["changed_facts"][1]) == ["lost 1856"]


def test_a_users_column_is_kept_and_our_own_are_replaced(toy_encoder, model):
    prompts = pd.DataFrame({"source_text": [BORN], "source_language": "en", "language": "de", "meaning": "mine"})
    answers = ot.generate(model, prompts, ot.Vanilla(), max_new_tokens=2, progress=False)
    twice = ot.meaning(ot.meaning(answers), threshold=0)
    assert twice.filter(like="_original").to_dict("list") == {"meaning_original": ["mine"]}
    assert "faithful" not in ot.generate(model, twice, ot.Vanilla(), max_new_tokens=2, progress=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": "vanila"}, "Did you mean 'Vanilla'"),
        ({"threshold": 75}, "threshold"),
        ({"encoder": None}, "hub name"),
        ({"against": "empty"}, "No answer has a text"),
    ],
)
def test_bad_input_is_refused_before_the_encoder_loads(options, message, monkeypatch):
    monkeypatch.setattr(encoder.Encoder, "load", None)
    with pytest.raises(ot.InputError, match=message):
        ot.meaning(answers_of({"method": "Vanilla", "answer": BORN, "source_text": BORN, "empty": None}), **options)


def test_an_encoder_that_cannot_match_languages_is_refused(toy_encoder):
    with pytest.raises(ot.InputError, match="hardly tells a translation"):
        measured(BORN, GEBOREN, encoder="bag-of-words")
    assert measured(BORN, GEBOREN, encoder="bag-of-words", threshold=0.9)["faithful"]


def advice(*, second_sample, baselines=("prompt", "Vanilla"), **methods):
    """Of 60 answers, the last so many are on target. A remedy changes the first 15, so many of them faithfully."""
    rows = []
    for method, (on_target, faithful) in methods.items():
        for n in range(60):
            row = {"method": method, "question": n, "language": "de", "meaning_model": "LaBSE"}
            row["verdict"] = "ok" if n >= 60 - on_target else "wrong_language"
            if method != "Vanilla":
                row |= {"meaning": 1 if n >= 15 else 0.8, "faithful": n >= 15 or n < faithful}
            elif second_sample:
                row |= {"meaning": 0.8, "faithful": n % 15 < faithful}
            rows.append(row)
    summaries = [ot.summarize(pd.DataFrame(rows), by="method", baseline=name) for name in baselines]
    return ot.recommend(pd.concat(summaries), prompt="prompt")


def test_without_gold_a_remedy_that_buys_language_with_meaning_is_never_advised():
    said = advice(second_sample=True, Vanilla=(45, 12), prompt=(46, 12), inventing=(60, 1), honest=(58, 12))
    assert "Use honest" in said and "inventing has 100% on target" in said and "loses sense: Faithful" in said
    said = advice(second_sample=True, Vanilla=(45, 12), prompt=(60, 1))
    assert "Do nothing" in said and "prompt has 100% on target" in said
    assert "Use honest" in advice(second_sample=True, Vanilla=(45, 12), prompt=(60, 1), honest=(57, 12))
    untested = advice(second_sample=True, baselines=["prompt"], Vanilla=(45, 12), prompt=(60, 1), tiny=(46, 12))
    assert "Use tiny" not in untested and "could not be tested" in untested


def test_where_two_samples_hardly_agree_nonsense_is_still_passed_over():
    rows = []
    for method, verdict, meaning in [("Vanilla", "mixed", 0.6), ("prompt", "mixed", 0.6), ("nonsense", "ok", 0.1)]:
        row = {"method": method, "language": "de", "verdict": verdict, "meaning": meaning, "faithful": False}
        rows += [row | {"question": n, "meaning_model": "LaBSE"} for n in range(30)]
    said = ot.recommend(ot.summarize(pd.DataFrame(rows), by="method", baseline="prompt"), prompt="prompt")
    assert "only a gross loss" in said and "Use nonsense" not in said and "Meaning 0.10 against 0.60" in said


def test_a_difference_that_two_samples_show_too_is_not_held_against_a_remedy():
    methods = {"Vanilla": (45, 5), "prompt": (46, 15), "free": (60, 5)}
    assert "Use free" in advice(second_sample=True, **methods)
    said = advice(second_sample=False, **methods)
    assert said.startswith("Two samples of Vanilla were not compared") and "Use free" not in said


@pytest.mark.slow
def test_the_vectors_are_those_of_sentence_transformers():
    labse = encoder.get_encoder("LaBSE")
    texts = [BORN, GEBOREN, BEGRABEN]
    vectors = labse.vectors(texts)
    assert not any("forward" in vars(layer) for layer in labse.load().modules())  # so the next line is torch's own
    assert vectors == pytest.approx(labse.load().encode(texts, normalize_embeddings=True), abs=1e-5)


@pytest.mark.slow
def test_labse_on_sentences_that_people_labelled(data_dir):
    from meaning import demetr, refresd

    pairs = pd.concat([refresd(data_dir), demetr(data_dir)])
    kinds = ["REFreSD test: no_meaning_difference", "REFreSD test: unrelated"]
    kinds += ["DEMETR: untouched", "DEMETR: numbers_replaced", "DEMETR: ne_replaced"]
    sample = pairs[pairs["kind"].isin(kinds)].groupby("kind").sample(30, random_state=0)
    same, unrelated, untouched, numbers, names = ot.meaning(sample).groupby("kind")["faithful"].mean()[kinds]
    assert min(same, untouched) >= 0.85 and unrelated <= 0.1 and numbers <= 0.15 and names <= 0.3


@pytest.mark.slow
def test_labse_knows_a_translated_name_from_another_one():
    source = "Marie Curie est née à Varsovie en 1867, et a eu deux filles."
    answers = {
        "Marie Curie was born in Warsaw in 1867, and had 2 daughters.": [],
        "玛丽·居里1867年出生于华沙，有两个女儿。": [],
        "Marie Curie was born in London in 1867, and had two daughters.": ["added London"],
        "Marie Curie wurde 1876 in Warschau geboren und hatte drei Töchter.": ["1867 → 1876", "deux → drei"],
    }
    result = ot.meaning(pd.DataFrame({"source_text": source, "answer": list(answers)}))
    for facts, expected in zip(result["changed_facts"], answers.values()):
        assert [fact for fact in facts if not fact.startswith("lost")] == expected
    assert result["faithful"].tolist() == [True, True, False, False]
