"""Guard, Retry and LiBS as docs/guard.md defines them: one text at a time, with no cache."""

import math

import oracle
from ontarget.engine.search import uniform


def guard(model, row, method, check, limit, temperature=0.0, seed=0):
    """The answer's text, how it finished, and the number of rewinds."""
    score, ending = oracle.scorer(model, row, method.over), oracle.Ending(model, row, method.over)

    def longer(y):
        if temperature:
            return [*y, oracle.draw(score(y), temperature, 1.0, uniform(seed, row["id"].item(), len(y) + 1))]
        return [*y, int(score(y).argmax())]

    def over(y):
        return len(y) == limit or ending.stopped(y)

    def offence(y, since=None):
        return check(ending.answer(y), over(y), since)

    def logps(y, first):
        return [float(score(y[:i]).log_softmax(-1)[y[i]]) for i in range(first, len(y))]

    def place(y, character):
        return next((i for i in range(len(y)) if len(ending.answer(y[: i + 1])) > character), len(y) - 1)

    def other_way(y, found):
        first = place(y, found.start)
        while first and ending.answer(y[:first]) == ending.answer(y[: first - 1]):
            first -= 1
        last = min(place(y, found.end - 1), first + 5)
        spent.append(y[: last + 1])
        ways = []
        for i in range(first, last + 1):
            before = sum(logps(y[:i], first))
            for token, logp in enumerate(score(y[:i]).log_softmax(-1).tolist()):
                if token != y[i] and logp > -math.inf and [*y[:i], token] not in spent:
                    ways.append((before + logp, [*y[:i], token]))
        ways = [way for _, way in sorted(ways, reverse=True)]
        for start in range(0, 3 * method.candidates, method.candidates):
            passing = []
            for beginning in ways[start : start + method.candidates]:
                way = beginning
                while not offence(way, found.start) and not over(way) and len(way) < last + 1 + method.lookahead:
                    way = longer(way)
                if offence(way, found.start):
                    spent.append(beginning)
                else:
                    passing.append(way)
            if passing:
                return max(passing, key=lambda way: sum(logps(way, first)) / (len(way) - first))
        return None

    y, spent, attempts, rewinds = [], [], [], 0
    while not over(y):
        y = longer(y)
        if (over(y) or len(y) % (4 if len(y) <= 32 else 16) == 0) and (found := offence(y)):
            attempts.append((found.start, y))
            way = other_way(y, found) if rewinds < method.max_rewinds else None
            rewinds = min(rewinds + 1, method.max_rewinds)
            y = way or max(attempts, key=lambda attempt: attempt[0])[1]
            while not way and not over(y):
                y = longer(y)
    return *ending.result(y), rewinds


def retry(model, row, method, check, limit, seed=0, **search):
    first = oracle.decode(model, row, method.over, limit, seed=seed, **search)
    for n in range(method.tries):
        sampling = {"temperature": method.retry_temperature, "seed": 1000 * (seed + 1) + n}
        found = oracle.decode(model, row, method.over, limit, **sampling) if n else first
        if not check(found[0], True):
            return *found, n
    return *first, method.tries - 1


def libs(model, row, method, probability, limit):
    score, ending = oracle.scorer(model, row, method.over), oracle.Ending(model, row, method.over)

    def term(y):
        return method.weight * math.log((probability(ending.answer(y)) if ending.answer(y) else 0) + 1e-6)

    live, finished = [(0.0, [])], []
    while live and len(finished) < method.beams:
        candidates = []
        for total, y in live:
            for value, token in zip(*(x.tolist() for x in score(y).topk(2 if y else method.beams))):
                if value > -math.inf:
                    candidates.append((total + value + (term([*y, token]) if y else 0), total + value, [*y, token]))
        live = []
        for rank, (_, total, y) in enumerate(sorted(candidates, reverse=True)):
            if len(y) < limit and not ending.stopped(y):
                live.append((total, y))
            elif rank < method.beams:
                finished.append((total / len(y) + term(y), y))
        live = live[: method.beams]
    return *ending.result(max(finished)[1]), 0
