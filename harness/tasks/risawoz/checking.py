"""Checking translated turns against their sources, and correcting what is certain."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from harness.example import Example
from harness.files import as_json, digest
from harness.tasks.base import Review
from harness.tasks.risawoz import schema, turns
from harness.tasks.risawoz.bridge import Bridge, gold_of
from harness.tasks.risawoz.database import MAPPINGS, Database, form, links_of
from harness.tasks.risawoz.dialogues import Gold


def review(bridge: Bridge, pairs: Sequence[tuple[Example, Example]]) -> Review:
    files = {}
    if bridge.is_new:  # its calls go to the English databases, through the values that were aligned
        mapping = _mapping(bridge, pairs)
        files[f"{MAPPINGS}/{bridge.target}2canonical.{digest(mapping)[:8]}.json"] = as_json(mapping)
        bridge.theirs = Database(bridge.ours.tables, links_of(mapping, inverted=True))
    examples: list[Example] = []
    findings = []
    for source, target in pairs:
        check = _Check(bridge, source, target)
        findings += [(target.id, *each) for each in dict.fromkeys(check.findings())]
        fields: dict[str, Any] = target.input | {"user": check.user}
        last = examples[-1].input if examples else {}
        if (last.get("dialogue"), last.get("turn")) == (fields["dialogue"], fields["turn"] - 1):
            fields["before"] = turns.handed_on(last["gold"])
        examples.append(turns.annotated(replace(target, input=fields), check.corrected))
    return Review(examples, findings, files)


def _mapping(
    bridge: Bridge, pairs: Sequence[tuple[Example, Example]]
) -> dict[str, dict[str, dict[str, list[str]]]]:
    mapping: dict[str, dict[str, dict[str, list[str]]]] = {}
    for ours, theirs in ((gold_of(source).state, gold_of(target).state) for source, target in pairs):
        for key in (key for key in ours if key in theirs):
            domain, _, slot = key.partition("-")
            values = mapping.setdefault(domain, {}).setdefault(slot, {})
            said = values.setdefault(bridge.ours.canonical(key, ours[key]), [])
            said += [theirs[key]] * (theirs[key] not in said)
    return mapping


def _numbers(text: str) -> set[str]:
    return {
        digits.lstrip("0") for digits in re.findall(r"\d+", re.sub(r"(?<=\d)[,.\s](?=\d{3}\b)", "", text))
    }


class _Check:
    """One turn against its source. Going through its `findings` corrects what is certain."""

    def __init__(self, bridge: Bridge, source: Example, target: Example) -> None:
        self._bridge, self._source, self._gold = bridge, source, gold_of(source)
        theirs = gold_of(target)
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
