"""Answering a query from its passages, or saying that they hold no answer."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from harness.downloads import Download, Source
from harness.engines.embedder import Embedder
from harness.errors import InputError, blame
from harness.example import Example, Reference
from harness.files import json_lines, opening, read_records
from harness.metrics.base import Metric, best_of, pooled, ratio
from harness.metrics.baselines import Baseline, rule
from harness.metrics.bleu import corpus_bleu
from harness.metrics.labels import label_metrics
from harness.metrics.overlap import rouge_l_score
from harness.retrieval import best_match
from harness.schema import Id, Record
from harness.tasks.base import Answered, Task
from harness.tasks.msmarco import CREDIT, LICENCE, SERVER
from harness.tasks.shapes import OUTPUT, Found, Shape, Translate
from harness.text import sentences, terms

NO_ANSWER = "No Answer Present."
BETA = 1.2


class Query(Record):
    query_id: Id
    query: str | None = None
    query_type: str = ""
    passages: list[str] = []  # noqa: RUF012
    answers: list[str] | None = None
    well_formed: list[str] = Field([], validation_alias="wellFormedAnswers")

    @field_validator("passages", mode="before")
    @classmethod
    def _texts(cls, value: Any) -> Any:
        """Hugging Face's layout has parallel lists in place of a list of objects."""
        if isinstance(value, list):
            return [each.get("passage_text") if isinstance(each, dict) else each for each in value]
        return value.get("passage_text") if isinstance(value, dict) else value

    @field_validator("well_formed", mode="before")
    @classmethod
    def _absent(cls, value: Any) -> Any:
        return [] if value in ("[]", None) else value


class AnswerOrNone(Shape):
    def assemble(self, example: Example, found: Found) -> str:
        said = str(found[OUTPUT])
        return NO_ANSWER if terms(said)[:2] in ([], ["no", "answer"], ["unanswerable"]) else said

    def translated(self, output: str, example: Example, translate: Translate) -> str:
        return output if output == NO_ANSWER else translate(output)


@cache
def _tokeniser() -> Any:
    from spacy.lang.en import English

    return English().tokenizer


@lru_cache(maxsize=1 << 16)
def _normalised(text: str) -> str:
    return "" if text == NO_ANSWER else " ".join(token.text.strip().lower() for token in _tokeniser()(text))


def _answerable(output: str, answers: Sequence[str]) -> tuple[str, list[str]] | None:
    return None if NO_ANSWER in answers else (_normalised(output), list(map(_normalised, answers)))


def _rouge(output: str, answers: Sequence[str]) -> float:
    return rouge_l_score(
        _normalised(output).split(" "), (_normalised(each).split(" ") for each in answers), BETA
    )


def _count_rouge(output: str, answers: Sequence[str]) -> tuple[float, int]:
    return (0, 0) if NO_ANSWER in answers else (_rouge(output, answers) if output else 0, 1)


def _best_sentence(example: Example) -> str:
    found = [each for passage in example.input.get("passages", ()) for each in sentences(passage)]
    return best_match(example.input.get("query", ""), found).strip() or NO_ANSWER


class Answering(Task):
    name = "msmarco-qa"
    verbatim = ("query_type",)
    teachers = ("direct",)
    learning_rate = 2e-4
    source = Source(
        CREDIT, LICENCE, [Download(f"{SERVER}/msmarco/dev_v2.1.json.gz", "msmarco-qa/dev_v2.1.json.gz")]
    )

    well_formed: bool = Field(
        False, description="msmarco-qa: answer in a whole sentence, where the data does."
    )

    @property
    def shape(self) -> Shape:
        return AnswerOrNone()

    def variables(self, example: Example) -> dict[str, Any]:
        return {"well_formed": self.well_formed}

    def text(self, example: Example) -> str:
        """A file of references alone has no queries: it can be scored against, but not answered."""
        return str(example.input.get("query", example.id))

    def is_split(self, path: Path) -> bool:
        return path.name.lower().endswith(".json.gz") or (
            path.suffix.lower() in (".json", ".jsonl") and '"passage' in opening(path, self.encoding)
        )

    def read(self, split: Path) -> list[Example]:
        queries = list(self._queries(split))
        # In a test split nothing tells which queries have a well-formed answer, so all are answered.
        choosy = self.well_formed and any(row.answers is not None for row in queries)
        examples = []
        for row in queries:
            given = row.answers or ([] if row.answers is None else [NO_ANSWER])
            given = [NO_ANSWER] if NO_ANSWER in given else given  # as the official scorer takes it
            answers = row.well_formed if self.well_formed else given
            fields = (
                row.model_dump(include={"query", "query_type", "passages"}) if row.query is not None else {}
            )
            references = tuple(map(Reference, answers))
            examples.append(Example(self.name, row.query_id, fields, references, bool(answers) or not choosy))
        return examples

    def _queries(self, path: Path) -> Iterator[Query]:
        for place, record in read_records(path, self.encoding):
            if isinstance(record, dict) and isinstance(record.get("query_id"), dict):  # 2.1, by columns
                with blame(f"{place}: a column lacks a row"):
                    rows = {
                        n: {field: column[n] for field, column in record.items()} for n in record["query_id"]
                    }
                yield from (Query.parse(row, f"{path}, row {number}") for number, row in rows.items())
            else:
                yield Query.parse(record, place)

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        answering = label_metrics(["answered"], lambda output: ["answered"] * (output != NO_ANSWER))
        return {
            "rouge_l": pooled(
                f"ROUGE-L|spaCy|beta:{BETA}|answerable", _count_rouge, lambda sums: ratio(*sums)
            ),
            "bleu_1": corpus_bleu("none", 1, _answerable),
            "answerability_f1": answering["micro_f1"],
            "rouge_l_all": best_of(
                "ROUGE-L|a right abstention scores 1", lambda said, right: _rouge(said, [right])
            ),
        }

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        return {"BM25": rule(_best_sentence)}

    def submission(self, answered: Answered, number: int) -> dict[str, str]:
        rows = (
            {"query_id": int(row.id) if row.id.isdecimal() else row.id, "answers": [text]}
            for row, text in answered
        )
        return {"candidates.json": json_lines(rows)}

    def read_submission(self, path: Path) -> list[tuple[str, Any]]:
        rows = list(self._queries(path))
        if several := [row.query_id for row in rows if len(row.answers or ()) > 1]:
            raise InputError(f"{path} has more than one answer for the query {several[0]}")
        return [(row.query_id, row.answers[0] if row.answers else None) for row in rows]
