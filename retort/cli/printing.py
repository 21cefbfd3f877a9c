"""Results, on standard output."""

from collections.abc import Mapping, Sequence

import retort
from harness.errors import CheckFailed, some

MOST_DIFFERENCES = 20


def scores(rows: Mapping[str, retort.Scores]) -> None:
    """Plain columns, which no terminal's width cuts short."""
    if not rows:
        print("The data has no references, so nothing is scored.")
        return
    first = next(iter(rows.values()))
    computed = [name for name, value in first.metrics.items() if value is not None]
    width = max(map(len, rows))
    print(" " * width, f"{'n':>6}", *(f"{name:>12}" for name in computed))
    for label, row in rows.items():
        print(label.ljust(width), f"{row.n:>6}", *(f"{row.metrics[name]:>12.4f}" for name in computed))
    for name in first.metrics.keys() - computed:
        print(f"{name} is {first.signatures[name]}")


def runs(results: Sequence[retort.Run]) -> None:
    scores({f"{run.manifest.name} {name}": row for run in results for name, row in run.scores.items()})
    for run in results:
        problems = "".join(f"; {name}: {count}" for name, count in run.problems.most_common())
        print(f"{run.path} (same bytes promised: {run.manifest.promise}{problems})")
    if unanswered := [str(example) for run in results for example in run.unanswered]:
        raise CheckFailed(f"no output passes the guards for {some(unanswered)}")


def bundle(result: retort.Bundle) -> None:
    training = result.manifest.training
    print("Scores on dev:")
    scores(training.scores)
    print(f"Bundle: {result.path} (epoch {training.epoch}, digest {result.digest})")


def submission(result: retort.Submission) -> None:
    print("Submission:", *result.files, sep="\n  ")


def verdict(result: retort.Verdict) -> None:
    for line in (*result.differences[:MOST_DIFFERENCES], *result.changes[:MOST_DIFFERENCES]):
        print(line)
    if not result.identical:
        promise = f"; same bytes promised: {result.promise}" if result.rows else ""
        raise CheckFailed(f"not identical: {len(result.differences)} rows or files differ{promise}")
    print(f"Identical: {result.rows} rows generated again.")
