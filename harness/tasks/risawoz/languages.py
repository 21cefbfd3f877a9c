"""Adding a language: translating turns, aligning their entities, and checking the result."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.example import Example
from harness.files import as_json, digest
from harness.tasks.base import Review
from harness.tasks.risawoz import schema, turns
from harness.tasks.risawoz.database import (
    MAPPINGS,
    Database,
    database_in,
    form,
    links_of,
    packed,
    read_mapping,
    resource,
)
from harness.tasks.risawoz.dialogues import Gold
from harness.tasks.shapes import Translate

# Of 100: how alike a span must be to the model's translation of an entity to be taken for it.
ALIKE = 75


def _gold(example: Example) -> Gold:
    gold = example.input["gold"] | {"response": json.loads(example.answers[0])["response"]}
    return Gold(**gold | {"acts": list(map(tuple, gold["acts"]))})


def _numbers(text: str) -> set[str]:
    return {
        digits.lstrip("0") for digits in re.findall(r"\d+", re.sub(r"(?<=\d)[,.\s](?=\d{3}\b)", "", text))
    }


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
            if len(others := self.theirs.tables.get(domain, [])) == len(rows) and not self._is_new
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
    def _is_new(self) -> bool:
        return not (self.folder / f"db_{self.target}").is_dir()

    def known(self, key: str, value: str) -> list[str]:
        return self._dictionary.get((key, self.ours.canonical(key, value)), [])

    def translated(self, example: Example, translate: Translate) -> Example:
        gold, before = _gold(example), example.input["before"]
        response = translate(gold.response)

        def entity(key: str, value: str) -> str:
            return next(iter(self.known(key, value)), "") or (
                translate(value) if re.search(r"[^\W\d]", value) else value
            )

        def aligned(key: str, value: str) -> str:
            """As the response says it: by the dictionary, as it was, or near the model's translation."""
            from rapidfuzz.fuzz import partial_ratio_alignment

            for each in (*self.known(key, value), value):
                if not each or self.theirs.says(response, key, each):
                    return each
            span = partial_ratio_alignment((said := entity(key, value)).lower(), response.lower())
            if not span or span.score < ALIKE:
                return said
            words = re.finditer(r"\w+", response)
            touched = [
                word for word in words if word.start() < span.dest_end and word.end() > span.dest_start
            ]
            return response[touched[0].start() : touched[-1].end()] if touched else said

        def state(values: schema.State) -> schema.State:
            return schema.named_state({key: entity(key, value) for key, value in values.items()})

        def acts(own: Sequence[schema.Act], said: Callable[[str, str], str]) -> list[schema.Act]:
            return schema.named_acts((*act[:3], said(f"{act[1]}-{act[2]}", act[3])) for act in own)

        key = f"{gold.api}-{{}}".format
        row = {
            slot: next(iter(self.known(key(slot), cell)), cell) if isinstance(cell, str) else cell
            for slot, cell in gold.row.items()
        }
        fields: dict[str, Any] = {"language": self.target, "user": translate(example.input["user"])}
        fields["before"] = turns.handed_on(
            {"state": state(before["state"]), "acts": before["acts"] and acts(before["acts"], entity)}
        )
        new = gold._replace(
            state=state(gold.state), row=row, acts=acts(gold.acts, aligned), response=response
        )
        return turns.annotated(replace(example, dataset=self.target, input=example.input | fields), new)

    def review(self, pairs: Sequence[tuple[Example, Example]]) -> Review:
        files = {}
        if self._is_new:  # its calls go to the English databases, through the values that were aligned
            mapping = self._mapping(pairs)
            files[f"{MAPPINGS}/{self.target}2canonical.{digest(mapping)[:8]}.json"] = as_json(mapping)
            self.theirs = Database(self.ours.tables, links_of(mapping, inverted=True))
        examples: list[Example] = []
        findings = []
        for source, target in pairs:
            check = _Check(self, source, target)
            findings += [(target.id, *each) for each in dict.fromkeys(check.findings())]
            fields: dict[str, Any] = target.input | {"user": check.user}
            last = examples[-1].input if examples else {}
            if (last.get("dialogue"), last.get("turn")) == (fields["dialogue"], fields["turn"] - 1):
                fields["before"] = turns.handed_on(last["gold"])
            examples.append(turns.annotated(replace(target, input=fields), check.corrected))
        return Review(examples, findings, files)

    def _mapping(
        self, pairs: Sequence[tuple[Example, Example]]
    ) -> dict[str, dict[str, dict[str, list[str]]]]:
        mapping: dict[str, dict[str, dict[str, list[str]]]] = {}
        for ours, theirs in ((_gold(source).state, _gold(target).state) for source, target in pairs):
            for key in (key for key in ours if key in theirs):
                domain, _, slot = key.partition("-")
                values = mapping.setdefault(domain, {}).setdefault(slot, {})
                said = values.setdefault(self.ours.canonical(key, ours[key]), [])
                said += [theirs[key]] * (theirs[key] not in said)
        return mapping


