"""The Jinja that templates run in: it reads no file, runs no code, and ends within set time and size."""

import time
from collections.abc import Callable, Mapping, MutableMapping, Sized
from typing import Any

from jinja2 import BaseLoader, Environment, StrictUndefined, Template, TemplateNotFound, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from harness import limits

CHECK = "within limits"  # no template can spell a filter with a space


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, source_of: Callable[[str], str | None], extensions: list[Any]) -> None:
        super().__init__(
            loader=_Loader(source_of),
            undefined=StrictUndefined,
            extensions=extensions,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._deadline = float("inf")
        self.filters[CHECK] = self._checked
        # A prompt must be the same each time.
        del self.filters["random"], self.globals["lipsum"]

    def render(self, name: str, variables: Mapping[str, Any]) -> str:
        self._deadline = time.process_time() + limits.RENDER_SECONDS
        pieces, length = [], 0
        for piece in self.get_template(name).generate(variables):
            pieces.append(piece)
            _check_length(length := length + len(piece))
        return "".join(pieces)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._checked(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for operand, times in ((left, right), (right, left)):
            if isinstance(operand, Sized) and isinstance(times, int):
                _check_length(len(operand) * times)
        if isinstance(left, int) and isinstance(right, int):
            _check_length(left.bit_length() * (right if operator == "**" else 1))
        return super().call_binop(context, operator, left, right)

    def _checked(self, value: Any) -> Any:
        if time.process_time() > self._deadline:
            raise OverflowError(f"rendering takes over the limit of {limits.RENDER_SECONDS} seconds")
        if isinstance(value, str | list):
            _check_length(len(value))
        return value


def _check_length(length: int) -> None:
    if length > limits.PROMPT_CHARACTERS:
        raise OverflowError(f"it makes more than the limit of {limits.PROMPT_CHARACTERS:,} characters")


class _AddChecks(NodeTransformer):
    """At each loop's start and each joining of texts, which the sandbox has no hook for."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        def checked(value: nodes.Node) -> nodes.Filter:
            return nodes.Filter(
                value, CHECK, [], [], None, None, lineno=node.lineno, environment=node.environment
            )

        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = checked(node.iter)
        return checked(node) if isinstance(node, nodes.Concat | nodes.Add) else node


class _Loader(BaseLoader):
    def __init__(self, source_of: Callable[[str], str | None]) -> None:
        self._source_of = source_of

    def load(
        self, environment: Environment, name: str, globals: MutableMapping[str, Any] | None = None
    ) -> Template:
        if (source := self._source_of(name)) is None:
            raise TemplateNotFound(name)
        tree = _AddChecks().visit(environment.parse(source, name, name))
        return Template.from_code(environment, environment.compile(tree, name, name), globals or {})
