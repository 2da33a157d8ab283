"""Multiple choice at length: its memory, token limit, saved results and processes, against plain forward passes."""

import errno
import gc
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import architectures
import ontarget as ot
import tiny
from conftest import TORCHRUN
from ontarget.analysis.continuations import loglikelihoods
from test_runs import fill_disk_after_one_write

OPTIONS = ["le chat noir dort sur la table du salon", "le chat", "non", "a", "un grand chien"]
ITEMS = pd.DataFrame(
    {"id": n, "language": "fr", "task": "m_arc", "prompt": f"Qui dort {n} fois ?", "options": OPTIONS, "label": n}
    for n in range(4)
)


def mark(model, items=ITEMS, **options):
    return ot.multiple_choice(model, items, ITEMS, **{"shots": 2, "seed": None} | options)


def scores(marked):
    return np.array(marked["loglikelihoods"].tolist())


def text_of(item, shots=()):
    solved = [f"Question: Qui dort {n} fois ?\nAnswer: {OPTIONS[n]}\n\n" for n in shots]
    return "".join(solved) + f"Question: {item['prompt']}\nAnswer:"


def option_tokens(model):
    return [tuple(model.tokenizer(f" {option}", add_special_tokens=False).input_ids) for option in OPTIONS]


@torch.no_grad()
def uncached(model, prefix, count=None):
    sums = []
    for option in option_tokens(model)[:count]:
        logits = model.network(input_ids=torch.tensor([[*prefix, *option[:-1]]]), use_cache=False).logits
        sums.append(logits[0, len(prefix) - 1 :].log_softmax(-1)[range(len(option)), list(option)].sum().item())
    return sums


@contextmanager
def passes(model):
    """The tokens that each forward pass reads."""
    seen = []
    with model.network.get_input_embeddings().register_forward_pre_hook(lambda _, ids: seen.append(ids[0].numel())):
        yield seen


def loaded(model):
    return "network" in vars(model.weights)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*tiny.SHAPES, *architectures.KINDS])
def test_every_architecture_equals_an_uncached_pass_for_each_option(kind, tmp_path):
    model = ot.load((tiny if kind in tiny.SHAPES else architectures).build(tmp_path, kind), device="cpu")
    prefix, options = model.tokenizer(text_of(ITEMS.iloc[3], [0, 1])).input_ids, option_tokens(model)
    assert scores(mark(model, ITEMS[3:]))[0] == pytest.approx(uncached(model, prefix), abs=2e-3)
    for length in (1, 14, 25, 26):  # windows, chunks and LongRoPE's short range end inside an option
        found = loglikelihoods(model.network, tuple(prefix[:length]), options[:2])
        assert found == pytest.approx(uncached(model, prefix[:length], 2), abs=2e-3), length


@pytest.mark.slow
def test_an_adapter_equals_an_uncached_pass(folders, tmp_path):
    model = ot.load(tiny.lora(tmp_path, folders("llama")[1]), device="cpu")
    prefix = model.tokenizer(text_of(ITEMS.iloc[3], [0, 1])).input_ids
    assert scores(mark(model, ITEMS[3:]))[0] == pytest.approx(uncached(model, prefix), abs=1e-3)


@pytest.mark.parametrize("kind", ["llama", "bloom", "gemma3_text", "lfm2"])
def test_a_prefix_is_read_once_and_an_option_in_one_pass_with_only_its_logits(pair, kind):
    model, made = pair(kind), []
    head = model.network.get_output_embeddings()
    with passes(model) as seen, head.register_forward_hook(lambda _, __, logits: made.append(logits.shape[1])):
        mark(model, ITEMS[3:])
    lengths = [len(option) for option in option_tokens(model)]
    assert seen == [len(model.tokenizer(text_of(ITEMS.iloc[3], [0, 1])).input_ids) - 1, *lengths]
    assert made == [1, *lengths]


