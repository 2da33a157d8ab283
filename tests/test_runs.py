"""Run folders, and several processes."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import pandas as pd
import psutil
import pytest

import ontarget as ot
import tiny
from conftest import ROOT, TORCHRUN
from ontarget.storage import Journal
from test_decoding import results, run

SWEEP = ot.sweep(ot.AntiLM, gamma=[0.2, 0.8])


def computed(answers):
    return answers.attrs["tokens"]["computed"]


def saved(folder):
    return sum(path.read_bytes().count(b"\n") for path in folder.glob("*.jsonl"))


def fill_disk_after_one_write(patch):
    append = Journal.append

    def then_full(journal, records):
        append(journal, records)
        journal._file.close()
        journal._file = open("/dev/full", "wb")  # noqa: SIM115

    patch.setattr(Journal, "append", then_full)


def test_only_what_is_missing_is_computed(model, sentences, tmp_path):
    run(model, sentences[:2], SWEEP, run_dir=tmp_path)
    more = [*SWEEP, ot.AntiLM(0.5)]
    assert results(run(model, sentences, more, run_dir=tmp_path)) == results(run(model, sentences, more))
    again = run(fresh := ot.load(model.name), sentences[::-1], more, run_dir=tmp_path, batch_size=1)
    assert saved(tmp_path) == 12 and not computed(again) and "network" not in vars(fresh.weights)
    made = json.loads(next(tmp_path.glob("answers-*.json")).read_text())
    assert made["weights"].startswith("sha256:") and {"dtype", "seed", "libraries"} <= set(made)


def test_no_change_reuses_an_old_row(sentences, tmp_path):
    folder, runs = tiny.build(tmp_path / "model"), tmp_path / "run"

    def again(prompts=sentences[:1], method=SWEEP[0], dtype="auto", **options):
        return computed(run(ot.load(folder, dtype=dtype), prompts, method, run_dir=runs, **options))

    assert again() and not again()
    assert (
        again(dtype="bfloat16") and again(max_new_tokens=7) and again(num_beams=2) and again(method=ot.AntiLM(0.2, "u"))
    )
    assert again(temperature=1) and again(temperature=1, seed=1) and again(sentences[:1].assign(source_text="Oui."))
    (folder / "generation_config.json").write_text('{"eos_token_id": [1, 9]}')
    assert again()
    stale = ot.load(folder)
    tiny.build(folder, seed=7)
    assert again()
    with pytest.raises(ot.InputError, match="changed after ot.load"):
        run(stale, sentences, SWEEP, run_dir=runs)


def sizes(stored, **options):
    return ot.summarize(ot.score(stored), metrics="on_target", by="method", **options)["n"].tolist()


def test_read_run_gives_all_that_is_stored_and_no_summary_merges_it(instructions, tmp_path):
    folder, prompts = tiny.build(tmp_path / "model"), instructions[:2]
    calls = [run(ot.load(folder), prompts, ot.Vanilla(), run_dir=tmp_path, max_new_tokens=n) for n in (8, 2)]
    calls.append(run(ot.load(folder, dtype="bfloat16"), prompts, ot.Vanilla(), run_dir=tmp_path))
    calls.append(run(ot.load(tiny.build(folder, seed=7)), prompts, ot.Vanilla(), run_dir=tmp_path))
    stored = ot.read_run(tmp_path)
    apart = ["weights", "dtype", "max_new_tokens", "id"]
    expected = pd.concat(calls).sort_values(apart, ignore_index=True)
    pd.testing.assert_frame_equal(stored.sort_values(apart, ignore_index=True), expected, check_like=True)
    assert sizes(stored) == [2, 2, 2, 2]


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize(("column", "is_read"), [("system", True), ("context", True), ("gold", False)])
def test_changed_prompts_are_a_version_of_their_own(model, tmp_path, has_ids, column, is_read):
    prompts = ot.dataset("instructions", languages="fr", limit=4).assign(**{column: "un"})
    prompts = prompts if has_ids else prompts.drop(columns=["id", "question"])
    changed = prompts.assign(**{column: ["deux", "deux", "deux", "un"]})
    first = run(model, prompts, ot.Vanilla(), run_dir=tmp_path)
    assert "prompt_version" not in ot.read_run(tmp_path)
    second = run(model, changed, ot.Vanilla(), run_dir=tmp_path)
    assert bool(computed(second)) == is_read and not computed(run(model, prompts, ot.Vanilla(), run_dir=tmp_path))
    stored = ot.read_run(tmp_path)
    for version, answers in ((1, first), (2, second)):
        rows = stored[stored["prompt_version"] == version]
        assert sorted(zip(rows[column], rows["answer"])) == sorted(zip(answers[column], answers["answer"]))
    assert sizes(stored) == [4, 4] and sizes(stored, pool=["prompt_version"]) == [8]


def test_a_column_that_decides_nothing_is_brought_up_to_date(model, instructions, tmp_path):
    for topic in ("old", "new"):
        run(model, instructions.assign(topic=topic), ot.Vanilla(), run_dir=tmp_path)
    assert ot.read_run(tmp_path)["topic"].tolist() == ["new"] * len(instructions)


def test_what_decides_answers_and_has_no_column_is_a_version_of_the_method(folders, instructions, tmp_path):
    run(ot.load(folders()[0]), instructions[:1], ot.Vanilla(), run_dir=tmp_path)
    run(ot.load(folders()[0], frame="alpaca"), instructions[:2], ot.Vanilla(), run_dir=tmp_path)
    assert ot.read_run(tmp_path)["method_version"].tolist() == [1, 2, 2]


def test_one_folder_under_several_names_is_one_model(instructions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tiny.build(tmp_path / "m")
    work = [computed(run(ot.load(name), instructions, ot.Vanilla(), run_dir="run")) for name in ("./m", folder, "m")]
    assert work[0] and work[1:] == [0, 0] and ot.read_run("run")["model"].tolist() == ["m"] * len(instructions)


def test_an_edit_in_memory_and_an_edit_of_a_methods_code_are_seen(folders, instructions, tmp_path):
    model = ot.load(folders()[0])

    def with_bonus(bonus):
        space = {"ot": ot, "dataclass": dataclass, "__name__": __name__}
        lines = ["@dataclass(frozen=True)", "class Mine(ot.Method):", "    version = '1'"]
        exec("\n".join([*lines, f"    def term(self, step): return step.mask('x', lambda: [70]) * {bonus}"]), space)
        return run(model, instructions[:2], space["Mine"](), run_dir=tmp_path)

    assert computed(with_bonus(0.0)) and not computed(with_bonus(0.0))
    assert with_bonus(99.0)["token_ids"].tolist() == [[70] * 8] * 2
    model.network.lm_head.weight.data.neg_()
    assert computed(with_bonus(0.0))
    assert ot.read_run(tmp_path).groupby(["weights", "method_version"]).size().tolist() == [2, 2, 2]


def test_a_users_method_is_reused_only_under_its_own_version(model, sentences, tmp_path):
    def again(**attributes):
        mine = dataclass(frozen=True)(type("Mine", (ot.AntiLM,), attributes))
        return computed(run(model, sentences, mine(), run_dir=tmp_path))

    assert again() and again() and again(version="a") and not again(version="a") and again(version="b")


def test_a_torn_record_is_redone(model, sentences, tmp_path):
    whole = results(run(model, sentences, SWEEP, run_dir=tmp_path))
    path = next(tmp_path.glob("*.jsonl"))
    path.write_bytes(path.read_bytes()[:-30])
    assert results(run(model, sentences, SWEEP, run_dir=tmp_path)) == whole and saved(tmp_path) == 8


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_a_clear_error(model, sentences, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ot.InputError, match=os.strerror(errno.ENOSPC)):
        fill_disk_after_one_write(patch)
        run(model, sentences, SWEEP, run_dir=tmp_path, batch_size=1)
    assert 0 < len(ot.read_run(tmp_path)) < 8
    assert results(run(model, sentences, SWEEP, run_dir=tmp_path)) == results(run(model, sentences, SWEEP))


def test_a_newer_format_is_refused_by_name(model, sentences, tmp_path):
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(ot.InputError, match="run format 99"):
        run(model, sentences, SWEEP, run_dir=tmp_path)


def test_format_1_opens_and_is_reused(tmp_path):
    """Every later version must pass this with the folders as they are."""
    root = shutil.copytree(ROOT / "tests" / "formats" / "1", tmp_path / "1")
    stored = ot.read_run(root / "run").sort_values(["id", "method"])
    assert len(stored) == 4 and set(stored["method"]) == {"Vanilla", "PED(alpha=0.01)"}
    model, prompts = (
        ot.load(root / "adapter", base=root / "base"),
        stored[["id", "prompt", "language"]].drop_duplicates(),
    )
    reused = run(model, prompts, [ot.PED(), ot.Vanilla()], run_dir=root / "run")
    assert not computed(reused) and results(reused) == results(stored) == results(
        run(model, prompts, [ot.PED(), ot.Vanilla()])
    )


@pytest.mark.parametrize(("release", "passage"), [("ab21b3b", None), ("d04135e", "Il pleut.")])
def test_a_much_used_folder_of_format_1_opens_whole_and_is_reused_where_that_is_safe(release, passage, tmp_path):
    """`tests/formats/README.md` lists the calls that made it."""
    folder = shutil.copytree(ROOT / "tests" / "formats" / f"run_1_{release}", tmp_path / "run")
    model = ot.load(ROOT / "tests" / "formats" / "1" / "base")

    def distinct_answers():
        """The second call put "Trois ?" in the place of "Un ?", so some answers are in two versions."""
        rows = ot.read_run(folder)
        return rows.drop_duplicates(["id", "prompt", "method", "temperature", "max_new_tokens", "answer"])

    stored = distinct_answers()
    greedy = stored[stored["temperature"].isna() & (stored["max_new_tokens"] == 8)]
    assert set(stored.loc[stored["prompt"] == "Trois ?", "prompt_version"]) == {2}
    assert (len(stored), len(greedy)) == (11, 8) and set(stored["dtype"]) == {"float32"}
    assert set(greedy.get("context", [None])) == {passage} and set(greedy["contrast"].dropna()) == {"x"}

    prompts = pd.DataFrame({"prompt": ["Trois ?", "Deux ?", "Un ?", "Un ?"], "language": "fr", "context": passage})
    reused = run(model, prompts, [ot.Vanilla(), ot.AntiLM()], run_dir=folder)
    assert not computed(reused) and results(reused) == results(run(model, prompts, [ot.Vanilla(), ot.AntiLM()]))
    assert sorted(distinct_answers()["answer"]) == sorted(stored["answer"])
    assert computed(run(model, prompts[2:3], ot.Vanilla(), run_dir=folder, temperature=1))  # seeded by its row number
    assert len(distinct_answers()) == 12


SLOW = """
import dataclasses, sys, time, ontarget as ot
@dataclasses.dataclass(frozen=True)
class Slow(ot.Method):
    version = "1"
    def term(self, step):
        time.sleep(0.05)
        return 0.0
