"""CORGI-PM (Zhang et al., 2023): finding, classifying and rewriting gender bias in Chinese sentences."""

import json
from typing import Any

from harness.engines.embedder import Embedder
from harness.example import Example
from harness.metrics.base import Metric
from harness.metrics.baselines import Baseline, regression, rule
from harness.metrics.bleu import corpus_bleu
from harness.metrics.labels import accuracy, label_metrics
from harness.metrics.overlap import chrf, rouge_l
from harness.selection import guards
from harness.tasks.corgi.sentences import Corgi, Sentence
from harness.tasks.shapes import OUTPUT, Found, Label, Labels, Shape, scores, verdicts

BIASED, UNBIASED = "biased", "unbiased"
TYPES = ("AC", "DI", "ANB")


class Verdict(Label):
    """By a threshold, where a plain label would be the likelier of the two."""

    def constraint(self) -> dict[str, Any]:
        return {}

    def variables(self, example: Example) -> dict[str, Any]:
        return {"labels": [BIASED]}

    def assemble(self, example: Example, found: Found) -> str:
        return BIASED if scores(found)[0] > 0 else UNBIASED

    def parts(self, example: Example, output: str) -> Found:
        return {OUTPUT: verdicts([BIASED], [output])}


class Detection(Corgi):
    name = "corgi-detect"
    field = "is_biased"

    @property
    def shape(self) -> Shape:
        return Verdict([BIASED, UNBIASED])

    def answer(self, row: Sentence) -> str | None:
        return None if row.is_biased is None else BIASED if row.is_biased else UNBIASED

    def recorded(self, value: str) -> bool:
        return value == BIASED

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        of_biased, of_both = (
            label_metrics(labels, lambda output: [output]) for labels in ([BIASED], [BIASED, UNBIASED])
        )
        plain = {measure: of_biased[f"micro_{measure}"] for measure in ("f1", "precision", "recall")}
        return plain | {"macro_f1": of_both["macro_f1"], "accuracy": accuracy}

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        return {"always biased": rule(lambda _: BIASED), "regression": regression(self.text)}


class Classification(Corgi):
    name = "corgi-classify"
    field = "bias_labels"

    @property
    def shape(self) -> Shape:
        return Labels(TYPES)

    def answer(self, row: Sentence) -> list[str] | None:
        return row.bias_labels and [name for name, given in zip(TYPES, row.bias_labels, strict=True) if given]

    def recorded(self, value: list[str]) -> list[int]:
        return [int(name in value) for name in TYPES]

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        found = label_metrics(TYPES, json.loads)
        return {"macro_f1": found["macro_f1"]} | found | {"accuracy": accuracy}

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        return {
            "all types": rule(lambda _: self.shape.text(list(TYPES))),
            "regression": regression(self.text),
        }


class Rewriting(Corgi):
    name = "corgi-rewrite"
    field = "edit_sentence"
    guards = {"blank": guards.blank}  # noqa: RUF012

    def answer(self, row: Sentence) -> str | None:
        return row.edit_sentence

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        characters = rouge_l(lambda text: "".join(text.split()), "characters")
        return {"bleu": corpus_bleu("zh"), "chrf": chrf, "rouge_l": characters}

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        return {"copy": rule(self.text)}
