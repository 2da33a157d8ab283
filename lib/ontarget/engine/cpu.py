"""A shortcut in greedy search that pays on a CPU only."""

from ontarget.methods.base import Method
from ontarget.methods.protocol import MAIN, Step

_ROUNDING = 1e-4  # a lead must exceed a method's reach by more than fp32 arithmetic could lose


def clear_leads(method: Method, step: Step) -> list[int | None]:
    """Return, for each hypothesis, the model's first choice if the method's term cannot overturn it, and else None.

    On a CPU, reading a result costs nothing and a pass over the vocabulary costs much. On a GPU it is the reverse.
    """
    reach = method.reach(step)
    if reach is None:
        return [None] * len(step.rows)
    logp, tokens = step.top_two(MAIN)
    is_clear = logp[:, 0] - logp[:, 1] > reach + _ROUNDING
    leaders = tokens[:, 0].where(is_clear, -1).tolist()
    return [None if token < 0 else token for token in leaders]
