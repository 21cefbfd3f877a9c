"""The shapes that an output can have. Inside Retort every output is text: a structured one is its JSON."""

import json
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from harness.engines.ranking import ranked
from harness.errors import InputError, some
from harness.example import Example
from harness.files import as_json

OUTPUT = "output"
"""The variable that a program's main template gives."""
Found = Mapping[str, Any]
"""By variable, what a step gave: text, or for each of its items a text or a score, which is yes above 0."""
Translate = Callable[[str], str]


def verdicts(items: Sequence[Any], wanted: Sequence[Any]) -> list[float]:
    """The scores of a model that is right about every item."""
    return [1.0 if item in wanted else -1.0 for item in items]


class Shape:
    """Free text, and the base of the other shapes."""

    thresholded: ClassVar[bool] = True
    """Whether it matters which scores are above 0, and not only their order."""

    def constraint(self) -> dict[str, Any]:
        """Front matter for a main template that has no constraint of its own."""
        return {}

    def constraints(self) -> dict[str, dict[str, Any]]:
        """The same for the template of each variable."""
        return {OUTPUT: self.constraint()}

    def variables(self, example: Example) -> dict[str, Any]:
        """What templates need in order to ask for this shape."""
        return {}

    def assemble(self, example: Example, found: Found) -> str:
        """The output, from what the steps gave."""
        return str(found[OUTPUT])

    def parts(self, example: Example, output: str) -> Found:
        """What the steps would have to give for this output: shots show it, and a student learns it."""
        return {OUTPUT: output}

    def value(self, output: str) -> Any:
        """An output as files and users get it."""
        return output

    def text(self, value: Any) -> str:
        """The reverse of `value`, for what a user's file holds. Raises ValueError if it has another shape."""
        if isinstance(value, dict | list):
            raise ValueError(f"expected text, found {as_json(value)[:40]}")
        return value if isinstance(value, str) else as_json(value)

    def translated(self, output: str, example: Example, translate: Translate) -> str:
        """A reference, for an example that is already translated."""
        return translate(output)


class Structured(Shape):
    def value(self, output: str) -> Any:
        return json.loads(output)

    def translated(self, output: str, example: Example, translate: Translate) -> str:
        return output


class Label(Shape):
    """One of the labels: the likeliest."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = list(labels)
        self._spellings = {_spelling(label): label for label in labels}
        if len(self._spellings) < len(labels):
            raise InputError(f"the labels {some(labels)} are not all different")

    def constraint(self) -> dict[str, Any]:
        return {"labels": self.labels}

    def assemble(self, example: Example, found: Found) -> str:
        said = str(found[OUTPUT])
        return self._spellings.get(_spelling(said), said)

    def text(self, value: Any) -> str:
        if (label := self._spellings.get(_spelling(super().text(value)))) is None:
            raise ValueError(f"{value!r} is not among the labels {some(self.labels)}")
        return label

    def translated(self, output: str, example: Example, translate: Translate) -> str:
        return output


class Labels(Structured):
    """Any of the labels. Its templates ask about `each: labels`."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._one, self.labels = Label(labels), list(labels)

    def constraint(self) -> dict[str, Any]:
        return {"each": "labels", "labels": ["yes", "no"]}

    def variables(self, example: Example) -> dict[str, Any]:
        return {"labels": self.labels}

    def assemble(self, example: Example, found: Found) -> str:
        return as_json([label for label, score in zip(self.labels, scores(found), strict=True) if score > 0])

    def parts(self, example: Example, output: str) -> Found:
        return {OUTPUT: verdicts(self.labels, self.value(output))}

    def text(self, value: Any) -> str:
        if not isinstance(value, list):
            raise ValueError(f"expected a list of labels, found {value!r}")
        given = {self._one.text(each) for each in value}
        return as_json([label for label in self.labels if label in given])


class Json(Structured):
    def __init__(self, schema: str) -> None:
        self.schema = schema

    def constraint(self) -> dict[str, Any]:
        return {"json_schema": self.schema}

    def text(self, value: Any) -> str:
        """With its keys in the schema's order, which is the only one that decoding allows."""
        return as_json(_in_order(value, json.loads(self.schema)))


class Ranking(Structured):
    """The ids of an input's items, best first. Templates score `each`; a reference lists the right ones."""

    thresholded = False

    def __init__(self, field: str) -> None:
        self.field = field

    def ids(self, example: Example) -> list[str]:
        return [item["id"] for item in example.input[self.field]]

    def ordered(self, example: Example, by: Sequence[float]) -> str:
        ids = self.ids(example)
        return as_json([ids[place] for place in ranked(by)])

    def assemble(self, example: Example, found: Found) -> str:
        return self.ordered(example, scores(found))

    def parts(self, example: Example, output: str) -> Found:
        return {OUTPUT: verdicts(self.ids(example), self.value(output))}

    def text(self, value: Any) -> str:
        if not isinstance(value, list) or len(ids := list(map(str, value))) > len(set(ids)):
            raise ValueError("expected a list of ids, each of them once")
        return as_json(ids)


def scores(found: Found, variable: str = OUTPUT) -> list[float]:
    given = found.get(variable)
    if not isinstance(given, list) or any(isinstance(each, str) for each in given):
        raise InputError(f"this task needs {variable!r} from a template with `each` and `labels`")
    return given


def _spelling(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().strip()


def _in_order(value: Any, schema: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_in_order(each, schema.get("items", {})) for each in value]
    if isinstance(value, dict):
        known = schema.get("properties", {})
        keys = [*(key for key in known if key in value), *(key for key in value if key not in known)]
        return {key: _in_order(value[key], known.get(key, {})) for key in keys}
    return value
