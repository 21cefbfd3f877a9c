"""Running a program over examples."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import cycle, islice, pairwise
from typing import Any

from harness.engines.base import Decoding, Engine, Request
from harness.engines.codec import Codec, Tokens
from harness.engines.embedder import Embedder
from harness.engines.ranking import log_odds, ranked
from harness.errors import InputError, blame, some
from harness.example import Example, Key
from harness.files import as_json
from harness.progress import note
from harness.prompting.program import Apply, Ask, Call, Program
from harness.prompting.prompts import Prompt, Prompter, TooLong
from harness.prompting.templates import Template
from harness.selection.candidates import FAILED, FUNCTIONS, Candidate, Judge, Sheet
from harness.selection.guards import CUT_OFF
from harness.selection.selector import SELECTOR, Selector
from harness.tasks.base import Task, Tools
from harness.tasks.shapes import OUTPUT, Found

# Of one step. It bounds the memory that a job takes.
PROMPTS_AT_A_TIME = 8192
Asked = list[tuple[Sheet, list[Request]]]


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
        self._shape, self._tools = task.shape, Tools(program.sources, embedder)
        self._around = lru_cache(maxsize=64)(partial(_around, engine.codec))
        selector = engine.checkpoint.path / SELECTOR
        self._selector = cache(partial(Selector.open, selector, task.text, embedder.cache))
        known = {**task.stored_guards, **task.guards}
        named = task.guards if program.guards is None else program.guards
        if unknown := [name for name in named if name not in known]:
            raise InputError(f"this Retort lacks the guards {some(unknown)}: the program needs a newer one")
        self._guards = {name: known[name] for name in named}
        self._done: tuple[Program, list[Sheet]] | None = None
        self.prompters: dict[str, Prompter] = {}
        for step in program.asks:
            if step.template not in self.prompters:
                template = Template(step.template, program.sources)
                self.prompters[step.template] = Prompter(
                    step, template, task, self.examples, pool, engine, embedder
                )
            engine.codec.opening("", step.tag)
            with blame(f"{step.template}: outlines cannot use its constraint"):
                if pattern := self.decoding(step).pattern:
                    engine.automaton(pattern)
        self._starts = self._rehearse()

    @property
    def shots(self) -> list[Example]:
        """The training rows that it takes to build the prompts again."""
        used = {key: row for each in self.prompters.values() for key, row in each.picker.used.items()}
        return [used[key] for key in sorted(used)]

    def run(self) -> list[Candidate]:
        return [candidate for sheet in self.sheets() for candidate in sheet.rows]

    def sheets(self) -> list[Sheet]:
        """The work on each example. It is done once, unless the program has been changed since."""
        sheets = [sheet for chunk in self.chunks() for sheet in chunk]
        self._done = self.program, sheets
        return sheets

    def chunks(self) -> Iterator[list[Sheet]]:
        """The same, without holding it all."""
        if self._done and self._done[0] == self.program:
            yield self._done[1]
            return
        cut: Counter[str] = Counter()
        for start, end in pairwise([*self._starts, len(self.examples)]):
            if start:
                note(f"{start:,} of {len(self.examples):,} examples are done")
            sheets = [Sheet(example) for example in self.examples[start:end]]
            for wave in self._waves(sheets):
                self._work(wave)
            cut.update(each.step for sheet in sheets for each in sheet.notes if each.problem == CUT_OFF)
            yield sheets
        # Nothing is shortened silently.
        for name, count in cut.items():
            note(f"{name}: {count} texts reached max_tokens, and later steps saw only their start")
        for name, prompter in self.prompters.items():
            if count := len(prompter.narrowed):
                note(f"{name}: {count} prompts were too long, so {prompter.settings.narrow} was narrowed")

    def _waves(self, sheets: list[Sheet]) -> Iterator[list[Sheet]]:
        """First the examples that need no other's output, then those that follow them, and so on."""
        after: dict[Key | None, list[Sheet]] = defaultdict(list)
        for sheet in sheets:
            after[self.task.previous(sheet.example)].append(sheet)
        wave = after.pop(None, [])
        while wave:
            yield wave
            done, wave = wave, []
            for earlier in done:
                for sheet in after.pop(earlier.example.key, ()):
                    if output := next((each for each in earlier.candidates if each.chosen), None):
                        sheet.example = self.task.following(sheet.example, output.output)
                    else:
                        sheet.notes.append(sheet.blank("previous", problem=FAILED))
                    wave.append(sheet)

    def _work(self, sheets: list[Sheet]) -> None:
        for step in self.program.steps:
            if isinstance(step, Apply):
                FUNCTIONS[step.function](sheets, self._judge)
            elif isinstance(step, Call):
                for sheet in (each for each in sheets if not each.failed):
                    self._call(step, sheet)
            elif asked := self._asked(step, sheets):
                scores_items = self.prompters[step.template].settings.scores_items
                (self._score_items if scores_items else self._answer)(step, asked)

    def decoding(self, step: Ask) -> Decoding:
        settings = self.prompters[step.template].settings
        limit = step.max_tokens or settings.max_tokens
        return Decoding(limit, settings.stop, settings.pattern, step.temperature, step.seed)

    def requests(self, step: Ask, prompts: Sequence[Prompt]) -> list[Request]:
        labels = self.prompters[step.template].settings.labels
        return [
            Request(prompt.tokens, *self._around(labels, step.tag, prompt.opening), candidate)
            for candidate in range(step.samples)
            for prompt in prompts
        ]

    def blanks(self, example: Example) -> Found:
        """What the steps might give, for rendering later prompts before there are answers."""
        found: dict[str, object] = {}
        for step in self.program.steps:
            if isinstance(step, Ask):
                prompter = self.prompters[step.template]
                blank = 0.0 if prompter.settings.scores_items else "…"
                found[step.gives] = (
                    [blank] * len(prompter.items(example)) if prompter.settings.each else blank
                )
            elif isinstance(step, Call) and step.gives != OUTPUT:
                found[step.gives] = self._called(step, example, found)
        return found

    @property
    def _judge(self) -> Judge:
        strategies = {step.name: step.tag for step in self.program.asks}
        return Judge(self._guards, strategies, self._selector, self._likelihoods)

    def _likelihoods(self, outputs: list[tuple[Sheet, Candidate]]) -> Iterator[float]:
        steps, requests = {step.name: step for step in self.program.asks}, []
        for sheet, candidate in outputs:
            step = steps[candidate.step]
            asked = self.requests(step, self.prompters[step.template].prompts(sheet.example, sheet.found))[0]
            requests.append(asked._replace(continuations=((*candidate.tokens, self.engine.codec.ends[0]),)))
        return map(log_odds, self.engine.score(requests, "weighing"))

    def _rehearse(self) -> list[int]:
        """Returns where each chunk of examples starts."""
        starts, size = [0], 0
        for place, example in enumerate(self.examples):
            if (
                size >= PROMPTS_AT_A_TIME
                and len({*map(self.task.identity, self.examples[place - 1 : place + 1])}) > 1
            ):
                starts.append(place)
                size = 0
            found = self.blanks(example)
            for prompter in self.prompters.values():
                prompter.rehearse(example, found)
            if OUTPUT in found:
                self._shape.assemble(example, found)
            size += max(len(each) if isinstance(each, list) else 1 for each in found.values())
        needed = set(filter(None, map(self.task.previous, self.examples)))
        if missing := needed.difference(example.key for example in self.examples):
            raise InputError(f"{'/'.join(min(missing))} is left out, and later rows need its output")
        return starts

    def _asked(self, step: Ask, sheets: list[Sheet]) -> Asked:
        asked = []
        for sheet in (each for each in sheets if not each.failed and (step.always or not each.fit)):
            try:
                prompts = self.prompters[step.template].prompts(sheet.example, sheet.found)
            except TooLong as error:  # by what an earlier step wrote
                note(str(error))
                sheet.notes.append(sheet.blank(step.name, problem=FAILED))
                continue
            if prompts:
                sheet.prompts[step.template] = str(prompts[0])
            asked.append((sheet, self.requests(step, prompts)))
        return asked

    def _called(self, step: Call, example: Example, found: Found) -> Any:
        with blame(f"the function {step.call} cannot use the variables {some(found)} of {example}"):
            return self.task.functions[step.call](example, found, self._tools)

    def _call(self, step: Call, sheet: Sheet) -> None:
        value = self._called(step, sheet.example, sheet.found)
        candidate = sheet.blank(step.call)
        if step.gives == OUTPUT:  # in place of the main template's own scores
            sheet.notes, sheet.candidates, candidate.scores = sheet.rows, [], value
        else:
            candidate.output = as_json(value)
        self._give(step, sheet, value, candidate)

    def _score_items(self, step: Ask, asked: Asked) -> None:
        requests = [request for _, own in asked for request in own]
        odds = map(log_odds, self.engine.score(requests, step.name))
        for sheet, own in asked:
            candidate = sheet.blank(step.name)
            candidate.scores = list(islice(odds, len(own)))
            margins = [score - limit for score, limit in zip(candidate.scores, cycle(step.thresholds))]
            self._give(step, sheet, margins, candidate)

    def _answer(self, step: Ask, asked: Asked) -> None:
        settings = self.prompters[step.template].settings
        requests = [request for _, own in asked for request in own]
        answers = (self._labels if settings.labels else self._texts)(step, requests)
        for sheet, own in asked:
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

    def _give(self, step: Ask | Call, sheet: Sheet, value: object, candidate: Candidate) -> None:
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


def _around(
    codec: Codec, labels: Sequence[str], tag: str | None, text: str
) -> tuple[Tokens, tuple[Tokens, ...]]:
    """An opening, and the labels after it, each ended so as not to gain by starting a longer one."""
    return codec.opening(text, tag), tuple(
        (*codec.encode(f" {label}" if text else label), codec.ends[0]) for label in labels
    )
