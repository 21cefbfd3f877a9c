"""A task is data plus a few pure functions."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

from harness.engines.embedder import Embedder
from harness.example import Example
from harness.metrics.base import Metric
from harness.schema import Strict
from harness.selection.guards import Guard


class Task(Strict):
    """A subclass's fields are its options, on the command line and in retort.toml."""

    name: ClassVar[str]
    text_field: ClassVar[str]
    """The input by which examples are compared, to find nearest shots and leaks."""
    guards: ClassVar[Mapping[str, Guard]]
    teachers: ClassVar[Sequence[str]]
    """The strategies that are distilled by default, in the order that the student tries them."""
    offensive: ClassVar[bool] = False
    """Whether a report covers the inputs until they are asked for."""
    most_runs: ClassVar[int] = 1
    """How many runs a team may submit."""
    scoring_options: ClassVar[frozenset[str]] = frozenset()
    """Options that have no effect on outputs, and so are not stored with them."""

    def variants(self) -> list[Self]:
        """The settings that a submission covers. They hold the same examples; the last shows the most."""
        return [self]

    @property
    def label(self) -> str:
        """Names this variant."""
        return self.name

    @abstractmethod
    def is_split(self, path: Path) -> bool: ...

    def wanted(self, splits: list[Path]) -> list[Path]:
        """Of splits that were found rather than named, those that the options ask for."""
        return splits

    @abstractmethod
    def read(self, split: Path) -> list[Example]: ...

    @abstractmethod
    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        """By name. The first ranks outputs and checkpoints."""

    @abstractmethod
    def submission(self, dataset: str, outputs: Mapping[str, str], number: int) -> dict[str, str]:
        """The official files of a team's `number`th run, as {name: content}, from outputs by id."""

    @abstractmethod
    def read_submission(self, path: Path) -> list[tuple[str, str]]:
        """The (id, output) rows of a file in the official format."""

    def stored_options(self) -> dict[str, object]:
        return self.model_dump(mode="json", exclude=set(self.scoring_options), exclude_none=True)
