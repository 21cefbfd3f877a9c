"""Reading, hashing and atomically writing files."""

import gzip
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from pydantic_core import from_json

from harness.errors import InputError, blame
from harness.limits import check_unpacked

# By `default`, any sequence is written as a list.
_READABLE = json.JSONEncoder(ensure_ascii=False, default=list)
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=list)


@contextmanager
def reading(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """A text file, or one that is packed as `.gz`."""
    codec = "utf-8-sig" if encoding in (None, "utf-8") else encoding
    try:
        if packed := path.suffix.lower() == ".gz":
            _check_gzip(path, stamp(path))
        with (gzip.open if packed else open)(path, "rt", encoding=codec) as file:
            yield file
    except UnicodeError:
        mend = "save it again as UTF-8, or if it is data, pass its encoding, such as --encoding cp1252"
        raise InputError(f"{path} is not {encoding or 'UTF-8'}: {mend}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


@cache
def _check_gzip(path: Path, _stamp: str) -> None:
    size = 0
    with blame(f"cannot read {path}"), gzip.open(path) as file:
        while block := file.read(1 << 24):
            check_unpacked(size := size + len(block), path)


def stamp(file: Path) -> str:
    """Changes whenever the content does: unlike the modification time, ctime cannot be set back."""
    status = file.stat()
    return digest(str(file.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def read_text(path: Path, encoding: str | None = None) -> str:
    with reading(path, encoding) as file:
        return file.read()


def opening(path: Path, encoding: str | None = None) -> str:
    """The start of a file, to tell its kind by; empty for what is no text file."""
    try:
        with path.open(encoding=encoding or "utf-8", errors="replace") as file:
            return file.read(1 << 16).lstrip("\ufeff")
    except OSError:
        return ""


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place. Only a line feed ends one: texts hold other breaks."""
    with reading(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield f"{path}, line {number}", line.removesuffix("\n")


def parse_json(text: str, place: object) -> Any:
    """The parser refuses nesting over 200 deep, and text that is no Unicode."""
    with blame(f"{place} is not JSON"):
        return from_json(text, cache_strings="keys")


def first_record(path: Path, encoding: str | None = None) -> dict[str, Any]:
    """The first line's object, if it holds a whole one."""
    for _, line in islice(read_lines(path, encoding), 1):
        try:
            return record if isinstance(record := from_json(line), dict) else {}
        except ValueError:
            break
    return {}


def read_records(path: Path, encoding: str | None = None) -> Iterator[tuple[str, Any]]:
    """The values of JSON Lines or of a JSON list, whatever the file is named, each after its place."""
    if first_record(path, encoding):
        yield from ((place, parse_json(line, place)) for place, line in read_lines(path, encoding))
    elif isinstance(whole := parse_json(read_text(path, encoding), path), list):
        yield from ((f"{path}, record {number}", value) for number, value in enumerate(whole, 1))
    else:
        yield str(path), whole


def read_json(path: Path, encoding: str | None = None) -> Any:
    """One value. A repeated key is refused, as it would hide a row."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise InputError(
                f"{path} has the key {Counter(key for key, _ in pairs).most_common(1)[0][0]} twice"
            )
        return found

    parse_json(text := read_text(path, encoding), path)  # for its limits, which `json` lacks
    return json.loads(text, object_pairs_hook=unique)


def packaged_rows(package: str, name: str) -> list[list[str]]:
    """Of a tab-separated file that comes with Retort."""
    return [
        line.split("\t") for line in resources.files(package).joinpath(name).read_text("utf-8").splitlines()
    ]


def as_json(value: object) -> str:
    return _READABLE.encode(value)


def json_lines(records: Iterable[object]) -> str:
    return "".join(as_json(record) + "\n" for record in records)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """SHA-256 of JSON-like values, the same in every process and release."""
    return hashlib.sha256(_CANONICAL.encode(values).encode()).hexdigest()


def sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which then takes the place of `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
