"""Token counts of long texts, added up from counts of their parts.

Joining two texts changes their tokens only near the join. So the count of the whole is the sum of
the parts' counts and of a small correction for each seam, and no prompt is ever encoded whole.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from pytest_longctx.core.cache import cache_dir
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.haystack.store import Store

T = TypeVar("T")
Count = Callable[[str], int]

_NEAR = 48
"""How many characters on each side of a seam can bear on it, in ordinary text."""
EDGE = 768
"""The same beside a run, such as deep indentation or a line of dashes."""
BATCH = 64
"""The most units that `Ruler.measure` takes at once."""


class Ruler:
    """A tokenizer that remembers its counts, and loads its vocabulary only for a new text."""

    def __init__(
        self, name: str, load: Callable[[], Count], identify: Callable[[], str] = str
    ) -> None:
        """`identify` tells vocabularies apart where the name alone may not."""
        self.name = name
        self._encoder = once(load)
        self._identify = identify
        self._count_short = lru_cache(1024)(self._count)
        self._near_seam = lru_cache(1024)(self._ordinary_seam)

    def __repr__(self) -> str:
        return f"<tokenizer {self.name}>"

    def count(self, text: str) -> int:
        """The text's tokens, with any special token in it read as ordinary text."""
        return self._count_short(text) if len(text) < 1000 else self._count(text)

    def seam(self, before: str, after: str) -> int:
        """What joining two texts adds to the sum of their counts."""
        if not (before and after):
            return 0
        seam = self._near_seam(before[-_NEAR:], after[:_NEAR])
        return self._seam(*_edges(before, after)) if seam is None else seam

    def measure(self, units: Sequence[str]) -> tuple[Sequence[int], Sequence[int]]:
        """Each unit's count, and its seam with the one before."""

        def compute() -> list[int]:
            count = cache(self._encoder())
            seams = [_seam(count, *_edges(a, b)) for a, b in pairwise(["", *units])]
            return [*map(count, units), *seams]

        key = f"{self._key}{list(map(len, units))}{''.join(units)}"
        numbers = self._stores[1].recall(key, compute)
        return numbers[: len(units)], numbers[len(units) : 2 * len(units)]

    def _count(self, text: str) -> int:
        return self._stores[0].recall(f"{self._key}:{text}", lambda: [self._encoder()(text)])[0]

    def _ordinary_seam(self, before: str, after: str) -> int | None:
        return None if is_run(before) or is_run(after) else self._seam(before, after)

    def _seam(self, before: str, after: str) -> int:
        key = f"{self._key}{len(before)}:{before}{after}"
        return self._stores[0].recall(key, lambda: [_seam(self._encoder(), before, after)])[0]

    @cached_property
    def _key(self) -> str:
        return f"{self.name}\0{self._identify()}\0{_NEAR}\0{EDGE}\0"

    @cached_property
    def _stores(self) -> tuple[Store, Store]:
        return _open_stores(cache_dir())


def once(make: Callable[[], T]) -> Callable[[], T]:
    """Make a thing on first use. A failure is kept, or every cell would wait for it again."""
    lock = threading.Lock()
    made: list[T | LongctxError] = []

    def get() -> T:
        with lock:
            if not made:
                try:
                    made.append(make())
                except LongctxError as error:
                    made.append(error)
        if isinstance(thing := made[0], LongctxError):
            raise LongctxError(*thing.args)
        return thing

    return get


_wrapped: dict[str, Ruler] = {}


def ruler(tokenizer: Tokenizer) -> Ruler:
    """The tokenizer itself, or for one of a user's own making a ruler around it."""
    if isinstance(tokenizer, Ruler):
        return tokenizer
    return _wrapped.setdefault(tokenizer.name, Ruler(tokenizer.name, lambda: tokenizer.count))


def is_run(text: str) -> bool:
    """Whether a text is so uniform that where its tokens end depends on where it began."""
    return len(text) >= _NEAR and (len(set(text)) <= 4 or text.strip().isdigit())


def _edges(before: str, after: str) -> tuple[str, str]:
    reach = EDGE if is_run(before[-_NEAR:]) or is_run(after[:_NEAR]) else _NEAR
    return before[-reach:], after[:reach]


def _seam(count: Count, before: str, after: str) -> int:
    return count(before + after) - count(before) - count(after)


@lru_cache(1)
def _open_stores(folder: Path) -> tuple[Store, Store]:
    """One of at most 10 MB for single counts, and one of 35 MB for batches."""
    return (
        Store(folder / "counts-1", width=1, buckets=1 << 16),
        Store(folder / "batches-1", width=2 * BATCH, buckets=1 << 13),
    )
