"""Starting a project, and looking at its data."""

from pathlib import Path
from typing import Any

import tomli_w

from harness.errors import InputError
from harness.example import Example
from harness.files import read_text
from harness.prompting.library import built_in
from harness.store.folder import write_files
from harness.tasks import open_task
from harness.tasks.splits import Splits
from retort.context import Context, StrPath
from retort.settings import PROJECT_FILE, Settings

SHOWN = ("model", "engine", "student", "epochs", "seed")


def init(task: str, folder: StrPath = ".", *, data: StrPath | None = None) -> Path:
    """Start a project: retort.toml and editable copies of the task's templates."""
    chosen, folder = open_task(task, {}), Path(folder)
    if data:
        Splits(chosen, Path(data))
    values: dict[str, Any] = {"task": chosen.name, "data": str(Path(data).resolve()) if data else "data"}
    values |= {key: Settings.model_fields[key].default for key in SHOWN} | {"teachers": list(chosen.teachers)}
    lines = (f"# {Settings.model_fields[k].description}\n{tomli_w.dumps({k: v})}" for k, v in values.items())
    source = built_in() / chosen.name
    files = {PROJECT_FILE: "\n".join(lines)} | {
        f"prompts/{chosen.name}/{file.relative_to(source)}": read_text(file)
        for file in source.rglob("*.jinja")
    }
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists, and is left as it is")
    write_files(folder, files)
    return folder


def data(path: StrPath | None = None, **options: Any) -> list[Example]:
    """The examples that the task evaluates, as its templates see them."""
    context = Context({"data": path, **options})
    return context.examples()[: context.settings.limit]
