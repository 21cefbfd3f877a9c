"""A metric scores each row; the mean is taken apart from it, so that rows can be compared and tested."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RowScores = Callable[[Sequence[str], Sequence[Sequence[str]]], list[float]]
Counts = NDArray[np.float64]


class Metric(NamedTuple):
    signature: str
    """How it is computed, or why it is not."""
    rows: RowScores | None
    """From outputs and each one's references to each one's score."""
    blank_counts: bool = False
    """Whether an empty output can be right. If not, it scores 0."""
    pooled: bool = False
    """Whether a row's score means something only among these rows: see `pooled`."""


def best_of(signature: str, score: Callable[[str, str], float], blank_counts: bool = False) -> Metric:
    """`score(output, reference)`, for the reference that suits the output best."""

    def rows(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> list[float]:
        pairs = zip(outputs, references, strict=True)
        return [max(float(score(output, answer)) for answer in answers) for output, answers in pairs]

    return Metric(signature, rows, blank_counts)


def pooled(
    signature: str, count: Callable[[str, Sequence[str]], Sequence[float]], total: Callable[[Counts], float]
) -> Metric:
    """A metric such as F1, which is the `total` of the sum of each row's `count(output, references)`.

    `count` gets "" for a missing output, and must treat it as the worst one.
    """

    def rows(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> list[float]:
        return pseudo_values((tuple(count(*row)) for row in zip(outputs, references, strict=True)), total)

    return Metric(signature, rows, blank_counts=True, pooled=True)


def pseudo_values(counts: Iterable[tuple[float, ...]], total: Callable[[Counts], float]) -> list[float]:
    """The jackknife's (Tukey, 1958), centred on the total.

    Their mean is the metric, and intervals and paired tests work on them as on any row's score.
    """
    kinds: dict[tuple[float, ...], int] = {}
    rows = np.fromiter((kinds.setdefault(row, len(kinds)) for row in counts), int)
    distinct = np.array(list(kinds), float)
    whole = np.bincount(rows) @ distinct
    without = np.array([total(whole - row) for row in distinct])[rows]
    values: list[float] = (total(whole) + (len(rows) - 1) * (without.mean() - without)).tolist()
    return values


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def f_score(precision: float, recall: float, beta: float = 1.0) -> float:
    return ratio((1 + beta**2) * precision * recall, recall + beta**2 * precision)
