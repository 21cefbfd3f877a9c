"""What the three CORGI-PM tasks share: its files, and their records."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

from pydantic import AliasChoices, Field

from harness.downloads import Download, Source
from harness.engines.embedder import Embedder
from harness.errors import blame
from harness.example import Example, Reference
from harness.files import as_json, digest, opening, read_records, read_text, stamp
from harness.schema import Record
from harness.store.cache import Cache
from harness.tasks.base import Answered, Role, Task
from harness.tasks.corgi.arrays import read_pickled
from harness.tasks.corgi.mining import MULTILINGUAL, mine
from harness.text import sentences

FOLDER = (
    "https://raw.githubusercontent.com/yizhilll/CORGI-PM/311a994e85a6111a268b1601a90097d741507c9a/dataset"
)
BIASED, UNBIASED = (f"CORGI-PC_splitted_{kind}_corpus_v1.npy" for kind in ("biased", "non-bias"))


class Sentence(Record):
    sentence: str = Field(validation_alias=AliasChoices("ori_sentence", "text"))
    is_biased: bool | None = None
    bias_labels: tuple[bool, bool, bool] | None = None
    edit_sentence: str | None = None


class Corgi(Task):
    offensive = True
    teachers = ("direct",)
    source = Source(
        "Zhang et al., 2023",
        "none is stated",
        [
            Download(
                f"{FOLDER}/{BIASED}",
                f"corgi-pm/{BIASED}",
                sums={"*": "33c305b11ab794a9b5fcb57fd77ec4dd6ff9c31ab98c11196bf8638e16ee0271"},
            ),
            Download(f"{FOLDER}/{UNBIASED}", f"corgi-pm/{UNBIASED}"),
        ],
    )
    field: ClassVar[str]
    """The one of a record that holds this task's output."""

    @abstractmethod
    def answer(self, row: Sentence) -> Any:
        """None where the record does not say."""

    def recorded(self, value: Any) -> Any:
        """An output as `field` holds it."""
        return value

    def is_split(self, path: Path) -> bool:
        if path.suffix.lower() in (".json", ".jsonl"):
            is_named = path.stem.lower() in ("biased", "non-biased")  # if damaged, it is not passed over
            return is_named or any(
                f'"{key}"' in opening(path, self.encoding) for key in ("ori_sentence", "text")
            )
        return path.suffix.lower() == ".txt" and self.role(path) == "train"

    def splits_in(self, path: Path) -> list[Path]:
        if path.suffix.lower() == ".npy" and path.is_file():
            return [path / name for name in _columns(path)]
        return super().splits_in(path)

    def role(self, split: Path) -> Role | None:
        """The JSON files are `valid/biased.json` and so on."""
        return super().role(split) or (
            super().role(split.absolute().parent) if "bias" in split.name.lower() else None
        )

    def wanted(self, splits: list[Path]) -> list[Path]:
        """Where the same sentences are there twice, the `.npy` is read, as it has all their labels."""
        packed = {(self.role(each), _kind(each)) for each in splits if each.parent.is_file()}
        return [
            each for each in splits if each.parent.is_file() or (self.role(each), _kind(each)) not in packed
        ]

    def read(self, split: Path) -> list[Example]:
        shape, examples = self.shape, []
        for id, row in self._numbered(split):
            references = () if (answer := self.answer(row)) is None else (Reference(shape.text(answer)),)
            evaluated = row.is_biased is not False or self.field == "is_biased"
            examples.append(Example(self.name, id, {"text": row.sentence}, references, evaluated))
        return examples

    def submission(self, answered: Answered, number: int) -> dict[str, str]:
        records = [
            {"ori_sentence": row.input["text"], self.field: self.recorded(value)} for row, value in answered
        ]
        return {"predictions.json": as_json(records) + "\n"}

    def read_submission(self, path: Path) -> list[tuple[str, Any]]:
        return [(id, self.answer(row)) for id, row in self._numbered(path, labelled=False)]

    def _numbered(self, path: Path, labelled: bool = True) -> Iterator[tuple[str, Sentence]]:
        """The files have no ids, so a sentence's is its digest, the same in every file that holds it."""
        seen: Counter[str] = Counter()
        for place, record in self._records(path):
            if labelled and isinstance(record, dict) and path.suffix.lower() != ".txt":
                record = {"is_biased": "ori_sentence" in record} | record
            row = Sentence.parse(record, place)
            seen[id := digest(row.sentence)[:10]] += 1
            yield id + (f"-{seen[id]}" if seen[id] > 1 else ""), row

    def _records(self, path: Path) -> Iterator[tuple[str, Any]]:
        if path.parent.is_file():
            columns = _columns(path.parent)[path.name]
            with blame(f"{path.parent}: the columns of {path.name} are not alike"):
                rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
        elif path.suffix.lower() == ".txt":
            raw = dict.fromkeys(filter(None, map(str.strip, sentences(read_text(path, self.encoding)))))
            yield from (
                (str(path), {"text": each}) for each in mine(list(raw), Embedder(Cache(None), MULTILINGUAL))
            )
        else:
            yield from read_records(path, self.encoding)


def _kind(split: Path) -> str:
    name = (split.parent if split.parent.is_file() else split).name.lower()
    return "raw" if name.endswith(".txt") else "unbiased" if "non" in name or "unbias" in name else "biased"


def _columns(path: Path) -> dict[str, dict[str, list[Any]]]:
    """By split, then by field."""
    return _read_columns(path, stamp(path))


@lru_cache(maxsize=2)
def _read_columns(path: Path, _stamp: str) -> dict[str, dict[str, list[Any]]]:
    with blame(f"{path} does not hold fields by split"):
        return {str(split): dict(fields) for split, fields in read_pickled(path).items()}
