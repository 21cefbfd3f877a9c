"""Runs programs, scores their outputs and stores them as runs: the same for teacher and student."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from harness.engines.base import Engine
from harness.engines.embedder import Embedder
from harness.example import Example, Key, shuffled
from harness.metrics.scores import Scores, row_scores, score_table
from harness.prompting.job import Job
from harness.prompting.program import Program
from harness.prompting.templates import Template
from harness.prompting.thresholds import calibrated, thresholded
from harness.store.cache import Cache
from harness.store.recording import Assessment, Recording
from harness.store.runs import Run
from harness.tasks.base import Task

# Thresholds are set on as many dev rows as have about this many items.
CALIBRATION_ITEMS = 600


class Workbench:
    def __init__(self, task: Task, cache: Cache, runs: Path) -> None:
        self.task, self.cache, self.runs = task, cache, runs
        self.embedder = Embedder(cache)
        self.metrics = task.metrics(self.embedder)
        self.row_metric = next(metric for metric in self.metrics.values() if not metric.pooled)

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
        task = variant or self.task
        program = Program.of(template, task, max_tokens)
        return Job(task, program, template.own(examples), pool, engine, self.embedder)

    def calibrate(self, job: Job, dev: Sequence[Example], pool: Sequence[Example]) -> None:
        """Set the job's thresholds, if it has any, on a seeded part of these rows."""
        if not (dev and (steps := thresholded(job.program, job.task))):
            return
        rows, items, prompter = [], 0, job.prompters[steps[0].template]
        for row in shuffled(row for row in dev if row.references):
            if items < CALIBRATION_ITEMS:
                rows.append(row)
                items += len(prompter.items(row))
        # The steps after the last that is thresholded cannot change its scores.
        needed = job.program.steps[: job.program.steps.index(steps[-1]) + 1]
        program = job.program.model_copy(update={"steps": needed})
        thresholds = calibrated(Job(job.task, program, rows, pool, job.engine, self.embedder))
        job.program = job.program.with_thresholds(thresholds)

    def assess(
        self, examples: Sequence[Example], outputs: Mapping[Key, str], pool: Sequence[Example] | None = None
    ) -> Assessment:
        """Scores by data set. Given the training rows as `pool`, the baselines are scored too."""
        tables = [score_table(self.metrics, [], []).with_columns(baseline=pl.lit(None, pl.String))]

        def score(rows: list[Example], answers: Sequence[str | None], baseline: str | None = None) -> Scores:
            tables.append(
                score_table(self.metrics, rows, answers).with_columns(baseline=pl.lit(baseline, pl.String))
            )
            return Scores.of(self.metrics, tables[-1])

        scores = {}
        baselines: dict[str, dict[str, Scores]] = {}
        for dataset in dict.fromkeys(example.dataset for example in examples if example.references):
            rows = [example for example in examples if example.dataset == dataset and example.references]
            scores[dataset] = score(rows, [outputs.get(row.key) for row in rows])
            for name, answers in self._baselines(rows, pool) if pool is not None else ():
                baselines.setdefault(name, {})[dataset] = score(rows, answers, name)
        return Assessment(scores, baselines, pl.concat(tables))

    def run(
        self, job: Job, pool: Sequence[Example] | None = None, bundle: str | None = None, recipe: str = ""
    ) -> Run:
        """`bundle` names the run, if the job is a bundle's. By `recipe`, it can be found again."""
        name = f"{bundle or job.program.main.name} {job.task.label}"
        with tempfile.TemporaryDirectory() as scratch:
            recording = Recording(job, Path(scratch))
            assessment = self.assess(job.examples, recording.outputs, pool)
            return recording.save(self.runs, name, assessment, bundle is not None, recipe)

    def trial(self, job: Job) -> list[tuple[str, float]]:
        """Each example's output and score, which is 0 if the output fails a guard."""
        made = [next(iter(sheet.candidates), None) for sheet in job.sheets()]
        fit = [each.output if each and not each.problem else None for each in made]
        scores = row_scores(self.row_metric, fit, [example.answers for example in job.examples])
        return [(each.output if each else "", score) for each, score in zip(made, scores, strict=True)]

    def _baselines(self, rows: list[Example], pool: Sequence[Example]) -> Iterator[tuple[str, list[str]]]:
        """On one data set. Those that learn use only training rows that are not among `rows`."""
        known = [row for row in pool if row.dataset == rows[0].dataset and row.references]
        keys = {row.key for row in known}
        own = {(row.key, self.task.text(row)) for row in rows if row.key in keys}
        known = [row for row in known if (row.key, self.task.text(row)) not in own]
        for name, baseline in self.task.baselines(self.row_metric, self.embedder).items():
            if answers := baseline(rows, known):
                yield name, answers
