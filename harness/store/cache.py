"""A store of results, addressed by the digest of all that produced them. Processes can share it."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Self, TypeVar

from harness.errors import blame
from harness.progress import bar

Item = TypeVar("Item")
WAIT_SECONDS = 600


class Cache:
    def __init__(self, path: Path | None) -> None:
        """With no `path`, nothing is read or kept."""
        self.path = path

    @classmethod
    def open(cls, enabled: bool = True) -> Self:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = Path(os.environ.get("RETORT_CACHE") or home / "retort")
        return cls(folder / "cache.sqlite" if enabled else None)

    def fill(
        self,
        label: str,
        keys: Sequence[str],
        items: Sequence[Item],
        compute: Callable[[list[Item]], Iterable[Mapping[int, bytes]]],
        minor: bool = False,
    ) -> list[bytes]:
        """The value of each key, computing only the missing items, each once.

        `compute` yields batches of {position in its argument: value}. Each batch is committed as it
        comes, which is all that resuming needs. An item that it leaves out has an empty value.
        """
        wanted = dict(zip(keys, items, strict=True))
        subject = f"cannot use the cache {self.path}"
        with blame(subject):
            database = self._connect()
        with closing(database):
            with blame(subject), database:
                database.execute("BEGIN")
                query = "SELECT key, value FROM results WHERE key = ?"
                values = dict(row for key in wanted for row in database.execute(query, (key,)))
            if missing := [key for key in wanted if key not in values]:
                with bar(label, len(wanted), len(values), minor) as advance:
                    for batch in compute([wanted[key] for key in missing]):
                        fresh = {missing[position]: value for position, value in batch.items()}
                        with blame(subject), database:
                            database.executemany("INSERT OR IGNORE INTO results VALUES (?, ?)", fresh.items())
                        values |= fresh
                        advance(len(fresh))
        return [values.get(key, b"") for key in keys]

    def holds(self, keys: Iterable[str]) -> bool:
        with blame(f"cannot use the cache {self.path}"), closing(self._connect()) as database:
            query = "SELECT 1 FROM results WHERE key = ?"
            return all(database.execute(query, (key,)).fetchone() for key in keys)

    def forget(self, keys: Iterable[str]) -> None:
        with blame(f"cannot use the cache {self.path}"), closing(self._connect()) as database, database:
            database.executemany("DELETE FROM results WHERE key = ?", zip(keys))

    def _connect(self) -> sqlite3.Connection:
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        # The default journal, as write-ahead logging is unsafe in a cluster's network home folders.
        database = sqlite3.connect(self.path or ":memory:", timeout=WAIT_SECONDS)
        database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
        return database