class _Check:
    """One turn against its source. Going through its `findings` corrects what is certain."""

    def __init__(self, bridge: Bridge, source: Example, target: Example) -> None:
        self._bridge, self._source, self._gold = bridge, source, _gold(source)
        theirs = _gold(target)
        self.user: str = target.input["user"]
        self._theirs, self._state, self._acts = theirs, dict(theirs.state), list(theirs.acts)
        self._response = theirs.response

    @property
    def corrected(self) -> Gold:
        return self._theirs._replace(state=self._state, acts=self._acts, response=self._response)

    def findings(self) -> Iterator[tuple[str, bool]]:
        ours, before = self._gold, self._source.input["before"]["state"]
        for key in self._state.keys() - ours.state.keys():
            yield f"the state has {key}, which its source lacks", False
        for key, value in ours.state.items():
            if not self._means(key, value, found := self._state.get(key)):
                if certain := self._certain(key, value):
                    self._state[key] = certain
                yield f"the state's {key} is {found!r} for {value!r}", bool(certain)
            if before.get(key) != value and (said := self._state.get(key)):
                self.user, finding = self._carried(key, value, said, self._source.input["user"], self.user)
                yield from finding
        yield from self._of_acts()
        yield from self._of_call()

    def _of_acts(self) -> Iterator[tuple[str, bool]]:
        for *kind, value in (act for act in self._gold.acts if act[3]):
            key = f"{kind[1]}-{kind[2]}"
            places = [at for at, act in enumerate(self._acts) if list(act[:3]) == kind]
            said = next(
                (self._acts[at][3] for at in places if self._means(key, value, self._acts[at][3])), None
            )
            if said is None:
                found = [self._acts[at][3] for at in places]
                certain = self._certain(key, value)
                if fixed := len(places) == 1 and self._bridge.theirs.says(self._response, key, certain):
                    self._acts[places[0]] = (*self._acts[places[0]][:3], said := certain)
                yield f"the act {' '.join(kind)} has {found} for {value!r}", fixed
            if said:
                self._response, finding = self._carried(key, value, said, self._gold.response, self._response)
                yield from finding

    def _of_call(self) -> Iterator[tuple[str, bool]]:
        bridge, api = self._bridge, self._gold.api
        if api and api in bridge.theirs.tables and api in bridge.ours.tables:
            wanted = bridge.ours.find(api, schema.constraints(self._gold.state, api))
            rows = bridge.theirs.find(api, schema.constraints(self._state, api))
            if rows != wanted and len(wanted) == self._gold.matches:  # or the source is wrong itself
                yield f"the call to {api} finds {len(rows)} rows, not the {len(wanted)} gold ones", False

    def _certain(self, key: str, value: str) -> str:
        known = self._bridge.known(key, value)
        return known[0] if len(known) == 1 else ""

    def _means(self, key: str, value: str, found: str | None) -> bool:
        """Beyond the dictionary, a value must keep its numbers and not be another one of the databases."""
        theirs, known = self._bridge.theirs, self._bridge.known(key, value)
        if not found:
            return False
        if theirs.canonical(key, found) in (theirs.canonical(key, each) for each in known or [value]):
            return True
        is_stored = theirs.canonical(key, found) in theirs.column(key)
        is_untranslated = form(found) == form(value)
        return not (known and (is_stored or is_untranslated)) and _numbers(value) <= _numbers(found)

    def _carried(
        self, key: str, value: str, said: str, source: str, text: str
    ) -> tuple[str, list[tuple[str, bool]]]:
        """An entity of the source's text must be in this one. One left untranslated is replaced."""
        bridge = self._bridge
        if not bridge.ours.says(source, key, value) or bridge.theirs.says(text, key, said):
            return text, []
        mended, count = re.subn(rf"(?<!\w){re.escape(value)}(?!\w)", lambda _: said, text)
        return mended, [(f"{text!r} does not say {said!r} for {value!r}", bool(count))]
