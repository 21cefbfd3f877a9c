"""Putting a query's passages in order."""

import csv
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from harness.downloads import Download, Source
from harness.engines.embedder import Embedder
from harness.errors import InputError, some
from harness.example import Example, Reference
from harness.files import as_json, opening, read_lines
from harness.metrics.base import Metric, best_of
from harness.metrics.baselines import Baseline, rule
from harness.progress import note
from harness.retrieval import bm25
from harness.spool import Spool, Spooled
from harness.tables import TITLE_ROWS
from harness.tasks.base import Answered, Task
from harness.tasks.msmarco import CREDIT, LICENCE, SERVER
from harness.tasks.shapes import Ranking

DEPTH = 10
LOWEST_RANK = 100_000


def _reciprocal_rank(output: str, reference: str) -> float:
    relevant = json.loads(reference)
    return next((1 / rank for rank, id in enumerate(json.loads(output)[:DEPTH], 1) if id in relevant), 0.0)


class Reranking(Task):
    name = "msmarco-rerank"
    teachers = ("relevance",)
    learning_rate = 2e-4
    local_options = frozenset({"qrels"})
    source = Source(
        CREDIT,
        LICENCE,
        [
            Download(f"{SERVER}/msmarcoranking/top1000.dev.tar.gz", "msmarco-rerank", ["top1000.dev*"]),
        ],
    )

    qrels: Path | None = Field(
        None, description="msmarco-rerank: the judgements; by default, beside the data."
    )

    @property
    def shape(self) -> Ranking:
        return Ranking("passages")

    def text(self, example: Example) -> str:
        """A query that is judged but has no passages is known only by its id."""
        return str(example.input["query"] or example.id)

    def is_split(self, path: Path) -> bool:
        lines = opening(path, self.encoding).split("\n")[:TITLE_ROWS]
        return any(line.strip().count("\t") >= 3 for line in lines) and "qrels" not in path.name.lower()

    def read(self, split: Path) -> list[Example]:
        """A line at a time, in any order of queries. The passages wait on disk until they are asked for."""
        queries: dict[str, str] = {}
        passages: dict[str, Spooled] = defaultdict(partial(Spooled, Spool()))
        for _, (query_id, id, query, text) in self._rows(split, "qid, pid, query, passage", "\t"):
            queries.setdefault(query_id, query)
            passages[query_id].append({"id": id, "text": text})
        for query_id, own in passages.items():
            [(id, count)] = Counter(passage["id"] for passage in own).most_common(1)
            if count > 1:
                raise InputError(f"{split}: the query {query_id} has the passage {id} twice")
        relevant: dict[str, list[str]] = defaultdict(list)
        if qrels := self._judgements(split):
            for _, (query_id, _, id, grade) in self._rows(qrels, "qid, 0, pid, relevance"):
                if grade != "0" and id not in relevant[query_id]:
                    relevant[query_id].append(id)
            absent = {id: "" for id in relevant if id not in queries}
            if self.role(split) in (None, self.role(qrels)):  # they count, as in the official mean
                queries |= absent
            elif absent:
                note(
                    f"{qrels} names no split, so its {len(absent)} queries that {split} lacks are not counted"
                )
        return [
            Example(
                self.name,
                id,
                {"query": query, "passages": passages[id]},
                (Reference(as_json(relevant[id])),) if id in relevant else (),
            )
            for id, query in queries.items()
        ]

    def _judgements(self, split: Path) -> Path | None:
        role = self.role(split)
        if self.qrels and (role is None or self.role(self.qrels) in (None, role)):
            return self.qrels
        beside = sorted(
            file for file in split.absolute().parent.iterdir() if file.name.lower().startswith("qrels")
        )
        found = [file for file in beside if self.role(file) == role] or [
            f for f in beside if not self.role(f)
        ]
        if len(found) > 1:
            raise InputError(f"{some(map(str, found))} could each judge {split}: name one with --qrels")
        return next(iter(found), None)

    def _rows(
        self, path: Path, columns: str, separator: str | None = None
    ) -> Iterator[tuple[str, list[str]]]:
        """With quoting off, as passages hold stray quotes, unless the line's first id is in quotes too."""
        count, is_top = len(columns.split(",")), True
        titles: list[str] = []
        for place, line in read_lines(path, self.encoding):
            parts = (
                next(csv.reader([line], delimiter="\t")) if line.startswith('"') else line.split(separator)
            )
            cells = list(filter(None, map(str.strip, parts)))
            if len(cells) == count:
                is_top = False
                yield from [(place, cells)] * (cells[0].lower() != "qid")
            elif is_top and len(titles) < TITLE_ROWS:
                titles.append(place)
            elif cells:
                raise InputError(f"{titles[0] if is_top else place}: expected {columns}, parted by tabs")
        if titles and is_top:
            raise InputError(f"{titles[0]}: expected {columns}, parted by tabs")
        if titles:
            note(f"{titles[0]}: passing over {len(titles)} lines that are not {columns}")

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        return {f"mrr@{DEPTH}": best_of(f"reciprocal rank|depth:{DEPTH}", _reciprocal_rank)}

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        def by_words(row: Example) -> str:
            return self.shape.ordered(
                row, bm25(row.input["query"], [each["text"] for each in row.input["passages"]])
            )

        return {"file order": rule(lambda row: as_json(self.shape.ids(row))), "BM25": rule(by_words)}

    def submission(self, answered: Answered, number: int) -> dict[str, str]:
        lines = (f"{row.id}\t{id}\t{rank}\n" for row, ids in answered for rank, id in enumerate(ids, 1))
        return {"ranking.tsv": "".join(lines)}

    def read_submission(self, path: Path) -> list[tuple[str, Any]]:
        ranks: dict[str, dict[int, str]] = defaultdict(dict)
        for place, (query_id, id, rank) in self._rows(path, "qid, pid, rank"):
            if not (rank.isdecimal() and 0 < int(rank) <= LOWEST_RANK) or int(rank) in ranks[query_id]:
                raise InputError(f"{place}: a rank is from 1 to {LOWEST_RANK:,}, and a query has each once")
            ranks[query_id][int(rank)] = id
        # A rank that is skipped still counts.
        return [
            (
                query_id,
                [
                    ids.get(rank, f"nothing at {rank}")
                    for rank in sorted({*ids, *range(1, min(max(ids), DEPTH))})
                ],
            )
            for query_id, ids in ranks.items()
        ]
