"""Progress bars and remarks, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def note(message: str) -> None:
    console.print(message, soft_wrap=True)


@contextmanager
def bar(label: str, total: int, done: int = 0, minor: bool = False) -> Iterator[Callable[[int], None]]:
    """Yield the function that advances the bar. A `minor` bar leaves no trace, and stays out of logs."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        redirect_stdout=False,
        transient=minor,
        disable=minor and not console.is_terminal,
    ) as progress:
        task = progress.add_task(label, total=total, completed=done)
        yield lambda steps: progress.advance(task, steps)


@contextmanager
def quiet() -> Iterator[None]:
    before, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = before


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Say when a stage starts, and how long it took."""
    note(f"{name} …")
    start = time.perf_counter()
    yield
    note(f"{name} took {time.perf_counter() - start:.0f} s")
