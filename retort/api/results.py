"""Listing, comparing and reporting on stored runs."""

from pathlib import Path

import polars as pl

from harness.errors import InputError
from harness.files import write_text
from harness.store import folder, results
from harness.store.bundles import Bundle
from harness.store.runs import Run
from retort.api.prompting import check_writable
from retort.context import Context, StrPath
from retort.reporting import FILES, Format, is_report, write_report


def runs(*, metric: str | None = None, project: StrPath | None = None) -> pl.DataFrame:
    """The project's scored runs beside their baselines, with 95% intervals."""
    return results.leaderboard(_all_runs(project), metric)


def compare(*runs: Run | StrPath, metric: str | None = None, project: StrPath | None = None) -> pl.DataFrame:
    """Paired tests, corrected for their number: of each pair of runs, or of one against its baselines."""
    return results.compare([open_run(run, project) for run in runs], metric)


def report(
    *runs: Run | StrPath,
    out: StrPath | None = None,
    format: Format = "html",
    metric: str | None = None,
    project: StrPath | None = None,
    force: bool = False,
) -> Path:
    """Write the report of the runs, by default of all, and of the project's bundles."""
    if format not in FILES:
        raise InputError(f"there is no format {format!r}; the formats are: {', '.join(FILES)}")
    context = Context({"project": project})
    path = Path(out or context.settings.runs / FILES[format])
    check_writable(path)
    if path.exists() and not force and not is_report(path):
        raise InputError(
            f"{path} exists, and is no report as Retort wrote it: name another file, or pass --force"
        )
    chosen = [open_run(run, project) for run in runs] or _all_runs(project)
    own = [context.bundle_path] if context.bundle_path.exists() else []
    bundles = [
        Bundle.open(each) for each in dict.fromkeys([*own, *folder.find(context.settings.runs, "bundle")])
    ]
    write_text(path, write_report(format, chosen, bundles, metric))
    return path


def open_run(run: Run | StrPath, project: StrPath | None) -> Run:
    """By its folder, by the start of its folder's name, or as the latest run of a template."""
    if isinstance(run, Run):
        return run
    if (Path(run) / folder.MANIFEST).exists():
        return Run.open(Path(run))
    everyone = _all_runs(project)
    if of_template := [each for each in everyone if each.manifest.program.main.template == f"{run}.jinja"]:
        return of_template[-1]
    named = [each for each in everyone if each.path.name.startswith(str(run))]
    if len(named) != 1:
        raise InputError(f"{run} names {len(named) or 'no'} runs; `retort runs` lists them")
    return named[0]


def _all_runs(project: StrPath | None) -> list[Run]:
    home = Context({"project": project}).settings.runs
    if not (found := folder.find(home, "run")):
        raise InputError(f"there are no runs in {home} yet")
    return [Run.open(path) for path in found]
