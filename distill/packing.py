"""What goes into a bundle: the student's files, and its program."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.engines.weights import save_int8
from harness.errors import blame
from harness.prompting.program import Apply, Ask, Program
from harness.prompting.templates import Template

# For the inputs that no greedy output fits: (samples, temperature), each round bolder than the last.
SAMPLING_ROUNDS = ((4, 0.5), (16, 0.7), (44, 0.9))


def save_student(model: Any, tokenizer: Any, path: Path) -> None:
    with blame(f"cannot write {path}"):
        for part in (model.config, model.generation_config, tokenizer):
            part.save_pretrained(path)
        save_int8(model, path)


def student_program(template: Template, strategies: Sequence[str], seed: int) -> Program:
    """An output that fails the guards gives way to the next strategy's, and then to seeded samples."""
    asks = [Ask(name=strategy, template=template.name, tag=strategy) for strategy in strategies]
    asks += (
        Ask(
            name=f"samples at {temperature}",
            template=template.name,
            tag=strategies[0],
            samples=samples,
            temperature=temperature,
            seed=seed + round,
        )
        for round, (samples, temperature) in enumerate(SAMPLING_ROUNDS)
    )
    steps = [step for ask in asks for step in (ask, Apply(function="guard"))]
    return Program(steps=(*steps, Apply(function="first_fit")), sources=template.sources)
