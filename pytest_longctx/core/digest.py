"""Fingerprints and seeded choices that are the same on every machine and Python version."""

import hashlib
import json
import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def canonical(value: object) -> str:
    """The one JSON spelling of a value."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def digest(*parts: object) -> str:
    """Sixteen hex digits that stand for the parts: text, bytes or JSON values."""
    sha = hashlib.sha256()
    for part in parts:
        if not isinstance(part, bytes):
            text = part if isinstance(part, str) else canonical(part)
            part = text.encode(errors="surrogatepass")
        sha.update(b"%d:" % len(part))
        sha.update(part)
    return sha.hexdigest()[:16]


class Dice:
    """Seeded choices built on `random()` alone, the one method that Python keeps stable."""

    def __init__(self, *seed: object) -> None:
        self._seed = digest(*seed)
        self.random = random.Random(int(self._seed, 16)).random

    def fork(self, *name: object) -> "Dice":
        """Independent dice, unaffected by how often these have been thrown."""
        return Dice(self._seed, *name)

    def below(self, bound: int) -> int:
        return int(self.random() * bound)

    def between(self, low: int, high: int) -> int:
        """An integer from low to high, both included."""
        return low + self.below(high - low + 1)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.random() * len(options))]

    def sample(self, options: Sequence[T], count: int) -> list[T]:
        """Different options in random order, in time proportional to the count."""
        if count > len(options):
            raise ValueError(f"cannot draw {count} different values from {len(options)}")
        moved: dict[int, int] = {}
        drawn = []
        for position in range(count):
            other = position + self.below(len(options) - position)
            drawn.append(options[moved.get(other, other)])
            moved[other] = moved.get(position, position)
        return drawn

    def shuffled(self, options: Iterable[T]) -> list[T]:
        pool = list(options)
        return self.sample(pool, len(pool))
