"""Files of outputs: Retort's JSON Lines, or a task's official format."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.errors import InputError, some
from harness.example import Example, Key
from harness.files import read_text
from harness.progress import note
from harness.tasks.base import Task


def read_predictions(task: Task, path: Path, examples: Sequence[Example]) -> dict[Key, str]:
    """Outputs by example. Repeated ids are refused; unknown and missing ones are reported."""
    text = read_text(path)
    is_json = text.lstrip().startswith("{")
    rows = list(_json_lines(path, text)) if is_json else [(None, *row) for row in task.read_submission(path)]
    datasets = sorted({example.dataset for example in examples})
    if len(datasets) > 1 and any(dataset is None for dataset, _, _ in rows):
        raise InputError(f"ids repeat across {' and '.join(datasets)}: narrow the data to that of {path}")
    keys = [(dataset or datasets[0], id) for dataset, id, _ in rows]
    if repeated := [id for (_, id), count in Counter(keys).items() if count > 1]:
        raise InputError(f"{path} has more than one row for the ids {some(repeated)}")
    outputs = {key: output for key, (_, _, output) in zip(keys, rows, strict=True)}
    known = {example.key for example in examples}
    if known.isdisjoint(outputs):
        raise InputError(f"no id in {path} is in the data, whose ids are {some((e.id for e in examples), 3)}")
    if unknown := [id for dataset, id in outputs if (dataset, id) not in known]:
        note(f"{path}: ignoring {len(unknown)} ids that the data does not evaluate: {some(unknown)}")
    if missing := [example.id for example in examples if example.references and example.key not in outputs]:
        note(f"{path}: {len(missing)} ids are missing and score 0: {some(missing)}")
    return outputs


def _json_lines(path: Path, text: str) -> Iterator[tuple[str | None, str, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        match row:
            case {"id": str() | int() as id, "output": str() | None as output}:
                yield str(row.get("dataset") or "") or None, str(id), output or ""
            case _:
                raise InputError(f'{path}, line {number}: expected {{"id": "…", "output": "…"}}')
