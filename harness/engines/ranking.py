"""The order of float64 scores, the same on any machine."""

import numpy as np
from numpy.typing import ArrayLike

# Equal options can differ by about 1e-15 in float64, with their place in a matrix.
DECIMALS = 9


def ranked(scores: ArrayLike) -> list[int]:
    """Positions from the best score to the worst; of equal ones, the first comes first."""
    order: list[int] = np.argsort(-np.asarray(scores).round(DECIMALS), kind="stable").tolist()
    return order
