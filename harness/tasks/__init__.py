"""The tasks, by name: Retort's own, and those that other packages offer as entry points."""

from collections.abc import Mapping
from importlib import metadata

from harness.errors import InputError, blame
from harness.tasks import corgi
from harness.tasks.base import Task
from harness.tasks.clarify import Clarify
from harness.tasks.contrahate import ContraHate
from harness.tasks.hotpotqa import HotpotQa
from harness.tasks.msmarco.answering import Answering
from harness.tasks.msmarco.ranking import Reranking
from harness.tasks.risawoz import Risawoz
from harness.tasks.squad import Squad
from harness.tasks.table import Table

ENTRY_POINTS = "retort.tasks"
_OWN = (
    ContraHate,
    Table,
    Squad,
    HotpotQa,
    Answering,
    Reranking,
    corgi.Detection,
    corgi.Classification,
    corgi.Rewriting,
    Risawoz,
    Clarify,
)
TASKS: dict[str, type[Task]] = {task.name: task for task in _OWN}


def task_class(name: str | None) -> type[Task]:
    if name and name.lower() in TASKS:
        return TASKS[name.lower()]
    offered = {entry.name.lower(): entry for entry in metadata.entry_points(group=ENTRY_POINTS)}
    if name is None or name.lower() not in offered:
        problem = f"there is no task {name!r}" if name else "no task is named in --task or retort.toml"
        raise InputError(f"{problem}; the tasks are: {', '.join([*TASKS, *offered])}")
    with blame(f"cannot load the task {name}"):
        task: type[Task] = offered[name.lower()].load()
        if not issubclass(task, Task) or task.name.lower() != name.lower():
            raise TypeError("its entry point must be a retort.Task of that name")
    return task


def open_task(name: str | None, options: Mapping[str, object], source: str = "options") -> Task:
    return task_class(name).parse(options, source)
