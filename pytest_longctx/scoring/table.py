"""The `table` scorer: the reply is a Markdown or CSV table with the expected rows."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any, Literal

from pytest_longctx.core.chat import Reply
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.score import Reference
from pytest_longctx.core.spec import Many, typed
from pytest_longctx.scoring.base import clip, written
from pytest_longctx.scoring.records import check_values
from pytest_longctx.scoring.structured import FormatError, Structured
from pytest_longctx.scoring.text import normalize

Row = dict[str, Any]


class Table(Structured):
    """The reply is a table with a header row and nothing else, and has the answer's rows."""

    format: Literal["markdown", "csv"] = "markdown"
    columns: Many[str] = ()
    """The column names; needed only where the answer has no rows."""

    def expected(self, reference: Reference) -> list[Row]:
        answer = reference.answer
        if isinstance(answer, str):
            try:
                answer = self._read(answer.strip())[1]
            except FormatError as error:
                raise LongctxError(f"the answer {error}") from None
        if not isinstance(answer, list | tuple) or not all(isinstance(e, dict) for e in answer):
            found = clip(written(answer))
            raise LongctxError(f"the answer `{found}` is no list of rows like [{{id: 1, qty: 2}}]")
        columns = self._columns(answer)
        if not columns:
            raise LongctxError("the answer has no rows, so `table` needs `columns`")
        for name in (name for row in answer for name in row if name not in columns):
            raise LongctxError(f"the answer has the field `{name}`, which is not among `columns`")
        return [{name: row.get(name) for name in columns} for row in answer]

    def parse(self, text: str, expected: list[Row]) -> list[Row]:
        header, rows = self._read(text)
        known = {_heading(name): name for name in self._columns(expected)}
        names = {name: known.get(_heading(name), name) for name in header}
        if len(set(names.values())) < len(header):
            raise FormatError("has two columns of one name")
        found = set(names.values()).intersection(known.values())
        if not found or (not rows and len(found) < len(known)):
            raise FormatError(f"does not begin with the header {', '.join(known.values())}")
        return [{names[name]: cell for name, cell in row.items()} for row in rows]

    def ideal(self, reference: Reference) -> Reply:
        expected = self.expected(reference)
        check_values(expected)
        self.check_key(expected)
        cells = [["" if typed(v) is None else written(v) for v in row.values()] for row in expected]
        return Reply(self.write(self._columns(expected), cells))

    def write(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        """A table in this scorer's format."""
        if self.format == "csv":
            csv.writer(out := io.StringIO(), lineterminator="\n").writerows([header, *rows])
            return out.getvalue().rstrip("\n")
        lines = (
            " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row)
            for row in (header, ["---"] * len(header), *rows)
        )
        return "\n".join(f"| {line} |" for line in lines)

    def _columns(self, rows: Sequence[Row]) -> list[str]:
        return list(self.columns or dict.fromkeys(name for row in rows for name in row))

    def _read(self, text: str) -> tuple[list[str], list[Row]]:
        header, *rows = (_read_csv if self.format == "csv" else _read_markdown)(text) or [[]]
        for number, row in enumerate(rows, 1):
            if len(row) != len(header):
                shape = f"row {number} has {len(row)} cells and the header {len(header)}"
                raise FormatError(f"is not a {self.format} table: {shape}")
        return header, [dict(zip(header, row, strict=True)) for row in rows]


def _heading(name: str) -> str:
    return normalize(name).replace("_", " ")


def _read_csv(text: str) -> list[list[str]]:
    try:
        rows = csv.reader(io.StringIO(text, newline=""), strict=True, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows if row]
    except csv.Error as error:
        raise FormatError(f"is not a csv table: {error}") from None


def _read_markdown(text: str) -> list[list[str]]:
    lines = [line.strip() for line in text.split("\n")]
    for number, line in enumerate(lines, 1):
        if "|" not in line:
            raise FormatError(f"is not a markdown table alone: line {number} is `{clip(line, 40)}`")
    inner = (re.sub(r"^\||(?<!\\)\|$", "", line) for line in lines)
    rows = [[c.strip().replace(r"\|", "|") for c in re.split(r"(?<!\\)\|", e)] for e in inner]
    rule = rows.pop(1) if len(rows) > 1 else []
    if len(rule) != len(rows[0]) or not all(re.fullmatch(":?-+:?", cell) for cell in rule):
        raise FormatError("is not a markdown table: no row of dashes follows the header")
    return rows
