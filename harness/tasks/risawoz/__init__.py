"""X-RiSAWOZ (Moradshahi et al., 2023): a dialogue agent that looks things up, in six languages."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from harness.downloads import Download, Source
from harness.engines.embedder import Embedder
from harness.errors import InputError
from harness.example import Example, Key
from harness.files import as_json, opening
from harness.metrics.base import Metric
from harness.metrics.baselines import Baseline, nearest_answer, rule
from harness.tasks.base import Answered, Function, Review, Role, Task
from harness.tasks.risawoz import checking, database, dialogues, translating, turns
from harness.tasks.risawoz.bridge import Bridge
from harness.tasks.risawoz.metrics import SILENCE, dialogue_metrics
from harness.tasks.shapes import Shape, Translate

ARCHIVE = "https://github.com/stanford-oval/dialogues/archive/a2d317843b2c92338112bc56fc279b73a01fb66f.tar.gz"


class Risawoz(Task):
    name = "risawoz"
    text_field = "user"
    teachers = ("few-shot",)
    checkpoint_by = ("jga", "da_accuracy", "bleu")
    local_options = frozenset({"databases"})
    source = Source(
        "Moradshahi et al., Stanford, from Quan et al.'s RiSAWOZ",
        "BSD 3-Clause",
        [Download(ARCHIVE, "risawoz", ["original/*.json", "db_*/*.json", "mappings/*.json"])],
    )

    language: str | None = Field(None, pattern="^[a-z]+$", description="Only this language; by default, all.")
    full: bool = Field(False, description="risawoz: each step gets the model's own outputs, not gold ones.")
    zero_shot: bool = Field(False, description="risawoz: train only on other languages, or translations.")
    databases: Path | None = Field(
        None, description="risawoz: the folder of db_en, mappings and so on; by default, the data's."
    )

    @model_validator(mode="after")
    def _has_target(self) -> Self:
        if self.zero_shot and not self.language:
            raise ValueError("`zero_shot` needs the `language` to keep out of training")
        return self

    @property
    def shape(self) -> Shape:
        return turns.AgentTurn()

    @property
    def label(self) -> str:
        return "conversation" if self.full else "turns"

    @property
    def functions(self) -> Mapping[str, Function]:
        return {name: partial(turns.own if self.full else turns.given, name) for name in turns.FUNCTIONS}

    def beside(self, data: Path) -> Self:
        if self.databases and not self.databases.is_dir():
            raise InputError(f"{self.databases} is no folder")
        return self.model_copy(
            update={"databases": self.databases or (data if data.is_dir() else data.parent)}
        )

    @cached_property
    def resources(self) -> Mapping[str, str]:
        if not (folder := self.databases):
            return {}
        languages = {path.name.removeprefix("db_") for path in folder.glob("db_*")}
        languages |= {path.name.partition("2")[0] for path in folder.glob("mappings/*2canonical*")}
        texts = {
            each: database.packed(folder, each) for each in sorted(languages) if self.language in (None, each)
        }
        return {database.resource(language): text for language, text in texts.items() if text}

    def identity(self, example: Example) -> str:
        """The languages hold translations of the same dialogues."""
        return str(example.input["dialogue"])

    def previous(self, example: Example) -> Key | None:
        turn = example.input["turn"]
        return (
            (example.dataset, f"{example.id.rpartition('/')[0]}/{turn - 1}") if self.full and turn else None
        )

    def following(self, example: Example, output: str) -> Example:
        return replace(example, input=example.input | {"before": turns.handed_on(json.loads(output))})

    def chatting(self) -> Self:
        return self.model_copy(update={"full": True})

    def chat_turn(self, said: str, output: str | None) -> Example:
        first = self._example(self.language or "en", "chat", 0, said, turns.START)
        return self.following(first, output) if output else first

    def is_split(self, path: Path) -> bool:
        is_named = re.fullmatch(r"[a-z]+_(train|fewshot|valid|dev|test)", path.stem.lower())
        return path.suffix.lower() == ".json" and bool(
            is_named or '"dialogue_id"' in opening(path, self.encoding)
        )

    def role(self, split: Path) -> Role | None:
        return super().role(split) or ("train" if "fewshot" in split.name.lower() else None)

    def wanted(self, splits: list[Path]) -> list[Path]:
        return [split for split in splits if self._wants(dialogues.language_of(split), self.role(split))]

    def _wants(self, language: str | None, role: Role | None) -> bool:
        is_own = not self.language or language in (None, self.language)
        return not is_own if self.zero_shot and role == "train" else is_own

    def read(self, split: Path) -> list[Example]:
        if not (language := dialogues.language_of(split) or self.language):
            raise InputError(f"cannot tell the language of {split}: pass --language")
        shown, examples, before = not self.full or self.role(split) == "train", [], turns.START
        for dialogue, number, said, gold in dialogues.read(split, self.encoding):
            if shown and not gold:
                mend = "cannot be trained on" if self.full else "can only be answered with --full"
                raise InputError(f"{split}: turn {number} of {dialogue} has no annotations, so it {mend}")
            example = self._example(language, dialogue, number, said, before if number else turns.START)
            examples.append(turns.annotated(example, gold, shown) if gold else example)
            before = turns.handed_on(gold._asdict()) if gold and shown else turns.START
        return examples

    def _example(self, language: str, dialogue: str, turn: int, said: str, before: dict[str, Any]) -> Example:
        """Another language's rows join the data set that they are shots and training rows for."""
        dataset, fields = (
            self.language or language,
            {"language": language, "dialogue": dialogue, "turn": turn},
        )
        id = f"{dialogue}/{turn}" if language == dataset else f"{language}/{dialogue}/{turn}"
        return Example(dataset, id, fields | {"user": said, "before": before})

    def translated(self, example: Example, language: str, translate: Translate) -> Example:
        return translating.translated(self._bridge(example.input["language"], language), example, translate)

    def adopted(self, example: Example) -> Example | None:
        return example if self.language in (None, example.dataset) else None

    def review(self, pairs: Sequence[tuple[Example, Example]]) -> Review:
        return checking.review(self._bridge(*(example.input["language"] for example in pairs[0])), pairs)

    @cached_property
    def _bridge(self) -> Callable[[str, str], Bridge]:
        if self.full:
            raise InputError("translations are made and checked turn by turn: leave out --full")
        return cache(partial(Bridge, self.databases or Path()))

    def metrics(self, embedder: Embedder) -> dict[str, Metric]:
        return dialogue_metrics(self.resources)

    def baselines(self, metric: Metric, embedder: Embedder) -> dict[str, Baseline]:
        silent = rule(lambda row: as_json(SILENCE | {"state": row.input["before"]["state"]}))
        return {"unchanged state": silent, "nearest training turn": nearest_answer(self.text, embedder)}

    def submission(self, answered: Answered, number: int) -> dict[str, str]:
        [text] = super().submission(answered, number).values()
        return {f"predictions_{answered[0][0].dataset}.jsonl": text}
