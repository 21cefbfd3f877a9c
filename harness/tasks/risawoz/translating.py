"""Translating a turn, with its entities aligned."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from harness.example import Example
from harness.tasks.risawoz import schema, turns
from harness.tasks.risawoz.bridge import Bridge, gold_of
from harness.tasks.shapes import Translate

# Of 100: how alike a span must be to the model's translation of an entity to be taken for it.
ALIKE = 75


def translated(bridge: Bridge, example: Example, translate: Translate) -> Example:
    gold, before = gold_of(example), example.input["before"]
    response = translate(gold.response)

    def entity(key: str, value: str) -> str:
        return next(iter(bridge.known(key, value)), "") or (
            translate(value) if re.search(r"[^\W\d]", value) else value
        )

    def aligned(key: str, value: str) -> str:
        """As the response says it: by the dictionary, as it was, or near the model's translation."""
        from rapidfuzz.fuzz import partial_ratio_alignment

        for each in (*bridge.known(key, value), value):
            if not each or bridge.theirs.says(response, key, each):
                return each
        span = partial_ratio_alignment((said := entity(key, value)).lower(), response.lower())
        if not span or span.score < ALIKE:
            return said
        words = re.finditer(r"\w+", response)
        touched = [word for word in words if word.start() < span.dest_end and word.end() > span.dest_start]
        return response[touched[0].start() : touched[-1].end()] if touched else said

    def state(values: schema.State) -> schema.State:
        return schema.named_state({key: entity(key, value) for key, value in values.items()})

    def acts(own: Sequence[schema.Act], said: Callable[[str, str], str]) -> list[schema.Act]:
        return schema.named_acts((*act[:3], said(f"{act[1]}-{act[2]}", act[3])) for act in own)

    key = f"{gold.api}-{{}}".format
    row = {
        slot: next(iter(bridge.known(key(slot), cell)), cell) if isinstance(cell, str) else cell
        for slot, cell in gold.row.items()
    }
    fields: dict[str, Any] = {"language": bridge.target, "user": translate(example.input["user"])}
    fields["before"] = turns.handed_on(
        {"state": state(before["state"]), "acts": before["acts"] and acts(before["acts"], entity)}
    )
    new = gold._replace(state=state(gold.state), row=row, acts=acts(gold.acts, aligned), response=response)
    return turns.annotated(replace(example, dataset=bridge.target, input=example.input | fields), new)
