"""The submission format: `id,reply` rows with no header."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from harness.errors import InputError
from harness.files import read_text
from harness.progress import note

ID = r"(?:hate_tweet_)?(\d+)(?:\.0+)?"  # a data frame may have made it a float
FIRST_ROW = re.compile(rf'^ *"?{ID}"? *([,;\t|])', re.MULTILINE | re.IGNORECASE)


def write(outputs: Mapping[str, str], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(outputs.items())
    return text.getvalue()


def read(path: Path, encoding: str | None = None) -> list[tuple[str, str]]:
    """The rows from the first that starts with an id, which also shows the separator."""
    text = read_text(path, encoding)
    if not (first := FIRST_ROW.search(text)):
        raise InputError(f"{path} has no `id,reply` row")
    separator, titles = first[2], text.count("\n", 0, first.start())
    if above := text[: first.start()].split():
        note(f"{path}: passing over the title or header {' '.join(above)[:60]!r}")
    reader = csv.reader(io.StringIO(text[first.start() :]), delimiter=separator, strict=True)
    rows = []
    try:
        for cells in reader:
            if not "".join(cells).strip():
                continue
            if not (id := re.fullmatch(ID, cells[0].strip(), re.IGNORECASE)):
                raise csv.Error(f"expected an id and {separator!r}, found {cells[0][:40]!r}")
            # More cells are a reply with unquoted separators; empty ones are a spreadsheet's padding.
            while not cells[-1]:
                cells.pop()
            rows.append((unicodedata.normalize("NFKC", id[1]), separator.join(cells[1:]).strip()))
    except csv.Error as error:
        hint = "; a reply with quotes or line breaks goes in quotes, with its own quotes doubled"
        raise InputError(f"{path}, line {titles + reader.line_num}: {error}{hint}") from None
    return rows
