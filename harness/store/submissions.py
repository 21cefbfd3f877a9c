"""A submission: the official files, and the kit with which organisers make them again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from harness.errors import CheckFailed, some
from harness.schema import Strict
from harness.store import folder
from harness.store.bundles import Bundle
from harness.store.runs import Run
from harness.tasks import open_task
from harness.tasks.base import Task
from harness.tasks.predictions import read_rows


class Entry(Strict):
    number: int = Field(gt=0)
    """Which of the team's runs it belongs to."""
    variant: str = Field(pattern=r"^[\w-]+$")

    @property
    def run(self) -> Path:
        return Path("kit", f"run{self.number}-{self.variant}")

    @property
    def bundle(self) -> Path:
        return Path("kit", f"bundle{self.number}")


class SubmissionManifest(folder.Manifest):
    kind: Literal["submission"] = "submission"
    recipe: str
    """The digest of the bundles, their programs and the data."""
    entries: list[Entry]


def official_files(run: Run, number: int) -> dict[str, tuple[str, dict[str, str]]]:
    """By file name: its content, and the outputs that it holds by id."""
    task, values = open_task(run.manifest.task, run.manifest.options), run.values
    files: dict[str, tuple[str, dict[str, str]]] = {}
    for dataset in dict.fromkeys(dataset for dataset, _ in values):
        answered = [
            (row, values[row.key]) for row in run.examples if row.dataset == dataset and row.key in values
        ]
        own = {row.id: task.shape.text(value) for row, value in answered}
        files |= {name: (text, own) for name, text in task.submission(answered, number).items()}
    return files


def write_submission(draft: Path, recipe: str, teams_runs: Sequence[tuple[Bundle, list[Run]]]) -> None:
    entries = []
    for number, (bundle, runs) in enumerate(teams_runs, 1):
        for run in runs:
            if unanswered := run.unanswered:
                raise CheckFailed(
                    f"no submission was written: no output of {bundle.path} for {some(map(str, unanswered))} "
                    f"passes the guards. The candidates are in {run.path}"
                )
            task = open_task(run.manifest.task, run.manifest.options)
            for name, (text, outputs) in official_files(run, number).items():
                folder.write_files(draft, {name: text})
                if _read_back(task, draft / name) != [row for row in outputs.items() if row[1] != "[]"]:
                    raise CheckFailed(f"no submission was written: {name} does not read back as its rows")
            entries.append(Entry(number=number, variant=task.label))
            folder.copy(run.path, draft / entries[-1].run)
        folder.copy(bundle.path, draft / entries[-1].bundle)
    folder.write_manifest(draft, SubmissionManifest(recipe=recipe, entries=entries))


def _read_back(task: Task, path: Path) -> list[tuple[str, str]]:
    """Without empty lists, for which a format may have no line."""
    return [(id, task.shape.text(value)) for _, id, value in read_rows(task, path) if value != []]
