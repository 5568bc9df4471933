"""The rows of a table of questions: CSV, xlsx or JSON Lines."""

import csv
import io
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time
from difflib import get_close_matches
from typing import Any

from pytest_longctx.core.errors import LongctxError, missing_extra
from pytest_longctx.core.spec import Plain
from pytest_longctx.suite.reading import decode, open_archive, suffix
from pytest_longctx.suite.yaml_tree import tidy_key

COLUMNS = ("id", "document", "question", "answer", "aliases", "tags")

_SPELLINGS = {"tag": "tags", "alias": "aliases"} | {f"{name}s": name for name in COLUMNS[:4]}
_ROWS_ABOVE_HEADER = 30
_NO_HEADER = "has no header row with `question` and `answer`; the columns are " + ", ".join(COLUMNS)

Record = tuple[str, dict[str, Any]]
"""Where a row is, for messages, and its cells by column."""
Cells = tuple[str, Sequence[str]]


def read_records(name: str, data: bytes) -> Iterator[Record]:
    """Each row below the header that is not blank. Columns of the team's own are passed over."""
    if suffix(name) in (".csv", ".tsv", ".txt"):
        return _csv(name, decode(data, name))
    if suffix(name) in (".jsonl", ".ndjson"):
        return _json_lines(name, decode(data, name))
    if suffix(name) in (".xlsx", ".xlsm"):
        return _workbook(name, data)
    raise LongctxError(f"{name} is not a table that can be read; save it as .csv, .xlsx or .jsonl")


def _column(heading: str) -> str:
    name = tidy_key(heading)
    return _SPELLINGS.get(name, name)


def _is_header(cells: Iterable[str]) -> bool:
    return {"question", "answer"} <= set(map(_column, cells))


def _columns(where: str, headings: Iterable[str]) -> list[str]:
    names = [_column(each) for each in headings]
    absent = [each for each in COLUMNS if each not in names]
    for name in names:
        if name in COLUMNS and names.count(name) > 1:
            raise LongctxError(f"{where}: there are two `{name}` columns; keep one")
        if name not in COLUMNS and (close := get_close_matches(name, absent, 1, cutoff=0.85)):
            raise LongctxError(f"{where}: unknown column `{name}`; did you mean `{close[0]}`?")
    return names


def _under_header(name: str, rows: Iterator[Cells]) -> Iterator[Record]:
    where, headings = next((row for row in rows if _is_header(row[1])), ("", ()))
    if not headings:
        raise LongctxError(f"{name} {_NO_HEADER}")
    names = _columns(where, headings)
    for where, cells in rows:
        if any(each.strip() for each in cells[len(names) :]):
            raise LongctxError(
                f"{where}: more cells than the header has; name the column, "
                "or put quotes around text that holds the separator"
            )
        if any(each.strip() for each in cells) and list(cells) != list(headings):
            yield where, dict(zip(names, cells, strict=False))


def _csv(name: str, text: str) -> Iterator[Record]:
    top = text.split("\n", _ROWS_ABOVE_HEADER)[:_ROWS_ABOVE_HEADER]
    # The separator is the one that splits the header, so nothing is guessed from the data.
    for separator in ",;\t|":
        if any(_is_header(line.replace('"', "").split(separator)) for line in top):
            return _under_header(name, _csv_rows(name, text, separator))
    raise LongctxError(f"{name} {_NO_HEADER}")


def _csv_rows(name: str, text: str, separator: str) -> Iterator[Cells]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield f"{name}:{line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise LongctxError(f"{name}:{line}: {error}; check the row's quotes") from None


def _json_lines(name: str, text: str) -> Iterator[Record]:
    columns: dict[tuple[str, ...], list[str]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        where = f"{name}:{number}"
        try:
            # Numbers stay as written, and NaN is how data frames write an empty cell.
            row = json.loads(
                line, parse_int=Plain, parse_float=Plain, parse_constant=lambda _: None
            )
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "nested too deeply")
            raise LongctxError(f"{where}: not JSON ({cause}); write one object a line") from None
        if not isinstance(row, dict):
            raise LongctxError(f"{where}: not a JSON object; write one object a line")
        if (keys := tuple(row)) not in columns:
            columns[keys] = _columns(where, keys)
        yield where, dict(zip(columns[keys], row.values(), strict=True))


def _workbook(name: str, data: bytes) -> Iterator[Record]:
    """The questions of every visible sheet that has the header."""
    tables = [
        rows
        for rows in _sheets(name, data)
        if any(_is_header(cells) for _, cells in rows[:_ROWS_ABOVE_HEADER])
    ]
    if not tables:
        raise LongctxError(f"{name} {_NO_HEADER}")
    for rows in tables:
        yield from _under_header(name, iter(rows))


def _sheets(name: str, data: bytes) -> list[list[Cells]]:
    try:
        import openpyxl
    except ImportError:
        raise missing_extra(f"Reading {name}", "documents") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and other unread parts.
            book = openpyxl.load_workbook(open_archive(data), read_only=True, data_only=True)
            return [_sheet(name, each) for each in book if each.sheet_state == "visible"]
    except Exception as error:  # The parser raises many types for a damaged or locked file.
        raise LongctxError(f"cannot read {name}: {error}; save a new copy") from error


def _sheet(name: str, sheet: Any) -> list[Cells]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would drop rows.
    return [
        (f"{name}, sheet {sheet.title}, row {number}", [_shown(cell) for cell in row])
        for number, row in enumerate(sheet.iter_rows(), 1)
        if row
    ]


def _shown(cell: Any) -> str:
    """A cell as its author sees it: 12% and 007, not 0.12 and 7."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    style = re.sub(r'"[^"]*"|\\.|\[[^]]*]', "", cell.number_format)
    if isinstance(value, datetime):
        return _date_shown(value, style.lower())
    if isinstance(value, time):
        return value.isoformat().removesuffix(":00")
    if not isinstance(value, int | float):
        return str(value)
    if "%" in style:
        return f"{value * 100:.13g}%"
    if digits := re.fullmatch(r"(0+)(?:\.(0+))?", style):
        return f"{value:0{len(style)}.{len(digits[2] or '')}f}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def _date_shown(value: datetime, style: str) -> str:
    """A spreadsheet makes a whole date of `June 2024`, and hides the part that it made up."""
    if "y" in style and "d" not in style:
        return f"{value:%B %Y}" if "m" in style else str(value.year)
    if "d" in style and "y" not in style:
        return f"{value.day} {value:%B}"
    return value.isoformat(" ").removesuffix(":00").removesuffix(" 00:00")
