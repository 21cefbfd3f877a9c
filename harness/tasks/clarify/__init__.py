"""Ranking the questions that would best clarify a Stack Exchange post (Rao and Daumé, 2018)."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from pydantic import Field

from harness.engines.embedder import Embedder
from harness.engines.ranking import DECIMALS, ranked
from harness.errors import InputError
from harness.example import Example, Reference
from harness.files import as_json, digest
from harness.metrics.base import Metric, best_of, ratio
from harness.metrics.baselines import Baseline, rule
from harness.tasks.base import Function, Role, Task
from harness.tasks.clarify import dump, published
from harness.tasks.clarify.dump import Triple, file_in
from harness.tasks.clarify.evpi import evpi
from harness.tasks.shapes import Ranking

# A post's role, by the digest of its id, where no lists say.
SHARES: tuple[Role, ...] = ("train",) * 7 + ("dev",) + ("test",) * 2
POSTS_AT_A_TIME = 256


def _drawn_role(id: str) -> Role:
    return SHARES[int(digest(id), 16) % len(SHARES)]


def _tf_idf(texts: Sequence[str]) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+").fit_transform(texts)


def _with_neighbours(triples: Sequence[Triple]) -> Iterator[list[Triple]]:
    """Each, and then those of the nearest posts."""
    if not triples:
        return
    vectors = _tf_idf([f"{each.title} {each.post}" for each in triples])
    for start in range(0, len(triples), POSTS_AT_A_TIME):
        near = (vectors[start : start + POSTS_AT_A_TIME] @ vectors.T).toarray().round(DECIMALS)
        for own, row in enumerate(near, start):
            row[own] = np.inf
            best = np.flatnonzero(
                row >= np.partition(row, -(count := min(published.COUNT, len(row))))[-count]
            )
            yield [triples[best[place]] for place in ranked(row[best])[:count]]


def _precision(depth: int, output: str, reference: str) -> float:
    return len(set(json.loads(output)[:depth]) & set(json.loads(reference))) / depth


def _average_precision(output: str, reference: str) -> float:
    right = json.loads(reference)
    ranks = [rank for rank, id in enumerate(json.loads(output), 1) if id in right]
    return ratio(sum(hits / rank for hits, rank in enumerate(ranks, 1)), len(right))


class Clarify(Task):
    name = "clarify"
    teachers = ("evpi",)
    learning_rate = 3e-4
    local_options = frozenset({"gold"})

    gold: Literal["original", "best", "valid"] = Field(
        "original", description="clarify: which questions count as right, outside training."
    )

    @property
    def shape(self) -> Ranking:
        return Ranking("candidates")

    @property
    def functions(self) -> Mapping[str, Function]:
        return {"evpi": evpi}

    def text(self, example: Example) -> str:
        return f"{example.input['title']} {example.input['post']}"

    def is_split(self, path: Path) -> bool:
        return any(file_in(path, name) for name in ("Posts.xml", published.POSTS))

    def splits_in(self, path: Path) -> list[Path]:
        return [path / role for role in get_args(Role)] if self.is_split(path) else []

    def read(self, split: Path) -> list[Example]:
        """`split` is a folder, or one of its parts."""
        if split.is_file():
            raise InputError(
                f"{split} is one file, and clarify reads a folder: name {split.absolute().parent}"
            )
        folder, role = (split, None) if self.is_split(split) else (split.parent, self.role(split))
        roles = published.roles(folder, self.encoding)

        def is_asked(triple: Triple) -> bool:
            return role in (None, roles.get(triple.id) if roles else _drawn_role(triple.id))

        if file_in(folder, published.POSTS):
            groups = published.candidates(folder, self.encoding)
        else:  # a training post's candidates are from training posts alone
            triples = self._triples(folder)
            groups = list(_with_neighbours(list(filter(is_asked, triples)) if role == "train" else triples))
        is_own = self.gold == "original" or role == "train"
        judged = None if is_own else published.annotations(folder, self.gold, self.encoding)
        return [
            self._example(group, {0} if judged is None else judged.get(group[0].id))
            for group in groups
            if is_asked(group[0])
        ]

    @cached_property
    def _triples(self) -> Callable[[Path], list[Triple]]:
        return cache(dump.triples)

    def _example(self, group: list[Triple], right: set[int] | None) -> Example:
        """Shuffled and numbered anew, so that neither place nor id gives the original away."""
        own = group[0]
        order = sorted(range(len(group)), key=lambda at: digest(own.id, group[at].question, group[at].answer))
        ids = {at: f"q{number}" for number, at in enumerate(order, 1)}
        candidates = [
            {"id": ids[at], "question": group[at].question, "answer": group[at].answer} for at in order
        ]
        references = () if right is None else (Reference(as_json([ids[at] for at in order if at in right])),)
        return Example(
            self.name, own.id, {"title": own.title, "post": own.post, "candidates": candidates}, references
        )

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        return {"map": best_of(f"average precision|{self.gold}", _average_precision)} | {
            f"p@{depth}": best_of(f"precision at {depth}|{self.gold}", partial(_precision, depth))
            for depth in (1, 3, 5)
        }

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        def by_words(asking: Sequence[Example], _: Sequence[Example]) -> list[str]:
            """Each question's cosine to its post."""
            groups = [
                [self.text(row), *(each["question"] for each in row.input["candidates"])] for row in asking
            ]
            vectors = _tf_idf([text for group in groups for text in group])
            spans = pairwise(accumulate(map(len, groups), initial=0))
            cosines = (
                (vectors[start + 1 : end] @ vectors[start].T).toarray().ravel() for start, end in spans
            )
            return list(map(self.shape.ordered, asking, cosines))

        return {"random": rule(lambda row: as_json(self.shape.ids(row))), "TF-IDF": by_words}
