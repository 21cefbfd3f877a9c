"""The tasks, by name."""

from collections.abc import Mapping

from harness.errors import InputError
from harness.tasks.base import Task
from harness.tasks.contrahate import ContraHate

TASKS: dict[str, type[Task]] = {task.name: task for task in (ContraHate,)}


def open_task(name: str | None, options: Mapping[str, object], source: str = "options") -> Task:
    if name is None or name.lower() not in TASKS:
        problem = f"there is no task {name!r}" if name else "no task is named in --task or retort.toml"
        raise InputError(f"{problem}; the tasks are: {', '.join(TASKS)}")
    return TASKS[name.lower()].parse(options, source)
