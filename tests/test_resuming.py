"""Run folders whose prompts change, and folders that have met with a mishap."""

import contextlib
import json
import random
import resource
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import ontarget as ot
from ontarget.storage import replacing
from test_decoding import results, run
from test_runs import SWEEP, computed
from test_training import RECIPE, ROWS, weights

TEXTS = dict(zip("ABCDE", ot.dataset("instructions", languages="fr", limit=5)["prompt"]))
LETTERS = {text: letter for letter, text in TEXTS.items()}


def asking(letters, **columns):
    return pd.DataFrame({"prompt": [TEXTS[letter] for letter in letters], "language": "fr", **columns})


def held(folder):
    return "".join(sorted(ot.read_run(folder)["prompt"].map(LETTERS)))


@pytest.mark.parametrize("search", [{}, {"temperature": 1.0}])
def test_any_series_of_calls_computes_each_answer_once_and_loses_none(model, tmp_path, search):
    rng, known = random.Random(0), {}
    for _ in range(12):
        letters, method = rng.sample(list(TEXTS), rng.randint(1, 4)), rng.choice(SWEEP)
        answers = run(model, asking(letters), method, run_dir=tmp_path, max_new_tokens=3, **search)
        assert bool(computed(answers)) == any((letter, method.label) not in known for letter in letters)
        assert answers["id"].tolist() == answers["question"].tolist() == [str(n + 1) for n in range(len(letters))]
        for letter, tokens in zip(letters, answers["token_ids"]):
            assert known.setdefault((letter, method.label), tokens) == tokens
        stored = ot.read_run(tmp_path)
        assert dict(zip(zip(stored["prompt"].map(LETTERS), stored["method"]), stored["token_ids"])) == known
        assert not stored.duplicated(list(stored.filter(["prompt", "method", "prompt_version"]))).any()
        assert len(stored[["id", "question", "prompt"]].drop_duplicates()) == stored["question"].nunique()
        assert stored["question"].nunique() == stored["prompt"].nunique()


def test_questions_and_sets_of_the_users_own_stay(model, tmp_path):
    for letters in ("ABC", "CB", "DACB"):
        answers = run(model, asking(letters, question=list(letters)), ot.Vanilla(), run_dir=tmp_path)
        assert "".join(answers["question"]) == letters and bool(computed(answers)) == (letters != "CB")
    assert "".join(sorted(ot.read_run(tmp_path)["question"])) == held(tmp_path) == "ABCD"
    run(model, asking("A", set="test"), ot.Vanilla(), run_dir=tmp_path)
    assert held(tmp_path) == "AABCD"


def test_a_prompt_that_is_asked_twice_keeps_both_samples(model, tmp_path):
    for letters in ("AB", "BB", "BB", "B"):
        answers = run(model, asking(letters), ot.Vanilla(), run_dir=tmp_path, temperature=2)
        assert answers["answer"].is_unique
    assert held(tmp_path) == "ABB" and not computed(answers)


@pytest.mark.parametrize("change", [{"prompt": TEXTS["C"]}, {"system": "Sois bref."}, {"context": "Il pleut."}])
def test_an_edited_prompt_is_never_paired_with_the_old_one(model, tmp_path, change):
    prompts = asking("AB", id=["a", "b"])
    run(model, prompts, SWEEP, run_dir=tmp_path)
    run(model, prompts[:1].assign(**change), SWEEP[0], run_dir=tmp_path)
    stored = ot.read_run(tmp_path)
    assert stored.groupby("question").size().to_dict() == {"a": 2, "a~2": 1, "b": 2}


@pytest.mark.parametrize("method", [ot.Vanilla(), ot.Retry(tries=2)], ids=["sampling", "retry"])
def test_without_ids_a_sample_does_not_depend_on_its_rows_place(model, method):
    search = {} if isinstance(method, ot.Retry) else {"temperature": 1.0}
    forward, backward = (run(model, asking(letters), method, **search) for letters in ("ABCD", "DCB"))
    assert forward["token_ids"][1:].tolist() == backward["token_ids"][::-1].tolist()


