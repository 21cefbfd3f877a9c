"""Files of outputs: Retort's JSON Lines, or a task's official format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.errors import InputError, blame, some
from harness.example import Example, Key
from harness.files import first_record, opening, read_records
from harness.progress import note
from harness.schema import Id, Record
from harness.tasks.base import Task

Row = tuple[str | None, str, Any]
"""Its data set if it names one, its id, and its output."""


class Line(Record):
    id: Id
    output: Any
    dataset: str | None = None


def read_rows(task: Task, path: Path) -> list[Row]:
    if (
        opening(path, task.encoding).lstrip().startswith("{")
        and {"id", "output"} <= first_record(path, task.encoding).keys()
    ):
        return list(_own_format(task, path))
    return [(None, *row) for row in task.read_submission(path)]


def read_predictions(task: Task, path: Path, examples: Sequence[Example]) -> dict[Key, str]:
    """Outputs by example. Repeated ids are refused; unknown and missing ones are reported."""
    rows = read_rows(task, path)
    datasets = sorted({example.dataset for example in examples})
    if len(datasets) > 1 and any(dataset is None for dataset, _, _ in rows):
        raise InputError(f"ids repeat across {' and '.join(datasets)}: narrow the data to that of {path}")
    keys = [(dataset or datasets[0], id) for dataset, id, _ in rows]
    if repeated := [id for (_, id), count in Counter(keys).items() if count > 1]:
        raise InputError(f"{path} has more than one row for the ids {some(repeated)}")
    known = {example.key for example in examples}
    if known.isdisjoint(keys):
        raise InputError(f"no id in {path} is in the data, whose ids are {some((e.id for e in examples), 3)}")
    if unknown := [id for dataset, id in keys if (dataset, id) not in known]:
        note(f"{path}: ignoring {len(unknown)} ids that the data does not evaluate: {some(unknown)}")
    outputs, shape = {}, task.shape
    for key, (_, id, value) in zip(keys, rows, strict=True):
        if key in known and value is not None:
            with blame(f"{path}, id {id}"):
                outputs[key] = shape.text(value)
    if missing := [example.id for example in examples if example.references and example.key not in outputs]:
        note(f"{path}: {len(missing)} ids are missing and count as wrong: {some(missing)}")
    return outputs


def _own_format(task: Task, path: Path) -> Iterator[Row]:
    for place, row in read_records(path, task.encoding):
        line = Line.parse(row, place)
        yield line.dataset or None, line.id, line.output
