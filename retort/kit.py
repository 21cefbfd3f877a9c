"""What organisers need, beside the bundles, to regenerate a submission: Retort itself and its versions."""

import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from harness.store.folder import write_files

DISTRIBUTION = "retort-harness"
PACKAGES = ("retort", "distill", "harness")
INSTRUCTIONS = """\
# Regenerating this submission

With Python 3.11 or newer, in a fresh virtual environment, from the folder above this one:

    pip install -r kit/requirements.txt
    python kit/retort.pyz verify .

The second command needs no network. It runs each bundle on the stored inputs, and exits with 0 only if
every official file has the same bytes. Add `--data FOLDER` to run it on your own copy of the test set.
"""


def write_kit(kit: Path) -> None:
    direct = sorted(_needs(DISTRIBUTION))
    everything, waiting = set(direct), list(direct)
    while waiting:
        found = set(_needs(waiting.pop())) - everything
        everything |= found
        waiting += found
    write_files(
        kit,
        {
            "README.md": INSTRUCTIONS,
            # As constraints, packages that only this platform needs are not forced on another.
            "requirements.txt": "-c constraints.txt\n" + "".join(map(_pin, direct)),
            "constraints.txt": "".join(map(_pin, sorted(everything))),
        },
    )
    root = Path(__file__).parent.parent
    with zipfile.ZipFile(kit / "retort.pyz", "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), (root / "retort" / "__main__.py").read_bytes())
        files = (
            file
            for package in PACKAGES
            for kind in ("*.py", "*.tsv")
            for file in (root / package).rglob(kind)
        )
        for file in sorted(files):
            archive.writestr(zipfile.ZipInfo(file.relative_to(root).as_posix()), file.read_bytes())


def _needs(distribution: str) -> Iterator[str]:
    for requirement in map(Requirement, metadata.requires(distribution) or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield canonicalize_name(requirement.name)


def _pin(name: str) -> str:
    """Without a build's label, such as `+cpu`, which other machines may not be offered."""
    return f"{name}=={Version(metadata.version(name)).public}\n"
