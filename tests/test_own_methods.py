"""A user's methods get their own masks and their own stored answers."""

import math
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, make_dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import ontarget as ot
from ontarget.storage import DATA
from ontarget.values import digest
from ontarget.verdicts.detectors import get_detector
from test_decoding import expected, results, run

PARALLEL = ot.dataset("instructions", languages="en,fr,zh").groupby("language").tail(3)


@dataclass(frozen=True)
class Only(ot.Method):
    token: int = 70

    def term(self, step):
        return torch.where(step.mask("stop", lambda: [self.token]), 0.0, -math.inf)


def test_a_mask_belongs_to_one_setting_in_one_call(model, instructions):
    def said(methods):
        return [set(ids) for ids in run(model, instructions[:1], methods, max_new_tokens=2)["token_ids"]]

    assert said([Only(70), Only(80)]) == [{70}, {80}] and said(Only(90)) == [{90}]
    assert said(Only(70) + Only(80)) == [set()]  # each part forbids what the other allows


def test_a_users_key_does_not_replace_peds(model, instructions):
    @dataclass(frozen=True)
    class Idle(ot.PED):
        def term(self, step):
            step.mask("stop", lambda: [70]), step.mask("any stop", lambda: [70])
            return super().term(step)

    answers = run(model, instructions, [Idle(), ot.PED()], max_new_tokens=12)
    assert results(answers[::2]) == results(answers[1::2]) == expected(model, instructions, [ot.PED()], 12)


def test_a_subclass_that_reads_t_gets_one_length_at_a_time():
    @dataclass(frozen=True)
    class Fading(ot.PMI):
        def term(self, step):
            return super().term(step) / step.t

    @dataclass(frozen=True)
    class Renamed(ot.PMI):
        pass

    assert Fading().reads_t and (Fading() + ot.PED()).reads_t
    assert not Renamed().reads_t and not (Renamed() + ot.AntiLM() + ot.Vanilla()).reads_t


@pytest.mark.parametrize("extra", [ot.Vanilla(), ot.Steer(0, 2.0, PARALLEL)])
def test_the_main_stream_may_be_the_bases(model, folders, instructions, extra):
    class Untuned(ot.Method):
        def streams(self, row):
            return {"model": replace(row.main, base=True)}

    base = ot.load(folders()[1], device="cpu")
    ours = run(model, instructions, Untuned(style="raw") + extra.under("raw"), max_new_tokens=3)["token_ids"]
    theirs = run(base, instructions, extra.under("raw"), max_new_tokens=3)["token_ids"]
    comparable = [max(ids, default=0) < 600 and 3 not in ids for ids in theirs]  # the base is wider, and stops later
    assert sum(comparable) > 3 and ours[comparable].tolist() == theirs[comparable].tolist()


@dataclass(frozen=True)
class Holding(ot.Method):
    shown: object = field(default=None, repr=False)
    log: object = field(default=None, repr=False, compare=False)
    version = "1"

    def term(self, step):
        return self.shown(step.logp) if callable(self.shown) else 0.0


def test_two_modules_that_print_alike_share_no_answers(model, instructions, tmp_path):
    first, second = (Holding(torch.nn.Linear(600, 600)) for _ in range(2))
    with pytest.warns(UserWarning, match="'shown' of Holding holds a Linear"):
        stored = [results(run(model, instructions, method, run_dir=tmp_path)) for method in (first, second)]
    assert stored[0] != stored[1] == results(run(model, instructions, second))


@dataclass
class Box:
    inside: object = field(repr=False)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: torch.zeros(5000).index_fill(0, torch.tensor(2500), n),
        lambda n: {"a": [np.array([n])]},
        lambda n: pd.Series([1], index=[n]),
        lambda n: pd.Series([n, 0], index=["a", "a"]),
        lambda n: pd.DataFrame({"a": [1]}, index=[n]),
        lambda n: {Path(str(n))},
        lambda n: {1: n, "a": 0, (2, 3): 0},
        lambda n: Holding(n),
        Box,
    ],
)
def test_an_identity_tells_settings_apart(make):
    one, again, two = (digest(Holding(make(n), log=object()).identity) for n in (1, 1, 2))
    assert one == again != two


@pytest.mark.parametrize("value", [lambda x: x, object(), [torch.nn.ReLU()], Box(print), Only()])
def test_what_cannot_be_fingerprinted_is_never_reused(value):
    with pytest.warns(UserWarning, match="not reused"):
        assert Holding(value).identity is None


