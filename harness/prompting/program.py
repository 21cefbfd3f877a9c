"""What runs is a program: plain data that lists steps."""

from typing import Literal, Self

from pydantic import Field

from harness.prompting.templates import Template, strategy_of
from harness.schema import Strict


class Ask(Strict):
    """Adds candidates by generating or scoring, for each example that has no fit one yet."""

    name: str
    template: str
    tag: str | None = None
    """The strategy that a student is started on."""
    max_tokens: int | None = Field(None, gt=0)
    samples: int = Field(1, gt=0)
    temperature: float = Field(0.0, ge=0)
    seed: int = 0


class Apply(Strict):
    """Applies a pure function to each example's candidates."""

    function: Literal["guard", "first", "first_fit"]


class Program(Strict):
    steps: tuple[Ask | Apply, ...]
    sources: dict[str, str] = Field({}, exclude=True)
    """The text of every template, which is stored as files beside the manifest."""

    @classmethod
    def of(cls, template: Template, max_tokens: int | None = None) -> Self:
        """One template's output, with its faults marked but kept."""
        ask = Ask(name=template.name.removesuffix(".jinja"), template=template.name, max_tokens=max_tokens)
        return cls(steps=(ask, Apply(function="guard"), Apply(function="first")), sources=template.sources)

    @property
    def asks(self) -> list[Ask]:
        return [step for step in self.steps if isinstance(step, Ask)]

    @property
    def strategy(self) -> str:
        """The one that it tries first."""
        return self.asks[0].tag or strategy_of(self.asks[0].template)

    def starting_with(self, tag: str) -> Self:
        """The same program, which first tries the strategy `tag`."""
        first = self.asks[0].model_copy(update={"name": f"asked {tag}", "tag": tag})
        return self.model_copy(update={"steps": (first, Apply(function="guard"), *self.steps)})
