"""Fetching a task's public data."""

import shutil
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import urlopen

from harness.errors import CheckFailed, InputError, blame, some
from harness.files import digest, file_digest
from harness.limits import check_unpacked
from harness.progress import note

TIMEOUT_SECONDS = 60


class Download(NamedTuple):
    url: str
    name: str
    """The file to write, or the folder that an archive is unpacked to."""
    inside: Sequence[str] = ()
    """Of a tar archive, patterns for the files that are wanted. Each keeps the folders that it names."""
    sums: Mapping[str, str] = {}
    """The `checksum` of what matches each pattern, where it is known."""


class Source(NamedTuple):
    credit: str
    licence: str
    downloads: Sequence[Download]


def checksum(paths: Sequence[Path]) -> str:
    """One file's SHA-256, or for several a digest of their names and SHA-256s."""
    sums = sorted((path.name, file_digest(path)) for path in paths)
    return sums[0][1] if len(sums) == 1 else digest(sums)


def fetch(source: Source, folder: Path, mirror: str | None) -> list[Path]:
    """What is already there is checked and kept. A download appears whole and checked, or not at all."""
    note(f"Data by {source.credit}. Licence: {source.licence}.")
    for download in source.downloads:
        if (target := folder / download.name).exists():
            _check(download, target, f"{target} exists, and is left as it is")
            continue
        url = mirror.rstrip("/") + urlsplit(download.url).path if mirror else download.url
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fetch.", dir=folder) as scratch:
            draft = Path(scratch, target.name)
            note(f"Downloading {url}")
            with blame(f"cannot download {url}"):
                _download(url, draft, download.inside)
            _check(download, draft, f"nothing of {url} was kept")
            draft.rename(target)
    return [folder / download.name for download in source.downloads]


def _download(url: str, draft: Path, inside: Sequence[str]) -> None:
    packed = draft.with_name(".download")
    with urlopen(url, timeout=TIMEOUT_SECONDS) as response, packed.open("wb") as file:
        shutil.copyfileobj(response, file)
        if response.length:
            raise InputError(f"cannot download {url}: the connection ended early")
    if not inside:
        packed.rename(draft)
        return
    size = 0
    with tarfile.open(packed) as archive:
        for member in archive:
            check_unpacked(size := size + member.size, url)
            path = PurePosixPath(member.name)
            if member.isfile() and (pattern := next(filter(path.match, inside), None)):
                name = PurePosixPath(*path.parts[-pattern.count("/") - 1 :])
                archive.extract(member.replace(name=str(name)), draft, filter="data")
    if not draft.exists():
        raise InputError(f"{url} holds no {some(inside)}")


def _check(download: Download, path: Path, outcome: str) -> None:
    for pattern, expected in download.sums.items():
        found = checksum(list(path.rglob(pattern)) if path.is_dir() else [path])
        if found != expected:
            raise CheckFailed(f"the checksum of {pattern} is {found}, not {expected}; {outcome}")
    if not download.sums:
        note(f"No checksum is known for {download.name}.")
