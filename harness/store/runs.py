"""A run: a program's outputs on some examples, with all that it takes to make them again."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple, Self

import polars as pl

from harness.engines.base import EngineSettings, Promise
from harness.errors import blame
from harness.example import Example, Key, Reference
from harness.files import digest
from harness.metrics.scores import Scores
from harness.prompting.job import Job
from harness.prompting.program import Program
from harness.schema import Strict
from harness.selection.candidates import FAILED, Candidate
from harness.store import folder
from harness.store.environment import environment
from harness.tasks import open_task

ROWS, EXAMPLES, SHOTS = "rows.parquet", "examples.parquet", "shots.parquet"
PROMPTS, SCORES = "prompts.parquet", "scores.parquet"
BUNDLE = "bundle"
"""Where a frozen run keeps the bundle that it ran."""

ROW_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("dataset", "id", "step"), pl.String),
    "candidate": pl.Int32,
    "output": pl.String,
    "tokens": pl.List(pl.Int32),
    "problem": pl.String,
    "chosen": pl.Boolean,
    "scores": pl.List(pl.Float64),
}
EXAMPLE_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("dataset", "id", "input"), pl.String),
    "references": pl.List(pl.Struct({"text": pl.String, "strategy": pl.String})),
}
PROMPT_SCHEMA: dict[str, Any] = dict.fromkeys(("dataset", "id", "template", "prompt"), pl.String)


class Assessment(NamedTuple):
    scores: dict[str, Scores]
    baselines: dict[str, dict[str, Scores]]
    rows: pl.DataFrame


class Model(Strict):
    name: str
    files: dict[str, str]
    is_bundle: bool

    @property
    def short_name(self) -> str:
        path = PurePath(self.name.partition("@")[0])
        return path.parent.name if self.is_bundle else path.name


class RunManifest(folder.Manifest):
    kind: Literal["run"] = "run"
    name: str
    task: str
    options: dict[str, Any]
    program: Program
    model: Model
    settings: EngineSettings
    promise: Promise
    environment: dict[str, str]
    scores: dict[str, Scores]
    """By data set; none for one without references."""
    baselines: dict[str, dict[str, Scores]]
    recipe: str
    """If set, the digest of all that was asked for."""


@dataclass(frozen=True)
class Run:
    path: Path
    manifest: RunManifest

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls(path, RunManifest.parse(folder.read_manifest(path, "run"), path / folder.MANIFEST))

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Every candidate, keyed by data set, id, step and candidate."""
        return self._table(ROWS)

    @cached_property
    def row_scores(self) -> pl.DataFrame:
        """Each metric on each row: the run's own where `baseline` is null."""
        return self._table(SCORES)

    @property
    def prompts(self) -> pl.DataFrame:
        return self._table(PROMPTS)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """A row for each example: its input, references, output, the guard that it fails, and its scores."""
        outputs = self.rows.filter("chosen").select("dataset", "id", "output", "problem")
        scores = self.row_scores.filter(pl.col("baseline").is_null()).drop("baseline")
        frame = self._table(EXAMPLES).with_columns(
            pl.col("references").list.eval(pl.element().struct.field("text"))
        )
        for table in (outputs, scores):
            frame = frame.join(table, on=["dataset", "id"], how="left", maintain_order="left")
        return frame

    def _repr_html_(self) -> str:
        return self.frame._repr_html_()

    @property
    def outputs(self) -> dict[Key, str]:
        """In input order. An example with no fit candidate is absent."""
        return chosen(self.candidates)

    @property
    def values(self) -> dict[Key, Any]:
        """The outputs, with structured ones parsed. One that does not have the task's shape is absent."""
        shape, values = open_task(self.manifest.task, self.manifest.options).shape, {}
        for key, output in self.outputs.items():
            with suppress(ValueError):
                shape.text(value := shape.value(output))
                values[key] = value
        return values

    @property
    def scores(self) -> dict[str, Scores]:
        return self.manifest.scores

    @property
    def problems(self) -> Counter[str]:
        """How many of the outputs fail each guard."""
        return Counter(row.problem for row in self.candidates if row.chosen and row.problem)

    @property
    def unanswered(self) -> list[Example]:
        outputs = self.values
        return [example for example in self.examples if example.key not in outputs]

    @property
    def candidates(self) -> list[Candidate]:
        return [Candidate(**row) for row in self.rows.iter_rows(named=True)]

    @cached_property
    def examples(self) -> list[Example]:
        return self._examples(EXAMPLES)

    @property
    def shots(self) -> list[Example]:
        return self._examples(SHOTS)

    @property
    def program(self) -> Program:
        return self.manifest.program.model_copy(update={"sources": folder.read_templates(self.path)})

    def _table(self, name: str) -> pl.DataFrame:
        with blame(f"cannot read {self.path / name}"):
            return pl.read_parquet(self.path / name, glob=False)

    def _examples(self, name: str) -> list[Example]:
        return [
            Example(dataset, id, json.loads(fields), tuple(Reference(**each) for each in references))
            for dataset, id, fields, references in self._table(name).iter_rows()
        ]


