"""A turn as an example, its output, and the pure functions between its steps.

Turn by turn, an example's input holds `gold`, and each function passes that on in place of the model's own.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import field_validator

from harness.errors import InputError
from harness.example import Example, Reference
from harness.files import as_json
from harness.schema import Record
from harness.tasks.base import Tools
from harness.tasks.risawoz import schema
from harness.tasks.risawoz.database import database_in
from harness.tasks.risawoz.dialogues import Gold
from harness.tasks.shapes import OUTPUT, Found, Structured

FUNCTIONS = ("belief", "result", "plan")
"""After the state's changes, the choice of an API and the acts."""
START: dict[str, Any] = {"state": {}, "acts": []}


class Output(Record):
    state: schema.State
    api: str | None
    acts: list[schema.Act]
    response: str

    @field_validator("state", mode="before")
    @classmethod
    def _sets(cls, state: Any) -> Any:
        if not isinstance(state, dict):
            return state
        return {key: " | ".join(map(str, v)) if isinstance(v, list) else v for key, v in state.items()}


def annotated(example: Example, gold: Gold, shown: bool = True) -> Example:
    """With its reference, which also says what a metric needs to know of the turn."""
    about = {field: example.input[field] for field in ("language", "dialogue")}
    output = {field: getattr(gold, field) for field in Output.model_fields}
    given = {field: value for field, value in gold._asdict().items() if field != "response"}
    fields = example.input | ({"gold": given | {"acts": list(map(list, gold.acts))}} if shown else {})
    return Example(example.dataset, example.id, fields, (Reference(as_json(output | about)),))


def handed_on(turn: Mapping[str, Any]) -> dict[str, Any]:
    """What the next turn sees of an output."""
    return {"state": turn["state"], "acts": list(map(list, turn["acts"]))}


def _belief(state: schema.State) -> dict[str, Any]:
    return {"state": state, "text": schema.write_changes({}, state)}


def _plan(acts: list[schema.Act]) -> dict[str, Any]:
    return {"text": schema.write_acts(acts)}


def _gold_parts(example: Example) -> dict[str, Any]:
    gold = example.input["gold"]
    result = {field: gold[field] for field in ("api", "matches", "row")}
    return {"belief": _belief(gold["state"]), "result": result, "plan": _plan(gold["acts"])}


def _own_state(example: Example, found: Found) -> schema.State:
    return schema.read_changes(example.input["before"]["state"], found["changes"])


def _own_api(found: Found) -> str | None:
    return found["api"] if found["api"] in schema.SLOTS else None


def own(name: str, example: Example, found: Found, tools: Tools) -> dict[str, Any]:
    """A function's result in a full conversation."""
    if name == "plan":
        return _plan(schema.read_acts(found["acts"]))
    state = _own_state(example, found)
    if name == "belief":
        return _belief(state)
    database, api = database_in(tools.files, example.input["language"], required=True), _own_api(found)
    rows = database.find(api, schema.constraints(state, api)) if api else []
    return {"api": api, "matches": len(rows), "row": database.tables[api][rows[0]] if api and rows else {}}


def given(name: str, example: Example, found: Found, tools: Tools) -> dict[str, Any]:
    """The same, turn by turn."""
    return _gold_parts(example)[name]  # type: ignore[no-any-return]


class AgentTurn(Structured):
    STEPS = ("changes", "api", "acts")

    def constraints(self) -> dict[str, dict[str, Any]]:
        return {
            "changes": {"regex": schema.CHANGES_PATTERN},
            "api": {"labels": [schema.NOTHING, *schema.SLOTS]},
            "acts": {"regex": schema.ACTS_PATTERN},
        }

    def variables(self, example: Example) -> dict[str, Any]:
        before = example.input["before"]
        acts = schema.write_acts(before["acts"]) if before["acts"] else schema.NOTHING
        return {"last_state": schema.write_changes({}, before["state"]), "last_acts": acts}

    def assemble(self, example: Example, found: Found) -> str:
        if missing := [name for name in self.STEPS if name not in found]:
            raise InputError(f"this task needs {missing[0]!r} from a template that the main one `uses`")
        state, acts = _own_state(example, found), schema.read_acts(found["acts"])
        return as_json({"state": state, "api": _own_api(found), "acts": acts, "response": found[OUTPUT]})

    def parts(self, example: Example, output: str) -> Found:
        turn = self.value(output)
        return _gold_parts(example) | {
            "changes": schema.write_changes(example.input["before"]["state"], turn["state"]),
            "api": turn["api"] or schema.NOTHING,
            "acts": schema.write_acts(turn["acts"]),
            OUTPUT: turn["response"],
        }

    def text(self, value: Any) -> str:
        turn = Output.parse(value, "the output")
        named = {"state": schema.named_state(turn.state), "acts": schema.named_acts(turn.acts)}
        return as_json(turn.model_dump() | named | {"api": turn.api and schema.domain_name(turn.api)})
