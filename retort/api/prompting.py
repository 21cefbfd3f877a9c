"""Rendering, running and scoring."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.files import replacing
from harness.metrics import scores
from harness.metrics.scores import Scores
from harness.prompting.job import Job
from harness.store.runs import Run
from harness.tasks.predictions import read_predictions
from retort.context import Context, StrPath


@dataclass(frozen=True)
class Rendering:
    template: str
    example: str
    text: str
    """All that the model reads, up to where it starts to write."""
    tokens: int
    window: int
    shots: list[str]


def render(template: StrPath, *, id: str | None = None, **options: Any) -> list[Rendering]:
    """The exact prompt of each matching template, for the example `id` or else the first."""
    renderings = []
    for job in _jobs(Context(options), [template], id):
        name, example, codec = job.program.asks[0].template, job.examples[0], job.engine.codec
        prompt = job.prompts[name][example.key]
        tokens = len(prompt.tokens) + len(codec.encode(prompt.opening))
        text = codec.layout(prompt.turns) + prompt.opening
        renderings.append(
            Rendering(name, str(example), text, tokens, job.engine.window, [s.id for s in prompt.shots])
        )
    return renderings


def run(*templates: StrPath, out: StrPath | None = None, **options: Any) -> list[Run]:
    """Generate and score: a run for each template that applies to the data."""
    context = Context(options)
    jobs = _jobs(context, templates)
    check_writable(out)
    try:
        runs = [context.bench.run(job) for job in jobs]
    finally:
        jobs[0].engine.close()
    if out:
        write_outputs(runs, Path(out))
    return runs


def score(file: StrPath, **options: Any) -> Scores:
    """Score anyone's predictions, as JSON Lines or in the task's official format."""
    context = Context(options)
    examples = context.examples()[: context.settings.limit]
    if not any(example.references for example in examples):
        raise InputError(f"{context.settings.data} has no references to score against")
    return scores.score(context.bench.metrics, examples, read_predictions(context.task, Path(file), examples))


def _jobs(context: Context, names: Sequence[StrPath], id: str | None = None) -> list[Job]:
    if not names:
        raise InputError("name at least one template or strategy")
    templates, everything = context.templates(names), context.examples()
    examples = [
        row for row in everything if id in (None, row.id) and any(t.applies_to(row) for t in templates)
    ]
    if not examples:
        subject = f"no example with the id {id}" if id else "no example"
        raise InputError(f"{templates[0].name} applies to {subject} in {context.settings.data}")
    pool = context.splits().training(everything) if any(t.settings.shots for t in templates) else []
    settings = context.settings
    return context.bench.template_jobs(
        context.task, templates, examples[: settings.limit], pool, context.teacher(), settings.max_tokens
    )


def check_writable(out: StrPath | None) -> None:
    if out and Path(out).is_dir():
        raise InputError(f"{out} is a folder, and outputs go to a file")
    if out:
        Path(out).parent.mkdir(parents=True, exist_ok=True)


def write_outputs(runs: Sequence[Run], path: Path) -> None:
    """Rows name their data set and template only where ids alone would not tell them apart."""
    rows = [
        {"id": example.id, "output": outputs.get(example.key), "dataset": example.dataset, "template": name}
        for name, outputs, examples in (
            (r.manifest.program.asks[0].name, r.outputs, r.examples) for r in runs
        )
        for example in examples
    ]
    fields = ["id", "output"]
    fields += ["dataset"] * (len({row["dataset"] for row in rows}) > 1)
    fields += ["template"] * (len({(row["dataset"], row["id"]) for row in rows}) < len(rows))
    lines = (json.dumps({field: row[field] for field in fields}, ensure_ascii=False) + "\n" for row in rows)
    with replacing(path) as draft:
        draft.write_text("".join(lines), encoding="utf-8", newline="")
