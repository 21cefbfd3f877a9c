"""Finding templates: a file, the project's, or the built-in ones."""

from pathlib import Path

import harness
from harness.errors import InputError
from harness.files import read_text
from harness.prompting.templates import Template, included

SUFFIX = ".jinja"
STUDENT = "_student.jinja"


def built_in() -> Path:
    """Inside the package once installed, and beside it in a checkout."""
    package = Path(harness.__file__).parent
    return (package if (package / "prompts").is_dir() else package.parent) / "prompts"


class Library:
    def __init__(self, task: str, own: Path, project: Path) -> None:
        """`own` is the folder of the templates that come with the task."""
        self._roots = [project / "prompts" / task, own]

    def find(self, name: str) -> list[Template]:
        """`name` is a file, a `strategy/name`, or a strategy. The project's hide the built-in ones."""
        if (path := Path(name).resolve()).is_file():
            return [self._load(path)]
        files = {
            file.name: file
            for root in reversed(self._roots)
            for file in (root / (name.removesuffix(SUFFIX) + SUFFIX), *(root / name).glob(f"[!_.]*{SUFFIX}"))
            if file.is_file()
        }
        if files:
            return [self._load(files[each].resolve()) for each in sorted(files)]
        strategies = sorted({path.parent.name for root in self._roots for path in root.glob(f"*/*{SUFFIX}")})
        raise InputError(
            f"{name} is no file, template or strategy; the strategies are: {', '.join(strategies)}"
        )

    def _load(self, file: Path) -> Template:
        # A template is known by its folder too, as that is its strategy.
        in_root = file.parent in [root.resolve() for root in self._roots]
        name = file.name if in_root else f"{file.parent.name}/{file.name}".lstrip("/")
        sources: dict[str, str] = {}

        def add(name: str, path: Path) -> None:
            sources[name] = read_text(path)
            for other in included(name, sources[name]):
                if other not in sources:
                    add(other, _inside([file.parent, *self._roots], other, name))

        add(name, file)
        return Template(name, sources)


def _inside(folders: list[Path], name: str, asker: str) -> Path:
    if ".." not in Path(name).parts and not Path(name).is_absolute():
        for folder in folders:
            path = (folder / name).resolve()
            if path.is_file() and path.suffix == SUFFIX and path.is_relative_to(folder.resolve()):
                return path
    raise InputError(
        f"{asker} includes {name}, which is no {SUFFIX} file in its folder or the task's prompts"
    )
