"""Running a program over examples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import cycle, islice

from harness.engines.base import Decoding, Engine, Request
from harness.engines.codec import Tokens
from harness.engines.embedder import Embedder
from harness.engines.ranking import log_odds, ranked
from harness.errors import InputError, blame, some
from harness.example import Example
from harness.progress import note
from harness.prompting.program import Apply, Ask, Program
from harness.prompting.prompts import Prompt, Prompter, TooLong
from harness.prompting.templates import Template
from harness.selection.candidates import FAILED, FUNCTIONS, Candidate, Judge, Sheet
from harness.selection.guards import CUT_OFF
from harness.selection.selector import SELECTOR, Selector
from harness.tasks.base import Task
from harness.tasks.shapes import OUTPUT, Found

# Bounds the memory that a step takes, where each example has many items.
REQUESTS_AT_A_TIME = 8192
Chunk = list[tuple[Sheet, list[Request]]]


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
        self._shape, self._cache = task.shape, embedder.cache
        self._guards = task.guards if program.guards is None else program.guards
        if unknown := [name for name in self._guards if name not in task.guards]:
            raise InputError(f"this Retort lacks the guards {some(unknown)}: the program needs a newer one")
        self._done: tuple[Program, list[Sheet]] | None = None
        self.prompters: dict[str, Prompter] = {}
        for step in program.asks:
            if step.template not in self.prompters:
                template = Template(step.template, program.sources)
                self.prompters[step.template] = Prompter(
                    step, template, task, examples, pool, engine, embedder
                )
            engine.codec.opening("", step.tag)
            with blame(f"{step.template}: outlines cannot use its constraint"):
                if pattern := self.decoding(step).pattern:
                    engine.automaton(pattern)
        for example in examples:
            self._rehearse(example)

    @property
    def shots(self) -> list[Example]:
        """The training rows that it takes to build the prompts again."""
        used = {key: row for each in self.prompters.values() for key, row in each.picker.used.items()}
        return [used[key] for key in sorted(used)]

    def run(self) -> list[Candidate]:
        return [candidate for sheet in self.sheets() for candidate in (*sheet.notes, *sheet.candidates)]

    def sheets(self) -> list[Sheet]:
        """The work on each example. It is done once, unless the program has been changed since."""
        if self._done is None or self._done[0] != self.program:
            self._done = self.program, self._work()
        return self._done[1]

    def _work(self) -> list[Sheet]:
        sheets = [Sheet(example) for example in self.examples]
        for step in self.program.steps:
            if isinstance(step, Apply):
                FUNCTIONS[step.function](sheets, self._judge)
            else:
                waiting = [each for each in sheets if not each.failed and (step.always or not each.fit)]
                ask = (
                    self._score_items if self.prompters[step.template].settings.scores_items else self._answer
                )
                for chunk in self._chunks(step, waiting):
                    ask(step, chunk)
        self._remark(sheets)
        return sheets

    def _remark(self, sheets: list[Sheet]) -> None:
        """Nothing is shortened silently."""
        cut = Counter(each.step for sheet in sheets for each in sheet.notes if each.problem == CUT_OFF)
        for name, count in cut.items():
            note(f"{name}: {count} texts reached max_tokens, and later steps saw only their start")
        for name, prompter in self.prompters.items():
            if count := len(prompter.narrowed):
                note(f"{name}: {count} prompts were too long, so {prompter.settings.narrow} was narrowed")

    def decoding(self, step: Ask) -> Decoding:
        settings = self.prompters[step.template].settings
        limit = step.max_tokens or settings.max_tokens
        return Decoding(limit, settings.stop, settings.pattern, step.temperature, step.seed)

    def requests(self, step: Ask, prompts: Sequence[Prompt]) -> list[Request]:
        codec, labels = self.engine.codec, self.prompters[step.template].settings.labels
        openings = {text: codec.opening(text, step.tag) for text in {prompt.opening for prompt in prompts}}
        # The end-of-text token keeps a label from gaining by being the start of a longer one.
        continuations = {
            text: tuple((*codec.encode(f" {label}" if text else label), codec.ends[0]) for label in labels)
            for text in openings
        }
        return [
            Request(prompt.tokens, openings[prompt.opening], continuations[prompt.opening], candidate)
            for candidate in range(step.samples)
            for prompt in prompts
        ]

    def blanks(self, example: Example) -> Found:
        """What the steps might give, for rendering later prompts before there are answers."""
        found: dict[str, object] = {}
        for step in self.program.asks:
            prompter = self.prompters[step.template]
            blank = 0.0 if prompter.settings.scores_items else "…"
            found[step.gives] = [blank] * len(prompter.items(example)) if prompter.settings.each else blank
        return found

    @cached_property
    def _judge(self) -> Judge:
        guards = {name: self.task.guards[name] for name in self._guards}
        strategies = {step.name: step.tag for step in self.program.asks}
        path = self.engine.checkpoint.path / SELECTOR
        return Judge(guards, strategies, cache(partial(Selector.open, path, self.task.text, self._cache)))

    def _rehearse(self, example: Example) -> None:
        found = self.blanks(example)
        for prompter in self.prompters.values():
            prompter.prompts(example, found)
        if OUTPUT in found:
            self._shape.assemble(example, found)

    def _chunks(self, step: Ask, sheets: list[Sheet]) -> Iterator[Chunk]:
        chunk, size, prompter = [], 0, self.prompters[step.template]
        for sheet in sheets:
            try:
                requests = self.requests(step, prompter.prompts(sheet.example, sheet.found))
            except TooLong as error:  # by what an earlier step wrote
                note(str(error))
                sheet.notes.append(sheet.blank(step.name, problem=FAILED))
                continue
            chunk.append((sheet, requests))
            if (size := size + len(requests)) >= REQUESTS_AT_A_TIME:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk

    def _score_items(self, step: Ask, chunk: Chunk) -> None:
        requests = [request for _, own in chunk for request in own]
        odds = map(log_odds, self.engine.score(requests, step.name))
        for sheet, own in chunk:
            candidate = sheet.blank(step.name)
            candidate.scores = list(islice(odds, len(own)))
            margins = [score - limit for score, limit in zip(candidate.scores, cycle(step.thresholds))]
            self._give(step, sheet, margins, candidate)

    def _answer(self, step: Ask, chunk: Chunk) -> None:
        settings = self.prompters[step.template].settings
        requests = [request for _, own in chunk for request in own]
        answers = (self._labels if settings.labels else self._texts)(step, requests)
        for sheet, own in chunk:
            made = [
                Candidate(*sheet.example.key, step.name, number, output, list(tokens), problem)
                for number, (output, tokens, problem) in enumerate(islice(answers, len(own)))
            ]
            if settings.each:
                sheet.notes += made
                self._give(step, sheet, [each.output for each in made], sheet.blank(step.name, len(made)))
            else:
                for candidate in made:
                    self._give(step, sheet, candidate.output, candidate)

    def _give(self, step: Ask, sheet: Sheet, value: object, candidate: Candidate) -> None:
        sheet.found[step.gives] = value
        if step.gives == OUTPUT and candidate.problem != FAILED:
            candidate.output = self._shape.assemble(sheet.example, sheet.found)
            sheet.candidates.append(candidate)
        else:
            sheet.notes.append(candidate)

    def _labels(self, step: Ask, requests: list[Request]) -> Iterator[tuple[str, Tokens, str | None]]:
        labels = self.prompters[step.template].settings.labels
        for request, scores in zip(requests, self.engine.score(requests, step.name), strict=True):
            best = ranked(scores)[0]
            yield labels[best], request.continuations[best], None

    def _texts(self, step: Ask, requests: list[Request]) -> Iterator[tuple[str, Tokens, str | None]]:
        codec, decoding = self.engine.codec, self.decoding(step)
        for request, completion in zip(
            requests, self.engine.generate(requests, decoding, step.name), strict=True
        ):
            if completion is None:
                yield "", (), FAILED
                continue
            text = codec.decode(request.opening + completion.tokens)
            start = len(codec.decode(request.opening))
            end = min(
                (text.index(stop, start) for stop in decoding.stop if stop in text[start:]), default=None
            )
            yield text[:end].strip(), completion.tokens, None if completion.finished else CUT_OFF
