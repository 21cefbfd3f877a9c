"""The Jinja that templates run in: it reads no file, runs no code, and ends within set time and size."""

import math
import re
import time
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sized
from functools import wraps
from typing import Any

from jinja2 import BaseLoader, Environment, StrictUndefined, Template, TemplateNotFound, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from harness import limits

CHECK = "within limits"  # no template can spell a filter with a space
# Filters and methods of text that can make far more than they are given.
GROWING = {"join", "replace", "format", "format_map", "wordwrap", "indent", "expandtabs", "batch", "slice"}
GROWING |= {"center", "ljust", "rjust", "zfill"}
FORMAT_SPECIFIER = re.compile(r"%(?:\([^)]*\))?[-+ #\d.]*|\{[^{}:]*:[^}]*")


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self, source_of: Callable[[str], str | None], extensions: list[Any]) -> None:
        super().__init__(
            loader=_Loader(source_of),
            undefined=StrictUndefined,
            extensions=extensions,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._deadline = float("inf")
        self.filters |= {
            name: _foreseen(name, self.filters[name]) for name in GROWING if name in self.filters
        }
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
        if isinstance(text := getattr(getattr(function, "__wrapped__", function), "__self__", None), str):
            args = tuple(map(_listed, args))
            _foresee(function.__name__, [text, *args, *kwargs.values()])
        return self._checked(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%" and isinstance(left, str):
            _foresee("format", [left, *(right if isinstance(right, tuple) else [right])])
        for operand, times in ((left, right), (right, left)) * (operator == "*"):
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


def _foresee(name: str, values: list[Any]) -> None:
    """Refuse a call that would make too long a text, before it takes the memory."""
    texts = [each for each in values if isinstance(each, str)]
    numbers = [each for each in values if isinstance(each, int)]
    if name not in GROWING or not (texts or numbers):
        return
    if name == "replace" and len(texts) > 2:
        _check_length(texts[0].count(texts[1]) * len(texts[2]))
    elif name in ("join", "wordwrap"):
        _check_length(math.prod(sorted(len(each) for each in values if isinstance(each, Sized))[-2:]))
    elif name.startswith("format") and texts:
        widths = re.findall(r"\d+", " ".join(FORMAT_SPECIFIER.findall(texts[0])))
        _check_length(max(map(int, widths), default=0))
        _check_length(max(numbers, default=0) * bool(re.search(r"%\W?\*|:[^}]*{", texts[0])))
    else:  # a width, for the text or for each of its lines
        lines = len(re.findall(r"[\n\t]", texts[0])) + 1 if texts and name in ("indent", "expandtabs") else 1
        _check_length(lines * max([*numbers, *map(len, texts[1:])], default=0))


def _foreseen(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        args = tuple(map(_listed, args))
        _foresee(name, [*args, *kwargs.values()])
        return function(*args, **kwargs)

    return checked


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


class _AddChecks(NodeTransformer):
    """At each loop's start, each filter and each joining of texts, which the sandbox has no hook for."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        def checked(value: nodes.Node) -> nodes.Filter:
            return nodes.Filter(
                value, CHECK, [], [], None, None, lineno=node.lineno, environment=node.environment
            )

        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = checked(node.iter)
        is_applied = isinstance(node, nodes.Filter) and node.node is not None  # not a block's own filter
        return checked(node) if isinstance(node, nodes.Concat | nodes.Add) or is_applied else node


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
