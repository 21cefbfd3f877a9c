"""What every command needs: its settings, task, data and templates."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.engines import open_engine
from harness.engines.base import Engine
from harness.errors import InputError
from harness.example import Example
from harness.prompting.job import Job
from harness.prompting.library import Library
from harness.prompting.program import Program
from harness.prompting.templates import Template
from harness.prompting.thresholds import thresholded
from harness.store.bundles import Bundle
from harness.store.cache import Cache
from harness.tasks import open_task
from harness.tasks.base import Role, Task
from harness.tasks.splits import Splits
from harness.workbench import Workbench
from retort.settings import PROJECT_FILE, Settings, find_project, read_project

StrPath = Path | str


class Context:
    def __init__(self, options: Mapping[str, Any]) -> None:
        given = {key: value for key, value in options.items() if value is not None}
        project = find_project(given.get("project"))
        values = read_project(project) if project else {}
        if "task" in values and str(given.get("task", values["task"])).lower() != str(values["task"]).lower():
            values = {key: values[key] for key in values.keys() & Settings.model_fields.keys() - {"teachers"}}
        values |= given
        self.folder = project or Path()
        self._source = f"options and {project / PROJECT_FILE}" if project else "options"
        own = {key: values.pop(key) for key in Settings.model_fields if key in values}
        self.settings = Settings.parse(own, self._source)
        self.cache = Cache.open(self.settings.cache)
        self._task_name, self._task_options = self.settings.task, values
        self._splits: dict[str, Splits] = {}
        self._teachers: dict[str, Engine] = {}

    def open_bundle(self, path: StrPath | None) -> Bundle:
        """The task and options that the bundle was trained with become the defaults."""
        bundle = Bundle.open(Path(path or self.bundle_path))
        self._task_name = self._task_name or bundle.manifest.task
        self._task_options = bundle.manifest.options | self._task_options
        return bundle

    def program_of(self, bundle: Bundle) -> Program:
        """With the strategy that is asked for, and the resources of the data at hand."""
        program, strategy = bundle.program, self.settings.strategy
        program = program.model_copy(update={"sources": program.sources | dict(self.task.resources)})
        return program.starting_with(strategy) if strategy else program

    @property
    def bundle_path(self) -> Path:
        return self.settings.bundle or self.settings.runs / "bundle"

    @property
    def submission_path(self) -> Path:
        return self.settings.submission or self.settings.runs / "submission"

    @cached_property
    def task(self) -> Task:
        task = open_task(self._task_name, self._task_options, self._source)
        return task.beside(self.settings.data) if self.settings.data else task

    @cached_property
    def bench(self) -> Workbench:
        return Workbench(self.task, self.cache, self.settings.runs)

    def splits(self, variant: Task | None = None) -> Splits:
        task = variant or self.task
        if self.settings.data is None:
            raise InputError(f"no data is named: pass --data, or set `data` in {PROJECT_FILE}")
        if (key := task.model_dump_json()) not in self._splits:
            self._splits[key] = Splits(task, self.settings.data, self.settings.shots)
        return self._splits[key]

    def examples(self, role: Role = "dev", variant: Task | None = None) -> list[Example]:
        return self.splits(variant).examples(self.settings.split or role)

    def examples_for(self, templates: Sequence[Template], id: str | None = None) -> list[Example]:
        """Up to the limit, those that any of the templates applies to."""
        examples = [row for row in self.examples() if id in (None, row.id)]
        if not (own := [row for row in examples if any(template.applies(row) for template in templates)]):
            subject = f"no example with the id {id}" if id else "no example"
            raise InputError(f"{templates[0].name} applies to {subject} in {self.settings.data}")
        return own[: self.settings.limit]

    def scored(self, examples: Sequence[Example]) -> list[Example]:
        """Those that have references, of which there must be some."""
        if not (scored := [example for example in examples if example.references]):
            raise InputError(f"{self.settings.data} has no references to score against")
        return scored

    @cached_property
    def pool(self) -> list[Example]:
        """The training rows that shots and baselines may use."""
        return self.splits().training(self.examples())

    def job(self, template: Template, examples: Sequence[Example], engine: Engine | None = None) -> Job:
        return self.bench.template_job(
            template, examples, self.pool, engine or self.teacher(), self.settings.max_tokens
        )

    def calibrated(self, job: Job) -> Job:
        self.bench.calibrate(job, self.dev(job.program), self.pool)
        return job

    def dev(self, program: Program) -> list[Example]:
        """The rows that its thresholds are set on, if it has any."""
        if not (thresholded(program, self.task) and self.splits().has("dev")):
            return []
        return Template(program.main.template, program.sources).own(self.splits().held_out("dev"))

    def templates(self, names: Sequence[StrPath]) -> list[Template]:
        if not names:
            raise InputError("name at least one template or strategy")
        library = Library(self.task.name, self.task.prompts(), self.folder)
        return [template for name in names for template in library.find(str(name))]

    def teacher(self, model: str | None = None) -> Engine:
        name = model or self.settings.model
        if name not in self._teachers:
            self._teachers[name] = open_engine(name, self.settings, self.cache)
        return self._teachers[name]

    def close(self, but: Engine | None = None) -> None:
        for engine in self._teachers.values():
            if engine is not but:
                engine.close()
