"""`ontarget score --fail-under`: whether each system is on target often enough, and where it is not."""

import math

import pandas as pd

from ontarget import languages
from ontarget.columns import APART, EDITIONS, SYSTEM, UNANSWERED, is_answered
from ontarget.data.cells import as_valid_text
from ontarget.report import labels
from ontarget.scoring.summary import summarize

_WORST = 5  # languages
_TOOL_CALLS = ("tool_calls", "tool_use", "function_call")  # why a reply has no text, where nothing went wrong


def check_rate(scored: pd.DataFrame, least: float, baseline: str | None = None) -> tuple[bool, str]:
    """Return whether every system but the baseline has `least` percent on target, and a report."""
    rows = scored.reset_index(drop=True)
    systems = rows.reindex(columns=SYSTEM).map(as_valid_text)
    is_baseline = systems.eq(baseline).any(axis=1)
    lines = []
    has_passed = True
    for names, answers in rows.groupby([systems[column] for column in SYSTEM], sort=False):
        if is_baseline[answers.index].all() and not is_baseline.all():
            continue
        is_enough, findings = _check_system(answers, least)
        has_passed &= is_enough
        name = labels.printable(" ".join(filter(None, names)))
        lines.append(" ".join(filter(None, ["PASSED" if is_enough else "FAILED", name])) + f": {findings[0]}")
        lines += [f"  {finding}" for finding in findings[1:]]
    return has_passed, "\n".join(lines)


def _check_system(answers: pd.DataFrame, least: float) -> tuple[bool, list[str]]:
    pooled = answers.drop(columns="training_seed", errors="ignore")  # every answer weighs the same, not every seed
    summary = summarize(pooled, metrics="on_target", by="language", pool=[*APART, *EDITIONS])
    rated = summary[summary["n"] > 0].assign(ok=lambda rows: (rows["value"] * rows["n"]).round().astype(int))
    n = int(rated["n"].sum())
    n_ok = int(rated["ok"].sum())

    is_reply = is_answered(answers)
    n_calls = (~is_reply & answers.filter([UNANSWERED]).isin(_TOOL_CALLS).any(axis=1)).sum()
    n_unknown = (is_reply & (answers["language"] == languages.UNKNOWN)).sum()
    left_out = {
        "unanswered": (~is_reply).sum() - n_calls,
        "only calling a tool": n_calls,
        "whose wanted language could not be told": n_unknown,
        "in a language that the detector cannot tell": is_reply.sum() - n_unknown - n,
    }

    if n == 0 or n < (len(answers) - n_calls) / 2:
        is_enough = False
        findings = [f"only {n} of {len(answers) - n_calls} answers could be judged; at least half must be."]
    else:
        is_enough = round(100 * n_ok / n, 9) >= least
        findings = [f"{_rate(n_ok, n)} on target; {least:g}% are needed."]
    worst = rated[rated["ok"] < rated["n"]].sort_values(["value", "n"], ascending=[True, False]).head(_WORST)
    if len(worst):
        rates = [f"{language} {_rate(ok, size)}" for language, ok, size in worst[["language", "ok", "n"]].to_numpy()]
        findings.append(f"Worst languages: {', '.join(rates)}.")
    counts = [f"{count} {reason}" for reason, count in left_out.items() if count]
    if counts:
        findings.append(f"Left out: {'; '.join(counts)}.")
    return is_enough, findings


def _rate(n_ok: int, n: int) -> str:
    """Round down, so that a rate under the limit never reads as the limit."""
    return f"{math.floor(10_000 * n_ok / n) / 100:g}% ({n_ok} of {n})"
