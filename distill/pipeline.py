"""Teacher's outputs → corpus → student → bundle."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from distill.corpus import Corpus, build_corpus
from distill.packing import save_student, student_program
from distill.settings import DistillSettings
from distill.training import History, Lesson, train
from distill.vocabulary import extended_tokenizer, fit_embeddings
from harness.engines.base import Engine
from harness.engines.weights import load_model, use_threads
from harness.errors import CheckFailed, InputError, some
from harness.example import Example
from harness.files import digest
from harness.metrics.scores import Scores
from harness.progress import note, stage
from harness.prompting.job import Job
from harness.prompting.templates import Template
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


class Distillation:
    """Making one reads and checks the data and the templates; `run` checks the rest before it generates."""

    def __init__(
        self,
        bench: Workbench,
        splits: Splits,
        teacher: Engine,
        templates: Sequence[Template],
        student_template: Template,
        settings: DistillSettings,
        limit: int | None,
    ) -> None:
        self.bench, self.teacher, self.settings = bench, teacher, settings
        self.engine_settings = teacher.settings
        self.settings_used = settings.model_dump(include=set(DistillSettings.model_fields) - {"student"})
        self.student = student_engine(settings.student, teacher.settings, bench.cache)
        if not self.student.codec.seq2seq:
            raise InputError(f"the student {settings.student} is not a seq2seq model")

        # The teacher answers an example once, in the variant that shows the most, for all the variants.
        self.variants = bench.task.variants()
        views = [Splits(variant, splits.data, splits.shots) for variant in self.variants]
        self.dev = [view.held_out("dev") for view in views]
        self.pool = pool = views[-1].training()
        self.examples = pool[:limit]
        keys = {example.key for example in self.examples}
        self.train = [[row for row in view.training(quiet=True) if row.key in keys] for view in views]
        if not self.examples:
            raise InputError(f"found no training rows at {splits.data}: their split's name must hold 'train'")
        if not any(example.references for example in self.dev[0]):
            raise InputError(f"the dev split at {splits.data} has no references to choose a checkpoint by")

        self.lesson_jobs, self.dev_jobs = (
            [
                bench.template_job(template, examples, pool, teacher, variant=self.variants[-1])
                for template in templates
                if template.own(examples)
            ]
            for examples in (self.examples, self.dev[-1])
        )
        taught = {example.key for job in self.lesson_jobs for example in job.examples}
        if untaught := [str(example) for example in self.examples if example.key not in taught]:
            raise InputError(f"none of the teacher's templates applies to {some(untaught, 3)}")
        self.strategies = list(dict.fromkeys(job.program.strategy for job in self.lesson_jobs))
        self.program = student_program(student_template, self.strategies, self.engine_settings.seed)
        self.student_template = student_template
        self.recipe = digest(
            self.settings_used,
            self.engine_settings.seed,
            self.student.checkpoint.digest,
            [teacher.name, teacher.precision, teacher.checkpoint.files],
            [job.program.sources for job in self.lesson_jobs],
            self.program.sources,
            [[vars(row) for row in rows] for rows in (pool, *self.train, *self.dev)],
        )
        self.work = bench.runs / ".training" / self.recipe[:16]

    def run(self, out: Path, force: bool, upcoming: Sequence[tuple[Task, list[Example]]] = ()) -> Bundle:
        """`upcoming` are rows that the bundle will have to answer: their prompts are checked too."""
        if (made := folder.intact_manifest(out, "bundle")) and made["training"]["recipe"] == self.recipe:
            note(f"{out} is already made from this data and these settings")
            return Bundle.open(out)
        folder.check_free(out, force)
        use_threads(self.engine_settings.threads)
        with stage("Checking"):
            self._rehearse(out, upcoming)
        with stage("The teacher's pass"):
            corpus, scores = self._teach()
        with stage("Training"):
            history = self._train(corpus)
        with stage("Packing"):
            self._pack(out, force, corpus, history, scores)
        shutil.rmtree(self.work)
        return Bundle.open(out)

    def _rehearse(self, out: Path, upcoming: Sequence[tuple[Task, list[Example]]]) -> None:
        """Do without the teacher all that follows it, but for the training, so that nothing fails late."""
        references = {example.key: list(example.references) for example in self.examples}
        model, _, engine = self._prepare(Corpus(references, {}))
        weights = sum(parameter.nbytes for parameter in model.parameters())
        # Two checkpoints with AdamW's two moments, while one replaces the other, and an int8 copy an epoch.
        for path, needed in (
            (self.work, weights * (6 + self.settings.epochs / 4)),
            (out.absolute().parent, weights),
        ):
            path.mkdir(parents=True, exist_ok=True)
            held = sum(file.stat().st_size for file in self.work.rglob("*"))
            if (free := shutil.disk_usage(path).free + held) < needed:
                raise InputError(
                    f"{path} has {free / 1e9:.1f} GB free, and distilling needs {needed / 1e9:.1f}"
                )
        for variant, examples in (*zip(self.variants * 2, self.train + self.dev, strict=True), *upcoming):
            self._student_job(variant, examples, engine)
        self.bench.assess([row for row in self.dev[0] if row.references][:1], {})

    def _teach(self) -> tuple[Corpus, dict[str, Scores]]:
        try:
            on_dev = [self.bench.run(job, self.pool) for job in self.dev_jobs]
            lessons = [self.bench.run(job) for job in self.lesson_jobs]
        finally:
            self.teacher.close()
        taught = [(run.manifest.program.strategy, each) for run in lessons for each in run.candidates]
        guards, metric = self.bench.task.guards, self.bench.main_metric
        corpus = build_corpus(self.examples, taught, guards, metric, self.settings.keep)
        note("\n".join(f"  {name}: {count}" for name, count in sorted(corpus.counts.items())))
        if not corpus.targets:
            raise CheckFailed("nothing is left to train on: no output or reference passes the guards")
        scores = {
            f"teacher {run.manifest.name} {dataset}": each
            for run in on_dev
            for dataset, each in run.scores.items()
        }
        return corpus, scores

    def _prepare(self, corpus: Corpus) -> tuple[Any, Any, Engine]:
        """The untrained student with its vocabulary extended: model, tokenizer, and an engine on them."""
        targets = [target for each in corpus.targets.values() for target in each]
        template = self.student_template
        prompts = (
            turn.content for rows in self.train for row in rows for turn in template.render(row, [])[0]
        )
        texts = [*prompts, *(target.text for target in targets)]
        strategies = {*self.strategies, *(target.strategy for target in targets)}
        tokenizer = extended_tokenizer(self.student.codec, texts, strategies)
        model = load_model(self.student.checkpoint.path)
        with torch.random.fork_rng():
            torch.manual_seed(self.engine_settings.seed)
            fit_embeddings(model, self.student.codec, tokenizer)
        return model, tokenizer, self._stored(model, tokenizer, 0)

    def _stored(self, model: Any, tokenizer: Any, epoch: int) -> Engine:
        """Quantising changes outputs, so it is always the stored int8 weights that are run."""
        save_student(model, tokenizer, self.work / f"epoch{epoch}")
        return self._engine(self.work / f"epoch{epoch}")

    def _engine(self, model: Path) -> Engine:
        return student_engine(str(model), self.engine_settings, Cache(None))

    def _student_job(self, variant: Task, examples: Sequence[Example], engine: Engine) -> Job:
        return Job(variant, self.program, examples, [], engine, self.bench.embedder)

    def _train(self, corpus: Corpus) -> History:
        model, tokenizer, engine = self._prepare(corpus)
        codec, template = engine.codec, self.student_template.name
        views = [
            self._student_job(*view, engine).prompts[template]
            for view in zip(self.variants, self.train, strict=True)
        ]
        lessons = [
            Lesson(
                [view[key].tokens for view in views],
                [(*codec.opening(text, strategy), codec.ends[0]) for text, strategy in targets],
            )
            for key, targets in corpus.targets.items()
        ]

        def evaluate(epoch: int) -> float:
            scores = self._dev_scores(self._stored(model, tokenizer, epoch)).values()
            return fmean([s.metrics[s.main] or 0 for s in scores], [s.n for s in scores])

        return train(
            model, lessons, self.settings, self.engine_settings.seed, self.work / "checkpoint.pt", evaluate
        )

    def _dev_scores(self, engine: Engine) -> dict[str, Scores]:
        return {
            f"bundle {variant.label} {dataset}": scores
            for variant, examples in zip(self.variants, self.dev, strict=True)
            for dataset, scores in self.bench.assess(
                examples, chosen(self._student_job(variant, examples, engine).run())
            ).scores.items()
        }

    def _pack(
        self, out: Path, force: bool, corpus: Corpus, history: History, scores: dict[str, Scores]
    ) -> None:
        best = self.work / f"epoch{history.best_epoch}"
        engine = self._engine(best)
        probes = [
            replace(example, id=f"{variant.label}-{example.id}", references=())
            for variant, examples in zip(self.variants, self.train, strict=True)
            for dataset in dict.fromkeys(example.dataset for example in examples)
            for example in [row for row in examples if row.dataset == dataset][:PROBES]
        ]
        manifest = BundleManifest(
            task=self.bench.task.name,
            options=self.bench.task.stored_options(),
            program=self.program,
            probes=probes,
            probe_rows=self._student_job(self.bench.task, probes, engine).run(),
            environment=environment(),
            training=Training(
                recipe=self.recipe,
                teacher=self.teacher.checkpoint.name,
                student=self.student.checkpoint.name,
                settings=self.settings_used | {"seed": self.engine_settings.seed},
                corpus=dict(sorted(corpus.counts.items())),
                losses=history.losses,
                dev_by_epoch=history.dev,
                epoch=history.best_epoch,
                scores=scores | self._dev_scores(engine),
            ),
        )
        with folder.sealing(out, force) as draft:
            folder.copy(best, draft / MODEL)
            folder.write_files(draft / folder.TEMPLATES, self.program.sources)
            folder.write_manifest(draft, manifest)
