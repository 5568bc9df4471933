"""The ruler that lengths are measured with."""

from typing import Protocol


class Tokenizer(Protocol):
    @property
    def name(self) -> str:
        """The same on every machine, and different for every vocabulary."""

    def count(self, text: str) -> int: ...
