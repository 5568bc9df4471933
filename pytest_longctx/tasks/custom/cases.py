"""The `cases:` key: a team's table of questions, each with its document and answer."""

import posixpath
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import ValidationInfo
from pydantic_core import CoreSchema, core_schema

from pytest_longctx.core.digest import digest
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.grid import Case
from pytest_longctx.core.spec import Origin
from pytest_longctx.scoring.base import written
from pytest_longctx.suite.files import File, Shelf
from pytest_longctx.suite.finding import find, is_url
from pytest_longctx.suite.mistakes import summary
from pytest_longctx.tasks.custom.sheets import read_records

MAX_CASES = 100_000

_LONGEST_NAME = 255
# What a spreadsheet shows for a broken formula, or saves for a number wider than its column.
_NOT_A_VALUE = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|#{2,})")


@dataclass(frozen=True)
class Question:
    """One row of a table, or an item's own question."""

    id: str
    text: str
    answer: Any
    aliases: tuple[str, ...] = ()
    document: File | None = None
    tags: tuple[str, ...] = ()
    where: str = ""

    @cached_property
    def case(self) -> Case:
        answer = written(self.answer), self.answer
        own = digest(self.text, *answer, self.aliases, self.document and self.document.digest)
        tags = [f"tag:{tag}" for tag in self.tags]
        if self.document and self.id:
            tags.append(f"document:{self.document.document().name}")
        return Case(self.id, own, tuple(tags))


class Table:
    """A CSV, xlsx or JSON Lines file of questions."""

    def __init__(self, source: str, origin: Origin) -> None:
        """Raises LongctxError with every mistake in the table."""
        self.source = source
        self._shelf = Shelf.at(origin)
        self.names, self.questions = self._shelf.keep(("cases", source), self._read)

    def __repr__(self) -> str:
        return f"Table({self.source})"

    def _read(self) -> tuple[set[str], list[Question]]:
        """The names of the table's files, and its rows."""
        files = find(self.source, self._shelf)
        questions: dict[str, Question] = {}
        problems = []
        for name, data in files:
            for where, row in read_records(name, data):
                try:
                    question = replace(self._question(row, posixpath.dirname(name)), where=where)
                    if (first := questions.setdefault(question.id, question)) is not question:
                        what = "id" if _text(row, "id") else "question"
                        raise LongctxError(f"the same {what} is at {first.where}; change one")
                except LongctxError as error:
                    problems.append(f"{where}: {error}")
                if len(questions) + len(problems) > MAX_CASES:
                    raise LongctxError(f"{name} is past the limit of {MAX_CASES:,} rows; split it")
        if problems:
            raise LongctxError(summary(problems, "row"))
        if not questions:
            raise LongctxError(f"{self.source} has no questions")
        return {each.name for each in files}, list(questions.values())

    def _question(self, row: dict[str, Any], folder: str) -> Question:
        text, name = _text(row, "question"), _text(row, "document")
        if not text:
            raise LongctxError("the question is empty; fill it in or remove the row")
        if "\n" in name or (
            len(name.encode(errors="replace")) > _LONGEST_NAME and not is_url(name)
        ):
            raise LongctxError("`document` must name a file; save this text in one")
        answer = row.get("answer")
        if not isinstance(answer, list | dict):
            answer = _text(row, "answer") or None
        return Question(
            # Without an id column, a row is known by what it asks and not by its position.
            id=_text(row, "id") or digest(text, name)[:10],
            text=text,
            answer=answer,
            aliases=_several(row, "aliases", r"[;|\n]"),
            document=self._document(name, folder) if name else None,
            tags=tuple(sorted(set(map(_tag, _several(row, "tags", r"[,;|\n，；、]"))))),
        )

    def _document(self, name: str, folder: str) -> File:
        """A name starts at the table's folder or at the suite's: people write both."""

        def locate() -> File:
            beside = posixpath.join(folder, name.replace("\\", "/"))
            if is_url(name) or is_url(self.source) or not (self._shelf.folder / beside).exists():
                return File.named(name, self._shelf)
            file = File.named(beside, self._shelf)
            if folder and (self._shelf.folder / name).is_file():
                raise LongctxError(f"`{name}` lies beside both the table and the suite; rename one")
            return file

        return self._shelf.keep(("document", folder, name), locate)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> CoreSchema:
        def validate(value: str, info: ValidationInfo) -> Table:
            try:
                return cls(value.strip(), Origin.of(info))
            except LongctxError as error:
                raise ValueError(str(error)) from None

        return core_schema.with_info_after_validator_function(validate, core_schema.str_schema())


def _tag(text: str) -> str:
    """One spelling, so that `Risk.` and `risk` are one group."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().rstrip(".。").split())


def _text(row: dict[str, Any], column: str) -> str:
    value = row.get(column)
    if isinstance(value, list | dict):
        raise LongctxError(f"`{column}` must be text")
    text = "" if value is None else written(value).strip()
    if _NOT_A_VALUE.fullmatch(text):
        raise LongctxError(f"`{column}` holds the spreadsheet error {text}; mend the cell")
    return text


def _several(row: dict[str, Any], column: str, separator: str) -> tuple[str, ...]:
    value = row.get(column)
    parts = value if isinstance(value, list) else re.split(separator, _text(row, column))
    return tuple(filter(None, (written(part).strip() for part in parts)))
