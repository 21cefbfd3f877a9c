"""What runs is a program: plain data that lists steps."""

from collections.abc import Iterator
from itertools import chain
from typing import Literal, Self

from pydantic import Field

from harness.errors import InputError, some
from harness.prompting.templates import Template, strategy_of
from harness.schema import Strict
from harness.tasks.base import Task
from harness.tasks.shapes import OUTPUT


class Ask(Strict):
    """Generates or scores with a template, for each example that has no fit output yet."""

    name: str
    template: str
    gives: str = OUTPUT
    """Any other variable is for later templates, and for the task to assemble the output from."""
    always: bool = False
    """Asks also where there is a fit output, to have more to select from."""
    tag: str | None = None
    """The strategy that a student is started on."""
    max_tokens: int | None = Field(None, gt=0)
    samples: int = Field(1, gt=0)
    temperature: float = Field(0.0, ge=0)
    seed: int = 0
    thresholds: tuple[float, ...] = (0.0,)
    """Taken off the scores of the template's items: one for all, or one for each."""


class Call(Strict):
    """Applies one of the task's pure functions to what the steps so far gave."""

    call: str
    gives: str


class Apply(Strict):
    """Applies a pure function to each example's candidates."""

    function: Literal["guard", "familiar", "weigh", "level", "first", "first_fit", "join", "combine", "best"]


GUARD, COMBINE = Apply(function="guard"), Apply(function="combine")


class Program(Strict):
    steps: tuple[Ask | Call | Apply, ...]
    guards: tuple[str, ...] | None = None
    """The names of those of the task's guards that it applies; None for all."""
    sources: dict[str, str] = Field({}, exclude=True)
    """The text of every template and of the task's resources, stored as files beside the manifest."""

    @classmethod
    def of(cls, template: Template, task: Task, max_tokens: int | None = None) -> Self:
        """A template's output, after those of the templates that it uses. Faults are marked but kept."""
        sources = template.sources | dict(task.resources)
        constraints = task.shape.constraints()
        steps: dict[str, list[Ask | Call]] = {}
        for gives, each in _in_order(template, OUTPUT, ()):
            if (constraint := constraints.get(gives)) and not each.settings.constraints:
                each = each.changed(**constraint)
                sources[each.name] = each.sources[each.name]
            own = _steps(each, gives, task, max_tokens if gives == OUTPUT else None)
            if steps.setdefault(gives, own) != own:
                raise InputError(f"{each.name} and another template both give {gives!r}")
        last = GUARD, Apply(function="first")
        return cls(steps=(*chain(*steps.values()), *last), guards=tuple(task.guards), sources=sources)

    @property
    def asks(self) -> list[Ask]:
        return [step for step in self.steps if isinstance(step, Ask)]

    @property
    def main(self) -> Ask:
        """The first step that gives an output."""
        return next(step for step in self.asks if step.gives == OUTPUT)

    @property
    def strategy(self) -> str:
        """The one that it tries first."""
        return self.main.tag or strategy_of(self.main.template)

    def starting_with(self, tag: str) -> Self:
        """The same program, which leads with the strategy `tag`. Its own step for that hits the cache."""
        first = self.main.model_copy(update={"name": f"asked {tag}", "tag": tag})
        at = self.steps.index(self.main)
        rest = (Apply(function="join") if step == COMBINE else step for step in self.steps[at:])
        return self.model_copy(update={"steps": (*self.steps[:at], first, GUARD, *rest)})

    def with_thresholds(self, by_variable: dict[str, tuple[float, ...]]) -> Self:
        steps = (
            step.model_copy(update={"thresholds": by_variable[step.gives]})
            if isinstance(step, Ask) and step.gives in by_variable
            else step
            for step in self.steps
        )
        return self.model_copy(update={"steps": tuple(steps)})


def _in_order(template: Template, gives: str, users: tuple[str, ...]) -> Iterator[tuple[str, Template]]:
    """Each template with its variable, after those that it uses."""
    if template.name in users:
        raise InputError(f"{template.name} uses itself, by way of {users[-1]}")
    for variable, used in template.used.items():
        yield from _in_order(used, variable, (*users, template.name))
    yield gives, template


def _steps(template: Template, gives: str, task: Task, max_tokens: int | None) -> list[Ask | Call]:
    name = template.name.removesuffix(".jinja") if gives == OUTPUT else gives
    ask = Ask(name=name, template=template.name, gives=gives, max_tokens=max_tokens)
    if not (function := template.settings.then):
        return [ask]
    if function not in task.functions:
        known = some(task.functions) or "none"
        raise InputError(f"{template.name}: {task.name} has no function {function!r}; it has {known}")
    if gives == OUTPUT and not template.settings.scores_items:
        raise InputError(f"{template.name}: a main template can have `then` only if it scores `each` item")
    return [ask, Call(call=function, gives=OUTPUT if gives == OUTPUT else function)]
