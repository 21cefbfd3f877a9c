"""Which of the user's files are training, development and test data, and keeping them apart."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal

from harness.errors import InputError, some
from harness.example import Example, Key
from harness.progress import note
from harness.tasks.base import Task
from harness.text import words

Role = Literal["train", "dev", "test"]
ROLES: dict[Role, str] = {
    "train": "train(ing)?",
    "dev": "dev(elopment)?|val(id|idation)?",
    "test": "test(ing)?",
}
HELD_OUT: tuple[Role, ...] = ("dev", "test")


def role_of(split: Path) -> Role | None:
    parts = re.findall("[a-z]+", split.absolute().name.lower())
    return next((role for role, names in ROLES.items() if any(re.fullmatch(names, p) for p in parts)), None)


class Splits:
    """`data` is one split, or a folder of splits that are known by their names."""

    def __init__(self, task: Task, data: Path, shots: Path | None = None) -> None:
        self.task, self.data, self.shots = task, data, shots
        self._rows = cache(task.read)
        self._found = {path: self._find(path) for path in (data, shots) if path}

    def examples(self, role: Role) -> list[Example]:
        """The rows to answer: those of `data` if it is one split, or else of its splits with this role."""
        found = self._found[self.data]
        return self._required(found if found == [self.data] else self._with_role(role), role)

    def held_out(self, role: Role) -> list[Example]:
        """The rows of the splits with this role, in or beside `data`."""
        return self._required(self._with_role(role), role)

    def training(self, answered: Iterable[Example] = (), quiet: bool = False) -> list[Example]:
        """The rows that may be shots or train a student: none whose text is in dev, test or `answered`."""
        if self.shots and self._found[self.shots] == [self.shots]:
            if (role := role_of(self.shots)) in HELD_OUT:
                raise InputError(
                    f"{self.shots} is a {role} split: shots and training data never come from one"
                )
            paths = [self.shots]
        else:
            paths = self._with_role("train", self.shots)
        rows = self._read(paths)
        apart = {path for root in self._found for role in HELD_OUT for path in self._with_role(role, root)}
        own = {(row.key, self._text(row)) for row in rows}
        # Training rows may be answered too; choosing shots keeps each from being its own.
        seen = {self._text(row) for path in apart for row in self._rows(path)}
        seen |= {self._text(row) for row in answered if (row.key, self._text(row)) not in own}
        leaked = {row.key: str(row) for row in rows if self._text(row) in seen}
        if leaked and not quiet:
            names = some(leaked.values())
            note(f"training rows left out, as their text is also in dev or test: {len(leaked)} ({names})")
        return [row for row in rows if row.key not in leaked]

    def _text(self, example: Example) -> tuple[str, ...]:
        return tuple(words(example.input[self.task.text_field]))

    def _find(self, path: Path) -> list[Path]:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if self.task.is_split(path):
            return [path]
        if not (found := self._among(path.rglob("*"))):
            raise InputError(f"{path} holds no {self.task.name} data that fits the options")
        return found

    def _among(self, paths: Iterable[Path]) -> list[Path]:
        return self.task.wanted(sorted(filter(self.task.is_split, paths)))

    def _with_role(self, role: Role, root: Path | None = None) -> list[Path]:
        root = root or self.data
        found = self._found[root]
        if found == [root] and role_of(root) != role:
            found = self._among(path for path in root.absolute().parent.iterdir() if role_of(path) == role)
        return [path for path in found if role_of(path) == role]

    def _required(self, paths: list[Path], role: Role) -> list[Example]:
        if not paths:
            raise InputError(f"found no {role} split at {self.data}: its name must hold the word {role!r}")
        if not (rows := self._read(paths)):
            raise InputError(f"{paths[0]} holds no row that {self.task.name} evaluates")
        return rows

    def _read(self, paths: Iterable[Path]) -> list[Example]:
        rows = []
        source: dict[Key, Path] = {}
        for path in paths:
            for row in self._rows(path):
                if source.setdefault(row.key, path) != path:
                    raise InputError(f"{row} is in both {source[row.key]} and {path}: name one of them")
                rows.append(row)
        return [row for row in rows if row.evaluated]
