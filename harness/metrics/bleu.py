"""BLEU (Papineni et al., 2002), of each sentence and of a corpus."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from harness.metrics.base import Metric, pooled
from harness.metrics.cosine import Vectors


def _rows(outputs: Sequence[str], references: Sequence[Sequence[str]], singly: bool) -> list[float]:
    from sacrebleu import BLEU

    scorer = BLEU(tokenize="none", smooth_method="none", force=True)

    def best(output: str, answers: Sequence[str]) -> float:
        streams = [[answer] for answer in answers]
        choices = [[stream] for stream in streams] if singly else [streams]
        return min(1.0, max(float(scorer.corpus_score([output], each).score) for each in choices) / 100)

    return [best(output, answers) for output, answers in zip(outputs, references, strict=True)]


bleu = Metric("sentence BLEU|tok:none|smooth:none|all references at once", partial(_rows, singly=False))
bleu_max = Metric("sentence BLEU|tok:none|smooth:none|best reference", partial(_rows, singly=True))


def corpus_bleu(
    tokeniser: str,
    order: int = 4,
    prepare: Callable[[str, Sequence[str]], tuple[str, Sequence[str]] | None] = lambda *row: row,
) -> Metric:
    """`tokeniser` is sacrebleu's. `prepare` may change a row's texts, or leave the row out."""

    @cache
    def scorer() -> Any:
        from sacrebleu import BLEU

        return BLEU(tokenize=tokeniser, max_ngram_order=order, force=True)

    def count(output: str, answers: Sequence[str]) -> list[float]:
        if not (row := prepare(output, answers)):
            return [0] * (2 + 2 * order)
        found = scorer().corpus_score([row[0]], [[answer] for answer in row[1]])
        if not output.strip():  # as long as the reference and all wrong, or leaving a row out could gain
            return [found.ref_len, found.ref_len, *[0] * order, *[found.ref_len] * order]
        return [found.sys_len, found.ref_len, *found.counts, *found.totals]

    def total(sums: Vectors) -> float:
        length, wanted, *grams = map(round, sums.tolist())
        found = scorer().compute_bleu(
            grams[:order], grams[order:], length, wanted, "exp", max_ngram_order=order
        )
        return min(1.0, float(found.score) / 100)

    return pooled(f"corpus BLEU|tok:{tokeniser}|order:{order}", count, total)
