"""Find the foreign stretches with one score: a stretch's evidence, less what it costs to switch in and out."""

import numpy as np


def best_scores(evidence: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The score of each rival's best stretch. `evidence` is [words, rivals]; `costs` is [words + 1, rivals]."""
    sums = np.zeros(costs.shape, costs.dtype)
    np.add.accumulate(evidence, axis=0, out=sums[1:])
    cheapest_start = np.minimum.accumulate(sums + costs, axis=0)
    return ((sums - costs)[1:] - cheapest_start[:-1]).max(axis=0)


def stretches(evidence: list[float], costs: list[float]) -> list[tuple[int, int]]:
    """The runs of words, as (first, end), with the highest total score for one rival: Viterbi, with two states."""
    home, away = 0.0, -np.inf
    home_path: tuple | None = None  # a linked list of the finished runs
    away_path, start = home_path, 0
    for i, cost in enumerate(costs):
        if away - cost > home + 1e-4:
            home, home_path = away - cost, ((start, i), away_path)
        if home - cost > away - 1e-4:
            away, away_path, start = home - cost, home_path, i
        if i < len(evidence):
            away += evidence[i]
    runs = []
    while home_path:
        run, home_path = home_path
        runs.append(run)
    return runs[::-1]