@pytest.mark.parametrize(("kind", "caches"), [("llama", 1), ("bloom", 1), ("gemma3_text", 2)])
def test_memory_is_that_of_one_prefix_however_many_items_and_options(pair, kind, caches):
    model, held = pair(kind), []

    def weigh(*_):
        states = [x.untyped_storage() for x in gc.get_objects() if type(x) is torch.Tensor and x.ndim == 4]
        held.append(sum({state.data_ptr(): state.nbytes() for state in states}.values()))

    with model.network.register_forward_hook(weigh):
        gc.freeze()  # hides all that is alive already
        try:
            mark(model, shots=3)
        finally:
            gc.unfreeze()
    config = model.network.config
    tokens = len(model.tokenizer(text_of(ITEMS.iloc[3], [0, 1, 2]) + f" {OPTIONS[0]}").input_ids)
    one = 2 * config.num_hidden_layers * getattr(config, "num_key_value_heads", 4) * 8 * tokens * 4
    assert one / 2 < max(held) <= caches * one


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), MemoryError(), RuntimeError("MPS backend out of memory")])
def test_running_out_of_memory_is_one_clear_error(model, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(gc, "collect", lambda: 0)  # slow
    with model.network.register_forward_pre_hook(fail), pytest.raises(ot.InputError, match="row 0.*Lower max_tokens"):
        mark(model)


def test_other_errors_are_not_taken_for_lack_of_memory(model):
    with model.network.register_forward_pre_hook(lambda *_: torch.ones(2) @ torch.ones(3)), pytest.raises(RuntimeError):
        mark(model)


def test_as_many_whole_shots_are_kept_as_fit(model):
    longest = max(map(len, option_tokens(model)))
    for kept in ([0, 1, 2], [1, 2], [2]):
        prefix = model.tokenizer(text_of(ITEMS.iloc[3], kept)).input_ids
        exact, short = (mark(model, ITEMS[3:], shots=3, max_tokens=len(prefix) + longest - less) for less in (0, 1))
        assert [exact["shots"].item(), short["shots"].item()] == [len(kept), len(kept) - 1]
        assert scores(exact)[0] == pytest.approx(uncached(model, prefix), abs=1e-3)


@pytest.mark.parametrize(("max_tokens", "limit"), [(None, 2048), (3000, 3000)])
def test_a_model_with_no_limit_reads_2048_tokens_unless_told_otherwise(pair, max_tokens, limit):
    with pytest.raises(ot.InputError, match=f"the limit is {limit}"):
        mark(pair("bloom"), ITEMS[:1].assign(prompt="§" * 4000), max_tokens=max_tokens)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"max_tokens": 0}, "max_tokens must"),
        ({"max_tokens": "2048"}, "max_tokens must"),
        ({"num_processes": 0}, "num_processes must"),
        ({"items": ITEMS.assign(options=[OPTIONS] * 3 + [["non " * 3000]])}, "Row 3 is too long"),
        ({"items": ITEMS.assign(options=[OPTIONS] * 3 + [[]])}, "Row 3 has the options"),
        ({"items": ITEMS.assign(options="['a', 'b']")}, "list of texts"),
        ({"examples": ITEMS.assign(label=[0, 1, 2, 9])}, "label of example 4"),
        ({"examples": ITEMS.drop(columns="label")}, "column 'label'"),
        ({"shots": 4}, "Lower shots"),
        ({"run_dir": __file__}, "Cannot write"),
    ],
)
def test_bad_input_is_refused_before_the_model_loads(folders, change, said):
    model = ot.load(folders("llama")[0], device="cpu")
    with pytest.raises(ot.InputError, match=said):
        ot.multiple_choice(model, **{"items": ITEMS, "examples": ITEMS, "shots": 1} | change)
    assert not loaded(model)


def test_only_what_is_missing_or_torn_is_computed(model, folders, tmp_path):
    mark(model, ITEMS[:3], run_dir=tmp_path)
    (path,) = tmp_path.rglob("*.jsonl")
    path.write_bytes(path.read_bytes()[:-9])
    resumed = mark(model, run_dir=tmp_path)
    assert resumed.equals(mark(model)) and lines_saved(tmp_path) == [2, 3]
    fresh = ot.load(folders("llama")[0], device="cpu")
    assert mark(fresh, run_dir=tmp_path).equals(resumed) and not loaded(fresh)


def test_a_result_is_reused_only_for_the_same_weights_dtype_and_tokens(model, folders, tmp_path):
    rounded = ot.load(folders("llama")[0], device="cpu", dtype="bfloat16")
    item = ITEMS[3:]
    calls = [(model, item, {}), (model.base, item, {}), (rounded, item, {}), (model, item, {"shots": 1})]
    calls += [(model, item, {"max_tokens": 60}), (model, item.assign(task="m_mmlu"), {})]
    calls += [(model, item.assign(options=[OPTIONS[::-1]]), {})]
    first = [mark(reader, items, run_dir=tmp_path, **options) for reader, items, options in calls]
    assert len({marked["loglikelihoods"].item()[0] for marked in first}) == len(calls)
    for marked, (reader, items, options) in zip(first, calls):
        assert mark(reader, items, run_dir=tmp_path, **options).equals(marked)
    assert lines_saved(tmp_path) == [1] * len(calls)


def test_labels_are_checked_where_they_are_used(model):
    with pytest.raises(ot.InputError, match="label of row 0 must be a number"):
        mark(model, ITEMS.assign(label=ITEMS["label"].map(str)))
    examples = pd.concat([ITEMS, ITEMS.assign(language="de", label=9)])
    assert len(ot.multiple_choice(model, ITEMS[:1], examples, shots=1)) == 1


