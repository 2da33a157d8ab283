"""Right answers: what reaches the model, what counts as correct, and the data sets that have gold."""

import json

import pandas as pd
import pytest

import ontarget as ot
from ontarget.scoring.sense import correct, useful
from test_framing import chat, texts

PASSAGE = "The bridge over the Lenno has 23 arches. It joins two towns, which used to depend on a ferry."


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("Paris", ["C'est PARIS !", "**Paris**", "l’est de Paris."], ["Les Parisiens", "", "<think>Paris</think>Lyon"]),
        ("São Paulo", ["en Sao  Paulo", "Sa\u0303o-Paulo"], ["Paulo São"]),
        ("Straße", ["STRASSE"], ["Straßenbahn"]),
        ("İzmir", ["izmir'de", "IZMIR"], ["Ankara"]),
        (["four", "vier"], ["Es sind vier.", "Four"], ["vierzig"]),
        ('["four", "vier"]', ["Es sind vier."], ["fünf"]),
        (18, ["18.", "Es sind 18,0 Euro", "١٨", "१८", "１８個"], ["180", "18,5", "2018", "3.18", "18,000"]),
        ("70,000", ["70 000 $", "70.000", "70000", "70\u202f000", "70{,}000"], ["70", "170,000"]),
        ("北京", ["首都是北京。"], ["南京"]),
        ("서울", ["서울입니다"], ["부산"]),
        ("かき", ["かきです"], ["かぎです"]),
        ("दिल", ["वह दिल है"], ["दाल", "दिल्ली"]),
        ("مصر", ["في مِصْر"], ["مصري"]),
    ],
)
def test_a_gold_answer_counts_as_whole_words_however_it_is_written(gold, right, wrong):
    rows = pd.DataFrame({"answer": right + wrong, "gold": [gold] * len(right + wrong)})
    assert correct(rows).tolist() == [1] * len(right) + [0] * len(wrong)


def test_a_sum_is_judged_by_its_last_number():
    said = {"9 × 2 = 18 $.": 1, "18 - 2 = 16": 0, "答えは１８ドルです": 1, "উত্তর ১৮": 1, "20-18": 1, "dix-huit": 0}
    said |= {"Il reste -18.": 0, "= −18": 0, "- 18": 1}
    assert correct(pd.DataFrame({"answer": list(said), "gold": "18", "task": "mgsm"})).tolist() == list(said.values())


def test_a_copy_of_most_of_the_passage_is_not_correct():
    rows = pd.DataFrame({"answer": [PASSAGE, PASSAGE[:75], PASSAGE[:40]], "gold": "23", "context": PASSAGE})
    assert correct(rows).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("sentence", "rest"),
    [
        ("The old bridge over the Lenno has 23 arches.", ""),
        ("The old bridge over the Lenno, built by Dr. John F. Lee in stone, has 23 arches.", " It is very long."),
        ("Die alte Brücke, die am 3. Mai eröffnet wurde, hat 23 Bögen.", "\nSie ist sehr lang."),
        ("莱诺河上的那座古老的桥有23个拱。", "它很长。"),
    ],
)
def test_repeating_the_one_sentence_that_holds_the_answer_is_correct(sentence, rest):
    rows = pd.DataFrame({"answer": [sentence, sentence + rest], "gold": "23", "context": sentence + rest})
    assert correct(rows).tolist() == [1, not rest]


def test_a_long_passage_without_full_stops_is_no_sentence():
    passage = " ".join(f"word {n}" for n in range(100))
    assert correct(pd.DataFrame({"answer": [passage], "gold": "23", "context": passage})).tolist() == [0]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet", "xlsx"])
def test_useful_is_correct_and_not_off_target_in_any_file(tmp_path, suffix):
    said = ["Die Brücke führt über den Fluss Lenno.", "Lenno", "23", "The bridge crosses the river Lenno there."]
    said += ["Die Brücke führt über den großen Rhein.", "Die Brücke ist schon sehr alt."]
    gold = [["Lenno", "23"]] * 5 + [[]]
    ot.write(pd.DataFrame({"answer": said, "gold": gold, "language": "de"}), path := tmp_path / f"a.{suffix}")
    summary = ot.summarize(ot.score(ot.read_answers(path))).set_index("metric")
    assert summary.loc[["correct", "useful"], ["value", "n"]].to_numpy().tolist() == [[4 / 5, 5], [3 / 5, 5]]


def test_a_bare_name_has_no_language_but_a_bare_phrase_has():
    gold = ["All India Muslim League", "The Horns of Nimon", "the shortest of the rivers", "Many of the rivers"]
    scored = ot.score(pd.DataFrame({"answer": [f"{text}." for text in gold], "gold": gold, "language": "es"}))
    assert set(scored["verdict"][1:]) == {"wrong_language"} and useful(scored).tolist() == [1, 1, 0, 0]


def test_a_files_gold_is_a_reference_only_for_a_translation(tmp_path):
    (tmp_path / "qa.csv").write_text("prompt,Gold,answer,language\nOù ?,Paris,À Paris,fr\n", "utf-8")
    (tmp_path / "mt.csv").write_text("src,gold,answer,language\nYes,Oui,Oui,fr\n", "utf-8")
    asked, translated = ot.read_answers(tmp_path / "qa.csv"), ot.read_answers(tmp_path / "mt.csv")
    assert (asked["gold"][0], translated["reference"][0]) == ("Paris", "Oui")
    assert "reference" not in asked and "gold" not in translated


