"""Files as people save them, data sets, and downloads from a loopback server."""

import contextlib
import dataclasses
import datetime
import hashlib
import io
import json
import random
import tarfile
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openpyxl
import pandas as pd
import pytest

import ontarget as ot
from conftest import ROOT
from ontarget.cli import main
from ontarget.data import downloads

CLEAN = pd.DataFrame(
    {
        "id": ["007", "2", "3", "4", "5"],
        "prompt": ["Où ; ça, là ?", 'Dis "oui"', "a\nb", "x", "y"],
        "answer": ["None", "NA", "", "Déjà vu, très bien. Cet été, les élèves étaient à la fête.", "null"],
        "language": ["fr", "no", "de", "fr", "zh"],
    }
)
CSV, JSONL = CLEAN.to_csv(index=False), CLEAN.to_json(orient="records", lines=True, force_ascii=False)
CHAT = [
    {"id": i, "lang": tag, "messages": [{"role": "user", "content": p}, {"role": "assistant", "content": a}]}
    for i, p, a, tag in CLEAN.values
]
SAVED = {
    "plain.csv": CSV.encode(),
    "bom.CSV": CSV.encode("utf-8-sig"),
    "crlf.csv": CSV.replace("\n", "\r\n").encode(),
    "semicolons.csv": CLEAN.to_csv(index=False, sep=";").encode(),
    "unicode.txt": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "pipes.csv": CLEAN.to_csv(index=False, sep="|").encode(),
    "titled.csv": ("My answers, March\n\n" + CSV + ",,,\n\n").encode(),
    "names.csv": CSV.replace("id,prompt,answer,language", "ID,Question,COMPLETION,Lang").encode(),
    "bom.jsonl": (JSONL + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "wrapped.json": json.dumps({"data": CLEAN.to_dict("records")}, indent=1).encode(),
    "columns.json": CLEAN.to_json().encode(),
    "chat.jsonl": "\n".join(map(json.dumps, CHAT)).encode(),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.filterwarnings("ignore:.*do not use the columns")
def test_every_way_of_saving_reads_the_same(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert ot.read_answers(tmp_path / name)[list(CLEAN)].values.tolist() == CLEAN.values.tolist()
    assert ot.read_prompts(tmp_path / name)["prompt"].tolist() == CLEAN["prompt"].tolist()


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "xlsx", "parquet"])
def test_what_is_written_reads_back_unchanged(tmp_path, suffix):
    pieces = [
        "=",
        "+",
        "-",
        "@",
        "'",
        '"',
        "\t",
        "\r",
        "\n",
        "\r\n",
        " ",
        ",",
        "1",
        "NA",
        "é",
        "\u2028",
        "_x0041_",
        "\x07",
        "#N/A",
    ]
    rng = random.Random(0)
    answers = ["".join(rng.choices(pieces, k=rng.randrange(5))) for _ in range(400)]
    frame = pd.DataFrame({"answer": answers, "language": "no", "gamma": 0.3, "token_ids": [[1, 2]] * 400})
    assert ot.read_answers(ot.write(frame, tmp_path / f"a.{suffix}")).values.tolist() == frame.values.tolist()


TABLE = "| Question | Answer | Language |\n|---|---|---|\n| Où ? | Ici | fr |"


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt"])
@pytest.mark.parametrize("cell", [TABLE, TABLE.partition("\n")[0], "id,prompt,answer,language\n1,a,b,fr", "id;answer"])
@pytest.mark.parametrize("others", [{}, {"nr": "1"}, {"language": "fr"}])
def test_a_table_inside_a_cell_stays_there(tmp_path, name, cell, others):
    frame = pd.DataFrame(others | {"answer": [cell, cell, "Oui"]})
    paths = [ot.write(frame, tmp_path / f"ours.{name[2:].replace('txt', 'csv')}").rename(tmp_path / name)]
    if others:
        paths.append(tmp_path / f"pandas-{name}")
        frame.to_csv(paths[1], index=False, sep="\t" if name == "a.tsv" else ",")
    for path in paths:
        assert ot.read_answers(path, language="fr")["answer"].tolist() == [cell, cell, "Oui"]


GENERATED = {"id": "1", "language": "fr", "prompt": "Où ?", "model": "m", "method": "Own(cut=2)", "family": "Own"}
GENERATED |= {"style": "plain", "answer": "Ici", "finish": "stop"}
FORMATS = ["jsonl", "csv", "xlsx", "parquet"]


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@pytest.mark.parametrize("suffix", FORMATS)
def test_our_own_columns_survive_every_format(tmp_path, suffix):
    first = GENERATED | {"weights": "0012", "dtype": "float32", "extra_body": '{"top_k": 1}', "prompt_version": 2}
    first |= {"method_label": "Own(cut=2)", "method_title": "Own (2)", "contrast": "x", "cut": 2.5, "is_on": True}
    first |= {"verdict": "ok", "detected": "fr", "rules_version": 3, "gold": "23", "code": "007", "spans": [[0, 2]]}
    second = GENERATED | {"answer": "", "finish": "unanswered", "unanswered": "400: too long", "gold": "24"}
    frame = pd.DataFrame([first, second])
    assert cells(ot.read_answers(ot.write(frame, tmp_path / f"a.{suffix}"))) == cells(frame)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_released_file_has_its_contrast_apart_from_its_passage(tmp_path, suffix):
    stored = pd.DataFrame([GENERATED] * 2).assign(family=["Anti-LM(x)", "Vanilla"], context=["x", None])
    rows = ot.read_answers(ot.write(stored, tmp_path / f"a.{suffix}"))
    assert cells(rows.filter(like="cont")) == [{"contrast": "x"}, {"contrast": None}]
    rows = ot.read_answers(ot.write(stored.assign(context_original="Un pont."), tmp_path / f"a.{suffix}"))
    assert cells(rows.filter(like="cont")) == [{"context": "Un pont.", "contrast": c} for c in ("x", None)]


def workbook(path, column, value, number_format):
    book = openpyxl.Workbook()
    book.active.append(["answer", "language", column])
    book.active.append(["Oui", "fr", value])
    book.active["C2"].number_format = number_format
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.25, "0%", "25%"),
        (0.125, "0%", "13%"),
        (0.071, "0.0%", "7.1%"),
        (2.5, "0.00", "2.50"),
        (7, "000", "007"),
        (-1234567, "#,##0", "-1,234,567"),
        (1889, "General", "1889"),
        (datetime.date(1969, 7, 20), "yyyy\\-mm\\-dd", "1969-07-20"),
    ],
)
def test_a_workbook_gives_what_its_user_saw(tmp_path, value, number_format, shown):
    assert ot.read_answers(workbook(tmp_path / "a.xlsx", "gold", value, number_format))["gold"][0] == shown