def test_format_1_is_found_again_with_nothing_computed(tmp_path):
    formats = Path(__file__).parent / "formats"
    model, folder = ot.load(formats / "1" / "base", device="cpu"), tmp_path / "run"
    stored = mark(model, run_dir=shutil.copytree(formats / "multiple_choice_1", folder))
    assert "network" not in vars(model.weights)
    assert scores(stored) == pytest.approx(scores(mark(model)), abs=1e-3)


def test_results_are_never_read_as_answers(model, instructions, tmp_path):
    mark(model, ITEMS[:1], run_dir=tmp_path)
    with pytest.raises(ot.InputError, match="not a run folder"):
        ot.read_run(tmp_path)
    answers = ot.generate(model, instructions[:2], ot.Vanilla(), max_new_tokens=1, run_dir=tmp_path, progress=False)
    mark(model, ITEMS[1:2], run_dir=tmp_path)
    assert sorted(ot.read_run(tmp_path)["id"]) == sorted(answers["id"])


def test_a_second_job_is_refused_and_the_folder_is_free_afterwards(model, tmp_path):
    second = model.network.register_forward_pre_hook(lambda *_: mark(model.base, run_dir=tmp_path).empty or None)
    with second, pytest.raises(ot.InputError, match="in use by another job") as kept_as_in_a_notebook:
        mark(model, run_dir=tmp_path)
    assert len(mark(model, ITEMS[:1], run_dir=tmp_path)) == 1 and kept_as_in_a_notebook


@pytest.mark.parametrize(("card", "said"), [('{"format": 99}', "format 99.*Upgrade"), ("{", "damaged")])
def test_an_unknown_format_is_refused(model, tmp_path, card, said):
    mark(model, ITEMS[:1], run_dir=tmp_path)
    path = tmp_path / "multiple_choice" / "marks.json"
    assert json.loads(path.read_bytes())["format"] == 1
    path.write_text(card)
    with pytest.raises(ot.InputError, match=said):
        mark(model, run_dir=tmp_path)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_a_clear_error_and_loses_nothing(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ot.InputError, match=os.strerror(errno.ENOSPC)):
        fill_disk_after_one_write(patch)
        mark(model, run_dir=tmp_path)
    assert mark(model, run_dir=tmp_path).equals(mark(model)) and lines_saved(tmp_path) == [1, 3]


def script(folder, *lines):
    ITEMS.to_pickle(folder / "items")
    start = [
        "import os, sys, pandas as pd, torch, ontarget as ot",
        "model, items = ot.load(sys.argv[1], device='cpu'), pd.read_pickle('items')",
    ]
    (folder / "job.py").write_text("\n".join([*start, *lines]))
    return "job.py"


def lines_saved(folder):
    return sorted(len(path.read_bytes().splitlines()) for path in folder.rglob("*.jsonl"))


@pytest.mark.slow
def test_a_killed_job_keeps_what_it_finished(model, tmp_path):
    job = script(
        tmp_path,
        "left, forward = iter(range(14, -1, -1)), torch.nn.Embedding.forward",
        "torch.nn.Embedding.forward = lambda *given: forward(*given) if next(left) else os.kill(os.getpid(), 9)",
        "ot.multiple_choice(model, items, items, shots=2, seed=None, run_dir='run')",
    )
    assert subprocess.run([sys.executable, job, model.name], cwd=tmp_path, timeout=200).returncode == -signal.SIGKILL
    assert mark(model, run_dir=tmp_path / "run").equals(mark(model)) and lines_saved(tmp_path) == [2, 2]


@pytest.mark.slow
def test_workers_share_the_items(model, tmp_path):
    marked = mark(model, ITEMS[:3], run_dir=tmp_path, num_processes=2)
    assert scores(marked) == pytest.approx(scores(mark(model, ITEMS[:3])), abs=1e-3) and lines_saved(tmp_path) == [1, 2]


@pytest.mark.slow
def test_processes_under_torchrun_share_the_items_and_each_gets_all(model, tmp_path):
    job = script(
        tmp_path,
        "ot.multiple_choice(model, items[:1], items, shots=2, seed=None, run_dir='run')",
        "marked = ot.multiple_choice(model, items, items, shots=2, seed=None, run_dir='run')",
        "marked.to_pickle('marked' + os.environ['RANK'])",
    )
    subprocess.run([*TORCHRUN, job, model.name], cwd=tmp_path, check=True, timeout=200)
    assert lines_saved(tmp_path) == [1, 1, 2]
    for rank in "01":
        assert scores(pd.read_pickle(tmp_path / f"marked{rank}")) == pytest.approx(scores(mark(model)), abs=1e-3)
