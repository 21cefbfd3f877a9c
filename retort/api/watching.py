"""Running templates again whenever they are saved."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import polars as pl

from harness.errors import InputError
from harness.progress import note
from harness.prompting.templates import Template
from harness.store.results import compare, moved
from harness.store.runs import Run
from retort.api.prompting import check_outputs, run_templates
from retort.context import Context, StrPath

POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Change:
    """A new run, with how it differs from that template's last; or else the error that stopped it."""

    run: Run | None = None
    comparison: pl.DataFrame | None = None
    moved: pl.DataFrame | None = None
    error: str | None = None


def watch(*templates: StrPath, out: StrPath | None = None, **options: Any) -> Iterator[Change]:
    """Run the templates, and again whenever one, or a file that it includes, is saved. It never ends."""
    with closing(Context(options)) as context:
        check_outputs(out)
        # No edit of a template could mend these, so they end the command.
        context.examples()
        context.teacher()
        last: dict[str, Run] = {}
        for version in _versions(context, templates):
            try:
                if isinstance(version, InputError):
                    raise version
                runs = run_templates(context, version, out)
            except InputError as error:
                yield Change(error=str(error))
            else:
                for run in runs:
                    before, last[run.manifest.name] = last.get(run.manifest.name), run
                    if not (before and before.scores.keys() & run.scores.keys()):
                        yield Change(run)
                    elif before.path != run.path:
                        yield Change(run, compare([run, before]), moved(before, run))
            note("Watching; Ctrl-C ends it.")


def _versions(context: Context, names: Sequence[StrPath]) -> Iterator[list[Template] | InputError]:
    """Content is polled, as editors save in too many ways for file events to be trusted."""
    seen: object = None
    while True:
        try:
            templates = context.templates(names)
        except InputError as error:
            if seen != (seen := str(error)):
                yield error
        else:
            if seen != (seen := [template.sources for template in templates]):
                yield templates
        time.sleep(POLL_SECONDS)
