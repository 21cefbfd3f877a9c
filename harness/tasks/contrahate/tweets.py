"""Reading annotated tweets, from brat or from CoNLL with `.cn` files."""

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError
from harness.example import Reference
from harness.files import read_lines, read_text

# In the order of the lines of a `.cn` file.
STRATEGIES = {"a": "deny-conclusion", "b": "deny-stereotype", "c": "evidence", "free": "free"}
# From brat's entity types, in the order of CoNLL's columns.
COMPONENTS = {
    "premise2justification": "justification",
    "premise1conclusion": "conclusion",
    "collective": "collective",
    "property": "property",
    "pivot": "pivot",
}
TYPES = ("justification_type", "conclusion_type")
GAP = " ... "


class Tweet(NamedTuple):
    id: str
    text: str
    argumentative: bool
    argument: dict[str, str]
    replies: tuple[Reference, ...]


def annotation_files(paths: Iterable[Path], suffixes: tuple[str, ...] = (".ann", ".conll")) -> list[Path]:
    """Not the `._` twins that macOS leaves in archives."""
    return [path for path in paths if path.suffix.lower() in suffixes and not path.name.startswith(".")]


def is_brat(folder: Path) -> bool:
    return bool(annotation_files(folder.iterdir(), (".ann",)))


def read_folder(folder: Path, encoding: str | None = None) -> list[Tweet]:
    """In the order of their numbers."""
    files = {file.name.lower(): file for file in folder.iterdir()}
    main, side, read = (".ann", ".txt", _brat) if is_brat(folder) else (".conll", ".cn", _conll)
    for file in annotation_files(files.values(), (side,)):
        if _id(file) != file.stem and file.stem.lower() + main not in files:
            raise InputError(f"{file} has no {main} file beside it")
    tweets = []
    for file in annotation_files(files.values(), (main,)):
        tweet = read(file, files.get(file.stem.lower() + side), encoding)
        if not tweet.text:
            raise InputError(f"the tweet of {file} is empty")
        if not tweet.id.isdecimal():
            raise InputError(f"{file} is not named hate_tweet_N, where N is its id")
        tweets.append(tweet)
    return sorted(tweets, key=lambda tweet: (int(tweet.id), tweet.id))


def _id(file: Path) -> str:
    return file.stem.lower().removeprefix("hate_tweet_")


def _brat(file: Path, text_file: Path | None, encoding: str | None) -> Tweet:
    if text_file is None:
        raise InputError(f"{file} has no .txt file beside it")
    entities: dict[str, tuple[str, int, str]] = {}
    types, notes = {}, []
    for place, line in read_lines(file, encoding):
        if entity := re.fullmatch(r"(T\d+)\s+(\S+) (\d+) [\d; ]+(?:\t(.*))?", line):
            entities[entity[1]] = entity[2].lower(), int(entity[3]), (entity[4] or "").strip()
        elif attribute := re.match(r"[AM]\d+\s+QuadrantType (\S+) (\S+)", line):
            types[attribute[1]] = attribute[2].lower()
        elif comment := re.fullmatch(r"#\d+\s+AnnotatorNotes (\S+)\s*(.*)", line):
            notes.append((place, comment[1], comment[2].strip()))
        elif not re.match(r"([AMREN]\d+|\*)\s", line):
            raise InputError(f"{place}: not a brat annotation")

    argument = {}
    in_order = sorted(entities.items(), key=lambda item: item[1][1])
    for wanted, component in COMPONENTS.items():
        spans = {name: text for name, (kind, _, text) in in_order if kind == wanted}
        argument[component] = GAP.join(spans.values())
        if (field := f"{component}_type") in TYPES:
            argument[field] = next((types[name] for name in spans if name in types), "")

    replies: dict[str, list[str]] = {f"counternarrative{letter}": [] for letter in STRATEGIES}
    for place, target, text in notes:
        if target.startswith("T") and target not in entities:
            raise InputError(f"{place}: a note on {target}, which is not defined")
        if text and target in entities and entities[target][0] in replies:
            replies[entities[target][0]].append(text)
    by_strategy = zip(STRATEGIES.values(), replies.values(), strict=True)
    references = tuple(Reference(text, strategy) for strategy, texts in by_strategy for text in texts)
    argumentative = all(kind != "nonargumentative" for kind, _, _ in entities.values())
    return Tweet(_id(file), read_text(text_file, encoding).strip(), argumentative, argument, references)


def _conll(file: Path, replies_file: Path | None, encoding: str | None) -> Tweet:
    rows = []
    for place, line in read_lines(file, encoding):
        rows.append(row := [cell.strip() for cell in line.rstrip().split("\t")])
        if len(row) != 9:
            raise InputError(f"{place}: expected 9 tab-separated columns, found {len(row)}")

    def marked(row: list[str], column: int) -> bool:
        return row[column].upper() != "O"

    def joined(tokens: Iterable[list[str]]) -> str:
        return " ".join(row[0] for row in tokens if row[0])

    argument = {}
    for column, component in enumerate(COMPONENTS.values(), 2):
        runs = groupby(rows, lambda row, column=column: marked(row, column))  # type: ignore[misc]
        argument[component] = GAP.join(joined(run) for inside, run in runs if inside)
    for column, field in enumerate(TYPES, 7):
        argument[field] = next((row[column].lower() for row in rows if marked(row, column)), "")

    references = []
    lines = read_text(replies_file, encoding).split("\n") if replies_file else []
    for number, line in ((number, line) for number, line in enumerate(lines, 1) if line.strip()):
        if number > len(STRATEGIES):
            raise InputError(f"{replies_file}, line {number}: a reply's line is its strategy, from 1 to 4")
        references.append(Reference(line.strip(), list(STRATEGIES.values())[number - 1]))
    argumentative = not any(marked(row, 1) for row in rows)
    return Tweet(_id(file), joined(rows), argumentative, argument, tuple(references))
