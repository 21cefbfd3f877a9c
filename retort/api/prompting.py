"""Rendering, running and scoring."""

import platform
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from harness.engines.checkpoint import resolve
from harness.engines.embedder import Embedder
from harness.errors import InputError, some
from harness.example import Example, rows_digest
from harness.files import as_json, digest, first_record, replacing
from harness.metrics.scores import Scores, score_table
from harness.prompting.job import Job
from harness.prompting.program import Program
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


class Breakdown(Scores):
    by: dict[str, Scores]
    """For each value of the field that was asked for."""


@dataclass(frozen=True)
class Rendering:
    template: str
    example: str
    text: str
    """All that the model reads, up to where it starts to write."""
    tokens: int
    window: int
    shots: list[str]


def render(template: StrPath, *, example: str | None = None, **options: Any) -> list[Rendering]:
    """The exact prompt of each step of each matching template, for the example with this id or the first."""
    context = Context(options)
    templates = context.templates([template])
    examples = context.examples_for(templates, example)
    renderings = []
    for job in (context.job(each, own[:1]) for each in templates if (own := each.own(examples))):
        [row], engine = job.examples, job.engine
        for name, prompter in job.prompters.items():
            for prompt in prompter.prompts(row, job.blanks(row))[:1]:
                tokens = len(prompt.tokens) + len(engine.codec.encode(prompt.opening))
                shots = [shot.id for shot in prompter.shots.get(row.key, ())]
                renderings.append(Rendering(name, str(row), str(prompt), tokens, engine.window, shots))
    return renderings


def run(*templates: StrPath, out: StrPath | None = None, **options: Any) -> Runs:
    """Generate and score: a run for each template that applies to the data."""
    with closing(Context(options)) as context:
        check_outputs(out)
        return run_templates(context, context.templates(templates), out)


def score(file: StrPath, *, by: str | None = None, **options: Any) -> Scores:
    """Score anyone's predictions, in Retort's or the official format. With `by`, it is a `Breakdown`."""
    context = Context(options)
    examples = context.examples()[: context.settings.limit]
    metrics = context.task.metrics(Embedder(context.cache, exact=False))  # nothing is chosen or stored
    scored = context.scored(examples)
    outputs = read_predictions(context.task, Path(file), examples)
    groups: dict[str, list[Example]] = {}
    for example in scored if by else ():
        if by not in example.input:
            raise InputError(f"{example} has no field {by!r}; its fields are {some(example.input)}")
        groups.setdefault(str(example.input[by]), []).append(example)

    def of(rows: list[Example]) -> Scores:
        return Scores.of(metrics, score_table(metrics, rows, [outputs.get(row.key) for row in rows]))

    whole = of(scored)
    return (
        Breakdown(**dict(whole), by={value: of(groups[value]) for value in sorted(groups)}) if by else whole
    )


def run_templates(context: Context, templates: Sequence[Template], out: StrPath | None = None) -> Runs:
    """Every prompt of every template is checked before the first is answered."""
    examples, settings = context.examples_for(templates), context.settings
    common = _recipe(context)
    work: list[tuple[str, Run | Job]] = []
    for template in templates:
        if own := template.own(examples):
            program = Program.of(template, context.task)
            recipe = digest(
                common, template.name, program.sources, rows_digest([*own, *context.dev(program)])
            )
            made = find_run(settings.runs, recipe) if settings.cache and settings.engine != "server" else None
            work.append((recipe, made or context.job(template, own)))
    runs = Runs(
        each
        if isinstance(each, Run)
        else context.bench.run(context.calibrated(each), context.pool, recipe=recipe)
        for recipe, each in work
    )
    if out:
        write_outputs(runs, Path(out))
    return runs


def _recipe(context: Context) -> str:
    """All else that a run depends on, found without the seconds that importing torch takes."""
    settings = context.settings
    checkpoint = resolve(settings.model, context.cache, settings.engine != "server")
    return digest(
        [context.task.name, context.task.stored_options(), rows_digest(context.pool)],
        [metric.signature for metric in context.bench.metrics.values()],
        [checkpoint.name, checkpoint.files, versions(), platform.node()],
        settings.model_dump(
            include={"engine", "precision", "seed", "vllm_context", "max_tokens", "tensor_parallel"}
        ),
    )


def check_writable(out: StrPath | None) -> None:
    if out and Path(out).is_dir():
        raise InputError(f"{out} is a folder, and outputs go to a file")
    if out:
        Path(out).parent.mkdir(parents=True, exist_ok=True)


def check_outputs(out: StrPath | None) -> None:
    """Outputs replace only earlier outputs, so that a mistyped path costs no template or data."""
    check_writable(out)
    if out and (path := Path(out)).is_file() and path.stat().st_size:
        fields = first_record(path, "latin-1").keys()
        if not {"id", "output"} <= fields <= {"id", "output", "dataset", "template"}:
            raise InputError(f"{path} exists, and holds no outputs of Retort: name another file")


def write_outputs(runs: Sequence[Run], path: Path) -> None:
    """Rows name their data set and template only where ids alone would not tell them apart."""
    keys = pl.concat(run.keys for run in runs)
    fields = ["id", "output"]
    fields += ["dataset"] * (keys["dataset"].n_unique() > 1)
    fields += ["template"] * (len(runs) > 1 and keys.n_unique() < keys.height)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for run in runs:
            name = run.manifest.program.main.name
            for (dataset, id), output in run.each_value():
                row = {"id": id, "output": output, "dataset": dataset, "template": name}
                file.write(as_json({field: row[field] for field in fields}) + "\n")
