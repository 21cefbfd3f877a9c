"""Whether a reply sides with the tweet: a logistic regression on its words and word pairs.

`benchmarks/stance.py` fits and measures it. The weights are whole numbers, so every machine judges alike.
"""

import math
import re
from functools import cache
from itertools import pairwise

from harness.files import packaged_rows

SCALE = 100
INTERCEPT = "<intercept>"
# In log-odds. It leans to refusing: another candidate is cheap, and an endorsement is not.
THRESHOLD = -1.5


def features(reply: str) -> set[str]:
    tokens = re.findall(r"[^\W_]+|\?", reply.casefold())
    return {*tokens, *map(" ".join, pairwise(["<start>", *tokens]))}


def log_odds(reply: str) -> float:
    weights, found = _weights(), features(reply)
    return (
        sum(weights.get(each, 0) for each in found) / math.sqrt(len(found) or 1) + weights[INTERCEPT]
    ) / SCALE


def sides(reply: str) -> bool:
    return log_odds(reply) > THRESHOLD


@cache
def _weights() -> dict[str, int]:
    return {feature: int(weight) for feature, weight in packaged_rows(__package__, "stance.tsv")}
