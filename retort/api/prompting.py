"""Rendering, running and scoring."""

import json
import platform
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from harness.engines.checkpoint import resolve
from harness.errors import InputError
from harness.example import Example
from harness.files import digest, write_text
from harness.metrics.scores import Scores, score_table
from harness.prompting.job import Job
from harness.prompting.templates import Template
from harness.store.environment import versions
from harness.store.results import leaderboard
from harness.store.runs import Run, find_run
from harness.tasks.predictions import read_predictions
from retort.context import Context, StrPath


class Runs(list[Run]):
    """In a notebook, it shows as its table."""

    @property
    def table(self) -> pl.DataFrame:
        return leaderboard(self)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


@dataclass(frozen=True)
class Rendering:
    template: str
    example: str
    text: str
    """All that the model reads, up to where it starts to write."""
    tokens: int
    window: int
    shots: list[str]


def render(template: StrPath, *, id: str | None = None, **options: Any) -> list[Rendering]:
    """The exact prompt of each matching template, for the example `id` or else the first."""
    context = Context(options)
    templates = context.templates([template])
    examples = context.examples_for(templates, id)
    renderings = []
    for each in templates:
        for example in each.own(examples)[:1]:
            job = _job(context, each, [example])
            prompt, engine = job.prompts[each.name][example.key], job.engine
            tokens = len(prompt.tokens) + len(engine.codec.encode(prompt.opening))
            shots = [shot.id for shot in prompt.shots]
            renderings.append(Rendering(each.name, str(example), str(prompt), tokens, engine.window, shots))
    return renderings


def run(*templates: StrPath, out: StrPath | None = None, **options: Any) -> Runs:
    """Generate and score: a run for each template that applies to the data."""
    with closing(Context(options)) as context:
        check_writable(out)
        return run_templates(context, context.templates(templates), out)


def score(file: StrPath, **options: Any) -> Scores:
    """Score anyone's predictions, as JSON Lines or in the task's official format."""
    context = Context(options)
    examples, metrics = context.examples()[: context.settings.limit], context.bench.metrics
    scored = context.scored(examples)
    outputs = read_predictions(context.task, Path(file), examples)
    return Scores.of(metrics, score_table(metrics, scored, outputs))


def run_templates(context: Context, templates: Sequence[Template], out: StrPath | None = None) -> Runs:
    """Every prompt of every template is checked before the first is answered."""
    examples, settings = context.examples_for(templates), context.settings
    common = _recipe(context)
    work: list[tuple[str, Run | Job]] = []
    for template in templates:
        if own := template.own(examples):
            recipe = digest(common, template.name, template.sources, [vars(example) for example in own])
            made = find_run(settings.runs, recipe) if settings.cache else None
            work.append((recipe, made or _job(context, template, own)))
    runs = Runs(
        each if isinstance(each, Run) else context.bench.run(each, context.pool, recipe=recipe)
        for recipe, each in work
    )
    if out:
        write_outputs(runs, Path(out))
    return runs


def _job(context: Context, template: Template, examples: Sequence[Example]) -> Job:
    limit = context.settings.max_tokens
    return context.bench.template_job(template, examples, context.pool, context.teacher(), limit)


def _recipe(context: Context) -> str:
    """All else that a run depends on, found without the seconds that importing torch takes."""
    settings, checkpoint = context.settings, resolve(context.settings.model, context.cache)
    return digest(
        [context.task.name, context.task.stored_options(), [vars(row) for row in context.pool]],
        [metric.signature for metric in context.bench.metrics.values()],
        [checkpoint.name, checkpoint.files, versions(), platform.node()],
        settings.model_dump(include={"engine", "precision", "seed", "vllm_context", "max_tokens"}),
    )


def check_writable(out: StrPath | None) -> None:
    if out and Path(out).is_dir():
        raise InputError(f"{out} is a folder, and outputs go to a file")
    if out:
        Path(out).parent.mkdir(parents=True, exist_ok=True)


def write_outputs(runs: Sequence[Run], path: Path) -> None:
    """Rows name their data set and template only where ids alone would not tell them apart."""
    rows = [
        {"id": example.id, "output": outputs.get(example.key), "dataset": example.dataset, "template": name}
        for name, outputs, examples in (
            (r.manifest.program.asks[0].name, r.outputs, r.examples) for r in runs
        )
        for example in examples
    ]
    fields = ["id", "output"]
    fields += ["dataset"] * (len({row["dataset"] for row in rows}) > 1)
    fields += ["template"] * (len({(row["dataset"], row["id"]) for row in rows}) < len(rows))
    lines = (json.dumps({field: row[field] for field in fields}, ensure_ascii=False) + "\n" for row in rows)
    write_text(path, "".join(lines))
