"""The order of float64 scores, the same on any machine."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

# Equal options can differ by about 1e-15 in float64, with their place in a matrix.
DECIMALS = 9
# Log-odds are rounded to this many steps a unit, so that they too are the same on any machine.
ODDS_STEPS = 32
# A whole text's log-probability needs fewer, and so is less often near the edge of one.
LONE_STEPS = 4


def ranked(scores: ArrayLike) -> list[int]:
    """Positions from the best score to the worst; of equal ones, the first comes first."""
    order: list[int] = np.argsort(-np.asarray(scores).round(DECIMALS), kind="stable").tolist()
    return order


def in_steps(scores: Sequence[float]) -> tuple[float, int]:
    """The first log-probability less the second, if any; and the steps a unit that this is rounded to."""
    return scores[0] - sum(scores[1:]), ODDS_STEPS if len(scores) > 1 else LONE_STEPS


def log_odds(scores: Sequence[float]) -> float:
    value, steps = in_steps(scores)
    return round(value * steps) / steps
