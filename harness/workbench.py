"""Runs programs, scores their outputs and stores them as runs: the same for teacher and student."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.engines.base import Engine
from harness.engines.embedder import Embedder
from harness.example import Example, Key
from harness.metrics.scores import Scores, score
from harness.prompting.job import Job
from harness.prompting.program import Program
from harness.prompting.templates import Template
from harness.store.cache import Cache
from harness.store.runs import Run, chosen, save_run
from harness.tasks.base import Task


class Workbench:
    def __init__(self, task: Task, cache: Cache, runs: Path) -> None:
        self.task, self.cache, self.runs = task, cache, runs
        self.embedder = Embedder(cache)
        self.metrics = task.metrics(self.embedder)

    def template_jobs(
        self,
        task: Task,
        templates: Sequence[Template],
        examples: Sequence[Example],
        pool: Sequence[Example],
        engine: Engine,
        max_tokens: int | None = None,
    ) -> list[Job]:
        """A job for each template that applies to any of the examples."""
        return [
            Job(task, Program.of(template, max_tokens), own, pool, engine, self.embedder)
            for template in templates
            if (own := [example for example in examples if template.applies_to(example)])
        ]

    def score(self, examples: Sequence[Example], outputs: Mapping[Key, str]) -> dict[str, Scores]:
        """By data set, for those that have references."""
        datasets = dict.fromkeys(example.dataset for example in examples if example.references)
        return {
            dataset: score(self.metrics, [row for row in examples if row.dataset == dataset], outputs)
            for dataset in datasets
        }

    def run(self, job: Job, bundle: str | None = None) -> Run:
        """`bundle` names the run, if the job is a bundle's."""
        candidates = job.run()
        scores = self.score(job.examples, chosen(candidates))
        name = f"{bundle or job.program.asks[0].name} {job.task.label}"
        return save_run(self.runs, name, job, candidates, scores, is_bundle=bundle is not None)
