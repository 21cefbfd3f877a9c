"""Writing a run as its job goes, so that a million rows are never in memory together."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from harness.example import Example, Key
from harness.files import as_json, digest, file_digest
from harness.metrics.scores import Scores
from harness.prompting.job import Job
from harness.store import folder
from harness.store.environment import environment
from harness.store.runs import EXAMPLES, PROMPTS, ROWS, SCORES, SHOTS, Model, Run, RunManifest, chosen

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


class Recording:
    """Making one runs the job, and writes each chunk's part of each table to `scratch`."""

    def __init__(self, job: Job, scratch: Path) -> None:
        self._job, self._scratch = job, scratch
        self._parts: dict[str, list[Path]] = defaultdict(list)
        self._largest: dict[str, int] = defaultdict(int)
        self.outputs: dict[Key, str] = {}
        examples = iter(job.examples)  # as they were read: a sheet's may hold earlier outputs
        for sheets in job.chunks():
            rows = [row for sheet in sheets for row in sheet.rows]
            self.outputs |= chosen(rows)
            self._add(ROWS, ROW_SCHEMA, map(attrgetter(*ROW_SCHEMA), rows))
            self._add(EXAMPLES, EXAMPLE_SCHEMA, (_record(next(examples)) for _ in sheets))
            prompts = ((*sheet.example.key, *each) for sheet in sheets for each in sheet.prompts.items())
            self._add(PROMPTS, PROMPT_SCHEMA, prompts)
        self._add(SHOTS, EXAMPLE_SCHEMA, map(_record, job.shots))

    def _add(self, table: str, schema: dict[str, Any], rows: Iterable[Sequence[Any]]) -> None:
        frame = pl.DataFrame(list(rows), schema, orient="row")
        frame.write_parquet(part := self._scratch / f"{len(self._parts[table])}-{table}")
        self._parts[table].append(part)
        self._largest[table] = max(self._largest[table], frame.height, 1)

    def save(self, runs: Path, name: str, assessment: Assessment, is_bundle: bool, recipe: str) -> Run:
        """The folder is named after its content, so running the same thing again adds nothing."""
        job, engine = self._job, self._job.engine
        manifest = RunManifest(
            name=name,
            task=job.task.name,
            options=job.task.stored_options(),
            program=job.program,
            model=Model(name=engine.checkpoint.name, files=engine.checkpoint.files, is_bundle=is_bundle),
            settings=engine.resolved_settings(),
            promise=engine.promise,
            environment=environment(),
            scores=assessment.scores,
            baselines=assessment.baselines,
            recipe=recipe,
        )
        tables = [list(map(file_digest, parts)) for parts in self._parts.values()]
        content = digest(manifest.model_dump(mode="json"), job.program.sources, tables)
        path = runs / "-".join([*re.findall(r"\w+", name), (recipe[:6] + content)[:12]])
        if not path.exists():
            with folder.sealing(path) as draft:
                folder.write_manifest(draft, manifest)
                folder.write_files(draft / folder.TEMPLATES, job.program.sources)
                for table, parts in self._parts.items():
                    whole = pl.scan_parquet(parts, glob=False)
                    whole.sink_parquet(draft / table, row_group_size=self._largest[table])
                assessment.rows.write_parquet(draft / SCORES)
        folder.check_intact(path)
        path.touch()  # a template's name stands for its latest run
        return Run.open(path)


def _record(example: Example) -> tuple[Any, ...]:
    references = [{"text": text, "strategy": strategy} for text, strategy in example.references]
    return example.dataset, example.id, as_json(example.input), references
