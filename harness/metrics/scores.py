"""From outputs to a task's scores."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from harness.example import Example, Key
from harness.metrics.base import Metric
from harness.schema import Strict


class Scores(Strict):
    n: int
    """The examples that have references."""
    metrics: dict[str, float | None]
    """None where a metric was not computed; its signature says why."""
    signatures: dict[str, str]


def row_scores(metric: Metric, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> list[float]:
    """An empty output scores 0, whatever the metric would make of it."""
    assert metric.rows
    scores = metric.rows(outputs, references) if outputs else []
    return [score if output.strip() else 0.0 for output, score in zip(outputs, scores, strict=True)]


def score(metrics: Mapping[str, Metric], examples: Sequence[Example], outputs: Mapping[Key, str]) -> Scores:
    """Means over the examples that have references. A missing output scores 0."""
    scored = [example for example in examples if example.references]
    texts = [outputs.get(example.key, "") for example in scored]
    references = [example.answers for example in scored]
    return Scores(
        n=len(scored),
        metrics={
            name: fmean(row_scores(metric, texts, references)) if metric.rows and scored else None
            for name, metric in metrics.items()
        },
        signatures={name: metric.signature for name, metric in metrics.items()},
    )
