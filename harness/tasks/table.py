"""A user's own table as a task, through options alone."""

import json
import re
import runpy
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from harness.engines.embedder import Embedder
from harness.errors import InputError, blame, some
from harness.example import Example, Reference
from harness.files import file_digest, parse_json
from harness.metrics import overlap
from harness.metrics.base import Metric, best_of
from harness.metrics.baselines import Baseline, nearest_answer, regression, rule
from harness.metrics.bleu import corpus_bleu
from harness.metrics.cosine import best_cosine
from harness.metrics.labels import accuracy, label_metrics
from harness.progress import note
from harness.selection import guards
from harness.tables import SUFFIXES, read_table
from harness.tasks.base import Task
from harness.tasks.shapes import Json, Label, Labels, Shape, as_json
from harness.text import terms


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
        given = [column for column in self.reference if any(row.get(column, "") != "" for _, row in rows)]
        if self.reference and not given and self.role(split) != "test":
            note(f"{split} has no references, as it has nothing under {some(self.reference)}")
        shape, examples = self.shape, []
        for number, (place, row) in enumerate(rows, 1):
            if not (id := row.get(self.id or "id", str(number))):
                raise InputError(f"{place} has no id")
            # Among several labels, an empty cell says that none applies.
            cells = [row[column] for column in given if row.get(column, "") != ""]
            with blame(place):
                answers = [
                    shape.text(self._parsed(cell)) for cell in cells or [[]] * bool(self.several and given)
                ]
            inputs = {column: row[column] for column in self.input}
            examples.append(Example(self.name, str(id), inputs, tuple(map(Reference, answers))))
        return examples

    def read_submission(self, path: Path) -> list[tuple[str, Any]]:
        rows = read_table(
            path, [id := self.id or "id"], columns := ["output", *self.reference[:1]], self.encoding
        )
        answers = []
        for place, row in rows:
            if (cell := next((row[column] for column in columns if column in row), None)) is None:
                raise InputError(f"{place} has no column {' or '.join(columns)}")
            with blame(place):
                answers.append((row[id], self._parsed(cell) if cell or self.several else None))
        return answers

    def _parsed(self, cell: Any) -> Any:
        if isinstance(cell, str) and (self.json_schema or (self.several and cell.startswith("["))):
            return parse_json(cell, "the cell")
        if isinstance(cell, str) and self.several:
            return (
                [cell] if cell in self.labels else [each for each in re.split("[,;|]", cell) if each.strip()]
            )
        return cell

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        if self.labels:
            known = {"accuracy": accuracy} | label_metrics(
                self.labels, json.loads if self.several else lambda o: [o]
            )
            usual = ["micro_f1", "macro_f1", "accuracy"] if self.several else ["accuracy", "macro_f1"]
        elif self.json_schema:
            known = {"fields": best_of("share of fields right", _fields_right)}
            usual = ["fields", "accuracy"]
            known["accuracy"] = best_of("all fields right", lambda *pair: _fields_right(*pair) == 1)
        else:
            known = {
                "chrf": overlap.chrf,
                "rouge_l": overlap.rouge_l(terms, "words"),
                "f1": overlap.token_f1(terms, "words"),
                "accuracy": overlap.exact_match(terms, "words"),
                "bleu": corpus_bleu("13a"),
                "bleu_zh": corpus_bleu("zh"),
                "sbert": best_cosine(embedder.name, embedder),
            }
            usual = ["chrf", "rouge_l", "accuracy"]
        if unknown := [name for name in self.score_with if name not in known and ":" not in name]:
            raise InputError(
                f"there is no metric {unknown[0]!r} for this output; there are {', '.join(known)}"
            )
        chosen = {
            name.rpartition(":")[2]: known.get(name) or self._own_metric(name)
            for name in self.score_with or usual
        }
        return chosen | (
            {"accuracy": known["accuracy"]} if all(each.pooled for each in chosen.values()) else {}
        )

    def _own_metric(self, name: str) -> Metric:
        """A function of an output and a reference. Its file's digest is in its signature."""
        place, _, attribute = name.rpartition(":")
        with blame(f"cannot load the metric {name}"):
            names = runpy.run_path(place) if place.endswith(".py") else vars(import_module(place))
            function: Callable[[Any, Any], float] = names[attribute]
        value = self.shape.value

        def score(output: str, answer: str) -> float:
            with blame(f"the metric {name} failed"):
                return float(function(value(output), value(answer))) if _parses(value, output) else 0.0

        return best_of(f"{attribute}|{file_digest(Path(names['__file__']))[:8]}", score)

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        if self.labels:
            return {"regression": regression(self.text)}
        return {"nearest training answer": nearest_answer(self.text, embedder)} | (
            {} if self.json_schema else {"echo": rule(self.text)}
        )


def _parses(value: Callable[[str], Any], output: str) -> bool:
    try:
        value(output)
    except ValueError:
        return False
    return True


def _fields_right(output: str, answer: str) -> float:
    if not _parses(json.loads, output):
        return 0.0
    given, wanted = json.loads(output), json.loads(answer)
    if not (isinstance(given, dict) and isinstance(wanted, dict) and given | wanted):
        return float(given == wanted)
    return sum(key in given and key in wanted and given[key] == wanted[key] for key in given | wanted) / len(
        given | wanted
    )
