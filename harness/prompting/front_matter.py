"""The YAML settings at the top of a template."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, model_validator

from harness.errors import InputError, blame
from harness.schema import Strict

FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
# The stops in "U.S." and "3.5" end no sentence.
ONE_SENTENCE = r'([^.?!\n]|[A-Z]\.[A-Z]\.?|[0-9]\.[0-9])*([^.?!\nA-Z]|[A-Z]\.?[A-Z])[.?!]"?'
Text = Annotated[str, Field(min_length=1)]
Variable = Annotated[str, Field(pattern=r"^[^\W\d]\w*$")]
ShotChoice = Literal["random", "nearest", "cluster"]


class Shots(Strict):
    choose: ShotChoice = "random"
    clusters: int = Field(8, gt=0)
    count: int = Field(4, ge=0)
    seed: int = 0
    ids: tuple[str, ...] = Field((), description="Fixed shots, in place of a choice.")
    strategy: str | None = Field(None, description="Whose replies come first; by default, the folder's.")


class FrontMatter(Strict):
    description: str = ""
    instruction: str | None = Field(None, description="A variable of the template, which `tune` rewrites.")
    when: dict[str, str] = Field({}, description="The template answers only examples with these inputs.")
    uses: dict[Variable, Text] = Field(
        {}, description="Templates that run first, by the variable that each gives."
    )
    then: Variable | None = Field(None, description="The task's function to apply to what it gives.")
    each: str | None = Field(None, description="A list: there is a prompt for each `item` of it.")
    narrow: str | None = Field(
        None, description="The variable to shorten, by retrieval, in too long a prompt."
    )
    shots: Shots | None = None
    max_tokens: int = Field(128, gt=0)
    stop: tuple[Text, ...] = Field((), max_length=4)  # vLLM takes no more
    labels: tuple[Text, ...] = ()
    choice: tuple[Text, ...] = ()
    regex: str | None = None
    json_schema: str | None = None
    one_sentence: bool = False

    @model_validator(mode="after")
    def _one_constraint(self) -> Self:
        if len(self.constraints) > 1:
            raise ValueError(f"give only one of {' and '.join(self.constraints)}")
        if self.scores_items and len(self.labels) != 2:
            raise ValueError("with `each`, give two labels: the one for yes, then the one for no")
        if taken := self.uses.keys() & {"output", "item", "shots"}:
            raise ValueError(f"`uses` cannot give the variable {min(taken)}, which has another meaning")
        return self

    @property
    def constraints(self) -> list[str]:
        names = ("labels", "choice", "regex", "json_schema", "one_sentence", "stop")
        return [name for name in names if getattr(self, name)]

    @property
    def scores_items(self) -> bool:
        return bool(self.each and self.labels)

    @property
    def pattern(self) -> str | None:
        """Every constraint as a regular expression, so that all engines are given the same one."""
        if self.choice:
            return "(" + "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", c) for c in self.choice) + ")"
        if self.json_schema:
            from outlines_core.json_schema import build_regex_from_schema

            return str(build_regex_from_schema(self.json_schema))
        return ONE_SENTENCE if self.one_sentence else self.regex


def split(source: str, name: str) -> tuple[FrontMatter, str]:
    """A template's settings, and its Jinja with the line numbers kept."""
    if not (match := FRONT_MATTER.match(source)):
        if source.lstrip().startswith("---"):
            raise InputError(f"{name}: the front matter has no closing `---` line")
        return FrontMatter(), source
    lines = "\n" * source.count("\n", 0, match.start(1)) + match[1]
    with blame(f"{name}: the front matter is not YAML"):
        # As strings, so that the labels `yes` and `no` and the id `007` stay what they were typed as.
        values: Any = yaml.load(lines, yaml.BaseLoader) or {}
        if "json_schema" in values and not isinstance(values["json_schema"], str):
            values["json_schema"] = json.dumps(yaml.safe_load(lines)["json_schema"])
    comment = "{#" + "\n" * match[0].count("\n") + "#}"
    return FrontMatter.parse(values, name), comment + source[match.end() :]


def rewrite(source: str, name: str, changes: Mapping[str, Any]) -> str:
    """The same template with some of its settings replaced."""
    values = split(source, name)[0].model_dump(mode="json", exclude_unset=True) | dict(changes)
    header = yaml.safe_dump(values, allow_unicode=True, sort_keys=False, width=1000)
    return f"---\n{header}---\n{FRONT_MATTER.sub('', source)}"
