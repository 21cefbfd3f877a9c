"""Choosing what the student learns from."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from distill.settings import Origin
from harness.engines.ranking import ranked
from harness.example import Example, Key, Reference
from harness.metrics.base import Metric
from harness.metrics.scores import row_scores
from harness.selection.candidates import Sheet
from harness.selection.guards import first_problem
from harness.selection.selector import Selector
from harness.tasks.base import Task
from harness.tasks.shapes import OUTPUT

# A teacher's reasoning is worth learning where it led to an output that scores at least this.
RIGHT = 0.5
Offers = dict[Key, dict[str, tuple[str, Sheet]]]
"""For each example, by the teacher's output: its strategy, and the work that led to it."""


@dataclass
class Corpus:
    targets: dict[Key, list[Reference]] = field(default_factory=dict)
    hints: dict[Key, dict[str, Any]] = field(default_factory=dict)
    """By variable, the teacher's scores of items and its steps of reasoning."""
    counts: Counter[str] = field(default_factory=Counter)


def build_corpus(
    task: Task,
    examples: Sequence[Example],
    taught: Iterable[tuple[str, Sheet]],
    origins: Collection[Origin],
    metric: Metric,
    selector: Selector | None,
    keep: int,
) -> Corpus:
    """Where many outputs are right, an example has all its fit ones as targets; otherwise it has one."""
    corpus = Corpus()
    offers = _offers(examples, taught, corpus.counts)
    for example, order in zip(examples, _best_first(examples, offers, metric, selector), strict=True):
        origin, given = given_outputs(task, example, origins)
        kept = []
        for text, strategy in given:
            problem = first_problem(task.guards, text, example)
            corpus.counts[f"{origin} dropped: {problem}" if problem else f"{origin} kept"] += 1
            kept += [] if problem else [Reference(text, strategy)]
        own = offers[example.key]
        best = [text for text, _ in order[: keep if task.open_ended else int(not example.references)]]
        corpus.counts.update(
            {"teacher's kept": len(best), "teacher's dropped: not needed": len(own) - len(best)}
        )
        if targets := kept + [Reference(text, own[text][0]) for text in best]:
            corpus.targets[example.key] = targets
        if order:
            text, is_right = order[0]
            corpus.hints[example.key] = {
                name: value
                for name, value in own[text][1].found.items()
                if isinstance(value, list) or (is_right and name != OUTPUT)
            }
    corpus.counts = +corpus.counts
    return corpus


def given_outputs(
    task: Task, example: Example, origins: Collection[Origin]
) -> tuple[Origin, Sequence[Reference]]:
    """What an example teaches without the teacher, and where that is from."""
    if "written" in origins and (written := task.written(example)):
        return "written", written
    references = example.references if "references" in origins else ()
    return "references", references if task.open_ended else references[:1]


def _offers(examples: Sequence[Example], taught: Iterable[tuple[str, Sheet]], counts: Counter[str]) -> Offers:
    offers: Offers = {example.key: {} for example in examples}
    for strategy, sheet in taught:
        for candidate in sheet.candidates:
            offered, text = offers[sheet.example.key], candidate.output
            if problem := candidate.problem or ("repeated" if text in offered else None):
                counts[f"teacher's dropped: {problem}"] += 1
            else:
                offered[text] = strategy, sheet
    return offers


def _best_first(
    examples: Sequence[Example], offers: Offers, metric: Metric, selector: Selector | None
) -> list[list[tuple[str, bool]]]:
    """Each example's offers, and whether each is right.

    The selector judges only rows without references, which it was therefore not fitted on. Without one, the
    best output of such a row is the one most like the others.
    """
    pairs = [
        (text, example.answers or [other for other in offers[example.key] if other != text] or [text])
        for example in examples
        for text in offers[example.key]
    ]
    scores = iter(row_scores(metric, [text for text, _ in pairs], [answers for _, answers in pairs]))
    unlabelled = [(row, list(offers[row.key])) for row in examples if not row.references]
    selected = {}
    if selector:
        selected = dict(zip((row.key for row, _ in unlabelled), selector.orders(unlabelled), strict=True))
    orders = []
    for example in examples:
        scored = [(text, next(scores)) for text in offers[example.key]]
        order = selected.get(example.key) or ranked([score for _, score in scored])
        orders.append([(scored[at][0], not example.references or scored[at][1] >= RIGHT) for at in order])
    return orders