prompts = ot.dataset("instructions", languages="fr", limit=40)
ot.generate(ot.load(sys.argv[1]), prompts, Slow(), max_new_tokens=8, batch_size=1, run_dir=sys.argv[2], num_processes=2)
"""


@pytest.mark.slow
def test_kill_9_loses_nothing_and_leaves_no_process(model, tmp_path):
    job = subprocess.Popen([sys.executable, "-c", SLOW, model.name, tmp_path])
    while saved(tmp_path) < 3 and job.poll() is None:
        time.sleep(0.05)
    prompts, workers = ot.dataset("instructions", languages="fr", limit=40), psutil.Process(job.pid).children()
    with pytest.raises(ot.InputError, match="in use by another job"):
        run(model, prompts, ot.Vanilla(), run_dir=tmp_path)
    job.send_signal(signal.SIGKILL)
    job.wait()
    _, alive = psutil.wait_procs(workers, timeout=5)
    assert len(workers) == 2 and all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    assert 3 <= saved(tmp_path) < 40
    exec(SLOW.partition("prompts =")[0], space := {"__name__": "__main__"})
    assert results(run(model, prompts, space["Slow"](), run_dir=tmp_path)) == results(run(model, prompts, ot.Vanilla()))
    assert saved(tmp_path) == 40


def test_two_processes_give_the_answers_of_one(model, sentences):
    methods = [*SWEEP, ot.PED()]
    assert run(model, sentences, methods, num_processes=2, temperature=1).equals(
        run(model, sentences, methods, temperature=1)
    )


@pytest.mark.slow
def test_a_failed_worker_fails_the_call_with_its_own_message(model, sentences):
    class Failing(ot.Method):
        def term(self, step):
            return 1 / (os.environ["RANK"] == "0")

    with pytest.raises(RuntimeError, match="Worker 1 failed: ZeroDivisionError"):
        run(model, sentences, Failing(), num_processes=2)
    assert not [child for child in psutil.Process().children() if "ontarget.models.processes" in child.cmdline()]


@pytest.mark.slow
def test_the_same_call_runs_under_torchrun(model, sentences, tmp_path):
    script = tmp_path / "sweep.py"
    script.write_text(
        "import sys, ontarget as ot\n"
        "prompts = ot.dataset('sentences', source_language='fr', languages='en,de', limit=2)\n"
        "assert len(ot.generate(ot.load(sys.argv[1]), prompts, ot.PMI(), max_new_tokens=8, run_dir=sys.argv[2])) == 4\n"
    )
    subprocess.run([*TORCHRUN, script, model.name, tmp_path / "run"], check=True, timeout=200)
    assert len(list((tmp_path / "run").glob("*.jsonl"))) == 2
    assert sorted(results(ot.read_run(tmp_path / "run"))) == sorted(results(run(model, sentences, ot.PMI())))


@pytest.mark.parametrize("ids", [{}, {"id": ["101", "102", "103"]}])
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_a_reworded_prompt_is_a_new_version_and_an_added_one_is_not(model, tmp_path, ids, order):
    prompts = ot.dataset("instructions", languages="fr", limit=3)[["prompt", "language"]].assign(**ids)
    for rows in (prompts[:2], prompts):
        run(model, rows, ot.Vanilla(), run_dir=tmp_path)
    assert sizes(ot.read_run(tmp_path)) == [3]
    reworded = prompts.assign(prompt=prompts["prompt"] + ["", "", " Sois bref."])
    run(model, reworded.iloc[order], ot.Vanilla(), run_dir=tmp_path)
    assert sizes(ot.read_run(tmp_path)) == [3, 3]


def test_a_network_that_was_cast_names_its_new_dtype(folders, instructions):
    model = ot.load(folders()[0], device="cpu")
    model.network.bfloat16()
    assert set(run(model, instructions[:1], ot.Vanilla())["dtype"]) == {"bfloat16"}
