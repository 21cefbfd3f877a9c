"""Pinning a run, and proving that it can be made again."""

from pathlib import Path

from harness.errors import InputError
from harness.store import folder
from harness.store.bundles import Bundle
from harness.store.runs import BUNDLE, Run
from harness.store.verify import Verdict, Verifier
from harness.tasks.base import Role
from retort.api.results import open_run
from retort.context import StrPath


def freeze(run: Run | StrPath, out: StrPath, *, project: StrPath | None = None, force: bool = False) -> Run:
    """Copy a run, given by its folder or its name, to a folder that needs nothing else of the project."""
    source = open_run(run, project)
    folder.check_intact(source.path)
    with folder.sealing(Path(out), force) as draft:
        folder.copy(source.path, draft)
        model = source.manifest.model
        if model.is_bundle and not (draft / BUNDLE).exists():
            bundle = Bundle.open(Path(model.name).parent)
            if not bundle.holds(model.files):
                raise InputError(f"{bundle.path} is no longer the bundle that made {source.path}")
            folder.copy(bundle.path, draft / BUNDLE)
    return Run.open(Path(out))


def verify(
    path: StrPath,
    *,
    model: str | None = None,
    data: StrPath | None = None,
    split: Role | None = None,
    batch_size: int | None = None,
    threads: int | None = None,
) -> Verdict:
    """Generate a run, bundle or submission again and compare. No project or cache has a say."""
    return Verifier(model, Path(data) if data else None, split, batch_size, threads).verify(Path(path))
