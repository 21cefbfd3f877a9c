"""From outputs to a task's scores."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Self

import polars as pl

from harness.example import Example, Key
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

    @classmethod
    def of(cls, metrics: Mapping[str, Metric], table: pl.DataFrame) -> Self:
        """The means of a `score_table`."""
        columns = {name: table[name].to_list() for name in metrics if name in table.columns}
        return cls(
            n=table.height,
            metrics={name: fmean(columns[name]) if name in columns else None for name in metrics},
            intervals={name: interval(column) for name, column in columns.items()},
            signatures={name: metric.signature for name, metric in metrics.items()},
        )


def row_scores(metric: Metric, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> list[float]:
    """An empty output scores 0, whatever the metric would make of it."""
    assert metric.rows
    scores = metric.rows(outputs, references) if outputs else []
    return [score if output.strip() else 0.0 for output, score in zip(outputs, scores, strict=True)]


def score_table(
    metrics: Mapping[str, Metric], examples: Sequence[Example], outputs: Mapping[Key, str]
) -> pl.DataFrame:
    """A row for each example that has references, and a column for each metric. A missing output scores 0."""
    scored = [example for example in examples if example.references]
    texts = [outputs.get(example.key, "") for example in scored]
    references = [example.answers for example in scored]
    keys = pl.DataFrame([row.key for row in scored], {"dataset": pl.String, "id": pl.String}, orient="row")
    return keys.with_columns(
        pl.Series(name, row_scores(metric, texts, references), pl.Float64)
        for name, metric in metrics.items()
        if metric.rows
    )
