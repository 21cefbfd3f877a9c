"""The commands. Each parses, calls the public API and prints."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import retort
from distill.settings import DistillSettings
from harness.engines.base import EngineSettings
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
    """Start a project: retort.toml and editable copies of the templates."""
    print(f"Started a project in {retort.init(task, folder, **options).resolve()}")


@command()
def fetch(
    task: str,
    out: Annotated[Path, Option(help="The folder to download to.")] = Path("data"),
    mirror: Annotated[
        str | None, Option(help="A server with the same paths, in place of the data's own.")
    ] = None,
) -> None:
    """Download a task's public data, checked against the sums that are known."""
    print(*retort.fetch(task, out, mirror=mirror), sep="\n")


@command(*TASK, "split", "limit")
def data(path: Annotated[Path | None, Argument()] = None, **options: Any) -> None:
    """Print the examples as JSON Lines."""
    shape = Context(options).task.shape
    for example in retort.data(path, **options):
        references = [shape.value(answer) for answer in example.answers]
        print(
            json.dumps(
                {"id": example.id, "input": example.input, "references": references}, ensure_ascii=False
            )
        )


@command(*TASK, "data", "split", *TEACHER, "max_tokens")
def render(
    template: Annotated[str, TEMPLATE],
    example: Annotated[str | None, Option(help="The example's id; by default, the first.")] = None,
    **options: Any,
) -> None:
    """Show the exact prompt for an example, with its token count."""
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
    """Generate with templates, and score the outputs."""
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
    """Score predictions, as JSON Lines or in the task's official format."""
    scores = retort.score(file, by=by, **options)
    if as_json:
        print(scores.model_dump_json())
    else:
        parts = scores.by if isinstance(scores, retort.Breakdown) else {}
        printing.scores({file.name: scores} | {f"{by} = {value}": each for value, each in parts.items()})


@command("project")
def runs(metric: Metric = None, **options: Any) -> None:
    """List the runs, best first, with intervals and baselines."""
    printing.leaderboard(retort.runs(metric=metric, **options))


@command("project")
def compare(runs: Annotated[list[str], RUN], metric: Metric = None, **options: Any) -> None:
    """Test runs against each other, or one against its baselines."""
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
    """Race templates, shots and models, dropping losers early."""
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
    """Search for better shots and a better instruction, and test the result on unseen rows."""
    printing.tuning(retort.tune(template, out=out, budget=budget, rows=rows, **options))


@command("project", "force")
def report(
    runs: Annotated[list[str] | None, Argument(help="Runs, as for compare; by default, all.")] = None,
    out: Annotated[Path | None, Option(help="The file to write; by default, beside the runs.")] = None,
    format: Annotated[Format, Option(help="The page, its table, or a system description.")] = "html",
    metric: Metric = None,
    **options: Any,
) -> None:
    """Write one offline HTML page about the runs, or their table for a paper."""
    print(retort.report(*runs or (), out=out, format=format, metric=metric, **options))


@command("project", "force")
def freeze(run: Annotated[str, RUN], folder: Path, **options: Any) -> None:
    """Pin a run in a folder that needs nothing else of the project."""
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
    """Generate a frozen run, a bundle or a submission again, and compare."""
    printing.verdict(retort.verify(folder, model=model, data=data, **options))


@command(*DISTILL)
def distill(
    out: OutFolder = None,
    start: Annotated[Path | None, Option("--from", help="A bundle to train further.")] = None,
    **options: Any,
) -> None:
    """Train a student on the teacher's best outputs, and pack it as a bundle."""
    printing.bundle(retort.distill(out=out, start=start, **options))


@command(*DATA, *STUDENT)
def predict(bundle: Bundle = None, out: OutFile = None, **options: Any) -> None:
    """Run a student, and score its outputs."""
    printing.runs([retort.predict(bundle, out=out, **options)])


@command(*DATA, *STUDENT, "force")
def export(
    bundle: Bundle = None,
    out: OutFolder = None,
    format: Annotated[Literal["transformers", "ctranslate2"], Option(help="The runtime.")] = "transformers",
    **options: Any,
) -> None:
    """Write the student as a plain transformers or CTranslate2 model."""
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
    """Write and check the official files, with the kit that regenerates them."""
    printing.submission(retort.submit(*bundles or (), out=out, **options))


@command(*DISTILL, "strategy", "bundle", "submission")
def ship(**options: Any) -> None:
    """Distil and submit, skipping what is already done."""
    bundle, submission = retort.ship(**options)
    printing.bundle(bundle)
    printing.submission(submission)
