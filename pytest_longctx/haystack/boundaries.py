"""Where text can be cut with the least harm."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from pytest_longctx.haystack.stretch import Stretch

# Each match ends where the cut goes: before the white space, which stays with what follows.
_SENTENCE = re.compile(
    r"""[.!?](?<=[^\sA-Z.]{2}.)["')”’]?(?=\s)(?!\s{1,9}[a-z])|[。！？]+[”’」』）]?|\S(?=\n\n)"""
)
_LINE = re.compile(r"[^\n](?=\n)")
_WORD = re.compile(r"\S(?=\s)|[，、；：]")
_CONTEXT = 10
"""How far around a cut the patterns look."""


def best_cut(stretch: Stretch, target: int, low: int, high: int) -> int:
    """The position nearest to `target` tokens, from `low` to `high`, on the best boundary."""
    if target <= 0:
        return 0
    if target >= stretch.tokens:
        return stretch.size
    for positions in _candidates(stretch, target, low, high):
        after = bisect_right(positions, target, key=stretch.tokens_before)
        nearest = [(stretch.tokens_before(at), at) for at in positions[max(after - 1, 0) :][:2]]
        if allowed := [(abs(n - target), at) for n, at in nearest if low <= n <= high]:
            return min(allowed)[1]
    return next((at for tokens, at in reversed(nearest) if tokens <= high), 0)


def ends_well(stretch: Stretch, position: int) -> bool:
    """Whether a sentence or a line ends here."""
    return position in (0, stretch.size) or any(
        position in _matches(pattern, stretch, position, position) for pattern in (_SENTENCE, _LINE)
    )


def _candidates(stretch: Stretch, target: int, low: int, high: int) -> Iterator[Sequence[int]]:
    near = stretch.unit_at(target)
    yield _matches(_SENTENCE, stretch, *near)
    wide = stretch.unit_at(low)[0], stretch.unit_at(high)[1]
    for pattern in (_SENTENCE, _LINE, _WORD):
        yield _matches(pattern, stretch, *wide)
    yield range(near[0], near[1] + 1)


def _matches(pattern: re.Pattern[str], stretch: Stretch, start: int, end: int) -> list[int]:
    """The boundaries from a little before `start` up to `end`; the very start is always one."""
    origin = max(start - _CONTEXT, 0)
    found = (origin + each.end() for each in pattern.finditer(stretch.text(origin, end + _CONTEXT)))
    return [0] * (start == 0) + [position for position in found if position <= end]
