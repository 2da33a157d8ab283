"""`compare_methods` on a server, and the lines that it gives to paste."""

import math

import pytest

import ontarget as ot
from chat_server import said, serving
from ontarget.notebook import comparison, usage
from test_guard import ENGLISH, GERMAN
from test_notebooks import execute

PAIRS = {"name": "sentences", "languages": ["fr", "de"], "split": "dev", "limit": 3, "data_dir": None}


@pytest.mark.parametrize(
    "method",
    [
        ot.Vanilla(style="TLP"),
        ot.PED(0.1) + ot.AntiLM(0.5),
        ot.ScriptBoost(math.inf),
        ot.Steer(1, 2.0, comparison.steering_sentences("sentences", ["fr", "de"], 3, None)),
        ot.Guard(ot.LCD(0.9), lookahead=8),
    ],
    ids=lambda method: method.family,
)
def test_the_lines_make_the_same_method(model, method, monkeypatch):
    row, replies = ot.dataset("passages", languages="de", limit=1).iloc[0], []
    monkeypatch.setattr(ot, "reply", lambda *given, real=ot.reply, **more: real(*given, **more, max_new_tokens=6))
    exec(usage.lines(model, {"dtype": "auto"}, method, row, PAIRS, None), space := {"print": replies.append})
    assert space["method"].identity == method.identity and replies == [ot.reply(model, row, method)]


def test_the_comparison_runs_on_a_server_and_says_what_it_left_out(tmp_path, capsys):
    def reply(request):
        return said(GERMAN if request["temperature"] else ENGLISH)

    with serving(reply) as server:
        values = {
            "endpoint": server.url,
            "model": "m",
            "languages": ["de"],
            "test_size": 12,
            "output_dir": str(tmp_path),
        }
        summary = execute("compare_methods", "smoke", **values)["summary"]
        printed = capsys.readouterr().out
        exec(printed[printed.index("import ontarget") :], {"url": server.url})
    assert capsys.readouterr().out == GERMAN + "\n" and "Use Retry" in printed and "127.0.0.1" not in printed
    assert "Left out: Guard. Guard needs the model's logits" in printed and "Left out: Vanilla [TLP_out]" in printed
    assert summary[summary["metric"] == "on_target"]["value"].tolist() == [0, 0, 1]
