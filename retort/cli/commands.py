"""The commands. Each parses, calls the public API and prints."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import retort
from distill.settings import DistillSettings
from harness.engines.base import EngineSettings
from harness.errors import InputError
from harness.progress import note
from retort.cli import printing
from retort.cli.application import TASK_FIELDS, app, command
from retort.context import Context
from retort.reporting import Format

__all__ = ["app"]

TASK = ("project", "task", *TASK_FIELDS)
DATA = (*TASK, "data", "split", "limit")
TEACHER = ("shots", "model", *EngineSettings.model_fields, "cache", "runs")
STUDENT = ("strategy", "batch_size", "threads", "workers", "cache", "runs")
DISTILL = (*TASK, "data", "limit", *TEACHER, *DistillSettings.model_fields, "force")

TEMPLATE = Argument(help="A file, a strategy/name, or a strategy.")
RUN = Argument(help="A run's folder or name, or a strategy/name for its latest run.")
Metric = Annotated[str | None, Option(help="By default, the task's main one.")]
Bundle = Annotated[Path | None, Argument(help="By default, the project's.")]
OutFile = Annotated[Path | None, Option(help="Write the outputs here, as JSON Lines.")]
OutFolder = Annotated[Path | None, Option(help="The folder to write.")]


@command("data", *TASK_FIELDS)
def init(task: str, folder: Annotated[Path, Argument()] = Path(), **options: Any) -> None:
    print(f"Started a project in {retort.init(task, folder, **options).resolve()}")


@command()
def fetch(
    task: str,
    out: Annotated[Path, Option(help="The folder to download to.")] = Path("data"),
    mirror: Annotated[
        str | None, Option(help="A server with the same paths, in place of the data's own.")
    ] = None,
) -> None:
    print(*retort.fetch(task, out, mirror=mirror), sep="\n")


@command(*TASK, "split", "limit", "model", *EngineSettings.model_fields, "cache", "force")
def data(
    path: Annotated[Path | None, Argument()] = None,
    translate: Annotated[
        str | None, Option(help="Have the teacher translate the training rows into this language.")
    ] = None,
    against: Annotated[Path | None, Option(help="Check PATH, a translation, against this source.")] = None,
    out: Annotated[Path | None, Option(help="The folder for the translated or corrected rows.")] = None,
    **options: Any,
) -> None:
    if translate and against:
        raise InputError("give --translate or --against, not both")
    if translate:
        printing.translation(retort.translate(translate, out=out, data=path, **options))
    elif against:
        printing.translation(retort.check(path, against, out=out, **options))
    else:
        printing.examples(retort.data(path, **options), Context(options).task.shape)


@command(*TASK, "data", "split", *TEACHER, "max_tokens")
def render(
    template: Annotated[str, TEMPLATE],
    example: Annotated[str | None, Option(help="The example's id; by default, the first.")] = None,
    **options: Any,
) -> None:
    for prompt in retort.render(template, example=example, **options):
        size, shots = f"{prompt.tokens} tokens of {prompt.window}", ", ".join(prompt.shots) or "none"
        print(f"# {prompt.template}, example {prompt.example}: {size}; shots: {shots}")
        print(prompt.text)


@command(*DATA, *TEACHER, "max_tokens")
def run(
    templates: Annotated[list[str], TEMPLATE],
    out: OutFile = None,
    watch: Annotated[bool, Option("--watch", help="Run again whenever a template is saved.")] = False,
    **options: Any,
) -> None:
    if watch:
        for change in retort.watch(*templates, out=out, **options):
            printing.change(change)
    else:
        printing.runs(retort.run(*templates, out=out, **options))


@command(*DATA, "cache")
def score(
    file: Path,
    by: Annotated[str | None, Option(help="An input field to split the scores by.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    **options: Any,
) -> None:
    scores = retort.score(file, by=by, **options)
    if as_json:
        print(scores.model_dump_json())
    else:
        parts = scores.by if isinstance(scores, retort.Breakdown) else {}
        printing.scores({file.name: scores} | {f"{by} = {value}": each for value, each in parts.items()})


@command("project")
def runs(metric: Metric = None, **options: Any) -> None:
    printing.leaderboard(retort.runs(metric=metric, **options))


@command("project")
def compare(runs: Annotated[list[str], RUN], metric: Metric = None, **options: Any) -> None:
    printing.table(retort.compare(*runs, metric=metric, **options))


@command(*DATA, *TEACHER, "max_tokens")
def sweep(
    templates: Annotated[list[str], TEMPLATE],
    counts: Annotated[
        list[int] | None, Option("--count", help="A number of shots to try; repeat it.")
    ] = None,
    choices: Annotated[
        list[str] | None, Option("--choose", help="random, nearest or cluster; repeat it.")
    ] = None,
    models: Annotated[list[str] | None, Option("--against", help="Another model to try; repeat it.")] = None,
    **options: Any,
) -> None:
    printing.table(
        retort.sweep(*templates, counts=counts or (), choices=choices or (), against=models or (), **options)
    )


@command(*DATA, *TEACHER, "max_tokens", "force")
def tune(
    template: Annotated[str, TEMPLATE],
    out: Annotated[Path | None, Option(help="The template to write; by default, in the project.")] = None,
    budget: Annotated[int, Option(help="How many changes to try.")] = 8,
    rows: Annotated[int, Option(help="How many training rows to try each on.")] = 32,
    **options: Any,
) -> None:
    printing.tuning(retort.tune(template, out=out, budget=budget, rows=rows, **options))


@command("project", "force")
def report(
    runs: Annotated[list[str] | None, Argument(help="Runs, as for compare; by default, all.")] = None,
    out: Annotated[Path | None, Option(help="The file to write; by default, beside the runs.")] = None,
    format: Annotated[Format, Option(help="The page, its table, or a system description.")] = "html",
    metric: Metric = None,
    **options: Any,
) -> None:
    print(retort.report(*runs or (), out=out, format=format, metric=metric, **options))


@command("project", "force")
def freeze(run: Annotated[str, RUN], folder: Path, **options: Any) -> None:
    frozen = retort.freeze(run, folder, **options)
    print(f"{frozen.path} (same bytes promised: {frozen.manifest.promise})")


@command("split", "batch_size", "threads")
def verify(
    folder: Path,
    model: Annotated[str | None, Option(help="Where the model is now, if it has moved.")] = None,
    data: Annotated[
        Path | None, Option(help="Your own copy of the inputs, in place of the stored one.")
    ] = None,
    **options: Any,
) -> None:
    printing.verdict(retort.verify(folder, model=model, data=data, **options))


@command(*DISTILL)
def distill(
    out: OutFolder = None,
    start: Annotated[Path | None, Option("--from", help="A bundle to train further.")] = None,
    **options: Any,
) -> None:
    printing.bundle(retort.distill(out=out, start=start, **options))


@command(*DATA, *STUDENT)
def predict(
    bundle: Bundle = None,
    out: OutFile = None,
    chat: Annotated[
        bool, Option("--chat", help="Answer the lines that are typed, in a dialogue task.")
    ] = False,
    **options: Any,
) -> None:
    if chat:
        printing.conversation(retort.chat(sys.stdin, bundle, **options))
    else:
        printing.runs([retort.predict(bundle, out=out, **options)])


@command(*DATA, *STUDENT, "force")
def export(
    bundle: Bundle = None,
    out: OutFolder = None,
    format: Annotated[Literal["transformers", "ctranslate2"], Option(help="The runtime.")] = "transformers",
    **options: Any,
) -> None:
    exported = retort.export(bundle, out=out, format=format, **options)
    print(f"{exported.path}: {exported.differing} of {exported.rows} rows differ from the bundle's first try")
    note("The exported model has no guards, selector or thresholds, and no promise of the same bytes.")


@command(*TASK, "data", "split", *STUDENT, "force")
def submit(
    bundles: Annotated[
        list[Path] | None, Argument(help="One for each run; by default, the project's.")
    ] = None,
    out: OutFolder = None,
    **options: Any,
) -> None:
    printing.submission(retort.submit(*bundles or (), out=out, **options))


@command(*DISTILL, "strategy", "bundle", "submission")
def ship(**options: Any) -> None:
    bundle, submission = retort.ship(**options)
    printing.bundle(bundle)
    printing.submission(submission)
