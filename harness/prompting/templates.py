"""Rendering a Jinja template into chat turns."""

import secrets
import traceback
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

from jinja2 import FunctionLoader, StrictUndefined, TemplateSyntaxError, meta, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from harness.engines.codec import Turn
from harness.errors import InputError
from harness.example import Example
from harness.prompting import front_matter
from harness.text import plain

# Unknown to the data, which therefore cannot start a turn.
MARK = secrets.token_hex(16)


class TurnTags(Extension):
    tags = {"system", "user", "assistant"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Output:
        tag = next(parser.stream)
        return nodes.Output([nodes.TemplateData(f"{MARK}{tag.value}{MARK}")], lineno=tag.lineno)


def _environment(sources: Mapping[str, str]) -> ImmutableSandboxedEnvironment:
    def load(name: str) -> tuple[str, str, None] | None:
        return (front_matter.split(sources[name], name)[1], name, None) if name in sources else None

    environment = ImmutableSandboxedEnvironment(
        loader=FunctionLoader(load),
        undefined=StrictUndefined,
        extensions=[TurnTags],
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["plain"] = plain
    # A prompt must be the same each time.
    del environment.filters["random"], environment.globals["lipsum"]
    return environment


def strategy_of(name: str) -> str:
    return PurePosixPath(name).parent.name or "default"


def included(name: str, source: str) -> list[str]:
    """The names of the templates that this one includes, imports or extends."""
    try:
        tree = _environment({}).parse(front_matter.split(source, name)[1])
    except TemplateSyntaxError as error:
        raise InputError(f"{name}, line {error.lineno}: {error.message}") from None
    names = list(meta.find_referenced_templates(tree))
    if None in names:
        raise InputError(f"{name}: an included template's name must be written out, in quotes")
    return list(filter(None, names))


class Template:
    def __init__(self, name: str, sources: Mapping[str, str]) -> None:
        """`sources` holds its text and that of all that it includes: rendering never reads a file."""
        self.name, self.sources = name, dict(sources)
        self.strategy = strategy_of(name)
        self.settings = front_matter.split(sources[name], name)[0]
        self._environment = _environment(sources)

    def own(self, examples: Iterable[Example]) -> list[Example]:
        """Those that it applies to."""
        wanted = self.settings.when.items()
        return [row for row in examples if all(str(row.input.get(field)) == value for field, value in wanted)]

    def changed(self, **settings: Any) -> "Template":
        source = front_matter.rewrite(self.sources[self.name], self.name, settings)
        return Template(self.name, self.sources | {self.name: source})

    def render(self, example: Example, shots: list[dict[str, Any]]) -> tuple[list[Turn], str]:
        """The turns, and the opening that a last assistant turn gives to the reply."""
        given = {"instruction": self.settings.instruction} if self.settings.instruction else {}
        variables = {**example.input, **given, "shots": shots}
        try:
            text = self._environment.get_template(self.name).render(variables)
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in self.sources]
            place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else self.name
            names = ", ".join(variables)
            raise InputError(f"{place}: {error} (for example {example}, which has {names})") from None
        parts = ["user", *text.split(MARK)]
        turns = [Turn(role, body.strip()) for role, body in zip(parts[::2], parts[1::2], strict=True)]
        turns = turns if turns[0].content else turns[1:]
        opening = turns.pop().content if turns and turns[-1].role == "assistant" else ""
        if not any(turn.content for turn in turns):
            raise InputError(f"{self.name} gives an empty prompt for example {example}")
        return turns, opening
