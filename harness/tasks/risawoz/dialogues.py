"""Reading X-RiSAWOZ's dialogue files."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, field_validator

from harness.errors import blame
from harness.files import read_records
from harness.schema import Id, Record
from harness.tasks.risawoz import schema
from harness.tasks.risawoz.schema import Act, State


class Belief(Record):
    values: dict[str, str] = Field(validation_alias="inform slot-values")


class Turn(Record):
    user_utterance: str
    system_utterance: str | None = None
    turn_domain: list[str] = []  # noqa: RUF012
    belief_state: Belief | None = None
    system_actions: list[Act] = []  # noqa: RUF012
    db_results: list[Any] = []  # noqa: RUF012

    @field_validator("user_utterance", "system_utterance", mode="before")
    @classmethod
    def _without_spans(cls, value: Any) -> Any:
        return value[0] if value and isinstance(value, list) else value


class Dialogue(Record):
    dialogue_id: Id
    dialogue: list[Turn]


class Gold(NamedTuple):
    state: State
    api: str | None
    matches: int
    row: dict[str, Any]
    """The first that the call found."""
    acts: list[Act]
    response: str


def read(path: Path, encoding: str | None) -> Iterator[tuple[str, int, str, Gold | None]]:
    """Each turn's dialogue, number, what the user says, and its annotations if it has them."""
    for place, record in read_records(path, encoding):
        dialogue, domain = Dialogue.parse(record, place), None
        for number, turn in enumerate(dialogue.dialogue):
            # A farewell can still come with a call, to the domain before it.
            named = (schema.domain_name(name) for name in reversed(turn.turn_domain))
            domain = next((name for name in named if name in schema.SLOTS), domain)
            with blame(f"{place}, turn {number}"):
                gold = _gold(turn, domain)
            yield dialogue.dialogue_id, number, turn.user_utterance.strip(), gold


def _gold(turn: Turn, domain: str | None) -> Gold | None:
    if turn.belief_state is None or turn.system_utterance is None:
        return None
    results: list[Any] = [*turn.db_results, {}, {}]
    count, row = results[:2]
    if count and not (count := re.findall(r"\d+", count)):
        raise ValueError("`db_results` does not start with the number of matches")
    if isinstance(row, str):  # Chinese rows are Python's literals, but with JSON's true and false
        row = ast.literal_eval(re.sub(r"(?<=: )(true|false|null)\b", r"'\1'", row))
    return Gold(
        schema.named_state(turn.belief_state.values),
        domain if count else None,
        int(count[-1]) if count else 0,
        named_row(domain or "", row),
        schema.named_acts(turn.system_actions),
        turn.system_utterance.strip(),
    )


def named_row(domain: str, row: dict[str, Any]) -> dict[str, Any]:
    """With the schema's slots only. A cell is a text, or a list of them."""
    named = {schema.slot_name(domain, slot): cell for slot, cell in row.items()}
    return {
        slot: list(map(str, cell)) if isinstance(cell := named[slot], list) else str(cell).strip()
        for slot in schema.SLOTS.get(domain, ())
        if named.get(slot) is not None
    }


def language_of(path: Path) -> str | None:
    """As in `en_fewshot.json`."""
    name = re.match(r"(?!dev|val|all)([a-z]{2,3}|enhi)[_.-]", path.name.lower())
    return name[1] if name else None
