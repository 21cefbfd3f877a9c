"""The teacher's pass: over dev, to see what it is worth, and then over the training rows that need it."""

from collections.abc import Collection, Sequence

from distill.settings import DistillSettings
from harness.engines.base import Engine
from harness.errors import InputError, some
from harness.example import Example
from harness.metrics.scores import Scores
from harness.progress import note
from harness.prompting.job import Job
from harness.prompting.templates import Template
from harness.selection.candidates import Sheet
from harness.store.runs import Run
from harness.tasks.base import Task
from harness.workbench import Workbench


class Teaching:
    """Making one checks every prompt."""

    def __init__(
        self,
        bench: Workbench,
        variant: Task,
        teacher: Engine,
        templates: Sequence[Template],
        examples: Sequence[Example],
        dev: Sequence[Example],
        pool: Sequence[Example],
    ) -> None:
        self.bench, self.variant, self.teacher, self.pool = bench, variant, teacher, pool
        self._jobs = [
            (template, self._job(template, examples), self._job(template, dev))
            for template in templates
            if template.own(examples)
        ]
        taught = {example.key for _, job, _ in self._jobs for example in job.examples}
        if untaught := [str(example) for example in examples if example.key not in taught]:
            raise InputError(f"none of the teacher's templates applies to {some(untaught, 3)}")
        self.strategies = list(dict.fromkeys(template.strategy for template, _, _ in self._jobs))
        self.sources = [job.program.sources for _, job, _ in self._jobs]

    def run(
        self, settings: DistillSettings, teaches: bool, taken: Collection[str]
    ) -> tuple[list[tuple[str, Sheet]], dict[str, Scores]]:
        """The teacher's work by strategy, and the dev scores of its templates and of the baselines.

        `taken` are the variables that the student's own steps give.
        """
        taught: list[tuple[str, Sheet]] = []
        scores: dict[str, Scores] = {}
        baselines: dict[str, Scores] = {}
        try:
            for template, job, on_dev in self._jobs:
                self.bench.calibrate(on_dev, on_dev.examples, self.pool)
                run = self.bench.run(on_dev, self.pool)
                scores |= {f"teacher {run.manifest.name} {name}": each for name, each in run.scores.items()}
                for baseline, by_dataset in run.manifest.baselines.items():
                    baselines |= {f"{baseline} {name}": each for name, each in by_dataset.items()}
                if teaches and (rows := self._needing(job, run, settings, taken)):
                    job = job if rows == job.examples else self._job(template, rows)
                    job.program = on_dev.program
                    taught += [(template.strategy, sheet) for sheet in job.sheets()]
                    self.bench.run(job)
        finally:
            self.teacher.close()
        return taught, scores | baselines

    def _job(self, template: Template, examples: Sequence[Example]) -> Job:
        return self.bench.template_job(template, examples, self.pool, self.teacher, variant=self.variant)

    def _needing(
        self, job: Job, on_dev: Run, settings: DistillSettings, taken: Collection[str]
    ) -> list[Example]:
        """Where one output is right, a reference leaves the teacher only its scores and reasons to give."""
        unlabelled = [row for row in job.examples if not row.references]
        if self.variant.open_ended or len(unlabelled) == len(job.examples):
            return job.examples
        if not _beats_baselines(on_dev):
            note(f"{on_dev.manifest.name} is no better than a baseline on dev, so it teaches nothing")
            return []
        has_hints = any(
            job.prompters[step.template].settings.scores_items or step.gives not in taken
            for step in job.program.asks
        )
        return job.examples if has_hints and settings.teacher_weight else unlabelled


def _beats_baselines(run: Run) -> bool:
    return all(
        scores.score > baseline[dataset].score
        for dataset, scores in run.scores.items()
        for baseline in run.manifest.baselines.values()
        if dataset in baseline
    )
