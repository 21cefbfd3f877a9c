"""Tables across runs: the leaderboard, and paired comparisons."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import polars as pl

from harness.engines.ranking import DECIMALS
from harness.errors import InputError
from harness.files import digest
from harness.metrics.scores import Scores
from harness.metrics.significance import paired, with_verdicts
from harness.store.runs import Run

BOARD: dict[str, Any] = {
    **dict.fromkeys(("system", "strategy", "model", "dataset", "rows"), pl.String),
    "n": pl.Int64,
    "metric": pl.String,
    **dict.fromkeys(("score", "low", "high"), pl.Float64),
    "unfit": pl.Int64,
    "signature": pl.String,
}


class System(NamedTuple):
    """A run, or one of its baselines, on one data set."""

    run: Run
    baseline: str | None
    dataset: str
    scores: Scores

    @property
    def name(self) -> str:
        return self.baseline or self.run.path.name

    @property
    def questions(self) -> dict[str, str]:
        """By id, a digest of what the row is scored against."""
        rows = (row for row in self.run.examples if row.dataset == self.dataset and row.references)
        return {row.id: digest(row.answers) for row in rows}

    def rows(self, metric: str) -> dict[str, float]:
        own = pl.col("baseline").eq_missing(self.baseline), pl.col("dataset") == self.dataset
        return dict(self.run.row_scores.filter(*own).select("id", metric).iter_rows())

    def metric(self, asked: str | None) -> str:
        name = asked or self.scores.main
        if self.scores.metrics.get(name) is None:
            raise InputError(
                f"{self.name} has no score for {name!r}; it has {', '.join(self.scores.intervals)}"
            )
        return name


def systems(run: Run) -> Iterator[System]:
    for baseline, by_dataset in [(None, run.scores), *run.manifest.baselines.items()]:
        yield from (System(run, baseline, dataset, scores) for dataset, scores in by_dataset.items())


def leaderboard(runs: Sequence[Run], metric: str | None = None) -> pl.DataFrame:
    """Best first, within each group that was scored alike: the same `rows` and `signature`."""
    records = []
    for system in (system for run in runs for system in systems(run)):
        name, manifest = system.metric(metric), system.run.manifest
        unfit = system.run.frame.filter(pl.col("dataset") == system.dataset, pl.col("problem").is_not_null())
        about = (None, None) if system.baseline else (manifest.program.strategy, manifest.model.short_name)
        records.append(
            (
                *(system.name, *about, system.dataset, digest(system.questions)[:6], system.scores.n),
                *(name, system.scores.metrics[name], *system.scores.intervals[name]),
                *(None if system.baseline else unfit.height, system.scores.signatures[name]),
            )
        )
    board = pl.DataFrame(records, BOARD, orient="row")
    # The same baseline, from two runs, can differ in its last bits.
    board = board.with_columns(pl.col(pl.Float64).round(DECIMALS)).unique(maintain_order=True)
    keys = ["dataset", "n", "rows", "signature", "score"]
    return board.sort(keys, descending=[False, True, False, False, True], maintain_order=True)


def compare(runs: Sequence[Run], metric: str | None = None) -> pl.DataFrame:
    """Each pair of the runs, or one run against its baselines, on the rows that both answered."""
    everyone = [system for run in runs for system in systems(run) if len(runs) == 1 or not system.baseline]
    pairs = [(a, b) for a, b in combinations(everyone, 2) if a.dataset == b.dataset and not a.baseline]
    if not pairs:
        raise InputError("there is nothing to compare: the runs have no scores on a common data set")
    return pl.DataFrame(with_verdicts([_paired(a, b, a.metric(metric)) for a, b in pairs]))


def _paired(a: System, b: System, metric: str) -> dict[str, Any]:
    ours, theirs = a.scores.signatures[metric], b.scores.signatures[b.metric(metric)]
    if ours != theirs:
        raise InputError(f"{a.name} and {b.name} are not scored alike: {ours} against {theirs}")
    asked, also_asked = a.questions, b.questions
    common = [id for id in asked if id in also_asked]
    if not common or any(asked[id] != also_asked[id] for id in common):
        raise InputError(f"{a.name} and {b.name} are not scored against the same references")
    left, right = a.rows(metric), b.rows(metric)
    test = paired([left[id] for id in common], [right[id] for id in common])
    return {"a": a.name, "b": b.name, "dataset": a.dataset, "metric": metric, **test}


def moved(before: Run, now: Run, most: int = 5) -> pl.DataFrame:
    """The rows whose output changed, by how far their main score moved."""
    metric = next(iter(now.scores.values())).main
    old = before.frame.select("dataset", "id", before="output", was=metric)
    rows = now.frame.join(old, on=["dataset", "id"]).filter(pl.col("before") != pl.col("output"))
    rows = rows.select("dataset", "id", "before", now="output", change=pl.col(metric) - pl.col("was"))
    return rows.drop_nulls("change").sort(pl.col("change").abs(), "id", descending=True).head(most)
