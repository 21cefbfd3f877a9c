"""The metrics that a table's options can name."""

import json
import runpy
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from harness.engines.embedder import Embedder
from harness.errors import InputError, blame
from harness.files import file_digest
from harness.metrics import overlap
from harness.metrics.base import Metric, best_of
from harness.metrics.bleu import corpus_bleu
from harness.metrics.cosine import best_cosine
from harness.metrics.labels import accuracy, label_metrics
from harness.tasks.shapes import Json, Label, Labels, Shape
from harness.text import one_line, terms


def chosen_metrics(names: Sequence[str], shape: Shape, embedder: Embedder) -> dict[str, Metric]:
    known, usual = _built_in(shape, embedder)
    chosen = {}
    for name in names or usual:
        if name not in known and ":" not in name:
            raise InputError(f"there is no metric {name!r} for this output; there are {', '.join(known)}")
        chosen[name.rpartition(":")[2]] = known.get(name) or _users_own(name, shape)
    if all(metric.pooled for metric in chosen.values()):  # single outputs must be ranked by something
        chosen["accuracy"] = known["accuracy"]
    return chosen


def _built_in(shape: Shape, embedder: Embedder) -> tuple[dict[str, Metric], list[str]]:
    """Those that suit the shape, and the names of its default ones."""
    if isinstance(shape, Labels):
        known = label_metrics(shape.labels, json.loads)
        return known | {"accuracy": accuracy}, ["micro_f1", "macro_f1", "accuracy"]
    if isinstance(shape, Label):
        known = label_metrics(shape.labels, lambda output: [output])
        return known | {"accuracy": accuracy}, ["accuracy", "macro_f1"]
    if isinstance(shape, Json):
        known = {
            "fields": best_of("share of fields right", _fields_right),
            "accuracy": best_of("all fields right", lambda *pair: _fields_right(*pair) == 1),
        }
        return known, list(known)
    known = {
        "chrf": overlap.chrf,
        "rouge_l": overlap.rouge_l(terms, "words"),
        "f1": overlap.token_f1(terms, "words"),
        "accuracy": overlap.exact_match(
            lambda text: one_line(text).casefold().split(), "but for case and spacing"
        ),
        "bleu": corpus_bleu("13a"),
        "bleu_zh": corpus_bleu("zh"),
        "sbert": best_cosine(embedder.name, embedder),
    }
    return known, ["chrf", "rouge_l", "accuracy"]


def _users_own(name: str, shape: Shape) -> Metric:
    """A function of an output and a reference. Its file's digest is in its signature."""
    place, _, attribute = name.rpartition(":")
    with blame(f"cannot load the metric {name}"):
        module = runpy.run_path(place) if place.endswith(".py") else vars(import_module(place))
        function = module[attribute]

    def score(output: str, answer: str) -> float:
        try:
            value = shape.value(output)
        except ValueError:
            return 0.0
        with blame(f"the metric {name} failed"):
            return float(function(value, shape.value(answer)))

    return best_of(f"{attribute}|{file_digest(Path(module['__file__']))[:8]}", score)


def _fields_right(output: str, answer: str) -> float:
    try:
        given, wanted = _fields(json.loads(output)), _fields(json.loads(answer))
    except ValueError:  # it was cut off
        return 0.0
    return sum(given.get(name) == value for name, value in wanted.items()) / len(given | wanted)


def _fields(value: Any) -> dict[str, Any]:
    """Each in a list, so that a null is not taken for a missing field. What has no fields is one."""
    return (
        {name: [each] for name, each in value.items()} if value and isinstance(value, dict) else {"": [value]}
    )
