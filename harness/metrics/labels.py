"""Precision, recall and F1 over labels."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from statistics import fmean

from harness.metrics.base import Metric, best_of, f_score, pooled, ratio
from harness.metrics.cosine import Vectors

MEASURES: dict[str, Callable[[float, float], float]] = {
    "f1": f_score,
    "precision": lambda precision, _: precision,
    "recall": lambda _, recall: recall,
}
accuracy = best_of("accuracy|any reference", str.__eq__)


def label_metrics(labels: Sequence[str], given: Callable[[str], Collection[str]]) -> dict[str, Metric]:
    """`micro_f1`, `macro_recall` and so on, against the first reference. `given` finds an output's labels."""

    def count(output: str, answers: Sequence[str]) -> list[float]:
        wanted = given(answers[0])
        said = given(output) if output else [label for label in labels if label not in wanted]
        return [
            n for label in labels for n in (label in said and label in wanted, label in said, label in wanted)
        ]

    def total(average: str, measure: str, sums: Vectors) -> float:
        rows = sums.reshape(-1, 3)
        groups = [rows.sum(0)] if average == "micro" or not rows.any() else rows[rows.any(1)]
        return fmean(
            MEASURES[measure](ratio(right, said), ratio(right, wanted)) for right, said, wanted in groups
        )

    return {
        f"{average}_{measure}": pooled(
            f"{average} {measure}|{','.join(labels)}", count, partial(total, average, measure)
        )
        for average in ("micro", "macro")
        for measure in MEASURES
    }
