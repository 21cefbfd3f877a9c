"""ContraHate: argued replies to hateful tweets, in English and Spanish."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from harness.engines.embedder import Embedder
from harness.errors import InputError
from harness.example import Example
from harness.metrics.base import Metric
from harness.metrics.bleu import bleu, bleu_max
from harness.metrics.cosine import best_cosine
from harness.metrics.word_vectors import word_vectors
from harness.tasks.base import Task
from harness.tasks.contrahate import replies, tweets
from harness.tasks.contrahate.guards import GUARDS, language_of

LANGUAGE_NAMES = {"en": "ingles", "es": "castellano"}


class ContraHate(Task):
    name = "contrahate"
    text_field = "text"
    guards = GUARDS
    teachers = ("deny-stereotype", "evidence", "deny-conclusion")
    most_runs = 3
    offensive = True
    scoring_options = frozenset({"word_vectors"})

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
        return [split for split in splits if not self.language or _language(split) in (self.language, None)]

    def read(self, split: Path) -> list[Example]:
        if not (language := self.language or _language(split)):
            raise InputError(f"cannot tell the language of {split}: pass --language")
        return [
            Example(
                language,
                tweet.id,
                {"text": tweet.text, "language": language, **(tweet.argument if self.track == 2 else {})},
                tweet.replies,
                tweet.argumentative,
            )
            for tweet in tweets.read_folder(split)
        ]

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        return {
            "sbert": best_cosine(embedder.name, embedder),
            "bleu": bleu,
            "bleu_max": bleu_max,
            "word_vectors": word_vectors(self.word_vectors, embedder.cache),
        }

    def submission(self, dataset: str, outputs: Mapping[str, str], number: int) -> dict[str, str]:
        stem = f"Tarea{self.track or 1}_{LANGUAGE_NAMES[dataset]}" + (f"_{number}" if number > 1 else "")
        return {f"{stem}.csv": replies.write(outputs, ","), f"{stem}.tsv": replies.write(outputs, "\t")}

    def read_submission(self, path: Path) -> list[tuple[str, str]]:
        return replies.read(path)


def _language(split: Path) -> str | None:
    return language_of(" ".join(tweet.text for tweet in tweets.read_folder(split)))
