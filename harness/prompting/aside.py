"""Retort's own questions to the teacher, which belong to no task."""

from collections.abc import Sequence
from pathlib import Path

from harness.engines.base import Engine
from harness.engines.embedder import Embedder
from harness.example import Example
from harness.files import read_text
from harness.metrics.base import Metric
from harness.prompting.job import Job
from harness.prompting.library import built_in
from harness.prompting.program import Ask, Program
from harness.selection.candidates import Candidate
from harness.tasks.base import Task


class Aside(Task):
    name = "aside"

    def is_split(self, path: Path) -> bool:
        return False

    def read(self, split: Path) -> list[Example]:
        return []

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        return {}


def ask_aside(
    template: str, questions: Sequence[Example], engine: Engine, embedder: Embedder
) -> list[Candidate]:
    """An answer to each, by a template at the top of the built-in prompts."""
    step = Ask(name=template.removesuffix(".jinja").strip("_"), template=template)
    program = Program(steps=(step,), sources={template: read_text(built_in() / template)})
    return Job(Aside(), program, questions, [], engine, embedder).run()
