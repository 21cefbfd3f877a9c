"""Talking with a student."""

from collections.abc import Iterable, Iterator
from typing import Any

from harness.errors import CheckFailed
from harness.progress import quiet
from harness.prompting.job import Job
from harness.store.runs import chosen
from retort.context import Context, StrPath


def chat(lines: Iterable[str], bundle: StrPath | None = None, **options: Any) -> Iterator[Any]:
    """A dialogue task's output for each line that is not blank, as the lines come."""
    context = Context(options)
    student = context.open_bundle(bundle)
    task, program = context.task.chatting(), context.program_of(student)
    engine, output = student.engine(context.settings, context.cache), None
    for line in filter(None, map(str.strip, lines)):
        turn = task.chat_turn(line, output)
        with quiet():
            outputs = chosen(Job(task, program, [turn], [], engine, context.bench.embedder).run())
        if (output := outputs.get(turn.key)) is None:
            raise CheckFailed(f"the student has no fit answer to {line!r}")
        yield task.shape.value(output)
