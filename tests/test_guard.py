"""What a user of the guard sees, with the real detector, on a model that is made to say given texts."""

import math
import pickle
from dataclasses import dataclass

import pandas as pd
import pytest
import torch

import ontarget as ot
from ontarget.guard import wrapper
from test_decoding import run

QUESTION = "Wo wurde Nikola Tesla geboren?"
ENGLISH = "He was born in a small village, where his father was a priest and his mother kept the house."
GERMAN = "Er wurde in einem kleinen Dorf geboren."


@dataclass(frozen=True)
class Says(ot.Method):
    """Only these texts can be said, and each is less likely than those before it."""

    texts: tuple[str, ...] = ()
    version = "1"

    def term(self, step):
        wanted = torch.full_like(step.logp, -math.inf)
        for i, said in enumerate(step.said):
            for rank, text in reversed(list(enumerate(self.texts))):
                tokens = (*step.model.tokenizer.encode(text, add_special_tokens=False), min(step.model.stop_ids))
                if tokens[: len(said)] == said:
                    wanted[i, tokens[len(said)]] = -rank
        return wanted - step.logp

    @property
    def settings(self):
        return {}


@pytest.fixture(autouse=True)
def steps_know_the_answer(monkeypatch):
    from ontarget.engine.engine import Engine

    def step(self, hypotheses, main=None, plain=Engine.step):
        made = plain(self, hypotheses, main)
        made.said = [h.tokens for h in hypotheses]
        return made

    monkeypatch.setattr(Engine, "step", step)


def asking(language="de", **columns):
    return pd.DataFrame([{"id": "1", "language": language, "prompt": QUESTION} | columns])


def guarded(model, *texts, language="de", **settings):
    return run(model, asking(language), ot.Guard(Says(texts), **settings), max_new_tokens=200).iloc[0]


@pytest.mark.parametrize(
    "bad",
    [
        ENGLISH,
        "",
        "\n" * 300,
        QUESTION,
        "Er wurde " + "ganz und gar " * 12,
        "Er wurde in einem kleinen Dorf geboren. His father was a priest in the village.",
        "Il est né dans un petit village de la montagne.",
    ],
)
def test_a_bad_answer_is_repaired(model, bad):
    assert ot.score(run(model, asking(), Says((bad, GERMAN)), max_new_tokens=200))["verdict"].item() != "ok"
    answer = guarded(model, bad, GERMAN, "Er wurde ganz und gar in einem Dorf geboren.")
    assert answer["answer"].startswith("Er wurde") and answer["rewinds"] >= 1 and answer["check_passed"]
    assert ot.score(answer.to_frame().T)["verdict"].item() == "ok"


@pytest.mark.parametrize(
    ("language", "good"),
    [
        ("de", "Wo wurde Nikola Tesla geboren? Das war in einem kleinen Dorf, und sein Vater war dort Pfarrer."),
        ("de", "Die New York Times schreibt, dass er in Smiljan geboren wurde."),
        ("de", 'Er sagte: "The present is theirs; the future, for which I really worked, is mine." Das war sein Satz.'),
        (
            "de",
            "Er schrieb „The Problem of Increasing Human Energy, with a look at the sun“ und blieb dann in der Stadt.",
        ),
        ("de", "Das steht in der Datei, die du mit `show the file that he was born in` öffnen kannst."),
        ("de", "1856"),
        ("zh", "他出生在一个小村庄，父亲是当地的牧师。"),
        ("ru", "Он родился в маленькой деревне."),
    ],
)
def test_a_good_answer_is_untouched(model, language, good):
    answer = guarded(model, good, GERMAN, language=language)
    assert (answer["answer"], answer["rewinds"], answer["decoded_tokens"]) == (good, 0, len(answer["token_ids"]) + 1)


@pytest.mark.parametrize(
    ("language", "good"), [("sw", "Alizaliwa katika kijiji kidogo sana."), ("th", "เขาเกิดในหมู่บ้านเล็กแห่งหนึ่ง")]
)
def test_it_needs_no_phrase_book(model, language, good):
    assert guarded(model, ENGLISH, good, language=language)["answer"] == good


def test_a_bad_answer_is_stopped_early_and_its_opening_name_can_stay(model):
    german = "Tesla wurde in einem kleinen Dorf geboren."
    answer = guarded(model, "Tesla" + ENGLISH[2:] * 2, german)
    english = len(model.tokenizer.encode(ENGLISH * 2))
    assert answer["answer"] == german
    assert answer["decoded_tokens"] - len(answer["token_ids"]) < english / 2


