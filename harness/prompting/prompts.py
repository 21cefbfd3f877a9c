"""From a template and an example to the tokens that a model reads."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from harness.engines.base import Engine
from harness.engines.codec import Tokens
from harness.engines.embedder import Embedder
from harness.engines.ranking import ranked
from harness.errors import InputError
from harness.example import Example, Key
from harness.prompting.program import Ask
from harness.prompting.shots import ShotPicker
from harness.prompting.templates import Template
from harness.retrieval import bm25
from harness.spool import Spool, Spooled
from harness.tasks.base import Task
from harness.tasks.shapes import OUTPUT, Found
from harness.text import sentences

GAP = " … "
# A sentence can be too long by itself.
CLAUSES = re.compile(r".{1,300}(?:[\s,;，；]|\Z)|.{1,300}", re.DOTALL)


class TooLong(InputError):
    pass


class Prompt(NamedTuple):
    text: str
    opening: str
    tokens: Tokens

    def __str__(self) -> str:
        """All that the model reads, up to where it starts to write."""
        return self.text + self.opening


class Prompter:
    """Renders one step's template for these examples."""

    def __init__(
        self,
        step: Ask,
        template: Template,
        task: Task,
        examples: Sequence[Example],
        pool: Sequence[Example],
        engine: Engine,
        embedder: Embedder,
    ) -> None:
        self.template, self.settings = template, template.settings
        self._gives, self._task, self._shape, self._engine = step.gives, task, task.shape, engine
        labels = [len(engine.codec.encode(f" {label}")) + 1 for label in self.settings.labels]
        self._room = max(labels, default=step.max_tokens or self.settings.max_tokens)
        self.picker = ShotPicker(template, pool, task, embedder)
        self.shots = self.picker.pick(examples)
        self._shown = {key: self._solved(shot) for key, shot in self.picker.used.items()}
        self._spool = Spool()
        self._kept: dict[int, int] = {}
        """By the `id` of an example, the place of its prompt, if no earlier step changes that."""
        self._examples = examples  # held, so that no other object gets one of their ids
        self._opening = lru_cache(maxsize=64)(engine.codec.opening)
        self.narrowed: set[Key] = set()

    def items(self, example: Example, template: Template | None = None) -> list[Any]:
        """What a template asks about, one prompt for each."""
        template = template or self.template
        if not (name := template.settings.each):
            return [None]
        items = (example.input | self._task.variables(example)).get(name)
        if not isinstance(items, list | Spooled):
            raise InputError(f"{template.name} asks about each of {name!r}, which is no list in {example}")
        return items[:]

    def prompts(self, example: Example, found: Found) -> list[Prompt]:
        if (place := self._kept.get(id(example))) is not None:
            return [Prompt(*self._spool[place])]
        variables = self._variables(example, found)
        variables["shots"] = [self._shown[shot.key] for shot in self.shots.get(example.key, ())]
        return [
            self._fitted(example, variables | ({"item": item} if self.settings.each else {}))
            for item in self.items(example)
        ]

    def rehearse(self, example: Example, found: Found) -> None:
        """For one of the examples that it was made with."""
        prompts = self.prompts(example, found)
        if not (self.settings.each or self.settings.uses):
            self._kept[id(example)] = self._spool.add(tuple(prompts[0]))

    def _variables(self, example: Example, found: Found) -> dict[str, Any]:
        """Scored items are shown from the best to the worst."""
        variables = example.input | self._task.variables(example)
        for name, used in self.template.used.items():
            if name in found and used.settings.scores_items:
                items = self.items(example, used)
                variables[name] = [items[place] for place in ranked(found[name])]
            elif name in found:
                variables[name] = found[name]
            if (function := used.settings.then) and function in found:
                variables[function] = found[function]
        return variables

    def _solved(self, shot: Example) -> dict[str, Any]:
        """What the template sees of a shot."""
        reference = self.picker.reference(shot)
        parts = self._shape.parts(shot, reference.text)
        variables = self._variables(shot, parts) | {"strategy": reference.strategy}
        if self._gives in parts and self.settings.scores_items:
            yes, no = self.settings.labels
            pairs = zip(self.items(shot), parts[self._gives], strict=True)
            judged = [(item, yes if score > 0 else no) for item, score in pairs]
            # An item of each kind, as a shot may have a thousand.
            places = {label: place for place, (_, label) in reversed(list(enumerate(judged)))}
            variables["judged"] = [judged[place] for place in sorted(places.values())]
        elif self._gives in parts or OUTPUT in parts:  # a step such as a draft is shown the reference
            variables[OUTPUT] = parts[self._gives if self._gives in parts else OUTPUT]
        return variables

    def _fitted(self, example: Example, variables: dict[str, Any]) -> Prompt:
        prompt = self._render(example, variables)
        if (excess := self._excess(prompt)) > 0 and self.settings.narrow:
            excess = self._excess(prompt := self._narrowed(example, variables, self.settings.narrow))
            self.narrowed.add(example.key)
        if excess > 0:
            engine = self._engine
            raise TooLong(
                f"{self.template.name}, example {example}: {len(prompt.tokens)} tokens of prompt and up to "
                f"{self._room} of output are too long for the {engine.window} that {engine.checkpoint.name} "
                f"takes under {engine.name}"
            )
        return prompt

    def _narrowed(self, example: Example, variables: dict[str, Any], field: str) -> Prompt:
        """With as many as fit of the field's sentences or items, taken by how well they match the example."""
        name, _, part = field.partition(".")
        holder = variables.get(name)
        if isinstance(holder, dict):
            part = part or max(holder, key=lambda key: len(str(holder[key])))
        whole = holder.get(part) if isinstance(holder, dict) else holder
        if not isinstance(whole, str | list):
            raise InputError(f"{self.template.name} narrows {field!r}, which is no text or list in {example}")
        pieces: Any = whole
        if isinstance(whole, str):
            pieces = [piece for sentence in sentences(whole) for piece in CLAUSES.findall(sentence)]
        order = ranked(bm25(self._task.text(example), list(map(str, pieces))))

        def keeping(count: int) -> Prompt:
            places = sorted(order[:count])
            kept: Any = [pieces[place] for place in places]
            if isinstance(whole, str):
                kept = "".join(GAP * (at > 0 and at - 1 not in places) + pieces[at] for at in places)
            return self._render(
                example,
                variables | {name: variables[name] | {part: kept} if isinstance(holder, dict) else kept},
            )

        fitting = bisect_left(range(1, len(pieces)), True, key=lambda count: self._excess(keeping(count)) > 0)
        return keeping(max(fitting, 1))

    def _render(self, example: Example, variables: dict[str, Any]) -> Prompt:
        turns, opening = self.template.render(example, variables)
        text = self._engine.codec.layout(turns)
        return Prompt(text, opening, self._engine.codec.prompt(text))

    def _excess(self, prompt: Prompt) -> int:
        codec, length = self._engine.codec, len(prompt.tokens)
        output = len(self._opening(prompt.opening)) + self._room
        return (max(length, output) if codec.seq2seq else length + output) - self._engine.window
