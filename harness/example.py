"""The unit of data that every task is read into."""

from dataclasses import dataclass
from typing import Any, NamedTuple

Key = tuple[str, str]


class Reference(NamedTuple):
    text: str
    strategy: str = "default"


@dataclass(frozen=True)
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
