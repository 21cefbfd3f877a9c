"""Which of the user's files are training, development and test data, and keeping them apart."""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path

from harness.errors import InputError, blame, some
from harness.example import Example, Key
from harness.limits import check_fields
from harness.progress import note
from harness.tasks import translations
from harness.tasks.base import ROLES, Role, Task

HELD_OUT: tuple[Role, ...] = ("dev", "test")


class Splits:
    """`data` is one split, or a folder of splits that are known by their names."""

    def __init__(self, task: Task, data: Path, shots: Path | None = None) -> None:
        self.task, self.data, self.shots = task, data, shots
        self._rows = cache(self._checked)
        self._found = {path: self._find(path) for path in (data, shots) if path}

    def examples(self, role: Role) -> list[Example]:
        """The rows to answer: all of `data` if it has one role, or else its splits with this role."""
        return self._required(
            self._found[self.data] if self._is_one(self.data) else self._with_role(role), role
        )

    def listed(self) -> list[Example]:
        """All of `data` if it can be read whole, although the task divides it; or else its dev rows."""
        is_divided = self._found[self.data] != [self.data] and self.task.is_split(self.data)
        return self._required([self.data], "dev") if is_divided else self.examples("dev")

    @property
    def home(self) -> Path:
        """The folder in which further splits are found."""
        return self.data if self.data.is_dir() and self._found[self.data] != [self.data] else self.data.parent

    def has(self, role: Role) -> bool:
        return bool(self._with_role(role))

    def held_out(self, role: Role) -> list[Example]:
        """The rows of the splits with this role, in or beside `data`."""
        return self._required(self._with_role(role), role)

    def training(
        self, answered: Iterable[Example] = (), quiet: bool = False, everything: bool = False
    ) -> list[Example]:
        """The rows that may be shots or train a student: none whose text is in dev, test or `answered`.

        `everything` adds those that the task does not evaluate.
        """
        if self.shots and self._is_one(self.shots):
            paths = self._found[self.shots]
            if (role := self.task.role(paths[0])) in HELD_OUT:
                raise InputError(
                    f"{self.shots} is a {role} split: shots and training data never come from one"
                )
        else:
            paths = self._with_role("train", self.shots)
        if not (rows := self._read(paths, everything)):
            return []
        apart = {path for root in self._found for role in HELD_OUT for path in self._with_role(role, root)}
        identity = self.task.identity
        own = {row.key: identity(row) for row in rows}
        others = [self._rows(path) for path in apart]
        # Training rows may be answered too; choosing shots keeps each from being its own.
        others.append([row for row in answered if row.key not in own or own[row.key] != identity(row)])
        seen = set(own.values()).intersection(map(identity, chain(*others)))
        leaked = {row.key: str(row) for row in rows if own[row.key] in seen}
        if leaked and not quiet:
            names = some(leaked.values())
            note(f"training rows left out, as their text is also in dev or test: {len(leaked)} ({names})")
        return [row for row in rows if row.key not in leaked]

    def _find(self, path: Path) -> list[Path]:
        if not translations.is_translation(path) and (found := self.task.splits_in(path)):
            divided = found != [path]  # translations of its parts lie in it, or beside it
            return (
                found
                + sorted((path if path.is_dir() else path.parent).glob(f"*{translations.SUFFIX}")) * divided
            )
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if not path.is_dir():  # its reader will say what is wrong with it
            return [path]
        if not (
            found := self._among(each for each in path.rglob("*") if "/." not in f"/{each.relative_to(path)}")
        ):
            raise InputError(f"{path} holds no {self.task.name} data that fits the options")
        return found

    def _among(self, paths: Iterable[Path]) -> list[Path]:
        """Not the twins and locks that macOS and office programs leave."""
        visible = sorted(path for path in paths if not path.name.startswith((".", "~$")))
        translated = list(filter(translations.is_translation, visible))
        native = (split for path in visible if path not in translated for split in self.task.splits_in(path))
        return self.task.wanted(sorted(native)) + translated

    def _is_one(self, root: Path) -> bool:
        return len({self.task.role(path) for path in self._found[root]}) == 1

    def _with_role(self, role: Role, root: Path | None = None) -> list[Path]:
        root = root or self.data
        found = self._found[root]
        if found == [root] and self.task.role(root) != role and root.exists():
            beside = (path for path in root.absolute().parent.iterdir() if self.task.role(path) == role)
            found = self._among(path for path in beside if root.is_dir() or _are_alike(path, root))
        return [path for path in found if self.task.role(path) == role]

    def _required(self, paths: list[Path], role: Role) -> list[Example]:
        if not paths:
            raise InputError(f"found no {role} split at {self.data}: its name must hold the word {role!r}")
        if not (rows := self._read(paths)):
            raise InputError(f"{paths[0]} holds no row that {self.task.name} evaluates")
        return rows

    def _checked(self, path: Path) -> list[Example]:
        rows = self._adopted(path) if translations.is_translation(path) else self.task.read(path)
        keys = set()
        for row in rows:
            if row.key in keys:
                raise InputError(f"{path} has more than one row with the id {row.id}")
            if not self.task.text(row).strip():
                raise InputError(f"{path}: the input of the row with the id {row.id} is empty")
            check_fields(row.input | {"a reference": row.answers}, f"{path}, id {row.id}")
            keys.add(row.key)
        return rows

    def _adopted(self, path: Path) -> list[Example]:
        task, shape = self.task, self.task.shape
        with blame(f"{path} does not hold examples of {task.name}"):
            rows = list(filter(None, map(task.adopted, translations.read(path))))
            for row in rows:  # these raise where a field or a reference is not the task's
                task.text(row)
                for answer in row.answers:
                    shape.parts(row, shape.text(shape.value(answer)))
        return rows

    def _read(self, paths: list[Path], everything: bool = False) -> list[Example]:
        source: dict[Key, Path] = {}
        for path in paths if len(paths) > 1 else ():
            for row in self._rows(path):
                if source.setdefault(row.key, path) != path:
                    raise InputError(f"{row} is in both {source[row.key]} and {path}: name one of them")
        return [row for path in paths for row in self._rows(path) if row.evaluated or everything]


def _are_alike(*files: Path) -> bool:
    """A split's neighbours count only if they are files of its kind. In `top.dev`, the suffix is a role."""
    kinds = {"" if (suffix := file.suffix.lower()).lstrip(".") in ROLES else suffix for file in files}
    return len(kinds) == 1 or any(map(translations.is_translation, files))
