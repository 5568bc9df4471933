"""Text that is counted as it grows."""

from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.haystack.ruler import EDGE, ruler


class Draft:
    """Joins texts and knows the exact count of the whole, without encoding it."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokens = 0
        self.size = 0
        """In characters."""
        self.tail = ""
        """The last few characters."""
        self.ruler = ruler(tokenizer)
        self._parts: list[str] = []

    def add(self, text: str, tokens: int | None = None) -> "Draft":
        """Append a text; `tokens` is its count on its own, where that is known."""
        if text:
            self.tokens += self.ruler.count(text) if tokens is None else tokens
            self.tokens += self.ruler.seam(self.tail, text)
            self.size += len(text)
            self.tail = (self.tail + text[-EDGE:])[-EDGE:]
            self._parts.append(text)
        return self

    @property
    def text(self) -> str:
        return "".join(self._parts)
