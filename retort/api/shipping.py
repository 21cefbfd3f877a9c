"""Distilling a student, running it, and handing it over."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from harness.engines.base import Decoding
from harness.errors import InputError
from harness.example import Example, rows_digest
from harness.files import digest
from harness.progress import note, stage
from harness.prompting.job import Job
from harness.prompting.library import STUDENT
from harness.store import folder
from harness.store.bundles import MODEL, Bundle
from harness.store.runs import Run
from harness.store.submissions import write_submission
from harness.tasks.base import Task
from retort.api.prompting import check_outputs, write_outputs
from retort.context import Context, StrPath
from retort.kit import write_kit

Views = Sequence[tuple[Task, list[Example]]]


@dataclass(frozen=True)
class Export:
    path: Path
    rows: int
    differing: int
    """Of `rows`, those whose greedy decoding is not the bundle's."""


@dataclass(frozen=True)
class Submission:
    path: Path

    @property
    def files(self) -> list[Path]:
        """The official ones."""
        own = (folder.MANIFEST, folder.CHECKSUMS)
        return sorted(file for file in self.path.iterdir() if file.is_file() and file.name not in own)


def distill(*, out: StrPath | None = None, start: StrPath | None = None, **options: Any) -> Bundle:
    """Teacher's outputs → corpus → student → bundle. `start` is a bundle to train further."""
    if start:
        options["student"] = str(Bundle.open(Path(start)).path / MODEL)
    return _distill(Context({"bundle": out, **options}))


def predict(bundle: StrPath | None = None, *, out: StrPath | None = None, **options: Any) -> Run:
    """Run a student. An example for which no output passes the guards is in the run's `unanswered`."""
    context = Context(options)
    student = context.open_bundle(bundle)
    [job] = _jobs(context, student, [(context.task, context.examples()[: context.settings.limit])])
    check_outputs(out)
    scored = any(example.references for example in job.examples)
    run = context.bench.run(job, context.pool if scored else None, student.path.absolute().name)
    if out:
        write_outputs([run], Path(out))
    return run


def export(
    bundle: StrPath | None = None,
    *,
    out: StrPath | None = None,
    format: Literal["transformers", "ctranslate2"] = "transformers",
    **options: Any,
) -> Export:
    """Write a student for another runtime, and compare the two on the data, or else on its probes."""
    from distill.export import FORMATS

    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}; the formats are: {', '.join(FORMATS)}")
    context = Context(options)
    student = context.open_bundle(bundle)
    out = Path(out or f"{student.path.absolute()}-{format}")
    examples = context.examples() if context.settings.data else student.manifest.probes
    [job] = _jobs(context, student, [(context.task, examples[: context.settings.limit])])
    first = job.program.asks[0].model_copy(update={"samples": 1})
    prompter = job.prompters[first.template]
    requests = job.requests(first, [each for row in job.examples for each in prompter.prompts(row, {})[:1]])
    requests = [request._replace(continuations=()) for request in requests]
    decoding, decode = Decoding(job.decoding(first).max_tokens), job.engine.codec.decode
    with folder.sealing(out, context.settings.force) as draft:
        exported = FORMATS[format](job.engine, requests, decoding.max_tokens, draft)
        folder.write_files(draft / folder.TEMPLATES, job.program.sources)
    pairs = zip(exported, job.engine.generate(requests, decoding), strict=True)
    return Export(
        out, len(requests), sum(not own or decode(tokens) != decode(own.tokens) for tokens, own in pairs)
    )


def submit(*bundles: StrPath, out: StrPath | None = None, **options: Any) -> Submission:
    """Write and check the official files, a run for each bundle, with the kit that regenerates them."""
    context = Context({"submission": out, **options})
    students = [context.open_bundle(bundle) for bundle in bundles or [None]]
    return _submit(context, students, [(v, context.examples("test", v)) for v in context.task.variants()])


def ship(**options: Any) -> tuple[Bundle, Submission]:
    """Distil and submit, skipping what is already done."""
    context = Context(options)
    tests = [(variant, context.splits(variant).held_out("test")) for variant in context.task.variants()]
    if context.settings.force or not context.bundle_path.exists():
        folder.check_free(context.submission_path, context.settings.force)
    bundle = _distill(context, tests)
    return bundle, _submit(context, [bundle], tests)


def _distill(context: Context, upcoming: Views = ()) -> Bundle:
    from distill.pipeline import Distillation

    settings = context.settings
    templates = context.templates(settings.teachers or context.task.teachers)
    [student_template] = context.templates([STUDENT])
    work = Distillation(
        context.bench,
        context.splits,
        context.teacher(),
        templates,
        student_template,
        settings,
        settings.limit,
    )
    return work.run(context.bundle_path, settings.force, upcoming)


def _jobs(context: Context, bundle: Bundle, views: Views) -> list[Job]:
    program, engine = context.program_of(bundle), bundle.engine(context.settings, context.cache)
    return [Job(variant, program, rows, [], engine, context.bench.embedder) for variant, rows in views]


def _submit(context: Context, bundles: Sequence[Bundle], views: Views) -> Submission:
    out, task = context.submission_path, context.task
    if len(bundles) > task.most_runs:
        raise InputError(f"{task.name} takes at most {task.most_runs} runs, not {len(bundles)}")
    data = [rows_digest(examples) for _, examples in views]
    recipe = digest([bundle.digest for bundle in bundles], context.settings.strategy, data, task.resources)
    if (made := folder.intact_manifest(out, "submission")) and made["recipe"] == recipe:
        note(f"{out} is already made from these bundles and this data")
        return Submission(out)
    with stage("Writing the submission"), folder.sealing(out, context.settings.force) as draft:
        jobs = [_jobs(context, bundle, views) for bundle in bundles]
        runs = [
            (bundle, [context.bench.run(job, bundle=bundle.path.absolute().name) for job in own])
            for bundle, own in zip(bundles, jobs, strict=True)
        ]
        write_submission(draft, recipe, runs)
        write_kit(draft / "kit")
    return Submission(out)
