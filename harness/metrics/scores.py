"""From outputs to a task's scores."""

from collections.abc import Mapping, Sequence
from itertools import compress
from statistics import fmean
from typing import Self

import polars as pl

from harness.example import Example
from harness.metrics.base import Metric
from harness.metrics.significance import interval
from harness.schema import Strict


class Scores(Strict):
    n: int
    """The examples that have references."""
    metrics: dict[str, float | None]
    """None where a metric was not computed; its signature says why."""
    intervals: dict[str, tuple[float, float]]
    signatures: dict[str, str]

    @property
    def main(self) -> str:
        """The name of the metric that ranks."""
        return next(iter(self.metrics))

    @property
    def score(self) -> float:
        return self.metrics[self.main] or 0.0

    @classmethod
    def of(cls, metrics: Mapping[str, Metric], table: pl.DataFrame) -> Self:
        """The means of a `score_table`."""
        columns = {name: table[name].to_list() for name in metrics if name in table.columns}
        return cls(
            n=table.height,
            metrics={
                name: round(fmean(columns[name]), 12) + 0.0 if name in columns else None for name in metrics
            },
            intervals={name: interval(column) for name, column in columns.items()},
            signatures={name: metric.signature for name, metric in metrics.items()},
        )


def row_scores(
    metric: Metric, outputs: Sequence[str | None], references: Sequence[Sequence[str]]
) -> list[float]:
    """A missing output is wrong, whatever the metric would make of an empty one."""
    assert metric.rows
    counted = [
        metric.pooled or (each is not None and bool(metric.blank_counts or each.strip())) for each in outputs
    ]
    given = [output or "" for output in compress(outputs, counted)]
    found = iter(metric.rows(given, list(compress(references, counted))) if given else ())
    return [next(found) if counts else 0.0 for counts in counted]


def score_table(
    metrics: Mapping[str, Metric], scored: Sequence[Example], outputs: Sequence[str | None]
) -> pl.DataFrame:
    """A row for each of these examples, which have references, and a column for each metric."""
    references = [example.answers for example in scored]
    keys = pl.DataFrame(
        [pl.Series(part, [getattr(row, part) for row in scored], pl.String) for part in ("dataset", "id")]
    )
    return keys.with_columns(
        pl.Series(name, row_scores(metric, outputs, references), pl.Float64)
        for name, metric in metrics.items()
        if metric.rows
    )
