"""Choosing among outputs without their references.

A ridge regression predicts, from an input's embedding, the mean embedding of its references; a candidate's
product with that is its expected similarity to them. Where training had no references, the other candidates
stand in for them: minimum-Bayes-risk consensus (Kumar and Byrne, 2004).
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from harness.engines.embedder import Embedder
from harness.errors import blame
from harness.example import Example
from harness.files import read_text, write_text
from harness.metrics.cosine import Vectors
from harness.store.cache import Cache
from harness.text import plain, terms

SELECTOR = "selector"
"""Its folder, inside a student's."""
WEIGHTS = "ridge.safetensors"
WORD_PAIRS = "word_pairs.txt"
PENALTIES = (0.3, 1.0, 3.0, 10.0, 30.0)
FEWEST_ROWS = 5


@dataclass(frozen=True)
class Selector:
    embedder: Embedder
    text: Callable[[Example], str]
    weights: Mapping[str, Vectors]
    """By data set; the last row is the intercept."""
    word_pairs: frozenset[str] = frozenset()
    """Those of the student's training targets."""

    @classmethod
    def fit(cls, embedder: Embedder, text: Callable[[Example], str], examples: Sequence[Example]) -> Self:
        """Leave-one-out cross-validation sets each data set's penalty."""
        from sklearn.linear_model import RidgeCV

        weights = {}
        for dataset in dict.fromkeys(example.dataset for example in examples):
            rows = [row for row in examples if row.dataset == dataset and row.references]
            if len(rows) >= FEWEST_ROWS:
                answers = embedder([answer for row in rows for answer in row.answers])
                groups = np.split(answers, np.cumsum([len(row.answers) for row in rows])[:-1])
                inputs = embedder([plain(text(row)) for row in rows])
                ridge = RidgeCV(list(PENALTIES)).fit(inputs, [group.mean(0) for group in groups])
                weights[dataset] = (
                    np.vstack([ridge.coef_.T, ridge.intercept_]).astype(np.float32).astype(float)
                )
        return cls(embedder, text, weights)

    @classmethod
    def open(cls, path: Path, text: Callable[[Example], str], cache: Cache) -> Self:
        with blame(f"cannot read the selector in {path}"):
            weights = {name: matrix.astype(float) for name, matrix in load_file(path / WEIGHTS).items()}
        return cls(
            Embedder(cache, str(path / "embedder")),
            text,
            weights,
            frozenset(read_text(path / WORD_PAIRS).split("\n")),
        )

    def knowing(self, targets: Iterable[str]) -> Self:
        return replace(self, word_pairs=frozenset(pair for text in targets for pair in _word_pairs(text)))

    def oddities(self, example: Example, output: str) -> int:
        """Signs of garbled text: a longer word said again, or a word pair in no target nor the input."""
        counts = Counter(word for word in terms(output) if len(word) > 3)
        new = _word_pairs(output) - self.word_pairs - _word_pairs(plain(self.text(example)))
        return len(new) + counts.total() - len(counts)

    def save(self, path: Path) -> None:
        """With its own embedder, so that a bundle needs no download."""
        self.embedder.save_half(path / "embedder")
        save_file(
            {name: np.ascontiguousarray(each, np.float32) for name, each in self.weights.items()},
            path / WEIGHTS,
        )
        write_text(path / WORD_PAIRS, "\n".join(sorted(self.word_pairs)))

    def scores(self, asked: Sequence[tuple[Example, Sequence[str]]]) -> list[list[float]]:
        """For each example, how good each of its outputs is expected to be."""
        texts = list({text: None for row, outputs in asked for text in (plain(self.text(row)), *outputs)})
        vectors = dict(zip(texts, self.embedder(texts), strict=True)) if texts else {}

        def expected(example: Example, outputs: Sequence[str]) -> list[float]:
            own = np.stack([vectors[output] for output in outputs])
            if (weights := self.weights.get(example.dataset)) is None:
                target = own.mean(0)
            else:
                target = vectors[plain(self.text(example))] @ weights[:-1] + weights[-1]
            return (own @ target).tolist()  # type: ignore[no-any-return]

        return [expected(example, outputs) if outputs else [] for example, outputs in asked]


def _word_pairs(text: str) -> set[str]:
    return set(map(" ".join, pairwise(terms(text))))