def chosen(candidates: Sequence[Candidate]) -> dict[Key, str]:
    return {(row.dataset, row.id): row.output for row in candidates if row.chosen}


def find_run(runs: Path, recipe: str) -> Run | None:
    """The run that was already made for this very request, unless a row of it failed."""
    for path in sorted(runs.glob(f"*-{recipe[:6]}*")):
        made = folder.intact_manifest(path, "run")
        if made and made["recipe"] == recipe and FAILED not in (run := Run.open(path)).rows["problem"]:
            path.touch()
            return run
    return None


def save_run(
    runs: Path,
    name: str,
    job: Job,
    candidates: list[Candidate],
    assessment: Assessment,
    is_bundle: bool,
    recipe: str,
) -> Run:
    """The folder is named after its content, so running the same thing again adds nothing."""
    engine = job.engine
    resolved = {"engine": engine.name, "precision": engine.precision}
    manifest = RunManifest(
        name=name,
        task=job.task.name,
        options=job.task.stored_options(),
        program=job.program,
        model=Model(name=engine.checkpoint.name, files=engine.checkpoint.files, is_bundle=is_bundle),
        settings=EngineSettings(
            **engine.settings.model_dump(include=set(EngineSettings.model_fields)) | resolved
        ),
        promise=engine.promise,
        environment=environment(),
        scores=assessment.scores,
        baselines=assessment.baselines,
        recipe=recipe,
    )
    tables = {
        ROWS: ([vars(candidate) for candidate in candidates], ROW_SCHEMA),
        EXAMPLES: ([_record(example) for example in job.examples], EXAMPLE_SCHEMA),
        SHOTS: ([_record(shot) for shot in job.shots], EXAMPLE_SCHEMA),
        PROMPTS: (
            [
                {"dataset": dataset, "id": id, "template": template, "prompt": str(prompt)}
                for template, prompter in job.prompters.items()
                for (dataset, id), prompt in prompter.first.items()
            ],
            PROMPT_SCHEMA,
        ),
    }
    content = digest(
        manifest.model_dump(mode="json"), job.program.sources, [rows for rows, _ in tables.values()]
    )
    path = runs / "-".join([*re.findall(r"\w+", name), (recipe[:6] + content)[:12]])
    if not path.exists():
        with folder.sealing(path) as draft:
            folder.write_manifest(draft, manifest)
            folder.write_files(draft / folder.TEMPLATES, job.program.sources)
            for file, (rows, schema) in tables.items():
                pl.DataFrame(rows, schema).write_parquet(draft / file)
            assessment.rows.write_parquet(draft / SCORES)
    folder.check_intact(path)
    path.touch()  # a template's name stands for its latest run
    return Run.open(path)


def _record(example: Example) -> dict[str, Any]:
    return {
        "dataset": example.dataset,
        "id": example.id,
        "input": json.dumps(example.input, ensure_ascii=False),
        "references": [reference._asdict() for reference in example.references],
    }
