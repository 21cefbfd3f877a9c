"""Triples of a post, a question about it and its answer, from a Stack Exchange dump."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import iterparse

from harness.errors import InputError, blame
from harness.retrieval import best_match
from harness.text import one_line, sentences

QUESTION, FIRST_TITLE, FIRST_BODY, EDITED_BODY = "1", "1", "2", "5"
LONGEST_QUESTION = 20
# A sentence that is this much like an old one is no new one.
TOUCHED_UP = 0.8
ADDRESSEE = re.compile(r"^\s*@\S+\s*")
NO_CLARIFICATION = re.compile(
    r"\b(?:(?:have|did) you (?:tr(?:y|ied)|check(?:ed)?|consider(?:ed)?|look(?:ed)?|seen?|read|search(?:ed)?)"
    r"|(?:can|could|would) you try|why (?:not|don't you)|how about|what about"  # suggestions
    r"|duplicate|off[- ]topic|(?:up|down)[- ]?vot\w*|migrat\w+|(?:as|accept|post) (?:an|the|my) answer"
    r"|https?://|www\.)",
    re.IGNORECASE,
)


class Triple(NamedTuple):
    id: str
    title: str
    post: str
    question: str
    answer: str


def file_in(folder: Path, name: str) -> Path | None:
    """Whatever the case of its name."""
    files = folder.iterdir() if folder.is_dir() else ()
    return next((file for file in files if file.name.lower() == name.lower()), None)


def _rows(folder: Path, table: str) -> Iterator[dict[str, str]]:
    """One at a time. The parser fetches no entity, and refuses those that blow up."""
    if not (path := file_in(folder, f"{table}.xml")):
        raise InputError(f"{folder} has no {table}.xml")
    with blame(f"cannot read {path}"), path.open("rb") as file:
        events = iterparse(file, ("start",))
        _, root = next(events)
        for _, element in events:
            yield element.attrib
            root.clear()


def question_in(comment: str) -> str | None:
    """The comment up to its question mark, if that asks for a clarification."""
    before, mark, _ = ADDRESSEE.sub("", comment).partition("?")
    question = one_line(before + mark)
    is_fit = mark and 0 < len(before.split()) <= LONGEST_QUESTION and not NO_CLARIFICATION.search(question)
    return question if is_fit else None


def added(before: str, after: str) -> str:
    """The sentences that an edit put in. Those that it only touched up add nothing."""
    old = [one_line(each) for each in sentences(before)]
    new = filter(None, map(one_line, sentences(after)))
    return " ".join(each for each in new if not get_close_matches(each, old, 1, TOUCHED_UP))


def triples(folder: Path) -> list[Triple]:
    """Each table is read as a stream, and only the texts of posts that got a question are kept."""
    with blame(f"{folder} is no Stack Exchange dump; a row lacks a field"):
        return _triples(folder)


def _triples(folder: Path) -> list[Triple]:
    authors = {
        row["Id"]: row.get("OwnerUserId") for row in _rows(folder, "Posts") if row["PostTypeId"] == QUESTION
    }
    # Each is the earliest of its kind, as (time, text).
    asked: dict[str, tuple[str, str]] = {}
    replies: dict[str, tuple[str, str]] = {}
    for row in _rows(folder, "Comments"):
        id, when = row["PostId"], row["CreationDate"]
        if id in authors and row.get("UserId", "") != authors[id] and (text := question_in(row["Text"])):
            asked[id] = min(asked.get(id, (when, text)), (when, text))
    for row in _rows(folder, "Comments"):
        id, reply = row["PostId"], (row["CreationDate"], ADDRESSEE.sub("", row["Text"]))
        if id in asked and row.get("UserId", "") == authors[id] and reply[0] > asked[id][0]:
            replies[id] = min(replies.get(id, reply), reply)

    titles: dict[str, str] = {}
    bodies: dict[str, list[tuple[str, str]]] = {id: [] for id in asked}
    for row in (row for row in _rows(folder, "PostHistory") if row["PostId"] in asked):
        if row["PostHistoryTypeId"] == FIRST_TITLE:
            titles[row["PostId"]] = one_line(row.get("Text", ""))
        elif row["PostHistoryTypeId"] in (FIRST_BODY, EDITED_BODY):
            bodies[row["PostId"]].append((row["CreationDate"], row.get("Text", "")))

    found = []
    for id in sorted(asked, key=int):
        (when, question), versions = asked[id], sorted(bodies.pop(id))
        earlier, later = ([text for at, text in versions if (at > when) == side] for side in (False, True))
        edit = added(earlier[-1], later[0]) if earlier and later else ""
        answers = list(filter(None, (edit, one_line(replies.get(id, ("", ""))[1]))))
        if earlier and answers:
            found.append(
                Triple(id, titles.get(id, ""), one_line(earlier[0]), question, best_match(question, answers))
            )
    return found
