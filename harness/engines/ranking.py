"""The order of float64 scores, the same on any machine."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

# Equal options can differ by about 1e-15 in float64, with their place in a matrix.
DECIMALS = 9
# Log-odds are rounded to this many steps a unit, so that they too are the same on any machine.
ODDS_STEPS = 32


def ranked(scores: ArrayLike) -> list[int]:
    """Positions from the best score to the worst; of equal ones, the first comes first."""
    order: list[int] = np.argsort(-np.asarray(scores).round(DECIMALS), kind="stable").tolist()
    return order


def log_odds(scores: Sequence[float]) -> float:
    """Of the first continuation against the second; without a second, its log-probability."""
    return round((scores[0] - sum(scores[1:])) * ODDS_STEPS) / ODDS_STEPS