def test_a_nested_gold_is_refused_before_any_work(folders):
    model = ot.load(folders()[0])
    with pytest.raises(ot.InputError, match="Flatten it"):
        ot.generate(model, pd.DataFrame([{"prompt": "a", "language": "fr", "gold": {"text": ["b"]}}]), ot.Vanilla())
    assert "network" not in vars(model.weights)


TURNS = [{"role": "user", "content": "Salut"}, {"role": "assistant", "content": "Oui ?"}]
ASKED = {"role": "user", "content": "Où ?"}
BEFORE = "<turn>system\nSois bref.<end>\n<turn>user\nSalut<end>\n<turn>assistant\nOui ?<end>\n"


@pytest.mark.parametrize("suffix", [None, "jsonl", "csv", "parquet"])
@pytest.mark.parametrize(
    "given",
    [
        {"messages": [*TURNS, ASKED]},
        {"messages": TURNS, "prompt": "Où ?"},
        {"messages": [*TURNS, ASKED], "prompt": "Où ?"},
    ],
)
def test_system_context_and_messages_reach_the_model(model, tmp_path, given, suffix):
    prompts = pd.DataFrame([given | {"system": "Sois bref.", "context": "Un pont.", "language": "fr"}])
    if suffix:
        ot.write(prompts, tmp_path / f"p.{suffix}")
        prompts = ot.read_prompts(tmp_path / f"p.{suffix}")
    assert texts(model, prompts, ot.Vanilla()) == [BEFORE + chat("Un pont.\n\nOù ?")]


def test_every_chat_style_shows_each_once_and_the_others_refuse(model):
    row = {"prompt": "Où ?", "system": "Sois bref.", "context": "Un pont.", "language": "fr", "messages": TURNS}
    prompts = pd.DataFrame([row | {"source_text": "Where?", "source_language": "en"}])
    styles = ["SLP", "ELP", "TLP_out", "ICL1", "ICL2", "chat", "chat_icl", "chat:{prompt}", "chat:{system}{context}"]
    for text in texts(model, prompts, ot.sweep(ot.Vanilla, style=styles)):
        assert [text.count(part) for part in ("Sois bref.", "Un pont.", "Salut")] == [1, 1, 1]
    for style, hidden in [("basic", "system"), ("{system} {context} {prompt}", "history")]:
        with pytest.raises(ot.InputError, match=f"would not see the {hidden!r}"):
            texts(model, prompts, ot.Vanilla(style=style))


def test_answers_keep_their_passage_beside_a_setting_of_that_name(model):
    prompts = ot.dataset("passages", languages="de", limit=2)
    answers = ot.generate(model, prompts, [ot.Vanilla(), ot.AntiLM()], max_new_tokens=1, progress=False)
    assert correct(answers.assign(answer=answers["context"])).tolist() == [0] * 4
    assert correct(answers.assign(answer=answers["gold"].str[0])).tolist() == [1] * 4


def test_each_built_in_question_is_answered_by_its_passage_and_not_by_itself():
    rows = ot.dataset("passages")
    assert len(rows) == 24 * 6 and correct(rows.drop(columns="context").assign(answer=rows["context"])).all()
    assert not correct(rows.assign(answer=rows["prompt"])).any()
    assert (ot.score(rows[["language"]].assign(answer=rows["prompt"]))["verdict"] == "ok").mean() > 0.95


def test_xquad_pairs_any_question_with_any_passage(data_dir):
    def first(language):
        return json.loads((data_dir / f"xquad/xquad.{language}.json").read_bytes())["data"][0]["paragraphs"][0]

    mixed = ot.dataset("xquad", languages="de,es", context_language="en", data_dir=data_dir)
    own = ot.dataset("xquad", languages="de", data_dir=data_dir)
    assert (len(mixed), len(own)) == (2380, 1190) and not set(mixed["id"]) & set(own["id"])
    assert (mixed["context"][0], own["context"][0]) == (first("en")["context"], first("de")["context"])
    assert mixed["prompt"][3] == first("de")["qas"][3]["question"] and mixed["gold"][3] == ["vier", "four"]
    # People marked each answer as a span of its passage.
    spans = ot.dataset("xquad", languages="en,de,zh,hi,ar", data_dir=data_dir, limit=200)
    found = correct(spans.drop(columns="context").assign(answer=spans["context"])).groupby(spans["language"]).mean()
    assert found.min() > 0.93, found


def test_short_xquad_keeps_two_sentences_and_answers_that_favour_no_language(data_dir):
    whole, short = (
        ot.dataset(name, languages="de", context_language="en", data_dir=data_dir) for name in ("xquad", "xquad_short")
    )
    assert len(short) == 354 and not set(short["id"]) & set(whole["id"])
    passages = whole.set_index("question").loc[short["question"], "context"]
    for (gold,), cut, passage in zip(short["gold"], short["context"], passages):
        assert gold in cut and cut in passage
    assert short["context"].map(len).sum() < passages.map(len).sum() / 2


def test_mgsm_has_the_same_sums_in_every_language(data_dir):
    rows = ot.dataset("mgsm", data_dir=data_dir)
    assert len(rows) == 250 * 11 and rows["gold"][0] == ["18"]
    english = rows[rows["language"] == "en"].set_index("question")["gold"].str[0]
    assert correct(rows.assign(answer="1 + 1 = " + rows["question"].map(english))).all()


@pytest.mark.parametrize(("name", "language"), [("mgsm", "en"), ("passages", "de"), ("xquad", "fr")])
def test_passages_that_a_set_lacks_are_refused(name, language):
    with pytest.raises(ot.InputError, match="context_language"):
        ot.dataset(name, context_language=language)
