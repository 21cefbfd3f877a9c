"""What goes into a bundle: the student's files, and its program."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.engines.weights import save_int8
from harness.errors import blame
from harness.prompting.program import COMBINE, GUARD, Apply, Ask, Program
from harness.prompting.templates import Template
from harness.selection.selector import SELECTOR, Selector
from harness.tasks.base import Task

SELECTION_TEMPERATURE = 0.7
SELECTING = Apply(function="weigh"), Apply(function="level"), COMBINE, Apply(function="best")
# For the inputs that no output fits so far: (samples, temperature), each round bolder than the last.
SAMPLING_ROUNDS = ((4, 0.5), (16, 0.7), (44, 0.9))


def save_student(model: Any, tokenizer: Any, selector: Selector | None, path: Path) -> None:
    with blame(f"cannot write {path}"):
        for part in (model.config, model.generation_config, tokenizer):
            part.save_pretrained(path)
        save_int8(model, path)
        if selector:
            selector.save(path / SELECTOR)


def student_program(
    template: Template, task: Task, strategies: Sequence[str], samples: int, seed: int, rounds: bool = True
) -> Program:
    """Where many outputs are right, each strategy offers its greedy one and `samples` more, and the selector
    chooses. An input with no fit output gets further `rounds` of seeded samples."""
    plain = Program.of(template, task)
    main = plain.main
    at = plain.steps.index(main)
    steps, calls = list(plain.steps[:at]), plain.steps[at + 1 : plain.steps.index(GUARD)]

    def ask(**changes: Any) -> Ask:
        return main.model_copy(update=changes)

    if task.open_ended:
        steps += [ask(name=tag, tag=tag, always=True) for tag in strategies]
        sampling = {"samples": samples, "temperature": SELECTION_TEMPERATURE, "seed": seed, "always": True}
        steps += [ask(name=f"{tag} samples", tag=tag, **sampling) for tag in strategies if samples]
    else:
        steps += [ask(name="greedy")]
    program = [*steps, *calls, GUARD]
    settings = Template(main.template, plain.sources).settings
    if rounds and not (settings.labels or settings.each):
        tag = strategies[0] if task.open_ended else None
        for number, (count, temperature) in enumerate(SAMPLING_ROUNDS, seed + 1):
            name = f"samples at {temperature}"
            program += [ask(name=name, tag=tag, samples=count, temperature=temperature, seed=number), GUARD]
    choosing = SELECTING if task.open_ended else (Apply(function="first_fit"),)
    return plain.model_copy(update={"steps": (*program, *choosing)})