TITLES = [
    (ot.Vanilla(), "Vanilla"),
    (ot.Vanilla(style="TLP_out"), "Language prompt"),
    (ot.Vanilla(style="raw"), "Vanilla [raw]"),
    (ot.AntiLM(), "Anti-LM (γ = 0.3)"),
    (ot.AntiLM(0.5, "u", style="basic_en"), "Anti-LM (instruction, γ = 0.5), English instruction"),
    (ot.PMI(), "PMI (source, α = 0.1)"),
    (ot.PED(1e-3, "same", False), "PED (α = 0.001, base view same, let stop False)"),
    (ot.ScriptBoost(math.inf), "Script boost (bonus ∞)"),
    (ot.AdaptiveScriptBoost(), "Adaptive boost (bonus 5, margin 0.8)"),
    (ot.Steer(3, style="{prompt}!"), "Steering (layer 3, strength 1) [{prompt}!]"),
    ((ot.PED() + ot.LCD()).under("ELP"), "PED (α = 0.01) + LCD (weight 0.5), English language prompt"),
    (ot.Guard(ot.AntiLM()), "Guard (candidates 16) over Anti-LM (γ = 0.3)"),
    (ot.Retry(detector="fasttext", style="SLP"), "Retry (tries 4, detector fasttext), system prompt"),
    (Only(), "Only (token 70)"),
]


@pytest.mark.parametrize(("method", "title"), TITLES)
def test_a_title_is_for_readers(method, title):
    assert method.title == title


def test_a_users_method_may_name_itself():
    @dataclass(frozen=True)
    class Named(ot.ScriptBoost):
        display_name = "My boost"

    class Titled(ot.Method):
        title = "my Steer run"

    class Unnamed(ot.ScriptBoost):
        pass

    method = ot.Guard(Named(2) + Titled() + Unnamed())
    assert method.title == "Guard (candidates 16) over My boost (bonus 2) + my Steer run + Unnamed (bonus 5)"


def test_citations_name_each_paper_once_and_are_in_the_bibliography():
    method = ot.LiBS(ot.AntiLM() + ot.PMI() + ot.PED() + ot.LCD() + ot.AdaptiveScriptBoost() + ot.Steer(0))
    authors = [re.match(r"\D+", key)[0] for key in method.citations]
    assert authors == ["yang", "sia", "zhang", "sennrich", "ukarapol", "sterz"]
    assert all(f"{{{key}," in (DATA / "references.bib").read_text("utf-8") for key in method.citations)
    assert ot.Guard().citations == Only().citations == ()


CELL = """
import functools, math, re, torch, ontarget as ot
from dataclasses import dataclass, field
SCALE = 2.0
BIAS = torch.tensor([1.0, 2.0])
WORDS = {"le", "la", "les"}
class Helper:
    def __init__(self, power):
        self.power = power
    def __call__(self, value):
        return value ** self.power
HELPER = Helper(4)
@functools.cache
def fade(t, floor=0.25):
    return max(floor, math.exp(-t)) if t < 9 else fade(t - 1)
def adding(amount):
    return lambda value: value + amount
shift = adding(6)
class Mixin:
    @property
    def sign(self):
        return -1
@dataclass(frozen=True)
class Mine(Mixin, ot.Method):
    weight: float = 0.5
    hidden: int = field(default=7, repr=False)
    version = "1"
    limit = 30
    @functools.cached_property
    def pattern(self):
        return re.compile("[a-z]")
    @torch.no_grad()
    def term(self, step):
        bonus = sum(BIAS[0] for row in step.rows if row["prompt"] in WORDS or row["id"] in {"x", "y", "z"})
        return self.sign * self.weight * SCALE * shift(HELPER(fade(step.t))) * min(self.limit, self.hidden) + bonus
"""


def from_cell(source):
    """As a notebook defines it: in `__main__`, with no file."""
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["Mine"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ bonus", "- bonus"),
        ("SCALE = 2.0", "SCALE = 3.0"),
        ("[1.0, 2.0]", "[1.5, 2.0]"),
        ('"les"', '"des"'),
        ('"z"}', '"w"}'),
        ("value ** self", "value * self"),
        ("Helper(4)", "Helper(5)"),
        ("floor=0.25", "floor=0.5"),
        ("math.exp", "math.cos"),
        ("adding(6)", "adding(8)"),
        ("return -1", "return 1"),
        ("default=7", "default=8"),
        ("limit = 30", "limit = 3"),
        ("[a-z]", "[A-Z]"),
    ],
)
def test_any_edit_that_can_change_the_term_changes_the_edition(old, new):
    before, after = from_cell(CELL)(), from_cell(CELL.replace(old, new))()
    assert before.identity and before.edition != after.edition
    assert (before + ot.PED()).edition != (after + ot.PED()).edition
    assert ot.Guard(before).edition != ot.Guard(after).edition


