"""A task is data plus a few pure functions."""

import codecs
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, field_validator

from harness.downloads import Source
from harness.engines.embedder import Embedder
from harness.errors import InputError
from harness.example import Example, Key, Reference
from harness.files import json_lines
from harness.metrics.base import Metric
from harness.metrics.baselines import Baseline
from harness.prompting.library import built_in
from harness.schema import Strict
from harness.selection.guards import Guard
from harness.tasks.shapes import Found, Shape, Translate
from harness.text import words

Role = Literal["train", "dev", "test"]
ROLES: dict[Role, str] = {
    "train": "train(ing)?",
    "dev": "dev(elopment)?|val(id|idation)?",
    "test": "test(ing)?",
}
Answered = Sequence[tuple[Example, Any]]
"""Examples with their outputs, each as its shape's `value`."""


class Tools(NamedTuple):
    files: Mapping[str, str]
    """The program's, among which are the task's `resources`."""
    embedder: Embedder


Function = Callable[[Example, Found, Tools], Any]


class Review(NamedTuple):
    """Of translated examples, against their sources."""

    examples: list[Example]
    """As corrected."""
    findings: list[tuple[str, str, bool]]
    """An example's id, what is wrong with it, and whether that was corrected."""
    files: dict[str, str]
    """What else the new language needs, by name."""


class Task(Strict):
    """A subclass's fields are its options, on the command line and in retort.toml."""

    name: ClassVar[str]
    text_field: ClassVar[str] = "text"
    verbatim: ClassVar[Sequence[str]] = ()
    """The input fields that a translation leaves as they are."""
    guards: ClassVar[Mapping[str, Guard]] = {}
    """A stored program names its guards, so one that is to judge otherwise needs a new name."""
    stored_guards: ClassVar[Mapping[str, Guard]] = {}
    """Those that only the programs of earlier releases name."""
    teachers: ClassVar[Sequence[str]]
    """The strategies that are distilled by default, in the order that the student tries them."""
    open_ended: ClassVar[bool] = False
    """Whether many outputs are right. Its student then learns each strategy, also on rows that are not
    evaluated, and selects among samples."""
    learning_rate: ClassVar[float] = 1e-3
    """Less where the default student nearly knows the task already."""
    checkpoint_by: ClassVar[Sequence[str]] = ()
    """The metrics whose mean picks a student's epoch, where the first one sees only a part of the output."""
    source: ClassVar[Source | None] = None
    offensive: ClassVar[bool] = False
    """Whether a report covers the inputs until they are asked for."""
    most_runs: ClassVar[int] = 1
    """How many runs a team may submit."""
    local_options: ClassVar[frozenset[str]] = frozenset()
    """Options that have no effect on outputs, and so are not stored with them."""

    encoding: str | None = Field(None, description="The encoding of the data's text files, if not UTF-8.")

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError as error:
            raise ValueError(error) from None

    @classmethod
    def prompts(cls) -> Path:
        """The folder of the task's own templates."""
        return built_in() / cls.name

    @property
    def shape(self) -> Shape:
        return Shape()

    @property
    def functions(self) -> Mapping[str, Function]:
        """Pure functions that a template can name under `then`. Each gives a JSON object, or item scores."""
        return {}

    def beside(self, data: Path) -> Self:
        """The same task, with those options set that default to files beside the data."""
        return self

    @property
    def resources(self) -> Mapping[str, str]:
        """Files that its functions read. A program stores them with its templates."""
        return {}

    def variants(self) -> list[Self]:
        """The settings that a submission covers. They hold the same examples; the last shows the most."""
        return [self]

    @property
    def label(self) -> str:
        """Names this variant."""
        return self.name

    def text(self, example: Example) -> str:
        """What examples are compared by, to find nearest shots."""
        return str(example.input[self.text_field])

    def identity(self, example: Example) -> str:
        """What a row shares with all those that it must not be a shot or a training row for."""
        return " ".join(words(text := self.text(example))) or text

    def previous(self, example: Example) -> Key | None:
        """The example whose output this one needs. The two have one `identity`, and are read together."""
        return None

    def following(self, example: Example, output: str) -> Example:
        """The example, given the output of its `previous` one."""
        return example

    def chatting(self) -> Self:
        """The same task, set to answer a person."""
        raise InputError(f"{self.name} is no dialogue task, so there is nothing to chat with")

    def chat_turn(self, said: str, output: str | None) -> Example:
        """The example for a person's line, after the last output. That has a `response` for them."""
        raise NotImplementedError

    def variables(self, example: Example) -> dict[str, Any]:
        """What templates see beside the example's input."""
        return self.shape.variables(example)

    @abstractmethod
    def is_split(self, path: Path) -> bool: ...

    def splits_in(self, path: Path) -> list[Path]:
        """Where one file holds several splits, each is named as if the file were its folder."""
        return [path] if self.is_split(path) else []

    def role(self, split: Path) -> Role | None:
        parts = re.findall("[a-z]+", split.absolute().name.lower())
        return next(
            (role for role, names in ROLES.items() if any(re.fullmatch(names, p) for p in parts)), None
        )

    def wanted(self, splits: list[Path]) -> list[Path]:
        """Of splits that were found rather than named, those that the options ask for."""
        return splits

    @abstractmethod
    def read(self, split: Path) -> list[Example]: ...

    def translated(self, example: Example, language: str, translate: Translate) -> Example:
        def each(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: part if key == "id" else each(part) for key, part in value.items()}
            if isinstance(value, str):
                return translate(value)
            return list(map(each, value)) if isinstance(value, Sequence) else value

        fields = {
            name: value if name in self.verbatim else each(value) for name, value in example.input.items()
        }
        new = replace(example, input=fields)
        references = (
            reference._replace(text=self.shape.translated(reference.text, new, translate))
            for reference in example.references
        )
        return replace(new, references=tuple(references))

    def adopted(self, example: Example) -> Example | None:
        """A translated example as these options show it; None if they leave it out."""
        return example

    def review(self, pairs: Sequence[tuple[Example, Example]]) -> Review:
        """Check each translation against its source, which comes first."""
        return Review([translation for _, translation in pairs], [], {})

    def written(self, example: Example) -> Sequence[Reference]:
        """Outputs for a training row that come with the task, learned in place of its references."""
        return ()

    @abstractmethod
    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        """By name. The first ranks runs and checkpoints, and the first that is not pooled ranks outputs."""

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        return {}

    def submission(self, answered: Answered, number: int) -> dict[str, str]:
        """The official files of a team's `number`th run on one data set, as {name: content}."""
        return {"predictions.jsonl": json_lines({"id": row.id, "output": value} for row, value in answered)}

    def read_submission(self, path: Path) -> list[tuple[str, Any]]:
        """The (id, output) rows of a file in the official format, where that is not Retort's own."""
        raise InputError(f'{path}: expected lines of {{"id": "…", "output": …}}')

    def stored_options(self) -> dict[str, object]:
        return self.model_dump(mode="json", exclude={"encoding", *self.local_options}, exclude_none=True)
