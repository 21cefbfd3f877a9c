"""Setting, on dev, the score above which an item counts as a yes."""

from collections.abc import Sequence

import numpy as np

from harness.engines.ranking import ODDS_STEPS, ranked
from harness.example import Example
from harness.prompting.job import Job
from harness.prompting.program import Ask, Program
from harness.prompting.templates import Template
from harness.tasks.base import Task


def thresholded(program: Program, task: Task) -> list[Ask]:
    scoring = [
        step for step in program.asks if Template(step.template, program.sources).settings.scores_items
    ]
    return scoring if task.shape.thresholded else []


def calibrated(job: Job) -> dict[str, tuple[float, ...]]:
    """By variable, the thresholds that give the best F1 on the items of the job's examples."""
    steps, shape = thresholded(job.program, job.task), job.task.shape
    sheets = [sheet for sheet in job.sheets() if sheet.example.references and not sheet.failed]
    truths = [shape.parts(sheet.example, sheet.example.answers[0]) for sheet in sheets]
    found = {}
    for step in steps:
        known = [
            (sheet, truth[step.gives])
            for sheet, truth in zip(sheets, truths, strict=True)
            if step.gives in truth
        ]
        if not known:
            continue
        scores = [next(c.scores for c in s.rows if c.step == step.name) for s, _ in known]
        golds = [gold for _, gold in known]
        if _same_items(job, step, [sheet.example for sheet, _ in known]):
            found[step.gives] = tuple(map(_best, zip(*scores, strict=True), zip(*golds, strict=True)))
        else:
            found[step.gives] = (_best(np.concatenate(scores).tolist(), np.concatenate(golds).tolist()),)
    return found


def _same_items(job: Job, step: Ask, examples: Sequence[Example]) -> bool:
    """A task's labels, which a model likes more or less whatever the input, each get their own."""
    prompter = job.prompters[step.template]
    first = prompter.items(examples[0])
    return (
        prompter.settings.each not in examples[0].input
        and len(examples) > 1
        and all(prompter.items(example) == first for example in examples)
    )


def _best(scores: Sequence[float], golds: Sequence[float]) -> float:
    from sklearn.metrics import precision_recall_curve

    if max(golds) <= 0:
        return max(0.0, *scores)
    precision, recall, lowest_yes = precision_recall_curve(np.array(golds) > 0, scores)
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
    best = ranked(f1)[0]
    below = lowest_yes[best - 1] if best else lowest_yes[0] - 1 / ODDS_STEPS
    return float(below + lowest_yes[best]) / 2
