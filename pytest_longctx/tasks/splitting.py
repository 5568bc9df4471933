"""A team's own text in whole parts, such as functions or clauses, each with its count."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from pytest_longctx.haystack.ruler import BATCH, Ruler
from pytest_longctx.haystack.stretch import Block

_LAST_RESORTS = (r"\n", r"[.;。] ?", r" ")


def split(text: str, boundaries: Sequence[str], size: int) -> list[str]:
    """Cut after each match of the first pattern, and of the next ones where a part is too long."""
    return _split(text, (*boundaries, *_LAST_RESORTS), size, least=0)


def counted(parts: Sequence[str], ruler: Ruler) -> Iterator[Block]:
    for start in range(0, len(parts), BATCH):
        yield Block.of(parts[start : start + BATCH], ruler)


def _split(text: str, boundaries: Sequence[str], size: int, least: int) -> list[str]:
    if not boundaries:
        return [text[start : start + size] for start in range(0, len(text), size)]
    cuts = [0]
    for boundary in re.finditer(boundaries[0], text):
        if cuts[-1] + least < boundary.end() < len(text):
            cuts.append(boundary.end())
    parts = []
    for start, end in pairwise([*cuts, len(text)]):
        part = text[start:end]
        parts += _split(part, boundaries[1:], size, size // 4) if len(part) > size else [part]
    return parts
