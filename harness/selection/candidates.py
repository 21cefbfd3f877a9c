"""Candidate outputs, and the functions that a program applies to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.engines.ranking import ranked
from harness.example import Example
from harness.selection.guards import Guard, first_problem
from harness.selection.selector import Selector

FAILED = "failed"
"""The model gave no answer, so the example goes no further."""
JOINED = "joined"
JOINED_OF_A_STRATEGY = 2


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
    """Of a step that scores items: each one's log-odds."""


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

    def best_first(self, sheets: list[Sheet]) -> list[list[Candidate]]:
        """Each sheet's fit candidates, without repeats."""
        unique = [_without_repeats(sheet.fit) for sheet in sheets]
        asked = [(s.example, [each.output for each in own]) for s, own in zip(sheets, unique, strict=True)]
        orders = map(ranked, self.selector().scores(asked))
        return [[own[place] for place in order] for own, order in zip(unique, orders, strict=True)]


def guard(sheets: list[Sheet], judge: Judge) -> None:
    for sheet in sheets:
        for candidate in sheet.fit:
            candidate.problem = first_problem(judge.guards, candidate.output, sheet.example)


def familiar(sheets: list[Sheet], judge: Judge) -> None:
    """Where some outputs keep to familiar wording, the others are unfit."""
    for sheet in sheets:
        odd = [each for each in sheet.fit if not judge.selector().is_familiar(sheet.example, each.output)]
        for candidate in odd if len(odd) < len(sheet.fit) else ():
            candidate.problem = "unfamiliar wording"


def first(sheets: list[Sheet], _: Judge) -> None:
    _choose([sheet.candidates for sheet in sheets])


def first_fit(sheets: list[Sheet], _: Judge) -> None:
    _choose([sheet.fit for sheet in sheets])


def best(sheets: list[Sheet], judge: Judge) -> None:
    _choose(judge.best_first(sheets))


def join(sheets: list[Sheet], judge: Judge) -> None:
    """Follow the best sentences of the first strategy that has any by those of one other, or the best of all.

    Joined outputs that pass the guards take the place of their parts.
    """
    for sheet, candidates in zip(sheets, judge.best_first(sheets), strict=True):
        of_each = (
            [each for each in candidates if judge.strategies[each.step] == strategy]
            for strategy in dict.fromkeys(judge.strategies.values())
        )
        groups = [group[:JOINED_OF_A_STRATEGY] for group in of_each if group]
        texts = [f"{a.output} {b.output}" for others in groups[1:] for a in groups[0] for b in others]
        texts += [" ".join(group[0].output for group in groups)] * (len(groups) > 2)
        if fit := [text for text in texts if not first_problem(judge.guards, text, sheet.example)]:
            for part in sheet.fit:
                part.problem = "only a part"
            sheet.candidates += (
                Candidate(*sheet.example.key, JOINED, n, text, []) for n, text in enumerate(fit)
            )


def _without_repeats(candidates: list[Candidate]) -> list[Candidate]:
    outputs = [candidate.output for candidate in candidates]
    return [candidates[outputs.index(output)] for output in dict.fromkeys(outputs)]


def _choose(options: list[list[Candidate]]) -> None:
    for candidates in filter(None, options):
        candidates[0].chosen = True


FUNCTIONS: dict[str, Callable[[list[Sheet], Judge], None]] = {
    function.__name__: function for function in (guard, familiar, first, first_fit, best, join)
}
