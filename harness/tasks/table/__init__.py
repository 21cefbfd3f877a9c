"""A user's own table as a task, through options alone."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from harness.engines.embedder import Embedder
from harness.errors import InputError, blame, some
from harness.example import Example, Reference
from harness.files import as_json, parse_json
from harness.metrics.base import Metric
from harness.metrics.baselines import Baseline, nearest_answer, regression, rule
from harness.progress import note
from harness.selection import guards
from harness.tables import SUFFIXES, read_table
from harness.tasks.base import Task
from harness.tasks.shapes import Json, Label, Labels, Shape
from harness.tasks.table.scoring import chosen_metrics


class Table(Task):
    name = "table"
    teachers = ("few-shot",)
    guards = {"blank": guards.blank}  # noqa: RUF012
    local_options = frozenset({"score_with"})

    input: list[str] = Field([], description="table: a column that the model reads; repeat it.")
    reference: list[str] = Field([], description="table: a column with a right output; repeat it.")
    id: str | None = Field(
        None, description="table: the column of ids; by default `id`, or the row's number."
    )
    ask: str = Field("", description="table: what the model is to do, in a sentence.")
    labels: list[str] = Field([], description="table: the output is one of these; repeat it.")
    several: bool = Field(False, description="table: the output is any number of the labels.")
    json_schema: str | None = Field(None, description="table: the output is JSON of this schema.")
    score_with: list[str] = Field([], description="table: a metric's name, or FILE.py:FUNCTION; repeat it.")

    @field_validator("input", "reference", "labels", "score_with", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("json_schema", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        if isinstance(value, str) and not isinstance(json.loads(value), dict):
            raise ValueError("a schema is a JSON object")
        return as_json(value) if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if (self.json_schema and self.labels) or (self.several and not self.labels):
            raise ValueError("give `labels`, `labels` and `several`, or `json_schema`")
        if both := set(self.input) & set(self.reference):
            raise ValueError(f"the column {min(both)!r} cannot be both an input and a reference")
        return self

    @property
    def shape(self) -> Shape:
        if self.labels:
            return (Labels if self.several else Label)(self.labels)
        return Json(self.json_schema) if self.json_schema else Shape()

    def variables(self, example: Example) -> dict[str, Any]:
        options = self.model_dump(include={"ask", "labels", "several"})
        return {"fields": example.input, "schema": self.json_schema, **options}

    def text(self, example: Example) -> str:
        return " ".join(each if isinstance(each, str) else as_json(each) for each in example.input.values())

    def is_split(self, path: Path) -> bool:
        return path.is_file() and path.name.lower().removesuffix(".gz").endswith(SUFFIXES)

    def read(self, split: Path) -> list[Example]:
        if not self.input:
            raise InputError("name the columns that the model reads: pass --input, or set `input`")
        required = [*self.input, *filter(None, [self.id])]
        rows = read_table(split, required, [*self.reference, self.id or "id"], self.encoding)
        shape, examples = self.shape, []
        for number, (place, row) in enumerate(rows, 1):
            if not (id := row.get(self.id or "id", str(number))):
                raise InputError(f"{place} has no id")
            cells = [row[column] for column in self.reference if row.get(column, "") != ""]
            with blame(place):
                answers = [shape.text(self._parsed(cell)) for cell in cells]
            inputs = {column: row[column] for column in self.input}
            examples.append(Example(self.name, str(id), inputs, tuple(map(Reference, answers))))
        if not any(row.references for row in examples):
            if self.reference and self.role(split) != "test":
                note(f"{split} has no references, as it has nothing under {some(self.reference)}")
        elif self.several:  # an empty cell says that no label applies
            return [replace(row, references=row.references or (Reference("[]"),)) for row in examples]
        return examples

    def read_submission(self, path: Path) -> list[tuple[str, Any]]:
        id, columns, answers = self.id or "id", ["output", *self.reference[:1]], []
        for place, row in read_table(path, [id], columns, self.encoding):
            if (cell := next((row[column] for column in columns if column in row), None)) is None:
                raise InputError(f"{place} has no column {' or '.join(columns)}")
            with blame(place):
                answers.append((row[id], self._parsed(cell) if cell or self.several else None))
        return answers

    def _parsed(self, cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        if self.json_schema or (self.several and cell.startswith("[")):
            return parse_json(cell, "the cell")
        if self.several:
            return [cell] if cell in self.labels else re.findall(r"[^,;|\s][^,;|]*", cell)
        return cell

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        return chosen_metrics(self.score_with, self.shape, embedder)

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        if self.labels:
            return {"regression": regression(self.text)}
        nearest = {"nearest training answer": nearest_answer(self.text, embedder)}
        return nearest if self.json_schema else nearest | {"echo": rule(self.text)}
