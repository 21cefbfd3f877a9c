"""One language's databases, and the ways in which their values are said."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from harness.errors import InputError, blame
from harness.files import as_json, read_json
from harness.tasks.risawoz import schema
from harness.tasks.risawoz.dialogues import named_row

MAPPINGS = "mappings"
Links = dict[str, dict[str, str]]
"""By "domain-slot", from one way of saying a value to a better one."""


def resource(language: str) -> str:
    return f"databases/{language}.json"


def form(text: str) -> str:
    """Without case or spacing, as Chinese states are split into words and their databases are not."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def links_of(mapping: Mapping[str, Any], inverted: bool) -> Links:
    """From {domain: {slot: {value: one or several others}}}. `inverted` leads back to the value."""
    links: Links = defaultdict(dict)
    for domain, slots in mapping.items():
        for slot, values in slots.items():
            own = links[f"{domain.lower()}-{schema.slot_name(domain.lower(), slot)}"]
            for value, others in values.items():
                for other in map(str, others if isinstance(others, list) else [others]):
                    if not inverted:
                        own.setdefault(form(value), other)
                    elif form(other) != form(value):
                        own.setdefault(form(other), value)
    return links


def read_mapping(path: Path, inverted: bool = False) -> Links:
    with blame(f"{path} is no mapping of domains, slots and values"):
        return links_of(read_json(path), inverted)


def packed(folder: Path, language: str) -> str | None:
    """The language's files as one text. One that has a mapping but no databases uses the English ones."""
    mappings = sorted((folder / MAPPINGS).glob(f"{language}2canonical*.json"))
    own = language if (folder / f"db_{language}").is_dir() or not mappings else "en"
    tables = {}
    for domain in schema.SLOTS:
        if (file := folder / f"db_{own}" / f"{domain}_{own}.json").is_file():
            with blame(f"{file} is no list of rows"):
                tables[domain] = [named_row(domain, row) for row in read_json(file)]
    found = [read_mapping(file, True) for file in (*(folder / MAPPINGS).glob("en2canonical.json"), *mappings)]
    found += map(read_mapping, (folder / MAPPINGS).glob(f"{language}2en_alignment.json"))
    links: Links = defaultdict(dict)
    for key, values in (item for each in found for item in each.items()):
        links[key] |= values
    return as_json({"tables": tables, "links": links}) if tables else None


class Database:
    def __init__(self, tables: Mapping[str, list[dict[str, Any]]], links: Links) -> None:
        self.tables, self._links = tables, links
        self.column, self._canonicals = cache(self._column), cache(self._read_canonicals)

    def canonical(self, key: str, value: str) -> str:
        """The `form` of the value as the databases have it, or failing that, as the mapping does."""
        return self._canonicals(key).get(form(value), form(value))

    def sayings(self, key: str, value: str) -> set[str]:
        """The forms that mean the same."""
        wanted = self.canonical(key, value)
        return {form(value), wanted, *(said for said, own in self._canonicals(key).items() if own == wanted)}

    def says(self, text: str, key: str, value: str) -> bool:
        said = form(text)
        return any(each in said for each in self.sayings(key, value) if each)

    def values(self, key: str, value: str) -> frozenset[str]:
        """A bar parts several."""
        return frozenset(self.canonical(key, each) for each in value.split("|"))

    def find(self, domain: str, constraints: Mapping[str, str]) -> list[int]:
        """The numbers of the rows that meet every constraint."""
        rows = set(range(len(self.tables.get(domain, ()))))
        for slot, value in constraints.items():
            column = self.column(key := f"{domain}-{slot}")
            rows &= {row for each in self.values(key, value) for row in column.get(each, ())}
        return sorted(rows)

    def _column(self, key: str) -> dict[str, list[int]]:
        """Rows by the form of their value."""
        domain, _, slot = key.partition("-")
        rows = defaultdict(list)
        for number, row in enumerate(self.tables.get(domain, ())):
            for value in cell if isinstance(cell := row.get(slot, []), list) else [cell]:
                rows[form(value)].append(number)
        return dict(rows)

    def _read_canonicals(self, key: str) -> dict[str, str]:
        """Links are followed until they reach a stored value, or something that one is linked to."""
        links = {said: form(better) for said, better in self._links.get(key, {}).items()}
        stored = self.column(key)
        ends = {links[value]: value for value in stored if value in links} | {
            value: value for value in stored
        }

        def end(said: str) -> str:
            path = [said]
            while path[-1] not in ends and (better := links.get(path[-1], said)) not in path:
                path.append(better)
            return ends.get(path[-1]) or (min(path) if path[-1] in links else path[-1])

        return {said: end(said) for said in (*links, *ends)}


@lru_cache(maxsize=8)
def _unpacked(text: str) -> Database:
    with blame("a stored database is damaged"):
        return Database(**json.loads(text))


def database_in(files: Mapping[str, str], language: str, required: bool = False) -> Database:
    """Without one, values are compared only by their form."""
    if required and resource(language) not in files:
        raise InputError(f"this needs the databases: put db_{language} beside the data, or pass --databases")
    return _unpacked(files.get(resource(language), '{"tables": {}, "links": {}}'))
