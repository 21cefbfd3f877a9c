"""Choosing the solved examples that a prompt shows.

Each way of choosing takes the first few of an order that does not depend on which other rows there are.
A run can therefore store only the shots that it used, and still choose them again.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, repeat

from harness.engines.embedder import Embedder
from harness.engines.ranking import ranked
from harness.errors import InputError, some
from harness.example import Example, Key, Reference, shuffled
from harness.metrics.cosine import Vectors
from harness.prompting.front_matter import Shots
from harness.prompting.templates import Template
from harness.tasks.base import Task
from harness.text import plain


class ShotPicker:
    def __init__(self, template: Template, pool: Sequence[Example], task: Task, embedder: Embedder) -> None:
        self._name, self._task, self._embedder = template.name, task, embedder
        self._settings = template.settings.shots or Shots(count=0)
        self._strategy = self._settings.strategy or template.strategy
        self._pool = sorted((row for row in pool if row.references), key=lambda row: row.key)
        self.used: dict[Key, Example] = {}

    def pick(self, examples: Sequence[Example]) -> dict[Key, list[Example]]:
        """Each example's shots, all from its own data set. It is empty if the template takes none."""
        if not (self._settings.count or self._settings.ids):
            return {}
        picked = {}
        for dataset in dict.fromkeys(example.dataset for example in examples):
            asking = [example for example in examples if example.dataset == dataset]
            pool = [row for row in self._pool if row.dataset == dataset]
            if not pool:
                raise InputError(f"{self._name} needs shots: pass --shots a training split with references")
            texts = {row.key: self._task.identity(row) for row in pool}
            count = len(self._settings.ids) or self._settings.count
            for example, order in zip(asking, self._orders(asking, pool), strict=True):
                own = self._task.identity(example)
                shots = list(islice((row for row in order if texts[row.key] != own), count))
                if len(shots) < count and not self._settings.ids:
                    raise InputError(f"{self._name} needs {count} shots, but {example} has only {len(shots)}")
                # The nearest goes last, next to the example.
                picked[example.key] = shots[::-1] if self._by_embedding else shots
                self.used |= {shot.key: shot for shot in shots}
        return picked

    def reference(self, shot: Example) -> Reference:
        """The one that the prompt shows."""
        return self._own_reply(shot) or shot.references[0]

    @property
    def _by_embedding(self) -> bool:
        return self._settings.choose != "random" and not self._settings.ids

    def _own_reply(self, shot: Example) -> Reference | None:
        return next((reply for reply in shot.references if reply.strategy == self._strategy), None)

    def _orders(self, examples: list[Example], pool: list[Example]) -> Iterator[list[Example]]:
        if ids := self._settings.ids:
            by_id = {row.id: row for row in pool}
            if unknown := [id for id in ids if id not in by_id]:
                raise InputError(f"{self._name}: the shots {some(unknown)} are not usable training rows")
            return repeat([by_id[id] for id in ids], len(examples))
        drawn = self._own_first(shuffled(pool, self._settings.seed))
        if not self._by_embedding:
            return repeat(drawn, len(examples))
        known, targets = self._vectors(pool), self._vectors(examples)
        if self._settings.choose == "cluster":
            # Examples near one centre share its neighbours as shots, and so share a prefix.
            centres = drawn[: self._settings.clusters]
            self.used |= {centre.key: centre for centre in centres}
            places = self._vectors(centres)
            targets = places[[ranked(places @ target)[0] for target in targets]]
        return (self._own_first([pool[place] for place in ranked(known @ target)]) for target in targets)

    def _own_first(self, rows: list[Example]) -> list[Example]:
        return sorted(rows, key=lambda row: self._own_reply(row) is None)

    def _vectors(self, rows: list[Example]) -> Vectors:
        return self._embedder([plain(self._task.text(row)) for row in rows])
