"""Translating examples with the teacher, a sentence at a time."""

import re
from collections.abc import Sequence

from harness.engines.base import Engine
from harness.engines.embedder import Embedder
from harness.example import Example
from harness.prompting.aside import ask_aside
from harness.tasks.base import Task
from harness.tasks.translations import marked
from harness.text import one_line, sentences

TEMPLATE = "_translate.jinja"


def translate(
    task: Task, examples: Sequence[Example], language: str, engine: Engine, embedder: Embedder
) -> list[Example | None]:
    """None for one with a sentence whose translation is empty or cut off.

    The task is asked again until it wants no new sentence, as what it wants can depend on what it got.
    """
    known: dict[str, str] = {}
    wanted: list[str] = []

    def look_up(text: str) -> str:
        pieces = list(filter(None, map(one_line, sentences(text))))
        # Hashtags, numbers and emoji alone need no translation, and make a small model loop.
        wanted.extend(piece for piece in pieces if re.search(r"(?<![#\w])[^\W\d]", piece))
        return " ".join(known.get(piece) or piece for piece in pieces)

    while True:
        rows: list[Example | None] = []
        missing: dict[str, None] = {}
        for example in examples:
            wanted.clear()
            row = task.translated(example, language, look_up)
            missing |= dict.fromkeys(piece for piece in wanted if piece not in known)
            is_whole = all(map(known.get, wanted))
            rows.append(marked(row) if is_whole else None)
        if not missing:
            return rows
        questions = [
            Example("", str(n), {"text": text, "language": language}) for n, text in enumerate(missing)
        ]
        answers = ask_aside(TEMPLATE, questions, engine, embedder)
        known |= {
            text: "" if each.problem else each.output for text, each in zip(missing, answers, strict=True)
        }
