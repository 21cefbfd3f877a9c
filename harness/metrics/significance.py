"""Intervals and paired tests over per-row scores. All are seeded, so a verdict never changes."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from harness.engines.ranking import DECIMALS

ALPHA = 0.05
RESAMPLES = 9999
# Bounds the memory that resampling takes.
CELLS = 2_000_000
# From this many rows on, a mean is as good as normal, and resampling would take minutes.
MANY_ROWS = 20_000


def interval(scores: Sequence[float]) -> tuple[float, float]:
    """The mean's 95% percentile bootstrap interval (Efron, 1979)."""
    if min(scores) == max(scores):
        return scores[0], scores[0]
    from scipy import stats

    if len(scores) >= MANY_ROWS:
        low, high = stats.norm.interval(1 - ALPHA, fmean(scores), stats.sem(scores))
        return float(low), float(high)
    batch = max(1, CELLS // len(scores))
    found = stats.bootstrap(
        (scores,), np.mean, n_resamples=RESAMPLES, batch=batch, method="percentile", rng=0
    )
    return float(found.confidence_interval.low), float(found.confidence_interval.high)


def p_value(differences: Sequence[float], alternative: str = "two-sided") -> float:
    """Of a mean difference of 0, by flipping the signs of rows at random (Noreen, 1989)."""
    from scipy import stats

    if len(differences) < 2:
        return 1.0
    if len(differences) >= MANY_ROWS and min(differences) < max(differences):
        return float(stats.ttest_1samp(differences, 0, alternative=alternative).pvalue)
    found = stats.permutation_test(
        (differences,),
        np.mean,
        permutation_type="samples",
        n_resamples=RESAMPLES,
        batch=max(1, CELLS // len(differences)),
        alternative=alternative,
        rng=0,
    )
    return float(found.pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for their number (Holm, 1979), so that any false claim has a chance of at most ALPHA."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(value)) for value in corrected]


def paired(a: Sequence[float], b: Sequence[float]) -> dict[str, Any]:
    """How system a did against b on the same rows."""
    differences = [round(left - right, DECIMALS) for left, right in zip(a, b, strict=True)]
    low, high = interval(differences)
    return {
        "n": len(differences),
        "difference": fmean(differences),
        "low": low,
        "high": high,
        "wins": sum(difference > 0 for difference in differences),
        "ties": differences.count(0),
        "losses": sum(difference < 0 for difference in differences),
        "p": p_value(differences),
    }


def with_verdicts(tests: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """`paired` tests that also name their systems "a" and "b", judged as one family."""
    judged = []
    for test, p in zip(tests, holm([test["p"] for test in tests]), strict=True):
        better = test["a"] if test["difference"] > 0 else test["b"]
        judged.append(
            test | {"p": p, "verdict": f"{better} is better" if p < ALPHA else "no clear difference"}
        )
    return judged
