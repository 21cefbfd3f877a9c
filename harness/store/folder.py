"""Runs, bundles and submissions are sealed folders: a manifest, files, and checksums of them all."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.errors import InputError, blame
from harness.files import file_digest, read_text, sync
from harness.schema import Strict

FORMAT = 1
MANIFEST, CHECKSUMS, TEMPLATES = "manifest.json", "SHA256SUMS", "templates"


class Manifest(Strict):
    format: int = FORMAT


def read_manifest(folder: Path, kind: str | None = None) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is no {kind or 'run, bundle or submission'}: it has no {MANIFEST}")
    with blame(f"{folder / MANIFEST} is damaged"):
        values: dict[str, Any] = json.loads(read_text(folder / MANIFEST))
        if values["format"] > FORMAT:
            raise InputError(f"{folder} has format {values['format']}, which needs a newer Retort")
        if values["kind"] != (kind or values["kind"]):
            raise InputError(f"{folder} is a {values['kind']}, not a {kind}")
    return values


def intact_manifest(folder: Path, kind: str) -> dict[str, Any] | None:
    """None unless `folder` is there, sealed and undamaged."""
    return None if damage(folder) else read_manifest(folder, kind)


def find(parent: Path, kind: str) -> list[Path]:
    """The folders of this kind in `parent`, from the oldest to the latest used."""
    folders = [file.parent for file in parent.glob(f"[!.]*/{MANIFEST}")]
    folders.sort(key=lambda path: (path.stat().st_mtime_ns, path))
    return [path for path in folders if read_manifest(path)["kind"] == kind]


def check_free(folder: Path, force: bool) -> None:
    """`force` replaces only what Retort wrote, so a mistyped path cannot cost the user a file."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not (folder / CHECKSUMS).is_file():
        raise InputError(f"{folder} exists, and Retort did not write it: name another folder")
    if added := _files(folder).keys() - _checksums(folder).keys():
        raise InputError(f"{folder} holds {min(added)}, which Retort did not write: name another folder")
    if not force:
        raise InputError(f"{folder} exists with other content: name another folder, or pass --force")


@contextmanager
def sealing(folder: Path, force: bool = False) -> Iterator[Path]:
    """Yield a draft to fill, which then appears as `folder`, whole or not at all."""
    folder = folder.absolute()
    check_free(folder, force)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        draft = Path(scratch) / "new"
        draft.mkdir()
        yield draft
        files = _files(draft)
        write_files(draft, {CHECKSUMS: "".join(f"{file_digest(files[name])}  {name}\n" for name in files)})
        for file in (*files.values(), draft / CHECKSUMS):
            sync(file)
        if force and folder.exists():
            folder.rename(Path(scratch) / "old")
        try:
            draft.rename(folder)
        except OSError:
            if not (folder.is_dir() and identity(folder) == identity(draft)):  # another process was first
                raise


def write_files(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_files(folder, {MANIFEST: manifest.model_dump_json(indent=2) + "\n"})


def read_templates(folder: Path) -> dict[str, str]:
    return {name: read_text(file) for name, file in _files(folder / TEMPLATES).items()}


def copy(source: Path, target: Path) -> None:
    shutil.copytree(source, target, dirs_exist_ok=True, copy_function=shutil.copyfile)


def identity(folder: Path) -> str:
    """One digest for all that a sealed folder holds."""
    return file_digest(folder / CHECKSUMS)


def damage(folder: Path) -> list[str]:
    """A line for each file that is not as it was sealed."""
    if not (sealed := _checksums(folder)):
        return [f"{folder / CHECKSUMS} is missing or damaged"]
    files = _files(folder)
    problems = []
    for name, expected in sealed.items():
        if name not in files:
            problems.append(f"{folder / name} is missing")
        elif file_digest(files[name]) != expected:
            problems.append(f"{folder / name} is damaged or was edited")
    # Notes at the top do no harm, but a file among the model's or the templates could be loaded.
    inner = {Path(name).parent for name in sealed} - {Path()}
    problems += [f"{folder / n} was added" for n in files if n not in sealed and Path(n).parent in inner]
    return problems + [f"{path} is a link" for path in sorted(folder.rglob("*")) if path.is_symlink()]


def check_intact(folder: Path) -> None:
    if problems := damage(folder):
        raise InputError("; ".join(problems))


def _checksums(folder: Path) -> dict[str, str]:
    """Empty unless the list is there and well formed."""
    file = folder / CHECKSUMS
    lines = file.read_text(encoding="utf-8", errors="replace").splitlines() if file.is_file() else []
    entries = [re.fullmatch(r"([0-9a-f]{64})  (.+)", line) for line in lines]
    return {entry[2]: entry[1] for entry in entries if entry} if all(entries) else {}


def _files(folder: Path) -> dict[str, Path]:
    """By relative name. Not links, which could lead outside, nor a file manager's litter."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name: path
        for name, path in sorted(paths.items())
        if path.is_file()
        and not path.is_symlink()
        and name != CHECKSUMS
        and not path.name.startswith((".DS_Store", "._"))
    }