def test_a_damaged_line_is_reported_and_a_copy_changes_nothing(model, tmp_path):
    whole = results(run(model, asking("ABC"), ot.Vanilla(), run_dir=tmp_path, batch_size=2))
    assert json.loads(next(tmp_path.glob("answers-*.json")).read_bytes())["batch_size"] == 2
    path = next(tmp_path.glob("*.jsonl"))
    lines = path.read_bytes().splitlines(True)
    path.write_bytes(lines[0] + lines[1][:50] + b"\n" + lines[2])
    with pytest.warns(UserWarning, match="1 damaged lines, the first at line 2"):
        assert len(ot.read_run(tmp_path)) == 2
        assert results(run(model, asking("ABC"), ot.Vanilla(), run_dir=tmp_path)) == whole
    path.write_bytes(lines[0] + lines[2])
    for name in ("answers-old-copy.jsonl", f"{path.stem} (1).jsonl"):
        shutil.copy(path, tmp_path / name)
    run(model, asking("ABCD"), ot.Vanilla(), run_dir=tmp_path, max_new_tokens=2)
    assert held(tmp_path) == "AABBCCD"


def test_a_folder_is_replaced_whole_and_what_a_killed_writer_left_is_removed(tmp_path):
    (target := tmp_path / "merged").mkdir()
    (target / "old").touch()
    code = "import os, sys, pathlib\nfrom ontarget.storage import replacing\n"
    code += "with replacing(pathlib.Path(sys.argv[1])) as new: new.mkdir(); os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", code, target])
    assert len(list(tmp_path.iterdir())) == 2 and [path.name for path in target.iterdir()] == ["old"]
    with replacing(target) as partial:
        partial.mkdir()
        (partial / "new").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["merged", "new"]


@contextlib.contextmanager
def room_for(size):
    """No file may grow past this many bytes."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_leaves_the_earlier_figure_and_table(tmp_path):
    scored = ot.score(asking("AB").assign(answer=["Ce train va vers le sud.", "This train goes south."]))
    for draw in (ot.plot.verdicts, lambda rows: ot.table(ot.summarize(rows, metrics="on_target"))):
        draw(scored).save(tmp_path / "a")
        before, other = {path: path.read_bytes() for path in tmp_path.iterdir()}, draw(scored[:1])
        with pytest.raises(ot.InputError, match="Cannot write to .*File too large"), room_for(300):
            other.save(tmp_path / "a")
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.fixture(scope="module")
def trained(pair, tmp_path_factory):
    """A run that was stopped after two of its three steps, and the weights that it would have reached."""

    def stop(model, step, *_):
        if step == 3:
            raise KeyboardInterrupt

    root, recipe = tmp_path_factory.mktemp("trained"), replace(RECIPE, max_steps=3, batch_size=1)
    ot.train(pair(), ROWS, root / "whole", recipe=recipe)
    with pytest.raises(KeyboardInterrupt):
        ot.train(pair(), ROWS, root / "stopped", recipe=recipe, probes=stop)

    def finish(folder):
        ot.train(pair(), ROWS, folder, recipe=recipe)
        assert weights(folder).allclose(weights(root / "whole"), atol=1e-6)

    return root, finish


@pytest.mark.parametrize("torn", ["adapter_model.safetensors", "optimizer.pt", "rng_state.pth"])
def test_a_torn_checkpoint_gives_way_to_the_one_before(trained, tmp_path, torn):
    saved = shutil.copytree(trained[0] / "stopped", tmp_path / "run") / "checkpoints"
    shutil.copytree(saved / "checkpoint-2", saved / "checkpoint-2 copy")
    (saved / "checkpoint-best.zip").touch()
    path = saved / "checkpoint-2" / torn
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.warns(UserWarning, match="checkpoint-2 is torn") as said:
        trained[1](tmp_path / "run")
    assert not any("checkpoint-1" in str(warning.message) for warning in said)


@pytest.mark.parametrize("fits", [None, "adapter_model.safetensors"])
def test_a_full_disk_in_training_is_one_error_and_the_run_goes_on(trained, tmp_path, fits):
    last = shutil.copytree(trained[0] / "stopped", tmp_path / "run") / "checkpoints" / "checkpoint-2"
    before = {path: path.read_bytes() for path in last.iterdir()}
    with (
        pytest.raises(ot.InputError, match="Cannot write to"),
        room_for((last / fits).stat().st_size if fits else 8000),
    ):
        trained[1](tmp_path / "run")
    assert {path: path.read_bytes() for path in last.iterdir()} == before
    with pytest.warns(UserWarning, match="checkpoint-3 is torn"):
        trained[1](tmp_path / "run")


def test_a_run_whose_weights_are_gone_is_not_complete(trained, tmp_path):
    folder = shutil.copytree(trained[0] / "whole", tmp_path / "run")
    (folder / "adapter_model.safetensors").unlink()
    with pytest.raises(ot.InputError, match="weights"):
        ot.load(folder)
    with pytest.warns(UserWarning, match="missing or damaged"):
        trained[1](folder)
