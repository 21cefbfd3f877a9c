"""A bundle: a program plus its weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from harness.engines import open_engine
from harness.engines.base import Engine, EngineSettings
from harness.engines.checkpoint import resolve
from harness.errors import InputError
from harness.example import Example
from harness.metrics.scores import Scores
from harness.prompting.program import Program
from harness.schema import Strict
from harness.selection.candidates import Candidate
from harness.store import folder
from harness.store.cache import Cache
from harness.tasks import task_class

MODEL = "model"


class Training(Strict):
    recipe: str
    """The digest of the data, templates, models and settings."""
    teacher: str
    student: str
    settings: dict[str, Any]
    corpus: dict[str, int]
    """How many texts were kept, and how many dropped for each reason."""
    losses: list[float]
    untrained: float | None = None
    """The main dev score before training."""
    dev_by_epoch: list[float]
    epoch: int
    scores: dict[str, Scores]
    """On dev, of this bundle, the teacher's templates and the baselines."""


class BundleManifest(folder.Manifest):
    kind: Literal["bundle"] = "bundle"
    task: str
    options: dict[str, Any]
    program: Program
    probes: list[Example]
    probe_rows: list[Candidate]
    environment: dict[str, str]
    training: Training


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: BundleManifest

    @classmethod
    def open(cls, path: Path) -> Self:
        """Refuses a damaged one, whose outputs would look as good as any."""
        values = folder.read_manifest(path, "bundle")
        folder.check_intact(path)
        manifest = BundleManifest.parse(values, path / folder.MANIFEST)
        # These may name a file or a function, and Retort never stores them.
        if local := manifest.options.keys() & task_class(manifest.task).local_options:
            raise InputError(f"{path} sets the option {min(local)}, which is for its user to set")
        return cls(path, manifest)

    @property
    def digest(self) -> str:
        return folder.identity(self.path)

    @property
    def program(self) -> Program:
        return self.manifest.program.model_copy(update={"sources": folder.read_templates(self.path)})

    def holds(self, model_files: dict[str, str]) -> bool:
        return resolve(str(self.path / MODEL), Cache(None)).files == model_files

    def engine(self, settings: EngineSettings, cache: Cache) -> Engine:
        return student_engine(str(self.path / MODEL), settings, cache)


def student_engine(model: str, settings: EngineSettings, cache: Cache) -> Engine:
    """Whatever runs the teacher, a student is decoded exactly."""
    exact = EngineSettings(
        engine="transformers", **settings.model_dump(include={"batch_size", "threads", "workers"})
    )
    return open_engine(model, exact, cache)
