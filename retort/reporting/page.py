"""The data behind the HTML page."""

from collections import defaultdict
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

from harness.example import Key
from harness.store.runs import Run
from harness.tasks import open_task

MOST_POINTS = 300


def run_data(run: Run) -> dict[str, Any]:
    """What the prompts start with is stored once, as it is most of their length."""
    task = open_task(run.manifest.task, run.manifest.options)
    prompts = {(dataset, id): prompt for dataset, id, _, prompt in run.prompts.iter_rows()}
    shared = commonprefix(list(prompts.values()))  # noqa: RUF071
    dropped: dict[Key, list[list[str | None]]] = defaultdict(list)
    for candidate in run.candidates:
        if not candidate.chosen:
            dropped[candidate.dataset, candidate.id].append(
                [candidate.step, candidate.output, candidate.problem]
            )
    metric = next((scores.main for scores in run.scores.values()), "")
    return {
        "name": run.path.name,
        "metric": metric,
        "covered": task.offensive,
        "prefix": shared,
        "rows": [
            {
                "key": str(example),
                "input": task.text(example),
                "references": example.answers,
                "output": row["output"] or "",
                "problem": "no fit output" if row["output"] is None else row["problem"],
                "score": row.get(metric),
                "prompt": prompts.get(example.key, "")[len(shared) :],
                "dropped": dropped[example.key],
            }
            for example, row in zip(run.examples, run.frame.iter_rows(named=True), strict=True)
        ],
    }


def curve(values: Sequence[float], width: int, height: int) -> str:
    """The points of an SVG line that spans the box, from the least value to the greatest."""
    low, span = min(values), max(values) - min(values) or 1
    points = list(enumerate(values))[:: len(values) // MOST_POINTS + 1]
    last = max(1, len(values) - 1)
    return " ".join(
        f"{n / last * width:.1f},{(1 - (value - low) / span) * height:.1f}" for n, value in points
    )
