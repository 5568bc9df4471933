"""Answers that also stand in the padding, where a model can meet them by accident."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import islice

from pytest_longctx.haystack.prose import paragraphs
from pytest_longctx.scoring.text import is_abstention, mentions

_VERDICTS = ("yes", "no", "true", "false", "是", "否")
_PARAGRAPHS = 3_000
"""Enough built-in prose to hold every word and number that it can."""
_AROUND = 30
_CANDIDATES = 50
"""How often in one text an answer may turn out to be part of something else, such as 1,450."""


@cache
def sample_of_prose(language: str) -> str:
    return "".join(paragraphs(language)(range(_PARAGRAPHS)))


def stray(answer: str, texts: Iterable[tuple[str, str]]) -> str | None:
    """The name of the first text that has the answer, with the words around it."""
    if len(answer) < 2 or answer.lower() in _VERDICTS or is_abstention(answer):
        return None
    for name, text in texts:
        for found in islice(re.finditer(re.escape(answer), text), _CANDIDATES):
            around = text[max(found.start() - _AROUND, 0) : found.end() + _AROUND]
            if mentions(around, answer):
                return f"{name} (...{' '.join(around.split())}...)"
    return None
