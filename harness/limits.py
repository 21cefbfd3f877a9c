"""Limits on input, set well above what real data needs, so that absurd input is refused at once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.spool import Spooled

FIELD_CHARACTERS = 1_000_000
PROMPT_CHARACTERS = 4_000_000
RENDER_SECONDS = 10
UNPACKED_BYTES = 8 << 30
SHEET_BYTES = 1 << 30
SHEET_CELLS = 50_000_000


def check_fields(fields: Mapping[str, Any], place: str) -> None:
    for name, value in fields.items():
        if (length := _longest(value)) > FIELD_CHARACTERS:
            raise InputError(f"{place}: {name} has {length:,} characters; the limit is {FIELD_CHARACTERS:,}")


def check_unpacked(size: int, archive: Path | str, limit: int | None = None) -> None:
    if size > (limit := limit or UNPACKED_BYTES):
        raise InputError(f"{archive} unpacks to more than the limit of {limit:,} bytes")


def _longest(value: Any) -> int:
    if isinstance(value, dict | list | Spooled):
        return max(map(_longest, value.values() if isinstance(value, dict) else value), default=0)
    return len(value) if isinstance(value, str) else 0
