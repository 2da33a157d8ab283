"""Guard, Retry and LiBS against their oracles. Random models write no language, so here some letters are foreign."""

import zlib
from dataclasses import dataclass

import pytest

import checked_oracle
import ontarget as ot
import tiny
from ontarget.engine import batching
from ontarget.guard.searches import Offence
from test_decoding import EITHER, PARALLEL, results, run


def letters(answer, is_whole, since=None):
    """An offence reaches back a few characters, as a foreign sentence does over the name that opens it."""
    at = next((i for i, character in enumerate(answer) if ord(character) % 7 == 3), None)
    return None if at is None else Offence("mixed", max(0, at - 3), at + 1)


def hashed(text):
    french = zlib.crc32("".join(filter(str.isalpha, text.lower())).encode()) % 1000 / 1000
    return {"fr": french, "zh": 1 - french}


@dataclass(frozen=True)
class Guard(ot.Guard):
    def checker(self, job):
        return letters


@dataclass(frozen=True)
class Retry(ot.Retry):
    def checker(self, job):
        return letters


def found(answers):
    return list(zip(answers["answer"], answers["finish"], answers["rewinds"]))


def each(prompts, methods):
    return [(prompts.iloc[[i]], method) for i in range(len(prompts)) for method in methods]


GUARDS = [
    Guard(candidates=3, lookahead=3),
    Guard(ot.AntiLM(0.7), candidates=1, lookahead=2, max_rewinds=2),
    Guard(ot.PED(0.01) + ot.Steer(1, 1.0, PARALLEL), candidates=2, lookahead=1),
]


@pytest.mark.parametrize("kind", tiny.SHAPES)
def test_the_guard_equals_the_oracle(pair, kind, instructions, sentences):
    model, most = pair(kind), 0
    for prompts in (instructions.iloc[[0, 2, 3]], sentences.iloc[[0]]):
        answers = run(model, prompts, GUARDS, max_new_tokens=13)
        assert found(answers) == [checked_oracle.guard(model, row, m, letters, 13) for row, m in each(prompts, GUARDS)]
        most = max(most, answers["rewinds"].max())
    assert most > 1  # a way was taken, and left again


def test_a_long_sampled_answer_is_guarded_as_the_oracle_would(pair, instructions):
    model = pair("gpt2")
    methods = [Guard(candidates=8, lookahead=1, max_rewinds=n) for n in (0, 2, 30)]
    options, prompts = {"temperature": 0.7, "seed": 2}, instructions[:2]
    answers = run(model, prompts, methods, max_new_tokens=50, **options)
    expected = [checked_oracle.guard(model, row, m, letters, 50, **options) for row, m in each(prompts, methods)]
    assert found(answers) == expected
    assert answers["rewinds"].max() > 2 and set(answers["check_passed"]) == {True, False}


@pytest.mark.parametrize("kind", ["llama", "gpt2", "lfm2"])
@pytest.mark.parametrize("search", [{}, {"num_beams": 2}, {"temperature": 0.5, "seed": 4}])
def test_retry_equals_the_oracle(pair, kind, search, instructions):
    model, methods = pair(kind), [Retry(), Retry(ot.PED(0.01) + ot.AntiLM(0.5), tries=3, retry_temperature=1.5)]
    answers = run(model, instructions, methods, max_new_tokens=4, **search)
    search = {name.removeprefix("num_"): value for name, value in search.items()}
    expected = [checked_oracle.retry(model, row, m, letters, 4, **search) for row, m in each(instructions, methods)]
    assert found(answers) == expected
    assert (answers["check_passed"] & (answers["rewinds"] > 0)).any()


@pytest.mark.parametrize("kind", ["llama", "bloom", "lfm2"])
def test_libs_equals_the_oracle(pair, kind, instructions):
    model, prompts = pair(kind), instructions[instructions["language"] == "fr"]
    methods = [ot.LiBS(m, weight=w, beams=n, detector=hashed) for m, w, n in ((EITHER[0], 0, 5), (EITHER[0], 1.8, 5))]
    methods.append(ot.LiBS(ot.PED(0.1), beams=2, detector=hashed))
    answers = run(model, prompts, methods, max_new_tokens=6)
    expected = [checked_oracle.libs(model, row, m, lambda x: hashed(x)["fr"], 6) for row, m in each(prompts, methods)]
    assert found(answers) == expected
    assert list(answers["answer"][::3]) != list(answers["answer"][1::3])  # the weight matters


@pytest.mark.parametrize("wrapper", [Guard, Retry])
@pytest.mark.parametrize("search", [{}, {"temperature": 0.9}])
def test_an_answer_that_never_offends_is_the_wrapped_methods(model, instructions, wrapper, search):
    plain = run(model, instructions, EITHER, max_new_tokens=3, **search)
    wrapped = run(model, instructions, [wrapper(method) for method in EITHER], max_new_tokens=3, **search)
    is_good = plain["answer"].map(lambda answer: not letters(answer, True))
    assert 0.1 < is_good.mean() < 0.9
    assert list(wrapped["token_ids"][is_good]) == list(plain["token_ids"][is_good])
    assert list(wrapped["rewinds"] == 0) == list(is_good)


def test_rewinds_do_not_depend_on_the_batch_or_on_memory(model, monkeypatch):
    prompts = ot.dataset("instructions", languages="fr,de", limit=6)
    methods = [ot.Vanilla(), *GUARDS, Retry(), ot.LiBS(detector=hashed)]
    whole = run(model, prompts, methods, max_new_tokens=14)
    assert results(run(model, prompts, methods, max_new_tokens=14, batch_size=3)) == results(whole)
    monkeypatch.setattr(batching, "_budget", lambda _: 500_000)
    tight = run(model, prompts, methods, max_new_tokens=14)
    assert tight.attrs["tokens"]["computed"] > whole.attrs["tokens"]["computed"]  # some were set aside
    assert tight.equals(whole)


def test_a_rewind_reads_no_prompt_again(pair, instructions):
    model = pair("bloom")
    prompt = instructions[:1].assign(prompt=instructions["prompt"][0] * 5)
    answers = run(model, prompt, Guard(candidates=8, lookahead=1), max_new_tokens=24)
    read = len(ot.preview(model, prompt, GUARDS[0])["token_ids"][0])
    assert answers["rewinds"].item() > 1
    assert answers.attrs["tokens"]["computed"] - read - answers["decoded_tokens"].item() < 16 < read / 4


def test_a_prompt_of_one_token_can_be_gone_back_to(pair, instructions):
    model, prompt = pair("gpt2"), instructions[:1].assign(prompt="a")
    method = Retry(style="raw", tries=6)
    answers = run(model, prompt, method, max_new_tokens=40)
    assert found(answers) == [checked_oracle.retry(model, prompt, method, letters, 40)] and answers["rewinds"].item()
