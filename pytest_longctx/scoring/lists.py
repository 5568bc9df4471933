"""The `set` and `sequence` scorers: the reply lists the expected values."""

import json
import re
from collections import abc
from typing import ClassVar

from pytest_longctx.core.chat import Reply
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.score import Outcome, Reference, Score
from pytest_longctx.scoring.base import Scorer, clip, scored, written
from pytest_longctx.scoring.text import (
    LIST_MARK,
    final_part,
    is_abstention,
    normalize,
    tidy,
    without_echo,
)
from pytest_longctx.scoring.values import figure_of, places, require_unambiguous, same_value

_SEPARATOR = r"(?<!\d),|,(?!\d{3}(?!\d))|[;、\n|]|-+>|=>|→| > | and | or | then |以及|和|及|或"
_NOTHING = r"none|nothing|empty|\[ ?\]|\{ ?\}|无|没有"
_MOST = 2_000
"""Entries read beyond those expected. A reply with more is wrong whatever they are."""


class Set(Scorer):
    """The reply lists every expected value and no other, in any order."""

    metrics: ClassVar[tuple[str, ...]] = ("precision", "recall")

    def score(self, reply: Reply, reference: Reference) -> Score:
        expected = list(dict.fromkeys(_expected(reference)))
        given = listed_values(reply.text, reference)
        given = given and list(dict.fromkeys(given))
        right = len(set(expected).intersection(given or ()))
        if given or expected:
            precision = right / len(given) if given else 0.0
            recall = right / len(expected) if expected else 0.0
        else:
            precision = recall = float(given is not None)
        credit = 2 * precision * recall / (precision + recall) if right else 0.0
        metrics = {"precision": precision, "recall": recall}
        return _verdict(precision == recall == 1, expected, given, reference, credit, metrics)

    def ideal(self, reference: Reference) -> Reply:
        return _ideal(reference)


class Sequence(Scorer):
    """The reply lists the expected values in order, and no other."""

    def score(self, reply: Reply, reference: Reference) -> Score:
        expected, given = _expected(reference), listed_values(reply.text, reference)
        longest = max(len(expected), len(given or ()), 1)
        credit = _common_length(expected, given or ()) / longest
        return _verdict(given == expected, expected, given, reference, credit, {})

    def ideal(self, reference: Reference) -> Reply:
        return _ideal(reference)


def listed_values(text: str, reference: Reference) -> list[str] | None:
    """A reply's entries in order, spelled as in the reference where known; None if it has none.

    An empty list is a reply that says there are none.
    """
    expected = _expected(reference)
    known = [*expected, *reference.decoys]
    text = final_part(without_echo(tidy(text), reference.question))
    spelled = {normalize(each): each for each in reversed(known)}
    if normalize(text) not in spelled and re.match(rf"(?:{_NOTHING})(?:$|[.。\n])", text.lower()):
        return []
    entries = _entries(_listing(text, known), known)[: len(expected) + _MOST]
    values = [spelled.get(normalize(each)) or _known_in(each, known) for each in entries]
    if not any(values) and is_abstention(text):
        return None if expected else []
    return [value or each for value, each in zip(values, entries, strict=True)] or None


def _expected(reference: Reference) -> list[str]:
    answer = reference.answer
    if isinstance(answer, str) and answer.strip():
        answer = _entries(answer.strip(), (), r"(?<!\d),|,(?!\d{3}(?!\d))|[;、，\n]|->|→")
    if isinstance(answer, set | frozenset):
        answer = sorted(answer, key=str)
    if not isinstance(answer, list | tuple) or any(isinstance(e, list | dict) for e in answer):
        found = clip(written(answer))
        raise LongctxError(f"the answer `{found}` is no list of values; write it like [a, b]")
    return [written(each) for each in answer]


def _ideal(reference: Reference) -> Reply:
    expected = _expected(reference)
    for each in expected:
        require_unambiguous(each)
    return Reply("\n".join(expected) or "none")


def _listing(text: str, known: abc.Sequence[str]) -> str:
    """The list without the sentences before and after it."""
    lines = [line for line in text.split("\n") if line]
    if marked := [re.sub(f"^{LIST_MARK}", "", e) for e in lines if re.match(LIST_MARK, e)]:
        return "\n".join(marked)
    longest = max((len(each.split()) for each in known), default=1)
    kept = [
        line.partition(": ")[2]
        if ": " in line and not _known_in(line.partition(": ")[0], known)
        else line
        for line in lines[: _MOST + len(known)]
        if not line.endswith(":")
        and (
            len(lines) == 1
            or len(line.split()) <= longest + 2
            or not re.search(r"[.!?。]$", line)
            or any(places(line, each) for each in known)
        )
    ]
    return "\n".join(kept)


def _entries(text: str, known: abc.Sequence[str], separator: str = _SEPARATOR) -> list[str]:
    if text.startswith("["):
        try:
            return [written(each) for each in json.loads(text, parse_float=str, parse_int=str)]
        except (ValueError, RecursionError):
            text = text.strip("[].")
    # A separator inside a known value, as in `Smith and Sons`, parts nothing.
    whole = {
        position
        for each in known
        if re.search(separator, tidy(each)) or (figure_of(each) and not each.isdigit())
        for start, end in places(text, each)
        for position in range(start, end)
    }
    cuts = [each.span() for each in re.finditer(separator, text) if each.start() not in whole]
    bounds = zip([0, *(end for _, end in cuts)], [*(s for s, _ in cuts), len(text)], strict=True)
    entries = (text[start:end].strip().removeprefix("and ") for start, end in bounds)
    return [each for each in entries if re.search(r"\w", each)]


def _known_in(entry: str, known: abc.Sequence[str]) -> str | None:
    """The one known value that an entry gives, with or without words around it."""
    if same := [each for each in known if same_value(each, entry)]:
        return same[0]
    inside = {each for each in known if places(entry[:200], each)}
    return inside.pop() if len(inside) == 1 else None


def _common_length(expected: abc.Sequence[str], given: abc.Sequence[str]) -> int:
    """The length of the longest common subsequence."""
    row = [0] * (len(expected) + 1)
    for value in given:
        above = row.copy()
        for n, wanted in enumerate(expected):
            row[n + 1] = above[n] + 1 if wanted == value else max(row[n], above[n + 1])
    return row[-1]


def _verdict(
    right: bool,
    expected: list[str],
    given: list[str] | None,
    reference: Reference,
    credit: float,
    metrics: dict[str, float],
) -> Score:
    extracted = ", ".join(given or ())
    if right:
        return scored(Outcome.CORRECT, extracted, "lists just what was expected", metrics=metrics)
    if given is None:
        outcome = Outcome.ABSTAINED if expected else Outcome.BAD_FORMAT
        return scored(outcome, "", "the reply lists nothing", metrics=metrics)
    missing = [each for each in expected if each not in given]
    extra = [each for each in given if each not in expected]
    faults = [
        f"{verb} {clip(', '.join(values))}"
        for verb, values in (("misses", missing), ("adds", extra))
        if values
    ]
    outcome = Outcome.DECOY if set(extra).intersection(reference.decoys) else Outcome.WRONG
    reason = "; ".join(faults) or "has the right values, but out of order or repeated"
    return scored(outcome, extracted, reason, credit, metrics)
