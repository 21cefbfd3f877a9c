"""From a corpus to the token ids that a student is trained on, for each step of its program."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from distill.corpus import Corpus
from harness.engines.codec import Codec, Tokens
from harness.example import Example, Key, Reference
from harness.files import digest
from harness.prompting.job import Job
from harness.prompting.program import Ask
from harness.tasks.shapes import OUTPUT, Found
from harness.text import one_line

# Of an example's items that are a no, such as a query's thousand passages.
MOST_NEGATIVES = 5


class Lesson(NamedTuple):
    prompts: list[Tokens]
    """One input, as each of the task's variants shows it. Epochs take turns among them."""
    targets: list[tuple[Tokens, float]]
    """Each from the token that starts the decoder to the end-of-text token, with its weight."""


def reasons(corpus: Corpus, steps: Sequence[Ask]) -> dict[Key, list[Reference]]:
    """The teacher's steps that the student does not take.

    It learns each beside the output, under the step's name as a tag (Hsieh et al., 2023).
    """
    taken = {step.gives for step in steps}
    return {
        key: [
            Reference(text, name)
            for name, text in hints.items()
            if isinstance(text, str) and name not in taken
        ]
        for key, hints in corpus.hints.items()
    }


def lessons(views: Sequence[Job], corpus: Corpus, teacher_weight: float) -> Iterator[Lesson]:
    """`views` are the student's jobs on the training rows, one for each variant."""
    job = views[0]
    steps = list({step.gives: step for step in job.program.asks}.values())
    rationales, target = reasons(corpus, steps), partial(_target, job.engine.codec)
    for rows in zip(*(view.examples for view in views), strict=True):
        row = rows[0]
        if not (outputs := corpus.targets.get(row.key)):
            continue
        hints = corpus.hints.get(row.key, {})
        parts = [hints | dict(job.task.shape.parts(row, output.text)) for output in outputs]
        found = dict(job.blanks(row)) | parts[0]
        for step in (step for step in steps if step.gives in parts[0]):
            settings, prompts = job.prompters[step.template].settings, _prompts(views, rows, step, found)
            if settings.scores_items:
                weight = teacher_weight if row.references else 1.0
                for place, chance in _chances(row, found[step.gives], hints.get(step.gives), weight):
                    shares = zip(settings.labels, (chance, 1 - chance), strict=True)
                    targets = [target(label, weight=share) for label, share in shares if share]
                    yield Lesson(prompts[place], targets)
            elif settings.each:
                for own, text in zip(prompts, found[step.gives], strict=True):
                    yield Lesson(own, [target(text)])
            else:
                tagged = zip(parts, outputs, strict=True)
                targets = [target(part[step.gives], step.tag and output.strategy) for part, output in tagged]
                if step.gives == OUTPUT:
                    targets += [target(*reason, teacher_weight) for reason in rationales.get(row.key, ())]
                yield Lesson(prompts[0], list(dict.fromkeys(targets)))


def _target(codec: Codec, text: str, tag: str | None = None, weight: float = 1.0) -> tuple[Tokens, float]:
    return (*codec.opening(one_line(text), tag), codec.ends[0]), weight


def _prompts(views: Sequence[Job], rows: Sequence[Example], step: Ask, found: Found) -> list[list[Tokens]]:
    """For each of the step's items, its prompt in each view. Earlier steps are taken to have been right."""
    pairs = zip(views, rows, strict=True)
    by_view = [view.prompters[step.template].prompts(row, found) for view, row in pairs]
    return [[prompt.tokens for prompt in alike] for alike in zip(*by_view, strict=True)]


def _chances(
    example: Example, truth: Sequence[float], taught: Sequence[float] | None, weight: float
) -> list[tuple[int, float]]:
    """For some items, their place and the chance of a yes: the truth, softened by the teacher's score."""
    chances = [float(score > 0) for score in truth]
    if taught and len(taught) == len(truth):
        soft = (0.5 + math.tanh(score / 2) / 2 for score in taught)
        chances = [(1 - weight) * hard + weight * each for hard, each in zip(chances, soft, strict=True)]
    noes = sorted(
        (at for at, chance in enumerate(chances) if chance < 0.5), key=lambda at: digest(example.key, at)
    )
    skipped = set(noes[MOST_NEGATIVES:])
    return [(place, chance) for place, chance in enumerate(chances) if place not in skipped]
