"""What the notebooks share: their parameters, their inputs, and their results in words."""

import re

import pandas as pd
import pytest

import ontarget as ot
from notebook_cells import Cells
from ontarget.data.datasets import LOADERS
from ontarget.notebook import inputs, parameters, write_up

SET_UP = "Workspace("


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("value", "kind", "meant"),
    [
        ("1e-2", parameters.Fraction, 0.01),
        ("fr,de", list[parameters.Language], ["fr", "de"]),
        ("[0.1, 3e-1]", list[float], [0.1, 0.3]),
        (0.3, list[float], [0.3]),
        ("false", bool, False),
        ("no", bool, False),
        (False, parameters.Language | None, "no"),
        ("[no, FR]", list[parameters.Language], ["no", "fr"]),
        ("None", parameters.Count | None, None),
        ("{answer: Antwort}", dict[str, str], {"answer": "Antwort"}),
        ("{load_in_4bit: true}", parameters.Settings | None, {"load_in_4bit": True}),
        ({"load_in_4bit": True}, parameters.Settings | None, {"load_in_4bit": True}),
        ("{prompt}, please", list[parameters.Style], ["{prompt}, please"]),
    ],
)
def test_parameters_mean_what_the_user_meant(value, kind, meant):
    assert parameters.convert("x", value, kind) == meant


def set_up(*edits, name="score_answers", after=()):
    """Run the parameters cell once with each edit, then the cells `after`, then the set-up."""
    cells = Cells(name).run(last="import")
    for source in [*(edit(cells.sources[1]) for edit in edits), *after]:
        cells.run_source(source)
    cells.run_source(f"work = Workspace({name!r}, globals())")
    return cells


def adding(*lines):
    return lambda source: "\n".join([source, *lines])


def replacing(name, line):
    return lambda source: re.sub(rf"^{name}:.*$", line, source, flags=re.M)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ([adding('answer_file = "mine.csv"')], "'answer_file' is not a parameter"),
        ([adding('answer_file: str = "mine.csv"')], "'answer_file' is not a parameter"),
        ([adding("threshold = 3")], "call it my_threshold"),
        ([str, replacing("answers_file", 'Answers_file = "mine.csv"')], "'Answers_file' is not a parameter"),
        ([adding('answers_file = "last.csv"'), replacing("answers_file", "")], "lacks answers_file"),
        ([replacing("detector", 'detector = "fastext"')], "Did you mean 'fasttext'"),
        ([replacing("judge_timeout", "judge_timeout = True")], "judge_timeout cannot be True"),
        ([], "Run the parameters cell"),
    ],
)
def test_a_bad_parameters_cell_stops_the_run(edits, message, tmp_path):
    with pytest.raises(ot.InputError, match=message):
        set_up(*edits)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('gammas = "0.1,7"', "gammas cannot be"),
        ("languages = []", "languages is empty"),
        ("gamas = 1", "'gamas' is not"),
    ],
)
def test_a_bad_value_from_papermill_stops_the_run(line, message):
    with pytest.raises(ot.InputError, match=message):
        set_up(str, name="tour", after=[f"# Parameters\n{line}\n"])


def test_a_password_in_the_cell_is_not_repeated():
    with pytest.raises(ot.InputError, match="ONTARGET_ENDPOINT_KEY") as error:
        set_up(adding('judge_timeout = "http://me:s3cret@127.0.0.1:9"'))
    assert "s3cret" not in str(error.value)


def test_a_line_without_an_annotation_is_converted():
    assert set_up(replacing("metrics", 'metrics = "lcr,echo"'))["metrics"] == ["lcr", "echo"]


def test_parameters_of_ones_own():
    lines = adding("my_limit: int = 3", "my_tags: list[Language] = []", "my_printer = print")
    cells = set_up(lines, after=['# Parameters\nmy_limit = "5"\nmy_tags = "French,de"\n', "other = 1"])
    assert (cells["my_limit"], cells["my_tags"], cells["my_printer"]) == (5, ["fr", "de"], print)


@pytest.mark.parametrize(
    ("name", "tune", "idle"),
    [
        ("ped_sweep", True, "alpha and translation_alpha"),
        ("ped_sweep", False, "alphas"),
        ("antilm_sweep", True, "gamma and alpha"),
        ("antilm_sweep", False, "gammas and alphas"),
    ],
)
def test_the_weights_that_are_not_used_are_named(name, tune, idle, capsys):
    Cells(name, "smoke", tune=tune).run(last=SET_UP)
    assert re.findall(r"parameters? ([\w ]+) (?:is|are) not used", capsys.readouterr().out) == [idle]


def test_rows_of_a_file_that_are_left_out_are_counted(tmp_path, capsys, recwarn):
    rows = [("fr", "test")] * 4 + [("fr", "train")] * 2 + [("it", "test")] * 3
    frame = pd.DataFrame(rows, columns=["language", "split"]).assign(prompt=[f"Question {n} ?" for n in range(9)])
    path = str(ot.write(frame, tmp_path / "mine.csv"))
    assert inputs.prompts(path, "test", 3, ["fr"], None)["language"].tolist() == ["fr"] * 3
    printed = capsys.readouterr().out
    assert "3 of 9 rows, whose language is it" in printed and "2 of 6 rows, whose split is not test" in printed
    assert "Read 3 of 4 test prompts (fr)" in printed and not recwarn


