"""A run: a program's outputs on some examples, with all that it takes to make them again."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, Literal, Self

import polars as pl

from harness.engines.base import EngineSettings, Promise
from harness.errors import InputError, blame
from harness.example import Example, Key, Reference
from harness.metrics.scores import Scores
from harness.prompting.program import Program
from harness.schema import Strict
from harness.selection.candidates import FAILED, Candidate
from harness.spool import Spool, Spooled
from harness.store import folder
from harness.tasks import open_task

ROWS, EXAMPLES, SHOTS = "rows.parquet", "examples.parquet", "shots.parquet"
PROMPTS, SCORES = "prompts.parquet", "scores.parquet"
BUNDLE = "bundle"
"""Where a frozen run keeps the bundle that it ran."""
LONGEST_LIST_IN_MEMORY = 100


class Model(Strict):
    name: str
    files: dict[str, str]
    is_bundle: bool

    @property
    def short_name(self) -> str:
        path = PurePath(self.name.partition("@")[0])
        return path.parent.name if self.is_bundle else path.name


class RunManifest(folder.Manifest):
    kind: Literal["run"] = "run"
    name: str
    task: str
    options: dict[str, Any]
    program: Program
    model: Model
    settings: EngineSettings
    promise: Promise
    environment: dict[str, str]
    scores: dict[str, Scores]
    """By data set; none for one without references."""
    baselines: dict[str, dict[str, Scores]]
    recipe: str
    """If set, the digest of all that was asked for."""


@dataclass(frozen=True)
class Run:
    path: Path
    manifest: RunManifest

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls(path, RunManifest.parse(folder.read_manifest(path, "run"), path / folder.MANIFEST))

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Every candidate, keyed by data set, id, step and candidate."""
        return self._table(ROWS)

    @cached_property
    def row_scores(self) -> pl.DataFrame:
        """Each metric on each row: the run's own where `baseline` is null."""
        return self._table(SCORES)

    @property
    def keys(self) -> pl.DataFrame:
        """Each example's data set and id, in input order."""
        return self._table(EXAMPLES, "dataset", "id")

    @property
    def prompts(self) -> pl.DataFrame:
        return self._table(PROMPTS)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """A row for each example: its input, references, output, the guard that it fails, and its scores."""
        outputs = self.rows.filter("chosen").select("dataset", "id", "output", "problem")
        scores = self.row_scores.filter(pl.col("baseline").is_null()).drop("baseline")
        frame = self._table(EXAMPLES).with_columns(
            pl.col("references").list.eval(pl.element().struct.field("text"))
        )
        for table in (outputs, scores):
            frame = frame.join(table, on=["dataset", "id"], how="left", maintain_order="left")
        return frame

    def _repr_html_(self) -> str:
        return self.frame._repr_html_()

    @property
    def outputs(self) -> dict[Key, str]:
        """In input order. An example with no fit candidate is absent."""
        return {key: output for key, output in self._each_output() if output is not None}

    def each_value(self) -> Iterator[tuple[Key, Any]]:
        """For every example, its output with any structure parsed; None unless it has the task's shape."""
        shape = open_task(self.manifest.task, self.manifest.options).shape
        for key, output in self._each_output():
            try:
                shape.text(value := None if output is None else shape.value(output))
            except (ValueError, InputError):
                value = None
            yield key, value

    @property
    def values(self) -> dict[Key, Any]:
        """The outputs, with structured ones parsed. One that does not have the task's shape is absent."""
        return {key: value for key, value in self.each_value() if value is not None}

    @property
    def scores(self) -> dict[str, Scores]:
        return self.manifest.scores

    @property
    def problems(self) -> Counter[str]:
        """How many of the outputs fail each guard."""
        return Counter(self._table(ROWS, "problem", "chosen").filter("chosen")["problem"].drop_nulls())

    @property
    def has_failed(self) -> bool:
        """Whether the model gave no answer to some row."""
        return FAILED in self._table(ROWS, "problem")["problem"]

    @property
    def unanswered(self) -> list[Example]:
        keys = {key for key, value in self.each_value() if value is None}
        return [example for example in self._examples(EXAMPLES) if example.key in keys] if keys else []

    @property
    def candidates(self) -> list[Candidate]:
        return [Candidate(**row) for row in self.rows.iter_rows(named=True)]

    @cached_property
    def examples(self) -> list[Example]:
        return list(self._examples(EXAMPLES))

    @property
    def shots(self) -> list[Example]:
        return list(self._examples(SHOTS))

    @property
    def program(self) -> Program:
        return self.manifest.program.model_copy(update={"sources": folder.read_templates(self.path)})

    def _each_output(self) -> Iterator[tuple[Key, str | None]]:
        """Rows are stored in the order of their examples, so neither table has to be in memory."""
        rows = self._each_row(ROWS, "dataset", "id", "output", "chosen")
        outputs = (((dataset, id), output) for dataset, id, output, chosen in rows if chosen)
        upcoming = next(outputs, None)
        for key in self._each_row(EXAMPLES, "dataset", "id"):
            if upcoming and upcoming[0] == key:
                yield upcoming
                upcoming = next(outputs, None)
            else:
                yield key, None
        if upcoming:
            raise InputError(f"{self.path / ROWS} does not follow the run's examples")

    def _table(self, name: str, *columns: str) -> pl.DataFrame:
        with blame(f"cannot read {self.path / name}"):
            return pl.read_parquet(self.path / name, columns=list(columns) or None, glob=False)

    def _each_row(self, name: str, *columns: str) -> Iterator[Any]:
        with blame(f"cannot read {self.path / name}"):
            table = pl.scan_parquet(self.path / name, glob=False).select(columns)
            for batch in table.collect_batches(chunk_size=256):
                yield from batch.iter_rows()

    def _examples(self, name: str) -> Iterator[Example]:
        spool = Spool()
        with blame(f"cannot read {self.path / name}"):
            for dataset, id, text, references in self._each_row(name, "dataset", "id", "input", "references"):
                fields = {
                    field: Spooled(spool, value) if _is_long(value) else value
                    for field, value in json.loads(text).items()
                }
                yield Example(dataset, id, fields, tuple(Reference(**each) for each in references))


def _is_long(value: object) -> bool:
    return isinstance(value, list) and len(value) > LONGEST_LIST_IN_MEMORY


def chosen(candidates: Iterable[Candidate]) -> dict[Key, str]:
    return {(row.dataset, row.id): row.output for row in candidates if row.chosen}


def find_run(runs: Path, recipe: str) -> Run | None:
    """The run that was already made for this very request, unless a row of it failed."""
    for path in sorted(runs.glob(f"*-{recipe[:6]}*")):
        made = folder.intact_manifest(path, "run")
        if made and made["recipe"] == recipe and not (run := Run.open(path)).has_failed:
            path.touch()
            return run
    return None
