"""ContraHate: argued replies to hateful tweets, in English and Spanish."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from harness.downloads import Download, Source
from harness.engines.embedder import Embedder
from harness.errors import InputError
from harness.example import Example, Reference
from harness.metrics.base import Metric
from harness.metrics.baselines import Baseline, best_constant, nearest_answer, rule
from harness.metrics.bleu import bleu, bleu_max
from harness.metrics.cosine import best_cosine
from harness.metrics.word_vectors import word_vectors
from harness.tasks.base import Answered, Task
from harness.tasks.contrahate import replies, tweets, written
from harness.tasks.contrahate.guards import GUARDS, STORED_GUARDS, language_of
from harness.tasks.shapes import Translate
from harness.text import plain

LANGUAGE_NAMES = {"en": "ingles", "es": "castellano"}
SUMS = {
    "train_dataset/hate_tweet_*": "e157ccefa0465bb3177f65499e379fb058589d50168045edc113163ddbf4122e",
    "dev_dataset/hate_tweet_*": "a5c0706bb6e8ed4f130014baad7344cdc4dc8c14e89ec1bb5f0e7e714f3a9dbc",
    "train_dataset_sp/hate_tweet_*": "4213ee0cc31d8a9578a13ac0d7198a9cc3acb086139de8fb6927c9bd722d3483",
    "dev_dataset_sp/hate_tweet_*": "a38817f7311a37fb078f9167d99c8fa683e386a225c0bbf426ff0fa8558b9ee2",
}
SOURCE = Source(
    "Furman et al., Universidad Nacional de Córdoba, on tweets from HatEval",
    "none is stated",
    [
        Download(
            "https://github.com/DamiFur/brat-annotations-argumentation-schemes/archive/"
            "7570bd441e6a89a75e33a001f74d0a8110f5eab4.tar.gz",
            "contrahate",
            ["datasets_ContraHate/*/*/hate_tweet_*"],
            SUMS,
        )
    ],
)


class ContraHate(Task):
    name = "contrahate"
    verbatim = ("language", *tweets.TYPES)
    guards = GUARDS
    stored_guards = STORED_GUARDS
    teachers = ("evidence",)
    open_ended = True
    source = SOURCE
    most_runs = 3
    offensive = True
    local_options = frozenset({"word_vectors"})

    language: Literal["en", "es"] | None = Field(None, description="Only this language; by default, all.")
    track: int | None = Field(
        None, ge=1, le=2, description="2 adds the argument annotations. By default 1; both in a submission."
    )
    word_vectors: str | None = Field(None, description="A file of word vectors, or `hub` for GloVe Twitter.")

    def variants(self) -> list[Self]:
        return [self] if self.track else [self.model_copy(update={"track": track}) for track in (1, 2)]

    @property
    def label(self) -> str:
        return f"track{self.track or 1}"

    def is_split(self, path: Path) -> bool:
        return path.is_dir() and bool(tweets.annotation_files(path.iterdir()))

    def wanted(self, splits: list[Path]) -> list[Path]:
        # A split that is there in both formats is read from CoNLL, which the organisers score against.
        conll = {split.name for split in splits if not tweets.is_brat(split)}
        splits = [split for split in splits if not tweets.is_brat(split) or split.name not in conll]
        return [
            split for split in splits if not self.language or self._language(split) in (self.language, None)
        ]

    def read(self, split: Path) -> list[Example]:
        if not (language := self.language or self._language(split)):
            raise InputError(f"cannot tell the language of {split}: pass --language")
        return [
            Example(
                language,
                tweet.id,
                {"text": tweet.text, "language": language, **(tweet.argument if self.track == 2 else {})},
                tweet.replies,
                tweet.argumentative,
            )
            for tweet in tweets.read_folder(split, self.encoding)
        ]

    def translated(self, example: Example, language: str, translate: Translate) -> Example:
        if language not in LANGUAGE_NAMES:
            raise InputError(f"{self.name} has only the languages {' and '.join(LANGUAGE_NAMES)}")
        new = super().translated(example, language, lambda text: translate(plain(text)))
        return replace(new, dataset=language, input=new.input | {"language": language})

    def adopted(self, example: Example) -> Example | None:
        if self.language not in (None, example.dataset):
            return None
        shown = example.input if self.track == 2 else ("text", "language")
        return replace(example, input={field: example.input[field] for field in shown})

    def written(self, example: Example) -> list[Reference]:
        return written.replies_to(self.text(example))

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        return {
            "sbert": best_cosine(embedder.name, embedder),
            "bleu": bleu,
            "bleu_max": bleu_max,
            "word_vectors": word_vectors(self.word_vectors, embedder.cache),
        }

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        return {
            "echo": rule(self.text),
            "best constant": best_constant(metric, embedder),
            "nearest training answer": nearest_answer(self.text, embedder),
        }

    def submission(self, answered: Answered, number: int) -> dict[str, str]:
        dataset, outputs = answered[0][0].dataset, {example.id: reply for example, reply in answered}
        stem = f"Tarea{self.track or 1}_{LANGUAGE_NAMES[dataset]}" + (f"_{number}" if number > 1 else "")
        return {f"{stem}.csv": replies.write(outputs, ","), f"{stem}.tsv": replies.write(outputs, "\t")}

    def read_submission(self, path: Path) -> list[tuple[str, str]]:
        return replies.read(path, self.encoding)

    def _language(self, split: Path) -> str | None:
        return language_of(" ".join(tweet.text for tweet in tweets.read_folder(split, self.encoding)))
