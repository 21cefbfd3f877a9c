"""Metrics that count what an output shares with a reference."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from harness.metrics.base import Metric, best_of, f_score, ratio

Tokeniser = Callable[[str], Sequence[str]]


def precision_recall(given: Iterable[Hashable], wanted: Iterable[Hashable]) -> tuple[float, float]:
    ours, theirs = Counter(given), Counter(wanted)
    common = (ours & theirs).total()
    return ratio(common, ours.total()), ratio(common, theirs.total())


def exact_match(tokens: Tokeniser, name: str) -> Metric:
    return best_of(f"exact match|{name}", lambda output, answer: tokens(output) == tokens(answer), True)


def token_f1(tokens: Tokeniser, name: str) -> Metric:
    """Where either side has no token, as in an abstention, both must have none."""

    def score(output: str, answer: str) -> float:
        given, wanted = tokens(output), tokens(answer)
        return f_score(*precision_recall(given, wanted)) if given and wanted else given == wanted

    return best_of(f"token F1|{name}", score, True)


def rouge_l_score(output: Sequence[str], answers: Iterable[Sequence[str]], beta: float) -> float:
    """ROUGE-L (Lin, 2004), from the best precision and the best recall over the references."""
    common = [(_longest_common(output, answer), len(answer)) for answer in answers]
    precision = ratio(max(length for length, _ in common), len(output))
    return f_score(precision, max(ratio(*each) for each in common), beta)


def rouge_l(tokens: Tokeniser, name: str) -> Metric:
    return best_of(
        f"ROUGE-L|{name}", lambda output, answer: rouge_l_score(tokens(output), [tokens(answer)], 1)
    )


def _longest_common(left: Sequence[str], right: Sequence[str]) -> int:
    from rapidfuzz.distance import LCSseq

    return LCSseq.similarity(left, right)


def _chrf(outputs: Sequence[str], references: Sequence[Sequence[str]]) -> list[float]:
    from sacrebleu import CHRF

    score = CHRF().sentence_score
    return [
        score(output, list(answers)).score / 100 for output, answers in zip(outputs, references, strict=True)
    ]


chrf = Metric("sentence chrF|order:6|beta:2", _chrf)
