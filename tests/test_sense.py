"""Right answers: what reaches the model, what counts as correct, and the data sets that have gold."""

import json

import pandas as pd
import pytest

import ontarget as ot
from conftest import ROOT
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


CASES = [json.loads(line) for line in (ROOT / "tests/cases/gold.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["answer"])
def test_the_cases(case):
    rows = pd.DataFrame([case, case | {"task": "mgsm"}] if case["kind"] == "number" else [case])
    assert set(correct(rows)) == {case["correct"]}


@pytest.mark.parametrize(
    ("language", "gold", "right", "wrong"),
    [
        (
            "en",
            "57500",
            [r"\boxed{57{,}500}", r"$57,\!500$", r"57\text{,}500", r"57\;500", "57.5 thousand"],
            ["57, 500"],
        ),
        (
            "en",
            "18",
            [r"\boxed{\text{18 eggs}} after 4", r"\mathbf{18}\,\text{m}^2"],
            [r"18, no: \boxed{21}", "18 million"],
        ),
        ("en", "1/2", [r"\frac{1}{2}"], [r"\frac{2}{1}"]),
        ("en", "1.2 million", ["1,200,000", "12 lakh", r"1.2\text{ million}"], ["1.2 billion", "1.2"]),
        ("de", "2500000", ["2,5 Mio. Euro", "2 Millionen 500 Tausend"], ["2,5 Milliarden", "2,5 m"]),
        ("de", "3000000000000", ["3 Billionen", "1 Billion oder 3 Billion"], ["3 Milliarden"]),
        ("es", "3000000000", ["3 mil millones", "3000 millones"], ["3 mil", "3 millones"]),
        ("ru", "70000", ["70 тыс. рублей", "70 тысяч"], ["70 млн"]),
        ("hi", "150000", ["1.5 लाख", "1 लाख 50 हज़ार"], ["1.5 करोड़"]),
        ("th", "70000", ["7 หมื่นบาท"], ["7 แสนบาท"]),
        ("ja", "57500", ["5万7500円", "5万7,500円", "5万7千5百円", "五万七千五百円", "５.７５万"], ["5万円と7500円"]),
        ("ja", "125000000", ["1.25億人", "1億2500万人", "1億2千500万人"], ["1.25万人"]),
        ("ko", "57500", ["5만 7500원", "5만 7천 5백 원"], ["5만 원"]),
        ("zh", "7万", ["70,000元", "七萬元", "7 万"], ["7元", "17万", "十七万"]),
        ("zh", "18", ["十八个", "18千克"], ["十八万", "18万", "二十八"]),
        ("zh", "105", ["一百零五"], ["一百五十"]),
        ("ar", "القاهرة", ["بالقاهرة", "وللقاهرة", "فالقاهرة"], ["المقاهرة"]),
        ("ar", "مصر", ["ولمصر", "كمصر"], ["المصري", "مصرف"]),
        ("he", "ירושלים", ["בירושלים", "ומירושלים", "שבירושלים"], ["ירושלמי"]),
        ("ru", "Иван Толстой", ["Иваном Толстым", "Ивана Толстого"], ["Иванов Толстой"]),
        ("ru", "Варшава", ["в Варшаву", "под Варшавой"], ["Варшавянка"]),
        ("ru", "Александр", ["Александром"], ["в Александрии"]),
        ("ru", "красная площадь", ["на Красной площади"], ["на красной площадке"]),
        ("ru", "четвертичный период", ["в четвертичном периоде"], ["четвёртый период"]),
        ("cs", "Praha", ["v Praze"], ["pražský"]),
        ("de", "Vereinigte Staaten", ["in den Vereinigten Staaten"], ["Vereinte Nationen"]),
        ("es", "Julio", ["Julio"], ["Julia"]),
        ("en", "Manning", ["Manning's"], ["a man"]),
        ("yo", "Lagos", ["Lagos"], ["Lago"]),
        ("zh", "臺灣", ["在台湾"], ["台北"]),
        ("en", "C", ["in C.", "C/C++", "C+D"], ["C++", "C#", "C++17", "C♯"]),
        ("ja", "C#", ["C#です", "言語はc♯"], ["Cです", "C++です"]),
        ("en", "C++", ["C++17", "(c++)"], ["C", "C#"]),
        ("ja", "京都", ["京都府です", "東京都ではなく京都です", "京都"], ["東京都です", "東京都"]),
        ("ja", "タイ", ["タイです", "タイ王国です"], ["タイプです", "スタイルです"]),
        ("zh", "印度", ["在印度北部", "印度人"], ["在印度尼西亚", "在印度尼西亞"]),
        ("zh", "美国", ["他来自美国。", "由美国创作"], ["南美国家"]),
        ("zh", "水", ["答案为水", "生于水"], ["答案是汽水"]),
        ("zh", "海南", ["在海南省"], ["在上海南部"]),
        ("ko", "부산", ["부산광역시입니다"], ["울산광역시입니다"]),
        ("fa", "ترکیه", ["در تركيه"], ["در ترکمنستان"]),
        ("en", "CO2", ["CO₂"], ["CO", "CO²"]),
        ("en", "C₆H₁₂O₆", ["C6H12O6"], ["C₂H₆O"]),
        ("ko", "인도", ["인도에서", "인도입니다"], ["인도네시아입니다"]),
    ],
)
def test_an_answer_is_read_as_its_language_writes_it(language, gold, right, wrong):
    rows = pd.DataFrame({"answer": right + wrong, "gold": gold, "language": language})
    assert dict(zip(rows["answer"], correct(rows))) == dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0)


@pytest.mark.parametrize("task", ["mgsm", None])
@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("They lay 18 eggs in 3 days.", 18),
        ("The 6 hens lay 18 eggs over the 3-day period.", 18),
        ("They lay 18 eggs (6 × 3).", 18),
        ("They lay 18 eggs: 6 × 3.", 18),
        ("That is 18 eggs in 3 d.", 18),
        ("The answer is 6.", 6),
        ("That makes (6 × 3) = 18 eggs.", 18),
        ("6 hens lay 6 eggs in 3 days.", 6),
        ("At first I thought 18, but it is 6 eggs.", 6),
        ("At first I thought 18, but it is 21.", 21),
        ("It is 18 / 6 = 3 daily.", 3),
        ("The answer is $\\boxed{18}$, or 21 with luck.", 18),
    ],
)
def test_a_sum_has_one_result_whatever_follows_it(answer, result, task):
    rows = pd.DataFrame({"gold": [3, 6, 18, 21], "answer": answer, "task": task, "language": "en"})
    rows["prompt"] = "How many eggs do 6 hens lay in 3 days?"
    assert rows["gold"][correct(rows) == 1].tolist() == [result]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "When did Apollo 11 land?", "gold": "1969", "answer": "In 1969, after 4 days."},
        {"prompt": "How many moons had Mars in 2020?", "gold": "2", "answer": "It had 2, found in 1877."},
        {
            "prompt": "How many arches has bridge 7 on road 9?",
            "gold": "23",
            "answer": "23, and 2 towers.",
            "context": PASSAGE,
        },
        {"prompt": "How many million live there?", "gold": "8", "answer": "About 8 million.", "language": "en"},
        {"prompt": "3个月存多少万元？", "gold": "7", "answer": "7万元。", "language": "zh"},
    ],
)
def test_a_fact_may_stand_among_other_numbers_and_in_the_unit_that_was_asked_for(row):
    assert correct(pd.DataFrame([row])).tolist() == [1]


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
        ("The old bridge of Mrs. Lee, from approx. 1900,\nand over the Lenno, has 23 arches.", " It is very long."),
        (f"The bridge has 23 arches{''.join(f', arch {n} is old' for n in range(40))}.", ""),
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
