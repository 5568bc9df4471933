"""The user's files, divided into parts small enough to count on demand."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from pytest_longctx.haystack.ruler import BATCH, EDGE
from pytest_longctx.suite.files import Document

_UNIT = EDGE
"""Characters at most, and at least half as many."""
_SECTION = _UNIT // 2 * (BATCH - 12)
"""Leaves units to spare for the longest file name."""


class Sections:
    """Every file as one section or more, each of which fills a block of units."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.starts: list[int] = []
        """The first section of each file."""
        self._spans: list[tuple[Document, int, int]] = []
        for document in documents:
            self.starts.append(len(self._spans))
            cuts = _cuts(document.text, _SECTION)
            self._spans += [(document, *span) for span in pairwise(cuts)]

    def __len__(self) -> int:
        return len(self._spans)

    def units(self, index: int) -> list[str]:
        document, start, end = self._spans[index]
        text = document.text[start:end]
        if start == 0:
            text = _heading(document.name) + text
        if end == len(document.text):
            text = text.rstrip() + "\n\n"
        return [text[a:b] for a, b in pairwise(_cuts(text, _UNIT))]


def _heading(name: str) -> str:
    """The line that a file stands under."""
    return f"==> {name} <==\n"


def _cuts(text: str, size: int) -> Iterator[int]:
    """Offsets from 0 to the end, at most `size` apart, after a line or a word where possible."""
    start = 0
    yield start
    while len(text) - start > size:
        found = (text.rfind(mark, start + size // 2, start + size) + 1 for mark in "\n。 ，,")
        start = next(filter(None, found), start + size)
        yield start
    yield len(text)
