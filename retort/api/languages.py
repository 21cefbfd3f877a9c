"""Translating data, and checking a translation."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from harness.errors import CheckFailed, InputError, some
from harness.example import Example
from harness.files import write_text
from harness.progress import note
from harness.prompting import translating
from harness.tasks import translations
from harness.tasks.base import Task
from harness.tasks.splits import Splits
from retort.context import Context, StrPath


@dataclass(frozen=True)
class Translation:
    path: Path | None
    examples: list[Example]
    findings: pl.DataFrame
    """An `id`, a `finding`, and whether it was `corrected`."""


def translate(into: str, *, out: StrPath | None = None, **options: Any) -> Translation:
    """Translate the training rows, or those of `split`, into a file that is read with the data in `out`."""
    if not re.fullmatch("[a-z]+", into := into.lower()):
        raise InputError(f"{into!r} is no language: give a code such as es, or a name such as swahili")
    with closing(Context(options)) as context:
        settings, task = context.settings, context.task.variants()[-1]
        splits, role = context.splits(task), settings.split or "train"
        rows = splits.training() if role == "train" else splits.held_out(role)
        if not (rows := [row for row in rows if row.dataset != into and not translations.is_made(row)]):
            raise InputError(f"{settings.data} has no {role} rows to translate into {into}")
        path = _free(Path(out or splits.home) / f"{role}.{into}{translations.SUFFIX}", settings.force)
        rows = rows[: settings.limit]
        made = translating.translate(task, rows, into, context.teacher(), context.bench.embedder)
    if lost := [str(row) for row, new in zip(rows, made, strict=True) if not new]:
        note(f"{len(lost)} rows are left out, as a sentence got no whole translation: {some(lost)}")
    return _reviewed(task, [(row, new) for row, new in zip(rows, made, strict=True) if new], path)


def check(
    path: StrPath | None, against: StrPath, *, out: StrPath | None = None, **options: Any
) -> Translation:
    """Check a translated split against its source. `out` is a folder for the corrected examples."""
    context = Context({"data": path, **options})
    task = context.task.variants()[-1]
    if type(task).review is Task.review:
        raise InputError(f"{task.name} has no checker of translations")
    sources = {row.id: row for row in Splits(task, Path(against)).listed()}
    splits = context.splits(task)
    rows = splits.listed()[: context.settings.limit]
    if unknown := [row.id for row in rows if translations.source_id(row) not in sources]:
        raise InputError(f"{against} has no rows for {some(unknown)}")
    name = f"{task.role(splits.data) or 'rows'}.{rows[0].dataset}{translations.SUFFIX}"
    target = _free(Path(out) / name, context.settings.force) if out else None
    return _reviewed(task, [(sources[translations.source_id(row)], row) for row in rows], target)


def _free(path: Path, force: bool) -> Path:
    if path.exists() and not force:
        raise InputError(f"{path} exists: name another folder, or pass --force")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _reviewed(task: Task, pairs: Sequence[tuple[Example, Example]], path: Path | None) -> Translation:
    if not pairs:
        raise CheckFailed("the teacher translated no row whole")
    review = task.review(pairs)
    if path:
        for name, text in {path.name: translations.as_text(review.examples), **review.files}.items():
            write_text(path.parent / name, text)
    columns = {"id": pl.String, "finding": pl.String, "corrected": pl.Boolean}
    return Translation(path, review.examples, pl.DataFrame(review.findings, columns, orient="row"))
