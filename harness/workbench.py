"""Runs programs, scores their outputs and stores them as runs: the same for teacher and student."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from harness.engines.base import Engine
from harness.engines.embedder import Embedder
from harness.example import Example, Key
from harness.files import digest
from harness.metrics.scores import Scores, row_scores, score_table
from harness.prompting.job import Job
from harness.prompting.program import Program
from harness.prompting.templates import Template
from harness.prompting.thresholds import calibrated, thresholded
from harness.store.cache import Cache
from harness.store.runs import Assessment, Run, chosen, save_run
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
        for row in sorted((row for row in dev if row.references), key=lambda row: digest(row.key)):
            if items < CALIBRATION_ITEMS:
                rows.append(row)
                items += len(prompter.items(row))
        needed = job.program.model_copy(
            update={"steps": job.program.steps[: job.program.steps.index(steps[-1]) + 1]}
        )
        job.program = job.program.with_thresholds(
            calibrated(Job(job.task, needed, rows, pool, job.engine, self.embedder))
        )

    def assess(
        self, examples: Sequence[Example], outputs: Mapping[Key, str], pool: Sequence[Example] | None = None
    ) -> Assessment:
        """Scores by data set. Given the training rows as `pool`, the baselines are scored too."""
        systems: dict[str | None, Mapping[Key, str]] = {None: outputs}
        systems.update(self._baselines(examples, pool).items() if pool is not None else ())
        datasets = dict.fromkeys(example.dataset for example in examples if example.references)
        tables = {
            (name, dataset): score_table(self.metrics, rows, answers)
            for name, answers in systems.items()
            for dataset in datasets
            if (
                rows := [
                    row for row in examples if row.dataset == dataset and (not name or row.key in answers)
                ]
            )
        }
        scores: dict[str | None, dict[str, Scores]] = {name: {} for name in systems}
        for (name, dataset), table in tables.items():
            scores[name][dataset] = Scores.of(self.metrics, table)
        parts = tables or {(None, ""): score_table(self.metrics, [], {})}
        return Assessment(
            scores[None],
            {name: each for name, each in scores.items() if name},
            pl.concat(
                table.with_columns(baseline=pl.lit(name, pl.String)) for (name, _), table in parts.items()
            ),
        )

    def run(
        self, job: Job, pool: Sequence[Example] | None = None, bundle: str | None = None, recipe: str = ""
    ) -> Run:
        """`bundle` names the run, if the job is a bundle's. By `recipe`, it can be found again."""
        candidates = job.run()
        assessment = self.assess(job.examples, chosen(candidates), pool)
        name = f"{bundle or job.program.main.name} {job.task.label}"
        return save_run(self.runs, name, job, candidates, assessment, bundle is not None, recipe)

    def trial(self, job: Job) -> list[tuple[str, float]]:
        """Each example's output and score, which is 0 if the output fails a guard."""
        made = [next(iter(sheet.candidates), None) for sheet in job.sheets()]
        fit = [each.output if each and not each.problem else None for each in made]
        scores = row_scores(self.row_metric, fit, [example.answers for example in job.examples])
        return [(each.output if each else "", score) for each, score in zip(made, scores, strict=True)]

    def _baselines(self, examples: Sequence[Example], pool: Sequence[Example]) -> dict[str, dict[Key, str]]:
        """Those that learn use only training rows that are not among `examples`."""
        scored = [example for example in examples if example.references]
        own = {(example.key, self.task.text(example)) for example in scored}
        outputs: dict[str, dict[Key, str]] = {}
        for dataset in dict.fromkeys(example.dataset for example in scored):
            asking = [example for example in scored if example.dataset == dataset]
            known = [
                r
                for r in pool
                if r.dataset == dataset and r.references and (r.key, self.task.text(r)) not in own
            ]
            for name, baseline in self.task.baselines(self.row_metric, self.embedder).items():
                if answers := baseline(asking, known):
                    outputs.setdefault(name, {}).update(
                        zip((row.key for row in asking), answers, strict=True)
                    )
        return outputs
