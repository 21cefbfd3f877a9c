"""Systems that need no LLM. A template is only as good as its lead over them."""

from collections.abc import Sequence
from statistics import fmean

from harness.engines.embedder import Embedder
from harness.engines.ranking import ranked
from harness.example import Example, Key
from harness.files import digest
from harness.metrics.base import Metric
from harness.metrics.scores import row_scores
from harness.text import plain

# The best constant is sought among the references nearest to the centre of this many training rows.
SAMPLED_ROWS = 150
FINALISTS = 20


def baselines(
    examples: Sequence[Example], pool: Sequence[Example], field: str, metric: Metric, embedder: Embedder
) -> dict[str, dict[Key, str]]:
    """Outputs by baseline. Those that learn use only training rows that are not among `examples`."""
    scored = [example for example in examples if example.references]
    own = {example.key for example in scored}
    outputs = {"echo": {example.key: example.input[field] for example in scored}}
    for dataset in dict.fromkeys(example.dataset for example in scored):
        asking = [example for example in scored if example.dataset == dataset]
        if known := [row for row in pool if row.dataset == dataset and row.references and row.key not in own]:
            constant = _best_constant(known, metric, embedder)
            outputs.setdefault("best constant", {}).update({example.key: constant for example in asking})
            vectors = embedder([plain(row.input[field]) for row in (*known, *asking)])
            outputs.setdefault("nearest training answer", {}).update(
                (example.key, known[ranked(vectors[: len(known)] @ vector)[0]].answers[0])
                for example, vector in zip(asking, vectors[len(known) :], strict=True)
            )
    return outputs


def _best_constant(pool: Sequence[Example], metric: Metric, embedder: Embedder) -> str:
    references = [row.answers for row in sorted(pool, key=lambda row: digest(row.key))[:SAMPLED_ROWS]]
    texts = [text for answers in references for text in answers]
    vectors = embedder(texts)
    finalists = [texts[place] for place in ranked(vectors @ vectors.mean(0))[:FINALISTS]]
    scores = row_scores(metric, [text for text in finalists for _ in references], references * len(finalists))
    means = [
        fmean(scores[start : start + len(references)]) for start in range(0, len(scores), len(references))
    ]
    return finalists[ranked(means)[0]]
