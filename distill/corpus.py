"""Choosing what the student learns from."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from harness.engines.ranking import ranked
from harness.example import Example, Key, Reference
from harness.metrics.base import Metric
from harness.metrics.scores import row_scores
from harness.selection.candidates import Candidate
from harness.selection.guards import Guard, first_problem
from harness.text import one_line


class Corpus(NamedTuple):
    targets: dict[Key, list[Reference]]
    counts: Mapping[str, int]


def build_corpus(
    examples: Sequence[Example],
    taught: Iterable[tuple[str, Candidate]],
    guards: Mapping[str, Guard],
    metric: Metric,
    keep: int,
) -> Corpus:
    """Each example's fit references, and the `keep` best of its fit (strategy, teacher's output) pairs."""
    counts: Counter[str] = Counter()
    offers: dict[Key, dict[str, str]] = {example.key: {} for example in examples}
    for strategy, candidate in taught:
        offered, text = offers[candidate.dataset, candidate.id], one_line(candidate.output)
        if problem := candidate.problem or ("repeated" if text in offered else None):
            counts[f"teacher's dropped: {problem}"] += 1
        else:
            offered[text] = strategy

    # With no references, the best output is the one most like the others.
    pairs = [
        (text, example.answers or [other for other in offers[example.key] if other != text] or [text])
        for example in examples
        for text in offers[example.key]
    ]
    scores = iter(row_scores(metric, [text for text, _ in pairs], [answers for _, answers in pairs]))

    targets = {}
    for example in examples:
        kept = []
        for text, strategy in example.references:
            problem = first_problem(guards, text, example)
            counts[f"references dropped: {problem}" if problem else "references kept"] += 1
            kept += [] if problem else [Reference(one_line(text), strategy)]
        outputs = [Reference(*offer) for offer in offers[example.key].items()]
        best = [outputs[place] for place in ranked([next(scores) for _ in outputs])[:keep]]
        counts["teacher's kept"] += len(best)
        counts["teacher's dropped: not among the best"] += len(outputs) - len(best)
        if kept or best:
            targets[example.key] = kept + best
    return Corpus(targets, counts)
