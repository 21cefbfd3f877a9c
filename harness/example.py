"""The unit of data that every task is read into."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from harness.files import as_json, digest

Key = tuple[str, str]


class Reference(NamedTuple):
    text: str
    strategy: str = "default"


@dataclass(frozen=True, slots=True)
class Example:
    dataset: str
    id: str
    input: dict[str, Any]
    references: tuple[Reference, ...] = ()
    evaluated: bool = True
    """False for a row that the task neither scores nor wants in a submission."""

    @property
    def key(self) -> Key:
        """Ids repeat across data sets, so an id alone names nothing."""
        return self.dataset, self.id

    @property
    def answers(self) -> list[str]:
        return [reference.text for reference in self.references]

    def __str__(self) -> str:
        return "/".join(self.key)


def shuffled(examples: Iterable[Example], *seed: object) -> list[Example]:
    """In an order that does not depend on which other rows there are."""
    return sorted(examples, key=lambda example: digest(*seed, example.key))


def rows_digest(examples: Iterable[Example]) -> str:
    """A row at a time, as there can be millions."""
    hasher = hashlib.sha256()
    for row in examples:
        hasher.update(as_json([row.dataset, row.id, row.input, row.references, row.evaluated]).encode())
    return hasher.hexdigest()
