"""Reading named columns from CSV, TSV, xlsx, Parquet and JSON files, as people save them."""

import csv
import datetime
import re
import unicodedata
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from harness import limits
from harness.errors import InputError, blame, some
from harness.files import opening, read_records, reading
from harness.text import one_line

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson", ".json")
SEPARATORS = ",;\t|"
TITLE_ROWS = 30
Row = tuple[str, dict[str, Any]]
"""Its place in the file, and its values by column."""
Grid = Iterable[tuple[str, Sequence[Any]]]


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), encoding: str | None = None
) -> Iterator[Row]:
    """Columns are found whatever their case and spacing, and keyed as asked for. Cells of text stay text."""
    match Path(path.name.lower().removesuffix(".gz")).suffix:
        case ".parquet":
            with blame(f"cannot read {path}"):
                frame = pl.read_parquet(path, glob=False)
            rows = ((f"{path}, row {number}", row) for number, row in enumerate(frame.iter_rows(), 1))
            return _under(frame.columns, rows, path, required, optional)
        case ".jsonl" | ".ndjson" | ".json":
            return (_of_record(*each, required, optional) for each in read_records(path, encoding))
        case ".xlsx":
            return _of_grid(_sheet(path, required), path, required, optional)
        case _:
            return _of_grid(_separated(path, required, encoding), path, required, optional)


def _name(cell: Any) -> str:
    return re.sub(r"[\s_-]+", " ", one_line(str(cell or ""))).strip().casefold()


def _header_at(grid: Grid, required: Sequence[str]) -> tuple[int, Sequence[Any]] | None:
    rows = enumerate(cells for _, cells in islice(grid, TITLE_ROWS))
    return next((row for row in rows if set(map(_name, required)) <= set(map(_name, row[1]))), None)


def _of_grid(grid: Grid, path: Path, required: Sequence[str], optional: Sequence[str]) -> Iterator[Row]:
    rows = ((place, cells) for place, cells in grid if any(map(_value, cells)))
    if not (top := list(islice(rows, TITLE_ROWS))):
        raise InputError(f"{path} is empty")
    at, header = _header_at(top, required) or (0, max((cells for _, cells in top[:3]), key=len))
    width = max(place for place, cell in enumerate(header, 1) if _value(cell))

    def body() -> Grid:
        for place, cells in chain(top[at + 1 :], rows):
            if len(cells) < width or any(map(_value, cells[len(header) :])):
                hint = "text with a separator or a line break goes in quotes"
                raise InputError(f"{place} has {len(cells)} cells under {width} column names: {hint}")
            yield place, cells

    return _under(header, body(), path, required, optional)


def _of_record(place: str, record: Any, required: Sequence[str], optional: Sequence[str]) -> Row:
    if not isinstance(record, dict):
        raise InputError(f"{place}: expected an object")
    return next(_under(list(record), [(place, list(record.values()))], place, required, optional))


def _under(
    header: Sequence[Any], rows: Grid, source: object, required: Sequence[str], optional: Sequence[str]
) -> Iterator[Row]:
    names, places = list(map(_name, header)), {}
    for column in (*required, *optional):
        if names.count(_name(column)) > 1:
            raise InputError(f"{source} has more than one column {column!r}")
        if _name(column) in names:
            places[column] = names.index(_name(column))
        elif column in required:
            raise InputError(
                f"{source} has no column {column!r}; it has {some(repr(str(c)[:30]) for c in header)}"
            )
    for place, cells in rows:
        yield place, {column: _value(cells[at]) if at < len(cells) else "" for column, at in places.items()}


def _value(cell: Any) -> Any:
    """Text, as a spreadsheet shows it; or else a list or an object."""
    match cell:
        case str():
            return unicodedata.normalize("NFC", cell).strip()
        case list() | dict():
            return cell
        case bool():
            return str(cell).lower()
        case float() if cell.is_integer():
            return str(int(cell))
        case datetime.datetime() if cell.time() == datetime.time():
            return cell.date().isoformat()
        case _:
            return "" if cell is None or cell != cell else str(cell).strip()


def _separated(path: Path, required: Sequence[str], encoding: str | None) -> Grid:
    """The separator is the one under which the header has the columns that were asked for."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.FIELD_CHARACTERS))

    def grid(separator: str, **dialect: Any) -> Grid:
        with reading(path, encoding) as file:
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True, **dialect)
            try:
                yield from ((f"{path}, line {reader.line_num}", cells) for cells in reader if cells)
            except csv.Error as error:
                hint = "a cell with quotes goes in quotes, with its own quotes doubled"
                raise InputError(f"{path}, line {reader.line_num}: {error}; {hint}") from None

    headers = {each: found[1] for each in SEPARATORS if (found := _header_at(grid(each), required))}
    likeliest = max(SEPARATORS, key=opening(path, encoding)[:999].count)
    separator = max(headers, key=lambda each: len(headers[each]), default=likeliest)
    if len(headers.get(separator, ())) == 1:  # one column, whose text may hold any separator
        separator = "\t"
    if separator == "\t":
        try:
            deque(grid(separator, strict=True), 0)
        except InputError:  # tab-separated files often have no quoting
            return grid(separator, quoting=csv.QUOTE_NONE)
    return grid(separator, strict=True)


def _sheet(path: Path, required: Sequence[str]) -> Grid:
    import openpyxl

    with blame(f"cannot read {path}"), path.open("rb") as file:
        limits.check_unpacked(
            sum(each.file_size for each in zipfile.ZipFile(file).infolist()), path, limits.SHEET_BYTES
        )
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        grids = {sheet.title: list(_cells(sheet, path)) for sheet in book.worksheets}
    if len(fitting := [title for title, grid in grids.items() if _header_at(grid, required)]) > 1:
        raise InputError(
            f"{path} has the columns in the sheets {some(fitting)}: save each as a file of its own"
        )
    grid = grids[(fitting or list(grids))[0]]
    width = max((len(cells) for _, cells in grid), default=0)
    return [(place, [*cells, *[""] * (width - len(cells))]) for place, cells in grid]


def _cells(sheet: Any, path: Path) -> Grid:
    sheet.reset_dimensions()  # programs write wrong ones
    rows = widest = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_value(cell.value) for cell in row]
        if any(cells):
            rows, widest = rows + 1, max(widest, len(cells))
            if rows * widest > limits.SHEET_CELLS:
                raise InputError(f"{path} has more than the limit of {limits.SHEET_CELLS:,} cells")
            # The format 000 is how a spreadsheet keeps 007.
            digits = [
                re.fullmatch("0+", cell.number_format or "") if cell.data_type == "n" else None
                for cell in row
            ]
            yield (
                f"{path}, row {number}",
                [c.zfill(len(d[0])) if c and d else c for c, d in zip(cells, digits, strict=True)],
            )
