"""Searching for a better template: racing many, or tuning one."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from harness.engines.base import Engine
from harness.errors import InputError
from harness.example import Example, shuffled
from harness.files import write_text
from harness.metrics.significance import paired, with_verdicts
from harness.prompting.front_matter import Shots
from harness.prompting.library import SUFFIX
from harness.prompting.templates import Template
from harness.selection.race import race
from harness.selection.tuning import Tuner
from retort.api.prompting import check_writable
from retort.context import Context, StrPath


@dataclass(frozen=True)
class Tuning:
    path: Path | None
    """None if no change beat the template."""
    gain: pl.DataFrame


def sweep(
    *templates: StrPath,
    counts: Sequence[int] = (),
    choices: Sequence[str] = (),
    against: Sequence[str] = (),
    **options: Any,
) -> pl.DataFrame:
    """Race every mix of template, shot count, shot choice and model, on each data set. Winners come first."""
    with closing(Context(options)) as context:
        settings, found = context.settings, context.templates(templates)
        examples = context.scored(context.examples_for(found))
        arms: dict[str, tuple[Template, Engine]] = {}
        axes = {key: values for key, values in (("count", counts), ("choose", choices)) if values}
        for model, template, mix in product([settings.model, *against], found, product(*axes.values())):
            changes = dict(zip(axes, mix, strict=True))
            shots = (template.settings.shots or Shots()).model_dump(exclude={"ids"}, exclude_unset=True)
            name = [template.name.removesuffix(SUFFIX), *(f"{key}={value}" for key, value in changes.items())]
            name += [f"model={model}"] if against else []
            arms[" ".join(name)] = (
                template.changed(shots=shots | changes) if changes else template,
                context.teacher(model),
            )
        for template, engine in arms.values():  # bad input is found before the race starts
            context.job(template, examples, engine)

        records = []
        for dataset in dict.fromkeys(example.dataset for example in examples):
            rows = [example for example in examples if example.dataset == dataset]
            entrants = {name: arm for name, arm in arms.items() if arm[0].own(rows)}
            if partly := [name for name, (template, _) in entrants.items() if template.own(rows) != rows]:
                raise InputError(f"{partly[0]} applies to only some of the rows that it would be raced on")
            results = race(
                {name: partial(_scores, context, *arm) for name, arm in entrants.items()}, rows, settings.seed
            )
            records += [
                {"dataset": dataset, "place": place, "arm": name, "n": len(scores), "score": fmean(scores)}
                for place, (name, scores) in enumerate(results.items(), 1)
            ]
        return pl.DataFrame(records)


def tune(
    template: StrPath, *, out: StrPath | None = None, budget: int = 8, rows: int = 32, **options: Any
) -> Tuning:
    """Try `budget` changes on `rows` training rows, write the best, and measure it on the data."""
    with closing(Context(options)) as context:
        settings, found = context.settings, context.templates([template])
        unseen = context.scored(context.examples_for(found))
        original, *others = (each for each in found if each.own(unseen))
        if others or len({example.dataset for example in unseen}) > 1:
            raise InputError(f"tune takes one template and one data set, and {template} covers more")
        if budget < 1 or rows < 1:
            raise InputError("the budget and the rows must be at least 1")
        name = f"{original.name.removesuffix(SUFFIX)}-tuned{SUFFIX}"
        path = Path(out or context.folder / "prompts" / context.task.name / name)
        if path.exists() and not settings.force:
            raise InputError(f"{path} exists: name another file, or pass --force")
        check_writable(path)

        held = {example.key for example in unseen}
        pool = [
            row
            for row in context.pool
            if row.references and row.dataset == unseen[0].dataset and row.key not in held
        ]
        pool = shuffled(original.own(pool), "tune", settings.seed)
        fixed = original.settings.shots.ids if original.settings.shots else ()
        search = [row for row in pool if row.id not in fixed][: min(rows, len(pool) // 2)]
        if not search:
            raise InputError("tune searches on training rows with references: pass --shots a training split")
        engine = context.teacher()
        context.job(original, unseen)
        shots = [row for row in pool if row not in search]
        tuner = Tuner(context.bench, engine, search, shots, settings.seed, settings.max_tokens)
        best = tuner.search(original, budget)
        if best is not original:
            write_text(path, best.sources[best.name])
        test = paired(*(_scores(context, each, engine, unseen) for each in (best, original)))
        gain = pl.DataFrame(with_verdicts([{"a": "tuned", "b": "original", **test}]))
        return Tuning(None if best is original else path, gain)


def _scores(context: Context, template: Template, engine: Engine, rows: Sequence[Example]) -> list[float]:
    context.close(but=engine)  # one model at a time fits in memory
    job = context.calibrated(context.job(template, rows, engine))
    return [score for _, score in context.bench.trial(job)]
