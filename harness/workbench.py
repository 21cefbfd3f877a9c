"""Runs programs, scores their outputs and stores them as runs: the same for teacher and student."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from harness.engines.base import Engine
from harness.engines.embedder import Embedder
from harness.example import Example, Key
from harness.metrics.baselines import baselines
from harness.metrics.scores import Scores, row_scores, score_table
from harness.prompting.job import Job
from harness.prompting.program import Program
from harness.prompting.templates import Template
from harness.store.cache import Cache
from harness.store.runs import Assessment, Run, chosen, save_run
from harness.tasks.base import Task


class Workbench:
    def __init__(self, task: Task, cache: Cache, runs: Path) -> None:
        self.task, self.cache, self.runs = task, cache, runs
        self.embedder = Embedder(cache)
        self.metrics = task.metrics(self.embedder)
        self.main_metric = next(iter(self.metrics.values()))

    def template_job(
        self,
        template: Template,
        examples: Sequence[Example],
        pool: Sequence[Example],
        engine: Engine,
        max_tokens: int | None = None,
        variant: Task | None = None,
    ) -> Job:
        """On those of the examples that the template applies to."""
        program = Program.of(template, max_tokens)
        return Job(variant or self.task, program, template.own(examples), pool, engine, self.embedder)

    def assess(
        self, examples: Sequence[Example], outputs: Mapping[Key, str], pool: Sequence[Example] | None = None
    ) -> Assessment:
        """Scores by data set. Given the training rows as `pool`, the baselines are scored too."""
        table = score_table(self.metrics, examples, outputs)
        others = (
            {}
            if pool is None
            else baselines(examples, pool, self.task.text_field, self.main_metric, self.embedder)
        )
        tables = {
            name: score_table(self.metrics, [row for row in examples if row.key in answers], answers)
            for name, answers in others.items()
        }
        return Assessment(
            self._by_dataset(table),
            {name: self._by_dataset(each) for name, each in tables.items()},
            pl.concat(
                each.with_columns(baseline=pl.lit(name, pl.String))
                for name, each in [(None, table), *tables.items()]
            ),
        )

    def run(
        self, job: Job, pool: Sequence[Example] | None = None, bundle: str | None = None, recipe: str = ""
    ) -> Run:
        """`bundle` names the run, if the job is a bundle's. By `recipe`, it can be found again."""
        candidates = job.run()
        assessment = self.assess(job.examples, chosen(candidates), pool)
        name = f"{bundle or job.program.asks[0].name} {job.task.label}"
        return save_run(self.runs, name, job, candidates, assessment, bundle is not None, recipe)

    def trial(self, job: Job) -> list[tuple[str, float]]:
        """Each example's output and main score, which is 0 if the output fails a guard."""
        candidates = [candidate for candidate in job.run() if candidate.chosen]
        fit = ["" if candidate.problem else candidate.output for candidate in candidates]
        scores = row_scores(self.main_metric, fit, [example.answers for example in job.examples])
        return [(candidate.output, score) for candidate, score in zip(candidates, scores, strict=True)]

    def _by_dataset(self, table: pl.DataFrame) -> dict[str, Scores]:
        parts = table.partition_by("dataset", as_dict=True)
        return {str(dataset): Scores.of(self.metrics, part) for (dataset,), part in parts.items()}
