"""The expected value of perfect information (Rao and Daumé, 2018), from a teacher and embeddings."""

import numpy as np

from harness.errors import InputError
from harness.example import Example
from harness.tasks.base import Tools
from harness.tasks.shapes import Found, scores

# Cosines lie close together, so an answer's probability falls steeply with its distance.
SHARPNESS = 10


def evpi(example: Example, found: Found, tools: Tools) -> list[float]:
    """A question's value is the sum, over all the answers, of each one's probability times its utility.

    `expected` holds the teacher's answer to each question, and the main template's scores are the utilities.
    The values are given as log-odds, of which about the best is above 0.
    """
    candidates = example.input["candidates"]
    if len(expected := found.get("expected", ())) != len(candidates):
        raise InputError("`evpi` needs `expected`, from a template that answers `each` of the candidates")
    texts = [*expected, *(each[part] for part in ("question", "answer") for each in candidates)]
    predicted, questions, answers = np.split(tools.embedder(texts), 3)
    weights = np.exp(-SHARPNESS * (1 - predicted @ answers.T)) * np.clip(questions @ questions.T, 0, None)
    utilities = 1 / (1 + np.exp(-np.array(scores(found))))
    values = weights @ utilities / weights.sum(1)
    # Rounded far above float64's noise, so that every machine stores the same numbers.
    odds: list[float] = (2 * (values - values.mean()) / (values.std() + 1e-6) - 2).round(4).tolist()
    return odds
