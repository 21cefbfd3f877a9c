"""Sentence BLEU (Papineni et al., 2002): 4-gram, unsmoothed, on white-space tokens, with case kept."""

from collections.abc import Sequence
from functools import partial

from harness.metrics.base import Metric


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
