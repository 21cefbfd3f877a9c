"""Choosing what the student learns from."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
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
    scores = _scores(examples, offers, metric, selector)
    medians = _medians(examples, scores)
    for example in examples:
        origin, given = given_outputs(task, example, origins)
        kept = []
        for text, strategy in given:
            problem = first_problem(task.guards, text, example)
            corpus.counts[f"{origin} dropped: {problem}" if problem else f"{origin} kept"] += 1
            kept += [] if problem else [Reference(text, strategy)]
        own, scored = offers[example.key], scores[example.key]
        order = [list(own)[place] for place in ranked(list(scored.values()))]
        if task.open_ended:
            best = [text for text in order[:keep] if scored[text] >= medians[_group(example)]]
        else:
            best = [] if example.references else order[:1]
        corpus.counts.update(
            {"teacher's kept": len(best), "teacher's dropped: not among the best": len(own) - len(best)}
        )
        if targets := kept + [Reference(text, own[text][0]) for text in best]:
            corpus.targets[example.key] = targets
        if order:
            is_right = not example.references or scored[order[0]] >= RIGHT
            corpus.hints[example.key] = {
                name: value
                for name, value in own[order[0]][1].found.items()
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


def _scores(
    examples: Sequence[Example], offers: Offers, metric: Metric, selector: Selector | None
) -> dict[Key, dict[str, float]]:
    """Of each offer, against its example's references.

    A row without any is judged by the selector, which was therefore not fitted on it; or if there is no
    selector, against the row's other offers.
    """
    unlabelled = [(row, list(offers[row.key])) for row in examples if selector and not row.references]
    judged = [row for row in examples if row.references or not selector]
    pairs = [
        (text, row.answers or [other for other in offers[row.key] if other != text] or [text])
        for row in judged
        for text in offers[row.key]
    ]
    found = iter(row_scores(metric, [text for text, _ in pairs], [answers for _, answers in pairs]))
    scores = {row.key: {text: next(found) for text in offers[row.key]} for row in judged}
    for (row, texts), expected in zip(
        unlabelled, selector.scores(unlabelled) if selector else (), strict=True
    ):
        scores[row.key] = dict(zip(texts, expected, strict=True))
    return scores


def _group(example: Example) -> tuple[str, bool]:
    """Examples whose offers are scored alike."""
    return example.dataset, bool(example.references)


def _medians(
    examples: Sequence[Example], scores: dict[Key, dict[str, float]]
) -> dict[tuple[str, bool], float]:
    """The worse half of a small teacher's outputs mostly miss the input's point."""
    groups = defaultdict(list)
    for example in examples:
        for score in scores[example.key].values():
            groups[_group(example)].append(score)
    return {group: median(each) for group, each in groups.items()}
