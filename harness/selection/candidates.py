"""Candidate outputs, and the functions that a program applies to those of one example."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from harness.example import Example
from harness.selection.guards import Guard, first_problem


@dataclass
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


Function = Callable[[list[Candidate], Example, Mapping[str, Guard]], None]


def guard(candidates: list[Candidate], example: Example, guards: Mapping[str, Guard]) -> None:
    for candidate in candidates:
        candidate.problem = candidate.problem or first_problem(guards, candidate.output, example)


def first(candidates: list[Candidate], *_: object) -> None:
    if candidates:
        candidates[0].chosen = True


def first_fit(candidates: list[Candidate], *_: object) -> None:
    first([candidate for candidate in candidates if not candidate.problem])


FUNCTIONS: dict[str, Function] = {"guard": guard, "first": first, "first_fit": first_fit}