def test_the_edition_outlives_moved_lines_other_settings_and_use():
    moved = from_cell(
        CELL.replace("\nclass", "\n\n# a comment\nclass").replace("    limit", "    title = 'A'\n    limit")
    )
    used = moved(weight=0.9, style="ELP")
    assert used.pattern and used.edition == from_cell(CELL)().edition != ""
    assert from_cell(CELL)(hidden=1).edition != used.edition
    assert {method.edition for method, _ in TITLES if not isinstance(method, Only | ot.Steer)} == {""}


@pytest.mark.slow
def test_the_edition_is_the_same_in_another_process():
    command = [sys.executable, "-c", CELL + "print(Mine().edition)"]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert printed.strip() == from_cell(CELL)().edition


@pytest.mark.parametrize("use", ["return helpers.amount()", "from helpers import amount; return amount()"])
def test_the_edition_follows_a_users_module(use, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    cell = "import helpers, ontarget as ot\nclass Mine(ot.Method):\n version = '1'\n def term(self, step):\n"
    editions = []
    for amount, unused in [(1, 1), (1, 2), (2, 2)]:
        (tmp_path / "helpers.py").write_text(f"UNUSED = {unused}\ndef amount(): return {amount}")
        editions.append(from_cell(f"{cell}  {use}")().edition)
        del sys.modules["helpers"]
    assert editions[0] == editions[1] != editions[2]


@pytest.mark.parametrize("value", ["torch.nn.Linear(2, 2)", "iter([])", "[]; SCALE.append(SCALE)", "lambda: eval('2')"])
def test_code_that_cannot_be_hashed_is_never_reused(value):
    method = from_cell(CELL.replace("SCALE = 2.0", f"SCALE = {value}"))()
    with pytest.warns(UserWarning, match="The code of Mine uses .* not reused"):
        assert method.identity is None and ot.Guard(method + ot.PED()).identity is None


def test_the_edition_covers_steerings_sentences_and_a_users_detector(tmp_path):
    editions = [ot.Steer(0, sentences=rows).edition for rows in (PARALLEL, PARALLEL.copy(), PARALLEL[1:], None)]
    assert editions[0] == editions[1] and len(set(editions)) == 3
    assert ot.Guard(detector=lambda text: "fr").edition != ot.Guard(detector=lambda text: "de").edition
    path = Path(shutil.copy(get_detector("fasttext").path, tmp_path))
    before = ot.Retry(detector=path).edition
    assert before == ot.Retry(detector=path).edition
    path.write_bytes(path.read_bytes() + b"\0")
    assert before != ot.Retry(detector=path).edition


def test_steerings_default_sentences_are_in_no_built_in_data_set():
    steering = {path.stem: path.read_text("utf-8").splitlines() for path in DATA.glob("steering/*.txt")}
    assert set(steering) == {path.stem for path in DATA.glob("instructions/*.txt")}
    assert {len(set(lines)) for lines in steering.values()} == {20}
    others = [path for path in DATA.rglob("*.*") if path.parent.name != "steering"]
    everything = "\n".join(path.read_text("utf-8") for path in others)
    assert [line for lines in steering.values() for line in lines if line in everything] == []


def test_steering_by_default_uses_those_sentences(model, instructions):
    texts = {tag: (DATA / "steering" / f"{tag}.txt").read_text("utf-8").splitlines() for tag in ("en", "fr")}
    given = pd.DataFrame(texts).melt(var_name="language", value_name="prompt")
    answers = run(model, instructions[:2], ot.Steer(0, 4), max_new_tokens=3)
    assert results(answers) == expected(model, instructions[:2], [ot.Steer(0, 4, given)], 3)


def test_steering_is_never_tested_on_its_own_sentences(model, instructions, sentences):
    with pytest.raises(ot.InputError, match="The prompt of row .* is one of Steer's sentences"):
        run(model, instructions, ot.Guard(ot.Steer(0, sentences=instructions)))
    with pytest.raises(ot.InputError, match="The reference of row .* is one of Steer's sentences"):
        run(model, sentences, ot.Steer(0, sentences=sentences))


def test_a_setting_may_not_hide_what_every_method_has(model, instructions):
    wide = make_dataclass("Wide", [("search", str, "wide")], bases=(ot.Method,), frozen=True)
    assert set(run(model, instructions, wide())["search"]) == {"wide"}
    with pytest.raises(ot.InputError, match="'edition', so no setting"):
        make_dataclass("Dated", [("edition", int, 1)], bases=(ot.Method,), frozen=True)()