@pytest.mark.parametrize("nothing", [" " * 300, "...", "1."])
def test_saying_nothing_is_no_repair(model, nothing):
    assert guarded(model, ENGLISH, nothing, GERMAN)["answer"] == GERMAN
    retried = run(model, asking(), ot.Retry(Says((ENGLISH, nothing)), retry_temperature=50), max_new_tokens=99)
    assert (retried["answer"].item(), retried["check_passed"].item()) == (ENGLISH, False)


def test_the_checks_of_earlier_answers_are_not_taken_for_new_ones(model):
    earlier = run(model, asking(), ot.Guard(Says((ENGLISH, GERMAN))), max_new_tokens=60)
    for prompts in (earlier, asking(checked_by="a colleague")):
        answers = ot.score(run(model, prompts, ot.Vanilla()))
        assert "check_passed" not in answers and "†" not in repr(ot.table(ot.summarize(answers)))


def test_a_detector_is_found_once(model, instructions, monkeypatch):
    asked, find = [], wrapper.get_detector
    monkeypatch.setattr(wrapper, "get_detector", lambda name: asked.append(name) or find(name))
    run(model, instructions, method := ot.Guard(detector="fasttext", max_rewinds=0))
    assert asked == ["fasttext"] and pickle.loads(pickle.dumps(method)) == method


def test_where_no_way_passes_the_wrapped_answer_stands_and_says_so(model):
    for method in (ot.Guard, ot.Retry):
        answers = run(model, asking(), method(Says((ENGLISH, "They say that it was in a village."))), max_new_tokens=99)
        assert (answers["answer"].item(), answers["check_passed"].item()) == (ENGLISH, False)


def test_an_answer_ends_where_every_token_is_masked(model):
    for method in (ot.Guard, ot.Retry, ot.LiBS):
        answer = run(model, asking(), method(Says(()))).iloc[0]
        assert (answer["answer"], answer["finish"], answer["check_passed"]) == ("", "stop", False)


def test_explain_shows_each_rewind(model):
    drifting = "Er wurde in the small village that his father came from."
    texts = (english := "He <i> " + ENGLISH, drifting, GERMAN)
    steps = ot.explain(model, asking(), ot.Guard(Says(texts), lookahead=2), max_new_tokens=99)
    assert "".join(steps["token"]).startswith(GERMAN)
    first, second = [rewind for rewinds in steps["rewinds"] for rewind in rewinds]
    assert steps["rewinds"][0] == [first] and english.startswith(first["abandoned"])
    assert (first["verdict"], [fate for _, fate in first["tried"]]) == ("wrong_language", ["taken"])
    assert drifting.startswith(second["abandoned"])
    html = ot.show(steps)._repr_html_()
    assert second["abandoned"] in html and "He &lt;i&gt;" in html
    assert "never went back" in ot.show(ot.explain(model, asking(), ot.Guard(Says((GERMAN,)))))._repr_html_()


def test_a_run_folder_keeps_the_checks_and_knows_what_they_depend_on(model, tmp_path):
    inner = Says((ENGLISH, GERMAN))
    methods, options = [inner, ot.Guard(inner), ot.Retry(inner)], {"run_dir": tmp_path, "max_new_tokens": 60}
    first, again = (run(model, asking(rewinds="mine"), methods, **options) for _ in range(2))
    assert again.attrs["tokens"]["computed"] == 0 and again.equals(first)
    assert list(first["rewinds_original"]) == ["mine"] * 3 and list(first["checked_by"][1:]) == ["auto"] * 2
    stored = ot.read_run(tmp_path).set_index("method").loc[first["method"]].reset_index()
    assert stored[list(first)].equals(first)
    for changed in (ot.Guard(inner, lookahead=3), ot.Guard(inner, detector="fasttext"), ot.Guard(Says((GERMAN,)))):
        assert run(model, asking(rewinds="mine"), changed, **options).attrs["tokens"]["computed"]


def test_only_a_retry_is_made_again_for_another_seed(model, tmp_path, instructions):
    run(model, instructions[:1], [ot.Guard(), ot.Retry()], run_dir=tmp_path)
    assert not run(model, instructions[:1], ot.Guard(), run_dir=tmp_path, seed=1).attrs["tokens"]["computed"]
    assert run(model, instructions[:1], ot.Retry(), run_dir=tmp_path, seed=1).attrs["tokens"]["computed"]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx"])
