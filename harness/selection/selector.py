"""Choosing among outputs without their references.

A ridge regression predicts, from an input's embedding, the mean embedding of its references; a candidate's
product with that is its expected similarity to them. Where training had no references, the other candidates
stand in for them: minimum-Bayes-risk consensus (Kumar and Byrne, 2004).
"""

import re
import unicodedata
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
COPIED_WORDS = "copied_words.txt"
# A word is taken to be copied if this share of the inputs whose targets have it also do.
COPIED_SHARE = 0.8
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
    copied_words: frozenset[str] = frozenset()
    """Those that the targets take from their input, such as names."""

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
        lists = (
            read_text(file) if file.exists() else "" for file in (path / WORD_PAIRS, path / COPIED_WORDS)
        )
        embedder = Embedder(cache, str(path / "embedder"))
        return cls(embedder, text, weights, *(frozenset(each.split("\n")) for each in lists))

    def knowing(self, lessons: Iterable[tuple[Example, Sequence[str]]]) -> Self:
        """The same selector, for a student that learns these targets."""
        pairs: set[str] = set()
        said, copied = Counter[str](), Counter[str]()
        for example, targets in lessons:
            pairs.update(*map(_word_pairs, targets))
            said.update(own := set(_longer_words(" ".join(targets))))
            copied.update(own - self._absent(example, own))
        words = (word for word, count in said.items() if copied[word] >= COPIED_SHARE * count)
        return replace(self, word_pairs=frozenset(pairs), copied_words=frozenset(words))

    def oddities(self, example: Example, output: str) -> int:
        """Signs of garbled text: a longer word said again, or a word pair in no target nor the input."""
        counts = Counter(_longer_words(output))
        new = _word_pairs(output) - self.word_pairs - _word_pairs(plain(self.text(example)))
        return len(new) + counts.total() - len(counts)

    def inventions(self, example: Example, output: str) -> int:
        """Words that the student has from some other input."""
        return len(self._absent(example, self.copied_words.intersection(terms(output))))

    def _absent(self, example: Example, words: Iterable[str]) -> set[str]:
        """Going by a word's first letters, without accents, so that any form of it counts."""
        given = _unaccented(plain(self.text(example)))
        return {word for word in words if _unaccented(word)[:5] not in given}

    def save(self, path: Path) -> None:
        """With its own embedder, so that a bundle needs no download."""
        self.embedder.save_half(path / "embedder")
        save_file(
            {name: np.ascontiguousarray(each, np.float32) for name, each in self.weights.items()},
            path / WEIGHTS,
        )
        for name, lines in ((WORD_PAIRS, self.word_pairs), (COPIED_WORDS, self.copied_words)):
            write_text(path / name, "\n".join(sorted(lines)))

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


def _longer_words(text: str) -> list[str]:
    return [word for word in terms(text) if len(word) > 3]


def _unaccented(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))


def _word_pairs(text: str) -> set[str]:
    return set(map(" ".join, pairwise(terms(text))))
