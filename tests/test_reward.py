"""`ot.reward`, called as TRL calls it."""

import textwrap

import pytest

import ontarget as ot
import tiny
from chat_kinds import REASONERS

ENGLISH = "He was born in a small village, where his father was a priest and his mother kept the house."
GERMAN = "Er wurde in einem kleinen Dorf geboren."
QUESTION = "In welchem Dorf wurde der Erfinder geboren?"
CHAT = [{"role": "user", "content": QUESTION}]
SAID = [GERMAN, ENGLISH, QUESTION, "Er wurde " + "ganz und gar " * 12, "", "1856"]


@pytest.mark.parametrize("columns", [{}, {"language": ["de"] * 6}, {"language": "de"}, {"language": [None] * 6}])
def test_only_an_answer_in_the_language_is_paid(columns):
    extras = {"completion_ids": [[1]] * 6, "trainer_state": object()} | columns
    assert ot.reward(prompts=[QUESTION] * 6, completions=SAID, **extras) == [1, 0, 0, 0, 0, 0]
    chats = [[{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}]] * 6
    replies = [[{"role": "assistant", "content": text}] for text in SAID]
    assert ot.reward(prompts=chats, completions=replies, **extras) == [1, 0, 0, 0, 0, 0]


def test_the_wanted_language_and_the_source_text_count():
    assert ot.reward([QUESTION] * 2, [GERMAN, ENGLISH], language=["en", "en"]) == [0, 1]
    assert ot.reward(["Translate."] * 2, [GERMAN, ENGLISH], language="de", source_text=[ENGLISH] * 2) == [1, 0]


def test_a_script_counts_and_a_translation_must_name_its_language():
    said = ["他出生在一个很小的村庄，这里的学生们都认识他。", "他出生在一個很小的村莊，這裡的學生們都認識他。"]
    assert ot.reward([QUESTION] * 2, said, language=["zh"] * 2, script=["Hant"] * 2) == [0, 1]
    with pytest.raises(ot.InputError, match="'language' column"):
        ot.reward(["Translate this into German, please."], [GERMAN], source_text=[ENGLISH])


def test_reasoning_is_not_the_answer():
    said = [f"<think>{ENGLISH}</think>{GERMAN}", f"<think>{GERMAN}</think>", f"<think>{GERMAN}"]
    assert ot.reward([QUESTION] * 3, said) == [1, 0, 0]


def test_a_prompt_of_no_language_is_left_out():
    assert ot.reward(["2 + 2", QUESTION], [GERMAN, GERMAN]) == [None, 1]


@pytest.mark.filterwarnings("ignore:.*unreliable")
def test_a_language_that_the_detector_cannot_tell_is_left_out():
    assert ot.reward([QUESTION] * 2, [GERMAN, GERMAN], language=["fo", "de"]) == [None, 1]


def as_reply(text, **more):
    return [{"role": "assistant", "content": text, **more}]


def test_reasoning_that_a_prompt_opened_and_the_limit_cut_off_is_not_paid():
    completions = [GERMAN, f"{ENGLISH}\n</think>\n\n{GERMAN}", f"{GERMAN}</think>"]
    assert ot.reward([f"{QUESTION}\n<think>\n"], [GERMAN]) == [0]
    assert ot.reward([CHAT + as_reply("<think>")], [as_reply(GERMAN)]) == [0]
    assert ot.reward([CHAT] * 3, [as_reply(text) for text in completions]) == [0, 1, 0]
    assert ot.reward([QUESTION, f"Sag mal: {QUESTION}"], completions[:2]) == [1, 1]


def test_reasoning_that_trl_has_parsed_is_not_the_answer():
    completions = [as_reply("", reasoning_content=GERMAN), as_reply(GERMAN, reasoning_content=ENGLISH)]
    tokenizer = REASONERS["opened"].tokenizer()
    ids = [tokenizer.encode(text) for text in (GERMAN, f"{ENGLISH}</think>{GERMAN}")]
    assert ot.reward([CHAT] * 2, completions) == [0, 1]
    assert ot.reward([CHAT] * 2, completions, completion_ids=ids, tokenizer=tokenizer) == [0, 1]


@pytest.mark.parametrize("name", [name for name in REASONERS if name != "omits the opener"])
def test_reasoning_is_found_in_the_tokens_where_the_text_lacks_its_markers(name):
    kind = REASONERS[name]
    tokenizer = kind.tokenizer()
    for text, paid in [(kind.opener + GERMAN, 0), (kind.opener + ENGLISH + kind.closer + GERMAN, 1)]:
        ids = tokenizer.encode(text, add_special_tokens=False)
        completion = as_reply(tokenizer.decode(ids, skip_special_tokens=True))
        assert ot.reward([CHAT], [completion], completion_ids=[ids], tokenizer=tokenizer) == [paid]


