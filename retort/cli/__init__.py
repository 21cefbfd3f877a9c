"""The command line's front. It lists the commands at once, and loads them only when one is given."""

import atexit
import gc
import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from harness import __version__

SUMMARIES = {
    "init": "Start a project: retort.toml and editable copies of the templates.",
    "fetch": "Download a task's public data, checked against the sums that are known.",
    "data": "Print the examples as JSON Lines; or translate them, or check a translation.",
    "render": "Show the exact prompt for an example, with its token count.",
    "run": "Generate with templates, and score the outputs.",
    "score": "Score predictions, as JSON Lines or in the task's official format.",
    "runs": "List the runs, best first, with intervals and baselines.",
    "compare": "Test runs against each other, or one against its baselines.",
    "sweep": "Race templates, shots and models, dropping losers early.",
    "tune": "Search for better shots and a better instruction, and test the result on unseen rows.",
    "report": "Write one offline HTML page about the runs, or their table for a paper.",
    "freeze": "Pin a run in a folder that needs nothing else of the project.",
    "verify": "Generate a frozen run, a bundle or a submission again, and compare.",
    "distill": "Train a student on the teacher's best outputs, and pack it as a bundle.",
    "predict": "Run a student, and score its outputs.",
    "export": "Write the student as a plain transformers or CTranslate2 model.",
    "submit": "Write and check the official files, with the kit that regenerates them.",
    "ship": "Distil and submit, skipping what is already done.",
}


def main(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Prompt a local LLM with few-shot templates, and distil it into a small, reproducible model."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    if version:
        print(__version__)


def new_app(group: type[TyperGroup] = TyperGroup) -> typer.Typer:
    made = typer.Typer(
        cls=group,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    made.callback(invoke_without_command=True)(main)
    return made


class Front(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        # torch and transformers make a million objects, which the collector would walk again and again.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        from retort.cli.commands import app

        return typer.main.get_group(app).resolve_command(ctx, args)


app = new_app(Front)
for name, summary in SUMMARIES.items():
    app.command(name, help=summary)(lambda: None)
