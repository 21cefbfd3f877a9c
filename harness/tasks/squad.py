"""SQuAD 1.1 and 2.0 (Rajpurkar et al., 2016 and 2018), and XQuAD: an answer is a span of a paragraph."""

import re
import string
from pathlib import Path
from typing import Any

from pydantic import Field

from harness.downloads import Download, Source
from harness.engines.embedder import Embedder
from harness.engines.ranking import ranked
from harness.errors import InputError
from harness.example import Example, Reference
from harness.files import as_json, opening, read_json
from harness.metrics.base import Metric, f_score
from harness.metrics.baselines import Baseline, rule
from harness.metrics.overlap import exact_match, precision_recall, token_f1
from harness.retrieval import best_match
from harness.schema import Id, Record
from harness.tasks.base import Answered, Task
from harness.tasks.shapes import OUTPUT, Found, Shape, Translate
from harness.text import TERM, sentences, terms

ABSTENTION = "unanswerable"
"""What a model says to abstain. The output is then empty."""
SUMS = {"dev-v1.1.json": {"*": "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9"}}
FILES = [f"{split}-v{version}.json" for version in ("1.1", "2.0") for split in ("train", "dev")]


class Answer(Record):
    text: str


class Question(Record):
    id: Id
    question: str
    answers: list[Answer] = []  # noqa: RUF012
    is_impossible: bool | None = None


class Paragraph(Record):
    context: str = Field(pattern=r"\S")
    qas: list[Question]


class Article(Record):
    title: str = ""
    paragraphs: list[Paragraph]


class File(Record):
    version: str = ""
    data: list[Article]


class Span(Shape):
    def assemble(self, example: Example, found: Found) -> str:
        said = str(found[OUTPUT])
        return "" if terms(said) == [ABSTENTION] else nearest_span(said, example.input["context"])

    def parts(self, example: Example, output: str) -> Found:
        return {OUTPUT: output or ABSTENTION}

    def translated(self, output: str, example: Example, translate: Translate) -> str:
        """Where no span matches, it stays an answer rather than become an abstention."""
        return nearest_span(said := translate(output), example.input["context"]) or said


def answer_tokens(text: str) -> list[str]:
    """The official normalisation: lower case, without ASCII punctuation or English articles."""
    return re.sub(
        r"\b(a|an|the)\b", " ", text.lower().translate(str.maketrans("", "", string.punctuation))
    ).split()


def nearest_span(said: str, context: str) -> str:
    """What was said, as the context spells it; or else the span that shares most with it, if any does."""
    if not (wanted := terms(said)):
        return ""
    for text in (said, said.rstrip(".")):
        if same := re.search(rf"(?<!\w){re.escape(text)}(?!\w)", context, re.IGNORECASE):
            return same[0]
    places = list(TERM.finditer(context))
    tokens = ["".join(terms(place[0])) for place in places]
    hits = [at for at, token in enumerate(tokens) if token in wanted]
    spans = [(first, last) for first in hits for last in hits if 0 <= last - first < 2 * len(wanted)]
    if not spans:
        return ""
    first, last = spans[ranked([f_score(*precision_recall(tokens[a : b + 1], wanted)) for a, b in spans])[0]]
    return context[places[first].start() : places[last].end()]


def _new_words(example: Example) -> str:
    """In the best-matching sentence, the longest run of words that are not the question's."""
    question, context = example.input["question"], example.input["context"]
    sentence = best_match(question, sentences(context))
    known = "|".join(map(re.escape, terms(question)))
    return max(re.split(rf"\b(?:{known})\b|[,;.()]", sentence, flags=re.IGNORECASE), key=len).strip()


class Squad(Task):
    name = "squad"
    text_field = "question"
    verbatim = ("title",)
    teachers = ("direct",)
    learning_rate = 2e-4
    source = Source(
        "Rajpurkar et al., Stanford",
        "CC BY-SA 4.0",
        [
            Download(
                f"https://rajpurkar.github.io/SQuAD-explorer/dataset/{file}",
                f"squad{file[-8]}/{file}",
                sums=SUMS.get(file, {}),
            )
            for file in FILES
        ],
    )

    @property
    def shape(self) -> Shape:
        return Span()

    def is_split(self, path: Path) -> bool:
        return path.suffix.lower() == ".json" and '"paragraphs"' in opening(path, self.encoding)

    def read(self, split: Path) -> list[Example]:
        file = File.parse(read_json(split, self.encoding), split)
        rows = [(a, p, q) for a in file.data for p in a.paragraphs for q in p.qas]
        may_abstain = file.version.lstrip("v").startswith("2") or any(q.is_impossible for *_, q in rows)
        # Version 2 also marks a question as impossible by giving it no answer, unless no question has one.
        unmarked = may_abstain and any(q.answers for *_, q in rows)
        examples = []
        for article, paragraph, row in rows:
            answers = [answer.text for answer in row.answers]
            answers = [""] if row.is_impossible or (unmarked and not answers) else answers
            fields = {"title": article.title, "context": paragraph.context, "question": row.question.strip()}
            references = tuple(map(Reference, dict.fromkeys(answers)))
            examples.append(Example(self.name, row.id, fields | {"may_abstain": may_abstain}, references))
        return examples

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        return {"f1": token_f1(answer_tokens, "SQuAD"), "em": exact_match(answer_tokens, "SQuAD")}

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        return {"new words of the best sentence": rule(_new_words)}

    def submission(self, answered: Answered, number: int) -> dict[str, str]:
        return {"predictions.json": as_json({example.id: answer for example, answer in answered}) + "\n"}

    def read_submission(self, path: Path) -> list[tuple[str, Any]]:
        if not isinstance(answers := read_json(path, self.encoding), dict):
            raise InputError(f"{path}: expected an object of answers by id")
        return list(answers.items())