@pytest.mark.parametrize(("value", "number_format"), [(datetime.date(1969, 7, 20), "mm-dd-yy"), (0.5, "# ?/?")])
def test_a_format_that_cannot_be_shown_is_refused_where_it_matters(tmp_path, value, number_format):
    with pytest.raises(ot.InputError, match="cell C2: this gold is stored as"):
        ot.read_answers(workbook(tmp_path / "a.xlsx", "gold", value, number_format))
    assert str(value) in ot.read_answers(workbook(tmp_path / "a.xlsx", "made", value, number_format))["made"][0]


def test_a_column_without_a_name_is_kept_unless_it_numbers_the_rows(tmp_path):
    (tmp_path / "a.csv").write_text(",answer,language,,\n0,Oui,fr,mine,\n")
    assert cells(ot.read_answers(tmp_path / "a.csv")) == [{"answer": "Oui", "language": "fr", "column 4": "mine"}]


def test_a_spreadsheet_gets_no_formula(tmp_path):
    frame = pd.DataFrame({"=x": ["=1+1", "+a", "-a", "@a", " =a", "\t=a"]})
    assert {cell.data_type for (cell,) in openpyxl.load_workbook(ot.write(frame, tmp_path / "a.xlsx")).active} == {"s"}
    assert pd.read_csv(ot.write(frame, tmp_path / "a.csv"), header=None)[0].str.startswith("'").all()


