"""Retort's own file of examples, in which translations are kept for any task."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.example import Example, Reference
from harness.files import json_lines, read_records
from harness.schema import Strict

SUFFIX = ".translated.jsonl"
MARK = "translated/"
"""Starts a translation's id, which the language's own rows may also have."""


class Line(Strict):
    dataset: str
    id: str
    input: dict[str, Any]
    references: tuple[Reference, ...] = ()
    evaluated: bool = True


def is_translation(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIX)


def marked(example: Example) -> Example:
    return replace(example, id=MARK + example.id)


def is_made(example: Example) -> bool:
    return example.id.startswith(MARK)


def source_id(example: Example) -> str:
    return example.id.removeprefix(MARK)


def read(path: Path) -> list[Example]:
    return [Example(**dict(Line.parse(record, place))) for place, record in read_records(path)]


def as_text(examples: Iterable[Example]) -> str:
    return json_lines({field: getattr(row, field) for field in Line.model_fields} for row in examples)
