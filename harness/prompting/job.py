"""Running a program over examples."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.engines.base import Decoding, Engine, Request
from harness.engines.codec import Codec, Tokens
from harness.engines.embedder import Embedder
from harness.engines.ranking import ranked
from harness.errors import InputError, blame
from harness.example import Example, Key
from harness.prompting.program import Apply, Ask, Program
from harness.prompting.shots import ShotPicker
from harness.prompting.templates import Template
from harness.selection.candidates import FUNCTIONS, Candidate
from harness.selection.guards import CUT_OFF
from harness.tasks.base import Task


class Prompt(NamedTuple):
    text: str
    opening: str
    tokens: Tokens
    shots: list[Example]

    def __str__(self) -> str:
        """All that the model reads, up to where it starts to write."""
        return self.text + self.opening


def _prompts(
    template: Template, examples: Sequence[Example], picker: ShotPicker, codec: Codec
) -> dict[Key, Prompt]:
    prompts = {}
    for example, shots in zip(examples, picker.pick(examples), strict=True):
        turns, opening = template.render(example, [picker.variables(shot) for shot in shots])
        text = codec.layout(turns)
        prompts[example.key] = Prompt(text, opening, codec.prompt(text), shots)
    return prompts


class Job:
    """Making one renders and checks every prompt, so that bad input is found before anything is generated."""

    def __init__(
        self,
        task: Task,
        program: Program,
        examples: Sequence[Example],
        pool: Sequence[Example],
        engine: Engine,
        embedder: Embedder,
    ) -> None:
        self.task, self.program, self.examples, self.engine = task, program, list(examples), engine
        self._templates = {step.template: Template(step.template, program.sources) for step in program.asks}
        self._pickers = {
            name: ShotPicker(template, pool, task.text_field, embedder)
            for name, template in self._templates.items()
        }
        self.prompts = {
            name: _prompts(self._templates[name], examples, picker, engine.codec)
            for name, picker in self._pickers.items()
        }
        for step in program.asks:
            self._check(step)

    @property
    def shots(self) -> list[Example]:
        """The training rows that it takes to build the prompts again."""
        used = {row.key: row for picker in self._pickers.values() for row in picker.used.values()}
        return [used[key] for key in sorted(used)]

    def run(self) -> list[Candidate]:
        candidates: dict[Key, list[Candidate]] = {example.key: [] for example in self.examples}
        for step in self.program.steps:
            if isinstance(step, Apply):
                for example in self.examples:
                    FUNCTIONS[step.function](candidates[example.key], example, self.task.guards)
            else:
                waiting = [key for key, found in candidates.items() if all(each.problem for each in found)]
                for candidate in self._ask(step, waiting):
                    candidates[candidate.dataset, candidate.id].append(candidate)
        return [candidate for found in candidates.values() for candidate in found]

    def decoding(self, step: Ask) -> Decoding:
        settings = self._templates[step.template].settings
        limit = step.max_tokens or settings.max_tokens
        return Decoding(limit, settings.stop, settings.pattern, step.temperature, step.seed)

    def requests(self, step: Ask, keys: list[Key]) -> list[Request]:
        codec, prompts = self.engine.codec, self.prompts[step.template]
        labels = self._templates[step.template].settings.labels
        openings = {text: codec.opening(text, step.tag) for text in {prompts[key].opening for key in keys}}
        # The end-of-text token keeps a label from gaining by being the start of a longer one.
        continuations = {
            text: tuple((*codec.encode(f" {label}" if text else label), codec.ends[0]) for label in labels)
            for text in openings
        }
        return [
            Request(prompt.tokens, openings[prompt.opening], continuations[prompt.opening], candidate)
            for prompt in map(prompts.__getitem__, keys)
            for candidate in range(step.samples)
        ]

    def _check(self, step: Ask) -> None:
        with blame(f"{step.template}: outlines cannot use its constraint"):
            decoding = self.decoding(step)
            if decoding.pattern:
                self.engine.automaton(decoding.pattern)
        limit, window = decoding.max_tokens, self.engine.window
        requests = self.requests(step.model_copy(update={"samples": 1}), [e.key for e in self.examples])
        for example, request in zip(self.examples, requests, strict=True):
            prompt = len(request.prompt)
            output = len(request.opening) + max(map(len, request.continuations), default=limit)
            if (max(prompt, output) if self.engine.codec.seq2seq else prompt + output) > window:
                raise InputError(
                    f"{step.template}, example {example}: {prompt} tokens of prompt and up to {output} of "
                    f"output are too long for the {window} that {self.engine.checkpoint.name} takes "
                    f"under {self.engine.name}"
                )

    def _ask(self, step: Ask, keys: list[Key]) -> Iterator[Candidate]:
        requests = self.requests(step, keys)
        labels = self._templates[step.template].settings.labels
        answers = self._labels(step, requests, labels) if labels else self._texts(step, requests)
        owners = (key for key in keys for _ in range(step.samples))
        for key, request, (output, tokens, problem) in zip(owners, requests, answers, strict=True):
            yield Candidate(*key, step.name, request.candidate, output, list(tokens), problem)

    def _labels(
        self, step: Ask, requests: list[Request], labels: Sequence[str]
    ) -> Iterator[tuple[str, Tokens, str | None]]:
        for request, scores in zip(requests, self.engine.score(requests, step.name), strict=True):
            best = ranked(scores)[0]
            yield labels[best], request.continuations[best], None

    def _texts(self, step: Ask, requests: list[Request]) -> Iterator[tuple[str, Tokens, str | None]]:
        codec, decoding = self.engine.codec, self.decoding(step)
        for request, completion in zip(
            requests, self.engine.generate(requests, decoding, step.name), strict=True
        ):
            text = codec.decode(request.opening + completion.tokens)
            start = len(codec.decode(request.opening))
            end = min(
                (text.index(stop, start) for stop in decoding.stop if stop in text[start:]), default=None
            )
            yield text[:end].strip(), completion.tokens, None if completion.finished else CUT_OFF