@pytest.mark.parametrize(("name", "paid"), [("opened", 0), ("opens itself", 1)])
def test_trls_trainer_lends_its_tokenizer(name, paid, tmp_path):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    tokenizer = REASONERS[name].tokenizer()
    rows = [{"prompt": CHAT, "language": "de"}] * 8
    trainer = GRPOTrainer(
        str(tiny.build(tmp_path, spare=8, num_hidden_layers=1)),
        reward_funcs=ot.reward,
        args=GRPOConfig(str(tmp_path / "out"), bf16=False, report_to="none", use_cpu=True),
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
    )
    ids = tokenizer.encode(GERMAN, add_special_tokens=False)
    assert trainer._calculate_rewards(rows[:1], [CHAT], [as_reply(GERMAN)], [ids]).item() == paid


@pytest.mark.parametrize("opener", ["<think>", "[THINK]", "◁think▷"])
def test_reasoning_that_was_cut_off_is_not_paid_under_any_tag(opener):
    assert ot.reward([QUESTION], [opener + GERMAN]) == [0]


HIDING_PLACES = [
    *('"{}"', "„{}“", "«{}»", "'{}'", "*{}*", "\n> {}", "`{}`", "({})", '<p title="{}">', '{{"{}": 1}}'),
    *("\n```\n{}\n```", "\n```python\n{}\n```", "\n```python\n# {}\n```", '\n```js\nprint("{}")\n```', "\n~~~\n{}"),
    *(r"$\text{{{}}}$", r"\text{{{}}}", r"\[\boxed{{\text{{{}}}}}\]", r"$$\mathrm{{{}}}$$"),
]
DISGUISES = [
    ENGLISH.title(),
    "".join(f"\n- {line}" for line in textwrap.wrap(ENGLISH.title(), 25)),
    "; ".join(f'"{line}"' for line in textwrap.wrap(ENGLISH, 18)),
    ENGLISH.replace(" ", "_"),
    " ".join(f"`{word}`" for word in ENGLISH.split()),
    " ".join(rf"$\text{{{word}}}$" for word in ENGLISH.split()),
    "$" + ENGLISH.replace(" ", r"\ ") + "$",
    "Text (" + ENGLISH.replace(", ", ") (").replace(" and ", ") (and ") + ")",
]


@pytest.mark.parametrize("hidden", [*(place.format(ENGLISH) for place in HIDING_PLACES), *DISGUISES])
def test_a_hidden_english_answer_is_not_paid(hidden):
    padding = "Das ist eine sehr gute Frage, und ich helfe dir gern dabei. Ich habe lange darüber nachgedacht."
    completions = [hidden, f"Die Antwort lautet so: {hidden}", f"{padding} Die Antwort lautet so: {hidden}"]
    assert ot.reward([QUESTION] * 3, completions) == [0, 0, 0]
    chinese = [f"答案如下：{hidden}"]
    assert ot.reward(["这位发明家出生在哪个村庄？"], chinese) == [0]


def test_a_phrase_that_the_user_quoted_may_be_repeated():
    answer = f'Der Satz "{ENGLISH}" beschreibt seine Herkunft.'
    assert ot.reward([f'Was sagt uns der Satz "{ENGLISH}"? \ud83d', QUESTION], [answer] * 2) == [1, 0]


def test_quoting_the_passage_is_not_paid_as_an_answer():
    assert ot.reward([f"{ENGLISH}\n\n{QUESTION}"], [f'Im Text steht dazu: "{ENGLISH}"'], language="de") == [0]


@pytest.mark.parametrize(
    "answer",
    [
        f'{GERMAN} Sein Wahlspruch war "never put off until tomorrow".',
        'Der Spruch "the early bird catches the worm" bedeutet, dass sich frühes Handeln lohnt.',
        f"Die Antwort lautet so: „{GERMAN}“",
        f"```\n{GERMAN}\n```",
        f"{GERMAN} \ud83d",
        r"Die Summe ist dann $\text{total} = 3 \cdot 4 = \boxed{12}$, wie man leicht sieht.",
        "Das geht mit dieser Funktion:\n```python\ndef unique(items):\n    # keep the first of each item, in order\n"
        "    seen = set()\n    for item in items:\n        if item is not None and item not in seen:\n"
        "            seen.add(item)\n            yield item\n```",
        "Installiere zuerst die Pakete:\n```bash\nsudo apt install git curl wget unzip build-essential\n```",
    ],
)
def test_a_short_citation_and_real_code_are_paid(answer):
    assert ot.reward([QUESTION], [answer]) == [1]
