"""The cosine between an output and its nearest reference, under any embedding of texts."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from harness.engines.ranking import DECIMALS
from harness.metrics.base import Metric

Vectors = NDArray[np.float64]


def best_cosine(name: str, embed: Callable[[list[str]], Vectors]) -> Metric:
    def rows(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> list[float]:
        texts = list(dict.fromkeys([*outputs, *(answer for answers in references for answer in answers)]))
        vectors = embed(texts)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        unit = dict(zip(texts, vectors / np.where(lengths, lengths, 1), strict=True))
        # An embedding's last bits depend on its batch, and so on what the cache already held.
        return [
            round(max(float(unit[output] @ unit[answer]) for answer in answers), DECIMALS)
            for output, answers in zip(outputs, references, strict=True)
        ]

    return Metric(f"cosine|{name}|best reference", rows)
