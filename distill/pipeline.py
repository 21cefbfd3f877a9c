"""Teacher's outputs → corpus → student → bundle."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

import torch

from distill.corpus import Corpus, build_corpus, given_outputs
from distill.lessons import lessons, reasons
from distill.packing import save_student, student_program
from distill.settings import DistillSettings, Origin
from distill.teaching import Teaching
from distill.training import History, train
from distill.vocabulary import extended_tokenizer, fit_embeddings
from harness.engines.base import Engine
from harness.engines.weights import load_model, use_threads
from harness.errors import CheckFailed, InputError
from harness.example import Example, rows_digest
from harness.files import as_json, digest
from harness.metrics.scores import Scores
from harness.progress import note, stage
from harness.prompting.job import Job
from harness.prompting.program import Program
from harness.prompting.templates import Template
from harness.selection.candidates import Sheet
from harness.selection.selector import Selector
from harness.store import folder
from harness.store.bundles import MODEL, Bundle, BundleManifest, Training, student_engine
from harness.store.cache import Cache
from harness.store.environment import environment
from harness.store.runs import chosen
from harness.tasks.base import Task
from harness.tasks.splits import Splits
from harness.workbench import Workbench

PROBES = 3
"""For each data set and variant."""
# Where many outputs are right, a metric does not see the fluency that later epochs bring.
LEAN_TO_LATER_EPOCHS = 0.05


class Distillation:
    """Making one reads and checks the data and the templates; `run` checks the rest before it generates."""

    def __init__(
        self,
        bench: Workbench,
        splits_of: Callable[[Task], Splits],
        teacher: Engine,
        templates: Sequence[Template],
        student_template: Template,
        settings: DistillSettings,
        limit: int | None,
    ) -> None:
        settings = settings.model_copy(
            update={"learning_rate": settings.learning_rate or bench.task.learning_rate}
        )
        self.bench, self.task, self.teacher, self.settings = bench, bench.task, teacher, settings
        self.seed, self.origins = teacher.settings.seed, list(settings.learn_from or get_args(Origin))
        self.settings_used = settings.model_dump(include=set(DistillSettings.model_fields) - {"student"})
        self.settings_used |= {"seed": self.seed, "learn_from": self.origins}
        self.student = student_engine(settings.student, teacher.settings, bench.cache)
        if not self.student.codec.seq2seq:
            raise InputError(f"the student {settings.student} is not a seq2seq model")

        # The teacher answers an example once, in the variant that shows the most, for all the variants.
        self.variants = self.task.variants()
        views = [splits_of(variant) for variant in self.variants]
        pool, data = views[-1].training(), views[-1].data
        self.train = [view.training(quiet=True, everything=self.task.open_ended)[:limit] for view in views]
        if not (self.task.open_ended or "references" in self.origins):  # so the teacher labels them all
            self.train = [[replace(row, references=()) for row in rows] for rows in self.train]
        self.dev = [_sample(view.task, view.held_out("dev"), settings.dev_rows) for view in views]
        if not pool:
            raise InputError(f"found no training rows at {data}: their split's name must hold 'train'")
        if not self.dev[0]:
            raise InputError(f"the dev split at {data} has no references to choose a checkpoint by")

        self.teaching = Teaching(
            bench, self.variants[-1], teacher, templates, self.train[-1], self.dev[-1], pool
        )
        given = (given_outputs(self.task, row, self.origins)[1] for row in self.train[-1])
        counts = Counter(output.strategy for outputs in given for output in outputs)
        self.strategies = list(dict.fromkeys([*self.teaching.strategies, *dict(counts.most_common())]))
        arguments = student_template, self.task, self.strategies
        self.program = student_program(*arguments, settings.samples, self.seed)
        self.quick_program = student_program(*arguments, 0, self.seed, rounds=False)
        self.plain_program = Program.of(student_template, self.task)
        self.recipe = digest(
            [
                self.settings_used,
                self.task.stored_options(),
                [each.signature for each in bench.metrics.values()],
            ],
            [self.student.checkpoint.digest, teacher.name, teacher.precision, teacher.checkpoint.files],
            [teacher.settings.served_model, teacher.settings.served_revision],
            [self.teaching.sources, self.program.sources, self.program.model_dump()],
            [rows_digest(rows) for rows in (pool, *self.train, *self.dev)],
            [self.task.written(row) for row in self.train[-1]],
        )
        self.work = bench.runs / ".training" / self.recipe[:16]

    def run(self, out: Path, force: bool, upcoming: Sequence[tuple[Task, list[Example]]] = ()) -> Bundle:
        """`upcoming` are rows that the bundle will have to answer: their prompts are checked too."""
        if (made := folder.intact_manifest(out, "bundle")) and made["training"]["recipe"] == self.recipe:
            note(f"{out} is already made from this data and these settings")
            return Bundle.open(out)
        folder.check_free(out, force)
        use_threads(self.teacher.settings.threads)
        with stage("Checking"):
            self._rehearse(out, upcoming)
        with stage("The teacher's pass"):
            taken = {step.gives for step in self.program.asks}
            taught, scores = self.teaching.run(self.settings, "teacher" in self.origins, taken)
            corpus = self._corpus(taught)
        note("\n".join(f"  {name}: {count}" for name, count in sorted(corpus.counts.items())))
        if not corpus.targets:
            raise CheckFailed("nothing is left to train on: no output or reference passes the guards")
        with stage("Training"):
            history = self._train(corpus)
        if not (epoch := history.best_epoch(LEAN_TO_LATER_EPOCHS * self.task.open_ended)):
            note("Training made the student no better on dev, so the bundle holds the untrained one.")
        with stage("Packing"):
            self._pack(out, force, corpus, history, epoch, scores)
        shutil.rmtree(self.work)
        return Bundle.open(out)

    @cached_property
    def _selector(self) -> Selector | None:
        return (
            Selector.fit(self.bench.embedder, self.task.text, self.train[-1])
            if self.task.open_ended
            else None
        )

    def _corpus(self, taught: Sequence[tuple[str, Sheet]]) -> Corpus:
        metric, keep = self.bench.row_metric, self.settings.keep
        return build_corpus(self.task, self.train[-1], taught, self.origins, metric, self._selector, keep)

    def _rehearse(self, out: Path, upcoming: Sequence[tuple[Task, list[Example]]]) -> None:
        """Do without the teacher all that follows it, but for the training, so that nothing fails late."""
        for path in (self.work, out.absolute().parent):
            path.mkdir(parents=True, exist_ok=True)
        held = sum(file.stat().st_size for file in self.work.rglob("*"))  # by an earlier try
        model, _, engine = self._prepare(self._corpus([]))
        weights = sum(parameter.nbytes for parameter in model.parameters())
        # Two checkpoints with AdamW's two moments, while one replaces the other, and a stored copy an epoch.
        for path, needed in (
            (self.work, weights * (6 + self.settings.epochs / 2)),
            (out.absolute().parent, weights),
        ):
            if (free := shutil.disk_usage(path).free + held) < needed:
                raise InputError(
                    f"{path} has {free / 1e9:.1f} GB free, and distilling needs {needed / 1e9:.1f}"
                )
        for variant, examples in (*zip(self.variants * 2, self.train + self.dev, strict=True), *upcoming):
            self._job(variant, self.program, examples, engine)
        self.bench.assess(self.dev[0][:1], {})

    def _prepare(self, corpus: Corpus) -> tuple[Any, Any, Engine]:
        """The untrained student with its vocabulary extended: model, tokenizer, and an engine on them."""
        extra = reasons(corpus, self.program.asks)
        targets = [
            (row, [each.text for of_row in (corpus.targets, extra) for each in of_row.get(row.key, ())])
            for row in self.train[-1]
        ]
        texts = [text for _, own in targets for text in own]
        for variant, rows in zip(self.variants, self.train, strict=True):
            job = self._job(variant, self.plain_program, rows, self.student)
            for prompter in job.prompters.values():
                texts += prompter.settings.labels
                texts += (prompt.text for row in rows for prompt in prompter.prompts(row, job.blanks(row)))
        tags = {reason.strategy for each in extra.values() for reason in each}
        if self.task.open_ended:
            tags |= set(self.strategies)
        tokenizer = extended_tokenizer(self.student.codec, texts, tags)
        if self._selector:
            self._selector = self._selector.knowing(targets)
        model = load_model(self.student.checkpoint.path)
        with torch.random.fork_rng():
            torch.manual_seed(self.seed)
            fit_embeddings(model, self.student.codec, tokenizer)
        return model, tokenizer, self._stored(model, tokenizer, 0)

    def _stored(self, model: Any, tokenizer: Any, epoch: int) -> Engine:
        """Quantising changes outputs, so it is always the stored int8 weights that are run."""
        save_student(model, tokenizer, self._selector, self.work / f"epoch{epoch}")
        return self._engine(epoch)

    def _engine(self, epoch: int) -> Engine:
        cache = self.bench.cache if self.bench.cache.path else Cache(self.work / "cache.sqlite")
        here = self.teacher.settings.model_copy(update={"workers": None})  # the folder is this machine's
        return student_engine(str(self.work / f"epoch{epoch}"), here, cache)

    def _job(self, variant: Task, program: Program, examples: Sequence[Example], engine: Engine) -> Job:
        return Job(variant, program, examples, [], engine, self.bench.embedder)

    def _train(self, corpus: Corpus) -> History:
        model, tokenizer, engine = self._prepare(corpus)
        views = [
            self._job(v, self.program, rows, engine)
            for v, rows in zip(self.variants, self.train, strict=True)
        ]
        course = list(lessons(views, corpus, self.settings.teacher_weight))

        def evaluate(epoch: int) -> float | None:
            """On the first variant, without sampling. An untrained student knows no strategy's tag."""
            if not epoch and self.task.open_ended:
                return None
            stored = self._stored(model, tokenizer, epoch) if epoch else engine
            scores = self._on_dev(0, self.quick_program, stored)[1].values()
            means = (
                fmean(s.metrics[name] or 0 for name in self.task.checkpoint_by or [s.main]) for s in scores
            )
            return fmean(means, [each.n for each in scores])

        # A teacher that promises nothing may have given another corpus since the checkpoint was written.
        checkpoint = self.work / f"checkpoint-{digest(course)[:12]}.pt"
        return train(model, course, self.settings, self.seed, checkpoint, evaluate)

    def _on_dev(self, view: int, program: Program, engine: Engine) -> tuple[Program, dict[str, Scores]]:
        """The program with its thresholds set, and its scores."""
        job = self._job(self.variants[view], program, self.dev[view], engine)
        self.bench.calibrate(job, job.examples, [])
        by_dataset = self.bench.assess(job.examples, chosen(job.run())).scores
        return job.program, {f"bundle {job.task.label} {name}": each for name, each in by_dataset.items()}

    def _pack(
        self, out: Path, force: bool, corpus: Corpus, history: History, epoch: int, scores: dict[str, Scores]
    ) -> None:
        engine = self._engine(epoch)
        own: dict[str, Scores] = {}
        for view in range(len(self.variants)):
            program, found = self._on_dev(view, self.program, engine)
            own |= found
        probes = [
            Example(row.dataset, f"{variant.label}-{row.id}", json.loads(as_json(row.input)))
            for variant, examples in zip(self.variants, self.train, strict=True)
            for dataset in dict.fromkeys(example.dataset for example in examples)
            for row in [each for each in examples if each.dataset == dataset][:PROBES]
        ]
        manifest = BundleManifest(
            task=self.task.name,
            options=self.task.stored_options(),
            program=program,
            probes=probes,
            probe_rows=self._job(self.task, program, probes, engine).run(),
            environment=environment(),
            training=Training(
                recipe=self.recipe,
                teacher=self.teacher.checkpoint.name,
                student=self.student.checkpoint.name,
                settings=self.settings_used,
                corpus=dict(sorted(corpus.counts.items())),
                losses=history.losses,
                untrained=history.dev[0],
                dev_by_epoch=history.dev[1:],
                epoch=epoch,
                scores=own | scores,
            ),
        )
        with folder.sealing(out, force) as draft:
            folder.copy(engine.checkpoint.path, draft / MODEL)
            folder.write_files(draft / folder.TEMPLATES, program.sources)
            folder.write_manifest(draft, manifest)


def _sample(task: Task, examples: Sequence[Example], most: int) -> list[Example]:
    """Of those with references, in their order. Rows of one identity, such as a dialogue's, stay together."""
    scored = [example for example in examples if example.references]
    taken = {row.key for row in sorted(scored, key=lambda row: digest(task.identity(row)))[:most]}
    return [example for example in scored if example.key in taken]
