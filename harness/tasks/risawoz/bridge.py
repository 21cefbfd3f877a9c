"""What the databases and mappings of two languages say about each other's entities."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.example import Example
from harness.tasks.risawoz.database import (
    MAPPINGS,
    Database,
    database_in,
    packed,
    read_mapping,
    resource,
)
from harness.tasks.risawoz.dialogues import Gold


def gold_of(example: Example) -> Gold:
    gold = example.input["gold"] | {"response": json.loads(example.answers[0])["response"]}
    return Gold(**gold | {"acts": list(map(tuple, gold["acts"]))})


@dataclass
class Bridge:
    """From one language to another, by the mappings and databases in `folder`."""

    folder: Path
    source: str
    target: str

    def _database(self, language: str) -> Database:
        text = packed(self.folder, language)
        return database_in({resource(language): text} if text else {}, language)

    @cached_property
    def ours(self) -> Database:
        return self._database(self.source)

    @cached_property
    def theirs(self) -> Database:
        return self._database(self.target)

    @cached_property
    def _dictionary(self) -> dict[tuple[str, str], list[str]]:
        """Translations by slot and canonical value: the databases' parallel rows, then the alignment."""
        pairs = [
            (f"{domain}-{slot}", value, other)
            for domain, rows in self.ours.tables.items()
            if len(others := self.theirs.tables.get(domain, [])) == len(rows) and not self.is_new
            for row, twin in zip(rows, others, strict=True)
            for slot in row.keys() & twin.keys()
            for value, other in zip(
                *([c] if isinstance(c, str) else c for c in (row[slot], twin[slot])), strict=False
            )
        ]
        for file in (self.folder / MAPPINGS).glob(f"{self.source}2{self.target}_alignment.json"):
            pairs += ((key, *pair) for key, values in read_mapping(file).items() for pair in values.items())
        found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for key, value, other in pairs:
            found[key, self.ours.canonical(key, value)].setdefault(self.theirs.canonical(key, other), other)
        return {entity: list(others.values()) for entity, others in found.items()}

    @property
    def is_new(self) -> bool:
        return not (self.folder / f"db_{self.target}").is_dir()

    def known(self, key: str, value: str) -> list[str]:
        return self._dictionary.get((key, self.ours.canonical(key, value)), [])
