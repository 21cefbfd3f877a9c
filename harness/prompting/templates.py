"""Rendering a Jinja template into chat turns."""

import secrets
import traceback
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from jinja2 import TemplateSyntaxError, meta, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser

from harness.engines.codec import Turn
from harness.errors import InputError
from harness.example import Example
from harness.files import as_json
from harness.prompting import front_matter
from harness.prompting.sandbox import Sandbox
from harness.text import language_name, plain

# Unknown to the data, which therefore cannot start a turn.
MARK = secrets.token_hex(16)


class TurnTags(Extension):
    tags = {"system", "user", "assistant"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Output:
        tag = next(parser.stream)
        return nodes.Output([nodes.TemplateData(f"{MARK}{tag.value}{MARK}")], lineno=tag.lineno)


def _environment(sources: Mapping[str, str]) -> Sandbox:
    def source_of(name: str) -> str | None:
        return front_matter.split(sources[name], name)[1] if name in sources else None

    environment = Sandbox(source_of, [TurnTags])
    environment.filters |= {"plain": plain, "json": as_json, "language_name": language_name}
    return environment


def strategy_of(name: str) -> str:
    return PurePosixPath(name).parent.name or "default"


def included(name: str, source: str) -> list[str]:
    """The names of the templates that this one includes, imports, extends or uses."""
    settings, body = front_matter.split(source, name)
    try:
        tree = _environment({}).parse(body)
    except TemplateSyntaxError as error:
        raise InputError(f"{name}, line {error.lineno}: {error.message}") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply") from None
    names = list(meta.find_referenced_templates(tree))
    if None in names:
        raise InputError(f"{name}: an included template's name must be written out, in quotes")
    return [*filter(None, names), *settings.uses.values()]


class Template:
    def __init__(self, name: str, sources: Mapping[str, str]) -> None:
        """`sources` holds its text and that of all that it includes: rendering never reads a file."""
        if name not in sources:
            raise InputError(f"the template {name} is missing")
        self.name, self.sources = name, dict(sources)
        self.strategy = strategy_of(name)
        self.settings = front_matter.split(sources[name], name)[0]
        self._environment = _environment(sources)

    @cached_property
    def used(self) -> dict[str, "Template"]:
        """By the variable that each gives."""
        return {variable: Template(name, self.sources) for variable, name in self.settings.uses.items()}

    def applies(self, example: Example) -> bool:
        return all(str(example.input.get(field)) == value for field, value in self.settings.when.items())

    def own(self, examples: Iterable[Example]) -> list[Example]:
        return list(filter(self.applies, examples))

    def changed(self, **settings: Any) -> "Template":
        source = front_matter.rewrite(self.sources[self.name], self.name, settings)
        return Template(self.name, self.sources | {self.name: source})

    def render(self, example: Example, variables: Mapping[str, Any]) -> tuple[list[Turn], str]:
        """The turns, and the opening that a last assistant turn gives to the reply."""
        given = {"instruction": self.settings.instruction} if self.settings.instruction else {}
        variables = {**variables, **given}
        try:
            text = self._environment.render(self.name, variables)
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in self.sources]
            place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else self.name
            names = ", ".join(variables)
            raise InputError(
                f"{place}: {str(error) or type(error).__name__} (for example {example}, which has {names})"
            ) from None
        parts = ["user", *text.split(MARK)]
        turns = [Turn(role, body.strip()) for role, body in zip(parts[::2], parts[1::2], strict=True)]
        turns = turns if turns[0].content else turns[1:]
        opening = turns.pop().content if turns and turns[-1].role == "assistant" else ""
        if not any(turn.content for turn in turns):
            raise InputError(f"{self.name} gives an empty prompt for example {example}")
        return turns, opening
