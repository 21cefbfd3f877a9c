"""Whether a reply sides with the tweet: a logistic regression on its words and word pairs.

`benchmarks/stance.py` fits and measures it. The weights are whole numbers, so every machine judges alike.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from harness.example import Example
from harness.files import packaged_rows

SCALE = 100
INTERCEPT = "<intercept>"
NEGATIONS = {"not", "no", "never", "nothing", "nobody", "t", "cannot", "nunca", "nadie", "nada", "ni"}


def wording(reply: str) -> set[str]:
    tokens = re.findall(r"[^\W_]+|\?", reply.casefold())
    return {*tokens, *map(" ".join, pairwise(["<start>", *tokens]))}


def wording_in_scope(reply: str) -> set[str]:
    """Also each word with whether it is asked and whether it is denied, as either turns a claim around."""
    found = wording(reply)
    for sentence in re.findall(r"[^.?!]+[.?!]?", reply.casefold()):
        asked, denied = sentence.endswith("?"), False
        for word in re.findall(r"[^\W_]+", sentence):
            found.add(f"{'?' * asked}{'!' * denied}:{word}")
            denied ^= word in NEGATIONS
    return found


@dataclass
class Stance:
    file: str
    features: Callable[[str], set[str]]
    threshold: float
    """In log-odds. It leans to refusing: another candidate is cheap, and an endorsement is not."""

    def __call__(self, reply: str, _: Example) -> bool:
        return self.log_odds(reply) > self.threshold

    def log_odds(self, reply: str) -> float:
        weights, found = self._weights, self.features(reply)
        total = sum(weights.get(each, 0) for each in found)
        return (total / math.sqrt(len(found) or 1) + weights[INTERCEPT]) / SCALE

    @cached_property
    def _weights(self) -> dict[str, int]:
        return {feature: int(weight) for feature, weight in packaged_rows(__package__, self.file)}


ENDORSES = Stance("endorses.tsv", wording_in_scope, -1.0)
SIDES = Stance("sides.tsv", wording, -1.5)
