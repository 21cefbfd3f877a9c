"""The files of Rao and Daumé: posts, candidates, splits and annotations."""

import re
from pathlib import Path

from harness.errors import InputError
from harness.files import read_lines
from harness.tables import read_table
from harness.tasks.base import Role
from harness.tasks.clarify.dump import Triple, file_in

POSTS, CANDIDATES, ANNOTATIONS = "post_data.tsv", "qa_data.tsv", "human_annotations"
IDS: dict[Role, str] = {"train": "train_ids", "dev": "tune_ids", "test": "test_ids"}
COUNT = 10
RECORD = re.compile(r"[^,_]*_([^,]+),([^,]+),(\d),([\d ]*),[^,]*")


def candidates(folder: Path, encoding: str | None) -> list[list[Triple]]:
    """For each post, its own triple and then the others."""
    files = [file_in(folder, name) or folder / name for name in (POSTS, CANDIDATES)]
    posts = {row["postid"]: row for _, row in read_table(files[0], ["postid", "title", "post"], (), encoding)}
    numbers, found = range(1, COUNT + 1), []
    columns = ["postid", *(f"{kind}{number}" for kind in "qa" for number in numbers)]
    for place, row in read_table(files[1], columns, (), encoding):
        if not (post := posts.get(row["postid"])):
            raise InputError(f"{place}: the post {row['postid']} is not in {files[0]}")
        found.append(
            [Triple(row["postid"], post["title"], post["post"], row[f"q{n}"], row[f"a{n}"]) for n in numbers]
        )
    return found


def roles(folder: Path, encoding: str | None) -> dict[str, Role]:
    """By post. It is empty if the folder has no lists of ids."""
    files = {role: file for role, name in IDS.items() if (file := file_in(folder, name))}
    return {line.strip(): role for role, file in files.items() for _, line in read_lines(file, encoding)}


def annotations(folder: Path, gold: str, encoding: str | None) -> dict[str, set[int]]:
    """By post, with and without its site: the places of its candidates that are `best`, or `valid`."""
    if not (file := file_in(folder, ANNOTATIONS) or file_in(folder.absolute().parent, ANNOTATIONS)):
        raise InputError(f"--gold {gold} needs the file {ANNOTATIONS}, in or beside {folder}")
    found = {}
    for place, line in read_lines(file, encoding):
        records = [RECORD.fullmatch(each.strip()) for each in line.strip().split("\t")]
        if not (len(records) == 2 and (a := records[0]) and (b := records[1]) and a[2] == b[2]):
            raise InputError(
                f"{place}: expected two of annotator_site,postid,best,valid,confidence on one post"
            )
        wanted = {a[3], b[3]} if gold == "best" else set(a[4].split()) & set(b[4].split())
        found[f"{a[1]}_{a[2]}"] = set(map(int, wanted))
        if folder.absolute().name.lower().startswith(a[1].lower()):  # one site's folder has bare ids
            found[a[2]] = found[f"{a[1]}_{a[2]}"]
    return found
