"""Results, on standard output."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

import retort
from harness.errors import CheckFailed, some
from harness.files import as_json
from harness.progress import note
from harness.store.results import systems

MOST_DIFFERENCES = 20


def table(frame: pl.DataFrame) -> None:
    """Whole, and in plain columns, whatever the terminal's width."""
    cells = [frame.columns, *([_cell(value) for value in row] for row in frame.iter_rows())]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [">" if kind.is_numeric() else "<" for kind in frame.dtypes]
    for row in cells:
        print("  ".join(f"{cell:{a}{w}}" for cell, a, w in zip(row, aligns, widths, strict=True)).rstrip())


def examples(rows: Sequence[retort.Example], shape: retort.Shape) -> None:
    for row in rows:
        print(as_json({"id": row.id, "input": row.input, "references": list(map(shape.value, row.answers))}))


def translation(result: retort.Translation) -> None:
    for id, finding, corrected in result.findings.iter_rows():
        print(f"{id}: {finding}{' (corrected)' * corrected}")
    corrected, left = (result.findings.filter(corrected=each).height for each in (True, False))
    print(f"{len(result.examples)} rows; {corrected} findings are corrected, and {left} are left.")
    if result.path:
        print(f"Wrote {result.path}")
    elif corrected + left:
        raise CheckFailed("the translation has faults; --out writes it with the corrections")


def conversation(turns: Iterable[Mapping[str, Any]]) -> None:
    """What the agent understood and did goes to standard error."""
    note("Type a line, and Enter. Ctrl-D ends it.")
    for turn in turns:
        note(as_json({field: value for field, value in turn.items() if field != "response"}))
        print(turn["response"], flush=True)


def leaderboard(board: pl.DataFrame) -> None:
    """Signatures are too long for a column, so they are numbered."""
    numbers = {text: n for n, text in enumerate(board["signature"].unique(maintain_order=True), 1)}
    table(board.with_columns(pl.col("signature").replace_strict(numbers, return_dtype=pl.Int64)))
    for text, number in numbers.items():
        print(f"signature {number}: {text}")


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def scores(rows: Mapping[str, retort.Scores]) -> None:
    if not rows:
        print("The data has no references, so nothing is scored.")
        return
    first = next(iter(rows.values()))
    main, *others = (name for name, value in first.metrics.items() if value is not None)
    records = [
        {"": label, "n": row.n, main: row.metrics[main]}
        | {"95% interval": "{:.3f} to {:.3f}".format(*row.intervals[main])}
        | {name: row.metrics[name] for name in others}
        for label, row in rows.items()
    ]
    table(pl.DataFrame(records))
    for name in first.metrics.keys() - {main, *others}:
        print(f"{name} is {first.signatures[name]}")


def runs(results: Sequence[retort.Run]) -> None:
    everyone = sorted(
        (each for run in results for each in systems(run)), key=lambda s: (s.dataset, bool(s.baseline))
    )
    scores({f"{each.dataset}: {each.baseline or each.run.manifest.name}": each.scores for each in everyone})
    for run in results:
        problems = "".join(f"; {name}: {count}" for name, count in run.problems.most_common())
        print(f"{run.path} (same bytes promised: {run.manifest.promise}{problems})")
    if unanswered := [str(example) for run in results for example in run.unanswered]:
        raise CheckFailed(f"there is no fit output for {some(unanswered)}")


def change(result: retort.Change) -> None:
    if result.run:
        runs([result.run])
    else:
        note(f"error: {result.error}")
    if result.comparison is not None and result.moved is not None:
        print("Against the last version:")
        table(result.comparison.drop("a", "b"))
        for dataset, id, before, now, difference in result.moved.iter_rows():
            print(f"{difference:+.3f} {dataset}/{id}\n  was: {before!r}\n  now: {now!r}")
    sys.stdout.flush()


def tuning(result: retort.Tuning) -> None:
    if result.path:
        print(f"Wrote {result.path}")
    else:
        print("No change beat the template on the search's rows, so none was written.")
    print("On rows that the search never saw, with outputs that fail a guard scoring 0:")
    table(result.gain)


def bundle(result: retort.Bundle) -> None:
    training = result.manifest.training
    print("Scores on dev:")
    scores(training.scores)
    if training.untrained is not None:
        print(f"Before training, the student scored {training.untrained:.4f}.")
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
