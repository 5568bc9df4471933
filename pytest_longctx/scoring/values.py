"""Finding and comparing values, so that equal dates and amounts match however they are spelled."""

import re
from functools import lru_cache
from typing import NamedTuple

from pytest_longctx.core.errors import LongctxError
from pytest_longctx.scoring.amounts import Amount, amounts
from pytest_longctx.scoring.dates import Date, dates
from pytest_longctx.scoring.text import HAN, LETTER, normalize

Span = tuple[int, int]


class Figure(NamedTuple):
    """A date or an amount, and where it stands."""

    start: int
    end: int
    value: Amount | Date


def figures(text: str) -> list[Figure]:
    """The dates and amounts of a tidied text, in order. The parts of a date are no amounts."""
    folded = text.lower()
    found = [Figure(*each) for each in dates(folded)]
    starts = [0, *(each.end for each in found)]
    ends = [*(each.start for each in found), len(folded)]
    rest = "".join(
        folded[start:end] + "\0" * (after - end)
        for start, end, after in zip(starts, ends, [*starts[1:], len(folded)], strict=True)
    )
    found += [Figure(*each) for each in amounts(rest)]
    return sorted(found, key=lambda each: each.start)


@lru_cache(maxsize=4096)
def figure_of(value: str) -> Amount | Date | None:
    """The date or amount that a text is as a whole, if it is one."""
    text = normalize(value).removeprefix("the ").removeprefix("+") if len(value) < 200 else ""
    found = figures(text)
    return found[0].value if found and found[0][:2] == (0, len(text)) else None


def same_value(expected: str, given: str) -> bool:
    """Whether two texts are one value. `01/02/2024` equals only a date written in that order."""
    if expected == given or normalize(expected) == normalize(given):
        return True
    figure = figure_of(expected)
    return figure is not None and figure.accepts(figure_of(given))


def places(text: str, value: str) -> list[Span]:
    """Where a tidied text holds the value whole."""
    if figure := figure_of(value):
        return [each[:2] for each in figures(text) if figure.accepts(each.value)]
    return phrase_places(text, value)


def phrase_places(text: str, phrase: str) -> list[Span]:
    """Where a tidied text holds the words, not as part of a longer word or code."""
    phrase = re.sub(r"^(?:the|an?) (?=\S{2})", "", normalize(phrase))
    if not phrase:
        return []
    parts = re.findall(rf"[{HAN}]|[^ {HAN}]+| ", phrase)
    pattern = "".join(_loosely(part) for part in parts).removesuffix(" ?")
    folded = text.lower()
    return [each.span() for each in re.finditer(pattern, folded) if _whole(folded, *each.span())]


def _loosely(part: str) -> str:
    if part == " ":
        return r"[-\s]{0,3}"
    # Folding leaves ß and ς in a text, where `normalize` does not.
    letters = {"ss": "(?:ss|ß)", "σ": "[σς]", ",": ",?", "\\-": "[- ]"}
    escaped = re.sub(r"ss|σ|,|(?<=[a-z])\\-(?=[a-z])", lambda m: letters[m[0]], re.escape(part))
    return rf" ?{escaped}".removeprefix(" ?") + (" ?" if re.match(f"[{HAN}]", part) else "")


def _whole(text: str, start: int, end: int) -> bool:
    first, last = text[start], text[end - 1]
    joined_before = re.search(rf"(?:{LETTER}|{LETTER}-|\d[.:/])\Z", text[max(0, start - 2) : start])
    joined_after = re.match(rf"{LETTER}|-{LETTER}|[.:/]\d|[+#](?!\w)", text[end : end + 2])
    return not (
        (joined_before and re.match(LETTER, first)) or (joined_after and re.match(LETTER, last))
    )


def require_unambiguous(*spellings: str) -> None:
    """Refuse a reference such as 01/02/2024, unless another spelling says which day it is."""
    found = [figure_of(each) if "/" in each or "-" in each else None for each in spellings]
    if isinstance(date := found[0], Date) and date.ambiguous:
        others = [figure_of(each) for each in spellings[1:]]
        if not any(isinstance(each, Date) and not each.ambiguous for each in others):
            days = " or ".join(f"{y}-{m:02}-{d:02}" for y, m, d in date.readings)
            raise LongctxError(f"the answer `{spellings[0]}` can be read two ways; write {days}")
