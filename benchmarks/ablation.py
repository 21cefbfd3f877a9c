"""What each part of a ContraHate bundle's program is worth on dev, beside the baselines.

    python benchmarks/ablation.py BUNDLE DATA [--out FILE]

FILE gets every variant's replies, to be read. Bundles from other training data are compared by running this
on each.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from harness.engines.ranking import ranked
from harness.files import json_lines, write_text
from harness.prompting.job import Job
from harness.prompting.program import Apply
from harness.selection import selector
from harness.store.runs import chosen
from retort.context import Context


def name_of(step):
    """Its function, or `samples` for one that samples for the selector."""
    if isinstance(step, Apply):
        return step.function
    return "samples" if step.always and step.temperature else step.name


def without(program, *names, then=()):
    kept = (step for step in program.steps if name_of(step) not in names)
    return program.model_copy(update={"steps": (*kept, *then)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    context = Context({"data": arguments.data})
    bundle = context.open_bundle(arguments.bundle)
    task, bench, program = context.task, context.bench, bundle.program
    rows, engine = context.scored(context.examples()), bundle.engine(context.settings, context.cache)

    def outputs(program):
        return chosen(Job(task, program, rows, [], engine, bench.embedder).run())

    first = [Apply(function="first_fit")]
    systems = {
        "greedy, first fit": outputs(
            without(program, "samples", "weigh", "level", "combine", "best", then=first)
        ),
        "no joining": outputs(without(program, "combine")),
        "no samples": outputs(without(program, "samples")),
        "no weighing": outputs(without(program, "weigh")),
        "no levelling": outputs(without(program, "level")),
        "always leading with a question": outputs(program.starting_with("evidence")),
        "bundle": outputs(program),
    }
    opened = selector.Selector.open
    with patch.object(selector.Selector, "open", lambda *given: replace(opened(*given), weights={})):
        systems["consensus for the regression"] = outputs(program)
    replies = [
        [text for each in context.pool if each.dataset == row.dataset for text in each.answers]
        for row in rows
    ]
    fitted = selector.Selector.fit(bench.embedder, task.text, context.pool)
    orders = map(ranked, fitted.scores(list(zip(rows, replies, strict=True))))
    systems["training reply nearest the prediction"] = {
        row.key: texts[order[0]] for row, texts, order in zip(rows, replies, orders, strict=True)
    }

    for name, by_dataset in bench.assess(rows, {}, context.pool).baselines.items():
        print(name, *(f"| {dataset} {scores.score:.3f}" for dataset, scores in by_dataset.items()))
    for name, found in systems.items():
        scores = (
            f"| {dataset} {each.score:.3f}" for dataset, each in bench.assess(rows, found).scores.items()
        )
        words = fmean(len(text.split()) for text in found.values())
        print(name, *scores, f"| distinct {len(set(found.values()))} of {len(rows)} | words {words:.0f}")
    if arguments.out:
        records = (
            {"row": str(row)} | {name: found.get(row.key) for name, found in systems.items()} for row in rows
        )
        write_text(arguments.out, json_lines(records))


if __name__ == "__main__":
    main()
