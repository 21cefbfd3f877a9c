"""Making stored outputs again, and saying what differs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from harness.engines import open_engine
from harness.engines.base import EngineSettings
from harness.engines.codec import Codec
from harness.engines.embedder import Embedder
from harness.errors import InputError, some
from harness.example import Example
from harness.prompting.job import Job
from harness.selection.candidates import Candidate
from harness.store import folder
from harness.store.bundles import MODEL, Bundle
from harness.store.cache import Cache
from harness.store.environment import environment
from harness.store.runs import BUNDLE, Run
from harness.store.submissions import SubmissionManifest, official_files
from harness.tasks import open_task
from harness.tasks.base import Role
from harness.tasks.splits import Splits

# Primes, and so unlike any engine's default.
BATCH_SIZES = (23, 17)


@dataclass
class Verdict:
    rows: int = 0
    """How many were generated again."""
    differences: list[str] = field(default_factory=list)
    """Rows and files that are not the same."""
    changes: list[str] = field(default_factory=list)
    """In the model, the data or the environment. Alone, they fail nothing."""
    promise: str = "any machine"

    @property
    def identical(self) -> bool:
        return not self.differences


@dataclass
class Verifier:
    model: str | None = None
    """Where the model is now, if it has moved."""
    data: Path | None = None
    """The verifier's own copy of the inputs, in place of the stored one."""
    split: Role | None = None
    batch_size: int | None = None
    threads: int | None = None
    verdict: Verdict = field(default_factory=Verdict)

    def verify(self, path: Path) -> Verdict:
        if (path / folder.CHECKSUMS).is_file() or (path / folder.MANIFEST).is_file():
            self.verdict.differences += folder.damage(path)
        if self.verdict.identical:
            match folder.read_manifest(path)["kind"]:
                case "bundle":
                    self._bundle(Bundle.open(path))
                case "submission":
                    self._submission(path)
                case _:
                    self._run(Run.open(path), path / BUNDLE, "dev")
        self.verdict.changes = list(dict.fromkeys(self.verdict.changes))
        return self.verdict

    def _submission(self, path: Path) -> None:
        manifest = SubmissionManifest.parse(folder.read_manifest(path), path / folder.MANIFEST)
        for entry in manifest.entries:
            run = Run.open(path / entry.run)
            self._run(run, path / entry.bundle, "test")
            for name, (text, _) in official_files(run, entry.number).items():
                if not (path / name).is_file() or (path / name).read_bytes() != text.encode():
                    self.verdict.differences.append(f"{path / name} does not hold the outputs of {entry.run}")

    def _bundle(self, bundle: Bundle) -> None:
        manifest = bundle.manifest
        engine = bundle.engine(self._other_settings(EngineSettings()), Cache(None))
        task = open_task(manifest.task, manifest.options)
        job = Job(task, bundle.program, manifest.probes[::-1], [], engine, Embedder(engine.cache))
        self._compare("probe", job, manifest.probe_rows, manifest.environment)

    def _run(self, run: Run, bundle: Path, role: Role) -> None:
        manifest, examples = run.manifest, run.examples
        task = open_task(manifest.task, manifest.options)
        model = Path(self.model) if self.model else bundle
        name = str(model / MODEL) if (model / MODEL).is_dir() else self.model or manifest.model.name
        engine = open_engine(name, self._other_settings(manifest.settings), Cache(None))
        self.verdict.promise = manifest.promise
        self.verdict.changes += _changes("model file", manifest.model.files, engine.checkpoint.files)
        if self.data:
            examples = self._own_copy(examples, Splits(task, self.data).examples(self.split or role))
        job = Job(task, run.program, examples[::-1], run.shots, engine, Embedder(engine.cache))
        self._compare(manifest.name, job, run.candidates, manifest.environment)

    def _own_copy(self, stored: list[Example], given: list[Example]) -> list[Example]:
        before, now = ({row.key: row for row in rows} for rows in (stored, given))
        if before.keys().isdisjoint(now):
            raise InputError(f"{self.data} holds none of the examples that were answered")
        self.verdict.changes += (
            f"data: the input of {row} is {'not the same' if key in now else 'missing'}"
            for key, row in before.items()
            if key not in now or now[key].input != row.input
        )
        return [now[key] for key in before if key in now]

    def _other_settings(self, original: EngineSettings) -> EngineSettings:
        size = self.batch_size or next(size for size in BATCH_SIZES if size != original.batch_size)
        engine = "auto" if original.engine == "server" else original.engine
        return original.model_copy(
            update={"batch_size": size, "threads": self.threads, "workers": None, "engine": engine}
        )

    def _compare(self, name: str, job: Job, stored: Sequence[Candidate], then: Mapping[str, str]) -> None:
        engine = job.engine
        try:
            fresh = job.run()
        finally:
            engine.close()
        before, now = ({(c.dataset, c.id, c.step, c.candidate): c for c in rows} for rows in (stored, fresh))
        for key in before | now:
            if difference := _difference(before.get(key), now.get(key), engine.codec):
                self.verdict.differences.append(f"{name}, row {key[0]}/{key[1]}, step {key[2]}: {difference}")
        self.verdict.rows += len(job.examples)
        self.verdict.changes += _changes("environment", then, environment())


def _difference(before: Candidate | None, now: Candidate | None, codec: Codec) -> str | None:
    if before is None or now is None:
        return "was not stored" if now else "was not generated again"
    if (before.output, before.chosen, before.scores) == (now.output, now.chosen, now.scores):
        return None
    if before.scores != now.scores:
        return f"its scores were {some(map(str, before.scores))} and are now {some(map(str, now.scores))}"
    if before.output == now.output:
        return f"was judged {before.problem or 'fit'} and is now judged {now.problem or 'fit'}"
    texts = f"\n  stored: {before.output!r}\n  now:    {now.output!r}"
    for place, pair in enumerate(zip_longest(before.tokens, now.tokens), 1):
        if pair[0] != pair[1]:
            was, has = ("the end" if token is None else repr(codec.decode([token])) for token in pair)
            return f"token {place} was {was} and is now {has}{texts}"
    return f"the text differs{texts}"


def _changes(subject: str, before: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    for name in {**before, **now}:
        if before.get(name) != now.get(name):
            yield f"{subject}: {name} was {before.get(name, 'absent')} and is now {now.get(name, 'absent')}"