def test_columns_language_and_aligned_text(tmp_path):
    (tmp_path / "a.csv").write_text("Frage,Antwort\nWie?,So\n")
    named = ot.read_answers(tmp_path / "a.csv", columns={"prompt": "Frage", "answer": "antwort"}, language="German")
    assert named.values.tolist() == [["Wie?", "So", "de"]]
    (tmp_path / "hyp.fr").write_text("un\u2028deux\n\ntrois\n", "utf-8")
    (tmp_path / "ref.fr").write_text("a\nb\n")
    assert ot.read_answers(tmp_path / "hyp.fr", language="fr")["answer"].tolist() == ["un\u2028deux", "", "trois"]
    with pytest.raises(ot.InputError, match="has 3 lines, but .* has 2"):
        ot.read_answers(tmp_path / "hyp.fr", language="fr", reference=tmp_path / "ref.fr")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no rows"),
        (b"answer\nOui\n", "no 'language' column"),
        (b"response,output,language\na,b,fr\n", "Both 'response' and 'output'"),
        (b"answer,language\nOui, oui,fr\n", "line 2, has 3 cells"),
        (b'answer,language\n"Oui,fr\nNon,fr\n', "Close the quote"),
        (b"answer,language\nOui,\n", "Row 1 of the answers"),
        (b'{"answer": "a", "language": "fr"}\n{"answer"\n', "is not valid JSON"),
    ],
)
def test_a_bad_file_gets_one_clear_line(tmp_path, capsys, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    assert main(["score", str(tmp_path / "a.csv")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_the_score_command(tmp_path, capsys):
    path = ot.write(
        ot.dataset("instructions", languages="fr,ja", limit=5)
        .rename(columns={"prompt": "output"})
        .drop(columns="question"),
        tmp_path / "a.xlsx",
    )
    assert main(["score", str(path), "--out", str(tmp_path / "s.jsonl")]) == 0
    assert "10 ok" in capsys.readouterr().out and set(ot.read_answers(tmp_path / "s.jsonl")["detected"]) == {"fr", "ja"}
    assert main(["score", str(path), "--out", str(path)]) == 2


def test_built_in_sets():
    assert ot.dataset("instructions").groupby("language").size().tolist() == [70] * 11
    dev, test = (ot.dataset("instructions", split=split) for split in ("dev", "test"))
    assert len(dev) + len(test) == 770 and not set(dev["question"]) & set(test["question"])
    assert ot.sample(test, 5)["question"].nunique() == 5 and len(ot.dataset("sentences", split="dev")) == 180


def test_public_sets(data_dir):
    def load(name, **options):
        return ot.dataset(name, data_dir=data_dir, **options)

    assert load("vicuna").groupby("language").size().tolist() == [70] * 9
    old, new = (load(name, languages="zho_Hans") for name in ("flores", "flores200"))
    assert len(old) == len(new) == 1012 and old["source_text"][0] == new["source_text"][0]
    assert load("lcb", languages="fr").groupby("task").size().to_dict() == {"crosslingual": 299, "monolingual": 300}
    assert load("alpaca", languages="en,de,zh").groupby("language").size().to_dict() == {
        "de": 8000,
        "en": 6382,
        "zh": 3000,
    }
    arc = load("m_arc", languages="fr")
    assert set(arc["options"].map(len)) == {3, 4, 5} and (arc["label"] < arc["options"].map(len)).all()


@pytest.fixture(scope="module")
def flores_200(tmp_path_factory):
    """A data folder in which each of FLORES-200's files holds its own code."""
    root = tmp_path_factory.mktemp("data")
    (folder := root / "flores" / "flores200_dataset" / "devtest").mkdir(parents=True)
    codes = (ROOT / "tests" / "flores200_codes.txt").read_text().split()
    for code in codes:
        (folder / f"{code}.devtest").write_text(f"{code}\n")
    return root, codes


def flores_files(root, languages):
    return ot.dataset("flores200", languages=languages, data_dir=root)["reference"].tolist()


def test_a_tag_loads_the_standard_language_of_flores_200(flores_200):
    """Where FLORES-101 has the language, this is the map between the two editions that FLORES-200 publishes."""
    standard = "fa pes_Arab ar arb_Arab zh zho_Hans ms zsm_Latn no nob_Latn sw swh_Latn az azj_Latn ps pbt_Arab"
    standard += " uz uzn_Latn lv lvs_Latn mn khk_Cyrl ne npi_Deva om gaz_Latn ku kmr_Latn ak aka_Latn ks kas_Arab"
    tags, codes = standard.split()[::2], standard.split()[1::2]
    assert flores_files(flores_200[0], tags) == codes
    assert flores_files(flores_200[0], ["Dari", "Twi", "zh-TW"]) == ["prs_Arab", "twi_Latn", "zho_Hant"]
    with pytest.raises(ot.InputError, match="fa and prs share the tag 'fa'"):
        flores_files(flores_200[0], ["pes_Arab", "prs_Arab"])


@pytest.mark.slow
def test_every_code_of_flores_200_loads_its_own_file(flores_200):
    root, codes = flores_200
    dialects = ["prs_Arab", "twi_Latn"]
    for asked in (dialects, [code for code in codes if code not in (*dialects, "eng_Latn")]):
        assert flores_files(root, asked) == asked


def test_dari_stays_dari_in_a_notebook(flores_200):
    from ontarget.notebook import inputs, parameters, scorer

    directions = parameters.convert("directions", "prs_Arab-en,en-prs_Arab,en-fa", list[parameters.Direction])
    pairs = [direction.split("-") for direction in directions]
    parts = [inputs.prompts("flores200", "test", 1, [target], flores_200[0], source) for source, target in pairs]
    rows = pd.concat(parts, ignore_index=True)
    assert rows["source_text"][0] == "prs_Arab" and rows["reference"].tolist() == ["eng_Latn", "prs_Arab", "pes_Arab"]
    wanted = parameters.convert("languages", "Dari", list[parameters.Language])
    rows = inputs.prompts("flores200", "test", 1, wanted, flores_200[0])
    assert rows[["language", "reference"]].values.tolist() == [["fa", "prs_Arab"]]
    scorer.Scorer([], "fasttext", wanted)  # it refuses a language that the detector does not know


def test_offline_says_which_file_goes_where(tmp_path):
    with pytest.raises(
        ot.InputError, match=f"save it as {tmp_path}/vicuna80/MultilingualSIFT/questions/questions_French"
    ):
        ot.dataset("vicuna", languages="fr", data_dir=tmp_path)


def test_downloads_are_pinned():
    archives = ["lcb/test_sets", "flores/flores101_dataset", "flores/flores200_dataset"]
    xquad = [f"xquad/xquad.{tag}.json" for tag in "en ar de el es hi ro ru th tr vi zh".split()]
    for path in (*archives, *xquad, "alpaca/en/alpaca_data.json"):
        assert len(downloads.source(path).sha256) == 64
    assert [downloads.source(path).unpack_to for path in archives] == ["lcb", "flores", "flores"]


def test_another_archive_in_the_benchmarks_place_is_refused(server, served, tmp_path):
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("test_sets/monolingual/aya/fr.csv", "prompt,language\nOù ?,fr\n")
    served["/a.zip"] = zipped.getvalue()
    with pytest.raises(ot.InputError, match="checksum is wrong"):
        downloads.fetch(dataclasses.replace(downloads.source("lcb/test_sets"), url=f"{server[0]}/a.zip"), None)


def tarred(*members):
    """A name is a file that says hi. A link is its name, type and target."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for member in members:
            info = tarfile.TarInfo(member if isinstance(member, str) else member[0])
            if isinstance(member, str):
                info.size = 2
            else:
                info.type, info.linkname = member[1:]
            tar.addfile(info, io.BytesIO(b"hi"))
    return archive.getvalue()


@pytest.fixture
def served():
    """The bodies at some paths of `server`."""
    return {}


@pytest.fixture
def server(monkeypatch, served):
    body, asked = tarred("./set/a.txt"), []

    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            time.sleep(1 if self.path == "/slow" else 0)
            with contextlib.suppress(OSError):
                self.send_response(404 if self.path == "/missing" else 200)
                self.send_header("Content-Length", str(len(whole := served.get(self.path, body))))
                self.end_headers()
                self.wfile.write({"/cut": body[:20], "/wrong": body[::-1]}.get(self.path, whole))

    monkeypatch.delenv("ONTARGET_OFFLINE")
    monkeypatch.setattr(downloads, "TIMEOUT", 0.5)
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", hashlib.sha256(body).hexdigest(), asked
        running.shutdown()


def test_a_download_happens_once(server):
    address, checksum, asked = server
    for _ in range(2):
        assert (
            downloads.fetch(downloads.Source("x/set", f"{address}/ok", checksum, "x"), None) / "a.txt"
        ).read_text() == "hi"
    assert asked == ["/ok"]


@pytest.mark.parametrize("kind", ["plain", "parent", "absolute", "folder link", "file link", "hard link", "zip"])
def test_archives_unpack_without_tarfiles_filter_and_stay_in_their_folder(server, served, tmp_path, monkeypatch, kind):
    def extractall(self, path=".", members=None, *, numeric_owner=False):  # as in Python 3.11.2
        unfiltered = {"filter": "fully_trusted"} if hasattr(tarfile, "data_filter") else {}
        return present(self, path, members, numeric_owner=numeric_owner, **unfiltered)

    present = tarfile.TarFile.extractall
    monkeypatch.setattr(tarfile.TarFile, "extractall", extractall)
    (mine := tmp_path / "mine.txt").write_text("mine")
    odd = {
        "parent": ["../../../mine.txt"],
        "absolute": [str(mine)],
        "folder link": [("set/out", tarfile.SYMTYPE, str(tmp_path)), "set/out/mine.txt"],
        "file link": [("set/out", tarfile.SYMTYPE, str(mine)), "set/out"],
        "hard link": [("set/out", tarfile.LNKTYPE, str(mine)), "set/out"],
    }
    served["/a.tar.gz"], zipped = tarred("./set/deep/a.txt", *odd.get(kind, [])), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        for name in ("set/deep/a.txt", *odd["parent"], *odd["absolute"]):
            archive.writestr(name, "hi")
    served["/a.zip"] = zipped.getvalue()
    source = downloads.Source("x/set", f"{server[0]}/a.{'zip' if kind == 'zip' else 'tar.gz'}", None, "x")
    if kind in ("parent", "absolute"):
        with pytest.raises(ot.InputError, match="leaves the folder"):
            downloads.fetch(source, None)
        assert not list((tmp_path / "cache").iterdir())
    else:
        assert (downloads.fetch(source, None) / "deep" / "a.txt").read_text() == "hi"
    assert mine.read_text() == "mine" and not [path for path in tmp_path.rglob("*") if path.is_symlink()]


@pytest.mark.parametrize("fault", ["cut", "wrong", "missing", "slow"])
def test_a_broken_download_leaves_nothing(server, tmp_path, fault):
    address, checksum, _ = server
    with pytest.raises(ot.InputError, match="Could not download"):
        downloads.fetch(downloads.Source("x/a.bin", f"{address}/{fault}", checksum if fault == "wrong" else None), None)
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize(
    ("name", "content", "column", "cells"),
    [
        ("a.csv", "question,answer,reference\nQuoi ?,a,b\n", "prompt", ["Quoi ?"]),
        ("a.csv", "source,hypothesis,reference\nWhat?,a,b\n", "source_text", ["What?"]),
        ("a.tsv", 'answer\tid\n"Bonjour\t1\nSalut"\t2\n', "answer", ['"Bonjour', 'Salut"']),
        ("a.csv", 'answer\n"a, b"\n\nc\n\n', "answer", ["a, b", "", "c"]),
        ("a.txt", "answer\nOui, oui\n", "answer", ["Oui, oui"]),
        ("a.csv", "```csv\nanswer,id\nOui,1\n```\n", "answer", ["Oui"]),
    ],
)
def test_shapes_that_invite_a_misreading(tmp_path, name, content, column, cells):
    (tmp_path / name).write_text(content)
    assert ot.read_answers(tmp_path / name, language="fr")[column].tolist() == cells


def test_a_questions_split_does_not_depend_on_the_others():
    rows = ot.dataset("instructions", languages="fr")
    assert set(ot.sample(rows[7:], split="dev")["id"]) == set(ot.sample(rows, split="dev")["id"]) - set(rows["id"][:7])


def test_half_a_character_in_a_file_of_answers_is_kept(tmp_path):
    lines = [
        r'{"answer": "Bonjour \ud83d", "prompt": "\ud83d", "language": "fr"}',
        r'{"language": "fr", "error": "cut at \ud83d"}',
    ]
    (tmp_path / "answers.jsonl").write_text("\n".join(lines))
    answers = ot.read_answers(tmp_path / "answers.jsonl")
    assert answers["answer"][0] == "Bonjour \ud83d" and answers["unanswered"][1] == "cut at \ufffd"
