"""A race (Birattari et al., 2002): every arm sees a few rows, and only those still in doubt see more."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from harness.engines.ranking import ranked
from harness.example import Example, shuffled
from harness.metrics.significance import p_value
from harness.progress import note

Arm = Callable[[Sequence[Example]], list[float]]

FIRST_ROUND = 12
# Lenient and uncorrected: a race picks a good arm cheaply, and leaves proof to `compare`.
DROP_BELOW = 0.1


def race(arms: Mapping[str, Arm], examples: Sequence[Example], seed: int) -> dict[str, list[float]]:
    """Each arm's scores, on as many rows of one shuffled order as it lasted. The winner comes first."""
    order = shuffled(examples, seed)
    scores: dict[str, list[float]] = {name: [] for name in arms}
    dropped: list[str] = []
    alive, seen = list(arms), 0
    while seen < len(order):
        rows = order[seen : max(FIRST_ROUND, 2 * seen)] if len(alive) > 1 else order[seen:]
        for name in alive:
            scores[name] += arms[name](rows)
        seen += len(rows)
        alive = [alive[place] for place in ranked([fmean(scores[name]) for name in alive])]
        beaten = [name for name in alive[1:] if _is_worse(scores[name], scores[alive[0]])]
        alive, dropped = [name for name in alive if name not in beaten], beaten + dropped
        note(f"after {seen} rows, {alive[0]} leads and {len(alive)} of {len(arms)} are left")
    return {name: scores[name] for name in alive + dropped}


def _is_worse(scores: list[float], leader: list[float]) -> bool:
    differences = [own - best for own, best in zip(scores, leader, strict=True)]
    return p_value(differences, "less") < DROP_BELOW
