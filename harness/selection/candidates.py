"""Candidate outputs, and the functions that a program applies to them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Any, NamedTuple

from harness.engines.ranking import ranked
from harness.example import Example
from harness.selection.guards import Guard, first_problem
from harness.selection.selector import Selector

FAILED = "failed"
"""The model gave no answer, so the example goes no further."""
JOINED = "joined"
JOINED_OF_A_STRATEGY = 2
# What a nat of the student's log-probability is worth in expected similarity, and two faults in nats.
WORTH_OF_A_NAT = 0.016
NATS_OF_AN_ODDITY = 2
NATS_OF_AN_INVENTION = 6
HIGHEST_WEIGHT = -3.0


@dataclass(slots=True)
class Candidate:
    dataset: str
    id: str
    step: str
    candidate: int
    output: str
    tokens: list[int]
    problem: str | None = None
    """Why it is unfit."""
    chosen: bool = False
    scores: list[float] = field(default_factory=list)
    """Of a step that scores items, each one's log-odds. Of a text that was weighed, each part's weight."""


@dataclass(slots=True)
class Sheet:
    """The work on one example."""

    example: Example
    found: dict[str, Any] = field(default_factory=dict)
    notes: list[Candidate] = field(default_factory=list)
    """What steps gave that is no output."""
    candidates: list[Candidate] = field(default_factory=list)
    prompts: dict[str, str] = field(default_factory=dict)
    """By template, the first that was asked."""

    @property
    def rows(self) -> list[Candidate]:
        return self.notes + self.candidates

    def blank(self, step: str, number: int = 0, problem: str | None = None) -> Candidate:
        """A candidate that is not one generated text."""
        return Candidate(*self.example.key, step, number, "", [], problem)

    @property
    def fit(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if not candidate.problem]

    @property
    def failed(self) -> bool:
        return any(note.problem == FAILED for note in self.notes)


class Judge(NamedTuple):
    guards: Mapping[str, Guard]
    strategies: Mapping[str, str | None]
    """By the name of a step."""
    selector: Callable[[], Selector]
    """Opened when first needed, as few programs have one."""
    likelihoods: Callable[[list[tuple[Sheet, Candidate]]], Iterable[float]]
    """The log-probability that the model gives its own outputs."""

    def best_first(self, sheets: list[Sheet]) -> list[list[Candidate]]:
        """Each sheet's fit candidates, without repeats."""
        unique = [_without_repeats(sheet.fit) for sheet in sheets]
        asked = [(s.example, [each.output for each in own]) for s, own in zip(sheets, unique, strict=True)]
        best = []
        for own, expected in zip(unique, self.selector().scores(asked), strict=True):
            worth = [a + WORTH_OF_A_NAT * sum(b.scores) for a, b in zip(expected, own, strict=True)]
            best.append([own[place] for place in ranked(worth)])
        return best


def guard(sheets: list[Sheet], judge: Judge) -> None:
    for sheet in sheets:
        for candidate in sheet.fit:
            candidate.problem = first_problem(judge.guards, candidate.output, sheet.example)


def familiar(sheets: list[Sheet], judge: Judge) -> None:
    """Where some outputs keep to familiar wording, the others are unfit."""
    for sheet in sheets:
        odd = [each for each in sheet.fit if judge.selector().oddities(sheet.example, each.output)]
        for candidate in odd if len(odd) < len(sheet.fit) else ():
            candidate.problem = "unfamiliar wording"


def weigh(sheets: list[Sheet], judge: Judge) -> None:
    """Similarity favours any text with the input's words. A likely one more often also makes sense."""
    fit = [(sheet, candidate) for sheet in sheets for candidate in sheet.fit]
    for (sheet, candidate), nats in zip(fit, judge.likelihoods(fit), strict=True):
        selector, said = judge.selector(), (sheet.example, candidate.output)
        doubt = NATS_OF_AN_ODDITY * selector.oddities(*said) + NATS_OF_AN_INVENTION * selector.inventions(
            *said
        )
        candidate.scores = [nats - doubt]


def level(sheets: list[Sheet], _: Judge) -> None:
    """Past a point, a likelier sentence makes no more sense, and is only more of a stock phrase."""
    for candidate in (candidate for sheet in sheets for candidate in sheet.fit):
        candidate.scores = [min(weight - HIGHEST_WEIGHT, 0.0) for weight in candidate.scores]


def first(sheets: list[Sheet], _: Judge) -> None:
    _choose([sheet.candidates for sheet in sheets])


def first_fit(sheets: list[Sheet], _: Judge) -> None:
    _choose([sheet.fit for sheet in sheets])


def best(sheets: list[Sheet], judge: Judge) -> None:
    _choose(judge.best_first(sheets))


def join(sheets: list[Sheet], judge: Judge, any_may_lead: bool = False) -> None:
    """Follow the best sentences of the first strategy that has any by those of one other, or of all.

    Joined outputs that pass the guards take the place of their parts.
    """
    for sheet, candidates in zip(sheets, judge.best_first(sheets), strict=True):
        of_each = (
            [each for each in candidates if judge.strategies[each.step] == strategy]
            for strategy in dict.fromkeys(judge.strategies.values())
        )
        groups = [group[:JOINED_OF_A_STRATEGY] for group in of_each if group]
        pairs = (pair for pair in combinations(groups, 2) if any_may_lead or pair[0] is groups[0])
        chains: list[Sequence[Candidate]] = [two for pair in pairs for two in product(*pair)]
        chains += [[group[0] for group in groups]] * (len(groups) > 2)
        joined = [
            (text, [weight for part in parts for weight in part.scores])
            for parts in chains
            if not first_problem(judge.guards, text := " ".join(part.output for part in parts), sheet.example)
        ]
        for part in sheet.fit if joined else ():
            part.problem = "only a part"
        sheet.candidates += (
            Candidate(*sheet.example.key, JOINED, number, text, [], scores=weights)
            for number, (text, weights) in enumerate(joined)
        )


def combine(sheets: list[Sheet], judge: Judge) -> None:
    """As `join`, but a strategy that has only poor sentences for an input can be left out, even the first."""
    join(sheets, judge, any_may_lead=True)


def _without_repeats(candidates: list[Candidate]) -> list[Candidate]:
    outputs = [candidate.output for candidate in candidates]
    return [candidates[outputs.index(output)] for output in dict.fromkeys(outputs)]


def _choose(options: list[list[Candidate]]) -> None:
    for candidates in filter(None, options):
        candidates[0].chosen = True


FUNCTIONS: dict[str, Callable[[list[Sheet], Judge], None]] = {
    function.__name__: function
    for function in (guard, familiar, weigh, level, first, first_fit, best, join, combine)
}
