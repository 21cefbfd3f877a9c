"""HotpotQA (Yang et al., 2018): an answer, and the sentences that support it."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from harness.downloads import Download, Source
from harness.engines.embedder import Embedder
from harness.engines.ranking import ranked
from harness.example import Example, Reference
from harness.files import as_json, opening, read_json, read_records
from harness.metrics.base import Metric, best_of, f_score
from harness.metrics.baselines import Baseline, rule
from harness.metrics.overlap import precision_recall
from harness.retrieval import bm25
from harness.schema import Id, Record
from harness.tasks.base import Answered, Task
from harness.tasks.shapes import OUTPUT, Found, Shape, Structured, Translate, scores, verdicts
from harness.tasks.squad import answer_tokens

SUPPORT = "support"
"""The variable with a score for each sentence."""
FEWEST_FACTS = 2
DEV = "hotpot_dev_distractor_v1.json"
Facts = list[tuple[str, int]]
Agreement = tuple[float, float, float]
"""Exact match, precision and recall."""


class Question(Record):
    id: Id = Field(validation_alias=AliasChoices("_id", "id"))
    question: str
    context: list[tuple[str, list[str]]]
    answer: str | None = None
    supporting_facts: Facts = []  # noqa: RUF012
    type: str = ""
    level: str = ""


class Output(Record):
    answer: str
    sp: Facts


class Predictions(Record):
    answer: dict[str, str]
    sp: dict[str, Facts]


class SupportedAnswer(Structured):
    def variables(self, example: Example) -> dict[str, Any]:
        return {"sentences": _sentences(example)}

    def assemble(self, example: Example, found: Found) -> str:
        given = scores(found, SUPPORT)
        taken = sorted({*ranked(given)[:FEWEST_FACTS], *(at for at, score in enumerate(given) if score > 0)})
        facts = _facts(example)
        return as_json({"answer": found[OUTPUT], "sp": [facts[at] for at in taken]})

    def parts(self, example: Example, output: str) -> Found:
        value = self.value(output)
        return {OUTPUT: value["answer"], SUPPORT: verdicts(_facts(example), value["sp"])}

    def text(self, value: Any) -> str:
        return as_json(Output.parse(value, "the output").model_dump())

    def translated(self, output: str, example: Example, translate: Translate) -> str:
        answer, facts = self.value(output).values()
        answer = answer if answer in ("yes", "no") else translate(answer)
        return as_json({"answer": answer, "sp": [[translate(title), index] for title, index in facts]})


def _sentences(example: Example) -> list[dict[str, Any]]:
    """Empty ones are passed over, but keep their index."""
    return [
        {"title": title, "index": index, "text": text.strip()}
        for title, texts in example.input["context"]
        for index, text in enumerate(texts)
        if text.strip()
    ]


def _facts(example: Example) -> list[list[Any]]:
    return [[sentence["title"], sentence["index"]] for sentence in _sentences(example)]


def _best_sentences(example: Example) -> str:
    """The sentences that best match the question, and the first one's title as the answer."""
    texts = [f"{each['title']} {each['text']}" for each in _sentences(example)]
    facts = [_facts(example)[at] for at in ranked(bm25(example.input["question"], texts))[:FEWEST_FACTS]]
    return as_json({"answer": facts[0][0] if facts else "", "sp": facts})


def _of_answer(output: dict[str, Any], gold: dict[str, Any]) -> Agreement:
    given, wanted = answer_tokens(output["answer"]), answer_tokens(gold["answer"])
    if given != wanted and any(each in (["yes"], ["no"], ["noanswer"]) for each in (given, wanted)):
        return 0, 0, 0
    return given == wanted, *precision_recall(given, wanted)


def _of_support(output: dict[str, Any], gold: dict[str, Any]) -> Agreement:
    given, wanted = (set(map(tuple, each["sp"])) for each in (output, gold))
    return given == wanted, *precision_recall(given, wanted)


def _joint(output: dict[str, Any], gold: dict[str, Any]) -> Agreement:
    answer, support = _of_answer(output, gold), _of_support(output, gold)
    return answer[0] * support[0], answer[1] * support[1], answer[2] * support[2]


def _score(agreement: Callable[[Any, Any], Agreement], measure: str, output: str, reference: str) -> float:
    exact, precision, recall = agreement(json.loads(output), json.loads(reference))
    return exact if measure == "em" else f_score(precision, recall)


class HotpotQa(Task):
    name = "hotpotqa"
    text_field = "question"
    verbatim = ("type", "level")
    teachers = ("direct",)
    learning_rate = 2e-4
    source = Source(
        "Yang et al., Carnegie Mellon, Stanford and Mila",
        "CC BY-SA 4.0",
        [Download(f"http://curtis.ml.cmu.edu/datasets/hotpot/{DEV}", f"hotpotqa/{DEV}")],
    )

    @property
    def shape(self) -> Shape:
        return SupportedAnswer()

    def is_split(self, path: Path) -> bool:
        start = opening(path, self.encoding)
        return path.suffix.lower() in (".json", ".jsonl") and '"question"' in start and '"context"' in start

    def read(self, split: Path) -> list[Example]:
        return [
            Example(
                self.name,
                row.id,
                row.model_dump(mode="json", include={"question", "context", "type", "level"}),
                ()
                if row.answer is None
                else (Reference(as_json({"answer": row.answer, "sp": row.supporting_facts})),),
            )
            for row in (Question.parse(record, place) for place, record in read_records(split, self.encoding))
        ]

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        return {
            prefix + measure: best_of(f"HotpotQA {prefix}{measure}", partial(_score, agreement, measure))
            for prefix, agreement in (("joint_", _joint), ("", _of_answer), ("sp_", _of_support))
            for measure in ("f1", "em")
        }

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        return {"BM25": rule(_best_sentences)}

    def submission(self, answered: Answered, number: int) -> dict[str, str]:
        parts = {part: {example.id: value[part] for example, value in answered} for part in ("answer", "sp")}
        return {"predictions.json": as_json(parts) + "\n"}

    def read_submission(self, path: Path) -> list[tuple[str, Any]]:
        given = Predictions.parse(read_json(path, self.encoding), path)
        ids = {**given.answer, **given.sp}
        return [(id, {"answer": given.answer.get(id, ""), "sp": given.sp.get(id, [])}) for id in ids]