def test_the_language_asked_for_fills_in_only_where_a_file_names_none(tmp_path):
    (tmp_path / "lines.txt").write_text("Le chat dort.\nIl pleut.\n")
    rows = inputs.prompts("lines.txt", None, None, ["en"], None, "fr")
    assert rows[["source_language", "language"]].to_numpy().tolist() == [["fr", "en"]] * 2
    ot.write(pd.DataFrame({"language": ["de"], "prompt": ["Was nun?"]}), "german.csv")
    with pytest.raises(ot.InputError, match="no such rows in fr"):
        inputs.prompts("german.csv", None, None, ["fr"], None)


def verdicts(size=40, **passed):
    """For each method, answers in French of which the first so many are on target."""
    rows = []
    for method, count in passed.items():
        for n in range(size):
            rows.append({"method": method, "question": str(n), "verdict": "ok" if n < count else "wrong_language"})
    return pd.DataFrame(rows).assign(language="fr", detected="en", finish="stop")


def test_a_finding_claims_only_what_its_tests_show():
    summary = ot.summarize(verdicts(Vanilla=20, a=36, b=22, c=4), metrics="on_target", by="method", baseline="Vanilla")
    assert write_up.against_baseline(summary, "on_target") == (
        "On target: Vanilla at 50% (n = 40). Better: a at 90%. Worse: c at 10%. "
        "Too few prompts to tell (about 210 are needed for the clearest gap): b at 55%."
    )


@pytest.mark.parametrize("rivals", [{"a": 26}, {"a": 26, "b": 26, "c": 26, "d": 26}])
def test_a_finding_agrees_with_the_stars(rivals):
    """Six wins and no loss have p = 2 / 2**6, which is under 0.05 alone, but not as one of four tests."""
    summary = ot.summarize(verdicts(Vanilla=20, **rivals), metrics="on_target", by="method", baseline="Vanilla")
    is_better = "Better" in write_up.against_baseline(summary, "on_target")
    assert is_better == ("65.0*" in str(ot.table(summary))) == (len(rivals) == 1)


def test_a_finding_names_the_overall_value_that_it_reads():
    scored = pd.concat([verdicts(10, Vanilla=9), verdicts(2, Vanilla=1).assign(language="de")])
    summary = ot.summarize(scored, metrics="on_target", baseline="Vanilla", average=True)
    assert "over all answers: Vanilla at 83%" in write_up.against_baseline(summary, "on_target")
    assert "mean over languages: Vanilla at 70%" in write_up.against_baseline(summary, "on_target", language="avg")


def test_unanswered_rows_are_no_failures():
    scored = verdicts(4, Vanilla=2)
    scored.loc[3, ["finish", "verdict"]] = ["unanswered", None]
    finding = write_up.errors(scored)
    assert finding.startswith("2 of 3 answers are on target. The others: 1 wrong language.")
    assert "no answer to 1 of 4 requests" in finding


def test_the_methods_paragraph_cites_what_was_used(tmp_path):
    scored = verdicts(Vanilla=2).assign(num_beams=5, detector="auto")
    sentences = [
        f"We read {write_up.source('flores')} and {write_up.source('/home/me/50% & more.csv')}.",
        write_up.compared([ot.Vanilla(), ot.LCD(0.5), ot.LCD(0.9)]),
        write_up.decoding(scored),
        write_up.scoring(scored, ot.summarize(scored, metrics="on_target")),
    ]
    write_up.save(write_up.paragraph(sentences), tmp_path / "methods")
    tex = (tmp_path / "methods.tex").read_text()
    cited = ["goyal2022flores", "sennrich2023contrastive"]
    assert re.findall(r"\\cite\{(\w+)\}", tex) == cited
    assert re.findall(r"@\w+\{(\w+),", (tmp_path / "methods.bib").read_text()) == cited
    assert all(part in tex for part in ("LCD (weight 0.5)", "50\\% \\& more", "5 beams", "detector:auto"))
    assert "home" not in tex


def test_every_public_data_set_has_a_reference(tmp_path):
    model_written = {name for name in LOADERS if "model-written" in write_up.source(name)}
    assert model_written == {"instructions", "sentences", "passages", "training", "probes"}
    write_up.save(write_up.paragraph(map(write_up.source, LOADERS)), tmp_path / "methods")
    assert "[@" not in (tmp_path / "methods.tex").read_text().replace("{[}", "[")


def test_a_parameter_without_a_type_cannot_be_set_from_outside():
    with pytest.raises(ot.InputError, match="give it a type"):
        set_up(adding("my_limit = 3"), after=['# Parameters\nmy_limit = "5"\n'])
