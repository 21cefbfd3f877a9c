"""A metric scores each row; the mean is taken apart from it, so that rows can be compared and tested."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

RowScores = Callable[[Sequence[str], Sequence[Sequence[str]]], list[float]]


class Metric(NamedTuple):
    signature: str
    """How it is computed, or why it is not."""
    rows: RowScores | None
    """From outputs and each one's references to each one's score."""
