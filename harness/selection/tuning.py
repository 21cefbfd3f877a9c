"""Improving a template by hill climbing: other shots and rewritten instructions, in turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.engines.base import Engine
from harness.engines.ranking import ranked
from harness.example import Example
from harness.progress import note
from harness.prompting.aside import ask_aside
from harness.prompting.shots import ShotPicker
from harness.prompting.templates import Template
from harness.selection.guards import echoes
from harness.workbench import Workbench

REWRITE = "_rewrite_instruction.jinja"
WORST_ROWS = 3


@dataclass
class Tuner:
    bench: Workbench
    engine: Engine
    rows: Sequence[Example]
    """What the search is scored on."""
    pool: Sequence[Example]
    """Where its shots come from: none of `rows`."""
    seed: int
    max_tokens: int | None

    def search(self, template: Template, budget: int) -> Template:
        """The best of the template and up to `budget` changes of it."""
        shots = template.settings.shots
        moves = [self._other_shots] if shots and (shots.count or shots.ids) else []
        moves += [self._other_instruction] if template.settings.instruction else []
        best, results = template, self._trial(template)
        for attempt in range(budget if moves else 0):
            if candidate := moves[attempt % len(moves)](best, results, attempt):
                found = self._trial(candidate)
                means = [fmean(score for _, score in each) for each in (results, found)]
                note(f"attempt {attempt + 1} of {budget}: {means[1]:.4f} against {means[0]:.4f}")
                best, results = [(best, results), (candidate, found)][ranked(means)[0]]
        return best

    def _trial(self, template: Template) -> list[tuple[str, float]]:
        job = self.bench.template_job(template, self.rows, self.pool, self.engine, self.max_tokens)
        return self.bench.trial(job)

    def _other_shots(
        self, template: Template, results: list[tuple[str, float]], attempt: int
    ) -> Template | None:
        """Drawn at random and written as ids, so that they stay when the training data grows."""
        shots = template.settings.shots
        assert shots
        strategy = shots.strategy or template.strategy
        draw = {
            "count": len(shots.ids) or shots.count,
            "seed": f"{self.seed}{attempt + 1:04}",
            "strategy": strategy,
        }
        picker = ShotPicker(template.changed(shots=draw), self.pool, self.bench.task, self.bench.embedder)
        [drawn] = picker.pick(self.rows[:1]).values()
        return template.changed(shots={"ids": [shot.id for shot in drawn], "strategy": strategy})

    def _other_instruction(
        self, template: Template, results: list[tuple[str, float]], attempt: int
    ) -> Template | None:
        # Later attempts move down the list, or the same rows would give the same rewrite.
        order = ranked([-score for _, score in results])
        places = [order[(attempt // 2 * WORST_ROWS + n) % len(order)] for n in range(WORST_ROWS)]
        task = self.bench.task
        worst = [
            {
                "input": task.text(self.rows[n]),
                "output": results[n][0],
                "reference": self.rows[n].answers[0],
            }
            for n in places
        ]
        question = Example("tuning", str(attempt), {"current": template.settings.instruction, "rows": worst})
        [answer] = ask_aside(REWRITE, [question], self.engine, self.bench.embedder)
        # An instruction that copies an input has no place in a template.
        if answer.problem or not answer.output or any(echoes(answer.output, row["input"]) for row in worst):
            return None
        return template.changed(instruction=answer.output)
