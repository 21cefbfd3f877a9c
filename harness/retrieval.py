"""Which texts match a query, by their words."""

import math
from collections import Counter
from collections.abc import Sequence

from harness.engines.ranking import ranked
from harness.text import terms

K1, B = 1.2, 0.75


def bm25(query: str, texts: Sequence[str]) -> list[float]:
    """Okapi BM25 (Robertson et al., 1995), with these texts as the whole collection."""
    counts = [Counter(terms(text)) for text in texts]
    mean_length = sum(each.total() for each in counts) / max(len(texts), 1) or 1
    holding = {term: sum(term in each for each in counts) for term in terms(query)}
    weights = {term: math.log((len(texts) + 1) / (count + 0.5)) for term, count in holding.items()}

    def score(own: Counter[str]) -> float:
        damping = K1 * (1 - B + B * own.total() / mean_length)
        return sum(weight * own[term] * (K1 + 1) / (own[term] + damping) for term, weight in weights.items())

    return [score(each) for each in counts]


def best_match(query: str, texts: Sequence[str]) -> str:
    return texts[ranked(bm25(query, texts))[0]] if texts else ""
