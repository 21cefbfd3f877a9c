"""Systems that need no LLM. A template is only as good as its lead over them."""

from collections.abc import Callable, Sequence
from statistics import fmean

from harness.engines.embedder import Embedder
from harness.engines.ranking import ranked
from harness.example import Example, shuffled
from harness.metrics.base import Metric
from harness.metrics.scores import row_scores
from harness.text import plain

Baseline = Callable[[Sequence[Example], Sequence[Example]], list[str] | None]
"""From examples of one data set, and its training rows, to their outputs; None if it lacks what it needs."""
Text = Callable[[Example], str]

# The best constant is sought among the references nearest to the centre of this many training rows.
SAMPLED_ROWS = 150
FINALISTS = 20


def rule(answer: Text) -> Baseline:
    """One that needs no training."""
    return lambda asking, _: [answer(example) for example in asking]


def best_constant(metric: Metric, embedder: Embedder) -> Baseline:
    def answer(asking: Sequence[Example], known: Sequence[Example]) -> list[str] | None:
        if not known:
            return None
        references = [row.answers for row in shuffled(known)[:SAMPLED_ROWS]]
        texts = [text for answers in references for text in answers]
        vectors = embedder(texts)
        finalists = [texts[place] for place in ranked(vectors @ vectors.mean(0))[:FINALISTS]]
        scores = row_scores(
            metric, [text for text in finalists for _ in references], references * len(finalists)
        )
        means = [fmean(scores[at : at + len(references)]) for at in range(0, len(scores), len(references))]
        return [finalists[ranked(means)[0]]] * len(asking)

    return answer


def nearest_answer(text: Text, embedder: Embedder) -> Baseline:
    def answer(asking: Sequence[Example], known: Sequence[Example]) -> list[str] | None:
        if not known:
            return None
        vectors = embedder([plain(text(row)) for row in (*known, *asking)])
        return [
            known[ranked(vectors[: len(known)] @ vector)[0]].answers[0] for vector in vectors[len(known) :]
        ]

    return answer


def regression(text: Text) -> Baseline:
    """Logistic regression on character n-grams, in any script. Each distinct output is a class."""

    def answer(asking: Sequence[Example], known: Sequence[Example]) -> list[str] | None:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        if len(set(classes := [row.answers[0] for row in known])) < 2:
            return None
        grams = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), max_features=50_000, sublinear_tf=True)
        model = make_pipeline(grams, LogisticRegression(C=10, max_iter=300))
        outputs: list[str] = (
            model.fit(list(map(text, known)), classes).predict(list(map(text, asking))).tolist()
        )
        return outputs

    return answer
