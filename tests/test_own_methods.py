"""A user's methods get their own masks and their own stored answers."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import ontarget as ot
from ontarget.values import digest
from test_decoding import PARALLEL, expected, results, run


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
