"""Starting a project, and looking at its data."""

from pathlib import Path
from typing import Any

import tomli_w

from harness import downloads
from harness.errors import InputError
from harness.example import Example
from harness.files import read_text
from harness.store.folder import write_files
from harness.tasks import open_task, task_class
from harness.tasks.splits import Splits
from retort.context import Context, StrPath
from retort.settings import PROJECT_FILE, Settings

SHOWN = ("model", "engine", "student", "epochs", "seed")


def init(task: str, folder: StrPath = ".", *, data: StrPath | None = None, **options: Any) -> Path:
    """Start a project: retort.toml and editable copies of the task's templates."""
    options = {key: value for key, value in options.items() if value is not None}
    chosen, folder = open_task(task, options), Path(folder)
    if data:
        Splits(chosen, Path(data))
    values: dict[str, Any] = {"task": chosen.name, "data": str(Path(data).resolve()) if data else "data"}
    values |= {
        key: str(value.resolve()) if isinstance(value := getattr(chosen, key), Path) else value
        for key in options
    }
    values |= {key: Settings.model_fields[key].default for key in SHOWN} | {"teachers": list(chosen.teachers)}
    fields = Settings.model_fields | type(chosen).model_fields
    lines = (f"# {fields[k].description}\n{tomli_w.dumps({k: v})}" for k, v in values.items())
    source = chosen.prompts()
    files = {PROJECT_FILE: "\n".join(lines)} | {
        f"prompts/{chosen.name}/{file.relative_to(source)}": read_text(file)
        for file in source.rglob("*.jinja")
    }
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists, and is left as it is")
    write_files(folder, files)
    return folder


def fetch(task: str, out: StrPath = "data", *, mirror: str | None = None) -> list[Path]:
    """Download a task's public data. `mirror` is a server that has the same paths as the data's own."""
    if (source := task_class(task).source) is None:
        raise InputError(f"the task {task} has no public data to fetch")
    return downloads.fetch(source, Path(out), mirror)


def data(path: StrPath | None = None, **options: Any) -> list[Example]:
    """The examples that the task evaluates, as its templates see them."""
    context = Context({"data": path, **options})
    examples = context.examples() if context.settings.split else context.splits().listed()
    return examples[: context.settings.limit]
