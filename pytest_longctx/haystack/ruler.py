"""Token counts of long texts, added up from counts of their parts.

Joining two texts changes their tokens only near the join. So the count of the whole is the sum of
the parts' counts and of a small correction for each seam, and no prompt is ever encoded whole.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from pathlib import Path

from pytest_longctx.core.cache import cache_dir
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.haystack.store import Store

Count = Callable[[str], int]

EDGE = 48
"""How many characters on each side of a seam can bear on it."""
BATCH = 64
"""The most units that `Ruler.measure` takes at once."""


class Ruler:
    """A tokenizer that remembers its counts, and loads its vocabulary only for a new text."""

    def __init__(
        self, name: str, load: Callable[[], Count], identify: Callable[[], str] = str
    ) -> None:
        """`identify` tells vocabularies apart where the name alone may not."""
        self.name = name
        self._load = load
        self._identify = identify
        self._loaded: Count | LongctxError | None = None
        self._lock = threading.Lock()
        self._count_short = lru_cache(1024)(self._count)
        self._seam = lru_cache(1024)(self._recall_seam)

    def __repr__(self) -> str:
        return f"<tokenizer {self.name}>"

    def count(self, text: str) -> int:
        """The text's tokens, with any special token in it read as ordinary text."""
        return self._count_short(text) if len(text) < 1000 else self._count(text)

    def seam(self, before: str, after: str) -> int:
        """What joining two texts adds to the sum of their counts."""
        return self._seam(before[-EDGE:], after[:EDGE]) if before and after else 0

    def measure(self, units: Sequence[str]) -> tuple[Sequence[int], Sequence[int]]:
        """Each unit's count, and its seam with the one before."""

        def compute() -> list[int]:
            count = cache(self._encoder())
            seams = [_seam(count, a[-EDGE:], b[:EDGE]) for a, b in pairwise(["", *units])]
            return [*map(count, units), *seams]

        key = f"{self._key}{list(map(len, units))}{''.join(units)}"
        numbers = self._stores[1].recall(key, compute)
        return numbers[: len(units)], numbers[len(units) : 2 * len(units)]

    def _count(self, text: str) -> int:
        return self._stores[0].recall(f"{self._key}:{text}", lambda: [self._encoder()(text)])[0]

    def _recall_seam(self, before: str, after: str) -> int:
        key = f"{self._key}{len(before)}:{before}{after}"
        return self._stores[0].recall(key, lambda: [_seam(self._encoder(), before, after)])[0]

    @cached_property
    def _key(self) -> str:
        return f"{self.name}\0{self._identify()}\0{EDGE}\0"

    @cached_property
    def _stores(self) -> tuple[Store, Store]:
        return _open_stores(cache_dir())

    def _encoder(self) -> Count:
        with self._lock:
            if self._loaded is None:
                try:
                    self._loaded = self._load()
                except LongctxError as error:
                    # Or every cell would wait for the same download to time out.
                    self._loaded = error
        if isinstance(self._loaded, LongctxError):
            raise LongctxError(*self._loaded.args)
        return self._loaded


def ruler(tokenizer: Tokenizer) -> Ruler:
    """The tokenizer itself, or for one of a user's own making a ruler around it."""
    if isinstance(tokenizer, Ruler):
        return tokenizer
    return Ruler(tokenizer.name, lambda: tokenizer.count)


def _seam(count: Count, before: str, after: str) -> int:
    return count(before + after) - count(before) - count(after)


@lru_cache(1)
def _open_stores(folder: Path) -> tuple[Store, Store]:
    """One of at most 10 MB for single counts, and one of 35 MB for batches."""
    return (
        Store(folder / "counts-1", width=1, buckets=1 << 16),
        Store(folder / "batches-1", width=2 * BATCH, buckets=1 << 13),
    )