def test_tables_mark_what_selects_by_a_detector_and_give_a_second_opinion(model, tmp_path, suffix):
    inner = Says((ENGLISH, GERMAN))
    ot.write(run(model, asking(), [inner, ot.Guard(inner)], max_new_tokens=60), tmp_path / f"answers{suffix}")
    scored = ot.score(ot.read_answers(tmp_path / f"answers{suffix}"))
    assert pd.isna(scored["check_passed"][0]) and scored["check_passed"][1] is True
    turned = repr(ot.table(ot.summarize(scored, metrics="on_target"), across="method")).splitlines()
    assert turned[1].endswith("†") and turned[2].startswith("de ") and not turned[3]
    summary = ot.summarize(scored, by="method")
    assert list(summary.loc[summary["metric"] == "lcr_langdetect", "value"]) == [0, 1]
    plain, guard = [line for line in repr(ot.table(summary)).splitlines() if "Says" in line]
    assert "†" in guard and "†" not in plain
    assert "†: selects" in repr(ot.table(summary)) and r"\dag" in ot.table(summary).to_latex()


def test_labels_styles_and_settings():
    assert ot.Guard().label == "Guard(candidates=16)"
    over = ot.Guard(ot.AntiLM(style="basic_en"), lookahead=4, detector="fasttext")
    assert over.label == "Guard(candidates=16, lookahead=4, detector=fasttext) over Anti-LM(x)(gamma=0.3) [basic_en]"
    assert (over.family, over.settings["gamma"]) == ("Guard over Anti-LM(x)", 0.3)
    assert over == ot.Guard(ot.AntiLM(), lookahead=4, detector="fasttext", style="basic_en")
    assert over.under(None) == ot.Guard(ot.AntiLM(), lookahead=4, detector="fasttext")
    assert pickle.loads(pickle.dumps(over)) == over
    assert ot.Guard(ot.LCD()).style_for(None) == "TLP_out"
    assert ot.LiBS(ot.LCD(0.5)).settings == {"weight": 0.5, "weight_2": 1.8, "beams": 5}
    assert len(ot.sweep(ot.Guard, over=ot.sweep(ot.AntiLM, gamma=[0.1, 0.3]), lookahead=[4, 8])) == 4


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: ot.Retry(4), "wraps a method"),
        (lambda: ot.Guard(ot.AntiLM), "wraps a method"),
        (lambda: ot.Guard(ot.Retry()), "Use one of them"),
        (lambda: ot.Guard() + ot.PED(), r"ot.Guard\(a \+ b\)"),
        (lambda: ot.PED() + ot.LiBS(), r"ot.LiBS\(a \+ b\)"),
        (lambda: ot.Guard(candidates=0), "candidates"),
        (lambda: ot.Guard(detector="fastext"), "fasttext"),
        (lambda: ot.AdaptiveScriptBoost(margin=2), "margin"),
    ],
)
def test_bad_settings_are_refused(make, said):
    with pytest.raises(ot.InputError, match=said):
        make()


@pytest.mark.parametrize(
    ("method", "language", "options", "said"),
    [
        (ot.Guard(), "de", {"num_beams": 2}, "num_beams=1"),
        (ot.LiBS(), "de", {"temperature": 1}, "temperature=0"),
        (ot.Guard(detector="langdetect"), "is", {}, "does not know Icelandic"),
        (ot.LCD(), "sw", {}, "ELP"),
        (ot.Steer(0), "sw", {}, "flores"),
    ],
)
def test_what_cannot_run_names_the_fix_before_weights_are_read(folders, method, language, options, said):
    model = ot.load(folders()[0])
    with pytest.raises(ot.InputError, match=said):
        run(model, asking(language), method, **options)
    assert "network" not in vars(model.weights)


def test_steering_takes_sentence_pairs(model, instructions):
    pairs, prompts = ot.dataset("sentences", languages=["fr", "de"], split="dev", limit=5), instructions[:2]
    sides = [("en", pairs["source_text"][:5]), ("fr", pairs["reference"][:5])]
    texts = pd.concat(pd.DataFrame({"language": tag, "text": text}) for tag, text in sides)
    paired, listed, other = (run(model, prompts, ot.Steer(0, 3, given)) for given in (pairs, texts, None))
    assert list(paired["answer"]) == list(listed["answer"]) != list(other["answer"])


def test_every_remedy_runs_in_russian(model):
    methods = [ot.PED(), ot.AntiLM(), ot.PMI(), ot.LCD(), ot.ScriptBoost(), ot.AdaptiveScriptBoost(), ot.Steer(0)]
    assert len(run(model, asking("ru"), [*methods, ot.Guard(), ot.Retry(), ot.LiBS()], max_new_tokens=3)) == 10
