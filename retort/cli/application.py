"""Turning a function into a command, with options that come from the settings' own fields."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from harness.errors import CheckFailed, InputError
from harness.progress import note
from harness.tasks import TASKS
from retort.cli import SUMMARIES, new_app
from retort.settings import Settings

TASK_FIELDS = {name: field for task in TASKS.values() for name, field in task.model_fields.items()}
Command = Callable[..., None]

app = new_app()


def command(*settings: str) -> Callable[[Command], None]:
    """Register a command, whose `**options` receives those of `settings` that the user gave."""
    fields = Settings.model_fields | TASK_FIELDS

    def register(function: Command) -> None:
        @functools.wraps(function)
        def guarded(**arguments: Any) -> None:
            try:
                function(**{key: value for key, value in arguments.items() if value is not None})
            except BrokenPipeError:
                raise
            except (InputError, OSError, CheckFailed) as error:
                note(f"error: {error}")
                raise typer.Exit(1 if isinstance(error, CheckFailed) else 2) from None

        own = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
        parameters = [*own, *(_parameter(name, fields[name]) for name in settings)]
        guarded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        guarded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(help=SUMMARIES[function.__name__])(guarded)

    return register


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    """It defaults to None, so that retort.toml has its say."""
    shown = field.default not in (None, "", []) and field.annotation is not bool
    default = f" Default: {str(field.default).partition('@')[0]}." if shown else ""
    option = typer.Option(help=f"{field.description}{default}", show_default=False)
    kind: Any = field.annotation
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
